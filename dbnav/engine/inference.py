"""Scores and marginals for lists of sequences, as arrays."""

import warnings
from collections.abc import Callable, Collection, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dbnav.compiler.plan import Factor, Request
from dbnav.compiler.planner import Planner
from dbnav.engine.batches import Batch, make_batches
from dbnav.engine.binding import Parameters
from dbnav.engine.evidence import Evidence
from dbnav.engine.options import Options
from dbnav.engine.runs import MOST_RESOLVED, BeamTooNarrow, ImpossibleEvidence, Run
from dbnav.errors import DbnavError
from dbnav.language.expressions import Var
from dbnav.support.parallel import side_by_side

Result = TypeVar("Result")


class ApproximationWarning(UserWarning):
    """Inference "auto" found the model too large to be exact, and used the factored frontier."""


class Tapped(NamedTuple):
    """One sequence's share of its batch's posteriors."""

    taps: dict[str, tuple[np.ndarray, np.ndarray | None]]
    """For each node: (frames, slots) probabilities, and the slots' states by row of the binding; None if alike."""
    frames: slice
    row: int
    log_likelihood: float
    exact: bool
    changes: Sequence[float]

    def by_slot(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        posteriors, states = self.taps[name]
        return posteriors[self.frames], np.arange(posteriors.shape[1]) if states is None else states[self.row]

    def by_state(self, name: str, states_of: Callable[[str], Sized]) -> np.ndarray:
        """(frames, states) probabilities."""
        posteriors, states = self.taps[name]
        if states is None:
            return posteriors[self.frames]
        spread = np.zeros((len(posteriors[self.frames]), len(states_of(name))))
        np.add.at(spread.T, states[self.row], posteriors[self.frames].T)
        return spread


@dataclass
class Job:
    """Sequences and the way to run them. Its batches can be run again and again with different parameters."""

    planner: Planner
    sequences: Sequence[Evidence]
    options: Options
    scrutinise: Callable[[], Any] = lambda: None
    """Called when a sequence turns out to be impossible, to raise a better error if its values are to blame."""

    def request(self, **wanted: Any) -> Request:
        evidence = frozenset[str]().union(*[sequence.values for sequence in self.sequences])
        options = self.options
        return Request(
            evidence, inference=options.inference, clusters=options.clusters, budget=options.budget, **wanted
        )

    def batches(self, sets: int = 1, looks_back: bool = True, **wanted: Any) -> list[Batch]:
        request = self.request(**wanted)
        batches = make_batches(self.planner, request, self.sequences, sets, looks_back, bool(self.options.beam))
        for plan in [batch.plan for batch in batches if not batch.plan.exact][:1]:
            if self.options.beam:
                raise DbnavError("`beam` prunes exact inference; it cannot be used with the factored frontier")
            if self.options.inference == "auto":
                message = (
                    f"model '{plan.graph.name}' is too large for exact inference within {self.options.budget:,} arcs a "
                    f"frame, so results are approximate: factored frontier with {len(plan.frontier)} clusters"
                )
                warnings.warn(message, ApproximationWarning, stacklevel=4)
        return batches

    def is_exact(self, batch: Batch) -> bool:
        return batch.plan.exact and not self.options.beam

    def run(
        self, work: Callable[[Batch, Options], Result], batches: Sequence[Batch], take: Callable[[Batch, Result], Any]
    ) -> None:
        """Give each batch's result to `take`, in order. The kernels release the GIL, so threads run side by side."""
        try:
            if len(batches) == 1:
                take(batches[0], attempt(work, batches[0], self.options))
                return
            with side_by_side(lambda batch: attempt(work, batch, self.options), batches, self.options.threads) as found:
                for batch, result in zip(batches, found, strict=True):
                    take(batch, result)
        except ImpossibleEvidence:
            self.scrutinise()
            raise

    def per_sequence(self, work: Callable[[Batch, Options], list[Result]], batches: Sequence[Batch]) -> list[Result]:
        """The results of `work`, which gives one for each sequence of a batch, in the caller's order."""
        found: dict[int, Result] = {}
        self.run(work, batches, lambda batch, results: found.update(zip(batch.members, results, strict=True)))
        return [found[number] for number in range(len(found))]


def attempt(work: Callable[[Batch, Options], Result], batch: Batch, options: Options) -> Result:
    try:
        return work(batch, options)
    except BeamTooNarrow:
        return work(batch, replace(options, beam=None))


def score(job: Job, sets: Sequence[Parameters], batches: Sequence[Batch] | None = None) -> np.ndarray:
    """(sequences, sets) log-likelihoods."""

    def work(batch: Batch, options: Options) -> np.ndarray:
        run = Run(batch, sets, options)
        run.forward("score", {})
        return run.log_likelihoods.reshape(len(batch.members), -1)

    def take(batch: Batch, found: np.ndarray) -> None:
        scores[batch.members, batch.sets.start : batch.sets.stop] = found

    scores = np.empty((len(job.sequences), len(sets)))
    job.run(work, batches or job.batches(len(sets), looks_back=False), take)
    if scores.size and not scores.min() > -MOST_RESOLVED:
        job.scrutinise()
    return scores


def marginals(
    job: Job, parameters: Parameters, nodes: Collection[str], online: bool, maximise: bool = False
) -> list[Tapped]:
    """Filtered (`online`) or smoothed marginals. With `maximise`, a factored plan gives max-marginals instead."""

    def work(batch: Batch, options: Options) -> list[Tapped]:
        taps = {
            factor: np.empty((batch.bounds[-1], len(factor))) for factor in batch.plan.by_kind["tap"] if len(factor)
        }
        run = Run(batch, [parameters], options, taps, online=online, maximise=maximise)
        if online:
            run.forward("filter", taps)
            run.require_possible()
        else:
            for _ in run.backward("smooth", taps):
                pass
        return tapped(batch, taps, run, job.is_exact(batch), online)

    return job.per_sequence(work, job.batches(looks_back=not online, taps=frozenset(nodes), online=online))


def tapped(batch: Batch, taps: dict[Factor, np.ndarray], run: Run, exact: bool, online: bool) -> list[Tapped]:
    shared = {
        factor.node: (array, None if factor.keys == (Var(factor.node),) else batch.binding.states(factor))
        for factor, array in taps.items()
    }
    columns = batch.which, run.log_likelihoods, run.changes[:, : 0 if online else None]
    return [
        Tapped(shared, slice(*ends), row, total, exact, changes)
        for ends, row, total, changes in zip(pairwise(batch.edges), *[each.tolist() for each in columns], strict=True)
    ]
