"""Joint posteriors, as the marginals of one more node that numbers the combinations of some variables."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbnav.compiler.planner import Planner
from dbnav.errors import DbnavError, suggestion
from dbnav.language.expressions import Expression, Term, Var
from dbnav.language.graph import Graph, Node, Rule
from dbnav.language.states import MAX_STATES, States

JOINT = "(joint)"
KEPT_PLANNERS = 64


def read_variables(graph: Graph, names: Sequence[str] | str) -> list[Var]:
    """Nodes as a user lists them, such as ["rain", "prev(rain)"]. They must be all discrete or all Gaussian."""
    found = []
    for text in [names] if isinstance(names, str) else names:
        name, lag = str(text).strip(), 0
        while name not in graph.nodes and name.startswith("prev(") and name.endswith(")"):
            name, lag = name[5:-1].strip(), lag + 1
        if name not in graph.nodes:
            raise DbnavError(f"the model has no node '{name}'. {suggestion(name, graph.nodes)}")
        if graph.nodes[name].weight or not (graph.nodes[name].states or graph.is_gaussian(name)):
            raise DbnavError(
                f"a joint posterior takes discrete nodes and single Gaussians without a `weight`, not '{name}'"
            )
        found.append(Var(name, lag))
    if not found or len(set(found)) < len(found):
        raise DbnavError("a joint posterior needs at least one node, and each only once")
    if len({graph.nodes[var.name].states is None for var in found}) > 1:
        raise DbnavError("the nodes of a joint posterior must be all discrete or all Gaussian")
    return found


def with_joint_node(planner: Planner, variables: Sequence[Var]) -> Planner:
    """A planner for the graph with the node `JOINT`. Its last state is for frames that lack one of the variables."""
    known = planner.cache.setdefault(JOINT, {})
    if (found := known.get(tuple(variables))) is None:
        if len(known) >= KEPT_PLANNERS:
            known.clear()
        graph = replace(planner.graph, nodes={**planner.graph.nodes, JOINT: _joint_node(planner.graph, variables)})
        found = known[tuple(variables)] = Planner(graph, planner.supports)
    return found


def as_joint(marginals: np.ndarray, graph: Graph, variables: Sequence[Var]) -> np.ndarray:
    """The marginals of `JOINT`, with an axis for each variable."""
    return marginals[:, :-1].reshape(len(marginals), *(len(graph.states(var.name)) for var in variables))


def _joint_node(graph: Graph, variables: Sequence[Var]) -> Node:
    """A deterministic node whose state numbers the variables' combination, with the last one fastest."""
    for var in variables:
        if graph.states(var.name).length_of:
            raise DbnavError(f"the states of '{var.name}' differ between sequences, so it has no joint posterior")
    size = math.prod(len(graph.states(var.name)) for var in variables)
    if size > MAX_STATES:
        raise DbnavError(f"{', '.join(map(str, variables))} have {size:,} combinations; the limit is {MAX_STATES:,}")
    place, number = graph.document.place, _constant(0)
    for var in variables:
        states = graph.states(var.name)
        number = Term("Add", (Term("Mult", (number, _constant(len(states)))), _position(var, states)))
    rule = Rule(place, equals=Expression(JOINT, number, place))
    too_early = Rule(place, equals=Expression(JOINT, _constant(size), place))
    initial = (too_early,) if any(var.lag for var in variables) else ()
    return Node(JOINT, place, States(range(size + 1)), None, False, False, (rule,), initial, None)


def _position(var: Var, states: States) -> Term:
    """The term for a variable's position among its states."""
    value = Term("node", data=var)
    if isinstance(states.values, range):
        return Term("Sub", (value, _constant(states.values.start)))
    matches = [Term("Eq", (value, _constant(number))) for number in states.values]
    return Term("sum", tuple(Term("Mult", (match, _constant(k))) for k, match in enumerate(matches)))


def _constant(number: int) -> Term:
    return Term("constant", data=float(number))
