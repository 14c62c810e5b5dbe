"""What pictures of the mouth add to its landmarks: teeth, tongue, shadow, and the motion between the points.

Every measure is the same for a mirror image. What differs between left and right tells of the head's turning.
"""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from dbnav.features.visual.dct import dct_basis
from dbnav.features.visual.mouth import Mouth

REGION = Mouth(size=48, extent=1.5)
"""From the nose to the chin."""

_LIPS = np.s_[8:40, 8:40]
_BRIGHTNESS_BASIS, _EDGE_BASIS = dct_basis(32, 8), dct_basis(32, 6)
_STRIPS = 8
PICTURE_MEASURES = 8 * 4 + 2 * 6 * 2 + 2 * _STRIPS


def picture_measures(pictures: Iterable[np.ndarray]) -> np.ndarray:
    """(frames, PICTURE_MEASURES) from pictures of `REGION`, and NaN where those are.

    They are the lips' low DCT values, the same for the strength of their horizontal and vertical edges, and how far
    each strip of the picture has moved up or down since the clip began.
    """
    rows, travelled, previous = [], np.zeros(2 * _STRIPS), None
    for picture in pictures:
        blurred = ndimage.gaussian_filter(picture, 1)
        if previous is not None:
            travelled = travelled + np.nan_to_num(_vertical_flow(previous, blurred))
        previous, lips = blurred, picture[_LIPS]
        brightness = _BRIGHTNESS_BASIS @ (lips / 255) @ _BRIGHTNESS_BASIS[::2].T
        edges = _EDGE_BASIS @ np.abs(np.gradient(np.log(lips + 10))) @ _EDGE_BASIS[:4:2].T
        rows.append(np.concatenate([brightness.ravel(), edges.ravel(), travelled], dtype=np.float32))
    return np.array(rows)


def _vertical_flow(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(2 * _STRIPS,) in pixels: the least-squares shift (Lucas and Kanade, 1981) of each strip's middle and sides."""
    slope = np.gradient((before + after) / 2, axis=0)

    def pooled(values: np.ndarray) -> np.ndarray:
        left, middle, right = values.reshape(_STRIPS, -1, 3, REGION.size // 3).sum(axis=(1, 3)).T
        return np.concatenate([middle, left + right])

    return pooled((before - after) * slope) / (pooled(slope**2) + 50)  # the floor holds a blank strip still
