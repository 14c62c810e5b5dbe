"""Decoding a file's sound to one channel at one rate."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.media.container import decode, open_media, track
from dbnav.media.placing import Stamps, placed
from dbnav.media.spool import Spool

MIN_RATE_HZ, MAX_RATE_HZ = 1000, 1_000_000
MAX_SAMPLES = 2_000_000_000  # 11 hours at 48 kHz
LONGEST_GAP_S = 600.0
_LOUDEST = 1e10  # some programs write floats on the scale of 32-bit integers
_CANCELLED = 0.5  # channels cancel if their sum has less than this share of the power that unrelated ones would give


class SoundTrack(NamedTuple):
    samples: np.ndarray
    rate_hz: int
    start_s: float
    notes: tuple[str, ...]


def read_sound_track(path: Path) -> SoundTrack:
    """The mean of the default track's channels. Where they would cancel, the inverted ones are turned over first."""
    mix = _Mix(path, {})
    sound = _read(path, mix)
    if signs := mix.signs_that_add_up():
        sound = _read(path, _Mix(path, signs))
        note = "the audio's channels cancel each other, as when a microphone is miswired, so some were inverted."
        return sound._replace(notes=(*sound.notes, note))
    return sound


def _read(path: Path, mix: "_Mix") -> SoundTrack:
    stamps, notes, longest_frame = Stamps([], []), list[str](), 0
    with open_media(path) as container:
        if (stream := track(container, "audio")) is None:
            raise DbnavError(f"{path}: the file has no audio track.")
        stated_s = float((stream.duration or 0) * stream.time_base)
        for time_s, frame in decode(container, stream, path, notes.append):
            if time_s is not None and frame.samples:
                if stamps.times_s and (gap_s := time_s - stamps.times_s[-1]) > LONGEST_GAP_S:
                    raise DbnavError(f"{path}: the file is damaged: its audio timestamps jump by {gap_s:.0f} s.")
                stamps.samples.append(len(mix.samples))
                stamps.times_s.append(time_s)
            mix.add(frame)
            longest_frame = max(longest_frame, frame.samples)
            stamped_s = stamps.times_s[-1] - stamps.times_s[0] if stamps.times_s else 0
            if max(stated_s * mix.rate_hz, stamped_s * mix.rate_hz, len(mix.samples)) > MAX_SAMPLES:
                raise DbnavError(f"{path}: its sound is over the limit of {MAX_SAMPLES:,} samples. Split it.")
        is_mp4 = container.format.name.startswith("mov")
    mix.flush()
    if not len(mix.samples):
        raise DbnavError(f"{path}: the audio track is empty.")
    samples, start_s = placed(mix.samples.array(), mix.rate_hz, stamps)
    # AAC pads its last block with silence; MP4 states where the sound really ends.
    stated = round(stated_s * mix.rate_hz)
    if is_mp4 and stated and 0 < len(samples) - stated < longest_frame:
        samples = samples[:stated]
    return SoundTrack(samples, mix.rate_hz, start_s, tuple(notes))


class _Mix:
    """Mixes frames into `samples`, at the rate of the first. A broadcast's rate and channels can change as it goes.

    `signs` has a 1 or a -1 for each channel, by the number of channels.
    """

    def __init__(self, path: Path, signs: Mapping[int, np.ndarray]) -> None:
        self.samples, self.rate_hz = Spool(), 0
        self._path, self._signs = path, signs
        self._form: tuple[object, ...] = ()
        self._converter: Any = None
        self._weights = np.ones(1)
        self._covariances: dict[int, Any] = defaultdict(float)

    def add(self, frame: Any) -> None:
        import av

        form = (frame.sample_rate, frame.layout, frame.format.name)
        if form != self._form:
            if not MIN_RATE_HZ <= frame.sample_rate <= MAX_RATE_HZ:
                cause = f"a sample rate of {frame.sample_rate} Hz is outside the limits of 1 kHz to 1 MHz"
                raise DbnavError(f"{self._path}: {cause}.")
            self.flush()
            self._form, self.rate_hz = form, self.rate_hz or frame.sample_rate
            # FFmpeg's own downmix raises the level by 3 dB, so it only converts the samples.
            self._converter = av.AudioResampler("dbl", rate=self.rate_hz)
            count = frame.layout.nb_channels
            self._weights = self._signs.get(count, np.ones(count)) / count
        self._convert(frame)

    def flush(self) -> None:
        """Take the samples that the converter holds back."""
        if self._converter is not None:
            self._convert(None)

    def _convert(self, frame: Any) -> None:
        for converted in self._converter.resample(frame):
            count = len(self._weights)
            channels = converted.to_ndarray().reshape(-1, count)
            if not (np.abs(channels) <= _LOUDEST).all():
                raise DbnavError(
                    f"{self._path}: the audio holds samples that are not numbers, or far beyond full scale."
                )
            if count > 1 and len(channels):
                sums = np.ones(len(channels)) @ channels
                self._covariances[count] += channels.T @ channels - sums[:, None] * sums / len(channels)
            self.samples.extend(channels @ self._weights)

    def signs_that_add_up(self) -> dict[int, np.ndarray]:
        """For each number of channels whose mean cancelled, the signs under which they agree with the first."""
        signs = {}
        for count, covariance in self._covariances.items():
            if covariance.sum() < _CANCELLED * covariance.trace():
                strongest = np.linalg.eigh(covariance).eigenvectors[:, -1]
                signs[count] = np.where((strongest < 0) == (strongest[0] < 0), 1.0, -1.0)
        return signs
