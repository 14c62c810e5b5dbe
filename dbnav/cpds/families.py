"""The gamma, von Mises, Student's t, negative binomial and beta distributions. `family` has all that they share."""

import numpy as np
from scipy.special import betaln, digamma, gammaln, i0e, i1e

from dbnav.cpds.densities import LOG, LOGIT, ZERO_MASS, Arrays, axes_of
from dbnav.cpds.family import Family, Spread
from dbnav.cpds.poisson import MAX_COUNT, no_counts
from dbnav.language.declaration import MAX_MAGNITUDE

LEAST_DRAW = 1e-300
"""A draw that rounding takes to the edge of what a family can have is put back inside."""
ZERO_HINT = "(for exact zeros, add `zero_mass: learn`)"


class Gamma(Family):
    """The variance is mean**2 / shape."""

    axes = axes_of("means", "biases", "shapes", "zero_mass")
    description = "Positive numbers, by their mean and shape. Continuous parents shift the log of the mean."
    settings = ZERO_MASS
    positive, fractions = ("means", "shapes"), ("zero_mass",)
    link, further, spread, exponential = LOG, {"shapes": 1.0}, Spread(1, -1), True

    def in_words(self) -> str:
        return self.named("a gamma distribution")

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        if self.has_zero_mass:
            return (values < 0) | (values > MAX_MAGNITUDE), "a number of 0 or more"
        return (values <= 0) | (values > MAX_MAGNITUDE), f"a number above 0 {ZERO_HINT}"

    def features(self, values: np.ndarray) -> Arrays:
        return values, np.log(values)

    def linearised(self, values: np.ndarray) -> np.ndarray:
        return np.log(values)

    def log_density(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        (x, log_x), (shape,) = features, further
        rate = shape / location
        return (shape * np.log(rate) - gammaln(shape)) + (shape - 1) * log_x - rate * x

    def gradient(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> Arrays:
        (x, log_x), (shape,) = features, further
        excess = x / location - 1
        return shape * excess, shape * (np.log(shape / location) - digamma(shape) + log_x - excess)

    def draw(self, rng: np.random.Generator, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        (shape,) = further
        return np.maximum(rng.gamma(shape, location / shape), LEAST_DRAW)


class VonMises(Family):
    """Angles in radians. Continuous parents turn the mean by 2 arctan(slopes @ parents), Fisher and Lee's link."""

    axes = axes_of("means", "concentrations")
    description = "Angles in radians, by their mean direction and concentration."
    positive = ("concentrations",)
    further, spread, exponential = {"concentrations": 1.0}, Spread(1, -1), True

    def in_words(self) -> str:
        return "a von Mises distribution"

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        """Degrees would pass for radians that have gone round many times."""
        return np.abs(values) > 2 * np.pi + 0.01, "an angle in radians, from -2 pi to 2 pi"

    def features(self, values: np.ndarray) -> Arrays:
        return np.cos(values), np.sin(values)

    def flat_location(self, values: np.ndarray) -> np.ndarray:
        return np.angle(np.nansum(np.exp(1j * values), axis=0))

    def linearised(self, values: np.ndarray) -> np.ndarray:
        return _wrapped(values - self.flat_location(values))

    def shift(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 2 * np.arctan(linear), 2 / (1 + linear**2)

    def arrays_of(self, coefficients: np.ndarray) -> dict[str, np.ndarray]:
        return super().arrays_of(coefficients) | {"means": _wrapped(coefficients[..., 0])}

    def nearest(self, coefficients: np.ndarray) -> np.ndarray:
        turned = coefficients + np.zeros_like(self.coefficients)
        turned[..., 0] = self.coefficients[..., 0] + _wrapped(turned[..., 0] - self.coefficients[..., 0])
        return turned

    def log_density(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        (cos, sin), (concentration,) = features, further
        closeness = cos * np.cos(location) + sin * np.sin(location) - 1
        return concentration * closeness - np.log(2 * np.pi * i0e(concentration))

    def gradient(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> Arrays:
        (cos, sin), (concentration,) = features, further
        along = cos * np.cos(location) + sin * np.sin(location)
        across = sin * np.cos(location) - cos * np.sin(location)
        return concentration * across, concentration * (along - i1e(concentration) / i0e(concentration))

    def draw(self, rng: np.random.Generator, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        return rng.vonmises(location, *further)


class StudentT(Family):
    """(x - mean) / scale has Student's distribution with `degrees` of freedom."""

    axes = axes_of("means", "scales", "degrees")
    description = "Numbers with heavy tails, by their centre, scale and degrees of freedom."
    positive = ("scales", "degrees")
    further, spread = {"scales": 1.0, "degrees": 10.0}, Spread(1, 2)

    def in_words(self) -> str:
        return "Student's t distribution"

    def location_unit(self, further: list[np.ndarray]) -> np.ndarray:
        return 100 * np.exp(further[0])

    def log_density(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        (x,), (scale, degrees) = features, further
        normaliser = np.log(scale * np.sqrt(degrees)) + betaln(degrees / 2, 0.5)
        return -(degrees + 1) / 2 * np.log1p(np.square((x - location) / scale) / degrees) - normaliser

    def gradient(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> Arrays:
        (x,), (scale, degrees) = features, further
        z = (x - location) / scale
        pull = (degrees + 1) * z / (degrees + z * z)
        of_normaliser = degrees * (digamma((degrees + 1) / 2) - digamma(degrees / 2))
        return pull / scale, pull * z - 1, (of_normaliser - degrees * np.log1p(z * z / degrees) + pull * z - 1) / 2

    def draw(self, rng: np.random.Generator, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        scale, degrees = further
        return location + scale * rng.standard_t(degrees)


class NegativeBinomial(Family):
    """The variance is mean + mean**2 / size."""

    axes = axes_of("means", "biases", "sizes", "zero_mass")
    description = "Counts that vary more than Poisson's, by their mean and size. Parents shift the log of the mean."
    settings = ZERO_MASS
    positive, fractions = ("means", "sizes"), ("zero_mass",)
    link, further, counts, typical = LOG, {"sizes": 5.0}, True, 0.0

    def in_words(self) -> str:
        return self.named("a negative binomial distribution")

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return no_counts(values)

    def log_density(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        (x,), (size,) = features, further
        ways = -betaln(size, x + 1) - np.log(size + x)
        return ways - size * np.log1p(location / size) - x * np.log1p(size / location)

    def gradient(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> Arrays:
        (x,), (size,) = features, further
        excess = size * (x - location) / (size + location)
        return excess, size * (digamma(x + size) - digamma(size) - np.log1p(location / size)) - excess

    def draw(self, rng: np.random.Generator, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        (size,) = further
        rates = rng.gamma(size, location / size)
        if rates.max(initial=0) > MAX_COUNT:
            raise self.declaration.error(f"a count above {MAX_COUNT:g} cannot be sampled")
        return rng.poisson(rates)


class Beta(Family):
    """The usual shapes are a = mean * precision and b = (1 - mean) * precision."""

    axes = axes_of("means", "biases", "precisions", "zero_mass")
    description = "Proportions, by their mean and precision. Continuous parents shift the log-odds of the mean."
    settings = ZERO_MASS
    positive, fractions = ("precisions",), ("means", "zero_mass")
    link, further, spread, exponential = LOGIT, {"precisions": 1.0}, Spread(0.25, -1), True

    def in_words(self) -> str:
        return self.named("a beta distribution")

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        if self.has_zero_mass:
            return (values < 0) | (values >= 1), "a number of 0 or more that is below 1"
        return (values <= 0) | (values >= 1), f"a number strictly between 0 and 1 {ZERO_HINT}"

    def features(self, values: np.ndarray) -> Arrays:
        return np.log(values), np.log1p(-values)

    def log_density(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        (log_x, log_rest), (precision,) = features, further
        a, b = location * precision, (1 - location) * precision
        return (a - 1) * log_x + (b - 1) * log_rest - betaln(a, b)

    def gradient(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> Arrays:
        (log_x, log_rest), (precision,) = features, further
        a, b = location * precision, (1 - location) * precision
        by_a, by_b = log_x - digamma(a) + digamma(precision), log_rest - digamma(b) + digamma(precision)
        return a * (1 - location) * (by_a - by_b), a * by_a + b * by_b

    def draw(self, rng: np.random.Generator, location: np.ndarray, *further: np.ndarray) -> np.ndarray:
        (precision,) = further
        return rng.beta(location * precision, (1 - location) * precision).clip(LEAST_DRAW, 1 - 2**-53)


def _wrapped(angles: np.ndarray) -> np.ndarray:
    """The same directions, from -pi to pi. Those that are there already keep their digits."""
    return angles - 2 * np.pi * np.round(angles / (2 * np.pi))
