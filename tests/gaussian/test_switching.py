"""Discrete nodes beside unknown continuous values, against the enumeration of all their paths."""

from dataclasses import replace

import numpy as np
import pytest
from gaussian_oracle import Oracle
from numpy.testing import assert_allclose
from scipy.stats import norm

import dbnav
from dbnav.engine.gaussian.engine import GaussianEngine
from dbnav.language.expressions import Var

COLLAPSING = {"inference": "collapsing"}
UNIT = {"gaussian": {"means": 0, "variances": 1}}


def switching(seed, dim=2):
    """The mode chooses the dynamics, the offsets and both noises."""
    rng = np.random.default_rng(seed)

    def gaussian(size, gain):
        slopes = gain * np.linalg.qr(rng.normal(size=(2, dim, dim))).Q[:, :size]
        return {"means": rng.normal(size=(2, size)), "slopes": slopes, "variances": rng.uniform(0.1, 2, (2, size)) ** 2}

    first = {"parents": [], "gaussian": {"means": np.zeros(dim), "variances": np.full(dim, 4)}}
    nodes = {
        "s": {"states": 2, "parents": ["prev(s)"], "initial": {"table": [0.5, 0.5]}, "table": [[0.8, 0.2], [0.3, 0.7]]},
        "x": {"dim": dim, "parents": ["s", "prev(x)"], "initial": first, "gaussian": gaussian(dim, 0.9)},
        "y": {"dim": 1, "observed": True, "parents": ["s", "x"], "gaussian": gaussian(1, 1)},
    }
    return dbnav.load({"nodes": nodes, "prior": 0})


@pytest.mark.parametrize("seed", range(4))
def test_filtering_is_exact_for_two_frames(seed):
    model = switching(seed)
    frames = {"y": model.sample(2, seed=seed)["y"]}
    oracle, found = Oracle(model, frames), model.filter(frames, **COLLAPSING)
    assert_allclose(found.log_likelihood, oracle.log_likelihood, atol=1e-10)
    assert_allclose(found["s"][1], oracle.probabilities("s")[1], atol=1e-10)
    assert_allclose(found["x"].mean[1], oracle.gaussian(("x", 1))[0], atol=1e-10)
    assert_allclose(found["x"].covariance[1], oracle.gaussian(("x", 1))[1], atol=1e-10)


def collapsing_errors(seed):
    model = switching(seed)
    frames = {"y": model.sample(7, seed=seed)["y"]}
    oracle, found = Oracle(model, frames), model.smooth(frames, **COLLAPSING)
    mean, covariance = oracle.marginals("x")
    deviation = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    return (
        abs(found.log_likelihood - oracle.log_likelihood),
        np.abs(found["s"] - oracle.probabilities("s")).mean(),
        np.abs((found["x"].mean - mean) / deviation).mean(),
        np.abs(found["x"].deviation / deviation - 1).mean(),
    )


def test_collapsing_is_close_to_the_enumeration():
    errors = np.array([collapsing_errors(seed) for seed in range(12)])
    assert (errors.mean(axis=0) < [0.05, 0.01, 0.03, 0.02]).all(), errors.mean(axis=0)


def test_it_is_marked_as_approximate():
    model = switching(0)
    frames = {"y": model.sample(30, seed=0)["y"]}
    with pytest.warns(dbnav.ApproximationWarning, match="merged"):
        assert not model.smooth(frames).exact
    assert not (model.plan().exact or model.online(**COLLAPSING).exact)
    with pytest.raises(dbnav.DbnavError, match="cannot be exact"):
        model.score(frames, inference="exact")
    with pytest.raises(dbnav.DbnavError, match="cannot integrate"):
        model.score(frames, inference="ff")


def jumping(chance, still):
    """A level that now and then jumps. It forgets slowly, so merging after one frame loses much."""
    first = {"parents": [], **UNIT}
    moves = {"means": [0, 0], "slopes": [1, 1], "variances": [still, 9]}
    nodes = {
        "s": {"states": 2, "table": [1 - chance, chance]},
        "x": {"dim": 1, "parents": ["s", "prev(x)"], "initial": first, "gaussian": moves},
        "y": {"dim": 1, "observed": True, "parents": ["x"], "gaussian": {"means": 0, "slopes": 1, "variances": 1}},
    }
    return dbnav.load({"nodes": nodes})


