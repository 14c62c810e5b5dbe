"""Independent Poisson counts."""

from typing import Self

import numpy as np
from scipy.special import gammaln

from dbnav.cpds.arithmetic import MIN_OCCUPANCY, ratio
from dbnav.cpds.data import Data
from dbnav.cpds.densities import LOG, ZERO_MASS, Arrays, axes_of
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.family import Family
from dbnav.cpds.moments import moments
from dbnav.cpds.weak_priors import STRENGTH
from dbnav.language.declaration import Declaration

MIN_RATE = 1e-10
MAX_COUNT = 1e15


def no_counts(values: np.ndarray) -> tuple[np.ndarray, str]:
    wrong = (values < 0) | (values > np.floor(values)) | (values > MAX_COUNT)
    return wrong, f"a count: 0, 1, 2 and so on, up to {MAX_COUNT:g}"


def _log_factorials(counts: np.ndarray) -> np.ndarray:
    """Where the counts repeat, each distinct one is worked out once."""
    if (largest := counts.max(initial=0)) > counts.size / 2:
        return gammaln(counts + 1)
    return gammaln(np.arange(largest + 1) + 1).take(counts.astype(np.intp), mode="clip")


def _drawn(declaration: Declaration, rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rates.max(initial=0) > MAX_COUNT:
        raise declaration.error(f"a rate above {MAX_COUNT:g} cannot be sampled")
    return rng.poisson(rates).astype(float)


class PoissonRegression(Family):
    """`poisson` with continuous parents, or with a mass at zero."""

    axes = axes_of("rates", "biases", "zero_mass")
    settings = ZERO_MASS
    positive, fractions = ("rates",), ("zero_mass",)
    location, link, exponential, counts, typical = "rates", LOG, True, True, 0.0

    def in_words(self) -> str:
        return self.named("a Poisson distribution")

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return no_counts(values)

    def features(self, values: np.ndarray) -> Arrays:
        return values, _log_factorials(values)

    def log_density(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        x, log_factorial = features
        return x * np.log(location) - location - log_factorial

    def gradient(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> Arrays:
        return (features[0] - location,)

    def draw(self, rng: np.random.Generator, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        return _drawn(self.declaration, location, rng)


class Poisson(Distribution):
    """Its statistics are (rows, 2, dim): the weight of the frames that have each dimension, and their sum."""

    axes = {"rates": ("rows", "dim"), "data_mean": ("dim",)}
    description = "Independent Poisson counts. Continuous parents shift the log of the rate."
    settings = {key: PoissonRegression.keys()[key] for key in ("biases", "slopes", "zero_mass")}
    takes_covariates = True
    positive = ("rates", "data_mean")
    for_training = ("data_mean",)

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        if declaration.covariate_dim or declaration.settings.keys() & {"biases", "slopes", "zero_mass"}:
            return PoissonRegression.declare(declaration)
        return super().declare(declaration)

    def in_words(self) -> str:
        return "a Poisson distribution"

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return no_counts(values)

    def prepare(self, data: Data) -> Self:
        mean = np.maximum(moments(data.values)[0], 0.5 / (1 + len(data.values)))
        return self.replace(**{"rates": np.tile(mean, (self.declaration.rows, 1)), "data_mean": mean, **self.arrays})

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        """A cluster of zeros would get a rate from which EM cannot leave, so the clusters are drawn in a little."""
        return self.replace(rates=0.9 * super().scatter(data, rng).arrays["rates"] + 0.1 * self.arrays["rates"])

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        counts, rates, missing = data.values, self.arrays["rates"][rows].T, np.isnan(data.values)
        if missing.any():
            counts = np.where(missing, 0, counts)
            scores = counts @ np.log(rates) - ~missing @ rates
        else:
            scores = counts @ np.log(rates) - rates.sum(axis=0)
        scores -= _log_factorials(counts) @ np.ones((len(rates), 1))
        return scores

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        sums, present = np.zeros((self.declaration.rows, 2, data.values.shape[1])), ~np.isnan(data.values)
        sums[rows, 0], sums[rows, 1] = posteriors.T @ present, posteriors.T @ np.fmax(data.values, 0)
        return sums

    def maximise(self, statistics: np.ndarray) -> Self:
        rates = self.arrays["rates"]
        return self.replace(
            rates=np.maximum(ratio(statistics[:, 1], statistics[:, 0], rates), rates.clip(max=MIN_RATE))
        )

    def maximise_with_weak_prior(self, statistics: np.ndarray) -> Self:
        """Each rate gets a fraction of an event, in the time that this takes at the data's mean rate."""
        imagined = STRENGTH * np.stack([1 / self.arrays["data_mean"], np.ones_like(self.arrays["data_mean"])])
        return self.maximise(np.where(statistics[:, :1] > MIN_OCCUPANCY, statistics + imagined, 0))

    def log_weak_prior(self) -> float:
        ratios = self.arrays["rates"] / self.arrays.get("data_mean", self.arrays["rates"])
        return -STRENGTH * float((ratios - 1 - np.log(ratios)).sum())

    def unvisited(self, statistics: np.ndarray) -> np.ndarray:
        return np.flatnonzero(statistics[:, 0].max(axis=1) <= MIN_OCCUPANCY)

    def imagined(self, centre: Self) -> np.ndarray:
        return np.stack([np.ones_like(centre.arrays["rates"]), centre.arrays["rates"]], axis=1)

    def expected_log_prob(self, statistics: np.ndarray) -> float:
        return float((statistics[:, 1] * np.log(self.arrays["rates"]) - statistics[:, 0] * self.arrays["rates"]).sum())

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _drawn(self.declaration, self.arrays["rates"][rows], rng)

    def free_parameters(self) -> int:
        return self.declaration.rows * (self.dim or 0)
