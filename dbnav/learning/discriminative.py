"""Discriminative training: raising the probability of the right answer, and not that of the data.

The update is extended Baum-Welch. It is EM's own M step, on the statistics of the right answer less those of all
answers. That difference alone is no valid statistic, so imagined frames from the present numbers are added to it. There
are more of them whenever a step fails to gain.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from dbnav.cpds import Distribution, Prior, joint
from dbnav.cpds.arithmetic import Sums
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Engine, Parameters
from dbnav.errors import DbnavError
from dbnav.learning.gradients import Signed, signed_statistics

MOST_RETRIES = 12
NEGLIGIBLE = 1e-6
"""A sequence with a smaller weight is left out of the statistics."""


class Criterion(NamedTuple):
    """What is maximised over several sets of parameters."""

    value: Callable[[Sequence[Parameters]], float]
    statistics: Callable[[Sequence[Parameters]], list[tuple[Signed, float]]]
    """For each set: its statistics, and about how many frames count against it."""


def right_class(engine: Engine, classes: np.ndarray, scale: float, smoothing: float) -> Criterion:
    """The log-probability of each sequence's class, where set k is the model of class k.

    Log-likelihoods are multiplied by `scale` first. `smoothing` times the plain log-likelihood is added.
    """
    sequences, lengths = np.arange(len(classes)), np.array([sequence.length for sequence in engine.sequences])
    log_priors = np.log(np.bincount(classes))

    def value(sets: Sequence[Parameters]) -> float:
        scores = scale * engine.log_likelihoods(sets)
        if not np.isfinite(right := scores[sequences, classes]).all():
            return -np.inf
        return float(log_softmax(scores + log_priors, axis=1)[sequences, classes].sum() + smoothing * right.sum())

    def statistics(sets: Sequence[Parameters]) -> list[tuple[Signed, float]]:
        weights = -np.exp(log_softmax(scale * engine.log_likelihoods(sets) + log_priors, axis=1))
        weights[sequences, classes] += 1 + smoothing
        weights[np.abs(weights) < NEGLIGIBLE] = 0
        return [
            (signed_statistics(engine, own, joint.trained_names(own), column), float(np.abs(column) @ lengths))
            for own, column in zip(sets, weights.T, strict=True)
        ]

    return Criterion(value, statistics)


def right_labels(engine: Engine, node: str, smoothing: float) -> Criterion:
    """The log-probability of a node's labels, given the other data. `smoothing` times that of all the data is added."""
    unlabelled = [replace(each, values=_without(each, node)) for each in engine.sequences]
    engines = engine, engine.on(unlabelled)
    weights, frames = np.ones(len(unlabelled)), sum(sequence.length for sequence in unlabelled)

    def value(sets: Sequence[Parameters]) -> float:
        with_labels, without = (float(each.log_likelihoods(sets).sum()) for each in engines)
        return (1 + smoothing) * with_labels - without if with_labels > -np.inf else -np.inf

    def statistics(sets: Sequence[Parameters]) -> list[tuple[Signed, float]]:
        names = joint.trained_names(sets[0])
        [right] = engines[0].counts(sets, names, (1 + smoothing) * weights)
        [all_answers] = engines[1].counts(sets, names)
        return [(Signed(right.statistics, all_answers.statistics), frames)]

    return Criterion(value, statistics)


def climb(criterion: Criterion, sets: Sequence[Parameters], steps: int) -> Sequence[Parameters]:
    """The parameters after so many steps, each of which raises the criterion. It ends early if no step does."""
    best, caution = criterion.value(sets), 1.0
    for _ in range(steps):
        statistics = criterion.statistics(sets)
        for _ in range(MOST_RETRIES):
            trial = [
                _step(own, signed, caution * frames) for own, (signed, frames) in zip(sets, statistics, strict=True)
            ]
            valid = [each for each in trial if each is not None]
            if len(valid) == len(sets) and (value := criterion.value(valid)) > best:
                sets, best, caution = valid, value, caution / 1.5
                break
            caution *= 2
        else:
            break
    return sets


def _step(parameters: Parameters, signed: Signed, frames: float) -> Parameters | None:
    """The M step with so many imagined frames spread over each distribution's rows; None if they are too few."""
    statistics: dict[str, Any] = {}
    for name, each in parameters.items():
        parts: list[Any] = [part.get(name) for part in signed]
        if each.takes_priors and all(part is None or _subtracts(part) for part in parts):
            terms = [sign * part for sign, part in zip((1.0, -1.0), parts, strict=True) if part is not None]
            if terms:
                statistics[name] = sum(terms[1:], terms[0])
    priors = {name: Prior(parameters[name], frames / parameters[name].declaration.rows) for name in statistics}
    try:
        with np.errstate(all="ignore"):
            found = joint.updated(parameters, statistics, priors)
    except (DbnavError, np.linalg.LinAlgError):
        return None
    return found if all(_keeps_its_support(found[name], parameters[name]) for name in statistics) else None


def _subtracts(statistics: Any) -> bool:
    """Whether statistics are plain sums. A distribution with others, such as kept frames, stays as it is."""
    if isinstance(statistics, Sums):
        return all(map(_subtracts, statistics))
    return isinstance(statistics, np.ndarray)


def _keeps_its_support(new: Distribution, old: Distribution) -> bool:
    """Whether every probability that was above zero still is."""
    return all((new.arrays[key][old.arrays[key] > 0] > 0).all() for key in new.probabilities if key in new.arrays)


def _without(sequence: Evidence, node: str) -> dict[str, np.ndarray]:
    return {name: values for name, values in sequence.values.items() if name != node}
