"""The clip with each landmark's synchrony painted on the face, above a colour scale."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from dbnav.analysis.synchrony import Study
from dbnav.analysis.synchrony.trials import STAGES
from dbnav.features.clock import period_s
from dbnav.media.audio import read_audio
from dbnav.media.video import read_video
from dbnav.media.writing import write_video

COLOURS = colormaps["viridis"]
BRIGHTEST_BITS = 0.4
"""One scale for every clip, so that two can be compared by eye."""

_BACKGROUND_SHADE = 0.7
_DOT_SHARES = (0.16, 0.33)  # the radius at no synchrony and at the most, as shares of the landmarks' mean spacing
_MOTIONS = {"nonrigid": "non-rigid motion", "rigid": "rigid motion", "combined": "motion"}


def paint_clip(study: Study, path: Path, motion: str = "combined", stage: str = "raw") -> None:
    """Write the studied clip as an MP4 file, with its sound."""
    recording, points = study.recording, study.landmarks
    bits, period = study.synchrony[motion][STAGES.index(stage)], period_s(points.times)
    height, width = next(read_video(recording.video_path, recording.fps)).gray.shape
    scale = colour_scale(width, min(width, 2 * height), f"synchrony of {_MOTIONS[motion]} and voice, {stage}, in bits")

    def pictures() -> Iterator[tuple[float, np.ndarray]]:
        for frame in read_video(recording.video_path, recording.fps):
            painted = paint(frame.gray, points.values[frame.index], bits[frame.index])
            yield frame.time_s - frame.duration_s / 2, np.vstack([painted, scale])

    write_video(path, pictures(), read_audio(recording.path), 1 / period)


def paint(picture: np.ndarray, points: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """A grey picture as RGB, with a dot on each of `points` (points, 2) whose synchrony is known.

    More synchrony is larger and brighter. The picture stays grey, and is dimmed, so that no dot is the colour of skin.
    """
    painted = np.repeat((picture * _BACKGROUND_SHADE).astype(np.uint8)[:, :, None], 3, axis=2)
    seen = np.isfinite(points).all(axis=1)
    shown = np.flatnonzero(seen & np.isfinite(bits))
    if not len(shown):
        return painted
    shown = shown[bits[shown].argsort()]  # where dots overlap, the brighter is drawn later
    levels = np.minimum(bits[shown] / BRIGHTEST_BITS, 1)
    spacing = min(np.ptp(points[seen], axis=0).max(), max(picture.shape)) / np.sqrt(seen.sum())
    radii = spacing * np.interp(levels, (0, 1), _DOT_SHARES)
    reach = int(radii.max())
    square = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    pixels = np.rint(points[shown]).astype(int)[:, None] + square
    inked = (np.hypot(*square.T) <= radii[:, None]) & ((pixels >= 0) & (pixels < picture.shape[::-1])).all(axis=2)
    painted[pixels[inked, 1], pixels[inked, 0]] = COLOURS(levels, bytes=True)[np.nonzero(inked)[0], :3]
    return painted


def colour_scale(width: int, used_width: int, label: str) -> np.ndarray:
    """An RGB strip, `width` pixels wide, with a labelled colour bar in the `used_width` at its middle."""
    dpi = max(used_width, 64) / 4
    figure = Figure(figsize=(width / dpi + 0.1, 0.62), dpi=dpi)
    share = 0.84 * used_width / width
    bar = figure.colorbar(
        ScalarMappable(Normalize(0, BRIGHTEST_BITS), COLOURS),
        figure.add_axes(((1 - share) / 2, 0.7, share, 0.18)),
        orientation="horizontal",
        extend="max",
        ticks=np.linspace(0, BRIGHTEST_BITS, 5),
    )
    bar.ax.tick_params(labelsize=9, pad=1, length=2)
    bar.set_label(label, fontsize=9, labelpad=1)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:, :width, :3]
