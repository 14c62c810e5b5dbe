"""What all Gaussians share: their start, their floors and weak prior, and the M step of diagonal covariances."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dbnav.cpds import weak_priors
from dbnav.cpds.arithmetic import MIN_OCCUPANCY
from dbnav.cpds.data import Data, Pieces
from dbnav.cpds.distribution import SPLIT_DEVIATIONS, Distribution
from dbnav.cpds.moments import moments
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting

COVARIANCES = ("diagonal", "full", "spherical", "tied")
FLOORS = {
    "variance_floor": Setting.number("Training keeps every variance at or above this.", exclusiveMinimum=0),
    "relative_floor": Setting.number(
        "A variance floor, as a share of the training data's variance.", minimum=0, maximum=1
    ),
}
SCALE_AXES = {
    "floor": ("dim",),
    "data_variance": ("dim",),
    "noise": ("dim",),  # the variance within a state, roughly
    "split_signs": ("dim",),  # of the principal axis of the noise
    "scarcity": ("one",),  # see `weak_priors.scarcity`
}
"""What training takes from the data before its first step."""


class VariancePrior(NamedTuple):
    """In every row, `strength` imagined observations that lie about the row's own mean with this `spread`."""

    strength: float
    spread: Any
    """Variances, or a covariance matrix."""

    def once_for(self, declaration: Declaration, name: str) -> "VariancePrior":
        """If the rows have no spreads of their own in the array `name`, they share one row's prior between them."""
        return self._replace(strength=self.strength * max(1, declaration.own_rows(name)) / declaration.rows)


NO_PRIOR = VariancePrior(0.0, 0.0)


