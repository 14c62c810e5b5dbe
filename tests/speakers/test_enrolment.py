import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import joblib
import numpy as np
import pytest

from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.recipes import prepare
from dbnav.errors import DbnavError
from dbnav.features import Recording
from dbnav.speakers.calibration import calibrate
from dbnav.speakers.enrolment import enroll
from dbnav.speakers.recogniser import Training
from dbnav.speakers.speaker_set import SpeakerSet


@pytest.fixture(scope="module")
def three(small_corpus):
    """The first three speakers, without the first recording of each."""
    seen = [each for number, each in enumerate(small_corpus.utterances[:12]) if number % 4]
    return enroll(seen, "chmm", constants={"mixtures": 1})


def identified(speakers, utterance, with_text=True):
    return speakers.identify(utterance.recording.with_noise(20, 0), " ".join(utterance.words) if with_text else None)


@pytest.mark.parametrize("with_text", [True, False])
def test_new_recordings_are_named_also_after_saving(three, small_corpus, tmp_path, with_text):
    three.save(tmp_path / "three.dbn")
    loaded = SpeakerSet.load(tmp_path / "three.dbn")
    for utterance in small_corpus.utterances[:12:4]:
        found = identified(three, utterance, with_text)
        assert found.ranking[0][0] == utterance.speaker and found.model == ("chmm" if with_text else "mixture")
        assert identified(loaded, utterance, with_text) == found


def test_adding_a_speaker_leaves_the_others_as_they_were(three, small_corpus):
    stranger, *more = small_corpus.utterances[12:]
    before, after = identified(three, stranger), identified(four := three.add(more), stranger)
    assert after.speaker == "sim04" and after.ranking[1:] == before.ranking
    with pytest.raises(DbnavError, match=r"^speaker 'sim04' is already enrolled$"):
        four.add(more)


def test_frozen_video_counts_as_no_video(three, small_corpus, tmp_path):
    recording, text = small_corpus.utterances[4].recording, " ".join(small_corpus.utterances[4].words)
    with np.load(recording.video) as lips:
        np.savez(tmp_path / "frozen.npz", values=lips["values"] * 0 + lips["values"][9], times=lips["times"])
    frozen = three.identify(replace(recording, video=tmp_path / "frozen.npz"), text)
    absent = three.identify(recording.path, text)
    assert frozen.ranking == absent.ranking and absent.ranking[0][0] == "sim02"
    assert absent.weights == {"audio.observation": 1, "video.observation": 0} and "left out" in absent.notes[0]


def test_what_cannot_be_identified(three, small_corpus, tmp_path):
    path = small_corpus.utterances[0].recording.path
    (silent := tmp_path / "silent.wav").write_bytes(path.read_bytes()[:44].ljust(path.stat().st_size, b"\0"))
    with pytest.raises(DbnavError, match=r"silent\.wav: there is nothing to go by"):
        three.identify(silent)
    with pytest.raises(DbnavError, match="has no word 'banana'"):
        three.identify(path, "banana")
    three.save(saved := tmp_path / "three.dbn")
    saved.write_bytes(saved.read_bytes()[:-200])
    with pytest.raises(DbnavError, match=r"three\.dbn: not a whole saved speaker set"):
        SpeakerSet.load(saved)


def test_commands_on_folders_without_transcripts(small_corpus, tmp_path, dbnav_command):
    for number, each in enumerate(small_corpus.utterances):
        if number % 4:
            (folder := tmp_path / ("old" if number < 12 else "new") / each.speaker).mkdir(parents=True, exist_ok=True)
            shutil.copy(each.recording.path, folder)
    old, new = tmp_path / "old.dbn", tmp_path / "new.dbn"
    status, out, _ = dbnav_command("enroll", tmp_path / "old", "-o", old)
    assert status == 0 and "Without text: mixture" in out and "equal error rate" in out and "With text" not in out
    assert "overwrite an input" in dbnav_command("enroll", tmp_path / "new", "--add-to", old, "-o", old)[2]
    out = dbnav_command("enroll", tmp_path / "new", "--add-to", old, "-o", new, "--json")[1]
    assert json.loads(out)["speakers"] == ["sim01", "sim02", "sim03", "sim04"]
    path = small_corpus.utterances[12].recording.path
    found = json.loads(dbnav_command("identify", new, path, "--json")[1])
    assert found["ranking"][0]["speaker"] == "sim04" and len(found["ranking"]) == 4
    assert dbnav_command("identify", new, path, "--threshold", 99)[1].startswith("Unknown speaker")


def test_real_voices_in_noise(corpora, tmp_path):
    prepare("fsdd", corpora / "fsdd", tmp_path / "fsdd.csv")
    threes = [each for each in read_manifest(tmp_path / "fsdd.csv").utterances if each.words == ("three",)]
    speakers = enroll([each for number, each in enumerate(threes[:100]) if number % 20 < 9])
    tested = [each for number, each in enumerate(threes[:100]) if number % 20 >= 16]
    found = [speakers.identify(Recording(each.recording.path).with_noise(5, 0), "Three.") for each in tested]
    assert np.mean([one.ranking[0][0] == each.speaker for one, each in zip(found, tested, strict=True)]) > 0.85
    known, strange = ([speakers.identify(u.recording, "three") for u in own] for own in (tested, threes[110:]))
    assert all((each.speaker is None) == (each.ranking[0][1] < each.threshold) for each in [*found, *known, *strange])
    ordered = [one.ranking[0][1] > other.ranking[0][1] for one in known for other in strange]
    assert np.mean(ordered) > 0.75 and all(each.speaker for each in known)


def test_calibration_never_tests_what_it_trained_on(small_corpus):
    rounds = []

    def train(seen, settings):
        speakers = dict.fromkeys(each.speaker for each in seen)

        def feed(tested, workers):
            rounds.append((seen, tested))
            return SimpleNamespace(utterances=tested)

        def score(fed, **settings):
            return SimpleNamespace(
                ratios=np.array([[3.0 * (u.speaker == s) for s in speakers] for u in fed.utterances])
            )

        training = Training("paper", np.inf)
        return SimpleNamespace(speakers=speakers, training=training, front_end=None, feed=feed, score=score)

    found = calibrate(train, small_corpus.utterances, {"workers": 1})
    assert (found.threshold, found.equal_error_rate, found.genuine_trials + found.impostor_trials) == (1.5, 0, 16)
    assert len(rounds) == 3 and not any(set(seen) & set(tested) for seen, tested in rounds)
    strangers = [{u.speaker for u in tested} - {u.speaker for u in seen} for seen, tested in rounds]
    assert strangers == [{"sim01", "sim04"}, {"sim02"}, {"sim03"}]


def test_a_back_end_without_generators_gives_the_same_speakers(small_corpus, tmp_path):
    def enrolled(name):
        enroll(small_corpus, "audio-only", constants={"mixtures": 1}, protocol="paper").save(tmp_path / name)
        return (tmp_path / name).read_bytes()

    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        there = enrolled("there.dbn")
    assert there == enrolled("here.dbn")
