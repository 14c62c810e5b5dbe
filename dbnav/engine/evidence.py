"""Users' frames and inputs, checked and turned into arrays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbnav.cpds import Data, Distribution
from dbnav.cpds.distribution import too_large
from dbnav.errors import DbnavError, suggestion
from dbnav.language.graph import Graph, Node, Rule
from dbnav.language.states import States

Frames = Mapping[str, Any]
Inputs = Mapping[str, Any]
MAX_INPUT_LENGTH = 5_000


class FrameError(DbnavError):
    """Something is wrong with one frame."""

    def __init__(self, cause: str, frame: int | np.integer) -> None:
        super().__init__(cause, frame)
        self.frame = int(frame)

    def __str__(self) -> str:
        return str(self.args[0])


class SequenceError(DbnavError):
    """Something is wrong with one sequence of a call. With its position, and the `frame` if one is to blame, callers
    can name the file and the line."""

    def __init__(self, sequence: int, cause: str, frame: int | None = None) -> None:
        super().__init__(sequence, cause, frame)
        self.sequence, self.cause, self.frame = sequence, cause, frame

    def __str__(self) -> str:
        return f"sequence {self.sequence}: {self.cause}"


@contextmanager
def renumbered(positions: Sequence[int]) -> Iterator[None]:
    """For work on some of a call's sequences: errors get the sequence's position in the whole call."""
    try:
        yield
    except SequenceError as error:
        raise type(error)(positions[error.sequence], error.cause, error.frame) from None


@dataclass(slots=True)
class Evidence:
    """One sequence. Each of `values` is (length, dim), with a state's index for a discrete node and NaN for missing."""

    length: int
    values: Mapping[str, np.ndarray]
    inputs: Mapping[str, np.ndarray]

    def data(self, name: str, rule: Rule | None, dim: int = 1, frames: slice | None = None) -> Data:
        """What a rule's distribution sees. A frame counts as missing if it lacks a continuous parent."""
        start, stop = (frames.start, frames.stop) if frames else (0, self.length)
        values = self.values[name][start:stop] if name in self.values else np.full((stop - start, dim), np.nan)
        if rule is None or not rule.covariates:
            return Data(values, values[:, :0])
        parts = []
        for parent, lag in rule.covariates:
            known = self.values[parent][max(0, start - lag) : max(0, stop - lag)]
            parts.append(np.vstack([np.full((len(values) - len(known), known.shape[1]), np.nan), known]))
        covariates = np.hstack(parts)
        return Data(np.where(np.isnan(covariates).any(axis=1, keepdims=True), np.nan, values), covariates)


