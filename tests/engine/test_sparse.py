"""The sparse frontier where it prunes, and the n best paths. test_every_engine.py has it where it drops nothing."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import hmm, observed, partly_observed_models, tiny_models
from problems import factorial, sentence, word_loop
from scipy.special import logsumexp
from scipy.stats import norm

import dbnav
from dbnav.cli import main
from dbnav.engine.options import Options, Pruning
from dbnav.engine.reading import Reader
from dbnav.engine.sparse import search
from dbnav.engine.sparse.engine import SparseEngine

TIGHT = {"rtol": 1e-9, "atol": 1e-9}


def engine(model, frames, budget, seed=None):
    sequences = Reader(model.graph, model.distributions).read([frames], None)
    return SparseEngine(model.planner, sequences, Options(budget=budget, pruning=Pruning(seed=seed)))


@settings(max_examples=60)
@given(tiny_models(), st.integers(1, 12))
def test_the_best_paths_are_the_first_of_all_paths(tiny, count):
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    every = np.sort(tiny.log_joint(paths))[::-1]
    found = dbnav.load(tiny.spec()).best_paths(tiny.frames, count)
    assert_allclose([path.log_probability for path in found], every[every > -np.inf][:count], **TIGHT)
    stacked = {name: np.array([path[name] for path in found]) for name in tiny.hidden}
    assert_allclose(tiny.log_joint(stacked), [path.log_probability for path in found], **TIGHT)
    assert len(np.unique(np.hstack(list(stacked.values())), axis=0)) == len(found)
    assert all(path.exact and path.error == 0 for path in found)


@settings(max_examples=30)
@given(partly_observed_models())
def test_best_paths_sum_over_a_missing_parent(tiny):
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    found = dbnav.load(tiny.spec()).best_paths(tiny.frames, 3)
    own, top = zip(*(tiny.log_summed(paths, path) for path in found), strict=True)
    assert_allclose([path.log_probability for path in found], own, **TIGHT)
    assert list(own) == pytest.approx(sorted(own, reverse=True))
    assert not found[0].exact or own[0] == pytest.approx(top[0])


@settings(max_examples=30)
@given(tiny_models(), st.integers(4, 24))
def test_pruning_gives_a_lower_bound_and_a_possible_path(tiny, budget):
    _, posterior, total = tiny.posterior()
    assume(posterior is not None)
    model = dbnav.load(tiny.spec())
    try:
        smoothed = model.smooth(tiny.frames, inference="sparse", budget=budget)
        best = model.viterbi(tiny.frames, inference="sparse", budget=budget)
    except dbnav.DbnavError as error:
        assert "larger `budget`" in str(error)
        return
    assert smoothed.log_likelihood <= total + 1e-9
    assert smoothed.exact == (smoothed.dropped == 0)
    assert not smoothed.exact or smoothed.log_likelihood == pytest.approx(total)
    assert_allclose([smoothed[name].sum(axis=1) for name in tiny.hidden], 1, **TIGHT)
    assert_allclose(best.log_probability, tiny.log_joint({name: best[name][None] for name in tiny.hidden}), **TIGHT)


def test_it_keeps_the_likeliest_states_and_reports_what_it_dropped():
    start, steps = np.array([0.5, 0.3, 0.15, 0.05]), np.array([[0.7, 0.2, 0.06, 0.04]] * 4)
    model = dbnav.load(hmm(start, steps, [0, 1, 2, 3], [1, 1, 1, 1]))
    [found] = engine(model, {"x": [np.nan, np.nan]}, budget=3).filter(model.distributions, ["state"])
    # Frame 0 keeps three states. Their best three successors are 0.5 * 0.7, 0.3 * 0.7 and 0.15 * 0.7.
    assert_allclose(found["state"], [np.r_[start[:3] / 0.95, 0], [1, 0, 0, 0]], **TIGHT)
    assert_allclose(found.log_likelihood, np.log(0.95 * 0.7), **TIGHT)
    assert_allclose(found.dropped, 1 - np.sqrt(0.95 * 0.7), **TIGHT)
    assert not found.exact


def test_drawn_states_make_the_likelihood_right_on_average():
    model, frames, _ = factorial(3, 3, 0.6, 1, 2.0, np.random.default_rng(0), length=4)
    scores = [engine(model, frames, 60, seed).log_likelihoods([model.distributions])[0, 0] for seed in range(300)]
    ratios = np.exp(np.array(scores) - model.score(frames))
    assert abs(ratios.mean() - 1) < 3 * ratios.std() / np.sqrt(len(ratios)) < 0.06
    assert engine(model, frames, 60).log_likelihoods([model.distributions])[0, 0] < model.score(frames) - 0.5


@pytest.mark.parametrize("seed", [None, 3])
def test_checkpoints_change_nothing(monkeypatch, seed):
    model, frames, _ = factorial(4, 3, 0.8, 2, 0.5, np.random.default_rng(0), length=25)

    def everything():
        pruned = engine(model, frames, 200, seed)
        [counts] = pruned.counts([model.distributions], ["x0", "y"])
        return [
            pruned.smooth(model.distributions, ["x1"])[0]["x1"],
            *(path["x2"] for path in pruned.ranked_paths(model.distributions, 3)[0]),
            counts.statistics["x0"],
            *counts.statistics["y"],
        ]

    whole = everything()
    monkeypatch.setattr(search, "MEMORY", 30_000)
    for in_windows, expected in zip(everything(), whole, strict=True):
        assert_allclose(in_windows, expected, **TIGHT)


def test_sharp_evidence_is_followed_through_a_trillion_states():
    model = factorial(20, 4, 0.95, 60, 0.5, np.random.default_rng(0)).model
    drawn = model.sample(12, seed=0)
    names = list(model.graph.hidden)
    best = model.viterbi(observed(model, drawn), inference="sparse", beam=10)
    assert all((best[name] == drawn[name]).all() for name in names)
    effects = model.parameters["y"]["means"].reshape(20, 4, 60)
    states = np.array([drawn[name] for name in names])
    means = sum(own[path] for own, path in zip(effects, states, strict=True))
    moves = np.log(np.where(np.diff(states) == 0, 0.9625, 0.0125)).sum() + 20 * np.log(0.25)
    assert_allclose(best.log_probability, moves + norm.logpdf(drawn["y"], means, np.sqrt(0.5)).sum(), **TIGHT)
    trained = model.fit(observed(model, drawn), inference="sparse", beam=10, max_iter=1)
    assert trained.history.objective[1] > trained.history.objective[0]


def test_a_beam_past_the_budget_decodes_a_word_loop_and_filters_online():
    model, frames, _ = word_loop(60, 3, 8, 0.3, np.random.default_rng(0), frames=60)
    exact, pruned = model.viterbi(frames), model.viterbi(frames, beam=20, budget=2000)
    assert (pruned["word"] == exact["word"]).all() and not pruned.exact and 0 < pruned.dropped < 1e-3
    assert_allclose(pruned.log_probability, exact.log_probability, **TIGHT)
    filtered, online = model.filter(frames, beam=20, budget=2000), model.online(beam=20, budget=2000)
    assert_allclose(filtered["word"], model.filter(frames)["word"], atol=1e-3)
    for t, value in enumerate(frames["y"][:15]):
        online = pickle.loads(pickle.dumps(online))
        assert_allclose(online.update({"y": value})["word"], filtered["word"][t], **TIGHT)
    labels, probabilities = online.joint()
    assert_allclose(np.bincount(labels["word"], probabilities, 60), filtered["word"][14], **TIGHT)


@pytest.mark.parametrize("settings", [{"beam": 1}, {"budget": 150}])
def test_pruning_does_not_lose_the_ending(settings):
    """The frames all look like the first state of a sentence, so every path that gets to its end is far behind."""
    model, _, inputs = sentence("chmm", 3, 0.0, np.random.default_rng(0))
    first = model.states("audio.word").index(inputs["sentence"][0])
    frames = {
        f"{name}.observation": np.tile(model.parameters[f"{name}.observation"]["means"][first * length], (30, 1))
        for name, length in (("audio", 5), ("video", 3))
    }
    best = model.viterbi(frames, inputs, inference="sparse", **settings)
    assert best["eos"].tolist() == [0] * 29 + [1]
    assert -np.inf < best.log_probability <= model.viterbi(frames, inputs).log_probability + 1e-9


def test_states_that_all_die_are_not_called_impossible():
    chain = {"states": 3, "parents": ["prev(x)"], "initial": {"table": [0.6, 0.39, 0.01]}, "table": np.eye(3)}
    seen = {"states": 2, "observed": True, "parents": ["x"], "table": [[1, 0], [1, 0], [0.5, 0.5]]}
    model = dbnav.load({"nodes": {"x": chain, "y": seen}})
    with pytest.raises(dbnav.DbnavError, match=r"sequence 1: .* explain frame 1.*larger `budget`"):
        model.score([{"y": [0]}, {"y": [0, 1]}], inference="sparse", budget=2)
    assert model.score({"y": [0, 1]}, inference="sparse", beam=1) == pytest.approx(np.log(0.01 * 0.25))
    online = model.online(inference="sparse", beam=1)
    online.update({"y": 0})
    with pytest.raises(dbnav.DbnavError, match="wider `beam`"):
        online.update({"y": 1})


@pytest.mark.parametrize("name", ["input-output-hmm", "autoregressive-hmm", "explicit-duration-hmm", "word-lengths"])
def test_built_in_models_agree_with_exact_inference(name):
    model, rng = dbnav.load(name), np.random.default_rng(0)
    inputs = model.graph.example_inputs()
    known = {key: rng.normal(size=(30, node.dim)) for key, node in model.graph.nodes.items() if node.given}
    frames = observed(model, model.sample(200 if inputs else 30, inputs, given=known, seed=0))
    for method in (model.smooth, model.filter):
        exact, found = method(frames, inputs), method(frames, inputs, inference="sparse")
        assert found.exact
        for node in exact:
            assert_allclose(found[node], exact[node], **TIGHT)
    exact, found = (model.fit(frames, inputs, max_iter=1, inference=each).parameters for each in ("exact", "sparse"))
    for node, arrays in exact.items():
        for key, array in arrays.items():
            assert_allclose(found[node][key], array, rtol=1e-6, atol=1e-7)


def test_exact_best_paths_are_refused_past_the_budget_and_by_the_factored_frontier():
    model, frames, _ = factorial(5, 3, 0.9, 4, 0.05, np.random.default_rng(0), length=10)
    with pytest.raises(dbnav.DbnavError, match="raise `budget`"):
        model.best_paths(frames, 3, inference="exact", budget=500)
    with pytest.raises(dbnav.DbnavError, match="only one path"):
        model.best_paths(frames, 3, inference="ff")
    with pytest.warns(dbnav.ApproximationWarning):
        found = model.best_paths(frames, 3, budget=700)
    assert_allclose(
        [each.log_probability for each in found], [each.log_probability for each in model.best_paths(frames, 3)]
    )


def test_the_command_writes_and_lists_the_best_paths(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "days.csv").write_text("umbrella\n1\n0\n")
    with pytest.raises(SystemExit, match="0"):
        main(["infer", "umbrella", "days.csv", "--paths", "100", "--viterbi", "p.csv", "--json"])
    report = json.loads(capsys.readouterr().out)
    logs = [each["log_probability"] for each in report["sequences"][0]["paths"]]
    assert logs == sorted(logs, reverse=True) and logsumexp(logs) == pytest.approx(report["log_likelihood"])
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 1 + 2 * len(logs)
