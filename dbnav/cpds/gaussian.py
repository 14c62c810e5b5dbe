"""What all Gaussians share: their settings, variance floors and start."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Self

import numpy as np

from dbnav.cpds.distribution import Data, Distribution, moments
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting

FLOORS = {
    "variance_floor": Setting.number("Training keeps every variance at or above this.", exclusiveMinimum=0),
    "relative_floor": Setting.number(
        "A variance floor, as a share of the training data's variance.", minimum=0, maximum=1
    ),
}


class Gaussian(Distribution):
    """The base of the diagonal and the linear Gaussians. `gaussian_forms` picks one of them for a declaration."""

    positive = ("variances", "floor")
    for_training = ("floor", "covariate_moments")
    takes_covariates = True

    def in_words(self) -> str:
        return "a Gaussian"

    def limit_size(self, dim: int) -> None:
        """Claim room for the statistics, which are what is largest."""
        width = dim + self.declaration.covariate_dim
        self.declaration.limit_size(width**2 if "slopes" in self.axes else width)

    @property
    def variances(self) -> np.ndarray:
        """(rows, dim)"""
        return self.arrays["variances"]

    @abstractmethod
    def flat(self, data: Data, variance: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays other than `means` and `floor` for a start with this variance everywhere."""

    def prepare(self, data: Data) -> Self:
        self.limit_size(data.values.shape[1])
        mean, variance = moments(data.values)
        floor = variance_floor(self.declaration, variance)
        flat = {"means": np.tile(mean, (self.declaration.rows, 1)), **self.flat(data, np.maximum(variance, floor))}
        prepared = self.replace(**{**flat, **self.arrays})
        # A floor above a given variance would make the first step lower the likelihood.
        return prepared.replace(floor=np.minimum(floor, prepared.variances.min(axis=0)))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        if "weights" in arrays and arrays["weights"].shape == (self.declaration.rows, 1):
            # Version 0.1 stored every Gaussian as a mixture, if need be of one component.
            arrays = {
                name: array[:, 0] if name in self.axes and self.by_row(name) and array.shape[1:2] == (1,) else array
                for name, array in arrays.items()
                if name != "weights"
            }
        return super().restore(arrays)

    def free_parameters(self) -> int:
        dim, declared = self.dim or 0, self.declaration
        spread = dim * (dim + 1) // 2 if "covariances" in self.axes else dim
        return declared.rows * (dim * (1 + declared.covariate_dim) + spread)


def variance_floor(declaration: Declaration, variance: np.ndarray) -> np.ndarray:
    """The larger of `variance_floor` and `relative_floor` times the training data's variance.

    The default only keeps a variance from reaching zero: 1e-6, or less for data whose own variance is below 1.
    """
    absolute: np.ndarray | float = declaration.number("variance_floor", 1e-6, lowest=1e-300)
    if "variance_floor" not in declaration.settings:
        absolute = absolute * np.where(variance > 1e-290, np.minimum(variance, 1), 1)
    return np.maximum(absolute, declaration.number("relative_floor", 0.0, highest=1) * variance)
