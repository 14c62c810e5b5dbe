"""A learnt integer table: each row holds one value, such as a limit on how long something may last."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav.cpds.data import Data
from dbnav.cpds.from_paths import LearntFromPaths
from dbnav.cpds.sparse import SETTINGS, SparseRows
from dbnav.errors import DbnavError
from dbnav.language import forms
from dbnav.language.assignment import Assignment
from dbnav.language.declaration import Declaration
from dbnav.language.expressions import Expression
from dbnav.language.forms import Setting
from dbnav.language.source import Entry


class Integers(SparseRows, LearntFromPaths):
    """The compiler sees weights of 0 and 1 over all the node's states, so one plan serves any learnt values.

    EM leaves the table alone. It is learnt from best paths, found while every row holds the largest value: wherever
    the rule applies, the frames for which `run_length_of` then stays true are counted, and a row becomes a quantile of
    its counts.
    """

    axes = {"rows": ("stored",), "table": ("stored",), "backoff": ("coarse",)}
    description = "A learnt table that holds one value for each combination of the parents' states."
    settings = {
        "run_length_of": Setting(forms.SCALAR, "A condition. Each row learns for how many frames it stays true."),
        "quantile": Setting.number("The quantile of those lengths that a row keeps.", minimum=0, maximum=1),
        "min_count": Setting.integer("A row seen less often than this falls back."),
        "every_row": Setting(forms.number("integer"), "The value with which all rows start."),
        "values": Setting(forms.NUMBERS, "(parents...): every row's value."),
        **SETTINGS,
    }
    derived = ("values",)

    @classmethod
    def declare(cls, declaration: Declaration) -> "Integers":
        declaration.allow(*cls.keys())
        table, settings = cls(declaration), declaration.settings
        declaration.limit_size(1, table.backoff_rows)
        if declaration.prior or declaration.states is None or declaration.states.names:
            raise declaration.error("`integers` needs states that are numbers, and takes no `prior`")
        if "every_row" in settings:
            value = declaration.integer("every_row", 0, -(2**31), 2**31)
            if declaration.states.index_of(value) < 0:
                raise declaration.error(f"{value} is not one of the states {declaration.states}", key="every_row")
            return table.with_backoff_only(np.array([value]))
        if "values" in settings:
            return table.with_given_rows().with_values(table.read_rows(settings["values"], *declaration.shape))
        if (given := table.with_given_rows()).ready:
            return given
        if "run_length_of" not in settings:
            raise declaration.error("`integers` needs `run_length_of` to learn from, or a value for `every_row`")
        if any(var.lag or declaration.scope.nodes[var.name] is None for var in table.condition.reads):
            raise declaration.error("this can read only discrete nodes of the same frame", key="run_length_of")
        table.learn(np.empty(0, dtype=int), np.empty(0))  # checks the other settings now, not after training
        return table

    def read_rows(self, entry: Entry, *shape: int) -> np.ndarray:
        numbers = self.declaration.without_parents().array(entry, *shape).ravel()
        if not (known := np.isin(numbers, self.values)).all():
            raise entry.error(f"{numbers[known.argmin()]:g} is not one of the states {self.declaration.states}")
        return numbers.astype(np.int64)

    def with_values(self, values: np.ndarray) -> Self:
        """The table that has these values in its rows. Those that differ from their backoff row are stored."""
        table = self if self.ready else self.with_backoff_only(values[:1])
        differs = values != table.arrays["backoff"][self.coarse(np.arange(len(values)))]
        rows = np.union1d(table.arrays["rows"], np.flatnonzero(differs))
        return table.replace(rows=rows, table=values[rows])

    @cached_property
    def condition(self) -> Expression:
        return self.declaration.expression("run_length_of")

    @cached_property
    def values(self) -> np.ndarray:
        assert self.declaration.states is not None
        return self.declaration.states.labels

    def prepare(self, data: Data) -> Self:
        return self if self.ready else self.with_backoff_only(self.values.max(keepdims=True))

    def measure(self, path: Assignment, length: int) -> np.ndarray:
        """For how many frames the condition holds, from each frame on."""
        holds, frames = np.broadcast_to(path.holds(self.declaration.node, self.condition), length), np.arange(length)
        ends = np.flatnonzero(np.append(~holds, True))
        return ends[np.searchsorted(ends, frames)] - frames

    def learn(self, rows: np.ndarray, lengths: np.ndarray) -> Self:
        """Rows with under `min_count` runs take their backoff row's quantile, and those in turn that of all runs."""
        level, enough = self.declaration.number("quantile", 0.95, highest=1), self.declaration.integer("min_count", 5)
        allowed = np.sort(self.values)

        def quantile(runs: np.ndarray) -> int:
            length = np.quantile(runs, level, method="inverted_cdf") if len(runs) else allowed[-1]
            return int(allowed[min(int(np.searchsorted(allowed, length)), len(allowed) - 1)])

        def by_key(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            distinct, counts = np.unique(keys, return_counts=True)
            groups = np.split(lengths[np.argsort(keys, kind="stable")], counts.cumsum()[:-1])
            return distinct[counts >= enough], np.array([quantile(g) for g in groups if len(g) >= enough], dtype=int)

        backoff = np.full(self.backoff_rows, quantile(lengths))
        coarse, found = by_key(self.coarse(rows))
        backoff[coarse] = found
        stored, table = by_key(rows)
        return self.replace(rows=stored, table=table, backoff=backoff)

    def log_entries(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        return np.where(self.contents[self.locate(rows)] == self.values[states], 0.0, -np.inf)

    def shaped(self) -> dict[str, np.ndarray]:
        """Also `values`, the whole table, with one axis per parent."""
        if not self.ready:
            return {}
        values = self.contents[self.locate(np.arange(self.declaration.rows))]
        return {**super().shaped(), "values": values.reshape(self.declaration.shape)}

    def check(self) -> None:
        super().check()
        if self.ready and not np.isin(self.contents, self.values).all():
            raise DbnavError(f"node '{self.declaration.node}' has stored integers that are not among its states")

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        return self

    def count(self, rows: np.ndarray, states: np.ndarray, counts: np.ndarray) -> float:
        return 0.0

    def maximise(self, statistics: Any) -> Self:
        return self

    def imagined(self, centre: Self) -> float:
        return 0.0

    def expected_log_prob(self, statistics: Any) -> float:
        return 0.0

    def free_parameters(self) -> int:
        return len(self.arrays.get("rows", ())) + self.backoff_rows
