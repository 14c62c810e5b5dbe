"""The picture: a title, the frames with their bands, and a key on the right."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from dbnav.plots.drawing import style
from dbnav.plots.drawing.bands import SHARED
from dbnav.plots.drawing.canvas import Canvas
from dbnav.plots.drawing.layout import Layout, lay_out
from dbnav.plots.drawing.sketch import Sketch, Symbol
from dbnav.plots.drawing.style import Pen
from dbnav.plots.fonts import Fonts

TITLE_SIZE, CAPTION_SIZE, LABEL_SIZE, KEY_SIZE = 21.0, 16.0, 14.0, 13.5
SMALLEST_NODE = 34.0
MARGIN = 14.0
HEADER = 52.0
KEY_PITCH = 22.0
KEY_MARK = 26.0


@dataclass(frozen=True)
class _Entry:
    """A line of the key: a label, a kind of node or a kind of arrow, and what it means."""

    mark: str | Symbol | Pen
    meaning: str


def paint(sketch: Sketch, labels: Mapping[str, str], frames: int) -> Figure:
    fonts = Fonts(["t", sketch.title, sketch.until, *sketch.bands.values(), *labels, *labels.values()])
    size = max(
        SMALLEST_NODE,
        *(fonts.width(labels[key.name], LABEL_SIZE) + (8 if s.discrete else 11) for key, s in sketch.symbols.items()),
    )
    layout = lay_out(sketch, frames, size)
    key = _key(sketch, labels)
    captions = [line for caption in sketch.bands.values() for line in caption.splitlines()]
    left = -max((fonts.width(line, CAPTION_SIZE) + MARGIN for line in captions), default=0)
    key_left = layout.width + 1.5 * MARGIN
    marks = max([KEY_MARK, *(fonts.width(each.mark, KEY_SIZE) for each in key if isinstance(each.mark, str))])
    right = key_left + marks + 10 + max(fonts.width(each.meaning, KEY_SIZE) for each in key)
    right = max(right, left + fonts.width(sketch.title, TITLE_SIZE))
    bottom = max(layout.height, len(key) * KEY_PITCH)
    canvas = Canvas(left - MARGIN, -HEADER - MARGIN, right + MARGIN, bottom + MARGIN, fonts)
    canvas.text(left, -HEADER + TITLE_SIZE / 2, sketch.title, TITLE_SIZE)
    _paint_background(canvas, sketch, layout, left)
    pens = style.arrow_pens(sketch)
    for number, pen in enumerate(sorted(set(pens.values()), key=lambda pen: (pen.width, pen))):
        lines = [line for (arrow, _), line in layout.routes.items() if pens[arrow] == pen]
        canvas.arrows(lines, pen, f"arrows-{number}")
    for number, ((node, _), (x, y)) in enumerate(layout.centres.items()):
        symbol = sketch.symbols[node]
        canvas.node(x, y, size, symbol, style.outline(symbol, node.band), f"node-{number}")
        canvas.text(x, y, labels[node.name], LABEL_SIZE, "center", style.FAINT if node.band.is_neighbour else style.INK)
    _paint_key(canvas, key, key_left, marks)
    return canvas.figure


def _paint_background(canvas: Canvas, sketch: Sketch, layout: Layout, left: float) -> None:
    tints = style.tints(sketch)
    for band, (top, bottom) in layout.bands.items():
        if band in tints:
            border = Pen("", style.INK, 1.2) if band.role == "plate" else None
            canvas.panel(left, top, layout.width, bottom, tints[band], border)
        lines = sketch.bands[band].splitlines()
        pitch = min(KEY_PITCH, (bottom - top) / (len(lines) + 1))
        for number, line in enumerate(lines):
            y = (top + bottom + (2 * number + 1 - len(lines)) * pitch) / 2
            colour = style.FAINT if band.is_neighbour or number else style.INK
            canvas.text(left + 0.7 * MARGIN, y, line, min(CAPTION_SIZE, 0.8 * pitch), colour=colour)
    for frame, name in enumerate(style.frame_names(layout.frames)):
        x = frame * layout.frame_width
        canvas.text(x + layout.frame_width / 2, -13, name, CAPTION_SIZE, "center")
        if frame:
            canvas.lines([np.array([(x, -22), (x, layout.height)])], Pen("", style.SHADE, dashed=True))


def _key(sketch: Sketch, labels: Mapping[str, str]) -> list[_Entry]:
    """The abbreviations, and then as much of the notation as the drawing uses."""
    entries = [_Entry(label, name) for name, label in sorted(labels.items(), key=lambda pair: pair[1]) if label != name]
    if sketch.until:
        entries.append(_Entry("until", sketch.until))
    if entries:
        entries.append(_Entry("", ""))
    symbols = sketch.symbols.values()
    kinds = {
        "discrete": [Symbol(True) for each in symbols if each.discrete],
        "continuous": [Symbol(False) for each in symbols if not each.discrete],
        "deterministic": [Symbol(True, deterministic=True) for each in symbols if each.deterministic],
        "observed": [Symbol(each.discrete, observed=True) for each in symbols if each.observed],
        "given": [Symbol(each.discrete, given=True) for each in symbols if each.given],
    }
    for change, pen in style.CHANGES.items():
        kinds[pen.meaning] = [Symbol(each.discrete, change=change) for each in symbols if each.change == change]
    entries += [_Entry(examples[0], meaning) for meaning, examples in kinds.items() if examples]
    pens = set(style.arrow_pens(sketch).values())
    ordered = style.WITHIN, style.ACROSS, *style.CHANGES.values(), style.UNCHANGED
    return entries + [_Entry(pen, pen.meaning) for pen in ordered if pen in pens]


def _paint_key(canvas: Canvas, key: list[_Entry], left: float, marks: float) -> None:
    for row, entry in enumerate(key):
        x, y = left + marks / 2, (row + 0.5) * KEY_PITCH
        if isinstance(entry.mark, Symbol):
            canvas.node(x, y, 15, entry.mark, style.outline(entry.mark, SHARED))
        elif isinstance(entry.mark, Pen):
            canvas.arrows([np.linspace((x - KEY_MARK / 2, y), (x + KEY_MARK / 2, y), 10)], entry.mark)
        elif entry.mark:
            canvas.text(x, y, entry.mark, KEY_SIZE, "center")
        if entry.meaning:
            canvas.text(left + marks + 10, y, entry.meaning, KEY_SIZE, colour=style.WITHIN.colour)
