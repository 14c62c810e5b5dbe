"""What all Gaussian mixtures share: their settings, variance floors, start and growth."""

from abc import abstractmethod
from typing import Self

import numpy as np

from dbnav.cpds.distribution import Data, Distribution, moments
from dbnav.language.declaration import Declaration

SPLIT_DEVIATIONS = 0.2
FLOOR_KEYS = ("variance_floor", "relative_floor")


class Gaussian(Distribution):
    """Training starts with one component in each row, and splits the heaviest until there are `mixtures`."""

    positive = ("variances", "floor")
    probabilities = ("weights",)
    takes_covariates = True

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        from dbnav.cpds.diagonal_gaussian import DiagonalGaussian
        from dbnav.cpds.linear_gaussian import FullGaussian, LinearGaussian

        numbers = ("weights", "means", "variances", "covariances", "slopes")
        declaration.allow("mixtures", "covariance", *FLOOR_KEYS, *numbers)
        variance_floor(declaration, np.ones(1))
        given, components = declaration.settings, declaration.integer("mixtures", 1, highest=10_000)
        full = declaration.choice("covariance", ("diagonal", "full")) == "full" or "covariances" in given
        family = FullGaussian if full else LinearGaussian if declaration.covariate_dim else DiagonalGaussian
        dim = declaration.dim or 1
        if "means" in given and not declaration.dim:
            dim = max(1, declaration.numbers(given["means"]).size // (declaration.rows * components))
        family(declaration).limit_size(dim)
        sizes = {"components": components, "dim": dim, "covariates": declaration.covariate_dim}
        arrays = {}
        for key in (key for key in numbers if key in given):
            if key not in family.axes or (key == "slopes" and not declaration.covariate_dim):
                cause = "`slopes` need a continuous parent" if key == "slopes" else "give `covariances` instead"
                raise declaration.error(cause, key=key)
            if "means" not in given:
                raise declaration.error(f"`{key}` cannot be given without `means`", key=key)
            if key == "weights":
                arrays[key] = declaration.probabilities(given[key], components)
            else:
                own = (sizes[axis] for axis in family.axes[key][1:])
                arrays[key] = declaration.array(given[key], *own, positive=key == "variances")
        if arrays:
            arrays.setdefault("weights", np.full((declaration.rows, components), 1 / components))
            if "slopes" in family.axes and not declaration.covariate_dim:
                arrays["slopes"] = np.zeros((declaration.rows, components, dim, 0))
        return family(declaration, **arrays).checked()

    def limit_size(self, dim: int) -> None:
        """The statistics are what is largest."""
        width = dim + self.declaration.covariate_dim
        self.declaration.limit_size(self.declaration.integer("mixtures", 1) * width ** (1 + ("slopes" in self.axes)))

    def checked(self) -> Self:
        return self

    @property
    def ready(self) -> bool:
        return self.arrays.keys() >= self.axes.keys() - {"floor", "covariate_moments"}

    @property
    def variances(self) -> np.ndarray:
        """(rows, components, dim)"""
        return self.arrays["variances"]

    @abstractmethod
    def flat(self, data: Data, shape: tuple[int, ...], variance: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays other than `weights`, `means` and `floor` for a start with this variance everywhere."""

    def prepare(self, data: Data) -> Self:
        self.limit_size(data.values.shape[1])
        mean, variance = moments(data.values)
        floor = variance_floor(self.declaration, variance)
        shape = self.arrays["means"].shape if self.arrays else (self.declaration.rows, 1, len(mean))
        flat = {"weights": np.ones(shape[:2]), "means": np.broadcast_to(mean, shape)}
        flat |= self.flat(data, shape, np.maximum(variance, floor))
        prepared = self.replace(**{**flat, **self.arrays})
        # A floor above a given variance would make the first step lower the likelihood.
        return prepared.replace(floor=np.minimum(floor, prepared.variances.min(axis=(0, 1))))

    def grow(self) -> Self | None:
        weights = self.arrays["weights"]
        if weights.shape[1] >= self.declaration.integer("mixtures", 1):
            return None
        heaviest = np.arange(len(weights)), weights.argmax(axis=1)
        grown = {
            name: np.concatenate([array, array[heaviest][:, None]], axis=1)
            for name, array in self.arrays.items()
            if self.axes[name][0] == "rows"
        }
        step = SPLIT_DEVIATIONS * np.sqrt(self.variances[heaviest])
        grown["means"][heaviest] -= step
        grown["means"][:, -1] += step
        grown["weights"][heaviest] /= 2
        grown["weights"][:, -1] /= 2
        return self.replace(**grown)

    def shaped(self) -> dict[str, np.ndarray]:
        """As a model file has them: without `mixtures` there is no axis for the components."""
        shaped = {name: array for name, array in super().shaped().items() if name != "covariate_moments" and array.size}
        if "mixtures" in self.declaration.settings:
            return shaped
        shaped.pop("weights", None)
        axis = len(self.declaration.shape)
        return {name: array if name == "floor" else array.squeeze(axis) for name, array in shaped.items()}

    def free_parameters(self) -> int:
        dim, declared = self.dim or 0, self.declaration
        spread = dim * (dim + 1) // 2 if "covariances" in self.axes else dim
        return declared.rows * (declared.integer("mixtures", 1) * (1 + dim * (1 + declared.covariate_dim) + spread) - 1)


def variance_floor(declaration: Declaration, variance: np.ndarray) -> np.ndarray:
    """The larger of `variance_floor` and `relative_floor` times the training data's variance.

    The default only keeps a variance from reaching zero: 1e-6, or less for data whose own variance is below 1.
    """
    absolute: np.ndarray | float = declaration.number("variance_floor", 1e-6, lowest=1e-300)
    if "variance_floor" not in declaration.settings:
        absolute = absolute * np.where(variance > 1e-290, np.minimum(variance, 1), 1)
    return np.maximum(absolute, declaration.number("relative_floor", 0.0, highest=1) * variance)
