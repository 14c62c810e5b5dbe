"""The point distribution model: X = T(mean + P b), with T a similarity and each b within 3 deviations.

Cootes, Taylor, Cooper and Graham, "Active shape models: their training and application", 1995.
"""

from dataclasses import dataclass

import numpy as np

from dbnav.features.general.pca import axis_signs
from dbnav.features.visual.geometry import Similarity, as_coordinates, as_points

LIMIT = 3.0  # deviations
POSE = 4  # parameters: two of translation, scale, rotation
KEPT_VARIANCE = 0.98
MOST_MODES = 40
# Smooth bending, as a deviation and a reach in face radii. It counts as one more training shape.
BEND, BEND_REACH = 0.03, 0.4


def principal_axes(rows: np.ndarray, kept_variance: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading orthonormal axes (k, dim) of centred `rows`, and the root sum of squares (k,) along each."""
    _, singular, axes = np.linalg.svd(rows, full_matrices=False)
    energy = singular**2
    before = np.cumsum(energy) - energy
    count = min(most, int(np.sum((before < kept_variance * energy.sum()) & (singular > 1e-5))))
    return axes[:count] * axis_signs(axes[:count].T)[:, None], singular[:count]


def radius(shape: np.ndarray) -> float:
    """The root mean square distance of a shape's points from their centre."""
    return float(shape.std())


def procrustes_mean(shapes: np.ndarray) -> np.ndarray:
    """The shape nearest to all of `shapes` (m, n) up to pose: centred, of radius 1, and turned as they are on average.

    In the plane, generalised Procrustes analysis has a closed form: the first singular vector of the complex shapes.
    """
    normalised = (shapes - shapes.mean(axis=1, keepdims=True)) / shapes.std(axis=1, keepdims=True)
    mean = np.linalg.svd(normalised, full_matrices=False)[2][0]
    mean = mean * np.vdot(mean, normalised.sum(axis=0))
    return mean / radius(mean)


@dataclass(frozen=True)
class ShapeModel:
    """mean (n,) complex; modes (k, n) complex and orthonormal; deviations (k,)."""

    mean: np.ndarray
    modes: np.ndarray
    deviations: np.ndarray

    @classmethod
    def train(cls, shapes: np.ndarray, bend: float = BEND) -> "ShapeModel":
        """Align `shapes` (m, n) and find their modes by PCA.

        Four frames span three modes, too few for a talking face. So the covariance also gets a share of smooth
        bending, which fades as shapes are added (after Cootes and Taylor, 1995). With `bend=0` it is plain PCA.
        """
        mean = procrustes_mean(shapes)
        offsets = np.array([Similarity.between(mean, shape).inverse()(shape) - mean for shape in shapes])
        variances, waves = np.linalg.eigh(np.exp(-0.5 * (np.abs(mean - mean[:, None]) / BEND_REACH) ** 2))
        bends = bend * (waves * np.sqrt(variances.clip(0))).T[-MOST_MODES:]
        rows = as_coordinates(np.concatenate([offsets, bends, 1j * bends]))
        pose = as_coordinates(_pose_modes(mean))
        modes, lengths = principal_axes(rows - rows @ pose.T @ pose, KEPT_VARIANCE, MOST_MODES)
        return cls(mean, as_points(modes), lengths / np.sqrt(max(1, len(shapes) - 1)))

    @property
    def basis(self) -> np.ndarray:
        """(4 + k, n): small changes of pose, then the modes; orthonormal."""
        return np.concatenate([_pose_modes(self.mean), self.modes])

    def pose(self, shape: np.ndarray) -> Similarity:
        """T: the map from the model's frame to the image in which `shape` lies."""
        return Similarity.between(self.mean, shape)

    def parameters(self, shape: np.ndarray) -> np.ndarray:
        """b: the weights of the modes in `shape`, whatever its pose."""
        return (self.modes.conj() @ (self.pose(shape).inverse()(shape) - self.mean)).real

    def limited(self, parameters: np.ndarray) -> np.ndarray:
        return parameters.clip(-LIMIT * self.deviations, LIMIT * self.deviations)


def _pose_modes(mean: np.ndarray) -> np.ndarray:
    ones = np.ones_like(mean)
    return np.array([ones, 1j * ones, mean, 1j * mean]) / np.sqrt(len(mean))