@pytest.mark.filterwarnings("ignore::dbnav.ApproximationWarning")
def test_the_default_merges_later_where_that_matters():
    model, frames = jumping(0.1, 0.01), {"y": [0.1, -0.3, 2.4, 1.9, 0.2, 2.2, 2.6, 1.5, 2.0]}
    oracle = Oracle(model, frames)
    mean, covariance = oracle.marginals("x")

    def miss(found):
        return np.abs((found.mean - mean) / np.sqrt(covariance[:, 0])).mean()

    assert miss(model.smooth(frames, **COLLAPSING)["x"]) > 0.05
    found = model.smooth(frames)
    assert found.error < 0.02 and miss(found["x"]) < 0.02 and miss(model.joint(frames, ["x"])) < 0.02
    assert model.score(frames) == pytest.approx(oracle.log_likelihood, abs=0.01)
    assert model.forecast(frames, 1)["x"].mean[0] == pytest.approx(mean[-1], abs=0.01)
    best = max(branch.log_joint for branch in oracle.branches)
    assert model.viterbi(frames).log_probability == pytest.approx(best)


DRIFTS, STEP, STAYING = [-0.03, 0.03], 0.01, np.array([[0.99, 0.01], [0.01, 0.99]])


def drifting():
    """A level that drifts slowly, and seldom turns round."""
    first = {"parents": [], "gaussian": {"means": 0, "variances": 4}}
    moves = {"means": DRIFTS, "slopes": [1, 1], "variances": [STEP**2] * 2}
    nodes = {
        "s": {"states": 2, "parents": ["prev(s)"], "initial": {"table": [0.5, 0.5]}, "table": STAYING},
        "x": {"dim": 1, "parents": ["s", "prev(x)"], "initial": first, "gaussian": moves},
        "y": {"dim": 1, "observed": True, "parents": ["x"], "gaussian": {"means": 0, "slopes": 1, "variances": 1}},
    }
    return dbnav.load({"nodes": nodes})


def drifting_on_a_grid(y):
    """The level's smoothed means and deviations, by the forward-backward algorithm."""
    grid = np.arange(y.min() - 2, y.max() + 2, STEP)
    moves = norm.pdf(STEP * np.arange(-12, 13), np.c_[DRIFTS], STEP)
    scores, beliefs = norm.pdf(y, grid), np.empty((len(y), 2, len(grid)))
    predicted, later = norm.pdf(grid, 0, 2), np.ones((2, len(grid)))
    for t, own in enumerate(scores):
        beliefs[t] = predicted * own / (predicted * own).sum()
        predicted = np.array([np.convolve(STAYING[:, k] @ beliefs[t], moves[k], "same") for k in (0, 1)])
    for t in reversed(range(len(y))):
        beliefs[t] *= later / (beliefs[t] * later).sum()
        later = STAYING @ [np.correlate(later[k] * scores[t], moves[k], "same") for k in (0, 1)]
        later /= later.max()
    mean = beliefs.sum(axis=1) @ grid
    return mean, np.sqrt(beliefs.sum(axis=1) @ grid**2 - mean**2)


def at_depth(model, frames, depth):
    engine = model._calls.checked_engine(frames, None, COLLAPSING)
    return GaussianEngine(engine.planner, engine.sequences, replace(engine.options, depth=depth))


@pytest.mark.parametrize("seed", [2, 3])
def test_merging_later_brings_the_smoother_closer(seed):
    model = drifting()
    frames, misses = {"y": model.sample(200, seed=seed)["y"]}, []
    mean, deviation = drifting_on_a_grid(frames["y"])
    for depth in 1, 5, 8, 11:
        found = at_depth(model, frames, depth).smooth(model.distributions, ["x"])[0]["x"]
        misses.append(np.mean(np.hypot(found.mean[:, 0] - mean, found.deviation[:, 0] - deviation) / deviation))
    assert misses == sorted(misses, reverse=True) and misses[-1] < misses[0] / 2


