"""Landmarks from an Active Shape Model."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dbnav.features.plugin import Clip, Example, Feature, Layout
from dbnav.features.visual.deformable.plugin import DeformablePlugin
from dbnav.features.visual.deformable.profiles import Profiles
from dbnav.features.visual.deformable.search import DeformableModel
from dbnav.features.visual.landmarks import pairs_or_missing


@dataclass(frozen=True)
class Asm(DeformablePlugin):
    """Landmarks (points, 2) tracked by an Active Shape Model that is trained on a few landmarked frames.

    share:       the part of each recording's frames to train on. None: all that a landmark file labels, else 5%.
    most_frames: the most training frames from all recordings together.
    one_person:  true follows the face across every cut, for a video that is known to show only one person.
    """

    def fit(self, examples: Iterable[Example]) -> dict[str, np.ndarray]:
        return DeformableModel.train(Profiles, self.labelled_images(examples)).arrays()

    def layout(self) -> Layout:
        return DeformableModel.layout(Profiles)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        model = DeformableModel.from_arrays(Profiles, self.learnt)
        return self.track(clip, model, lambda _, shape: pairs_or_missing(shape, len(model.shapes.mean)))
