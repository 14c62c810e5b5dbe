"""Inference "auto" on switching models: the collapsing filter, checked against one that merges later.

At a *depth* of d, there is a Gaussian for each history of the last d frames' modes. A trial on a call's first frames
finds the least depth that agrees with a greater one, and the call then runs at that depth, or is refused.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dbnav.compiler.plan import TooLarge
from dbnav.engine.approximate.estimates import AIM, marginals_apart, paths_apart
from dbnav.engine.approximate.trials import TRIAL_FRAMES, first_frames, simulated, warn
from dbnav.engine.evidence import Evidence
from dbnav.engine.gaussian.engine import GaussianEngine
from dbnav.engine.impossible import ImpossibleEvidence
from dbnav.engine.interface import Parameters, Stepper
from dbnav.engine.results import ApproximationWarning, Marginals, Path
from dbnav.language.expressions import Var

Result = TypeVar("Result")
Ask = Callable[[GaussianEngine], list[Result]]
CHECKED_FRAMES = 1000
FIRST_ARCS, GROWTH = 64, 8
"""The first depth that checks another has about so many arcs, and each later one so many times more."""
ARC_COST = 256
"""An arc takes a Kalman step, for which it is charged to the budget as so many."""


class Choice(NamedTuple):
    depth: int
    error: float
    """Its estimate; infinite if no second depth fits the budget."""
    nats: float = 0.0
    """The estimated error of the log-likelihood, for each frame."""


class DeepeningEngine(GaussianEngine):
    """A call in which nothing is merged costs no more than it would unchecked."""

    def log_likelihoods(self, sets: Sequence[Parameters]) -> np.ndarray:
        if not self._may_merge(sets[0] if sets else None):
            return super().log_likelihoods(sets)
        return np.column_stack([self._scores(parameters) for parameters in sets])

    def filter(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        judged = self._judged(nodes)
        return self._checked(
            parameters, lambda each: each.filter(parameters, nodes), lambda each: each.filter(parameters, judged)
        )

    def smooth(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        judged = self._judged(nodes)
        return self._checked(
            parameters, lambda each: each.smooth(parameters, nodes), lambda each: each.smooth(parameters, judged)
        )

    def best_paths(self, parameters: Parameters) -> list[Path]:
        def ask(engine: GaussianEngine) -> list[Path]:
            return engine.best_paths(parameters)

        return self._checked(parameters, ask, ask, self.path_depth(parameters))

    def joint(self, parameters: Parameters, variables: Sequence[Var]) -> list[Any]:
        return self.trusted(parameters, smooths=True).joint(parameters, variables)

    def stepper(self, parameters: Parameters, nodes: Sequence[str]) -> Stepper:
        """The frames are yet to come, so the trial is on a sample of the model."""
        unchecked = super().stepper(parameters, nodes)
        if unchecked.exact:
            return unchecked
        trusted = self.on([simulated(self, parameters, TRIAL_FRAMES)]).trusted(parameters)
        return trusted.on(self.sequences).stepper(parameters, nodes)

    def trusted(self, parameters: Parameters, smooths: bool = False) -> GaussianEngine:
        """An unchecked engine whose depth is enough for these sequences' marginals."""
        method, judged = GaussianEngine.smooth if smooths else GaussianEngine.filter, self._judged([])
        if not self._may_merge(parameters) or not (merged := self._merged(self._at(1).filter(parameters, []))):
            return self._at(1)
        choice = self._choose(parameters, merged, lambda each: method(each, parameters, judged), 1)
        self._deliver(choice)
        return self._at(choice.depth)

    def _at(self, depth: int, sequences: Sequence[Evidence] | None = None) -> GaussianEngine:
        options = replace(self.options, inference="collapsing", depth=depth)
        return GaussianEngine(self.planner, self.sequences if sequences is None else sequences, options)

    def _may_merge(self, parameters: Parameters | None) -> bool:
        return bool(self.sequences) and self.modes(parameters) > 1

    def _judged(self, nodes: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*nodes, *self.graph.hidden]))

    def _merged(self, results: Sequence[Marginals | Path]) -> list[Evidence]:
        """The sequences whose results are not exact."""
        return [sequence for sequence, result in zip(self.sequences, results, strict=True) if not result.exact]

    def _checked(self, parameters: Parameters, ask: Ask[Any], trial: Ask[Any], least_depth: int = 1) -> list[Any]:
        """The results of `ask`, at the depth that those of `trial` need."""
        found = ask(self._at(least_depth))
        if not (merged := self._merged(found)):
            return found
        choice = self._choose(parameters, merged, trial, least_depth)
        self._require_trusted(choice)
        if choice.depth > least_depth:
            found = ask(self._at(choice.depth))
        if inexact := [result for result in found if not result.exact]:
            self._deliver(choice)
        for result in inexact:
            result.error = choice.error
        return found

    def _scores(self, parameters: Parameters) -> np.ndarray:
        """A score is as good as the filter that gives it. Impossible sequences are not judged."""
        scores, exact = self._at(1).scores(parameters)
        if not (merged := [self.sequences[number] for number in np.flatnonzero(~exact & np.isfinite(scores)).tolist()]):
            return scores
        try:
            choice = self._choose(parameters, merged, lambda each: each.filter(parameters, self._judged([])), 1)
        except ImpossibleEvidence:  # A value is so far out that the caller will refuse it.
            return scores
        self._require_trusted(choice)
        if choice.depth > 1:
            scores, exact = self._at(choice.depth).scores(parameters)
        if not exact.all():
            self._deliver(choice, longest=max(each.length for each in merged))
        return scores

    def _choose(self, parameters: Parameters, sequences: Sequence[Evidence], ask: Ask[Any], least_depth: int) -> Choice:
        """The least depth that agrees with the next one, or else the greatest, judged by the one before it.

        Where the state forgets slowly, the error of marginals falls only as 1 / depth. The estimates assume that.
        """
        frames = CHECKED_FRAMES
        some = first_frames(self.graph, sequences, frames)
        before = ask(self._at(least_depth, some))
        while all(result.exact for result in before) and frames < sum(each.length for each in sequences):
            frames *= GROWTH  # Nothing is merged until later.
            some = first_frames(self.graph, sequences, frames)
            before = ask(self._at(least_depth, some))
        lengths, choice = [each.length for each in some], Choice(least_depth, math.inf)
        for depth in self._depths(parameters, least_depth):
            found = ask(self._at(depth, some))
            error, nats = np.average([*map(_apart, before, found, lengths)], axis=0, weights=lengths).tolist()
            if all(result.exact for result in found) and lengths == [each.length for each in sequences]:
                return Choice(depth, 0.0)
            own, next_one = 1.0, 1.0
            if isinstance(found[0], Marginals):
                own, next_one = depth / (depth - choice.depth), choice.depth / (depth - choice.depth)
            if own * error <= AIM * self.options.max_error:
                return Choice(choice.depth, own * error, own * nats)
            before, choice = found, Choice(depth, next_one * error, next_one * nats)
        return choice

    def _depths(self, parameters: Parameters, depth: int) -> range:
        """The depths past this one that are tried, up to the greatest within the budget."""
        first = self._at(1)
        scheme, modes = first.scheme(first.task(parameters), self.sequences[0].inputs), self.modes(parameters)
        room = self.options.budget / max(ARC_COST * scheme.variables.combinations, scheme.work)
        greatest = 1 + math.floor(math.log(room, modes) + 1e-9)
        step = max(1, round(math.log(GROWTH, modes)))
        start = max(depth + step, 1 + math.floor(math.log(FIRST_ARCS / scheme.variables.combinations, modes) + 1e-9))
        return range(max(depth + 1, min(start, greatest)), greatest + 1, step)

    def _require_trusted(self, choice: Choice) -> None:
        limit = self.options.max_error
        if min(choice.error, 1.0) <= limit:
            return
        best = f"the estimated error is {choice.error:.2g}, and `max_error` is {limit:g}"
        if choice.error == math.inf:
            best = "there is no room for a second run by which to check it"
        raise TooLarge(
            f"{self.merging}, and within the budget the result cannot be trusted: {best}.\n"
            f'Set `budget` above {self.options.budget:,}, or raise `max_error`. Inference "collapsing" makes no check.'
        )

    def _deliver(self, choice: Choice, longest: int = 0) -> None:
        """Refuse, or warn. For scores, `longest` is the length of the longest sequence."""
        self._require_trusted(choice)
        error, nats = min(choice.error, 1.0), choice.nats * longest if longest else None
        estimate = f"{error:.1g}" if nats is None else f"{nats:.2g} nats"
        message = f"{self.merging}, so results are approximate, with an estimated error of {estimate}"
        warn(ApproximationWarning(message, error, nats))


def _apart(first: Any, second: Any, frames: int) -> tuple[float, float]:
    """How far apart two results for one sequence are, and their log-likelihoods for each frame.

    A path's probability is exact, so a second one that is no likelier says nothing against the first.
    """
    if isinstance(first, Path):
        return paths_apart([first], [second]) if second.log_probability > first.log_probability else 0.0, 0.0
    nats = abs(first.log_likelihood - second.log_likelihood) / frames
    return max(marginals_apart(first, second), nats), nats
