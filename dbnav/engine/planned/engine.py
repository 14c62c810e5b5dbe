"""What the engines that run a compiled plan share: they cut the sequences into batches, and run those side by side."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from dbnav.compiler.plan import Plan, Request
from dbnav.compiler.planner import Planner
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Counts, Engine, Parameters, Stepper, add_statistics
from dbnav.engine.options import Options
from dbnav.engine.planned.batches import Batch, make_batches, sharing_a_plan
from dbnav.engine.planned.counting import Tally
from dbnav.engine.planned.kernel_runs import BeamTooNarrow
from dbnav.engine.planned.marginals import Posteriors, node_marginals, uncertain
from dbnav.engine.planned.runs import Run
from dbnav.engine.planned.stepper import PlanStepper
from dbnav.engine.results import Marginals
from dbnav.support.parallel import distributed, side_by_side

Result = TypeVar("Result")
MakeRun = Callable[[Batch, Sequence[Parameters], Options], Run]
Kept = Callable[[Plan], int]
"""Says how many numbers a pass keeps of each frame."""


def nothing(plan: Plan) -> int:
    """What a forward pass keeps."""
    return 0


def every_layer(plan: Plan) -> int:
    """What counting and tracing keep."""
    return plan.states


class PlanEngine(Engine):
    """A subclass names its kind of `Run`, and says which plan it wants."""

    run: ClassVar[MakeRun]

    def __init__(self, planner: Planner, sequences: Sequence[Evidence], options: Options) -> None:
        super().__init__(planner, sequences, options)
        self._batches: dict[Hashable, list[Batch]] = {}

    @property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether its results are exact."""

    def request(self) -> Request:
        """What it asks of the compiler for a score. Other results add to that."""
        return self.plain_request

    def kept_for_smoothing(self, plan: Plan) -> int:
        return every_layer(plan)

    def kept_for_scoring(self, plan: Plan) -> int:
        return nothing(plan)

    def plan(self) -> Plan:
        return self.plan_for(self.request(), self.sequences[0].inputs)

    def plan_for(self, request: Request, inputs: Mapping[str, np.ndarray]) -> Plan:
        return self.planner.plan(request, inputs)

    def log_likelihoods(self, sets: Sequence[Parameters]) -> np.ndarray:
        def score(run: Run) -> np.ndarray:
            run.score()
            return run.log_likelihoods.reshape(len(run.batch.members), -1)

        scores = np.empty((len(self.sequences), len(sets)))
        batches = self.batches(self.request(), sets, self.kept_for_scoring)
        for batch, found in zip(batches, self.per_batch(score, batches, sets), strict=True):
            scores[batch.members, batch.sets.start : batch.sets.stop] = found
        return scores

    def filter(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        def filtered(run: Run) -> list[Marginals]:
            return self._marginals(run, nodes, run.filter(run.plan.marginal_factors))

        request = self.request()._replace(marginals=uncertain(nodes, self.sequences), filtered=True)
        return self.per_sequence(filtered, self.batches(request, [parameters], nothing), parameters)

    def smooth(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        def smoothed(run: Run) -> list[Marginals]:
            return self._marginals(run, nodes, run.smooth(run.plan.marginal_factors))

        request = self.request()._replace(marginals=uncertain(nodes, self.sequences))
        return self.per_sequence(smoothed, self.batches(request, [parameters], self.kept_for_smoothing), parameters)

    def counts(
        self, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None = None
    ) -> list[Counts]:
        batches = self.batches(self.request(), sets, every_layer)
        work = partial(_attempt, partial(_count, set(names), weights), type(self).run, sets, self.options)
        found = [Counts(np.empty(len(self.sequences)), {}, self.is_exact) for _ in sets]
        with distributed(work, batches, self.options.workers) as results:
            for batch, parts in zip(batches, results, strict=True):
                for number, (log_likelihoods, statistics) in zip(batch.sets, parts, strict=True):
                    found[number].log_likelihoods[batch.members] = log_likelihoods
                    for name, part in statistics.items():
                        add_statistics(found[number].statistics, name, part)
        return found

    def stepper(self, parameters: Parameters, nodes: Sequence[str]) -> Stepper:
        request = self.request()._replace(complete=frozenset(), marginals=frozenset(nodes), filtered=True)
        [batch] = self.cut(request, 1, nothing)
        return PlanStepper(type(self).run(batch, [parameters], self.options), nodes, self.is_exact)

    def batches(self, request: Request, sets: Sequence[Parameters], kept: Kept) -> list[Batch]:
        """The batches for a pass under these sets of parameters."""
        return self.cut(request, len(sets), kept)

    def cut(self, request: Request, sets: int, kept: Kept) -> list[Batch]:
        """The sequences in batches. Training asks for the same ones at every step, so they are cut only once."""
        key = request, sets, kept.__name__
        if key not in self._batches:
            found = []
            for members in sharing_a_plan(self.planner, self.sequences):
                plan = self.plan_for(request, self.sequences[members[0]].inputs)
                found += make_batches(self.planner, plan, members, self.sequences, sets, kept(plan))
            self._batches[key] = found
        return self._batches[key]

    def per_batch(
        self, work: Callable[[Any], Result], batches: Sequence[Batch], sets: Sequence[Parameters]
    ) -> list[Result]:
        """The result of `work` on each batch's run. The kernels release the GIL, so threads run side by side."""
        attempt = partial(_attempt, work, type(self).run, sets, self.options)
        if len(batches) == 1:
            return [attempt(batches[0])]
        with side_by_side(attempt, batches, self.options.threads) as results:
            return list(results)

    def per_sequence(
        self, work: Callable[[Any], list[Result]], batches: Sequence[Batch], parameters: Parameters
    ) -> list[Result]:
        """The results of `work`, which gives one for each sequence of a run, in the caller's order."""
        found: dict[int, Result] = {}
        for batch, results in zip(batches, self.per_batch(work, batches, [parameters]), strict=True):
            found.update(zip(batch.members, results, strict=True))
        return [found[number] for number in range(len(found))]

    def _marginals(self, run: Run, nodes: Sequence[str], posteriors: Posteriors) -> list[Marginals]:
        """The results of a run that has just filtered or smoothed."""
        run.require_possible()
        states, exact = run.plan.graph.states_of(nodes), self.is_exact
        kept = node_marginals(run.batch, nodes, posteriors, run.sets[0])
        return [
            Marginals(own, states, log_likelihood, exact, changes)
            for own, log_likelihood, changes in zip(kept, run.log_likelihoods.tolist(), run.changes(), strict=True)
        ]


def _count(names: Collection[str], weights: np.ndarray | None, run: Run) -> list[tuple[np.ndarray, dict[str, Any]]]:
    """For each of a run's sets of parameters: its sequences' log-likelihoods, and the statistics of `names`."""
    own_weights = None if weights is None else np.asarray(weights, dtype=float)[run.batch.members]
    tally = Tally(run.batch, run.sets, names, own_weights)
    run.count(tally)
    return list(zip(run.log_likelihoods.reshape(-1, len(run.sets)).T, tally.sums, strict=True))


def _attempt(
    work: Callable[[Any], Result], run: MakeRun, sets: Sequence[Parameters], options: Options, batch: Batch
) -> Result:
    """The result of `work` on a batch. If a beam leaves a sequence no path, the batch runs again without the beam."""
    try:
        return work(run(batch, sets, options))
    except BeamTooNarrow:
        return work(run(batch, sets, replace(options, beam=None)))
