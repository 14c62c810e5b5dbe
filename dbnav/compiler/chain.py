"""Plans for a chain: one hidden node that depends only on its last state, through a table, and any observations of it.

That is a hidden Markov model, whatever else is known in each frame. It needs no search and no order of operations.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dbnav.compiler.plan import Factor, Plan, Request, TooLarge
from dbnav.compiler.products import ProductBuilder
from dbnav.compiler.timing import Timing
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Node, Rule


class NoChain(TooLarge):
    """The model needs a more general plan."""


@dataclass(eq=False)
class ChainPlan(Plan):
    """It has no steps. Its factors have a slot for each state of the hidden node, or only one."""

    exact = True

    node: str = ""
    initial: str = ""
    transitions: str = ""
    """The names of the hidden node's two tables."""
    factors_at: list[list[Factor]] = field(default_factory=list)
    """The factors of each of the first frames. The last list serves all later frames."""

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.graph.states(self.node)),)

    @cached_property
    def arcs(self) -> int:
        return self.states**2

    @cached_property
    def depth(self) -> int:
        return 1

    @cached_property
    def states(self) -> int:
        return self.sizes[0]


def chain_node(graph: Graph, request: Request) -> Node | None:
    """The only discrete node that the data leave unknown, if two plain tables give it. This takes no compiling."""
    unknown = [name for name in graph.enumerated if name not in request.complete]
    if len(unknown) != 1 or graph.until or graph.inputs:
        return None
    node = graph.nodes[unknown[0]]
    if _is_plain(node.initial, ()) and _is_plain(node.rules, (Var(node.name, 1),)):
        return node
    return None


def _is_plain(rules: tuple[Rule, ...], parents: tuple[Var, ...]) -> bool:
    return len(rules) == 1 and rules[0].parents == parents and not rules[0].expressions


def compile_chain(graph: Graph, request: Request, supports: Mapping[str, np.ndarray | None]) -> ChainPlan:
    """The plan for a request. It raises `TooLarge` if there is none."""
    node, timing = chain_node(graph, request), Timing(graph, request, supports, allow_late=False)
    if node is None or timing.frontier != (Var(node.name),) or not all(map(timing.is_fixed_table, node.all_rules)):
        raise NoChain("another form than a chain")
    if request.paths and node.name in graph.observed_parents:
        raise NoChain("a path that sums over missing observations")
    builder, factors_at = ProductBuilder(timing, supports), []
    builder.afford((), len(graph.states(node.name)) ** 2)
    for frame in range(timing.order + 1):
        others = [each for each in timing.operations(frame) if each.gives != timing.frontier]
        if any(each.gives or each.needs not in ((), timing.frontier) for each in others):
            raise NoChain("observations of more than the present state")
        factors_at.append([factor for each in others for factor in builder.factors_of(each)])
    factors = _with_companions(list(builder.factors.values()), factors_at, request)
    return ChainPlan(
        graph=graph,
        request=request,
        frontier=(timing.frontier,),
        reached=[],
        frames=[],
        endings=[],
        factors=factors,
        weights=np.empty((0, 1), dtype=np.intc),
        node=node.name,
        initial=node.initial[0].parameter or "",
        transitions=node.rules[0].parameter or "",
        factors_at=factors_at,
    )


def _with_companions(factors: list[Factor], factors_at: list[list[Factor]], request: Request) -> list[Factor]:
    """The factors, after making companions of the scores that have the same slots in the same frames."""
    alike: dict[Hashable, list[Factor]] = {}
    for factor in factors:
        may_join = factor.kind == "score" and factor.node not in request.marginals
        alike.setdefault((factor.keys, *(factor in own for own in factors_at)) if may_join else factor, []).append(
            factor
        )
    for first, *others in alike.values():
        first.companions = tuple(others)
    return [group[0] for group in alike.values()]
