"""Forecasts: every node's distribution in the frames that follow a sequence.

Discrete and Gaussian nodes get theirs from a filter that runs on into empty frames. Intervals that are not those of one
Gaussian, and everything about other families, come from simulated futures.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dbnav.compiler.planner import Planner
from dbnav.cpds.gaussian import Gaussian
from dbnav.engine import sampling
from dbnav.engine.choosing import engine_for
from dbnav.engine.evidence import Evidence, renumbered
from dbnav.engine.gaussian.engine import GaussianEngine
from dbnav.engine.interface import Engine, Parameters
from dbnav.engine.joints import JOINT, with_joint_node
from dbnav.engine.reading import Reader
from dbnav.engine.results import GaussianMarginals, Marginals
from dbnav.errors import DbnavError, check_number
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Node, unique

FEWEST_DRAWS, MOST_DRAWS = 1000, 20_000
DRAWN_VALUES = 10_000_000
"""Between those limits, there are as many futures as have this many values in all."""
MAX_STEPS = 100_000


@dataclass(eq=False)
class SampledMarginals(GaussianMarginals):
    """The forecast of a continuous node that is not one Gaussian. Its intervals are quantiles of its `samples`."""

    samples: np.ndarray
    """(frames, draws, dim)"""

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        check_number("level", level, 1e-9, 1 - 1e-9)
        lower, upper = np.quantile(self.samples, [0.5 - level / 2, 0.5 + level / 2], axis=-2, method="inverted_cdf")
        return lower, upper


def forecasts(
    engine: Engine, parameters: Parameters, steps: int, given: Any, nodes: Sequence[str], seed: int | None
) -> list[Marginals]:
    """One for each of the engine's sequences. `given` is as `Model.forecast` takes it."""
    check_number("steps", steps, 1, MAX_STEPS, whole=True)
    graph, rng, found = engine.graph, np.random.default_rng(seed), []
    for name in nodes:
        if graph.nodes[name].given or (graph.nodes[name].states and graph.nodes[name].weight):
            raise DbnavError(f"node '{name}' is given or has a `weight`, so it has no forecast")
    each = given if isinstance(given, list | tuple) else [given or {}] * len(engine.sequences)
    if len(each) != len(engine.sequences) or not all(isinstance(own, Mapping) for own in each):
        raise DbnavError(f"`given` must be one dictionary, or a list of {len(engine.sequences)}")
    for number, (sequence, own) in enumerate(zip(engine.sequences, each, strict=True)):
        ahead = _given_ahead(graph.sized(sequence.inputs), parameters, own, steps)
        with renumbered([number]):
            single = engine_for(engine.planner, [sequence], engine.options).trusted(parameters)
            found.append(Forecaster(single, parameters, ahead, rng).forecast(nodes))
    return found


def _given_ahead(graph: Graph, parameters: Parameters, given: Mapping[str, Any], steps: int) -> Evidence:
    """The given nodes' values in the frames to come."""
    needed = {name: node for name, node in graph.nodes.items() if node.given and name not in graph.static}
    if extra := [str(name) for name in given if name not in needed]:
        raise DbnavError(f"`given` takes only nodes that are given in every frame, not '{extra[0]}'")
    if lacking := [name for name in needed if name not in given]:
        raise DbnavError(f"the forecast needs the given node '{lacking[0]}' in its {steps} frames: pass it in `given`")
    return Reader(replace(graph, nodes=needed, inputs={}, until=None), parameters).sequence(given, {}, steps)


