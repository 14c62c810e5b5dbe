"""Reading landmarks: tables (OpenFace's or plain), arrays, and .pts, .asf or .txt files of one frame each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dbnav.errors import DbnavError
from dbnav.media.arrays import read_array
from dbnav.media.probe import folder_files
from dbnav.support.files import read_text
from dbnav.support.tables import read_table

if TYPE_CHECKING:
    import pandas as pd

POINT_SUFFIXES = (".pts", ".asf", ".txt")  # in order of preference within a folder
MOST_POINTS = 2000
MOST_POINT_BYTES = 2**20
MOST_PIXELS = 1e6
MOST_FRAMES = 10**7

_COORDINATE = re.compile(r"([xyXY])[\s_-]?([0-9]{1,6})")
_FRAME_COLUMNS = ("frame", "timestamp", "success", "face_id")


@dataclass(frozen=True)
class LandmarkFile:
    """points: (rows, n, 2) x and y from 0, NaN where missing. The other arrays have one value a row.

    names:       the stems of per-frame files.
    numbers:     frame numbers as written, if any.
    first_frame: the number of the video's first frame, if the format fixes it.
    starts_s:    when each frame begins, if stated.
    faces:       how many faces the file holds.
    has_square_pixels: true for dbnav's own files. Other trackers count the pixels that a video stores.
    """

    points: np.ndarray
    names: tuple[str, ...] = ()
    numbers: np.ndarray | None = None
    first_frame: int | None = None
    starts_s: np.ndarray | None = None
    faces: int = 1
    has_square_pixels: bool = False

    @property
    def relative(self) -> bool:
        """Whether the points are fractions of the picture's width and height. No face is under two pixels wide."""
        return not (np.abs(self.points) > 2).any()


def read_landmarks(path: Path, face: int = 1) -> LandmarkFile:
    """Read a table, an array, a per-frame file or a folder of them. Of several faces, `face` 1 is the largest."""
    if path.is_dir():
        files = [file for file in folder_files(path) if file.name[0] != "."]
        for suffix in POINT_SUFFIXES:
            if chosen := [file for file in files if file.suffix.lower() == suffix]:
                return _read_frames(chosen)
        raise DbnavError(f"{path}: the folder holds no landmark files ({', '.join(POINT_SUFFIXES)}).")
    if path.suffix.lower() in (".npy", ".npz"):
        return _read_array(path)
    return _read_frames([path]) if path.suffix.lower() in POINT_SUFFIXES else _read_table(path, face)


def read_points(path: Path) -> np.ndarray:
    """One frame's points (n, 2).

    .pts: `n_points: n`, then `x y` lines in braces, in pixels from 1 as 300-W has them; returned from 0.
    .asf: n, then lines whose third and fourth values are x and y as fractions of the picture; returned so.
    .txt: `x y` lines, in pixels from 0.
    """
    lines, suffix = _lines(path), path.suffix.lower()
    stated = None
    if suffix == ".pts":
        text = [line for _, line in lines]
        if "{" not in text or "}" not in text:
            raise DbnavError(f"{path}: a .pts file has its points between lines '{{' and '}}'; this one lacks one.")
        stated = next((line.partition(":")[2].strip() for line in text if line.lower().startswith("n_points")), None)
        lines = lines[text.index("{") + 1 : text.index("}")]
    elif suffix == ".asf" and lines:
        stated, lines = lines[0][1], lines[1:]
        if lines and not re.match(r"\d+\s+\d+\s", lines[-1][1]):  # the name of the picture
            lines.pop()
    if stated is not None and stated.lstrip("0") != str(len(lines)):
        raise DbnavError(f"{path}: the file announces '{stated[:20]}' points but lists {len(lines)}.")
    points = np.array([_point(path, number, line) for number, line in lines]).reshape(-1, 2)
    return _checked(path, points - 1 if suffix == ".pts" else points)


