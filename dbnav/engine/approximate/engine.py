"""Engines that climb ladders of approximations until the estimated error is small enough."""

import math
from abc import abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dbnav.compiler.plan import Plan, TooLarge
from dbnav.compiler.planner import Planner
from dbnav.engine.approximate.climb import Ask, Climb
from dbnav.engine.approximate.estimates import Verdict, first_result, judge_marginals, judge_paths
from dbnav.engine.approximate.ladders import FactoredLadder, Ladder, Rung, SparseLadder
from dbnav.engine.approximate.trials import TRIAL_FRAMES, first_frames, simulated, warn
from dbnav.engine.evidence import Evidence, renumbered
from dbnav.engine.impossible import ImpossibleEvidence
from dbnav.engine.interface import Counts, Engine, Parameters, Stepper
from dbnav.engine.options import Options, Pruning
from dbnav.engine.results import ApproximationWarning, Marginals, Path
from dbnav.engine.sparse.engine import NothingKept, SparseEngine

WIDE_START = 20_000
"""The arcs with which inference "sparse" starts. Below that, its time goes to the steps themselves."""
DRIFT = 0.25
"""Training chooses again when the log-likelihood has moved by this many nats a frame."""


@dataclass
class _Choice:
    """The approximation that training uses, and the log-likelihood a frame when it was chosen."""

    rung: Rung | None = None
    level: float | None = None


