"""Sequences end to end, in the form that the kernels take."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dbnav import simd
from dbnav.cpds import Data
from dbnav.engine.evidence import Evidence, nodes_with_values
from dbnav.engine.gaussian.arcs import MOST_CELLS, Arcs, Variables, distinct_rows, too_large
from dbnav.engine.gaussian.layout import GIVEN, Layout
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule

BATCH_CELLS = 1 << 18
"""A batch has at most this many frames times arcs, unless it is a single sequence."""
KEPT_ARCS = 16


class Task(NamedTuple):
    """All that decides a `Scheme`, beside the graph and the lengths of the inputs."""

    unknown: frozenset[str]
    """The continuous nodes that are integrated out."""
    free: frozenset[str]
    """The discrete nodes that are summed over."""
    dims: tuple[tuple[str, int], ...]
    wanted: tuple[Var, ...] = ()
    """Variables of earlier frames that a frame must still know."""


class Scheme:
    """The continuous and the discrete variables of a task. It depends on no data and no parameters."""

    def __init__(self, graph: Graph, task: Task) -> None:
        self.graph, self.task = graph, task
        self.layout = Layout(graph, dict(task.dims), task.unknown, task.wanted)
        self.variables = Variables(graph, task.free, self.layout.nodes, task.wanted)
        self._arcs: dict[tuple[bytes, ...], Arcs] = {}

    @property
    def work(self) -> int:
        """The size of a frame's matrices, over all its arcs."""
        return self.variables.combinations * max(1, self.layout.states + self.layout.size) ** 2

    def arcs(self, contexts: np.ndarray, inputs: Mapping[str, np.ndarray]) -> Arcs:
        key = contexts.tobytes(), *(values.tobytes() for values in inputs.values())
        if (found := self._arcs.get(key)) is None:
            found = Arcs(self.variables, contexts, inputs, self.layout.nodes)
            if found.allowed.size <= BATCH_CELLS:
                self._arcs = dict(list(self._arcs.items())[-KEPT_ARCS:]) | {key: found}
        return found


