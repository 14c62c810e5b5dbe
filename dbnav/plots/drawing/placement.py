"""Where the nodes go: on a grid that is the same in every frame and in every instance of a plate."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbnav.plots.drawing.annealing import anneal
from dbnav.plots.drawing.bands import SHARED, Band, Key
from dbnav.plots.drawing.sketch import Sketch

CELLS_PER_NODE = 1.6
FRAME_GAP = 0.5
"""Between frames, in cells."""
MAX_SINGLE_ROW = 5
"""Up to this many observations of a band, or nodes between two streams, get a row to themselves."""
SUMMARY_COLUMNS = 2
"""A summary's frame has room for this many observations side by side, whether or not it has them."""
STEPS_PER_SLOT = 2000
MAX_WORK = 1e9
"""Pairs of arrows compared, roughly; it bounds the time that a dense model takes."""

Slot = tuple[tuple[str, str], str]
"""A group of bands and a name. One cell serves all of a plate's instances; only its "others" are a group apart."""
Cell = tuple[int, int]
"""A column and a row."""


class Area(NamedTuple):
    """The cells among which some slots may move."""

    number: int
    columns: int
    first_row: int
    rows: int


@dataclass(frozen=True)
class Placement:
    """`cells` has each node's column, and its row from the top of its band.

    `flow` is 1 for a band whose arrows run down, and -1 for the upper of two streams, which mirrors the lower.
    """

    cells: dict[Key, Cell]
    columns: int
    rows: dict[Band, int]
    flow: dict[Band, int]
    aspect: float
    """A frame's width over its height, in cells. A variant has its base's, so that both are stretched alike."""


def place(sketch: Sketch) -> Placement:
    """Short arrows that seldom cross or meet a node. The same sketch always gets the same placement.

    A variant keeps the cells of its base, and only the nodes that it adds are searched for.
    """
    base = sketch.base if sketch.base and _resembles(sketch, sketch.base) else sketch
    top = next(iter(base.bands))
    flow = {band: -1 if base.mirrored and band == top else 1 for band in base.bands}
    limits = _limits(base)
    cells = _search(base, limits, flow, pinned={})
    columns, rows = _extent(base.symbols, cells, flow)
    aspect = (len(columns) + FRAME_GAP) / sum(map(len, rows.values()))
    if base is not sketch:
        kept = {slot: cells[slot] for slot in map(_slot, sketch.symbols) if slot in cells}
        used_flow = {band: sign for band, sign in flow.items() if band in sketch.bands}
        cells |= _search(sketch, _limits_of_variant(sketch, limits, columns), used_flow, kept)
        columns, rows = _extent([*base.symbols, *sketch.symbols], cells, flow)
    packed = {}
    for key in sketch.symbols:
        column, row = cells[_slot(key)]
        packed[key] = columns.index(column), rows[key.band].index(row * flow[key.band])
    counts = {band: len(rows[band]) for band in base.bands if band in sketch.bands}
    return Placement(packed, len(columns), counts, flow, aspect)


def place_in_rows(sketch: Sketch) -> Placement:
    """The textbook's arrangement: inputs, then a row for each hidden node, then the observations.

    Nothing is searched, and the arrows play no part, so variants of a model have their common nodes in the same cells.
    """
    streams = [band for band in sketch.bands if band != SHARED]
    flow = dict.fromkeys(sketch.bands, 1)
    if sketch.mirrored or (len(sketch.bands) == 1 and streams and streams[0].role == "instance"):
        flow[streams[0]] = -1
    cells: dict[Key, Cell] = {}
    counts = {}
    for band in sketch.bands:
        own = {key: symbol for key, symbol in sketch.symbols.items() if key.band == band}
        inputs = [key for key, symbol in own.items() if symbol.given]
        observed = [key for key, symbol in own.items() if symbol.observed and not symbol.given]
        hidden = [[key] for key in own if key not in inputs and key not in observed]
        rows = [row for row in (inputs, *hidden, observed) if row]
        if not rows or (band.role == "instance" and sketch.mirrored and rows == [observed]):
            rows.insert(0, [])  # where a variant has a state
        counts[band] = len(rows)
        for number, row in enumerate(rows[:: flow[band]]):
            cells |= {key: (column, number) for column, key in enumerate(row)}
    columns = max(SUMMARY_COLUMNS, *(column + 1 for column, _ in cells.values()))
    return Placement(cells, columns, counts, flow, (columns + FRAME_GAP) / sum(counts.values()))


def _slot(key: Key) -> Slot:
    return (key.band.plate, key.band.role if key.band.role == "others" else ""), key.name


def _resembles(variant: Sketch, base: Sketch) -> bool:
    """Whether the variant fits its base's grid: it adds no band, and fewer nodes than it keeps."""
    own, inherited = set(map(_slot, variant.symbols)), set(map(_slot, base.symbols))
    plates = {plate for plate, _ in inherited}
    if not variant.bands.keys() <= base.bands.keys() or any(plate not in plates for plate, _ in own):
        return False
    return len(own - inherited) < len(own & inherited)


def _extent(
    keys: Collection[Key], cells: Mapping[Slot, Cell], flow: Mapping[Band, int]
) -> tuple[range, dict[Band, list[int]]]:
    """The columns that the nodes span, and the rows that they use in each band, from the top and signed by its flow."""
    columns = [cells[_slot(key)][0] for key in keys]
    rows = {band: {cells[_slot(key)][1] * sign for key in keys if key.band == band} for band, sign in flow.items()}
    return range(min(columns), max(columns) + 1), {band: sorted(used) for band, used in rows.items()}


