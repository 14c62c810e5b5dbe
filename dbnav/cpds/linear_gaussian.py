"""Gaussians whose means are linear in continuous parents, with diagonal or full covariances."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dbnav.cpds.distribution import MIN_OCCUPANCY, SPLIT_DEVIATIONS, Affine, Data, ratio
from dbnav.cpds.gaussian import Gaussian

BLOCK_VALUES = 1 << 17
"""Frames are taken in blocks whose residuals, under every row, fit the processor's cache."""

_COMMON_AXES = {
    "means": ("rows", "dim"),
    "slopes": ("rows", "dim", "covariates"),
    "floor": ("dim",),
    "covariate_moments": ("regressors", "regressors"),
}


class _Block(NamedTuple):
    """Frames that miss the same dimensions, under some rows."""

    frames: np.ndarray
    present: np.ndarray
    regressors: np.ndarray  # (1 + covariates, frames)
    residuals: np.ndarray  # (rows, present dimensions, frames)
    log_prob: np.ndarray  # (rows, frames)


class LinearGaussian(Gaussian, Affine):
    """x ~ N(mean + slopes @ covariates, covariance).

    Its statistics are each row's weighted sum of z z', where z is 1, the covariates, and x minus its present
    prediction.
    """

    axes = _COMMON_AXES | {"variances": ("rows", "dim")}

    def parameter_names(self) -> list[str]:
        return [name for name in super().parameter_names() if name != "slopes" or self.declaration.covariate_dim]

    @cached_property
    def covariances(self) -> np.ndarray:
        return self.variances[..., None] * np.eye(self.variances.shape[-1])

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(rows, dim, 1 + covariates)"""
        return np.concatenate([self.arrays["means"][..., None], self.arrays["slopes"]], axis=-1)

    def spread(self, covariances: np.ndarray, floor: np.ndarray) -> dict[str, np.ndarray]:
        """The best covariances that this family allows, given unconstrained ones."""
        return {"variances": np.maximum(np.diagonal(covariances, axis1=-2, axis2=-1), floor)}

    def flat(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        shape = self.declaration.rows, len(variance)
        regressors = np.c_[np.ones(len(data.covariates)), data.covariates]
        regressors = regressors[~np.isnan(regressors).any(axis=1)]
        return {
            "slopes": np.zeros((*shape, data.covariates.shape[1])),
            "covariate_moments": regressors.T @ regressors / max(1, len(regressors)),
            **self.spread(np.broadcast_to(np.diag(variance), (*shape, len(variance))), variance),
        }

    def _cholesky(self, covariances: np.ndarray) -> np.ndarray:
        try:
            return np.linalg.cholesky(covariances)
        except np.linalg.LinAlgError:
            raise self.declaration.error("a covariance is too near singular", "Rescale its data.") from None

    def _blocks(self, data: Data, rows: np.ndarray) -> Iterator[_Block]:
        known = ~np.isnan(data.values)
        patterns, which = (known[:1], np.zeros(len(known))) if known.all() else np.unique(known, False, True, axis=0)
        coefficients = self.coefficients[rows]
        for number, pattern in enumerate(patterns):
            if not (present := np.flatnonzero(pattern)).size:
                continue
            roots = self._cholesky(self.covariances[rows][..., present[:, None], present])
            whiten = np.linalg.inv(roots)
            offsets = -np.log(np.sqrt(2 * np.pi) * np.diagonal(roots, axis1=-2, axis2=-1)).sum(axis=-1)
            matching = np.flatnonzero(which == number)
            size = max(64, BLOCK_VALUES // (len(rows) * len(present)))
            for frames in np.split(matching, range(size, len(matching), size)):
                regressors = np.vstack([np.ones(len(frames)), data.covariates[frames].T])
                residuals = data.values[frames][:, present].T.copy() - coefficients[:, present] @ regressors
                whitened = whiten @ residuals
                terms = offsets[..., None] - 0.5 * np.einsum("rdt,rdt->rt", whitened, whitened)
                yield _Block(frames, present, regressors, residuals, terms)

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        out = np.zeros((len(data.values), len(rows)))
        for block in self._blocks(data, rows):
            out[block.frames] = block.log_prob.T
        return out

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        dim, split = self.coefficients.shape[1:]
        sums = np.zeros((self.declaration.rows, split + dim, split + dim))
        covariances = self.covariances[rows]
        for block in self._blocks(data, rows):
            weights, residuals = posteriors[block.frames].T, block.residuals
            if len(block.present) < dim:  # The missing dimensions enter by their distribution given the present ones.
                cross = covariances[..., block.present]
                gain = cross @ np.linalg.inv(cross[..., block.present, :])
                residuals = gain @ residuals
                sums[rows, split:, split:] += weights.sum(axis=-1)[..., None, None] * (covariances - gain @ cross.mT)
            regressors = np.broadcast_to(block.regressors, (len(rows), *block.regressors.shape))
            stacked = np.concatenate([regressors, residuals], axis=1)
            sums[rows] += (stacked * weights[:, None]) @ stacked.mT
        return sums

    def maximise(self, statistics: np.ndarray) -> Self:
        split = self.coefficients.shape[-1]
        weight = statistics[..., :1, :1]
        moments = ratio(statistics, weight, 0)
        mean = moments[..., :, :1]
        centred = moments - mean @ mean.mT
        inputs, cross = centred[..., 1:split, 1:split], centred[..., split:, 1:split]
        # Scaling by each covariate's size makes the cut-off for collinear or constant ones independent of their units.
        size = np.sqrt(np.diagonal(moments, axis1=-2, axis2=-1)[..., None, 1:split]) + 1e-300
        values, vectors = np.linalg.eigh(inputs / size / size.mT)
        inverse = (vectors * np.where(values > 1e-13, 1 / np.maximum(values, 1e-13), 0)[..., None, :]) @ vectors.mT
        slopes = cross / size @ inverse / size
        covariances = np.where(
            weight > MIN_OCCUPANCY, centred[..., split:, split:] - slopes @ cross.mT, self.covariances
        )
        return self.replace(
            means=self.arrays["means"] + (mean[..., split:, :] - slopes @ mean[..., 1:split, :])[..., 0],
            slopes=self.arrays["slopes"] + slopes,
            **self.spread(covariances, self.arrays["floor"]),
        )

    def halves(self) -> tuple[Self, Self]:
        means, step = self.arrays["means"], SPLIT_DEVIATIONS * np.sqrt(self.variances)
        return self.replace(means=means - step), self.replace(means=means + step)

    def unvisited(self, statistics: np.ndarray) -> np.ndarray:
        return np.flatnonzero(statistics[:, 0, 0] <= MIN_OCCUPANCY)

    def imagined(self, centre: Self) -> np.ndarray:
        offset, moments = centre.coefficients - self.coefficients, centre.arrays["covariate_moments"]
        cross = offset @ moments
        top = np.broadcast_to(moments, (len(offset), *moments.shape))
        return np.block([[top, cross.mT], [cross, centre.covariances + cross @ offset.mT]])

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        split, occupancy = self.coefficients.shape[-1], statistics[..., 0, 0]
        distance = np.trace(np.linalg.solve(self.covariances, statistics[..., split:, split:]), axis1=-2, axis2=-1)
        spread = occupancy * np.linalg.slogdet(self.covariances).logabsdet + distance
        return -0.5 * float(spread.sum())

    @cached_property
    def _roots(self) -> np.ndarray:
        return self._cholesky(self.covariances)

    def sample_maps(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        maps = self.coefficients[rows]
        maps[..., :1] += self._roots[rows] @ rng.standard_normal((*maps.shape[:2], 1))
        return maps


class FullGaussian(LinearGaussian):
    axes = _COMMON_AXES | {"covariances": ("rows", "dim", "dim")}

    def in_words(self) -> str:
        return "a Gaussian with full covariance"

    @cached_property
    def covariances(self) -> np.ndarray:
        return self.arrays["covariances"]

    @property
    def variances(self) -> np.ndarray:
        return np.diagonal(self.covariances, axis1=-2, axis2=-1)

    def spread(self, covariances: np.ndarray, floor: np.ndarray) -> dict[str, np.ndarray]:
        """No direction may have less variance than the floor, nor so much less than another that it is lost."""
        scale = np.sqrt(np.outer(floor, floor))
        values, vectors = np.linalg.eigh(covariances / scale)
        lift = np.maximum(np.maximum(1, 1e-15 * values[..., -1:]) - values, 0)
        lifted = covariances + (vectors * lift[..., None, :]) @ vectors.mT * scale
        return {"covariances": (lifted + lifted.mT) / 2}

    def check(self) -> None:
        if "covariances" not in self.arrays:
            return
        matrices = self.covariances
        valid = (np.linalg.eigvalsh(matrices)[:, 0] > 0) & np.isclose(matrices, matrices.mT).all(axis=(1, 2))
        if not valid.all():
            row = self.declaration.describe_row(valid.argmin())
            where = f" for {row}" if row else ""
            raise self.declaration.error(f"the covariance{where} is not symmetric positive definite", key="covariances")
