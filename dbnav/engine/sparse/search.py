"""The forward pass of the sparse frontier, and the lattice that it leaves for the backward one.

A step starts from a table with a row for each kept state of the frontier. Each operation gives the rows one more
variable, or multiplies them by a likelihood, as in `compiler.enumeration`, but wherever rows branch only the best
successors are made. Between branchings, rows that have become alike are merged. The rows just before a merge are the
*arcs* of a stage: each comes from a state that the last merge left, and goes to a state that this one leaves.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dbnav.compiler.plan import TooLarge
from dbnav.compiler.timing import Operation
from dbnav.engine.sparse.guides import Guides
from dbnav.engine.sparse.rows import Branching, KeySet, Outcomes, merge, moved
from dbnav.engine.sparse.rules import Context, Likelihoods, Successors
from dbnav.engine.sparse.schedule import Field, Section
from dbnav.support.parallel import stop_if_asked

MEMORY = 256 * 2**20
"""The bytes of lattice that are kept at once. Frames before those are worked out again from checkpoints."""
STAGE_BYTES = 1000
"""What a stage costs beside its arcs."""
BEFORE_EVIDENCE = 10.0
"""Successors have not met the frame's evidence yet, so a beam lets them be this many nats further behind."""
MANY_STATES, NATS_PER_DOUBLING = 32, 10.0
"""Merely to look at the successors for a node of so many states costs much. Without a beam, only rows near the best are
followed there, and how near grows with the width."""
MOST_DROPPED = 1 - 1e-15
NO_FIELD = Field(0, 0, 0)
UNLIMITED = 2**31 - 1


class Table(NamedTuple):
    words: np.ndarray
    """(rows, words): the states of the variables, as the schedule lays them out."""
    logs: np.ndarray
    """The logarithm of each row's forward probability, less that of the frontier that the step started from."""
    sources: np.ndarray
    """The state, of those that the stage started from, that each row comes from."""

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.words.take(rows, axis=0), self.logs.take(rows), self.sources.take(rows))


class Stage(NamedTuple):
    section: Section
    frame: int
    source_count: int
    arcs: Table
    targets: np.ndarray
    """The state that each arc goes to."""
    merged: np.ndarray
    """For each of those states, the sum or the maximum of its arcs' `logs`."""


class Frontier(NamedTuple):
    """The states that are kept after some frames. It is plain data, and nothing changes it."""

    words: np.ndarray
    logs: np.ndarray
    """Each state's share of `log_total`."""
    log_total: float = 0.0
    """The probability of the frames so far, over the paths that were kept; in a search for paths, of the best one."""
    dropped: float = 0.0
    """The nats by which pruning has lowered the probability, each time as far as was known then."""
    progress: np.ndarray | None = None
    """For each state, how many times a variable changed on the way to it, if the search is `paced`."""


class Limits(NamedTuple):
    """How a search prunes."""

    width: int
    """The most rows that a branching makes."""
    first_width: int
    """The same in the first frame, where no evidence has narrowed the states down."""
    beam: float = math.inf
    seed: int | None = None
    """With a seed, some of the less likely successors are drawn to stand for those that are dropped."""
    paced: bool = False
    """Whether states compete only with those that have come as far. Some then keep moving towards `until`, however
    much better it is for now to stay behind."""
    drops: bool = True
    """If not, a table that passes the width is too large."""


