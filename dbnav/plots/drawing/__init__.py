"""Drawings of a model's graph, in the notation of the audio-visual papers.

graph -> sketch (what is shown) -> placement (cells) -> routing (lines) -> painting (a matplotlib figure) or tikz
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

from matplotlib.figure import Figure

from dbnav import cpds
from dbnav.errors import DbnavError
from dbnav.language.building import build_graph
from dbnav.language.documents import Variant
from dbnav.language.graph import Graph
from dbnav.model import Model
from dbnav.model.loading import check_loaded
from dbnav.plots.drawing.graphviz import write_dot
from dbnav.plots.drawing.labels import labels_of
from dbnav.plots.drawing.painting import Page, paint
from dbnav.plots.drawing.sketch import Sketch, check_names, difference, sketch_of, union
from dbnav.plots.drawing.tikz import write_tikz
from dbnav.plots.figures import printable, save_figure, svg_text
from dbnav.support.files import atomic_path

__all__ = ["Options", "dot", "draw", "save", "svg", "tikz"]

FEW_NAMES = 4
MAX_FRAMES = 100
NOTEBOOK_WIDTH_PX = 720


class Options(TypedDict, total=False):
    summary: bool
    """Draw as a textbook does: one state node for each stream, the observations, and the arrows that remain."""
    beside: Sequence[Model]
    """Further models to draw next to it, with each node in the same place in all."""
    diff: Model | None
    """Mark what the drawn model adds to this one, changes in it and removes from it."""
    hide: Collection[str]
    """Nodes to leave out, by full name or by their name in a plate. Their children get arrows from their parents."""
    labels: Mapping[str, str]
    """The text inside nodes, by their name in a plate."""
    expand: bool
    """Give every instance of a plate its own band, however many there are."""
    frames: int | None
    """How many frames stand side by side. By default, three for a small model, else the fewest that show every lag."""


def draw(model: Model, **options: Unpack[Options]) -> Figure:
    """The model's graph as a figure: squares are discrete, circles continuous, and shaded nodes observed.

    >>> import dbnav
    >>> figure = draw(dbnav.load("avcm"), diff=dbnav.load("chmm"), hide=["last_word"])
    """
    return paint(Page(*_prepare(model, **options)))


def svg(model: Model, **options: Unpack[Options]) -> str:
    """The drawing as SVG. Its names are text, so the viewer's fonts show them."""
    text = svg_text(draw(model, **options))
    # matplotlib wraps every mark in a numbered group, and writes six decimals.
    bare = re.sub(r' *<g id="(?:patch|text)_\d+">\s*(.*?)\s*</g>', r"\1", text, flags=re.DOTALL)
    return re.sub(r"<(?:path|text) [^>]*>", _shortened, bare)


def notebook_svg(model: Model) -> str:
    """The summary as SVG that fits a notebook's page, which would cut off a wider picture."""
    text = svg(model, summary=True)
    size = re.search(r'width="([\d.]+)pt" height="([\d.]+)pt"', text)
    assert size
    width, height = map(float, size.groups())
    scale = min(1, NOTEBOOK_WIDTH_PX / width)
    return text.replace(size[0], f'width="{scale * width:.0f}" height="{scale * height:.0f}"', 1)


def dot(model: Model, **options: Unpack[Options]) -> str:
    """The drawing's nodes and arrows in Graphviz's DOT language, with names in full and no positions."""
    if options.get("beside"):
        raise DbnavError("DOT holds one model and no positions, so it cannot put models side by side")
    [sketch], _, frames = _prepare(model, **options)
    return printable(write_dot(sketch, options.get("labels") or {}, frames))


def tikz(model: Model, **options: Unpack[Options]) -> str:
    """The drawing as a TikZ picture, for a LaTeX document to `\\input`."""
    return printable(write_tikz(Page(*_prepare(model, **options))))


def save(model: Model, path: str | os.PathLike[str], **options: Unpack[Options]) -> None:
    """Write the drawing in the format of the path's suffix: .svg, .png, .pdf, .dot, or .tex or .tikz for TikZ."""
    suffix, writers = Path(path).suffix.lower(), {".svg": svg, ".dot": dot, ".tex": tikz, ".tikz": tikz}
    if suffix in (".png", ".pdf"):
        save_figure(draw(model, **options), path)
    elif suffix in writers:
        text = writers[suffix](model, **options)
        with atomic_path(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    else:
        raise DbnavError(f"{path}: the name of a drawing must end in .svg, .png, .pdf, .dot, .tex or .tikz")


def _prepare(
    model: Model,
    summary: bool = False,
    beside: Sequence[Model] = (),
    diff: Model | None = None,
    hide: Collection[str] = (),
    labels: Mapping[str, str] | None = None,
    expand: bool = False,
    frames: int | None = None,
) -> tuple[list[Sketch], dict[str, str], int]:
    """The sketch of each model, the text inside their nodes, and the number of frames."""
    models = [model, *beside] if diff is None else [model, *beside, diff]
    for each in models:
        check_loaded(each)
    hide = [hide] if isinstance(hide, str) else hide
    if hide:
        check_names(hide, [each.graph for each in models])
    sketches = [sketch_of(each.graph, hide, expand, summary) for each in (model, *beside)]
    for sketch in sketches:
        if not sketch.symbols:
            raise DbnavError(f"{sketch.title}: every node is hidden, so there is nothing to draw")
    if diff:
        old = sketch_of(diff.graph, hide, expand, summary)
        sketches = [difference(sketch, old) for sketch in sketches]
    if not summary and (base := _base_of(model.graph)):
        sketches[0] = replace(sketches[0], base=sketch_of(base, hide, expand))
    whole = union(sketches)
    fewest = whole.longest_lag + 1
    if frames is None:
        is_small = summary or len({key.name for key in whole.symbols}) <= FEW_NAMES
        frames = max(fewest, 3 if is_small and not beside else 2)
    elif not fewest <= frames <= MAX_FRAMES:
        cause = f"it takes {fewest} to show every arrow, and {MAX_FRAMES} is the limit"
        raise DbnavError(f"{model.name}: cannot draw {frames} frame(s): {cause}")
    return sketches, labels_of(whole, labels or {}), frames


def _base_of(graph: Graph) -> Graph | None:
    """The first model in the chain that a variant `extends`, if that is a whole model on its own."""
    if not isinstance(graph.document, Variant):
        return None
    try:
        return build_graph(graph.document.base, cpds.kinds())
    except DbnavError:
        return None


def _shortened(tag: re.Match[str]) -> str:
    """An SVG tag on one line, with positions to a tenth of a point."""
    rounded = re.sub(r"\d+\.\d\d+", lambda number: f"{float(number[0]):.1f}", tag[0])
    return " ".join(re.sub(r' transform="rotate\(-?0 [^"]*"', "", rounded).split())
