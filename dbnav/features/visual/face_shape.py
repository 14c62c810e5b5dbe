"""The shape of the whole face."""

from dataclasses import dataclass

import numpy as np

from dbnav.features.plugin import Clip, Feature, Plugin
from dbnav.features.visual.geometry import as_coordinates, from_pairs
from dbnav.features.visual.layouts import part_indices
from dbnav.media.spool import blocks


@dataclass(frozen=True)
class FaceShape(Plugin):
    """The landmarks as x0, y0, x1, y1, ..., centred, with the eyes level, at a root mean square radius of 1.

    It tells who someone is more than what they say.

    eyes: the points to use, for landmarks of an unknown layout.
    """

    inputs = ("landmarks",)
    keep = "memory"
    eyes: tuple[int, ...] | None = None

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        points = inputs[0].values
        first_eye, second_eye = part_indices(clip, points[0], "eyes", self.eyes)

        def normalised(shapes: np.ndarray) -> np.ndarray:
            shapes = shapes - shapes.mean(axis=1, keepdims=True)
            across = shapes[:, [second_eye]] - shapes[:, [first_eye]]
            radius = np.sqrt(np.mean(np.abs(shapes) ** 2, axis=1, keepdims=True))
            with np.errstate(divide="ignore", invalid="ignore"):  # a lost face may be written as zeros
                values = as_coordinates(shapes * np.abs(across) / across / radius).astype(np.float32)
            return np.where(np.isfinite(values), values, np.nan)

        return Feature(np.concatenate([normalised(from_pairs(block)) for block in blocks(points)]), inputs[0].times)
