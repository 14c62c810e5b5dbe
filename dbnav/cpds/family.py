"""The training of families whose dimensions are independent: their start, their priors, and Newton's M step."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from dbnav.cpds import weak_priors
from dbnav.cpds.arithmetic import MIN_OCCUPANCY, Sums, log, ratio, weighted_sum
from dbnav.cpds.data import Data, Prior
from dbnav.cpds.densities import IDENTITY, LARGEST_LOG, LARGEST_LOGIT, LOG, LOGIT, Arrays, Densities
from dbnav.cpds.distribution import SPLIT_DEVIATIONS
from dbnav.cpds.gaussian import measure_scales, variance_prior
from dbnav.cpds.moments import covariate_moments, moments
from dbnav.cpds.newton import Penalty, Problem, maximum

WEAK_PRECISION = weak_priors.STRENGTH / 10
"""On a link's scale. A row that would run off to infinity stops some 10 away, as if `STRENGTH` held it."""
LARGEST_FURTHER_LOG = np.log(1e8)
"""Training keeps shapes, sizes, degrees of freedom and their like between 1e-8 and 1e8."""


class Spread(NamedTuple):
    """How a family's first further parameter x sets the variance of its `linearised` values: factor * x**power."""

    factor: float
    power: float


class Batch(NamedTuple):
    """Weighted frames. The statistics are the `Sums` of (rows, dim, 2) counts, of zeros and not, and a list of them."""

    rows: np.ndarray
    features: Arrays
    weights: np.ndarray
    regressors: np.ndarray
    """(1 + covariates, frames)"""