def test_neighbouring_frames_agree_at_any_depth():
    model = switching(0)
    engine = at_depth(model, {"y": model.sample(30, seed=0)["y"]}, 3)
    [pairs] = engine.joint(model.distributions, [Var("s", 1), Var("s")])
    assert_allclose(pairs[1:-1].sum(axis=1), pairs[2:].sum(axis=2), atol=1e-12)
    assert_allclose(pairs[1:].sum(axis=(1, 2)), 1)


def test_the_default_refuses_what_it_cannot_trust():
    model = jumping(0.02, 1e-4)
    frames = {"y": model.sample(100, seed=0)["y"]}
    for method in model.smooth, model.filter, model.score, model.residuals:
        with pytest.raises(dbnav.DbnavError, match=r"cannot be trusted: the estimated error is 0\.\d+"):
            method(frames, budget=20_000)
    with pytest.raises(dbnav.DbnavError, match="cannot be trusted"):
        model.online(budget=20_000)
    with pytest.raises(dbnav.DbnavError, match="no room"):
        model.smooth(frames, budget=1000)
    with pytest.warns(dbnav.ApproximationWarning, match="estimated error") as caught:
        assert model.smooth(frames, budget=20_000, max_error=1).error == caught[0].message.error > 0.02
    assert caught[0].filename == __file__


def test_the_check_finds_merges_that_come_late():
    model = dbnav.load("autoregressive-hmm")
    x = model.sample(1500, seed=0)["x"]
    x[1200:1206] = np.nan
    with pytest.warns(dbnav.ApproximationWarning):
        assert 0 < model.smooth([{"x": x[:1100]}, {"x": x}])[1].error < 0.02


def test_online_is_the_same_filter():
    model = switching(1)
    y, online = model.sample(9, seed=0)["y"], model.online(**COLLAPSING)
    last, whole = [online.update({"y": value}) for value in y][-1], model.filter({"y": y}, **COLLAPSING)
    assert_allclose(online.log_likelihood, whole.log_likelihood)
    assert_allclose([last["s"], online.joint()[1]], [whole["s"][-1]] * 2)
    assert_allclose(last["x"].covariance, whole["x"].covariance[-1])


def test_a_bank_of_filters_is_exact():
    """A class that never changes leaves nothing to merge."""
    model = switching(2).with_parameters({"s": {"table": np.eye(2)}})
    frames = {"y": model.sample(30, seed=0)["y"][:5]}
    with np.errstate(divide="ignore"):
        oracle = Oracle(model, frames)
    found = model.smooth(frames, inference="exact")
    assert found.exact
    assert_allclose(found["s"], oracle.probabilities("s"), atol=1e-10)
    assert_allclose(found["x"].mean, oracle.marginals("x")[0], atol=1e-9)
    assert_allclose(found["x"].covariance, oracle.marginals("x")[1], atol=1e-9)


def test_the_best_path_has_its_own_probability_and_means():
    model, best_found = switching(3), 0
    for seed in range(5):
        frames = {"y": model.sample(6, seed=seed)["y"]}
        path = model.viterbi(frames, **COLLAPSING)
        along = Oracle(model, frames | {"s": path["s"]})
        assert_allclose(path.log_probability, along.log_likelihood)
        assert_allclose(path["x"], along.marginals("x")[0], atol=1e-9)
        best_found += path.log_probability > max(each.log_joint for each in Oracle(model, frames).branches) - 1e-9
    assert best_found >= 4


def test_single_gaps_in_a_switching_autoregression_are_exact():
    model = dbnav.load(dbnav.load("autoregressive-hmm").to_dict() | {"prior": 0})
    frames = {"x": np.array([0.3, np.nan, 1.5, 2.0, np.nan, 0.4, 1.1, 3.0])}
    oracle, found = Oracle(model, frames), model.smooth(frames, nodes=["regime", "x"], inference="exact")
    assert_allclose(found.log_likelihood, oracle.log_likelihood)
    assert_allclose(found["regime"], oracle.probabilities("regime"), atol=1e-10)
    assert_allclose(found["x"].mean, oracle.marginals("x")[0], atol=1e-9)
    assert_allclose(found["x"].covariance, oracle.marginals("x")[1], atol=1e-9)
    trained = model.fit(frames, max_iter=1)
    for row in range(2):
        assert_allclose(trained.distributions["x"].coefficients[row], oracle.regression("x", row)[0], atol=1e-8)
    online = model.online()
    for value in frames["x"]:
        online.update({"x": value})
    assert_allclose(online.log_likelihood, oracle.log_likelihood)


