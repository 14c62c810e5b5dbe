"""The Active Appearance Model's view of a face: its grey levels, warped to the mean shape, and their modes.

Cootes, Edwards and Taylor, "Active appearance models", 2001.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import ConvexHull, Delaunay

from dbnav.features.plugin import Layout
from dbnav.features.visual.deformable.search import Evidence, Level, View
from dbnav.features.visual.deformable.shape import principal_axes
from dbnav.features.visual.geometry import as_coordinates
from dbnav.features.visual.sampling import sample

KEPT_VARIANCE = 0.95
MOST_MODES = 40
MOST_PIXELS = 3000
RIM = 1.5  # pixels kept outside the outline, whose edge would otherwise be invisible to the search
FLAT = 1.0  # grey levels
TRUST = 0.1  # neighbouring pixels do not err independently, so each counts as less than one observation
LEAST_RESIDUAL = 0.05  # of the texture's contrast; it keeps a perfect match from having infinite weight


@dataclass(frozen=True)
class Textures(Level):
    """A piecewise affine warp and a linear model of the p grey levels that it gathers.

    corners (p, 3): the landmarks of each pixel's triangle; shares (p, 3): its barycentric coordinates there;
    mean (p,) and modes (k, p), orthonormal.
    """

    corners: np.ndarray
    shares: np.ndarray
    mean: np.ndarray
    modes: np.ndarray

    @staticmethod
    def layout(level: int) -> Layout:
        pixels = f"pixels {level}"
        return {
            "corners": (int, pixels, 3),
            "shares": (float, pixels, 3),
            "mean": (float, pixels),
            "modes": (float, f"modes {level}", pixels),
        }

    @classmethod
    def train(cls, views: Sequence[View], mean: np.ndarray) -> Self:
        corners, shares = _triangulate(mean)
        textures = np.array([_normalised(sample(view.picture, _warp(view.shape, corners, shares))) for view in views])
        modes, _ = principal_axes(textures - textures.mean(axis=0), KEPT_VARIANCE, MOST_MODES)
        return cls(corners, shares, textures.mean(axis=0), modes)

    def parameters(self, picture: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """The weights of the texture modes in the face at `shape`."""
        return self.modes @ (_normalised(sample(picture, _warp(shape, self.corners, self.shares))) - self.mean)

    def evidence(self, basis: np.ndarray) -> Evidence:
        """A Gauss-Newton step on the difference between the warped picture and the nearest texture of the model."""
        motion = _warp(basis, self.corners, self.shares)
        rightwards, downwards = (np.ascontiguousarray(part, np.float32) for part in (motion.real, motion.imag))

        def linearise(picture: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            layers = np.dstack([picture, *np.gradient(picture)])
            grey, down, right = sample(layers, _warp(shape, self.corners, self.shares)).T.copy()
            texture = _normalised(grey)
            jacobian = (rightwards * right + downwards * down) / max(grey.std(), FLAT)
            # Brightness and contrast are normalised away, and so is their part of each change.
            jacobian -= jacobian.mean(axis=1, keepdims=True) + np.outer(jacobian @ texture / len(texture), texture)
            residual = self.mean - texture
            residual -= (self.modes @ residual) @ self.modes
            explained = jacobian @ self.modes.T
            weight = TRUST / (residual.var() + LEAST_RESIDUAL**2)
            return weight * (jacobian @ jacobian.T - explained @ explained.T), weight * (jacobian @ residual)

        return linearise


def _warp(shapes: np.ndarray, corners: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Where the texture's pixels lie (..., p) when the landmarks are at `shapes` (..., n)."""
    return np.einsum("...pc,pc->...p", shapes[..., corners], shares)


def _normalised(grey: np.ndarray) -> np.ndarray:
    return (grey - grey.mean()) / max(grey.std(), FLAT)


def _triangulate(mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners and barycentric coordinates of a grid of pixels over the mean shape and its rim."""
    points = as_coordinates(mean[:, None])
    hull, mesh = ConvexHull(points), Delaunay(points)
    spacing = max(1, np.sqrt(hull.volume / MOST_PIXELS))
    axes = [np.arange(low - RIM, high + RIM, spacing) for low, high in zip(hull.min_bound, hull.max_bound, strict=True)]
    pixels = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    pixels = pixels[(pixels @ hull.equations[:, :2].T + hull.equations[:, 2]).max(axis=1) < RIM]
    corners = mesh.simplices[mesh.find_simplex(pixels)]
    # The triangles along the outline are slivers, so the rim hangs on the nearest edge and the most central point.
    rim = mesh.find_simplex(pixels) < 0
    ends = points[hull.simplices]
    detours = np.linalg.norm(pixels[rim, None, None] - ends, axis=-1).sum(axis=-1) - np.linalg.norm(
        ends[:, 0] - ends[:, 1], axis=-1
    )
    corners[rim, :2], corners[rim, 2] = hull.simplices[detours.argmin(axis=1)], np.abs(mean).argmin()
    triangles = np.concatenate([points[corners].transpose(0, 2, 1), np.ones((len(pixels), 1, 3))], axis=1)
    shares = np.linalg.pinv(triangles) @ np.c_[pixels, np.ones(len(pixels))][..., None]
    return corners, shares[..., 0]
