"""The angle between a recording's mean frame and each speaker's, once what varies within a speaker is scaled down.

This is within-class covariance normalisation with cosine scoring. It suits features that describe a person in every
frame, such as the shape of a face or a pretrained embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from dbnav.speakers.adapted_mixture import Example

SHRINKAGE = 0.3
"""This share of the mean variance is added in every direction, since a few recordings miss many ways of varying."""


@dataclass(frozen=True, eq=False)
class WhitenedCosine:
    """`directions` are the speakers' whitened means, of length 1. All 0 for one who had no frames."""

    centre: np.ndarray
    whitening: np.ndarray
    directions: np.ndarray

    axes: ClassVar = {"centre": ("dim",), "whitening": ("dim", "dim"), "directions": ("speakers", "dim")}
    positive: ClassVar = ()

    @classmethod
    def fit(cls, examples: Sequence[Example]) -> Self:
        """The whitening, for which each recording counts alike. It has no speakers yet."""
        means = _speaker_means(examples)
        dim = examples[0].frames.shape[1]
        within = np.zeros((dim, dim))
        for example in examples:
            residuals = np.nan_to_num(example.frames - means[example.speaker]).astype(np.float32)
            within += residuals.T @ residuals / len(residuals)
        variances, axes = np.linalg.eigh(within)
        whitening = axes / np.sqrt(np.abs(variances) + (SHRINKAGE * variances.mean() or 1))
        return cls(np.mean(list(means.values()), axis=0), whitening.astype(np.float32), np.empty((0, dim)))

    def with_speakers(self, examples: Sequence[Example], count: int) -> Self:
        """With `count` more speakers, whom the examples number from 0. The others do not change."""
        directions = np.zeros((count, len(self.centre)))
        for speaker, mean in _speaker_means(examples).items():
            directions[speaker] = self._direction(mean)
        return replace(self, directions=np.vstack([self.directions, directions]))

    def score(self, frames: np.ndarray) -> tuple[np.ndarray, float]:
        """Each speaker's cosine, or NaN for one who had no frames. It cannot tell how noisy the frames are."""
        cosines = np.vecdot(self.directions, self._direction(_mean(frames)))
        return np.where(self.directions.any(axis=1), cosines, np.nan), np.nan

    def _direction(self, mean: np.ndarray) -> np.ndarray:
        whitened = ((mean - self.centre).astype(np.float32) @ self.whitening).astype(np.float64)
        return whitened / (np.linalg.norm(whitened) or 1)


def _speaker_means(examples: Sequence[Example]) -> dict[int, np.ndarray]:
    means: dict[int, list[np.ndarray]] = {}
    for example in examples:
        means.setdefault(example.speaker, []).append(_mean(example.frames))
    return {speaker: np.mean(own, axis=0) for speaker, own in means.items()}


def _mean(frames: np.ndarray) -> np.ndarray:
    return np.nansum(frames, axis=0, dtype=np.float64) / np.maximum((~np.isnan(frames)).sum(axis=0), 1)
