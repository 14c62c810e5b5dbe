"""The factored frontier against the textbook algorithm and against exact inference."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import chains, observed, random_table

import dbnav


def textbook_filter(nodes, frames, count):
    """Murphy and Weiss (2001): push the product of the marginals through each table, then multiply in its evidence."""
    beliefs, log_likelihood = [], 0.0
    for t in range(len(frames["y0"])):
        now = []
        for n in range(count):
            belief = nodes[f"x{n}"]["table"] if t else nodes[f"x{n}"]["initial"]["table"]
            for k in (k for k in (n - 1, n, n + 1) if t and 0 <= k < count):
                belief = np.tensordot(beliefs[-1][k], belief, 1)
            belief = belief * nodes[f"y{n}"]["table"][:, frames[f"y{n}"][t]]
            log_likelihood += np.log(belief.sum())
            now.append(belief / belief.sum())
        beliefs.append(now)
    return np.array(beliefs), log_likelihood


def coupled(count, seed, length=30, zeros=False):
    spec = chains(count, np.random.default_rng(seed), zeros)
    model = dbnav.load(spec)
    return spec, model, observed(model, model.sample(length, seed=seed))


def stacked(marginals, count):
    return np.stack([marginals[f"x{n}"] for n in range(count)], axis=1)


@settings(max_examples=25)
@given(st.integers(2, 9), st.integers(0, 2**31), st.booleans())
def test_one_cluster_per_variable_is_the_textbook_filter(count, seed, zeros):
    spec, model, frames = coupled(count, seed, zeros=zeros)
    beliefs, log_likelihood = textbook_filter(spec["nodes"], frames, count)
    assert_allclose(stacked(model.filter(frames, inference="ff"), count), beliefs, atol=1e-9, rtol=0)
    assert model.score(frames, inference="ff") == pytest.approx(log_likelihood, abs=1e-9)


def test_one_cluster_is_exact():
    _, model, frames = coupled(5, 0)
    found = model.smooth(frames, inference="ff", clusters=[[f"x{n}" for n in range(5)]])
    assert found.exact
    assert_array_equal(stacked(found, 5), stacked(model.smooth(frames, inference="exact"), 5))


def test_a_network_without_loops_is_exact_after_enough_sweeps():
    """`b` copies noisily from `a` one frame later and has no memory, so messages go round no loop."""
    rng = np.random.default_rng(0)

    def node(size, parents, *shape, **more):
        return {"states": size, "parents": parents, "table": random_table(rng, (*shape, size), False), **more}

    first = {"initial": {"table": [0.4, 0.6]}}
    nodes = {"a": node(2, ["prev(a)"], 2, **first), "b": node(2, ["prev(a)"], 2, **first)}
    nodes |= {
        "c": node(2, ["prev(b)"], 2, **first),
        "y": node(3, ["c"], 2, observed=True),
        "z": node(3, ["a"], 2, observed=True),
    }
    model = dbnav.load({"nodes": nodes})
    frames = observed(model, model.sample(12, seed=0))
    exact, factored = model.smooth(frames), model.smooth(frames, inference="ff", sweeps=6)
    assert not factored.exact
    assert factored.converged
    for name in "abc":
        assert_allclose(factored[name], exact[name], atol=1e-9)
    best = model.viterbi(frames, inference="ff", sweeps=6)
    assert best.log_probability == pytest.approx(model.viterbi(frames).log_probability, abs=1e-9)
    expected = model.fit(frames, max_iter=1).parameters
    for name, arrays in model.fit(frames, max_iter=1, inference="ff", sweeps=6).parameters.items():
        assert_allclose(arrays["table"], expected[name]["table"], atol=1e-9)


def test_sweeps_and_clusters_reduce_the_error():
    errors = np.zeros(3)
    for seed in range(4):
        _, model, frames = coupled(8, seed)
        exact = stacked(model.smooth(frames), 8)
        halves = [[f"x{n}" for n in range(first, first + 4)] for first in (0, 4)]
        for n, options in enumerate([{}, {"sweeps": 5}, {"sweeps": 5, "clusters": halves}]):
            errors[n] += np.abs(stacked(model.smooth(frames, inference="ff", **options), 8) - exact).mean() / 4
    assert errors[0] < 0.05
    assert errors[1] < errors[0]
    assert errors[2] < errors[1] / 2


def test_damping_slows_the_sweeps_but_keeps_their_fixed_point():
    _, model, frames = coupled(6, 1)
    plain, damped = (model.smooth(frames, inference="ff", sweeps=150, damping=damping) for damping in (0, 0.5))
    assert plain.converged
    assert damped.converged
    assert damped.changes[4] > plain.changes[4]
    assert not model.smooth(frames, inference="ff", sweeps=2).converged
    assert_allclose(stacked(damped, 6), stacked(plain, 6), atol=1e-7)


def test_an_observation_of_several_clusters_informs_each_in_its_own_frame():
    chain = {"states": 2, "initial": {"table": [0.5, 0.5]}, "table": [[0.9, 0.1], [0.1, 0.9]]}
    nodes = {name: {**chain, "parents": [f"prev({name})"]} for name in "ab"}
    nodes["x"] = {
        "observed": True,
        "parents": ["a", "b"],
        "gaussian": {"means": [[0, 1], [2, 3]], "variances": np.ones((2, 2))},
    }
    model, frames = dbnav.load({"nodes": nodes}), {"x": [2.7]}
    for name in "ab":
        assert_allclose(model.filter(frames, inference="ff")[name], model.filter(frames)[name], atol=1e-12)
    assert model.score(frames, inference="ff") == pytest.approx(model.score(frames), abs=1e-12)


def test_auto_is_exact_within_the_budget_and_announces_the_coarsest_clusters_beyond_it():
    _, model, frames = coupled(12, 0, length=5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert model.smooth(frames).exact
    with pytest.warns(dbnav.ApproximationWarning, match="factored frontier"):
        assert not model.smooth(frames, budget=20_000).exact
    plans = [model.plan(budget=budget) for budget in (500, 3_000, 30_000)]
    assert [plan.arcs <= budget for plan, budget in zip(plans, (500, 3_000, 30_000), strict=True)] == [True] * 3
    assert len(plans[0].frontier) > len(plans[1].frontier) > len(plans[2].frontier) > 1


def test_the_plan_grows_linearly_with_the_chains():
    small, large = (dbnav.load(chains(count, np.random.default_rng(0))).plan(inference="ff") for count in (20, 200))
    assert large.arcs < 10.6 * small.arcs
    assert large.states < 10.6 * small.states


def test_factored_viterbi_is_possible_in_models_far_too_large_to_merge():
    tied = dbnav.load("coupled-chains", {"N": 50})
    for model, frames in (tied, observed(tied, tied.sample(40, seed=0))), coupled(50, 0, zeros=True)[1:]:
        best = model.viterbi(frames, inference="ff")
        assert np.isfinite(best.log_probability)
        assert model.score({**frames, **best}, inference="ff") == pytest.approx(best.log_probability, rel=1e-12)
