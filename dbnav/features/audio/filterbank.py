"""The log mel filterbank of ETSI ES 201 108."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import fft, signal

from dbnav.features.audio.framing import INT16_SCALE, fft_size, in_blocks, mel, split_frames
from dbnav.features.plugin import Clip, Feature, Plugin, setting
from dbnav.media.audio import Audio
from dbnav.media.spool import Spool, blocks

LOWEST_HZ = 64.0
LOG_FLOOR = -50.0


@dataclass(frozen=True)
class Filterbank(Plugin):
    """Log outputs of ETSI's mel filterbank, from 64 Hz to half the sample rate: (frames, channels).

    spectrum: the standard sums magnitudes; the correlation paper sums powers.
    rate_hz:  resample first; 8000 gives the channels of the standard's telephone rate.
    """

    reads = ("audio",)
    channels: int = setting(23, at_least=1, at_most=30)
    spectrum: Literal["magnitude", "power"] = "magnitude"
    window_ms: float = setting(25.0, at_least=5, at_most=1000)
    shift_ms: float = setting(10.0, at_least=1, at_most=10_000)
    rate_hz: int | None = setting(None, at_least=1000, at_most=192_000)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        audio = _emphasised(clip.audio(self.rate_hz))
        frames, times = split_frames(audio, self.window_ms, self.shift_ms, clip.recording.path)
        window, size = np.hamming(frames.shape[1]), fft_size(frames.shape[1])
        weights = triangles(self.channels, size, audio.rate_hz)
        exponent = 2 if self.spectrum == "power" else 1
        sums = in_blocks(lambda block: np.abs(fft.rfft(block * window, size)) ** exponent @ weights, frames)
        return Feature(np.log(np.maximum(sums, np.exp(LOG_FLOOR))), times)


def _emphasised(audio: Audio) -> Audio:
    """Offset removal, (1 - 1/z) / (1 - 0.999/z), and pre-emphasis, 1 - 0.97/z, as one filter."""
    samples, state = Spool(), np.zeros(2)
    for block in blocks(audio.samples):
        filtered, state = signal.lfilter(INT16_SCALE * np.convolve([1, -1], [1, -0.97]), [1, -0.999], block, zi=state)
        samples.extend(filtered)
    return replace(audio, samples=samples.array())


def triangles(channels: int, size: int, rate_hz: int) -> np.ndarray:
    """The weight of each FFT bin in each channel, (size / 2 + 1, channels).

    Corners are equally spaced in mel and rounded to bins. A triangle reaches zero one bin outside its neighbours'
    centres, so no channel is empty, however coarse the bins.
    """
    corners_hz = 700 * np.expm1(np.linspace(mel(LOWEST_HZ), mel(rate_hz / 2), channels + 2) / 1127)
    corners = np.round(corners_hz * size / rate_hz)
    low, centre, high = corners[:-2] - 1, corners[1:-1], corners[2:] + 1
    bins = np.arange(size // 2 + 1)[:, None]
    return np.maximum(0, np.minimum((bins - low) / (centre - low), (high - bins) / (high - centre)))
