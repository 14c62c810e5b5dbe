"""Which band of a drawing each node is in."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from dbnav.language.expressions import Var
from dbnav.language.graph import Graph
from dbnav.language.scope import Plate

MAX_BANDS = 4
"""A plate with more instances than this is drawn once, with its count."""
MAX_LINKS = 12
"""So is a plate of three or four, if more arrows than this join its instances."""
MAX_NUMBERED = 12
"""So are more than this many nodes x0, x1, ... that are wired alike."""

_NUMBERED = re.compile(r"(\D+)(0|[1-9][0-9]{0,8})")


class Band(NamedTuple):
    """A strip across all frames. Bands of one `plate` arrange their nodes alike.

    `role` is "shared" for the nodes outside every plate, "instance" for one stream, and "plate" for all the instances
    of a large plate at once. "left", "right" and "others" hold the nodes of other instances that such a plate reads.
    """

    role: str
    name: str = ""
    plate: str = ""

    @property
    def is_neighbour(self) -> bool:
        return self.role in ("left", "right", "others")


SHARED = Band("shared")


class Key(NamedTuple):
    """A node by its band and its name within the band."""

    band: Band
    name: str


class Members:
    """`keys` has every node of the graph, and `captions` every band but the shared one, from top to bottom."""

    def __init__(self, graph: Graph, expand: bool = False, fold_tangled: bool = True) -> None:
        """`fold_tangled` makes `MAX_LINKS` count."""
        self.graph, self._fold_tangled = graph, fold_tangled
        self.keys = {name: Key(SHARED, name) for name in graph.nodes}
        self.captions: dict[Band, str] = {}
        self._positions: dict[str, int] = {}
        self._rings: dict[Band, int] = {}
        self._sizes: dict[Band, int] = {}
        for plate in graph.plates.values():
            self._add_plate(plate, expand)
        # Streams that are written out without a plate are told by their prefix.
        dotted = {name: name.partition(".")[0] for name in self._shared() if "." in name}
        counts = Counter(dotted.values())
        streams = dict.fromkeys(each for name, each in dotted.items() if counts[each] > 1 or name in graph.streams)
        # If the model has one plate, they belong with its instances: a variant may write one of those out.
        owner = next(iter(graph.plates)) if len(graph.plates) == 1 else "."
        self._add_plate(Plate(owner, list(streams), ring=False), expand=True)
        if not expand:
            self._add_numbered()

    def seen_from(self, child: str, parents: list[Var]) -> list[Key]:
        """The parents' keys. Those in another instance of the child's large plate go to a neighbouring band."""
        band = self.keys[child].band
        keys = [self.keys[var.name] for var in parents]
        if band.role != "plate":
            return keys
        around, others = self._rings[band], self._sizes[band] - 1
        roles = {around: "left", -around: "right"} | {-1: "left", 1: "right"}
        relatives = Counter((key, var.lag) for var, key in zip(parents, keys, strict=True) if self._apart(child, var))
        for number, (var, key) in enumerate(zip(parents, keys, strict=True)):
            if offset := self._apart(child, var):
                role = "others" if relatives[key, var.lag] == others else roles.get(offset, "others")
                keys[number] = Key(band._replace(role=role), key.name)
        return keys

    def _apart(self, child: str, parent: Var) -> int:
        """How many instances to the right of the child its parent is; 0 outside the child's plate."""
        same = self.keys[parent.name].band == self.keys[child].band
        return self._positions[parent.name] - self._positions[child] if same else 0

    def _shared(self) -> list[str]:
        return [name for name, key in self.keys.items() if key.band == SHARED]

    def _add_plate(self, plate: Plate, expand: bool) -> None:
        name, numbers = plate.name, {instance: number for number, instance in enumerate(plate.instances)}
        owners = {
            node: node[:end]
            for node in self._shared()
            for end, character in enumerate(node)
            if character == "." and node[:end] in numbers
        }
        nodes = self.graph.nodes
        links = sum(owners.get(var.name, own) != own for node, own in owners.items() for var in nodes[node].parents)
        is_tangled = self._fold_tangled and len(numbers) > 2 and links > MAX_LINKS
        if expand or (len(numbers) <= MAX_BANDS and not is_tangled):
            # Two plates may have instances of one name, which then share a band.
            known = {band.name: band for band in self.captions if band.role == "instance"}
            bands = {instance: known.get(instance, Band("instance", instance, name)) for instance in numbers}
            self.captions |= {band: band.name for band in bands.values()}
            self.keys |= {node: Key(bands[own], node[len(own) + 1 :]) for node, own in owners.items()}
        else:
            listed = plate.instances if len(numbers) <= MAX_BANDS else ()
            caption = "\n".join([f"{name} \N{MULTIPLICATION SIGN} {len(numbers):,}", *listed])
            members = {node: (node[len(own) + 1 :], numbers[own]) for node, own in owners.items()}
            self._fold(name, caption, members, len(numbers) - 1 if plate.ring else 0)

    def _add_numbered(self) -> None:
        stems: dict[str, list[int]] = {}
        for match in filter(None, map(_NUMBERED.fullmatch, self._shared())):
            stems.setdefault(match[1], []).append(int(match[2]))
        for numbers in dict.fromkeys(tuple(sorted(each)) for each in stems.values() if len(each) > MAX_NUMBERED):
            alike = [stem for stem, each in stems.items() if tuple(sorted(each)) == numbers]
            members = {f"{stem}{number}": (f"{stem}[i]", number) for stem in alike for number in numbers}
            # The first and the last may lack a neighbour.
            if all(len({self._wiring(f"{stem}{n}", members) for n in numbers[1:-1]}) == 1 for stem in alike):
                caption = f"i = {numbers[0]} \N{HORIZONTAL ELLIPSIS} {numbers[-1]}"
                self._fold(caption, caption, members, numbers[-1] - numbers[0])

    def _wiring(self, name: str, members: Mapping[str, tuple[str, int]]) -> Hashable:
        node = self.graph.nodes[name]
        parents = frozenset(
            (members[var.name][0], members[var.name][1] - members[name][1], var.lag) if var.name in members else var
            for var in node.parents
        )
        return parents, node.states is None, node.observed, node.given, node.is_deterministic

    def _fold(self, name: str, caption: str, members: Mapping[str, tuple[str, int]], around: int) -> None:
        """One band for `members`, each with its short name and position. In a ring, the ends are `around` apart."""
        band = Band("plate", name, name)
        for role in ("left", "others", "plate", "right"):
            self.captions[band._replace(role=role)] = caption if role == "plate" else role
        self._rings[band], self._sizes[band] = around, len({position for _, position in members.values()})
        for node, (short, position) in members.items():
            self.keys[node], self._positions[node] = Key(band, short), position
