"""Expectation-maximisation: when to stop, and the record of how it went."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from dbnav.engine.interface import Parameters
from dbnav.learning.climbing import Climb, expect_or_none
from dbnav.learning.objective import Objective, Point

Reason = Literal["converged", "max_iter", "decreased", "callback"]
Callback = Callable[[int, float, Parameters], Any]

ROUNDING = 1e-10
"""A fall of the objective by less than this share of its size is rounding."""
PATIENCE = 3
"""Approximate steps can lower the objective and then recover, so they get this many tries to beat their best."""
SHORT_FRAMES = 2000
"""With fewer frames the tolerance shrinks in proportion. Steps are cheap there, and estimates are read to the digit."""
PLAIN_STEPS = 10
"""Leaps begin after this many steps, or sooner if EM is all but still. A short run is the textbook's EM."""


@dataclass(frozen=True)
class History:
    """How a call of `fit` or `adapt` went."""

    objective: tuple[float, ...] = ()
    """The log-likelihood plus the log prior: at the start, and after each step."""
    stopped: Reason | None = None
    """"converged", "max_iter", "decreased" or "callback"; None for a model that was never trained."""
    kept: int = 0
    """The step whose parameters the model has."""
    exact: bool = True
    """False if the steps used approximate inference, which can lower the likelihood and only estimates it."""
    unvisited: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each distribution, the rows (at most 100) that the data never reached. They keep their numbers."""
    restarts: tuple[float, ...] = ()
    """The final objective of each start."""
    notes: tuple[str, ...] = ()
    """What is doubtful, in sentences: unused or alike states, variances on a floor, arbitrary names."""

    @property
    def converged(self) -> bool:
        return self.stopped == "converged"


class Limits(NamedTuple):
    """As `Model.fit` takes them."""

    max_iter: int
    tolerance: float
    accelerate: bool


class Result(NamedTuple):
    parameters: Parameters
    history: History
    statistics: Mapping[str, Any]
    """Those of the last E step, which is at most one step from `parameters`."""


def train(
    objective: Objective,
    parameters: Parameters,
    limits: Limits,
    callback: Callback | None = None,
    escape: Callable[[Point], Point | None] | None = None,
) -> Result:
    """EM from `parameters`. Where it first comes to rest, `escape` may offer a higher point, which counts as a step."""
    [start] = objective.expect([parameters])
    exact, least = start.exact, limits.tolerance * objective.frames
    accelerates = limits.accelerate and exact and least > 0
    if accelerates:
        least *= min(1.0, objective.frames / SHORT_FRAMES)
    climb, statistics = Climb(objective, start), start.statistics
    best_step, best = 0, start

    def result(stopped: Reason, step: int, point: Point) -> Result:
        return Result(point.parameters, History(tuple(climb.values), stopped, step, exact), statistics)

    fell, higher = False, None
    for step in range(1, limits.max_iter + 1):
        before = climb.point
        if higher is None:
            _take_step(climb, last=step == limits.max_iter)
        else:
            climb.move_to(higher)
        point, higher = climb.point, None
        statistics = point.statistics or statistics
        if point.value > best.value:
            best_step, best = step, point
        fell = point.value < best.value - ROUNDING * (1 + abs(point.value))
        if fell and step - best_step >= (1 if exact else PATIENCE):
            break
        is_still = not fell and abs(climb.gain(1)) < least
        if is_still and not accelerates:  # That step is not kept, so training again changes nothing more.
            return result("converged", step - 1, before)
        if accelerates and climb.has_converged(least):
            if escape is not None:
                higher, escape = escape(point), None
            if higher is None and point.value - start.value < least:
                return result("converged", 0, start)
            if higher is None:
                return result("converged", step, point)
        objective.progress.show(f"step {step}, {point.value / objective.frames:.5f} nats a frame")
        if callback and callback(step, point.value, point.parameters):
            return result("callback", step, point)
        if accelerates and (is_still or step >= PLAIN_STEPS):
            climb.leaps = True
    if fell:
        return result("decreased", best_step, best)
    return result("max_iter", limits.max_iter, climb.point)


def _take_step(climb: Climb, last: bool) -> None:
    """A leap if one is due and succeeds, and else a plain step. The last step needs no statistics."""
    proposal = climb.propose()
    while climb.is_leaping:
        if climb.take(expect_or_none(climb.objective, [proposal])[0]):
            return
        proposal = climb.propose()
    if _are_equal(proposal, climb.point.parameters):
        climb.take(climb.point)
    elif recounted := climb.objective.recounted(climb.point, proposal):
        climb.take(recounted)
    elif last:
        climb.take(climb.objective.score(proposal, climb.point.exact))
    else:
        climb.take(climb.objective.expect([proposal])[0])


def _are_equal(first: Parameters, second: Parameters) -> bool:
    return all(
        np.array_equal(array, second[name].arrays.get(key, ()))
        for name, distribution in first.items()
        for key, array in distribution.arrays.items()
    )
