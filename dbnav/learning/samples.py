"""Which sequences training works on: the distinct ones that have weight, and a sample of those for the search."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dbnav.engine.evidence import Evidence
from dbnav.errors import DbnavError
from dbnav.learning.objective import Objective

PIECES = 24
"""A sample is made of at least this many pieces, if sequences can be cut."""
MAX_WEIGHT = 1e15


class Distinct(NamedTuple):
    positions: list[int]
    """In the caller's list."""
    weights: np.ndarray


def read_weights(weights: Any, count: int) -> np.ndarray:
    """The weights of `count` sequences, checked."""
    if weights is None:
        return np.ones(count)
    try:
        numbers = np.array(weights, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise DbnavError("`weights` must be a list of numbers, one for each sequence") from None
    if numbers.shape != (count,):
        raise DbnavError(f"`weights` needs one number for each of the {count} sequences, but has shape {numbers.shape}")
    wrong = ~((numbers >= 0) & (numbers <= MAX_WEIGHT))
    if wrong.any():
        position = wrong.argmax()
        raise DbnavError(f"sequence {position} has the weight {numbers[position]:g}; expected 0 to {MAX_WEIGHT:g}")
    if not numbers.any():
        raise DbnavError("every sequence has the weight 0, so there is nothing to train on")
    return numbers


def distinct(sequences: Sequence[Evidence], weights: np.ndarray) -> Distinct:
    """Equal sequences become one, with the sum of their weights. So a weight of 2 is a sequence listed twice."""
    positions = np.flatnonzero(weights).tolist()
    groups = [positions]
    for describe in (_glimpse, _contents):  # The first is quick, and tells nearly all sequences apart.
        groups = [part for group in groups for part in _split(group, sequences, describe)]
    groups.sort()
    totals = weights.tolist()
    return Distinct([group[0] for group in groups], np.array([sum([totals[n] for n in group]) for group in groups]))


def _split(
    group: list[int], sequences: Sequence[Evidence], describe: Callable[[Evidence], Hashable]
) -> list[list[int]]:
    """The positions in the group, sorted into those whose sequences have the same description."""
    if len(group) == 1:
        return [group]
    parts: dict[Hashable, list[int]] = {}
    for position in group:
        parts.setdefault(describe(sequences[position]), []).append(position)
    return list(parts.values())


def _glimpse(sequence: Evidence) -> Hashable:
    """A few dozen of a sequence's numbers."""
    return frozenset([own.ravel()[:: 1 + own.size // 32].tobytes() for own in sequence.stored.values()])


def _contents(sequence: Evidence) -> Hashable:
    """A digest of all that a sequence holds."""
    arrays = (*sequence.stored.items(), *sequence.inputs.items())
    return frozenset([(name, hashlib.blake2b(np.ascontiguousarray(own).data).digest()) for name, own in arrays])


def sample_of(objective: Objective, frames: int, may_cut: bool, rng: np.random.Generator) -> Objective:
    """The objective on about so many frames."""
    sequences, weights = objective.engine.sequences, objective.weights
    if sum(each.length for each in sequences) <= 1.25 * frames:
        return objective
    longest = max(frames // PIECES, 1) if may_cut else max(each.length for each in sequences)
    pieces = np.array(
        [
            (number, start, min(start + longest, each.length))
            for number, each in enumerate(sequences)
            for start in range(0, each.length, longest)
        ]
    )
    # Priority sampling (Duffield, Lund and Thorup, 2007): light pieces that are drawn stand for those that are not.
    priorities = weights[pieces[:, 0]] / (1 - rng.random(len(pieces)))
    order = np.argsort(-priorities)
    enough = np.cumsum((pieces[:, 2] - pieces[:, 1])[order]).searchsorted(frames) + 1
    if enough >= len(pieces):
        return objective
    chosen = pieces[order[:enough]]
    own = np.maximum(weights[chosen[:, 0]], priorities[order[enough]])
    return objective.on(
        [_cut(sequences[number], start, end) for number, start, end in chosen.tolist()], own / own.min()
    )


def _cut(sequence: Evidence, start: int, end: int) -> Evidence:
    return replace(sequence, length=end - start, values={name: own[start:end] for name, own in sequence.values.items()})
