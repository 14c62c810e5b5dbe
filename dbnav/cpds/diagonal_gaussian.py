"""Gaussians with diagonal covariances."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav import simd
from dbnav.cpds.arithmetic import MIN_OCCUPANCY, ratio
from dbnav.cpds.data import Pieces
from dbnav.cpds.gaussian import SCALE_AXES, Gaussian, VariancePrior


class DiagonalGaussian(Gaussian):
    """Its statistics are (rows, 3, dim): the weight of the frames that have each dimension, and their weighted sums
    of x - mean and of its square.

    They are taken about the present means, so that a variance far below the squared mean keeps its digits.
    """

    axes = {"means": ("rows", "dim"), "variances": ("rows", "dim"), **SCALE_AXES}
    rules_out_invalid = True

    def mixture_kernel(self, log_weights: np.ndarray) -> "Kernel":
        return Kernel(log_weights, self.arrays["means"], self.variances)

    @cached_property
    def _kernel(self) -> "Kernel":
        """A lone Gaussian is a mixture of one."""
        return self.mixture_kernel(np.zeros((self.declaration.rows, 1)))

    def score_sequences(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> None:
        self._kernel.score(pieces, rows, out)

    def scorer(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> Callable[[], None]:
        return self._kernel.over(pieces, rows).scorer(out)

    def sequence_statistics(self, pieces: Pieces, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return self._kernel.statistics(pieces, rows, posteriors)[1]

    def statistics_of_products(self, products: np.ndarray) -> np.ndarray:
        first, second = products[:, 0, 1:], np.diagonal(products, axis1=1, axis2=2)[:, 1:]
        return np.stack([np.broadcast_to(products[:, 0, :1], first.shape), first, second], axis=1)

    def fitted(self, statistics: np.ndarray, prior: VariancePrior) -> Self:
        present, first, second = statistics.swapaxes(0, 1)
        shift = ratio(first, present, 0)
        if "means" in self.declaration.held:
            shift = np.zeros_like(shift)
        elif "means" in self.declaration.shared:
            precisions = self.variances.min(axis=0) / self.variances
            shift = ratio((precisions * first).sum(axis=0), (precisions * present).sum(axis=0), 0)
        squares = second - shift * (2 * first - shift * present)
        return self.replace(means=self.arrays["means"] + shift, variances=self.best_variances(squares, present, prior))

    def unvisited(self, statistics: np.ndarray) -> np.ndarray:
        return np.flatnonzero(statistics[:, 0].max(axis=1) <= MIN_OCCUPANCY)

    def imagined(self, centre: Self) -> np.ndarray:
        ones = np.ones_like(centre.variances)
        return self.recentred(np.stack([ones, np.zeros_like(ones), centre.variances], axis=1), centre)

    def recentred(self, statistics: np.ndarray, before: Self) -> np.ndarray:
        present, first, second = statistics.swapaxes(0, 1)
        offset = before.arrays["means"] - self.arrays["means"]
        return np.stack([present, first + offset * present, second + offset * (2 * first + offset * present)], axis=1)

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        present, _, second = statistics.swapaxes(0, 1)
        variances = np.where(self.variances > 0, self.variances, 1)
        return -0.5 * float((present * np.log(variances) + second / variances).sum())

    def derivative(self, statistics: np.ndarray, name: str) -> np.ndarray:
        present, first, second = statistics.swapaxes(0, 1)
        if name == "means":
            return first / self.variances
        return (second / self.variances - present) / (2 * self.variances)

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.arrays["means"][rows], np.sqrt(self.variances[rows]))


class Kernel:
    """Mixtures of diagonal Gaussians in the form that `mixtures.pyx` takes."""

    def __init__(self, log_weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        """`log_weights` are (rows, components), and the others (rows * components, dim)."""
        self.means = means.astype(float, copy=False).reshape(*log_weights.shape, -1)
        variances = variances.reshape(self.means.shape)
        self.scales = 0.5 / variances
        self.offsets = log_weights - 0.5 * np.log(2 * np.pi * variances).sum(axis=2)

    def over(self, pieces: Pieces, rows: np.ndarray) -> Any:
        build = simd.kernel("mixtures", rows.shape[1] * self.offsets.shape[1])
        rows = np.ascontiguousarray(rows)
        return build.Mixtures(self.means, self.scales, self.offsets, pieces.values, pieces.bounds, rows)

    def score(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> None:
        self.over(pieces, rows).scorer(out)()

    def statistics(self, pieces: Pieces, rows: np.ndarray, posteriors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The components' expected counts, and their statistics as a `DiagonalGaussian` has them."""
        dim = self.means.shape[2]
        sums = np.zeros((*self.offsets.shape, 3 * dim + 1))
        self.over(pieces, rows).accumulate(np.ascontiguousarray(posteriors), sums)
        return sums[..., -1], sums[..., :-1].reshape(-1, 3, dim)
