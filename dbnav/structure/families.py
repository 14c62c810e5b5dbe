"""The score of a *family*: one node with a set of parents. A graph's score is the sum of its families' scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np

from dbnav.structure.columns import Columns
from dbnav.structure.counting import TableScorer

IMAGINED_FRAMES = 5.0
"""The strength of the Bayesian score's prior on a table."""
MOST_ROWS = 1 << 20


class Families(ABC):
    """The scores of one node's families, in nats. Parents are the numbers of variables."""

    def __init__(self, columns: Columns, child: int, weights: np.ndarray, bayesian: bool) -> None:
        self.columns, self.child, self.weights, self.bayesian = columns, child, weights, bayesian
        self.penalty = 0.5 * math.log(max(weights.sum(), 1))
        """What BIC charges for a parameter."""
        self._known: dict[frozenset[int], float] = {}

    def score(self, parents: frozenset[int]) -> float:
        if parents not in self._known:
            self._known[parents] = self._score(parents)
        return self._known[parents]

    def with_each(self, parents: frozenset[int], candidates: np.ndarray) -> np.ndarray:
        """The score of the parents with each of the candidates added in turn."""
        return np.array([self.score(parents | {candidate}) for candidate in candidates.tolist()])

    @abstractmethod
    def _score(self, parents: frozenset[int]) -> float:
        """The score, worked out anew."""


class TableFamilies(Families):
    """A table, with a row for each combination of the parents. The weights are multiples of 1 / the columns' draws."""

    def __init__(self, columns: Columns, child: int, weights: np.ndarray, bayesian: bool) -> None:
        super().__init__(columns, child, weights, bayesian)
        repeats, imagined = np.rint(weights * columns.draws).astype(np.intc), IMAGINED_FRAMES if bayesian else 0.0
        self._scorer = TableScorer(
            columns.discrete, columns.sizes, child, repeats, 1 / columns.draws, self.penalty, imagined
        )
        self._no_other = np.array([len(columns.variables)])

    def _score(self, parents: frozenset[int]) -> float:
        return float(self.with_each(parents, self._no_other)[0])

    def with_each(self, parents: frozenset[int], candidates: np.ndarray) -> np.ndarray:
        return self._scorer.with_each(parents, candidates)


class GaussianFamilies(Families):
    """A linear regression on the continuous parents, for each combination of the discrete ones.

    Both scores use the conjugate prior of one imagined frame of standardised data, so no row can fit perfectly.

    A continuous parent can cost a single parameter, which among many candidates lets chance arrows through. So each
    parent also pays half the logarithm of their number, as in the extended BIC of Chen and Chen (2008).
    """

    def __init__(self, columns: Columns, child: int, weights: np.ndarray, bayesian: bool, full: bool) -> None:
        values = columns.continuous[child]
        super().__init__(columns, child, weights * ~np.isnan(values).any(axis=1), bayesian)
        self.values, self.full = np.nan_to_num(values), full

    def _score(self, parents: frozenset[int]) -> float:
        continuous = [self.columns.continuous[parent] for parent in parents if parent in self.columns.continuous]
        rows, count = self._rows([parent for parent in parents if parent not in self.columns.continuous])
        if count > min(MOST_ROWS, len(rows)):
            return -math.inf
        data = np.hstack([np.ones((len(rows), 1)), *continuous, self.values]) * np.sqrt(self.weights)[:, None]
        parts = np.split(data[np.argsort(rows)], np.bincount(rows).cumsum()[:-1]) if count > 1 else [data]
        products = np.array([part.T @ part for part in parts if len(part)])
        dim = self.values.shape[1]
        inputs = data.shape[1] - dim
        frames = products[:, 0, 0]
        precision = products[:, :inputs, :inputs] + np.eye(inputs) / (1 if self.bayesian else 1e6)
        cross = products[:, :inputs, inputs:]
        residual = products[:, inputs:, inputs:] - cross.mT @ np.linalg.solve(precision, cross)
        choice = 0.5 * len(parents) * math.log(len(self.columns.variables))
        if self.bayesian:
            return self._marginal_likelihood(frames, precision, residual) - choice
        spread = dim * (dim + 1) // 2 if self.full else dim
        return self._log_likelihood(frames, residual) - self.penalty * count * (inputs * dim + spread) - choice

    def _rows(self, parents: Collection[int]) -> tuple[np.ndarray, int]:
        """Each frame's combination of discrete parents, and how many there can be."""
        rows, count = self.columns.discrete[-1], 1
        for parent in parents:
            rows = rows * self.columns.sizes[parent] + self.columns.discrete[parent]
            count *= int(self.columns.sizes[parent])
        return rows, count

    def _log_likelihood(self, frames: np.ndarray, residual: np.ndarray) -> float:
        """Up to a constant that all families share. The imagined frame has the variance that the rows have together."""
        pooled = np.maximum(np.diagonal(residual.sum(axis=0)) / frames.sum(), 1e-12)
        covariances = (residual + np.diag(pooled)) / (frames + 1)[:, None, None]
        return -0.5 * float(frames @ self._log_determinants(covariances))

    def _marginal_likelihood(self, frames: np.ndarray, precision: np.ndarray, residual: np.ndarray) -> float:
        """Under the normal-inverse-Wishart prior, up to a constant that all families share."""
        from scipy.special import gammaln  # SciPy is slow to import

        dim = residual.shape[-1]
        freedom = dim + 2 if self.full else 3
        halves = (freedom - (np.arange(dim) if self.full else np.zeros(dim))) / 2
        gammas = (gammaln(halves + frames[:, None] / 2) - gammaln(halves)).sum(axis=1)
        spreads = (freedom + frames) * self._log_determinants(residual + np.eye(dim))
        return float((gammas - 0.5 * spreads - 0.5 * dim * np.linalg.slogdet(precision).logabsdet).sum())

    def _log_determinants(self, matrices: np.ndarray) -> np.ndarray:
        """Of the whole matrices if the covariance is full, and otherwise of their diagonals."""
        if self.full:
            return np.linalg.slogdet(matrices).logabsdet
        return np.log(np.diagonal(matrices, axis1=1, axis2=2)).sum(axis=1)
