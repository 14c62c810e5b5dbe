"""The passes for a plan that is a chain, with one set of parameters and every sequence in one window."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dbnav import simd
from dbnav.compiler.chain import ChainPlan
from dbnav.compiler.plan import Factor
from dbnav.cpds import Categorical
from dbnav.engine.interface import Belief, add_statistics
from dbnav.engine.planned.counting import Tally
from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.paths import completed
from dbnav.engine.planned.runs import TracingRun
from dbnav.engine.planned.scores import Window


class ChainRun(TracingRun):
    """The kernel in chains.pyx takes the product of all factors, and gives the posteriors of the hidden node."""

    plan: ChainPlan

    def score(self) -> None:
        self._kernel(self._scores()).filter(self._transitions.all_entries(), False)

    def filter(self, factors: Sequence[Factor]) -> Posteriors:
        states = self._scores()
        self._kernel(states).filter(self._transitions.all_entries(), True)
        return self._posteriors(states, factors)

    def smooth(self, factors: Sequence[Factor]) -> Posteriors:
        states = self._scores()
        self._kernel(states).smooth(self._transitions.all_entries())
        self.require_possible()
        return self._posteriors(states, factors)

    def count(self, tally: Tally) -> None:
        plan, states = self.plan, self._scores()
        moves = self._kernel(states).smooth(self._transitions.all_entries(), tally.job_weights)
        self.require_possible()
        starts = tally.job_weights[None] @ states[self.batch.bounds[:-1]]
        for name, counts in (plan.initial, starts), (plan.transitions, moves):
            if name in tally.names:
                add_statistics(tally.sums[0], name, self._table(name).count_all(counts))
        tally.add_posteriors(self._window, self._posteriors(states, tally.factors))

    def trace(self, draws: np.ndarray | None) -> list[dict[str, np.ndarray]]:
        path, kernel = np.empty(self.batch.frames, dtype=np.intp), self._kernel(self._scores())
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
        return self._table(self.plan.transitions)

    def _table(self, name: str) -> Categorical:
        table = self.sets[0][name]
        assert isinstance(table, Categorical)
        return table

    def _kernel(self, scores: np.ndarray) -> Any:
        """Its passes write the posteriors over the scores."""
        log_initial, reports = (
            self._table(self.plan.initial).log_table[0],
            (self.log_likelihoods, self.first_impossible),
        )
        return simd.kernel("chains", self.plan.states).Chain(log_initial, scores, self.batch.bounds, *reports)

    def _scores(self) -> np.ndarray:
        """(frames, states): the logarithm of the product of each frame's factors."""
        total = None
        for factor, scores in self._window.all_scores(self.sets).items():
            self._clear_other_frames(factor, scores)
            if total is None and factor.size == self.plan.states:
                total = scores
            elif total is None:
                total = scores.repeat(self.plan.states, axis=1)
            else:
                total += scores
        return np.zeros((self.batch.frames, self.plan.states)) if total is None else total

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
