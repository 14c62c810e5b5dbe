"""Which nodes a summary keeps: the observations, one state for each stream, and what else has a life of its own."""

from collections.abc import Collection, Iterable, Mapping

from dbnav.language.expressions import Var
from dbnav.language.graph import Graph
from dbnav.plots.drawing.bands import SHARED, Key


def left_out(graph: Graph, keys: Mapping[str, Key]) -> set[str]:
    """The hidden nodes that feed no observation, and those that only carry a dependency from one node to another."""
    observed = [name for name, node in graph.nodes.items() if node.observed] or list(graph.nodes)
    feeding = _with_ancestors(graph, observed, across_frames=True)
    read = [var.name for name in observed for var in graph.nodes[name].parents]
    emitting = _with_ancestors(graph, [*observed, *read], across_frames=False)
    children: dict[str, set[str]] = {name: set() for name in graph.nodes}
    for name in feeding:
        for var in graph.nodes[name].parents:
            children[var.name].add(name)

    dropped = set(graph.hidden) - feeding
    shared = []
    for name in graph.hidden:
        node = graph.nodes[name]
        if keys[name].band == SHARED:
            shared.append(name)
        elif not _reads_past(graph, name) and (node.is_deterministic or name not in emitting):
            dropped.add(name)
    # Those that read the past come last, so that it is one of them that stays to stand for a loop.
    for name in sorted(shared, key=lambda each: _reads_past(graph, each)):
        is_link = graph.nodes[name].is_deterministic or _is_one_counter(graph, children[name])
        if is_link and all(var.name != name for var in visible_parents(graph, name, dropped)):
            dropped.add(name)
    return dropped


def with_states_merged(graph: Graph, keys: Mapping[str, Key]) -> dict[str, Key]:
    """The keys, with one for all the hidden nodes of a stream; or two, if some are discrete and some continuous."""
    groups: dict[tuple[object, bool], list[str]] = {}
    for name in graph.hidden:
        if keys[name].band != SHARED:
            groups.setdefault((keys[name].band, graph.nodes[name].states is not None), []).append(name)
    merged, everything = dict(keys), set(keys.values())
    for (band, discrete), names in groups.items():
        own = {keys[name] for name in names}
        if len(own) == 1:
            continue
        state = keys[names[0]]._replace(name="continuous state" if not discrete and (band, True) in groups else "state")
        if state in everything - own:
            state = state._replace(name=f"hidden {state.name}")
        merged.update(dict.fromkeys(names, state))
    return merged


def visible_parents(graph: Graph, name: str, hidden: Collection[str]) -> list[Var]:
    """A node's parents, with each hidden one replaced by its own. A loop of hidden nodes is not followed round."""
    passed = {var: frozenset[str]() for var in graph.nodes[name].parents}
    waiting = [var for var in passed if var.name in hidden]
    for var in waiting:
        for parent in (each.earlier(var.lag) for each in graph.nodes[var.name].parents):
            if parent not in passed and parent.name not in (path := passed[var] | {var.name}):
                passed[parent] = path
                if parent.name in hidden:
                    waiting.append(parent)
    return [var for var in passed if var.name not in hidden]


def _with_ancestors(graph: Graph, names: Iterable[str], across_frames: bool) -> set[str]:
    waiting = list(names)
    found = set(waiting)
    for name in waiting:
        for var in graph.nodes[name].parents:
            if var.name not in found and (across_frames or not var.lag):
                found.add(var.name)
                waiting.append(var.name)
    return found


def _reads_past(graph: Graph, name: str) -> bool:
    return any(var.lag for var in graph.nodes[name].parents)


def _is_one_counter(graph: Graph, names: Collection[str]) -> bool:
    """Whether the nodes are a single deterministic one with a memory. A coin that only drives it is part of it."""
    return len(names) == 1 and all(
        graph.nodes[name].is_deterministic and Var(name, 1) in graph.nodes[name].parents for name in names
    )
