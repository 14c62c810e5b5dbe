"""The quick ways through the compiler and through an online filter give what the plain ways give."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dbnav
from dbnav.compiler import guessing


def states_of(plan):
    return sorted(plan.reached[-1][0].T.tolist())


@pytest.mark.parametrize("name", ["chmm", "durational-avcm"])
def test_guessing_finds_the_states_of_the_plain_search_whatever_came_before(monkeypatch, name):
    model, sentences = dbnav.load(name), [{"sentence": [0] * words} for words in (5, 1, 2, 9)]
    guessed = [model.plan(each) for each in sentences]
    assert_array_equal(dbnav.load(name).plan(sentences[-1]).reached[-1][0], guessed[-1].reached[-1][0])
    monkeypatch.setattr(guessing.Guesser, "__call__", lambda *_: False)
    for plan, each in zip(guessed, sentences, strict=True):
        plain = dbnav.load(name).plan(each)
        assert (states_of(plan), plan.arcs) == (states_of(plain), plain.arcs)


def test_a_guess_is_not_a_reachable_state_and_raises_no_error():
    """The counter would leave its range from 39, which it never reaches."""
    counter = {"states": 40, "initial": {"equals": 0}, "equals": "0 if prev(n) == 30 else prev(n) + 1"}
    assert dbnav.load({"nodes": {"n": counter}}).plan().sizes == (31,)
    with pytest.raises(dbnav.DbnavError, match="gives 40"):
        dbnav.load({"nodes": {"n": counter | {"equals": "prev(n) + 1"}}})


def test_single_frames_in_any_form_equal_the_whole_filter():
    chain = {"states": 2, "parents": ["prev(s)"], "initial": {"table": [0.3, 0.7]}, "table": [[0.9, 0.1], [0.2, 0.8]]}
    seen = {"observed": True, "parents": ["s"]}
    model = dbnav.load(
        {
            "nodes": {
                "s": chain,
                "x": seen | {"gaussian": {"means": [[0, 1], [2, 0]], "variances": [[1, 1], [1, 2]]}},
                "n": seen | {"poisson": {"rates": [1, 4]}},
                "o": seen | {"states": ["a", "b", "c"], "table": [[0.2, 0.8, 0], [0.6, 0.4, 0]]},
            }
        }
    )
    frames = [
        {"x": np.array([0.5, 1.0]), "n": 2, "o": "a"},
        {"x": [1.5, np.nan], "n": 0.0, "o": 1},
        {"x": (1, 2), "o": None},
        {},
        {"x": np.array([2, 0]), "n": np.int64(5), "o": "a"},
    ]
    wrong = [{"o": "c"}, {"o": "d"}, {"n": -1}, {"x": np.array([1e200, 0])}, {"x": np.zeros(3)}, {"y": 1}, {"s": 0}]
    for nodes in (["s"], ["s", "o"]):
        online, found = model.online(nodes=nodes), []
        for frame in frames:
            for each in wrong:
                with pytest.raises(dbnav.DbnavError):
                    online.update(each)
            copy.copy(online).update(frames[0])
            found.append(online.update(frame))
        whole = model.filter({name: [frame.get(name) for frame in frames] for name in "xno"})
        assert_allclose(online.log_likelihood, whole.log_likelihood, rtol=1e-12)
        for name in nodes:
            assert_allclose([each[name] for each in found], whole[name], atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_single_frames_take_float32_and_name_what_is_wrong():
    model = dbnav.load(
        {"extends": "umbrella", "nodes": {"trust": {"dim": 1, "given": True}, "humidity": {"weight": "trust"}}}
    )
    online = model.online()
    online.update({"humidity": np.float32(55), "trust": np.float32(0.5)})
    for frame, cause in (
        ({"humidity": 55.0, "trust": np.nan}, "no value for 'trust'"),
        ({"humidity": 10**400, "trust": 1}, "'humidity' needs numbers"),
        ({"humidity": np.array([55 + 1j]), "trust": 1}, "complex"),
    ):
        with pytest.raises(dbnav.DbnavError, match=cause):
            online.update(frame)
    assert_allclose(online.log_likelihood, model.score({"humidity": [55], "trust": [0.5]}), rtol=1e-12)
