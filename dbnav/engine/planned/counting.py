"""The E step for one batch."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from dbnav.engine.interface import Parameters, add_statistics
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.scores import Window


class Tally:
    """Turns a run's posteriors and counts into the statistics of the distributions `names`, and adds them up."""

    def __init__(
        self, batch: Batch, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None
    ) -> None:
        """`weights` has one for each of the batch's sequences."""
        self.batch, self.sets, self.names, self.weights = batch, sets, frozenset(names), weights
        self.job_weights = np.ones(len(batch.members) * len(sets)) if weights is None else weights.repeat(len(sets))
        self.factors = [
            factor for factor in batch.plan.by_kind["score"] if any(each.parameter in names for each in factor.members)
        ]
        """The factors whose smoothed posteriors it needs."""
        self.sums: list[dict[str, Any]] = [{} for _ in sets]
        """For each set of parameters, the statistics so far."""

    def add_posteriors(self, window: Window, posteriors: Posteriors) -> None:
        """Learn from a window of frames. The posteriors are not yet weighted, and are used up."""
        for factor, all_sets in posteriors.items():
            by_set = all_sets.reshape(len(self.sets), window.size, -1)
            for parameters, own, sums in zip(self.sets, by_set, self.sums, strict=True):
                if self.weights is not None:
                    own *= self.weights.repeat(np.diff(window.bounds))[:, None]
                for member, statistics in window.statistics(factor, parameters, self.names, own):
                    add_statistics(sums, member.parameter, statistics)

    def add_entries(self, counts: np.ndarray) -> None:
        """Learn from the weighted counts of the plan's entries, which are shaped as `Run.log_entries`."""
        binding = self.batch.binding
        by_set = counts.reshape(len(self.sets), binding.count, -1)
        for parameters, own, sums in zip(self.sets, by_set, self.sums, strict=True):
            for use in binding.tables:
                if use.name in self.names:
                    add_statistics(sums, use.name, binding.statistics(use, parameters, own))
