"""Fitting distributions to frames whose hidden nodes have labels. Any family can be started this way."""

from collections.abc import Collection, Mapping

import numpy as np

from dbnav.cpds import Categorical, Data, Distribution, Prior
from dbnav.cpds.data import Pieces
from dbnav.cpds.mixture import Mixture
from dbnav.cpds.moments import standardised
from dbnav.engine.interface import Parameters
from dbnav.learning.components import merged_clusters
from dbnav.learning.pool import UNKNOWN, Labels, Pool
from dbnav.support.kmeans import kmeans

DOUBT = 0.1
"""Labels are rough, and EM is slow to raise a small probability. So this share of a table's counts is spread evenly."""
IMAGINED_FRAMES = 0.2
"""It keeps a continuous distribution sound in a row with few frames."""
MIXTURE_STEPS = 4
MOST_MERGED = 16
"""Larger mixtures hardly notice one misplaced component, and are left to k-means."""


class Examples:
    """Labelled frames for one distribution, in the order of their rows."""

    def __init__(self, data: Data, rows: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(rows, kind="stable")
        self.data = Data(data.values[order], data.covariates[order])
        self.rows, self.weights = rows[order], weights[order]
        self.bounds = np.flatnonzero(np.diff(self.rows, prepend=-1, append=-1))
        self._pieces, self._distinct = Pieces.of(self.data, self.bounds), self.rows[self.bounds[:-1]]

    def update(self, distribution: Distribution, prior: Prior | None) -> Distribution:
        """One M step."""
        if isinstance(distribution, Categorical):
            states = self.data.values[:, 0].astype(np.intp)
            possible = distribution.log_entries(self.rows, states) > -np.inf
            return distribution.update(
                distribution.count(self.rows, states, np.where(possible, self.weights, 0)), prior
            )
        statistics = distribution.sequence_statistics(self._pieces, self._distinct[:, None], self.weights[:, None])
        return distribution.update(statistics, prior)

    def log_likelihoods(self, distribution: Distribution) -> np.ndarray:
        """Of each row's frames."""
        scores = np.empty((len(self.rows), 1))
        distribution.score_sequences(self._pieces, self._distinct[:, None], scores)
        return np.bincount(self.rows, self.weights * scores[:, 0], distribution.declaration.rows)


def fitted_to(
    pool: Pool, labels: Labels, flat: Parameters, rivals: Parameters, names: Collection[str], rng: np.random.Generator
) -> dict[str, Distribution]:
    """Those of the distributions `names` that the labels tell about.

    In `flat`, the mixtures have all their components. A mixture keeps those rows of its rival that it cannot beat.
    """
    found = _examples(pool, labels, names)
    return {name: fitted_to_examples(flat[name], rivals.get(name), own, rng) for name, own in found.items()}


def fitted_to_examples(
    flat: Distribution, rival: Distribution | None, examples: Examples, rng: np.random.Generator
) -> Distribution:
    """One distribution, as `fitted_to` finds it."""
    return _best_mixture(flat, rival, examples, rng) if isinstance(flat, Mixture) else _fitted(flat, examples)


def _examples(pool: Pool, labels: Labels, names: Collection[str]) -> Mapping[str, Examples]:
    labels = pool.completed(labels)
    parts: dict[str, list[tuple[np.ndarray, ...]]] = {}
    for name, node in pool.graph.nodes.items():
        if not any(rule.parameter in names for rule in node.all_rules):
            continue
        for rule, frames, rows in pool.uses(node, labels):
            if rule.parameter is None or rule.parameter not in names:
                continue
            values, covariates = (array[frames] for array in pool.data(name, rule))
            if name in labels:
                values = np.where(labels[name][frames] == UNKNOWN, np.nan, labels[name][frames])[:, None]
            seen = ~np.isnan(values).all(axis=1) & ~np.isnan(covariates).any(axis=1)
            if seen.any():
                own = values[seen], covariates[seen], rows[seen], pool.weights[frames[seen]]
                parts.setdefault(rule.parameter, []).append(own)
    joined = {name: [np.concatenate(arrays) for arrays in zip(*own, strict=True)] for name, own in parts.items()}
    return {name: Examples(Data(*arrays[:2]), *arrays[2:]) for name, arrays in joined.items()}


def _fitted(flat: Distribution, examples: Examples) -> Distribution:
    if not flat.takes_priors:
        return examples.update(flat, None)
    strength = IMAGINED_FRAMES * examples.weights.mean()
    if isinstance(flat, Categorical):
        strength += DOUBT * examples.weights.sum() / flat.declaration.rows
    return examples.update(flat, Prior(flat, strength))


def _best_mixture(
    flat: Mixture, rival: Distribution | None, examples: Examples, rng: np.random.Generator
) -> Distribution:
    """Each row is the best of several tries. Without that, one try would have to be lucky in every row at once."""
    rows = np.split(np.nan_to_num(standardised(examples.data.values)), examples.bounds[1:-1])
    methods = [kmeans, merged_clusters] if flat.wanted <= MOST_MERGED else [kmeans]
    tries = [
        _seeded(flat, examples, np.concatenate([method(own, flat.wanted, rng) for own in rows])) for method in methods
    ]
    if rival is not None:
        tries.append(examples.update(rival, None))
    scores = np.array([examples.log_likelihoods(each) for each in tries])
    if flat.declaration.shared:  # Rows of different tries would not agree in what they share.
        return tries[scores.sum(axis=1).argmax()]
    winners = scores.argmax(axis=0)
    names, everywhere = filter(flat.by_row, flat.arrays), np.arange(len(winners))
    return flat.replace(
        **{name: np.stack([each.arrays[name] for each in tries])[winners, everywhere] for name in names}
    )


def _seeded(flat: Mixture, examples: Examples, clusters: np.ndarray) -> Distribution:
    """Each cluster of a row's frames gets a component."""
    by_component = Examples(examples.data, examples.rows * flat.wanted + clusters, examples.weights)
    sizes = 1 + np.bincount(by_component.rows, minlength=flat.weights.size).reshape(flat.weights.shape)
    weighted = flat.replace(weights=sizes / sizes.sum(axis=1, keepdims=True)).with_constraints_of(flat)
    mixture: Distribution = flat.joined(weighted.weights, _fitted(flat.components, by_component))
    for _ in range(MIXTURE_STEPS):
        mixture = examples.update(mixture, None)
    return mixture
