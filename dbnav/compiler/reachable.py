"""The search for the states that each cluster of the frontier can reach.

It runs every frame's steps again and again on the states found so far, until no new state appears. A plan therefore
holds only those states, and never the whole product of its variables' ranges.
"""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from dbnav.compiler.enumeration import Context, Enumeration
from dbnav.compiler.ordering import Instruction
from dbnav.compiler.plan import TooLarge
from dbnav.compiler.rowset import RowSet
from dbnav.compiler.timing import Operation
from dbnav.language.expressions import Var

MIN_ROUNDS, ARCS_PER_ROUND = 100, 160
"""Each round of the search finds one more frame's states. Rounds are charged to the budget, or a few slow counters
could take minutes to be refused."""

Programs = Callable[[int, bool], list[list[Instruction]]]
"""Gives the program of each step of a frame or, if the second argument is true, of the ending that takes its place."""


class ClusterStates:
    """The states of one cluster that have been found so far."""

    def __init__(self, context: Context, variables: tuple[Var, ...]) -> None:
        self.variables, self.found = variables, RowSet(len(variables))
        self.possible = math.prod(len(context.timing.graph.states(var.name)) for var in variables)


class Projection:
    """The distinct values that a cluster's states give to the variables of one `read`. It grows with the cluster."""

    def __init__(self, cluster: ClusterStates, read: Operation) -> None:
        self.cluster = cluster
        self.positions = [cluster.variables.index(var.earlier(-read.var.lag)) for var in (*read.needs, *read.gives)]
        self.values = RowSet(len(self.positions))
        self._numbers = [np.empty(0, dtype=np.intc)]
        self._projected = 0

    def table(self) -> np.ndarray:
        """(variables, distinct values), with the oldest values first."""
        if fresh := len(self.cluster.found) - self._projected:
            self._numbers.append(self.values.add(self.cluster.found.columns[self.positions, self._projected :], fresh))
            self._projected += fresh
        return self.values.columns

    def value_of_state(self) -> np.ndarray:
        """For each of the cluster's states, its column in the last `table`."""
        return np.concatenate(self._numbers)


class StepSearch:
    """One step of one frame, with the clusters that it reads and writes."""

    def __init__(
        self,
        context: Context,
        program: list[Instruction],
        now: Sequence[ClusterStates],
        before: Sequence[ClusterStates],
    ) -> None:
        self.context, self.program = context, program
        self.reads: dict[Operation, Projection] = {}
        self.writes: dict[Operation, ClusterStates] = {}
        for operation, _ in program:
            if operation.reads_cluster:
                clusters = before if operation.var.lag else now
                self.reads[operation] = Projection(clusters[operation.cluster], operation)
            elif operation.kind == "write":
                self.writes[operation] = now[operation.cluster]
        self.written = {operation: cluster.found for operation, cluster in self.writes.items()}
        self._followed: dict[Operation, int] | None = None

    def tables(self) -> dict[Operation, np.ndarray]:
        """All that each `read` can bring in."""
        return {read: projection.table() for read, projection in self.reads.items()}

    def explore(self) -> bool:
        """Follow every combination of read values that has not been followed yet. Returns whether that found states."""
        if all(len(cluster.found) == cluster.possible for cluster in self.writes.values()):
            return False
        known = sum(map(len, self.written.values()))
        for tables in self._new_combinations():
            if all(table.shape[1] for table in tables.values()):
                Enumeration(self.context, False, self.written).run(self.program, tables)
        return sum(map(len, self.written.values())) > known

    def _new_combinations(self) -> list[dict[Operation, np.ndarray]]:
        """Sets of tables whose products hold each combination with a new value once.

        Set k has the old values of the reads before read k, the new values of read k, and all values of the later ones.
        """
        tables, followed = self.tables(), self._followed
        self._followed = {read: table.shape[1] for read, table in tables.items()}
        if followed is None:
            return [tables]
        found = []
        for read, table in list(tables.items()):
            if table.shape[1] > followed[read]:
                found.append(tables | {read: table[:, followed[read] :]})
                tables[read] = table[:, : followed[read]]
        return found


class Reachable(NamedTuple):
    """What the search found. The lists are indexed by frame, as those of a `Plan` are."""

    states: list[list[np.ndarray]]
    frames: list[list[StepSearch]]
    endings: list[list[StepSearch]]


def search(
    context: Context,
    frontier: Sequence[tuple[Var, ...]],
    programs: Programs,
    shortcut: Callable[[RowSet, int], bool] | None = None,
) -> Reachable:
    """Find all states of each cluster of `frontier`, or raise `TooLarge`.

    After each round, a `shortcut` may complete the states of the first cluster, and so end the search.
    """
    order, budget = context.timing.order, context.timing.request.budget
    for variables in frontier:
        _refuse_large_product(context, variables)
    # The first frames have fewer variables and rules of their own. The last list serves all later frames as well.
    clusters = [[ClusterStates(context, existing(variables, t)) for variables in frontier] for t in range(order)]

    def steps(t: int, ending: bool) -> list[StepSearch]:
        now, before = clusters[min(t, order - 1)], clusters[t - 1]
        return [StepSearch(context, program, now, before) for program in programs(t, ending)]

    frames = [steps(t, False) for t in range(order + 1)]
    most_rounds = max(MIN_ROUNDS, budget // ARCS_PER_ROUND)
    for rounds in range(1, most_rounds + 2):
        grew = [step.explore() for frame in frames for step in frame]
        if not any(grew) or (shortcut and shortcut(clusters[-1][0].found, rounds)):
            states = [[cluster.found.columns for cluster in frame] for frame in clusters]
            return Reachable(states, frames, [steps(t + 1, True) for t in range(order)])
    raise TooLarge(f"states that take over {most_rounds:,} frames to reach")


def existing(variables: Sequence[Var], frame: int) -> tuple[Var, ...]:
    """The variables that do not reach back before frame 0."""
    return tuple(var for var in variables if var.lag <= frame)


def is_free(context: Context, name: str) -> bool:
    """Whether a node can take any of its states, whatever its parents are."""
    rules = context.timing.graph.nodes[name].rules
    return all(rule.parameter and context.supports.get(rule.parameter) is None for rule in rules)


def _refuse_large_product(context: Context, variables: Sequence[Var]) -> None:
    """Every combination of free variables is reachable, so they show that a cluster is too large without a search."""
    sizes = [len(context.timing.graph.states(var.name)) for var in variables if is_free(context, var.name)]
    if (states := math.prod(sizes)) > context.timing.request.budget:
        raise TooLarge(f"at least {states:,} states" if states < 1e15 else f"at least {Decimal(states):.2e} states")
    # A free node that follows itself is in every layer, old or new. So each such node branches all their combinations.
    graph = context.timing.graph
    chains = [var.name for var in variables if not var.lag and is_free(context, var.name)]
    chains = [name for name in chains if any(Var(name, 1) in rule.reads for rule in graph.nodes[name].rules)]
    sizes = [len(graph.states(name)) for name in chains]
    arcs = math.prod(sizes) * sum(size for size in sizes if size > 1)
    if context.timing.request.clusters is None and arcs > context.timing.request.budget:
        raise TooLarge(f"at least {arcs:,} arcs")
