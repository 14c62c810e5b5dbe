"""The lattice of one stream's states against another's: which pairs a model allows, and the path through them."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dbnav.compiler.plan import Plan, Step
from dbnav.engine.evidence import Inputs
from dbnav.engine.planned.binding import Binding
from dbnav.engine.reading import Reader
from dbnav.engine.results import Path
from dbnav.errors import DbnavError, suggestion
from dbnav.language.expressions import Var
from dbnav.model import Model
from dbnav.model.loading import check_loaded
from dbnav.plots.figures import finish, state_names

TOGETHER, APART = "#A9D1EC", "#F8C88E"
MOST_MODELS, MOST_SIDE, MOST_RULED = 9, 2000, 45


@dataclass(frozen=True)
class Lattice:
    """`states[side]` lists one side's states, as tuples of the labels of `nodes[side]`. Side 0 runs across."""

    nodes: tuple[list[str], list[str]]
    states: tuple[list[tuple], list[tuple]]
    allowed: np.ndarray
    """(across, up): whether some whole sequence passes through the pair."""
    frontier_states: int
    """How many states of the whole frontier lie behind the allowed pairs."""
    inputs: Mapping[str, np.ndarray]


def lattice_of(model: Model, inputs: Inputs | None = None, sides: Sequence[Sequence[str] | str] = ()) -> Lattice:
    """The exact frontier, seen from two `sides`: by default, the frontier's nodes behind the first two observations."""
    check_loaded(model)
    if model.graph.hidden_gaussians:
        raise DbnavError(f"model '{model.name}' has hidden Gaussian nodes, so its states form no lattice")
    used = model.graph.example_inputs() | dict(inputs or {})
    plan, numbers = model.plan(used, inference="reference"), Reader(model.graph, model.distributions).inputs(used)
    nodes = _sides(plan, sides)
    states = plan.reached[-1][0][:, _can_occur(model, plan, numbers)]
    if not states.shape[1]:
        raise DbnavError(f"model '{model.name}' allows no sequence that ends")
    labels, places = [], []
    for names in nodes:
        rows = states[[plan.frontier[0].index(Var(name)) for name in names]]
        distinct, place = np.unique(rows, axis=1, return_inverse=True)
        if distinct.shape[1] > MOST_SIDE:
            raise DbnavError(f"{', '.join(names)}: {distinct.shape[1]:,} states, but a lattice shows {MOST_SIDE:,}")
        named = [plan.graph.states(name).labels[row].tolist() for name, row in zip(names, distinct, strict=True)]
        labels.append(list(zip(*named, strict=True)))
        places.append(place.ravel())
    allowed = np.zeros([len(each) for each in labels], dtype=bool)
    allowed[places[0], places[1]] = True
    return Lattice(nodes, (labels[0], labels[1]), allowed, states.shape[1], numbers)


