"""Video frames, streamed one at a time from a file or a folder of images."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dbnav.errors import DbnavError
from dbnav.media.container import decode, open_media, track
from dbnav.media.recording import DEFAULT_FPS

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}

Matrix = tuple[int, int, int, int]
"""a, b, c and d of FFmpeg's display matrix, which shows the stored point (x, y) at (ax + cy, bx + dy)."""
_UPRIGHT = (1, 0, 0, 1)


class VideoFrame:
    """One upright picture. Its pixels are converted when first asked for, so a skipped frame costs little.

    index:  its number in the clip, from 0.
    time_s: its start plus half the clip's mean frame period, on the file's clock.
    """

    def __init__(self, index: int, time_s: float, decoded: Any, matrix: Matrix = _UPRIGHT) -> None:
        self.index = index
        self.time_s = time_s
        self._decoded, self._matrix = decoded, matrix
        self._pixels: dict[str, np.ndarray] = {}

    @property
    def rgb(self) -> np.ndarray:
        """(height, width, 3) uint8, read-only."""
        return self._converted("rgb24")

    @property
    def gray(self) -> np.ndarray:
        """(height, width) uint8 luma from 0 to 255, read-only."""
        return self._converted("gray")

    def _converted(self, form: str) -> np.ndarray:
        if form not in self._pixels:
            pixels, (a, b, c, d) = self._decoded.to_ndarray(format=form), self._matrix
            pixels, across, down = (pixels.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (pixels, a, d)
            pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
            self._pixels[form] = np.ascontiguousarray(pixels)
            self._pixels[form].flags.writeable = False
        return self._pixels[form]


def read_video(path: Path, fps: float | None = None) -> Iterator[VideoFrame]:
    """The frames of a video file, or of a folder of images taken at `fps`, in order of time."""
    return _read_folder(path, fps or DEFAULT_FPS) if path.is_dir() else _read_file(path)


def image_files(folder: Path) -> list[Path]:
    """A folder's images in natural order: 2.png comes before 10.png."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
    return sorted(files, key=lambda file: (re.sub(r"\d+", lambda run: run[0].zfill(24), file.stem.lower()), file.name))


def _read_file(path: Path) -> Iterator[VideoFrame]:
    count = 0
    with open_media(path) as container:
        if (stream := track(container, "video")) is None:
            raise DbnavError(f"{path}: the file has no video track.")
        period_s = 1 / float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS)
        previous_s = -np.inf
        for start_s, decoded in decode(container, stream, path):
            if start_s is None or start_s <= previous_s:
                start_s = previous_s + period_s if count else 0.0
            if not count:
                matrix = _display_matrix(decoded)
            yield VideoFrame(count, start_s + period_s / 2, decoded, matrix)
            previous_s = start_s
            count += 1
    if not count:
        raise DbnavError(f"{path}: the video track is empty.")


def _read_folder(folder: Path, fps: float) -> Iterator[VideoFrame]:
    if not (files := image_files(folder)):
        raise DbnavError(f"{folder}: the folder holds no images.")
    for index, file in enumerate(files):
        frame = next(_read_file(file))
        frame.index, frame.time_s = index, (index + 0.5) / fps
        yield frame


def _display_matrix(decoded: Any) -> Matrix:
    """PyAV's `rotation` leaves out mirroring, and takes a mirror image for a half turn."""
    from av.sidedata.sidedata import SideDataContainer

    # `decoded.side_data` would tie the picture in a cycle, which keeps it in memory until the collector runs.
    if (matrix := SideDataContainer(decoded).get("DISPLAYMATRIX")) is None:  # type: ignore[call-arg]
        return _UPRIGHT
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    return a, b, c, d
