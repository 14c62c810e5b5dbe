"""Plans for the factored frontier. A frame takes one of two forms.

- *One step* reads all the clusters, does the frame's work exactly, and projects the result onto the clusters again.
  That is the algorithm of Boyen and Koller (1998).
- *Separate steps*, one for each cluster, exchange messages. That is the algorithm of Murphy and Weiss (2001).

Separate steps are cheaper, and are used where the clusters' new states have nothing in common. Otherwise one step is
used, unless it is past the budget.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dbnav.compiler.clusters import Cluster, junction_trees, partition
from dbnav.compiler.division import Division, Share
from dbnav.compiler.enumeration import STAGE_COST, Context
from dbnav.compiler.ordering import Instruction, ordered
from dbnav.compiler.overlaps import with_overlaps
from dbnav.compiler.plan import Edge, Factor, FactoredPlan, Step, TooLarge
from dbnav.compiler.reachable import Programs, StepSearch, existing, search
from dbnav.compiler.rowset import RowSet
from dbnav.compiler.stages import Recorder, Registry
from dbnav.compiler.timing import Operation, Timing
from dbnav.language.expressions import Var


def compile_factored(context: Context) -> FactoredPlan:
    """The plan for the clusters of the request, with any overlaps that they turn out to need."""
    timing, listed = context.timing, context.timing.request.clusters or ()
    # Separate steps have no late nodes: one that several steps need must be in a cluster, and so in its own frame.
    prompt = replace(context, timing=Timing(timing.graph, timing.request, timing.tables, allow_late=False))
    separate = _SeparateSteps(prompt.timing, [])
    clusters = junction_trees(with_overlaps(context, partition(timing, listed)))
    if separate.are_separable() and not any(cluster.separator for cluster in clusters):
        return _record(prompt, separate.clusters, separate.programs)
    with suppress(TooLarge):
        return _record(context, clusters, lambda frame, ending: [_one_step(timing, clusters, frame, ending)])
    while passed_on := separate.drawn_twice():
        separate = _SeparateSteps(prompt.timing, [*separate.passed_on, *passed_on])
    plan = _record(prompt, separate.clusters, separate.programs)
    for steps in plan.frames:  # The steps stand in for one, so each tells the others what it learns about the past.
        for step in steps:
            step.corrects_past = True
    return plan


def _one_step(timing: Timing, clusters: Sequence[Cluster], frame: int, ending: bool) -> list[Instruction]:
    """The program that does a whole frame."""
    operations = timing.operations(frame, ending)
    if frame > 0:
        old = [var.earlier(1) for cluster in clusters for var in existing(cluster.variables, frame - 1)]
        if ending:
            old = list({var for operation in operations for var in operation.needs}.intersection(old))
        links = _Links(clusters)
        operations = _with_peeks(links.reads(old, frame, lag=1), links.crossing(operations)) + operations
    if not ending:
        operations += [_write(number, cluster, frame) for number, cluster in enumerate(clusters)]
    return ordered(timing.graph, operations)


def _with_peeks(reads: Sequence[Operation], crossing: Collection[Var]) -> list[Operation]:
    """The reads, with the variables `crossing` brought in on their own first.

    One cluster's work can then be finished with just those variables of another, before the rest of that one is read.
    The table never holds the product of two whole clusters.
    """
    found = []
    for read in reads:
        peeked = tuple(var for var in read.gives if var in crossing)
        if 0 < len(peeked) < len(read.gives):
            found += [replace(read, kind="peek", needs=(), gives=(var,)) for var in peeked]
            read = _already_having(read, peeked)
        found.append(read)
    return found


def _already_having(read: Operation, variables: Collection[Var]) -> Operation:
    """The read for a table that already has these variables, so that only the states that agree with it are paired."""
    known = [var for var in read.gives if var in variables]
    return replace(read, needs=(*read.needs, *known), gives=tuple(var for var in read.gives if var not in known))


class _SeparateSteps:
    """Every frame's division. The variables `passed_on` are in clusters though no later frame needs them."""

    def __init__(self, timing: Timing, passed_on: list[Var]) -> None:
        self.timing, self.passed_on = timing, passed_on
        self.clusters = junction_trees(partition(timing, timing.request.clusters or (), passed_on))
        self.links = _Links(self.clusters)
        self.divisions = [Division(timing, self.clusters, frame, False) for frame in range(timing.order + 1)]

    def are_separable(self) -> bool:
        return all(division.is_separable() for division in self.divisions)

    def drawn_twice(self) -> list[Var]:
        return [var for division in self.divisions for var in division.drawn_twice()]

    def programs(self, frame: int, ending: bool) -> list[list[Instruction]]:
        """The program of each of a frame's steps."""
        division = Division(self.timing, self.clusters, frame, True) if ending else self.divisions[frame]
        return [self._program(share, frame) for share in division.shares]

    def _program(self, share: Share, frame: int) -> list[Instruction]:
        """One step: it reads what its share needs of the clusters, does its operations, and writes its own clusters."""
        reads = self.links.reads(share.old, frame, lag=1)
        old = {var for read in reads for var in read.gives}
        # A new cluster can carry on a variable of the frame before, which the step then has already.
        reads += [_already_having(read, old) for read in self.links.reads(share.new, frame, lag=0)]
        writes = [_write(n, self.clusters[n], frame) for tree in sorted(share.trees) for n in self.links.members[tree]]
        return ordered(self.timing.graph, [*reads, *share.operations, *writes])


