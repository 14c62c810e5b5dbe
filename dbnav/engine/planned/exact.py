"""Exact inference: the whole frontier is carried from frame to frame."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

import numpy as np

from dbnav.compiler.chain import chain_node
from dbnav.compiler.plan import Plan, Request, TooLarge
from dbnav.compiler.products import ProductPlan
from dbnav.engine.along import log_terms
from dbnav.engine.interface import Parameters
from dbnav.engine.options import Options
from dbnav.engine.planned import forms
from dbnav.engine.planned.batches import Batch, pays_to_cut
from dbnav.engine.planned.chain_runs import ChainRun
from dbnav.engine.planned.engine import Kept, MakeRun, PlanEngine, every_layer, nothing
from dbnav.engine.planned.kernel_runs import ExactRun, needs_inner_layers
from dbnav.engine.planned.pieces import PiecewiseRun
from dbnav.engine.planned.product_runs import ProductRun
from dbnav.engine.planned.runs import Run, TracingRun
from dbnav.engine.planned.summed_paths import best_summed_path
from dbnav.engine.results import Path
from dbnav.language.graph import Node


def exact_run(batch: Batch, sets: Sequence[Parameters], options: Options) -> Run:
    """The kind of run that suits the batch."""
    if batch.plan.request.chain:
        return ChainRun(batch, sets, options)
    if batch.plan.request.products:
        return ProductRun(batch, sets, options)
    if len(batch.members) * len(batch.sets) == 1 and pays_to_cut(batch.plan, batch.frames) and not options.beam:
        return PiecewiseRun(batch, sets, options)
    return ExactRun(batch, sets, options)


class ExactEngine(PlanEngine):
    """With a `beam`, it drops the states that fall far behind, and is then no longer exact."""

    run: ClassVar[MakeRun] = exact_run

    @property
    def is_exact(self) -> bool:
        return not self.options.beam

    def batches(self, request: Request, sets: Sequence[Parameters], kept: Kept) -> list[Batch]:
        smooths = not request.paths and kept not in (nothing, self.kept_for_scoring)
        if len(sets) == 1 and self._runs_as_chain(sets[0], smooths):
            with suppress(TooLarge):
                return self.cut(request._replace(products=True, chain=True), 1, nothing)
        return super().batches(request, sets, kept)

    def _runs_as_chain(self, parameters: Parameters, smooths: bool) -> bool:
        """Whether the model may be a chain, and that form promises to be the fastest for a pass."""
        node = self.chain
        if node is None:
            return False
        lengths = [sequence.length for sequence in self.sequences]
        states = len(self.graph.states(node.name))
        return forms.chain_is_faster(states, lengths, smooths) and forms.suits_chain(node, parameters)

    @cached_property
    def chain(self) -> Node | None:
        """The hidden node, if the model may be a chain."""
        if self.options.beam or not self.sequences:
            return None
        return chain_node(self.graph, self.request())

    def plan_for(self, request: Request, inputs: Mapping[str, np.ndarray]) -> Plan:
        return forms.exact_plan(self.planner, request, inputs, self.sequences, self.options)

    def kept_for_smoothing(self, plan: Plan) -> int:
        if isinstance(plan, ProductPlan) or needs_inner_layers(plan, self.options.beam):
            return every_layer(plan)
        return plan.sizes[0]

    def best_paths(self, parameters: Parameters) -> list[Path]:
        def decode(run: TracingRun) -> list[Path]:
            paths = self._paths(run, run.trace(None), run.log_likelihoods.tolist())
            # The kernel maximises over all that is enumerated, which is wrong for an observation that is missing.
            for position, sequence in enumerate(run.batch.sequences if self.graph.observed_parents else ()):
                if missing := sequence.incomplete(self.graph.observed_parents):
                    paths[position] = best_summed_path(run.batch.only(position, range(1)), parameters, missing)
            return paths

        return self.per_sequence(
            decode, self.batches(self.request()._replace(paths=True), [parameters], every_layer), parameters
        )

    def sampled_paths(self, parameters: Parameters, seed: int | None) -> list[Path]:
        entropy = np.random.SeedSequence(seed).entropy

        def sample(run: TracingRun) -> list[Path]:
            # Each sequence has a random stream of its own, so its path does not depend on how the batches are cut.
            batch = run.batch
            streams = [np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(n,))) for n in batch.members]
            draws = [rng.random((n + 1, run.plan.depth)) for rng, n in zip(streams, batch.lengths, strict=True)]
            traced = run.trace(np.vstack([each[:-1] for each in draws] + [each[-1] for each in draws]))
            paths = self._paths(run, traced, [0.0] * len(draws))
            for path, sequence in zip(paths, batch.sequences, strict=True):
                path.log_probability = sum(log_terms(self.graph, parameters, sequence, path.indices).values())
            return paths

        return self.per_sequence(
            sample, self.batches(self.request()._replace(paths=True), [parameters], every_layer), parameters
        )

    def _paths(
        self, run: Run, traced: Sequence[Mapping[str, np.ndarray]], log_probabilities: Sequence[float]
    ) -> list[Path]:
        """The results for the states that a run has traced."""
        states, exact = run.plan.graph.states_of(self.graph.enumerated), self.is_exact
        found = zip(traced, log_probabilities, strict=True)
        return [Path(indices, states, log_probability, exact) for indices, log_probability in found]
