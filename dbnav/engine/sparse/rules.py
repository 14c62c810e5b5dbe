"""The model's rules, applied to rows as they are reached.

An operation reads only a few variables of a row, which are the row's *key* for it. The rules are applied once to each
distinct key, and what they give is remembered.
"""

from typing import NamedTuple

import numpy as np

from dbnav.compiler.plan import TooLarge
from dbnav.compiler.timing import Operation
from dbnav.cpds import Categorical, Data, Distribution
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Parameters
from dbnav.engine.sparse.rows import KeySet, Outcomes
from dbnav.engine.sparse.schedule import Schedule
from dbnav.engine.weights import stream_weights
from dbnav.language.assignment import Assignment, Case

KEPT_OUTCOMES = 25_000_000
"""An operation that remembers more outcomes than this starts afresh."""
MOST_ENTRIES = 50_000_000
BLOCK_SCORES, BLOCK_FRAMES = 32_768, 128
"""Frames are scored in blocks of about so many scores, and at most so many frames."""


class Context(NamedTuple):
    """What the rules are applied to."""

    schedule: Schedule
    parameters: Parameters
    sequence: Evidence
    first_frame: int = 0
    """The frame that `sequence` starts with. An online filter has only its latest frames."""

    def cases(self, operation: Operation, words: np.ndarray) -> list[Case]:
        """Each of an operation's rules that applies to some of the rows, with those rows."""
        assignment = self.schedule.assignment(words, operation, self.sequence.inputs)
        return assignment.cases(operation.var.name, operation.rules, len(words))

    def data(self, case: Case, frames: slice) -> Data:
        """What the distribution of a case sees in some frames of `sequence`."""
        dim = self.parameters[case.rule.parameter].dim if case.rule.parameter else 1
        return self.sequence.data(case.node, case.rule, dim or 1, frames)

    def weights(self, case: Case, frames: slice) -> np.ndarray | None:
        """The node's stream weights, to be broadcast to (frames, the case's rows); None if it has none."""
        graph = self.schedule.graph
        weight = graph.nodes[case.node].weight
        if weight is None:
            return None
        columns = {var: case.here.index(var) for var in weight.reads if graph.nodes[var.name].states}
        for var in weight.reads:
            if graph.nodes[var.name].states is None:
                columns[var] = self.sequence.values[var.name][frames]
        return stream_weights(case.node, Assignment(graph, columns, case.here.inputs))


def log_table(distribution: Distribution, rows: np.ndarray, size: int, covariates: np.ndarray) -> np.ndarray:
    """(rows, states) log-probabilities of a discrete node, in a frame that has the (1, dim) `covariates`."""
    if isinstance(distribution, Categorical):
        return distribution.log_entries(rows[:, None], np.arange(size))
    return distribution.log_prob(Data(np.arange(size, dtype=float)[:, None], covariates.repeat(size, axis=0)), rows).T


