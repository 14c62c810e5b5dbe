"""What a drawing shows, before anything has a position: bands, the symbols in them, and arrows."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dbnav.errors import DbnavError, suggestion
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph
from dbnav.plots.drawing.bands import SHARED, Band, Key, Members

Change = Literal["", "added", "changed", "removed"]


class Arrow(NamedTuple):
    parent: Key
    child: Key
    lag: int


@dataclass(frozen=True)
class Symbol:
    """How a node looks. `definition` is equal for nodes that differ in nothing but their distributions' numbers."""

    discrete: bool
    observed: bool = False
    given: bool = False
    deterministic: bool = False
    definition: Hashable = None
    change: Change = ""


@dataclass(frozen=True)
class Sketch:
    """`bands` run from top to bottom, each with its caption."""

    title: str
    bands: Mapping[Band, str]
    symbols: Mapping[Key, Symbol]
    arrows: Mapping[Arrow, Change]
    until: str

    @property
    def longest_lag(self) -> int:
        return max((arrow.lag for arrow in self.arrows), default=0)

    @property
    def mirrored(self) -> bool:
        """Whether there are two streams, which are drawn as mirror images."""
        return _is_pair([band for band in self.bands if band != SHARED])

    def unrolled(self, frames: int) -> Iterator[tuple[Arrow, int]]:
        """Each arrow with every frame in which it ends."""
        return ((arrow, frame) for arrow in self.arrows for frame in range(arrow.lag, frames))


def sketch_of(graph: Graph, hide: Collection[str] = (), expand: bool = False) -> Sketch:
    """The sketch of a graph without the nodes in `hide`, whose children get their parents."""
    members = Members(graph, expand)
    hidden = {name for name, key in members.keys.items() if name in hide or key.name in hide}
    symbols: dict[Key, Symbol] = {}
    arrows: dict[Arrow, Change] = {}
    for name in (name for name in graph.nodes if name not in hidden):
        child = members.keys[name]
        if child not in symbols:
            symbols[child] = _symbol(graph, name)
        parents = _visible_parents(graph, name, hidden)
        for var, parent in zip(parents, members.seen_from(name, parents), strict=True):
            arrows[Arrow(parent, child, var.lag)] = ""
            if parent not in symbols:
                symbols[parent] = _symbol(graph, var.name)
    until = " ".join(graph.until.text.split()) if graph.until else ""
    return Sketch(graph.name, _stacked(members.captions, symbols), symbols, arrows, until)


def check_names(names: Collection[str], graphs: Collection[Graph]) -> None:
    """Refuse a name that is neither a node's full name nor its name within a band."""
    known = dict.fromkeys(
        each for graph in graphs for name, key in Members(graph).keys.items() for each in (key.name, name)
    )
    for name in names:
        if name not in known:
            raise DbnavError(f"cannot hide unknown node '{name}'. {suggestion(name, known)}")


def difference(new: Sketch, old: Sketch) -> Sketch:
    """Both sketches in one, with what `new` adds, changes and removes marked."""
    symbols = {}
    for key, symbol in {**old.symbols, **new.symbols}.items():
        change: Change = "added" if key not in old.symbols else "removed" if key not in new.symbols else ""
        if not change and not key.band.is_neighbour and symbol != old.symbols[key]:
            change = "changed"
        symbols[key] = replace(symbol, change=change)
    arrows: dict[Arrow, Change] = {arrow: "" if arrow in old.arrows else "added" for arrow in new.arrows}
    arrows |= {arrow: "removed" for arrow in old.arrows if arrow not in new.arrows}
    bands = _stacked({**old.bands, **new.bands}, symbols)
    return Sketch(f"{new.title}, compared with {old.title}", bands, symbols, arrows, new.until)


def _symbol(graph: Graph, name: str) -> Symbol:
    node = graph.nodes[name]
    alone = replace(graph, nodes={name: node}, inputs={}, until=None, clusters=None)
    return Symbol(
        node.states is not None, node.observed, node.given, node.is_deterministic, (alone.structure, node.dim)
    )


def _visible_parents(graph: Graph, name: str, hidden: Collection[str]) -> list[Var]:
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


def _is_pair(bands: list[Band]) -> bool:
    return [band.role for band in bands] == ["instance"] * 2 and bands[0].plate == bands[1].plate


def _stacked(captions: Mapping[Band, str], symbols: Collection[Key]) -> dict[Band, str]:
    """The bands in use. Shared nodes go between two streams, as in the papers, and otherwise on top."""
    used = {key.band for key in symbols}
    bands = [band for band in captions if band in used and band != SHARED]
    if SHARED in used:
        bands.insert(int(_is_pair(bands)), SHARED)
    return {band: captions.get(band, "") for band in bands}
