"""The shape of the spectrum of speech."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from dbnav.errors import DbnavError
from dbnav.features.audio.activity import BIN_HZ
from dbnav.features.audio.framing import even_triangles
from dbnav.features.audio.speech_spectrum import band
from dbnav.features.plugin import Clip, Feature, Plugin, setting

FLOOR = 1e-8
"""The least power in a bin, relative to the level of the speech."""


@dataclass(frozen=True)
class Envelope(Plugin):
    """Cepstra of the speech, c0 first, that gain does not change. Pauses are missing.

    A recording that lacks part of the band, as one from a telephone does, is missing altogether.

    channels:  triangular filters between `low_hz` and `high_hz`.
    high_hz:   it is lowered to 15/16 of half the sample rate, if that is less.
    corner_hz: the filters are evenly spaced below about this, and widen above it. 700 gives the mel scale.
    """

    inputs = ("speech_spectrum",)
    keep = "memory"
    cepstra: int = setting(24, at_least=1)
    channels: int = setting(40, at_least=2, at_most=128)
    low_hz: float = setting(60.0, at_least=0)
    high_hz: float = setting(7200.0, at_least=100, at_most=8000)
    corner_hz: float = setting(700.0, at_least=100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cepstra > self.channels:
            raise DbnavError(f"'cepstra' ({self.cepstra}) cannot be more than 'channels' ({self.channels}).")

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        high_hz = min(self.high_hz, 15 / 16 * BIN_HZ * (inputs[0].values.shape[-1] - 1))
        power, bins_hz = band(clip, inputs[0], self.low_hz, high_hz)
        low, high, places = (np.log1p(each / self.corner_hz) for each in (self.low_hz, high_hz, bins_hz))
        filters = even_triangles(places, low, high, self.channels)
        if not filters.any(axis=0).all():
            raise DbnavError(f"{clip.recording.path}: envelope's {self.channels} channels are too narrow; use fewer.")
        channels = np.log(power @ (filters / filters.sum(axis=0)).astype(np.float32) + FLOOR)
        return Feature(fft.dct(channels, norm="ortho")[:, : self.cepstra].copy(), inputs[0].times)
