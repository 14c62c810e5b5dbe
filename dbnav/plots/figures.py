"""What figures share: colours, users' names as plain text in any script, and saving."""

import io
import os
import re
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from dbnav.errors import DbnavError
from dbnav.language.graph import Graph
from dbnav.plots.fonts import Fonts, ignoring_missing_glyphs
from dbnav.support.files import atomic_path

BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"
COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
SUFFIXES = (".svg", ".png", ".pdf")
PNG_DPI = 160
MAX_PNG_SIDE = 8000
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """With a stand-in for control characters and for the undecodable bytes of a file's name."""
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text)


def finish(figure: Figure, title: str, simulated: bool) -> Figure:
    """Add the title, and make every text plain: matplotlib would read `$a$` as mathematics."""
    # matplotlib's own wrapping reads mathematics whatever it is told.
    label = " (SIMULATED data)" if simulated else ""
    lines = textwrap.wrap(printable(title) + label, int(9 * figure.get_figwidth()))
    figure.suptitle("\n".join(lines), fontsize=12, fontweight="bold")
    texts = figure.findobj(Text)
    families = Fonts(text.get_text() for text in texts).families
    for text in texts:
        text.set(parse_math=False, usetex=False, fontfamily=[*families, "sans-serif"])
    return figure


def open_sides(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)


def state_names(graph: Graph, inputs: Mapping[str, np.ndarray], node: str, labels: Sequence[Any]) -> list[str]:
    """What an axis calls these states. A node that counts along an input, such as a sentence, shows its words."""
    if source := graph.states(node).length_of:
        words = graph.inputs[source].states
        labels = words.labels[words.index_of_numbers(inputs[source])][list(labels)].tolist()
    return list(map(str, labels))


def check_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise DbnavError(f"{path}: the name of a figure must end in .svg, .png or .pdf")


def svg_text(figure: Figure) -> str:
    """The same figure always gives the same SVG. Its names stay text, so the viewer's fonts show them."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dbnav"}), ignoring_missing_glyphs():
        figure.savefig(text, format="svg", dpi=PNG_DPI, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return printable(text.getvalue())


def save_figure(figure: Figure, path: str | os.PathLike[str], dpi: float = PNG_DPI) -> None:
    """Write a .png, .pdf or .svg file."""
    check_name(path)
    with atomic_path(path) as scratch:
        if scratch.suffix.lower() == ".svg":
            scratch.write_text(svg_text(figure), encoding="utf-8")
            return
        if missing := "".join(sorted(Fonts(text.get_text() for text in figure.findobj(Text)).missing)):
            cause = f"no font that matplotlib knows has '{missing}', so boxes stand in. Install one, or write SVG."
            warnings.warn(f"{path}: {cause}", stacklevel=2)
        with matplotlib.rc_context({"pdf.fonttype": 42}), ignoring_missing_glyphs():
            figure.savefig(scratch, dpi=min(dpi, MAX_PNG_SIDE / max(figure.get_size_inches())))
