"""A vector of independent values of 0 or 1."""

from functools import cached_property
from typing import Self

import numpy as np

from dbnav.cpds.arithmetic import MIN_OCCUPANCY, log, ratio, weighted_sum
from dbnav.cpds.data import Data
from dbnav.cpds.densities import LOGIT, Arrays, axes_of
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.family import Family
from dbnav.cpds.weak_priors import log_dirichlet, pseudo_counts
from dbnav.language.declaration import Declaration


def no_bits(values: np.ndarray) -> tuple[np.ndarray, str]:
    return (values != 0) & (values != 1) & ~np.isnan(values), "0 or 1"


class LogisticRegression(Family):
    """`bernoulli` with continuous parents."""

    axes = axes_of("probabilities", "biases")
    fractions = ("probabilities",)
    location, link, counts, typical = "probabilities", LOGIT, True, 0.0

    def in_words(self) -> str:
        return "a Bernoulli distribution for each dimension"

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return no_bits(values)

    def log_density(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        return np.log(np.where(features[0] == 1, location, 1 - location))

    def gradient(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> Arrays:
        return (features[0] - location,)

    def draw(self, rng: np.random.Generator, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        return rng.random(location.shape) < location


class Bernoulli(Distribution):
    """Each dimension is a table of two entries. The statistics are their (rows, dim, 2) expected counts."""

    axes = {"probabilities": ("rows", "dim")}
    description = "Independent values of 0 or 1. Continuous parents shift their log-odds."
    settings = {key: LogisticRegression.keys()[key] for key in ("biases", "slopes")}
    fractions = ("probabilities",)
    takes_covariates = True

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        if declaration.covariate_dim or declaration.settings.keys() & {"biases", "slopes"}:
            return LogisticRegression.declare(declaration)
        return super().declare(declaration)

    def in_words(self) -> str:
        return "a Bernoulli distribution for each dimension"

    @cached_property
    def tables(self) -> np.ndarray:
        return np.stack([1 - self.arrays["probabilities"], self.arrays["probabilities"]], axis=-1)

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return no_bits(values)

    def prepare(self, data: Data) -> Self:
        share = ((data.values == 1).sum(axis=0) + 0.5) / ((~np.isnan(data.values)).sum(axis=0) + 1)
        return self if self.ready else self.replace(probabilities=np.tile(share, (self.declaration.rows, 1)))

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        tables = self.tables[rows].T
        if tables.all() and not np.isnan(data.values).any():
            of_zero, of_one = np.log(tables)
            scores = data.values @ (of_one - of_zero)
            scores += of_zero.sum(axis=0)
            return scores
        seen, flat = np.hstack([data.values == 0, data.values == 1]).astype(float), tables.reshape(-1, len(rows))
        return np.where(seen @ (flat == 0) > 0, -np.inf, seen @ np.log(np.where(flat > 0, flat, 1)))

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        counts = np.zeros(self.tables.shape)
        for value in (0, 1):
            counts[rows, :, value] = posteriors.T @ (data.values == value).astype(float)
        return counts

    def maximise(self, statistics: np.ndarray) -> Self:
        return self.replace(probabilities=ratio(statistics[..., 1], statistics.sum(axis=-1), self.tables[..., 1]))

    def maximise_with_weak_prior(self, statistics: np.ndarray) -> Self:
        visited = statistics.sum(axis=-1, keepdims=True) > MIN_OCCUPANCY
        return self.maximise(np.where(visited, statistics + pseudo_counts(self.tables), 0))

    def log_weak_prior(self) -> float:
        return float(log_dirichlet(self.tables).sum())

    def unvisited(self, statistics: np.ndarray) -> np.ndarray:
        return np.flatnonzero(statistics.sum(axis=2).max(axis=1) <= MIN_OCCUPANCY)

    def imagined(self, centre: Self) -> np.ndarray:
        return centre.tables

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        return float(weighted_sum(statistics, log(self.tables)).sum())

    def halves(self) -> tuple[Self, Self]:
        """No direction is known along which the dimensions vary together, so a random one is taken."""
        chances = self.arrays["probabilities"]
        step = chances * (1 - chances) * np.random.default_rng(0).uniform(-0.9, 0.9, chances.shape[1])
        return self.replace(probabilities=chances - step), self.replace(probabilities=chances + step)

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances = self.arrays["probabilities"][rows]
        return (rng.random(chances.shape) < chances).astype(float)

    def free_parameters(self) -> int:
        return self.declaration.rows * (self.dim or 0)