class Forecaster:
    """Forecasts for the engine's one sequence. `ahead` has the number of steps, and the given nodes' values in them."""

    def __init__(self, engine: Engine, parameters: Parameters, ahead: Evidence, rng: np.random.Generator) -> None:
        self.engine, self.parameters, self.rng, self.steps = engine, parameters, rng, ahead.length
        [self.past] = engine.sequences
        self.graph = engine.graph.sized(self.past.inputs)
        values = {}
        for name, seen in self.past.values.items():
            later = seen[-1] if name in self.graph.static else ahead.values.get(name, np.nan)
            values[name] = np.vstack([seen, np.broadcast_to(later, (self.steps, seen.shape[1]))])
        self.whole = Evidence(self.past.length + self.steps, values, self.past.inputs)
        width = sum(self._dim(node) for node in self.graph.nodes.values())
        self.draws = int(np.clip(DRAWN_VALUES / (self.steps * width), FEWEST_DRAWS, MOST_DRAWS))
        self.exact = True

    def forecast(self, nodes: Sequence[str]) -> Marginals:
        """The nodes' marginals in the frames to come."""
        so_far = self.engine.filter(self.parameters, [])[0]
        linked = any(not self.graph.nodes[name].given for name in self.graph.covariates) or self.graph.hidden_gaussians
        too_short = self.past.length < max(node.order for node in self.graph.nodes.values())
        found = self._with_continuous_state(nodes) if linked or too_short else self._with_discrete_state(nodes)
        states = self.graph.states_of(name for name in nodes if self.graph.nodes[name].states)
        return Marginals(
            {name: found[name] for name in nodes}, states, so_far.log_likelihood, so_far.exact and self.exact
        )

    def _with_discrete_state(self, nodes: Sequence[str]) -> dict[str, Any]:
        """No continuous node has children, so each one's forecast is a mixture over its discrete parents."""
        discrete = [name for name in nodes if self.graph.nodes[name].states]
        found = self._filtered(self.engine.on([self.whole]), discrete)
        return found | {name: self._mixture(self.graph.nodes[name]) for name in nodes if name not in discrete}

    def _mixture(self, node: Node) -> GaussianMarginals:
        """A continuous node's forecast. Its moments are exact if all its rules are Gaussians, and else sampled."""
        reads = unique(*(rule.reads for rule in node.rules))
        shape = [len(self.graph.states(var.name)) for var in reads]
        chances = np.ones((self.steps, 1))
        if reads:
            planner = Planner(self.graph, self.engine.planner.supports) if self.graph.inputs else self.engine.planner
            engine = engine_for(with_joint_node(planner, reads), [self.whole], self.engine.options)
            chances = self._filtered(engine, [JOINT])[JOINT][:, :-1]
        steps, combinations = np.nonzero(chances)
        weights, dim = chances[steps, combinations], self._dim(node)
        columns = dict(zip(reads, np.unravel_index(combinations, shape) if reads else (), strict=True))
        inputs = {name: values[None] for name, values in self.past.inputs.items()}
        # Each step's draws are shared among the combinations in proportion to their probabilities.
        shares = (np.arange(self.steps * self.draws) + 0.5) / self.draws
        drawn = np.searchsorted(weights.cumsum(), shares).clip(max=len(weights) - 1)
        samples, means, roots = np.empty((len(drawn), dim)), np.zeros((len(steps), dim)), []
        for case in Assignment(self.graph, columns, inputs).cases(node.name, node.rules, len(steps)):
            each, rows = self.parameters[case.rule.parameter or ""], case.rows()
            covariates = self._given(case.rule.covariates)[steps[case.positions]]
            own = np.isin(drawn, case.positions)
            places = np.searchsorted(case.positions, drawn[own])
            samples[own] = each.sample(rows[places], covariates[places], self.rng)
            if isinstance(each, Gaussian):
                regressors = np.c_[np.ones(len(rows)), covariates]
                means[case.positions] = np.einsum("ndc,nc->nd", each.coefficients[rows], regressors)
                roots.append((case.positions, each.roots[rows]))
        found = _sampled(samples.reshape(self.steps, self.draws, dim)[:, self.rng.permutation(self.draws)])
        if sum(len(positions) for positions, _ in roots) < len(steps):
            self.exact = False
            return found
        mean, covariance = np.zeros_like(found.mean), np.zeros_like(found.covariance)
        np.add.at(mean, steps, weights[:, None] * means)
        for positions, own_roots in roots:
            spread = np.concatenate([own_roots, (means - mean[steps])[positions, :, None]], axis=2)
            np.add.at(covariance, steps[positions], weights[positions, None, None] * (spread @ spread.mT))
        if len(steps) == self.steps:
            return GaussianMarginals(mean, covariance)
        return replace(found, mean=mean, covariance=covariance)

    def _given(self, variables: Sequence[Var]) -> np.ndarray:
        """(steps, dim) values of given parents."""
        frames = np.arange(self.past.length, self.whole.length)
        return np.hstack(
            [np.empty((self.steps, 0)), *(self.whole.values[name][frames - lag] for name, lag in variables)]
        )

    def _with_continuous_state(self, nodes: Sequence[str]) -> dict[str, Any]:
        """Merging Gaussians keeps their mean and covariance, so in empty frames the collapsing filter loses neither."""
        graph, options = self.graph, replace(self.engine.options, inference="collapsing")
        engine, found = GaussianEngine(self.engine.planner, [self.whole], options), {}
        parents = {var.name for node in graph.nodes.values() if node.states for var in node.parents}
        if all(graph.nodes[name].given for name in parents & graph.covariates):
            filtered = [name for name in nodes if graph.nodes[name].states or graph.is_gaussian(name)]
            if not all(graph.is_gaussian(name) or graph.nodes[name].given for name in graph.covariates):
                filtered = [name for name in filtered if graph.nodes[name].states]
            with suppress(DbnavError):  # A parent that cannot be integrated out leaves only simulation.
                marginals = engine.filter(self.parameters, filtered)[0]
                found = {name: marginals[name][self.past.length :] for name in filtered}
        is_one_gaussian = not engine.task(self.parameters).free
        for name in nodes:
            if name not in found:
                states, self.exact = graph.nodes[name].states, False
                futures = self._futures[name]
                found[name] = _frequencies(futures, len(states)) if states else _sampled(futures)
            elif not (graph.nodes[name].states or is_one_gaussian):
                found[name] = SampledMarginals(found[name].mean, found[name].covariance, self._futures[name])
        return found

    @cached_property
    def _futures(self) -> dict[str, np.ndarray]:
        """Each node's (steps, draws, dim) values, simulated on from draws of the last frames."""
        if self.graph.until:
            raise DbnavError("a model with both `until` and continuous parents cannot simulate its future")
        kept = min(self.past.length, max(node.order for node in self.graph.nodes.values()))
        engine = GaussianEngine(self.engine.planner, [self.past], replace(self.engine.options, inference="collapsing"))
        last = engine.last_frames(self.parameters, self.draws, self.rng)
        for name, most in _reach(self.graph.nodes).items():
            for lag in range(min(most, kept)):
                if Var(name, lag) not in last:
                    last[Var(name, lag)] = self.past.data(name, None).values[-1 - lag]
                if np.isnan(last[Var(name, lag)]).any():
                    raise DbnavError(
                        f"the forecast needs '{name}' in frame {self.past.length - 1 - lag}, which lacks it"
                    )
        values = {name: own[self.past.length - kept :] for name, own in self.whole.values.items()}
        given = Evidence(kept + self.steps, values, self.past.inputs)
        return sampling.continued(self.engine.graph, self.parameters, given, last, kept, self.draws, self.rng)

    def _filtered(self, engine: Engine, nodes: Sequence[str]) -> dict[str, Any]:
        [marginals] = engine.filter(self.parameters, nodes)
        self.exact = self.exact and marginals.exact
        return {name: marginals[name][self.past.length :].copy() for name in nodes}

    def _dim(self, node: Node) -> int:
        stated = (self.parameters[rule.parameter].dim for rule in node.all_rules if rule.parameter)
        return 1 if node.states else node.dim or next(stated, None) or 1


def _reach(nodes: Mapping[str, Node]) -> dict[str, int]:
    """For each node that later frames read, the longest lag at which they do."""
    found: dict[str, int] = {}
    for name, lag in unique(*(node.parents for node in nodes.values())):
        found[name] = max(found.get(name, 0), lag)
    return found


def _sampled(samples: np.ndarray) -> SampledMarginals:
    mean = samples.mean(axis=1)
    offsets = (samples - mean[:, None]) / math.sqrt(samples.shape[1])
    return SampledMarginals(mean, offsets.mT @ offsets, samples)


def _frequencies(states: np.ndarray, size: int) -> np.ndarray:
    return np.array([np.bincount(step[:, 0].astype(np.intp), minlength=size) / len(step) for step in states])
