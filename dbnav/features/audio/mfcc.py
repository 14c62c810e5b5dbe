"""Mel-frequency cepstral coefficients."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.audio.cepstrum import MelAnalysis, cosine_basis, default_high_hz, lifter_gains, mel_analysis
from dbnav.features.audio.energy import log_energy
from dbnav.features.audio.framing import INT16_SCALE, sample_count, split_frames
from dbnav.features.audio.mel_noise import Cepstra, add_mel_noise
from dbnav.features.plugin import Clip, Feature, Plugin, setting
from dbnav.media.audio import Audio, read_audio
from dbnav.media.recording import Recording


@dataclass(frozen=True)
class Mfcc(Plugin):
    """MFCCs as HTK computes them, in its order: c1 to c12, c0, log energy.

    cepstra:    coefficients after c0.
    c0, energy: whether to append each.
    channels:   mel filters between `low_hz` and `high_hz`.
    high_hz:    by default 7500 Hz, or 15/16 of half the sample rate if that is less.
    lifter:     HTK's CEPLIFTER; 0 for none.
    noise:      `mel` adds a recording's noise as for ready MFCCs, to compare that with waveform noise.
    """

    reads = ("audio",)
    window_ms: float = setting(25.0, above=0, at_most=1000)
    shift_ms: float = setting(10.0, at_least=0.1, at_most=10_000)
    cepstra: int = setting(12, at_least=1)
    c0: bool = True
    energy: bool = True
    channels: int = setting(26, at_least=2, at_most=256)
    low_hz: float = setting(80.0, at_least=0)
    high_hz: float | None = setting(None, at_least=100)
    preemphasis: float = setting(0.97, at_least=0, at_most=1)
    lifter: int = setting(22, at_least=0, at_most=1000)
    noise: Literal["waveform", "mel"] = "waveform"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cepstra >= self.channels:
            raise DbnavError(f"'cepstra' ({self.cepstra}) must be less than 'channels' ({self.channels}).")

    def noise_domain(self, recording: Recording) -> Literal["waveform", "mel"]:
        return self.noise

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        audio = clip.audio(clean=self.noise == "mel")
        frames, times = split_frames(audio, self.window_ms, self.shift_ms, clip.recording.path)
        analysis = self._analysis(clip, audio.rate_hz, frames.shape[1])
        shift = sample_count(self.shift_ms, audio.rate_hz)

        def analyse(sound: Audio, windows: np.ndarray) -> np.ndarray:
            """(frames, cepstra + 2): c1 ... cN, c0 and the log energy, before liftering."""
            values, basis = np.empty((len(windows), self.cepstra + 2)), cosine_basis(self.channels, self.cepstra)
            for block, channels in analysis.channels(sound.samples, shift):
                values[block, :-1] = np.log(np.maximum(channels * INT16_SCALE, 1)) @ basis  # 1 is HTK's floor
            values[:, -1] = log_energy(windows)
            return values

        def talker(path: Path) -> Cepstra:
            sound = read_audio(path).resampled(audio.rate_hz)
            values = analyse(sound, split_frames(sound, self.window_ms, self.shift_ms, path)[0])
            return Cepstra(values[:, :-1], values[:, -1])

        values = analyse(audio, frames)
        if self.noise == "mel" and (noise := clip.recording.noise):
            speech, talkers = Cepstra(values[:, :-1], values[:, -1]), [talker(path) for path in noise.voices]
            values = np.column_stack(add_mel_noise(speech, noise, talkers, analysis, shift))
        values *= np.append(lifter_gains(self.cepstra, self.lifter), 1)
        kept = [True] * self.cepstra + [self.c0, self.energy]
        return Feature(values if all(kept) else values.compress(kept, axis=1), times)

    def _analysis(self, clip: Clip, rate_hz: int, window: int) -> MelAnalysis:
        high_hz = self.high_hz or default_high_hz(rate_hz)
        if not self.low_hz < high_hz <= rate_hz / 2:
            raise DbnavError(
                f"{clip.recording.path}: mfcc's band of {self.low_hz:g} to {high_hz:g} Hz must rise, and end by half "
                f"the sample rate of {rate_hz} Hz."
            )
        analysis = mel_analysis(rate_hz, window, self.channels, self.low_hz, high_hz, self.preemphasis)
        if not analysis.filters.any(axis=0).all():
            raise DbnavError(
                f"{clip.recording.path}: {self.channels} mel channels are too narrow for a window of "
                f"{self.window_ms:g} ms at {rate_hz} Hz; use fewer, or a longer window."
            )
        return analysis
