"""The picture: a title, the frames with their bands, and a key on the right."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from dbnav.plots.drawing import style
from dbnav.plots.drawing.bands import SHARED
from dbnav.plots.drawing.canvas import Canvas
from dbnav.plots.drawing.layout import lay_out
from dbnav.plots.drawing.sketch import Sketch, Symbol, union
from dbnav.plots.drawing.style import Pen
from dbnav.plots.fonts import Fonts

TITLE_SIZE, CAPTION_SIZE, LABEL_SIZE, KEY_SIZE = 21.0, 16.0, 14.0, 13.5
SMALLEST_NODE = 34.0
SMALLEST_SUMMARY_NODE = 46.0
"""Any three initials fit in it, so that a further node does not move the others."""
PANELS_ACROSS = 3
LINE_PITCH = 18.0
MARGIN = 14.0
HEADER = 52.0
KEY_PITCH = 22.0
KEY_MARK = 26.0


@dataclass(frozen=True)
class _Entry:
    """A line of the key: a label, a kind of node or a kind of arrow, and what it means."""

    mark: str | Symbol | Pen
    meaning: str


class Page:
    """Sketches side by side, each at one of the `origins`. They share a layout, so a node has one place in all."""

    def __init__(self, sketches: Sequence[Sketch], labels: Mapping[str, str], frames: int) -> None:
        self.sketches, self.labels = sketches, labels
        whole = union(sketches)
        self.key, self.tints = _key(sketches, labels), style.tints(whole)
        descriptions = [sketch.description if len(sketches) > 1 else "" for sketch in sketches]
        titles, meanings = [sketch.title for sketch in sketches], [entry.meaning for entry in self.key]
        self.fonts = Fonts(["t", *titles, *descriptions, *meanings, *whole.bands.values(), *labels.values()])
        self.node_size = SMALLEST_SUMMARY_NODE if whole.is_summary else SMALLEST_NODE
        for key, symbol in whole.symbols.items():
            needed = self.fonts.width(labels[key.name], LABEL_SIZE) + (8 if symbol.discrete else 11)
            self.node_size = max(self.node_size, needed)
        self.layout = lay_out(whole, frames, self.node_size)
        captions = [line for caption in whole.bands.values() for line in caption.splitlines()]
        self.left = -max((self.fonts.width(line, CAPTION_SIZE) + MARGIN for line in captions), default=0)
        """Where the bands begin. Their captions stand to the left of the first frame."""
        width = self.layout.width - self.left
        self.notes = [textwrap.wrap(text, int(width / (0.58 * KEY_SIZE))) for text in descriptions]
        """The lines under each sketch, which tell variants apart that have the same arrows."""
        if len(sketches) > 1:
            width = max(width, *(self.fonts.width(title, TITLE_SIZE) for title in titles))
        height = self.layout.height + LINE_PITCH * max(map(len, self.notes))
        across = math.ceil(len(sketches) / math.ceil(len(sketches) / PANELS_ACROSS))
        pitch = np.array([width + 2 * MARGIN, height + HEADER + 2 * MARGIN])
        self.origins = [pitch * (number % across, number // across) for number in range(len(sketches))]
        self.right, self.bottom = np.max(self.origins, axis=0) + np.array([self.left + width, height])


def paint(page: Page) -> Figure:
    """The page's sketches, and one key for all of them."""
    key, fonts = page.key, page.fonts
    key_left = page.right + 1.5 * MARGIN
    marks = max([KEY_MARK, *(fonts.width(each.mark, KEY_SIZE) for each in key if isinstance(each.mark, str))])
    right = key_left + marks + 10 + max(fonts.width(each.meaning, KEY_SIZE) for each in key)
    right = max(right, page.left + fonts.width(page.sketches[0].title, TITLE_SIZE))
    bottom = max(page.bottom, len(key) * KEY_PITCH)
    canvas = Canvas(page.left - MARGIN, -HEADER - MARGIN, right + MARGIN, bottom + MARGIN, fonts)
    for number, (sketch, origin) in enumerate(zip(page.sketches, page.origins, strict=True)):
        with canvas.moved_to(*origin):
            canvas.text(page.left, -HEADER + TITLE_SIZE / 2, sketch.title, TITLE_SIZE)
            _paint_background(canvas, sketch, page)
            _paint_graph(canvas, sketch, page, number)
            for row, line in enumerate(page.notes[number], 1):
                canvas.text(
                    page.left, page.layout.height + row * LINE_PITCH, line, KEY_SIZE, colour=style.WITHIN.colour
                )
    _paint_key(canvas, key, key_left, marks)
    return canvas.figure


