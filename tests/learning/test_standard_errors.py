"""Standard errors against closed forms, and the summary that shows them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dbnav
from dbnav import DbnavError
from dbnav.cli import make_app

RNG = np.random.default_rng(0)
YEAR = np.linspace(1990, 2020, 200)
FRAMES = {"year": YEAR, "coin": RNG.choice(3, 200, p=[0.5, 0.3, 0.2]), "y": 1e-4 * (0.2 * YEAR + RNG.normal(size=200))}
NODES = {
    "year": {"given": True},
    "coin": {"states": ["a", "b", "c", "never"], "observed": True, "table": "learn"},
    "y": {"dim": 1, "observed": True, "parents": ["year"], "gaussian": "learn"},
}


@pytest.fixture(scope="module")
def trained():
    return dbnav.load({"nodes": NODES, "prior": 0}).fit(FRAMES)


def test_they_are_those_of_a_multinomial_and_of_least_squares(trained):
    errors, table = trained.standard_errors(FRAMES), trained.parameters["coin"]["table"]
    assert_allclose(errors["coin"]["table"], np.sqrt(table * (1 - table) / 200), rtol=1e-3)
    design, variance = np.c_[np.ones(200), YEAR], trained.parameters["y"]["variances"].item()
    expected = np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal())
    assert_allclose([errors["y"]["means"].item(), errors["y"]["slopes"].item()], expected, rtol=1e-3)
    assert errors["y"]["variances"].item() == pytest.approx(variance * np.sqrt(2 / 200), rel=1e-3)
    assert all(
        errors[name][key].shape == array.shape for name, own in trained.parameters.items() for key, array in own.items()
    )


@pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")
def test_what_the_data_do_not_determine_is_nan_and_what_is_fixed_is_zero():
    x = np.c_[RNG.normal(size=200), np.ones(200)]
    nodes = {
        "a": {"states": 3, "observed": True, "table": [0.2, 0.3, 0.5], "fixed": True},
        "b": {"states": 2, "given": True},
        "x": {"observed": True, "parents": ["a"], "gaussian": "learn"},
        "y": {"observed": True, "parents": ["a", "b"], "additive": "learn"},
    }
    frames = {"a": np.arange(200) % 2, "b": np.arange(200) // 100, "x": x, "y": x[:, 0]}
    model = dbnav.load({"nodes": nodes}).fit(frames)
    errors = model.standard_errors(frames)
    assert not errors["a"]["table"].any()
    assert_allclose(
        errors["x"]["means"][:, 0], [*np.sqrt(model.parameters["x"]["variances"][:2, 0] / 100), np.nan], rtol=1e-3
    )
    assert np.isnan(errors["x"]["variances"][:, 1]).all()  # on the floor
    assert np.isnan(errors["y"]["means"]).all()  # a constant can move from one parent to the other
    assert errors["y"]["variances"].item() == pytest.approx(model.parameters["y"]["variances"].item() / 10, rel=1e-2)


def test_a_model_that_is_not_at_its_maximum_is_not_taken_for_one(trained):
    with pytest.warns(dbnav.TrainingWarning, match="nats below its maximum"):
        trained.with_parameters({"coin": {"table": [0.3, 0.4, 0.3, 0]}}).standard_errors(FRAMES)
    with pytest.raises(DbnavError, match="not at a maximum"):
        trained.with_parameters({"y": {"means": 1}}).standard_errors(FRAMES)


def test_the_command_prints_and_writes_the_summary(trained, tmp_path, capsys):
    trained.save(model := tmp_path / "m.dbn")
    pd.DataFrame(FRAMES | {"coin": np.array(["a", "b", "c"])[FRAMES["coin"]]}).to_csv(
        data := tmp_path / "d.csv", index=False
    )
    make_app()(["summary", str(model), str(data), "-o", str(tmp_path / "e.csv")], standalone_mode=False)
    summary = trained.summary(FRAMES)
    assert capsys.readouterr().out.strip() == str(summary)
    assert f"BIC {trained.bic(FRAMES):.2f}" in str(summary)
    written = pd.read_csv(tmp_path / "e.csv").set_index(["array", "entry"])
    assert written.loc[("slopes", "year"), "standard_error"] == pytest.approx(
        trained.standard_errors(FRAMES)["y"]["slopes"].item()
    )
    make_app()(["summary", str(model), str(data), "--json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["aic"] == pytest.approx(trained.aic(FRAMES))


def test_numbers_that_a_prior_holds_do_not_stand_in_the_way():
    model = dbnav.load("autoregressive-hmm")  # its `initial` Gaussians see one frame between them
    frames = {"x": model.sample(200, seed=0)["x"]}
    errors = model.fit(frames).standard_errors(frames)
    assert all(np.isfinite(array).all() for array in errors["x"].values())
