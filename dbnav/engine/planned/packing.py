"""Scoring several discrete observations of the same states with one look-up, by packing their values into one code."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.cpds import Categorical
from dbnav.engine import symbols
from dbnav.engine.interface import Parameters

MOST_CODES = 1024
"""A table with this many rows stays in the cache."""
FRAMES_PER_CODE = 8
"""Making a row of the table takes about as long as looking up this many frames."""


class Observation(NamedTuple):
    factor: Factor
    values: np.ndarray
    """(frames, 1)"""
    size: int
    """The number of its node's states."""
    rows: np.ndarray
    """The row of its table that each slot stands for."""


class Pack:
    """Each frame's code has a digit for each observation. A digit's highest value stands for a missing one."""

    def __init__(self, observations: Sequence[Observation]) -> None:
        self.observations = observations
        self.codes = np.zeros(len(observations[0].values), dtype=np.intc)
        for each in observations:
            symbols.pack(self.codes, each.values, each.size)

    def score(self, parameters: Parameters, scores: np.ndarray, overwrite: bool) -> None:
        """Add the observations' log-likelihoods to the (frames, slots) scores, or write them there."""
        slots = scores.shape[1]
        table = np.zeros((1, slots))
        for each in self.observations:
            own = np.zeros((each.size + 1, slots))
            own[:-1] = table_of(parameters, each.factor).log_entries(each.rows, np.arange(each.size)[:, None])
            table = (table[:, None] + own).reshape(-1, slots)
        symbols.add_rows(scores, table, self.codes, overwrite)

    def statistics(self, parameters: Parameters, posteriors: np.ndarray) -> Iterator[tuple[Factor, Any]]:
        """What each observation's table learns from the (frames, slots) posteriors."""
        slots = posteriors.shape[1]
        counts = np.zeros((math.prod(each.size + 1 for each in self.observations), slots))
        symbols.count_rows(posteriors, counts, self.codes)
        for each in self.observations:
            by_digit = counts.reshape(each.size + 1, -1, slots)
            rows, states = np.tile(each.rows, each.size), np.arange(each.size).repeat(slots)
            yield each.factor, table_of(parameters, each.factor).count(rows, states, by_digit[:-1].sum(axis=1).ravel())
            counts = by_digit.sum(axis=0)


def packs(observations: Sequence[Observation]) -> Iterator[Pack]:
    """The observations in as few packs as pay."""
    chosen: list[Observation] = []
    codes = 1
    for each in observations:
        codes *= each.size + 1
        if chosen and codes > min(MOST_CODES, len(each.values) // FRAMES_PER_CODE):
            yield Pack(chosen)
            chosen, codes = [], each.size + 1
        chosen.append(each)
    if chosen:
        yield Pack(chosen)


def table_of(parameters: Parameters, factor: Factor) -> Categorical:
    """The distribution of a factor that is known to be a table."""
    assert factor.parameter is not None
    table = parameters[factor.parameter]
    assert isinstance(table, Categorical)
    return table
