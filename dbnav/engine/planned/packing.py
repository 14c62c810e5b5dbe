"""Scoring several discrete observations of the same states with one look-up, by packing their values into one code."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.cpds import Categorical
from dbnav.engine import symbols
from dbnav.engine.interface import Parameters, table_named

MOST_CODES = 1024
"""A table with this many rows stays in the cache."""
FRAMES_PER_CODE = 8
"""Making a row of the table takes about as long as looking up this many frames."""

LastTables = dict[Factor, tuple[Any, np.ndarray]]
"""For a pack's first factor: what its table was last made of, and that table. The next window often has the same."""


class Observation(NamedTuple):
    """A discrete node in a window of frames, whose table has the same rows at every frame."""

    factor: Factor
    values: np.ndarray
    """(frames, 1), as `Evidence.stored` has them."""
    size: int
    """The number of its node's states."""
    rows: np.ndarray
    """The row of its table that each slot stands for."""

    @property
    def base(self) -> int:
        """The values of its digit: its states and, unless they are bytes, one more for a missing value."""
        return self.size + 1 if self.values.dtype == float else self.size


class Pack:
    """Each frame's code has a digit for each observation."""

    def __init__(self, observations: Sequence[Observation]) -> None:
        self.observations, self.bases = observations, [each.base for each in observations]
        self.codes = np.zeros(len(observations[0].values), dtype=np.intc)
        for each, base in zip(observations, self.bases, strict=True):
            symbols.pack(self.codes, each.values, base)

    def score(self, parameters: Parameters, scores: np.ndarray, overwrite: bool, last: LastTables) -> None:
        """Add the observations' log-likelihoods to the (frames, slots) scores, or write them there."""
        tables = [table_of(parameters, each.factor) for each in self.observations]
        made_of, table = last.get(self.observations[0].factor, (None, None))
        if table is None or made_of != (tables, self.bases):
            table = self._joined(tables)
            last[self.observations[0].factor] = (tables, self.bases), table
        symbols.add_rows(scores, table, self.codes, overwrite)

    def statistics(self, parameters: Parameters, posteriors: np.ndarray) -> Iterator[tuple[Factor, Any]]:
        """What each observation's table learns from the (frames, slots) posteriors."""
        slots = posteriors.shape[1]
        counts = np.zeros((math.prod(self.bases), slots))
        symbols.count_rows(posteriors, counts, self.codes)
        for each, base in zip(self.observations, self.bases, strict=True):
            by_digit = counts.reshape(base, -1, slots)
            rows, states = np.tile(each.rows, each.size), np.arange(each.size).repeat(slots)
            own = by_digit[: each.size].sum(axis=1).ravel()
            yield each.factor, table_of(parameters, each.factor).count(rows, states, own)
            counts = by_digit.sum(axis=0)

    def _joined(self, tables: Sequence[Categorical]) -> np.ndarray:
        """(codes, slots) log-likelihoods."""
        slots = len(self.observations[0].rows)
        joined = np.zeros((1, slots))
        for each, base, table in zip(self.observations, self.bases, tables, strict=True):
            own = np.zeros((base, slots))
            own[: each.size] = table.log_entries(each.rows, np.arange(each.size)[:, None])
            joined = (joined[:, None] + own).reshape(-1, slots)
        return joined


def packs(observations: Sequence[Observation]) -> Iterator[Pack]:
    """The observations in as few packs as pay."""
    chosen: list[Observation] = []
    codes = 1
    for each in observations:
        codes *= each.base
        if chosen and codes > min(MOST_CODES, len(each.values) // FRAMES_PER_CODE):
            yield Pack(chosen)
            chosen, codes = [], each.base
        chosen.append(each)
    if chosen:
        yield Pack(chosen)


def table_of(parameters: Parameters, factor: Factor) -> Categorical:
    """The distribution of a factor that is known to be a table."""
    assert factor.parameter is not None
    return table_named(parameters, factor.parameter)
