"""Sketches as a TikZ picture, with named nodes and styles so that it can be edited."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from dbnav.plots.drawing import style
from dbnav.plots.drawing.layout import Layout
from dbnav.plots.drawing.painting import CAPTION_SIZE, LABEL_SIZE, MARGIN, Page
from dbnav.plots.drawing.sketch import Sketch
from dbnav.plots.drawing.style import Pen
from dbnav.plots.latex import escaped

SCALE = 0.6
"""From the points of a slide to those of a printed page."""
CURVE_POINTS = 9


def write_tikz(page: Page) -> str:
    """One `tikzpicture`, which needs no TikZ library. The key is left to the paper's caption, and is a comment."""
    lines = [r"% Needs \usepackage{tikz}."]
    lines += [f"% {escaped(label)}: {escaped(name)}" for name, label in page.labels.items() if label != name]
    lines += [
        rf"\begin{{tikzpicture}}[x={SCALE}pt, y=-{SCALE}pt, >=latex, font={_font(LABEL_SIZE)},",
        f"  dbn node/.style={{draw, inner sep=0pt, minimum size={page.node_size * SCALE:.1f}pt}},",
        "  discrete/.style={dbn node, rectangle}, continuous/.style={dbn node, circle},",
        f"  deterministic/.style={{double, double distance=1pt}}, caption/.style={{font={_font(CAPTION_SIZE)}}}]",
    ]
    for sketch, (x, y) in zip(page.sketches, page.origins, strict=True):
        lines.append(rf"\begin{{scope}}[shift={{{_point(x, y)}}}]")
        if len(page.sketches) > 1:
            lines.append(rf"  \node[caption, right] at {_point(page.left, -40)} {{{escaped(sketch.title)}}};")
        lines += [f"  {line};" for line in _background(sketch, page)]
        lines += [f"  {line};" for line in _graph(sketch, page.layout, page.labels)]
        lines.append(r"\end{scope}")
    return "\n".join([*lines, r"\end{tikzpicture}", ""])


def _background(sketch: Sketch, page: Page) -> Iterator[str]:
    layout = page.layout
    for band, (top, bottom) in layout.bands.items():
        if band not in sketch.bands:
            continue
        if band in page.tints:
            border = ", draw" if band.role == "plate" else ""
            corners = f"{_point(page.left, top)} rectangle {_point(layout.width, bottom)}"
            yield rf"\path[rounded corners, fill={_colour(page.tints[band])}{border}] {corners}"
        if caption := sketch.bands[band]:
            text = r"\\{}".join(map(escaped, caption.splitlines()))
            place = _point(page.left + MARGIN / 4, (top + bottom) / 2)
            yield rf"\node[caption, right, align=left] at {place} {{{text}}}"
    for x, name in zip(layout.headings, style.frame_names(layout.frames), strict=True):
        formula = name.replace("\N{MINUS SIGN}", "-")
        yield rf"\node[caption] at {_point(x, -13)} {{${formula}$}}"


def _graph(sketch: Sketch, layout: Layout, labels: Mapping[str, str]) -> Iterator[str]:
    """The nodes, where `n2-0` is the third in the first frame, and then the arrows."""
    numbers = {key: number for number, key in enumerate(sketch.symbols)}
    for (key, symbol), frame in itertools.product(sketch.symbols.items(), range(layout.frames)):
        look = ["discrete" if symbol.discrete else "continuous", f"fill={_colour(style.fill(symbol))}"]
        if symbol.deterministic:
            look.append("deterministic")
        look += _stroke(style.outline(symbol, key.band))
        place = _point(*layout.centres[key, frame])
        yield rf"\node[{', '.join(look)}] (n{numbers[key]}-{frame}) at {place} {{{escaped(labels[key.name])}}}"
    pens = style.arrow_pens(sketch)
    for arrow, frame in sketch.unrolled(layout.frames):
        line = layout.routes[arrow, frame]
        path = f"(n{numbers[arrow.parent]}-{frame - arrow.lag}) -- (n{numbers[arrow.child]}-{frame})"
        if np.linalg.norm(np.diff(line, axis=0), axis=1).sum() > np.linalg.norm(line[-1] - line[0]) + 0.01:
            chosen = np.linspace(0, len(line) - 1, max(CURVE_POINTS, len(line) // 8)).round().astype(int)
            path = "plot[smooth] coordinates {" + " ".join(_point(*point) for point in line[chosen]) + "}"
        yield rf"\draw[{', '.join(['->', *_stroke(pens[arrow])])}] {path}"


def _stroke(pen: Pen) -> list[str]:
    options = [f"draw={_colour(pen.colour)}", f"line width={pen.width * SCALE:.2f}pt"]
    return [*options, "dashed"] if pen.dashed else options


def _colour(code: str) -> str:
    red, green, blue = bytes.fromhex(code[1:])
    return f"{{rgb,255:red,{red};green,{green};blue,{blue}}}"


def _font(size: float) -> str:
    return rf"\fontsize{{{round(size * SCALE)}}}{{{round(1.2 * size * SCALE)}}}\selectfont"


def _point(x: float, y: float) -> str:
    return f"({x:.1f},{y:.1f})"
