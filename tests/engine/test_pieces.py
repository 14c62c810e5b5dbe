"""A long sequence in pieces gives what it gives from end to end, however slowly its model forgets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dbnav
from dbnav.engine.planned import batches, pieces

pytestmark = [pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning"), pytest.mark.usefixtures("without_chains")]
LENGTH = 30_011


def hmm(moves, spread):
    size = len(moves)
    gaussians = {"means": spread * np.arange(size)[:, None], "variances": np.ones((size, 1))}
    return {
        "s": {"states": size, "parents": ["prev(s)"], "initial": {"table": np.eye(size)[0]}, "table": moves},
        "x": {"observed": True, "parents": ["s"], "gaussian": gaussians},
    }


def with_coin_and_known_parent():
    """A late node, a frontier of two frames, and rows that known values pick."""
    rng = np.random.default_rng(0)
    moved = {
        "when": "prev(coin) == 1",
        "parents": ["prev(prev(s))", "prev(k)"],
        "table": rng.dirichlet([1] * 3, (3, 2)),
    }
    return hmm(np.eye(3), 1.0) | {
        "s": {"states": 3, "initial": {"table": [0.2, 0.3, 0.5]}, "cases": [moved, {"equals": "prev(s)"}]},
        "coin": {"states": 2, "parents": ["s"], "table": rng.dirichlet([5, 5], 3)},
        "k": {"states": 2, "observed": True, "parents": ["s"], "table": rng.dirichlet([5, 5], 3)},
    }


MODELS = {
    "quick": (hmm([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.35, 0.15, 0.5]], 1.0), True),
    "sticky": (hmm([[0.999, 0.001], [0.002, 0.998]], 1.5), True),
    "sharp": (hmm([[0.9, 0.1, 0], [0, 0.8, 0.2], [0.3, 0, 0.7]], 60.0), True),
    "coin": (with_coin_and_known_parent(), True),
    "never forgets": (hmm([[0.9999, 0.0001], [0, 1]], 0.1), False),
}


@pytest.fixture
def outcomes(monkeypatch):
    """Whether each pass in pieces was accepted."""
    found, original = [], pieces.PiecewiseRun._in_pieces

    def noting(run, kind):
        result = original(run, kind)
        found.append(result is not None)
        return result

    monkeypatch.setattr(pieces.PiecewiseRun, "_in_pieces", noting)
    monkeypatch.setattr(pieces, "SHARE_NUMBERS", 1 << 14)
    monkeypatch.setattr(batches, "LEAST_WORK_CUT", 0)
    return found


@pytest.mark.parametrize("name", MODELS)
def test_pieces_equal_the_whole(monkeypatch, outcomes, name):
    nodes, forgets = MODELS[name]
    model = dbnav.load({"nodes": nodes})
    frames = {name: values for name, values in model.sample(LENGTH, seed=1).items() if name in ("x", "k")}
    if name == "sticky":
        # Nothing is forgotten in this gap. It lies between the places where any build tries how fast the model forgets.
        frames["x"][10_500:11_500] = np.nan

    def everything(**settings):
        best, trained = model.viterbi(frames, **settings), model.fit([frames], weights=[2], max_iter=1, **settings)
        return [
            model.score(frames, **settings),
            best.log_probability,
            *best.values(),
            *model.filter(frames, **settings).values(),
            *model.smooth(frames, **settings).values(),
            *(array for arrays in trained.parameters.values() for array in arrays.values()),
        ]

    in_pieces = everything(workers=1)
    assert all(outcomes) == forgets
    assert outcomes
    for found, expected in zip(everything(workers=3), in_pieces, strict=True):
        assert_array_equal(found, expected)
    monkeypatch.setattr(batches, "SHORTEST_CUT", np.inf)
    for found, expected in zip(in_pieces, everything(), strict=True):
        assert_allclose(found, expected, rtol=1e-11, atol=1e-11)


def test_an_impossible_frame_is_still_named(outcomes):
    nodes = MODELS["quick"][0] | {"o": {"states": 2, "observed": True, "parents": ["s"], "table": [[1, 0]] * 3}}
    model, seen = dbnav.load({"nodes": nodes}), np.zeros(LENGTH, dtype=int)
    seen[20_000] = 1
    assert model.score({"o": seen}) == -np.inf
    for method in (model.filter, model.smooth, model.viterbi, model.fit):
        with pytest.raises(dbnav.DbnavError, match="frame 20000 is impossible"):
            method({"o": seen})
    assert outcomes
