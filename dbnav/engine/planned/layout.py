"""Laying a plan out for the kernels, which want flat arrays of integers and no Python objects.

The slots of all factors that multiply states are numbered end to end, so that one array holds a frame's values of them
all. Slot 0 holds the number 1, and stands in wherever a factor does not apply.
"""

from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.plan import Edge, Factor, Plan, Stage, Step

KEPT_PROGRAMS = 64


class StageLayout(NamedTuple):
    """A `plan.Stage`, perhaps without its dead arcs, and with slots numbered across all factors."""

    sources: int
    targets: int
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    number: np.ndarray
    """Each arc's number in the plan's stage."""
    factor_slots: np.ndarray
    """(targets, factors): the slots whose values multiply each target."""
    posterior_slots: np.ndarray
    """(targets, factors): the slots to which each target's posterior is added."""


class EdgeLayout(NamedTuple):
    """A `plan.Edge`, with the places of its cluster and its message."""

    first_state: int
    """Where the cluster starts among the states of all clusters."""
    first_slot: int
    slots: int
    lag: int
    slot_of_state: np.ndarray
    separator_of_slot: np.ndarray | None


class StepLayout(NamedTuple):
    """A `plan.Step`."""

    stages: list[StageLayout]
    edges: list[EdgeLayout]
    first_filtered: int
    """The first stage with a posterior that filtering needs. Its backward pass can stop there."""
    corrects_past: bool
    reads_own_frame: bool
    """Whether it reads a cluster that another step of its frame has written."""


class Layout(NamedTuple):
    """All that the kernels' `Program` is made from."""

    frames: list[list[StepLayout]]
    endings: list[list[StepLayout]]
    weights: np.ndarray
    entries: int
    slots: int
    first_message: int
    """The slots of messages come last, from this one on."""
    cluster_states: int
    keeps_inner_layers: bool


class Purpose(NamedTuple):
    """What a pass wants from a plan. Each purpose has a program of its own, which does no other work."""

    factors: tuple[Factor, ...] = ()
    """The factors whose posteriors are wanted."""
    filtered: bool = False
    keeps_inner_layers: bool = False
    """Whether the layers inside a step are needed again after its forward pass."""


def first_slots(plan: Plan) -> dict[Factor, int]:
    """The number of each factor's first slot."""
    if "first slots" not in plan.cache:
        first, used = {}, 1
        for kind in ("score", "evidence", "marginal", "message"):
            for factor in plan.by_kind[kind]:
                first[factor] = used
                used += factor.size
        plan.cache["first slots"] = first
    return plan.cache["first slots"]


def program(plan: Plan, kernels: ModuleType, purpose: Purpose, possible: np.ndarray | None = None) -> Any:
    """The kernels' `Program` for a plan. If `possible` says which entries are above zero, dead arcs are left out."""
    key = kernels.lanes, purpose, None if possible is None else possible.tobytes()
    programs = plan.cache.setdefault("programs", {})
    if (found := programs.get(key)) is None:
        if len(programs) >= KEPT_PROGRAMS:
            programs.clear()
        live = None if possible is None else _live_arcs(plan, possible)
        found = programs[key] = kernels.Program(_Arranger(plan, purpose, live).layout())
    return found


