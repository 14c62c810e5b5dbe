"""A table with backoff: its rows are smoothed towards those of a table with fewer parents."""

from functools import cached_property
from typing import Self

import numpy as np

from dbnav.cpds.arithmetic import MIN_OCCUPANCY, log, ratio, weighted_sum
from dbnav.cpds.data import Data, Prior
from dbnav.cpds.sparse import SETTINGS, SparseRows
from dbnav.cpds.weak_priors import log_dirichlet, pseudo_counts
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting
from dbnav.language.source import Entry


class Counts:
    """Expected counts of the entries that were seen. `entries` are row * states + state."""

    def __init__(self, entries: np.ndarray, counts: np.ndarray) -> None:
        self.entries, inverse = np.unique(entries[counts > 0], return_inverse=True)
        self.counts = np.bincount(inverse, counts[counts > 0])

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(np.r_[self.entries, other.entries], np.r_[self.counts, other.counts])

    def by_row(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The visited rows, and their (visited, size) counts."""
        rows, inverse = np.unique(self.entries // size, return_inverse=True)
        counts = np.zeros((len(rows), size))
        counts[inverse, self.entries % size] = self.counts
        visited = counts.sum(axis=1) > MIN_OCCUPANCY
        return rows[visited], counts[visited]


class BackoffTable(SparseRows):
    """A row is (its counts + strength * its backoff row) / (its total + strength).

    That maximises the log-likelihood minus strength * KL(backoff row || row) summed over the rows, which is therefore
    the objective that EM raises.
    """

    axes = {"rows": ("stored",), "table": ("stored", "states"), "backoff": ("coarse", "states")}
    settings = {
        "every_row": Setting(forms.PROBABILITIES, "One row of probabilities, with which all rows start."),
        "strength": Setting.number("How many observations the backoff row counts as.", exclusiveMinimum=0),
        **SETTINGS,
    }
    probabilities = ("table", "backoff")

    @classmethod
    def declare(cls, declaration: Declaration) -> "BackoffTable":
        if declaration.prior:
            raise declaration.error("a table with `backoff` takes `strength` in place of a `prior`")
        table = cls(declaration)
        declaration.limit_size(table.size, table.backoff_rows)
        if table.strength and "every_row" in declaration.settings:
            row = declaration.without_parents().probabilities(declaration.settings["every_row"], table.size)
            return table.with_backoff_only(row)
        return table.with_given_rows()

    def read_rows(self, entry: Entry, count: int) -> np.ndarray:
        return self.declaration.with_rows(count).probabilities(entry, self.size)

    def in_words(self) -> str:
        return "a table"

    @property
    def strength(self) -> float:
        return self.declaration.number("strength", 5.0, lowest=1e-6)

    @cached_property
    def log_contents(self) -> np.ndarray:
        return log(self.contents)

    def prepare(self, data: Data) -> Self:
        return self if self.ready else self.with_backoff_only(np.full((1, self.size), 1 / self.size))

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        return self.replace(backoff=rng.dirichlet(np.full(self.size, 4.0), self.backoff_rows))

    def log_entries(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self.log_contents[self.locate(rows), states]

    def count(self, rows: np.ndarray, states: np.ndarray, counts: np.ndarray) -> Counts:
        return Counts(rows * self.size + states, counts)

    def maximise(self, statistics: Counts) -> Self:
        """The backoff table has the weak prior of any table, through which no row has a zero."""
        rows, counts = statistics.by_row(self.size)
        coarse, strength = self.coarse(rows), self.strength

        def smoothed(backoff: np.ndarray) -> np.ndarray:
            return (counts + strength * backoff[coarse]) / (counts.sum(axis=1, keepdims=True) + strength)

        def objective(backoff: np.ndarray) -> np.ndarray:
            table = smoothed(backoff)
            per_row = weighted_sum(counts, log(table)) - strength * _divergence(backoff[coarse], table)
            return np.bincount(coarse, per_row, self.backoff_rows) + self._log_weak_priors(backoff)

        old = self.arrays["backoff"]
        pooled = np.zeros_like(old)
        np.add.at(pooled, coarse, counts)
        if self.declaration.weak_prior:
            pooled[coarse] += pseudo_counts(old[coarse])
        pooled = ratio(pooled, pooled.sum(axis=1, keepdims=True), old)
        # The pooled counts are near the best backoff row but not at it, so they are taken only where they gain.
        backoff = np.where((objective(pooled) >= objective(old))[:, None], pooled, old)
        return self.replace(rows=rows, table=smoothed(backoff), backoff=backoff)

    def update(self, statistics: Counts, prior: Prior | None) -> Self:
        if prior is None:
            return self.maximise(statistics)
        centre: BackoffTable = prior.centre
        seen, counts = statistics.by_row(self.size)
        rows = np.union1d(centre.arrays["rows"], seen)
        table = centre.contents[centre.locate(rows)]
        where = np.searchsorted(rows, seen)
        table[where] = (counts + prior.strength * table[where]) / (counts.sum(axis=1, keepdims=True) + prior.strength)
        return self.replace(rows=rows, table=table, backoff=centre.arrays["backoff"])

    def log_prior(self, prior: Prior | None) -> float:
        rows, table = self.arrays["rows"], self.arrays["table"]
        if prior is None:
            backoff = self.arrays["backoff"]
            smoothing = -self.strength * _divergence(backoff[self.coarse(rows)], table).sum()
            return float(smoothing + self._log_weak_priors(backoff).sum())
        return -prior.strength * float(_divergence(prior.centre.contents[prior.centre.locate(rows)], table).sum())

    def _log_weak_priors(self, backoff: np.ndarray) -> np.ndarray:
        return log_dirichlet(backoff) if self.declaration.weak_prior else np.zeros(len(backoff))

    def free_parameters(self) -> int:
        return (len(self.arrays.get("rows", ())) + self.backoff_rows) * (self.size - 1)


def _divergence(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return weighted_sum(first, log(first)) - weighted_sum(first, log(second))
