import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dbnav.corpora.manifest import read_manifest
from dbnav.errors import DbnavError
from dbnav.speakers.comparison import compare
from dbnav.speakers.protocol import Protocol
from dbnav.speakers.recogniser import Recogniser, Training

QUICK = Protocol(snrs_db=[0], folds=2, constants={"mixtures": 1}, settings={"workers": 1})
PAPER = replace(QUICK, training=Training("paper"))


@pytest.fixture
def own_corpus(small_corpus, tmp_path):
    return read_manifest(shutil.copytree(small_corpus.path.parent, tmp_path / "corpus") / "manifest.csv")


@pytest.fixture
def trainings(monkeypatch):
    """The name of each model that gets trained."""
    names, train = [], Recogniser.train
    monkeypatch.setattr(Recogniser, "train", lambda model, *a, **k: names.append(model.name) or train(model, *a, **k))
    return names


def test_nothing_of_a_test_recording_reaches_training(own_corpus):
    """Fold 1 tests rows 0, 2, 4 and so on. Changing row 0 may move no other score there, but must move fold 2's."""
    features = {"audio": "mfcc | standardize", "video": "precomputed(video) | pca(components=2)"}
    before = compare(own_corpus, ["chmm"], replace(QUICK, features=features))
    assert "pca(components=2)" in before.results["features"][0]
    first = own_corpus.utterances[0].recording
    sound = first.path.read_bytes()
    first.path.write_bytes(sound[:44] + sound[4044:] + sound[44:4044])
    with np.load(first.video) as lips:
        values, times = lips["values"], lips["times"]
    np.savez(first.video, values=values[:, ::-1] * 2, times=times)
    after = compare(own_corpus, ["chmm"], replace(QUICK, features=features))
    same = before.trials["score"] == after.trials["score"]
    assert same.tolist() == [False] + [True] * 7 + [False] * 8


def test_one_worker_and_two_give_the_same_trials(small_corpus):
    def trials(workers):
        return compare(small_corpus, ["multistream-hmm"], replace(QUICK, settings={"workers": workers})).trials

    pd.testing.assert_frame_equal(trials(2), trials(1), check_exact=True)


