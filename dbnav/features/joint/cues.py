"""Two things that the mouth does, each paired with the change that it makes in the sound.

    opening: the lips and jaw open, and the sound grows louder.
    teeth:   the lips part over a closed jaw, and energy moves from the middle of the spectrum to its ends.

Unlike mutual information, a pair has a sign, so chance agreement cancels out. Each cue is taken at three time scales.
The constants were chosen on the half of GRID's first speaker that benchmarks/synchrony/clips.py names.
"""

import numpy as np
from scipy import fft, ndimage

from dbnav.features.audio.framing import in_blocks, split_frames
from dbnav.features.clock import nearest_frames, period_s
from dbnav.features.joint.face import mouth_distances
from dbnav.features.plugin import Clip, Feature

STEP_S = 0.01
SILENCE = 1e-5
"""An amplitude below one step of 16-bit audio."""

RATE_HZ = 16_000
_WINDOW_MS, _FFT_SIZE = 25, 512
BINS_HZ = fft.rfftfreq(_FFT_SIZE, 1 / RATE_HZ)
FAINTEST_POWER = (_WINDOW_MS * RATE_HZ / 1000 * SILENCE) ** 2

BAND_EDGES_HZ = (80, 400, 1000, 2500, 4000, 8000)
FLOOR_DB = 25.0

# Rows: the five bands, and the four of `mouth_distances`. Columns: the cues.
SOUND_WEIGHTS = np.array([[0.5, 0.25, 0, 0.5, -0.25], [0.75, -1, -0.75, 1, 0.25]]).T
MOUTH_WEIGHTS = np.array([[0, 1, 0, 0.25], [1, -0.5, 0.5, -0.75]]).T
SCALES_S = ((0.015, 0.04), (0.04, 0.12), (0.12, 0.36))
SHARES = np.outer([0.6, 0.3, 0.1], [0.6, 0.4])
"""What each (scale, cue) counts for."""

GAIN_S = 0.07
GAIN_FLOOR = 0.2
USUAL_LAG_S = -0.01
"""Where the cues agree best in a recording that is in sync."""


def band_powers(clip: Clip, filters: np.ndarray) -> Feature:
    """(frames, bands) every 10 ms: the power spectrum of 25 ms, times `filters` (`BINS_HZ`, bands)."""
    frames, times = split_frames(clip.audio(RATE_HZ), _WINDOW_MS, 1000 * STEP_S, clip.recording.path)
    window = np.hanning(frames.shape[1])

    def powers(block: np.ndarray) -> np.ndarray:
        return np.abs(fft.rfft((block - block.mean(axis=1, keepdims=True)) * window, _FFT_SIZE)) ** 2 @ filters

    return Feature(in_blocks(powers, frames), times)


def relative_to(loud: np.ndarray | float, powers: np.ndarray) -> np.ndarray:
    """`powers` over each band's `loud` one. A band that the sound lacks, as a telephone's highest, stays flat."""
    return powers / np.maximum(loud, max(1e-6 * powers.max(), FAINTEST_POWER))


def band_levels(clip: Clip) -> Feature:
    """(frames, 5) every 10 ms: each band's log power, relative to its loud frames and floored below them."""
    members = np.digitize(BINS_HZ, BAND_EDGES_HZ)[:, None] == np.arange(1, len(BAND_EDGES_HZ))
    powers = band_powers(clip, members.astype(float))
    relative = relative_to(np.percentile(powers.values, 95, axis=0), powers.values)
    return Feature(np.log(relative + 10 ** (-FLOOR_DB / 10)), powers.times)


def sound_cues(clip: Clip) -> Feature:
    """(frames, scales, cues) every 10 ms; all 0 for silence."""
    levels = band_levels(clip)
    return Feature(_cues(levels.values, SOUND_WEIGHTS, least=0.01), levels.times - USUAL_LAG_S)


def mouth_cues(clip: Clip, landmarks: Feature) -> Feature:
    """(frames, scales, cues) every 10 ms; 0 where there is no face, and all 0 for a still one."""
    distances = mouth_distances(clip, landmarks.values)
    seen = np.isfinite(distances).all(axis=1)
    times = np.arange(landmarks.times[0], landmarks.times[-1] + STEP_S / 2, STEP_S)
    if seen.sum() < 2:
        return Feature(np.zeros((len(times), *SHARES.shape)), times)
    known = landmarks.times[seen]
    filled = np.column_stack([np.interp(times, known, column) for column in distances[seen].T])
    nearest = known[nearest_frames(known, times)]
    covered = np.abs(nearest - times) <= 1.5 * period_s(landmarks.times)
    return Feature(_cues(filled, MOUTH_WEIGHTS, least=1e-5) * covered[:, None, None], times)


def resample(cues: Feature, times: np.ndarray) -> np.ndarray:
    """The cues at other times; 0 outside their own."""
    columns = [np.interp(times, cues.times, column, left=0, right=0) for column in cues.matrix.T]
    return np.column_stack(columns).reshape(len(times), *SHARES.shape)


def _cues(measures: np.ndarray, weights: np.ndarray, least: float) -> np.ndarray:
    """Band-pass the measures and mix them. A measure that varies by less than `least` is taken as constant."""
    scales = []
    for (fine_s, coarse_s), shares in zip(SCALES_S, SHARES, strict=True):
        mixed = _unit(_unit(_smooth(measures, fine_s) - _smooth(measures, coarse_s), least) @ weights)
        # Gain control, so that one loud syllable or wide gesture does not decide alone.
        mixed /= np.sqrt(_smooth((mixed**2).mean(axis=1, keepdims=True), GAIN_S) + GAIN_FLOOR)
        scales.append(_unit(mixed) * np.sqrt(shares))
    return np.stack(scales, axis=1)


def _smooth(values: np.ndarray, deviation_s: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(values, deviation_s / STEP_S, axis=0, mode="nearest")


def _unit(values: np.ndarray, least: float = 1e-9) -> np.ndarray:
    deviations = values.std(axis=0)
    return values / np.where(deviations > least, deviations, np.inf)
