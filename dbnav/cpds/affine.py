"""The base class of distributions that the sampler can draw from before it knows their continuous parents."""

from abc import abstractmethod

import numpy as np

from dbnav.cpds.distribution import Distribution


class Affine(Distribution):
    """Its draws are linear in the continuous parents, so they can be made before those are known."""

    takes_covariates = True

    @abstractmethod
    def sample_maps(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each row, a matrix that turns (1, covariates) into a value, or into scores of which the highest wins."""

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        results = np.einsum("nkc,nc->nk", self.sample_maps(rows, rng), np.c_[np.ones(len(rows)), covariates])
        return results.argmax(axis=1, keepdims=True) if self.discrete else results