class _Arranger:
    """Turns each part of a plan into its layout."""

    def __init__(self, plan: Plan, purpose: Purpose, live: dict[Stage, np.ndarray] | None) -> None:
        self.plan, self.purpose, self.live = plan, purpose, live
        self.first_slot = first_slots(plan)
        self.first_state = np.cumsum([0, *plan.sizes]).tolist()
        self.wanted: Collection[Factor] = set(purpose.factors)

    def layout(self) -> Layout:
        plan = self.plan
        messages = sum(factor.size for factor in plan.by_kind["message"])
        return Layout(
            frames=[[self.step(step) for step in steps] for steps in plan.frames],
            endings=[[self.step(step) for step in steps] for steps in plan.endings],
            weights=plan.weights,
            entries=plan.entries,
            slots=1 + plan.slots + messages,
            first_message=1 + plan.slots,
            cluster_states=self.first_state[-1],
            keeps_inner_layers=self.purpose.keeps_inner_layers,
        )

    def step(self, step: Step) -> StepLayout:
        filtered = [k for k, stage in enumerate(step.stages) if any(map(self.is_filtered, stage.factors))]
        return StepLayout(
            stages=[self.stage(stage) for stage in step.stages],
            edges=[self.edge(edge) for edge in step.edges],
            first_filtered=min(filtered, default=len(step.stages) - 1),
            corrects_past=step.corrects_past,
            reads_own_frame=any(not (edge.writes or edge.message.lag) for edge in step.edges),
        )

    def is_filtered(self, factor: Factor) -> bool:
        """Whether a factor's posterior is needed before the next frame is seen."""
        if factor.kind == "message":
            return factor.lag == 0
        return self.purpose.filtered and factor in self.wanted

    def stage(self, stage: Stage) -> StageLayout:
        arcs = slice(None) if self.live is None else self.live[stage]
        multiplied = [factor for factor in stage.factors if factor.kind != "marginal"]
        reported = [factor for factor in stage.factors if factor in self.wanted or factor.kind == "message"]
        return StageLayout(
            sources=stage.sources,
            targets=stage.targets,
            source=stage.source[arcs],
            target=stage.target[arcs],
            weight=stage.weight[arcs],
            number=np.arange(len(stage.source), dtype=np.intc)[arcs],
            factor_slots=self.slots(stage, multiplied),
            posterior_slots=self.slots(stage, reported),
        )

    def slots(self, stage: Stage, factors: Sequence[Factor]) -> np.ndarray:
        """(targets, factors) slot numbers."""
        table = np.empty((stage.targets, len(factors)), dtype=np.intc)
        for position, factor in enumerate(factors):
            own = stage.factors[factor]
            table[:, position] = np.where(own < 0, 0, own + self.first_slot[factor])
        return table

    def edge(self, edge: Edge) -> EdgeLayout:
        return EdgeLayout(
            first_state=self.first_state[edge.cluster],
            first_slot=self.first_slot[edge.message],
            slots=edge.message.size,
            lag=edge.message.lag,
            slot_of_state=edge.slot_of_state,
            separator_of_slot=edge.separator_of_slot,
        )


def _live_arcs(plan: Plan, possible: np.ndarray) -> dict[Stage, np.ndarray]:
    """For each stage of an exact plan, the arcs that have a weight above zero and can be reached through such arcs."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    has_weight = possible[plan.weights].all(axis=1)
    # Every state of every layer gets a number: 0 for the start, then each frame's frontier, then the other layers.
    *frontiers, used = np.cumsum([1, *(states.shape[1] for [states] in plan.reached)]).tolist()
    steps = [(step, [0, *frontiers][t], frontiers[min(t, len(frontiers) - 1)]) for t, [step] in enumerate(plan.frames)]
    steps += [(step, frontiers[t], None) for t, [step] in enumerate(plan.endings)]
    arcs, sources, targets = {}, {}, {}
    for step, before, frontier in steps:
        for stage in step.stages:
            if stage is step.stages[-1] and frontier is not None:
                after = frontier
            else:
                after, used = used, used + stage.targets
            arcs[stage] = np.flatnonzero(has_weight[stage.weight])
            sources[stage], targets[stage] = stage.source[arcs[stage]] + before, stage.target[arcs[stage]] + after
            before = after
    ends = np.concatenate(list(sources.values())), np.concatenate(list(targets.values()))
    links = csr_array((np.ones(len(ends[0])), ends), shape=(used, used))
    reached = np.zeros(used, dtype=bool)
    reached[breadth_first_order(links, 0, return_predecessors=False)] = True
    return {stage: arcs[stage][reached[sources[stage]]] for stage in arcs}