def _paint_background(canvas: Canvas, sketch: Sketch, page: Page) -> None:
    layout = page.layout
    for band, (top, bottom) in layout.bands.items():
        if band not in sketch.bands:
            continue
        if band in page.tints:
            border = Pen("", style.INK, 1.2) if band.role == "plate" else None
            canvas.panel(page.left, top, layout.width, bottom, page.tints[band], border)
        lines = sketch.bands[band].splitlines()
        pitch = min(KEY_PITCH, (bottom - top) / (len(lines) + 1))
        for number, line in enumerate(lines):
            y = (top + bottom + (2 * number + 1 - len(lines)) * pitch) / 2
            colour = style.FAINT if band.is_neighbour or number else style.INK
            canvas.text(page.left + 0.7 * MARGIN, y, line, min(CAPTION_SIZE, 0.8 * pitch), colour=colour)
    for frame, name in enumerate(style.frame_names(layout.frames)):
        canvas.text(layout.headings[frame], -13, name, CAPTION_SIZE, "center")
        if frame and not sketch.is_summary:
            x = frame * layout.frame_width
            canvas.lines([np.array([(x, -22), (x, layout.height)])], Pen("", style.SHADE, dashed=True))


def _paint_graph(canvas: Canvas, sketch: Sketch, page: Page, panel: int) -> None:
    pens = style.arrow_pens(sketch)
    for number, pen in enumerate(sorted(set(pens.values()), key=lambda pen: (pen.width, pen))):
        lines = [line for (arrow, _), line in page.layout.routes.items() if pens.get(arrow) == pen]
        canvas.arrows(lines, pen, f"arrows-{panel}-{number}")
    for number, ((key, _), (x, y)) in enumerate(page.layout.centres.items()):
        if symbol := sketch.symbols.get(key):
            canvas.node(x, y, page.node_size, symbol, style.outline(symbol, key.band), f"node-{panel}-{number}")
            colour = style.FAINT if key.band.is_neighbour else style.INK
            canvas.text(x, y, page.labels[key.name], LABEL_SIZE, "center", colour)


def _key(sketches: Sequence[Sketch], labels: Mapping[str, str]) -> list[_Entry]:
    """The abbreviations, and then as much of the notation as the drawing uses."""
    entries = [_Entry(label, name) for name, label in sorted(labels.items(), key=lambda pair: pair[1]) if label != name]
    if len(sketches) == 1 and sketches[0].until:
        entries.append(_Entry("until", sketches[0].until))
    if static := sorted({key.name for sketch in sketches for key, symbol in sketch.symbols.items() if symbol.static}):
        entries.append(_Entry("static", ", ".join(static)))
    if entries:
        entries.append(_Entry("", ""))
    symbols = [symbol for sketch in sketches for symbol in sketch.symbols.values()]
    kinds = {
        "discrete": [Symbol(True) for each in symbols if each.discrete],
        "continuous": [Symbol(False) for each in symbols if not each.discrete],
        "deterministic": [Symbol(each.discrete, deterministic=True) for each in symbols if each.deterministic],
        "observed": [Symbol(each.discrete, observed=True) for each in symbols if each.observed],
        "given": [Symbol(each.discrete, given=True) for each in symbols if each.given],
    }
    for change, pen in style.CHANGES.items():
        kinds[pen.meaning] = [Symbol(each.discrete, change=change) for each in symbols if each.change == change]
    entries += [_Entry(examples[0], meaning) for meaning, examples in kinds.items() if examples]
    pens = {pen for sketch in sketches for pen in style.arrow_pens(sketch).values()}
    ordered = style.WITHIN, style.ACROSS, *style.CHANGES.values(), style.UNCHANGED
    entries += [_Entry(pen, pen.meaning) for pen in ordered if pen in pens]
    if any(sketch.omits_nodes for sketch in sketches):
        entries += [_Entry("", ""), _Entry("", "a summary: some nodes"), _Entry("", "are merged or left out")]
    return entries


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
