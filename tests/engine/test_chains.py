"""Chains in plain doubles, against the plain recursions in logarithms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import dbnav
from dbnav.engine.planned import batches
from dbnav.engine.planned.chain_runs import ChainRun

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")


def table(rng, *shape, decades=1):
    entries = 10.0 ** (-decades * rng.random(shape))
    return entries / entries.sum(axis=-1, keepdims=True)


def hmm(rng, size, decades=1, variance=1.0):
    """Its first state is never the first frame's, unless it is the only one."""
    initial = table(rng, size) * (np.arange(size) >= min(1, size - 1))
    state = {"states": size, "parents": ["prev(s)"], "initial": {"table": initial / initial.sum()}}
    gaussians = {"means": rng.normal(0, 2, (size, 1)), "variances": np.full((size, 1), variance)}
    return {
        "s": state | {"table": table(rng, size, size, decades=decades)},
        "x": {"observed": True, "parents": ["s"], "gaussian": gaussians},
    }


def other_observations(rng, size):
    """Two marks, one that ignores the state, one with a discrete past, and an autoregression of order 2."""
    mark = {"states": 3, "observed": True}
    start = {"parents": ["s"], "gaussian": {"means": rng.normal(size=(size, 1)), "variances": np.ones((size, 1))}}
    later = start["gaussian"] | {"slopes": rng.normal(0, 0.3, (size, 1, 2))}
    past = {"parents": ["prev(k)", "s"], "table": table(rng, 3, size, 3)}
    return {
        "a": mark | {"parents": ["s"], "table": table(rng, size, 3)},
        "b": mark | {"parents": ["s"], "table": table(rng, size, 3)},
        "alone": mark | {"table": table(rng, 3)},
        "k": mark | past | {"initial": {"parents": [], "table": table(rng, 3)}},
        "y": {"observed": True, "dim": 1, "parents": ["s", "prev(y)", "prev(prev(y))"], "initial": start}
        | {"gaussian": later},
    }


@pytest.fixture
def chain_runs(monkeypatch):
    """The batches that ran as chains."""
    found, original = [], ChainRun.__init__
    monkeypatch.setattr(ChainRun, "__init__", lambda run, *rest: (found.append(rest[0]), original(run, *rest))[1])
    return found


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([1, 2, 3, 5, 8, 13, 24, 59]),
    decades=st.sampled_from([1, 38]),
    variance=st.sampled_from([1.0, 1e-4]),
    more=st.booleans(),
)
def test_a_chain_equals_the_reference(chain_runs, monkeypatch, seed, size, decades, variance, more):
    """Transitions of 1e-38 and frames that are thousands of nats apart are the edge of what plain doubles must hold."""
    monkeypatch.setattr(batches, "BATCH_WORK", 30 * size)
    rng = np.random.default_rng(seed)
    nodes = hmm(rng, size, decades, variance) | (other_observations(rng, size) if more else {})
    model, sequences = dbnav.load({"nodes": nodes, "prior": 0}), []
    for length in 9, 1, 70, 2, 3:
        frames = {name: rng.integers(0, 3, length) if "states" in nodes[name] else None for name in nodes}
        frames |= {name: rng.normal(0, 2, length) for name in nodes if "gaussian" in nodes[name]}
        frames["s"] = [size - 1 if rng.random() < 0.1 else None for _ in range(length)]
        for name in nodes.keys() & {"x", "a", "alone"} if length > 1 else ():
            frames[name] = np.r_[frames[name][:-1], np.nan]
        sequences.append(frames)

    def everything(**options):
        results = model.smooth(sequences, **options) + model.filter(sequences, **options)
        trained = model.fit(sequences, weights=[1, 2, 0.5, 1, 3], max_iter=1, **options).parameters
        return [
            model.score(sequences, **options),
            [path.log_probability for path in model.viterbi(sequences, **options)],
            *(array for result in results for array in result.values()),
            *(arrays["table"] for arrays in trained.values() if "table" in arrays),
            trained["x"]["means"],
        ]

    expected = everything(inference="reference")
    chain_runs.clear()
    for found, wanted in zip(everything(), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-8, atol=1e-9)
    assert len(chain_runs) >= 5
    for frames, path in zip(sequences, model.viterbi(sequences), strict=True):
        assert_allclose(model.score(frames | {"s": path["s"]}, inference="reference"), path.log_probability, rtol=1e-10)


