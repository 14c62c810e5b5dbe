"""The sparse frontier as an engine."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbnav.compiler.plan import Plan, Request, SparsePlan, TooLarge
from dbnav.compiler.reachable import existing
from dbnav.compiler.timing import Operation
from dbnav.engine.evidence import Evidence, SequenceError, nodes_with_values
from dbnav.engine.impossible import MOST_RESOLVED, TOO_UNLIKELY, ImpossibleEvidence, impossible_ending, impossible_frame
from dbnav.engine.interface import Belief, Counts, Engine, Parameters, Stepper
from dbnav.engine.results import Marginals, Path, expanded
from dbnav.engine.sparse.paths import best_paths
from dbnav.engine.sparse.posteriors import CountTally, MarginalTally
from dbnav.engine.sparse.rules import Context, Successors
from dbnav.engine.sparse.schedule import Schedule
from dbnav.engine.sparse.search import Frontier, Lattice, Limits, Search
from dbnav.errors import DbnavError

KEPT_SCHEDULES = 64
MOST_ARCS, COST_OF_ARC = 2_000_000, 32
"""An arc costs the sparse frontier about as much as 32 cost a compiled plan. Past `MOST_ARCS` it is charged so."""
FIRST_FRAME = 32
"""The first frame may have up to this many times the arcs of the others. It too gets more in each wider run."""
PACED_GAIN = 1.0
"""A paced search spreads itself thin, so it must be likelier by this many nats to be preferred."""
SPARE_PATHS = 8
"""Where paths that differ only in a missing observation count as one, so many times more are followed."""


class NothingKept(SequenceError):
    """All the states that were kept have died, so the sequence may or may not be possible."""


def most_arcs(budget: int) -> int:
    """How many arcs a frame the sparse frontier may make within a budget."""
    return max(min(budget, MOST_ARCS), budget // COST_OF_ARC)


class SparseEngine(Engine):
    """Keeps the likeliest states: as many as its `pruning` and the budget allow, and only those within any beam.

    A result is exact if nothing was dropped. Otherwise its log-likelihood is a lower bound or, if the pruning has a
    seed, the logarithm of an unbiased estimate.
    """

    def plan(self) -> Plan:
        schedule = self._schedule(self._request(), self.sequences[0])
        timing, width = schedule.timing, self._limits(schedule).width
        return SparsePlan(
            graph=timing.graph,
            request=timing.request,
            frontier=(timing.frontier,),
            reached=[],
            frames=[[]],
            endings=[[]],
            factors=[],
            weights=np.empty((0, 0)),
            width=width,
            branchings=schedule.branchings,
        )

    def log_likelihoods(self, sets: Sequence[Parameters]) -> np.ndarray:
        scores = np.empty((len(self.sequences), len(sets)))
        for column, parameters in enumerate(sets):
            for number, search in self._searches(self._request(), parameters):
                scores[number, column] = self._lattice(number, search, keep=False).last.log_total
        return scores

    def filter(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        found = []
        for number, search in self._searches(self._request(nodes)._replace(filtered=True), parameters):
            length = search.context.sequence.length
            for attempt in _ever_wider(search):
                last, frames, marginals = _filtered(attempt, attempt.start(), range(length), nodes)
                if not _is_lost(last):
                    break
            _require_possible(number, last, frames, length)
            found.append(_marginals(search, marginals, last))
        return found

    def smooth(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        found = []
        for number, search in self._searches(self._request(nodes), parameters):
            lattice, tally = self._possible_lattice(number, search), MarginalTally(search.context, nodes)
            tally.add(lattice.backward(), np.ones(1))
            found.append(_marginals(search, tally.marginals(), lattice.last))
        return found

    def counts(
        self, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None = None
    ) -> list[Counts]:
        found = []
        for parameters in sets:
            log_likelihoods, exact = np.empty(len(self.sequences)), True
            statistics: dict[str, Any] = {}
            for number, search in self._searches(self._request(), parameters):
                lattice = self._possible_lattice(number, search)
                tally = CountTally(search.context, names, 1.0 if weights is None else weights[number], statistics)
                tally.add(lattice.backward(), np.ones(1))
                tally.finish()
                log_likelihoods[number], exact = lattice.last.log_total, exact and not lattice.last.dropped
            found.append(Counts(log_likelihoods, statistics, exact))
        return found

    def best_paths(self, parameters: Parameters) -> list[Path]:
        return [paths[0] for paths in self.ranked_paths(parameters, 1)]

    def ranked_paths(self, parameters: Parameters, count: int) -> list[list[Path]]:
        """The search maximises over a missing observation that has children. Its paths are then ranked again by their
        sums over it, which need not find the best, and so they are not marked exact."""
        found = []
        for number, search in self._searches(self._request(), parameters):
            sequence = search.context.sequence
            is_complete = not sequence.incomplete(self.graph.observed_parents)
            followed = count if is_complete else count * SPARE_PATHS
            lattice = self._possible_lattice(number, replace(search, paths=followed))
            exact, dropped = is_complete and not lattice.last.dropped, _dropped(lattice.last, sequence)
            paths: dict[bytes, Path] = {}
            for indices, total in best_paths(lattice, followed):
                indices, total = self.without_missing(parameters, sequence, indices, total)
                path = Path(indices, search.schedule.graph.states_of(indices), total, exact, dropped)
                paths.setdefault(np.array(list(indices.values())).tobytes(), path)
            found.append(sorted(paths.values(), key=lambda path: -path.log_probability)[:count])
        return found

    def stepper(self, parameters: Parameters, nodes: Sequence[str]) -> Stepper:
        request = self._request()._replace(marginals=frozenset(nodes), filtered=True)
        [(_, search)] = self.on(self.sequences[:1])._searches(request, parameters)
        return SparseStepper(search, nodes)

    def _request(self, nodes: Sequence[str] = ()) -> Request:
        """The marginals of a node that the data have in every frame need no operation."""
        uncertain = frozenset(name for sequence in self.sequences for name in sequence.incomplete(nodes))
        return Request(nodes_with_values(self.sequences), marginals=uncertain)

    def _schedule(self, request: Request, sequence: Evidence) -> Schedule:
        known = self.planner.cache.setdefault(Schedule, {})
        key = request, tuple(map(len, sequence.inputs.values()))
        if (schedule := known.get(key)) is None:
            if len(known) >= KEPT_SCHEDULES:
                known.clear()
            schedule = known[key] = Schedule(self.planner.timing(request, sequence.inputs))
        return schedule

    def _limits(self, schedule: Schedule) -> Limits:
        """The branchings of a step share its arcs equally."""
        most, pruning = most_arcs(self.options.budget), self.options.pruning
        if not pruning.allowed:
            return Limits(most, most, drops=False)
        arcs = min(pruning.arcs or most, most)
        if most < schedule.branchings:
            raise TooLarge(
                f"model '{self.graph.name}' draws {schedule.branchings:,} nodes a frame, and the budget is "
                f"{self.options.budget:,} arcs. Raise `budget`."
            )
        first_arcs = min(FIRST_FRAME * arcs, math.isqrt(arcs * most))
        width, first_width = max(1, arcs // schedule.branchings), max(1, first_arcs // schedule.branchings)
        return Limits(width, first_width, self.options.beam or math.inf, pruning.seed)

    def _searches(self, request: Request, parameters: Parameters) -> Iterator[tuple[int, Search]]:
        """A search for each sequence, with its number. Neighbours with the same inputs share what they work out."""
        inputs: list[bytes] | None = None
        successors: dict[Operation, Successors]
        for number, sequence in enumerate(self.sequences):
            if (own := [values.tobytes() for values in sequence.inputs.values()]) != inputs:
                inputs, schedule, successors = own, self._schedule(request, sequence), {}
            context = Context(schedule, parameters, sequence)
            yield number, Search(context, self._limits(schedule), successors=successors)

    def _lattice(self, number: int, search: Search, keep: bool) -> Lattice:
        """A search that gets to the end, or that shows the sequence to be impossible.

        Under `until`, the paths that end in time can be far behind on the way. A paced search keeps some of those, so
        it is tried as well, and the likelier result stands. A beam is meant to be fast, so then it is a last resort.
        """
        for attempt in _ever_wider(search):
            lattice = Lattice(attempt, keep)
            if not _is_lost(lattice.last):
                break
        if self.graph.until and lattice.last.dropped and (_is_lost(lattice.last) or not self.options.beam):
            paced = Lattice(replace(attempt, limits=attempt.limits._replace(paced=True)), keep)
            if paced.last.log_total > lattice.last.log_total + PACED_GAIN:
                lattice = paced
        if _is_lost(lattice.last):
            raise _nothing_kept(number, lattice.steps, lattice.length)
        return lattice

    def _possible_lattice(self, number: int, search: Search) -> Lattice:
        lattice = self._lattice(number, search, keep=True)
        _require_possible(number, lattice.last, lattice.steps, lattice.length)
        return lattice


class SparseStepper(Stepper):
    """Its belief's numbers are a `Frontier`."""

    exact = False

    def __init__(self, search: Search, nodes: Sequence[str]) -> None:
        self.search, self.nodes = search, nodes

    def advance(self, belief: Belief, frames: Evidence, skip: int) -> tuple[Belief, dict[str, Any]]:
        context = self.search.context._replace(sequence=frames, first_frame=belief.frames - skip)
        search, stop = replace(self.search, context=context), context.first_frame + frames.length
        before = search.start() if belief.numbers is None else belief.numbers
        last, taken, marginals = _filtered(search, before, range(belief.frames, stop), self.nodes)
        if _is_lost(last):
            raise DbnavError(
                f"frame {taken - 1} is impossible in every state that the sparse frontier kept. An online filter "
                "cannot go back to those that it dropped: use a wider `beam` or none, or a larger `budget`"
            )
        _require_possible(0, last, taken, stop)
        return Belief(stop, last.log_total, last), {name: expanded(each)[skip:] for name, each in marginals.items()}

    def joint(self, belief: Belief) -> tuple[dict[str, np.ndarray], np.ndarray]:
        schedule, frontier = self.search.schedule, belief.numbers
        labels = {
            str(var): schedule.graph.states(var.name).labels[schedule.column(frontier.words, var.earlier(1))]
            for var in existing(schedule.timing.frontier, belief.frames - 1)
        }
        return labels, np.exp(frontier.logs)


