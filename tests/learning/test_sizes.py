"""Fitting a model over a range of its constants."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dbnav
from dbnav import DbnavError
from dbnav.cli import main

LAGS = {
    "constants": {"order": 0},
    "nodes": {"y": {"dim": 1, "observed": True, "parents": ["last order of y"], "gaussian": "learn"}},
}
CHAIN = {"states": "states", "parents": ["prev(s)"], "table": "learn"}
HMM = {
    "constants": {"states": 2},
    "nodes": {"s": CHAIN, "x": {"observed": True, "parents": ["s"], "gaussian": "learn"}},
}


def ringing(length):
    y = np.random.default_rng(0).normal(size=length)
    for t in range(2, length):
        y[t] += 0.6 * y[t - 1] - 0.5 * y[t - 2]
    return y


def test_the_order_of_one_series_is_found_and_its_future_is_held_out():
    y = ringing(600)
    sizes = dbnav.choose_sizes(LAGS | {"prior": 0}, {"y": y}, {"order": np.arange(1)})
    ends = [300, 400, 500, 600]
    logs = [
        -0.5
        * (np.log(2 * np.pi * y[:start].var()) + (y[start : start + 100] - y[:start].mean()) ** 2 / y[:start].var())
        for start in ends[:-1]
    ]
    assert sizes.best.held_out == pytest.approx(np.mean(logs), rel=1e-10)
    sizes = dbnav.choose_sizes(LAGS, {"y": y}, {"order": range(5)})
    assert sizes.best.constants == {"order": 2}
    assert_allclose([size.bic for size in sizes.tried], [size.model.bic({"y": y}) for size in sizes.tried])


def test_whole_sequences_are_held_out_by_their_weights():
    data, weights = [{"y": each} for each in ringing(90).reshape(3, 30)], np.array([1, 2, 0.5])
    blank = dbnav.load(LAGS)
    scores = [blank.fit(data, weights=weights * (np.arange(3) != left)).score(data[left]) for left in range(3)]
    found = dbnav.choose_sizes(blank, data, {"order": [0]}, weights=weights).best.held_out
    assert found == pytest.approx(weights @ scores / (30 * weights.sum()), rel=1e-10)


def test_the_number_of_states_is_found_with_any_workers():
    rng = np.random.default_rng(0)
    frames = {"x": rng.normal(5.0 * np.repeat(rng.integers(3, size=40), 10))}
    one, two = (dbnav.choose_sizes(HMM, frames, {"states": [2, 3, 4]}, folds=0, workers=count) for count in (1, 2))
    assert (one.best.constants, one.best_held_out) == ({"states": 3}, None)
    assert one.to_pandas().equals(two.to_pandas())


def test_last_stands_for_several_earlier_frames():
    assert dbnav.load(LAGS, {"order": 2}).to_dict()["nodes"]["y"]["parents"] == ["prev(y)", "prev(prev(y))"]
    for order in (-1, 1.5, 65, "many"):
        with pytest.raises(DbnavError, match="'order' must be a whole number of frames from 0 to 64"):
            dbnav.load(LAGS, {"order": order})


@pytest.mark.parametrize(
    ("constants", "cause"),
    [
        ({}, "which constants"),
        ({"order": []}, "no values"),
        ({"odrer": [1]}, "Did you mean 'order'"),
        ({"order": range(10**12)}, "limit"),
    ],
)
def test_bad_ranges_are_refused(constants, cause):
    with pytest.raises(DbnavError, match=cause):
        dbnav.choose_sizes(LAGS, {"y": ringing(20)}, constants)


def test_lags_that_would_be_scored_on_different_frames_are_refused():
    conditional = {**LAGS, "nodes": {"y": {**LAGS["nodes"]["y"], "initial": "given"}}}
    with pytest.raises(DbnavError, match="would be scored on different frames"):
        dbnav.choose_sizes(conditional, {"y": ringing(20)}, {"order": [1, 2]})


def test_the_command_writes_the_table_the_plot_and_the_best_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lags.yaml").write_text(json.dumps(LAGS))
    np.savez("y.npz", y=ringing(300))
    with pytest.raises(SystemExit) as ended:
        main(
            [
                "sizes",
                "lags.yaml",
                "y.npz",
                "--vary",
                "order=0..3",
                "-o",
                "b.dbn",
                "--table",
                "t.csv",
                "--plot",
                "p.svg",
                "--json",
            ]
        )
    report = json.loads(capsys.readouterr().out)
    assert (ended.value.code or 0, report["best"], dbnav.load("b.dbn").constants) == (0, {"order": 2}, {"order": 2})
    assert_allclose(
        np.loadtxt("t.csv", delimiter=",", skiprows=1, usecols=3), [each["bic"] for each in report["sizes"]]
    )
    assert "held-out nats a frame" in (tmp_path / "p.svg").read_text()
