"""Panels that show one node over time, and the time axis and key that they share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbnav.cpds.moments import standardised
from dbnav.engine.evidence import Evidence, Frames, Inputs
from dbnav.engine.reading import Reader
from dbnav.engine.results import GaussianMarginals, Marginals
from dbnav.errors import DbnavError
from dbnav.language.graph import Node
from dbnav.model import Model
from dbnav.model.loading import check_loaded
from dbnav.plots.figures import BLUE, COLOURS, GREY, ORANGE, open_sides

MOST_FRAMES = 100_000
MOST_CURVES, MOST_TICKS = 6, 14
MOST_MARKED = 20
"""A curve of up to this many frames gets a dot at each."""
VISIBLE = 1e-3
"""Of a node with many states, those that never get this likely are left out."""
CURVE_COLOURS = [*(colour for colour in COLOURS if colour != ORANGE), "black"]
"""Orange is kept for the best path."""


def checked_evidence(model: Model, frames: Frames, inputs: Inputs | None, times: np.ndarray | None) -> Evidence:
    """The sequence as the engines read it, if a plot can show it."""
    check_loaded(model)
    evidence = Reader(model.graph, model.distributions).sequence(frames, inputs or {})
    if evidence.length > MOST_FRAMES:
        raise DbnavError(f"a plot shows at most {MOST_FRAMES:,} frames, and this sequence has {evidence.length:,}")
    if times is not None and np.shape(times) != (evidence.length,):
        raise DbnavError(f"`times` needs one number for each of the {evidence.length:,} frames")
    return evidence


def time_axis(axes: Axes, length: int, times: np.ndarray | None) -> np.ndarray:
    """Label the x axis in frames, or in seconds if there are `times`. Returns each frame's x."""
    x = np.arange(length) if times is None else np.asarray(times, dtype=float)
    axes.set(xlabel="frame" if times is None else "time, s", xlim=_ends(x))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=times is None, steps=[1, 2, 5, 10], min_n_ticks=1))
    return x


def _ends(x: np.ndarray) -> tuple[float, float]:
    """Where the first frame starts and the last one ends."""
    half = (x[-1] - x[0]) / (len(x) - 1) / 2 if len(x) > 1 else 0.5
    return x[0] - half, x[-1] + half


def table_of(marginals: Marginals, name: str) -> pd.DataFrame:
    """A discrete node's probabilities, with a row for each frame and a column for each state."""
    return marginals.to_pandas(name).droplevel("node", axis="columns")


def shown_states(*tables: pd.DataFrame) -> np.ndarray:
    """The positions of the states that get a row."""
    peaks = np.max([table.max() for table in tables], axis=0)
    return np.flatnonzero((peaks >= min(VISIBLE, peaks.max())) | (len(peaks) <= MOST_TICKS))


def draw_probabilities(
    axes: Axes, x: np.ndarray, table: pd.DataFrame, shown: np.ndarray, name: str, states: list[str], label: str = ""
) -> None:
    """A curve for two states, and otherwise a row of shades for each of those `shown`, named `states`."""
    if table.shape[1] == 2:
        axes.fill_between(x, table.iloc[:, 1], color=BLUE, alpha=0.2, lw=0)
        axes.plot(
            x, table.iloc[:, 1], color=BLUE, lw=1.6, label=label, marker="o" if len(x) <= MOST_MARKED else "", ms=4
        )
        axes.set(ylim=(-0.06, 1.06), yticks=[0, 0.5, 1])
        open_sides(axes)
        name = f"p({name} = {states[1]})"
    else:
        box = (*_ends(x), -0.5, len(states) - 0.5)
        axes.imshow(table.to_numpy().T[shown], "Blues", aspect="auto", vmin=0, vmax=1, origin="lower", extent=box)
        _state_ticks(axes, states)
    axes.set_title(name, loc="left", fontsize=10)