def _ever_wider(search: Search) -> Iterator[Search]:
    """The search, and then those to try if it loses every path."""
    yield search
    limits = search.limits
    if limits.beam < math.inf:
        for beam in (2 * limits.beam + 10, 8 * limits.beam + 100, math.inf):
            yield replace(search, limits=limits._replace(beam=beam))


def _is_lost(frontier: Frontier) -> bool:
    """Whether it has no states, but might have had if none had been dropped."""
    return not len(frontier.logs) and frontier.dropped > 0


def _filtered(
    search: Search, frontier: Frontier, frames: range, nodes: Sequence[str]
) -> tuple[Frontier, int, dict[str, Any]]:
    """The last frontier, the number of frames that it has taken, and the marginals. It stops if all states die."""
    tally = MarginalTally(search.context, nodes)
    for frame in frames:
        frontier, stages = search.step(frontier, frame)
        if not len(frontier.logs):
            return frontier, frame + 1, {}
        tally.add(reversed(stages), np.exp(frontier.logs))
    return frontier, frames.stop, tally.marginals()


def _require_possible(number: int, last: Frontier, steps: int, length: int) -> None:
    """Raise an error unless the frontier after so many steps, of which the ending is one, has a usable probability."""
    if _is_lost(last):
        raise _nothing_kept(number, steps, length)
    if not len(last.logs):
        raise impossible_ending(number, length) if steps > length else impossible_frame(number, steps - 1)
    if not abs(last.log_total) < MOST_RESOLVED:
        raise ImpossibleEvidence(number, TOO_UNLIKELY)


def _nothing_kept(number: int, steps: int, length: int) -> NothingKept:
    frame = min(steps, length) - 1
    what = f"end at its last frame, frame {frame}" if steps > length else f"explain frame {frame}"
    cause = f"none of the states that the sparse frontier kept can {what}. Either the sequence is impossible under"
    return NothingKept(number, f"{cause} the model, or it needs a larger `budget`", frame)


def _dropped(last: Frontier, sequence: Evidence) -> float:
    """The share of the probability that was dropped in an average frame."""
    return -math.expm1(-last.dropped / sequence.length)


def _marginals(search: Search, kept: dict[str, Any], last: Frontier) -> Marginals:
    states, dropped = search.schedule.graph.states_of(kept), _dropped(last, search.context.sequence)
    return Marginals(kept, states, last.log_total, not last.dropped, dropped=dropped)
