"""The sound of each video frame, and its synchrony with the landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from dbnav.features.audio.framing import in_blocks
from dbnav.features.clock import nearest_frames
from dbnav.features.joint import cues, information
from dbnav.features.plugin import Clip, Feature
from dbnav.media.spool import blocks

Sound = Literal["pitch", "loudness"]

ENVELOPE_MS = 40.0


def describe_sound(clip: Clip, sound: Sound) -> Feature:
    """(frames, 2) every 10 ms: the pitch or the loudness, and the peak amplitude in 40 ms over the clip's."""
    if sound == "pitch":
        from dbnav.features.audio.pitch import Pitch

        feature = Pitch().compute(clip)
        values = feature.values[:, 0]
    else:
        feature = cues.band_levels(clip)
        values = ndimage.gaussian_filter1d(feature.values @ cues.SOUND_WEIGHTS[:, 0], 2, mode="nearest")
    frames, times = clip.audio_frames(ENVELOPE_MS, shift_ms=10)
    samples = clip.audio().samples
    offset = sum(block.sum() for block in blocks(samples)) / len(samples)
    peaks = in_blocks(lambda block: np.maximum(block.max(axis=1) - offset, offset - block.min(axis=1)), frames)
    peaks = np.interp(feature.times, times, peaks / max(peaks.max(), cues.SILENCE))
    return Feature(np.column_stack([values, peaks]), feature.times)


@dataclass(frozen=True, eq=False)
class Voice:
    """`values` (pitch or loudness) and `peaks` (amplitude, from 0 to 1) for each video frame."""

    sound: Sound
    values: np.ndarray
    peaks: np.ndarray

    @classmethod
    def at(cls, times: np.ndarray, described: Feature, sound: Sound) -> "Voice":
        """The nearest frames of `describe_sound`. To interpolate would invent pitches at the edges of voicing."""
        return cls(sound, *described.values[nearest_frames(described.times, times)].T)

    def take(self, frames: np.ndarray) -> "Voice":
        """The sound of these frames, wrapping round at the ends."""
        return Voice(self.sound, self.values.take(frames, mode="wrap"), self.peaks.take(frames, mode="wrap"))


def landmark_synchrony(voices: Sequence[Voice], motion: np.ndarray, window: int) -> np.ndarray:
    """(frames, voices, points): the information shared with signed `motion` (frames, points, 2), times audibility.

    The paper compares magnitudes of change. Loudness rises as the mouth opens, so there both keep their sign.
    """
    values = np.column_stack([voice.values for voice in voices])
    changes = np.diff(values, axis=0, prepend=values[:1])
    if voices[0].sound == "pitch":
        changes, motion = np.abs(changes), np.abs(motion)
    bits = information.mutual_information(changes, motion, window)
    bits *= information.audibility(np.column_stack([voice.peaks for voice in voices]), window)[:, :, None]
    return bits
