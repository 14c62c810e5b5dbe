"""Discrete nodes whose values are known in every frame pick rows, and are never enumerated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dbnav
from dbnav.compiler import timing
from dbnav.engine.planned import batches
from dbnav.engine.planned.engine import PlanEngine

TIGHT = {"rtol": 1e-9, "atol": 1e-9}


def table(rng, *shape):
    return rng.dirichlet(np.ones(shape[-1]), shape[:-1])


def chain(rng, name, size, others=(), sizes=(), **more):
    parents = [f"prev({name})", *others]
    first = {"initial": {"table": table(rng, size)}}
    return {"states": size, "parents": parents, "table": table(rng, size, *sizes, size), **first, **more}


def test_thirty_observed_chains_are_exact_and_learnt_by_counting():
    rng = np.random.default_rng(0)
    nodes = {f"c{k}": chain(rng, f"c{k}", 4, [f"prev(c{(k + 1) % 30})"], [4], observed=True) for k in range(30)}
    model, frames = dbnav.load({"nodes": nodes, "prior": 0}), {name: rng.integers(4, size=400) for name in nodes}
    assert model.plan().exact
    assert model.plan().sizes == (1,)
    expected, trained = 0.0, model.fit(frames, max_iter=1).parameters
    for k, (name, node) in enumerate(nodes.items()):
        own, other = frames[name], frames[f"c{(k + 1) % 30}"]
        cells, counts = (own[:-1], other[:-1], own[1:]), np.zeros((4, 4, 4))
        expected += np.log(node["initial"]["table"][own[0]]) + np.log(node["table"][cells]).sum()
        np.add.at(counts, cells, 1)
        assert_allclose(trained[name]["table"], counts / counts.sum(axis=2, keepdims=True), **TIGHT)
    assert_allclose(model.score(frames), expected, **TIGHT)
    assert_allclose(model.score(frames, inference="ff"), expected, **TIGHT)
    assert_array_equal(model.viterbi(frames)["c7"], frames["c7"])


def mixed_model(rng):
    """Known nodes as parents of each kind of node, in conditions and weights, and two frames back."""
    sparse = table(rng, 3, 3, 3) * (1 - np.eye(3))[None]
    gaussians = {"means": rng.normal(size=(3, 3, 2)), "variances": np.ones((3, 3, 2))}
    return {
        "k": chain(rng, "k", 3, ["prev(h)"], [3], observed=True),
        "g": {"states": 2, "given": True},
        "h": chain(rng, "h", 3, ["prev(k)"], [3]) | {"table": sparse / sparse.sum(axis=2, keepdims=True)},
        "j": chain(rng, "j", 2, ["prev(prev(g))", "h"], [2, 3], initial={"table": table(rng, 3, 2)}),
        "x": {"observed": True, "parents": ["h", "k"], "gaussian": gaussians, "weight": "0.5 + g"},
        "copy": {"states": 3, "observed": True, "equals": "k"},
        "o": {
            "states": 2,
            "observed": True,
            "cases": [
                {"when": "k == h", "parents": ["j", "g"], "table": table(rng, 2, 2, 2)},
                {"when": "g == 1", "equals": "j"},
                {"parents": ["h"], "table": table(rng, 3, 2)},
            ],
        },
        **{f"m{n}": {"states": 2, "observed": True, "parents": ["h"], "table": table(rng, 3, 2)} for n in range(3)},
    }


@pytest.mark.parametrize("settings", [{}, {"inference": "reference"}, {"inference": "ff", "clusters": [["h", "j"]]}])
@pytest.mark.parametrize("memory", [batches.MEMORY, 30_000])
def test_picking_rows_equals_enumerating(monkeypatch, settings, memory):
    rng = np.random.default_rng(1)
    nodes = mixed_model(rng)
    sequences = []
    for length in (1, 2, 90, 7):
        drawn = dbnav.load({"nodes": nodes}).sample(length, given={"g": rng.integers(2, size=length)}, seed=length)
        frames = {name: drawn[name].astype(float) for name in nodes if name not in ("h", "j")}
        for name in ("o", "copy", "m1", "x"):
            frames[name][rng.random(length) < 0.3] = np.nan
        sequences.append(frames)

    def everything(**settings):
        model = dbnav.load({"nodes": nodes})
        results = model.smooth(sequences, **settings) + model.filter(sequences, **settings)
        trained = model.fit(sequences, max_iter=1, **settings).parameters
        return [
            model.plan().sizes[0],
            model.score(sequences, **settings),
            *(array for result in results for array in result.values()),
            *(array for path in model.viterbi(sequences, **settings) for array in path.values()),
            *(array for arrays in trained.values() for array in arrays.values()),
        ]

    monkeypatch.setattr(batches, "MEMORY", memory)
    picked = everything(**settings)
    monkeypatch.setattr(timing, "known_nodes", lambda *_: frozenset())
    enumerated = everything()
    assert (picked[0], enumerated[0]) == (6, 72)
    for found, expected in zip(picked[1:], enumerated[1:], strict=True):
        assert_allclose(found, expected, **TIGHT)


def test_many_observations_of_one_state_are_one_factor():
    rng = np.random.default_rng(2)
    marks = {f"m{n}": {"states": 2, "observed": True, "parents": ["s"], "table": table(rng, 1, 2)} for n in range(12)}
    model = dbnav.load({"nodes": {"s": chain(rng, "s", 1), **marks}, "prior": 0})
    frames = {name: rng.choice([0, 1, np.nan], 9000) for name in marks}
    assert len(model.plan().by_kind["score"]) == 1
    counts = {name: np.array([(values == 0).sum(), (values == 1).sum()]) for name, values in frames.items()}
    assert_allclose(model.score(frames), sum(counts[name] @ np.log(marks[name]["table"][0]) for name in marks))
    trained = model.fit(frames, max_iter=1).parameters
    for name, own in counts.items():
        assert_allclose(trained[name]["table"][0], own / own.sum(), **TIGHT)


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i4", np.int64, np.float32, float])
def test_states_are_read_alike_from_any_type_of_array(dtype):
    model = dbnav.load({"nodes": {"o": {"states": 2, "observed": True, "table": [0.25, 0.75]}}})
    strided = np.array([[1, 0], [0, 0], [1, 0]], dtype=dtype)[:, 0]
    strided.flags.writeable = False
    assert_allclose(model.score([{"o": strided}] * 3), np.log(0.75 * 0.25 * 0.75), **TIGHT)
    for wrong in (2, -1, 0.5):
        with pytest.raises(dbnav.DbnavError, match="sequence 1: frame 1 of 'o'"):
            model.score([{"o": strided}, {"o": np.array([0, wrong])}])


def test_fully_observed_tables_train_in_one_pass_and_report_the_true_likelihood(monkeypatch):
    chain = {"states": 3, "observed": True, "parents": ["prev(a)"], "initial": {"table": "learn"}, "table": "learn"}
    nodes = {"a": chain, "b": {"states": 2, "observed": True, "parents": ["a"], "table": "learn"}}
    rng, passes, counts = np.random.default_rng(0), [], PlanEngine.counts
    sequences = [{"a": rng.integers(0, 3, 40), "b": [None, *rng.integers(0, 2, 39)]} for _ in range(3)]
    monkeypatch.setattr(PlanEngine, "counts", lambda *arguments: (passes.append(1), counts(*arguments))[1])
    trained = dbnav.load({"nodes": nodes, "prior": 0}).fit(sequences, weights=[1, 2, 0.5])
    assert len(passes) == 1 and trained.history.converged
    assert_allclose(trained.history.objective[-1], trained.score(sequences) @ [1, 2, 0.5], rtol=1e-12)
