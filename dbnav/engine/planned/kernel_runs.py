"""Runs that use the Cython kernels. A sequence that is too long for memory goes through them in windows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav import simd
from dbnav.compiler.plan import ExactPlan, Factor, Plan
from dbnav.engine.impossible import MOST_RESOLVED
from dbnav.engine.interface import Belief
from dbnav.engine.options import Options
from dbnav.engine.planned.counting import Tally
from dbnav.engine.planned.layout import Purpose, first_slots, program
from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.paths import paths_along
from dbnav.engine.planned.runs import Jobs, Run, TracingRun
from dbnav.engine.planned.scores import Window

PRUNE_FROM_ARCS = 256
"""Smaller plans run their dead arcs in less time than it takes to drop them."""
SHARPNESS = 1e6
"""Raised to this power, a sum of probabilities is its largest term to within a millionth of a nat per term."""
ENDLESS = Jobs(np.array([2**52], dtype=np.intp), np.zeros(1, dtype=np.intp), np.zeros(1, dtype=np.intp))
"""The one job of an online filter."""


class Column(NamedTuple):
    """A factor's (frames, slots) scores or posteriors, as a kernel reads or writes them."""

    array: np.ndarray
    first_slot: int
    lag: int
    first_frame: int
    """The frame of the sequence that the array starts with."""


class Frames(NamedTuple):
    """The work of one call of a kernel: the frames start:stop of each job."""

    start: int
    stop: int
    scores: list[Column]
    posteriors: list[Column]


class BeamTooNarrow(Exception):
    """Pruning left a sequence without a path."""


class KernelRun(Run):
    """A kernel does the frames that it is given. Between windows, the belief about the frontier waits in a *carry*."""

    _online: Any = None

    @abstractmethod
    def kernel(self, purpose: Purpose, jobs: Jobs) -> Any:
        """A new kernel, which reports into `log_likelihoods` and `first_impossible`."""

    def score(self) -> None:
        kernel = self.kernel(Purpose(), self.jobs)
        self.forward(kernel, kernel.score, {})

    def filter(self, factors: Sequence[Factor]) -> Posteriors:
        kernel = self.kernel(Purpose(tuple(factors), True, self.keeps_inner_layers()), self.jobs)
        posteriors = self.room_for(factors, self.batch.frames)
        self.forward(kernel, kernel.filter, posteriors)
        return posteriors

    def smooth(self, factors: Sequence[Factor]) -> Posteriors:
        kernel = self.kernel(Purpose(tuple(factors), False, self.keeps_inner_layers()), self.jobs)
        posteriors = self.room_for(factors, self.batch.frames)
        for window, start, carry in self.backward(kernel):
            kernel.smooth(self.frames(window, start, self.columns(posteriors, 0)), carry)
        return posteriors

    def count(self, tally: Tally) -> None:
        factors = tally.factors
        kernel, counts = self.kernel(Purpose(tuple(factors), False, True), self.jobs), np.zeros_like(self.log_entries)
        kernel.count_into(counts, tally.job_weights)
        for window, start, carry in self.backward(kernel):
            posteriors = self.room_for(factors, window.size)
            kernel.smooth(self.frames(window, start, self.columns(posteriors, start)), carry)
            self.require_possible()
            tally.add_posteriors(window, posteriors)
        tally.add_entries(counts)

    def advance(self, belief: Belief, window: Window, factors: Sequence[Factor]) -> tuple[np.ndarray, Posteriors]:
        if self._online is None:
            self._online = self.kernel(Purpose(tuple(factors), True, self.keeps_inner_layers()), ENDLESS)
        carry = self._online.new_carry() if belief.numbers is None else belief.numbers.copy()
        posteriors, self.first_impossible[:] = self.room_for(factors, window.size), -1
        self._online.filter(self.frames(window, belief.frames, self.columns(posteriors, belief.frames)), carry)
        return carry, posteriors

    def keeps_inner_layers(self) -> bool:
        """Whether the requested marginals need the layers inside a step."""
        return True

    def forward(self, kernel: Any, method: Callable[[Frames, Any], None], posteriors: Posteriors) -> None:
        """Take one of the kernel's forward methods through all windows."""
        windows = self.batch.windows()
        carry = kernel.new_carry() if len(windows) > 1 else None
        for start, stop in windows:
            method(self.frames(Window(self.batch, start, stop), start, self.columns(posteriors, 0)), carry)

    def backward(self, kernel: Any) -> Iterator[tuple[Window, int, Any]]:
        """Each window with its first frame and the carry at its start, last window first.

        Those carries are the checkpoints of a first forward pass, which keeps nothing else.
        """
        windows = self.batch.windows()
        carries = [kernel.new_carry() if len(windows) > 1 else None]
        for start, stop in windows[:-1]:
            carries.append(np.array(carries[-1]))
            kernel.score(self.frames(Window(self.batch, start, stop), start, []), carries[-1])
        for start, stop in reversed(windows):
            yield Window(self.batch, start, stop), start, carries.pop()

    def frames(self, window: Window, start: int, posteriors: list[Column]) -> Frames:
        """Score a window whose first frame is frame `start` of its sequence."""
        scores = self.columns(window.all_scores(self.sets), start)
        return Frames(start, start + int(window.bounds[1]), scores, posteriors)

    def columns(self, arrays: Posteriors, first_frame: int) -> list[Column]:
        slots = first_slots(self.plan)
        return [Column(array, slots[factor], factor.lag, first_frame) for factor, array in arrays.items()]

    def room_for(self, factors: Sequence[Factor], frames: int) -> Posteriors:
        """Empty arrays for the factors' posteriors."""
        return {factor: np.empty((len(self.sets) * frames, factor.size)) for factor in factors}


