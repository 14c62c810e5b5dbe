"""Clusters for the factored frontier, where none were given or as a check on those that were.

The factored frontier errs where it cuts a link between two nodes. Two proposals in a row cut different links where they
can, so that the difference between their results shows the size of that error.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import networkx as nx

from dbnav.compiler.clusters import neighbours
from dbnav.compiler.plan import Clusters
from dbnav.compiler.timing import Timing

Link = tuple[str, str]


class Links:
    """Which nodes of the frontier depend on each other directly, or through nodes that are not in it."""

    def __init__(self, timing: Timing) -> None:
        self.sizes = dict.fromkeys((var.name for var in timing.frontier), 1)
        """How many states each node adds to the frontier."""
        for var in timing.frontier:
            self.sizes[var.name] *= len(timing.graph.states(var.name))
        self._reads = neighbours(timing)
        arrows = _arrows(timing)
        graph = nx.empty_graph(self.sizes)
        graph.add_edges_from(pair for pair in arrows.edges if self.sizes.keys() >= set(pair) and pair[0] != pair[1])
        self.are_tied = any(rule.equals for name in self.sizes for rule in timing.nodes[name].rules)
        """Whether hard rules or shared observations are among the links. All clusters can then fail in the same way."""
        for between in nx.connected_components(arrows.subgraph(arrows.nodes - self.sizes.keys())):
            joined = sorted({name for each in between for name in arrows[each] if name in self.sizes})
            graph.add_edges_from(combinations(joined, 2))
            is_seen = "" in between or not between.isdisjoint(timing.request.evidence)
            self.are_tied = self.are_tied or (is_seen and len(joined) > 1)
        place = {name: number for number, name in enumerate(nx.utils.cuthill_mckee_ordering(graph))}
        self.pairs: list[Link] = sorted(graph.edges, key=lambda pair: sorted(map(place.__getitem__, pair)))

    def cut_by(self, clusters: Clusters) -> frozenset[Link]:
        """The links whose two nodes share no cluster."""
        held = {pair for cluster in clusters for pair in combinations(sorted(cluster), 2)}
        return frozenset(pair for pair in self.pairs if tuple(sorted(pair)) not in held)

    def arcs(self, clusters: Clusters) -> int:
        """A guess at the arcs of a frame. It is too high where many combinations cannot be reached."""
        total = sum(math.prod(self.sizes[each] for each in read) for read in self._reads.values())
        for cluster in clusters:
            read = {*cluster, *(each for name in cluster if name in self.sizes for each in self._reads[name])}
            total += math.prod(self.sizes.get(name, 1) for name in read) * len(cluster)
        return total

    def proposals(self) -> Iterator[Clusters]:
        """Ever larger clusters, from one for each node. Links that were cut last, and most, are joined first."""
        clusters: Clusters = ()
        most, times_cut = 1, Counter[Link]()
        while True:
            yield clusters
            cut = self.cut_by(clusters)
            times_cut.update(cut)
            most = max(most + 1, math.ceil(1.5 * most))
            clusters = self._joined(sorted(self.pairs, key=lambda pair: (pair not in cut, -times_cut[pair])), most)
            if not cut or len(clusters) == 1:
                return

    def _joined(self, pairs: list[Link], most: int) -> Clusters:
        """The clusters of at most so many nodes that come of joining the pairs, one after another."""
        home: dict[str, tuple[str, ...]] = {name: (name,) for name in self.sizes}
        for first, second in pairs:
            if home[first] is not home[second] and len(both := home[first] + home[second]) <= most:
                home.update(dict.fromkeys(both, both))
        return tuple(dict.fromkeys(home.values()))


def _arrows(timing: Timing) -> nx.Graph:
    """Each node with its hidden parents. A known node joins its parents, but not its children. `until` is ""."""
    graph, arrows = timing.graph, nx.empty_graph(timing.nodes)
    families = {name: node.parents for name, node in timing.nodes.items()}
    families[""] = graph.until.reads if graph.until else ()
    for name, parents in families.items():
        hidden = [var.name for var in parents if graph.nodes[var.name].states and var.name not in timing.known]
        arrows.add_edges_from((name, parent) for parent in hidden)
    return arrows
