"""The agreement of each face with the sound, against the lag between them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dbnav.analysis.synchrony import Offset
from dbnav.features.joint.lags import pooled
from dbnav.plots.figures import COLOURS, GREY, finish, open_sides

CLOSE_S = 0.8


def plot_lags(offset: Offset, name: str = "", simulated: bool = False) -> Figure:
    """Two panels: every lag at which the streams overlap, and the lags near the best one. `name` heads the title."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    whole, close = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    centre_s = (offset.best_lag_ms or 0) / 1000
    _draw(whole, offset, 1, -np.inf, np.inf)
    _draw(close, offset, 1000, centre_s - CLOSE_S, centre_s + CLOSE_S)
    whole.set(title="every lag", xlabel="lag, s (above 0, the audio is late)")
    whole.set_ylabel("agreement, in standard deviations of chance")
    close.set(title="near the best lag", xlabel="lag, ms")
    figure.legend(*close.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    verdict = offset.verdict.partition(";")[0]
    return finish(figure, f"{name}: {verdict}" if name else verdict.capitalize(), simulated)


def _draw(axes: Axes, offset: Offset, per_second: int, first_s: float, last_s: float) -> None:
    """The curves between two lags, on an axis with so many units to the second."""
    lags_s, handicap = offset.curves[0].lags_s, offset.curves[0].handicap
    shown = (first_s <= lags_s) & (lags_s <= last_s)
    lags = per_second * lags_s[shown]
    axes.axhline(0, color=GREY, linewidth=0.5)
    for number, (face, curve) in enumerate(zip(offset.faces, offset.curves, strict=True)):
        label = f"face {face.number}" if len(offset.faces) > 1 else "the face with the sound"
        axes.plot(lags, curve.z[shown], color=COLOURS[number % len(COLOURS)], linewidth=1.2, label=label)
    if len(offset.curves) > 1:
        axes.plot(lags, pooled(offset.curves).z[shown], color="black", linewidth=0.7, label="all, taking turns")
    needed = np.sqrt(offset.threshold**2 + handicap[shown])
    axes.plot(lags, needed, "--", color=GREY, drawstyle="steps-mid", label="needed for an offset")
    if offset.offset_ms is not None:
        axes.axvline(per_second * offset.offset_ms / 1000, color="black", linestyle=":", label="the offset", zorder=1)
    axes.margins(x=0)
    open_sides(axes)
