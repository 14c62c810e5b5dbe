"""The discrete side of a frame: its arcs, and the rule and row that each node has on each of them.

An *arc* is one combination of the unknown discrete variables that a frame reads or sets. The known ones, and the
frame's number for as long as `initial` rules apply, make up the frame's *context*.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dbnav.compiler.plan import TooLarge
from dbnav.engine.gaussian.layout import Use
from dbnav.language.assignment import Assignment, Case
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule, unique

MOST_COMBINATIONS = 1 << 20
MOST_CELLS = 1 << 27
"""Of an array with a number for each arc in each frame or context."""


class Variables:
    """The discrete variables of a frame. The nodes `free` are summed over, and the other parents are known."""

    def __init__(self, graph: Graph, free: Collection[str], gaussians: Collection[str], wanted: Sequence[Var]) -> None:
        """The frontier also holds what picks the rows of the `gaussians`, so that those are merged a frame later."""
        self.graph, self.free = graph, free
        ending = graph.until.reads if graph.until else ()
        read = unique(*(node.parents for node in graph.nodes.values()), wanted, ending, (v.earlier(1) for v in ending))
        self.known = [var for var in read if graph.nodes[var.name].states and var.name not in free]
        switches = {var.name for name in gaussians for var in graph.nodes[name].parents if var.name in free}
        self.switches = [name for name in graph.nodes if name in switches]
        """The free nodes that choose among Gaussians."""
        depths = {name: int(name in switches) for name in graph.nodes if name in free}
        for name, lag in read:
            if name in free:
                depths[name] = max(depths[name], lag)
        self.frontier = [Var(name, lag) for name, depth in depths.items() for lag in range(depth)]
        self.all = [Var(name, lag) for name, depth in depths.items() for lag in range(depth + 1)]
        self.order = max(int(bool(graph.until)), *(node.order for node in graph.nodes.values()))
        self.states, self.combinations = math.prod(self.shape(self.frontier)), math.prod(self.shape(self.all))
        if self.combinations > MOST_COMBINATIONS:
            raise too_large(graph, f"{self.combinations:,} combinations of discrete states", MOST_COMBINATIONS)

    @cached_property
    def groups(self) -> np.ndarray:
        """For each state of the frontier, a number that it shares with those that differ only in earlier frames."""
        present = [column for var, column in self.combined(self.frontier).items() if var.lag == 0]
        return distinct_rows(present, self.states)[1]

    def shape(self, variables: Sequence[Var]) -> list[int]:
        return [len(self.graph.states(var.name)) for var in variables]

    def combined(self, variables: Sequence[Var]) -> dict[Var, np.ndarray]:
        """Each variable's state in every combination of them."""
        shape = self.shape(variables)
        return dict(zip(variables, np.indices(shape).reshape(len(shape), math.prod(shape)), strict=True))


class Picked(NamedTuple):
    """The choices of a node in which one rule applies."""

    rule: Rule
    choices: slice
    rows: np.ndarray
    """The distribution's row in each; 0 for an `equals` rule."""
    states: np.ndarray
    """The state that `equals` gives, or else the node's own if it is free."""


class Choices(NamedTuple):
    """The distinct ways in which one node gets its value."""

    numbers: np.ndarray
    """(contexts, arcs): which of them applies."""
    picked: list[Picked]

    @property
    def size(self) -> int:
        return self.picked[-1].choices.stop