class Batch:
    """Sequences that have the same inputs. `members` are their positions in the call."""

    def __init__(
        self, scheme: Scheme, sequences: Sequence[Evidence], members: Sequence[int], skip: int = 0, before: int = 0
    ) -> None:
        """For the online filter: the first `skip` frames serve only as parents, and `before` have been taken."""
        self.graph, self.layout, self.variables = scheme.graph, scheme.layout, scheme.variables
        self.sequences, self.members, self.skip, self.before = sequences, members, skip, before
        self.lengths = np.array([sequence.length - skip for sequence in sequences])
        self.bounds = np.concatenate([[0], self.lengths.cumsum()]).astype(np.intp)
        self.frames = int(self.bounds[-1])
        self._columns: dict[str, np.ndarray] = {}
        self._given = nodes_with_values(sequences)
        distinct, self.contexts = self._contexts()
        self.arcs = scheme.arcs(distinct, sequences[0].inputs)
        if self.frames * self.arcs.size > MOST_CELLS:
            raise too_large(self.graph, f"{self.arcs.size:,} arcs in each of {self.frames:,} frames", MOST_CELLS)
        self.observed = [name for name in self.layout.nodes if name in self._given]
        """The system's nodes that have values. `values` has theirs, and `places` says where in a frame those lie."""
        parts = [self.column(Var(name)) for name in self.observed]
        self.values = parts[0] if len(parts) == 1 else np.hstack([np.empty((self.frames, 0)), *parts])
        every = range(self.layout.size)
        self.places = np.array([k for name in self.observed for k in every[self.layout.values[name]]], dtype=np.intp)
        positions = np.full(self.layout.size + 1, -1)
        positions[self.places] = range(len(self.places))
        self.copies = positions[self.layout.copies]
        self.known = self._known()

    def _known(self) -> np.ndarray:
        """(frames, known numbers), as the layout orders them."""
        if not self.layout.known:
            return np.broadcast_to(1.0, (self.frames, 1))
        known = np.ones((self.frames, self.layout.knowns))
        for var, place in self.layout.known.items():
            known[:, place] = _or_zero(self.column(Var(var.name) if var.lag == GIVEN else var))
        return known

    def _contexts(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct contexts as rows, and each frame's number among them."""
        first = min(self.before, self.variables.order)
        last = min(self.before + self.lengths.max() - 1, self.variables.order)
        steps = np.full(self.frames, last - first)
        for step in range(last - first):
            steps[self.bounds[:-1][self.lengths > step] + step] = step
        if not self.variables.known:
            return np.arange(first, last + 1)[:, None], steps
        columns = [first + steps, *map(self.states, self.variables.known)]
        examples, numbers = distinct_rows(columns, self.frames)
        return np.array([column[examples] for column in columns]).T, numbers

    def has(self, name: str) -> bool:
        """Whether the node has any value."""
        return name in self._given and not np.isnan(self.column(Var(name))).all()

    def column(self, var: Var) -> np.ndarray:
        """A variable's (frames, dim) values. Those from before the start of a sequence are of no use."""
        if var.name not in self._columns:
            name, dim = var.name, self.layout.dims.get(var.name, 1)
            parts = [
                own if (own := each.values.get(name)) is not None else np.full((each.length, dim), np.nan)
                for each in self.sequences
            ]
            self._columns[name] = np.concatenate(parts)
        whole = self._columns[var.name]
        return (np.roll(whole, var.lag, axis=0) if var.lag else whole)[self.skip :]

    def states(self, var: Var) -> np.ndarray:
        """A known variable's state in each frame."""
        return _or_zero(self.column(var)[:, 0]).astype(np.intp)

    def data(self, name: str, rule: Rule, state: int | None = None) -> Data:
        """What a rule's distribution sees, or would see if the node were always in this state."""
        values = self.column(Var(name)) if state is None else np.full((self.frames, 1), float(state))
        covariates = np.hstack([values[:, :0], *map(self.column, rule.covariates)])
        return Data(np.where(np.isnan(covariates).any(axis=1, keepdims=True), np.nan, values), covariates)

    def split(self, array: np.ndarray) -> list[np.ndarray]:
        """Each sequence's part of an array over frames."""
        edges = self.bounds.tolist()
        return [array[start:stop] for start, stop in pairwise(edges)]

    @cached_property
    def kinds(self) -> np.ndarray:
        """For a single arc: a number for each frame's system and pattern of missing values."""
        missing = np.isnan(self.values)
        if not missing.any():
            return self.systems
        return distinct_rows([self.systems, *np.packbits(missing, axis=1).T], self.frames)[1]

    @cached_property
    def covariance_work(self) -> tuple[int, int]:
        """For a single arc: how many frames have covariances of their own, and how often their kind changes once the
        `initial` rules are past. Twins share their leader's."""
        return simd.kernel("kalman").covariance_work(self.bounds, self.kinds, self.variables.order)

    @cached_property
    def systems(self) -> np.ndarray:
        """For a single arc: each frame's system."""
        return self.arcs.systems[:, 0].take(self.contexts)

    @cached_property
    def absences(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A number for each frame's set of absent leaves, and for each leaf whether it is present in each set."""
        absent = {
            name: np.isnan(self.column(Var(name))).all(axis=1)
            for name in self.layout.nodes
            if name not in self.layout.unknown
        }
        examples, numbers = distinct_rows(list(absent.values()), self.frames)
        return numbers, {name: ~own[examples] for name, own in absent.items()}


def groups(sequences: Sequence[Evidence]) -> Collection[list[int]]:
    """The positions of the sequences that have the same inputs."""
    if sequences and not sequences[0].inputs:
        return [list(range(len(sequences)))]
    found: dict[tuple[bytes, ...], list[int]] = {}
    for number, sequence in enumerate(sequences):
        found.setdefault(tuple(values.tobytes() for values in sequence.inputs.values()), []).append(number)
    return found.values()


def make_batches(scheme: Scheme, sequences: Sequence[Evidence], members: Sequence[int]) -> Iterator[Batch]:
    """One group's sequences, cut by their lengths alone."""
    own = [sequences[number] for number in members]
    edges = list(accumulate([each.length for each in own], initial=0))
    most_frames, start = BATCH_CELLS // scheme.variables.combinations, 0
    while start < len(own):
        stop = max(start + 1, bisect_right(edges, edges[start] + most_frames) - 1)
        yield Batch(scheme, own[start:stop], members[start:stop])
        start = stop


def _or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)
