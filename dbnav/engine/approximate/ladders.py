"""The approximations that can be tried, each kind from its cheapest to the best that the budget allows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from dbnav.compiler.clusters import hold_everything
from dbnav.compiler.plan import Clusters
from dbnav.compiler.planner import Planner
from dbnav.compiler.proposals import Link, Links
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Engine
from dbnav.engine.options import Options, Pruning
from dbnav.engine.planned.factored import FactoredEngine
from dbnav.engine.sparse.engine import SparseEngine, most_arcs

GROWTH = 4
"""Each rung of the sparse frontier has this many times the arcs of the one below."""
FIRST_ARCS, LEAST_WIDTH = 1500, 48
"""The lowest rung has about so many arcs, and so many for each node, unless the budget is small."""
TRAINING_ARCS, TRAINING_COST = 125_000, 512
"""Training makes hundreds of passes, so past so many arcs each is charged to the budget so many times."""
AVERAGED_RUNS = 6
SWEEPS = 5
MOST_OVERESTIMATE = 100
"""Clusters are not tried if their arcs are guessed at this many times the budget."""

# Rough costs in seconds. They decide only which kind of approximation is tried next.
SPARSE_NODE, SPARSE_ARC = 2e-5, 1e-7
FACTORED_ARC, COMPILED_NODE, COMPILED_ARC = 1e-8, 5e-4, 5e-7


class Rung(NamedTuple):
    """One approximation."""

    family: type[Engine]
    options: Options
    cost: float
    cut: frozenset[Link] | None = None
    """For the factored frontier, the links that its clusters cut."""
    may_be_skipped: bool = False
    """Whether later rungs may fit the budget even if this one does not."""
    runs: int = 1
    """For the sparse frontier, how many runs with different draws are averaged."""

    def engine(self, planner: Planner, sequences: Sequence[Evidence]) -> Engine:
        return self.family(planner, sequences, self.options)

    def run(self, number: int) -> "Rung":
        """One of its `runs`."""
        arcs, seed, _ = self.options.pruning
        assert seed is not None
        return self._replace(options=replace(self.options, pruning=Pruning(arcs, hash((seed, number)))), runs=1)

    @property
    def is_sparse(self) -> bool:
        return self.family is SparseEngine

    @property
    def name(self) -> str:
        return "the sparse frontier" if self.is_sparse else "the factored frontier"


class Ladder(ABC):
    def __init__(self, engine: Engine) -> None:
        """The rungs are for the sequences and the options of this engine."""
        self.engine, self.options = engine, engine.options
        self.timing = engine.planner.timing(engine.plain_request, engine.sequences[0].inputs)
        self.frames = sum(sequence.length for sequence in engine.sequences)

    @abstractmethod
    def rungs(self) -> Iterator[Rung]:
        """From the cheapest up."""


class SparseLadder(Ladder):
    def __init__(self, engine: Engine, samples: bool, averages: bool = False, first_arcs: int = FIRST_ARCS) -> None:
        """If it `samples`, each rung draws its own states to stand for those that it drops.

        If it `averages`, the top two rungs come once more, each as the mean of several runs.
        """
        super().__init__(engine)
        self.samples, self.averages, self.first_arcs = samples, averages, first_arcs
        self.most_arcs = most_arcs(self.options.budget)
        if self.options.training:
            self.most_arcs = min(self.most_arcs, max(TRAINING_ARCS, self.options.product_budget // TRAINING_COST))

    def rungs(self) -> Iterator[Rung]:
        """The top one is the budget. It has half of that below it, so that the last comparison is a close one."""
        most, nodes = self.most_arcs, len(self.timing.nodes)
        least = max(self.first_arcs, LEAST_WIDTH * nodes)
        shares = [1, 2, *(2 * GROWTH**power for power in range(1, 16) if most // GROWTH**power >= least)]
        steps = [(share, 1) for share in reversed(shares)]
        if self.averages:
            steps += [(2, AVERAGED_RUNS), (1, AVERAGED_RUNS)]
        for number, (share, runs) in enumerate(steps):
            arcs = max(1, most // share)
            options = replace(self.options, pruning=Pruning(arcs, number if self.samples else None))
            yield Rung(SparseEngine, options, runs * self.frames * (SPARSE_NODE * nodes + SPARSE_ARC * arcs), runs=runs)

    def is_hopeless(self, rung: Rung, dropped: float) -> bool:
        """Whether a rung drops so much in a frame that even the top one would drop most of the probability."""
        assert rung.options.pruning.arcs is not None
        return math.exp(-2) * rung.options.pruning.arcs / self.most_arcs > 1 - dropped


class FactoredLadder(Ladder):
    @cached_property
    def links(self) -> Links:
        return Links(self.timing)

    def rungs(self) -> Iterator[Rung]:
        """One cluster for each node, then any clusters of the call or the model, and then ever larger ones."""
        graph, proposals = self.engine.graph, self.links.proposals()
        if len(self.links.sizes) < 2:
            return
        given = graph.clusters if self.options.clusters is None else self.options.clusters
        has_own = bool(given and not hold_everything(graph, given))
        yield self._rung(next(proposals))._replace(may_be_skipped=has_own)
        if given and has_own:
            yield self._rung(given)._replace(may_be_skipped=True)
        for clusters in proposals:
            if self.links.arcs(clusters) > MOST_OVERESTIMATE * self.options.budget:
                return
            yield self._rung(clusters)

    def _rung(self, clusters: Clusters) -> Rung:
        arcs = min(self.links.arcs(clusters), self.options.budget)
        cost = COMPILED_NODE * len(self.timing.nodes) + arcs * (COMPILED_ARC + self.frames * FACTORED_ARC)
        options = replace(self.options, clusters=clusters, sweeps=max(self.options.sweeps or 0, SWEEPS))
        return Rung(FactoredEngine, options, cost, self.links.cut_by(clusters))
