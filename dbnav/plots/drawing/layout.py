"""A sketch with positions, in points from the top left corner of its frames."""

from dataclasses import dataclass

import numpy as np

from dbnav.errors import DbnavError
from dbnav.plots.drawing.bands import SHARED, Band, Key
from dbnav.plots.drawing.placement import FRAME_GAP, place, place_in_rows
from dbnav.plots.drawing.routing import Router
from dbnav.plots.drawing.sketch import Arrow, Sketch

MAX_NODES = 1000
MAX_ARROWS = 3000
FEW_NODES = 4
BAND_PADDING = 5.0
BAND_GAP = 5.0
WIDE_ENOUGH = 1.55
MAX_STRETCH = 2.0
GAPS = np.array([5.8, 4.4])
"""The space between columns and between rows, over the root of the node size: large nodes need a little more."""
SUMMARY_COLUMN_GAP = 18.0
CENTRE_PADDING = 18.0
"""For the band between two streams, which most arrows cross."""


@dataclass(frozen=True)
class Layout:
    """`bands` have their top and bottom. A route is a (points, 2) line from its parent's border to its child's."""

    frames: int
    frame_width: float
    headings: list[float]
    """For each frame, the x of its name."""
    height: float
    bands: dict[Band, tuple[float, float]]
    centres: dict[tuple[Key, int], np.ndarray]
    routes: dict[tuple[Arrow, int], np.ndarray]

    @property
    def width(self) -> float:
        return self.frames * self.frame_width


def lay_out(sketch: Sketch, frames: int, node_size: float) -> Layout:
    """The positions of so many frames' nodes, each `node_size` points across, and the lines of their arrows."""
    nodes, arrows = frames * len(sketch.symbols), sum(frames - arrow.lag for arrow in sketch.arrows)
    if nodes > MAX_NODES or arrows > MAX_ARROWS:
        raise DbnavError(
            f"{sketch.title}: {frames} frames have {nodes:,} nodes and {arrows:,} arrows, and a drawing holds at most "
            f"{MAX_NODES:,} and {MAX_ARROWS:,}. Write repeated nodes as a plate, hide some, or export DOT."
        )
    # A few nodes with long lags need the narrow frames of a summary, or they would not fit a slide.
    in_rows = sketch.is_summary or (sketch.longest_lag > 2 and len(sketch.symbols) <= FEW_NODES)
    placement = place_in_rows(sketch) if in_rows else place(sketch)
    pitch = node_size + GAPS * np.sqrt(node_size)
    if in_rows:
        pitch[0] = node_size + SUMMARY_COLUMN_GAP
    else:  # A tall drawing is stretched towards the shape of a slide.
        aspect = frames * placement.aspect * pitch[0] / pitch[1]
        pitch[0] *= np.clip(WIDE_ENOUGH / aspect, 1, MAX_STRETCH)
    frame_width = (placement.columns + FRAME_GAP) * pitch[0]
    bands, top = {}, 0.0
    for band, rows in placement.rows.items():
        is_centre = band == SHARED and -1 in placement.flow.values()
        padding = CENTRE_PADDING if is_centre and not sketch.is_summary else BAND_PADDING
        bands[band] = top, top + rows * pitch[1] + 2 * padding
        top = bands[band][1] + BAND_GAP
    centres = {
        (key, frame): pitch * (column + (1 + FRAME_GAP) / 2, row - (placement.rows[key.band] - 1) / 2)
        + (frame * frame_width, sum(bands[key.band]) / 2)
        for key, (column, row) in placement.cells.items()
        for frame in range(frames)
    }
    extent = np.array([frames * frame_width, top - BAND_GAP])
    numbers = {node: number for number, node in enumerate(centres)}
    square = np.array([sketch.symbols[key].discrete for key, _ in centres])
    router = Router(np.array(list(centres.values())), square, node_size / 2, pitch, extent)

    # The copies of an arrow, in other frames and other streams, bend alike.
    families: dict[object, list[tuple[Arrow, int]]] = {}
    flows = {}
    for arrow, frame in sketch.unrolled(frames):
        parent, child, lag = arrow
        flows[arrow] = placement.flow[child.band if child.band.plate else parent.band]
        rise = round((centres[child, 0][1] - centres[parent, 0][1]) * flows[arrow])
        run = placement.cells[child][0] - placement.cells[parent][0]
        kind = parent.band.plate, parent.name, child.band.plate, child.name, lag, rise, run
        families.setdefault(kind, []).append((arrow, frame))
    ends = [
        np.array([(numbers[a.parent, frame - a.lag], numbers[a.child, frame], flows[a]) for a, frame in family])
        for family in families.values()
    ]
    routes = {
        member: line
        for family, lines in zip(families.values(), router.route(ends), strict=True)
        for member, line in zip(family, lines, strict=True)
    }
    heading = pitch[0] * (1 + FRAME_GAP) / 2 if in_rows else frame_width / 2
    headings = [heading + frame * frame_width for frame in range(frames)]
    return Layout(frames, frame_width, headings, extent[1], bands, centres, routes)
