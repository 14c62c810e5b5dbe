"""Gaussians with full covariances."""

from typing import Self

import numpy as np

from dbnav.cpds import weak_priors
from dbnav.cpds.arithmetic import MIN_OCCUPANCY
from dbnav.cpds.data import Data
from dbnav.cpds.domains import Covariances, Reals
from dbnav.cpds.floors import Lifted, lift
from dbnav.cpds.gaussian import NO_PRIOR, VariancePrior
from dbnav.cpds.linear_gaussian import COMMON_AXES, LinearGaussian, semidefinite_roots
from dbnav.errors import DbnavError

LEAST_SHARE = 1e-10
"""No direction gets less than this share of the data's variance, or rounding would decide the likelihood."""
LAST_DIGITS = 1e-15
"""The relative error of a sum of products. In a direction that rests on the floor, it is an error of the misfit."""
BLOCK_NUMBERS = 1 << 16
"""The M step takes as many covariances at once as have this many numbers, so that they stay in the cache."""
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
        try:
            roots = self.roots
        except DbnavError:
            roots = None
        for row, matrix in enumerate(self.covariances):
            if roots is not None and self.declaration.may_lack_noise:
                deviations = np.sqrt(np.abs(matrix.diagonal()))
                misses = np.abs(roots[row] @ roots[row].T - matrix)
                valid, needed = (misses <= 1e-5 * np.outer(deviations, deviations)).all(), "semidefinite"
            else:
                is_symmetric = (matrix == matrix.T).all() or np.allclose(matrix, matrix.T)
                valid, needed = is_symmetric and (roots is not None or _are_positive_definite(matrix)), "definite"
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
        root = semidefinite_roots(spread[None])[0]
        at_best, whitened = np.linalg.slogdet(spread).logabsdet + len(spread), self.whitened(root.T)
        misfits = self.log_determinants + np.einsum("rij,rij->r", whitened, whitened)
        return -0.5 * count * float((misfits - at_best).sum())

    def precisions_for_weighing(self) -> np.ndarray:
        return self.precisions

    def best_spread(self, scatter: np.ndarray, weights: np.ndarray, prior: VariancePrior) -> dict[str, np.ndarray]:
        if "covariances" in self.declaration.held:
            return {}
        if self.is_singular:
            prior = NO_PRIOR
        seen, weights = weights > MIN_OCCUPANCY, weights + prior.strength
        if "covariances" in self.declaration.shared:
            prior = prior._replace(strength=prior.strength * len(scatter))
            scatter, seen, weights = scatter.sum(axis=0)[None], np.array([seen.any()]), weights.sum()[None]
        rows, found = np.flatnonzero(seen), self.covariances[: len(scatter)].copy()
        size = max(1, BLOCK_NUMBERS // found[0].size)
        for first in range(0, len(rows), size):
            block = rows[first : first + size]
            best = scatter[block] + prior.strength * prior.spread
            best = (best + best.mT) / (2 * weights[block, None, None])
            found[block] = best if self.is_singular else self._best_above_floor(best, block)
        return {"covariances": np.broadcast_to(found, self.covariances.shape)}

    def _best_above_floor(self, best: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The rows' sample covariances `best`, or those on the floor that fit best.

        There the last digits of a matrix matter to the likelihood, so a change must be seen to gain more than
        rounding could explain. That is clear if its misfit is below even the present log determinant.
        """
        for place, lifted in self._lifted(best):
            present, sample = self.covariances[rows[place]], best[place]
            is_clear = lifted.misfit + 1 < self.log_determinants[rows[place]]
            rounding = LAST_DIGITS * (sample.diagonal() / self.arrays["floor"]).sum()
            gains = is_clear or self._misfit(lifted.covariance, sample) + rounding < self._misfit(present, sample)
            best[place] = lifted.covariance if gains else present
        return best

    def _misfit(self, covariance: np.ndarray, sample_covariance: np.ndarray) -> float:
        centred = self.holding(covariances=covariance[None], means=np.zeros((1, len(covariance))))
        return float(centred.misfits(sample_covariance, 1.0)[0])

    def _lifted(self, covariances: np.ndarray) -> list[tuple[int, Lifted]]:
        """The places of the matrices that have less variance than the floor in some direction, and what they become."""
        floor = self.arrays["floor"]
        least = np.maximum(1.0, 1e-14 * (np.diagonal(covariances, axis1=1, axis2=2) / floor).max(axis=1))
        floors, margins = least[:, None] * floor, covariances.copy()
        np.einsum("rii->ri", margins)[:] -= floors
        if _are_positive_definite(margins):
            return []
        below = [place for place, each in enumerate(margins) if len(margins) == 1 or not _are_positive_definite(each)]
        return [(place, lift(covariances[place], floors[place])) for place in below]

    def within_limits(self, before: Self) -> Self:
        if "floor" not in self.arrays or "covariances" in self.declaration.held or before.is_singular:
            return self
        found = self.covariances.copy()
        for row, lifted in self._lifted(found):
            found[row] = lifted.covariance
        return self.replace(covariances=found)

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


def _are_positive_definite(matrices: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True
