"""BIC and held-out likelihood against a model's constants."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dbnav.model.sizes import Size, Sizes, described
from dbnav.plots.figures import finish, open_sides

MOST_TICKS = 12


def plot_sizes(sizes: Sizes, *, simulated: bool = False) -> Figure:
    """The constant with most values runs along the axis, with a curve for each setting of the others."""
    values = {
        name: list(dict.fromkeys(str(size.constants[name]) for size in sizes.tried)) for name in sizes.best.constants
    }
    along = max(values, key=lambda name: len(values[name]))
    curves: dict[str, list[Size]] = {}
    for size in sizes.tried:
        others = {name: value for name, value in size.constants.items() if name != along and len(values[name]) > 1}
        curves.setdefault(described(others), []).append(size)

    def draw(axes: Axes, measure: Callable[[Size], Any], best: Size, label: str) -> Sequence[Line2D]:
        def points(own: Sequence[Size]) -> tuple[list[int], list[float]]:
            places = [values[along].index(str(size.constants[along])) for size in own]
            return places, [measure(size) for size in own]

        lines = [axes.plot(*points(own), marker=".", lw=1.5)[0] for own in curves.values()]
        ring = axes.plot(*points([best]), "o", color="black", ms=11, fillstyle="none")
        ticks = slice(None, None, -(-len(values[along]) // MOST_TICKS))
        axes.set_xticks(range(len(values[along]))[ticks], values[along][ticks])
        axes.set(xlabel=along, ylabel=label)
        axes.ticklabel_format(axis="y", useOffset=False, style="plain")
        axes.grid(alpha=0.3)
        open_sides(axes)
        return [*lines, *ring]

    columns = 1 if sizes.best_held_out is None else 2
    figure = Figure((4.75 * columns, 3.9 + 0.22 * (len(curves) // 3)), layout="constrained")
    panels = figure.subplots(1, columns, squeeze=False)[0]
    lines = draw(panels[0], lambda size: size.bic, sizes.best, "BIC (lower is better)")
    if sizes.best_held_out is not None:
        draw(panels[1], lambda size: size.held_out, sizes.best_held_out, "held-out nats a frame (higher is better)")
    entries = {label: line for label, line in zip([*curves, "the best"], lines, strict=True) if label}
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=2 * columns, frameon=False)
    return finish(figure, f"Sizes of {sizes.best.model.name}", simulated)
