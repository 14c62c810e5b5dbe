"""Plates: nodes that are written once and exist once per instance."""

from collections import ChainMap
from collections.abc import Collection, Iterator
from dataclasses import replace

from dbnav.language.documents import merge_node
from dbnav.language.parsing import read_integer, read_number, resolve
from dbnav.language.scope import Plate, Scope
from dbnav.language.source import Entry

MAX_NODES = 200_000


def expand(top: dict[str, Entry], scope: Scope, kinds: Collection[str]) -> dict[str, tuple[Entry, Scope]]:
    """Every node's entry and scope by its full name. A top-level `INSTANCE.NODE` amends that one instance."""
    nodes: dict[str, tuple[Entry, Scope]] = {}
    shared = dict(scope.constants)
    for plate_name, entry in (top["plates"].mapping() if "plates" in top else {}).items():
        parts = entry.mapping(("instances", "nodes", "ring"))
        if "instances" not in parts or "nodes" not in parts:
            raise entry.key_error(f"plate '{plate_name}' needs `instances` and `nodes`")
        instances = dict(_instances(plate_name, parts["instances"], scope))
        if not 0 < len(instances) * len(parts["nodes"].mapping()) <= MAX_NODES - len(nodes):
            raise parts["instances"].error(
                f"a plate needs nodes and instances, and a model at most {MAX_NODES:,} nodes"
            )
        ring = "ring" in parts and parts["ring"].flag()
        plate = scope.plates[plate_name] = Plate(plate_name, list(instances), ring, list(instances.values()))
        for position, (instance, written) in enumerate(instances.items()):
            own = {key: _constant(value, scope) for key, value in written.items()}
            constants = ChainMap({"index": Entry(position, entry.place), **own}, shared)
            inner = replace(scope, constants=constants, plate=plate, position=position)
            for name, node in parts["nodes"].mapping().items():
                if f"{instance}.{name}" in nodes:
                    raise node.key_error(f"node '{instance}.{name}' is declared by two plates")
                nodes[f"{instance}.{name}"] = node, inner
    for name, node in (top["nodes"].mapping() if "nodes" in top else {}).items():
        nodes[name] = (merge_node(nodes[name][0], node, kinds), nodes[name][1]) if name in nodes else (node, scope)
        if len(nodes) > MAX_NODES:
            raise node.key_error(f"a model may have at most {MAX_NODES:,} nodes")
    return nodes


def _instances(plate: str, entry: Entry, scope: Scope) -> Iterator[tuple[str, dict[str, Entry]]]:
    """Instance names with their own constants, from a count, a list of names or a mapping."""
    listed = resolve(entry, scope)
    if isinstance(listed.value, dict):
        yield from ((name, own.mapping()) for name, own in listed.value.items())
    elif isinstance(listed.value, list):
        names = [item.text() for item in listed.value]
        if len(set(names)) < len(names):
            raise listed.error("an instance is listed twice")
        yield from ((name, {}) for name in names)
    else:
        yield from ((f"{plate}{index}", {}) for index in range(read_integer(entry, scope, 1, MAX_NODES)))


def _constant(entry: Entry, scope: Scope) -> Entry:
    """An instance's constant may name one of the model's, or be an expression over them."""
    if isinstance(entry.value, str) and not entry.value.isidentifier():
        return Entry(read_number(entry, scope), entry.place)
    return resolve(entry, scope)
