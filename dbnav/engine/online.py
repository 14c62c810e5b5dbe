"""Filtering one frame at a time, in constant memory."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dbnav.engine.evidence import Evidence, Inputs
from dbnav.engine.gaussian.stepper import GaussianStepper
from dbnav.engine.gaussian.unknowns import refuse_gaps
from dbnav.engine.impossible import ImpossibleFrame, naming_culprit
from dbnav.engine.interface import Belief, Engine, Parameters, Shortcut, Stepper
from dbnav.engine.reading import Reader
from dbnav.errors import DbnavError, check_number


class _Advanced(NamedTuple):
    """Where some more frames lead."""

    belief: Belief
    marginals: dict[str, Any]
    recent: dict[str, np.ndarray]


class OnlineFilter:
    """Holds p(frontier | the frames so far). `Model.online` makes one. It can be copied and pickled at any frame."""

    def __init__(self, engine: Engine, parameters: Parameters, inputs: Inputs, nodes: Sequence[str]) -> None:
        """The engine's one sequence says which nodes may have values. The filter reports on `nodes`."""
        self._planner, self._options, self._blank = engine.planner, engine.options, engine.sequences[0]
        self._family, self._parameters, self._inputs, self._nodes = type(engine), parameters, inputs, nodes
        self._belief = Belief()
        self._recent: Mapping[str, np.ndarray] = {}
        """The last few values of the nodes that are continuous parents."""
        self.exact = self._stepper.exact

    @cached_property
    def _stepper(self) -> Stepper:
        return self._family(self._planner, [self._blank], self._options).stepper(self._parameters, self._nodes)

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        return self._stepper.shortcut()

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._planner.graph, self._parameters)

    def __getstate__(self) -> dict[str, Any]:
        """The stepper holds a kernel's memory, so a copy makes its own."""
        return {name: value for name, value in vars(self).items() if name not in ("_stepper", "_shortcut", "_reader")}

    @property
    def frames(self) -> int:
        """How many frames it has taken."""
        return self._belief.frames

    @property
    def log_likelihood(self) -> float:
        """log p(the frames so far)"""
        return self._belief.log_likelihood

    def update(self, frame: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Take one frame, as node -> value, and return each node's probabilities. After an error it is as before."""
        if type(frame) is dict and self._shortcut and (found := self._shortcut(self._belief, frame)):
            self._belief, marginals = found
            return marginals
        if not isinstance(frame, Mapping):
            raise DbnavError("a frame is a dictionary from node names to their values")
        self._belief, marginals, self._recent = self._advance({name: [value] for name, value in frame.items()}, 1)
        return {name: probabilities[0] for name, probabilities in marginals.items()}

    def predict(self, steps: int = 1, given: Mapping[str, Any] | None = None) -> dict[str, np.ndarray]:
        """Each node's (steps, states) probabilities in the frames to come, where the given nodes are `given`."""
        check_number("steps", steps, 1, whole=True)
        return self._advance(given or {}, steps).marginals

    def joint(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The frontier now: each of its variables' label in every reachable state, and those states' probabilities."""
        if not self.frames:
            raise DbnavError("`joint` needs at least one frame")
        return self._stepper.joint(self._belief)

    def _advance(self, frames: Mapping[str, Any], count: int) -> _Advanced:
        """Filter `count` more frames, without changing the filter."""
        graph = self._planner.graph
        new = self._reader.sequence(frames, self._inputs, count)
        if unexpected := sorted(new.values.keys() - self._blank.values.keys()):
            raise DbnavError(
                f"to give evidence on the hidden node '{unexpected[0]}', list it in `labelled` at the start"
            )
        if not graph.covariates:
            return _Advanced(*self._step(new, 0), {})
        # Continuous parents reach back, so the last few frames go in front of the new ones.
        memory = max(node.order for node in graph.nodes.values())
        past = min(memory, self.frames)
        values = {
            name: np.vstack([self._recent.get(name, np.full((past, array.shape[1]), np.nan)), array])
            for name, array in new.values.items()
        }
        together = Evidence(past + count, values, new.inputs)
        if not isinstance(self._stepper, GaussianStepper):
            refuse_gaps(graph, together, past)
        belief, marginals = self._step(together, past)
        first_kept = max(0, past + count - memory)
        return _Advanced(
            belief, marginals, {name: values[name][first_kept:] for name in graph.covariates & values.keys()}
        )

    def _step(self, frames: Evidence, skip: int) -> tuple[Belief, dict[str, Any]]:
        """`Stepper.advance`, with an error that names the value which makes a frame impossible."""
        try:
            return self._stepper.advance(self._belief, frames, skip)
        except ImpossibleFrame as error:
            attempt = partial(self._stepper.advance, self._belief, skip=skip)
            raise naming_culprit(error, self._planner.graph, frames, attempt) from None


def blank_sequence(reader: Reader, inputs: Inputs, labelled: Collection[str] = ()) -> Evidence:
    """A stand-in for frames that are yet to come. It has the observed, given and `labelled` nodes."""
    fed = [name for name, node in reader.graph.nodes.items() if node.observed or node.given or name in labelled]
    return Evidence(1, dict.fromkeys(fed, np.zeros((1, 1))), reader.inputs(inputs))
