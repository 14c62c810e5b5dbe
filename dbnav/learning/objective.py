"""What training maximises: the weighted log-likelihood of some sequences, plus the log prior."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dbnav.cpds import Prior, joint
from dbnav.cpds.table import Table
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Counts, Engine, Parameters
from dbnav.learning.progress import Progress


class Point(NamedTuple):
    """Parameters, and what the E step found for them."""

    parameters: Parameters
    value: float
    statistics: Mapping[str, Any]
    exact: bool


class Objective:
    def __init__(
        self, engine: Engine, weights: np.ndarray, names: Sequence[str], priors: Mapping[str, Prior], progress: Progress
    ) -> None:
        """The distributions `names` are trained. Those without `priors` take their family's weak one."""
        self.engine, self.weights, self.names, self.priors, self.progress = engine, weights, names, priors, progress
        lengths = [each.length for each in engine.sequences]
        self.length = sum(lengths)
        self.frames = float(weights @ lengths)
        """The `length`, with each sequence counted as often as its weight says."""
        self.steps_taken = 0
        """E steps, one for each set of parameters."""
        self._weights = None if (weights == 1).all() else weights

    def on(self, sequences: Sequence[Evidence], weights: np.ndarray) -> "Objective":
        return Objective(self.engine.on(sequences), weights, self.names, self.priors, self.progress)

    def expect(self, sets: Sequence[Parameters]) -> list[Point]:
        """The E step, for several sets of parameters side by side."""
        found = self.engine.counts(sets, self.names, self._weights)
        self.steps_taken += len(sets)
        self.progress.refresh()
        return [self._point(parameters, counts) for parameters, counts in zip(sets, found, strict=True)]

    def score(self, parameters: Parameters, exact: bool) -> Point:
        """The value alone, without statistics. `exact` is what an earlier E step said of itself."""
        return self._point(parameters, Counts(self.engine.log_likelihoods([parameters])[:, 0], {}, exact))

    def recounted(self, point: Point, parameters: Parameters) -> Point | None:
        """The E step without a pass over the data, if nothing is hidden and only tables differ from those of `point`.

        The counts are then the same under any numbers, and they alone give the change in the likelihood.
        """
        if not (point.exact and self._is_fully_observed):
            return None
        value = point.value
        for name, after in parameters.items():
            before, prior = point.parameters[name], self.priors.get(name)
            if type(after) is Table and name in point.statistics:
                value += after.expected_log_prob(point.statistics[name]) + after.log_prior(prior)
                value -= before.expected_log_prob(point.statistics[name]) + before.log_prior(prior)
            elif after is not before:
                return None
        return Point(parameters, value, point.statistics, True)

    @cached_property
    def _is_fully_observed(self) -> bool:
        graph = self.engine.graph
        return self.engine.plain_request.complete.issuperset(graph.enumerated) and not graph.covariates

    def maximise(self, point: Point) -> Parameters:
        """The M step."""
        return joint.updated(point.parameters, point.statistics, self.priors)

    def steps(self, parameters: Parameters, count: int) -> Parameters:
        """Plain steps with no test of convergence. They leave out the `priors`, whose mixtures are fully grown."""
        for _ in range(count):
            parameters = joint.updated(parameters, self.statistics(parameters), {})
        return parameters

    def statistics(self, parameters: Parameters) -> Mapping[str, Any]:
        self.steps_taken += 1
        self.progress.refresh()
        return self.engine.counts([parameters], self.names, self._weights)[0].statistics

    def log_likelihood(self, parameters: Parameters) -> float:
        return float(self.weights @ self.engine.log_likelihoods([parameters])[:, 0])

    def _point(self, parameters: Parameters, counts: Counts) -> Point:
        log_prior = sum(parameters[name].log_prior(self.priors.get(name)) for name in self.names)
        return Point(
            parameters, float(self.weights @ counts.log_likelihoods) + log_prior, counts.statistics, counts.exact
        )
