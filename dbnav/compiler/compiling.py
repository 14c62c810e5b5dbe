"""One plan from start to end: find the reachable states of every cluster, then record each step's stages."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dbnav.compiler.enumeration import Context, Enumeration
from dbnav.compiler.ordering import ordered
from dbnav.compiler.plan import Edge, Factor, Plan, Step, TooLarge
from dbnav.compiler.rowset import RowSet
from dbnav.compiler.stages import Recorder, Registry
from dbnav.compiler.timing import Operation
from dbnav.compiler.units import Division, Unit, exact_unit
from dbnav.language.expressions import Var

MIN_ROUNDS, ARCS_PER_ROUND = 100, 160
"""Each round of the search finds one more frame's states. Rounds are charged to the budget, or a few slow counters
could take minutes to be refused."""


@dataclass(eq=False)
class Reached:
    """The states of one cluster that have been found so far."""

    variables: tuple[Var, ...]
    states: RowSet
    possible: int


@dataclass(eq=False)
class Port:
    """The distinct values that some of a cluster's variables take."""

    cluster: int
    reached: Reached
    positions: list[int]
    factor: Factor
    projection: list[np.ndarray] = field(default_factory=list)
    projected: int = 0
    explored: int = 0

    def table(self) -> np.ndarray:
        if fresh := len(self.reached.states) - self.projected:
            columns = self.reached.states.columns[self.positions, self.projected :]
            self.projection.append(self.factor.slots.add(columns, fresh))
            self.projected += fresh
        return self.factor.slots.columns


def compile_plan(context: Context, frontier: Sequence[tuple[Var, ...]], homes: Mapping[str, int]) -> Plan:
    timing, graph = context.timing, context.timing.graph

    def empty(variables: tuple[Var, ...]) -> Reached:
        return Reached(variables, RowSet(len(variables)), math.prod(len(graph.states(var.name)) for var in variables))

    # The first frames have fewer variables and rules of their own. The last list serves all later frames as well.
    reached = [[empty(tuple(v for v in cluster if v.lag <= t)) for cluster in frontier] for t in range(timing.order)]

    def jobs(frame: int, ending: bool) -> list[_Job]:
        units = (
            [exact_unit(timing, frame, ending)]
            if context.exact
            else Division(timing, frontier, homes, frame, ending).units
        )
        return [
            _Job(context, unit, ending, (reached[min(frame, timing.order - 1)], reached[frame - 1])) for unit in units
        ]

    frames = [jobs(frame, False) for frame in range(timing.order + 1)]
    rounds = 0
    while sum(job.explore() for steps in frames for job in steps):
        if (rounds := rounds + 1) > max(MIN_ROUNDS, timing.request.budget // ARCS_PER_ROUND):
            raise TooLarge(f"states that take over {rounds - 1:,} frames to reach")
    registry = Registry(context)
    steps = [_record(each, registry) for each in frames]
    endings = [_record(jobs(frame + 1, True), registry) for frame in range(timing.order)]
    ports = [edge.port for each in (*steps, *endings) for step in each for edge in step.edges]
    states = [[each.states.columns for each in clusters] for clusters in reached]
    factors = [*registry.factors.values(), *ports]
    return Plan(graph, tuple(frontier), states, steps, endings, factors, registry.weight_table())


def _record(jobs: Sequence["_Job"], registry: Registry) -> list[Step]:
    steps, arcs = [], 0
    for job in jobs:
        steps.append(job.record(registry))
        arcs += sum(len(stage.source) for stage in steps[-1].stages)
        if arcs > job.context.timing.request.budget:
            raise TooLarge(f"at least {arcs:,} arcs")
    return steps


class _Job:
    """One unit in one frame. `reached[lag]` are the clusters' states, `lag` frames back."""

    def __init__(self, context: Context, unit: Unit, ending: bool, reached: Sequence[Sequence[Reached]]) -> None:
        self.context, self.unit, self.ending, self.started = context, unit, ending, False
        self.written = None if unit.cluster is None else reached[0][unit.cluster]
        self.ports: dict[Operation, Port] = {}
        for (cluster, lag), variables in sorted(unit.reads.items()):
            source = reached[lag][cluster]
            positions = [source.variables.index(var.earlier(-lag)) for var in variables]
            port = Port(cluster, source, positions, Factor("port", RowSet(len(positions)), lag=lag))
            self.ports[Operation("read", Var(""), (), tuple(variables))] = port
        old_frontier = next(iter(self.ports), None) if context.exact else None
        self.program = ordered(context.timing.graph, [*self.ports, *unit.operations], unit.outputs, old_frontier)

    def explore(self) -> bool:
        """Follow every combination of port values that has not been followed yet. True if that finds new states."""
        if self.written is None or len(self.written.states) == self.written.possible:
            return False
        before, tables = len(self.written.states), {read: port.table() for read, port in self.ports.items()}
        batches = [] if self.ports or self.started else [tables]
        for read, port in self.ports.items():
            whole = tables[read]
            if whole.shape[1] > port.explored:
                batches.append(tables | {read: whole[:, port.explored :]})
            tables[read], port.explored = whole[:, : port.explored], whole.shape[1]
        self.started = True
        for batch in (batch for batch in batches if all(table.shape[1] for table in batch.values())):
            table = Enumeration(self.context, self.ending)
            table.run(self.program, batch)
            self.written.states.add([table.columns[var] for var in self.unit.outputs], table.count)
            table.afford(len(self.written.states))
        return len(self.written.states) > before

    def record(self, registry: Registry) -> Step:
        factors = {read: port.factor for read, port in self.ports.items()}
        table = Recorder(self.context, self.ending, registry, self.unit.operations, factors)
        table.run(self.program, {read: port.table() for read, port in self.ports.items()})
        edges = [Edge(p.factor, p.cluster, np.concatenate([[], *p.projection]), False) for p in self.ports.values()]
        if self.written is not None and self.unit.cluster is not None:
            states = self.written.states
            numbers = states.add([table.columns[var] for var in self.unit.outputs], table.count)
            if not self.context.exact:
                edges.append(Edge(Factor("port", states), self.unit.cluster, np.arange(len(states)), True))
                table.pending[edges[-1].port] = numbers
            table.merge(numbers, len(states))
        if not self.context.exact or self.written is None:
            table.merge(np.zeros(table.count, dtype=np.intc), 1)
        return Step(table.stages, [] if self.context.exact else edges, table.rules_out)
