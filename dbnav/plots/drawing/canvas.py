"""The marks of the notation on a matplotlib figure whose unit is the point, with y running down."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyBboxPatch, Patch, PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from dbnav.plots.drawing import style
from dbnav.plots.drawing.sketch import Symbol
from dbnav.plots.drawing.style import Pen
from dbnav.plots.fonts import Fonts

DOUBLE_GAP = 2.6
DASHES = (0, (3, 2))


class Canvas:
    """Later marks cover earlier ones."""

    def __init__(self, left: float, top: float, right: float, bottom: float, fonts: Fonts) -> None:
        width, height = right - left, bottom - top
        self.figure = Figure(figsize=(width / 72, height / 72), facecolor="white")
        self.figure.set_layout_engine("none")
        self.figure.lines.append(Line2D([], [], visible=False))  # notebooks skip a figure without axes or lines
        self.transform = Affine2D().translate(-left, -bottom).scale(1 / width, -1 / height) + self.figure.transFigure
        self.fonts = fonts

    @contextmanager
    def moved_to(self, x: float, y: float) -> Iterator[None]:
        """Within the block, positions count from this point."""
        outer = self.transform
        self.transform = Affine2D().translate(x, y) + outer
        yield
        self.transform = outer

    def text(self, x: float, y: float, text: str, size: float, align: str = "left", colour: str = style.INK) -> None:
        """One line, as typed, with the middle of its capitals at `y`."""
        mark = Text(x, y + 0.36 * size, text, fontproperties=self.fonts.at(size), parse_math=False, usetex=False)
        mark.set(color=colour, horizontalalignment=align, transform=self.transform)
        self.figure.add_artist(mark)

    def node(self, x: float, y: float, size: float, symbol: Symbol, pen: Pen, name: str | None = None) -> None:
        """`name` becomes the outline's id, in SVG too."""
        for radius in [size / 2, size / 2 - DOUBLE_GAP] if symbol.deterministic else [size / 2]:
            square = Rectangle((x - radius, y - radius), 2 * radius, 2 * radius)
            shape = square if symbol.discrete else Circle((x, y), radius)
            outer = radius == size / 2
            self._add(shape, pen if outer else Pen("", pen.colour, 0.6), style.fill(symbol), name if outer else None)

    def panel(self, left: float, top: float, right: float, bottom: float, fill: str, pen: Pen | None) -> None:
        self._add(FancyBboxPatch((left, top), right - left, bottom - top, "round,pad=0,rounding_size=8"), pen, fill)

    def lines(self, lines: Sequence[np.ndarray], pen: Pen, name: str | None = None) -> None:
        self._add(PathPatch(Path.make_compound_path(*map(Path, lines))), pen, "none", name)

    def arrows(self, lines: Sequence[np.ndarray], pen: Pen, name: str | None = None) -> None:
        """Lines of closely spaced points, each with a head at its last point."""
        length = 5.5 + 1.5 * pen.width
        shafts, heads = [], []
        for line in lines:
            tip = line[-1]
            shaft = line[: np.flatnonzero(np.linalg.norm(line - tip, axis=1) > length)[-1] + 1]
            back = (shaft[-1] - tip) * length / np.linalg.norm(shaft[-1] - tip)
            side = 0.36 * back[::-1] * (1, -1)
            shafts.append(np.vstack([shaft, tip + 0.8 * back]))
            heads.append(Path([tip, tip + back + side, tip + back - side, tip], closed=True))
        self.lines(shafts, pen, name)
        self._add(PathPatch(Path.make_compound_path(*heads)), None, pen.colour)

    def _add(self, patch: Patch, pen: Pen | None, fill: str, name: str | None = None) -> None:
        patch.set_transform(self.transform)
        patch.set_facecolor(fill)
        patch.set_edgecolor(pen.colour if pen else "none")
        patch.set_linewidth(pen.width if pen else 0)
        patch.set_linestyle(DASHES if pen and pen.dashed else "solid")
        patch.set_snap(False)
        patch.set_gid(name)
        self.figure.add_artist(patch)
