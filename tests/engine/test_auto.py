"""Past the budget, inference "auto" is right or it refuses. This is a quick part of benchmarks/inference."""

import warnings
from functools import partial

import numpy as np
import problems
import pytest
from problems import coupled, durations, factorial, sentence, voters, word_loop

import dbnav

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.ApproximationWarning", "ignore::dbnav.TrainingWarning")
QUICK = {
    "sharp factorial": partial(factorial, 6, 4, 0.95, 2, 0.01, length=30),
    "blunt factorial": partial(factorial, 6, 3, 0.9, 4, 2.0, length=30),
    "coupled chains": partial(coupled, 10, 2, 1.0, 1.0, length=40),
    "voters": partial(voters, 10, 3.0, 1.0),
    "sentence": partial(sentence, "chmm", 4, 0.0),
    "word loop": partial(word_loop, 100, 3, 8, 0.5, frames=60),
    "durations": partial(durations, 2, 4, 16, 0.05),
}


def past_the_budget(name):
    model, frames, inputs = QUICK[name](np.random.default_rng(100))
    return model, frames, inputs, problems.need(model, inputs) // 2


@pytest.mark.parametrize("name", QUICK)
def test_answers_past_the_budget_are_near_the_exact_ones(name):
    model, frames, inputs, budget = past_the_budget(name)
    for method in (model.smooth, model.filter):
        exact, found = method(frames, inputs), method(frames, inputs, budget=budget)
        assert exact.error == 0 and not found.exact and list(found) == list(exact)
        assert problems.distance(found, exact, model.graph.hidden) < 0.02 and found.error <= 0.02
    assert model.plan(inputs, budget=budget).arcs <= budget


def test_the_warning_for_a_score_has_its_error_and_points_at_the_caller():
    model, frames, _, budget = past_the_budget("coupled chains")
    with warnings.catch_warnings(action="error"):
        exact = model.score(frames)
    with pytest.warns(dbnav.ApproximationWarning, match=r"estimated error of [\d.]+ nats") as caught:
        score = model.score(frames, budget=budget)
    assert abs(score - exact) < 2 and 0 < caught[0].message.nats < 2
    assert caught[0].filename == __file__


def test_what_no_approximation_gets_right_is_refused_with_the_way_out():
    model, frames, _ = factorial(6, 4, 0.95, 2, 1.0, np.random.default_rng(0), length=30)
    for method in (model.smooth, model.score, partial(model.fit, max_iter=1)):
        with pytest.raises(dbnav.DbnavError, match=r"(?s)trusted.*`budget` above 300, or raise `max_error`") as caught:
            method(frames, budget=300)
        assert "cluster" not in str(caught.value)
    rough = model.smooth(frames, budget=300, max_error=1)
    assert rough.error > 0.1 and problems.distance(rough, model.smooth(frames), model.graph.hidden) > 0.1


def test_each_sequence_gets_its_own_answer_and_an_impossible_one_scores_minus_infinity():
    model, frames, inputs, budget = past_the_budget("sentence")
    short = {name: values[:2] for name, values in frames.items()}
    scores = model.score([frames, short, frames], inputs, budget=budget)
    assert scores.tolist() == [model.score(frames, inputs, budget=budget), -np.inf, scores[0]]


def test_many_chains_go_to_the_factored_frontier():
    model, frames, _ = coupled(60, 2, 1.0, 0.3, np.random.default_rng(0), length=20)
    found = model.smooth(frames)
    assert found.dropped is None and 0 < found.error < 0.02
    assert len(model.plan().frontier) == 60


def test_training_chooses_again_as_flat_parameters_sharpen():
    model, frames, _ = factorial(5, 3, 0.95, 6, 0.02, np.random.default_rng(0), length=60)
    start = model.with_parameters({"y": {"variances": np.full(6, 20.0)}})
    settings = {"max_iter": 8, "tolerance": 0}
    trained = start.fit(frames, budget=problems.need(model, None) // 2, **settings)
    assert not trained.history.exact
    assert trained.score(frames) == pytest.approx(start.fit(frames, **settings).score(frames), abs=0.05 * 60)


def test_an_online_filter_chooses_on_a_sample_of_the_model():
    model, frames, _, budget = past_the_budget("sharp factorial")
    online = model.online(budget=budget)
    found = np.array([online.update({"y": value})["x0"] for value in frames["y"]])
    assert np.abs(found - model.filter(frames)["x0"]).sum(axis=1).mean() / 2 < 0.02


def test_a_best_path_is_confirmed_or_refused():
    model, frames, _, budget = past_the_budget("coupled chains")
    best = model.viterbi(frames, budget=budget)
    assert best.log_probability == pytest.approx(model.viterbi(frames).log_probability) and best.error <= 0.02
    with pytest.raises(dbnav.DbnavError, match="trusted"):
        model.viterbi(frames, budget=budget // 100)


@pytest.mark.parametrize("seed", [18, 28])
def test_two_sets_of_clusters_that_find_one_wrong_path_are_not_believed(seed):
    model, frames, _ = coupled(8, 2, 1.0, 0.3, np.random.default_rng(seed), length=20)
    found = model.viterbi(frames, budget=problems.need(model, None) // 2)
    assert found.log_probability == pytest.approx(model.viterbi(frames).log_probability)
