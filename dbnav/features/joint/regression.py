"""Linear regression from sums of products. Sums add, so folds and classes never need the frames again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import linalg

STRENGTHS = np.logspace(-5, 3, 17)
"""The ridge penalties that are tried, per frame, on predictors scaled to a variance of 1."""

ROUNDING = 1e-11
"""A sum of squares that falls to this share of itself has been explained entirely."""


@dataclass(frozen=True, eq=False)
class Sums:
    """What least squares needs of p predictors and q targets. Predictor 0 is the constant 1.

    xx: (1 + p, 1 + p); xy: (1 + p, q); yy: (q,), each target's sum of squares.
    """

    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray) -> "Sums":
        """From (frames, p) and (frames, q). Subtract a typical frame first, or a large mean cancels the variance."""
        x = np.column_stack([np.ones(len(x)), x])
        return cls(x.T @ x, x.T @ y, np.einsum("tq,tq->q", y, y))

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.xx + other.xx, self.xy + other.xy, self.yy + other.yy)

    @property
    def count(self) -> int:
        return round(self.xx[0, 0])

    @property
    def x_scatter(self) -> np.ndarray:
        """(p,) each predictor's sum of squares about its mean; exactly 0 for a constant one."""
        return _about_mean(self.xx.diagonal()[1:], self.xx[0, 1:], self.count)

    @property
    def y_scatter(self) -> np.ndarray:
        """(q,) the same for each target."""
        return _about_mean(self.yy, self.xy[0], self.count)

    def errors(self, weights: np.ndarray) -> np.ndarray:
        """(q,) the sums of squared errors that (1 + p, q) weights make on these frames."""
        return self.yy + (weights * (self.xx @ weights - 2 * self.xy)).sum(axis=0)


def total(parts: Iterable[Sums]) -> Sums:
    return reduce(Sums.__add__, parts)


def add_to(parts: dict[int, Sums], key: int, sums: Sums) -> None:
    parts[key] = parts[key] + sums if key in parts else sums


def nested_errors(training: Sums, test: Sums) -> np.ndarray:
    """(1 + p, q) squared errors on `test`; row j is for least squares on the first j predictors of `training`.

    Gram-Schmidt makes the predictors orthonormal in order. Each then has a weight that does not depend on those after
    it, so all sizes cost one fit. A predictor that the earlier ones explain is left out.
    """
    basis = np.zeros_like(training.xx)
    for j, products in enumerate(training.xx):
        overlaps = basis[:j] @ products
        if (left := products[j] - overlaps @ overlaps) > ROUNDING * products[j]:
            basis[j] = -overlaps @ basis[:j]
            basis[j, j] = 1
            basis[j] /= np.sqrt(left)
    weights, gram = basis @ training.xy, basis @ test.xx @ basis.T
    changes = weights * ((np.tril(gram) + np.tril(gram, -1)) @ weights - 2 * basis @ test.xy)
    return test.yy + changes.cumsum(axis=0)


class Standardized:
    """Sums as covariances, with every predictor scaled to a variance of 1, or to 0 if it is constant."""

    def __init__(self, sums: Sums) -> None:
        self.x_mean, self.y_mean = sums.xx[0, 1:] / sums.count, sums.xy[0] / sums.count
        scatter = sums.x_scatter
        self.scale = np.sqrt(np.divide(sums.count, scatter, out=np.zeros_like(scatter), where=scatter > 0))
        self.xx = (sums.xx[1:, 1:] / sums.count - np.outer(self.x_mean, self.x_mean)) * np.outer(self.scale, self.scale)
        self.xy = (sums.xy[1:] / sums.count - np.outer(self.x_mean, self.y_mean)) * self.scale[:, None]

    def weights(self, slopes: np.ndarray) -> np.ndarray:
        """Slopes on the scaled predictors as (1 + p, q) weights on the original ones."""
        slopes = slopes * self.scale[:, None]
        return np.vstack([self.y_mean - self.x_mean @ slopes, slopes])


def ridge(sums: Sums, strength: float) -> np.ndarray:
    """(1 + p, q) weights that minimise the mean squared error plus `strength` times the squared scaled slopes."""
    scaled = Standardized(sums)
    factor = linalg.cho_factor(scaled.xx + strength * np.eye(len(scaled.xx)))
    return scaled.weights(linalg.cho_solve(factor, scaled.xy))


def choose_strength(parts: Sequence[Sums]) -> float:
    """The penalty with which the other parts best predict every third part. It takes two or more parts."""
    held = total(parts[::3])
    scaled = Standardized(total(part for number, part in enumerate(parts) if number % 3))
    variances, axes = np.linalg.eigh(scaled.xx)
    projected = axes.T @ scaled.xy
    errors = np.array([held.errors(scaled.weights(axes @ (projected / (variances + s)[:, None]))) for s in STRENGTHS])
    scatter = total(parts).y_scatter  # so that a target's unit does not matter
    return float(STRENGTHS[(errors[:, scatter > 0] / scatter[scatter > 0]).sum(axis=1).argmin()])


def whitening(covariance: np.ndarray, strength: float) -> np.ndarray:
    """A matrix W that makes W (covariance + strength I) W' the identity."""
    identity = np.eye(len(covariance))
    return linalg.solve_triangular(np.linalg.cholesky(covariance + strength * identity), identity, lower=True)


def _about_mean(squares: np.ndarray, sums: np.ndarray, count: int) -> np.ndarray:
    scatter = squares - sums**2 / count
    return np.where(scatter > ROUNDING * squares, scatter, 0)
