"""Which engine serves a call."""

import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from dbnav.compiler.clusters import candidates, hold_everything
from dbnav.compiler.plan import Plan, TooLarge
from dbnav.compiler.planner import Planner
from dbnav.engine.evidence import Evidence
from dbnav.engine.gaussian.engine import GaussianEngine
from dbnav.engine.gaussian.unknowns import needs_integration
from dbnav.engine.interface import Counts, Engine, Parameters, Stepper
from dbnav.engine.options import Options
from dbnav.engine.planned.exact import ExactEngine
from dbnav.engine.planned.factored import FactoredEngine
from dbnav.engine.planned.reference import ReferenceEngine
from dbnav.engine.results import ApproximationWarning, Marginals, Path
from dbnav.errors import DbnavError

Result = TypeVar("Result")


def engine_for(planner: Planner, sequences: Sequence[Evidence], options: Options) -> Engine:
    """The engine that the setting `inference` names, unless continuous values have to be integrated out."""
    if needs_integration(planner.graph, sequences):
        return GaussianEngine(planner, sequences, options)
    return ENGINES[options.inference](planner, sequences, options)


def serving(engine: Engine, nodes: Collection[str]) -> Engine:
    """An engine that gives these nodes' marginals. Only the Gaussian one does so for continuous nodes."""
    if isinstance(engine, GaussianEngine) or all(engine.graph.nodes[name].states for name in nodes):
        return engine
    return GaussianEngine(engine.planner, engine.sequences, engine.options)


def for_online(engine: Engine, parameters: Parameters) -> Engine:
    """A Gaussian parent may go missing at any frame, so the Gaussian engine takes the model if it can."""
    if any(map(engine.graph.is_gaussian, engine.graph.covariates)):
        gaussian = GaussianEngine(engine.planner, engine.sequences, engine.options)
        with suppress(DbnavError):
            gaussian.stepper(parameters, [])
            return gaussian
    return engine


def _factored(planner: Planner, sequences: Sequence[Evidence], options: Options) -> Engine:
    """The factored frontier with the given clusters, or else the model's. One cluster is exact inference."""
    clusters = (planner.graph.clusters if options.clusters is None else options.clusters) or ()
    if hold_everything(planner.graph, clusters):
        return ExactEngine(planner, sequences, options)
    return FactoredEngine(planner, sequences, replace(options, clusters=clusters))


class AutoEngine(Engine):
    """Hands each call to exact inference if that fits the budget, and otherwise to an approximation."""

    def __init__(self, planner: Planner, sequences: Sequence[Evidence], options: Options) -> None:
        super().__init__(planner, sequences, options)
        self._exact = ExactEngine(planner, sequences, options)

    def plan(self) -> Plan:
        try:
            return self._exact.plan()
        except TooLarge:
            return self._approximate.plan()

    def log_likelihoods(self, sets: Sequence[Parameters]) -> np.ndarray:
        return self._ask(lambda engine: engine.log_likelihoods(sets))

    def filter(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        return self._ask(lambda engine: engine.filter(parameters, nodes))

    def smooth(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        return self._ask(lambda engine: engine.smooth(parameters, nodes))

    def counts(
        self, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None = None
    ) -> list[Counts]:
        return self._ask(lambda engine: engine.counts(sets, names, weights))

    def best_paths(self, parameters: Parameters) -> list[Path]:
        return self._ask(lambda engine: engine.best_paths(parameters))

    def sampled_paths(self, parameters: Parameters, seed: int | None) -> list[Path]:
        return self._exact.sampled_paths(parameters, seed)

    def stepper(self, parameters: Parameters, nodes: Sequence[str]) -> Stepper:
        return self._ask(lambda engine: engine.stepper(parameters, nodes))

    def _ask(self, question: Callable[[Engine], Result]) -> Result:
        """The answer of the best engine that can give one."""
        try:
            return question(self._exact)
        except TooLarge:
            engine = self._approximate
        message = (
            f"model '{self.graph.name}' is too large for exact inference within {self.options.budget:,} arcs a frame, "
            "so results are approximate: they come from the factored frontier"
        )
        warnings.warn(message, ApproximationWarning, stacklevel=5)
        return question(engine)

    @cached_property
    def _approximate(self) -> Engine:
        """The factored frontier with the given clusters, or the model's, or the coarsest that fit the budget."""
        if self.options.clusters is None and self.graph.clusters is None:
            for clusters in candidates(self.planner.timing(self.plain_request, self.sequences[0].inputs)):
                engine = FactoredEngine(self.planner, self.sequences, replace(self.options, clusters=clusters))
                with suppress(TooLarge):
                    engine.plan()
                    return engine
        return _factored(self.planner, self.sequences, self.options)


ENGINES: dict[str, Callable[[Planner, Sequence[Evidence], Options], Engine]] = {
    "auto": AutoEngine,
    "exact": ExactEngine,
    "ff": _factored,
    "collapsing": AutoEngine,  # With no Gaussians to merge, there is nothing else to accept.
    "reference": ReferenceEngine,
}
