"""Features that were computed elsewhere."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.audio.htk_noise import accepts_noise, noisy_htk
from dbnav.features.plugin import Clip, Feature, Plugin, setting
from dbnav.media.arrays import read_array
from dbnav.media.htk import read_htk, read_kind
from dbnav.media.probe import probe
from dbnav.media.recording import Recording


@dataclass(frozen=True)
class Precomputed(Plugin):
    """Ready features in an HTK, .npz or .npy file.

    stream:      `audio` reads the recording's `path`, and `video` its `video`.
    rate_hz:     frames a second, for a file with no times of its own.
    window_ms:   an HTK file's analysis window, which places the frame centres. By default, for audio, 25 ms or two
                 frame shifts, whichever is longer.
    preemphasis: what an HTK file's MFCCs were made with. It shapes added noise, and has no other use.
    """

    keep = "memory"
    stream: Literal["audio", "video"]
    rate_hz: float | None = setting(None, at_least=0.001, at_most=1_000_000)
    window_ms: float | None = setting(None, above=0, at_most=1000)
    preemphasis: float | None = setting(None, at_least=0, at_most=1)

    def streams(self) -> tuple[str, ...]:
        return (self.stream,)

    def lacks(self, recording: Recording) -> str | None:
        if self.stream == "video" and recording.video is None:
            return f"{recording.path}: no separate file of video features was given."
        if (kind := probe(self._path(recording)).kind) not in ("htk", "array"):
            held = "mouth crops" if kind == "crops" else "sound or pictures"
            return f"{self._path(recording)}: this holds {held}, not ready features (HTK, .npz or .npy)."
        return None

    def noise_domain(self, recording: Recording) -> Literal["mel"] | None:
        is_htk_audio = self.stream == "audio" and probe(recording.path).kind == "htk"
        return "mel" if is_htk_audio and accepts_noise(read_kind(recording.path) or 0) else None

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        path = self._path(clip.recording)
        feature = self._from_htk(clip, path) if probe(path).kind == "htk" else self._from_array(clip, path)
        if self.stream == "audio" and clip.recording.noise and not self.noise_domain(clip.recording):
            raise DbnavError(
                f"{path}: noise cannot be added to these ready features. It needs a waveform, or HTK MFCCs with "
                "energy or c0 (_E or _0) and no mean removal (_Z)."
            )
        return feature

    def _path(self, recording: Recording) -> Path:
        return recording.path if self.stream == "audio" else recording.video_path

    def _from_htk(self, clip: Clip, path: Path) -> Feature:
        file = read_htk(path)
        if not len(file.values):
            raise DbnavError(f"{path}: the file has no frames.")
        period_s = 1 / self.rate_hz if self.rate_hz else file.period_s
        usual_window_s = max(0.025, 2 * period_s) if self.stream == "audio" else period_s
        window_s = self.window_ms / 1000 if self.window_ms else usual_window_s
        values = file.values
        if self.stream == "audio" and clip.recording.noise and accepts_noise(file.kind):
            values = noisy_htk(file, path, clip.recording.noise, window_s, self.preemphasis)
        return Feature(values, np.arange(len(values)) * period_s + window_s / 2)

    def _from_array(self, clip: Clip, path: Path) -> Feature:
        values, times = read_array(path)
        if times is None:
            rate_hz = self.rate_hz or (clip.recording.fps if self.stream == "video" else None)
            if rate_hz is None:
                raise DbnavError(
                    f"{path}: the file has no times, so state its frames a second, as in "
                    f"precomputed({self.stream}, rate_hz={100 if self.stream == 'audio' else 25})."
                )
            times = (np.arange(len(values)) + 0.5) / rate_hz
        return Feature(values.astype(np.float64), times)
