"""What a file holds, found without decoding it."""

import os
import re
import stat
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from dbnav.errors import DbnavError
from dbnav.media import htk
from dbnav.media.arrays import holds_crops
from dbnav.media.container import is_still, open_media, track
from dbnav.media.video import image_files

Stamp = tuple[object, ...]
_NO_RECORDING = re.compile(r"gif|apng|ico|tty|bin|xbin|adf|idf|hls|dash|concat")
"""FFmpeg's names for drawings, for text that it can draw, and for lists of other files."""


@dataclass(frozen=True)
class Contents:
    """`rate_hz` is the audio track's sample rate, or None. `is_recording` is true for a file of sound or film."""

    kind: Literal["media", "images", "htk", "array", "crops"]
    rate_hz: int | None = None
    has_video: bool = False
    is_recording: bool = False


def probe(path: Path) -> Contents:
    """What `path` holds. The answer is remembered until the file changes."""
    return _probe(path, stamp(path))


def stamp(path: Path) -> Stamp:
    """A cheap value that names a file or folder and changes when its content does."""
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return (str(path), hash(tuple(stamp(file) for file in folder_files(path))))
    except OSError as error:
        raise DbnavError(f"{path}: cannot read: {error.strerror}.") from error
    if not stat.S_ISREG(status.st_mode):
        raise DbnavError(f"{path}: cannot read: this is not an ordinary file.")
    return (str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def folder_files(folder: Path) -> list[Path]:
    """The files directly in a folder, sorted by name."""
    return sorted(Path(entry) for entry in os.scandir(folder) if entry.is_file())


@lru_cache(maxsize=1 << 16)
def _probe(path: Path, _: Stamp) -> Contents:
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            return Contents("images", has_video=bool(image_files(path)))
        if path.stat().st_size == 0:
            raise DbnavError(f"{path}: the file is empty.")
        if suffix in (".npy", ".npz", ".mat"):
            return Contents("crops" if holds_crops(path) else "array")
        if htk.read_kind(path) is not None or suffix in htk.SUFFIXES:
            return Contents("htk")
    except OSError as error:
        raise DbnavError(f"{path}: cannot read: {error.strerror}.") from error
    with open_media(path) as container:
        audio = track(container, "audio")
        rate_hz = audio and audio.codec_context.sample_rate
        has_video = track(container, "video") is not None
        is_other = is_still(container) or _NO_RECORDING.fullmatch(container.format.name)
        is_recording = bool(rate_hz or has_video) and not is_other
        return Contents("media", rate_hz or None, has_video, is_recording)