def _limits_of_variant(sketch: Sketch, inherited: Mapping[Slot, Area], columns: range) -> dict[Slot, Area]:
    """The base's areas, cut to the `columns` that the base uses, or widened where they are full.

    A new slot joins the first area of its bands, or their last if it is observed.
    """
    areas = {}
    for key, symbol in sketch.symbols.items():
        slot = _slot(key)
        own = [area for (plate, _), area in inherited.items() if plate == slot[0]]
        is_output = symbol.observed and not symbol.given
        areas[slot] = inherited.get(slot) or own[-1 if is_output else 0]
    needed = max(math.ceil(count / area.rows) for area, count in Counter(areas.values()).items())
    return {slot: area._replace(columns=max(columns.stop, needed)) for slot, area in areas.items()}


def _limits(sketch: Sketch) -> dict[Slot, Area]:
    """Each slot's area. A group of bands has one for its inner nodes, and after it a row for its observations."""
    parents = {_slot(arrow.parent) for arrow in sketch.arrows if not arrow.lag}
    children = {_slot(arrow.child) for arrow in sketch.arrows}
    seen = {_slot(key) for key, symbol in sketch.symbols.items() if symbol.observed}
    chains = {_slot(arrow.child) for arrow in sketch.arrows if arrow.parent == arrow.child}
    slots = list(dict.fromkeys(map(_slot, sketch.symbols)))
    areas: list[tuple[list[Slot], int, int]] = []
    for plate in dict.fromkeys(plate for plate, _ in slots):
        own = [slot for slot in slots if slot[0] == plate]
        central = sketch.mirrored and not plate[0]
        outer = [slot for slot in own if slot in seen and slot in children and slot not in parents]
        if len(outer) > MAX_SINGLE_ROW or chains.intersection(outer) or central:
            outer = []
        inner = [slot for slot in own if slot not in outer]
        # A node that depends on its own past needs a row along which that arrow can run.
        rows = max(math.ceil(math.sqrt(len(inner))), len(chains.intersection(inner)))
        if (central or plate[1]) and len(inner) <= MAX_SINGLE_ROW:
            rows = 1
        areas += [(inner, 0, rows), (outer, rows, 1)]
    columns = max(math.ceil(CELLS_PER_NODE * len(members) / max(rows, 1.5)) for members, _, rows in areas)
    return {
        slot: Area(area, columns, first, rows) for area, (members, first, rows) in enumerate(areas) for slot in members
    }


def _search(
    sketch: Sketch, limits: Mapping[Slot, Area], flow: Mapping[Band, int], pinned: Mapping[Slot, Cell]
) -> dict[Slot, Cell]:
    """The cell of each slot, by annealing the fewest frames that show every arrow. `flow` has the bands in order."""
    if len(pinned) == len(limits):
        return dict(pinned)
    limits = {slot: limits[slot] for slot in (*pinned, *limits)}
    frames = sketch.longest_lag + 1
    columns = max(area.columns for area in limits.values())
    origin_y, top = {}, 0
    for band in flow:
        areas = [limits[_slot(key)] for key in sketch.symbols if key.band == band]
        height = max(area.first_row + area.rows for area in areas)
        origin_y[band], top = top if flow[band] > 0 else top + height - 1, top + height
    numbers = {slot: number for number, slot in enumerate(limits)}
    nodes = {node: number for number, node in enumerate((key, f) for key in sketch.symbols for f in range(frames))}
    slots = np.array([numbers[_slot(key)] for key, _ in nodes], np.intc)
    origins = np.array([(frame * (columns + FRAME_GAP), origin_y[key.band], flow[key.band]) for key, frame in nodes])
    listed = []
    for (parent, child, lag), frame in sketch.unrolled(frames):
        directed = not lag and parent.band == child.band and not (sketch.mirrored and child.band == SHARED)
        listed.append((nodes[parent, frame - lag], nodes[child, frame], flow[child.band] if directed else 0))
    arrows = np.array(listed, np.intc).reshape(-1, 3)

    work_per_step = 4 * (len(arrows) + len(nodes)) ** 2 / len(limits)
    steps = int(min(STEPS_PER_SLOT * (len(limits) - len(pinned)), MAX_WORK / work_per_step))
    copies = len(nodes) / len(limits)
    temperatures = copies * np.geomspace(4.5, 0.35, steps)
    temperatures[-steps // 20 :] = 0.01  # a final descent
    cells, bounds = np.array(_start(limits, pinned), np.intc), np.array(list(limits.values()), np.intc)
    draws = np.random.default_rng(0).random((steps, 4))
    anneal(cells, bounds, slots, origins, arrows, draws, temperatures, len(pinned))
    return {slot: (column, row) for slot, (column, row) in zip(limits, cells.tolist(), strict=True)}


def _start(limits: Mapping[Slot, Area], pinned: Mapping[Slot, Cell]) -> list[Cell]:
    """A cell for each slot: its pinned one, or else the first that is free in its area, column by column."""
    taken = {(limits[slot].number, cell) for slot, cell in pinned.items()}
    cells = dict(pinned)
    for slot, area in limits.items():
        if slot not in pinned:
            every = itertools.product(range(area.columns), range(area.first_row, area.first_row + area.rows))
            cells[slot] = next(cell for cell in every if (area.number, cell) not in taken)
            taken.add((area.number, cells[slot]))
    return [cells[slot] for slot in limits]
