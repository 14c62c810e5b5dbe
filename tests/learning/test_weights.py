"""Weights of sequences, in calls and in files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import hmm

import dbnav
from dbnav import DbnavError
from dbnav.cli import main
from dbnav.sequences import read_sequences

SPEC = hmm([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [0, 3], [1, 1])
TRUE = dbnav.load(SPEC)
DATA = [{"x": each["x"]} for each in TRUE.sample(40, count=4, seed=0)]
COIN = dbnav.load({"prior": 0, "nodes": {"coin": {"states": 2, "observed": True, "table": "learn"}}})


def test_a_weighted_step_is_the_weighted_average():
    weights = np.array([0.25, 3.5, 0, 1])
    shares = np.vstack([weight * TRUE.smooth(each)["state"] for each, weight in zip(DATA, weights, strict=True)])
    trained = dbnav.load(SPEC | {"prior": 0}).fit(DATA, weights=weights, max_iter=1)
    expected = shares.T @ np.vstack([each["x"] for each in DATA]) / shares.sum(axis=0)[:, None]
    assert_allclose(trained.parameters["x"]["means"], expected, rtol=1e-11)
    assert_allclose(trained.history.objective, [weights @ TRUE.score(DATA), weights @ trained.score(DATA)], rtol=1e-12)


def test_a_weight_of_two_is_a_sequence_listed_twice_even_from_learn():
    state = {"states": 2, "parents": ["prev(state)"], "table": "learn"}
    blank = dbnav.load({"nodes": {"state": state, "x": {"observed": True, "parents": ["state"], "gaussian": "learn"}}})
    weighted = blank.fit(DATA, weights=[2, 1, 0, 1])
    listed = blank.fit([DATA[0], DATA[1], {"x": DATA[0]["x"].copy()}, DATA[3]])
    assert weighted.history == listed.history
    assert_array_equal(weighted.parameters["x"]["variances"], listed.parameters["x"]["variances"])


def test_an_impossible_sequence_may_have_the_weight_zero():
    model = dbnav.load({"nodes": {"die": {"states": 3, "observed": True, "table": [0.5, 0.5, 0], "prior": 0}}})
    assert_allclose(
        model.fit([{"die": [2]}, {"die": [0, 0, 0, 1]}], weights=[0, 1]).parameters["die"]["table"], [0.75, 0.25, 0]
    )


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 2], "one number for each of the 4 sequences"),
        ([1, -1, 1, 1], "sequence 1 has the weight -1"),
        ([1, 1, np.nan, 1], "sequence 2 has the weight nan"),
        (["a"] * 4, "must be a list of numbers"),
        ([0] * 4, "nothing to train on"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(DbnavError, match=cause):
        TRUE.fit(DATA, weights=weights)


@pytest.mark.parametrize("name", ["coins.csv", "coins.npz"])
def test_the_command_takes_weights_from_files(tmp_path, capsys, name):
    (tmp_path / "coins.csv").write_text("sequence;coin;weight\na;0;2,5\na;0;\nb;1;1\nb;0;1\n")
    np.savez(tmp_path / "coins.npz", coin=[0, 0, 1, 0], lengths=[2, 2], weight=[2.5, 1])
    COIN.save(tmp_path / "coin.dbn")
    with pytest.raises(SystemExit) as ended:
        main(["fit", str(tmp_path / "coin.dbn"), str(tmp_path / name), "-o", str(tmp_path / "out.dbn")])
    assert not ended.value.code
    assert_allclose(dbnav.load(tmp_path / "out.dbn").parameters["coin"]["table"], [6 / 7, 1 / 7])
    printed = capsys.readouterr()
    assert f"Weighted log-likelihood: {6 * np.log(6 / 7) + np.log(1 / 7):.6f}" in printed.out
    assert "'weight' is taken as the weight of each sequence" in printed.err


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,0,1\na,1,2\n", ":3: 'weight' changes within a sequence"),
        ("a,0,1\nb,1,\n", ":3: 'weight' is empty"),
        ("a,0,-1\n", ":2: 'weight' must be a number of 0 or more"),
    ],
)
def test_a_bad_column_of_weights_is_refused_with_its_line(tmp_path, rows, cause):
    (tmp_path / "coins.csv").write_text("sequence,coin,weight\n" + rows)
    with pytest.raises(DbnavError, match=cause):
        read_sequences(tmp_path / "coins.csv", COIN)
    assert set(read_sequences(tmp_path / "coins.csv", COIN, ["weight"]).weights) == {1}


def test_a_node_called_weight_keeps_its_column(tmp_path):
    (tmp_path / "scales.csv").write_text("weight,#weight\n70.5,3\n71,3\n")
    found = read_sequences(
        tmp_path / "scales.csv", dbnav.load({"nodes": {"weight": {"observed": True, "gaussian": "learn"}}})
    )
    assert (found.weights, found.frames[0]["weight"].ravel().tolist()) == ([3], [70.5, 71])
