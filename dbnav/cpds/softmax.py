"""A discrete node whose log-odds are linear in continuous parents."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import log_softmax

from dbnav.cpds.distribution import MIN_OCCUPANCY, Affine, Data, Distribution, Prior, moments
from dbnav.language.declaration import Declaration

# There are no sufficient statistics, so the weighted frames themselves are kept: (data, rows, posteriors) parts.
Statistics = list[tuple[Data, np.ndarray, np.ndarray]]
STEPS = 25


class Softmax(Affine):
    """p(state k) is proportional to exp(biases[k] + slopes[k] @ covariates).

    A prior is a Gaussian about its centre's biases and slopes, with its strength as the precision.
    """

    axes = {"biases": ("rows", "states"), "slopes": ("rows", "states", "covariates")}
    description = "A discrete node whose log-odds are linear in its continuous parents."
    settings = {}
    discrete = True

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        declaration.allow(*cls.keys())
        size = len(declaration.states or ())
        declaration.limit_size(max(size, 1 + declaration.covariate_dim) * (1 + declaration.covariate_dim))
        if not declaration.covariate_dim:
            raise declaration.error("`softmax` needs a continuous parent", "Without one, use a `table`.")
        arrays = cls.given_arrays(declaration)
        if "slopes" in arrays:
            arrays.setdefault("biases", np.zeros((declaration.rows, size)))
        return cls(declaration, **arrays)

    def in_words(self) -> str:
        return "a softmax"

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(rows, states, 1 + covariates)"""
        return np.concatenate([self.arrays["biases"][..., None], self.arrays["slopes"]], axis=-1)

    def prepare(self, data: Data) -> Self:
        shape = self.declaration.rows, len(self.declaration.states or ()), self.declaration.covariate_dim
        return self.replace(**{"biases": np.zeros(shape[:2]), "slopes": np.zeros(shape), **self.arrays})

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        return self.replace(biases=rng.normal(0, 0.5, self.arrays["biases"].shape))

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        seen = np.flatnonzero(~np.isnan(data.values[:, 0]))
        logs = log_softmax(self.coefficients[rows] @ _regressors(data.covariates[seen]), axis=1)
        out = np.zeros((len(data.values), len(rows)))
        out[seen] = logs[:, data.values[seen, 0].astype(int), np.arange(len(seen))].T
        return out

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Statistics:
        seen = ~np.isnan(data.values[:, 0])
        return [(Data(data.values[seen], data.covariates[seen]), rows, posteriors[seen])]

    def maximise(self, statistics: Statistics) -> Self:
        return self.update(statistics, None)

    def update(self, statistics: Statistics, prior: Prior | None) -> Self:
        coefficients = self.coefficients.copy()
        for row in range(len(coefficients)):
            parts = [(data, weights[:, rows == row].sum(axis=1)) for data, rows, weights in statistics if row in rows]
            if sum(weights.sum() for _, weights in parts) > MIN_OCCUPANCY:
                data = Data(*(np.concatenate(arrays) for arrays in zip(*(data for data, _ in parts), strict=True)))
                centre = Prior(prior.centre.coefficients[row], prior.strength) if prior else Prior(0.0, 0.0)
                coefficients[row] = _climb(coefficients[row], data, np.concatenate([w for _, w in parts]), centre)
        return self.replace(biases=coefficients[..., 0], slopes=coefficients[..., 1:])

    def log_prior(self, prior: Prior | None) -> float:
        return (
            -0.5 * prior.strength * float(np.square(self.coefficients - prior.centre.coefficients).sum())
            if prior
            else 0.0
        )

    def sample_maps(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """With Gumbel noise added to the logits, each state is the highest with its softmax probability."""
        maps = self.coefficients[rows]
        maps[..., 0] += rng.gumbel(size=maps.shape[:2])
        return maps

    def free_parameters(self) -> int:
        declared = self.declaration
        return declared.rows * (len(declared.states or ()) - 1) * (1 + declared.covariate_dim)


def _regressors(covariates: np.ndarray) -> np.ndarray:
    return np.vstack([np.ones(len(covariates)), covariates.T])


def _climb(start: np.ndarray, data: Data, weights: np.ndarray, prior: Prior) -> np.ndarray:
    """Weighted logistic regression by L-BFGS from `start`, on standardised covariates so that units do not matter."""
    from scipy.optimize import minimize

    mean, variance = moments(data.covariates)
    standardise = np.diag(np.r_[1, 1 / np.sqrt(np.where(variance > 0, variance, 1))])
    standardise[1:, 0] = -mean * standardise.diagonal()[1:]
    regressors, total = _regressors(data.covariates), weights.sum()
    targets = (data.values[:, 0] == np.arange(len(start))[:, None]) * weights

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = start + step.reshape(start.shape) @ standardise
        logs, offset = log_softmax(coefficients @ regressors, axis=0), coefficients - prior.centre
        value = 0.5 * prior.strength * np.square(offset).sum() - (targets * logs).sum()
        gradient = prior.strength * offset + (np.exp(logs) * weights - targets) @ regressors.T
        return value / total, (gradient @ standardise.T).ravel() / total

    options = {"maxiter": STEPS, "gtol": 1e-9, "ftol": 1e-14}
    found = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    return start + found.x.reshape(start.shape) @ standardise
