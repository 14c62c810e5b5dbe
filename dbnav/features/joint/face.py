"""The parts of the face that synchrony is measured on."""

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.plugin import Clip
from dbnav.features.visual.geometry import from_pairs
from dbnav.features.visual.layouts import LAYOUTS, fullest_frames, landmark_source, point_count
from dbnav.media.spool import columns, rows

REGIONS = ("brows", "eyes", "nose", "cheeks", "lips", "jaw")

# The inner edges of the upper and lower lip, the base of the nose, and the chin. IMM's layout has no inner edges.
_MIDLINE = {68: (62, 66, 33, 8), 73: (49, 54, 39, 67), 468: (13, 14, 2, 152), 478: (13, 14, 2, 152)}


def mouth_distances(clip: Clip, points: np.ndarray) -> np.ndarray:
    """(frames, 4) in eye distances: the gap between the lips, the mouth's height and width, and nose to chin."""
    return lip_and_jaw_distances(clip, points)[:, :4]


def lip_and_jaw_distances(clip: Clip, points: np.ndarray) -> np.ndarray:
    """(frames, 9) in eye distances: those of `mouth_distances`, and five more that every known layout has.

    They are nose to upper lip, each lip's thickness, nose to the line of the corners, and lower lip to chin.
    """
    count = _known_count(clip, points)
    wanted = [*LAYOUTS[count]["eyes"], *LAYOUTS[count]["lips"], *_MIDLINE[count]]
    eye, other_eye, corner, top, other_corner, bottom, upper, lower, nose, chin = from_pairs(columns(points, wanted)).T
    spans = [eye - other_eye, upper - lower, top - bottom, corner - other_corner, nose - chin]
    spans += [nose - top, top - upper, lower - bottom, nose - (corner + other_corner) / 2, bottom - chin]
    lengths = np.abs(np.column_stack(spans))
    return lengths[:, 1:] / np.where(lengths[:, :1] > 0, lengths[:, :1], np.nan)


@np.errstate(divide="ignore", invalid="ignore")  # a point that cannot be placed counts as a cheek
def regions(clip: Clip, points: np.ndarray) -> np.ndarray:
    """(points,) each landmark's index in REGIONS, from its usual place relative to the eyes, nose and lips."""
    count = _known_count(clip, points)
    best = fullest_frames(points)
    shapes = from_pairs(rows(points, best[:: len(best) // 100 + 1]))
    left, right = shapes[:, LAYOUTS[count]["eyes"]].T[:, :, None]
    level = (shapes - (left + right) / 2) / (right - left)
    x, y = np.median(level.real, axis=0), np.median(level.imag, axis=0)
    corner, top, other_corner, bottom = LAYOUTS[count]["lips"]
    y *= np.sign(y[bottom])  # downwards, whichever eye comes first
    nose = _MIDLINE[count][2]
    across = (x - (x[corner] + x[other_corner]) / 2) / (abs(x[corner] - x[other_corner]) / 2 + 0.06)
    down = (y - (y[top] + y[bottom]) / 2) / ((y[bottom] - y[top]) / 2 + 0.04)
    rules = {
        "lips": (across**4 + down**4 <= 1) | np.isin(np.arange(count), LAYOUTS[count]["lips"]),
        "jaw": y > (y[top] + y[bottom]) / 2,
        "brows": y < -0.12,
        "nose": (np.abs(x - x[nose] * y / y[nose]) < 0.12 + 0.13 * y / y[nose]) & (y < y[nose] + 0.03),
        "eyes": (y < 0.12) & (np.abs(x) < 0.6),
    }
    return np.select(list(rules.values()), [REGIONS.index(name) for name in rules], REGIONS.index("cheeks"))


def mean_of_present(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(frames, groups): the mean of `values` (frames, points) in each group; `members` is (points, groups) of bool."""
    present, weights = ~np.isnan(values), members.astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.where(present, values, 0) @ weights / (present @ weights)


def _known_count(clip: Clip, points: np.ndarray) -> int:
    if (count := point_count(clip, points[0])) not in _MIDLINE:
        raise DbnavError(
            f"{landmark_source(clip)}: synchrony needs landmarks in a known layout "
            f"({', '.join(map(str, _MIDLINE))} points), and these have {count}."
        )
    return count
