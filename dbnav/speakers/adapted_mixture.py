"""One Gaussian mixture for all speakers, whose means are adapted to each (Reynolds, Quatieri and Dunn, 2000).

Every speaker is scored with the shared mixture's posteriors. A recording then reduces to its statistics, and all the
speakers' scores are one matrix product. That, and single precision, make hundreds of components affordable, which is
why this is not a `Model`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from dbnav.media.spool import blocks

EM_STEPS, EM_FRAMES = 4, 60_000
VARIANCE_FLOOR = 0.01
PRIOR_FRAMES = 20.0
"""How many frames of the shared mixture a speaker's mean starts from, in each component."""
ALIKE_FRAMES = 4.0
"""Beyond so many, a component's frames in one recording repeat each other, and count only by their square root."""
BLOCK_FRAMES = 512


class Example(NamedTuple):
    """A training recording, as one cue sees it."""

    frames: np.ndarray
    speaker: int
    noisiness: float
    """0 without added noise, and 1 at 0 dB."""


@dataclass(frozen=True, eq=False)
class AdaptedMixture:
    """The mixture is of standardised frames, (frames - centre) / scale.

    noisiness: the mean noisiness of the training frames that fell to each component.
    shifts:    each speaker's means less the shared ones, in standard deviations. All 0 for one who had no frames.
    """

    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    noisiness: np.ndarray
    shifts: np.ndarray

    axes: ClassVar = {
        "centre": ("dim",),
        "scale": ("dim",),
        "weights": ("components",),
        "means": ("components", "dim"),
        "variances": ("components", "dim"),
        "noisiness": ("components",),
        "shifts": ("speakers", "components", "dim"),
    }
    positive: ClassVar = ("scale", "weights", "variances")

    @classmethod
    def fit(cls, examples: Sequence[Example], components: int, seed: int) -> Self:
        """The shared mixture, from a sample of the frames, with random frames for a start. It has no speakers yet."""
        rng = np.random.default_rng(seed)
        share = EM_FRAMES / sum(len(each.frames) for each in examples)
        samples = [each.frames[rng.random(len(each.frames)) < share] for each in examples]
        frames, noisiness = (
            np.vstack(samples),
            np.repeat([each.noisiness for each in examples], list(map(len, samples))),
        )
        present = np.ma.masked_invalid(frames.astype(np.float64))
        centre, deviation = present.mean(axis=0).filled(0), present.std(axis=0).filled(0)
        scale = np.where(deviation > 0, deviation, 1)
        frames = _standardised(frames, centre, scale)
        count = min(components, len(frames))
        means = rng.choice(frames, count, replace=False)
        nobody = np.empty((0, *means.shape), np.float32)
        mixture = cls(centre, scale, np.full(count, 1 / count), means, np.ones_like(means), np.zeros(count), nobody)
        summed = np.column_stack([frames, frames**2, noisiness]).astype(np.float32)
        for _ in range(EM_STEPS):
            counts, sums = mixture._sums(frames, summed)
            moments = sums / (counts[:, None] + 1e-6)
            means, squares = np.hsplit(moments[:, :-1], 2)
            mixture = replace(
                mixture,
                weights=(counts + 1e-6) / len(frames),
                means=means.copy(),
                variances=np.maximum(squares - means**2, VARIANCE_FLOOR),
                noisiness=moments[:, -1].copy(),
            )
        return mixture

    def with_speakers(self, examples: Sequence[Example], count: int) -> Self:
        """With `count` more speakers, whom the examples number from 0. The others do not change."""
        counts, sums = np.zeros((count, len(self.weights))), np.zeros((count, *self.means.shape), np.float32)
        for example in examples:
            own_counts, own_sums = self._statistics(example.frames)
            counts[example.speaker] += own_counts
            sums[example.speaker] += own_sums
        sums /= counts[..., None] + PRIOR_FRAMES
        return replace(self, shifts=np.concatenate([self.shifts, sums]))

    def score(self, frames: np.ndarray) -> tuple[np.ndarray, float]:
        """Each speaker's log-likelihood ratio a frame against the shared mixture, and how noisy the frames look.

        A speaker who had no frames gets NaN.
        """
        counts, sums = self._statistics(frames)
        # One product for each speaker, whose rounding then does not depend on who else is enrolled.
        gains = np.vecdot(self.shifts.reshape(len(self.shifts), -1), sums.ravel())
        ratios = (gains - 0.5 * np.vecdot(self._distances, counts)) / counts.sum()
        return np.where(self._distances.any(axis=1), ratios, np.nan), float(counts @ self.noisiness / counts.sum())

    @cached_property
    def _distances(self) -> np.ndarray:
        """(speakers, components) squared lengths of the shifts."""
        return np.vecdot(self.shifts, self.shifts).astype(np.float64)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """What turns rows of (x, x**2, 1) into the components' log-probabilities."""
        constants = np.log(self.weights) - 0.5 * (self.means**2 / self.variances + np.log(self.variances)).sum(axis=1)
        return np.column_stack([self.means / self.variances, -0.5 / self.variances, constants]).T.astype(np.float32)

    def _statistics(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each component's count of frames, and their summed distance from its mean in standard deviations."""
        frames = _standardised(frames, self.centre, self.scale)
        counts, sums = self._sums(frames, frames)
        discounts = (1 + counts / ALIKE_FRAMES) ** -0.5
        distances = (sums - counts[:, None] * self.means) / np.sqrt(self.variances)
        return counts * discounts, distances * discounts[:, None]

    def _sums(self, frames: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each component, the sum over the frames of its posterior, and of its posterior times their `values`."""
        counts, sums = (
            np.zeros(len(self.weights), np.float32),
            np.zeros((len(self.weights), values.shape[1]), np.float32),
        )
        for block, own in zip(blocks(frames, BLOCK_FRAMES), blocks(values, BLOCK_FRAMES), strict=True):
            terms = np.hstack([block, block**2, np.ones((len(block), 1), np.float32)]) @ self._coefficients
            terms -= terms.max(axis=1, keepdims=True)
            np.exp(np.maximum(terms, -40, out=terms), out=terms)  # subnormal numbers are very slow
            shares = 1 / terms.sum(axis=1)
            counts += shares @ terms
            sums += terms.T @ (own * shares[:, None])
        return counts, sums


def _standardised(frames: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A missing value counts as the mean, and a wild one as 100 deviations."""
    values = np.clip((frames - centre) / scale, -100, 100).astype(np.float32)
    values[np.isnan(values)] = 0
    return values
