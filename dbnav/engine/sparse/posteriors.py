"""From the posteriors of a lattice's arcs to the marginals of nodes and the statistics of distributions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.timing import Operation
from dbnav.cpds import Categorical, Data
from dbnav.cpds.data import Pieces
from dbnav.engine.interface import add_statistics
from dbnav.engine.results import MostlyKnown
from dbnav.engine.sparse.rows import KeySet, flow_back
from dbnav.engine.sparse.rules import Context, log_table
from dbnav.engine.sparse.schedule import Section
from dbnav.engine.sparse.search import Stage
from dbnav.language.assignment import Case
from dbnav.language.expressions import Var

LEAST = 1e-22
"""An arc with a smaller posterior is left out."""
BLOCK_ARCS, BLOCK_FRAMES = 50_000, 256
"""A section's arcs are read in blocks of about so many, from at most so many frames."""


class Arcs(NamedTuple):
    """Arcs of one section, from several frames."""

    words: np.ndarray
    posteriors: np.ndarray
    steps: np.ndarray
    """The frame whose step each arc is in, as a position in the context's sequence."""

    def take(self, rows: np.ndarray) -> "Arcs":
        return Arcs(self.words[rows], self.posteriors[rows], self.steps[rows])


class Tally(ABC):
    """Adds up what the arcs of some operations say."""

    def __init__(self, context: Context) -> None:
        self.context, self.schedule = context, context.schedule
        self._waiting: dict[Section, list[Arcs]] = {}
        self._counts: dict[Section, int] = {}

    @abstractmethod
    def read(self, operation: Operation, arcs: Arcs) -> None:
        """Take in an operation's arcs, if it has anything to say."""

    def add(self, stages: Iterable[Stage], posteriors: np.ndarray) -> None:
        """Take in stages, last first, given the posteriors of the states that the last one leaves."""
        for stage in stages:
            rows, shares, posteriors = flow_back(stage, posteriors, LEAST)
            steps, section = np.full(len(rows), stage.frame - self.context.first_frame), stage.section
            self._waiting.setdefault(section, []).append(Arcs(stage.arcs.words.take(rows, axis=0), shares, steps))
            self._counts[section] = self._counts.get(section, 0) + len(rows)
            if self._counts[section] > BLOCK_ARCS or len(self._waiting[section]) >= BLOCK_FRAMES:
                self._read_block(section)

    def finish(self) -> None:
        for section in list(self._waiting):
            self._read_block(section)

    def _read_block(self, section: Section) -> None:
        arcs = Arcs(*map(np.concatenate, zip(*self._waiting.pop(section), strict=True)))
        del self._counts[section]
        for operation in section.operations:
            self.read(operation, arcs)

    def by_key(self, operation: Operation, arcs: Arcs) -> Iterator[tuple[Case, np.ndarray, slice]]:
        """For each of an operation's rules: its distinct keys, their (frames, keys) posteriors, and those frames."""
        distinct = KeySet(self.schedule.mask(operation.needs))
        numbers, first, count = distinct.number(arcs.words), int(arcs.steps.min()), int(np.ptp(arcs.steps)) + 1
        cells = (arcs.steps - first) * len(distinct) + numbers
        posteriors = np.bincount(cells, arcs.posteriors, count * len(distinct)).reshape(count, -1)
        for case in self.context.cases(operation, distinct.keys):
            yield case, posteriors[:, case.positions], slice(first, first + count)


