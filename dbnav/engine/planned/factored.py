"""The factored frontier: one belief is carried for each cluster, in place of one for the whole frontier."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from dbnav.compiler.clusters import hold_everything, neighbours
from dbnav.compiler.plan import Clusters, Plan, Request, TooLarge
from dbnav.compiler.planner import Planner
from dbnav.engine.along import log_terms, mend
from dbnav.engine.evidence import Evidence, renumbered
from dbnav.engine.interface import Parameters
from dbnav.engine.options import Options
from dbnav.engine.planned.engine import MakeRun, PlanEngine, every_layer, nothing
from dbnav.engine.planned.exact import ExactEngine
from dbnav.engine.planned.kernel_runs import FactoredRun, MaxProductRun, most_sweeps
from dbnav.engine.results import FewStates, Path, expanded
from dbnav.errors import DbnavError


class FactoredEngine(PlanEngine):
    """Its clusters are those of the options. A frontier node that none of them lists is a cluster of its own."""

    run: ClassVar[MakeRun] = FactoredRun

    def __init__(self, planner: Planner, sequences: Sequence[Evidence], options: Options) -> None:
        if options.beam:
            raise DbnavError("`beam` prunes exact inference; it cannot be used with the factored frontier")
        super().__init__(planner, sequences, options)

    @property
    def is_exact(self) -> bool:
        return False

    def request(self) -> Request:
        return super().request()._replace(clusters=self.options.clusters or ())

    def kept_for_scoring(self, plan: Plan) -> int:
        return every_layer(plan) if most_sweeps(plan, self.options) > 1 else nothing(plan)

    def best_paths(self, parameters: Parameters) -> list[Path]:
        """Max-product belief propagation, and then each node's best state.

        Clusters can disagree, so that together their states are impossible. The path is then mended node by node. If
        that runs into the evidence, the clusters that disagreed are merged and the sequence is decoded again, which
        ends at the latest with one cluster and the exact path.
        """
        nodes = self.graph.enumerated
        decoded = _MaxProductEngine(self.planner, self.sequences, self.options).smooth(parameters, nodes)
        found: dict[int, Path] = {}
        blamed: set[str] = set()
        for number, (sequence, marginals) in enumerate(zip(self.sequences, decoded, strict=True)):
            indices = {name: _best_states(marginals.kept[name]) for name in nodes}
            terms = log_terms(self.graph, parameters, sequence, indices)
            wrong = {name for name, term in terms.items() if term == -np.inf}
            if wrong and not self.graph.until:  # Mending looks only forward, so it would hardly end on the right frame.
                mend(self.graph, parameters, sequence, indices)
                terms = log_terms(self.graph, parameters, sequence, indices)
            if -np.inf in terms.values():
                blamed |= wrong
            else:
                found[number] = self._path(parameters, sequence, indices, sum(terms.values()))
        if failed := [number for number in range(len(decoded)) if number not in found]:
            found.update(zip(failed, self._decode_again(parameters, failed, blamed), strict=True))
        return [found[number] for number in range(len(decoded))]

    def _path(self, parameters: Parameters, sequence: Evidence, indices: dict[str, np.ndarray], total: float) -> Path:
        """The result for a possible path, with any missing observations taken out of it and summed over."""
        indices, total = self.without_missing(parameters, sequence, indices, total)
        return Path(indices, self.graph.sized(sequence.inputs).states_of(indices), total, False)

    def _decode_again(self, parameters: Parameters, failed: list[int], blamed: Collection[str]) -> list[Path]:
        """The best paths of some sequences, with the clusters merged that made the nodes `blamed` impossible."""
        graph, sequences = self.graph, [self.sequences[number] for number in failed]
        reads = neighbours(self.planner.timing(self.request(), sequences[0].inputs))
        ending = {name for var in (graph.until.reads if graph.until else ()) for name in {var.name} | reads[var.name]}
        families = [{name} | reads[name] if name else ending for name in sorted(blamed)]
        listed = self.options.clusters or ()
        alone = sorted(graph.remembered.intersection(graph.enumerated).difference(*listed))
        clusters = _merged((*listed, *((name,) for name in alone)), families)
        engine = ExactEngine if hold_everything(graph, clusters) else FactoredEngine
        try:
            with renumbered(failed):
                return engine(self.planner, sequences, replace(self.options, clusters=clusters)).best_paths(parameters)
        except TooLarge as error:
            raise TooLarge(f"the factored frontier finds no possible path, and coarser ones fail: {error}") from None


class _MaxProductEngine(FactoredEngine):
    """Its marginals are those of the best path through each state."""

    run: ClassVar[MakeRun] = MaxProductRun


def _best_states(marginals: Any) -> np.ndarray:
    """The likeliest state in each frame."""
    if isinstance(marginals, FewStates):
        return marginals.states[marginals.probabilities.argmax(axis=1)]
    return expanded(marginals).argmax(axis=1)


def _merged(clusters: Clusters, families: list[set[str]]) -> Clusters:
    """Join the clusters that share a family; if that joins none, join them in pairs."""
    merged = list(clusters)
    for family in families:
        touched = [cluster for cluster in merged if family.intersection(cluster)]
        if len(touched) > 1:
            merged = [cluster for cluster in merged if cluster not in touched] + [sum(touched, ())]
    if len(merged) == len(clusters):
        merged = [sum(clusters[first : first + 2], ()) for first in range(0, len(clusters), 2)]
    return tuple(sorted(tuple(dict.fromkeys(cluster)) for cluster in merged))
