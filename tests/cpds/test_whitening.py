"""The kernel of full covariances against NumPy and SciPy, frame by frame."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import dbnav
from dbnav.cpds.data import Data, Pieces


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 35), st.integers(0, 2), st.sampled_from([0, 0.1, 0.7]), st.integers(0, 99))
def test_scores_and_statistics_with_any_missing_values(dim, covariates, missing, seed):
    rng = np.random.default_rng(seed)
    roots, means, slopes = (
        rng.normal(size=(3, dim, dim)),
        rng.normal(size=(3, dim)),
        rng.normal(size=(3, dim, covariates)),
    )
    numbers = {"means": means, "covariances": roots @ roots.mT + 0.1 * np.eye(dim)}
    nodes = {"s": {"states": 3, "given": True}, "u": {"dim": max(1, covariates), "given": True}}
    rule = (
        {"parents": ["s", "u"], "gaussian": numbers | {"slopes": slopes}}
        if covariates
        else {"parents": ["s"], "gaussian": numbers}
    )
    gaussian = dbnav.load({"nodes": nodes | {"x": {"dim": dim, "observed": True, **rule}}}).distributions["x"]
    bounds, rows = np.array([0, 1, 36, 45]), rng.integers(3, size=(3, 2))
    x, u, weights = rng.normal(size=(45, dim)), rng.normal(size=(45, covariates)), rng.random((45, 2))
    x[np.repeat(rng.random((15, dim)) < missing, 3, axis=0)] = x[20] = np.nan  # patterns last three frames

    expected, sums = np.zeros((45, 2)), np.zeros((3, *2 * [1 + covariates + dim]))
    for frame, slot in np.ndindex(expected.shape):
        row, seen = rows[np.searchsorted(bounds, frame, "right") - 1, slot], ~np.isnan(x[frame])
        if seen.any():
            covariance, residual = numbers["covariances"][row], (x[frame] - means[row] - slopes[row] @ u[frame])[seen]
            expected[frame, slot] = multivariate_normal.logpdf(residual, cov=covariance[np.ix_(seen, seen)])
            gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
            z = np.r_[1, u[frame], gain @ residual]
            sums[row] += weights[frame, slot] * np.outer(z, z)
            sums[row, -dim:, -dim:] += weights[frame, slot] * (covariance - gain @ covariance[seen])

    pieces, found = Pieces.of(Data(x, u), bounds), np.empty((45, 2))
    gaussian.score_sequences(pieces, rows, found)
    assert_allclose(found, expected, rtol=1e-10, atol=1e-10)
    assert_allclose(gaussian.sequence_statistics(pieces, rows, weights), sums, rtol=1e-9, atol=1e-8)
