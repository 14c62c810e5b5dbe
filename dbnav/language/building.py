"""A document to a graph: the model-wide keys, and the checks that involve several nodes."""

import graphlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from dbnav.errors import suggestion
from dbnav.language import plates
from dbnav.language.declaration import Declaration
from dbnav.language.expressions import Expression
from dbnav.language.graph import Graph, Node, unique
from dbnav.language.hidden_gaussians import with_hidden_gaussians
from dbnav.language.nodes import MAX_DIM, NODE_KEYS, RULE_KEYS, NodeReader, read_prior, read_states
from dbnav.language.parameters import read_parameters
from dbnav.language.parsing import parse_condition, read_integer
from dbnav.language.roles import Roles, read_roles
from dbnav.language.scope import Input, Scope
from dbnav.language.source import Entry, ModelError, about_node

FORMAT = 1
MODEL_KEYS = (
    *("format", "name", "description", "extends", "constants", "inputs"),
    *("plates", "nodes", "until", "clusters", "streams", "roles", "prior", "parameters"),
)
MODEL_HINTS = dict.fromkeys(("edges", "arcs", "arrows"), "Each node lists its own, as in `parents: [a, prev(b)]`.")


def build_graph(document: Entry, kinds: Collection[str]) -> Graph:
    """Check a self-contained document. `kinds` are the keys that name a distribution."""
    top = document.mapping()
    if "format" in top and top["format"].plain() not in (FORMAT, str(FORMAT), None):
        raise top["format"].error(f"this dbnav reads format {FORMAT} of the language, not {top['format'].text()}")
    top = {key: entry for key, entry in document.mapping(MODEL_KEYS, MODEL_HINTS).items() if entry.value is not None}
    scope = Scope(top["constants"].mapping() if "constants" in top else {})
    if "prior" in top:
        if read_prior(top["prior"], scope) != 0:
            raise top["prior"].error("a whole model can only have `prior: 0`; other priors belong to a node's rule")
        scope = replace(scope, weak_priors=False)
    for name, entry in (top["inputs"].mapping() if "inputs" in top else {}).items():
        scope.inputs[name] = _read_input(name, entry, scope)
    named = read_parameters(top["parameters"], scope) if "parameters" in top else {}
    entries = plates.expand(top, scope, kinds)
    if not entries:
        raise document.error("the model has no `nodes`")
    declarations: dict[str, Declaration] = {}
    nodes = _read_nodes(entries, kinds, declarations)
    for name, declaration in named.items():
        if name in declarations or any(node.rpartition(".")[2] == name for node in nodes):
            raise declaration.entry.key_error(f"a node or a `tie` is also called '{name}'")
        declarations[name] = declaration
    graph = Graph(
        name=top["name"].text() if "name" in top else "model",
        description=" ".join(top["description"].text().split()) if "description" in top else "",
        document=document,
        written=entries,
        nodes={name: nodes[name] for name in _in_order(nodes)},
        declarations=declarations,
        inputs=scope.inputs,
        until=_read_until(top["until"], scope) if "until" in top else None,
        clusters=None,
        streams=_read_streams(top["streams"], nodes) if "streams" in top else {},
        roles=read_roles(top["roles"], scope) if "roles" in top else Roles(),
    )
    for node in nodes.values():
        _check_weight(node, graph)
        _check_constant_parents(node, graph)
    graph = with_hidden_gaussians(graph)
    return replace(graph, clusters=read_clusters(top["clusters"], graph)) if "clusters" in top else graph


def read_clusters(entry: Entry, graph: Graph) -> tuple[tuple[str, ...], ...]:
    """Lists of nodes, which may overlap. The name of a plate's instance stands for all its nodes."""
    members: dict[str, list[str]] = {}
    for name in graph.nodes:
        members.setdefault(name.rpartition(".")[0] or name, []).append(name)
    members |= {name: [name] for name in graph.nodes}
    clusters = []
    for cluster in entry.items():
        names = []
        for item in cluster.items():
            if item.text() not in members:
                raise item.error(f"unknown node '{item.text()}' in `clusters`", suggestion(item.text(), members))
            names += members[item.text()]
        clusters.append(tuple(dict.fromkeys(names)))
    return tuple(clusters)


def _read_input(name: str, entry: Entry, scope: Scope) -> Input:
    parts = entry.mapping(("list_of", "one_of"))
    if len(parts) != 1:
        raise entry.key_error(f"input '{name}' needs either `list_of` or `one_of`, with its states")
    [(key, states)] = parts.items()
    return Input(read_states(states, replace(scope, inputs={})), key == "list_of")


