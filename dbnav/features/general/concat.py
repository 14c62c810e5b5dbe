"""Joining features."""

from dataclasses import dataclass

import numpy as np

from dbnav.features.clock import align
from dbnav.features.contract import check_width
from dbnav.features.plugin import REQUIRED, Clip, Feature, Plugin


@dataclass(frozen=True)
class Concat(Plugin):
    """Two or more inputs side by side, on the clock of the first."""

    inputs = (REQUIRED, REQUIRED)
    any_inputs = True
    keep = "memory"

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        check_width("concat", sum(feature.values[0].size for feature in inputs), clip.recording.path)
        blocks = [
            align(feature, inputs[0], (f"input {number}", "input 1 of concat"), clip.recording.path)
            for number, feature in enumerate(inputs, 1)
        ]
        return Feature(np.hstack(blocks), inputs[0].times)
