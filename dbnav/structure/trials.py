"""Structural EM (Friedman, 1997), for data that lack some discrete values.

Filled-in data propose graphs cheaply, but they favour the graph that filled them in. So each proposal is trained, and
is kept only if the BIC of the real data improves.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dbnav.engine.options import read_options
from dbnav.learning.diagnosis import TrainingWarning
from dbnav.model import Model, load
from dbnav.structure import arrows
from dbnav.structure.climbing import Climber, Move
from dbnav.structure.columns import Columns, Values
from dbnav.structure.completion import completions
from dbnav.structure.space import Space

TRIED_MOVES = 6
"""How many single moves are trained when the filled-in data propose nothing better."""
TRIAL_TOLERANCE = 1e-5
LEAST_GAIN = 0.05
"""A smaller gain may be the slack of EM's tolerance."""


@dataclass(frozen=True)
class Data:
    """The user's frames, once they have been read, and the arguments that go with them."""

    sequences: list[Any]
    """Their `Evidence`, which a model's methods take in place of frames."""
    settings: Mapping[str, Any]
    seed: int | None

    def fit(self, model: Model, **more: Any) -> Model:
        return model.fit(self.sequences, seed=self.seed, **more, **self.settings)

    @property
    def dims(self) -> dict[str, int]:
        return {name: values.shape[1] for sequence in self.sequences for name, values in sequence.values.items()}


class Trial(NamedTuple):
    """A graph, the model that was trained with it, and its score: -BIC / 2, in nats."""

    graph: np.ndarray
    model: Model
    score: float


def with_arrows(start: Model, space: Space, graph: np.ndarray, data: Data) -> Model:
    """The starting model's file with the arrows of a graph. Nodes whose parents have changed have no numbers."""
    dims = {name: dim for name, dim in data.dims.items() if start.graph.nodes[name].states is None}
    return load(arrows.rewritten(start.graph, space.parents(graph), dims))


def with_numbers_from(trained: Model, model: Model) -> Model:
    """The model with the numbers of each of `trained`'s distributions whose rules have the same parents."""

    def form(each: Model, name: str) -> list[Any]:
        return [(node.name, rule.parents, rule.covariates) for node, rule in each.graph.users.get(name, ())]

    same = {name: arrays for name, arrays in trained.parameters.items() if name in model.distributions}
    return model.with_parameters({name: own for name, own in same.items() if form(trained, name) == form(model, name)})


class Trials:
    """Holds the `best` model so far, and the data as that model fills them in."""

    def __init__(self, start: Model, trained: Model, data: Data, history: int) -> None:
        self.start, self.data, self.history = start, data, history
        self.rng = np.random.default_rng(data.seed)
        self._tried: dict[bytes, Trial] = {}
        self._model = trained
        self._fill_in()

    def search(self, space: Space) -> Trial:
        """The best graph that can be found."""
        self.space = space
        best = self.trial(space.start)
        while True:
            climber = Climber(space, space.families(self.columns, self.columns.weights), best.graph)
            single_moves = self._single_moves(climber)
            better = self.trial(climber.climb())
            if better.score < best.score + LEAST_GAIN:
                better = max(map(self.trial, single_moves), key=lambda each: each.score, default=best)
            if better.score < best.score + LEAST_GAIN:
                return best
            best, self._model = better, better.model
            self._fill_in()

    def trial(self, graph: np.ndarray) -> Trial:
        """Train a graph. Its changed nodes start from the filled-in data, and the others from the best model."""
        if graph.tobytes() not in self._tried:
            model = with_numbers_from(self._model, with_arrows(self.start, self.space, graph, self.data))
            with warnings.catch_warnings(action="ignore", category=TrainingWarning):
                if not model.ready:
                    filled = zip(self.data.sequences, self._draws[0], strict=True)
                    complete = replace(self.data, sequences=[replace(each, values=values) for each, values in filled])
                    started = complete.fit(model, max_iter=1, progress=False)
                    model = with_numbers_from(self._model, started)
                model = self.data.fit(model, tolerance=TRIAL_TOLERANCE, progress=False)
            score = -model.bic(self.data.sequences, **self.data.settings) / 2
            self._tried[graph.tobytes()] = Trial(graph, model, score)
        return self._tried[graph.tobytes()]

    def touching_hidden(self) -> np.ndarray:
        """Which arrows have a hidden node at either end. Filled-in data misjudge those most."""
        hidden = self.start.graph.hidden
        children = np.array([name in hidden for name in self.space.names])
        return children[:, None] | [var.name in hidden for var in self.space.variables]

    def _fill_in(self) -> None:
        options = read_options(self._model.graph, self.data.settings)
        self._draws: list[list[Values]] = completions(self._model, self.data.sequences, options, self.rng)
        self.columns = Columns(self.start.graph, self._draws, self.history)

    def _single_moves(self, climber: Climber) -> list[np.ndarray]:
        """The graphs one step away that are worth training.

        They come from the best moves, and from removing an arrow that the search has added or putting another between
        the same two nodes in its place.
        """
        here, nodes = climber.graph, len(climber.graph)
        graphs = [climber.after(move) for move in climber.best_moves(TRIED_MOVES, ~self.touching_hidden())]
        for child, variable in np.argwhere(here & ~self.space.start & self.touching_hidden()).tolist():
            graphs.append(climber.after(Move(0.0, ((child, variable),))))
            climber.go_to(graphs[-1])
            others = np.ones_like(here)
            others[child, variable % nodes :: nodes] = others[variable % nodes, child::nodes] = False
            graphs += [climber.after(move) for move in climber.best_moves(TRIED_MOVES, others | here)]
            climber.go_to(here)
        return graphs
