"""The passes for a plan that is a chain, with one set of parameters and every sequence in one window."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dbnav import simd
from dbnav.compiler.chain import ChainPlan
from dbnav.compiler.plan import Factor
from dbnav.cpds import Categorical
from dbnav.engine.interface import Belief, add_statistics, table_named
from dbnav.engine.planned.counting import Tally
from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.paths import completed
from dbnav.engine.planned.runs import TracingRun
from dbnav.engine.planned.scores import Window


class ChainRun(TracingRun):
    """The kernel in chains.pyx takes the product of all factors, and gives the posteriors of the hidden node."""

    plan: ChainPlan

    def score(self) -> None:
        kernel, _ = self._kernel()
        kernel.filter(self._transitions.all_entries(), False)

    def filter(self, factors: Sequence[Factor]) -> Posteriors:
        kernel, states = self._kernel()
        kernel.filter(self._transitions.all_entries(), True)
        return self._posteriors(states, factors)

    def smooth(self, factors: Sequence[Factor]) -> Posteriors:
        kernel, states = self._kernel()
        kernel.smooth(self._transitions.all_entries())
        self.require_possible()
        return self._posteriors(states, factors)

    def count(self, tally: Tally) -> None:
        plan, (kernel, states) = self.plan, self._kernel()
        moves = kernel.smooth(self._transitions.all_entries(), tally.job_weights)
        self.require_possible()
        starts = tally.job_weights[None] @ states[self.batch.bounds[:-1]]
        for name, counts in (plan.initial, starts), (plan.transitions, moves):
            if name in tally.names:
                add_statistics(tally.sums[0], name, table_named(self.sets[0], name).count_all(counts))
        tally.add_posteriors(self._window, self._posteriors(states, tally.factors))

    def trace(self, draws: np.ndarray | None) -> list[dict[str, np.ndarray]]:
        path, (kernel, _) = np.empty(self.batch.frames, dtype=np.intp), self._kernel()
        if draws is None:
            kernel.viterbi(self._transitions.log_table, path)
        else:
            kernel.sample(self._transitions.all_entries(), path, draws[: self.batch.frames, 0].copy())
        self.require_possible()
        return completed(self.batch, {self.plan.node: path})

    def advance(self, belief: Belief, window: Window, factors: Sequence[Factor]) -> tuple[np.ndarray, Posteriors]:
        raise NotImplementedError("online filters take the other forms of a plan")

    @cached_property
    def _window(self) -> Window:
        return Window(self.batch, 0, self.batch.edges[1])

    @property
    def _transitions(self) -> Categorical:
        return table_named(self.sets[0], self.plan.transitions)

    def _kernel(self) -> tuple[Any, np.ndarray]:
        """The kernel, and the (frames, states) array in which its passes leave the posteriors."""
        log_initial, (scores, offsets) = table_named(self.sets[0], self.plan.initial).log_table[0], self._scores()
        chain = simd.kernel("chains", self.plan.states).Chain
        return chain(
            log_initial, scores, offsets, self.batch.bounds, self.log_likelihoods, self.first_impossible
        ), scores

    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The (frames, states) log factors that depend on the state, and each sequence's sum of the other ones.

        Those are kept apart, or an outlier among them would round away the differences between the states.
        """
        total, common = None, []
        for factor, scores in self._window.all_scores(self.sets).items():
            self._clear_other_frames(factor, scores)
            if factor.size != self.plan.states:
                common.append(scores[:, 0])
            elif total is None:
                total = scores
            else:
                total += scores
        if total is None:
            total = np.zeros((self.batch.frames, self.plan.states))
        offsets = np.zeros(len(self.batch.lengths))
        for scores in common:
            total[scores == -np.inf] = -np.inf  # so that the kernel finds the frame that is impossible
            offsets += np.add.reduceat(scores, self.batch.bounds[:-1])
        return total, offsets

    def _posteriors(self, states: np.ndarray, factors: Sequence[Factor]) -> Posteriors:
        """The factors' posteriors, from those of the hidden node. Each gets an array of its own."""
        found = {}
        for factor in factors:
            if factor.size != self.plan.states:
                found[factor] = np.ones((len(states), 1))
            else:
                found[factor] = states if factor is factors[-1] else states.copy()
            self._clear_other_frames(factor, found[factor])
        return found

    def _clear_other_frames(self, factor: Factor, array: np.ndarray) -> None:
        """Put zeros in the frames that lack the factor, since a node's first frames have rules of their own."""
        applies = [factor in factors for factors in self.plan.factors_at]
        if not all(applies):
            array[~np.take(applies, self._window.times, mode="clip")] = 0
