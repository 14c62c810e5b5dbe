"""Features from an Active Appearance Model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.plugin import Clip, Example, Feature, Layout, Row, setting
from dbnav.features.visual.deformable.appearance import combined_axes, mode_weights
from dbnav.features.visual.deformable.plugin import SMALLEST_RADIUS, DeformablePlugin
from dbnav.features.visual.deformable.search import RADII, DeformableModel
from dbnav.features.visual.deformable.shape import radius
from dbnav.features.visual.deformable.textures import Textures
from dbnav.features.visual.geometry import from_pairs
from dbnav.features.visual.landmarks import pairs_or_missing
from dbnav.media.recording import Recording

USUAL_COMPONENTS = 30


@dataclass(frozen=True)
class Aam(DeformablePlugin):
    """The combined shape and texture parameters of an Active Appearance Model, fitted to each frame.

    share:       the part of each recording's frames to train on. None: all that a landmark file labels, else 5%.
    most_frames: the most training frames from all recordings together.
    one_person:  true follows the face across every cut, for a video that is known to show only one person.
    components:  how many parameters, strongest first. None: 30, or as many as the training frames span.
    output:      landmarks gives the fitted points (points, 2) instead.
    search:      false describes the face at the input's landmarks, without fitting the model. It is ten times as fast.
    """

    components: int | None = setting(None, at_least=1)
    output: Literal["parameters", "landmarks"] = "parameters"
    search: bool = True

    def needs_inputs(self, recording: Recording) -> bool:
        return not self.search or super().needs_inputs(recording)

    def fit(self, examples: Iterable[Example]) -> dict[str, np.ndarray]:
        faces = self.labelled_images(examples)
        model = DeformableModel.train(Textures, faces)
        if self.output == "landmarks":
            return model.arrays()
        centre, axes = combined_axes(model, faces, self.components or USUAL_COMPONENTS)
        if len(axes) < (self.components or 1):
            raise DbnavError(
                f"aam: {len(faces)} training frames span only {len(axes)} components, not {self.components or 1}; "
                "lower `components`, raise `share`, or train on more recordings."
            )
        return model.arrays() | {"centre": centre, "axes": axes}

    def layout(self) -> Layout:
        if self.output == "landmarks":
            return DeformableModel.layout(Textures)
        modes = (self.learnt.get(f"{part}.modes", ()) for part in ("shapes", f"level{len(RADII) - 1}"))
        weights = sum(len(np.atleast_1d(each)) for each in modes)
        return DeformableModel.layout(Textures) | {"centre": (float, weights), "axes": (float, "components", weights)}

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        model = DeformableModel.from_arrays(Textures, self.learnt)

        def describe(image: np.ndarray, shape: np.ndarray | None) -> np.ndarray:
            if self.output == "landmarks":
                return pairs_or_missing(shape, len(model.shapes.mean))
            if shape is None:
                return np.full(len(self.learnt["axes"]), np.nan)
            return self.learnt["axes"] @ (mode_weights(model, image, shape) - self.learnt["centre"])

        if self.search:
            return self.track(clip, model, describe)
        (landmarks,) = inputs
        self.check_dim(clip, landmarks, 2 * len(model.shapes.mean))
        rows = []
        for frame, row in zip(clip.frames(), landmarks.rows(), strict=False):
            shape = from_pairs(row.values)
            is_whole = np.isfinite(shape).all() and radius(shape) >= SMALLEST_RADIUS
            rows.append(Row(frame.time_s, describe(frame.gray, shape if is_whole else None)))
        return Feature.from_rows(rows)