class Gaussian(Distribution):
    """The base of the diagonal and the linear Gaussians. `gaussian_forms` picks one of them for a declaration."""

    positive = ("variances", "floor", "data_variance", "noise")
    for_training = (*SCALE_AXES, "covariate_moments", "noise_covariance")
    takes_covariates = True
    solves_constraints = True

    def in_words(self) -> str:
        return "a Gaussian with spherical covariance" if self.spherical else "a Gaussian"

    @cached_property
    def spherical(self) -> bool:
        return self.declaration.choice("covariance", COVARIANCES) == "spherical"

    @property
    def open(self) -> bool:
        return "means" not in self.arrays

    def limit_size(self, dim: int) -> None:
        """Claim room for the statistics, which are what is largest."""
        width = dim + self.declaration.covariate_dim
        self.declaration.limit_size(width**2 if "slopes" in self.axes else width)

    @property
    def variances(self) -> np.ndarray:
        """(rows, dim)"""
        return self.arrays["variances"]

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(rows, dim, 1 + covariates)"""
        means = self.arrays["means"][..., None]
        return np.concatenate([means, self.arrays.get("slopes", means[..., :0])], axis=-1, dtype=float)

    @cached_property
    def roots(self) -> np.ndarray:
        """The covariances' lower Cholesky factors."""
        return np.sqrt(self.variances)[..., None] * np.eye(self.variances.shape[-1])

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        """Subclasses give `score_sequences` and `sequence_statistics`, which run their kernels."""
        out = np.empty((len(data.values), len(rows)))
        self.score_sequences(Pieces.of(data), rows[None], out)
        return out

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        return self.sequence_statistics(Pieces.of(data), rows[None], posteriors)

    def statistics_of_products(self, products: np.ndarray) -> np.ndarray:
        """Its statistics, from each row's sum of z z', where z is 1, the covariates and the residual."""
        return products

    def flat(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays other than `means` for a start with this variance everywhere."""
        if self.spherical:
            variance = np.full_like(variance, variance.mean())
        return {"variances": np.tile(variance, (self.declaration.rows, 1))}

    def scales(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays that are `for_training`."""
        return measure_scales(self.declaration, data.values, variance)

    def prepare(self, data: Data) -> Self:
        self.limit_size(data.values.shape[1])
        mean, variance = moments(data.values)
        scales = self.scales(data, variance)
        flat = self.flat(data, np.maximum(variance, scales["floor"]))
        prepared = self.replace(**{"means": np.tile(mean, (self.declaration.rows, 1)), **flat, **scales, **self.arrays})
        return prepared.expecting(len(data.values))

    @property
    def spread_name(self) -> str:
        return "covariances" if "covariances" in self.axes else "variances"

    def expecting(self, frames: float) -> Self:
        """Frames are scarce if few are left for each spread once the means and slopes have been fitted."""
        declared = self.declaration
        fitted = declared.own_rows("means") + declared.own_rows("slopes") * declared.covariate_dim
        spreads = max(1, declared.own_rows(self.spread_name))
        if self.spread_name == "covariances":
            fitted += spreads * ((self.dim or 1) - 1)
        return self.replace(scarcity=np.array([weak_priors.scarcity(frames, max(fitted, spreads))]))

    def noise_spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """The spread within a state, and that of all the data, in the form of a `VariancePrior`'s."""
        return self.arrays["noise"], self.arrays["data_variance"]

    @cached_property
    def weak_prior(self) -> VariancePrior:
        if "noise" not in self.arrays:
            return NO_PRIOR
        return variance_prior(self.arrays, *self.noise_spreads()).once_for(self.declaration, self.spread_name)

    def fitted(self, statistics: np.ndarray, prior: VariancePrior) -> Self:
        """The M step."""
        raise NotImplementedError

    def maximise(self, statistics: np.ndarray) -> Self:
        return self.fitted(statistics, NO_PRIOR)

    def maximise_with_weak_prior(self, statistics: np.ndarray) -> Self:
        return self.fitted(statistics, self.weak_prior)

    def log_weak_prior(self) -> float:
        return log_variance_prior(self.weak_prior, self.variances)

    def best_variances(self, squares: np.ndarray, weights: np.ndarray, prior: VariancePrior) -> np.ndarray:
        """From (rows, dim) sums of squared residuals, and the weights of the frames in them."""
        if "variances" in self.declaration.held:
            return self.variances
        found = pooled_variances(squares, weights, prior, self.equal_axes("variances"))
        return self._floored(np.where(np.isnan(found) | (self.variances == 0), self.variances, found), self)

    def _floored(self, variances: np.ndarray, before: "Gaussian") -> np.ndarray:
        """A variance that was given below the floor is not raised, since that could lower the likelihood."""
        floor = self.arrays["floor"].max() if self.spherical else self.arrays["floor"]
        return np.maximum(variances, np.minimum(floor, before.variances))

    def within_limits(self, before: Self) -> Self:
        return self.replace(variances=self._floored(self.variances, before)) if "floor" in self.arrays else self

    def halves(self) -> tuple[Self, Self]:
        step = SPLIT_DEVIATIONS * np.sqrt(self.variances) * self.arrays.get("split_signs", 1)
        if "means" in self.declaration.shared:  # Only their spreads can tell such components apart.
            return self.replace(variances=self.variances / 2), self.replace(variances=self.variances * 1.5)
        return self.replace(means=self.arrays["means"] - step), self.replace(means=self.arrays["means"] + step)

    def equal_axes(self, name: str) -> tuple[int, ...]:
        shared = super().equal_axes(name)
        return (*shared, 1) if name == "variances" and self.spherical else shared

    def free_in_row(self, name: str) -> int:
        dim = self.dim or 0
        if name == "covariances":
            return dim * (dim + 1) // 2
        return 1 if name == "variances" and self.spherical else super().free_in_row(name)

    def free_parameters(self) -> int:
        return self.declaration.rows * sum(map(self.free_in_row, self.parameter_names()))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        if "weights" in arrays and arrays["weights"].shape == (self.declaration.rows, 1):
            # Version 0.1 stored every Gaussian as a mixture, if need be of one component.
            arrays = {
                name: array[:, 0] if name in self.axes and self.by_row(name) and array.shape[1:2] == (1,) else array
                for name, array in arrays.items()
                if name != "weights"
            }
        return super().restore(arrays)


def variance_floor(declaration: Declaration, variance: np.ndarray) -> np.ndarray:
    """The larger of `variance_floor` and `relative_floor` times the training data's variance.

    The default only keeps a variance from reaching zero: 1e-6, or less for data whose own variance is below 1.
    """
    absolute: np.ndarray | float = declaration.number("variance_floor", 1e-6, lowest=1e-300)
    if "variance_floor" not in declaration.settings:
        absolute = absolute * np.where(variance > 1e-290, np.minimum(variance, 1), 1)
    return np.maximum(absolute, declaration.number("relative_floor", 0.0, highest=1) * variance)


def measure_scales(
    declaration: Declaration, values: np.ndarray, variance: np.ndarray, residuals: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The arrays of `SCALE_AXES`. `residuals` are what the continuous parents leave unexplained of the `values`."""
    floor, pairs = variance_floor(declaration, variance), weak_priors.sampled_pairs(*values.shape)
    steps = values[pairs + 1] - values[pairs]
    noise = weak_priors.noise_variance(steps, variance)
    if residuals is not None:
        variance = moments(residuals)[1]
        noise = np.minimum(noise, variance)
    if declaration.weak_prior and "variance_floor" not in declaration.settings:
        floor = np.maximum(floor, weak_priors.repeat_floor(values[pairs], noise))
    return {
        "floor": floor,
        "data_variance": np.maximum(variance, floor),
        "noise": np.maximum(noise, floor),
        "split_signs": _principal_signs(steps) if declaration.own_axes else np.ones(len(floor)),
        "scarcity": np.zeros(1),
    }


def _principal_signs(steps: np.ndarray) -> np.ndarray:
    """By the power method, on columns of equal size. If no axis has a third of the variance, all are +1."""
    steps = np.nan_to_num(steps)
    steps = steps / np.maximum(np.linalg.norm(steps, axis=0), 1e-300)
    axis = np.random.default_rng(0).normal(size=steps.shape[1])
    for _ in range(10):
        axis = steps.T @ (steps @ axis)
        axis /= max(np.abs(axis).max(), 1e-300)
    stands_out = 3 * np.square(steps @ axis).sum() > np.square(steps).sum() * (axis @ axis)
    return np.where(stands_out & (axis < 0), -1.0, 1.0)


def variance_prior(arrays: Mapping[str, np.ndarray], within: np.ndarray, overall: np.ndarray) -> VariancePrior:
    """A little of the spread `within` a state and, if frames are too few to show any, up to one frame's of all."""
    scarcity = float(arrays["scarcity"].clip(0, 1)[0])
    count = weak_priors.STRENGTH + scarcity
    return VariancePrior(count, (weak_priors.STRENGTH * within + scarcity * overall) / count)


def log_variance_prior(prior: VariancePrior, variances: np.ndarray) -> float:
    """0 at the prior's own spread, and negative elsewhere."""
    if not prior.strength:
        return 0.0
    ratios = np.divide(prior.spread, variances, where=variances > 0, out=np.ones(variances.shape))
    return -0.5 * prior.strength * float((ratios - 1 - np.log(ratios)).sum())


def pooled_variances(squares: np.ndarray, weights: np.ndarray, prior: VariancePrior, axes: tuple[int, ...]) -> Any:
    """The best variances that are equal along `axes`, in the shape of `squares`; NaN where there are no frames."""
    seen = weights.sum(axis=axes, keepdims=True) > MIN_OCCUPANCY
    total = (squares + prior.strength * prior.spread).sum(axis=axes, keepdims=True)
    weight = (weights + prior.strength).sum(axis=axes, keepdims=True)
    return np.broadcast_to(np.divide(total, weight, where=seen, out=np.full(total.shape, np.nan)), squares.shape)
