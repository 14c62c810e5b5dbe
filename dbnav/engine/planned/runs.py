"""One batch's passes over its frames: what an engine asks of its kernels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.engine.impossible import MOST_RESOLVED, TOO_UNLIKELY, ImpossibleEvidence, impossible_ending, impossible_frame
from dbnav.engine.interface import Belief, Parameters
from dbnav.engine.options import Options
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.counting import Tally
from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.scores import Window


class Jobs(NamedTuple):
    """A batch's jobs: its first sequence under each set of parameters, then its second, and so on."""

    lengths: np.ndarray
    first_rows: np.ndarray
    """Where each job's frames start in the arrays of scores and posteriors, which hold one set after another."""
    entry_rows: np.ndarray
    """Each job's row in the arrays of table entries and of their counts."""

    @classmethod
    def of(cls, batch: Batch) -> "Jobs":
        if len(batch.sets) == 1:
            return cls(batch.lengths, batch.bounds[:-1], batch.binding_rows)
        sets = np.arange(len(batch.sets))
        first_rows = batch.bounds[:-1, None] + sets * batch.frames
        entry_rows = batch.binding_rows[:, None] + sets * batch.binding.count
        return cls(batch.lengths.repeat(len(sets)), first_rows.ravel(), entry_rows.ravel())


class Run(ABC):
    """Every pass leaves each job's result in `log_likelihoods`.

    `reference.ReferenceRun` is the plainest example of these methods, and `kernel_runs` has the fast ones.
    """

    most_resolved = MOST_RESOLVED

    def __init__(self, batch: Batch, sets: Sequence[Parameters], options: Options) -> None:
        """`sets` are all the call's sets of parameters, of which the batch names some."""
        self.batch, self.plan, self.options, self.all_sets = batch, batch.plan, options, sets
        self.sets, self.jobs = sets[batch.sets.start : batch.sets.stop], Jobs.of(batch)
        self.log_likelihoods = np.zeros(len(self.jobs.lengths))
        self.first_impossible = np.full(len(self.jobs.lengths), -1, dtype=np.intp)
        """After filtering: the first frame at which each job has probability zero, or -1."""

    @cached_property
    def log_entries(self) -> np.ndarray:
        return self.batch.binding.log_entries(self.sets)

    @abstractmethod
    def score(self) -> None:
        """The forward pass."""

    @abstractmethod
    def filter(self, factors: Sequence[Factor]) -> Posteriors:
        """The factors' posteriors, each given the frames up to its own."""

    @abstractmethod
    def smooth(self, factors: Sequence[Factor]) -> Posteriors:
        """The factors' posteriors, given all frames."""

    @abstractmethod
    def count(self, tally: Tally) -> None:
        """Give the tally the smoothed posteriors of its factors, and the expected counts of the tables' entries."""

    @abstractmethod
    def advance(self, belief: Belief, window: Window, factors: Sequence[Factor]) -> tuple[np.ndarray, Posteriors]:
        """Filter on from a belief through a window of any batch of one job. Returns the new numbers and the posteriors.

        The numbers are (states, 2): a mantissa and a power of two for each state.
        """

    def changes(self) -> list[list[float]]:
        """After smoothing in sweeps: for each job, the most that each sweep moved any probability."""
        return [[]] * len(self.log_likelihoods)

    def require_possible(self) -> None:
        """Raise an error for the first sequence that has no usable probability, with the frame that is to blame."""
        if np.abs(self.log_likelihoods).max() < self.most_resolved:
            return
        batch = self.batch
        failed = np.flatnonzero(~(np.abs(self.log_likelihoods) < self.most_resolved)).tolist()
        job = min(failed, key=lambda job: batch.members[job // len(self.sets)])
        position, own_set = divmod(job, len(self.sets))
        if self.log_likelihoods[job] > -np.inf:
            raise ImpossibleEvidence(batch.members[position], TOO_UNLIKELY)
        alone = type(self)(batch.only(position, batch.sets[own_set : own_set + 1]), self.all_sets, self.options)
        alone.filter([])
        if alone.first_impossible[0] < 0:
            raise impossible_ending(batch.members[position], int(batch.lengths[position]))
        raise impossible_frame(batch.members[position], int(alone.first_impossible[0]))


class TracingRun(Run):
    """A run over an exact plan, which can also follow single paths."""

    @abstractmethod
    def trace(self, draws: np.ndarray | None) -> list[dict[str, np.ndarray]]:
        """Each job's most likely path, whose probabilities become the `log_likelihoods`; or one from its posterior.

        For that, `draws` has a uniform random number for each choice: a column for each stage, a row for each frame of
        the batch, and then a row for each sequence's ending.
        """
