"""Training on complete data of tables counts them. It must give what a plan gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dbnav

NODES = {
    "g": {"states": 2, "given": True},
    "a": {"states": 3, "parents": ["prev(a)"], "initial": "stationary", "table": "learn"},
    "b": {"states": 2, "observed": True, "parents": ["g", "prev(prev(b))", "a"], "table": "learn"},
    "c": {"states": 40, "observed": True, "parents": ["b"], "tie": "shared", "table": "learn"},
    "d": {"states": 40, "observed": True, "parents": ["g"], "tie": "shared", "table": "learn"},
}


def test_counting_agrees_with_a_plan(monkeypatch):
    model, rng = dbnav.load({"nodes": NODES}), np.random.default_rng(0)
    frames = [{name: rng.integers(node["states"], size=n) for name, node in NODES.items()} for n in (1, 2, 300, 17)]
    expected = model.fit(frames, weights=[1, 2, 0.5, 3], inference="exact")
    monkeypatch.delattr("dbnav.compiler.planner.Planner.plan")
    found = model.fit(frames, weights=[1, 2, 0.5, 3])
    assert_allclose(found.history.objective[-1], expected.history.objective[-1], rtol=1e-12)
    for name, arrays in expected.parameters.items():
        for key, array in arrays.items():
            assert_allclose(found.parameters[name][key], array, atol=1e-8)


def test_an_impossible_frame_is_named():
    rule = {"parents": ["prev(a)"], "initial": {"table": [0.5, 0.5]}, "table": [[0.5, 0.5], [0, 1]]}
    model = dbnav.load({"nodes": {"a": {"states": 2, "observed": True, **rule}}})
    with pytest.raises(dbnav.DbnavError, match="sequence 1: frame 2 is impossible"):
        model.fit([{"a": [0, 1]}, {"a": [0, 1, 0]}])
