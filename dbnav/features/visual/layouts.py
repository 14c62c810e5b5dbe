"""Which landmarks are the eyes, the lips and the rigid parts of the face."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.plugin import Clip
from dbnav.media.spool import blocks

Part = Literal["eyes", "lips", "rigid"]

_MESH = {"eyes": (33, 263), "lips": (61, 0, 291, 17), "rigid": (33, 133, 362, 263, 2, 127, 356)}
LAYOUTS: dict[int, dict[str, tuple[int, ...]]] = {
    68: {"eyes": (36, 45), "lips": (48, 51, 54, 57), "rigid": (36, 39, 42, 45, 33, 0, 16)},  # 300-W, OpenFace, dlib
    73: {"eyes": (16, 24), "lips": (46, 49, 52, 54), "rigid": (16, 20, 28, 24, 39, 62, 72)},  # IMM frontal faces
    468: _MESH,
    478: _MESH,  # the mesh with irises
}


class _Meaning(NamedTuple):
    words: str
    fewest: int
    most: float


_MEANINGS = {
    "eyes": _Meaning("the two outer eye corners", 2, 2),
    "lips": _Meaning(
        "one mouth corner, the top of the upper lip, the other corner and the bottom of the lower lip", 4, 4
    ),
    "rigid": _Meaning("two or more points that speech does not move", 2, np.inf),
}


def part_indices(clip: Clip, frame: np.ndarray, part: Part, named: tuple[int, ...] | None) -> list[int]:
    """The points of a part of the face: those that the user `named`, else those of the layout with so many points.

    `frame` is one frame of the landmarks, (points, 2).
    """
    source, meaning = landmark_source(clip), _MEANINGS[part]
    count = point_count(clip, frame)
    if named is None:
        if count not in LAYOUTS:
            raise DbnavError(
                f"{source}: no known layout has {count} points, so set {part}=[...] to {meaning.words} (from 0)."
            )
        return list(LAYOUTS[count][part])
    if not meaning.fewest <= len(set(named)) == len(named) <= meaning.most:
        raise DbnavError(f"'{part}' must list {meaning.words}, each once, not {list(named)}.")
    if outside := [index for index in named if not 0 <= index < count]:
        raise DbnavError(f"{source}: '{part}' names point {outside[0]}, but the points are 0 to {count - 1}.")
    return list(named)


def landmark_source(clip: Clip) -> Path:
    """The file that the landmarks come from, for messages."""
    return clip.recording.landmarks or clip.recording.video_path


def fullest_frames(points: np.ndarray) -> np.ndarray:
    """The indices of the frames of `points` (frames, points, 2) in which the fewest are missing."""
    present = np.concatenate([np.isfinite(block).sum(axis=(1, 2)) for block in blocks(points)])
    return np.flatnonzero(present == present.max())


def point_count(clip: Clip, frame: np.ndarray) -> int:
    """The number of points in one frame of a plug-in's input, which must be landmarks."""
    if frame.ndim != 2 or frame.shape[1] != 2:
        raise DbnavError(
            f"{clip.recording.video_path}: a face feature needs landmarks as its input: put landmarks, asm or "
            "aam(output=landmarks) directly before it."
        )
    return len(frame)