def draw_gaussian(
    axes: Axes, x: np.ndarray, marginals: GaussianMarginals, name: str, label: str, level: float = 0.95
) -> None:
    """The mean and the interval of each of a continuous node's first dimensions."""
    (lower, upper), dim = marginals.interval(level), marginals.mean.shape[1]
    for k, colour in zip(range(dim), CURVE_COLOURS, strict=False):
        band = f"{level * 100:g}% interval" if k == 0 else ""
        axes.fill_between(x, lower[:, k], upper[:, k], color=colour, alpha=0.2, lw=0, label=band)
        axes.plot(
            x,
            marginals.mean[:, k],
            color=colour,
            lw=1.4,
            label="" if k else label,
            marker="o" if len(x) <= MOST_MARKED else "",
            ms=3,
        )
        if dim > 1:
            place = (x[-1], marginals.mean[-1, k])
            axes.annotate(
                f"[{k}]",
                place,
                (6, 0),
                textcoords="offset points",
                color=colour,
                va="center",
                size=9,
                annotation_clip=False,
            )
    axes.set_title(name if dim <= MOST_CURVES else f"{name}: {MOST_CURVES} of {dim}", loc="left", fontsize=10)
    open_sides(axes)


def draw_best_path(axes: Axes, x: np.ndarray, rows: np.ndarray, binary: bool) -> None:
    """Over a curve the path would hide it, so there it runs just above 1 and just below 0."""
    if binary:
        (first, last), middles = _ends(x), (x[1:] + x[:-1]) / 2
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        edges = np.r_[first, middles, last][np.r_[starts, len(x)]]
        axes.hlines(np.where(rows[starts], 1.13, -0.13), edges[:-1], edges[1:], color=ORANGE, lw=3, label="best path")
        axes.set_ylim(-0.24, 1.22)
    else:
        axes.step(x, np.where(rows < 0, np.nan, rows), where="mid", color=ORANGE, lw=1.6, label="best path")


def draw_observations(axes: Axes, x: np.ndarray, values: np.ndarray, node: Node) -> None:
    """Dots for a discrete node, curves for a few numbers, and shades for many."""
    states = node.states
    axes.set_title(f"{node.name} ({'given' if node.given else 'observed'})", loc="left", fontsize=10, color="#444444")
    if values.shape[1] > MOST_CURVES:
        scaled = standardised(values).T
        box = (*_ends(x), -0.5, len(scaled) - 0.5)
        axes.imshow(scaled, "Greys", aspect="auto", vmin=-2.5, vmax=2.5, origin="lower", extent=box)
        axes.set(ylabel="column", yticks=[0, len(scaled) - 1])
        return
    open_sides(axes)
    if states:
        axes.plot(x, values, "o", color=GREY, ms=3.5)
        count = int(np.nan_to_num(values).max()) + 1 if states.length_of else len(states)
        _state_ticks(axes, list(states.labels_of(np.arange(count))), 4)
        axes.set_ylim(-0.5, count - 0.5)
    else:
        for column, shade in zip(values.T, np.linspace(0.25, 0.75, values.shape[1]), strict=True):
            axes.plot(x, column, color=str(shade), lw=1, marker="." if values.size <= 200 else "", ms=4)


def _state_ticks(axes: Axes, labels: Sequence[Any], most: int = MOST_TICKS) -> None:
    places = range(0, len(labels), -(-len(labels) // most))
    axes.set_yticks(places, [str(labels[place]) for place in places], fontsize=9)


def add_key(figure: Figure, panels: list[Axes], shade: str = "smoothed probability") -> None:
    """One legend for all the panels, and one colour bar for those with shades."""
    lines = {label: line for axes in panels for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if lines:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    if any(axes.images for axes in panels):
        shades = ScalarMappable(cmap="Blues")
        figure.colorbar(shades, ax=panels, label=shade, fraction=0.015, pad=0.015, aspect=25)