def autoregression(**changes):
    rule = {"initial": UNIT, "gaussian": {"means": 0, "slopes": 0.5, "variances": 1}} | changes
    return dbnav.load({"nodes": {"y": {"dim": 1, "observed": True, "parents": ["prev(y)"], **rule}}})


def test_every_other_value_of_an_autoregression_is_missing():
    y = np.random.default_rng(0).normal(size=41)
    y[1::2] = np.nan
    later = norm.logpdf(y[2::2], 0.25 * y[:-2:2], 1.25**0.5).sum()
    assert_allclose(autoregression().score({"y": y}), norm.logpdf(y[0]) + later)
    assert_allclose(autoregression(initial="given").score({"y": y}), later)


def test_an_autoregression_is_learnt_without_one_complete_window():
    truth = autoregression(gaussian={"means": 1, "slopes": 0.8, "variances": 2})
    y = truth.sample(1001, seed=0)["y"]
    y[1::2] = np.nan
    assert autoregression(gaussian="learn").fit({"y": y}).score({"y": y}) > truth.score({"y": y})


@pytest.mark.parametrize(
    "changes",
    [
        {"gaussian": {"mixtures": 2, "means": [0, 1], "slopes": [0.5, 0.5], "variances": [1, 1]}},
        {"initial": {"poisson": {"rates": 1}}},
    ],
)
def test_a_parent_that_cannot_be_integrated_out_is_an_error(changes):
    model = autoregression(**changes)
    with pytest.raises(dbnav.DbnavError, match=r"frame 1 has no value for 'y'.*cannot be integrated"):
        model.score({"y": [1, np.nan, 2]})
    assert model.score({"y": [1, 2, np.nan, np.nan]}) == pytest.approx(model.score({"y": [1, 2]}))
    online = model.online()
    online.update({"y": 1})
    online.update({})
    with pytest.raises(dbnav.DbnavError, match="cannot be integrated"):
        online.update({"y": 2})


def test_a_given_first_frame_cannot_be_missing():
    with pytest.raises(dbnav.DbnavError, match="frame 0 has no value for 'y'"):
        autoregression(initial="given").score({"y": [np.nan, 1, 2]})


@pytest.mark.parametrize(
    "name", ["umbrella", "explicit-duration-hmm", "hierarchical-hmm", "input-output-hmm", "poisson-hmm"]
)
def test_an_unrelated_gaussian_changes_nothing_for_the_other_nodes(name):
    plain = dbnav.load(name)
    document = plain.to_dict()
    document["nodes"]["unrelated"] = {"dim": 1, **UNIT, "fixed": True}
    model, rng = dbnav.load(document), np.random.default_rng(0)
    given = {key: rng.normal(size=(40, node.dim)) for key, node in plain.graph.nodes.items() if node.given}
    frames = {key: own for key, own in plain.sample(40, given=given, seed=1).items() if key not in plain.graph.hidden}
    leaf = next(key for key in frames if key not in given)
    frames[leaf] = [None if t == 2 else value for t, value in enumerate(frames[leaf])]
    for method in "smooth", "filter":
        found, expected = getattr(model, method)(frames), getattr(plain, method)(frames)
        assert found.exact and found.log_likelihood == pytest.approx(expected.log_likelihood)
        for node in expected:
            assert_allclose(found[node], expected[node], atol=1e-10)
    assert model.viterbi(frames).log_probability == pytest.approx(plain.viterbi(frames).log_probability)
    stepped = model.fit(frames, max_iter=1).parameters
    for key, arrays in plain.fit(frames, max_iter=1).parameters.items():
        for array, numbers in arrays.items():
            assert_allclose(stepped[key][array], numbers, atol=1e-6)
