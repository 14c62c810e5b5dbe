"""HTK's mel-cepstral analysis (The HTK Book, sections 5.2, 5.4 and 5.6), as matrices made once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.fft import rfft
from numpy.lib.stride_tricks import sliding_window_view

from dbnav.features.audio.framing import BLOCK_SAMPLES, even_triangles, fft_size, mel


@dataclass(frozen=True, eq=False)
class MelAnalysis:
    """From frames of samples to mel channels.

    taper:   (window,) Hamming window.
    filters: (bins, channels) triangles of height 1, equally spaced in mel, over the bins of an FFT of `size`.
    """

    rate_hz: int
    preemphasis: float
    size: int
    taper: np.ndarray
    filters: np.ndarray

    def channels(self, samples: np.ndarray, shift: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of frames, one every `shift` samples: their places, and (frames, channels) sums of magnitudes.

        The work arrays are made once and stay in the processor's cache. Fresh memory costs more than the FFT does.
        """
        window = len(self.taper)
        count = (len(samples) - window) // shift + 1
        most = min(count, max(1, BLOCK_SAMPLES // max(self.size, shift)))
        emphasised, padded = np.empty((most - 1) * shift + window - 1), np.zeros((most, self.size))
        spectra, magnitudes = np.empty((most, len(self.filters)), complex), np.empty((most, len(self.filters)))
        windows, first_gain = sliding_window_view(emphasised, window - 1)[::shift], 1 - self.preemphasis
        # The last block overlaps the one before, so that all are of one size.
        for first in [*range(0, count - most, most), count - most]:
            piece = samples[first * shift :][: len(emphasised) + 1]
            np.add(piece[1:], np.multiply(piece[:-1], -self.preemphasis, out=emphasised), out=emphasised)
            np.multiply(windows, self.taper[1:], out=padded[:, 1:window])
            # HTK emphasises each frame on its own, which differs from doing it once only in a frame's first sample.
            padded[:, 0] = first_gain * self.taper[0] * piece[::shift][:most]
            yield slice(first, first + most), np.abs(rfft(padded, out=spectra), out=magnitudes) @ self.filters

    def white_response(self) -> np.ndarray:
        """(channels,) the mean output for white noise of unit variance, whose magnitudes are Rayleigh."""
        lag_0, lag_1 = self.taper @ self.taper, self.taper[1:] @ self.taper[:-1]
        angles = 2 * np.pi * np.arange(len(self.filters)) / self.size
        power = (1 + self.preemphasis**2) * lag_0 - 2 * self.preemphasis * lag_1 * np.cos(angles)
        return np.sqrt(np.pi / 4 * power) @ self.filters


def default_high_hz(rate_hz: int) -> float:
    """15/16 of half the rate, below the fall of the anti-aliasing filter, and at most 7500 Hz."""
    return min(rate_hz, 16_000) * 15 / 32


@lru_cache(maxsize=32)
def mel_analysis(
    rate_hz: int, window: int, channels: int, low_hz: float, high_hz: float, preemphasis: float
) -> MelAnalysis:
    """The analysis for frames of `window` samples."""
    size = fft_size(window)
    bins = np.arange(size // 2 + 1)
    filters = even_triangles(mel(bins * rate_hz / size), mel(low_hz), mel(high_hz), channels)
    # HTK leaves out the bins that are nearest to the two ends of the band.
    used = (bins >= int(low_hz * size / rate_hz + 1.5)) & (bins < min(int(high_hz * size / rate_hz + 0.5), size // 2))
    return MelAnalysis(rate_hz, preemphasis, size, np.hamming(window), np.where(used[:, None], filters, 0))


def cosine_basis(channels: int, cepstra: int) -> np.ndarray:
    """(channels, cepstra + 1): log channels to c1 ... cN and then c0, in HTK's order and scale."""
    orders = np.roll(np.arange(cepstra + 1), -1)
    return np.sqrt(2 / channels) * np.cos(np.pi / channels * np.outer(np.arange(channels) + 0.5, orders))


def lifter_gains(cepstra: int, lifter: int) -> np.ndarray:
    """(cepstra + 1,) 1 + L/2 sin(pi n / L), for c1 ... cN and then c0. A lifter of 0 changes nothing."""
    return 1 + lifter / 2 * np.sin(np.pi * np.roll(np.arange(cepstra + 1), -1) / max(lifter, 1))
