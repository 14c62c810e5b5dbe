"""Newton's method for many small problems at once: one for each row and dimension of a distribution."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

MAX_STEPS = 100
ENOUGH_NATS = 1e-9


class Problem(ABC):
    """A function to maximise. Coefficients are (rows, dim, columns)."""

    @abstractmethod
    def values(self, coefficients: np.ndarray) -> np.ndarray:
        """(rows, dim)"""

    @abstractmethod
    def derivatives(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients and the Hessians."""


class Penalty(NamedTuple):
    """A log prior: a Gaussian about `centre`, and for one column the prior that a Gaussian's variance has.

    That column is the log of a number of which the variance is a `power`, and its prior counts as `strength` frames.
    """

    centre: np.ndarray
    precision: np.ndarray
    strength: float = 0.0
    column: int = 0
    power: float = 0.0

    @classmethod
    def none(cls, coefficients: np.ndarray) -> "Penalty":
        columns = coefficients.shape[-1]
        return cls(coefficients, np.zeros((columns, columns)))

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        offset = coefficients - self.centre
        log_ratio = -self.power * offset[..., self.column]
        square = (offset[..., None, :] @ self.precision @ offset[..., None])[..., 0, 0]
        return -0.5 * (square + self.strength * (np.expm1(log_ratio) - log_ratio))

    def derivatives(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offset = coefficients - self.centre
        ratio = np.exp(-self.power * offset[..., self.column])
        gradient = -(self.precision @ offset[..., None])[..., 0]
        hessian = -self.precision + np.zeros((*offset.shape, 1))
        gradient[..., self.column] += 0.5 * self.strength * self.power * (ratio - 1)
        hessian[..., self.column, self.column] -= 0.5 * self.strength * self.power**2 * ratio
        return gradient, hessian


def maximum(
    problem: Problem,
    penalty: Penalty,
    start: np.ndarray,
    frozen: np.ndarray,
    shared: np.ndarray,
    limits: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """The coefficients that maximise the problem plus the penalty within the limits, or at least do no worse.

    `frozen` coefficients stay as they are, and the `shared` columns stay equal in all rows.
    """

    def values(coefficients: np.ndarray) -> np.ndarray:
        each = problem.values(coefficients) + penalty.values(coefficients)
        return each.sum(axis=0, keepdims=True) if shared.any() else each

    with np.errstate(all="ignore"):
        point, value = start, values(start)
        for _ in range(MAX_STEPS):
            gradient, hessian = map(np.add, problem.derivatives(point), penalty.derivatives(point))
            pull = np.where(shared, gradient.sum(axis=0), gradient)
            stuck = frozen | ((point <= limits[0]) & (pull < 0)) | ((point >= limits[1]) & (pull > 0))
            step = _step(gradient, hessian, stuck, shared)
            promised = np.nan_to_num((gradient * step).sum(axis=-1))
            active = (promised.sum(axis=0, keepdims=True) if shared.any() else promised) > 1e-3 * ENOUGH_NATS
            before = value
            for _ in range(20):  # Each problem shortens its step until it gains.
                trial = (point + step).clip(*limits)
                reached = values(trial)
                gains = active & (reached > value)
                point, value = np.where(gains[..., None], trial, point), np.where(gains, reached, value)
                loses = ~gains & (np.abs(reached - value) > ENOUGH_NATS)
                active &= loses | ~np.isfinite(reached)
                if not active.any():
                    break
                step = step / 4
            if not (value - before > ENOUGH_NATS).any():
                break
    return point


def _step(gradient: np.ndarray, hessian: np.ndarray, stuck: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Newton's step. The rows' own columns are eliminated first, which leaves one small system for the shared ones."""
    gradient = np.where(stuck, 0, np.nan_to_num(gradient))[..., None]
    hessian = np.where(stuck[..., None] | stuck[..., None, :], 0, np.nan_to_num(hessian))
    own, common = np.flatnonzero(~shared), np.flatnonzero(shared)
    inverse = _inverse_size(hessian[..., own[:, None], own])
    step = np.zeros(gradient.shape)
    step[..., own, :] = inverse @ gradient[..., own, :]
    if len(common):
        cross = hessian[..., own[:, None], common]
        left = (hessian[..., common[:, None], common] + cross.mT @ inverse @ cross).sum(axis=0)
        move = _inverse_size(left) @ (gradient[..., common, :] + cross.mT @ step[..., own, :]).sum(axis=0)
        step[..., common, :] = move
        step[..., own, :] += inverse @ cross @ move
    return np.where(stuck, 0, step[..., 0])


def _inverse_size(hessian: np.ndarray) -> np.ndarray:
    """The inverse of minus a Hessian. Eigenvalues count by their size, so a step goes up even from a saddle."""
    if not hessian.shape[-1]:
        return hessian
    sizes = np.sqrt(np.abs(hessian.diagonal(axis1=-2, axis2=-1)))[..., None]
    sizes = np.where(sizes > 1e-150, sizes, 1)
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian / sizes / sizes.mT))
    inverted = np.where(np.abs(values) > 1e-13, 1 / np.abs(values), 0)
    return (vectors * inverted[..., None, :]) @ vectors.mT / sizes / sizes.mT