class Successors:
    """The outcomes of an `add` or an `until`, for the keys that have been met."""

    def __init__(self, schedule: Schedule, operation: Operation) -> None:
        self.operation, self._mask = operation, schedule.mask(operation.needs)
        self._varies = any(rule.parameter and rule.parameter not in schedule.timing.tables for rule in operation.rules)
        self._keys, self.outcomes = KeySet(self._mask), Outcomes()

    def keys(self, context: Context, words: np.ndarray, frame: int, ending: bool) -> np.ndarray:
        """Each row's key in `outcomes`, which then has all that the rows need."""
        if self._varies or self.outcomes.size > KEPT_OUTCOMES:
            self._keys, self.outcomes = KeySet(self._mask), Outcomes()
        known = len(self._keys)
        numbers = self._keys.number(words)
        if len(self._keys) > known:
            self.outcomes.make_room(len(self._keys))
            fresh = np.arange(known, len(self._keys))
            try:
                if self.operation.kind == "until":
                    self._list_endings(context, fresh, ending)
                else:
                    self._list_states(context, fresh, frame - context.first_frame)
            except BaseException:  # An online filter goes on after an error, and must not find keys without outcomes.
                self._keys, self.outcomes = KeySet(self._mask), Outcomes()
                raise
        return numbers

    def _list_endings(self, context: Context, fresh: np.ndarray, ending: bool) -> None:
        """A key has one outcome if `until` lets it pass, and otherwise none."""
        until = context.schedule.graph.until
        assert until is not None
        assignment = context.schedule.assignment(self._keys.keys[fresh], self.operation, context.sequence.inputs)
        passing = fresh[np.broadcast_to(assignment.holds("", until), len(fresh)) == ending]
        self.outcomes.set_certain(passing, np.zeros_like(passing))

    def _list_states(self, context: Context, fresh: np.ndarray, position: int) -> None:
        name = self.operation.var.name
        size = len(context.schedule.graph.states(name))
        if not self.operation.rules:  # a given node
            self.outcomes.set_drawn(fresh, np.zeros((len(fresh), size)))
        for case in context.cases(self.operation, self._keys.keys[fresh]):
            keys = fresh[case.positions]
            if case.rule.parameter is None:
                self.outcomes.set_certain(keys, case.states())
                continue
            if len(keys) * size > MOST_ENTRIES:
                raise TooLarge(
                    f"node '{name}' has {len(keys) * size:,} successors in one frame. Set a narrower `beam`."
                )
            covariates = np.empty((1, 0))
            if case.rule.covariates:
                covariates = context.data(case, slice(position, position + 1)).covariates
            table = log_table(context.parameters[case.rule.parameter], case.rows(), size, covariates)
            self.outcomes.set_drawn(keys, table)


class Likelihoods:
    """log p(a node's known value | key). Only the keys that are met are scored, for a block of frames at a time.

    The fewer keys a block has met, the longer the next one is. With very many keys, each frame is scored alone.
    """

    def __init__(self, context: Context, operation: Operation) -> None:
        self.context, self.operation = context, operation
        self._mask = context.schedule.mask(operation.needs)
        self._keys, self._block, self._scores = KeySet(self._mask), range(0), np.empty((0, 0))

    def of(self, words: np.ndarray, frame: int) -> np.ndarray:
        """Each row's log-likelihood."""
        position = frame - self.context.first_frame
        if position not in self._block:
            frames = min(BLOCK_FRAMES, max(1, BLOCK_SCORES // max(1, len(self._keys), len(words) // 8)))
            self._block = range(position, min(position + frames, self.context.sequence.length))
            self._keys, self._scores = KeySet(self._mask), np.empty((len(self._block), 0))
        known, row = len(self._keys), position - self._block.start
        numbers = self._keys.number(words)
        if len(self._keys) > known:
            if len(self._keys) > self._scores.shape[1]:
                wider = np.empty((len(self._block), 2 * len(self._keys)))
                wider[row:, :known] = self._scores[row:, :known]
                self._scores = wider
            scores = self._scores[row:, known : len(self._keys)]
            self._score(self._keys.keys[known:], slice(position, self._block.stop), scores)
        return self._scores[row].take(numbers)

    def _score(self, keys: np.ndarray, frames: slice, out: np.ndarray) -> None:
        """Fill in the (frames, keys) scores."""
        for case in self.context.cases(self.operation, keys):
            data = self.context.data(case, frames)
            if case.rule.parameter is None:
                logs = np.where(np.isnan(data.values) | (data.values == case.states()), 0, -np.inf)
            else:
                logs = self.context.parameters[case.rule.parameter].log_prob(data, np.ascontiguousarray(case.rows()))
            if (weights := self.context.weights(case, frames)) is not None:
                with np.errstate(over="ignore"):  # to -inf, which is as good
                    logs = np.where(weights > 0, logs, 0) * weights
            out[:, case.positions] = logs
