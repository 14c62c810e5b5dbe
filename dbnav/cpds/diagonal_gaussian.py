"""Mixtures of Gaussians with diagonal covariances."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav import simd
from dbnav.cpds.distribution import MIN_OCCUPANCY, Data, Pieces, draw, log, ratio, weighted_sum
from dbnav.cpds.gaussian import Gaussian


class DiagonalGaussian(Gaussian):
    """Its statistics are (rows, components, 3 dim + 1), as `split_statistics` names them.

    They are taken about the present means, so that a variance far below the squared mean keeps its digits.
    """

    axes = {
        "weights": ("rows", "components"),
        "means": ("rows", "components", "dim"),
        "variances": ("rows", "components", "dim"),
        "floor": ("dim",),
    }
    rules_out_invalid = True

    def flat(self, data: Data, shape: tuple[int, ...], variance: np.ndarray) -> dict[str, np.ndarray]:
        return {"variances": np.broadcast_to(variance, shape)}

    @cached_property
    def _offsets(self) -> np.ndarray:
        return log(self.arrays["weights"]) - 0.5 * np.log(2 * np.pi * self.variances).sum(axis=2)

    @cached_property
    def _scales(self) -> np.ndarray:
        return 0.5 / self.variances

    def _kernel(self, pieces: Pieces, rows: np.ndarray) -> Any:
        kernel = simd.kernel("mixtures", rows.shape[1] * self._offsets.shape[1])
        means, rows = self.arrays["means"].astype(float, copy=False), np.ascontiguousarray(rows)
        return kernel.Mixtures(means, self._scales, self._offsets, pieces.values, pieces.bounds, rows)

    def score_sequences(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> None:
        self._kernel(pieces, rows).score(out)

    def sequence_statistics(self, pieces: Pieces, rows: np.ndarray, posteriors: np.ndarray) -> Any:
        statistics = np.zeros((*self._offsets.shape, 3 * self.variances.shape[2] + 1))
        self._kernel(pieces, rows).accumulate(np.ascontiguousarray(posteriors), statistics)
        return statistics

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(data.values), len(rows)))
        self.score_sequences(Pieces.of(data), rows[None], out)
        return out

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Any:
        return self.sequence_statistics(Pieces.of(data), rows[None], posteriors)

    def maximise(self, statistics: np.ndarray) -> Self:
        present, first, second, occupancy = split_statistics(statistics)
        shift = ratio(first, present, 0)
        return self.replace(
            weights=ratio(occupancy, occupancy.sum(axis=1, keepdims=True), self.arrays["weights"]),
            means=self.arrays["means"] + shift,
            variances=np.maximum(ratio(second, present, self.variances) - shift**2, self.arrays["floor"]),
        )

    def unvisited(self, statistics: np.ndarray) -> np.ndarray:
        return np.flatnonzero(statistics[..., -1].sum(axis=1) <= MIN_OCCUPANCY)

    def imagined(self, centre: Self) -> np.ndarray:
        offset = centre.arrays["means"] - self.arrays["means"]
        ones = np.ones_like(offset)
        moments = np.concatenate([ones, offset, centre.variances + offset**2, ones[..., :1]], axis=2)
        return centre.arrays["weights"][..., None] * moments

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        present, _, second, occupancy = split_statistics(statistics)
        spread = present * np.log(self.variances) + second / self.variances
        return float(weighted_sum(occupancy, log(self.arrays["weights"])).sum() - 0.5 * spread.sum())

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chosen = rows, draw(self.arrays["weights"].__getitem__, rows, rng)
        return rng.normal(self.arrays["means"][chosen], np.sqrt(self.variances[chosen]))


def split_statistics(statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per dimension: the weight of the frames that have it, and their sums of x - mean and (x - mean)**2. Then the
    weight of each component."""
    present, first, second = np.split(statistics[..., :-1], 3, axis=-1)
    return present, first, second, statistics[..., -1]
