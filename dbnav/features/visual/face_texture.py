"""The look of the whole face, as local binary patterns (Ahonen, Hadid and Pietikäinen, 2006)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy import ndimage

from dbnav.errors import DbnavError
from dbnav.features.plugin import Clip, Row, StreamedPlugin
from dbnav.features.visual.geometry import Similarity, from_pairs
from dbnav.features.visual.layouts import part_indices
from dbnav.features.visual.sampling import crop

SIZE, CELL, RADIUS = 64, 16, 2
"""Pixels: a side of the face's picture, a side of one histogram's cell, and the distance to a pixel's neighbours."""
SIDE, CENTRE = 2.2, 0.35
"""The picture's side, and how far its centre lies below the eyes, in distances from the eyes to the mouth."""

_NEIGHBOURS = RADIUS * np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])
_CODES = np.arange(256)
_IS_UNIFORM = np.bitwise_count(_CODES ^ (_CODES >> 1 | (_CODES & 1) << 7)) <= 2
_BINS = np.where(_IS_UNIFORM, _IS_UNIFORM.cumsum(), 0)
"""A pattern with one arc of brighter neighbours has a bin of its own, and all the others share one."""
_BIN_COUNT = int(_BINS.max()) + 1
_HALF_CELLS = np.add.outer(np.arange(SIZE) // CELL * (SIZE // CELL // 2), np.arange(SIZE // 2) // CELL)
WIDTH = (int(_HALF_CELLS.max()) + 1) * _BIN_COUNT


@dataclass(frozen=True)
class FaceTexture(StreamedPlugin):
    """Histograms of local binary patterns in eight cells of the face, with its two halves folded together: 472 values.

    Brightness and contrast do not change them. They tell who someone is, and nothing of what they say.

    eyes, lips: the points to use, for landmarks of an unknown layout.
    """

    reads = ("video",)
    inputs = ("landmarks",)
    eyes: tuple[int, ...] | None = None
    lips: tuple[int, ...] | None = None

    def rows(self, clip: Clip, *inputs: Iterator[Row]) -> Iterator[Row]:
        for frame, row in zip_longest(clip.frames(), inputs[0]):
            if frame is None or row is None:
                raise DbnavError(
                    f"{clip.recording.video_path}: 'face_texture' needs landmarks for each frame, and no more."
                )
            eyes = from_pairs(row.values[part_indices(clip, row.values, "eyes", self.eyes)]).mean()
            mouth = from_pairs(row.values[part_indices(clip, row.values, "lips", self.lips)])[[0, 2]].mean()
            down = mouth - eyes  # unlike the distance between the eyes, it stays when the head turns aside
            if np.isfinite(down) and down:
                place = Similarity.onto_square(eyes + CENTRE * down, -1j * SIDE * down, SIZE)
                yield Row(frame.time_s, pattern_histograms(crop(frame.gray, place, SIZE, SIZE)))
            else:
                yield Row(frame.time_s, np.full(WIDTH, np.nan, np.float32))


def pattern_histograms(picture: np.ndarray) -> np.ndarray:
    """(`WIDTH`,) square roots of the patterns' shares in each cell, alike for a picture and its mirror image."""
    smooth = np.pad(ndimage.gaussian_filter(picture, 0.7), RADIUS, mode="edge")
    halves = np.stack([smooth, smooth[:, ::-1]])

    def shifted(down: int, across: int) -> np.ndarray:
        return halves[:, RADIUS + down :, RADIUS + across :][:, :SIZE, : SIZE // 2]

    brighter = np.stack([shifted(down, across) > shifted(0, 0) for down, across in _NEIGHBOURS], axis=-1)
    codes = np.packbits(brighter).reshape(brighter.shape[:-1])
    counts = np.bincount((_HALF_CELLS * _BIN_COUNT + _BINS[codes]).ravel(), minlength=WIDTH)
    return np.sqrt(counts / (2 * CELL**2), dtype=np.float32)
