"""What a distribution is given: a node's frames, and a prior."""

from typing import Any, NamedTuple

import numpy as np

from dbnav.language.declaration import MAX_MAGNITUDE


class Data(NamedTuple):
    """One node's frames. A discrete node's value is its state's index, and NaN is a missing value."""

    values: np.ndarray
    """(frames, dim)"""
    covariates: np.ndarray
    """(frames, total dimension of the continuous parents)"""


class Pieces:
    """One node's frames in several sequences. They count as lying end to end, at `bounds`, but are not copied."""

    def __init__(self, values: list[np.ndarray], covariates: list[np.ndarray], bounds: np.ndarray) -> None:
        """`covariates` is empty if there are none."""
        self.values, self.covariates, self.bounds = values, covariates, bounds
        self._joined: Data | None = None

    @classmethod
    def of(cls, data: Data, bounds: np.ndarray | None = None) -> "Pieces":
        whole = np.array([0, len(data.values)], dtype=np.intp) if bounds is None else bounds
        return cls([np.ascontiguousarray(data.values, dtype=float)], [data.covariates], whole)

    def joined(self) -> Data:
        if self._joined is None:
            values = _join(self.values)
            self._joined = Data(values, _join(self.covariates) if self.covariates else values[:, :0])
        return self._joined


class Prior(NamedTuple):
    """Imagined data: in every row, `strength` observations drawn from `centre`."""

    centre: Any
    strength: float
    shares: np.ndarray | None = None
    """For the components of a mixture: the part of `strength` that each row gets."""


def too_large(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Which values no continuous node can have, and what is expected instead."""
    return np.abs(values) > MAX_MAGNITUDE, f"a number within {MAX_MAGNITUDE:g} of zero, or NaN for a missing one"


def _join(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def frames_with_gaps(values: np.ndarray) -> np.ndarray:
    """Whether each row of a (frames, dim) array has a NaN. NumPy's `any` along short rows is many times slower."""
    found = np.zeros(len(values), dtype=bool)
    found[np.flatnonzero(np.isnan(values)) // max(1, values.shape[1])] = True
    return found
