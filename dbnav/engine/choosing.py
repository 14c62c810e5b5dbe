"""Which engine serves a call."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from dbnav.compiler.clusters import hold_everything
from dbnav.compiler.plan import Plan, TooLarge
from dbnav.compiler.planner import Planner
from dbnav.engine.complete import Occurrences, can_be_counted
from dbnav.engine.evidence import Evidence
from dbnav.engine.gaussian.engine import GaussianEngine
from dbnav.engine.gaussian.unknowns import needs_integration
from dbnav.engine.interface import Counts, Engine, Parameters, Stepper
from dbnav.engine.options import Options, Pruning
from dbnav.engine.planned.exact import ExactEngine
from dbnav.engine.planned.factored import FactoredEngine
from dbnav.engine.planned.reference import ReferenceEngine
from dbnav.engine.results import Marginals, Path
from dbnav.engine.sparse.engine import SparseEngine
from dbnav.errors import DbnavError

Result = TypeVar("Result")
FAST_BEAM_ARCS = 500_000
"""A beam saves a compiled plan little, so with one, "auto" gives larger models than this to the sparse frontier."""


def engine_for(planner: Planner, sequences: Sequence[Evidence], options: Options) -> Engine:
    """The engine that the setting `inference` names, unless continuous values have to be integrated out."""
    if needs_integration(planner.graph, sequences):
        return _gaussian(planner, sequences, options)
    return ENGINES[options.inference](planner, sequences, options)


def serving(engine: Engine, nodes: Collection[str]) -> Engine:
    """An engine that gives these nodes' marginals. Only the Gaussian one does so for continuous nodes."""
    if isinstance(engine, GaussianEngine) or all(engine.graph.nodes[name].states for name in nodes):
        return engine
    return _gaussian(engine.planner, engine.sequences, engine.options)


def for_online(engine: Engine, parameters: Parameters) -> Engine:
    """A Gaussian parent may go missing at any frame, so the Gaussian engine takes the model if it can."""
    if not isinstance(engine, GaussianEngine) and any(map(engine.graph.is_gaussian, engine.graph.covariates)):
        gaussian = GaussianEngine(engine.planner, engine.sequences, engine.options)
        with suppress(DbnavError):
            gaussian.stepper(parameters, [])
            return gaussian
    return engine


def _gaussian(planner: Planner, sequences: Sequence[Evidence], options: Options) -> Engine:
    """Where discrete nodes may choose among Gaussians, "auto" checks what is lost by merging those."""
    if options.inference != "auto" or options.training or not planner.graph.enumerated:
        return GaussianEngine(planner, sequences, options)
    from dbnav.engine.gaussian.deepening import DeepeningEngine  # most runs never need it

    return DeepeningEngine(planner, sequences, options)


def _factored(planner: Planner, sequences: Sequence[Evidence], options: Options) -> Engine:
    """The factored frontier with the given clusters, or else the model's. One cluster is exact inference."""
    clusters = (planner.graph.clusters if options.clusters is None else options.clusters) or ()
    if hold_everything(planner.graph, clusters):
        return ExactEngine(planner, sequences, options)
    return FactoredEngine(planner, sequences, replace(options, clusters=clusters))


def _sparse(planner: Planner, sequences: Sequence[Evidence], options: Options) -> Engine:
    """A beam says how much to keep. Without one, the sparse frontier finds that out."""
    if options.beam:
        return SparseEngine(planner, sequences, options)
    from dbnav.engine.approximate.engine import WideningEngine  # most runs never need it

    return WideningEngine(planner, sequences, options)


def ranked_paths(engine: Engine, parameters: Parameters, count: int) -> list[list[Path]]:
    """Each sequence's `count` best paths. Exact ones come from the sparse frontier too, with nothing dropped."""
    options = engine.options
    if isinstance(engine, GaussianEngine):
        raise DbnavError("`best_paths` cannot integrate out hidden or missing continuous values; `viterbi` can")
    if options.inference in ("ff", "sparse"):
        return engine.ranked_paths(parameters, count)
    if options.beam:
        return SparseEngine(engine.planner, engine.sequences, options).ranked_paths(parameters, count)
    unpruned = SparseEngine(engine.planner, engine.sequences, replace(options, pruning=Pruning(allowed=False)))
    if not isinstance(engine, AutoEngine):
        return unpruned.ranked_paths(parameters, count)
    with suppress(TooLarge):
        return unpruned.ranked_paths(parameters, count)
    return engine.ranked_paths(parameters, count)


