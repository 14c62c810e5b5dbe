"""Dividing the frontier into clusters, which may overlap as those of a junction tree do."""

from collections.abc import Sequence
from typing import NamedTuple

from dbnav.compiler.plan import Clusters
from dbnav.compiler.timing import Timing
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, unique


class Cluster(NamedTuple):
    """The belief about the frontier is the product, over its clusters, of p(variables | separator)."""

    variables: tuple[Var, ...]
    separator: tuple[Var, ...]
    """The variables that it shares with earlier clusters. One of those holds them all."""
    tree: int
    """Clusters that are linked by overlaps form a tree. This is the position of its first cluster."""


def partition(timing: Timing, listed: Clusters, extra: Sequence[Var] = ()) -> list[tuple[Var, ...]]:
    """The variables of each cluster. They are the frontier's, and the `extra` ones.

    A node is in every cluster that lists it. If it is in the frontier only because a late node waits for it, it stands
    in for that node. Otherwise it is a cluster of its own.
    """
    homes: dict[str, list[int | str]] = {}
    for number, cluster in enumerate(listed):
        for name in cluster:
            homes.setdefault(name, []).append(number)
    for name, node in reversed(timing.nodes.items()):
        if timing.delay[name] and name in homes:
            for var in node.parents:
                if var.name not in timing.graph.remembered:
                    homes.setdefault(var.name, homes[name])
    groups: dict[int | str, list[Var]] = {}
    for var in unique(timing.frontier, extra):
        for home in homes.get(var.name, [var.name]):
            groups.setdefault(home, []).append(var)
    return [tuple(group) for group in groups.values()] or [()]


def hold_everything(graph: Graph, listed: Clusters) -> bool:
    """Whether one cluster has all the discrete nodes with children in a later frame, so that nothing is factored."""
    remembered = {name for name in graph.remembered if graph.nodes[name].states}
    return len(remembered) <= 1 or any(remembered.issubset(cluster) for cluster in listed)


def junction_trees(groups: Sequence[tuple[Var, ...]]) -> list[Cluster]:
    """The groups as clusters, each after the one that holds its separator.

    Overlapping groups are joined by the spanning tree that shares most. Where the overlaps go round in a ring, a
    variable is added to the groups on the way between those that hold it. A group inside another one is dropped.
    """
    if sum(map(len, groups)) == len(unique(*groups)):
        return [Cluster(group, (), number) for number, group in enumerate(groups)]
    import networkx as nx

    members = {number: dict.fromkeys(group) for number, group in enumerate(groups)}
    for number in list(members):
        if any(members[number].keys() <= members[other].keys() for other in members if other != number):
            del members[number]
    overlaps = nx.empty_graph(members)
    for first in members:
        for second in members:
            if first < second and (shared := members[first].keys() & members[second].keys()):
                overlaps.add_edge(first, second, weight=len(shared))
    forest = nx.maximum_spanning_tree(overlaps)
    for var in unique(*groups):
        root, *others = [number for number in members if var in members[number]]
        for other in others:
            for number in nx.shortest_path(forest, root, other):
                members[number][var] = None
    clusters: list[Cluster] = []
    for component in sorted(nx.connected_components(forest), key=min):
        root, tree = min(component), len(clusters)
        clusters.append(Cluster(tuple(members[root]), (), tree))
        for parent, child in nx.bfs_edges(forest, root):
            separator = tuple(var for var in members[child] if var in members[parent])
            clusters.append(Cluster(tuple(members[child]), separator, tree))
    return clusters


def neighbours(timing: Timing) -> dict[str, set[str]]:
    """For each node: the frontier nodes that it depends on, directly or through nodes that are not in the frontier."""
    carried = {var.name for var in timing.frontier}
    found: dict[str, set[str]] = {}
    for name in timing.nodes:
        seen, stack = set(), [name]
        while stack:
            for var in timing.graph.nodes[stack.pop()].parents:
                if var.name in timing.nodes and var.name not in seen and var.name not in timing.known:
                    seen.add(var.name)
                    if var.name not in carried:
                        stack.append(var.name)
        found[name] = seen & carried
    return found
