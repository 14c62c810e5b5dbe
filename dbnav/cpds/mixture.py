"""Mixtures of any continuous family.

A mixture's components are the rows of one distribution of that family, which has the component as a last parent. So
the family scores, counts and samples them as it does any rows, and this file only weighs them.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from dbnav.cpds.affine import Affine
from dbnav.cpds.arithmetic import MIN_OCCUPANCY, Sums, log, ratio, weighted_sum
from dbnav.cpds.categorical import draw
from dbnav.cpds.data import Data, Pieces, Prior
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.domains import Reals
from dbnav.cpds.weak_priors import log_dirichlet, pseudo_counts
from dbnav.errors import DbnavError
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting

MAX_COMPONENTS = 10_000
SETTINGS = {
    "mixtures": Setting.integer("The number of components in each row. Each array gets an axis for them."),
    "weights": Setting(forms.PROBABILITIES, "(parents..., mixtures)"),
}


def declare(family: type[Distribution], declaration: Declaration) -> Distribution:
    """The mixture that a model file describes, holding whatever numbers the file gives."""
    given = declaration.settings
    listed = 1 if "mixtures" in given else declaration.numbers(given["weights"]).size // declaration.rows
    count = declaration.integer("mixtures", max(1, listed), highest=MAX_COMPONENTS)
    components = family.declare(declaration.of_components(count, SETTINGS))
    mixture = AffineMixture if isinstance(components, Affine) else Mixture
    first = components.parameter_names()[0]
    if components.open:
        if "weights" in given:
            raise declaration.error(f"a mixture's `weights` cannot be given without its `{first}`", key="weights")
        if components.arrays.keys() - declaration.held:
            raise declaration.error(f"a mixture's numbers cannot be given without `{first}`, unless they are fixed")
        for name, array in components.arrays.items():
            if np.ptp(array.reshape(declaration.rows, count, -1), axis=1).any():
                raise declaration.error(f"without `{first}`, all components must have the same `{name}`", key=name)
        return mixture(declaration, components)
    blank = mixture(declaration, components.holding())
    if "weights" in given:
        is_constrained = "weights" in declaration.shared | declaration.held
        once = is_constrained and declaration.numbers(given["weights"]).size == count
        weights = (declaration.without_parents() if once else declaration).probabilities(given["weights"], count)
        return blank.joined(np.broadcast_to(weights, (declaration.rows, count)), components)
    return blank.joined(np.full((declaration.rows, count), 1 / count), components)


class Mixture(Distribution):
    """Training starts with one component in each row, and splits the heaviest until there are `mixtures`.

    Its arrays are `weights` and the family's own, which have an axis for the components after that for the rows.
    Its statistics are the `Sums` of the components' expected counts, (rows, components), and the family's statistics.
    """

    def __init__(self, declaration: Declaration, blank: Distribution, /, **arrays: np.ndarray) -> None:
        """`blank` is the distribution of all the components that the file asks for, before it has a start."""
        super().__init__(declaration, **arrays)
        self.blank = blank
        own = {name: ("rows", "components", *axes[1:]) for name, axes in blank.axes.items() if blank.by_row(name)}
        self.axes = {"weights": ("rows", "components"), **blank.axes, **own}
        self.positive, self.probabilities = blank.positive, ("weights", *blank.probabilities)
        self.for_training, self.rules_out_invalid = blank.for_training, blank.rules_out_invalid
        self.fractions, self.solves_constraints = blank.fractions, blank.solves_constraints

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.declaration, self.blank, **self.arrays), ()

    def holding(self, **arrays: np.ndarray) -> Self:
        return type(self)(self.declaration, self.blank, **arrays)

    @property
    def wanted(self) -> int:
        """How many components the file asks for."""
        return self.blank.declaration.shape[-1]

    @property
    def weights(self) -> np.ndarray:
        return self.arrays["weights"]

    @cached_property
    def log_weights(self) -> np.ndarray:
        return log(self.weights)

    @cached_property
    def components(self) -> Distribution:
        """The family's distribution, with a row for each component of each row."""
        if not self.arrays:
            return self.blank
        declaration = self.blank.declaration
        if self.weights.shape[1] != self.wanted:
            declaration = declaration.with_components(self.weights.shape[1])
        arrays = {
            name: array.reshape(declaration.rows, *array.shape[2:]) if self.by_row(name) else array
            for name, array in self.arrays.items()
            if name != "weights"
        }
        return type(self.blank)(declaration, **arrays)

    def joined(self, weights: np.ndarray, components: Distribution) -> Self:
        """The mixture of these parts."""
        arrays = {
            name: array.reshape(*weights.shape, *array.shape[1:]) if self.by_row(name) else array
            for name, array in components.arrays.items()
        }
        return self.holding(weights=weights, **arrays)

    @property
    def ready(self) -> bool:
        return bool(self.arrays) and self.components.ready

    @property
    def prepared(self) -> bool:
        return bool(self.arrays) and self.components.prepared

    @property
    def open(self) -> bool:
        return not self.arrays

    def in_words(self) -> str:
        words = self.blank.in_words()
        return f"a mixture of {self.wanted} components, each {words}" if self.wanted > 1 else words

    def parameter_names(self) -> list[str]:
        return ["weights", *self.blank.parameter_names()]

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return self.components.invalid(values)

    def prepare(self, data: Data) -> Self:
        if self.arrays:
            return self.joined(self.weights, self.components.prepare(data))
        whole = self.joined(np.ones((self.declaration.rows, self.wanted)), self.blank.prepare(data))
        return self.holding(**{name: a[:, :1] if self.by_row(name) else a for name, a in whole.arrays.items()})

    def expecting(self, frames: float) -> Self:
        """The frames will be spread over all the components that are still to grow."""
        return self.joined(self.weights, self.components.expecting(frames * self.weights.shape[1] / self.wanted))

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        return self.joined(self.weights, self.components.scatter(data, rng))

    def grow(self) -> Self | None:
        if self.weights.shape[1] >= self.wanted:
            return None
        heaviest = np.arange(len(self.weights)), self.weights.argmax(axis=1)
        halves = (half.with_constraints_of(self.components) for half in self.components.halves())
        lower, upper = (self.joined(self.weights / 2, half).arrays for half in halves)
        grown = {}
        for name in filter(self.by_row, self.arrays):
            grown[name] = np.concatenate([self.arrays[name], upper[name][heaviest][:, None]], axis=1)
            grown[name][heaviest] = lower[name][heaviest]
        return self.replace(**grown)

    def _of_components(self, rows: np.ndarray) -> np.ndarray:
        """The family's rows for these: first every row's first component, then every row's second."""
        count = self.weights.shape[1]
        return (rows * count + np.arange(count)[:, None]).ravel()

    def _terms(self, data: Data, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """p(component, value | row) / exp(top) as (components, rows, frames); `top`; and the frames without a value."""
        terms = np.ascontiguousarray(self.components.log_prob(data, self._of_components(rows)).T)
        terms = terms.reshape(self.weights.shape[1], len(rows), -1) + self.log_weights[rows].T[..., None]
        top = np.maximum(terms.max(axis=0), -1e300)
        terms -= top
        suspects = np.flatnonzero(np.isnan(data.values[:, 0]))
        return np.exp(terms, out=terms), top, suspects[np.isnan(data.values[suspects]).all(axis=1)]

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        terms, top, missing = self._terms(data, rows)
        scores = top + log(terms.sum(axis=0))
        scores[:, missing] = 0
        return scores.T

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Sums:
        weighted, _, missing = self._terms(data, rows)
        weighted *= posteriors.T / np.maximum(weighted.sum(axis=0), 1)  # the largest term is 1, unless all are 0
        weighted[..., missing] = 0
        counts = np.zeros(self.weights.shape)
        counts[rows] = weighted.sum(axis=2).T
        by_component = weighted.reshape(weighted.shape[0] * len(rows), -1).T
        return Sums(counts, self.components.statistics(data, self._of_components(rows), by_component))

    def score_sequences(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> None:
        if (kernel := self._kernel) is None:
            super().score_sequences(pieces, rows, out)
        else:
            kernel.score(pieces, rows, out)

    def sequence_statistics(self, pieces: Pieces, rows: np.ndarray, posteriors: np.ndarray) -> Sums:
        if (kernel := self._kernel) is None:
            return super().sequence_statistics(pieces, rows, posteriors)
        return Sums(*kernel.statistics(pieces, rows, posteriors))

    @cached_property
    def _kernel(self) -> Any:
        return self.components.mixture_kernel(self.log_weights)

    def maximise(self, statistics: Sums) -> Self:
        counts, own = statistics
        return self.joined(self._best_weights(counts), self.components.maximise(own))

    def _best_weights(self, counts: np.ndarray) -> np.ndarray:
        if "weights" in self.declaration.held:
            return self.weights
        if "weights" in self.declaration.shared:
            counts = counts.sum(axis=0, keepdims=True) + np.zeros_like(counts)
        return ratio(counts, counts.sum(axis=1, keepdims=True), self.weights)

    @property
    def takes_priors(self) -> bool:
        return self.blank.takes_priors

    def update(self, statistics: Sums, prior: Prior | None) -> Self:
        counts, own = statistics
        if prior is not None:
            counts = counts + prior.strength * prior.centre.weights
        elif self.declaration.weak_prior:
            visited = counts.sum(axis=1, keepdims=True) > MIN_OCCUPANCY
            counts = counts + np.where(visited | ("weights" in self.declaration.shared), pseudo_counts(self.weights), 0)
        return self.joined(self._best_weights(counts), self.components.update(own, _for_components(prior)))

    def log_prior(self, prior: Prior | None) -> float:
        of_components = self.components.log_prior(_for_components(prior))
        if prior is None:
            return of_components + (float(log_dirichlet(self.weights).sum()) if self.declaration.weak_prior else 0.0)
        centre: Mixture = prior.centre
        of_weights = weighted_sum(centre.weights, self.log_weights) - weighted_sum(centre.weights, centre.log_weights)
        return of_components + prior.strength * float(of_weights.sum())

    def expected_log_prob(self, statistics: Sums) -> float:
        counts, own = statistics
        return float(weighted_sum(counts, self.log_weights).sum()) + self.components.expected_log_prob(own)

    @property
    def takes_constraints(self) -> bool:
        return self.blank.takes_constraints

    def derivative(self, statistics: Sums, name: str) -> np.ndarray:
        counts, own = statistics
        if name == "weights":
            return np.divide(counts, self.weights, out=np.zeros_like(counts), where=self.weights > 0)
        return self.components.derivative(own, name).reshape(self.arrays[name].shape)

    def recentred(self, statistics: Sums, before: Self) -> Sums:
        counts, own = statistics
        return Sums(counts, self.components.recentred(own, before.components))

    def domain(self, name: str) -> Reals | None:
        if name == "weights":
            return super().domain(name)
        domain = self.components.domain(name)
        return None if domain is None else type(domain)(self.arrays[name])

    def equal_axes(self, name: str) -> tuple[int, ...]:
        if name == "weights":
            return super().equal_axes(name)
        axes = self.components.equal_axes(name)
        return (*(axis for axis in axes if axis == 0), *(axis + 1 for axis in axes))

    def within_limits(self, before: Self) -> Self:
        return self.joined(self.weights, self.components.within_limits(before.components))

    def row_shape(self, name: str) -> tuple[int, ...]:
        return (self.wanted,) if name == "weights" else (self.wanted, *self._sized.row_shape(name))

    def unvisited(self, statistics: Sums) -> np.ndarray:
        counts, _ = statistics
        return np.flatnonzero(counts.sum(axis=1) <= MIN_OCCUPANCY)

    def chosen(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of the rows, the family's row of a component drawn by its weight."""
        return rows * self.weights.shape[1] + draw(self.weights.__getitem__, rows, rng)

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.components.sample(self.chosen(rows, rng), covariates, rng)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        if arrays and "weights" not in arrays:
            raise DbnavError(f"node '{self.declaration.node}' lacks some of its arrays")
        return super().restore(arrays)

    def check(self) -> None:
        self.components.check()

    @property
    def _sized(self) -> Distribution:
        """`blank`, knowing its dimension."""
        return type(self.blank)(replace(self.blank.declaration, dim=self.dim))

    def free_parameters(self) -> int:
        return self.declaration.rows * (self.wanted - 1) + self._sized.free_parameters()

    def trained_parameters(self) -> int:
        if self.declaration.fixed:
            return 0
        return self.declaration.own_rows("weights") * (self.wanted - 1) + self._sized.trained_parameters()


class AffineMixture(Mixture, Affine):
    """A mixture of a family whose draws are linear in the continuous parents."""

    def sample_maps(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        assert isinstance(self.components, Affine)
        return self.components.sample_maps(self.chosen(rows, rng), rng)


def _for_components(prior: Prior | None) -> Prior | None:
    """The imagined observations fall to the components by their weights."""
    if prior is None:
        return None
    return Prior(prior.centre.components, prior.strength, prior.centre.weights.ravel())
