"""How each landmark moves: with the head (rigid), within the face (non-rigid), or both."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dbnav.features.plugin import Clip, Feature, Plugin
from dbnav.features.visual.geometry import Similarity, from_pairs, to_pairs
from dbnav.features.visual.layouts import fullest_frames, part_indices
from dbnav.media.spool import Spool, blocks

Kind = Literal["combined", "rigid", "nonrigid"]


@dataclass(frozen=True)
class Motion(Plugin):
    """Each landmark's horizontal and vertical displacement since the frame before, (points, 2), in eye distances.

    kind:        rigid is the head's motion, nonrigid what is left without it, combined the two as filmed.
    signed:      keep the direction (right and down are positive), where the default is the magnitude along each axis.
    eyes, rigid: the points to use, for landmarks of an unknown layout.

    The first frame is missing, as is the first after a missing one. The unit is the eye distance in the first frame.
    """

    inputs = ("landmarks",)
    keep = "memory"
    per_frame = True
    kind: Kind = "combined"
    signed: bool = False
    eyes: tuple[int, ...] | None = None
    rigid: tuple[int, ...] | None = None

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        points = inputs[0].values
        eyes = part_indices(clip, points[0], "eyes", self.eyes)
        anchors = eyes if self.kind == "combined" else part_indices(clip, points[0], "rigid", self.rigid)
        reference = from_pairs(points[fullest_frames(points)[0]])
        previous, values = np.full_like(reference, np.nan), Spool()
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            eye_distance = np.abs(reference[eyes[1]] - reference[eyes[0]])
            for block in blocks(points):
                shapes = np.array([previous, *positions(from_pairs(block), reference, anchors, self.kind)])
                steps, previous = to_pairs(np.diff(shapes, axis=0) / eye_distance), shapes[-1]
                steps[np.isinf(steps)] = np.nan
                values.extend(steps if self.signed else np.abs(steps))
        return Feature(values.array(), inputs[0].times)


def positions(
    shapes: Iterable[np.ndarray], reference: np.ndarray, anchors: list[int], kind: Kind
) -> Iterator[np.ndarray]:
    """Where the landmarks would be in each frame if only one kind of motion had taken place.

    Procrustes analysis of the `anchors` registers each shape to the `reference`, which leaves the non-rigid motion.
    The inverse transform, applied to the reference, gives the rigid motion.
    """
    for shape in shapes:
        if kind == "combined":
            yield shape
        else:
            registration = Similarity.between(shape[anchors], reference[anchors])
            yield registration(shape) if kind == "nonrigid" else registration.inverse()(reference)
