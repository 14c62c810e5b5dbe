"""Sequences laid end to end, and what a model's rules say about them once the hidden nodes have labels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dbnav.cpds import Data
from dbnav.engine.evidence import Evidence
from dbnav.errors import DbnavError
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Node, Rule

Labels = Mapping[str, np.ndarray]
"""For some discrete nodes, the index of a state in each frame of a pool, or `UNKNOWN`."""
UNKNOWN = -1


class Use(NamedTuple):
    """The frames at which a rule applies, and the row of its distribution at each."""

    rule: Rule
    frames: np.ndarray
    rows: np.ndarray


class Pool:
    """Every array here has one entry for each frame of each sequence. The model's inputs must be single values."""

    def __init__(self, graph: Graph, sequences: Sequence[Evidence], weights: np.ndarray) -> None:
        self.graph, self.sequences = graph, sequences
        self.lengths = np.array([each.length for each in sequences])
        self.sequence = np.repeat(np.arange(len(sequences)), self.lengths)
        """The number of the frame's sequence."""
        self.time = np.arange(len(self.sequence)) - (self.lengths.cumsum() - self.lengths)[self.sequence]
        self.progress = (self.time + 0.5) / self.lengths[self.sequence]
        """The share of its sequence that has passed."""
        self.weights = weights[self.sequence]
        self._data: dict[tuple[str, tuple[Var, ...]], Data] = {}

    def __len__(self) -> int:
        return len(self.time)

    def data(self, name: str, rule: Rule) -> Data:
        """What a rule's distribution sees."""
        key = name, rule.covariates
        if key not in self._data:
            dim = next((each.values[name].shape[1] for each in self.sequences if name in each.values), 1)
            parts = [each.data(name, rule, dim) for each in self.sequences]
            self._data[key] = Data(*map(np.concatenate, zip(*parts, strict=True)))
        return self._data[key]

    @cached_property
    def known(self) -> Labels:
        """The labels that the data hold."""
        found = {}
        for name, node in self.graph.nodes.items():
            if node.states and any(name in each.values for each in self.sequences):
                parts = [each.values.get(name, np.full((each.length, 1), np.nan)) for each in self.sequences]
                found[name] = np.nan_to_num(np.concatenate(parts)[:, 0], nan=UNKNOWN).astype(np.intp)
        return found

    def earlier(self, labels: np.ndarray, lag: int) -> np.ndarray:
        """Each frame's label `lag` frames before it."""
        return np.where(self.time >= lag, np.roll(labels, lag), UNKNOWN) if lag else labels

    def smoothed(self, points: np.ndarray, reach: int) -> np.ndarray:
        """The mean of the points from `reach` frames before each frame to `reach` after it, within its sequence."""
        sums = np.vstack([np.zeros(points.shape[1]), points.cumsum(axis=0, dtype=float)])
        frames = np.arange(len(self))
        first = frames - np.minimum(self.time, reach)
        end = frames + np.minimum(self.lengths[self.sequence] - self.time, reach + 1)
        return (sums[end] - sums[first]) / (end - first)[:, None]

    def completed(self, labels: Labels) -> Labels:
        """With the labels that the data hold, and those that follow from `equals`."""
        found = {**self.known, **labels}
        for name in labels.keys() & self.known.keys():
            found[name] = np.where(self.known[name] == UNKNOWN, labels[name], self.known[name])
        for name, node in self.graph.nodes.items():
            if node.is_deterministic and name not in found and all(var.name in found for var in node.parents):
                states = np.full(len(self), UNKNOWN)
                with suppress(DbnavError):  # made-up labels can take an expression where the model never goes
                    for rule, frames, assignment in self._cases(node, found):
                        states[frames] = assignment.state(name, rule, strict=False)
                found[name] = states
        return found

    def uses(self, node: Node, labels: Labels) -> list[Use]:
        """Where each of a node's distributions applies, as far as the labels tell."""
        found = []
        with suppress(DbnavError):
            for rule, frames, assignment in self._cases(node, labels):
                if rule.parameter:
                    found.append(Use(rule, frames, np.broadcast_to(assignment.rows(rule), len(frames))))
        return found

    def _cases(self, node: Node, labels: Labels) -> Iterator[tuple[Rule, np.ndarray, Assignment]]:
        """Each rule, the labelled frames at which it applies, and the parents' states there."""
        for rules, wanted in ((node.initial, self.time < node.order), (node.rules, self.time >= node.order)):
            reads = {var for rule in rules for var in rule.reads}
            if not all(var.name in labels for var in reads):
                continue
            columns = {var: self.earlier(labels[var.name], var.lag) for var in reads}
            frames = np.flatnonzero(np.all([wanted, *(column != UNKNOWN for column in columns.values())], axis=0))
            for case in self._assignment(columns, frames).cases(node.name, rules, len(frames)):
                yield case.rule, frames[case.positions], self._assignment(columns, frames[case.positions])

    def _assignment(self, columns: Mapping[Var, np.ndarray], frames: np.ndarray) -> Assignment:
        own = {var: column[frames] for var, column in columns.items()}
        return Assignment(self.graph, own, self._inputs, self.sequence[frames])

    @cached_property
    def _inputs(self) -> dict[str, np.ndarray]:
        return {name: np.stack([each.inputs[name] for each in self.sequences]) for name in self.graph.inputs}
