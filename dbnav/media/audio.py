"""Waveforms: reading, resampling and seeded noise."""

import hashlib
import threading
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached

from dbnav.media.probe import Stamp, stamp
from dbnav.media.recording import Noise
from dbnav.media.sound_track import read_sound_track
from dbnav.media.spool import Spool, blocks

_RESAMPLED_BLOCK = 1 << 16  # the resampler's buffers are several times its input
_RECENT_SAMPLES = 1 << 24
_PINK_FROM_HZ = 50.0  # without a corner, much of the power would be inaudible rumble


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono float64 `samples` with full scale at 1. Sample n is at `start_s + n / rate_hz` on the file's clock.

    `notes` say what had to be mended when the file was read.
    """

    samples: np.ndarray
    rate_hz: int
    start_s: float = 0.0
    notes: tuple[str, ...] = ()

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate_hz

    def resampled(self, rate_hz: int) -> "Audio":
        """The same sound at another rate, with no delay."""
        if rate_hz == self.rate_hz:
            return self
        import av

        resampler, samples = av.AudioResampler("dbl", "mono", rate_hz), Spool()
        for block in blocks(self.samples, _RESAMPLED_BLOCK):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block[None]), format="dbl", layout="mono")
            frame.sample_rate = self.rate_hz
            for piece in resampler.resample(frame):
                samples.extend(piece.to_ndarray()[0])
        for piece in resampler.resample(None):
            samples.extend(piece.to_ndarray()[0])
        return replace(self, samples=samples.array(), rate_hz=rate_hz)

    def with_noise(self, noise: Noise) -> "Audio":
        """Add noise whose power is exactly `noise.snr_db` below this sound's mean power."""
        added = noise_samples(noise, len(self.samples), self.rate_hz, noise_generator(noise, self.samples))
        # The variance leaves out a constant offset, which is not sound.
        added *= np.sqrt(np.var(self.samples) / (np.mean(added**2) or 1)) * 10 ** (-noise.snr_db / 20)
        return replace(self, samples=self.samples + added)


def noise_samples(noise: Noise, count: int, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """So many samples of the noise, at no particular level."""
    if not noise.talkers:
        return gaussian_noise(noise.kind, count, rate_hz, rng)
    sources = [recent_audio(path).resampled(rate_hz).samples for path in noise.talkers]
    return np.sum([(looped(each, count, rng) - each.mean()) / (each.std() or 1) for each in sources], axis=0)


def gaussian_noise(kind: str, count: int, rate_hz: int, rng: np.random.Generator) -> np.ndarray:
    """White or pink samples of unit variance. Pink noise has the same power in every octave above 50 Hz."""
    white = rng.standard_normal(count)
    if kind == "white":
        return white
    gains = np.maximum(np.fft.rfftfreq(count, 1 / rate_hz), _PINK_FROM_HZ) ** -0.5
    return np.fft.irfft(np.fft.rfft(white) * gains / np.sqrt(np.mean(gains**2)), count)


def looped(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` samples or frames from a random start, going round as often as needed."""
    return values[(rng.integers(len(values)) + np.arange(count)) % len(values)]


def noise_generator(noise: Noise, signal: np.ndarray) -> np.random.Generator:
    """Random numbers that depend on the seed, the SNR and the signal's content, and not on where its file lies."""
    digest = hashlib.sha256(f"{int(noise.seed)} {noise.snr_db + 0.0!r}".encode())
    digest.update(signal.astype("<f4").tobytes())
    return np.random.default_rng(int.from_bytes(digest.digest()))


def read_audio(path: Path) -> Audio:
    """A file's default audio track, at its own rate, as the mean of its channels, and placed by its timestamps."""
    return Audio(*read_sound_track(path))


def recent_audio(path: Path) -> Audio:
    """`read_audio`, remembered for the last few minutes of sound: each noisy copy of a recording needs it again."""
    return _recent_audio(path, stamp(path))


@cached(LRUCache(_RECENT_SAMPLES, lambda audio: len(audio.samples)), lock=threading.Lock())
def _recent_audio(path: Path, _: Stamp) -> Audio:
    audio = read_audio(path)
    audio.samples.flags.writeable = False
    return audio
