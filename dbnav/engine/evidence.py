"""Sequences as engines take them, and the errors that say which sequence or frame is wrong."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbnav.cpds import Data
from dbnav.cpds.data import frames_with_gaps
from dbnav.engine import symbols
from dbnav.errors import DbnavError
from dbnav.language.graph import Rule

Frames = Mapping[str, Any]
Inputs = Mapping[str, Any]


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


class CompactValues(Mapping[str, np.ndarray]):
    """The values of a long sequence, in which discrete nodes without gaps are `stored` as a byte a frame.

    Such a node is turned into floats only if something asks for those. Looking up tables does not.
    """

    __slots__ = "_floats", "stored"

    def __init__(self, stored: Mapping[str, np.ndarray]) -> None:
        self.stored = stored
        self._floats: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._floats:
            self._floats[name] = self.stored[name].astype(float, copy=False)
        return self._floats[name]

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


@dataclass(slots=True)
class Evidence:
    """One sequence. Each of `values` is (length, dim), with a state's index for a discrete node and NaN for missing."""

    length: int
    values: Mapping[str, np.ndarray]
    inputs: Mapping[str, np.ndarray]

    @property
    def stored(self) -> Mapping[str, np.ndarray]:
        """The `values` as they are kept, which for a discrete node without gaps may be as bytes."""
        return self.values.stored if type(self.values) is CompactValues else self.values

    def at(self, frames: np.ndarray) -> "Evidence":
        """The sequence that is made of these of its frames."""
        stored = {name: own.take(frames, axis=0) for name, own in self.stored.items()}
        return Evidence(len(frames), CompactValues(stored), self.inputs)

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
        return Data(np.where(frames_with_gaps(covariates)[:, None], np.nan, values), covariates)

    def is_complete(self, name: str) -> bool:
        """Whether a node has its whole value in every frame."""
        stored = self.stored.get(name)
        return stored is not None and (stored.dtype != float or not symbols.has_gaps(stored))

    def incomplete(self, names: Iterable[str]) -> list[str]:
        """Those of the nodes that lack a value in some frame."""
        return [name for name in names if not self.is_complete(name)]


def joined_data(sequences: Sequence[Evidence], name: str, rule: Rule, dim: int = 1) -> Data:
    """The `Evidence.data` of several sequences, end to end."""
    if len(sequences) == 1:
        return sequences[0].data(name, rule, dim)
    lengths = np.array([sequence.length for sequence in sequences])
    values = {parent: np.concatenate([each.values[parent] for each in sequences]) for parent, _ in rule.covariates}
    own = [each.values[name] if name in each.values else each.data(name, None, dim).values for each in sequences]
    data = Evidence(int(lengths.sum()), {**values, name: np.concatenate(own)}, {}).data(name, rule)
    for t in range(max([0, *(lag for _, lag in rule.covariates)])):  # These took parents from the sequence before.
        early = (lengths.cumsum() - lengths)[lengths > t] + t
        data.values[early], data.covariates[early] = np.nan, np.nan
    return data


def nodes_with_values(sequences: Sequence[Evidence]) -> frozenset[str]:
    """The nodes that have values in any of the sequences."""
    return frozenset[str]().union(*[sequence.values for sequence in sequences])


def complete_nodes(sequences: Sequence[Evidence], names: Iterable[str]) -> frozenset[str]:
    """Those of the nodes that have a value in every frame of every sequence."""
    return frozenset(name for name in names if all(sequence.is_complete(name) for sequence in sequences))
