"""A table of probabilities."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from dbnav.cpds.arithmetic import MIN_OCCUPANCY, log, ratio, weighted_sum
from dbnav.cpds.backoff import BackoffTable
from dbnav.cpds.categorical import Categorical
from dbnav.cpds.data import Data
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.weak_priors import log_dirichlet, pseudo_counts
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.expressions import Var
from dbnav.language.forms import Setting


class Table(Categorical):
    """Its statistics are the (rows, states) expected counts."""

    axes: Mapping[str, tuple[str, ...]] = {"table": ("rows", "states")}
    description = "Probabilities: one axis per parent, in order, then the node's own. Or `learn`."
    settings: ClassVar[Mapping[str, Setting] | None] = BackoffTable.settings
    probabilities: tuple[str, ...] = ("table",)

    @classmethod
    def form(cls, added: Mapping[str, Setting]) -> Setting:
        """The probabilities may stand directly under the key."""
        return Setting(forms.one_of(forms.PROBABILITIES, super().form(added).form), cls.description)

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        assert declaration.states is not None
        given, size = declaration.settings, len(declaration.states)
        if "backoff" in given:
            return BackoffTable.declare(declaration)
        declaration.limit_size(size)
        if declaration.says_learn:
            return cls(declaration)
        if not given:
            return cls(declaration, table=declaration.probabilities(declaration.entry, size))
        for key in given:
            if key not in ("table", "every_row"):
                raise declaration.error(f"`{key}` needs `backoff`", key=key)
        if len(given) > 1:
            raise declaration.error("give `table` or `every_row`, not both", key="every_row")
        if "table" in given:
            return cls(declaration, **cls.given_arrays(declaration))
        row = declaration.without_parents().probabilities(given["every_row"], size)
        return cls(declaration, table=np.repeat(row, declaration.rows, axis=0))

    def in_words(self) -> str:
        return "a table"

    def written(self) -> Any:
        return super().written()["table"]

    @property
    def table(self) -> np.ndarray:
        return self.arrays["table"]

    @cached_property
    def log_table(self) -> np.ndarray:
        return log(self.table)

    def prepare(self, data: Data) -> Self:
        return self if self.ready else self.replace(table=np.full((self.declaration.rows, self.size), 1 / self.size))

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        """Zeros stay zero. A hidden state is made to last, since EM finds little in a chain that has no memory."""
        table, declared = self.table * rng.gamma(4.0, size=self.table.shape), self.declaration
        if (before := Var(declared.node, 1)) in declared.parents:
            rows = np.arange(declared.rows)
            table[rows, declared.project(rows, [declared.parents.index(before)])] *= 3 * self.size
        return self.replace(table=table / table.sum(axis=1, keepdims=True)).with_constraints_of(self)

    def support(self) -> np.ndarray | None:
        if not self.ready or self.declaration.formulas:  # A formula that gives 0 now may not do so later.
            return None
        return None if self.table.all() else self.table > 0

    def log_entries(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self.log_table[rows, states]

    def count(self, rows: np.ndarray, states: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.bincount(rows * self.size + states, counts, self.declaration.rows * self.size).reshape(-1, self.size)

    def all_entries(self) -> np.ndarray:
        return self.table

    def count_all(self, counts: np.ndarray) -> np.ndarray:
        return counts

    def maximise(self, statistics: np.ndarray) -> Self:
        return self.replace(table=ratio(statistics, statistics.sum(axis=1, keepdims=True), self.table))

    def pseudo_counts(self) -> np.ndarray:
        return pseudo_counts(self.table)

    def maximise_with_weak_prior(self, statistics: np.ndarray) -> Self:
        visited = statistics.sum(axis=1, keepdims=True) > MIN_OCCUPANCY
        return self.maximise(np.where(visited, statistics + self.pseudo_counts(), 0))

    def log_weak_prior(self) -> float:
        return float(log_dirichlet(self.table).sum())

    def unvisited(self, statistics: np.ndarray) -> np.ndarray:
        return np.flatnonzero(statistics.sum(axis=1) <= MIN_OCCUPANCY)

    def imagined(self, centre: Self) -> np.ndarray:
        return centre.table

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        return float(weighted_sum(statistics, self.log_table).sum())

    def derivative(self, statistics: np.ndarray, name: str) -> np.ndarray:
        if name != "table":  # a subclass's own array
            return super().derivative(statistics, name)
        return np.divide(statistics, self.table, out=np.zeros_like(statistics), where=self.table > 0)

    def free_parameters(self) -> int:
        """Zeros that the model file gives stay zero, so they are not free."""
        rows = self.declaration.rows
        if self.support() is None:
            return rows * (self.size - 1)
        declared = self.declare(self.declaration)
        assert isinstance(declared, Table)
        support = declared.support()
        return (rows * self.size if support is None else int(support.sum())) - rows
