"""Gaussians whose means are linear in continuous parents."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav import simd
from dbnav.cpds.affine import Affine
from dbnav.cpds.arithmetic import MIN_OCCUPANCY
from dbnav.cpds.data import Data, Pieces
from dbnav.cpds.gaussian import SCALE_AXES, Gaussian, VariancePrior, measure_scales
from dbnav.cpds.moments import covariate_moments
from dbnav.cpds.regression import Regression

ROUNDING = 1e-13
COMMON_AXES = {
    "means": ("rows", "dim"),
    "slopes": ("rows", "dim", "covariates"),
    "covariate_moments": ("regressors", "regressors"),
    **SCALE_AXES,
}


class LinearGaussian(Gaussian, Affine):
    """x ~ N(mean + slopes @ covariates, covariance). The covariance is diagonal, unless it is a `FullGaussian`.

    Its statistics are each row's weighted sum of z z', where z is 1, the covariates, and x minus its present
    prediction. A missing dimension of x enters by its distribution given the others.
    """

    axes = COMMON_AXES | {"variances": ("rows", "dim")}

    def parameter_names(self) -> list[str]:
        return [name for name in super().parameter_names() if name != "slopes" or self.declaration.covariate_dim]

    @property
    def covariances(self) -> np.ndarray:
        return self.variances[..., None] * np.eye(self.variances.shape[-1])

    @cached_property
    def roots(self) -> np.ndarray:
        """The covariances' lower Cholesky factors. A dimension without noise of its own has a column of zeros."""
        if self.declaration.may_lack_noise:
            return semidefinite_roots(self.covariances)
        try:
            return _for_each_row(np.linalg.cholesky, self.covariances)
        except np.linalg.LinAlgError:
            raise self.declaration.error("a covariance is too near singular", "Rescale its data.") from None

    @cached_property
    def whiteners(self) -> np.ndarray:
        """The inverses of the `roots`. They turn residuals into independent numbers of variance 1."""
        if not self.declaration.may_lack_noise:
            return _for_each_row(_triangular_inverse, self.roots)
        return _triangular_inverse(self.roots + (self.roots == 0) * np.eye(self.roots.shape[-1]))

    @cached_property
    def precisions(self) -> np.ndarray:
        return self.whiteners.mT @ self.whiteners

    @cached_property
    def log_determinants(self) -> np.ndarray:
        return -2 * np.log(np.diagonal(self.whiteners, axis1=1, axis2=2)).sum(axis=1)

    def misfits(self, scatter: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
        """For each row, -2 times the log-likelihood of residuals with these sums of products, up to a constant."""
        return weights * self.log_determinants + (self.whiteners @ scatter * self.whiteners).sum(axis=(1, 2))

    def flat(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        slopes = np.zeros((self.declaration.rows, len(variance), data.covariates.shape[1]))
        return {"slopes": slopes, **super().flat(data, variance)}

    def scales(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        residuals = _residuals(data) if data.covariates.shape[1] else None
        scales = measure_scales(self.declaration, data.values, variance, residuals)
        return scales | {"covariate_moments": covariate_moments(data.covariates)}

    @cached_property
    def _kernel(self) -> Any:
        build = simd.kernel("whitening", self.coefficients.shape[1])
        return build.Gaussians(self.coefficients, self.whiteners, self.log_determinants)

    def score_sequences(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> None:
        values, covariates = (np.ascontiguousarray(array, dtype=float) for array in pieces.joined())
        self._kernel.score(values, covariates, pieces.bounds, np.ascontiguousarray(rows), out)

    def sequence_statistics(self, pieces: Pieces, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        values, covariates = (np.ascontiguousarray(array, dtype=float) for array in pieces.joined())
        rows, posteriors = np.ascontiguousarray(rows), np.ascontiguousarray(posteriors, dtype=float)
        return self._kernel.statistics(values, covariates, pieces.bounds, rows, posteriors)

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(data.values), len(rows)))
        self.score_sequences(Pieces.of(data), rows[None], out)
        return out

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return self.sequence_statistics(Pieces.of(data), rows[None], posteriors)

    def precisions_for_weighing(self) -> np.ndarray:
        """As `Regression.fit_all_rows` takes them."""
        return 1 / np.where(self.variances > 0, self.variances, 1)

    def best_spread(self, scatter: np.ndarray, weights: np.ndarray, prior: VariancePrior) -> dict[str, np.ndarray]:
        """The variances or covariances for residuals with these sums of products, and each row's weight."""
        squares = np.diagonal(scatter, axis1=1, axis2=2)
        return {"variances": self.best_variances(squares, np.broadcast_to(weights[:, None], squares.shape), prior)}

    def fitted(self, statistics: np.ndarray, prior: VariancePrior) -> Self:
        """Coefficients that the rows share are weighed by the present covariances; the covariances follow."""
        weights, split, declared = statistics[:, 0, 0], self.coefficients.shape[-1], self.declaration
        regression = Regression(np.where(weights[:, None, None] > MIN_OCCUPANCY, statistics, 0), split)
        shared: list[int] = []
        for name, columns in (("means", [0]), ("slopes", list(range(1, split)))):
            if name in declared.held or not columns:
                continue
            if name in declared.shared:
                shared += columns
            else:
                regression.fit_each_row(columns)
        if shared:
            regression.fit_all_rows(shared, self.precisions_for_weighing())
        found = self.coefficients + regression.coefficients
        spread = self.best_spread(regression.scatter, weights, prior)
        return self.replace(means=found[..., 0], slopes=found[..., 1:], **spread)

    def unvisited(self, statistics: np.ndarray) -> np.ndarray:
        return np.flatnonzero(statistics[:, 0, 0] <= MIN_OCCUPANCY)

    def imagined(self, centre: Self) -> np.ndarray:
        moments, split = centre.arrays["covariate_moments"], self.coefficients.shape[-1]
        sums = np.zeros((self.declaration.rows, *2 * [split + self.coefficients.shape[1]]))
        sums[:, :split, :split], sums[:, split:, split:] = moments, centre.covariances
        return self.recentred(sums, centre)

    def recentred(self, statistics: np.ndarray, before: Self) -> np.ndarray:
        offset, split = before.coefficients - self.coefficients, self.coefficients.shape[-1]
        moved = statistics.copy()
        moved[:, split:] += offset @ moved[:, :split]
        moved[:, :, split:] += moved[:, :, :split] @ offset.mT
        return moved

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        split = self.coefficients.shape[-1]
        return -0.5 * float(self.misfits(statistics[:, split:, split:], statistics[:, 0, 0]).sum())

    def sample_maps(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        maps = self.coefficients[rows]
        noise = rng.standard_normal(maps.shape[:2])
        order = np.argsort(rows, kind="stable")
        distinct, starts = np.unique(rows[order], return_index=True)
        for row, places in zip(distinct, np.split(order, starts[1:]), strict=False):
            maps[places, :, 0] += noise[places] @ self.roots[row].T
        return maps


def semidefinite_roots(covariances: np.ndarray) -> np.ndarray:
    """Cholesky's method, which leaves out a column where no more than rounding is left of a variance."""
    roots, variances = np.zeros(covariances.shape), np.diagonal(covariances, axis1=1, axis2=2)
    with suppress(np.linalg.LinAlgError):
        regular = np.linalg.cholesky(covariances)
        if (np.diagonal(regular, axis1=1, axis2=2) ** 2 > ROUNDING * variances).all():
            return regular
    for k in range(covariances.shape[-1]):
        left = covariances[:, k:, k] - (roots[:, k:, :k] @ roots[:, k, :k, None])[..., 0]
        noisy = left[:, 0] > ROUNDING * np.abs(variances[:, k])
        roots[noisy, k:, k] = left[noisy] / np.sqrt(left[noisy, :1])
    return roots


def _for_each_row(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    """A function of each row's matrix. If they are all alike, as tied covariances are, it is worked out once."""
    if all(np.array_equal(matrix, matrices[0]) for matrix in matrices[1:]):
        return function(matrices[:1]).repeat(len(matrices), axis=0)
    return function(matrices)


def _triangular_inverse(lower: np.ndarray) -> np.ndarray:
    """By halves, so that nearly all the work is matrix products: a sixth of what a general inverse takes."""
    size = lower.shape[-1]
    if size == 1:
        return 1 / lower
    if size <= 16:
        return np.tril(np.linalg.inv(lower.mT).mT)  # Of an upper triangle no rows are exchanged.
    half, inverse = size // 2, np.zeros_like(lower)
    inverse[:, :half, :half] = first = _triangular_inverse(lower[:, :half, :half])
    inverse[:, half:, half:] = second = _triangular_inverse(lower[:, half:, half:])
    inverse[:, half:, :half] = -second @ (lower[:, half:, :half] @ first)
    return inverse


def _residuals(data: Data) -> np.ndarray | None:
    """Those of one regression for all rows, on the complete frames; None if they are too few to leave any."""
    stacked = np.c_[np.ones(len(data.values)), data.covariates, data.values]
    stacked, split = stacked[~np.isnan(stacked).any(axis=1)], 1 + data.covariates.shape[1]
    if len(stacked) < 2 * split:
        return None
    stacked[:, 1:] -= stacked[:, 1:].mean(axis=0)
    regression = Regression((stacked.T @ stacked)[None], split)
    regression.fit_each_row(range(1, split))
    return stacked[:, split:] - stacked[:, :split] @ regression.coefficients[0].T
