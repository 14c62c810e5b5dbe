"""What a drawing shows, before anything has a position: bands, the symbols in them, and arrows."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dbnav.errors import DbnavError, suggestion
from dbnav.language.graph import Graph
from dbnav.plots.drawing.bands import SHARED, Band, Key, Members
from dbnav.plots.drawing.summary import left_out, visible_parents, with_states_merged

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
    static: bool = False
    change: Change = ""


@dataclass(frozen=True)
class Sketch:
    """`bands` run from top to bottom, each with its caption."""

    title: str
    bands: Mapping[Band, str]
    symbols: Mapping[Key, Symbol]
    arrows: Mapping[Arrow, Change]
    until: str
    is_summary: bool = False
    omits_nodes: bool = False
    """Whether it is a summary that does not show each of the model's nodes."""
    description: str = ""
    base: "Sketch | None" = None
    """For a variant, the sketch of the model that it extends, whose nodes keep their places."""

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


def sketch_of(graph: Graph, hide: Collection[str] = (), expand: bool = False, summary: bool = False) -> Sketch:
    """The sketch of a graph, or of its summary, without the nodes in `hide`, whose children get their parents."""
    members = Members(graph, expand, fold_tangled=not summary)
    keys = with_states_merged(graph, members.keys) if summary else members.keys
    hidden = {name for name in graph.nodes if {name, members.keys[name].name, keys[name].name}.intersection(hide)}
    links = left_out(graph, members.keys) if summary else set()
    hidden |= links
    looks = _symbols(graph, keys, members.keys, links)
    symbols: dict[Key, Symbol] = {}
    arrows: dict[Arrow, Change] = {}
    for name in (name for name in graph.nodes if name not in hidden):
        child = keys[name]
        symbols.setdefault(child, looks[child])
        parents = visible_parents(graph, name, hidden)
        for var, seen in zip(parents, members.seen_from(name, parents), strict=True):
            parent = Key(seen.band, keys[var.name].name)
            symbols.setdefault(parent, looks[keys[var.name]])
            if parent != child or var.lag:
                arrows[Arrow(parent, child, var.lag)] = ""
    until = ""
    if graph.until and all(
        var.name not in hidden and keys[var.name] == members.keys[var.name] for var in graph.until.reads
    ):
        until = " ".join(graph.until.text.split())
    if summary:  # Its rows follow the model's order, whatever the arrows are.
        symbols = {key: symbols[key] for key in (*keys.values(), *symbols) if key in symbols}
    omits_nodes = bool(links) or keys != members.keys
    bands = _stacked(members.captions, symbols, summary)
    return Sketch(graph.name, bands, symbols, arrows, until, summary, omits_nodes, graph.description)


def union(sketches: Sequence[Sketch]) -> Sketch:
    """The first sketch with the bands, nodes and arrows of all. Its layout has a place for each of theirs."""
    symbols = {key: symbol for sketch in sketches for key, symbol in sketch.symbols.items()}
    arrows = {arrow: change for sketch in sketches for arrow, change in sketch.arrows.items()}
    captions = {band: caption for sketch in sketches for band, caption in sketch.bands.items()}
    bands = _stacked(captions, symbols, sketches[0].is_summary)
    return replace(sketches[0], bands=bands, symbols=symbols, arrows=arrows)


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
    bands = _stacked({**old.bands, **new.bands}, symbols, new.is_summary)
    title = f"{new.title}: what changed" if new.title == old.title else f"{new.title}, compared with {old.title}"
    return replace(new, title=title, bands=bands, symbols=symbols, arrows=arrows)


def _symbols(
    graph: Graph, keys: Mapping[str, Key], unmerged: Mapping[str, Key], links: Collection[str]
) -> dict[Key, Symbol]:
    """How each of the `keys` looks. One that merges nodes, or takes in a random link, is not deterministic."""
    parts: dict[Key, dict[Key, str]] = {}
    for name, key in keys.items():
        parts.setdefault(key, {}).setdefault(unmerged[name], name)  # a large plate looks like its first instance
    functions = {name for name in links if graph.nodes[name].is_deterministic}
    symbols = {}
    for key, names in parts.items():
        nodes = {name: graph.nodes[name] for name in names.values()}
        first, *others = nodes.values()
        is_function = first.is_deterministic and not others
        if is_function and any(var.name in links for var in visible_parents(graph, first.name, functions)):
            is_function = False
        alone = replace(graph, nodes=nodes, inputs={}, until=None, clusters=None)
        definition = alone.structure, first.dim
        symbols[key] = Symbol(
            first.states is not None, first.observed, first.given, is_function, definition, first.static
        )
    return symbols


def _is_pair(bands: list[Band]) -> bool:
    return [band.role for band in bands] == ["instance"] * 2


def _stacked(captions: Mapping[Band, str], symbols: Collection[Key], summary: bool) -> dict[Band, str]:
    """The bands in use. Shared nodes go between two streams, as in the papers, and otherwise on top.

    A summary leaves room between two streams even if they share nothing, so that a variant can put a node there.
    """
    used = {key.band for key in symbols}
    bands = [band for band in captions if band in used and band != SHARED]
    if _is_pair(bands) and (summary or SHARED in used):
        bands.insert(1, SHARED)
    elif SHARED in used:
        bands.insert(0, SHARED)
    return {band: captions.get(band, "") for band in bands}
