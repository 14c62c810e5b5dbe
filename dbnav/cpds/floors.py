"""The covariance that fits a sample best, among those that have in no direction less variance than a floor."""

from typing import NamedTuple

import numpy as np

NEGLIGIBLE = 1e-6
"""A variance, as a share of the floor."""


class Lifted(NamedTuple):
    covariance: np.ndarray
    misfit: float
    """log det(covariance) + trace(sample covariance / covariance), but for rounding."""


def lift(sample: np.ndarray, floor: np.ndarray) -> Lifted:
    """In units of each dimension's `floor`, raise the eigenvalues that are below 1 to 1.

    Those above 1 come from a root of the sample covariance, which is narrow if few frames made it.
    """
    deviations = np.sqrt(floor)
    root = _pivoted_root(sample / deviations / deviations[:, None])
    values, vectors = np.linalg.eigh(root @ root.T)
    raised = np.maximum(values, 1)
    excess = (vectors * np.sqrt(1 - 1 / raised)).T @ root * deviations
    covariance = excess.T @ excess
    covariance[np.diag_indices(len(floor))] += floor
    return Lifted(covariance, float(np.log(floor).sum() + (np.log(raised) + values / raised).sum()))


def _pivoted_root(matrix: np.ndarray) -> np.ndarray:
    """As few rows R as give R' R = matrix, by Cholesky's method with the largest remaining variance first."""
    remaining, rows = matrix.diagonal().copy(), np.empty_like(matrix)
    least = max(NEGLIGIBLE, 1e-15 * remaining.max())
    for rank in range(len(matrix)):
        pivot = remaining.argmax()
        if remaining[pivot] <= least:
            return rows[:rank]
        rows[rank] = (matrix[pivot] - rows[:rank, pivot] @ rows[:rank]) / np.sqrt(remaining[pivot])
        remaining -= rows[rank] ** 2
    return rows
