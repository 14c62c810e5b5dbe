"""The spectrum of the speech alone, without its volume."""

from dataclasses import dataclass

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.audio.activity import BIN_HZ, Activity
from dbnav.features.plugin import Clip, Feature, Plugin
from dbnav.media.probe import probe

TELEPHONE_BAND_HZ, UPPER_BAND_HZ = (1000.0, 3400.0), (5000.0, 7000.0)
CUT_OFF_DB = 45.0
"""If the upper band is this far below the telephone's, the sound has been through a narrow channel."""


@dataclass(frozen=True)
class SpeechSpectrum(Plugin):
    """Power spectra of 32 ms every 10 ms, in bins of 31.25 Hz up to 8 kHz, relative to the level of the speech.

    Pauses are missing, and so is all of a recording that holds no speech. So are the bins that the sound cannot have,
    because it was sampled at a lower rate or came down a telephone line.
    """

    reads = ("audio",)
    keep = "never"

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        activity = Activity.of(clip.audio())
        values = np.full(activity.spectra.shape, np.nan, np.float32)
        if not activity.is_voice():
            clip.note("no speech was found in the sound.")
            return Feature(values, activity.times)
        speech = activity.spectra[activity.is_speech] / np.float32(activity.level)
        highest_hz = (probe(clip.recording.path).rate_hz or np.inf) / 2
        if _is_narrow(speech.mean(axis=0)):
            highest_hz = min(highest_hz, 4000)
        speech[:, BIN_HZ * np.arange(speech.shape[1]) > highest_hz] = np.nan
        values[activity.is_speech] = speech
        return Feature(values, activity.times)


def band(clip: Clip, spectra: Feature, low_hz: float, high_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """The (frames, bins) powers of `speech_spectrum` from `low_hz` to `high_hz`, and the bins' frequencies."""
    if spectra.values.ndim != 2 or (spectra.values < 0).any():
        raise DbnavError(f"{clip.recording.path}: this feature needs power spectra: put speech_spectrum before it.")
    bins_hz = BIN_HZ * np.arange(spectra.values.shape[1])
    first, end = np.searchsorted(bins_hz, low_hz), np.searchsorted(bins_hz, high_hz, side="right")
    if end - first < 2:
        raise DbnavError(f"{clip.recording.path}: the sound has nothing between {low_hz:g} and {high_hz:g} Hz.")
    return spectra.values[:, first:end], bins_hz[first:end]


def _is_narrow(spectrum: np.ndarray) -> bool:
    telephone, upper = (
        spectrum[round(low / BIN_HZ) : round(high / BIN_HZ)] for low, high in (TELEPHONE_BAND_HZ, UPPER_BAND_HZ)
    )
    return len(upper) > 0 and bool(np.median(upper) < np.median(telephone) * 10 ** (-CUT_OFF_DB / 10))
