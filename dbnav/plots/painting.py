"""The clip with each landmark's synchrony painted on the face."""

from pathlib import Path

import numpy as np

from dbnav.analysis.synchrony import Study
from dbnav.analysis.synchrony.trials import STAGES
from dbnav.features.clock import period_s
from dbnav.media.audio import read_audio
from dbnav.media.video import read_video
from dbnav.media.writing import write_video

DARK, BRIGHT = np.array([105, 40, 0]), np.array([255, 160, 0])
BRIGHTEST_BITS = 0.4
"""One scale for every clip, so that two can be compared by eye."""

_DOT_SHARE = 0.3  # of the mean spacing of the landmarks


def paint_clip(study: Study, path: Path, motion: str = "combined", stage: str = "raw") -> None:
    """Write the studied clip as an MP4 file, with its sound."""
    recording, points = study.recording, study.landmarks
    bits, period = study.synchrony[motion][STAGES.index(stage)], period_s(points.times)
    pictures = (
        (frame.time_s - frame.duration_s / 2, paint(frame.rgb, points.values[frame.index], bits[frame.index]))
        for frame in read_video(recording.video_path, recording.fps)
    )
    write_video(path, pictures, read_audio(recording.path), 1 / period)


def paint(picture: np.ndarray, points: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """A copy of the RGB picture with a dot on each of `points` (points, 2) that has any synchrony."""
    painted, seen = picture.copy(), np.isfinite(points).all(axis=1)
    shown = np.flatnonzero(seen & (bits > 0))
    if not len(shown):
        return painted
    shown = shown[bits[shown].argsort()]  # where dots overlap, the brighter is drawn later
    spacing = min(np.ptp(points[seen], axis=0).max(), max(picture.shape)) / np.sqrt(seen.sum())
    radius = max(1.0, _DOT_SHARE * spacing)
    square = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1].reshape(2, -1).T
    pixels = np.rint(points[shown]).astype(int)[:, None] + square[np.hypot(*square.T) <= radius]
    colours = np.rint(DARK + np.minimum(bits[shown] / BRIGHTEST_BITS, 1)[:, None] * (BRIGHT - DARK))
    inside = ((pixels >= 0) & (pixels < picture.shape[1::-1])).all(axis=2)
    painted[pixels[inside, 1], pixels[inside, 0]] = colours[np.nonzero(inside)[0]]
    return painted
