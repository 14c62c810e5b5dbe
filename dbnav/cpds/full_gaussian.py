"""Gaussians with full covariances."""

from typing import Self

import numpy as np

from dbnav.cpds import weak_priors
from dbnav.cpds.arithmetic import MIN_OCCUPANCY
from dbnav.cpds.data import Data
from dbnav.cpds.domains import Covariances, Reals
from dbnav.cpds.gaussian import NO_PRIOR, VariancePrior
from dbnav.cpds.linear_gaussian import COMMON_AXES, LinearGaussian

LEAST_SHARE = 1e-10
"""No direction gets less than this share of the data's variance, or rounding would decide the likelihood."""
HALF_MEAN = np.sqrt(2 / np.pi)
"""The mean of one half of a standard Gaussian."""


class FullGaussian(LinearGaussian):
    axes = COMMON_AXES | {"covariances": ("rows", "dim", "dim"), "noise_covariance": ("dim", "dim")}

    def in_words(self) -> str:
        return "a Gaussian with full covariance"

    @property
    def covariances(self) -> np.ndarray:
        return self.arrays["covariances"]

    @property
    def variances(self) -> np.ndarray:
        return np.diagonal(self.covariances, axis1=1, axis2=2)

    @property
    def is_singular(self) -> bool:
        """Whether some direction has no noise. Training leaves it so, and has no floor or weak prior for the rest."""
        return self.declaration.may_lack_noise and not np.diagonal(self.roots, axis1=1, axis2=2).all()

    def check(self) -> None:
        if "covariances" not in self.arrays:
            return
        for row, matrix in enumerate(self.covariances):
            if self.declaration.may_lack_noise:
                deviations = np.sqrt(np.abs(matrix.diagonal()))
                misses = np.abs(self.roots[row] @ self.roots[row].T - matrix)
                valid, needed = (misses <= 1e-5 * np.outer(deviations, deviations)).all(), "semidefinite"
            else:
                valid, needed = np.allclose(matrix, matrix.T) and _is_positive_definite(matrix), "definite"
            if not valid:
                where = f" for {self.declaration.describe_row(row)}" if self.declaration.shape else ""
                cause = f"the covariance{where} is not symmetric positive {needed}"
                raise self.declaration.error(cause, key="covariances")

    def flat(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        rows = self.declaration.rows
        return {
            "slopes": super().flat(data, variance)["slopes"],
            "covariances": np.tile(np.diag(variance), (rows, 1, 1)),
        }

    def scales(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        """The noise has the shape of the steps between frames, so the prior is as flat as the data are."""
        scales, pairs = super().scales(data, variance), weak_priors.sampled_pairs(len(data.values))
        steps = np.nan_to_num(data.values[pairs + 1] - data.values[pairs])
        shape = steps.T @ steps
        factor = (scales["noise"] / np.maximum(shape.diagonal(), scales["noise"])).min()
        floor = np.maximum(scales["floor"], LEAST_SHARE * variance)
        return scales | {"floor": floor, "noise_covariance": factor * shape + np.diag(floor)}

    def noise_spreads(self) -> tuple[np.ndarray, np.ndarray]:
        return self.arrays["noise_covariance"], np.diag(self.arrays["data_variance"])

    def log_weak_prior(self) -> float:
        count, spread = self.weak_prior
        if not count or self.is_singular:
            return 0.0
        at_best = np.linalg.slogdet(spread).logabsdet + len(spread)
        return -0.5 * count * float((self.misfits(spread, 1.0) - at_best).sum())

    def precisions_for_weighing(self) -> np.ndarray:
        return self.precisions

    def best_spread(self, scatter: np.ndarray, weights: np.ndarray, prior: VariancePrior) -> dict[str, np.ndarray]:
        if "covariances" in self.declaration.held:
            return {}
        if self.is_singular:
            prior = NO_PRIOR
        scatter, seen, weights = (
            scatter + prior.strength * prior.spread,
            weights > MIN_OCCUPANCY,
            weights + prior.strength,
        )
        if "covariances" in self.declaration.shared:
            scatter, seen, weights = scatter.sum(axis=0)[None], np.array([seen.any()]), weights.sum()[None]
        found = self.covariances[: len(scatter)].copy()
        for row in np.flatnonzero(seen):
            best = (scatter[row] + scatter[row].T) / (2 * weights[row])
            floored = best if self.is_singular else self._above_floor(best)
            # On the floor, the last digits of a matrix matter to the likelihood, so a change must be seen to gain.
            if floored is best or self._misfit(floored, best) < self._misfit(found[row], best):
                found[row] = floored
        return {"covariances": np.broadcast_to(found, self.covariances.shape)}

    def _misfit(self, covariance: np.ndarray, sample_covariance: np.ndarray) -> float:
        return float(self.holding(covariances=covariance[None]).misfits(sample_covariance, 1.0)[0])

    def _above_floor(self, covariance: np.ndarray) -> np.ndarray:
        """The matrix itself, or else the nearest one that has in no direction less variance than the floor."""
        scale = np.outer(np.sqrt(self.arrays["floor"]), np.sqrt(self.arrays["floor"]))
        scaled = covariance / scale
        least = max(1.0, 1e-14 * scaled.diagonal().max())
        if _is_positive_definite(scaled - least * np.eye(len(scaled))):
            return covariance
        values, vectors = np.linalg.eigh(scaled)
        lifted = covariance + (vectors * np.maximum(least - values, 0)) @ vectors.T * scale
        return (lifted + lifted.T) / 2

    def within_limits(self, before: Self) -> Self:
        if "floor" not in self.arrays or "covariances" in self.declaration.held or before.is_singular:
            return self
        return self.replace(covariances=np.array([self._above_floor(matrix) for matrix in self.covariances]))

    def domain(self, name: str) -> Reals | None:
        if name != "covariances":
            return super().domain(name)
        return None if self.is_singular else Covariances(self.covariances)

    def halves(self) -> tuple[Self, Self]:
        """Each row is cut in two across its principal axis, found with each dimension in units of its noise."""
        means, covariances = self.arrays["means"], self.covariances
        if "means" in self.declaration.shared:
            return self.replace(covariances=covariances / 2), self.replace(covariances=covariances * 1.5)
        units = np.sqrt(self.arrays.get("noise", np.ones(means.shape[1])))
        values, vectors = np.linalg.eigh(covariances / np.outer(units, units))
        step = HALF_MEAN * np.sqrt(values[:, -1:]) * vectors[..., -1] * units
        if "covariances" not in self.declaration.shared:
            covariances = covariances - step[:, :, None] * step[:, None, :]
        lower, upper = (self.replace(means=means + sign * step, covariances=covariances) for sign in (-1, 1))
        return lower, upper


def _is_positive_definite(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True
