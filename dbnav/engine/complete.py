"""Complete data of tables need no inference: how often each entry occurs gives the likelihood and the statistics."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav.cpds import Categorical
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Counts, Parameters, add_statistics, table_named
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule


class Entries(NamedTuple):
    """The entries of a table that occur under one rule. Each has a sequence, a row, a state and a count."""

    parameter: str
    sequences: np.ndarray
    rows: np.ndarray
    states: np.ndarray
    counts: np.ndarray


def can_be_counted(graph: Graph, parameters: Parameters, sequences: Sequence[Evidence]) -> bool:
    """Whether every node is given or has plain tables, and has a value in every frame."""
    if graph.until or graph.inputs or not sequences:
        return False
    for name, node in graph.nodes.items():
        if not node.states or node.weight or len(node.rules) > 1 or len(node.initial) > 1:
            return False
        if not all(rule.parameter and isinstance(parameters[rule.parameter], Categorical) for rule in node.all_rules):
            return False
        if not all(sequence.is_complete(name) for sequence in sequences):
            return False
    return True


class Occurrences:
    """The entries that occur in sequences which `can_be_counted`. They do not depend on the parameters."""

    def __init__(self, graph: Graph, sequences: Sequence[Evidence]) -> None:
        self.graph, self.count = graph, len(sequences)
        lengths = np.array([sequence.length for sequence in sequences])
        self._owners = np.arange(self.count).repeat(lengths)
        self._states = {
            name: np.concatenate([sequence.values[name][:, 0] for sequence in sequences]).astype(np.intp)
            for name in graph.nodes
        }
        within = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
        orders = {node.order for node in graph.nodes.values()}
        frames = {order: (np.flatnonzero(within < order), np.flatnonzero(within >= order)) for order in orders}
        self.entries = [
            self._entries(name, rule, own)
            for name, node in graph.nodes.items()
            for rules, own in zip((node.initial, node.rules), frames[node.order], strict=True)
            for rule in rules
            if len(own)
        ]

    def log_likelihoods(self, parameters: Parameters) -> np.ndarray:
        """One for each sequence."""
        total = np.zeros(self.count)
        for name, sequences, rows, states, counts in self.entries:
            total += np.bincount(
                sequences, counts * table_named(parameters, name).log_entries(rows, states), self.count
            )
        return total

    def counts(self, parameters: Parameters, names: Collection[str], weights: np.ndarray | None) -> Counts:
        """What an E step would give."""
        statistics: dict[str, Any] = {}
        for name, sequences, rows, states, counts in self.entries:
            if name in names:
                weighted = counts if weights is None else counts * weights[sequences]
                add_statistics(statistics, name, table_named(parameters, name).count(rows, states, weighted))
        return Counts(self.log_likelihoods(parameters), statistics, True)

    def _entries(self, name: str, rule: Rule, frames: np.ndarray) -> Entries:
        """The entries of a rule's table that occur in these frames."""
        assert rule.parameter is not None
        cells = np.zeros(len(frames), dtype=np.intp)
        for var in (*rule.parents, Var(name)):
            cells = cells * len(self.graph.states(var.name)) + self._states[var.name][frames - var.lag]
        owners, size = self._owners[frames], len(self.graph.states(name))
        table_size = self.graph.declarations[rule.parameter].rows * size
        if self.count * table_size <= 8 * len(frames):
            counts = np.bincount(owners * table_size + cells)
            sequences, cells = np.divmod(np.flatnonzero(counts), table_size)
            counts = counts[counts > 0]
        else:  # A table with backoff may take all of a number's bits, so the cells that occur are numbered first.
            seen, numbers = np.unique(cells, return_inverse=True)
            pairs, counts = np.unique(owners * len(seen) + numbers, return_counts=True)
            sequences, cells = pairs // len(seen), seen[pairs % len(seen)]
        rows, states = np.divmod(cells, size)
        return Entries(rule.parameter, sequences, rows, states, counts.astype(float))
