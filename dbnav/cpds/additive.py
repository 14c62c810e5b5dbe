"""A Gaussian whose mean is the sum of one contribution from each parent, as in a factorial HMM."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav.cpds.diagonal_gaussian import DiagonalGaussian
from dbnav.cpds.distribution import Data, Distribution, moments, ratio
from dbnav.cpds.gaussian import FLOORS, variance_floor
from dbnav.errors import DbnavError
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting


class Additive(Distribution):
    """`means` has one row for each state of each parent, parent after parent. All rows share the `variances`."""

    axes = {"means": ("effects", "dim"), "variances": ("dim",), "floor": ("dim",)}
    description = "A Gaussian whose mean is the sum of one contribution from each parent."
    settings = {"means": Setting(forms.NUMBERS, "For each parent, a (states, dim) table of what it adds."), **FLOORS}
    positive = ("variances", "floor")
    for_training = ("floor",)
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
        floor, shape = variance_floor(self.declaration, variance), self.declaration.shape
        variances = self.arrays.get("variances", np.maximum(variance, floor))
        means = self.arrays.get("means", np.tile(mean / len(shape), (sum(shape), 1)))
        return self.replace(means=means, variances=variances, floor=np.minimum(floor, variances))

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        deviation = np.sqrt(self.arrays["variances"] / len(self.declaration.shape))
        return self.replace(means=rng.normal(self.arrays["means"], deviation))

    def maximise(self, statistics: np.ndarray) -> Self:
        present, first, second = statistics.swapaxes(0, 1)
        design, targets = self._design, self._design.T @ first
        normal = np.stack([(design.T * weight) @ design for weight in present.T])
        # A constant can move between the parents without changing any mean; the pseudo-inverse moves none.
        shift = (np.linalg.pinv(normal, rtol=1e-12, hermitian=True) @ targets.T[..., None])[..., 0].T
        residual = second.sum(axis=0) - (shift * targets).sum(axis=0)
        variances = np.maximum(ratio(residual, present.sum(axis=0), self.arrays["variances"]), self.arrays["floor"])
        return self.replace(means=self.arrays["means"] + shift, variances=variances)

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        return self._expanded.log_prob(data, rows)

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Any:
        return self._expanded.statistics(data, rows, posteriors)

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._expanded.sample(rows, covariates, rng)

    def imagined(self, centre: Self) -> np.ndarray:
        return self._expanded.imagined(centre._expanded)

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        return self._expanded.expected_log_prob(statistics)

    def check(self) -> None:
        if "means" in self.arrays and len(self.arrays["means"]) != sum(self.declaration.shape):
            raise DbnavError(f"node '{self.declaration.node}' needs a mean for each state of each parent")

    def free_parameters(self) -> int:
        shape = self.declaration.shape
        return (sum(shape) - len(shape) + 2) * (self.dim or 0)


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
