"""Ready features and mouth crops in NumPy and MATLAB files."""

from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.media.matlab import read_matrices
from dbnav.support.archives import array_names, read_arrays, write_arrays


def read_array(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The values (frames, ...) in a .npy, .npz or .mat file, and their times in seconds if it has any.

    A .npz holds `values`, and optionally `times` and the `frame_shape` that each row was flattened from.
    A .mat holds mouth crops as AVLetters does: `vid` (pixels, frames) in column order, `siz` (height, width, frames).
    """
    if path.suffix.lower() == ".mat":
        arrays = {"values": _read_mat(path)}
    else:
        arrays = read_arrays(path, ("values", "times", "frame_shape").__contains__)
    if "values" not in arrays:
        raise DbnavError(f"{path}: no array is named 'values'; the file has {sorted(array_names(path))[:12]}.")
    values, times = arrays["values"], arrays.get("times")
    if values.dtype.kind not in "biuf" or values.ndim == 0 or values.size == 0:
        raise DbnavError(f"{path}: expected numbers with one row a frame, not {values.dtype} of shape {values.shape}.")
    if "frame_shape" in arrays:
        try:
            values = values.reshape(len(values), *arrays["frame_shape"][:64])
        except (ValueError, TypeError, IndexError):
            raise DbnavError(f"{path}: 'frame_shape' does not fit 'values', of shape {values.shape}.") from None
    if np.isinf(values).any():
        raise DbnavError(f"{path}: frame {np.argwhere(np.isinf(values))[0, 0]} is infinite; a missing value is NaN.")
    if times is not None:
        times = times.ravel()
        if times.dtype.kind not in "iuf" or len(times) != len(values):
            raise DbnavError(f"{path}: 'times' must hold one number for each of the {len(values)} rows of 'values'.")
        times = times.astype(np.float64)
        if not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
            raise DbnavError(f"{path}: 'times' must rise from each frame to the next.")
    return values, times


def write_array(path: Path, values: np.ndarray, times: np.ndarray) -> None:
    """Write a .npz that `read_array` reads back: `values` (frames, dim), `times`, and any `frame_shape`."""
    arrays = {"values": values.reshape(len(values), -1), "times": times}
    if values.ndim > 2:
        arrays["frame_shape"] = np.array(values.shape[1:])
    write_arrays(path, arrays)


def holds_crops(path: Path) -> bool:
    """Whether each frame of the file is a picture: more than 3 pixels each way, so not a list of points."""
    if path.suffix.lower() == ".mat":
        return True
    shape = read_array(path)[0].shape
    return len(shape) >= 3 and min(shape[1:3]) > 3


def _read_mat(path: Path) -> np.ndarray:
    found = read_matrices(path, ("vid", "siz"))
    try:
        height, width = map(int, found["siz"].ravel()[:2].tolist())
        return found["vid"].T.reshape(-1, width, height).transpose(0, 2, 1)
    except (KeyError, ValueError, OverflowError):
        raise DbnavError(
            f"{path}: mouth crops in a MATLAB file need 'vid' (pixels, frames) and its 'siz' (height, width)."
        ) from None
