"""The mouth region, held still while the head moves."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.plugin import Clip, Row, StreamedPlugin, setting
from dbnav.features.visual.geometry import Similarity, from_pairs
from dbnav.features.visual.layouts import part_indices
from dbnav.features.visual.sampling import crop


@dataclass(frozen=True)
class Mouth(StreamedPlugin):
    """A grey square picture of the mouth, (size, size) from 0 to 255, upright and at a fixed scale.

    size:       pixels a side.
    extent:     the side in eye distances. A mouth at rest is about 0.6 wide.
    eyes, lips: the points to use, for landmarks of an unknown layout.
    """

    reads = ("video",)
    inputs = ("landmarks",)
    keep = "never"
    size: int = setting(64, at_least=4, at_most=512)
    extent: float = setting(1.0, above=0, at_most=10)
    eyes: tuple[int, ...] | None = None
    lips: tuple[int, ...] | None = None

    def rows(self, clip: Clip, *inputs: Iterator[Row]) -> Iterator[Row]:
        for frame, row in zip_longest(clip.frames(), inputs[0]):
            if frame is None or row is None:
                raise DbnavError(f"{clip.recording.video_path}: 'mouth' needs landmarks for each frame, and no more.")
            eyes = from_pairs(row.values[part_indices(clip, row.values, "eyes", self.eyes)])
            lips = from_pairs(row.values[part_indices(clip, row.values, "lips", self.lips)])
            yield Row(frame.time_s, mouth_region(frame.gray, eyes, lips[[0, 2]], self.size, self.extent))


def mouth_region(image: np.ndarray, eyes: np.ndarray, corners: np.ndarray, size: int, extent: float) -> np.ndarray:
    """The square centred between the mouth's `corners`; NaN if a point is missing.

    Its scale and tilt come from the `eyes`, which speech does not move, so a wider mouth looks wider.
    """
    centre, across = corners.mean(), eyes[1] - eyes[0]
    if not (np.isfinite(centre + across) and across):
        return np.full((size, size), np.nan, np.float32)
    if ((centre - eyes[0]) / across).imag < 0:  # the eyes were given from right to left
        across = -across
    step = extent * across / size
    return crop(image, Similarity(step, centre - step * (size - 1) * (0.5 + 0.5j)), size, size)
