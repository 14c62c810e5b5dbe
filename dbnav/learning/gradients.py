"""The gradient of the log-likelihood in a model's numbers.

By Fisher's identity it is the gradient of the expected log-probability that EM maximises, so one E step gives it.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from dbnav.engine.evidence import renumbered
from dbnav.engine.interface import Engine, Parameters


class Signed(NamedTuple):
    """The statistics of the sequences that count for a model, and of those that count against it."""

    positive: Mapping[str, object]
    negative: Mapping[str, object]


def signed_statistics(engine: Engine, parameters: Parameters, names: Collection[str], weights: np.ndarray) -> Signed:
    """An E step for weights of either sign. Distributions take only positive ones, so it comes in two parts."""
    parts = []
    for own in (weights, -weights):
        chosen = np.flatnonzero(own > 0).tolist()
        with renumbered(chosen):
            [counts] = engine.on([engine.sequences[n] for n in chosen]).counts([parameters], names, own[chosen])
        parts.append(counts.statistics)
    return Signed(*parts)


def gradients(
    engine: Engine, parameters: Parameters, wanted: Mapping[str, Collection[str]], weights: np.ndarray
) -> dict[str, dict[str, np.ndarray]]:
    """The gradient of the sum of weights * log-likelihoods, in the `wanted` arrays of each distribution."""
    found = {name: {key: np.zeros(parameters[name].arrays[key].shape) for key in keys} for name, keys in wanted.items()}
    for sign, statistics in zip((1, -1), signed_statistics(engine, parameters, wanted, weights), strict=True):
        for name, own in statistics.items():
            for key, array in found[name].items():
                array += sign * parameters[name].derivative(own, key)
    return found
