"""A Gaussian whose mean is the sum of one contribution from each parent, as in a factorial HMM."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav.cpds.diagonal_gaussian import DiagonalGaussian
from dbnav.cpds.distribution import Data, Distribution, moments
from dbnav.cpds.gaussian import (
    FLOORS,
    NO_PRIOR,
    SCALE_AXES,
    VariancePrior,
    log_variance_prior,
    measure_scales,
    pooled_variances,
    variance_floor,
    variance_prior,
)
from dbnav.cpds.weak_priors import scarcity
from dbnav.errors import DbnavError
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting


class Additive(Distribution):
    """`means` has one row for each state of each parent, parent after parent. All rows share the `variances`."""

    axes = {"means": ("effects", "dim"), "variances": ("dim",), **SCALE_AXES}
    description = "A Gaussian whose mean is the sum of one contribution from each parent."
    settings = {"means": Setting(forms.NUMBERS, "For each parent, a (states, dim) table of what it adds."), **FLOORS}
    positive = DiagonalGaussian.positive
    for_training = tuple(SCALE_AXES)
    solves_constraints = True
    mixes = False

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        declaration.allow(*cls.keys())
        declaration.limit_size(sum(declaration.shape) + (declaration.dim or 1))
        variance_floor(declaration, np.ones(1))
        given, plain = declaration.settings, declaration.without_parents()
        if not declaration.parents:
            raise declaration.error("`additive` needs discrete parents")
        if "means" not in given:
            if "variances" in given:
                raise declaration.error("`variances` cannot be given without `means`", key="variances")
            return cls(declaration)
        means = _read_means(declaration)
        if "variances" not in given:
            return cls(declaration, means=means)
        return cls(
            declaration, means=means, variances=plain.array(given["variances"], means.shape[1], positive=True)[0]
        )

    def in_words(self) -> str:
        return "a Gaussian whose mean is a sum, with one term for each parent"

    @cached_property
    def _design(self) -> np.ndarray:
        """(rows, effects): which contributions make up each row."""
        shape = self.declaration.shape
        states = np.unravel_index(np.arange(self.declaration.rows), shape)
        return np.hstack([np.eye(size)[state] for size, state in zip(shape, states, strict=True)])

    @cached_property
    def _expanded(self) -> DiagonalGaussian:
        means = self._design @ self.arrays["means"]
        variances = np.broadcast_to(self.arrays["variances"], means.shape)
        return DiagonalGaussian(self.declaration, means=means, variances=variances)

    def prepare(self, data: Data) -> Self:
        self.declaration.limit_size(sum(self.declaration.shape) + data.values.shape[1])
        mean, variance = moments(data.values)
        scales, shape = measure_scales(self.declaration, data.values, variance), self.declaration.shape
        flat = {"means": np.tile(mean / len(shape), (sum(shape), 1)), "variances": scales["data_variance"]}
        return self.replace(**{**flat, **scales, **self.arrays}).expecting(len(data.values))

    def expecting(self, frames: float) -> Self:
        return self.replace(scarcity=np.array([scarcity(frames, sum(self.declaration.shape))]))

    @cached_property
    def weak_prior(self) -> VariancePrior:
        if "noise" not in self.arrays:
            return NO_PRIOR
        return variance_prior(self.arrays, self.arrays["noise"], self.arrays["data_variance"])

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        deviation = np.sqrt(self.arrays["variances"] / len(self.declaration.shape))
        return self.replace(means=rng.normal(self.arrays["means"], deviation))

    def maximise(self, statistics: np.ndarray) -> Self:
        return self._fitted(statistics, NO_PRIOR)

    def maximise_with_weak_prior(self, statistics: np.ndarray) -> Self:
        return self._fitted(statistics, self.weak_prior)

    def log_weak_prior(self) -> float:
        return log_variance_prior(self.weak_prior, self.arrays["variances"])

    def _fitted(self, statistics: np.ndarray, prior: VariancePrior) -> Self:
        present, first, second = statistics.swapaxes(0, 1)
        design, targets = self._design, self._design.T @ first
        shift, variances = np.zeros_like(targets), self.arrays["variances"]
        if "means" not in self.declaration.held:
            normal = np.stack([(design.T * weight) @ design for weight in present.T])
            # A constant can move between the parents without changing any mean; the pseudo-inverse moves none.
            shift = (np.linalg.pinv(normal, rtol=1e-12, hermitian=True) @ targets.T[..., None])[..., 0].T
        if "variances" not in self.declaration.held:
            squares = second.sum(axis=0) - (shift * targets).sum(axis=0)
            found = pooled_variances(squares, present.sum(axis=0), prior, ())
            variances = np.where(np.isnan(found), variances, found)
        return self.replace(means=self.arrays["means"] + shift, variances=variances).within_limits(self)

    def within_limits(self, before: Self) -> Self:
        least = np.minimum(self.arrays.get("floor", 0), before.arrays["variances"])
        return self.replace(variances=np.maximum(self.arrays["variances"], least))

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        return self._expanded.log_prob(data, rows)

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Any:
        return self._expanded.statistics(data, rows, posteriors)

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._expanded.sample(rows, covariates, rng)

    def imagined(self, centre: Self) -> np.ndarray:
        return self._expanded.imagined(centre._expanded)

    def recentred(self, statistics: np.ndarray, before: Self) -> np.ndarray:
        return self._expanded.recentred(statistics, before._expanded)

    def row_shape(self, name: str) -> tuple[int, ...]:
        return (sum(self.declaration.shape), self.dim or 1) if name == "means" else (self.dim or 1,)

    def free_in_row(self, name: str) -> int:
        """A constant can move between the parents without changing any mean."""
        shape = self.declaration.shape
        return (sum(shape) - len(shape) + 1 if name == "means" else 1) * (self.dim or 0)

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        return self._expanded.expected_log_prob(statistics)

    def check(self) -> None:
        if "means" in self.arrays and len(self.arrays["means"]) != sum(self.declaration.shape):
            raise DbnavError(f"node '{self.declaration.node}' needs a mean for each state of each parent")

    def free_parameters(self) -> int:
        return self.free_in_row("means") + self.free_in_row("variances")


def _read_means(declaration: Declaration) -> np.ndarray:
    """From a table for each parent, or from those tables one below the other, as `model.parameters` has them."""
    entry, shape = declaration.settings["means"], declaration.shape
    parts = entry.items()
    if len(parts) == sum(shape):
        parts, shape = [entry], (sum(shape),)
    if len(parts) != len(shape):
        raise declaration.error(f"`means` needs one table for each of the {len(shape)} parents", key="means")
    dim = declaration.dim or max(1, declaration.numbers(parts[0]).size // shape[0])
    plain = declaration.without_parents()
    return np.concatenate([plain.array(part, size, dim)[0] for part, size in zip(parts, shape, strict=True)])
