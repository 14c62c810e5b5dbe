"""A group's observations as points, placed so that the frames of one hidden state lie together.

Values alone mislead: states may differ only in their spread or their symbols' frequencies, and a wide stream may be
mere noise. What marks a hidden state is that it ties a frame to its neighbours. So each frame is described by many
features, and canonical correlation analysis finds the mixtures of them that neighbouring frames share.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dbnav.cpds.moments import standardised
from dbnav.language.graph import Node
from dbnav.learning.groups import Group
from dbnav.learning.pool import Pool
from dbnav.support.kmeans import kmeans

CELLS_PER_STATE = 4
MAX_CELLS = 320
"""Over all of a group's observations."""
MAX_COLUMNS = 48
"""Wider values, and wider sets of their products, are cut down to this many columns."""
NEIGHBOURS = 3
OUTLIER = 4.0
"""Values are clipped at this many deviations, so that a wild one cannot claim a cluster."""


class Description(NamedTuple):
    """One observation's frames, in three forms. Missing values are 0."""

    values: np.ndarray
    """Standardised, less what the observed parents explain."""
    products: np.ndarray
    """What tells spreads, correlations and slopes apart."""
    cells: np.ndarray
    """(frames, cells): 1 for the frame's symbol, or for its small cluster of values."""


class Embedding:
    def __init__(self, pool: Pool, group: Group, rng: np.random.Generator) -> None:
        self.pool, self.states = pool, group.chain.size
        most = max(4, MAX_CELLS // len(group.observations))
        nodes = [pool.graph.nodes[name] for name in group.observations]
        self.parts = [_described(pool, node, self.states, most, rng) for node in nodes]

    @cached_property
    def values(self) -> np.ndarray:
        """The values themselves. Each observation counts the same, however wide it is."""
        scaled = [part.values / np.sqrt(max(1, part.values.shape[1])) for part in self.parts]
        return np.hstack(scaled)

    @cached_property
    def cells(self) -> np.ndarray:
        return np.hstack([part.cells for part in self.parts])

    @cached_property
    def lasting(self) -> np.ndarray:
        """What a frame has in common with the next few. It suits states that last."""
        features, total = self._features, np.zeros_like(self._features)
        for lag in range(1, NEIGHBOURS + 1):
            total[lag:] += np.where(self.pool.time[lag:, None] >= lag, features[:-lag], 0)
        shared = self._whitening.T @ (features.T @ total) @ self._whitening
        return self._leading((shared + shared.T) / (2 * NEIGHBOURS), 1)

    @cached_property
    def predictive(self) -> np.ndarray:
        """What tells most about the frames before and after. It suits states that follow each other in a pattern."""
        features = self._features
        following = np.where(self.pool.time[1:, None] > 0, features[1:], 0)
        shared = self._whitening.T @ (features[:-1].T @ following) @ self._whitening
        return self._leading((shared @ shared.T + shared.T @ shared) / 2, 0.5)

    @cached_property
    def _features(self) -> np.ndarray:
        features = np.hstack([array for part in self.parts for array in part], dtype=np.float32)
        return features - features.mean(axis=0)

    @cached_property
    def _whitening(self) -> np.ndarray:
        """A few imagined frames keep rare cells from looking important."""
        gram = (self._features.T @ self._features).astype(float)
        ridge = 3 + 1e-4 * np.diagonal(gram)
        return np.linalg.inv(np.linalg.cholesky(gram + np.diag(ridge))).T

    def _leading(self, matrix: np.ndarray, power: float) -> np.ndarray:
        """The frames along the leading eigenvectors, of which one fewer than the states tell the states apart."""
        strengths, directions = np.linalg.eigh(matrix)
        leading = slice(None, -self.states, -1)
        scales = np.maximum(strengths[leading], 1e-6) ** power * np.sqrt(len(self.pool))
        return self._features @ (self._whitening @ directions[:, leading] * scales).astype(np.float32)


def _described(pool: Pool, node: Node, states: int, most_cells: int, rng: np.random.Generator) -> Description:
    rule = max(node.rules, key=lambda rule: len(rule.covariates))
    values, covariates = pool.data(node.name, rule)
    present = ~np.isnan(values).all(axis=1)
    known = [pool.earlier(pool.known[var.name], var.lag) for var in rule.parents if var.name in pool.known]
    inputs = np.hstack([_clipped(covariates), *(_indicators(labels, MAX_COLUMNS) for labels in known)])
    nothing = values[:, :0]
    if node.states:
        cells = _indicators(np.nan_to_num(values[:, 0], nan=-1).astype(np.intp), most_cells)
        residuals = _residuals(cells[:, :MAX_COLUMNS], inputs, present)
        return Description(residuals, _products(residuals, inputs, rng) if inputs.size else nothing, cells)
    values = _narrowed(_clipped(values))
    residuals = _clipped(_residuals(values, inputs, present))
    spreads = np.abs(residuals)
    pairs = _products(residuals, np.hstack([residuals, inputs]), rng)
    count = min(max(8, CELLS_PER_STATE * states), most_cells)
    # Half by rank, so that values which crowd together, such as low counts, get their share of the cells.
    cells = np.where(present, kmeans(residuals + _ranks(residuals), count, rng, steps=3), -1)
    products = _clipped(np.where(present[:, None], np.hstack([spreads, pairs]), np.nan))
    return Description(residuals, products, _indicators(cells, count))


def _clipped(values: np.ndarray) -> np.ndarray:
    """Standardised, with outliers drawn in, and 0 for what is missing."""
    for _ in range(2):  # the first scale may be the outliers' own
        values = standardised(values).clip(-OUTLIER, OUTLIER) if values.size else values
    return np.nan_to_num(values)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """The leading principal components of values that have too many columns."""
    if values.shape[1] <= MAX_COLUMNS:
        return values
    return values @ np.linalg.eigh(values.T @ values).eigenvectors[:, -MAX_COLUMNS:]


def _ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values, axis=0)
    return standardised(np.column_stack(list(map(np.searchsorted, ordered.T, values.T))).astype(float))


def _indicators(labels: np.ndarray, most: int) -> np.ndarray:
    """A column for each of the commonest labels. Negative labels have none."""
    counts = np.bincount(labels[labels >= 0])
    commonest = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
    return (labels[:, None] == np.sort(commonest)).astype(np.float32)


def _residuals(values: np.ndarray, inputs: np.ndarray, present: np.ndarray) -> np.ndarray:
    """What a linear regression on the inputs leaves."""
    design = np.where(present[:, None], np.column_stack([np.ones(len(values)), inputs]), 0)
    slopes = np.linalg.pinv(design.T @ design, hermitian=True) @ (design.T @ values)
    return values - design @ slopes


def _products(left: np.ndarray, right: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Products of a column of each: all of them, or as many as are allowed, drawn at random."""
    chosen = rng.permutation(left.shape[1] * right.shape[1])[: 2 * MAX_COLUMNS]
    return left[:, chosen // right.shape[1]] * right[:, chosen % right.shape[1]]
