"""Exponential waiting times for dbnav: p(x) = exp(-x / mean) / mean."""

from typing import Self

import numpy as np

from dbnav.cpds import Data, Distribution

MIN_MEAN = 1e-12


class Exponential(Distribution):
    """There is one row for each combination of the parents' states. Dimensions are independent."""

    description = "Exponential waiting times."
    axes = {"means": ("rows", "dim")}  # from these, dbnav reads, checks and saves the arrays, and makes the schema
    positive = ("means",)
    settings = {}  # it has no other keys

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return (values < 0) | np.isinf(values), "a waiting time of 0 or more"

    def prepare(self, data: Data) -> Self:
        """Without numbers, every row starts at the data's mean. dbnav then sets the rows apart."""
        if self.ready:
            return self
        mean = np.fmax(np.nanmean(data.values, axis=0), MIN_MEAN)
        return self.replace(means=np.tile(mean, (self.declaration.rows, 1)))

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        """(frames, rows). A missing value, NaN, adds nothing."""
        means, present = self.arrays["means"][rows].T, ~np.isnan(data.values)
        return -(np.nan_to_num(data.values) @ (1 / means) + present @ np.log(means))

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """(2, all rows, dim): the expected number of values, and their expected sum."""
        sums = np.zeros((2, *self.arrays["means"].shape))
        sums[0, rows] = posteriors.T @ ~np.isnan(data.values)
        sums[1, rows] = posteriors.T @ np.nan_to_num(data.values)
        return sums

    def maximise(self, statistics: np.ndarray) -> Self:
        """A row that the data never reach keeps its mean."""
        count, total = statistics
        means = np.divide(total, count, out=self.arrays["means"].copy(), where=count > 1e-10)
        return self.replace(means=np.maximum(means, MIN_MEAN))

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.exponential(self.arrays["means"][rows])

    def free_parameters(self) -> int:
        return self.declaration.rows * (self.dim or 0)
