"""Loudness."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dbnav.features.audio.framing import INT16_SCALE, in_blocks
from dbnav.features.plugin import Clip, Feature, Plugin, setting


@dataclass(frozen=True)
class Energy(Plugin):
    """The energy of each frame, before any window or pre-emphasis.

    scale: `log` is HTK's raw log energy, in 16-bit units; `rms` is the root mean square, with full scale at 1.
    """

    reads = ("audio",)
    window_ms: float = setting(25.0, above=0, at_most=10_000)
    shift_ms: float = setting(10.0, at_least=0.1, at_most=10_000)
    scale: Literal["log", "rms"] = "log"

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        frames, times = clip.audio_frames(self.window_ms, self.shift_ms)
        values = log_energy(frames) if self.scale == "log" else np.sqrt(_sum_of_squares(frames) / frames.shape[1])
        return Feature(values[:, None], times)


def log_energy(frames: np.ndarray) -> np.ndarray:
    """(frames,) the log of the sum of squares in 16-bit units. Digital silence is floored at 0."""
    return np.log(np.maximum(_sum_of_squares(frames) * INT16_SCALE**2, 1))


def _sum_of_squares(frames: np.ndarray) -> np.ndarray:
    return in_blocks(lambda block: np.vecdot(block, block), frames)