def plot_lattice(
    models: Model | Sequence[Model],
    inputs: Inputs | Sequence[Inputs] | None = None,
    *,
    paths: Path | Sequence[Path] | None = None,
    sides: Sequence[Sequence[str] | str] = (),
    simulated: bool = False,
) -> Figure:
    """A lattice for each model, trained or not, with its path from `viterbi` if that is given.

    A pair of states is "apart" if the first nodes of the two sides have the same name and states, as `word_pos` has in
    both streams, and differ in value.
    """
    models = [models] if isinstance(models, Model | str) else models
    each = inputs if isinstance(inputs, Sequence) else [inputs or {}] * len(models)
    paths = [paths] if isinstance(paths, Path) else paths
    best: Sequence[Path | None] = paths or [None] * len(models)
    if not 0 < len(models) == len(each) == len(best) <= MOST_MODELS:
        raise DbnavError(f"a lattice plot takes 1 to {MOST_MODELS} models, and as many inputs and paths")
    columns = 2 if len(models) == 4 else min(3, len(models))
    rows, side_in = -(-len(models) // columns), 4.1 if len(models) > 1 else 6.2
    figure = Figure((side_in * columns + 0.3, 0.86 * side_in * rows + 0.9), layout="constrained")
    key: dict[str, Patch | Line2D] = {}
    for number, (model, own, path) in enumerate(zip(models, each, best, strict=True), 1):
        axes, found = figure.add_subplot(rows, columns, number), lattice_of(model, own, sides)
        key |= _cells(axes, found)
        for side in (0, 1):
            _label_side(axes, model, found, side)
        if path is not None:
            key["best path (dot area: frames spent)"] = _path(axes, found, path)
        counts = f"{found.allowed.sum():,} of {found.allowed.size:,} pairs; {found.frontier_states:,} frontier states"
        axes.set_title(f"{model.name}\n{counts}", fontsize=10)
    key = dict(sorted(key.items()))
    figure.legend(key.values(), key, loc="outside lower center", ncols=3 if len(models) > 1 else 2, frameon=False)
    return finish(figure, "The pairs of states that can occur", simulated)


def _sides(plan: Plan, asked: Sequence[Sequence[str] | str]) -> tuple[list[str], list[str]]:
    """The frontier's nodes for each side: those `asked` for, or else those behind the first two observations."""
    graph, held = plan.graph, [var.name for var in plan.frontier[0] if not var.lag]

    def behind(name: str) -> list[str]:
        parents = [var.name for var in graph.nodes[name].parents if not var.lag]
        return [name] if name in held else list(dict.fromkeys(itertools.chain(*map(behind, parents))))

    def own(name: str) -> list[str]:
        """An observation that also depends on another stream still stands for its own."""
        found, stream = behind(name), name.rpartition(".")[0]
        mine = [each for each in found if each.rpartition(".")[0] in (stream, "")]
        return mine or found

    sides = [[side] if isinstance(side, str) else list(side) for side in asked]
    if unknown := [name for side in sides for name in side if name not in held]:
        name = unknown[0]
        raise DbnavError(f"'{name}' is not in the frontier of model '{graph.name}'. {suggestion(name, held)}")
    observed = (own(name) for name, node in graph.nodes.items() if node.observed)
    sides = sides or list(itertools.islice(filter(None, observed), 2))
    if len(sides) != 2 or not all(sides):
        cause = "name the frontier nodes for each of its two sides (--side)"
        raise DbnavError(f"model '{graph.name}': a lattice needs two streams, or {cause}. {suggestion('', held)}")
    return sides[0], sides[1]


def _can_occur(model: Model, plan: Plan, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """The frontier states that lie between a start and an end. In a trained model, arcs of weight zero do not count."""
    usable = np.ones(len(plan.weights), dtype=bool)
    if model.ready:
        [entries] = Binding(plan, [inputs]).log_entries([model.distributions])
        usable = np.isfinite(entries[plan.weights].sum(axis=1))

    def after(live: np.ndarray, steps: list[Step]) -> np.ndarray:
        for stage in steps[0].stages:
            live = np.bincount(stage.target[live[stage.source] & usable[stage.weight]], minlength=stage.targets) > 0
        return live

    def before(live: np.ndarray, steps: list[Step]) -> np.ndarray:
        for stage in reversed(steps[0].stages):
            live = np.bincount(stage.source[live[stage.target] & usable[stage.weight]], minlength=stage.sources) > 0
        return live

    def closure(move: Callable[[np.ndarray, list[Step]], np.ndarray], live: np.ndarray) -> np.ndarray:
        while ((more := live | move(live, plan.frames[-1])) != live).any():
            live = more
        return live

    one = np.ones(1, dtype=bool)
    return closure(after, reduce(after, plan.frames[:-1], one)) & closure(before, before(one, plan.endings[-1]))


def _cells(axes: Axes, found: Lattice) -> dict[str, Patch | Line2D]:
    """Colour the allowed pairs. Returns the entries of the key."""
    names = {nodes[0].rpartition(".")[2] for nodes in found.nodes}
    across, up = (np.array([str(state[0]) for state in states]) for states in found.states)
    apart = np.zeros_like(found.allowed)
    if len(names) == 1 and len(found.nodes[0]) > 1:
        apart = found.allowed & (across[:, None] != up)
    shades = ListedColormap(["white", TOGETHER, APART])
    edges = [np.arange(size + 1) - 0.5 for size in found.allowed.shape]
    ruled = max(found.allowed.shape) <= MOST_RULED
    cells = (found.allowed + apart.astype(int)).T
    axes.pcolormesh(
        *edges, cells, cmap=shades, vmin=0, vmax=2, ec="white", lw=0.6 if ruled else 0, rasterized=not ruled
    )
    key: dict[str, Patch | Line2D] = {"allowed": Patch(color=TOGETHER)}
    if apart.any():
        key[f"allowed, though {names.pop()} differs"] = Patch(color=APART)
    return key


def _label_side(axes: Axes, model: Model, found: Lattice, side: int) -> None:
    """Ticks name the first node's states. A node that counts along an input, such as a sentence, shows its words."""
    names, axis, rule = found.nodes[side], (axes.xaxis, axes.yaxis)[side], (axes.axvline, axes.axhline)[side]
    groups = [(label, len(list(run))) for label, run in itertools.groupby(state[0] for state in found.states[side])]
    labels, ends = [label for label, _ in groups], np.cumsum([0, *(size for _, size in groups)]) - 0.5
    labels = state_names(model.graph, found.inputs, names[0], labels)
    every = -(-len(labels) // 16)
    axis.set_ticks(((ends[1:] + ends[:-1]) / 2)[::every], labels[::every], fontsize=9)
    crowded = not side and sum(len(each) + 2 for each in labels) > 48
    axis.set_tick_params(length=0, labelrotation=60 if crowded else 0)
    if len(names) > 1 and every == 1:
        for end in ends[1:-1]:
            rule(end, color="#BBBBBB", lw=0.7)
    streams = {name.rpartition(".")[0] for name in names}
    stream = streams.pop() if len(streams) == 1 else ""
    text = ", ".join(name.removeprefix(f"{stream}.") for name in names)
    if stream:
        text = f"{stream}: {text}"
    axis.set_label_text("the same nodes" if side and names == found.nodes[0] else text)


def _path(axes: Axes, found: Lattice, path: Path) -> Line2D:
    """Draw a path through the lattice. Returns its mark for the key."""
    places = []
    for names, states in zip(found.nodes, found.states, strict=True):
        index = {state: place for place, state in enumerate(states)}
        places.append(
            [index.get(state, np.nan) for state in zip(*(path[name].tolist() for name in names), strict=True)]
        )
    cells, frames = np.unique(np.array(places, dtype=float), axis=1, return_counts=True)
    axes.plot(*places, color="black", lw=1.1)
    largest = min(400, (270 / max(found.allowed.shape)) ** 2)
    axes.scatter(cells[0], cells[1], largest * frames / frames.max(), color="black", lw=0, zorder=3, clip_on=False)
    return Line2D([], [], color="black", lw=1.1, marker="o", ms=5)
