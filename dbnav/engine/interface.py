"""What every kind of inference gives. Models, learning and plots use an engine through these methods alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dbnav.compiler.plan import Plan, Request
from dbnav.compiler.planner import Planner
from dbnav.cpds import Categorical, Distribution
from dbnav.engine.evidence import Evidence, complete_nodes, nodes_with_values, renumbered
from dbnav.engine.joints import JOINT, as_joint, with_joint_node
from dbnav.engine.options import Options
from dbnav.engine.results import Marginals, Path
from dbnav.errors import DbnavError
from dbnav.language.expressions import Var

Parameters = Mapping[str, Distribution]
"""One set of numbers for a graph: each distribution by its name."""


def table_named(parameters: Parameters, name: str) -> Categorical:
    """The distribution of this name, which is known to be a table."""
    table = parameters[name]
    assert isinstance(table, Categorical)
    return table


class Counts(NamedTuple):
    """The result of an E step."""

    log_likelihoods: np.ndarray
    """One for each sequence, not weighted."""
    statistics: dict[str, Any]
    """The expected statistics of each distribution that the data reach, in the form that its `update` takes."""
    exact: bool


def add_statistics(sums: dict[Any, Any], key: Any, statistics: Any) -> None:
    """Add to the statistics under a key, or start them."""
    sums[key] = sums[key] + statistics if key in sums else statistics


class Belief(NamedTuple):
    """All that filtering knows after some frames. It is plain data, and nothing changes it."""

    frames: int = 0
    log_likelihood: float = 0.0
    numbers: Any = None
    """The distribution of the frontier, in the engine's own form; None before the first frame."""


Filtered = tuple[Belief, dict[str, Any]]
"""A belief, and each node's filtered marginals in the frames that led to it."""
Shortcut = Callable[[Belief, Mapping[str, Any]], Filtered | None]
"""Filters one frame as the user gives it, or returns None to leave it to `Stepper.advance`."""


class Stepper(ABC):
    """Filters a sequence that arrives a few frames at a time. It remembers nothing: the caller keeps the belief."""

    exact: bool

    @abstractmethod
    def advance(self, belief: Belief, frames: Evidence, skip: int) -> tuple[Belief, dict[str, Any]]:
        """The belief after `frames`, and each node's filtered marginals in them.

        The first `skip` frames are already in the belief. They are there only to serve as parents.
        """

    def shortcut(self) -> Shortcut | None:
        """A quicker way through single frames, if it has one. Its marginals have no axis for time."""
        return None

    def joint(self, belief: Belief) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each frontier variable's label in every state of the frontier, and the probabilities of those states."""
        raise DbnavError("`joint` needs exact inference")


class Engine(ABC):
    """Inference on a fixed list of sequences. The parameters come with each call, so training can reuse one engine.

    Results are lists in the order of the sequences. Every method but `log_likelihoods` raises `ImpossibleEvidence` for
    a sequence of probability zero, and any may raise `TooLarge` before it starts work.
    """

    def __init__(self, planner: Planner, sequences: Sequence[Evidence], options: Options) -> None:
        self.planner, self.sequences, self.options = planner, sequences, options
        self.graph = planner.graph

    def on(self, sequences: Sequence[Evidence]) -> Self:
        """The same kind of engine for other sequences."""
        return type(self)(self.planner, sequences, self.options)

    @cached_property
    def plain_request(self) -> Request:
        """What the sequences ask of the compiler for an exact score."""
        present = nodes_with_values(self.sequences)
        complete = complete_nodes(self.sequences, present.intersection(self.graph.enumerated))
        return Request(present, complete, budget=self.options.budget)

    @abstractmethod
    def plan(self) -> Plan:
        """How the first sequence is scored. Its `arcs` are the work of a frame."""

    @abstractmethod
    def log_likelihoods(self, sets: Sequence[Parameters]) -> np.ndarray:
        """(sequences, sets) log p(frames), which is -inf for an impossible sequence."""

    @abstractmethod
    def filter(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        """p(node at t | frames up to t), for each of the nodes."""

    @abstractmethod
    def smooth(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        """p(node at t | all frames), for each of the nodes."""

    @abstractmethod
    def counts(
        self, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None = None
    ) -> list[Counts]:
        """For each set of parameters, the statistics of the distributions `names`.

        They are summed over the sequences, each multiplied by its weight.
        """

    @abstractmethod
    def best_paths(self, parameters: Parameters) -> list[Path]:
        """The jointly most likely values of the hidden nodes. Missing observations are summed over."""

    @abstractmethod
    def stepper(self, parameters: Parameters, nodes: Sequence[str]) -> Stepper:
        """A filter for frames that have the same nodes and inputs as the first sequence."""

    def sampled_paths(self, parameters: Parameters, seed: int | None) -> list[Path]:
        """One path from each sequence's posterior."""
        raise DbnavError("`sample_paths` needs exact inference")

    def ranked_paths(self, parameters: Parameters, count: int) -> list[list[Path]]:
        """The `count` most likely paths of each sequence, best first, or all if it has fewer."""
        raise DbnavError('the factored frontier finds only one path. For more, use inference "auto" or "sparse"')

    def trusted(self, parameters: Parameters) -> "Engine":
        """An engine for many calls near these parameters, which need not each check their approximation again."""
        return self

    def confirm(self, parameters: Parameters) -> None:  # noqa: B027 (most engines do as they were asked)
        """After training: refuse if the approximations that it chose cannot be trusted for the trained parameters."""

    def without_missing(
        self, parameters: Parameters, sequence: Evidence, indices: dict[str, np.ndarray], log_probability: float
    ) -> tuple[dict[str, np.ndarray], float]:
        """A path of all enumerated nodes and its probability, with missing observations taken out and summed over."""
        if missing := sequence.incomplete(self.graph.observed_parents):
            indices = {name: states for name, states in indices.items() if name not in missing}
            values = {**sequence.values, **{name: states[:, None].astype(float) for name, states in indices.items()}}
            log_probability = float(self.on([replace(sequence, values=values)]).log_likelihoods([parameters])[0, 0])
        return indices, log_probability

    def sequence_counts(self, parameters: Parameters, names: Collection[str]) -> list[Counts]:
        """Each sequence's own statistics."""
        found = []
        for number, sequence in enumerate(self.sequences):
            with renumbered([number]):
                found += self.on([sequence]).counts([parameters], names)
        return found

    def joint(self, parameters: Parameters, variables: Sequence[Var]) -> list[np.ndarray]:
        """The smoothed joint posterior of discrete variables, such as a node and its parents.

        The first axis is time, and each variable has one more. It is 0 in frames whose past is too short for them.
        """
        engine = type(self)(with_joint_node(self.planner, variables), self.sequences, self.options)
        return [as_joint(each[JOINT], self.graph, variables) for each in engine.smooth(parameters, [JOINT])]
