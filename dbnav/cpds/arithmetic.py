"""Arithmetic on expected counts and probabilities, where zeros are normal."""

from collections.abc import Iterator
from typing import Any

import numpy as np

MIN_OCCUPANCY = 1e-10
"""A row with less expected weight than this counts as never visited, and keeps its parameters."""


class Sums:
    """Statistics in several parts, which add and scale part by part."""

    def __init__(self, *parts: Any) -> None:
        self.parts = parts

    def __iter__(self) -> Iterator[Any]:
        return iter(self.parts)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def __rmul__(self, factor: float) -> "Sums":
        return Sums(*(factor * part for part in self))


def ratio(numerator: np.ndarray, weight: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    """numerator / weight, or `otherwise` where the weight is too small to learn from."""
    return np.where(weight > MIN_OCCUPANCY, numerator / np.maximum(weight, MIN_OCCUPANCY), otherwise)


def log(probabilities: np.ndarray) -> np.ndarray:
    """The logarithm, which is -inf at 0 without a warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def weighted_sum(weights: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The sum of weights * logs over the last axis, where 0 * -inf is 0."""
    return (weights * np.where(weights > 0, logs, 0)).sum(axis=-1)
