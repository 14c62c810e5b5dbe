"""Forecasts, joint posteriors and residuals, in Python and on the command line."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gaussian_oracle import Oracle
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.structural import UnobservedComponents

import dbnav
from dbnav.cli import main
from dbnav.engine import residuals

VOLUME = nile.load_pandas().data["volume"].to_numpy(dtype=float)
COLLAPSING = {"inference": "collapsing"}


@pytest.fixture(scope="module")
def level():
    blank = dbnav.load("local-level", {"start": 1000, "start_variance": 1e5})
    return blank.with_parameters({"level": {"variances": 1469.1}, "y": {"variances": 15099}})


def observed(model, length, seed=0, **options):
    drawn = model.sample(length, seed=seed, **options)
    return {name: own for name, own in drawn.items() if name not in model.graph.hidden}


def moves_ahead(model, node, frames, steps):
    """A chain's probabilities in the frames to come, by powers of its table."""
    last, table = model.filter(frames)[node][-1], model.parameters[node]["table"]
    return np.array([last @ np.linalg.matrix_power(table, step + 1) for step in range(steps)])


def test_forecast_and_residuals_of_a_kalman_filter_are_those_of_statsmodels(level):
    volume = np.where(np.arange(100) % 17 == 14, np.nan, VOLUME)
    peer = UnobservedComponents(volume, "llevel")
    peer.ssm.initialize_known([1000], [[1e5]])
    result = peer.filter([15099, 1469.1])
    found = level.forecast({"y": volume}, 5)
    assert found.exact and set(found) == {"level", "y"}
    assert_allclose(np.hstack(found["y"].interval(0.8)), result.get_forecast(5).conf_int(alpha=0.2), rtol=1e-9)
    expected = np.where(np.isnan(volume), np.nan, result.standardized_forecasts_error[0])
    assert_allclose(level.residuals({"y": volume})["y"][:, 0], expected, atol=1e-9)


def test_an_hmm_forecasts_a_mixture():
    model = dbnav.load("umbrella")
    frames = observed(model, 20)
    found, rain = model.forecast(frames, 3), moves_ahead(model, "rain", frames, 3)
    means, variances = (model.parameters["humidity"][name][:, 0] for name in ("means", "variances"))
    assert found.exact
    assert_allclose(found["rain"], rain)
    assert_allclose(found["umbrella"], rain @ model.parameters["umbrella"]["table"])
    assert_allclose(found["humidity"].mean[:, 0], rain @ means)
    assert_allclose(found["humidity"].covariance[:, 0, 0], rain @ (variances + means**2) - (rain @ means) ** 2)
    for end, share in zip(found["humidity"].interval(0.9), (0.05, 0.95), strict=True):
        assert_allclose((rain * stats.norm.cdf(end, means, variances**0.5)).sum(axis=1), share, atol=0.005)


def test_counts_are_forecast_by_simulation():
    model = dbnav.load("poisson-hmm")
    [state], frames = model.graph.hidden, observed(model, 30)
    [count] = frames
    found = model.forecast(frames, 4)
    assert not found.exact
    assert_allclose(
        found[count].mean, moves_ahead(model, state, frames, 4) @ model.parameters[count]["rates"], atol=0.1
    )


@pytest.mark.parametrize("past", [[0.3, 1.5, 2.0], [0.3, 1.5, np.nan], [0.3]])
def test_a_switching_autoregression_agrees_with_all_its_paths(past):
    model = dbnav.load("autoregressive-hmm")
    found, oracle = model.forecast({"x": past}, 3), Oracle(model, {"x": [*past, np.nan, np.nan, np.nan]})
    mean, covariance = (each[-3:] for each in oracle.marginals("x"))
    assert_allclose(found["regime"], oracle.probabilities("regime")[-3:])
    assert_allclose(found["x"].mean, mean)
    assert_allclose(found["x"].covariance, covariance)
    upper = found["x"].interval()[1][-1, 0]
    below = [stats.norm.cdf(upper, each.mean[-1], each.covariance[-1, -1] ** 0.5) for each in oracle.branches]
    assert oracle.weights @ below == pytest.approx(0.975, abs=0.004)


def test_an_autoregression_of_another_family_is_simulated():
    rule = {"mixtures": 2, "means": [0, 2], "slopes": [0.5, 0.5], "variances": [1, 1]}
    y = {"dim": 1, "observed": True, "parents": ["prev(y)"], "initial": "given", "gaussian": rule}
    model = dbnav.load({"nodes": {"y": y}})
    found = model.forecast({"y": [0, 10]}, 2)["y"]
    assert_allclose(found.mean[:, 0], [6, 4], atol=0.04)
    assert_allclose(found.covariance[:, 0, 0], [2, 2.5], rtol=0.04)
    with pytest.raises(dbnav.DbnavError, match="needs 'y' in frame 2"):
        model.forecast({"y": [0, 10, np.nan]}, 2)


def test_a_forecast_needs_the_given_nodes():
    model = dbnav.load("input-output-hmm")
    frames = observed(model, 10, given={"temperature": np.linspace(0, 30, 10)})
    with pytest.raises(dbnav.DbnavError, match="needs the given node 'temperature'"):
        model.forecast(frames, 2)
    online, later = model.online(), {"temperature": [5.0, 25.0]}
    for t in range(10):
        online.update({name: own[t] for name, own in frames.items()})
    [found] = model.forecast([frames], 2, given=later)
    for name, expected in online.predict(2, later).items():
        assert_allclose(found[name], expected)


