"""Smoothing over time."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dbnav.features.plugin import REQUIRED, Clip, Feature, Plugin, setting


@dataclass(frozen=True)
class Smooth(Plugin):
    """The input's mean under a Gaussian window. Missing values stay missing, and do not spread.

    frames: the window's standard deviation.
    """

    inputs = (REQUIRED,)
    keep = "memory"
    per_frame = True
    frames: float = setting(1.5, at_least=0.1, at_most=1000)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        values = inputs[0].matrix
        present = ~np.isnan(values)
        sums = gaussian_filter1d(np.where(present, values, 0), self.frames, axis=0, mode="constant")
        weights = gaussian_filter1d(present.astype(float), self.frames, axis=0, mode="constant")
        return Feature(sums / np.where(present, weights, np.nan), inputs[0].times)