@dataclass
class Search:
    """Takes frontiers through the frames of one sequence. It sums, unless a number of best `paths` is wanted."""

    context: Context
    limits: Limits
    paths: int = 0
    successors: dict[Operation, Successors] = field(default_factory=dict)
    """Searches with the same schedule, parameters and inputs can share these."""

    def __post_init__(self) -> None:
        self.schedule, self._guides = self.context.schedule, Guides(self.context)
        self._likelihoods: dict[Operation, Likelihoods] = {}
        self._seen = {name: ~np.isnan(values).all(axis=1) for name, values in self.context.sequence.values.items()}
        self._unchanged = Outcomes()
        self._unchanged.set_certain(np.zeros(1, dtype=np.intp), np.zeros(1, dtype=np.intp))

    def start(self) -> Frontier:
        """The frontier before the first frame."""
        progress = np.zeros(1, dtype=np.intp) if self.limits.paced else None
        return Frontier(np.zeros((1, self.schedule.words), dtype=np.uint64), np.zeros(1), progress=progress)

    def forget_scores(self) -> None:
        """Start new blocks of scores. Frames that are worked out twice from here then agree to the last bit."""
        self._likelihoods.clear()

    def step(self, before: Frontier, frame: int, ending: bool = False) -> tuple[Frontier, list[Stage]]:
        """The frontier after a frame, which has no states if none can go on, and the stages that lead to it."""
        stop_if_asked()
        words, logs, dropped = before.words, before.logs, before.dropped
        stages: list[Stage] = []
        handicaps, origins = _handicaps(before), np.arange(len(logs))
        for section in self.schedule.step(frame, ending):
            table = Table(words, logs, np.arange(len(logs), dtype=np.intc))
            for operation in section.operations:
                table, share = self._apply(operation, table, handicaps, frame, ending)
                dropped -= math.log1p(-share)
                if not len(table.logs):
                    return Frontier(table.words, table.logs, -math.inf, dropped), stages
            states = KeySet(section.kept)
            targets = states.number(table.words)
            merged, best = merge(targets, table.logs, len(states), self.paths > 0)
            if handicaps is not None:
                handicaps, origins = handicaps[table.sources[best]], origins[table.sources[best]]
            if self.paths == 1 and len(best) < len(targets):
                table, targets = table.take(best), targets.take(best)
            stages.append(Stage(section, frame, len(logs), table, targets, merged))
            words, logs = states.keys, merged
        total = top = logs.max()
        if not self.paths:
            total = top + math.log(np.exp(logs - top).sum())
        words, progress = moved(words, self.schedule.moves), None
        if before.progress is not None:
            progress = before.progress[origins] + self._changes(before.words[origins], words)
        return Frontier(words, logs - total, before.log_total + float(total), dropped, progress), stages

    def _apply(
        self, operation: Operation, table: Table, handicaps: np.ndarray | None, frame: int, ending: bool
    ) -> tuple[Table, float]:
        """The table after an operation, and the share of the probability that it dropped."""
        known = self._is_known(operation, frame)
        if operation.branches and not known:
            return self._branch(operation, table, handicaps, frame, ending)
        if operation.kind == "until" or (operation.kind == "add" and not known):
            return _made(self._follow(operation, table, table.logs, frame, ending).best(UNLIMITED, math.inf))
        if not known or operation.kind == "marginal":
            return table, 0.0
        if operation.kind == "score":
            return self._within(self.limits.beam, self._weigh(operation, table, frame), handicaps)
        state = int(self.context.sequence.values[operation.var.name][frame - self.context.first_frame, 0])
        if operation.kind == "add":
            return self._with_state(operation, self._weigh(operation, table, frame), state), 0.0
        if operation.var.name in self.schedule.timing.look_ups:  # Evidence on any other node came in with its `add`.
            assignment = self.schedule.assignment(table.words, operation, self.context.sequence.inputs)
            agrees = np.broadcast_to(assignment.index(operation.var) == state, len(table.logs))
            return table.take(np.flatnonzero(agrees)), 0.0
        return table, 0.0

    def _is_known(self, operation: Operation, frame: int) -> bool:
        """Whether the data have a value for the operation's variable."""
        seen = self._seen.get(operation.var.name)
        return seen is not None and not operation.var.lag and bool(seen[frame - self.context.first_frame])

    def _follow(self, operation: Operation, table: Table, ranks: np.ndarray, frame: int, ending: bool) -> Branching:
        if operation not in self.successors:
            self.successors[operation] = Successors(self.schedule, operation)
        successors = self.successors[operation]
        keys = successors.keys(self.context, table.words, frame, ending)
        return Branching(table, ranks, keys, successors.outcomes, self.schedule.fields.get(operation.var, NO_FIELD))

    def _branch(
        self, operation: Operation, table: Table, handicaps: np.ndarray | None, frame: int, ending: bool
    ) -> tuple[Table, float]:
        """Give a variable each of its likelier states."""
        limits, size = self.limits, len(self.schedule.graph.states(operation.var.name))
        width, beam = limits.width if frame else limits.first_width, limits.beam + BEFORE_EVIDENCE
        is_crowded, before = len(table.logs) * size > width, 0.0
        if is_crowded and size >= MANY_STATES and limits.drops and limits.beam == math.inf:
            table, before = self._within(NATS_PER_DOUBLING * math.log2(max(8, width / 32)), table, handicaps)
        ranks = _ranks(table, handicaps)
        if is_crowded:
            ranks = self._guides.ranks(operation, table.words, ranks, frame)
        branching = self._follow(operation, table, ranks, frame, ending)
        if (winners := self._winners(operation, table, branching, width)) is not None:
            table, dropped = self._within(beam, winners, handicaps)
        elif branching.count > width and not limits.drops:
            raise TooLarge(
                f"model '{self.schedule.graph.name}' is too large for its best paths to be exact: a table has "
                f'{branching.count:,} arcs, and may have {width:,}. Use inference "auto", or raise `budget`.'
            )
        elif branching.count > width and limits.seed is not None and not self.paths:
            seed = hash((limits.seed, frame, self.schedule.fields[operation.var]))  # the same if it is worked out again
            table, dropped = _made(branching.sample(width, seed % 2**64))
        else:
            table, dropped = _made(branching.best(width, beam))
        return table, min(before + dropped * (1 - before), MOST_DROPPED)

    def _winners(self, operation: Operation, table: Table, branching: Branching, width: int) -> Table | None:
        """For the one best path: the successors that will win the merge which follows, if those are far fewer than all.

        That is so where many rows go through a large table, as the ends of words go through a bigram.
        """
        size = len(self.schedule.graph.states(operation.var.name))
        if self.paths != 1 or size < MANY_STATES or operation not in self.schedule.kept_after:
            return None
        groups = KeySet(self.schedule.kept_after[operation])
        numbers = groups.number(table.words)
        if len(groups) * size > min(width, branching.count):
            return None
        return _made(branching.winners(numbers, len(groups), size))[0]

    def _weigh(self, operation: Operation, table: Table, frame: int) -> Table:
        """The rows times the likelihood of a known value, without those that make it impossible."""
        if not operation.rules:  # a given node
            return table
        if operation not in self._likelihoods:
            self._likelihoods[operation] = Likelihoods(self.context, operation)
        table = Table(table.words, table.logs + self._likelihoods[operation].of(table.words, frame), table.sources)
        return table if table.logs.min() > -math.inf else table.take(np.flatnonzero(table.logs > -math.inf))

    def _within(self, beam: float, table: Table, handicaps: np.ndarray | None) -> tuple[Table, float]:
        """The rows that are at most so far behind the best."""
        if beam == math.inf or not len(table.logs):
            return table, 0.0
        keys = np.zeros(len(table.logs), dtype=np.intc)
        return _made(Branching(table, _ranks(table, handicaps), keys, self._unchanged, NO_FIELD).best(UNLIMITED, beam))

    def _with_state(self, operation: Operation, table: Table, state: int) -> Table:
        own_field, words = self.schedule.fields[operation.var], table.words.copy()
        words[:, own_field.word] |= state << own_field.shift
        return Table(words, table.logs, table.sources)

    def _changes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """For each pair of states of the frontier, how many variables differ."""
        different = before ^ after
        past = [var.earlier(1) for var in self.schedule.timing.frontier]
        return sum((self.schedule.column(different, var) > 0 for var in past), np.zeros(len(after), dtype=np.intp))


