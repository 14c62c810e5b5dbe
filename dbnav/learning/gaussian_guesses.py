"""Rough values for hidden Gaussian nodes and missing parents. Training takes its scales and its start from them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dbnav.cpds import Distribution
from dbnav.cpds.moments import moments, standardised
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Parameters
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule

BLUR = 0.5
"""Guesses get noise of this many times their own steps, so that none explains its children exactly."""
LEAST_SHARE = 1e-8
"""Of the variance of a node's steps: the least that its noise can have."""
MEASURED_FRAMES = 20_000


class _Arrow(NamedTuple):
    """From a hidden node to a child that has values."""

    parent: Var
    child: str
    rule: Rule


def with_guessed_values(
    graph: Graph, parameters: Parameters, sequences: Sequence[Evidence], rng: np.random.Generator, window: int = 0
) -> list[Evidence]:
    """The sequences with a value for every Gaussian parent in every frame.

    Gaps are interpolated. A hidden node is worked back from its children's slopes or, where those are open, gets the
    principal components of its children over `window` more frames than it needs.
    """
    guesses = _Guesses(graph, parameters, sequences, rng, window)
    waiting = [name for name in reversed(graph.hidden_gaussians) if name not in guesses.values]
    while waiting:
        name = next((name for name in waiting if any(guesses.arrows(name))), waiting[0])
        guesses.guess(name)
        waiting.remove(name)
    filled = [name for name in guesses.values if name in graph.covariates or name in graph.hidden_gaussians]
    joined = {name: guesses.values[name] for name in filled if graph.is_gaussian(name)}
    found = []
    for start, sequence in zip(guesses.starts.tolist(), sequences, strict=True):
        own = {name: values[start : start + sequence.length] for name, values in joined.items()}
        found.append(Evidence(sequence.length, {**sequence.values, **own}, sequence.inputs))
    return found


def with_unknown_noise(distribution: Distribution) -> Distribution:
    """The data do not show how their noise is shared among hidden nodes and children. So the weak prior must not pull
    a variance towards the size of the steps, and its floor lies far below them."""
    arrays = distribution.arrays
    if "noise" not in arrays:
        return distribution
    stated = distribution.declaration.settings.keys() & {"variance_floor", "relative_floor"}
    floor = arrays["floor"] if stated else LEAST_SHARE * arrays["noise"]
    full = {"noise_covariance": np.diag(floor)} if "noise_covariance" in arrays else {}
    return distribution.replace(floor=floor, noise=floor, **full)


class _Guesses:
    """`values` has each continuous node's frames, for all sequences end to end and without gaps."""

    def __init__(
        self, graph: Graph, parameters: Parameters, sequences: Sequence[Evidence], rng: np.random.Generator, window: int
    ) -> None:
        self.graph, self.parameters, self.rng, self.window = graph, parameters, rng, window
        lengths = np.array([sequence.length for sequence in sequences])
        self.starts = lengths.cumsum() - lengths
        self.first, self.last = self.starts.repeat(lengths), (self.starts + lengths - 1).repeat(lengths)
        self.components_taken = 0
        self.values: dict[str, np.ndarray] = {}
        for name, node in graph.nodes.items():
            dim = next((each.values[name].shape[1] for each in sequences if name in each.values), 0)
            if dim and not node.states:
                joined = np.concatenate([each.data(name, None, dim).values for each in sequences])
                if not np.isnan(joined).all():
                    self.values[name] = _interpolated(joined)

    def arrows(self, name: str) -> Iterator[_Arrow]:
        for child in self.values:
            for rule in self.graph.nodes[child].rules:
                yield from (_Arrow(var, child, rule) for var in rule.covariates if var.name == name)

    def guess(self, name: str) -> None:
        dim, arrows = self.graph.nodes[name].dim or 1, list(self.arrows(name))
        stated = [arrow for arrow in arrows if "slopes" in self.parameters[arrow.rule.parameter or ""].arrays]
        if stated:
            found = self._worked_back(stated)
        elif arrows:
            found = self._components(arrows, dim)
        else:
            found = np.zeros((len(self.first), dim))
        steps = np.sqrt(moments(found - self._shifted(found, -1))[1])
        steps = np.where(steps > 1e-9 * steps.max(), steps, steps.max() or 1.0)
        self.values[name] = found + BLUR * steps * self.rng.standard_normal(found.shape)

    def _shifted(self, values: np.ndarray, frames: int) -> np.ndarray:
        """The values so many frames later, within each sequence."""
        return values.take((np.arange(len(values)) + frames).clip(self.first, self.last), axis=0)

    def _worked_back(self, arrows: Sequence[_Arrow]) -> np.ndarray:
        """By least squares. What the parents with values leave unexplained is shared among those without."""
        slopes, targets = [], []
        for arrow in arrows:
            arrays, parents = self.parameters[arrow.rule.parameter or ""].arrays, arrow.rule.covariates
            edges = np.cumsum([self.graph.nodes[var.name].dim or 1 for var in parents])[:-1]
            blocks = dict(zip(parents, np.hsplit(arrays["slopes"].mean(axis=0), edges), strict=True))
            left = self.values[arrow.child] - (arrays["means"].mean(axis=0) if "means" in arrays else 0)
            for var in parents:
                if var.name in self.values:
                    left = left - self._shifted(self.values[var.name], -var.lag) @ blocks[var].T
            slopes.append(blocks[arrow.parent])
            targets.append(self._shifted(left, arrow.parent.lag) / sum(var.name not in self.values for var in parents))
        return np.hstack(targets) @ np.linalg.pinv(np.vstack(slopes)).T

    def _components(self, arrows: Sequence[_Arrow], dim: int) -> np.ndarray:
        """The next principal components that no other node has taken, each with variance 1."""
        children = np.hstack([self._shifted(self.values[arrow.child], arrow.parent.lag) for arrow in arrows])
        children, needed = standardised(children), self.components_taken + dim
        frames = math.ceil(needed / children.shape[1]) + self.window
        stacked = np.hstack([self._shifted(children, ahead - frames // 2) for ahead in range(frames)])
        sample = stacked[:: 1 + len(stacked) // MEASURED_FRAMES]
        axes = np.linalg.eigh(sample.T @ sample).eigenvectors[:, ::-1]
        self.components_taken = needed
        return standardised(stacked @ axes[:, needed - dim : needed])


def _interpolated(values: np.ndarray) -> np.ndarray:
    frames, filled = np.arange(len(values)), np.nan_to_num(values)
    for column in np.flatnonzero(np.isnan(values).any(axis=0) & ~np.isnan(values).all(axis=0)):
        seen = ~np.isnan(values[:, column])
        filled[:, column] = np.interp(frames, frames[seen], values[seen, column])
    return filled