class ExactRun(KernelRun, TracingRun):
    """A run of the kernels in exact.pxi and viterbi.pxi."""

    least_lanes = 1
    """A build with more lanes than there are jobs is slower, but may have the plan's program at hand."""

    def kernel(self, purpose: Purpose, jobs: Jobs, maximise: bool = False, totals: np.ndarray | None = None) -> Any:
        """With `maximise` it is Viterbi's. Jobs that are not the batch's own report into `totals`."""
        kernels = simd.kernel("kernels", max(len(jobs.lengths), self.least_lanes))
        compiled = program(self.plan, kernels, purpose, self._possible_entries())
        beam = self.options.beam or 0.0
        reports = self.log_likelihoods, self.first_impossible
        if totals is not None:
            reports = totals, np.full(len(totals), -1, dtype=np.intp)
        return (kernels.Viterbi if maximise else kernels.Exact)(compiled, jobs, self.log_entries, *reports, beam)

    def keeps_inner_layers(self) -> bool:
        return needs_inner_layers(self.plan, self.options.beam)

    def score(self) -> None:
        super().score()
        if self.options.beam and self.log_likelihoods.min() == -np.inf:
            raise BeamTooNarrow

    def trace(self, draws: np.ndarray | None) -> list[dict[str, np.ndarray]]:
        kernel = self.kernel(Purpose(keeps_inner_layers=True), self.jobs, maximise=draws is None)
        arcs = np.zeros((self.batch.frames + len(self.batch.lengths), self.plan.depth), dtype=np.intc)
        for window, start, carry in self.backward(kernel):
            if draws is None:
                kernel.trace(self.frames(window, start, []), carry, arcs)
            else:
                kernel.sample(self.frames(window, start, []), carry, arcs, draws)
        self.require_possible()
        return paths_along(self.batch, arcs)

    def require_possible(self) -> None:
        if self.options.beam and self.log_likelihoods.min() == -np.inf:
            raise BeamTooNarrow
        super().require_possible()

    def _possible_entries(self) -> np.ndarray | None:
        """Which table entries are above zero in some job; None unless it pays to leave out the others' arcs."""
        if self.plan.arcs < PRUNE_FROM_ARCS:
            return None
        possible = self.log_entries.max(axis=0) > -np.inf
        return possible if possible.mean() < 0.9 else None


def needs_inner_layers(plan: Plan, beam: float | None) -> bool:
    """Whether exact smoothing must keep the layers inside each step, and not only the frontiers."""
    assert isinstance(plan, ExactPlan)
    if beam:  # The backward pass skips the states that were pruned, so it must see them all.
        return True
    return plan.marginals_need_inner_layers


def most_sweeps(plan: Plan, options: Options) -> int:
    """The setting `sweeps`. By default it is 1, the textbook's algorithm, but clusters that overlap get a second sweep.

    They stand for variables that are closely tied, where a forward pass alone can be off by a hundred nats.
    """
    if options.sweeps:
        return options.sweeps
    return 2 if sum(map(len, plan.frontier)) > len(set().union(*plan.frontier)) else 1


class FactoredRun(KernelRun):
    """A run of the kernel in factored.pxi."""

    sharpness = 1.0
    """Every probability is raised to this power."""

    def kernel(self, purpose: Purpose, jobs: Jobs) -> Any:
        kernels = simd.kernel("kernels", len(jobs.lengths))
        compiled = program(self.plan, kernels, purpose._replace(keeps_inner_layers=True))
        self._changes = np.full((len(jobs.lengths), most_sweeps(self.plan, self.options)), -1.0)
        shared = compiled, jobs, self.log_entries, self.log_likelihoods, self.first_impossible
        return kernels.Factored(*shared, self.sharpness, self.options.damping, self._changes)

    def score(self) -> None:
        """Later sweeps improve the estimate, so a score that may use them is that of smoothing."""
        if most_sweeps(self.plan, self.options) > 1:
            self.smooth([])
        else:
            super().score()

    def changes(self) -> list[list[float]]:
        return [own[own >= 0].tolist() for own in self._changes]


class MaxProductRun(FactoredRun):
    """Its smoothed marginals are max-marginals: a state's share is that of the best path through it."""

    sharpness = SHARPNESS
    most_resolved = MOST_RESOLVED * SHARPNESS
