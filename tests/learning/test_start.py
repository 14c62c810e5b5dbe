"""From `learn`, training must end as high as it does from the true numbers."""

import numpy as np
import pytest
import transcripts
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import tiny_models
from sklearn.metrics import adjusted_rand_score

import dbnav
from dbnav.learning import effort
from dbnav.learning.arranging import arranged
from dbnav.learning.components import merged_clusters
from dbnav.learning.groups import Chain, chain_of
from dbnav.support.kmeans import kmeans


def sticky(states, stay=0.9):
    return np.where(np.eye(states), stay, (1 - stay) / (states - 1))


def forwards(states):
    return np.diag([0.85] * (states - 1) + [1]) + np.diag([0.15] * (states - 1), 1)


def chain(name, table):
    first = np.ones(len(table)) / len(table)
    return {"states": len(table), "parents": [f"prev({name})"], "initial": {"table": first}, "table": table}


def normal(means, variance=1.0, parents=("s",), **more):
    numbers = {"means": means, "variances": np.broadcast_to(variance, np.shape(means)), **more}
    return {"dim": np.shape(means)[-1], "observed": True, "parents": list(parents), "gaussian": numbers}


def opened(rule):
    """With `learn` for its numbers, but for the zeros of a table."""
    rule = dict(rule)
    if "table" in rule:
        possible = np.asarray(rule["table"]) > 0
        rule["table"] = "learn" if possible.all() else possible / possible.sum(axis=-1, keepdims=True)
    for family in rule.keys() & {"gaussian", "poisson", "additive"}:
        rule[family] = {key: value for key, value in rule[family].items() if key == "mixtures"}
    return {**rule, "initial": opened(rule["initial"])} if "initial" in rule else rule


def problem(nodes, count=12, length=150, **more):
    """The true model, the one to train, and simulated data."""
    true = dbnav.load({"nodes": nodes, **more})
    blank = dbnav.load({"nodes": {name: opened(node) for name, node in nodes.items()}, **more})
    seen = [name for name, node in nodes.items() if node.get("observed")]
    return true, blank, [{name: each[name] for name in seen} for each in true.sample(length, count=count, seed=0)]


def loss(true, blank, data):
    return true.fit(data).score(data).sum() - blank.fit(data).score(data).sum()


