"""The kernels for full covariances, narrow frames and wide ones, against SciPy and sums written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import dbnav
from dbnav.cpds import Data


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("dim", "covariates"), [(1, 0), (1, 2), (3, 1), (10, 0), (9, 2), (16, 0), (37, 1)])
@pytest.mark.parametrize("frames", [1, 9, 523])
def test_scores_and_statistics(frames, dim, covariates, tied):
    rng, rows = np.random.default_rng(dim), np.arange(3)
    roots = rng.normal(size=(1 if tied else 3, dim, dim + 1))
    numbers = {"means": rng.normal(size=(3, dim)), "covariances": np.resize(roots @ roots.mT, (3, dim, dim))}
    slopes = rng.normal(size=(3, dim, covariates))
    nodes = {"s": {"states": 3, "table": "learn"}, "u": {"given": True, "dim": covariates or 1}}
    nodes["x"] = {"observed": True, "dim": dim, "parents": ["s", "u"] if covariates else ["s"]}
    nodes["x"]["gaussian"] = numbers | {"slopes": slopes} if covariates else numbers
    gaussian = dbnav.load({"nodes": nodes}).distributions["x"]
    data, posteriors = (
        Data(rng.normal(size=(frames, dim)), rng.normal(size=(frames, covariates))),
        rng.random((frames, 3)),
    )
    residuals = [data.values - numbers["means"][row] - data.covariates @ slopes[row].T for row in rows]
    expected = np.c_[*(multivariate_normal(cov=numbers["covariances"][r]).logpdf(residuals[r]) for r in rows)]
    assert_allclose(gaussian.log_prob(data, rows), expected, rtol=1e-8)
    stacked = [np.c_[np.ones(frames), data.covariates, own] for own in residuals]
    sums = [z.T * posteriors[:, row] @ z for row, z in enumerate(stacked)]
    assert_allclose(gaussian.statistics(data, rows, posteriors), sums, rtol=1e-10, atol=1e-10)
    if dim > 1:
        data.values[-1, 0] = np.nan
        for row in rows:
            expected[-1, row] = multivariate_normal(cov=numbers["covariances"][row, 1:, 1:]).logpdf(
                residuals[row][-1, 1:]
            )
        assert_allclose(gaussian.log_prob(data, rows), expected, rtol=1e-8)
