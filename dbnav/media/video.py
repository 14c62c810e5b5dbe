"""Video frames, streamed one at a time from a file or a folder of images."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.media.container import decode, is_still, open_media, track
from dbnav.media.recording import DEFAULT_FPS

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}

Matrix = tuple[int, int, int, int]
"""a, b, c and d of FFmpeg's display matrix, which shows the stored point (x, y) at (ax + cy, bx + dy)."""
_UPRIGHT = (1, 0, 0, 1)
_LARGEST_STRETCH = 4  # a pixel aspect beyond this is a mistake in the file


class Display(NamedTuple):
    """How a stored picture is shown. Sizes are (width, height), before it is turned by `matrix`.

    size:   the picture's, with square pixels.
    window: that of the clip's first picture. A picture of another shape lies in its middle, between black bars.
    """

    size: tuple[int, int]
    window: tuple[int, int]
    matrix: Matrix

    @property
    def is_sideways(self) -> bool:
        return abs(self.matrix[1]) > abs(self.matrix[0])


class VideoFrame:
    """One picture as a player shows it. Its pixels are converted when first asked for, so a skipped frame costs little.

    index:      its number in the clip, from 0.
    time_s:     the middle of the time for which it is shown, on the file's clock.
    duration_s: the length of that time.
    """

    def __init__(self, index: int, start_s: float, duration_s: float, decoded: Any, display: Display) -> None:
        self.index = index
        self.time_s = start_s + duration_s / 2
        self.duration_s = duration_s
        self._decoded, self._display = decoded, display
        self._pixels: dict[str, np.ndarray] = {}

    @property
    def stretch(self) -> tuple[float, float]:
        """How many times as wide and as high the picture is shown as it is stored."""
        width, height = self._display.size
        across, down = width / self._decoded.width, height / self._decoded.height
        return (down, across) if self._display.is_sideways else (across, down)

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
            size, window, (a, b, c, d) = self._display
            pixels = self._decoded.to_ndarray(format=form, width=size[0], height=size[1])
            if size != window:
                left, top = (window[0] - size[0]) // 2, (window[1] - size[1]) // 2
                framed = np.zeros((window[1], window[0], *pixels.shape[2:]), np.uint8)
                framed[top : top + size[1], left : left + size[0]] = pixels
                pixels = framed
            pixels, across, down = (pixels.swapaxes(0, 1), c, b) if self._display.is_sideways else (pixels, a, d)
            pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
            self._pixels[form] = np.ascontiguousarray(pixels)
            self._pixels[form].flags.writeable = False
        return self._pixels[form]


def read_video(
    path: Path, fps: float | None = None, note: Callable[[str], None] = lambda text: None
) -> Iterator[VideoFrame]:
    """The frames of a video file, or of a folder of images taken at `fps`, in order. `note` is told of any damage."""
    return _read_folder(path, fps or DEFAULT_FPS) if path.is_dir() else _read_file(path, note)


def image_files(folder: Path) -> list[Path]:
    """A folder's images in natural order: 2.png comes before 10.png."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
    return sorted(files, key=lambda file: (re.sub(r"\d+", lambda run: run[0].zfill(24), file.stem.lower()), file.name))


def _read_file(path: Path, note: Callable[[str], None]) -> Iterator[VideoFrame]:
    """A picture lasts until the next one starts, so each is held back until that one is decoded."""
    with open_media(path) as container:
        if (stream := track(container, "video")) is None:
            raise DbnavError(f"{path}: the file has no video track.")
        period_s = 1 / float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS)
        pictures = _displayed(container, stream, decode(container, stream, path, note))
        if (first := next(pictures, None)) is None:
            raise DbnavError(f"{path}: the video track is empty.")
        stamp_s, decoded, display = first
        index, start_s, duration_s = 0, stamp_s or 0.0, period_s
        for stamp_s, later, later_display in pictures:
            duration_s = stamp_s - start_s if stamp_s is not None and stamp_s > start_s else period_s
            yield VideoFrame(index, start_s, duration_s, decoded, display)
            index, start_s, decoded, display = index + 1, start_s + duration_s, later, later_display
        yield VideoFrame(index, start_s, min(duration_s, period_s), decoded, display)


def _displayed(
    container: Any, stream: Any, pictures: Iterator[tuple[float | None, Any]]
) -> Iterator[tuple[float | None, Any, Display]]:
    """The pictures with their timestamps, and how each is shown."""
    codec = stream.codec_context
    # The container's pixel aspect overrules the codec's, which can change from picture to picture.
    overruling = stream.sample_aspect_ratio if stream.sample_aspect_ratio != codec.sample_aspect_ratio else None
    if is_still(container):
        overruling = 1
    first = None
    for stamp_s, decoded in pictures:
        aspect = float(overruling or codec.sample_aspect_ratio or 1)
        if abs(aspect - 1) < 0.01 or not 1 / _LARGEST_STRETCH <= aspect <= _LARGEST_STRETCH:
            aspect = 1
        width, height = max(1, round(decoded.width * aspect)), decoded.height
        first = first or Display((width, height), (width, height), _display_matrix(decoded))
        zoom = min(first.window[0] / width, first.window[1] / height)
        yield stamp_s, decoded, first._replace(size=(max(1, round(width * zoom)), max(1, round(height * zoom))))


def _read_folder(folder: Path, fps: float) -> Iterator[VideoFrame]:
    if not (files := image_files(folder)):
        raise DbnavError(f"{folder}: the folder holds no images.")
    for index, file in enumerate(files):
        frame = next(read_video(file))
        frame.index, frame.time_s, frame.duration_s = index, (index + 0.5) / fps, 1 / fps
        yield frame


def _display_matrix(decoded: Any) -> Matrix:
    """PyAV's `rotation` leaves out mirroring, and takes a mirror image for a half turn."""
    from av.sidedata.sidedata import SideDataContainer

    # `decoded.side_data` would tie the picture in a cycle, which keeps it in memory until the collector runs.
    if (matrix := SideDataContainer(decoded).get("DISPLAYMATRIX")) is None:  # type: ignore[call-arg]
        return _UPRIGHT
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return a, b, c, d