def test_joint_posteriors_across_frames(level):
    frames = {"y": VOLUME[:6]}
    found = level.joint(frames, ["level", "prev(prev(level))"])
    mean, covariance = Oracle(level, frames).gaussian(("level", 4), ("level", 2))
    assert_allclose(found.mean[4], mean)
    assert_allclose(found.covariance[4], covariance)
    assert np.isnan(found.mean[:2]).all()
    model = dbnav.load("autoregressive-hmm")
    for x in [0.3, 1.0, 1.5, 2.0], [0.3, np.nan, 1.5, 2.0]:
        oracle, expected = Oracle(model, {"x": x}), np.zeros((4, 2, 2))
        for weight, branch in zip(oracle.weights, oracle.branches, strict=True):
            for t in range(1, 4):
                expected[t, branch.path["regime", t - 1], branch.path["regime", t]] += weight
        assert_allclose(model.joint({"x": x}, ["prev(regime)", "regime"]), expected, atol=1e-10)
    with pytest.raises(dbnav.DbnavError, match="all discrete or all Gaussian"):
        model.joint({"x": x}, ["regime", "x"])


def test_an_hmm_has_forecast_pseudo_residuals():
    model = dbnav.load("umbrella")
    humidity = observed(model, 30)["humidity"]
    humidity[7] = 500
    table, first = model.parameters["rain"]["table"], model.parameters["rain/initial"]["table"]
    predicted = np.vstack([first, model.filter({"humidity": humidity})["rain"][:-1] @ table])
    means, variances = (model.parameters["humidity"][name][:, 0] for name in ("means", "variances"))
    above = (predicted * stats.norm.sf(humidity, means, variances**0.5)).sum(axis=1)
    found = model.residuals({"humidity": humidity})["humidity"][:, 0]
    assert 30 < found[7] < 100
    assert_allclose(np.delete(found, 7), np.delete(stats.norm.isf(above), 7), atol=1e-9)


@pytest.mark.parametrize("name", ["poisson-hmm", "full-covariance-hmm", "autoregressive-hmm", "factorial", "tracker"])
def test_the_true_model_has_white_residuals(name):
    model = dbnav.load(name)
    found = np.hstack(list(model.residuals(observed(model, 2000), **COLLAPSING).values()))
    assert min(stats.kstest(column, "norm").pvalue for column in found.T) > 0.003
    assert abs(np.corrcoef(found[1:, 0], found[:-1, 0])[0, 1]) < 0.07


def test_residuals_of_a_model_too_large_to_list():
    model, inputs = dbnav.load("three-streams"), {"sentence": "yes no no yes no yes"}
    drawn = [observed(model, 500, seed, inputs=inputs) for seed in range(3)]
    found = np.concatenate([own[:, 0] for each in model.residuals(drawn, inputs) for own in each.values()])
    assert stats.kstest(found[~np.isnan(found)], "norm").pvalue > 0.01
    small = dbnav.load("umbrella")
    frames = {"humidity": observed(small, 30)["humidity"]}
    engine = small._calls.checked_engine(frames, None, {})
    rows = residuals._rows_by_filtering(engine, small.distributions, engine.sequences[0], "humidity")
    simulated = residuals._of_any_family(frames["humidity"], rows, np.random.default_rng(0))
    assert_allclose(simulated, small.residuals(frames)["humidity"], atol=0.04)


def test_the_tracker_beats_each_sensor_and_the_plain_filter():
    errors = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/tracker.py"))["errors"]([0, 1], [7, 8, 9], 8)
    both = errors.pop("tracker, both sensors")[0]
    assert all(both < 0.8 * filtered for filtered, _ in errors.values())


def test_the_commands(level, tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.out + printed.err

    monkeypatch.chdir(tmp_path)
    level.save("nile.dbn")
    pd.DataFrame({"y": VOLUME}).to_csv("nile.csv", index=False)
    frames = {"y": VOLUME}
    assert "exact (Kalman filter)" in run("check nile.dbn")
    assert "collapsing" in run("check tracker")
    assert "1104.3 +- 114.5" in run("explain nile.dbn nile.csv")
    assert "Inference is approximate" in run("explain tracker --observe bearing=1,2")
    assert "-639.300" in run("infer nile.dbn nile.csv -o level.csv --viterbi path.npz")
    assert_allclose(pd.read_csv("level.csv")["level.deviation"], level.smooth(frames)["level"].deviation[:, 0])
    assert "95% intervals (exact)" in run("forecast nile.dbn nile.csv -n 3 -o ahead.csv --plot ahead.svg")
    assert_allclose(pd.read_csv("ahead.csv")["y.upper"], level.forecast(frames, 3)["y"].interval()[1][:, 0])
    report = json.loads(run("residuals nile.dbn nile.csv --json --plot residuals.svg"))["residuals"]["y"]
    assert report["deviation"] == pytest.approx(level.residuals(frames)["y"].std())
    run("joint nile.dbn nile.csv --node level --node prev(level) -o joint.npz --plot joint.svg")
    assert np.load("joint.npz")["covariance"].shape == (100, 2, 2)
    run("plot posteriors nile.dbn nile.csv -o posteriors.svg")
    assert "no lattice" in run("plot lattice nile.dbn -o lattice.svg", 2)
    run("forecast nile.dbn nile.csv -o nile.csv", 2)
    run("sample umbrella -o days.csv")
    run("joint umbrella days.csv --node prev(rain) --node rain -o pairs.csv --plot pairs.svg")
    assert pd.read_csv("pairs.csv").columns[3] == "prev(rain) & rain=dry & wet"