class Family(Densities):
    """A subclass gives its log density, that density's gradient, and draws."""

    spread: ClassVar[Spread | None] = None
    exponential: ClassVar[bool] = False
    """Whether `log_density` is linear in the `features`, so that their means are all that training needs."""
    solves_constraints = True

    @abstractmethod
    def gradient(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> Arrays:
        """Of the log density: by the location on its link's scale, and by the log of each further parameter."""

    def linearised(self, values: np.ndarray) -> np.ndarray:
        """The values on a scale where a narrow distribution is a Gaussian whose variance `spread` gives."""
        return values

    def flat_location(self, values: np.ndarray) -> np.ndarray:
        """(dim,), strictly inside what the link allows."""
        mean, margin = moments(values)[0], 0.5 / (1 + len(values))
        if self.link is IDENTITY:
            return mean
        inside = np.where(mean > 0, mean, margin)
        return np.where(inside < 1, inside, 1 - margin) if self.link is LOGIT else inside

    @property
    def prepared(self) -> bool:
        return self.ready and "data_mean" in self.arrays

    def prepare(self, data: Data) -> Self:
        values = data.values
        if self.has_zero_mass and not self.counts:  # The zeros all belong to the mass.
            values = np.where(values == 0, np.nan, values)
        linearised = self.linearised(values)
        scales = measure_scales(self.declaration, linearised, moments(linearised)[1])
        scales["covariate_moments"] = covariate_moments(data.covariates)
        scales["data_mean"] = self.flat_location(values)
        scales["data_zeros"] = ((data.values == 0).sum(axis=0) + 0.5) / ((~np.isnan(data.values)).sum(axis=0) + 1)
        centre = self.holding(**scales).flat_coefficients(scales["data_variance"])
        flat = self.arrays_of(np.tile(centre, (self.declaration.rows, 1, 1)))
        if self.has_zero_mass:
            flat["zero_mass"] = np.tile(scales["data_zeros"], (self.declaration.rows, 1))
        return self.replace(**{**flat, **scales, **self.arrays}).expecting(len(values))

    def expecting(self, frames: float) -> Self:
        declared = self.declaration
        fitted = declared.own_rows(self.intercept) + declared.own_rows("slopes") * declared.covariate_dim
        return self.replace(scarcity=np.array([weak_priors.scarcity(frames, max(1, fitted))]))

    def flat_coefficients(self, variance: np.ndarray) -> np.ndarray:
        """(dim, columns) for the data's mean, no slopes, and this variance of the `linearised` values."""
        flat = np.zeros((len(variance), len(self.columns)))
        flat[:, 0] = self.link.forward(self.arrays["data_mean"])
        split = 1 + self.declaration.covariate_dim
        flat[:, split:] = np.log(list(self.further.values()))
        if self.spread:
            flat[:, split] = np.log(variance / self.spread.factor) / self.spread.power
        return flat

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Sums:
        used = np.flatnonzero(posteriors.max(axis=1) > 0)
        present, zero, features, regressors = self._split(Data(data.values[used], data.covariates[used]))
        weights = present * posteriors[used].T[:, None]
        counts = np.zeros((self.declaration.rows, len(present), 2))
        if self.has_zero_mass:
            shares = zero
            if self.counts:  # A zero may also have come from the family itself.
                logs = self._with_zero_mass(rows, self._log_densities(rows, features, regressors), zero)
                shares = np.exp(np.where(zero, log(self.arrays["zero_mass"][rows, :, None]) - logs, -np.inf))
            counts[rows, :, 0] = (weights * shares).sum(axis=2)
            weights = weights * (1 - shares)
        counts[rows, :, 1] = total = weights.sum(axis=2)
        if self.exponential and len(regressors) == 1:
            means = (ratio((weights * each).sum(axis=2), total, 0)[..., None] for each in features)
            return Sums(counts, [Batch(rows, tuple(means), total[..., None], np.ones((1, 1)))])
        return Sums(counts, [Batch(rows, features, weights, regressors)])

    def unvisited(self, statistics: Sums) -> np.ndarray:
        counts, _ = statistics
        return np.flatnonzero(counts.sum(axis=2).max(axis=1) <= MIN_OCCUPANCY)

    def expected_log_prob(self, statistics: Sums) -> float:
        counts, batches = statistics
        total = float(_Likelihood(self, batches).values(self.coefficients).sum())
        return total + self._of_zeros(counts) if self.has_zero_mass else total

    def _of_zeros(self, counts: np.ndarray) -> float:
        mass = self.arrays["zero_mass"]
        return float(weighted_sum(counts, log(np.stack([mass, 1 - mass], axis=-1))).sum())

    def maximise(self, statistics: Sums) -> Self:
        return self._fitted(statistics, Penalty.none(self.coefficients), 0.0)

    def update(self, statistics: Sums, prior: Prior | None) -> Self:
        if prior is None and not self.declaration.weak_prior:
            return self.maximise(statistics)
        return self._fitted(statistics, self._penalty(prior), self._imagined_zeros(prior))

    def log_prior(self, prior: Prior | None) -> float:
        if prior is None and not (self.declaration.weak_prior and self.prepared):
            return 0.0
        total = float(self._penalty(prior).values(self.coefficients).sum())
        if self.has_zero_mass:
            imagined = self._imagined_zeros(prior)
            at_best = weighted_sum(imagined, log(imagined / imagined.sum(axis=-1, keepdims=True)))
            total += self._of_zeros(imagined) - float(at_best.sum())
        return total

    def _fitted(self, statistics: Sums, penalty: Penalty, imagined_zeros: np.ndarray | float) -> Self:
        counts, batches = statistics
        declared = self.declaration
        held, shared = (
            np.array([name in names for name in self.columns]) for names in (declared.held, declared.shared)
        )
        frozen = held | (~shared & (counts[..., 1:] <= MIN_OCCUPANCY))
        found = maximum(_Likelihood(self, batches), penalty, self.coefficients, frozen, shared, self._limits(self))
        arrays = {name: array for name, array in self.arrays_of(found).items() if name not in declared.held}
        if self.has_zero_mass and "zero_mass" not in declared.held:
            visited, counts = counts.sum(axis=-1), counts + imagined_zeros
            if "zero_mass" in declared.shared:
                visited, counts = visited.sum(axis=0), counts.sum(axis=0)
            best = ratio(counts[..., 0], counts.sum(axis=-1), 0)
            mass = self.arrays["zero_mass"]
            arrays["zero_mass"] = np.where((visited > MIN_OCCUPANCY) & (mass > 0), best, mass)
        return self.replace(**arrays)

    def _limits(self, before: "Family") -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest coefficients. Those that were given beyond a limit may stay there."""
        split = 1 + self.declaration.covariate_dim
        lowest, highest = np.full(self.coefficients.shape[1:], -np.inf), np.full(self.coefficients.shape[1:], np.inf)
        lowest[:, split:], highest[:, split:] = -LARGEST_FURTHER_LOG, LARGEST_FURTHER_LOG
        if self.link is not IDENTITY and split == 1:
            lowest[:, 0] = -LARGEST_LOG
            highest[:, 0] = LARGEST_LOG if self.link is LOG else LARGEST_LOGIT
        if self.spread and "floor" in self.arrays:
            floor = self.flat_coefficients(self.arrays["floor"])[:, split]
            if self.spread.power > 0:
                lowest[:, split], highest[:, split] = floor, LARGEST_LOG
            else:  # The parameter grows as the variance falls, so the floor is its ceiling.
                highest[:, split] = floor
        return np.minimum(lowest, before.coefficients), np.maximum(highest, before.coefficients)

    def within_limits(self, before: Self) -> Self:
        limited = self.arrays_of(self.coefficients.clip(*self._limits(before)))
        return self.replace(**{name: limited[name] for name in limited.keys() & set(self.trained_arrays())})

    def _imagined_zeros(self, prior: Prior | None) -> np.ndarray:
        """(rows, dim, 2), like the counts among the statistics."""
        if not self.has_zero_mass:
            return np.zeros(2)
        if prior is None:
            share = np.where(self.arrays["zero_mass"] > 0, self.arrays["data_zeros"], 0)
            strength = np.array(weak_priors.STRENGTH)
        else:
            share, strength = prior.centre.arrays["zero_mass"], _strengths(prior)
        return strength * np.stack([share, 1 - share], axis=-1)

    def _penalty(self, prior: Prior | None) -> Penalty:
        """A declared prior is a Gaussian about its centre's coefficients, with the information of its observations."""
        split = 1 + self.declaration.covariate_dim
        if prior is None:
            variances = variance_prior(self.arrays, self.arrays["noise"], self.arrays["data_variance"])
            centre = self.flat_coefficients(variances.spread)
            information = np.full(1 + len(self.further), WEAK_PRECISION)
            if self.link is IDENTITY:
                information[0] = 0
            if self.spread:
                information[1] = 0
        else:
            centre, information = prior.centre.coefficients, _strengths(prior) * prior.centre.information
        precision = np.zeros((*information.shape[:-1], len(self.columns), len(self.columns)))
        precision[..., :split, :split] = information[..., :1, None] * self.arrays["covariate_moments"]
        places = np.arange(split, len(self.columns))
        precision[..., places, places] = information[..., 1:]
        if prior is None and self.spread:
            strength = variances.once_for(self.declaration, self.columns[split]).strength
            return Penalty(centre, precision, strength, split, self.spread.power)
        return Penalty(self.nearest(centre), precision)

    def nearest(self, coefficients: np.ndarray) -> np.ndarray:
        """Of the coefficients that mean the same as these, those nearest to its own."""
        return coefficients

    @cached_property
    def information(self) -> np.ndarray:
        """(rows, dim, predictors): the Fisher information of one observation at the mean covariates, from draws."""
        mean = self.arrays.get("covariate_moments", np.eye(1 + self.declaration.covariate_dim))[:, :1]
        natural = self.natural(self.predictors(self.coefficients, mean)[0])
        repeated = (np.repeat(each, 512, axis=-1) for each in natural)
        drawn = self.draw(np.random.default_rng(0), *repeated).astype(float)
        return np.stack([np.square(each).mean(axis=-1) for each in self.gradient(self.features(drawn), *natural)], -1)

    def halves(self) -> tuple[Self, Self]:
        if self.further and self.intercept in self.declaration.shared:  # Only spreads can tell such components apart.
            name = next(iter(self.further))
            return self.replace(**{name: self.arrays[name] / 1.5}), self.replace(**{name: self.arrays[name] * 1.5})
        step = np.zeros_like(self.coefficients)
        step[..., 0] = SPLIT_DEVIATIONS / np.sqrt(np.maximum(self.information[..., 0], 1e-300))
        if self.link is not IDENTITY:
            step = step.clip(max=1)
        step[..., 0] *= self.arrays.get("split_signs", 1)
        lower, upper = (self.arrays_of(self.coefficients + sign * step)[self.intercept] for sign in (-1, 1))
        return self.replace(**{self.intercept: lower}), self.replace(**{self.intercept: upper})

    def location_unit(self, further: list[np.ndarray]) -> np.ndarray | float:
        """A distance on the link's scale over which the gradient is nearly linear, given the further logs."""
        return 1.0


def _strengths(prior: Prior) -> np.ndarray:
    """(rows or 1, 1, 1)"""
    return prior.strength * (np.ones(1) if prior.shares is None else prior.shares)[:, None, None]


class _Likelihood(Problem):
    """The weighted log-likelihood of a family's batches, as a function of its coefficients."""

    def __init__(self, family: Family, batches: list[Batch]) -> None:
        self.family, self.batches = family, batches

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        total = np.zeros(coefficients.shape[:2])
        for batch in self.batches:
            predictors, _ = self.family.predictors(coefficients[batch.rows], batch.regressors)
            total[batch.rows] += weighted_sum(
                batch.weights, self.family.log_density(batch.features, *self.family.natural(predictors))
            )
        return total

    def derivatives(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Second derivatives by the predictors come from differences of the gradient."""
        family, size = self.family, coefficients.shape[-1]
        gradient, hessian = np.zeros(coefficients.shape), np.zeros((*coefficients.shape, size))
        for batch in self.batches:
            predictors, slope = family.predictors(coefficients[batch.rows], batch.regressors)
            first = family.gradient(batch.features, *family.natural(predictors))
            second = []
            for number, predictor in enumerate(predictors):
                step = 1e-6 * (1.0 if number else family.location_unit(predictors[1:]))
                moved = [*predictors[:number], predictor + step, *predictors[number + 1 :]]
                changed = family.gradient(batch.features, *family.natural(moved))
                second.append([batch.weights * (new - old) / step for new, old in zip(changed, first, strict=True)])
            # Each column belongs to one predictor, and moves it at some rate.
            owners = [0] * len(batch.regressors) + list(range(1, len(predictors)))
            rates = [1.0, *(slope * each for each in batch.regressors[1:]), *([1.0] * len(predictors[1:]))]
            for i in range(size):
                gradient[batch.rows, :, i] += (batch.weights * first[owners[i]] * rates[i]).sum(axis=-1)
                for j in range(i + 1):
                    hessian[batch.rows, :, i, j] += (second[owners[i]][owners[j]] * (rates[i] * rates[j])).sum(axis=-1)
        return gradient, hessian + np.tril(hessian, -1).mT