def test_a_transition_too_unlikely_for_plain_doubles_takes_the_general_kernel(chain_runs):
    """The second state falls 500 nats behind, and then wins, since the first can hardly be left."""
    nodes = hmm(np.random.default_rng(0), 2)
    nodes["s"] |= {"initial": {"table": [0.5, 0.5]}, "table": [[1, 1e-300], [1e-300, 1]]}
    nodes["x"]["gaussian"]["means"] = [[0], [10]]
    model, frames = dbnav.load({"nodes": nodes}), {"x": np.r_[np.zeros(10), np.full(30, 10.0)]}
    assert_allclose(model.smooth(frames)["s"], model.smooth(frames, inference="reference")["s"], atol=1e-12)
    assert model.smooth(frames)["s"][0, 1] > 0.99 and not chain_runs


def test_small_posteriors_keep_their_digits(chain_runs):
    rng = np.random.default_rng(3)
    model, frames = dbnav.load({"nodes": hmm(rng, 4, variance=0.05)}), {"x": rng.normal(0, 2, 50)}
    expected = model.smooth(frames, inference="reference")["s"]
    assert (expected[expected > 1e-230] < 1e-100).any()
    assert_allclose(model.smooth(frames)["s"], expected, rtol=1e-9, atol=1e-230)
    assert chain_runs


def test_an_impossible_frame_is_named(chain_runs):
    nodes = hmm(np.random.default_rng(0), 3)
    nodes["x"] = {"states": 2, "observed": True, "parents": ["s"], "table": [[0, 1], [1, 0], [1, 0]]}
    model, sequences = dbnav.load({"nodes": nodes}), [{"x": [0, 1, 0]}, {"x": [0, 0, 1, 0], "s": [None, None, 1, None]}]
    assert np.isneginf(model.score([*sequences, {"x": [1]}])).tolist() == [False, True, True]
    for method in model.smooth, model.filter, model.viterbi, model.fit:
        with pytest.raises(dbnav.DbnavError, match=r"sequence 1: .*frame 2"):
            method(sequences)
    assert chain_runs


def test_sampled_paths_follow_the_posterior(chain_runs):
    model, frames = dbnav.load({"nodes": hmm(np.random.default_rng(1), 3, variance=9.0)}), {"x": [0.3, -1.0, 0.5]}
    paths = [frames | {"s": list(states)} for states in np.ndindex(3, 3, 3)]
    posterior = np.exp(model.score(paths, inference="reference") - model.score(frames, inference="reference"))
    drawn = [np.ravel_multi_index(path["s"], (3, 3, 3)) for path in model.sample_paths(frames, 2000, seed=0)]
    counts = np.bincount(drawn, minlength=27)
    assert not counts[posterior == 0].any() and chain_runs
    assert chisquare(counts[posterior > 0], 2000 * posterior[posterior > 0]).pvalue > 0.001


@pytest.mark.parametrize("size", [3, 150])
def test_the_best_path_sums_over_the_gaps_of_an_observed_chain(size):
    nodes = hmm(np.random.default_rng(0), size)
    nodes["s"]["observed"] = True
    model, frames = dbnav.load({"nodes": nodes}), {"s": [1, None, 2, None, 0], "x": [0.3, -1.0, 0.5, 2.0, 0.0]}
    assert_allclose(model.viterbi(frames).log_probability, model.score(frames), rtol=1e-12)


def test_a_node_that_ignores_the_state_changes_only_the_score(chain_runs):
    """Its outlier costs 5e13 nats, beside which a double has two decimals."""
    nodes, frames = hmm(np.random.default_rng(0), 3), {"x": [0.3, -1.0, 0.5]}
    nodes["far"] = {"observed": True, "gaussian": {"means": [0], "variances": [1]}}
    nodes["mark"] = {"states": 2, "observed": True, "table": [1, 0]}
    model, outlier = dbnav.load({"nodes": nodes}), frames | {"far": [0, 1e7, 0]}
    assert_allclose(model.smooth(outlier)["s"], model.smooth(frames)["s"], rtol=1e-12)
    assert_allclose(model.score(outlier), model.score(frames) - 5e13 - 1.5 * np.log(2 * np.pi), rtol=1e-15)
    for method in model.smooth, model.filter, model.viterbi:
        with pytest.raises(dbnav.DbnavError, match="frame 1 is impossible"):
            method(frames | {"mark": [0, 1, 0]})
    assert chain_runs