def _made(successors: tuple[np.ndarray, np.ndarray, np.ndarray, float]) -> tuple[Table, float]:
    words, logs, sources, dropped = successors
    return Table(words, logs, sources), dropped


def _handicaps(frontier: Frontier) -> np.ndarray | None:
    """What lifts the best state at each level of progress to the best of all; None unless the search is paced."""
    if frontier.progress is None:
        return None
    levels = (frontier.progress - frontier.progress.min()).astype(np.intc)
    return -merge(levels, frontier.logs, int(levels.max()) + 1, True)[0][levels]


def _ranks(table: Table, handicaps: np.ndarray | None) -> np.ndarray:
    return table.logs if handicaps is None else table.logs + handicaps[table.sources]


class Lattice:
    """A whole sequence, searched. It holds the stages of the last frames, and checkpoints for the others."""

    def __init__(self, search: Search, keep: bool) -> None:
        """Unless it has to `keep` anything for a backward pass, it takes constant memory."""
        self.search, self.length = search, search.context.sequence.length
        self.last = search.start()
        """The frontier after the ending, or after the step in which all states died."""
        self.steps = 0
        self._checkpoints: list[tuple[int, Frontier]] = [(0, self.last)]
        self._stages: list[Stage] = []
        size = 0
        while self.steps <= self.length and len(self.last.logs):
            if size > MEMORY:
                self._checkpoints.append((self.steps, self.last))
                self._stages, size = [], 0
                search.forget_scores()
            self.last, stages = search.step(self.last, self.steps, self.steps == self.length)
            self.steps += 1
            if keep:
                self._stages += stages
                size += sum(STAGE_BYTES + each.arcs.words.nbytes + 24 * len(each.targets) for each in stages)

    def backward(self) -> Iterator[Stage]:
        """Every stage, from the last to the first. It can be asked for once."""
        stages, (stop, _) = self._stages, self._checkpoints.pop()
        while True:
            while stages:
                yield stages.pop()
            if not self._checkpoints:
                return
            start, frontier = self._checkpoints.pop()
            self.search.forget_scores()
            for frame in range(start, stop):
                frontier, own = self.search.step(frontier, frame)
                stages += own
            stop = start
