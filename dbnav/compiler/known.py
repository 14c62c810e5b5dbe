"""Which discrete nodes need no states in a plan, because the data give their value in every frame.

Such a *known* node is scored like an observation without children. To its children it is no variable at all: at each
frame, its value picks the rows of their distributions. So it is never in the frontier.
"""

import math
from collections.abc import Collection

from dbnav.language.graph import Graph

FEW_COMBINATIONS = 16
"""Picking a hidden node's rows anew at each frame costs about as much as running the arcs for this many values."""


def known_nodes(graph: Graph, complete: Collection[str]) -> frozenset[str]:
    """Those of the `complete` nodes, which have a value in every frame, that a plan does not enumerate."""
    known = _unread(graph, set(complete))
    switches = {
        var.name
        for name in graph.enumerated
        if name not in known
        for var in graph.nodes[name].parents
        if var.name in known and var.name not in graph.remembered
    }
    if math.prod(len(graph.states(name)) for name in switches) <= FEW_COMBINATIONS:
        known = _unread(graph, known - switches)
    return frozenset(known)


def _unread(graph: Graph, known: set[str]) -> set[str]:
    """Leave out the nodes that a condition or an enumerated node's expression reads: their values decide the arcs."""
    while known:
        expressions = [
            expression
            for name in graph.enumerated
            if name not in known
            for rule in graph.nodes[name].all_rules
            for expression in rule.expressions
        ]
        expressions += graph.conditions
        read = known.intersection(var.name for expression in expressions for var in expression.reads)
        if not read:
            break
        known = known - read
    return known