RNG = np.random.default_rng(0)
DICE = {"states": 6, "observed": True, "parents": ["s"], "table": [[1 / 6] * 6, [0.1] * 5 + [0.5]]}
CASINO = {"s": chain("s", np.array([[0.95, 0.05], [0.1, 0.9]])), "x": DICE}
COUNTS = {"dim": 1, "observed": True, "parents": ["s"], "poisson": {"rates": [1, 3, 10, 30, 100, 300]}}
LOADS = {"means": [[[0], [1.5]], [[0], [4]], [[0], [9]]], "variances": [0.1]}
RINGING = normal(np.zeros((2, 1)), parents=["s", "prev(x)"], slopes=[0.8, -0.6])
ORDERED = {**chain("s", forwards(4)), "initial": {"equals": 0}}
KINDS = {
    "casino": (CASINO, 30, 300),
    "counts": ({"s": chain("s", sticky(6)), "x": COUNTS},),
    "many states": ({"s": chain("s", sticky(14, 0.8)), "x": normal(RNG.normal(0, 5, (14, 2)))}, 20),
    "variances": ({"s": chain("s", sticky(3, 0.97)), "x": normal(np.zeros((3, 1)), [[1], [9], [81]])},),
    "noisy stream": (
        {"s": chain("s", sticky(3)), "x": normal([[0], [3], [6]]), "noise": normal(np.zeros((3, 8)), 100)},
    ),
    "mixtures": ({"s": chain("s", sticky(2)), "x": normal([[[0], [10], [20]], [[5], [15], [25]]], mixtures=3)},),
    "additive": (
        {name: chain(name, sticky(2)) for name in "abc"}
        | {"x": {"dim": 1, "observed": True, "parents": list("abc"), "additive": LOADS}},
    ),
    "autoregression": (
        {
            "s": chain("s", sticky(2, 0.95)),
            "x": {**RINGING, "initial": {"gaussian": {"means": [0, 0], "variances": [1, 1]}}},
        },
    ),
    "left to right": (
        {"s": {**chain("s", forwards(7)), "initial": {"equals": 0}}, "x": normal(RNG.normal(0, 3, (7, 1)))},
        25,
        60,
    ),
    "kinds of sequence": (
        {
            "kind": {"states": 3, "initial": {"table": np.ones(3) / 3}, "equals": "prev(kind)"},
            "s": ORDERED,
            "x": normal(RNG.normal(0, 3, (3, 4, 2)), parents=["kind", "s"]),
        },
        45,
        30,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_start_ends_as_high_as_the_truth(kind):
    assert loss(*problem(*KINDS[kind])) < 1


def test_an_ergodic_model_with_until_is_not_left_flat():
    end = {"states": 2, "parents": ["s"], "table": [[0.98, 0.02]] * 3}
    nodes = {"s": chain("s", sticky(3)), "end": end, "x": normal([[0], [4], [8]])}
    assert loss(*problem(nodes, 30, 1000, until="end == 1")) < 1


def test_long_data_are_searched_on_a_sample_and_trained_on_all(monkeypatch):
    monkeypatch.setattr(effort, "sample_size", lambda *_: 1500)
    assert loss(*problem(KINDS["counts"][0], 1, 10_000)) < 1


def test_missing_values_and_a_stream_that_some_sequences_lack():
    true, blank, data = problem(*KINDS["noisy stream"])
    for each in data[::2]:
        each["x"][::3] = np.nan
        del each["noise"]
    assert loss(true, blank, data) < 1


def test_an_input_may_pick_rows():
    nodes = {"s": chain("s", sticky(2)), "place": {"states": ["hall", "yard"], "equals": "room"}}
    nodes["x"] = normal([[[0], [4]], [[20], [24]]], parents=["place", "s"])
    inputs, rooms = {"room": {"one_of": ["hall", "yard"]}}, [{"room": "hall"}, {"room": "yard"}] * 4
    true = dbnav.load({"inputs": inputs, "nodes": nodes})
    data = [{"x": true.sample(100, room, seed=seed)["x"]} for seed, room in enumerate(rooms)]
    trained = dbnav.load({"inputs": inputs, "nodes": {name: opened(node) for name, node in nodes.items()}}).fit(
        data, rooms
    )
    assert_allclose(np.sort(trained.parameters["x"]["means"].ravel()), [0, 4, 20, 24], atol=0.3)


@pytest.mark.parametrize("dice", [np.full((2, 6), 1 / 6), np.random.default_rng(0).dirichlet(np.full(6, 4), 2)])
def test_given_numbers_on_a_plateau_are_not_called_converged(dice):
    true, _, data = problem(CASINO, 30, 300)
    stuck = dbnav.load({"nodes": {"s": chain("s", np.array([[0.45, 0.55], [0.6, 0.4]])), "x": {**DICE, "table": dice}}})
    trained = stuck.fit(data)
    assert trained.history.converged
    assert (np.diff(trained.history.objective) > -1e-8).all()
    assert trained.score(data).sum() > true.score(data).sum()


def test_a_chain_is_read_from_expressions_as_well_as_tables():
    coin = {"states": 2, "table": [0.5, 0.5]}
    place = {"states": 3, "initial": {"equals": 0}, "equals": "min(prev(place) + prev(coin), 2)"}
    kind = {"states": 2, "initial": {"table": [0.5, 0.5]}, "equals": "prev(kind)"}
    model = dbnav.load({"nodes": {"coin": coin, "place": place, "kind": kind}})
    place, kind = (chain_of(model.graph, model.distributions, name) for name in ("place", "kind"))
    assert_array_equal(place.moves > 0, [[1, 1, 0], [0, 1, 1], [0, 0, 1]])
    assert (place.is_ordered, place.first.tolist(), place.parts.tolist()) == (True, [1, 0, 0], [0, 0, 0])
    assert (kind.is_ordered, kind.parts.tolist()) == (False, [0, 1])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.permutations(range(9)))
def test_shuffled_labels_of_a_left_to_right_chain_are_put_back(order):
    states = np.tile(np.repeat(np.arange(9), 3), 2)
    time = np.arange(len(states)) % 27
    found = arranged(
        np.array(order)[states], Chain(np.eye(9)[0], forwards(9)), time > 0, time / 27, np.random.default_rng(0)
    )
    assert_array_equal(found, states)


@pytest.mark.parametrize("cluster", [kmeans, merged_clusters])
def test_clusters_far_from_the_origin_are_found_and_equal_points_do_no_harm(cluster):
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=3000)
    assert adjusted_rand_score(truth, cluster(1e9 + rng.normal(30 * np.eye(5)[truth]), 5, rng)) == 1
    assert len(set(cluster(np.ones((20, 2)), 3, rng))) == 1


@pytest.mark.filterwarnings("error", "ignore::dbnav.TrainingWarning")
@settings(max_examples=10, deadline=None)
@given(tiny_models())
def test_any_small_model_can_be_started_from_learn(tiny):
    assume(tiny.posterior()[1] is not None)
    spec = tiny.spec()
    blank = dbnav.load({**spec, "nodes": {name: opened(node) for name, node in spec["nodes"].items()}})
    assume(not np.isnan(np.asarray(tiny.frames["signal"], dtype=float)).all())
    trained = blank.fit(tiny.frames, max_iter=30)
    assert np.isfinite(trained.score(tiny.frames))
    assert (np.diff(trained.history.objective) > -1e-8).all()


@pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")
def test_a_model_that_follows_transcripts_leaves_the_hill_of_its_flat_start():
    case = transcripts.gaussians, 4, 3, 160
    assert transcripts.gap(*case, accelerate=False) > 0.05
    assert transcripts.gap(*case) < 0.01
