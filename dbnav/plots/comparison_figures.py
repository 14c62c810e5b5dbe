"""The figures of a comparison's report."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import ndtri

from dbnav.plots.accuracy_table import snr_label
from dbnav.plots.figures import GREY, finish

_MARKERS = "osD^v<>PX*"
_DASHES = ("-", "--", ":")
_MOST_NAMED_SPEAKERS = 20
_DET_TICKS = (0.1, 1, 5, 20, 50, 80)
_DET_RANGE = (0.05, 90)


def plot_accuracy(results: pd.DataFrame) -> Figure:
    """Accuracy against SNR, with intervals. The models are set slightly apart, so that equal ones stay visible."""
    figure = Figure((8.5, 4), layout="constrained")
    axes, levels = figure.subplots(), results["snr"].unique()
    finite = levels[np.isfinite(levels)]
    places = np.where(np.isfinite(levels), levels, finite.max(initial=0) + 10)
    models, lines = list(results.groupby("model", sort=False)), []
    for number, (_, own) in enumerate(models):
        nudge = (number - (len(models) - 1) / 2) * 0.008 * max(np.ptp(places), 1)
        errors = [own["accuracy"] - own["low"], own["high"] - own["accuracy"]]
        marker = _MARKERS[number % len(_MARKERS)]
        lines.append(axes.errorbar(places + nudge, own["accuracy"], errors, marker=marker, ms=4, lw=1.2, capsize=2))
    chance = 100 / results["enrolled"].iloc[0]
    key = {str(name): each.lines[0] for (name, _), each in zip(models, lines, strict=True)}
    key[f"chance, {chance:.3g}%"] = axes.axhline(chance, color=GREY, ls="--", lw=1)
    axes.set_xticks(places, [snr_label(level) for level in levels])
    axes.set(xlabel="test SNR", ylabel="speakers identified, %", ylim=(0, 102))
    axes.invert_xaxis()
    axes.grid(alpha=0.3)
    figure.legend(key.values(), key, loc="outside right center", frameon=False)
    return finish(figure, "Speaker identification", "simulated" in set(results["data"]))


def det_figure(det: pd.DataFrame, simulated: bool) -> Figure:
    """For each SNR, every model's misses against its false alarms, on the usual axes of normal deviates."""

    def deviates(percent: ArrayLike) -> np.ndarray:
        return ndtri(np.clip(np.asarray(percent), *_DET_RANGE) / 100)

    levels, key = list(det["snr"].unique()), {}
    columns = 2 if len(levels) == 4 else min(3, len(levels))
    rows = -(-len(levels) // columns)
    figure = Figure((3.4 * columns + 2, 3.4 * rows + 0.3), layout="constrained")
    for place, level in enumerate(levels, 1):
        axes = figure.add_subplot(rows, columns, place, title=snr_label(level), aspect="equal")
        for number, (model, own) in enumerate(det[det["snr"] == level].groupby("model", sort=False)):
            x, y, dashes = deviates(own["false_alarm"]), deviates(own["miss"]), _DASHES[number % len(_DASHES)]
            # Before its first point a curve has no misses, whatever the false alarms.
            x, y = np.r_[deviates(100), x], np.r_[y[0], y]
            (key[str(model)],) = axes.plot(x, y, ls=dashes, lw=1.3, drawstyle="steps-pre", clip_on=False)
        (key["equal errors"],) = axes.plot(deviates(_DET_RANGE), deviates(_DET_RANGE), color=GREY, lw=0.6)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_ticks(deviates(_DET_TICKS), [f"{tick:g}" for tick in _DET_TICKS])
        axes.set(xlim=deviates(_DET_RANGE), ylim=deviates(_DET_RANGE), xlabel="false alarms, %", ylabel="misses, %")
        axes.grid(alpha=0.3)
    figure.legend(key.values(), key, loc="outside right center", frameon=False)
    return finish(figure, "Detection error trade-off", simulated)


def confusion_figure(confusions: pd.DataFrame, simulated: bool) -> Figure:
    """For each model, the errors at the lowest SNR. The right answers are left blank, as they would hide the rest."""
    lowest = confusions[confusions["snr"] == confusions["snr"].min()]
    speakers = list(dict.fromkeys([*confusions["speaker"], *confusions["predicted"]]))
    errors = lowest[lowest["speaker"] != lowest["predicted"]]
    figure, panels = _panels(list(confusions["model"].unique()), 3.2)
    for name, axes in panels.items():
        counts = errors[errors["model"] == name].pivot(index="speaker", columns="predicted", values="count")
        matrix = counts.reindex(index=speakers, columns=speakers).to_numpy(float)
        top = errors["count"].to_numpy().max(initial=1)
        axes.imshow(matrix, cmap="Reds", vmin=0, vmax=top, interpolation="nearest")
        axes.set(xlabel="taken for", ylabel="speaker")
        if len(speakers) <= _MOST_NAMED_SPEAKERS:
            labels = [speaker[:14] for speaker in speakers]
            axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7)
            axes.set_yticks(range(len(labels)), labels, fontsize=7)
            for row, column in np.argwhere(matrix > 0):
                colour = "white" if matrix[row, column] > 0.6 * top else "black"
                axes.text(column, row, f"{matrix[row, column]:.0f}", ha="center", va="center", size=7, color=colour)
    return finish(figure, f"Errors at {snr_label(confusions['snr'].min())}", simulated)


def lead_figure(leads: pd.DataFrame, simulated: bool) -> Figure:
    """For each model, how many words began with each lead."""
    figure, panels = _panels(list(leads["model"].unique()), 2.2)
    # Leads are whole frames, so each bin takes a whole number of them.
    sizes = leads["lead_ms"].abs()
    frame_ms = sizes[sizes > 0].min() if sizes.any() else 10
    width_ms = frame_ms * max(1, np.ceil(sizes.max() / frame_ms / 20))
    reach = max(np.ceil(sizes.max() / width_ms), 5)
    edges = (np.arange(-reach, reach + 2) - 0.5) * width_ms + 0.25
    for name, axes in panels.items():
        own = leads[leads["model"] == name]
        axes.hist(own["lead_ms"], edges.tolist(), weights=own["count"])
        axes.set(xlabel="first stream's lead, ms", ylabel="words")
        axes.xaxis.set_major_locator(MaxNLocator(4, symmetric=True, steps=[1, 2, 2.5, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return finish(figure, "Leads and lags", simulated)


def _panels(names: list[str], height_in: float) -> tuple[Figure, dict[str, Axes]]:
    columns, rows = min(3, len(names)), -(-len(names) // 3)
    figure = Figure((max(4.5, 3 * columns), height_in * rows + 0.3), layout="constrained")
    return figure, {
        name: figure.add_subplot(rows, columns, number, title=name[-30:]) for number, name in enumerate(names, 1)
    }
