"""What a model predicts: forecasts, the residuals of its past predictions, and joint posteriors."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from scipy.special import ndtri

from dbnav.engine.evidence import Frames, Inputs
from dbnav.engine.joints import read_variables
from dbnav.engine.options import Settings
from dbnav.engine.results import GaussianMarginals, Marginals
from dbnav.errors import DbnavError
from dbnav.model import Model
from dbnav.plots import panels
from dbnav.plots.figures import BLUE, GREY, ORANGE, finish, open_sides

MOST_PANELS, MOST_LAGS, MOST_ELLIPSES = 6, 20, 25
LEAST_PAST, PAST_PER_STEP = 60, 3
"""A forecast is shown after this many frames of the past, or after so many for each of its steps."""


def plot_forecast(
    model: Model,
    frames: Frames,
    forecast: Marginals,
    inputs: Inputs | None = None,
    *,
    level: float = 0.95,
    simulated: bool = False,
    **settings: Unpack[Settings],
) -> Figure:
    """The first six nodes of a `forecast`, after their last values or, for hidden nodes, their filtered estimates."""
    evidence, names = panels.checked_evidence(model, frames, inputs, None), list(forecast)[:MOST_PANELS]
    steps, hidden = len(forecast[names[0]]), [name for name in names if name in model.graph.hidden]
    filtered = model.filter(frames, inputs, nodes=hidden, **settings)
    first = max(0, evidence.length - max(LEAST_PAST, PAST_PER_STEP * steps))
    past, future = np.arange(first, evidence.length), np.arange(evidence.length, evidence.length + steps)
    figure = Figure((9, 1.3 + 1.8 * len(names)), layout="constrained")
    column = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    panels.time_axis(column[-1], evidence.length + steps, None)
    for axes, name in zip(column, names, strict=True):
        if isinstance(own := forecast[name], GaussianMarginals):
            before = filtered[name].mean if name in hidden else evidence.data(name, None).values
            axes.plot(past, before[first:, : panels.MOST_CURVES], ".-", color=GREY, lw=0.8, ms=3)
            panels.draw_gaussian(axes, future, own, name, "forecast", level)
        else:
            table, x = panels.table_of(forecast, name), future
            if name in hidden:
                table, x = pd.concat([panels.table_of(filtered, name)[first:], table]), np.r_[past, future]
            shown = panels.shown_states(table)
            panels.draw_probabilities(axes, x, table, shown, name, list(map(str, table.columns[shown])))
        axes.axvline(evidence.length - 0.5, color=ORANGE, lw=1)
    column[-1].set_xlim(first - 0.5, future[-1] + 0.5)
    panels.add_key(figure, list(column), "probability")
    return finish(figure, f"{model.name}: forecast", simulated)


def plot_residuals(residuals: Mapping[str, np.ndarray], *, title: str = "Residuals", simulated: bool = False) -> Figure:
    """For the first six columns of `model.residuals`: their course, their quantiles, and their autocorrelation."""
    columns = dict(list(residual_columns(residuals).items())[:MOST_PANELS])
    if not columns:
        raise DbnavError("there are no residuals to plot")
    figure = Figure((11, 0.9 + 2.3 * len(columns)), layout="constrained")
    grid = figure.subplots(len(columns), 3, squeeze=False, width_ratios=[2.2, 1, 1.2])
    for (course, quantiles, lags), (name, values) in zip(grid, columns.items(), strict=True):
        seen = np.sort(values[~np.isnan(values)])
        course.axhspan(-1.96, 1.96, color=BLUE, alpha=0.12, lw=0)
        course.plot(values, ".", color=BLUE, ms=3, rasterized=len(seen) > 5000)
        course.set(xlabel="frame", ylabel="residual")
        course.set_title(f"{name}: 95% should lie in the band", loc="left", fontsize=10)
        quantiles.axline((0, 0), slope=1, color=GREY, lw=1)
        expected = ndtri((np.arange(len(seen)) + 0.5) / len(seen))
        quantiles.plot(expected, seen, ".", color=BLUE, ms=3, rasterized=len(seen) > 5000)
        quantiles.set(xlabel="normal quantile", ylabel="sorted residual")
        correlations, limit = autocorrelations(values, MOST_LAGS), 1.96 / np.sqrt(len(seen))
        lags.axhspan(-limit, limit, color=BLUE, alpha=0.12, lw=0)
        lags.bar(np.arange(1, len(correlations) + 1), correlations, 0.5, color=BLUE)
        lags.set(xlabel="lag", ylabel="autocorrelation", xticks=range(0, MOST_LAGS + 1, 5))
        for axes in course, quantiles, lags:
            open_sides(axes)
    return finish(figure, title, simulated)


def plot_joint(
    model: Model, variables: Sequence[str], joint: np.ndarray | GaussianMarginals, *, simulated: bool = False
) -> Figure:
    """What `model.joint` gave: each combination's probability over time, or the first two dimensions' 95% ellipses."""
    read, figure = read_variables(model.graph, variables), Figure((9, 4.5), layout="constrained")
    axes = figure.subplots()
    if isinstance(joint, GaussianMarginals):
        dims = [(var, model.graph.nodes[var.name].dim or 1) for var in read]
        _ellipses(axes, joint, [f"{var}[{k}]" if dim > 1 else str(var) for var, dim in dims for k in range(dim)])
    else:
        labels = [model.graph.states(var.name).labels for var in read]
        table = joint.reshape(len(joint), -1)
        shown = np.sort(np.argsort(-table.max(axis=0))[: panels.MOST_TICKS])
        image = axes.imshow(table.T[shown], "Blues", aspect="auto", vmin=0, vmax=1, origin="lower")
        states = [own[index] for own, index in zip(labels, np.unravel_index(shown, joint.shape[1:]), strict=True)]
        axes.set_yticks(range(len(shown)), [", ".join(map(str, each)) for each in zip(*states, strict=True)])
        axes.set_ylabel(", ".join(map(str, read)))
        panels.time_axis(axes, len(joint), None)
        figure.colorbar(image, label="smoothed probability")
    return finish(figure, f"{model.name}: joint posterior", simulated)


def residual_columns(residuals: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each dimension that has any residual, by the name that a table gives it."""
    return {
        f"{name}[{k}]" if values.shape[1] > 1 else name: column
        for name, values in residuals.items()
        for k, column in enumerate(values.T)
        if not np.isnan(column).all()
    }


