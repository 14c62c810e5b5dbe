"""Expectation-maximisation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dbnav.cpds import Prior, joint
from dbnav.engine.interface import Engine, Parameters

Reason = Literal["converged", "max_iter", "decreased", "callback"]
Callback = Callable[[int, float, Parameters], Any]

ROUNDING = 1e-10
"""A fall of the objective by less than this share of its size is rounding."""
PATIENCE = 3
"""Approximate steps can lower the objective and then recover, so they get this many tries to beat their best."""
REPORTED_ROWS = 100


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

    @property
    def converged(self) -> bool:
        return self.stopped == "converged"


class Trainer:
    """Runs steps on one engine's sequences."""

    def __init__(self, engine: Engine, parameters: Parameters) -> None:
        self.engine = engine
        self.names = joint.trained_names(parameters)
        self.exact = engine.plan().exact and not engine.options.beam

    def expect(self, parameters: Parameters) -> tuple[float, dict[str, Any]]:
        [counts] = self.engine.counts([parameters], self.names)
        self.exact = counts.exact
        return float(counts.log_likelihoods.sum()), counts.statistics

    def steps(self, parameters: Parameters, count: int) -> Parameters:
        """Plain maximum-likelihood steps, with no test of convergence."""
        for _ in range(count):
            parameters = joint.updated(parameters, self.expect(parameters)[1], {})
        return parameters

    def log_likelihood(self, parameters: Parameters) -> float:
        return float(self.engine.log_likelihoods([parameters]).sum())

    def train(
        self,
        parameters: Parameters,
        priors: Mapping[str, Prior],
        max_iter: int,
        tolerance: float,
        callback: Callback | None,
    ) -> tuple[Parameters, History]:
        """A step that gains less than `tolerance` nats a frame is not kept, so training again changes nothing more."""
        least = tolerance * sum(sequence.length for sequence in self.engine.sequences)
        objective: list[float] = []
        kept, best = (0, parameters), (0, parameters)
        stopped: Reason = "max_iter"
        unvisited: dict[str, tuple[str, ...]] = {}
        for step in range(max_iter + 1):
            value, statistics = self.expect(parameters) if step < max_iter else (self.log_likelihood(parameters), {})
            objective.append(value + sum(parameters[name].log_prior(priors.get(name)) for name in self.names))
            if step == 0 or objective[step] > objective[best[0]]:
                best = step, parameters
            fell = objective[step] < objective[best[0]] - ROUNDING * (1 + abs(objective[step]))
            if fell and step - best[0] >= (1 if self.exact else PATIENCE):
                kept, stopped = best, "decreased"
                break
            if step and not fell and abs(objective[step] - objective[step - 1]) < least:
                stopped = "converged"
                break
            kept = step, parameters
            unvisited = _unvisited(parameters, statistics) if statistics else unvisited
            if step and callback and callback(step, objective[step], parameters):
                stopped = "callback"
                break
            parameters = joint.updated(parameters, statistics, priors)
        else:
            if fell:
                kept, stopped = best, "decreased"
        return kept[1], History(tuple(objective), stopped, kept[0], self.exact, unvisited)


def _unvisited(parameters: Parameters, statistics: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    rows = {name: parameters[name].unvisited(sums)[:REPORTED_ROWS] for name, sums in statistics.items()}
    return {
        name: tuple(map(parameters[name].declaration.describe_row, each)) for name, each in rows.items() if len(each)
    }
