"""Derivatives by differences, and Newton's method on them, for functions of a few numbers.

The functions are log-likelihoods, and -inf where their argument is not allowed.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

Function = Callable[[np.ndarray], float]
Values = Callable[[Iterable[np.ndarray]], np.ndarray]
"""A function at several points."""

MAX_STEPS = 50
ENOUGH_NATS = 1e-3
MAX_NEWTON_SIZE = 24
"""With more numbers, a whole Hessian costs more than the extra steps of a quasi-Newton method."""


class Slopes(NamedTuple):
    """A function along each coordinate, at a step either way."""

    steps: np.ndarray
    above: np.ndarray
    below: np.ndarray
    """The changes of its value."""


def slopes(values: Values, point: np.ndarray, value: float, bend: float, steps: np.ndarray) -> Slopes:
    """Each of the `steps` is scaled until the function bends by about `bend` over it, so that units do not matter."""
    found = Slopes(steps.copy(), np.zeros(len(point)), np.zeros(len(point)))
    steps, unsettled = steps.copy(), np.arange(len(point))
    for _ in range(10):
        moves = np.diag(steps)[unsettled]
        above, below = (values([*(point + moves), *(point - moves)]) - value).reshape(2, -1)
        allowed = np.isfinite(above) & np.isfinite(below)
        steps[unsettled[~allowed]] /= 30
        above, below, measured = above[allowed], below[allowed], unsettled[allowed]
        found.steps[measured], found.above[measured], found.below[measured] = steps[measured], above, below
        sizes = np.maximum(np.abs(above + below), 1e-3 * np.abs(above - below))
        steps[measured] *= np.sqrt(bend / sizes.clip(1e-4 * bend, 1e6 * bend))
        unsettled = np.setdiff1d(unsettled, measured[(bend / 10 < sizes) & (sizes < 10 * bend)])
        if not len(unsettled):
            break
    return found


def hessian(
    values: Values, point: np.ndarray, value: float, along: Slopes, signs: tuple[int, ...] = (1, -1)
) -> np.ndarray:
    """The second derivatives, with each coordinate in units of its step. Where a value is not allowed they are 0.

    Stepping with only one of the `signs` takes half the work, and is less accurate.
    """
    moves, (first, second) = np.diag(along.steps), np.triu_indices(len(point), 1)
    matrix = np.diag(along.above + along.below)
    for sign in signs:
        alone = along.above if sign > 0 else along.below
        corners = values(point + sign * (moves[i] + moves[j]) for i, j in zip(first, second, strict=True)) - value
        matrix[first, second] += np.where(np.isfinite(corners), corners - alone[first] - alone[second], 0) / len(signs)
    return matrix + np.triu(matrix, 1).T


def climb(function: Function, start: np.ndarray) -> np.ndarray:
    """A point near a local maximum, and no lower than `start`. EM comes back for the last digits."""

    def values(points: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([function(point) for point in points])

    point, value, steps = start, function(start), 1e-4 * np.maximum(1, np.abs(start))
    if not (len(start) and np.isfinite(value)):
        return start
    for _ in range(MAX_STEPS):
        along = slopes(values, point, value, max(1e-6, 1e-9 * abs(value)), steps)
        if len(start) > MAX_NEWTON_SIZE:
            return _quasi_newton(function, point, value, along)
        bends, vectors = np.linalg.eigh(hessian(values, point, value, along, signs=(1,)))
        # Sizes in place of the eigenvalues make it a way up even where the function is not concave.
        sizes = np.maximum(np.abs(bends), 1e-7 * np.abs(bends).max() + 1e-300)
        gradient = (along.above - along.below) / 2
        move = vectors @ (vectors.T @ gradient / sizes)
        before, promised, steps = value, gradient @ move / 2, along.steps
        point, value = _best_along(function, point, value, move * steps)
        was_parabola = abs(value - before - promised) < 0.1 * min(1, promised)
        if was_parabola or value - before < ENOUGH_NATS:
            break
    return point


def _best_along(function: Function, point: np.ndarray, value: float, step: np.ndarray) -> tuple[np.ndarray, float]:
    """The step is shortened until it gains, and doubled while that gains more."""
    for _ in range(30):
        if (reached := function(point + step)) > value:
            while (further := function(point + 2 * step)) > reached:
                step, reached = 2 * step, further
            return point + step, reached
        step = step / 4
    return point, value


def _quasi_newton(function: Function, point: np.ndarray, value: float, along: Slopes) -> np.ndarray:
    from scipy.optimize import minimize

    bends = np.abs(along.above + along.below)
    scales = along.steps / np.sqrt(np.maximum(bends, 1e-6 * bends.max() + 1e-300))

    def loss(scaled: np.ndarray) -> float:
        return min(value - function(point + scales * scaled), 1e12)

    options = {"maxiter": MAX_STEPS, "gtol": 1e-3, "eps": 1e-5}
    found = minimize(loss, np.zeros(len(point)), method="L-BFGS-B", options=options)
    return point + scales * found.x if found.fun < 0 else point
