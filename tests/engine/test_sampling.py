"""Samples against the probabilities that the model's rules give them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from oracle import hmm, tiny_models
from scipy.special import expit
from scipy.stats import kstest

import dbnav
from dbnav.cpds import Distribution


@settings(max_examples=40)
@given(tiny_models())
def test_whole_paths_come_as_often_as_they_should(tiny):
    length, count = min(tiny.length, 3), 2000
    drawn = dbnav.load(tiny.spec()).sample(length, count=count, seed=0)
    for stop in range(1, length + 1):
        blank = replace(tiny, frames={"symbol": [None] * stop, "signal": np.full((stop, 2), np.nan)})
        paths = blank.paths(stop)
        chances = np.exp(blank.log_joint(paths, ends=stop < length)) * (stop == length or bool(tiny.until))
        numbers = {row.tobytes(): n for n, row in enumerate(np.hstack(list(paths.values())))}
        own = [np.concatenate([each[name] for name in paths]) for each in drawn if len(each["symbol"]) == stop]
        seen = np.bincount([numbers[row.tobytes()] for row in own], minlength=len(chances))
        assert not seen[chances == 0].any()
        assert (np.abs(seen - count * chances) <= 5 * np.sqrt(count * chances) + 3).all()


class Opaque(Distribution):
    """As a plug-in would be: it can draw, but does not say that its draws are linear."""

    axes = {}
    declare = prepare = log_prob = statistics = maximise = free_parameters = None

    def __init__(self, inner):
        super().__init__(inner.declaration)
        self.inner = inner

    def sample(self, rows, covariates, rng):
        return self.inner.sample(rows, covariates, rng)


@pytest.mark.parametrize(("length", "count", "opaque"), [(20_000, 1, False), (40, 500, False), (40, 500, True)])
def test_feedback_between_continuous_and_discrete_nodes(length, count, opaque):
    """A thermostat: the heater follows the last temperature unless it is broken, and the temperature follows it."""
    follows = {"parents": ["prev(heat)"], "softmax": {"biases": [0, 1], "slopes": [0, -1.5]}}
    warms = {"parents": ["on", "prev(prev(heat))", "prev(heat)"]}
    warms["gaussian"] = {"means": [-1, 2], "slopes": [[0.2, 0.5], [-0.3, 0.1]], "variances": [0.25, 4]}
    first = {"parents": [], "gaussian": {"means": [0], "variances": [1]}}
    nodes = {
        "broken": {"states": 2, "table": [0.8, 0.2]},
        "on": {"states": 2, "initial": {"equals": 0}, "cases": [{"when": "broken", "equals": 1}, follows]},
        "heat": {"dim": 1, "observed": True, "initial": first, **warms},
    }
    model = dbnav.load({"nodes": nodes})
    if opaque:
        model = replace(model, distributions={**model.distributions, "heat": Opaque(model.distributions["heat"])})
    drawn = model.sample(length, count=count, seed=0)
    broken, on, heat = (np.array([each[name] for each in drawn]).reshape(count, length) for name in nodes)
    assert on[:, 1:][broken[:, 1:] == 1].all()
    working = broken[:, 1:] == 0
    before, chosen = heat[:, :-1][working], on[:, 1:][working]
    chance = expit(1 - 1.5 * before)
    for weight in 1, before:
        assert abs(np.sum(weight * (chosen - chance))) < 4 * np.sqrt(np.sum(weight**2 * chance * (1 - chance)))
    older, old, now = heat[:, :-2], heat[:, 1:-1], heat[:, 2:]
    errors = np.where(on[:, 2:], (now - 2 + 0.3 * older - 0.1 * old) / 2, (now + 1 - 0.2 * older - 0.5 * old) / 0.5)
    assert kstest(errors.ravel(), "norm").pvalue > 1e-3
    assert len(np.unique(errors.round(11))) > 0.999 * errors.size  # no draw is used twice


def test_a_sequence_that_outgrows_its_first_array_ends_at_until():
    counter = {"states": 5000, "initial": {"equals": 0}, "equals": "min(prev(n) + step, 4999)"}
    model = dbnav.load({"nodes": {"step": {"states": 2, "given": True}, "n": counter}, "until": "n == 1500"})
    steps = np.arange(10_000) % 2
    assert_array_equal(model.sample(10_000, given={"step": steps})["n"], steps.cumsum()[:3000])


def test_a_sample_that_could_not_be_held_is_refused():
    with pytest.raises(dbnav.DbnavError, match="limit of 1,000,000,000"):
        dbnav.load(hmm([1], [[1]], [0], [1])).sample(10**12)


def test_an_unstable_autoregression_is_named():
    doubling = {"parents": ["prev(x)"], "gaussian": {"means": [1], "slopes": [2], "variances": [1]}}
    first = {"gaussian": {"means": [1], "variances": [1]}}
    with pytest.raises(dbnav.DbnavError, match="node 'x' grow past"):
        dbnav.load({"nodes": {"x": {"dim": 1, "observed": True, "initial": first, **doubling}}}).sample(5000)
