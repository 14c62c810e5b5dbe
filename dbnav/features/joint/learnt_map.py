"""The synchrony map: linear weights that turn a face's changes and a sound's into signals that move together."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.joint.measures import SCALES_S, SHAPE_MEASURES, SOUND_MEASURES, Changes
from dbnav.features.joint.mouth_picture import PICTURE_MEASURES
from dbnav.support.archives import read_arrays, write_arrays

SHIPPED = Path(__file__).with_suffix(".npz")
"""Learnt by `dbnav learn-sync`; docs/synchrony.md credits the clips. Saved models depend on it, so it never changes."""

FORMAT = 1
FALSE_ALARMS = 0.003
"""The share of wrong sound tracks that a map's threshold is set to let through."""

LOWEST_PICTURE_THRESHOLD = 3.6
"""Pictures show which words are said, so another take with some of the same words agrees more than other wrong sound.

With this threshold, 2% of such takes pass. It was chosen on the tuning half of GRID, whose sentences have one form.
"""

COMPONENTS = 8
SCALE_SHARES = np.array([0.4, 0.4, 0.2])
FACE_MEASURES = {"shape": SHAPE_MEASURES, "picture": SHAPE_MEASURES + PICTURE_MEASURES}
"""A map has one set of weights for landmarks alone, and one for landmarks with the mouth's picture."""


@dataclass(frozen=True, eq=False)
class Signal:
    """A face or a sound as the map sees it. `values` is (steps, dim), with a mean squared length of 1, or all 0.

    `presence` and `start_s` are those of its `Changes`.
    """

    values: np.ndarray
    presence: np.ndarray
    start_s: float


@dataclass(frozen=True, eq=False)
class Weights:
    """Pairs of directions that correlate. Each array is (scales, measures, 2, COMPONENTS)."""

    face: np.ndarray
    sound: np.ndarray


@dataclass(frozen=True, eq=False)
class SynchronyMap:
    """`weights` has the keys of `FACE_MEASURES`. `threshold` is the z-score that few wrong sound tracks passed."""

    weights: dict[str, Weights]
    threshold: float

    def signals(self, face: Changes, sound: Changes) -> tuple[Signal, Signal]:
        """The face's signal and the sound's. Their product is large where the two go together."""
        weights = self.weights["picture" if face.has_pictures else "shape"]
        return project(face, weights.face), project(sound, weights.sound)

    def threshold_for(self, face: Changes) -> float:
        """The evidence that an offset needs, if this is the only face."""
        return max(self.threshold, LOWEST_PICTURE_THRESHOLD) if face.has_pictures else self.threshold

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .npz file of plain arrays."""
        arrays = {"format": np.array(FORMAT), "threshold": np.array(self.threshold)}
        for name, weights in self.weights.items():
            arrays[f"{name}.face"] = weights.face.astype(np.float32)
            arrays[f"{name}.sound"] = weights.sound.astype(np.float32)
        write_arrays(path, arrays)


def load_map(path: str | os.PathLike[str] | None = None) -> SynchronyMap:
    """The map in a file that `dbnav learn-sync` wrote; by default the one that comes with dbnav."""
    return _shipped() if path is None else _read(Path(path))


def project(changes: Changes, weights: np.ndarray) -> Signal:
    """Apply one side's weights. The measures that they have no place for are left out."""
    scales = []
    for scale, share in enumerate(SCALE_SHARES):
        inputs = changes.values[:, scale, : weights.shape[1]]
        outputs = inputs.reshape(len(inputs), -1) @ weights[scale].reshape(-1, COMPONENTS).astype(np.float32)
        energy = np.square(outputs).sum(dtype=float) / max(1.0, changes.presence.sum())
        scales.append(outputs * np.sqrt(share / energy) if energy else outputs)
    return Signal(np.hstack(scales).astype(np.float32), changes.presence, changes.start_s)


@cache
def _shipped() -> SynchronyMap:
    return _read(SHIPPED)


def _read(path: Path) -> SynchronyMap:
    shapes: dict[str, tuple[int, ...]] = {"format": (), "threshold": ()}
    for name, count in FACE_MEASURES.items():
        shapes[f"{name}.face"] = (len(SCALES_S), count, 2, COMPONENTS)
        shapes[f"{name}.sound"] = (len(SCALES_S), SOUND_MEASURES, 2, COMPONENTS)
    arrays = read_arrays(path, shapes.__contains__)
    for name, shape in shapes.items():
        array = arrays.get(name)
        if array is None or array.shape != shape or array.dtype.kind not in "if" or not (np.abs(array) < 1e6).all():
            raise DbnavError(
                f"{path}: this is not a synchrony map as `dbnav learn-sync` writes it: '{name}' is missing or damaged."
            )
        if name == "format" and array != FORMAT:
            raise DbnavError(f"{path}: the map is of format {array}, and this dbnav reads format {FORMAT}; upgrade it.")
    weights = {name: Weights(arrays[f"{name}.face"], arrays[f"{name}.sound"]) for name in FACE_MEASURES}
    return SynchronyMap(weights, float(arrays["threshold"]))
