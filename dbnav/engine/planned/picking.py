"""Factors whose rows differ from frame to frame, because known values pick them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.compiler.rowset import RowSet
from dbnav.cpds import Categorical, Data, Distribution
from dbnav.cpds.data import Pieces
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var


class Part(NamedTuple):
    """Data to be scored under some rows of a distribution."""

    data: Pieces
    rows: np.ndarray
    """(sequences, the part's slots)"""
    cells: Any
    """The index of those frames and slots in the factor's (frames, slots) array, or None for all of it."""


class Picked:
    """One factor in some frames. The `assignment` has a row for each frame and a column for each slot."""

    def __init__(self, factor: Factor, assignment: Assignment, times: np.ndarray) -> None:
        """`times` are the frames' numbers in their sequences."""
        assert factor.rule is not None
        self.factor, self.rule, self.assignment = factor, factor.rule, assignment
        self.shape = len(times), factor.size
        self.applies = self._applies(times) if factor.guarded else None
        """Where the rule is the node's first that holds; None for everywhere."""

    def scores(self, parameters: Mapping[str, Distribution], data: Data) -> np.ndarray:
        """(frames, slots) log-likelihoods, which are 0 where the value is missing or the rule does not apply."""
        if self.rule.parameter is None:
            states = self.assignment.state(self.factor.node, self.rule, strict=False)
            scores = np.where(np.isnan(data.values) | (data.values == states), 0, -np.inf)
        elif isinstance(distribution := parameters[self.rule.parameter], Categorical):
            states, present = self._states(data)
            scores = np.where(present, distribution.log_entries(self.assignment.rows(self.rule), states), 0)
        else:
            scores = np.empty(self.shape)
            for part in self._parts(data):
                own = np.empty((part.data.bounds[-1], part.rows.shape[1]))
                distribution.score_sequences(part.data, part.rows, own)
                scores[part.cells] = own
        return np.broadcast_to(self.where_it_applies(scores), self.shape)

    def statistics(self, distribution: Distribution, data: Data, posteriors: np.ndarray) -> Iterator[Any]:
        """Statistics that add up to what the distribution learns from the factor's (frames, slots) posteriors."""
        posteriors = self.where_it_applies(posteriors)
        if isinstance(distribution, Categorical):
            states, present = self._states(data)
            cells = np.broadcast_arrays(self.assignment.rows(self.rule), states, np.where(present, posteriors, 0))
            yield distribution.count(*(each.ravel() for each in cells))
            return
        for part in self._parts(data):
            yield distribution.sequence_statistics(part.data, part.rows, posteriors[part.cells])

    def where_it_applies(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers, with 0 where another of the node's rules applies."""
        return numbers if self.applies is None else np.where(self.applies, numbers, 0)

    def _applies(self, times: np.ndarray) -> np.ndarray:
        """(frames, slots), or less to be broadcast: where the rule is the first of its node's that holds."""
        node = self.assignment.graph.nodes[self.factor.node]
        is_initial = self.rule in node.initial
        left = ((times < node.order) == is_initial)[:, None]
        for rule in node.initial if is_initial else node.rules:
            here = left & self.assignment.holds(node.name, rule.when, left) if rule.when else left
            if rule is self.rule:
                break
            left = left & ~here
        return here

    def _states(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """The node's own state in each frame or slot, and where it has one."""
        if self.factor.enumerates:
            return self.assignment.index(Var(self.factor.node)), np.array(True)
        present = ~np.isnan(data.values)
        return np.where(present, data.values, 0).astype(np.intp), present

    def _parts(self, data: Data) -> Iterator[Part]:
        """The frames that pick the same rows go together."""
        rows = np.broadcast_to(self.assignment.rows(self.rule), self.shape)
        pickers = [self.assignment.index(var) for var in self.factor.known] + [self.assignment.recording]
        columns = [np.broadcast_to(column, (len(rows), 1))[:, 0] for column in pickers]
        groups = RowSet(len(columns)).add(columns, len(rows))
        for frames in np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1]):
            own, own_rows = Data(data.values[frames], data.covariates[frames]), rows[frames[:1]]
            if not self.factor.enumerates:
                yield Part(Pieces.of(own), own_rows, frames)
                continue
            for slots, as_observed in each_state(self.assignment.index(Var(self.factor.node)), own):
                yield Part(Pieces.of(as_observed), own_rows[:, slots], np.ix_(frames, slots))


def each_state(states: np.ndarray, data: Data) -> Iterator[tuple[np.ndarray, Data]]:
    """For each state of an enumerated node: the slots that have it, and the data as if it had been observed."""
    absent = np.isnan(data.covariates).any(axis=1, keepdims=True)
    for state in np.unique(states):
        yield np.flatnonzero(states == state), Data(np.where(absent, np.nan, state), data.covariates)
