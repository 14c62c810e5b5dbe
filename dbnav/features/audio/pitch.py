"""Pitch by the subharmonic-to-harmonic ratio, with a voicing decision and best-path tracking."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from dbnav.errors import DbnavError
from dbnav.features.audio.best_path import best_path
from dbnav.features.audio.framing import fft_size, in_blocks, split_frames
from dbnav.features.audio.peaks import highest_peaks
from dbnav.features.audio.subharmonics import CEILING_HZ, make_comb, plain_pitch
from dbnav.features.plugin import Clip, Feature, Plugin, setting

TRACKING_RATE_HZ = 4000
CANDIDATES = 6

# Tuned on the half of FDA that benchmarks/features/pitch.py names. Thresholds and costs are in units of salience.
PERIODICITY_WEIGHT = 0.5
TAPER_EXPONENT = 1.3
TAPER_FLOOR = 0.2
OCTAVE_BONUS = 0.01  # a pure tone fits its subharmonics equally well, so the highest candidate must win ties
VOICING_THRESHOLD = 0.18
QUIET_DB = -18.0  # below this level, relative to the loudest syllable, the threshold rises
THRESHOLD_PER_DB = 0.018
OCTAVE_JUMP_COST = 0.375
VOICING_CHANGE_COST = 0.15
TUNED_SHIFT_MS = 10.0


@dataclass(frozen=True)
class Pitch(Plugin):
    """The fundamental frequency in Hz, 0 when unvoiced: (frames, 1).

    track:     false gives Sun's plain SHR, which judges each frame alone and finds a pitch in almost all of them.
    threshold: for plain SHR, the ratio above which the subharmonic is taken as the pitch.
    """

    reads = ("audio",)
    min_hz: float = setting(50.0, at_least=25)
    max_hz: float = setting(500.0, at_most=1000)
    window_ms: float = setting(40.0, at_least=20, at_most=100)
    shift_ms: float = setting(10.0, at_least=1, at_most=10_000)
    track: bool = True
    threshold: float = setting(0.4, at_least=0, at_most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_hz < 1.2 * self.min_hz:
            raise DbnavError(f"'max_hz' must be at least 1.2 times 'min_hz' ({self.min_hz:g}), not {self.max_hz:g}.")

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        if (rate_hz := clip.audio().rate_hz) <= 2 * CEILING_HZ:
            raise DbnavError(f"{clip.recording.path}: pitch needs a rate above {2 * CEILING_HZ:g} Hz, not {rate_hz}.")
        pitch_hz, times = self._tracked(clip) if self.track else self._plain(clip)
        return Feature(pitch_hz[:, None], times)

    def _tracked(self, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
        """The best path through each frame's most salient pitches and an unvoiced candidate."""
        frames, times = split_frames(clip.audio(TRACKING_RATE_HZ), self.window_ms, self.shift_ms, clip.recording.path)
        peaks = in_blocks(self._candidates, frames)
        pitches_hz, saliences, level_db = peaks[:, :CANDIDATES], peaks[:, CANDIDATES:-1], peaks[:, -1]
        # The median over 110 ms keeps a click from counting as the loudest syllable.
        loudest_db = ndimage.median_filter(level_db, max(1, round(110 / self.shift_ms))).max()
        unvoiced = VOICING_THRESHOLD + THRESHOLD_PER_DB * np.maximum(0, loudest_db + QUIET_DB - level_db)
        costs = -np.column_stack([saliences, unvoiced]) * self.shift_ms / TUNED_SHIFT_MS
        pitches_hz = np.column_stack([pitches_hz, np.full(len(times), np.nan)])
        path = best_path(costs, OCTAVE_JUMP_COST * np.log2(pitches_hz)[:, :, None], VOICING_CHANGE_COST)
        return np.nan_to_num(pitches_hz[np.arange(len(path)), path]), times

    def _candidates(self, frames: np.ndarray) -> np.ndarray:
        """For each frame: the pitches at the highest peaks of salience, their saliences, and the level in dB."""
        length = frames.shape[1]
        size, pitches_hz, differences, periodicity = _salience_weights(length, self.min_hz, self.max_hz)
        windowed = ((frames - frames.mean(axis=1, keepdims=True)) * np.hamming(length)).astype(np.float32)
        # The floors lie far below one step of 24-bit audio, so only digital silence meets them.
        level_db = 10 * np.log10(np.einsum("ij,ij->i", windowed, windowed) + 1e-20)
        magnitudes = np.abs(fft.rfft(windowed, size))
        below_ceiling = magnitudes[:, : len(differences)]
        salience = below_ceiling / (below_ceiling.sum(axis=1, keepdims=True) + 1e-9) @ differences
        salience += magnitudes / (magnitudes.sum(axis=1, keepdims=True) + 1e-9) @ periodicity
        salience += (OCTAVE_BONUS * np.log2(pitches_hz / 150)).astype(np.float32)
        best, saliences = highest_peaks(salience, CANDIDATES)
        return np.column_stack([np.clip(pitches_hz[best], self.min_hz, self.max_hz), saliences, level_db])

    def _plain(self, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
        """Frames are placed as in Sun's program: on exact multiples of the shift, even if it is not whole samples."""
        audio = clip.audio()
        every_window, _ = clip.audio_frames(self.window_ms, shift_ms=1000 / audio.rate_hz)
        length = every_window.shape[1]
        count = int((len(every_window) - 1) * 1000 / audio.rate_hz / self.shift_ms) + 1
        centres_ms = self.window_ms / 2 + self.shift_ms * np.arange(count)
        starts = np.floor(centres_ms * audio.rate_hz / 1000 + 0.5).astype(int) - (length + 1) // 2 - 1
        size = fft_size(1.5 * length)
        comb, offset = make_comb(audio.rate_hz / size, self.min_hz, self.max_hz), audio.samples.mean()

        def blocks() -> Iterator[np.ndarray]:
            for block in np.array_split(np.clip(starts, 0, len(every_window) - 1), count // 100 + 1):
                magnitudes = np.abs(fft.rfft((every_window[block] - offset) * np.hamming(length), size))
                yield plain_pitch(comb, magnitudes, self.threshold, self.max_hz)

        return np.concatenate(list(blocks())), audio.start_s + centres_ms / 1000


@lru_cache(maxsize=8)
def _salience_weights(length: int, min_hz: float, max_hz: float) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The FFT size, the pitches, and two matrices (bins, pitches) that turn a spectrum into the terms of salience.

    The first term is Sun's difference function. The second is periodicity: the cosine transform of the magnitudes at
    each pitch's period, divided by the window's own, whose taper would put low voices at a loss.
    """
    size = fft_size(3 * length)
    # The margins let a pitch at either limit be a peak.
    comb = make_comb(TRACKING_RATE_HZ / size, min_hz / 1.03, max_hz * 1.03)
    cosines = np.cos(2 * np.pi * np.outer(fft.rfftfreq(size, 1 / TRACKING_RATE_HZ), 1 / comb.pitches_hz))
    differences = np.pad(comb.interpolation @ comb.teeth, ((comb.bins.start, 0), (0, 0)))
    window = np.abs(fft.rfft(np.hamming(length), size)) ** TAPER_EXPONENT
    taper = np.maximum(window @ cosines / window.sum(), TAPER_FLOOR)
    return (
        size,
        comb.pitches_hz,
        differences.astype(np.float32),
        (PERIODICITY_WEIGHT * cosines / taper).astype(np.float32),
    )