def _read_nodes(
    entries: Mapping[str, tuple[Entry, Scope]], kinds: Collection[str], declarations: dict[str, Declaration]
) -> dict[str, Node]:
    dims: dict[str, int | None] = {}
    hints = _node_hints(kinds)
    for name, (entry, scope) in entries.items():
        with about_node(name):
            parts = entry.mapping((*NODE_KEYS, *RULE_KEYS, *kinds), hints)
            if "states" in parts and "dim" in parts:
                raise parts["dim"].key_error("a node is discrete, with `states`, or continuous, with `dim`, not both")
            if (short := name.rpartition(".")[2]) in scope.constants or short in scope.inputs:
                raise entry.key_error("a constant or an input has the same name")
            scope.nodes[name] = read_states(parts["states"], scope) if "states" in parts else None
            scalar = 1 if "given" in parts and parts["given"].flag() and "states" not in parts else None
            dims[name] = read_integer(parts["dim"], scope, 1, MAX_DIM) if "dim" in parts else scalar
    nodes = {}
    for name, (entry, scope) in entries.items():
        with about_node(name):
            nodes[name] = NodeReader(name, scope, kinds, dims, declarations).read(entry)
    return nodes


def _node_hints(kinds: Collection[str]) -> dict[str, str]:
    """Advice for the keys that other libraries have, and that a newcomer therefore tries."""
    named = f"A distribution's name is itself the key, as in `gaussian: learn`. There are: {', '.join(kinds)}."
    return {
        **dict.fromkeys(("distribution", "type", "family", "cpd", "emission"), named),
        **dict.fromkeys(("categorical", "multinomial", "discrete", "cpt"), "That distribution is called `table`."),
        **dict.fromkeys(("hidden", "latent"), "A node is hidden unless it says `observed: true` or `given: true`."),
        "normal": "That distribution is called `gaussian`.",
    }


def _in_order(nodes: Mapping[str, Node]) -> Iterable[str]:
    """The nodes as they were declared, except that each waits for its same-frame parents."""
    parents = {name: [var.name for var in node.parents if not var.lag] for name, node in nodes.items()}
    position = {name: index for index, name in enumerate(nodes)}
    depth: dict[str, tuple[int, int]] = {}
    try:
        for name in graphlib.TopologicalSorter(parents).static_order():
            depth[name] = max([(position[name], 0), *((depth[p][0], depth[p][1] + 1) for p in parents[name])])
    except graphlib.CycleError as error:
        cycle = error.args[1]
        hint = f"To depend on the frame before, write prev({cycle[-2]})."
        cause = "it is part of a cycle within a frame: " + " -> ".join(cycle)
        raise ModelError(nodes[cycle[0]].place, cause, hint, f"node '{cycle[0]}'") from None
    return sorted(nodes, key=depth.__getitem__)


def _read_until(entry: Entry, scope: Scope) -> Expression:
    until = parse_condition(entry, scope)
    for var in until.reads:
        if var.lag or scope.nodes[var.name] is None:
            raise entry.error(f"`until` can read only discrete nodes of the same frame, not {var}")
    return until


def _read_streams(entry: Entry, nodes: Mapping[str, Node]) -> dict[str, tuple[str, ...]]:
    fed = [name for name, node in nodes.items() if node.observed or node.given]
    for name, pipelines in entry.mapping().items():
        if name not in fed:
            raise pipelines.key_error(f"`streams` names '{name}', which is no observed node", suggestion(name, fed))
    return {name: tuple(item.text() for item in pipelines.items()) for name, pipelines in entry.mapping().items()}


def _check_weight(node: Node, graph: Graph) -> None:
    if node.weight is None:
        return
    subject = f"node '{node.name}'"
    if not graph.is_leaf_observation(node.name):
        raise ModelError(node.weight.place, "only an observed node without children can have a `weight`", "", subject)
    for var in node.weight.reads:
        read = graph.nodes[var.name]
        if var.lag or (read.states is None and not (read.given and read.dim == 1)):
            cause = f"a weight can read this frame's discrete nodes and given numbers (`dim: 1`), not {var}"
            raise ModelError(node.weight.place, cause, "", subject)


def _check_constant_parents(node: Node, graph: Graph) -> None:
    """A static node, and a chain that starts stationary, may have only parents that do not change by chance."""
    stationary = any(rule.parameter and graph.declarations[rule.parameter].follows for rule in node.initial)
    if not (node.static or stationary):
        return
    for var in unique(*((*rule.reads, *rule.covariates) for rule in node.initial)):
        parent = graph.nodes[var.name]
        is_constant = parent.static or (parent.is_deterministic and not parent.parents)
        if stationary and not (is_constant or parent.given):
            cause = (
                f"it cannot start stationary, since its moves depend on '{var.name}', which is neither given nor static"
            )
            raise ModelError(node.place, cause, "", f"node '{node.name}'")
        if not stationary and not is_constant:
            cause = f"it is static, so it cannot depend on '{var.name}', which changes from frame to frame"
            raise ModelError(node.place, cause, "", f"node '{node.name}'")