class Reader:
    """Reads the sequences of one call."""

    def __init__(
        self,
        graph: Graph,
        distributions: Mapping[str, Distribution],
        copy: bool = False,
        given_only: bool = False,
        hasty: bool = False,
    ) -> None:
        """With `copy`, the result stays as it is even if the caller's arrays change later. Sampling is `given_only`.

        A `hasty` reader does not search for those invalid values that the likelihood will give away.
        """
        self.required = [name for name in graph.required if graph.nodes[name].given or not given_only]
        self.graph, self.distributions, self.copy, self.hasty = graph, distributions, copy, hasty
        self.expected: dict[str, tuple[int | None, list[Distribution]]] = {}
        self.trusted: dict[str, tuple[int, ...]] = {}
        """The nodes whose values need no search, each with the shape of a frame."""

    def read(self, sequences: Sequence[Frames], inputs: Inputs | Sequence[Inputs] | None) -> list[Evidence]:
        each = [inputs or {}] * len(sequences) if inputs is None or isinstance(inputs, Mapping) else inputs
        if not isinstance(each, Sequence) or len(each) != len(sequences):
            raise DbnavError(f"`inputs` must be one dictionary, or a list of {len(sequences)}: one for each sequence")
        found = []
        for number, (frames, own) in enumerate(zip(sequences, each, strict=True)):
            try:
                found.append(self.sequence(frames, own))
            except DbnavError as error:
                raise SequenceError(number, str(error), getattr(error, "frame", None)) from None
        return found

    def inputs(self, given: Inputs) -> dict[str, np.ndarray]:
        """Each input's values as a vector of numbers."""
        if not isinstance(given, Mapping):
            raise DbnavError("inputs must be a dictionary from each input's name to its value")
        for name in given.keys() - self.graph.inputs.keys():
            raise DbnavError(f"the model has no input '{name}'. {suggestion(str(name), self.graph.inputs)}")
        found = {}
        for name, declared in self.graph.inputs.items():
            if name not in given:
                raise DbnavError(f"the model needs the input '{name}', as in inputs={{'{name}': ...}}")
            value = given[name]
            labels = value.split() if declared.is_list and isinstance(value, str) else np.array(value, object, ndmin=1)
            if len(labels) > MAX_INPUT_LENGTH:
                raise DbnavError(f"input '{name}' has {len(labels):,} values; the limit is {MAX_INPUT_LENGTH:,}")
            indices = [declared.states.index_of(label) for label in labels]
            if -1 in indices:
                raise DbnavError(f"input '{name}' " + _no_state(labels[indices.index(-1)], declared.states))
            if len(indices) != 1 and not (declared.is_list and indices):
                raise DbnavError(f"input '{name}' has {len(indices)} values")
            found[name] = declared.states.numbers[indices]
        return found

    def sequence(self, frames: Frames, given: Inputs, length: int = 0) -> Evidence:
        """If the `length` is known, `frames` must have it, and may be empty."""
        if not hasattr(frames, "items"):
            raise DbnavError(f"expected a dictionary from node names to their frames, not a {type(frames).__name__}")
        inputs = self.inputs(given) if given or self.graph.inputs else {}
        values, lengths = {}, set()
        for name, each in frames.items():
            if each is not None:
                values[name] = array = self.values(name, each, inputs)
                lengths.add(len(array))
        if len(lengths) > 1:
            raise DbnavError(
                "the nodes differ in length: " + ", ".join(f"'{n}' has {len(v)}" for n, v in values.items())
            )
        if length and lengths - {length}:
            raise DbnavError(f"{length} frames are needed, not {max(lengths)}")
        if not (length := lengths.pop() if lengths else length):
            raise DbnavError("it has no frames")
        for name in self.required:
            if name not in values or np.isnan(values[name]).any():
                frame = np.isnan(values[name]).any(axis=1).argmax() if name in values else 0
                raise FrameError(
                    f"frame {frame} has no value for '{name}', on which other nodes are conditioned", frame
                )
        for name in self.graph.covariates:
            if name not in values:
                values[name] = np.full((length, self.graph.nodes[name].dim or 1), np.nan)
        return Evidence(length, values, inputs)

    def values(self, name: str, given: Any, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        if type(given) is np.ndarray and given.dtype == float and given.shape[1:] == self.trusted.get(name):
            return given.copy() if self.copy else np.ascontiguousarray(given)
        if name not in self.graph.nodes:
            raise DbnavError(f"the model has no node '{name}'. {suggestion(str(name), self.graph.nodes)}")
        if isinstance(given, np.ma.MaskedArray):
            given = np.where(np.ma.getmaskarray(given), np.array(None), given.data)
        states = self.graph.nodes[name].states
        if states is None:
            return self.continuous(self.graph.nodes[name], given)
        return _discrete(name, given, States(range(len(inputs[states.length_of]))) if states.length_of else states)

    def continuous(self, node: Node, given: Any) -> np.ndarray:
        if node.name not in self.expected:
            users = [self.distributions[rule.parameter] for rule in node.all_rules if rule.parameter]
            self.expected[node.name] = next(filter(None, (user.dim for user in users)), node.dim), users
        dim, users = self.expected[node.name]
        try:
            if isinstance(given, list | tuple) and any(frame is None for frame in given):
                shape = next((np.shape(frame) for frame in given if frame is not None), (dim or 1,))
                given = [np.full(shape, np.nan) if frame is None else frame for frame in given]
            values = np.array(given, dtype=float, copy=self.copy or None, order="C")
        except (TypeError, ValueError) as error:
            raise DbnavError(f"'{node.name}' needs numbers, the same count in every frame: {error}") from None
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or (len(values) and values.shape[1] != (dim or values.shape[1] or 1)):
            raise DbnavError(f"'{node.name}' has shape {np.shape(given)}, but needs (frames, {dim or 'dim'})")
        self.expected[node.name] = values.shape[1], users
        searched = node.weight or node.name in self.graph.with_children or not users
        if self.hasty and not searched and all(user.rules_out_invalid for user in users):
            self.trusted[node.name] = values.shape[1:]
            return values
        wrong, expected = users[0].invalid(values) if users else too_large(values)
        if np.count_nonzero(wrong):
            frame = wrong.any(axis=1).argmax()
            raise FrameError(f"frame {frame} of '{node.name}' has {values[wrong][0]:g}; expected {expected}", frame)
        return values


def _discrete(name: str, given: Any, states: States) -> np.ndarray:
    try:
        labels = np.asarray(given)
    except ValueError:
        labels = np.empty((0, 0))
    if labels.ndim not in (1, 2) or labels.shape[1:] not in ((), (1,)):
        raise DbnavError(f"'{name}' is discrete, so it needs a list with one state for each frame")
    if labels.dtype.kind in "iuf" and states.takes_numbers:
        labels = labels.ravel()
        indices = np.where(np.isnan(labels), np.nan, states.index_of_numbers(labels.astype(float)))
    else:
        labels = np.array(given, dtype=object).ravel()
        try:
            known = {label: np.nan if _is_missing(label) else states.index_of(label) for label in set(labels)}
        except TypeError:
            raise DbnavError(f"'{name}' is discrete, so it needs a name or a number for each frame") from None
        indices = np.fromiter(map(known.__getitem__, labels), float, len(labels))
    if (indices < 0).any():
        frame = (indices < 0).argmax()
        raise FrameError(f"frame {frame} of '{name}' " + _no_state(labels[frame], states), frame)
    return indices[:, None]


def _is_missing(label: Any) -> bool:
    return not isinstance(label, str) and str(label) in ("None", "nan", "<NA>")


def _no_state(label: Any, states: States) -> str:
    hint = suggestion(label, states.names) if isinstance(label, str) and states.names else f"The states are {states}."
    return f"has '{label}', which is no state. {hint}"
