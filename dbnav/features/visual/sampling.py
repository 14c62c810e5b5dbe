"""Reading an image between its pixels. Images are (height, width) or (height, width, channels), uint8 or float32."""

import itertools

import numpy as np

from dbnav.features.visual import _bilinear
from dbnav.features.visual.geometry import Similarity, as_coordinates

MOST_TAPS = 4


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The image at complex `points` of any shape, by bilinear interpolation; channels stay last."""
    pixels = np.ascontiguousarray(np.atleast_3d(image))
    out = np.zeros((points.size, pixels.shape[2]), np.float32)
    _bilinear.add_points(pixels, as_coordinates(points.reshape(-1, 1)), out)
    return out.reshape(points.shape + image.shape[2:])


def crop(image: np.ndarray, to_image: Similarity, height: int, width: int) -> np.ndarray:
    """A float32 picture whose pixel z shows the image at `to_image(z)`.

    Where the picture is coarser than the image, each pixel is the mean of several samples, so that fine detail does
    not alias into flicker as the head moves.
    """
    pixels = np.ascontiguousarray(np.atleast_3d(image))
    out = np.zeros((height, width, pixels.shape[2]), np.float32)
    step = to_image.factor
    taps = int(np.fmin(np.fmax(np.round(abs(step)), 1), MOST_TAPS))  # 1 for NaN
    for across, down in itertools.product((np.arange(taps) + 0.5) / taps - 0.5, repeat=2):
        start = to_image.shift + step * complex(across, down)
        _bilinear.add_grid(pixels, start.real, start.imag, step.real, step.imag, 1 / taps**2, out)
    return out.reshape((height, width, *image.shape[2:]))
