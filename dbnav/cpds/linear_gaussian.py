"""Gaussians whose means are linear in continuous parents."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav import simd
from dbnav.cpds.affine import Affine
from dbnav.cpds.arithmetic import MIN_OCCUPANCY
from dbnav.cpds.data import Data, Pieces, frames_with_gaps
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

    @cached_property
    def rules_out_invalid(self) -> bool:  # type: ignore[override]
        """A frame that lacks a continuous parent is not scored, whatever its value."""
        return not (self.declaration.covariate_dim or self.declaration.may_lack_noise)

    def parameter_names(self) -> list[str]:
        return [name for name in super().parameter_names() if name != "slopes" or self.declaration.covariate_dim]

    @property
    def covariances(self) -> np.ndarray:
        return self.variances[..., None] * np.eye(self.variances.shape[-1])

    @cached_property
    def _distinct_roots(self) -> np.ndarray:
        """The `roots`, or only the first if all covariances are alike, as tied ones are."""
        covariances = self.covariances
        if all((matrix == covariances[0]).all() for matrix in covariances[1:]):
            covariances = covariances[:1]
        if self.declaration.may_lack_noise:
            return semidefinite_roots(covariances)
        try:
            return np.linalg.cholesky(covariances)
        except np.linalg.LinAlgError:
            raise self.declaration.error("a covariance is too near singular", "Rescale its data.") from None

    def replace(self, **arrays: np.ndarray) -> Self:
        """Covariances that stay are not factored again."""
        other, name = super().replace(**arrays), self.spread_name
        if "_distinct_roots" in vars(self) and other.arrays[name] is self.arrays[name]:
            other._distinct_roots = self._distinct_roots
        return other

    @cached_property
    def roots(self) -> np.ndarray:
        """The covariances' lower Cholesky factors. A dimension without noise of its own has a column of zeros."""
        return np.broadcast_to(self._distinct_roots, (len(self.variances), *self._distinct_roots.shape[1:]))

    @cached_property
    def _regular_roots(self) -> np.ndarray:
        """The distinct roots, with a noise of 1 where there is none."""
        roots = self._distinct_roots
        return roots + (roots == 0) * np.eye(roots.shape[-1]) if self.declaration.may_lack_noise else roots

    @cached_property
    def whiteners(self) -> np.ndarray:
        """The inverses of the distinct roots. They turn residuals into independent numbers of variance 1."""
        return self.whitened(np.eye(self.variances.shape[-1])).mT

    def whitened(self, vectors: np.ndarray) -> np.ndarray:
        """(distinct roots, len(vectors), dim): each of the `whiteners` times each of the vectors."""
        return self._kernel.whitened(vectors)

    @cached_property
    def precisions(self) -> np.ndarray:
        return np.broadcast_to(self.whiteners.mT @ self.whiteners, self.roots.shape)

    @cached_property
    def log_determinants(self) -> np.ndarray:
        logs = 2 * np.log(np.diagonal(self._regular_roots, axis1=1, axis2=2)).sum(axis=1)
        return np.broadcast_to(logs, len(self.variances))

    def misfits(self, scatter: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
        """For each row, -2 times the log-likelihood of residuals with these sums of products, up to a constant."""
        return weights * self.log_determinants + np.einsum("...ij,...ij->...", self.whiteners @ scatter, self.whiteners)

    def flat(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        slopes = np.zeros((self.declaration.rows, len(variance), data.covariates.shape[1]))
        return {"slopes": slopes, **super().flat(data, variance)}

    def scales(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        residuals = _residuals(data) if data.covariates.shape[1] else None
        scales = measure_scales(self.declaration, data.values, variance, residuals)
        return scales | {"covariate_moments": covariate_moments(data.covariates)}

    @cached_property
    def _kernel(self) -> Any:
        return simd.kernel("whitening").Gaussians(self.coefficients, self._regular_roots, self.log_determinants)

    def _over(self, pieces: Pieces, rows: np.ndarray) -> Any:
        values, covariates = (np.ascontiguousarray(array, dtype=float) for array in pieces.joined())
        return self._kernel.over(values, covariates, pieces.bounds, np.ascontiguousarray(rows))

    def score_sequences(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> None:
        self.scorer(pieces, rows, out)()

    def scorer(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> Callable[[], None]:
        return self._over(pieces, rows).scorer(out)

    def sequence_statistics(self, pieces: Pieces, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return self._over(pieces, rows).statistics(np.ascontiguousarray(posteriors, dtype=float))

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


def _residuals(data: Data) -> np.ndarray | None:
    """Those of one regression for all rows, on the complete frames; None if they are too few to leave any."""
    stacked = np.c_[np.ones(len(data.values)), data.covariates, data.values]
    stacked, split = stacked.compress(~frames_with_gaps(stacked), axis=0), 1 + data.covariates.shape[1]
    if len(stacked) < 2 * split:
        return None
    stacked[:, 1:] -= stacked[:, 1:].mean(axis=0)
    regression = Regression((stacked.T @ stacked)[None], split)
    regression.fit_each_row(range(1, split))
    return stacked[:, split:] - stacked[:, :split] @ regression.coefficients[0].T
