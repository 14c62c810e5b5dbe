"""Users' frames and inputs, checked and turned into `Evidence`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise, repeat
from typing import Any

import numpy as np

from dbnav.cpds import Distribution
from dbnav.cpds.data import too_large
from dbnav.engine import symbols
from dbnav.engine.evidence import CompactValues, Evidence, FrameError, Frames, Inputs, SequenceError
from dbnav.errors import DbnavError, suggestion
from dbnav.language.graph import Graph, Node
from dbnav.language.states import States

MAX_INPUT_LENGTH = 5_000
COMPACT_FRAMES, COMPACT_PIECE_FRAMES = 20_000, 100
"""It pays to keep states as bytes from so many frames on, if an average sequence has at least so many of them."""
BLOCK_NUMBERS = 1 << 15
"""Values are checked in blocks of about this size: enough to hide Python's overhead, few enough for the cache."""


class Reader:
    """Reads the sequences of one call. Arrays that already have the right form are used as they are, without a copy."""

    def __init__(self, graph: Graph, distributions: Mapping[str, Distribution], given_only: bool = False) -> None:
        """Sampling is `given_only`: it makes the other continuous parents itself."""
        self.graph, self.distributions = graph, distributions
        self.required = [name for name in graph.required if graph.nodes[name].given or not given_only]
        self._frame_shapes: dict[str, tuple[int, ...]] = {}
        """For each continuous node that has been read, the shape that all its frames must have."""
        self._checks: dict[str, list[Callable[[np.ndarray], tuple[np.ndarray, str]]]] = {}

    def read(self, sequences: Sequence[Frames], inputs: Inputs | Sequence[Inputs] | None) -> list[Evidence]:
        """The sequences, converted and checked."""
        found = self.convert(sequences, inputs)
        self.check(found, self._frame_shapes)
        return found

    def sequence(self, frames: Frames, given: Inputs, length: int = 0) -> Evidence:
        """One sequence, converted and checked. If the `length` is known, `frames` must have it, and may be empty."""
        found = self._convert(frames, given, length)
        self._check(found, self._frame_shapes)
        return found

    def convert(self, sequences: Sequence[Frames], inputs: Inputs | Sequence[Inputs] | None) -> list[Evidence]:
        """The sequences as arrays. Their continuous values have not been looked at."""
        each = [inputs or {}] * len(sequences) if inputs is None or isinstance(inputs, Mapping) else inputs
        if not isinstance(each, Sequence) or len(each) != len(sequences):
            raise DbnavError(f"`inputs` must be one dictionary, or a list of {len(sequences)}: one for each sequence")
        if len(sequences) > 1 and not inputs and (alike := self._convert_alike(sequences)):
            return alike
        found: list[Evidence] = []
        try:
            for frames, own in zip(sequences, each, strict=True):
                # Structure search trains many models on what it has read once.
                found.append(frames if isinstance(frames, Evidence) else self._convert(frames, own, 0))
        except DbnavError as error:
            raise SequenceError(len(found), str(error), getattr(error, "frame", None)) from None
        return found

    def check(self, sequences: Sequence[Evidence], names: Collection[str]) -> None:
        """Raise an error for the first value that one of these continuous nodes cannot have."""
        if all(self._are_valid(name, sequences) for name in names):
            return
        for number, sequence in enumerate(sequences):
            try:
                self._check(sequence, names)
            except FrameError as error:
                raise SequenceError(number, str(error), error.frame) from None

    def shows_invalid_values(self, name: str) -> bool:
        """Whether an invalid value of a continuous node is sure to make its sequence's likelihood absurdly low.

        Such a node need only be checked once that has happened. docs/architecture.md says how much time that saves.
        """
        if self.graph.nodes[name].weight or name in self.graph.with_children:
            return False
        if name in self.graph.integrated:
            return True
        users = self._distributions_of(name)
        return bool(users) and all(user.rules_out_invalid for user in users)

    def dim_of(self, name: str) -> int | None:
        """The number of values in a node's frame, if the model says."""
        return next((user.dim for user in self._distributions_of(name) if user.dim), self.graph.nodes[name].dim)

    def first_invalid(self, name: str, values: np.ndarray) -> FrameError | None:
        """The error for the first of a continuous node's values that it cannot have, if there is one."""
        if name not in self._checks:
            users = self._distributions_of(name)
            self._checks[name] = list({type(user): user.invalid for user in users}.values()) or [too_large]
        for invalid in self._checks[name]:
            wrong, expected = invalid(values)
            if np.count_nonzero(wrong):
                frame = wrong.any(axis=1).argmax()
                return FrameError(f"frame {frame} of '{name}' has {values[wrong][0]:g}; expected {expected}", frame)
        return None

    def inputs(self, given: Inputs) -> dict[str, np.ndarray]:
        """Each input's values as a vector of numbers."""
        if not isinstance(given, Mapping):
            raise DbnavError("inputs must be a dictionary from each input's name to its value")
        if unknown := [str(name) for name in given if name not in self.graph.inputs]:
            raise DbnavError(f"the model has no input '{unknown[0]}'. {suggestion(unknown[0], self.graph.inputs)}")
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

    def _convert_alike(self, sequences: Sequence[Frames]) -> list[Evidence] | None:
        """Many sequences at once, node by node, if all have the same nodes as arrays of one type and nothing is wrong.

        Otherwise it returns None, and leaves them to be read one by one.
        """
        graph = self.graph
        if self.required or graph.inputs or graph.static or set(map(type, sequences)) != {dict}:
            return None
        names, columns = list(sequences[0]), []
        if set(map(len, sequences)) != {len(names)} or graph.covariates.difference(graph.hidden_gaussians, names):
            return None
        try:
            for name in names:
                columns.append(self._column(name, [frames[name] for frames in sequences]))
        except (DbnavError, KeyError, ValueError):
            return None
        lengths = list(map(len, columns[0])) if columns else [0]
        if 0 in lengths or any(list(map(len, column)) != lengths for column in columns[1:]):
            return None
        values: list[Any] = [{} for _ in lengths]
        for name, column in zip(names, columns, strict=True):
            for own, array in zip(values, column, strict=True):
                own[name] = array
        if any(column[0].dtype != float for column in columns):
            values = list(map(CompactValues, values))
        return list(map(Evidence, lengths, values, repeat({})))

    def _column(self, name: str, arrays: list[Any]) -> list[np.ndarray]:
        """One node's values in each sequence. It is a ValueError if they are not all arrays of one kind."""
        if set(map(type, arrays)) != {np.ndarray} or len({each.dtype for each in arrays}) > 1:
            raise ValueError("the arrays differ")
        if self.graph.nodes[name].states is not None:
            joined = self._values(name, np.concatenate(arrays), {})
            if len(joined) < COMPACT_PIECE_FRAMES * len(arrays):
                joined = joined.astype(float, copy=False)
            return [joined[start:end] for start, end in pairwise([0, *accumulate(map(len, arrays))])]
        self._values(name, arrays[0], {})  # The others must be like it.
        if len({each.shape[1:] if each.ndim else 0 for each in arrays}) > 1 or arrays[0].dtype.kind not in "fiu":
            raise ValueError("the frames differ")
        arrays = list(map(np.ascontiguousarray, arrays, repeat(float)))
        return [each[:, None] for each in arrays] if arrays[0].ndim == 1 else arrays

    def _convert(self, frames: Frames, given: Inputs, length: int) -> Evidence:
        """One sequence as arrays of one length. A `length` of 0 leaves that to the frames."""
        if not hasattr(frames, "items"):
            raise DbnavError(f"expected a dictionary from node names to their frames, not a {type(frames).__name__}")
        inputs = self.inputs(given) if given or self.graph.inputs else {}
        values, static, lengths = {}, {}, {}
        for name, each in frames.items():
            if each is not None and name in self.graph.static:
                static[name], count = self._static(name, each, inputs)
                if count > 1:
                    lengths[name] = count
            elif each is not None:
                values[name] = array = self._values(name, each, inputs)
                lengths[name] = len(array)
        distinct = set(lengths.values())
        if len(distinct) > 1:
            raise DbnavError(
                "the nodes differ in length: " + ", ".join(f"'{n}' has {count}" for n, count in lengths.items())
            )
        if length and distinct - {length}:
            raise DbnavError(f"{length} frames are needed, not {max(distinct)}")
        if not (length := distinct.pop() if distinct else length):
            raise DbnavError("it has no frames")
        values |= {name: np.tile(value, (length, 1)) for name, value in static.items()}
        for name in self.required:
            if name not in values or np.isnan(values[name]).any():
                frame = np.isnan(values[name]).any(axis=1).argmax() if name in values else 0
                raise FrameError(
                    f"frame {frame} has no value for '{name}', on which other nodes are conditioned", frame
                )
        for name in self.graph.covariates:
            if name not in values and name not in self.graph.hidden_gaussians:
                values[name] = np.full((length, self.graph.nodes[name].dim or 1), np.nan)
        return Evidence(length, CompactValues(values) if length >= COMPACT_FRAMES else values, inputs)

    def _values(self, name: str, given: Any, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """One node's frames, as `Evidence.stored` has them."""
        if name not in self.graph.nodes:
            raise DbnavError(f"the model has no node '{name}'. {suggestion(str(name), self.graph.nodes)}")
        if type(given) not in (np.ndarray, list) and isinstance(given, np.ma.MaskedArray):  # `np.ma` is slow to load
            given = np.where(np.ma.getmaskarray(given), np.array(None), given.data)
        states = self.graph.nodes[name].states
        if states is None:
            return self._continuous(self.graph.nodes[name], given)
        return _discrete(name, given, States(range(len(inputs[states.length_of]))) if states.length_of else states)

    def _static(self, name: str, given: Any, inputs: Mapping[str, np.ndarray]) -> tuple[np.ndarray, int]:
        """A static node's one value, and the number of frames in which it was given: one, or all of them."""
        node = self.graph.nodes[name]
        shape = np.array(given, dtype=object).shape
        is_one_value = not shape or (node.states is None and shape == (node.dim,))
        values = self._values(name, [given] if is_one_value else given, inputs)
        values = values.astype(float, copy=False)
        value = np.fmax.reduce(values, axis=0, initial=np.nan)
        if (values < value).any():
            frame = (values != values[np.isfinite(values).argmax(axis=0), np.arange(len(value))]) & np.isfinite(values)
            first = frame.any(axis=1).argmax()
            raise FrameError(f"'{name}' is static, but its value changes at frame {first}", first)
        return value, len(values)

    def _continuous(self, node: Node, given: Any) -> np.ndarray:
        """(frames, dim) numbers. If nothing says what `dim` is, the first sequence decides."""
        if node.name in self._frame_shapes:
            dim: int | None = self._frame_shapes[node.name][0]
        else:
            dim = self.dim_of(node.name)
        try:
            if isinstance(given, list | tuple) and any(frame is None for frame in given):
                shape = next((np.shape(frame) for frame in given if frame is not None), (dim or 1,))
                given = [np.full(shape, np.nan) if frame is None else frame for frame in given]
            if np.iscomplexobj(given):
                raise TypeError("they are complex")
            values = np.asarray(given, dtype=float, order="C")
        except (TypeError, ValueError, OverflowError) as error:
            raise DbnavError(f"'{node.name}' needs numbers, the same count in every frame: {error}") from None
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or (len(values) and values.shape[1] != (dim or values.shape[1] or 1)):
            raise DbnavError(f"'{node.name}' has shape {np.shape(given)}, but needs (frames, {dim or 'dim'})")
        self._frame_shapes[node.name] = values.shape[1:]
        return values

    def _are_valid(self, name: str, sequences: Sequence[Evidence]) -> bool:
        arrays = [sequence.values[name] for sequence in sequences if name in sequence.values]
        return all(self.first_invalid(name, block) is None for block in _blocks(arrays))

    def _check(self, sequence: Evidence, names: Collection[str]) -> None:
        for name in names:
            if name in sequence.values and (error := self.first_invalid(name, sequence.values[name])):
                raise error

    def _distributions_of(self, name: str) -> list[Distribution]:
        return [self.distributions[rule.parameter] for rule in self.graph.nodes[name].all_rules if rule.parameter]


def _blocks(arrays: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """All the arrays' rows, in any order: the small arrays joined, and the large ones cut."""
    small, size = [], 0
    for array in arrays:
        if array.size >= BLOCK_NUMBERS:
            rows = max(1, BLOCK_NUMBERS // array.shape[1])
            yield from (array[first : first + rows] for first in range(0, len(array), rows))
            continue
        small.append(array)
        size += array.size
        if size >= BLOCK_NUMBERS:
            yield np.concatenate(small)
            small, size = [], 0
    if small:
        yield np.concatenate(small)


def _discrete(name: str, given: Any, states: States) -> np.ndarray:
    """(frames, 1) state indices for a node's labels, with NaN for a missing one."""
    try:
        labels = np.asarray(given)
    except ValueError:
        labels = np.empty((0, 0))
    if labels.ndim not in (1, 2) or labels.shape[1:] not in ((), (1,)):
        raise DbnavError(f"'{name}' is discrete, so it needs a list with one state for each frame")
    if states.are_indices and (values := _as_indices(labels.reshape(-1), states)) is not None:
        return values
    if labels.dtype.kind == "U" and labels is given and (values := _of_names(labels.ravel(), states)) is not None:
        return values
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


def _as_indices(labels: np.ndarray, states: States) -> np.ndarray | None:
    """The values for labels that are all their own state's index, which takes one pass to see; or else None."""
    if labels.dtype.kind in "iu" or (labels.dtype == bool and states.names is None):
        if len(labels) >= COMPACT_FRAMES and len(states) <= 256:
            return symbols.as_bytes(labels.astype(np.int64, order="C", copy=False), len(states))
        return symbols.as_values(labels.astype(np.int64, copy=False), len(states))
    if labels.dtype.kind == "f" and symbols.are_states(numbers := labels.astype(float), len(states)):
        return numbers[:, None]
    return None


def _of_names(labels: np.ndarray, states: States) -> np.ndarray | None:
    """The values for an array of text in which every label is a state's name, or else None."""
    if not states.names or len(states) > len(labels):
        return None
    names, order = states.labels, states.labels.argsort()
    indices = order.take(names.searchsorted(labels, sorter=order), mode="clip")
    return indices.astype(float)[:, None] if (names[indices] == labels).all() else None


def _is_missing(label: Any) -> bool:
    return not isinstance(label, str) and str(label) in ("None", "nan", "<NA>")


def _no_state(label: Any, states: States) -> str:
    hint = suggestion(label, states.names) if isinstance(label, str) and states.names else f"The states are {states}."
    return f"has '{label}', which is no state. {hint}"