def autocorrelations(values: np.ndarray, lags: int) -> np.ndarray:
    """At the lags from 1 on, over the pairs in which neither value is missing."""
    centred = np.nan_to_num(values - np.nanmean(values))
    return np.array([centred[lag:] @ centred[:-lag] for lag in range(1, lags + 1)]) / max(centred @ centred, 1e-300)


def _ellipses(axes: Axes, joint: GaussianMarginals, names: Sequence[str]) -> None:
    if joint.mean.shape[1] < 2:
        raise DbnavError("the plot of a joint Gaussian needs at least two dimensions")
    known = joint[~np.isnan(joint.mean[:, 0])]
    axes.plot(*known.mean[:, :2].T, color=GREY, lw=0.8, label="mean")
    for frame in range(0, len(known), 1 + len(known) // MOST_ELLIPSES):
        variances, directions = np.linalg.eigh(known.covariance[frame, :2, :2])
        width, height = 2 * np.sqrt(5.991 * variances.clip(0))  # 95% of a chi-square with two degrees of freedom
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        label = "95% regions" if frame == 0 else ""
        axes.add_patch(
            Ellipse(tuple(known.mean[frame, :2]), width, height, angle=angle, ec=BLUE, fc=(BLUE, 0.06), label=label)
        )
    axes.set(xlabel=names[0], ylabel=names[1])
    axes.autoscale_view()
    axes.legend(frameon=False)
    open_sides(axes)
