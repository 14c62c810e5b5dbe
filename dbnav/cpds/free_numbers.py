"""All the numbers that training may choose, as one unconstrained vector, and back."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from dbnav.cpds.distribution import Distribution
from dbnav.cpds.domains import Reals
from dbnav.cpds.links import linked
from dbnav.errors import DbnavError

Parameters = Mapping[str, Distribution]


class _Part(NamedTuple):
    """One array of one distribution."""

    domain: Reals
    places: np.ndarray
    """Each entry's place in the vector, or -1 if it is not free. Entries that must be equal have the same."""
    start: np.ndarray
    """Its unconstrained form when the vector was laid out."""


class FreeNumbers:
    """A layout of the vector. It serves all parameters that have the same shapes and zeros as those it was made for.

    Sparse tables and learnt integers have no place in it.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.size = 0
        self.parts: dict[str, dict[str, _Part]] = {}
        for name, each in parameters.items():
            for key in each.trained_arrays():
                if (domain := each.domain(key)) is not None:
                    places = _places(domain.free, each.equal_axes(key), self.size)
                    self.size = max(self.size, int(places.max(initial=-1)) + 1)
                    self.parts.setdefault(name, {})[key] = _Part(domain, places, domain.unconstrained(each.arrays[key]))

    def vector(self, parameters: Parameters) -> np.ndarray:
        vector = np.empty(self.size)
        for name, parts in self.parts.items():
            for key, part in parts.items():
                free = part.places >= 0
                vector[part.places[free]] = part.domain.unconstrained(parameters[name].arrays[key])[free]
        return vector

    def parameters(self, vector: np.ndarray, like: Parameters) -> dict[str, Distribution]:
        """`like` with the numbers that the vector stands for, kept within the limits of training.

        If a formula would give numbers that are not allowed, it is `like` as it is.
        """
        try:
            return self.strictly(vector, like, floors=True)
        except DbnavError:
            return dict(like)

    def strictly(self, vector: np.ndarray, like: Parameters, floors: bool) -> dict[str, Distribution]:
        """The same, but such a formula is an error, and limits are kept only with `floors`."""
        changed, padded = dict(like), np.append(vector, 0.0)
        for name, parts in self.parts.items():
            arrays = {
                key: part.domain.constrained(np.where(part.places >= 0, padded[part.places], part.start))
                for key, part in parts.items()
            }
            changed[name] = like[name].replace(**arrays)
            if floors:
                changed[name] = changed[name].within_limits(like[name])
        return linked(changed)


def _places(free: np.ndarray, equal_axes: Collection[int], first: int) -> np.ndarray:
    """Consecutive numbers from `first` for the free entries, repeated along the axes on which entries are equal."""
    distinct = free[tuple(slice(1) if axis in equal_axes else slice(None) for axis in range(free.ndim))]
    numbered = np.where(distinct, first - 1 + distinct.cumsum().reshape(distinct.shape), -1)
    return np.broadcast_to(numbered, free.shape)
