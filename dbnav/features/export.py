"""Writing a feature for other programs."""

import os
from pathlib import Path

from dbnav.errors import DbnavError
from dbnav.features.clock import period_s
from dbnav.features.feature import Feature
from dbnav.media import htk
from dbnav.media.arrays import write_array


def check_output(path: Path) -> None:
    """Refuse a name that is neither NumPy's nor HTK's."""
    if path.suffix.lower() not in (".npz", ".htk"):
        raise DbnavError(f"{path}: the output's name must end in .npz or .htk.")


def save(feature: Feature, path: str | os.PathLike[str]) -> None:
    """Write a .npz with `values` (frames, dim) and `times`, or a .htk file of kind USER."""
    check_output(path := Path(path))
    if path.suffix.lower() == ".npz":
        write_array(path, feature.values, feature.times)
        return
    times, values = feature.times, feature.matrix
    steps_s = times[1:] - times[:-1]
    if not len(steps_s) or abs(steps_s / period_s(times) - 1).max() > 0.25 or values.shape[1] > 8191:
        raise DbnavError(f"{path}: HTK holds only evenly spaced frames of at most 8191 values; write a .npz.")
    htk.write_htk(path, htk.HtkFile(values, float(steps_s.mean()), htk.USER))
