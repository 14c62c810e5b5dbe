"""Formant frequencies by linear prediction, best-path assignment and Kalman smoothing."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from dbnav.errors import DbnavError
from dbnav.features.audio import kalman
from dbnav.features.audio.best_path import best_path
from dbnav.features.audio.framing import fft_size, in_blocks, split_frames
from dbnav.features.audio.linear_prediction import poles
from dbnav.features.plugin import Clip, Feature, Plugin, setting
from dbnav.media.audio import Audio
from dbnav.media.spool import Spool, blocks

RATE_HZ = 16_000
LOWEST_RATE_HZ = 6000
RESONANCES = 5
# Every way to take F1 to F4, in order, from a frame's resonances.
ASSIGNMENTS = np.array(list(combinations(range(RESONANCES), 4)))

# These constants were tuned on the half of Hillenbrand's adults that benchmarks/features/formants.py names.
CEILINGS_HZ = (4200.0, 4800.0, 5500.0, 6300.0)  # from a long vocal tract to a short one
PRE_EMPHASIS = 0.9
NEUTRAL = np.array([0.10, 0.30, 0.52, 0.74])  # a neutral vowel's F1 to F4, as shares of the ceiling
SPREAD = np.array([0.70, 0.70, 0.30, 0.26])  # how far they stray from that, in log frequency
BANDWIDTH_UNIT_HZ = 300.0
ABSENCE_COST = 6.0
GAP_COST = 1.0
JUMP_COST = 5.0  # for each unit of log frequency
DRIFT_HZ = 40.0  # a formant's typical change from one frame to the next
TUNED_SHIFT_MS = 10.0
TALKER_SPAN_MS = 3000.0


class Track(NamedTuple):
    """F1 to F4 and their bandwidths (frames, 4), NaN where absent, and what the path pays in each frame (frames,)."""

    formants_hz: np.ndarray
    bandwidths_hz: np.ndarray
    costs: np.ndarray


@dataclass(frozen=True)
class Formants(Plugin):
    """F1 to F4 in Hz: (frames, 4). Every frame has values, which mean most in vowels; NaN if never found.

    Five resonances are fitted below a ceiling, which should match the length of the vocal tract. So several ceilings
    are tracked, and each frame takes the one with the sharpest and smoothest formants in the 3 s around it.

    ceiling_hz: use this ceiling alone; about 5000 suits men and 5500 women.
    """

    reads = ("audio",)
    window_ms: float = setting(25.0, at_least=5, at_most=100)
    shift_ms: float = setting(10.0, at_least=1, at_most=10_000)
    ceiling_hz: float | None = setting(None, at_least=3000, at_most=RATE_HZ / 2)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        if (rate_hz := clip.audio().rate_hz) < LOWEST_RATE_HZ:
            raise DbnavError(f"{clip.recording.path}: formants need {LOWEST_RATE_HZ} Hz or more, not {rate_hz} Hz.")
        audio = _emphasised(clip.audio(RATE_HZ))
        frames, times = split_frames(audio, self.window_ms, self.shift_ms, clip.recording.path)
        ceilings_hz = (self.ceiling_hz,) if self.ceiling_hz else CEILINGS_HZ
        # A recording with a low rate has fewer resonances to find, in the band that it does have.
        bands_hz = [min(ceiling_hz, rate_hz / 2) for ceiling_hz in ceilings_hz]
        autocorrelations = band_autocorrelations(frames, bands_hz)
        tracks = [
            self._track(autocorrelations[:, i], band_hz, ceiling_hz)
            for i, (band_hz, ceiling_hz) in enumerate(zip(bands_hz, ceilings_hz, strict=True))
        ]
        formants_hz, bandwidths_hz, costs = (np.stack(field, axis=1) for field in zip(*tracks, strict=True))

        # Vowels have the most say, and a loud "s" little: this is the level after the low-pass filter (1, 2, 1).
        vowel_level = np.sqrt(np.maximum(autocorrelations[:, 0, :3] @ (6, 8, 2), 0))
        weighted = costs * vowel_level[:, None]
        span = max(1, round(TALKER_SPAN_MS / self.shift_ms))
        chosen = np.arange(len(times)), ndimage.uniform_filter1d(weighted, span, axis=0, mode="constant").argmin(axis=1)
        # A broad resonance is a vague measurement.
        variances = (10 + 0.2 * bandwidths_hz[chosen]) ** 2
        step_variance = DRIFT_HZ**2 * self.shift_ms / TUNED_SHIFT_MS
        smoothed = [
            kalman.smooth(values.copy(), noise.copy(), step_variance)
            for values, noise in zip(formants_hz[chosen].T, variances.T, strict=True)
        ]
        # Formants are smoothed apart, so one that is bridged across a gap can cross its neighbour.
        return Feature(np.sort(np.column_stack(smoothed), axis=1), times)

    def _track(self, autocorrelations: np.ndarray, band_hz: float, ceiling_hz: float) -> Track:
        """The path through the assignments that keeps formants sharp, smooth and near their usual places."""
        order = 2 * max(3, round(RESONANCES * band_hz / ceiling_hz))
        frequencies_hz, bandwidths_hz = resonances(autocorrelations[:, : order + 1], band_hz)
        positions = np.log(frequencies_hz).take(ASSIGNMENTS, axis=1)
        neutral_hz = NEUTRAL * ceiling_hz
        costs = 0.5 * ((positions - np.log(neutral_hz)) / SPREAD) ** 2
        costs += bandwidths_hz.take(ASSIGNMENTS, axis=1) / BANDWIDTH_UNIT_HZ
        # To miss a formant that should lie above the recording's band is no fault.
        costs = np.where(np.isnan(costs), np.where(neutral_hz < band_hz, ABSENCE_COST, GAP_COST), costs) @ np.ones(4)
        costs *= self.shift_ms / TUNED_SHIFT_MS
        positions *= JUMP_COST
        frames, path = np.arange(len(costs)), best_path(costs, positions, GAP_COST)
        visited = positions[frames, path]
        steps = np.nan_to_num(np.abs(np.diff(visited, axis=0, prepend=visited[:1])), nan=GAP_COST / 2).sum(axis=1)
        taken = frames[:, None], ASSIGNMENTS[path]
        return Track(frequencies_hz[taken], bandwidths_hz[taken], costs[frames, path] + steps)


def _emphasised(audio: Audio) -> Audio:
    samples, before = Spool(), 0.0
    for block in blocks(audio.samples):
        samples.extend(block - PRE_EMPHASIS * np.append(before, block[:-1]))
        before = block[-1]
    return replace(audio, samples=samples.array())


def band_autocorrelations(frames: np.ndarray, bands_hz: list[float]) -> np.ndarray:
    """Each frame's autocorrelation as if resampled to twice each band's width: (frames, bands, lags).

    This is Makhoul's selective linear prediction: the cosine transform of the band's part of one power spectrum.
    """
    window = np.hamming(frames.shape[1])
    size = fft_size(len(window) + 4 * RESONANCES + 1)
    hz = fft.rfftfreq(size, 1 / RATE_HZ)[:, None, None]
    bands = np.array(bands_hz)[:, None]
    # The share of each bin that lies inside the band.
    inside = np.clip((bands - hz) * size / RATE_HZ + 0.5, 0, 1) * np.where(hz == 0, 0.5, 1)
    cosines = (inside * np.cos(np.pi * hz / bands * np.arange(2 * RESONANCES + 1))).reshape(len(hz), -1)

    def transform(block: np.ndarray) -> np.ndarray:
        return np.abs(fft.rfft((block - block.mean(axis=1, keepdims=True)) * window, size)) ** 2 @ cosines

    return in_blocks(transform, frames).reshape(len(frames), len(bands_hz), -1)


def resonances(autocorrelations: np.ndarray, band_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Rising frequencies and their bandwidths (frames, 5) of the predictor's complex poles, padded with NaN."""
    roots = poles(np.ascontiguousarray(autocorrelations))
    frequencies_hz = np.angle(roots) * band_hz / np.pi
    # Poles at either end of the band only shape its slope.
    frequencies_hz[(frequencies_hz < 90) | (frequencies_hz > band_hz - 50)] = np.inf
    rising = np.arange(len(roots))[:, None], np.argsort(frequencies_hz, axis=1)[:, :RESONANCES]
    found = np.isfinite(frequencies_hz[rising])
    radii = np.where(found, np.abs(roots[rising]), np.nan)
    return np.where(found, frequencies_hz[rising], np.nan), -2 * band_hz / np.pi * np.log(radii)
