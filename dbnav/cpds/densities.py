"""The parameters, scores and samples of families whose dimensions are independent. `family` adds their training.

A family has a location, which continuous parents shift through a link, and up to two further parameters, which are
positive. Arrays here are (rows, dim, frames), or broadcast to that.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from dbnav.cpds.arithmetic import log
from dbnav.cpds.data import Data
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.gaussian import SCALE_AXES
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting

BLOCK_VALUES = 1 << 16
LARGEST_LOG = 230
"""That of 1e100, the largest number that a model file may hold."""
LARGEST_LOGIT = 36
"""Above it, a probability is rounded to 1."""
ZERO_MASS = {
    "zero_mass": Setting(
        forms.one_of(forms.LEARN, forms.PROBABILITIES), "(parents..., dim): a probability that is set aside for 0."
    )
}
_TRAINING_AXES = {**SCALE_AXES, "data_mean": ("dim",), "data_zeros": ("dim",), "covariate_moments": ("regressors",) * 2}

Arrays = tuple[np.ndarray, ...]


class Link(NamedTuple):
    """From a location to the scale on which it is linear in the continuous parents, and back."""

    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]


IDENTITY = Link(np.positive, np.positive)
LOG = Link(np.log, lambda linear: np.exp(linear.clip(-LARGEST_LOG, LARGEST_LOG)))
LOGIT = Link(
    lambda p: np.log(p) - np.log1p(-p), lambda linear: 1 / (1 + np.exp(-linear.clip(-LARGEST_LOG, LARGEST_LOGIT)))
)


def axes_of(*names: str) -> dict[str, tuple[str, ...]]:
    """The `axes` of a family with these parameters."""
    return {**dict.fromkeys(names, ("rows", "dim")), "slopes": ("rows", "dim", "covariates"), **_TRAINING_AXES}


class Densities(Distribution):
    """With continuous parents and a link other than the identity, `biases` take the place of the location's array."""

    location: ClassVar[str] = "means"
    link: ClassVar[Link] = IDENTITY
    further: ClassVar[dict[str, float]] = {}
    """The further parameters, each with the value on which the weak prior is centred unless its `spread` decides it."""
    counts: ClassVar[bool] = False
    """Whether its values are whole numbers, so that 0 has a probability even without `zero_mass`."""
    typical: ClassVar[float] = 0.5
    """A value that it can have, to stand in for missing ones."""
    settings = {}
    for_training = tuple(_TRAINING_AXES)
    takes_covariates = True

    def features(self, values: np.ndarray) -> Arrays:
        """What the density needs of the values."""
        return (values,)

    @abstractmethod
    def log_density(self, features: Arrays, location: np.ndarray, *further: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, location: np.ndarray, *further: np.ndarray) -> np.ndarray: ...

    def shift(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """What `slopes @ covariates` adds to the location on its link's scale, and the derivative of that."""
        return linear, 1.0

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        blank, given = cls(declaration), declaration.settings
        for key in given:
            if key in cls.axes and key not in blank.parameter_names():
                needs = (
                    "with a continuous parent, give `biases`" if key == cls.location else "it needs a continuous parent"
                )
                raise declaration.error(f"`{key}` cannot be given here: {needs}", key=key)
        learns_zeros = "zero_mass" in given and str(given["zero_mass"].value).lower() in ("learn", "true")
        numbers = declaration.without(["zero_mass"]) if learns_zeros else declaration
        declaration.limit_size(cls.given_dim(numbers) * (3 + declaration.covariate_dim) ** 2)
        family = cls(declaration, **cls.given_arrays(numbers))
        family.check()
        return family

    def check(self) -> None:
        if self.link is LOGIT and np.isin(self.arrays.get(self.location, ()), (0, 1)).any():
            raise self.declaration.error(f"`{self.location}` must lie strictly between 0 and 1", key=self.location)

    @property
    def intercept(self) -> str:
        """The name of the array that sets the location when all continuous parents are 0."""
        return "biases" if self.declaration.covariate_dim and self.link is not IDENTITY else self.location

    @property
    def has_zero_mass(self) -> bool:
        return "zero_mass" in self.declaration.settings

    def parameter_names(self) -> list[str]:
        slopes = ["slopes"] if self.declaration.covariate_dim else []
        return [self.intercept, *slopes, *self.further, *(["zero_mass"] if self.has_zero_mass else [])]

    def named(self, words: str) -> str:
        return f"{words} with a mass at zero" if self.has_zero_mass else words

    @property
    def open(self) -> bool:
        return self.intercept not in self.arrays

    def free_parameters(self) -> int:
        return self.declaration.rows * sum(map(self.free_in_row, self.parameter_names()))

    @cached_property
    def columns(self) -> list[str]:
        """The array to which each of the `coefficients` belongs."""
        return [self.intercept, *(["slopes"] * self.declaration.covariate_dim), *self.further]

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(rows, dim, columns): the intercept on the link's scale, the slopes, and the logs of the further ones."""
        intercept = self.arrays[self.intercept]
        parts = [intercept if self.intercept == "biases" else self.link.forward(intercept)]
        parts += [*np.moveaxis(self.arrays["slopes"], -1, 0)] if self.declaration.covariate_dim else []
        return np.stack([*parts, *(np.log(self.arrays[name]) for name in self.further)], axis=-1)

    def arrays_of(self, coefficients: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays that have these `coefficients`."""
        split, intercept = 1 + self.declaration.covariate_dim, coefficients[..., 0]
        arrays = {self.intercept: intercept if self.intercept == "biases" else self.link.inverse(intercept)}
        if split > 1:
            arrays["slopes"] = coefficients[..., 1:split]
        return arrays | {name: np.exp(coefficients[..., split + k]) for k, name in enumerate(self.further)}

    def predictors(
        self, coefficients: np.ndarray, regressors: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray | float]:
        """The location on its link's scale and the further parameters' logs; and the derivative of the `shift`."""
        split = len(regressors)
        shift, slope = self.shift(coefficients[..., 1:split] @ regressors[1:]) if split > 1 else (0.0, 1.0)
        further = [coefficients[..., column, None] for column in range(split, coefficients.shape[-1])]
        return [coefficients[..., :1] + shift, *further], slope

    def natural(self, predictors: list[np.ndarray]) -> Arrays:
        """The location and the further parameters themselves, as `log_density` and `draw` take them."""
        return (self.link.inverse(predictors[0]), *map(np.exp, predictors[1:]))

    def _split(self, data: Data) -> tuple[np.ndarray, np.ndarray, Arrays, np.ndarray]:
        """Which values are present and which the mass at zero may have given; their features; and the regressors."""
        values = np.ascontiguousarray(data.values.T)
        present = ~np.isnan(values)
        zero = values == 0 if self.has_zero_mass else np.zeros(values.shape, dtype=bool)
        features = self.features(np.where(present if self.counts else present & ~zero, values, self.typical))
        return present, zero, features, np.vstack([np.ones(len(data.values)), np.nan_to_num(data.covariates.T)])

    def _log_densities(self, rows: np.ndarray, features: Arrays, regressors: np.ndarray) -> np.ndarray:
        return self.log_density(features, *self.natural(self.predictors(self.coefficients[rows], regressors)[0]))

    def _with_zero_mass(self, rows: np.ndarray, logs: np.ndarray, zero: np.ndarray) -> np.ndarray:
        mass = self.arrays["zero_mass"][rows, :, None]
        logs = logs + log(1 - mass)
        return np.where(zero, np.logaddexp(log(mass), logs) if self.counts else log(mass), logs)

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(data.values), len(rows)))
        size = max(256, BLOCK_VALUES // (len(rows) * data.values.shape[1]))
        for block in (slice(start, start + size) for start in range(0, len(out), size)):
            present, zero, features, regressors = self._split(Data(data.values[block], data.covariates[block]))
            with np.errstate(over="ignore"):
                logs = self._log_densities(rows, features, regressors)
            if self.has_zero_mass:
                logs = self._with_zero_mass(rows, logs, zero)
            out[block] = (logs if present.all() else np.where(present, logs, 0)).sum(axis=1).T
        return out

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        own, split = self.coefficients[rows], 1 + covariates.shape[1]
        location = own[..., 0] + self.shift(np.einsum("ndc,nc->nd", own[..., 1:split], covariates))[0]
        values = self.draw(rng, *self.natural([location, *np.moveaxis(own[..., split:], -1, 0)])).astype(float)
        if self.has_zero_mass:
            values[rng.random(values.shape) < self.arrays["zero_mass"][rows]] = 0
        return values
