"""Which sequences training works on: the distinct ones that have weight, and a sample of those for the search."""

from collections.abc import Hashable, Sequence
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
    totals: dict[int, float] = {}
    similar: dict[Hashable, list[int]] = {}
    for position in np.flatnonzero(weights).tolist():
        candidates = similar.setdefault(_fingerprint(sequences[position]), [])
        first = next((other for other in candidates if _are_equal(sequences[other], sequences[position])), position)
        if first == position:
            candidates.append(position)
        totals[first] = totals.get(first, 0.0) + weights[position]
    return Distinct(list(totals), np.array(list(totals.values())))


def _fingerprint(sequence: Evidence) -> Hashable:
    """Equal for equal sequences. The middle frame tells measurements apart, but symbols repeat and are all read."""
    parts = []
    for name, values in sorted(sequence.values.items()):
        telling = values[sequence.length // 2]
        parts.append((name, hash((telling if telling[-1] % 1 > 0 else values).tobytes())))
    return sequence.length, *parts, *(values.tobytes() for values in sequence.inputs.values())


def _are_equal(one: Evidence, other: Evidence) -> bool:
    return all(np.array_equal(values, other.values[name], equal_nan=True) for name, values in one.values.items())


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
