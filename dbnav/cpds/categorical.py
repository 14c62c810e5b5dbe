"""The base class of tables and their like, whose entries the compiler puts on arcs."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from dbnav.cpds.data import Data
from dbnav.cpds.distribution import Distribution


class Categorical(Distribution):
    """A discrete distribution that is the same at every frame, so that its entries can be weights on arcs."""

    discrete = True

    @abstractmethod
    def log_entries(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        """log p(state | row), for arrays that broadcast together."""

    @abstractmethod
    def count(self, rows: np.ndarray, states: np.ndarray, counts: np.ndarray) -> Any:
        """The statistics for expected counts of entries, given as flat arrays in which entries may repeat."""

    @property
    def size(self) -> int:
        assert self.declaration.states is not None
        return len(self.declaration.states)

    @cached_property
    def log_table(self) -> np.ndarray:
        """(rows, states): all the `log_entries`."""
        return self.log_entries(np.arange(self.declaration.rows)[:, None], np.arange(self.size))

    def all_entries(self) -> np.ndarray:
        """(rows, states) probabilities."""
        return np.exp(self.log_table)

    def count_all(self, counts: np.ndarray) -> Any:
        """The statistics for the (rows, states) expected counts of all entries."""
        rows, states = np.nonzero(counts)
        return self.count(rows, states, counts[rows, states])

    def support(self) -> np.ndarray | None:
        """(rows, states): which entries can be above zero. None means all."""
        return None

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        states = self._states(data)
        if len(states) < self.size:
            return np.where(states[:, None] < self.size, self.log_entries(rows, states[:, None] % self.size), 0)
        by_state = np.zeros((self.size + 1, len(rows)))
        by_state[:-1] = self.log_entries(rows, np.arange(self.size)[:, None])
        return by_state.take(states, axis=0, mode="clip")

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Any:
        states = self._states(data)
        if len(states) > 50 * len(rows):
            counts = np.array([np.bincount(states, column, self.size + 1) for column in posteriors.T]).T.ravel()
        else:
            cells = states[:, None] * len(rows) + np.arange(len(rows))
            counts = np.bincount(cells.ravel(), posteriors.ravel(), (self.size + 1) * len(rows))
        return self.count(np.tile(rows, self.size), np.repeat(np.arange(self.size), len(rows)), counts[: -len(rows)])

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return draw(lambda own: np.exp(self.log_entries(own[:, None], np.arange(self.size))), rows, rng)[:, None]

    def _states(self, data: Data) -> np.ndarray:
        """Each frame's state, or `size` if it is missing."""
        return np.fmin(data.values[:, 0], self.size).astype(np.intp)


def draw(
    probabilities_of: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One index for each of the rows. Complex numbers sort by their real part first, so one search serves all rows."""
    distinct, which = np.unique(rows, return_inverse=True)
    cumulative = probabilities_of(distinct).cumsum(axis=1)
    keys = np.arange(len(distinct))[:, None] + 1j * (cumulative / cumulative[:, -1:])
    return np.searchsorted(keys.ravel(), which + 1j * rng.random(len(rows)), side="right") % keys.shape[1]