class AutoEngine(Engine):
    """Hands each call to exact inference if that fits the budget, and otherwise to checked approximations."""

    def __init__(self, planner: Planner, sequences: Sequence[Evidence], options: Options) -> None:
        super().__init__(planner, sequences, options)
        if options.beam and options.budget > FAST_BEAM_ARCS:
            options = replace(options, budget=FAST_BEAM_ARCS, product_budget=FAST_BEAM_ARCS)
        self._exact = ENGINES["exact"](planner, sequences, options)

    def on(self, sequences: Sequence[Evidence]) -> Self:
        other = super().on(sequences)
        if "_approximate" in vars(self):  # It may have learnt which approximation serves.
            other._approximate = self._approximate.on(sequences)
        return other

    def plan(self) -> Plan:
        return self._ask(lambda engine: engine.plan())

    def log_likelihoods(self, sets: Sequence[Parameters]) -> np.ndarray:
        if self._counts_directly(sets):
            return np.column_stack([self._occurrences.log_likelihoods(parameters) for parameters in sets])
        return self._ask(lambda engine: engine.log_likelihoods(sets))

    def filter(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        return self._ask(lambda engine: engine.filter(parameters, nodes))

    def smooth(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        return self._ask(lambda engine: engine.smooth(parameters, nodes))

    def counts(
        self, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None = None
    ) -> list[Counts]:
        if self._counts_directly(sets):
            found = [self._occurrences.counts(parameters, names, weights) for parameters in sets]
            if all(np.isfinite(each.log_likelihoods).all() for each in found):  # If not, a plan finds the frame.
                return found
        return self._ask(lambda engine: engine.counts(sets, names, weights))

    def best_paths(self, parameters: Parameters) -> list[Path]:
        return self._ask(lambda engine: engine.best_paths(parameters))

    def ranked_paths(self, parameters: Parameters, count: int) -> list[list[Path]]:
        return self._approximate.ranked_paths(parameters, count)

    def confirm(self, parameters: Parameters) -> None:
        self._approximate.confirm(parameters)

    def sampled_paths(self, parameters: Parameters, seed: int | None) -> list[Path]:
        return self._exact.sampled_paths(parameters, seed)

    def stepper(self, parameters: Parameters, nodes: Sequence[str]) -> Stepper:
        return self._ask(lambda engine: engine.stepper(parameters, nodes))

    def _counts_directly(self, sets: Sequence[Parameters]) -> bool:
        """Whether this is training on complete data of tables, which needs no plan."""
        if not (self.options.training and sets):
            return False
        return "_occurrences" in vars(self) or can_be_counted(self.graph, sets[0], self.sequences)

    @cached_property
    def _occurrences(self) -> Occurrences:
        return Occurrences(self.graph, self.sequences)

    def _ask(self, question: Callable[[Engine], Result]) -> Result:
        """The answer of the best engine that can give one."""
        try:
            return question(self._exact)
        except TooLarge:
            pass
        return question(self._approximate)

    @cached_property
    def _approximate(self) -> Engine:
        """The engine for calls that are past the budget."""
        if self.options.beam:
            return SparseEngine(self.planner, self.sequences, self.options)
        from dbnav.engine.approximate.engine import CheckedEngine  # most runs never need it

        return CheckedEngine(self.planner, self.sequences, self.options)


ENGINES: dict[str, Callable[[Planner, Sequence[Evidence], Options], Engine]] = {
    "auto": AutoEngine,
    "exact": ExactEngine,
    "ff": _factored,
    "collapsing": AutoEngine,  # With no Gaussians to merge, there is nothing else to accept.
    "sparse": _sparse,
    "reference": ReferenceEngine,
}
