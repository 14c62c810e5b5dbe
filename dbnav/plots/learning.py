"""Learning curves, from the history that a trained model keeps."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from dbnav.errors import DbnavError
from dbnav.model import Model
from dbnav.model.loading import check_loaded
from dbnav.plots.figures import finish, open_sides

ENDINGS = {
    "converged": "converged",
    "max_iter": "stopped at the step limit",
    "decreased": "stopped: the objective fell",
    "callback": "stopped by the callback",
}


def plot_learning(models: Model | Sequence[Model] | Mapping[str, Model], *, simulated: bool = False) -> Figure:
    """EM's objective at each step, and each step's gain. A mapping gives the curves other names than the models'."""
    models = [models] if isinstance(models, Model) else models
    for model in models.values() if isinstance(models, Mapping) else models:
        check_loaded(model)
    named = list(models.items()) if isinstance(models, Mapping) else [(model.name, model) for model in models]
    if not named:
        raise DbnavError("there are no models to plot")
    figure = Figure((9.5, 3.9 + 0.22 * (len(named) // 2)), layout="constrained")
    values, gains = figure.subplots(1, 2, sharex=True)
    gains.set_yscale("log")
    lines, labels, fell = [], [], False
    for name, model in named:
        history = model.history
        if history.stopped is None:
            raise DbnavError(f"model '{name}' was never trained, so it has no learning curve")
        objective = np.array(history.objective)
        steps, gain = np.arange(len(objective)), np.diff(objective)
        [line] = values.plot(steps, objective, marker="." if len(steps) <= 60 else "", lw=1.5)
        colour, size = line.get_color(), np.where(gain == 0, np.nan, np.abs(gain))
        values.plot(history.kept, objective[history.kept], "o", color=colour, ms=10, fillstyle="none")
        gains.plot(steps[1:], np.where(gain > 0, size, np.nan), color=colour, marker=".", lw=1.5)
        gains.plot(steps[1:][gain < 0], size[gain < 0], "x", color=colour)
        fell |= bool((gain < 0).any())
        lines.append(line)
        labels.append(f"{name} ({'' if history.exact else 'approximate; '}{ENDINGS[history.stopped]})")
    marks = {"the step that was kept": "o"} | ({"a loss": "x"} if fell else {})
    lines += [Line2D([], [], color="black", ls="", marker=mark, ms=8, fillstyle="none") for mark in marks.values()]
    values.set(xlabel="EM step", ylabel="log-likelihood + log prior")
    values.ticklabel_format(axis="y", useOffset=False, style="plain")
    values.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    gains.set(xlabel="EM step", ylabel="gain of the step, nats")
    low, high = np.log10(gains.get_ylim())
    gains.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
    gains.yaxis.set_major_formatter("{x:g}")
    gains.yaxis.set_minor_formatter(NullFormatter())
    for axes in (values, gains):
        axes.grid(alpha=0.3)
        open_sides(axes)
    figure.legend(lines, [*labels, *marks], loc="outside lower center", ncols=2, frameon=False)
    return finish(figure, "Learning curves", simulated)
