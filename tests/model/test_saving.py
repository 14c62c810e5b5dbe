"""Saved models."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbnav
from dbnav import DbnavError
from dbnav.support import storage

FRAMES = {"umbrella": [1, 1, 0], "humidity": [[75.0], [np.nan], [42.0]]}
TRAINED = dbnav.load("umbrella").fit([FRAMES, {"umbrella": [0, 1], "humidity": [50, 71]}], max_iter=2)


def test_a_saved_model_stands_alone(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: umbrella")
    (tmp_path / "m.yaml").write_text("extends: base.yaml")
    trained = dbnav.load(tmp_path / "m.yaml").fit(FRAMES, max_iter=2)
    trained.save(tmp_path / "m.dbn")
    (tmp_path / "base.yaml").unlink()
    for again in (dbnav.load(tmp_path / "m.dbn"), pickle.loads(pickle.dumps(trained))):
        assert (again.name, again.history, again.score(FRAMES)) == ("m", trained.history, trained.score(FRAMES))


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    TRAINED.save(tmp_path / "m.dbn")
    before = (tmp_path / "m.dbn").read_bytes()

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", full)
    with pytest.raises(DbnavError, match=r"m\.dbn: cannot write: No space"):
        dbnav.load("umbrella").save(tmp_path / "m.dbn")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("wrong", [np.ones((3, 1)), np.full((2, 1), np.nan), -np.ones((2, 1)), np.ones((2, 1, 1))])
def test_arrays_that_do_not_fit_are_refused(tmp_path, wrong):
    stored = TRAINED.stored()
    stored.arrays["parameters/humidity"]["variances"] = wrong
    storage.write(tmp_path / "m.dbn", "model", stored)
    with pytest.raises(DbnavError, match=r"m\.dbn: .*damaged: node 'humidity'"):
        dbnav.load(tmp_path / "m.dbn")


@pytest.mark.parametrize("wrong", [{"stopped": "bored"}, {"kept": 9}, {"objective": [[], "a", 1]}, {"extra": 1}])
def test_a_history_that_does_not_add_up_is_refused(tmp_path, wrong):
    stored = TRAINED.stored()
    stored.settings["history"] |= wrong
    storage.write(tmp_path / "m.dbn", "model", stored)
    with pytest.raises(DbnavError, match=r"m\.dbn: .*damaged"):
        dbnav.load(tmp_path / "m.dbn")


def test_pickles_and_later_formats_are_refused(tmp_path):
    for header, message in (({"format": 1}, "Python objects"), ({"format": 2}, "upgrade dbnav")):
        with zipfile.ZipFile(tmp_path / "m.dbn", "w") as archive:
            archive.writestr("dbnav.json", json.dumps({"kind": "model", "arrays": [["a", "b"]], **header}))
            with archive.open("0.npy", "w") as member:
                np.save(member, np.array([print], dtype=object))
        with pytest.raises(DbnavError, match=message):
            dbnav.load(tmp_path / "m.dbn")


@settings(max_examples=150)
@given(st.floats(0, 1, exclude_max=True), st.none() | st.integers(1, 255))
def test_a_cut_or_corrupted_file_is_an_error_or_still_right(tmp_path_factory, where, flip):
    path = tmp_path_factory.getbasetemp() / "damaged.dbn"
    TRAINED.save(path)
    content = bytearray(path.read_bytes())
    place = int(where * len(content))
    content[place:] = b"" if flip is None else bytes([content[place] ^ flip]) + content[place + 1 :]
    path.write_bytes(content)
    try:
        assert dbnav.load(path).score(FRAMES) == TRAINED.score(FRAMES)
    except DbnavError as error:
        assert "damaged.dbn" in str(error)


STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.mark.parametrize(("name", "case"), json.loads((STORED / "scores.json").read_text()).items())
def test_models_saved_in_format_1_keep_their_scores(name, case):
    """The files were trained on sampled data. They stand for users' files, so never rewrite them."""
    assert dbnav.load(STORED / name).score(case["frames"], case["inputs"]) == pytest.approx(case["score"], rel=1e-10)