class _Links:
    """Finds the clusters from which variables are read."""

    def __init__(self, clusters: Sequence[Cluster]) -> None:
        self.clusters = clusters
        self.tree_of = {var: cluster.tree for cluster in clusters for var in cluster.variables}
        self.separating = {var for cluster in clusters for var in cluster.separator}
        self.members: dict[int, list[int]] = {}
        for number, cluster in enumerate(clusters):
            self.members.setdefault(cluster.tree, []).append(number)

    def crossing(self, operations: Iterable[Operation]) -> set[Var]:
        """The variables of the frame before that a variable of another tree of clusters depends on."""
        return {
            var
            for operation in operations
            if operation.kind == "add" and operation.var in self.tree_of
            for var in operation.needs
            if var.lag and self.tree_of.get(var.earlier(-1)) not in (None, self.tree_of[operation.var])
        }

    def reads(self, variables: Collection[Var], frame: int, lag: int) -> list[Operation]:
        """The operations that bring in variables from the clusters of `lag` frames ago.

        A cluster's belief is conditional on its separator, so a tree of clusters is read whole, separators included.
        """
        wanted = {var.earlier(-lag) for var in variables}
        reads = []
        for tree in sorted({self.tree_of[var] for var in wanted}):
            for number in self.members[tree]:
                cluster = self.clusters[number]
                taken = [v for v in existing(cluster.variables, frame - lag) if v in wanted or v in self.separating]
                needs = tuple(var.earlier(lag) for var in taken if var in cluster.separator)
                gives = tuple(var.earlier(lag) for var in taken if var not in cluster.separator)
                reads.append(Operation("read", Var("", lag), needs, gives, cluster=number))
        return reads


def _write(number: int, cluster: Cluster, frame: int) -> Operation:
    return Operation("write", Var(""), existing(cluster.variables, frame), cluster=number)


def _record(context: Context, clusters: Sequence[Cluster], programs: Programs) -> FactoredPlan:
    """Find the clusters' reachable states, and then record the arcs of every step."""
    timing, frontier = context.timing, tuple(cluster.variables for cluster in clusters)
    reachable, registry = search(context, frontier, programs), Registry(timing)

    def record(searches: Iterable[StepSearch], ending: bool) -> list[Step]:
        steps, arcs = [], 0
        for each in searches:
            steps.append(_record_step(each, clusters, ending, registry))
            arcs += steps[-1].arcs
            if arcs > timing.request.budget:
                raise TooLarge(f"at least {arcs:,} arcs")
        if len(steps) == 1:
            steps[0].corrects_past = False  # no other step reads that past
        return steps

    frames = [record(searches, False) for searches in reachable.frames]
    endings = [record(searches, True) for searches in reachable.endings]
    messages = [edge.message for steps in (*frames, *endings) for step in steps for edge in step.edges]
    return FactoredPlan(
        graph=timing.graph,
        request=timing.request,
        frontier=frontier,
        reached=reachable.states,
        frames=frames,
        endings=endings,
        factors=[*registry.joined_factors(frames + endings), *messages],
        weights=registry.weight_table(),
    )


def _record_step(step: StepSearch, clusters: Sequence[Cluster], ending: bool, registry: Registry) -> Step:
    """One step's stages, and an edge to each cluster that it reads or writes."""
    tables, edges = step.tables(), {}
    for read, projection in step.reads.items():
        if read.kind == "read":
            keys = tuple(var.earlier(-read.var.lag) for var in (*read.needs, *read.gives))
            message = Factor("message", projection.values, keys=keys, lag=read.var.lag)
            separators = _separators(message, clusters[read.cluster])
            edges[read] = Edge(message, read.cluster, projection.value_of_state(), separators, writes=False)
    for write, states in step.written.items():
        message = Factor("message", states, keys=write.needs)
        separators = _separators(message, clusters[write.cluster])
        edges[write] = Edge(message, write.cluster, np.arange(len(states)), separators, writes=True)
    recorder = _FactoredRecorder(step.context, ending, step.written, registry, edges)
    recorder.run(step.program, tables)
    recorder.sum_rows()
    # Otherwise each later step that reads the same beliefs would pay again for their impossible part, or would not
    # learn what this one has observed about them.
    only_looks_back = all(edge.message.lag for edge in edges.values())
    return Step(recorder.stages, list(edges.values()), corrects_past=recorder.rules_out or only_looks_back)


def _separators(message: Factor, cluster: Cluster) -> np.ndarray | None:
    """For each of a message's slots, a number for the values that it gives to the separator; None if there is none."""
    positions = [position for position, var in enumerate(message.keys) if var in cluster.separator]
    return RowSet(len(positions)).add(message.slots.columns[positions], message.size) if positions else None


class _FactoredRecorder(Recorder):
    """Reading or writing a cluster attaches the factor that carries its message."""

    def __init__(
        self,
        context: Context,
        ending: bool,
        written: Mapping[Operation, RowSet],
        registry: Registry,
        edges: Mapping[Operation, Edge],
    ) -> None:
        super().__init__(context, ending, written, registry)
        self.edges = edges

    def read(self, operation: Operation, table: np.ndarray) -> np.ndarray:
        slots = super().read(operation, table)
        if operation.kind == "read":
            self.pending[self.edges[operation].message] = slots
        return slots

    def write(self, operation: Operation) -> np.ndarray:
        slots = super().write(operation)
        self.pending[self.edges[operation].message] = slots
        return slots

    def before_branching(self, operation: Operation, ways: float) -> None:
        """Messages are multiplied in before the rows branch, or each branch would need a state of its own for them."""
        super().before_branching(operation, ways)
        has_message = any(factor.kind == "message" for factor in self.pending)
        if operation.kind == "add" and has_message and self.count * ways > STAGE_COST:
            self.end_stage(np.arange(self.count), self.count, list(self.pending))