class MarginalTally(Tally):
    def __init__(self, context: Context, nodes: Sequence[str]) -> None:
        super().__init__(context)
        self.nodes, sequence = nodes, context.sequence
        self._sums = {
            name: np.zeros((sequence.length, len(self.schedule.graph.states(name))))
            for name in sequence.incomplete(nodes)
        }

    def marginals(self) -> dict[str, Any]:
        """Each node's marginals, in the forms that `Marginals` keeps."""
        self.finish()
        found: dict[str, Any] = {}
        for name in self.nodes:
            size, known = len(self.schedule.graph.states(name)), self.context.sequence.values.get(name)
            if known is None:
                found[name] = self._sums[name]
            elif name in self._sums:
                found[name] = MostlyKnown(known[:, 0], self._sums[name][np.isnan(known[:, 0])])
            else:
                found[name] = MostlyKnown(known[:, 0], np.empty((0, size)))
        return found

    def read(self, operation: Operation, arcs: Arcs) -> None:
        sums = self._sums.get(operation.var.name)
        if sums is not None and operation.kind == "marginal":
            assignment = self.schedule.assignment(arcs.words, operation, self.context.sequence.inputs)
            cells = (arcs.steps - operation.var.lag) * sums.shape[1] + assignment.index(Var(operation.var.name))
            np.add.at(sums.reshape(-1), cells, arcs.posteriors)
        elif sums is not None and operation.kind == "score":
            for case, posteriors, frames in self.by_key(operation, arcs):
                self._predict(case, posteriors, frames, sums)

    def _predict(self, case: Case, posteriors: np.ndarray, frames: slice, sums: np.ndarray) -> None:
        """Where an observation is missing, its marginals mix its rows by their posteriors."""
        size = sums.shape[1]
        if case.rule.parameter is None:
            sums[frames] += posteriors @ (case.states()[:, None] == np.arange(size))
            return
        distribution, covariates = self.context.parameters[case.rule.parameter], self.context.data(case, frames)[1]
        if isinstance(distribution, Categorical):
            sums[frames] += posteriors @ np.exp(log_table(distribution, case.rows(), size, covariates))
            return
        for own, shares, seen in zip(sums[frames], posteriors, covariates, strict=True):
            own += shares @ np.exp(log_table(distribution, case.rows(), size, seen[None]))


class CountTally(Tally):
    def __init__(self, context: Context, names: Collection[str], weight: float, statistics: dict[str, Any]) -> None:
        """The statistics of the distributions `names`, times the weight, are added to `statistics`."""
        super().__init__(context)
        self.names, self.weight, self.statistics = names, weight, statistics

    def read(self, operation: Operation, arcs: Arcs) -> None:
        wanted = [rule.parameter for rule in operation.rules if rule.parameter in self.names]
        if not wanted or not len(arcs.steps) or operation.var in self.schedule.timing.recomputed:
            return
        if operation.kind == "score":
            self._count_frames(operation, arcs, None)
            return
        self._count_entries(operation, arcs)
        if any(name not in self.schedule.timing.tables for name in wanted):
            states = self.schedule.column(arcs.words, operation.var)
            for state in np.unique(states):
                self._count_frames(operation, arcs.take(np.flatnonzero(states == state)), int(state))

    def _count_entries(self, operation: Operation, arcs: Arcs) -> None:
        """The counts of an enumerated node's tables."""
        distinct = KeySet(self.schedule.mask([*operation.needs, operation.var]))
        counts = np.bincount(distinct.number(arcs.words), arcs.posteriors)
        states = self.schedule.column(distinct.keys, operation.var)
        for case in self.context.cases(operation, distinct.keys):
            name = case.rule.parameter or ""
            if name in self.names and isinstance(table := self.context.parameters[name], Categorical):
                statistics = table.count(case.rows(), states[case.positions], self.weight * counts[case.positions])
                add_statistics(self.statistics, name, statistics)

    def _count_frames(self, operation: Operation, arcs: Arcs, state: int | None) -> None:
        """The statistics of an observation or, as if it had been observed in `state`, of an enumerated node."""
        for case, posteriors, frames in self.by_key(operation, arcs):
            name = case.rule.parameter or ""
            if name not in self.names or (state is not None and name in self.schedule.timing.tables):
                continue
            data = self.context.data(case, frames)
            if state is not None:
                data = Data(np.full((len(posteriors), 1), float(state)), data.covariates)
            if (weights := self.context.weights(case, frames)) is not None:
                posteriors = posteriors * weights
            statistics = self.context.parameters[name].sequence_statistics(
                Pieces.of(data), np.ascontiguousarray(case.rows())[None], np.ascontiguousarray(self.weight * posteriors)
            )
            add_statistics(self.statistics, name, statistics)
