"""Frames of a continuous node that the model does not explain."""

from typing import Any, Self

import numpy as np

from dbnav.cpds.affine import Affine
from dbnav.cpds.data import Data
from dbnav.cpds.distribution import Distribution
from dbnav.language.declaration import Declaration


class Unscored(Affine):
    """They add nothing to the likelihood, and have no parameters.

    With `initial: given` they are the first frames, on which the rest are conditioned; samples have zeros there. For a
    static node they are all later frames. The covariates are then the node's last value, which samples repeat.
    """

    axes = {}

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        return cls(declaration)

    @property
    def open(self) -> bool:
        return False

    def prepare(self, data: Data) -> Self:
        return self

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        return np.zeros((len(data.values), len(rows)))

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> float:
        return 0.0

    def maximise(self, statistics: Any) -> Self:
        return self

    def sample_maps(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.tile(np.eye(self.dim or 1, 1 + self.declaration.covariate_dim, k=1), (len(rows), 1, 1))

    def free_parameters(self) -> int:
        return 0
