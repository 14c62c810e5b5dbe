"""Laying a plan out for the kernels."""

from collections.abc import Collection
from types import ModuleType
from typing import Any

import numpy as np

from dbnav.compiler.plan import Factor, Plan, Stage, Step

KEPT_PROGRAMS = 64
PRUNE_FROM_ARCS = 256
"""Smaller plans run their dead arcs in less time than it takes to drop them."""


def board(plan: Plan) -> dict[Factor | str, int]:
    """Each factor's first slot on the board, whose slot 0 is the number 1; and where `ports` start and all `end`."""
    if "board" not in plan.cache:
        slots: dict[Factor | str, int] = {}
        used = 1
        for kind in ("score", "evidence", "tap", "port"):
            slots["ports"] = used
            for factor in plan.by_kind[kind]:
                slots[factor], used = used, used + len(factor)
        plan.cache["board"] = slots | {"end": used}
    return plan.cache["board"]


def program(
    plan: Plan, kernels: ModuleType, marked: Collection[Factor], online: bool, inner: bool, log_entries: np.ndarray
) -> Any:
    """The kernels' form of a plan that gives the posteriors of `marked`, without the arcs that no job can take."""
    alive = None
    if plan.exact and plan.arcs >= PRUNE_FROM_ARCS and (possible := log_entries.max(axis=0) > -np.inf).mean() < 0.9:
        alive = possible
    key = kernels.lanes, tuple(marked), online, inner, None if alive is None else alive.tobytes()
    programs = plan.cache.setdefault("programs", {})
    if (found := programs.get(key)) is None:
        if len(programs) >= KEPT_PROGRAMS:
            programs.clear()
        found = programs[key] = _lay_out(
            plan, kernels, set(marked), online, inner, {} if alive is None else _live_arcs(plan, alive)
        )
    return found


def _lay_out(
    plan: Plan, kernels: ModuleType, marked: set[Factor], online: bool, inner: bool, live: dict[Stage, np.ndarray]
) -> Any:
    slots, beliefs = board(plan), np.cumsum([0, *plan.sizes])

    def columns(stage: Stage, factors: list[Factor]) -> np.ndarray:
        table = np.empty((stage.targets, len(factors)), dtype=np.intc)
        for position, factor in enumerate(factors):
            table[:, position] = np.where(stage.factors[factor] < 0, 0, stage.factors[factor] + slots[factor])
        return table

    def lay_stage(stage: Stage) -> tuple[Any, ...]:
        arcs = live[stage] if live else np.arange(len(stage.source))
        factors = columns(stage, [factor for factor in stage.factors if factor.kind != "tap"])
        marks = columns(stage, [factor for factor in stage.factors if factor in marked or factor.kind == "port"])
        return (
            stage.sources,
            stage.targets,
            stage.source[arcs],
            stage.target[arcs],
            stage.weight[arcs],
            arcs,
            factors,
            marks,
        )

    def lay_step(step: Step) -> tuple[Any, ...]:
        now = [
            any(not factor.lag if factor.kind == "port" else online and factor in marked for factor in stage.factors)
            for stage in step.stages[:-1]
        ]
        edges = [
            (beliefs[e.cluster], slots[e.port], len(e.port), e.port.lag, e.writes, e.projection) for e in step.edges
        ]
        return list(map(lay_stage, step.stages)), edges, [*now, True].index(True), step.rules_out

    frames, endings = ([list(map(lay_step, steps)) for steps in lists] for lists in (plan.frames, plan.endings))
    return kernels.Program(
        frames, endings, plan.weights, plan.entries, slots["end"], slots["ports"], beliefs[-1], inner
    )


def _live_arcs(plan: Plan, alive: np.ndarray) -> dict[Stage, np.ndarray]:
    """The arcs of each stage that have a weight above zero and can be reached through such arcs."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    weighty = alive[plan.weights].all(axis=1)
    last = len(plan.endings) - 1
    # Number every state of every layer: first the start, then each frame's frontier, then the layers within steps.
    *frontiers, used = np.cumsum([1, *(step.stages[-1].targets for [step] in plan.frames[:-1])])
    steps = [(step, frontiers[t - 1] if t else 0, frontiers[min(t, last)]) for t, [step] in enumerate(plan.frames)]
    ends = {}
    for step, before, after in [*steps, *((step, frontiers[t], None) for t, [step] in enumerate(plan.endings))]:
        for stage in step.stages:
            layer = after if stage is step.stages[-1] and after is not None else used
            used += stage.targets if layer == used else 0
            arcs = np.flatnonzero(weighty[stage.weight])
            ends[stage], before = (arcs, stage.source[arcs] + before, stage.target[arcs] + layer), layer
    _, sources, targets = (np.concatenate(column) for column in zip(*ends.values(), strict=True))
    links = csr_array((np.ones(len(sources)), (sources, targets)), shape=(used, used))
    reached = np.zeros(used, dtype=bool)
    reached[breadth_first_order(links, 0, return_predecessors=False)] = True
    return {stage: arcs[reached[sources]] for stage, (arcs, sources, _) in ends.items()}
