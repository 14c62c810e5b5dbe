"""Rows that are stored only if training saw them, and otherwise come from a backoff table with fewer parents."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Self

import numpy as np

from dbnav.cpds.categorical import Categorical
from dbnav.errors import DbnavError
from dbnav.language import forms
from dbnav.language.forms import Setting
from dbnav.language.source import Entry

INDEXED_ROWS = 1 << 14
"""A table with no more rows than this keeps every row's place, to save searching for it."""
SETTINGS = {
    "backoff": Setting(forms.list_of(forms.TEXT), "The parents on which rarely seen rows fall back."),
    "backoff_table": Setting(forms.NUMBERS, "With `backoff`: one row for each combination of those parents."),
    "rows": Setting(forms.NUMBERS, "With `backoff`: the numbers of the rows that `table` holds, ascending."),
}


class SparseRows(Categorical):
    """The arrays are `rows` (the stored rows' numbers, ascending), `table` (their contents) and `backoff`.

    In a model file and in `model.parameters` the last is called `backoff_table`, since `backoff` lists its parents.
    """

    @abstractmethod
    def read_rows(self, entry: Entry, count: int) -> np.ndarray:
        """The contents of `count` rows, checked."""

    def with_given_rows(self) -> Self:
        """The table with the file's `backoff_table`, `rows` and `table`, if it gives them."""
        given = self.declaration.settings
        if not given.keys() & {"backoff_table", "rows", "table"}:
            return self
        if "backoff_table" not in given or ("rows" in given) != ("table" in given):
            raise self.declaration.error("give `backoff_table`, and with it both `rows` and `table` or neither")
        backoff = self.read_rows(given["backoff_table"], self.backoff_rows)
        rows = self.declaration.integers(given["rows"]) if "rows" in given else np.empty(0, dtype=np.int64)
        table = self.read_rows(given["table"], len(rows)) if len(rows) else backoff[:0]
        filled = self.replace(rows=rows, table=table, backoff=backoff)
        filled.check()
        return filled

    def parameter_names(self) -> list[str]:
        return ["rows", "table", "backoff_table", *self.derived]

    @property
    def takes_constraints(self) -> bool:
        return False

    def domain(self, name: str) -> None:
        """Which rows are stored changes in training."""
        return None

    def shaped(self) -> dict[str, np.ndarray]:
        if not self.ready:
            return {}
        return {"rows": self.arrays["rows"], "table": self.arrays["table"], "backoff_table": self.arrays["backoff"]}

    @cached_property
    def kept_axes(self) -> tuple[int, ...]:
        return self.declaration.parent_axes("backoff")

    @cached_property
    def backoff_rows(self) -> int:
        return math.prod(self.declaration.shape[axis] for axis in self.kept_axes)

    @cached_property
    def contents(self) -> np.ndarray:
        """The stored rows, and after them the backoff table."""
        return np.concatenate([self.arrays["table"], self.arrays["backoff"]])

    def coarse(self, rows: np.ndarray) -> np.ndarray:
        """Each row's row in the backoff table."""
        return self.declaration.project(rows, self.kept_axes)

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """Where each row is in `contents`."""
        return self._places[rows] if self.declaration.rows <= INDEXED_ROWS else self._search(rows)

    @cached_property
    def _places(self) -> np.ndarray:
        return self._search(np.arange(self.declaration.rows)).astype(np.intc)

    def _search(self, rows: np.ndarray) -> np.ndarray:
        stored = self.arrays["rows"]
        found = np.searchsorted(stored, rows)
        return np.where(np.append(stored, -1)[found] == rows, found, len(stored) + self.coarse(rows))

    def with_backoff_only(self, row: np.ndarray) -> Self:
        backoff = np.repeat(row, self.backoff_rows, axis=0)
        return self.replace(rows=np.empty(0, dtype=np.int64), table=backoff[:0], backoff=backoff)

    def check(self) -> None:
        if not self.ready:
            return
        rows = np.r_[-1, self.arrays["rows"], self.declaration.rows]
        if rows.dtype.kind != "i" or (np.diff(rows) <= 0).any() or len(self.arrays["backoff"]) != self.backoff_rows:
            raise DbnavError(f"node '{self.declaration.node}' has stored rows that do not fit its parents")
