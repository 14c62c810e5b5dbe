"""The joint Gaussian of a whole short sequence, written out for every path of the discrete nodes."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


class Branch(NamedTuple):
    """One discrete path, log p(path, frames), and the Gaussian of all continuous values given both."""

    path: dict
    log_joint: float
    mean: np.ndarray
    covariance: np.ndarray


class Oracle:
    """For models whose rules are tables and Gaussians, without `cases`. Frames have state indices, or NaN."""

    def __init__(self, model, frames):
        self.model, self.nodes = model, model.graph.nodes
        self.frames = {name: np.asarray(own, dtype=float).reshape(len(own), -1) for name, own in frames.items()}
        self.length = len(next(iter(self.frames.values())))
        self.places, self.size = {}, 0
        for t, (name, node) in itertools.product(range(self.length), self.nodes.items()):
            if not node.states:
                self.places[name, t] = np.arange(self.size, self.size + node.dim)
                self.size += node.dim
        cells = [(name, t) for t in range(self.length) for name, node in self.nodes.items() if node.states]
        options = [self._options(*cell) for cell in cells]
        self.branches = [self._branch(dict(zip(cells, path, strict=True))) for path in itertools.product(*options)]
        self.log_likelihood = logsumexp([branch.log_joint for branch in self.branches])
        self.weights = np.exp([branch.log_joint - self.log_likelihood for branch in self.branches])

    def _options(self, name, t):
        value = self.frames[name][t, 0] if name in self.frames else np.nan
        return range(len(self.nodes[name].states)) if np.isnan(value) else [int(value)]

    def rule(self, name, t, path):
        """The rule that applies, and the row of its distribution."""
        [rule] = self.nodes[name].rules_at(t)
        states = [path[parent, t - lag] for parent, lag in rule.parents]
        return rule, np.ravel_multi_index(states, self.model.graph.declarations[rule.parameter].shape) if states else 0

    def inputs(self, rule, t):
        return np.concatenate([[], *(self.places[parent, t - lag] for parent, lag in rule.covariates)]).astype(int)

    def _branch(self, path):
        log_joint, offsets = 0.0, np.zeros(self.size)
        slopes, noise = np.zeros((2, self.size, self.size))
        values = np.full(self.size, np.nan)
        for t, (name, node) in itertools.product(range(self.length), self.nodes.items()):
            own = self.places.get((name, t))
            if node.given:
                if own is not None:
                    offsets[own] = self.frames[name][t]
                continue
            rule, row = self.rule(name, t, path)
            arrays = self.model.distributions[rule.parameter].arrays
            if node.states:
                log_joint += np.log(arrays["table"][row, path[name, t]])
                continue
            if name in self.frames:
                values[own] = self.frames[name][t]
            offsets[own] = arrays["means"][row]
            spread = arrays["covariances"][row] if "covariances" in arrays else np.diag(arrays["variances"][row])
            noise[np.ix_(own, own)] = spread
            if rule.covariates:
                slopes[np.ix_(own, self.inputs(rule, t))] = arrays["slopes"][row]
        spreading = np.linalg.inv(np.eye(self.size) - slopes)
        mean, covariance, seen = spreading @ offsets, spreading @ noise @ spreading.T, ~np.isnan(values)
        if not seen.any():
            return Branch(path, log_joint, mean, covariance)
        log_joint += multivariate_normal.logpdf(values[seen], mean[seen], covariance[np.ix_(seen, seen)])
        gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
        return Branch(path, log_joint, mean + gain @ (values - mean)[seen], covariance - gain @ covariance[seen])

    def probabilities(self, name):
        states = np.array([[branch.path[name, t] for t in range(self.length)] for branch in self.branches])
        return np.einsum("b,bts->ts", self.weights, np.eye(len(self.nodes[name].states))[states])

    def gaussian(self, *cells):
        """The mean and covariance of some (node, frame) pairs."""
        own = np.concatenate([self.places[cell] for cell in cells])
        means = np.array([branch.mean[own] for branch in self.branches])
        mean = self.weights @ means
        within = sum(
            w * branch.covariance[np.ix_(own, own)] for w, branch in zip(self.weights, self.branches, strict=True)
        )
        return mean, within + (self.weights * (means - mean).T) @ (means - mean)

    def marginals(self, name):
        means, covariances = zip(*(self.gaussian((name, t)) for t in range(self.length)), strict=True)
        return np.array(means), np.array(covariances)

    def regression(self, name, row=0):
        """The M step for one row of a node's main rule: (means and slopes, covariance)."""
        sums, node = 0, self.nodes[name]
        for t, (weight, branch) in itertools.product(
            range(node.order, self.length), zip(self.weights, self.branches, strict=True)
        ):
            rule, own_row = self.rule(name, t, branch.path)
            absent = node.observed and name not in self.model.graph.covariates and np.isnan(self.frames[name][t]).all()
            if own_row == row and not absent:
                own = np.r_[self.inputs(rule, t), self.places[name, t]]
                mean = np.r_[1, branch.mean[own]]
                sums += weight * (np.outer(mean, mean) + np.pad(branch.covariance[np.ix_(own, own)], (1, 0)))
        split = len(sums) - node.dim
        coefficients = np.linalg.solve(sums[:split, :split], sums[:split, split:]).T
        return coefficients, (sums[split:, split:] - coefficients @ sums[:split, split:]) / sums[0, 0]
