"""Voice activity detection: where a recording's speech is, how loud it is, and whether it is speech at all.

Every rule compares the recording with itself, so gain changes nothing. None takes a mean over the whole recording, so
the length of the pauses changes nothing either.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from dbnav.features.audio.framing import in_blocks, sample_count
from dbnav.media.audio import Audio

WINDOW_MS, SHIFT_MS = 32.0, 10.0
BIN_HZ = 1000 / WINDOW_MS
HIGHEST_HZ = 8000.0
LOUDNESS_BAND_HZ = 125.0, 3100.0
"""It leaves out rumble, and fits into the telephone's band."""
RANGE_DB = 40.0
"""What lies further below the loudest syllable is a pause."""
ABOVE_NOISE_DB, SYLLABLE_ABOVE_NOISE_DB = 2.0, 8.0
MARGIN_FRAMES = 2

LEAST_RISE_DB, LEAST_RISE_OF_A_PHRASE_DB, PHRASE_S = 2.0, 6.0, 1.5
"""How far the loudest moment stands above the quietest, in one trimmed syllable and in anything longer."""
PITCH_RANGE_HZ = 62.5, 400.0
LEAST_PERIODICITY = 0.27
LEAST_SHARE_BESIDE_PEAK = 0.08
STEADY_LIKENESS = 0.98
EXAMINED_FRAMES = 3000

USUAL_LEVEL = 0.05
"""The root mean square that `levelled` gives to loud speech."""
DITHER_DB = -50.0


@dataclass(frozen=True, eq=False)
class Activity:
    """A recording's short-time spectra, and what they say about its speech.

    spectra: (frames, bins) power in bins of `BIN_HZ`. A frame's bins add up to its mean square.
    times:   (frames,) frame centres in seconds.
    """

    spectra: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, audio: Audio) -> "Activity":
        window, shift = sample_count(WINDOW_MS, audio.rate_hz), sample_count(SHIFT_MS, audio.rate_hz)
        samples = audio.samples if len(audio.samples) >= window else np.resize(audio.samples, window)
        frames = np.lib.stride_tricks.sliding_window_view(samples, window)[::shift]
        taper = np.hanning(window + 2)[1:-1]
        taper *= np.sqrt(2 / window / (taper @ taper))

        def power(block: np.ndarray) -> np.ndarray:
            tapered = ((block - block.mean(axis=1, keepdims=True)) * taper).astype(np.float32)
            spectra = fft.rfft(tapered)[:, : _bin(HIGHEST_HZ) + 1]
            return spectra.real**2 + spectra.imag**2

        times = audio.start_s + (np.arange(len(frames)) * shift + window / 2) / audio.rate_hz
        return cls(in_blocks(power, frames), times)

    @cached_property
    def loudness_db(self) -> np.ndarray:
        """(frames,) the power in the band of speech, smoothed over 50 ms."""
        low, high = map(_bin, LOUDNESS_BAND_HZ)
        power = self.spectra[:, low:high].sum(axis=1, dtype=np.float64)
        return 10 * np.log10(ndimage.convolve1d(power, np.full(5, 0.2), mode="nearest") + 1e-30)

    @cached_property
    def is_speech(self) -> np.ndarray:
        """(frames,) true in each stretch that stands out of the background and holds a syllable. Never all false."""
        loudness = self.loudness_db
        peak = ndimage.median_filter(loudness, 15, mode="nearest").max()  # a click is too short to count
        background = np.quantile(loudness[loudness >= peak - RANGE_DB], 0.1)
        stretches, _ = ndimage.label(loudness > min(background + ABOVE_NOISE_DB, peak - 2 * ABOVE_NOISE_DB))
        syllables = loudness >= min(background + SYLLABLE_ABOVE_NOISE_DB, (background + peak) / 2, peak)
        speech = np.isin(stretches, stretches[syllables]) & (stretches > 0)
        return ndimage.maximum_filter1d(speech, 2 * MARGIN_FRAMES + 1)

    @cached_property
    def level(self) -> float:
        """The power of the loud part of the speech."""
        return float(10 ** (np.quantile(self.loudness_db[self.is_speech], 0.85) / 10))

    def is_voice(self) -> bool:
        """False for silence, steady noise, bursts of hiss, tones and hum. Music and bangs may pass."""
        rise_db = ndimage.median_filter(self.loudness_db, 5, mode="nearest").max() - np.quantile(self.loudness_db, 0.05)
        is_phrase = self.times[-1] - self.times[0] > PHRASE_S
        if rise_db < (LEAST_RISE_OF_A_PHRASE_DB if is_phrase else LEAST_RISE_DB):
            return False
        loud = np.flatnonzero(self.is_speech & (self.loudness_db > 10 * np.log10(self.level) - 10))
        if len(loud) < 5:
            return False
        power = self.spectra[loud[:EXAMINED_FRAMES], : _bin(LOUDNESS_BAND_HZ[1])].astype(np.float64) / self.level
        power[:, : _bin(PITCH_RANGE_HZ[0])] = 0
        shares = (power + 1e-12) / (power + 1e-12).sum(axis=1, keepdims=True)
        return _is_voiced(shares) and not _is_one_tone(shares) and not _is_steady(shares)


def levelled(audio: Audio) -> Audio:
    """The sound with its speech at `USUAL_LEVEL`, over a hiss so faint that it hides only digital silence."""
    gain = USUAL_LEVEL / np.sqrt(Activity.of(audio).level)
    dither = np.random.default_rng(0).normal(0, USUAL_LEVEL * 10 ** (DITHER_DB / 20), len(audio.samples))
    return replace(audio, samples=gain * audio.samples + dither)


def _bin(frequency_hz: float) -> int:
    return round(frequency_hz / BIN_HZ)


def _is_voiced(shares: np.ndarray) -> bool:
    """Whether a few frames repeat at the period of a voice. `shares` are spectra that each add up to 1."""
    bins_hz = BIN_HZ * np.arange(shares.shape[1])
    tilted = shares * np.minimum(bins_hz, 500)  # rumble correlates with itself at any short lag
    periods_s = np.arange(1 / PITCH_RANGE_HZ[1], 1 / PITCH_RANGE_HZ[0], 1e-4)
    correlations = tilted @ np.cos(2 * np.pi * np.outer(bins_hz, periods_s)) / tilted.sum(axis=1, keepdims=True)
    # The Hann window's own autocorrelation (Boersma, 1993). Only its root is undone, or noise would win at long lags.
    lags = 2 * np.pi * periods_s * BIN_HZ
    correlations /= np.sqrt((1 - lags / (2 * np.pi)) * (2 + np.cos(lags)) / 3 + np.sin(lags) / (2 * np.pi))
    lasting = ndimage.uniform_filter1d(correlations, 3, axis=0, mode="constant").max(axis=1)
    return bool(np.sort(lasting)[-5:].mean() >= LEAST_PERIODICITY)


def _is_one_tone(shares: np.ndarray) -> bool:
    """Whether most frames have nearly all their power in one peak."""
    beside_peak = np.abs(np.arange(shares.shape[1]) - shares.argmax(axis=1, keepdims=True)) > 2
    return bool(np.quantile((shares * beside_peak).sum(axis=1), 0.75) < LEAST_SHARE_BESIDE_PEAK)


def _is_steady(shares: np.ndarray) -> bool:
    """Whether most frames have one spectrum. Even a held vowel drifts more."""
    likeness = np.sqrt(shares) @ np.sqrt(shares.mean(axis=0))
    return bool(np.quantile(likeness, 0.3) > STEADY_LIKENESS)
