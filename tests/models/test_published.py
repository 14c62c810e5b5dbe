"""The built-ins from the applied literature reach their published maxima from the default start.

The figures are those of statsmodels' `regime_switching` tests, which also hold the series, and of moveHMM.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dbnav

PEER = "statsmodels.tsa.regime_switching.tests"


@cache
def series(name):
    if name == "elk":
        if not (path := Path(os.environ.get("DBNAV_DATA", "")) / "sequences" / "elk.csv").is_file():
            pytest.skip("needs sequences/elk.csv under DBNAV_DATA")
        return [
            {key: own[key] for key in ("step", "angle", "water")} for _, own in pd.read_csv(path).groupby("sequence")
        ]
    if name.startswith("federal-funds"):
        return {"rate": pytest.importorskip(f"{PEER}.test_markov_regression").fedfunds}
    tests = pytest.importorskip(f"{PEER}.test_markov_autoregression")
    if name == "hamilton":
        return {"growth": tests.rgnp}
    table = pd.read_csv(Path(tests.__file__).parent / "results" / "mar_filardo.csv")
    return {"growth": table["dlip"][1:], "leading": table["dmdlleading"][:-1]}


@cache
def fitted(name):
    return dbnav.load(name).fit(series(name))


@pytest.mark.parametrize(
    ("name", "published", "parameters", "within"),
    [
        ("hamilton", -181.26339, 9, 3e-5),
        ("filardo", -586.5718, 11, 1e-4),
        ("federal-funds", -508.636, 5, 5e-4),
        ("federal-funds-lag", -264.71069, 7, 3e-5),
        ("elk", -1887.446, 15, 5e-4),
    ],
)
def test_the_default_fit_reaches_the_published_likelihood(name, published, parameters, within):
    model = fitted(name)
    assert np.sum(model.score(series(name))) == pytest.approx(published, abs=within)
    assert model.free_parameters == dbnav.load(name).free_parameters == parameters
    assert np.diff(model.history.objective).min(initial=0) > -1e-9


def test_hamiltons_estimates_have_the_published_likelihood_and_standard_errors():
    estimates = {
        "mu": {"value": [-0.358811, 1.163516]},
        "phi": {"value": [0.013486, -0.057521, -0.246983, -0.212923]},
        "regime": {"table": [[0.754673, 0.245327], [0.095915, 0.904085]]},
        "growth": {"variances": np.exp(2 * -0.262658)},
    }
    published = dbnav.load("hamilton").with_parameters(estimates)
    assert published.score(series("hamilton")) == pytest.approx(-181.26339, abs=5e-6)
    for model in (published, fitted("hamilton")):
        errors, order = model.standard_errors(series("hamilton")), model.parameters["mu"]["value"].argsort()
        assert_allclose(errors["regime"]["table"][order, 0], [0.0965, 0.0377], atol=1e-4)
        assert_allclose(errors["mu"]["value"][order], [0.2645, 0.0745], atol=1e-4)
