"""What the DCT features share: their source of mouth pictures, and the transform."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.frame_rate import ASSUMED
from dbnav.features.plugin import Clip, Row, StreamedPlugin, setting
from dbnav.media.arrays import read_array
from dbnav.media.probe import probe
from dbnav.media.recording import DEFAULT_FPS, Recording

_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


@dataclass(frozen=True)
class MouthTransform(StreamedPlugin):
    """A transform of each picture of the mouth: ready crops, else the region that the input cuts from the video."""

    reads = ("video",)
    inputs = ("mouth",)
    coefficients: int = setting(24, at_least=1, at_most=10_000)
    cropped: bool = False

    def transform(self, picture: np.ndarray) -> np.ndarray:
        """(height, width) -> the first `coefficients` values, or all that there are."""
        raise NotImplementedError

    def needs_inputs(self, recording: Recording) -> bool:
        return not self.cropped and probe(recording.video_path).kind != "crops"

    def lacks(self, recording: Recording) -> str | None:
        return None if probe(recording.video_path).kind == "crops" else super().lacks(recording)

    def rows(self, clip: Clip, *inputs: Iterator[Row]) -> Iterator[Row]:
        path = clip.recording.video_path
        for time_s, picture, _ in inputs[0] if inputs else _ready_crops(clip):
            if picture.ndim != 2 or min(picture.shape) <= 3:
                raise DbnavError(f"{path}: a DCT needs grey pictures, not frames of shape {picture.shape}.")
            if len(values := self.transform(picture)) < self.coefficients:
                height, width = picture.shape
                raise DbnavError(f"{path}: a {width} x {height} picture gives only {len(values)} coefficients.")
            yield Row(time_s, values)


@lru_cache(maxsize=32)
def dct_basis(length: int, count: int) -> np.ndarray:
    """The first `count` rows, at most, of the orthonormal DCT-II matrix. A product with a few rows beats an FFT."""
    basis = np.cos(np.pi / length * np.outer(np.arange(min(count, length)), np.arange(length) + 0.5))
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def _ready_crops(clip: Clip) -> Iterator[Row]:
    path = clip.recording.video_path
    if probe(path).kind != "crops":
        return (Row(frame.time_s, frame.gray) for frame in clip.frames())
    crops, times = read_array(path)
    if times is None:
        times = (np.arange(len(crops)) + 0.5) / (clip.recording.fps or DEFAULT_FPS)
        if clip.recording.fps is None and path.suffix.lower() != ".mat":  # that format's rate is the default
            clip.note(f"the mouth crops have no times, {ASSUMED}")
    is_colour = crops.shape[3:] == (3,)
    return (Row(float(time_s), crop @ _LUMA if is_colour else crop) for time_s, crop in zip(times, crops, strict=True))
