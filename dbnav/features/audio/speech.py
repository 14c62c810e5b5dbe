"""Voice activity."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from dbnav.features.audio.activity import SHIFT_MS, Activity
from dbnav.features.plugin import Clip, Feature, Plugin, setting


@dataclass(frozen=True)
class Speech(Plugin):
    """1 where there is speech and 0 in the pauses, every 10 ms. All 0 for silence, hiss, a tone or hum.

    margin_ms: how much more of each pause counts as speech, on either side.
    """

    reads = ("audio",)
    keep = "memory"
    margin_ms: float = setting(0.0, at_least=0, at_most=10_000)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        activity = Activity.of(clip.audio())
        speech = activity.is_speech if activity.is_voice() else np.zeros_like(activity.is_speech)
        widened = ndimage.maximum_filter1d(speech, 2 * round(self.margin_ms / SHIFT_MS) + 1)
        return Feature(widened.astype(np.float32), activity.times)