def _lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither empty nor comments."""
    text = read_text(path, MOST_POINT_BYTES, "one frame's points; a table must be named .csv")
    lines = enumerate((line.partition("#")[0].strip() for line in text.splitlines()), 1)
    return [(number, line) for number, line in lines if line]


def _point(path: Path, number: int, line: str) -> tuple[float, float]:
    cells = line.split()
    try:
        x, y = (float(cell.replace(",", ".")) for cell in (cells[2:4] if path.suffix.lower() == ".asf" else cells))
    except ValueError:
        raise DbnavError(f"{path}:{number}: expected a point's x and y, apart by a space, not {line[:60]!r}.") from None
    return x, y


def _checked(path: Path, points: np.ndarray) -> np.ndarray:
    if not 2 <= points.shape[-2] <= MOST_POINTS:
        raise DbnavError(f"{path}: a face needs 2 to {MOST_POINTS} points, and the file has {points.shape[-2]}.")
    if (wild := np.abs(points) > MOST_PIXELS).any():
        *row, point, _ = np.argwhere(wild)[0]
        place = f"point {point} of row {row[0]}" if row else f"point {point}"
        raise DbnavError(f"{path}: the coordinate {points[wild][0]:g} of {place} (from 0) lies outside any picture.")
    return points


def _read_frames(files: Sequence[Path]) -> LandmarkFile:
    frames = [read_points(file) for file in files]
    for file, points in zip(files, frames, strict=True):
        if len(points) != len(frames[0]):
            raise DbnavError(f"{file}: {len(points)} points, where {files[0].name} has {len(frames[0])}.")
    digits = [re.findall(r"[0-9]+", file.stem) for file in files]
    numbers = np.array([float(runs[-1]) for runs in digits]) if all(digits) else None
    return LandmarkFile(np.array(frames), tuple(file.stem for file in files), numbers)


def _read_array(path: Path) -> LandmarkFile:
    points, times = read_array(path)
    if points.ndim != 3 or points.shape[2] != 2:
        raise DbnavError(f"{path}: landmarks must have the shape (frames, points, 2), not {points.shape}.")
    starts_s = None if times is None or len(times) < 2 else times - (times[-1] - times[0]) / (len(times) - 1) / 2
    return LandmarkFile(
        _checked(path, points.astype(np.float64)), starts_s=starts_s, has_square_pixels=times is not None
    )


def _read_table(path: Path, face: int) -> LandmarkFile:
    table = read_table(
        path,
        optional=(*_FRAME_COLUMNS, "x_0", "y_0", "x_1", "y_1"),
        numeric=lambda name: name in _FRAME_COLUMNS or bool(_COORDINATE.fullmatch(name)),
        keep_empty_rows=True,
    )
    if "frame" not in table and {"face", "confidence"} <= set(table):  # OpenFace on one picture: a row is a face
        table["face_id"] = table["face"].factorize()[0]
    is_openface = {"success", "timestamp"} <= set(table)
    if is_openface and "frame" in table and len(table) > 1 and not (table["timestamp"] > 0).any():
        table = table.drop(columns="timestamp")  # OpenFace on a folder of pictures gives them all the time 0
    points = _checked(path, np.stack([table[names].to_numpy() for names in _coordinate_columns(path, table)], axis=-1))
    # Trackers mark a lost face by `success`, or by putting every point in one place, such as 0 or -1.
    points[(points == points[:, :1]).all(axis=(1, 2))] = np.nan
    if "success" in table:
        points[table["success"].to_numpy() == 0] = np.nan
    # Where rows say which frame they are, an empty row is only a gap in the layout.
    placed = [name for name in ("frame", "timestamp") if name in table]
    keep = table[placed].notna().all(axis=1).to_numpy() | np.isfinite(points).any(axis=(1, 2))
    faces = _faces_by_size(table, points)
    if face > len(faces) > 0:
        raise DbnavError(f"{path}: face={face} was asked for, but the table has only {len(faces)}.")
    if faces:
        keep &= table["face_id"].to_numpy() == faces[face - 1]
    table = table[keep]
    for name in placed:
        if len(bad := table.index[~np.isfinite(table[name]) | table[name].duplicated()]):
            raise DbnavError(f"{path}:{bad[0]}: the row's {name} is missing, or repeats an earlier row's.")
    numbers, starts_s = (table[name].to_numpy() if name in table else None for name in ("frame", "timestamp"))
    return LandmarkFile(points[keep], (), numbers, 1 if is_openface else None, starts_s, max(1, len(faces)))


def _coordinate_columns(path: Path, table: "pd.DataFrame") -> tuple[list[str], list[str]]:
    """The names of the x columns and of the y columns, in the points' order."""
    if "success" in table and "Z_2" in table and "x_2" not in table:
        raise DbnavError(f"{path}: the table has only OpenFace's 3-D points; run OpenFace with -2Dfp.")
    # OpenFace has pixels in x_0 and millimetres in X_0. The letter case without a z is sorted last, and wins.
    matches = filter(None, map(_COORDINATE.fullmatch, sorted(table.columns, reverse="z_2" in table)))
    columns = {(match[1].lower(), int(match[2])): match[0] for match in matches}
    if not columns:
        raise DbnavError(f"{path}: the table has no landmark columns; name them x_0, y_0, x_1, y_1 and so on.")
    numbers = range(min(1, *(number for _, number in columns)), max(number for _, number in columns) + 1)
    for number in numbers:
        for axis in "xy":
            if (axis, number) not in columns:
                raise DbnavError(f"{path}: the table has no column {axis}_{number}.")
    return [columns["x", number] for number in numbers], [columns["y", number] for number in numbers]


def _faces_by_size(table: "pd.DataFrame", points: np.ndarray) -> list[float]:
    """The ids of the faces that were tracked, largest first."""
    if "face_id" not in table:
        return []
    sizes = table[["face_id"]].assign(size=points.var(axis=1).sum(axis=1)).groupby("face_id")["size"].median()
    return list(sizes.dropna().sort_values(ascending=False).index)
