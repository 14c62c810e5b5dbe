"""Which arrows a search may change, and the model file that has other ones."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from dbnav.errors import DbnavError, suggestion
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph
from dbnav.model import Model

Parents = Mapping[str, frozenset[Var]]
"""The parents of each node whose arrows can change."""
Pattern = str | Sequence[str]
"""An arrow, as "prev(a) -> b" or ("prev(a)", "b"). A * stands for any text."""

_NODE_KEYS = {"description", "states", "dim", "observed", "parents", "initial", "prior", "table", "gaussian"}
_KEPT_SETTINGS = ("covariance", "variance_floor", "relative_floor")
_NUMBERS = ("every_row", "table", "means", "variances", "covariances", "slopes")


def is_editable(model: Model, name: str) -> bool:
    """Whether a node is a plain table or a plain Gaussian, so that nothing written is lost if its parents change.

    Expressions, cases, ties, mixtures, constraints, and zeros that rule something out all stay as they are.
    """
    graph, entry = model.graph, model.graph.written[name][0].mapping() if name in model.graph.written else {}
    declared = graph.declarations.get(name)
    if declared is None or not entry.keys() <= _NODE_KEYS or declared.kind not in entry:
        return False
    if "initial" in entry and not isinstance(entry["initial"].value, dict):
        return False
    if not declared.settings.keys() <= {*_KEPT_SETTINGS, *_NUMBERS} or len(graph.users[name]) > 1:
        return False
    if declared.kind == "gaussian":
        return graph.nodes[name].observed and covariance_of(graph, name) in ("diagonal", "full")
    return declared.says_learn or bool(np.all(model.distributions[name].arrays["table"] > 0))


def covariance_of(graph: Graph, name: str) -> str:
    """The form of a Gaussian node's covariances."""
    declared = graph.declarations[name]
    if "covariances" in declared.settings:
        return "full"
    return declared.choice("covariance", ("diagonal", "full", "tied", "spherical"))


def written_parents(graph: Graph, name: str) -> frozenset[Var]:
    """The parents of an editable node's main rule."""
    [rule] = graph.nodes[name].rules
    return frozenset((*rule.parents, *rule.covariates))


def lasting_parents(graph: Graph, name: str, editable: bool) -> set[str]:
    """The parents within its frame that a node keeps whatever the search does. They count in the test for cycles."""
    node = graph.nodes[name]
    if not editable:
        return {var.name for var in node.parents if not var.lag}
    if _initial_follows(graph, name):
        return set()
    return {var.name for rule in node.initial for var in (*rule.reads, *rule.covariates)}


def _initial_follows(graph: Graph, name: str) -> bool:
    """Whether a node's `initial` rule can simply take whatever parents the node has within its frame."""
    initial = graph.written[name][0].mapping().get("initial")
    if initial is None:
        return True
    declared = graph.declarations.get(f"{name}/initial")
    return declared is not None and declared.says_learn and len(initial.mapping()) == 1


def matching(patterns: Iterable[Pattern], variables: Sequence[Var], graph: Graph) -> set[tuple[Var, str]]:
    """The (parent, child) pairs that the patterns stand for."""
    found = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        ends = [str(end).strip() for end in (pattern.split("->") if isinstance(pattern, str) else pattern)]
        if len(ends) != 2:
            raise DbnavError(f"cannot read the arrow {pattern!r}. Write it as in 'prev(a) -> b'.")
        parents = [var for var in variables if fnmatchcase(str(var), ends[0])]
        children = [name for name in graph.nodes if fnmatchcase(name, ends[1])]
        if not parents:
            hint = suggestion(ends[0], map(str, variables))
            raise DbnavError(f"the arrow {pattern!r} starts at no node, or further back than `max_lag`. {hint}")
        if not children:
            raise DbnavError(f"the arrow {pattern!r} ends at no node. {suggestion(ends[1], graph.nodes)}")
        found |= {(var, name) for var in parents for name in children if var != Var(name)}
    return found


def rewritten(graph: Graph, parents: Parents, dims: Mapping[str, int]) -> dict[str, Any]:
    """The model's document with these parents. A node whose parents change says `learn`; all else is as written."""
    document = graph.document.plain()
    nodes = document["nodes"] = document.get("nodes") or {}
    position = {name: index for index, name in enumerate(graph.written)}
    for name in changed(graph, parents):
        declared = graph.declarations[name]
        settings = {key: entry.plain() for key, entry in declared.settings.items() if key in _KEPT_SETTINGS}
        if "covariances" in declared.settings:
            settings["covariance"] = "full"
        ordered = sorted(parents[name], key=lambda var: (-var.lag, position[var.name]))
        node = {key: value for key, value in nodes.get(name, {}).items() if key not in ("parents", declared.kind)}
        node |= {"parents": [str(var) for var in ordered], declared.kind: settings or "learn"}
        if not _initial_follows(graph, name):
            node["initial"] = _pinned_initial(graph, name)
        elif settings and any(var.lag for var in ordered):
            node["initial"] = {declared.kind: dict(settings)}
        elif not any(var.lag for var in ordered):
            node.pop("initial", None)
        nodes[name] = node
        for var in ordered:
            if var.name in dims and graph.nodes[var.name].dim is None:
                nodes[var.name] = {"dim": dims[var.name], **nodes.get(var.name, {})}
    return document


def changed(graph: Graph, parents: Parents) -> Collection[str]:
    """The nodes whose parents are not those of the graph."""
    return [name for name, own in parents.items() if own != written_parents(graph, name)]


def _pinned_initial(graph: Graph, name: str) -> dict[str, Any]:
    """A node's written `initial`, with the parents that it has so far taken from the node spelt out."""
    initial, [first, *_] = graph.written[name][0].mapping()["initial"].plain(), graph.nodes[name].initial
    if "cases" in initial or "equals" in initial:
        return initial
    return {"parents": [str(var) for var in (*first.parents, *first.covariates)], **initial}
