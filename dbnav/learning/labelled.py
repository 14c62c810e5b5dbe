"""Fitting distributions to frames whose hidden nodes have labels. Any family can be started this way."""

from collections.abc import Collection, Mapping

import numpy as np

from dbnav.cpds import Categorical, Data, Distribution, Prior
from dbnav.cpds.distribution import Pieces, standardised
from dbnav.cpds.mixture import Mixture
from dbnav.engine.interface import Parameters
from dbnav.learning.pool import UNKNOWN, Labels, Pool
from dbnav.support.kmeans import kmeans

DOUBT = 0.1
"""Labels are rough, and EM is slow to raise a small probability. So this share of a table's counts is spread evenly."""
IMAGINED_FRAMES = 0.2
"""It keeps a continuous distribution sound in a row with few frames."""
MIXTURE_STEPS = 2


class Examples:
    """Labelled frames for one distribution, in the order of their rows."""

    def __init__(self, data: Data, rows: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(rows, kind="stable")
        self.data, self.rows, self.weights = (
            Data(data.values[order], data.covariates[order]),
            rows[order],
            weights[order],
        )
        self.bounds = np.flatnonzero(np.diff(self.rows, prepend=-1, append=-1))

    def update(self, distribution: Distribution, prior: Prior | None) -> Distribution:
        """One M step."""
        if isinstance(distribution, Categorical):
            states = self.data.values[:, 0].astype(np.intp)
            possible = distribution.log_entries(self.rows, states) > -np.inf
            return distribution.update(distribution.count(self.rows, states, self.weights * possible), prior)
        pieces, rows = Pieces.of(self.data, self.bounds), self.rows[self.bounds[:-1], None]
        return distribution.update(distribution.sequence_statistics(pieces, rows, self.weights[:, None]), prior)


def fitted_to(
    pool: Pool, labels: Labels, flat: Parameters, names: Collection[str], rng: np.random.Generator
) -> dict[str, Distribution]:
    """Those of the distributions `names` that the labels tell about. In `flat`, the mixtures have all components."""
    return {name: _fitted(flat[name], each, rng) for name, each in _examples(pool, labels, names).items()}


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


def _fitted(flat: Distribution, examples: Examples, rng: np.random.Generator) -> Distribution:
    if isinstance(flat, Mixture):
        return _seeded(flat, examples, rng)
    if not flat.takes_priors:
        return examples.update(flat, None)
    strength = IMAGINED_FRAMES * examples.weights.mean()
    if isinstance(flat, Categorical):
        strength += DOUBT * examples.weights.sum() / flat.declaration.rows
    return examples.update(flat, Prior(flat, strength))


def _seeded(flat: Mixture, examples: Examples, rng: np.random.Generator) -> Distribution:
    """Each row's frames are clustered, and each cluster gets a component."""
    points, count = np.nan_to_num(standardised(examples.data.values)), flat.wanted
    clusters = [kmeans(own, count, rng, tries=2) for own in np.split(points, examples.bounds[1:-1])]
    by_component = Examples(examples.data, examples.rows * count + np.concatenate(clusters), examples.weights)
    sizes = 1 + np.bincount(by_component.rows, minlength=flat.weights.size).reshape(-1, count)
    components = _fitted(flat.components, by_component, rng)
    mixture: Distribution = flat.joined(sizes / sizes.sum(axis=1, keepdims=True), components)
    for _ in range(MIXTURE_STEPS):
        mixture = examples.update(mixture, None)
    return mixture