class Arcs:
    """The arcs that the rules allow in some contexts. Each context is a frame number and the known variables."""

    def __init__(
        self, variables: Variables, contexts: np.ndarray, inputs: Mapping[str, np.ndarray], gaussians: Sequence[str]
    ) -> None:
        graph, count = variables.graph, variables.combinations
        if len(contexts) * count > MOST_CELLS:
            raise too_large(graph, f"{len(contexts) * count:,} combinations of known and unknown states", MOST_CELLS)
        self.graph, self.variables = graph, variables
        self.inputs = {name: values[None] for name, values in inputs.items()}
        columns = variables.combined(variables.all)
        cells = {var: np.tile(column, len(contexts)) for var, column in columns.items()}
        cells |= {var: column.repeat(count) for var, column in zip(variables.known, contexts.T[1:], strict=True)}
        everything, frames = Assignment(graph, cells, self.inputs), contexts[:, 0].repeat(count)
        allowed = np.ones(len(frames), dtype=bool)
        if graph.until:
            allowed &= (frames == 0) | ~replace(everything, lag=1).holds("", graph.until, False)
        found = {
            name: self._choices(everything.cases_in_frames(node, frames), allowed)
            for name, node in graph.nodes.items()
            if not node.given
        }
        kept = np.flatnonzero(allowed.reshape(-1, count).any(axis=0) | (np.arange(count) == 0))

        def on_arcs(array: np.ndarray) -> np.ndarray:
            return np.broadcast_to(array, len(frames)).reshape(-1, count).take(kept, axis=1)

        self.size = len(kept)
        self.allowed = on_arcs(allowed)
        self.ends = on_arcs(everything.holds("", graph.until, False)) if graph.until else None
        self.choices = {name: own._replace(numbers=on_arcs(own.numbers)) for name, own in found.items()}
        self.columns = {var: column[kept] for var, column in columns.items()}
        self.sources = self._numbers([var.earlier(1) for var in variables.frontier])
        self.targets = self._numbers(variables.frontier)
        self.systems, self.system_count, self.uses = self._systems(gaussians)

    def _choices(self, cases: Sequence[Case], allowed: np.ndarray) -> Choices:
        """A node's choices. Where a free node disagrees with its `equals`, the arc is no longer `allowed`."""
        index, picked, start = np.empty(len(allowed), dtype=np.intp), [], 0
        for case in cases:
            states, is_free = self.graph.nodes[case.node].states, case.node in self.variables.free
            size = len(states) if states else 1
            own = case.here.index(Var(case.node)) if is_free else np.zeros(len(case.positions), dtype=np.intp)
            if case.rule.parameter:
                keys = case.rows() * size + own
            elif states:
                keys = case.states(strict=False)
                allowed[case.positions] &= (keys == own) if is_free else (keys >= 0)
                keys = np.maximum(keys, 0)
            else:
                keys = own
            distinct, which = np.unique(keys, return_inverse=True)
            index[case.positions] = start + which
            picked.append(Picked(case.rule, slice(start, start + len(distinct)), distinct // size, distinct % size))
            start += len(distinct)
        return Choices(index, picked)

    def _numbers(self, variables: Sequence[Var]) -> np.ndarray:
        """The number of each arc's combination of these variables."""
        numbers = np.zeros(self.size, dtype=np.intp)
        for var, size in zip(variables, self.variables.shape(variables), strict=True):
            numbers = numbers * size + self.columns[var]
        return numbers

    def _systems(self, gaussians: Sequence[str]) -> tuple[np.ndarray, int, list[Use]]:
        """Each arc's system in each context, the number of systems, and what the Gaussian nodes use in them."""
        examples, systems = distinct_rows([self.choices[name].numbers.ravel() for name in gaussians], self.allowed.size)
        uses = []
        for name in gaussians:
            own = self.choices[name].numbers.ravel()[examples]
            for rule, choices, rows, _ in self.choices[name].picked:
                using = np.flatnonzero((own >= choices.start) & (own < choices.stop))
                uses.append(Use(name, rule, using, rows[own[using] - choices.start]))
        return systems.reshape(self.allowed.shape), len(examples), uses


def distinct_rows(columns: Sequence[np.ndarray], length: int) -> tuple[np.ndarray, np.ndarray]:
    """For columns of small whole numbers: a position of each distinct row, and every row's number among those."""
    keys, size = np.zeros(length, dtype=np.intp), 1
    for column in columns:
        if size > 1 << 32:
            distinct, keys = np.unique(keys, return_inverse=True)
            size = len(distinct)
        values = int(column.max()) + 1
        keys, size = keys * values + column, size * values
    if size > max(length, 4096):
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    examples = np.full(size, -1)
    examples[keys] = np.arange(length)
    return examples[examples >= 0], (np.cumsum(examples >= 0) - 1)[keys]


def too_large(graph: Graph, size: str, limit: int) -> TooLarge:
    return TooLarge(
        f"model '{graph.name}' is too large for inference that follows continuous values: it has {size}, and the "
        f"limit is {limit:,}"
    )
