"""Weighted least squares from sums of products, for many rows at once."""

from collections.abc import Sequence

import numpy as np


class Regression:
    """Takes regressors out of z = (regressors, targets), a group at a time, given each row's weighted sum of z z'.

    Taking the constant out first centres the others, so that regressors far from the origin keep their digits.
    """

    def __init__(self, sums: np.ndarray, regressors: int) -> None:
        self.sums, self.split = sums, regressors
        self.sizes = np.sqrt(np.diagonal(sums, axis1=1, axis2=2)[:, :regressors]) + 1e-300
        self.taken = np.zeros((*sums.shape[:2], regressors))
        """How much of each original regressor has been taken out of each entry of z."""

    @property
    def coefficients(self) -> np.ndarray:
        """(rows, targets, regressors)"""
        return self.taken[:, self.split :]

    @property
    def scatter(self) -> np.ndarray:
        """(rows, targets, targets): the sums of products of what is left of the targets."""
        return self.sums[:, self.split :, self.split :]

    def fit_each_row(self, group: Sequence[int]) -> None:
        """Give the regressors at these places their own coefficients in every row."""
        cross = self.sums[:, :, group]
        amounts = cross @ _inverse(cross[:, group], self.sizes[:, group])
        taken = amounts @ cross.mT
        self.sums = np.subtract(self.sums, taken, out=taken)
        self.taken = self.taken + amounts @ self._left(group)

    def fit_all_rows(self, group: Sequence[int], precisions: np.ndarray) -> None:
        """Give them the same coefficients in every row. This comes last.

        `precisions` weigh the rows: (rows, targets) for independent targets, or else (rows, targets, targets).
        """
        cross, sizes = self.sums[:, self.split :, group], self.sizes[:, group]
        gram = self.sums[:, group][:, :, group]
        if precisions.ndim == 2:
            inverse = _inverse(np.einsum("rd,rij->dij", precisions, gram), np.sqrt(precisions.T @ sizes**2) + 1e-300)
            amounts = np.einsum("dij,dj->di", inverse, np.einsum("rd,rdj->dj", precisions, cross))
        else:
            size = cross[0].size
            normal = np.einsum("rde,rij->diej", precisions, gram).reshape(size, size)
            scales = np.sqrt(np.diagonal(precisions, axis1=1, axis2=2).T @ sizes**2).ravel() + 1e-300
            amounts = (_inverse(normal, scales) @ (precisions @ cross).sum(axis=0).ravel()).reshape(cross.shape[1:])
        self.sums = self.sums.copy()
        self.scatter[...] += amounts @ gram @ amounts.T - amounts @ cross.mT - cross @ amounts.T
        self.coefficients[...] += amounts @ self._left(group)

    def _left(self, group: Sequence[int]) -> np.ndarray:
        """What is left of these regressors, in terms of the original ones."""
        return np.eye(self.split)[group] - self.taken[:, group]


def _inverse(matrices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A pseudo-inverse. Scaling by each regressor's size makes the cut-off for collinear ones independent of units."""
    sizes = sizes[..., None, :]
    scaled = matrices / sizes / sizes.mT
    if scaled.shape[-1] == 1:
        return _reciprocals(scaled) / sizes / sizes
    values, vectors = np.linalg.eigh(scaled)
    return (vectors * _reciprocals(values)[..., None, :]) @ vectors.mT / sizes / sizes.mT


def _reciprocals(eigenvalues: np.ndarray) -> np.ndarray:
    """0 for those that are no more than rounding."""
    return np.where(eigenvalues > 1e-13, 1 / np.maximum(eigenvalues, 1e-13), 0)