def test_a_users_file_and_the_factored_frontier(small_corpus, tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("name: mine\nextends: chmm\nconstants: {video_states: 2}\n")
    found = compare(small_corpus, [mine], replace(QUICK, snrs_db=[0, np.inf, 20, 0.0], settings={"inference": "ff"}))
    assert found.results["snr"].tolist() == [np.inf, 20, 0] and set(found.results["inference"]) == {"approximate"}
    assert found.results["accuracy"].min() > 75 and found.leads["count"].sum() == 16 * 4
    assert found.confusions["count"].sum() == len(found.trials) == 3 * 16


def test_every_model_of_the_ladder_runs_without_transcripts(small_corpus):
    ladder = ["audio-only", "video-only", "feature-fusion", "decision-fusion", "multistream-hmm", "factorial-hmm"]
    ladder += ["chmm", "avcm", "durational-avcm"]
    bare = [replace(each, words=()) for each in small_corpus.utterances]
    seen, tested = (replace(small_corpus, utterances=part) for part in (bare[::2], bare[1::2]))
    found = compare(seen, ladder, replace(PAPER, snrs_db=[30], folds=None, units=4), test=tested)
    assert found.results["model"].tolist() == ladder and set(found.results["prompt"]) == {"4 learnt units"}
    assert found.results["accuracy"].min() >= 75  # chance is 25
    leads = found.leads.groupby("model")["lead_ms"].nunique()
    assert leads["chmm"] == 1 < leads["avcm"]


def test_an_interrupted_run_resumes(small_corpus, tmp_path, trainings):
    def interrupt(done, total, text):
        if done == 3:
            raise KeyboardInterrupt

    models = ["video-only", "audio-only"]
    with pytest.raises(KeyboardInterrupt):
        compare(small_corpus, models, PAPER, interrupt, tmp_path)
    trainings.clear()
    resumed = compare(small_corpus, models, replace(PAPER, settings={"workers": 2}), None, tmp_path)
    assert trainings == ["audio-only"]
    pd.testing.assert_frame_equal(resumed.trials, compare(small_corpus, models, PAPER).trials, check_exact=True)


def test_work_is_never_reused_after_a_change(own_corpus, tmp_path, monkeypatch):
    (model := tmp_path / "model.yaml").write_text("extends: base.yaml\n")
    (base := tmp_path / "base.yaml").write_text("extends: video-only\n")
    compare(own_corpus, [model], PAPER, None, tmp_path / "kept")

    def is_reused(corpus=own_corpus, **changes):
        try:
            return bool(compare(corpus, [model], replace(PAPER, **changes), None, tmp_path / "kept"))
        except InterruptedError:
            return False

    def refuse(*_):
        raise InterruptedError

    monkeypatch.setattr("dbnav.speakers.trials._run_fold", refuse)
    changes = [{"training": each} for each in (Training(), Training("paper", 20), Training("paper", seed=1))]
    changes += [{"snrs_db": [5]}, {"noise": "pink"}, {"folds": 4}, {"silence": False}, {"constants": {"mixtures": 2}}]
    changes += [{"features": {"video": "precomputed(video)"}}, {"settings": {"workers": 1, "inference": "ff"}}]
    assert is_reused() and [each for each in changes if is_reused(**each)] == []
    first, *rest = own_corpus.utterances
    assert not is_reused(replace(own_corpus, utterances=(replace(first, words=first.words[::-1]), *rest)))
    shifted = replace(first, recording=replace(first.recording, offset_ms=40))
    assert not is_reused(replace(own_corpus, utterances=(shifted, *rest)))
    base.write_text("extends: video-only\nconstants: {video_states: 2}\n")
    assert not is_reused()
    base.write_text("extends: video-only\n")
    lips = first.recording.video.read_bytes()
    np.savez(first.recording.video, values=np.ones((40, 3)), times=np.arange(40) / 30)
    assert not is_reused()
    first.recording.video.write_bytes(lips)
    assert is_reused()
    next((tmp_path / "kept").iterdir()).write_bytes(b"PK")
    assert not is_reused()


def test_every_bad_recording_is_named_before_training(own_corpus, trainings):
    broken = [own_corpus.utterances[0].recording.video, own_corpus.utterances[7].recording.video]
    for path in broken:
        np.savez(path, values=np.ones((3, 3)), times=[0.2, 0.1, 0.3])
    with pytest.raises(DbnavError) as error:
        compare(own_corpus, ["chmm"], replace(QUICK, features={"video": "precomputed(video) | pca(components=2)"}))
    assert all(str(path) in str(error.value) for path in broken) and trainings == []


def test_every_unreadable_file_is_named(own_corpus, trainings):
    broken = [own_corpus.utterances[number].recording.path for number in (2, 9)]
    for path in broken:
        path.write_bytes(b"not a sound")
    with pytest.raises(DbnavError) as error:
        compare(own_corpus, ["chmm"], QUICK)
    assert all(str(path) in str(error.value) for path in broken) and trainings == []


def test_every_unknown_word_is_named_before_training(small_corpus, trainings):
    with pytest.raises(DbnavError) as error:
        compare(small_corpus, ["chmm"], replace(QUICK, constants={"words": list(small_corpus.utterances[0].words[1:])}))
    assert str(error.value).count("has no word") == 16 and trainings == []


def test_learnt_weights_turn_down_a_stream_that_only_misleads(own_corpus):
    rng = np.random.default_rng(0)
    for utterance in own_corpus.utterances:
        with np.load(utterance.recording.video) as lips:
            values, times = lips["values"], lips["times"]
        np.savez(utterance.recording.video, values=rng.normal(size=values.shape).cumsum(axis=0), times=times)
    plain, learnt = (compare(own_corpus, ["chmm"], replace(QUICK, learn_weights=each)).trials for each in (False, True))
    [column] = [name for name in plain if "video" in name]
    assert set(learnt[column] / plain[column]) == {0.25}
