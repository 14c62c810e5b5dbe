"""The facts of a plan: its frontier, clusters, stages and cost."""

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from dbnav.compiler.known import known_nodes
from dbnav.compiler.plan import Edge, Factor, Plan, SparsePlan, Stage
from dbnav.compiler.products import ProductPlan, ProductStage
from dbnav.engine.options import Options
from dbnav.explaining.rules import generic_name
from dbnav.model import Model

COST_RULE = (
    "A forward pass takes one multiply-add for each arc, and about one for each parameter of the rows that it scores "
    "(a discrete observation takes one look-up a row). Smoothing walks the arcs twice, once in each direction."
)


def plan_facts(model: Model, plan: Plan, options: Options) -> dict[str, Any]:
    """Steps and clusters that differ only in the instance of a plate are listed once, with their `count`."""
    variables = list(dict.fromkeys(var for cluster in plan.frontier for var in cluster))
    combinations = Decimal(math.prod(len(plan.graph.states(var.name)) for var in variables))
    clusters = [
        (
            {"variables": list(map(str, cluster)), "states": size},
            (size, [(generic_name(model.graph, var.name), var.lag) for var in cluster]),
        )
        for cluster, size in zip(plan.frontier, plan.sizes, strict=True)
    ]
    frame = _ordinary_frame(plan)
    steps = [
        (
            {
                "writes": [str(var) for edge in edges if edge.writes for var in plan.frontier[edge.cluster]],
                "reads_clusters": len({edge.cluster for edge in edges if not edge.writes}),
                "stages": [_stage(stage) for stage in stages],
            },
            [(stage.sources, stage.targets, stage.arcs) for stage in stages],
        )
        for stages, edges in frame
    ]
    scored = {(factor.node, factor.rule): factor for stages, _ in frame for factor in _scores(stages)}
    work = [_scoring_work(model, factor) for factor in scored.values()]
    scoring = None if None in work else sum(filter(None, work))
    return {
        "exact": plan.exact and not options.beam,
        "sparse": isinstance(plan, SparsePlan),
        "products": isinstance(plan, ProductPlan),
        "known": sorted(known_nodes(plan.graph, plan.request.complete)),
        "inference": options.inference,
        "budget": options.product_budget if plan.request.products else options.budget,
        "frontier": {
            "variables": list(map(str, variables)),
            "states": sum(plan.sizes),
            "combinations": f"{combinations:,}" if combinations < 1e15 else f"{combinations:.2e}",
        },
        "clusters": _alike(clusters),
        "steps": _alike(steps),
        "cost": {
            "arcs": plan.arcs,
            "rows_scored": sum(factor.size for factor in scored.values()),
            "scoring_operations": scoring,
            "forward_operations": None if scoring is None else plan.arcs + scoring,
            "smoothing_operations": None if scoring is None else 2 * plan.arcs + scoring,
            "numbers_kept": plan.states,
            "rule": COST_RULE,
        },
    }


class _Outline(NamedTuple):
    """A stage of either form of plan."""

    sources: int
    targets: int
    arcs: int
    factors: list[Factor]


def _ordinary_frame(plan: Plan) -> list[tuple[list[_Outline], list[Edge]]]:
    """The stages and edges of each step of a frame after the first few."""

    def outlines(stages: Iterable[Stage | ProductStage]) -> list[_Outline]:
        return [_Outline(stage.sources, stage.targets, stage.arcs, list(stage.factors)) for stage in stages]

    if not isinstance(plan, ProductPlan):
        return [(outlines(step.stages), step.edges) for step in plan.frames[-1]]
    stages = outlines(plan.steps[-1].stages) or [_Outline(1, 1, 1, [])]
    stages[-1].factors.extend(plan.steps[-1].last)
    return [(stages, [])]


def _scores(stages: Iterable[_Outline]) -> list[Factor]:
    return [each for stage in stages for factor in stage.factors if factor.kind == "score" for each in factor.members]


def _stage(stage: _Outline) -> dict[str, Any]:
    factors = [each for factor in stage.factors if factor.kind in ("score", "evidence") for each in factor.members]
    scored = list(dict.fromkeys(factor.node for factor in factors))
    return {"states_in": stage.sources, "states_out": stage.targets, "arcs": stage.arcs, "observes": scored}


def _scoring_work(model: Model, factor: Factor) -> int | None:
    """None while the node's dimension waits for the training data."""
    if not (factor.rule and factor.rule.parameter):
        return factor.size
    distribution = model.distributions[factor.rule.parameter]
    if distribution.discrete and not distribution.declaration.covariate_dim:
        return factor.size
    if not (distribution.discrete or distribution.dim):
        return None
    return factor.size * max(1, math.ceil(distribution.free_parameters() / distribution.declaration.rows))


def _alike(shaped: Iterable[tuple[dict[str, Any], Any]]) -> list[dict[str, Any]]:
    """The first item of each shape, with the number that have it."""
    groups: dict[str, dict[str, Any]] = {}
    for item, shape in shaped:
        groups.setdefault(repr(shape), {**item, "count": 0})["count"] += 1
    return list(groups.values())
