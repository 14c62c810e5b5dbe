"""The fine structure of the low end of the spectrum of speech."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from dbnav.features.audio.speech_spectrum import band
from dbnav.features.plugin import Clip, Feature, Plugin, setting

FLOOR = 1e-4
"""Relative to the level of the speech. It fills the valleys between the harmonics, as any noise would."""


@dataclass(frozen=True)
class Harmonics(Plugin):
    """The cosine transform of the log spectrum of the speech, bin by bin, up to `high_hz`. Pauses are missing.

    It shows the pitch and the first harmonics, which `envelope` smooths away and which noise covers last.
    """

    inputs = ("speech_spectrum",)
    keep = "memory"
    high_hz: float = setting(1000.0, at_least=200, at_most=8000)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        power, _ = band(clip, inputs[0], 60, self.high_hz)
        return Feature(fft.dct(np.log(power + FLOOR), norm="ortho"), inputs[0].times)
