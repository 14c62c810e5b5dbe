"""Exact inference: the whole frontier is carried from frame to frame."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from dbnav.compiler.plan import Plan
from dbnav.engine.along import log_terms
from dbnav.engine.interface import Parameters
from dbnav.engine.planned.engine import PlanEngine, every_layer
from dbnav.engine.planned.kernel_runs import ExactRun, needs_inner_layers
from dbnav.engine.planned.paths import paths_along
from dbnav.engine.planned.runs import Run, TracingRun
from dbnav.engine.planned.summed_paths import best_summed_path
from dbnav.engine.results import Path


class ExactEngine(PlanEngine):
    """With a `beam`, it drops the states that fall far behind, and is then no longer exact."""

    run: ClassVar[type[Run]] = ExactRun

    @property
    def is_exact(self) -> bool:
        return not self.options.beam

    def kept_for_smoothing(self, plan: Plan) -> int:
        return every_layer(plan) if needs_inner_layers(plan, self.options.beam) else plan.sizes[0]

    def best_paths(self, parameters: Parameters) -> list[Path]:
        def decode(run: TracingRun) -> list[Path]:
            arcs = run.best_arcs()
            run.require_possible()
            paths = self._paths(run, arcs, run.log_likelihoods.tolist())
            # The kernel maximises over all that is enumerated, which is wrong for an observation that is missing.
            for position, sequence in enumerate(run.batch.sequences):
                if missing := sequence.incomplete(self.graph.observed_parents):
                    paths[position] = best_summed_path(run.batch.only(position, range(1)), parameters, missing)
            return paths

        return self.per_sequence(decode, self.batches(self.request()._replace(paths=True), 1, every_layer), parameters)

    def sampled_paths(self, parameters: Parameters, seed: int | None) -> list[Path]:
        entropy = np.random.SeedSequence(seed).entropy

        def sample(run: TracingRun) -> list[Path]:
            # Each sequence has a random stream of its own, so its path does not depend on how the batches are cut.
            batch = run.batch
            streams = [np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(n,))) for n in batch.members]
            draws = [rng.random((n + 1, run.plan.depth)) for rng, n in zip(streams, batch.lengths, strict=True)]
            arcs = run.sampled_arcs(np.vstack([each[:-1] for each in draws] + [each[-1] for each in draws]))
            run.require_possible()
            paths = self._paths(run, arcs, [0.0] * len(draws))
            for path, sequence in zip(paths, batch.sequences, strict=True):
                path.log_probability = sum(log_terms(self.graph, parameters, sequence, path.indices).values())
            return paths

        return self.per_sequence(sample, self.batches(self.request()._replace(paths=True), 1, every_layer), parameters)

    def _paths(self, run: Run, arcs: np.ndarray, log_probabilities: Sequence[float]) -> list[Path]:
        states, exact = run.plan.graph.states_of(self.graph.enumerated), self.is_exact
        found = zip(paths_along(run.batch, arcs), log_probabilities, strict=True)
        return [Path(indices, states, log_probability, exact) for indices, log_probability in found]
