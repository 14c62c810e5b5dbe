"""From the arguments of a call on a model to an engine, with every argument checked on the way."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeGuard, TypeVar

import numpy as np

from dbnav.compiler.planner import Planner
from dbnav.engine.choosing import engine_for
from dbnav.engine.evidence import Evidence, Frames, Inputs
from dbnav.engine.impossible import MOST_RESOLVED, ImpossibleEvidence, with_culprit
from dbnav.engine.interface import Engine, Parameters
from dbnav.engine.online import blank_sequence
from dbnav.engine.options import read_options
from dbnav.engine.reading import Reader
from dbnav.errors import DbnavError, check_number, suggestion
from dbnav.language.graph import Graph
from dbnav.learning.samples import read_weights

AnyInputs = Inputs | Sequence[Inputs] | None
Nodes = Collection[str] | str | None
Weights = Sequence[float] | np.ndarray | None
Result = TypeVar("Result")


class Weighted(NamedTuple):
    """An engine, and how many times each of its sequences counts."""

    engine: Engine
    weights: np.ndarray

    @property
    def frames(self) -> float:
        return float(self.weights @ [sequence.length for sequence in self.engine.sequences])

    def log_likelihood(self, parameters: Parameters) -> float:
        return float(self.weights @ self.engine.log_likelihoods([parameters])[:, 0])


class Calls:
    """What the methods of one `Model` share. `settings` are the keywords of `engine.options.Settings`."""

    def __init__(self, graph: Graph, distributions: Parameters, planner: Planner) -> None:
        self.graph, self.distributions, self.planner = graph, distributions, planner
        self._untrained = [each.declaration.node for each in distributions.values() if not each.ready]

    def require_numbers(self) -> None:
        if self._untrained:
            raise DbnavError(
                f"node '{self._untrained[0]}' of model '{self.graph.name}' has no numbers yet: "
                "train the model with `fit` first"
            )

    def answer(
        self, question: Callable[[Engine], list[Result]], frames: Any, inputs: AnyInputs, settings: Mapping[str, Any]
    ) -> Result | list[Result]:
        """An engine's answer for one sequence, or its answers for a list."""
        engine = self._engine(self.planner, frames, inputs, settings)
        try:
            found = question(engine)
        except ImpossibleEvidence as error:
            self._check_values(engine)
            raise with_culprit(error, engine, self.distributions) from None
        return found if is_list(frames) else found[0]

    def scores(
        self, planner: Planner, sets: Sequence[Parameters], frames: Any, inputs: AnyInputs, settings: Mapping[str, Any]
    ) -> np.ndarray:
        """(sequences, sets) log-likelihoods. The `planner` must serve all the sets."""
        engine = self._engine(planner, frames, inputs, settings)
        scores = engine.log_likelihoods(sets)
        if scores.size and not scores.min() > -MOST_RESOLVED:
            self._check_values(engine)
        return scores

    def checked_engine(self, frames: Any, inputs: AnyInputs, settings: Mapping[str, Any]) -> Engine:
        """An engine for one or more sequences, all of whose values have been checked."""
        sequences = self._reader().read(as_list(frames), inputs)
        if not sequences:
            raise DbnavError("the list of sequences is empty")
        return engine_for(self.planner, sequences, read_options(self.graph, settings))

    def weighted(self, frames: Any, inputs: AnyInputs, weights: Weights, settings: Mapping[str, Any]) -> Weighted:
        """The sequences by which a fit is judged. Those of weight 0 are left out, since they may be impossible."""
        self.require_numbers()
        engine = self.checked_engine(frames, inputs, settings)
        numbers = read_weights(weights, len(engine.sequences))
        if not numbers.all():
            engine = engine.on([engine.sequences[position] for position in np.flatnonzero(numbers).tolist()])
        return Weighted(engine, numbers[numbers > 0])

    def training_engine(
        self, frames: Any, inputs: AnyInputs, max_iter: int, tolerance: float, settings: Mapping[str, Any]
    ) -> Engine:
        """The `checked_engine` for many passes over the same frames."""
        check_number("max_iter", max_iter, 0, whole=True)
        check_number("tolerance", tolerance, 0)
        engine = self.checked_engine(frames, inputs, settings)
        return engine_for(self.planner, engine.sequences, replace(engine.options, training=True))

    def blank_engine(
        self, inputs: Inputs | None, settings: Mapping[str, Any], labelled: Collection[str] = ()
    ) -> Engine:
        """An engine for frames that are yet to come."""
        blank = blank_sequence(self._reader(), inputs or {}, labelled)
        return engine_for(self.planner, [blank], read_options(self.graph, settings))

    def with_guesses(self, frames: Any, inputs: AnyInputs, guesses: Any) -> list[Evidence]:
        """The sequences, with the guessed labels as evidence."""
        own, rough = as_list(frames), as_list(guesses)
        if len(own) != len(rough) or not all(isinstance(each, Mapping) for each in rough):
            raise DbnavError(f"`guesses` needs a dictionary for each of the {len(own)} sequences")
        merged = [{**guess, **each} for each, guess in zip(own, rough, strict=True)]
        return self._reader().read(merged, inputs)

    def nodes(self, nodes: Collection[str] | str) -> list[str]:
        """One name or several as a list, all of them nodes of the model."""
        names = [nodes] if isinstance(nodes, str) else list(nodes)
        for name in names:
            if name not in self.graph.nodes:
                raise DbnavError(f"the model has no node '{name}'. {suggestion(str(name), self.graph.nodes)}")
        return names

    def with_marginals(self, nodes: Nodes) -> list[str]:
        """The named nodes, or else all that have marginals, in the graph's order."""
        if nodes is None:
            return self._all_with_marginals
        names = set(self.nodes(nodes))
        for name in sorted(names):
            if not (self.graph.nodes[name].states or self.graph.is_gaussian(name)):
                raise DbnavError(f"node '{name}' is continuous and not a single Gaussian, so it has no marginals")
            if self.graph.nodes[name].weight:
                raise DbnavError(f"node '{name}' has a `weight`, so it has no marginals")
        return [name for name in self.graph.nodes if name in names]

    def _reader(self) -> Reader:
        return Reader(self.graph, self.distributions)

    def _engine(self, planner: Planner, frames: Any, inputs: AnyInputs, settings: Mapping[str, Any]) -> Engine:
        """An engine for the frames. If it finds them impossible, `_check_values` may know a better reason."""
        self.require_numbers()
        reader = self._reader()
        sequences = reader.convert(as_list(frames), inputs)
        reader.check(sequences, self._checked_first)
        return engine_for(planner, sequences, read_options(self.graph, settings))

    def _check_values(self, engine: Engine) -> None:
        self._reader().check(engine.sequences, self._continuous)

    @cached_property
    def _continuous(self) -> list[str]:
        return [name for name, node in self.graph.nodes.items() if node.states is None]

    @cached_property
    def _checked_first(self) -> list[str]:
        """The continuous nodes whose invalid values could go unnoticed."""
        reader = self._reader()
        return [name for name in self._continuous if not reader.shows_invalid_values(name)]

    @cached_property
    def _all_with_marginals(self) -> list[str]:
        return [
            name
            for name, node in self.graph.nodes.items()
            if (node.states and not node.weight) or name in self.graph.hidden
        ]


def is_list(frames: Any) -> TypeGuard[Sequence[Frames]]:
    """Whether the caller gave several sequences, and so expects a list of results."""
    return isinstance(frames, list | tuple)


def as_list(frames: Any) -> Sequence[Frames]:
    return frames if is_list(frames) else [frames]


def checked_seed(seed: int | None) -> int | None:
    if seed is not None:
        check_number("seed", seed, 0, whole=True)
    return seed