class ClimbingEngine(Engine):
    """Each sequence climbs for itself, so its result does not depend on the others in the call."""

    def __init__(self, planner: Planner, sequences: Sequence[Evidence], options: Options) -> None:
        super().__init__(planner, sequences, options)
        self._choice = _Choice()

    @abstractmethod
    def ladders(self, for_paths: bool) -> list[Ladder]:
        """The kinds of approximation that it may use."""

    def deliver(self, verdicts: Sequence[Verdict[Any]], of_scores: bool = False) -> None:
        """Called with the verdicts before their answers are returned. It may warn, or refuse."""

    def on(self, sequences: Sequence[Evidence]) -> Self:
        """Training tries many starts on parts of its data, which then need not each choose anew."""
        other = super().on(sequences)
        other._choice = replace(self._choice)
        return other

    def plan(self) -> Plan:
        """Which approximation answers depends on the frames. This is the first that fits, or training's present one."""
        if self._choice.rung:
            return self._choice.rung.engine(self.planner, self.sequences).plan()
        ladders = self.ladders(for_paths=False)
        for ladder in ladders:
            if isinstance(ladder, FactoredLadder) and self.options.training and ladder.links.are_tied:
                break  # Training plans its effort by this, and such models mostly end with the sparse frontier.
            if isinstance(ladder, FactoredLadder) and (rung := next(ladder.rungs(), None)):
                with suppress(TooLarge):
                    return rung.engine(self.planner, self.sequences).plan()
        *_, widest = ladders[-1].rungs()
        return widest.engine(self.planner, self.sequences).plan()

    def log_likelihoods(self, sets: Sequence[Parameters]) -> np.ndarray:
        if self.options.training and self._choice.rung:
            with suppress(NothingKept):
                return self._choice.rung.engine(self.planner, self.sequences).log_likelihoods(sets)
        scores, verdicts = np.full((len(self.sequences), len(sets)), -np.inf), []
        for column, parameters in enumerate(sets):
            for number, verdict in self._possible_verdicts(parameters).items():
                scores[number, column] = verdict.attempt.answer.log_likelihood
                verdicts.append(verdict)
        self._offer(verdicts, of_scores=True)
        return scores

    def filter(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        judged = self._judged(nodes)
        return self._marginals(self._climb(lambda engine: engine.filter(parameters, judged)), nodes)

    def smooth(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        return self._marginals(self._smoothed(parameters, self._judged(nodes)), nodes)

    def counts(
        self, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None = None
    ) -> list[Counts]:
        """What suits flat parameters may not suit sharp ones, so the choice is made again as the likelihood moves."""
        choice, frames = self._choice, sum(sequence.length for sequence in self.sequences)
        found = None
        if choice.rung and self.options.training:
            with suppress(NothingKept):
                found = choice.rung.engine(self.planner, self.sequences).counts(sets, names, weights)
        leader = 0
        if found:
            leader = int(np.argmax([each.log_likelihoods.sum() for each in found]))
            level = found[leader].log_likelihoods.sum() / frames
            choice.level = level if choice.level is None else choice.level
            if abs(level - choice.level) < DRIFT:
                return found
        before, choice.rung = choice.rung, self._choose(sets[leader])
        if not found or before != choice.rung:
            found = self._counts_from(choice.rung, sets, names, weights)
        choice.level = found[leader].log_likelihoods.sum() / frames
        return found

    def best_paths(self, parameters: Parameters) -> list[Path]:
        if not self.sequences:
            return []
        if self.options.training and self._choice.rung:  # Paths only guide a start, which is not worth a climb.
            with suppress(NothingKept, TooLarge):
                return self._choice.rung.engine(self.planner, self.sequences).best_paths(parameters)
        ladders = self.ladders(for_paths=True)
        found = self._paths(lambda engine: [[path] for path in engine.best_paths(parameters)], ladders)
        return [paths[0] for paths in found]

    def ranked_paths(self, parameters: Parameters, count: int) -> list[list[Path]]:
        if not self.sequences:
            return []
        ladders = [ladder for ladder in self.ladders(for_paths=True) if isinstance(ladder, SparseLadder)]
        return self._paths(lambda engine: engine.ranked_paths(parameters, count), ladders)

    def stepper(self, parameters: Parameters, nodes: Sequence[str]) -> Stepper:
        """The frames are yet to come, so the choice is made on a sample of the model."""
        # An online filter makes single, quick runs, as training does.
        sample = simulated(self, parameters, TRIAL_FRAMES // 2)
        trial = type(self)(self.planner, [sample], replace(self.options, training=True))
        [verdict] = trial._climb(lambda engine: engine.filter(parameters, trial._judged(nodes)))
        verdict.attempt.answer.exact = False  # Nothing was dropped from the sample, at most.
        self.deliver([verdict])
        rung = verdict.attempt.rung
        if rung.is_sparse:  # Real frames may surprise it more than its own do, and it cannot go back.
            arcs, seed, _ = rung.options.pruning
            rung = rung._replace(options=replace(rung.options, pruning=Pruning(arcs and 4 * arcs, seed)))
        return rung.engine(self.planner, self.sequences).stepper(parameters, nodes)

    def confirm(self, parameters: Parameters) -> None:
        self.deliver(self._trial(parameters))

    def _judged(self, nodes: Sequence[str]) -> list[str]:
        """The nodes by whose marginals approximations are compared: those that are wanted, if any are hidden."""
        if not set(nodes).isdisjoint(self.graph.hidden):
            return list(nodes)
        carried = [name for name in self.graph.enumerated if name in self.graph.remembered] or self.graph.enumerated
        return list(dict.fromkeys([*nodes, *carried]))

    def _smoothed(self, parameters: Parameters, nodes: Sequence[str]) -> list[Verdict[Marginals]]:
        return self._climb(lambda engine: engine.smooth(parameters, nodes))

    def _possible_verdicts(self, parameters: Parameters) -> dict[int, Verdict[Marginals]]:
        """A score is as good as the marginals that go with it. Impossible sequences are left out."""
        numbers = list(range(len(self.sequences)))
        while numbers:
            try:
                with renumbered(numbers):
                    some = self.on([self.sequences[number] for number in numbers])
                    return dict(zip(numbers, some._smoothed(parameters, self._judged([])), strict=True))
            except ImpossibleEvidence as error:
                numbers.remove(error.sequence)
        return {}

    def _marginals(self, verdicts: Sequence[Verdict[Marginals]], nodes: Sequence[str]) -> list[Marginals]:
        self._offer(verdicts)
        for verdict in verdicts:
            marginals = verdict.attempt.answer
            marginals.kept = {name: marginals.kept[name] for name in nodes}
            marginals.error = min(verdict.error, 1.0)
        return [verdict.attempt.answer for verdict in verdicts]

    def _paths(self, ask: Ask[list[Path]], ladders: Sequence[Ladder]) -> list[list[Path]]:
        verdicts = Climb(self, ask, judge_paths).up(ladders)
        self._offer(verdicts)
        for verdict in verdicts:
            for path in verdict.attempt.answer:
                path.error = min(verdict.error, 1.0)
        return [verdict.attempt.answer for verdict in verdicts]

    def _trial(self, parameters: Parameters) -> list[Verdict[Marginals]]:
        """The verdicts on the first frames of the data."""
        some = first_frames(self.graph, self.sequences, TRIAL_FRAMES)
        return self.on(some)._smoothed(parameters, self._judged([]))

    def _choose(self, parameters: Parameters) -> Rung:
        """The costliest approximation that those frames need."""
        verdicts = self._trial(parameters)
        self._offer(verdicts)
        return max((verdict.attempt.rung for verdict in verdicts), key=lambda rung: rung.cost)

    def _offer(self, verdicts: Sequence[Verdict[Any]], of_scores: bool = False) -> None:
        """Training goes on where approximations are poor, since only its result matters."""
        if not self.options.training:
            self.deliver(verdicts, of_scores)

    def _counts_from(
        self, rung: Rung, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None
    ) -> list[Counts]:
        """The counts of a rung or, if it loses a sequence that the choice did not see, of the widest one."""
        try:
            return rung.engine(self.planner, self.sequences).counts(sets, names, weights)
        except NothingKept:
            widest = replace(rung.options, pruning=rung.options.pruning._replace(arcs=None))
            return SparseEngine(self.planner, self.sequences, widest).counts(sets, names, weights)

    def _climb(self, ask: Ask[Marginals]) -> list[Verdict[Marginals]]:
        if not self.sequences:
            return []
        return Climb(self, ask, judge_marginals).up(self.ladders(for_paths=False))


class WideningEngine(ClimbingEngine):
    """Inference "sparse": the likeliest states, and more of them until that no longer changes the answer."""

    def ladders(self, for_paths: bool) -> list[Ladder]:
        return [SparseLadder(self, samples=False, first_arcs=WIDE_START)]


class CheckedEngine(ClimbingEngine):
    """Inference "auto" past the budget: whichever approximation gets there first, or a refusal."""

    def ladders(self, for_paths: bool) -> list[Ladder]:
        return [
            FactoredLadder(self),
            SparseLadder(self, samples=not for_paths, averages=not (for_paths or self.options.training)),
        ]

    def deliver(self, verdicts: Sequence[Verdict[Any]], of_scores: bool = False) -> None:
        inexact = [each for each in verdicts if not first_result(each.attempt.answer).exact]
        if not inexact:
            return
        worst, limit = max(inexact, key=lambda verdict: verdict.error), self.options.max_error
        start = f"model '{self.graph.name}' is too large for exact inference within its budget"
        if min(worst.error, 1.0) > limit:
            best = f"the best, {worst.attempt.rung.name}, has an estimated error of {min(worst.error, 1):.2g}"
            if worst.error == math.inf:
                best = "there is room for only one, so its error is unknown"
            raise TooLarge(
                f"{start}, and no approximation within it can be trusted: {best}, and `max_error` is {limit:g}.\n"
                f"Set `budget` above {self.options.product_budget:,}, or raise `max_error` to accept a rougher answer "
                '(1 accepts any). Inference "ff" makes no check.'
            )
        methods = " and ".join(sorted({each.attempt.rung.name for each in inexact}))
        nats = max(each.nats for each in inexact) if of_scores else None
        estimate = f"{worst.error:.1g}" if nats is None else f"{nats:.2g} nats"
        message = (
            f"{start}, so results are approximate: they come from {methods}, with an estimated error of {estimate}"
        )
        warn(ApproximationWarning(message, min(worst.error, 1.0), nats))
