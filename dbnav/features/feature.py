"""What a plug-in produces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from dbnav.media.spool import Spool, blocks


class Row(NamedTuple):
    """One frame of a feature. `info` is the whole feature's, and the last row's is kept."""

    time_s: float
    values: np.ndarray
    info: Mapping[str, Any] = {}


@dataclass(frozen=True, eq=False)
class Feature:
    """A sequence of frames. Its arrays are shared through the cache, so they are read-only.

    values: (frames, dim), NaN where missing. Between plug-ins a frame may have any shape, such as (points, 2).
    times:  (frames,) rising frame centres, in seconds on the recording's clock.
    info:   facts for the plug-ins downstream, such as which points are the lips. It must survive JSON.
    notes:  what the plug-ins that made it told the user.
    """

    values: np.ndarray
    times: np.ndarray
    info: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def matrix(self) -> np.ndarray:
        """The values as (frames, dim) float64."""
        return self.values.reshape(len(self.values), -1).astype(np.float64, copy=False)

    def rows(self) -> Iterator[Row]:
        """Each frame in turn."""
        frames = chain.from_iterable(blocks(self.values))
        return (Row(float(time_s), values, self.info) for time_s, values in zip(self.times, frames, strict=True))

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> "Feature":
        """Stack frames."""
        stack = Stack()
        for row in rows:
            stack.append(row)
        return stack.feature()


class Stack:
    """Rows on their way to a feature. They are spooled, so a long clip's take no more memory than a short one's."""

    def __init__(self) -> None:
        self._values, self._times = Spool(), Spool()
        self._info: Mapping[str, Any] = {}

    def append(self, row: Row) -> None:
        self._values.extend(np.asarray(row.values)[None])
        self._times.extend(np.array([row.time_s], np.float64))
        self._info = row.info

    def feature(self) -> Feature:
        return Feature(self._values.array(), self._times.array(), self._info)
