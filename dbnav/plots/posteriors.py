"""Hidden nodes' probabilities over time: on their own, and exact beside factored."""

from collections.abc import Collection
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbnav.engine.evidence import Frames, Inputs
from dbnav.engine.options import Settings
from dbnav.errors import DbnavError
from dbnav.model import Model
from dbnav.plots.figures import ORANGE, finish, open_sides, state_names
from dbnav.plots.panels import (
    add_key,
    checked_evidence,
    draw_best_path,
    draw_gaussian,
    draw_observations,
    draw_probabilities,
    shown_states,
    table_of,
    time_axis,
)

DEFAULT_NODES, MOST_NODES, MOST_OBSERVED = 5, 24, 3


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
    evidence = checked_evidence(model, frames, inputs, times)
    names = _nodes(model, inputs, nodes, DEFAULT_NODES, settings)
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
    x = time_axis(panels[-1], evidence.length, times)
    for axes, name in zip(panels, seen, strict=False):
        draw_observations(axes, x, evidence.values[name], model.graph.nodes[name])
    for axes, name in zip(panels[len(seen) :], names, strict=True):
        if name not in tables:
            draw_gaussian(axes, x, smoothed[name], name, "smoothed: given all frames")
            continue
        table, shown = tables[name], shown_states(tables[name])
        labels = state_names(model.graph, evidence.inputs, name, table.columns[shown].tolist())
        draw_probabilities(axes, x, table, shown, name, labels, "smoothed: given all frames")
        if name in binary:
            axes.plot(x, filtered[name][:, 1], "--", color="black", lw=0.9, label="filtered: given frames so far")
        if name in path:
            draw_best_path(axes, x, table.columns[shown].get_indexer(pd.Index(path[name])), name in binary)
    add_key(figure, list(panels[len(seen) :]))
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
    x, *_ = [time_axis(axes, evidence.length, times) for axes in grid[-1]]
    top = max(0.01, 1.1 * max(error.max() for error in errors.values()))
    for (left, middle, right), (name, tables) in zip(grid, pairs.items(), strict=True):
        shown = shown_states(*tables)
        labels = state_names(model.graph, evidence.inputs, name, tables[0].columns[shown].tolist())
        draw_probabilities(left, x, tables[0], shown, name, labels)
        draw_probabilities(middle, x, tables[1], shown, name, labels)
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
    add_key(figure, list(grid.ravel()))
    return finish(figure, f"{model.name}: exact and factored marginals", simulated)


def _nodes(
    model: Model, inputs: Inputs | None, asked: Collection[str] | str | None, most: int, settings: Settings
) -> list[str]:
    """The nodes that were `asked` for, or else the first `most` hidden ones that the frontier holds."""
    if asked:
        if len(names := [asked] if isinstance(asked, str) else list(dict.fromkeys(asked))) > MOST_NODES:
            raise DbnavError(f"a plot shows at most {MOST_NODES} nodes, not {len(names):,}")
        return names
    hidden = list(model.graph.hidden)
    held = {var.name for cluster in model.plan(inputs, **settings).frontier for var in cluster}
    if not hidden:
        raise DbnavError(f"model '{model.name}' has no hidden nodes, so name the nodes to plot")
    return ([name for name in hidden if name in held or name in model.graph.hidden_gaussians] or hidden)[:most]


def _height(table: pd.DataFrame) -> float:
    """Of a discrete node's panel, in inches."""
    return 1.1 if table.shape[1] == 2 else float(np.clip(0.2 * len(shown_states(table)), 0.7, 2.2))
