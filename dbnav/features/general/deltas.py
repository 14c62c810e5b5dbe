"""Rates of change."""

from dataclasses import dataclass

import numpy as np

from dbnav.features.contract import check_width
from dbnav.features.plugin import REQUIRED, Clip, Feature, Plugin, setting


@dataclass(frozen=True)
class Deltas(Plugin):
    """The input followed by its rate of change per frame, by HTK's regression formula.

    width: frames on each side.
    order: 2 also appends the deltas of the deltas.
    """

    inputs = (REQUIRED,)
    keep = "memory"
    per_frame = True
    width: int = setting(2, at_least=1, at_most=100)
    order: int = setting(1, at_least=1, at_most=3)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        check_width("deltas", (1 + self.order) * inputs[0].values[0].size, clip.recording.path)
        return Feature(with_deltas(inputs[0].matrix, self.width, self.order), inputs[0].times)


def with_deltas(values: np.ndarray, width: int, order: int) -> np.ndarray:
    """(frames, dim) -> (frames, (1 + order) dim)."""
    blocks = [values]
    for _ in range(order):
        blocks.append(_regression(blocks[-1], width))
    return np.hstack(blocks)


def _regression(values: np.ndarray, width: int) -> np.ndarray:
    """d[t] = sum_k k (x[t+k] - x[t-k]) / (2 sum_k k^2).

    Past an end the last frame is repeated, and likewise into a gap, so missing frames do not spread.
    """
    count = len(values)
    padded = np.full((count + 2 * width, values.shape[1]), np.nan)
    padded[width:-width] = values
    missing = np.isnan(padded)
    before, after, total = values.copy(), values.copy(), 0 * values
    for k in range(1, width + 1):
        for held, start in ((before, width - k), (after, width + k)):
            np.copyto(held, padded[start : start + count], where=~missing[start : start + count])
        total += k * (after - before)
    return total / (2 * sum(k * k for k in range(1, width + 1)))
