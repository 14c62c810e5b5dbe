"""Hidden nodes' probabilities over time: on their own, and exact beside factored."""

from collections.abc import Collection, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbnav.cpds.moments import standardised
from dbnav.engine.evidence import Evidence, Frames, Inputs, Reader
from dbnav.engine.options import Settings
from dbnav.engine.results import GaussianMarginals, Marginals
from dbnav.errors import DbnavError
from dbnav.model import Model
from dbnav.plots.figures import BLUE, GREEN, GREY, ORANGE, finish, open_sides, state_names

DEFAULT_NODES, MOST_NODES, MOST_OBSERVED, MOST_CURVES, MOST_TICKS = 5, 24, 3, 6, 14
CURVE_COLOURS = (BLUE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "black")
MOST_FRAMES = 100_000
VISIBLE = 1e-3
"""Of a node with many states, those that never get this likely are left out."""


def plot_posteriors(
    model: Model,
    frames: Frames,
    inputs: Inputs | None = None,
    *,
    nodes: Collection[str] | str | None = None,
    times: np.ndarray | None = None,
    simulated: bool = False,
    **settings: Unpack[Settings],
) -> Figure:
    """The observations, and under them each node's smoothed probabilities with the best path.

    A Gaussian node shows its mean and 95% interval. A node with two states also shows its filtered probability.
    `nodes` are by default the frontier's first five, and `times` are the frames' centres in seconds.
    """
    evidence, names = (
        checked_evidence(model, frames, inputs, times),
        _nodes(model, inputs, nodes, DEFAULT_NODES, settings),
    )
    smoothed = model.smooth(frames, inputs, nodes=names, **settings)
    tables = {name: table_of(smoothed, name) for name in names if model.graph.nodes[name].states}
    binary = [name for name in tables if tables[name].shape[1] == 2]
    filtered = model.filter(frames, inputs, nodes=binary, **settings) if binary else {}
    path = model.viterbi(frames, inputs, **settings)
    seen = [name for name in evidence.values if name not in names]
    seen = sorted(seen, key=lambda name: not any(var.name in names for var in model.graph.nodes[name].parents))
    seen = seen[:MOST_OBSERVED]

    heights = [0.8] * len(seen) + [_height(tables[name]) if name in tables else 1.6 for name in names]
    figure = Figure((9, 1.2 + sum(heights) + 0.35 * len(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    x = clock(panels[-1], evidence.length, times)
    for axes, name in zip(panels, seen, strict=False):
        _observations(axes, x, evidence.values[name], model.graph.nodes[name].states, name)
    for axes, name in zip(panels[len(seen) :], names, strict=True):
        if name not in tables:
            gaussian_band(axes, x, smoothed[name], name, "smoothed: given all frames")
            continue
        table, shown = tables[name], shown_states(tables[name])
        labels = state_names(model.graph, evidence.inputs, name, table.columns[shown].tolist())
        probabilities(axes, x, table, shown, name, labels, "smoothed: given all frames")
        if name in binary:
            axes.plot(x, filtered[name][:, 1], "--", color="black", lw=0.9, label="filtered: given frames so far")
        if name in path:
            _best(axes, x, table.columns[shown].get_indexer(pd.Index(path[name])), name in binary)
    key(figure, list(panels[len(seen) :]))
    how = "exact" if smoothed.exact else "approximate"
    return finish(figure, f"{model.name}: posteriors, {how}", simulated)


def plot_factored(
    model: Model,
    frames: Frames,
    inputs: Inputs | None = None,
    *,
    nodes: Collection[str] | str | None = None,
    times: np.ndarray | None = None,
    simulated: bool = False,
    **settings: Unpack[Settings],
) -> Figure:
    """Smoothed marginals from exact inference, from the factored frontier, and how far apart they are.

    The error is the total variation: the largest difference in the probability of any set of the node's states.
    `settings` such as `clusters` and `sweeps` go to the factored frontier.
    """
    evidence = checked_evidence(model, frames, inputs, times)
    if model.graph.hidden_gaussians:
        raise DbnavError(f"model '{model.name}' has hidden Gaussian nodes, which the factored frontier does not take")
    whole: Any = {**settings, "inference": "exact", "clusters": None}
    parts: Any = {**settings, "inference": "ff"}
    names = _nodes(model, inputs, nodes, DEFAULT_NODES - 1, whole)
    exact, factored = (model.smooth(frames, inputs, nodes=names, **each) for each in (whole, parts))
    pairs = {name: [table_of(each, name) for each in (exact, factored)] for name in names}
    errors = {name: np.abs(exact[name] - factored[name]).sum(axis=1) / 2 for name in names}

    heights = [_height(left) for left, _ in pairs.values()]
    figure = Figure((11, 1.7 + sum(heights) + 0.35 * len(heights)), layout="constrained")
    grid = figure.subplots(len(names), 3, sharex=True, squeeze=False, height_ratios=heights, width_ratios=[3, 3, 2])
    x, *_ = [clock(axes, evidence.length, times) for axes in grid[-1]]
    top = max(0.01, 1.1 * max(error.max() for error in errors.values()))
    for (left, middle, right), (name, tables) in zip(grid, pairs.items(), strict=True):
        shown = shown_states(*tables)
        labels = state_names(model.graph, evidence.inputs, name, tables[0].columns[shown].tolist())
        probabilities(left, x, tables[0], shown, name, labels)
        probabilities(middle, x, tables[1], shown, name, labels)
        if tables[0].shape[1] == 2:
            middle.plot(x, tables[0].iloc[:, 1], "--", color="black", lw=0.9, label="exact")
        middle.tick_params(labelleft=False)
        right.fill_between(x, errors[name], color=ORANGE, alpha=0.8, lw=0)
        right.set_title(f"largest {errors[name].max():.2g}, mean {errors[name].mean():.2g}", loc="left", fontsize=10)
        right.set_ylim(0, top)
        right.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        open_sides(right)
    clusters, sweeps = len(model.plan(inputs, **parts).frontier), max(1, len(factored.changes))
    heads = [
        f"Exact\nlog-likelihood {exact.log_likelihood:.2f}",
        f"Factored: {clusters} cluster{'s' if clusters > 1 else ''}, {sweeps} sweep{'s' if sweeps > 1 else ''}\n"
        f"log-likelihood {factored.log_likelihood:.2f}",
        "Error\n(total variation)",
    ]
    for axes, head in zip(grid[0], heads, strict=True):
        axes.annotate(head, (0.5, 1), (0, 24), "axes fraction", "offset points", ha="center", size=11)
    key(figure, list(grid.ravel()))
    return finish(figure, f"{model.name}: exact and factored marginals", simulated)


def checked_evidence(model: Model, frames: Frames, inputs: Inputs | None, times: np.ndarray | None) -> Evidence:
    evidence = Reader(model.graph, model.distributions).sequence(frames, inputs or {})
    if evidence.length > MOST_FRAMES:
        raise DbnavError(f"a plot shows at most {MOST_FRAMES:,} frames, and this sequence has {evidence.length:,}")
    if times is not None and np.shape(times) != (evidence.length,):
        raise DbnavError(f"`times` needs one number for each of the {evidence.length:,} frames")
    return evidence


def _nodes(
    model: Model, inputs: Inputs | None, asked: Collection[str] | str | None, most: int, settings: Settings
) -> list[str]:
    if asked:
        if len(names := [asked] if isinstance(asked, str) else list(dict.fromkeys(asked))) > MOST_NODES:
            raise DbnavError(f"a plot shows at most {MOST_NODES} nodes, not {len(names):,}")
        return names
    hidden = list(model.graph.hidden)
    held = {var.name for cluster in model.plan(inputs, **settings).frontier for var in cluster}
    if not hidden:
        raise DbnavError(f"model '{model.name}' has no hidden nodes, so name the nodes to plot")
    return ([name for name in hidden if name in held or name in model.graph.hidden_gaussians] or hidden)[:most]


def clock(axes: Axes, length: int, times: np.ndarray | None) -> np.ndarray:
    x = np.arange(length) if times is None else np.asarray(times, dtype=float)
    axes.set(xlabel="frame" if times is None else "time, s", xlim=_ends(x))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=times is None, steps=[1, 2, 5, 10], min_n_ticks=1))
    return x


def _ends(x: np.ndarray) -> tuple[float, float]:
    half = (x[-1] - x[0]) / (len(x) - 1) / 2 if len(x) > 1 else 0.5
    return x[0] - half, x[-1] + half


def table_of(marginals: Marginals, name: str) -> pd.DataFrame:
    return marginals.to_pandas(name).droplevel("node", axis="columns")


def shown_states(*tables: pd.DataFrame) -> np.ndarray:
    """The positions of the states that get a row."""
    peaks = np.max([table.max() for table in tables], axis=0)
    return np.flatnonzero((peaks >= min(VISIBLE, peaks.max())) | (len(peaks) <= MOST_TICKS))


def _height(table: pd.DataFrame) -> float:
    return 1.1 if table.shape[1] == 2 else float(np.clip(0.2 * len(shown_states(table)), 0.7, 2.2))


def probabilities(
    axes: Axes, x: np.ndarray, table: pd.DataFrame, shown: np.ndarray, name: str, states: list[str], label: str = ""
) -> None:
    """A curve for two states, and otherwise a row of shades for each of those `shown`, named `states`."""
    if table.shape[1] == 2:
        axes.fill_between(x, table.iloc[:, 1], color=BLUE, alpha=0.2, lw=0)
        axes.plot(x, table.iloc[:, 1], color=BLUE, lw=1.6, label=label, marker="o" if len(x) <= 20 else "", ms=4)
        axes.set(ylim=(-0.06, 1.06), yticks=[0, 0.5, 1])
        open_sides(axes)
        name = f"p({name} = {states[1]})"
    else:
        box = (*_ends(x), -0.5, len(states) - 0.5)
        axes.imshow(table.to_numpy().T[shown], "Blues", aspect="auto", vmin=0, vmax=1, origin="lower", extent=box)
        _state_ticks(axes, states)
    axes.set_title(name, loc="left", fontsize=10)


def gaussian_band(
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
            marker="o" if len(x) <= 20 else "",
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


def _best(axes: Axes, x: np.ndarray, rows: np.ndarray, binary: bool) -> None:
    """Over a curve the path would hide it, so there it runs just above 1 and just below 0."""
    if binary:
        (first, last), middles = _ends(x), (x[1:] + x[:-1]) / 2
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        edges = np.r_[first, middles, last][np.r_[starts, len(x)]]
        axes.hlines(np.where(rows[starts], 1.13, -0.13), edges[:-1], edges[1:], color=ORANGE, lw=3, label="best path")
        axes.set_ylim(-0.24, 1.22)
    else:
        axes.step(x, np.where(rows < 0, np.nan, rows), where="mid", color=ORANGE, lw=1.6, label="best path")


def _observations(axes: Axes, x: np.ndarray, values: np.ndarray, states: Any, name: str) -> None:
    axes.set_title(f"{name} (observed)", loc="left", fontsize=10, color="#444444")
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


def key(figure: Figure, panels: list[Axes], shade: str = "smoothed probability") -> None:
    """One legend for all the panels, and one colour bar for those with shades."""
    lines = {label: line for axes in panels for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if lines:
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    if any(axes.images for axes in panels):
        shades = ScalarMappable(cmap="Blues")
        figure.colorbar(shades, ax=panels, label=shade, fraction=0.015, pad=0.015, aspect=25)
