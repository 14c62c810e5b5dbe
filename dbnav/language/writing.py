"""A graph and its numbers back to a plain document, which loads as the same model."""

from collections.abc import Mapping
from typing import Any

from dbnav.language.graph import Graph, Node, Rule, unique
from dbnav.language.source import Entry


def write_document(graph: Graph, settings: Mapping[str, Any], dims: Mapping[str, int | None]) -> dict[str, Any]:
    """The model as dictionaries, lists and scalars, in which `nodes` lists every node with its parents' full names.

    `settings` has, for each distribution with numbers, what its key is to hold, and `dims` each one's dimension.
    Plates stay, since expressions need them, and every instance's nodes amend them.
    """
    document = graph.document.plain()
    document["nodes"] = {name: _node(graph, graph.nodes[name], settings, dims) for name in graph.written}
    for name in document.get("parameters") or {}:
        document["parameters"][name] = settings.get(name, document["parameters"][name])
    return document


def _node(graph: Graph, node: Node, settings: Mapping[str, Any], dims: Mapping[str, int | None]) -> dict[str, Any]:
    entry, _ = graph.written[node.name]
    written = _rules(graph, node, entry, node.initial if node.static else node.rules, settings)
    initial = entry.mapping().get("initial")
    if initial and not isinstance(initial.value, str):
        written["initial"] = _rules(graph, node, initial, node.initial, settings)
    elif node.initial and not (initial or node.static) and any(rule.parameter in settings for rule in node.all_rules):
        written["initial"] = _rule(graph, node, node.initial[0], settings)  # no longer implied by `learn`
    known = [dims[rule.parameter] for rule in node.all_rules if rule.parameter and dims[rule.parameter]]
    if node.states is None and known:
        written["dim"] = known[0]
    return written


def _rules(
    graph: Graph, node: Node, entry: Entry, rules: tuple[Rule, ...], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """A node or its `initial`, each of which holds one rule, or `cases`, or nothing if the node is given."""
    if rules and "cases" not in entry.mapping():
        return _rule(graph, node, rules[0], settings)
    written = entry.plain()
    written["parents"] = [str(var) for var in unique(*((*rule.reads, *rule.covariates) for rule in rules))]
    if rules:
        written["cases"] = [_rule(graph, node, rule, settings) for rule in rules]
    return written


def _rule(graph: Graph, node: Node, rule: Rule, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of rules that are tied, the one that declared the distribution gets its numbers, and the others `learn`."""
    assert rule.entry is not None
    written = rule.entry.plain()
    if rule.parameter is None:
        written["parents"] = [str(var) for var in (rule.equals.reads if rule.equals else ())]
        return written
    written["parents"] = [str(var) for var in (*rule.parents, *rule.covariates)]
    declared = graph.declarations[rule.parameter]
    if rule.parameter in settings:
        declares = declared.node == node.name and rule.entry.mapping()[declared.kind] is declared.entry
        written[declared.kind] = settings[rule.parameter] if declares else "learn"
    return written
