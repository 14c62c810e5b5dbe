"""Scaling by the training set's statistics."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.plugin import LARGEST_LEARNT, REQUIRED, Clip, Example, Feature, FittedPlugin, Layout


@dataclass(frozen=True)
class Standardize(FittedPlugin):
    """Each column less its training mean, over its training deviation. A constant column is only shifted."""

    inputs = (REQUIRED,)
    keep = "memory"

    def fit(self, examples: Iterable[Example]) -> dict[str, np.ndarray]:
        sums = origin = np.empty(0)
        for clip, (feature,) in examples:
            values = feature.matrix
            if not origin.size:
                origin, sums = np.full(values.shape[1], np.nan), np.zeros((3, values.shape[1]))
            self.check_dim(clip, feature, len(origin))
            # Sums are taken about each column's first value, so that a large mean does not cancel the variance.
            present = ~np.isnan(values)
            origin = np.where(np.isnan(origin), values[present.argmax(axis=0), np.arange(len(origin))], origin)
            shifted = np.where(present, values - origin, 0)
            sums += present.sum(axis=0), shifted.sum(axis=0), (shifted**2).sum(axis=0)
        if not sums[0].all():
            raise DbnavError(f"standardize: column {sums[0].argmin()} is missing in every training frame.")
        mean, square = sums[1:] / sums[0]
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        return {"mean": origin + mean, "deviation": np.where(deviation > 1e-12 * np.abs(origin), deviation, 1)}

    def layout(self) -> Layout:
        return {"mean": (float, "dim"), "deviation": (float, "dim")}

    def is_sound(self) -> bool:
        return super().is_sound() and bool((self.learnt["deviation"] > 1 / LARGEST_LEARNT).all())

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        self.check_dim(clip, inputs[0], len(self.learnt["mean"]))
        return Feature((inputs[0].matrix - self.learnt["mean"]) / self.learnt["deviation"], inputs[0].times)
