"""What training says: of impossible data, of doubtful results, and of its progress."""

import io
import sys
import warnings

import numpy as np
import pytest
from oracle import hmm

import dbnav
from dbnav import DbnavError, TrainingWarning
from dbnav.learning import progress

STICKY = [[0.9, 0.1], [0.2, 0.8]]
TRUE = dbnav.load(hmm([0.5, 0.5], STICKY, [0, 3], [1, 1]))
FRAMES = {"x": TRUE.sample(400, seed=0)["x"]}
STRICT = dbnav.load(
    {
        "nodes": {
            "s": {"states": 2, "parents": ["prev(s)"], "initial": {"table": [0.5, 0.5]}, "table": STICKY},
            "level": {"observed": True, "parents": ["s"], "gaussian": {"means": [0, 1], "variances": [1, 1]}},
            "light": {"states": ["red", "green", "blue"], "observed": True, "parents": ["s"], "table": np.eye(2, 3)},
            "tone": {"states": [5, 7], "observed": True, "parents": ["s"], "table": np.eye(2)},
        }
    }
)


@pytest.mark.parametrize("method", ["fit", "adapt", "smooth", "filter", "viterbi"])
def test_impossible_data_name_the_node_and_its_value(method):
    fine = {"level": [0.0, 1.0], "light": ["red", "green"], "tone": [5, 7]}
    with pytest.raises(
        DbnavError, match=r"sequence 2: frame 1 is impossible.*'light' cannot be blue, given the frames"
    ):
        getattr(STRICT, method)([fine, fine, {**fine, "light": ["red", "blue"]}])
    with pytest.raises(DbnavError, match=r"frame 1 is impossible.*'tone' cannot be 5, given the frame's other values"):
        getattr(STRICT, method)({**fine, "tone": [5, 5]})


def test_the_online_filter_names_them_too_and_goes_on():
    online = STRICT.online()
    online.update({"light": "red"})
    with pytest.raises(DbnavError, match=r"frame 1 is impossible.*'light' cannot be blue"):
        online.update({"level": 0.5, "light": "blue"})
    assert online.update({"light": "green"})["s"].tolist() == [0, 1]


def test_a_wrong_label_is_named_when_the_start_is_searched():
    spec = hmm([1, 0], [[0.5, 0.5], [0, 1]], [0, 1], [1, 1])
    spec["nodes"]["x"]["gaussian"] = "learn"
    with pytest.raises(DbnavError, match=r"sequence 1: frame 2 is impossible.*'state' cannot be 0"):
        dbnav.load(spec).fit([FRAMES, {"x": [0.1, 0.2, 0.3], "state": [0, 1, 0]}])


def test_a_sound_fit_says_nothing(capsys):
    with warnings.catch_warnings(action="error"):
        assert TRUE.fit(FRAMES).history.notes == ()
    assert capsys.readouterr() == ("", "")


def test_an_unused_state_is_reported_and_the_note_is_saved(tmp_path):
    model = dbnav.load(hmm(np.ones(3) / 3, np.eye(3) * 0.7 + 0.1, [0, 3, 1000], [1, 1, 1]))
    with pytest.warns(TrainingWarning, match="node 'state': the data never use state 2") as caught:
        model.fit(FRAMES).save(tmp_path / "m.dbn")
    assert dbnav.load(tmp_path / "m.dbn").history.notes == (str(caught[0].message),)
    assert caught[0].filename == __file__


def test_states_that_are_alike_are_reported():
    model = dbnav.load(hmm(np.ones(3) / 3, np.eye(3) * 0.7 + 0.1, [0, 3, 3], [1, 1, 1]))
    with pytest.warns(TrainingWarning, match="node 'state': states 1 and 2 are alike"):
        model.fit(FRAMES, accelerate=False)


@pytest.mark.parametrize("gaussian", [{}, {"covariance": "full"}, {"mixtures": 2}])
def test_a_variance_on_its_floor_is_reported(gaussian):
    model = dbnav.load({"nodes": {"x": {"observed": True, "gaussian": gaussian}}})
    with pytest.warns(TrainingWarning, match="'x': a variance rests on its floor"):
        model.fit({"x": np.c_[FRAMES["x"], np.ones(400)]})


def test_a_floor_that_the_file_sets_is_noted_without_a_warning():
    model = dbnav.load({"nodes": {"x": {"observed": True, "gaussian": {"variance_floor": 50}}}})
    with warnings.catch_warnings(action="error"):
        assert model.fit(FRAMES).history.notes == ("'x': a variance rests on its floor.",)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "wanted", "shown"),
    [
        (Terminal, None, True),
        (Notebook, None, True),
        (io.StringIO, None, False),
        (io.StringIO, True, True),
        (Terminal, False, False),
    ],
)
def test_long_work_shows_its_progress_where_someone_watches(monkeypatch, stream, wanted, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    TRUE.fit(FRAMES, max_iter=3, progress=wanted)
    assert not sys.stderr.getvalue()
    monkeypatch.setattr(progress, "DELAY_S", 0)
    monkeypatch.setattr(progress, "INTERVAL_S", 0)
    last = TRUE.fit(FRAMES, max_iter=3, progress=wanted).history.objective[-1]
    assert (f"step 3, {last / 400:.5f} nats a frame" in sys.stderr.getvalue()) == shown
    assert sys.stderr.getvalue().endswith(" \r") == shown


@pytest.mark.filterwarnings("error")
def test_arbitrary_names_are_noted_without_a_warning():
    def model(states):
        seen = {"observed": True, "parents": ["s"], "poisson": "learn"}
        return dbnav.load({"nodes": {"s": {"states": states, "table": "learn"}, "x": seen}})

    named, frames, labels = (
        model(["low", "high"]),
        {"x": [0, 1, 9, 12, 2, 11] * 5},
        ["low", "low", "high"] + [None] * 27,
    )
    trained = named.fit(frames)
    [note] = trained.history.notes
    assert note.startswith("Nothing tells the states of 's' apart")
    settled = named.fit({**frames, "s": labels}), named.fit(frames, guesses={"s": labels}), trained.fit(frames)
    assert [each.history.notes for each in (*settled, model(2).fit(frames))] == [()] * 4
