"""Filling a plan's slots for particular inputs: which row and which state each slot stands for."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor, Plan
from dbnav.engine.interface import Parameters
from dbnav.engine.planned.packing import LastTables, table_of
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var


class TableUse(NamedTuple):
    """A `weight` factor, the name of its distribution, and the place of its slots among the plan's entries."""

    factor: Factor
    name: str
    place: slice


class Binding:
    """A plan bound to several sets of inputs at once. Its arrays have a row for each, and a column for each slot."""

    def __init__(self, plan: Plan, inputs: Sequence[Mapping[str, np.ndarray]]) -> None:
        self.plan, self.count = plan, len(inputs)
        self.inputs = {name: np.array([each[name] for each in inputs]) for name in inputs[0]}
        self._rows: dict[Factor, np.ndarray] = {}
        self._states: dict[Factor, np.ndarray] = {}
        self._last: tuple[list[Any], np.ndarray] = [], np.empty(0)
        """The tables of the last call of `log_entries`, and its result. The next batch or call often has the same."""
        self.packed_tables: LastTables = {}

    def rows(self, factor: Factor) -> np.ndarray:
        """The row of the factor's distribution that each slot stands for."""
        if factor not in self._rows:
            assert factor.rule is not None
            self._rows[factor] = self._spread(factor, self._assignment(factor).rows(factor.rule))
        return self._rows[factor]

    def states(self, factor: Factor) -> np.ndarray:
        """The state of the factor's node that each slot stands for."""
        if factor not in self._states:
            assignment = self._assignment(factor)
            if factor.rule and factor.rule.equals:
                states = assignment.state(factor.node, factor.rule, strict=self.plan.exact)
            else:
                states = assignment.index(Var(factor.node))
            self._states[factor] = self._spread(factor, states)
        return self._states[factor]

    @cached_property
    def tables(self) -> list[TableUse]:
        """The plan's tables, in the order of its entries."""
        found, start = [], 0
        for factor in self.plan.by_kind["weight"]:
            assert factor.parameter is not None
            found.append(TableUse(factor, factor.parameter, slice(start, start + factor.size)))
            start += factor.size
        return found

    def log_entries(self, sets: Sequence[Parameters]) -> np.ndarray:
        """(sets * rows, entries + 1): the log of every table entry that the plan uses, and then log 1."""
        tables = [parameters[use.name] for parameters in sets for use in self.tables]
        last_tables, last_entries = self._last
        if tables != last_tables or len(last_entries) != len(sets) * self.count:
            last_entries = self._log_entries(sets)
            last_entries.flags.writeable = False
            self._last = tables, last_entries
        return last_entries

    def _log_entries(self, sets: Sequence[Parameters]) -> np.ndarray:
        entries = np.zeros((len(sets), self.count, self.plan.entries + 1))
        for factor, _, place in self.tables:
            rows, states = self.rows(factor), self.states(factor)
            for own, parameters in zip(entries, sets, strict=True):
                own[:, place] = table_of(parameters, factor).log_entries(rows, states)
        return entries.reshape(-1, entries.shape[2])

    def statistics(self, use: TableUse, parameters: Parameters, counts: np.ndarray) -> Any:
        """A table's statistics, from the (rows, entries + 1) expected counts of all entries."""
        rows, states = self.rows(use.factor).ravel(), self.states(use.factor).ravel()
        return table_of(parameters, use.factor).count(rows, states, counts[:, use.place].ravel())

    def _assignment(self, factor: Factor) -> Assignment:
        columns = dict(zip(factor.keys, factor.slots.columns, strict=True))
        return Assignment(self.plan.graph, columns, self.inputs, np.arange(self.count)[:, None])

    def _spread(self, factor: Factor, indices: np.ndarray) -> np.ndarray:
        spread = np.empty((self.count, factor.size), dtype=np.intp)
        spread[:] = indices
        return spread
