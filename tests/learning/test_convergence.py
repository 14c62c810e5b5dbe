"""Acceleration, and what "converged" means."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from numpy.testing import assert_array_equal
from oracle import hmm, observed, tiny_models
from scipy.optimize import minimize
from scipy.special import expit

import dbnav

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")


def overlapping(numbers):
    stays = expit(numbers[:2])
    spec = hmm([0.5, 0.5], [[stays[0], 1 - stays[0]], [1 - stays[1], stays[1]]], numbers[2:4], np.exp(numbers[4:]))
    spec["nodes"]["state"]["initial"]["fixed"] = True
    return dbnav.load(spec | {"prior": 0})


TRUE = overlapping(np.array([1.5, 1.5, 0, 1, 0, 0]))
FRAMES = observed(TRUE, TRUE.sample(1500, seed=0))


def test_the_default_ends_at_the_maximum_where_plain_em_stops_short():
    best = -minimize(lambda numbers: -overlapping(numbers).score(FRAMES), [1.5, 1.5, 0, 1, 0, 0], tol=1e-3).fun
    start = overlapping(np.array([0.5, 0.5, 0.3, 0.7, 0, 0]))
    fast, plain = start.fit(FRAMES), start.fit(FRAMES, accelerate=False)
    assert fast.history.converged
    assert fast.score(FRAMES) == pytest.approx(best, abs=1e-3)
    assert plain.score(FRAMES) < best - 5e-3
    assert len(fast.history.objective) < len(plain.history.objective)


def test_training_a_converged_model_again_changes_nothing():
    once = TRUE.fit(FRAMES)
    twice = once.fit(FRAMES)
    assert (twice.history.stopped, twice.history.kept) == ("converged", 0)
    assert_array_equal(twice.parameters["x"]["means"], once.parameters["x"]["means"])


def test_the_first_ten_steps_are_plain():
    default, plain = (TRUE.fit(FRAMES, max_iter=10, accelerate=each) for each in (True, False))
    assert default.history.objective == plain.history.objective


@settings(max_examples=30)
@given(tiny_models())
def test_no_leap_lowers_the_objective_or_fills_a_zero(tiny):
    assume(tiny.posterior()[1] is not None)
    model = dbnav.load(tiny.spec())
    trained = model.fit(tiny.frames, max_iter=25, tolerance=1e-12)
    assert trained.history.stopped != "decreased"
    assert (np.diff(trained.history.objective) > -1e-8).all()
    for name, arrays in model.parameters.items():
        if "table" in arrays:
            assert not trained.parameters[name]["table"][arrays["table"] == 0].any()
