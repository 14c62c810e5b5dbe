"""The files that make up one recording."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from dbnav.errors import DbnavError, suggestion

DEFAULT_FPS = 25.0
HIGHEST_FPS = 10_000
LARGEST_OFFSET_MS = 86_400_000
NOISE_KINDS = ("white", "pink", "babble", "recorded")


@dataclass(frozen=True)
class Noise:
    """Noise `snr_db` below the mean power of the whole recording.

    kind:    white or pink Gaussian noise, babble, or recorded noise.
    talkers: the recordings that babble is mixed from, of the same form as the one that it is added to; or the sound
             files of recorded noise.
    """

    snr_db: float
    seed: int
    kind: str = "white"
    talkers: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in NOISE_KINDS:
            raise DbnavError(f"Unknown noise '{self.kind}'. {suggestion(self.kind, NOISE_KINDS)}")
        if (self.kind in ("babble", "recorded")) != bool(self.talkers):
            raise DbnavError(
                "Babble and recorded noise need the files that they come from, and other noise takes none."
            )
        if not (math.isfinite(self.snr_db) and abs(self.snr_db) <= 200):
            raise DbnavError(f"The signal-to-noise ratio must lie between -200 and 200 dB, not {self.snr_db}.")

    @property
    def voices(self) -> tuple[Path, ...]:
        """The talkers of babble, and nothing for other noise."""
        return self.talkers if self.kind == "babble" else ()


@dataclass(frozen=True)
class Recording:
    """Where a recording's streams are. Nothing is read until a feature asks for it.

    path:      audio, a video with sound, or ready features (HTK, .npy, .npz).
    video:     a separate video, image folder, mouth crops or ready lip measures. None: the video, if any, is in `path`.
    landmarks: a file or folder of face landmarks.
    noise:     added to the audio when it is read.
    fps:       the frame rate of video that has no timestamps (images, mouth crops or landmarks).
               None: 25, unless the sound's length suggests another rate, which is an error.
    offset_ms: how late the audio is, as `dbnav sync` reports it. The video's features are moved later by this much.
    """

    path: Path
    video: Path | None = None
    landmarks: Path | None = None
    noise: Noise | None = None
    fps: float | None = None
    offset_ms: float | None = None

    def __post_init__(self) -> None:
        for name in ("path", "video", "landmarks"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, Path(value))
        if self.fps is not None and not 0 < self.fps <= HIGHEST_FPS:
            raise DbnavError(
                f"{self.video_path}: the frame rate must lie above 0 and at most {HIGHEST_FPS}, not {self.fps}."
            )
        if self.offset_ms is not None and not abs(self.offset_ms) <= LARGEST_OFFSET_MS:
            raise DbnavError(f"{self.path}: the offset must be at most a day either way, not {self.offset_ms} ms.")

    @property
    def video_path(self) -> Path:
        """The file or folder that holds the video."""
        return self.video or self.path

    def with_noise(self, snr_db: float, seed: int, kind: str = "white", talkers: Iterable[Path] = ()) -> "Recording":
        """The same recording with noise in its audio."""
        return replace(self, noise=Noise(float(snr_db), int(seed), kind, tuple(map(Path, talkers))))
