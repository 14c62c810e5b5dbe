"""Waveforms: reading, resampling and seeded noise."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.media.container import decode, open_media, track
from dbnav.media.recording import Noise
from dbnav.media.spool import Spool, blocks

MIN_RATE_HZ, MAX_RATE_HZ = 1000, 1_000_000
MAX_SAMPLES = 2_000_000_000  # 11 hours at 48 kHz
_GAP_S = 0.05  # timestamps jitter by less than this; a larger jump means that sound was dropped
_LONGEST_GAP_S = 600.0
_LOUDEST = 1e10  # some programs write floats on the scale of 32-bit integers
_RESAMPLED_BLOCK = 1 << 16  # the resampler's buffers are several times its input
_PINK_FROM_HZ = 50.0  # without a corner, much of the power would be inaudible rumble


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono float64 `samples` with full scale at 1. Sample n is at `start_s + n / rate_hz` on the file's clock."""

    samples: np.ndarray
    rate_hz: int
    start_s: float = 0.0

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
        return Audio(samples.array(), rate_hz, self.start_s)

    def with_noise(self, noise: Noise) -> "Audio":
        """Add noise whose power is exactly `noise.snr_db` below this sound's mean power."""
        rng, count = noise_generator(noise, self.samples), len(self.samples)
        if noise.talkers:
            voices = [read_audio(path).resampled(self.rate_hz).samples for path in noise.talkers]
            added = np.sum([looped((each - each.mean()) / (each.std() or 1), count, rng) for each in voices], axis=0)
        else:
            added = gaussian_noise(noise.kind, count, self.rate_hz, rng)
        # The variance leaves out a constant offset, which is not sound.
        added *= np.sqrt(np.var(self.samples) / (np.mean(added**2) or 1)) * 10 ** (-noise.snr_db / 20)
        return replace(self, samples=self.samples + added)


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
    """The first audio track of a file, at its own rate, as the mean of its channels."""
    import av

    samples, start_s, form = Spool(), 0.0, None
    with open_media(path) as container:
        if (stream := track(container, "audio")) is None:
            raise DbnavError(f"{path}: the file has no audio track.")
        stated_s = float((stream.duration or 0) * stream.time_base)
        # FFmpeg's own downmix raises the level by 3 dB, so it only converts the samples and the mean is taken here.
        # At one rate it holds nothing back, and needs no flushing.
        to_float = av.AudioResampler("dbl")
        for time_s, frame in decode(container, stream, path):
            if form is None:
                start_s, rate_hz = time_s or 0.0, frame.sample_rate
                form = (rate_hz, frame.layout, frame.format.name)
                if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
                    raise DbnavError(f"{path}: a sample rate of {rate_hz} Hz is outside the limits of 1 kHz to 1 MHz.")
            reached_s = len(samples) / rate_hz
            if (frame.sample_rate, frame.layout, frame.format.name) != form:
                raise DbnavError(f"{path}: the sample rate, format or channel count changes after {reached_s:.2f} s.")
            gap_s = 0.0 if time_s is None else time_s - start_s - reached_s
            if gap_s > _LONGEST_GAP_S:
                raise DbnavError(f"{path}: the file is damaged: its audio timestamps jump by {gap_s:.0f} s.")
            if max(stated_s, reached_s + gap_s) * rate_hz > MAX_SAMPLES:
                raise DbnavError(f"{path}: its sound is over the limit of {MAX_SAMPLES:,} samples. Split it.")
            if gap_s > _GAP_S:
                for silence in blocks(np.broadcast_to(0.0, round(gap_s * rate_hz))):
                    samples.extend(silence)
            for converted in to_float.resample(frame):
                channels = converted.to_ndarray().reshape(-1, converted.layout.nb_channels)
                if not (np.abs(channels) <= _LOUDEST).all():
                    raise DbnavError(f"{path}: the audio holds samples that are not numbers, or far beyond full scale.")
                samples.extend(channels @ np.full(channels.shape[1], 1 / channels.shape[1]))
        if not (count := len(samples)):
            raise DbnavError(f"{path}: the audio track is empty.")
        # AAC pads its last block with silence; MP4 states where the sound really ends.
        if container.format.name.startswith("mov") and 0 < count - round(stated_s * rate_hz) < frame.samples:
            count = round(stated_s * rate_hz)
    return Audio(samples.array()[:count], rate_hz, start_s)
