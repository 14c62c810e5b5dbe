"""The Active Shape Model's view of a face: the grey-level gradient along short lines through each landmark.

Cootes, Taylor and Lanitis, "Multi-resolution search with active shape models", 1994.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dbnav.features.plugin import Layout
from dbnav.features.visual.deformable.search import Evidence, Level, View
from dbnav.features.visual.sampling import sample

HALF_LENGTH = 4  # pixels of profile on each side of a landmark
REACH = 3  # pixels searched on each side
FAINT = 2.0  # grey levels per pixel; weaker gradients are not scaled up to full strength
NOISE = 0.15  # least deviation of a profile's values, which a few examples would underestimate
OUTLIER = 1.5  # pixels; a match this far away counts half


@dataclass(frozen=True)
class Profiles(Level):
    """Two lines for each of n points, across its edge and along it.

    directions (2, n) complex; means (2, n, length); whiteners (2, n, length, length), which turn a difference from the
    mean into independent deviates; weights (2, n), how sharply each line's match fixes its point.
    """

    directions: np.ndarray
    means: np.ndarray
    whiteners: np.ndarray
    weights: np.ndarray

    @staticmethod
    def layout(level: int) -> Layout:
        length = 2 * HALF_LENGTH
        return {
            "directions": (complex, 2, "points"),
            "means": (float, 2, "points", length),
            "whiteners": (float, 2, "points", length, length),
            "weights": (float, 2, "points"),
        }

    @classmethod
    def train(cls, views: Sequence[View], mean: np.ndarray) -> Self:
        normals = _edge_normals(views)
        directions = np.array([normals, 1j * normals])
        # Lines shifted sideways are examples too: during the search, a point is not yet in place on its other line.
        shifted = np.array(
            [
                _profiles(view.picture, view.shape + side * 1j * directions, directions, 1)
                for view in views
                for side in (-1, 0, 1)
            ]
        )
        profiles = shifted[..., 1, :]
        means = profiles.mean(axis=0)
        covariances = np.einsum("elni,elnj->lnij", profiles - means, profiles - means) / len(profiles)
        precisions = np.linalg.inv(covariances + NOISE**2 * np.eye(2 * HALF_LENGTH))
        whiteners = np.linalg.cholesky(precisions).astype(np.float32)
        before, at, after = np.moveaxis(_distances(shifted, means, whiteners).mean(axis=0), -1, 0)
        return cls(directions, means, whiteners, ((before + after) / 2 - at).clip(0))

    def evidence(self, basis: np.ndarray) -> Evidence:
        """Each line proposes its best match, and the shape that suits the proposals best is found by least squares."""
        along = (basis[:, None] * self.directions.conj()).real.reshape(len(basis), -1)

        def propose(picture: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            distances = _distances(_profiles(picture, shape, self.directions, REACH), self.means, self.whiteners)
            moves = _lowest(distances.reshape(-1, 2 * REACH + 1)) - REACH
            weighted = along * (self.weights.ravel() / (1 + (moves / OUTLIER) ** 2))
            return weighted @ along.T, weighted @ moves

        return propose


def _edge_normals(views: Sequence[View]) -> np.ndarray:
    """The main direction of the gradient near each point. Taken from the images, it needs no list of contours."""
    near = (np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]).ravel()
    total = np.zeros(len(views[0].shape), complex)
    for view in views:
        right, left, below, above = (
            sample(view.picture, view.shape[:, None] + near + step) for step in (1, -1, 1j, -1j)
        )
        total += ((right - left + 1j * (below - above)) ** 2).sum(axis=1)  # squared, so that opposite gradients agree
    return np.exp(0.5j * np.angle(total))


def _profiles(picture: np.ndarray, points: np.ndarray, directions: np.ndarray, reach: int) -> np.ndarray:
    """Normalised gradients (2, n, 2 * reach + 1, length) centred at each whole step along each line."""
    steps = np.arange(-HALF_LENGTH - reach, HALF_LENGTH + reach + 1)
    gradients = np.diff(sample(picture, points[..., None] + directions[..., None] * steps))
    windows = sliding_window_view(gradients, 2 * HALF_LENGTH, axis=-1)
    return windows / np.sqrt(np.einsum("...i,...i", windows, windows) / (2 * HALF_LENGTH) + FAINT**2)[..., None]


def _distances(profiles: np.ndarray, means: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """Squared Mahalanobis distances from the mean profiles."""
    deviates = (profiles - means[:, :, None]) @ whiteners
    return np.einsum("...i,...i", deviates, deviates)


def _lowest(costs: np.ndarray) -> np.ndarray:
    """Where each row is lowest, between its samples by a parabola through three of them."""
    best = costs.argmin(axis=1).clip(1, costs.shape[1] - 2)
    before, at, after = (costs[np.arange(len(costs)), best + step] for step in (-1, 0, 1))
    return best + (0.5 * (before - after) / (before + after - 2 * at).clip(1e-6)).clip(-1, 1)
