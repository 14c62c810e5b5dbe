"""A discrete node whose log-odds are linear in continuous parents."""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from dbnav.cpds.affine import Affine
from dbnav.cpds.arithmetic import MIN_OCCUPANCY
from dbnav.cpds.data import Data, Prior
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.domains import Reals
from dbnav.cpds.family import WEAK_PRECISION
from dbnav.cpds.moments import covariate_moments, moments
from dbnav.language.declaration import Declaration

# There are no sufficient statistics, so the weighted frames themselves are kept: (data, rows, posteriors) parts.
Statistics = list[tuple[Data, np.ndarray, np.ndarray]]
STEPS = 25


class Softmax(Affine):
    """p(state k) is proportional to exp(biases[k] + slopes[k] @ covariates).

    A prior is a Gaussian about its centre's biases and slopes, with its strength as the precision. Only the
    differences between the states matter, so training leaves the first state's numbers as they are.
    """

    axes = {
        "biases": ("rows", "states"),
        "slopes": ("rows", "states", "covariates"),
        "covariate_moments": ("regressors", "regressors"),
    }
    for_training = ("covariate_moments",)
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
        flat = {"biases": np.zeros(shape[:2]), "slopes": np.zeros(shape)}
        return self.replace(**{**flat, "covariate_moments": covariate_moments(data.covariates), **self.arrays})

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        biases = rng.normal(0, 0.5, self.arrays["biases"].shape)
        return self.replace(biases=biases - biases[:, :1]).with_constraints_of(self)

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
        return self._fitted(statistics, self._about_zero(np.zeros_like(self._identity)))

    def update(self, statistics: Statistics, prior: Prior | None) -> Self:
        return self._fitted(statistics, self._penalty(prior))

    def _fitted(self, statistics: Statistics, penalty: "_Penalty") -> Self:
        coefficients = self.coefficients.copy()
        for row in range(len(coefficients)):
            parts = [(data, weights[:, rows == row].sum(axis=1)) for data, rows, weights in statistics if row in rows]
            if sum(weights.sum() for _, weights in parts) > MIN_OCCUPANCY:
                data = Data(*(np.concatenate(arrays) for arrays in zip(*(data for data, _ in parts), strict=True)))
                own = _Penalty(penalty.centre[row], penalty.precision)
                found = _climb(coefficients[row], data, np.concatenate([weights for _, weights in parts]), own)
                coefficients[row, 1:] = (found - found[0] + coefficients[row, 0])[1:]
        return self.replace(biases=coefficients[..., 0], slopes=coefficients[..., 1:]).with_constraints_of(self)

    @property
    def _identity(self) -> np.ndarray:
        return np.eye(self.coefficients.shape[-1])

    def _penalty(self, prior: Prior | None) -> "_Penalty":
        """The weak prior is on the mean square of the logits, over the training data."""
        if prior is not None:
            return _Penalty(prior.centre.coefficients, prior.strength * self._identity)
        if self.declaration.weak_prior and "covariate_moments" in self.arrays:
            return self._about_zero(WEAK_PRECISION * self.arrays["covariate_moments"])
        return self._about_zero(np.zeros_like(self._identity))

    def _about_zero(self, precision: np.ndarray) -> "_Penalty":
        return _Penalty(np.zeros_like(self.coefficients), precision)

    def log_prior(self, prior: Prior | None) -> float:
        return -self._penalty(prior).loss(self.coefficients)[0]

    def expected_log_prob(self, statistics: Statistics) -> float:
        return sum(float((weights * self.log_prob(data, rows)).sum()) for data, rows, weights in statistics)

    def domain(self, name: str) -> Reals:
        domain = Reals(self.arrays[name])
        domain.free[:, 0] = False
        return domain

    def free_in_row(self, name: str) -> int:
        states, *others = self.row_shape(name)
        return (states - 1) * math.prod(others)

    def sample_maps(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """With Gumbel noise added to the logits, each state is the highest with its softmax probability."""
        maps = self.coefficients[rows]
        maps[..., 0] += rng.gumbel(size=maps.shape[:2])
        return maps

    def free_parameters(self) -> int:
        declared = self.declaration
        return declared.rows * (len(declared.states or ()) - 1) * (1 + declared.covariate_dim)


class _Penalty(NamedTuple):
    """A Gaussian prior on each state's coefficients, which ignores what all the states have in common."""

    centre: np.ndarray
    precision: np.ndarray

    def loss(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log prior, and its gradient."""
        offset = coefficients - self.centre
        offset -= offset.mean(axis=-2, keepdims=True)
        gradient = offset @ self.precision
        return 0.5 * float((gradient * offset).sum()), gradient


def _regressors(covariates: np.ndarray) -> np.ndarray:
    return np.vstack([np.ones(len(covariates)), covariates.T])


def _climb(start: np.ndarray, data: Data, weights: np.ndarray, penalty: _Penalty) -> np.ndarray:
    """Weighted logistic regression by L-BFGS from `start`, on standardised covariates so that units do not matter."""
    from scipy.optimize import minimize

    mean, variance = moments(data.covariates)
    standardise = np.diag(np.r_[1, 1 / np.sqrt(np.where(variance > 0, variance, 1))])
    standardise[1:, 0] = -mean * standardise.diagonal()[1:]
    regressors, total = _regressors(data.covariates), weights.sum()
    targets = np.where(data.values[:, 0] == np.arange(len(start))[:, None], weights, 0.0)

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = start + step.reshape(start.shape) @ standardise
        logs, (value, gradient) = log_softmax(coefficients @ regressors, axis=0), penalty.loss(coefficients)
        value -= (targets * logs).sum()
        gradient = gradient + (np.exp(logs) * weights - targets) @ regressors.T
        return value / total, (gradient @ standardise.T).ravel() / total

    options = {"maxiter": STEPS, "gtol": 1e-9, "ftol": 1e-14}
    found = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    return start + found.x.reshape(start.shape) @ standardise
