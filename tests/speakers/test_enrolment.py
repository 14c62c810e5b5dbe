import json
import shutil
from dataclasses import replace

import joblib
import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile
from speaker_network import write_network

from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.recipes import prepare
from dbnav.corpora.simulator import simulate
from dbnav.errors import DbnavError
from dbnav.features import Recording
from dbnav.media.audio import read_audio
from dbnav.speakers.enrolment import enroll
from dbnav.speakers.speaker_set import SpeakerSet

VOICE = ["voice", "voice_linear", "voice_smooth", "voice_centered", "voice_low", "harmonics"]
AUDIO, VIDEO = "audio.observation", "video.observation"


@pytest.fixture(scope="module")
def seen(small_corpus):
    """The first three speakers, without the first recording of each."""
    return [each for number, each in enumerate(small_corpus.utterances[:12]) if number % 4]


@pytest.fixture(scope="module")
def three(seen):
    return enroll(seen, "chmm", constants={"mixtures": 1})


def identified(speakers, utterance, with_text=True):
    return speakers.identify(utterance.recording.with_noise(20, 0), " ".join(utterance.words) if with_text else None)


def written(path, samples, rate_hz=16_000):
    wavfile.write(path, rate_hz, samples.astype("f4"))
    return path


def sound_only(utterances):
    return [replace(each, words=(), recording=Recording(each.recording.path)) for each in utterances]


@pytest.mark.parametrize("with_text", [True, False])
def test_new_recordings_are_named_also_after_saving(three, tmp_path, with_text):
    """The first recording of sim02 is pitched as the others' are, below all that sim02 is enrolled with.

    Every cue of the voice mistakes it, and the lips outvote them only with the word model's help.
    """
    three.save(tmp_path / "three.dbn")
    loaded = SpeakerSet.load(tmp_path / "three.dbn")
    longer = read_manifest(simulate(tmp_path, speakers=3, sentences=1, repetitions=7, seed=1)).utterances
    tested = [each for number, each in enumerate(longer) if number % 7 not in (1, 2, 3)]
    found = [identified(three, each, with_text) for each in tested]
    wrong = [each for one, each in zip(found, tested, strict=True) if one.speaker != each.speaker]
    assert not wrong or (not with_text and wrong == [longer[7]])
    assert [identified(loaded, each, with_text) for each in tested] == found
    assert found[0].model == ("chmm" if with_text else "mixture")
    assert list(found[0].shares) == [*VOICE, VIDEO, *(["chmm"] if with_text else [])]
    assert not found[0].judges_strangers and "too few to judge strangers" in found[0].caution


def test_adding_a_speaker_leaves_the_others_as_they_were(three, small_corpus):
    stranger, *more = small_corpus.utterances[12:]
    before, after = identified(three, stranger), identified(four := three.add(more), stranger)
    assert after.speaker == "sim04" and after.ranking[1:] == before.ranking
    with pytest.raises(DbnavError, match=r"^speaker 'sim04' is already enrolled$"):
        four.add(more)


@pytest.mark.parametrize("number", [0, 8])
def test_frozen_video_counts_as_no_video(three, small_corpus, tmp_path, number):
    """The new recording of sim02 is left out, since its sound alone is more like the others'."""
    utterance = small_corpus.utterances[number]
    recording, text = utterance.recording, " ".join(utterance.words)
    with np.load(recording.video) as lips:
        np.savez(tmp_path / "frozen.npz", values=lips["values"] * 0 + lips["values"][9], times=lips["times"])
    frozen = three.identify(replace(recording, video=tmp_path / "frozen.npz"), text)
    absent = three.identify(recording.path, text)
    assert frozen.ranking == absent.ranking and absent.speaker == utterance.speaker
    assert absent.weights == {AUDIO: 1, VIDEO: 0} and "left out" in absent.notes[0]


def test_what_a_recording_lacks_is_left_out(three, small_corpus, tmp_path):
    recording, text = small_corpus.utterances[4].recording, " ".join(small_corpus.utterances[4].words)
    unheard = three.identify(recording, "banana")
    assert unheard.ranking == three.identify(recording).ranking and "never heard 'banana'" in unheard.notes[0]
    audio = read_audio(recording.path)
    silent = three.identify(replace(recording, path=written(tmp_path / "silent.wav", 0 * audio.samples)), text)
    assert silent.shares == {VIDEO: 1} and "no speech was found" in silent.notes[0]


@pytest.mark.parametrize("with_text", [True, False])
def test_gain_and_pauses_hardly_move_the_scores(three, small_corpus, tmp_path, with_text):
    utterance = small_corpus.utterances[4]
    audio, text = read_audio(utterance.recording.path), " ".join(utterance.words) if with_text else None

    def scores(name, samples):
        return dict(three.identify(written(tmp_path / name, samples, audio.rate_hz), text).ranking)

    plain, padded = scores("plain.wav", audio.samples), np.pad(audio.samples, 5 * audio.rate_hz)
    assert scores("quiet.wav", audio.samples / 32) == pytest.approx(plain, abs=1e-3)
    assert scores("silence.wav", padded) == pytest.approx(plain, abs=0.1)
    hiss = np.random.default_rng(0).normal(0, audio.samples.std() / 300, len(padded))
    assert scores("hiss.wav", padded + hiss) == pytest.approx(plain, abs=0.2)


def test_what_cannot_be_identified(three, small_corpus, tmp_path):
    text, rng = " ".join(small_corpus.utterances[0].words), np.random.default_rng(0)
    for samples in np.zeros(32_000), rng.normal(0, 1e-3, 32_000), np.sin(np.arange(32_000) / 9):
        for words in None, text:
            with pytest.raises(DbnavError, match=r"sound\.wav: .*no speech"):
                three.identify(written(tmp_path / "sound.wav", samples), words)
    three.save(saved := tmp_path / "three.dbn")
    saved.write_bytes(saved.read_bytes()[:-200])
    with pytest.raises(DbnavError, match=r"three\.dbn: not a whole saved speaker set"):
        SpeakerSet.load(saved)


def test_what_cannot_be_enrolled(seen, tmp_path):
    mute = replace(seen[0], speaker="mute", recording=Recording(written(tmp_path / "mute.wav", np.zeros(9000))))
    with pytest.raises(DbnavError, match="speaker 'mute' has no recording with speech"):
        enroll(sound_only([seen[0], mute]), cues=["harmonics"])
    with pytest.raises(DbnavError, match="'sim01' is in the background too"):
        enroll(seen[:6], background=seen[:1])
    with pytest.raises(DbnavError, match=r"no cue 'voise'\. Did you mean 'voice'"):
        enroll(seen, cues=["voise"])
    with pytest.raises(DbnavError, match="without cues, enrolment needs a model"):
        enroll(sound_only(seen), cues=[])


def test_a_model_alone_and_the_users_own_features(seen, small_corpus):
    tested = small_corpus.utterances[4]
    alone = enroll(seen, "audio-only", cues=[], constants={"mixtures": 1}, protocol="paper")
    assert identified(alone, tested).shares == {"audio-only": 1}
    with pytest.raises(DbnavError, match="only with a transcript"):
        identified(alone, tested, with_text=False)
    own = enroll(sound_only(seen), features={"audio": "mfcc"})
    assert own.cues.front_end.describe() == {AUDIO: "mfcc"} and own.cues.front_end.speech_only
    assert identified(own, tested).shares == {AUDIO: 1}


def test_a_pretrained_network_is_a_cue_or_feeds_a_node(seen, tmp_path):
    pytest.importorskip("onnxruntime")
    write_network(network := tmp_path / "net.onnx")
    one_each = sound_only(seen[::3])
    enroll(one_each, embedding=network, cues=["embedding"]).save(tmp_path / "cue.dbn")
    (model := tmp_path / "one.yaml").write_text(
        f"nodes: {{x: {{observed: true, gaussian: learn}}}}\nstreams:\n  x: embedding({str(network)!r})\n"
    )
    by_cue = SpeakerSet.load(tmp_path / "cue.dbn")
    assert [by_cue.identify(each.recording).speaker for each in one_each] == ["sim01", "sim02", "sim03"]
    by_node = enroll(one_each, model, cues=[], protocol="paper")
    named = [by_node.identify(each.recording.with_noise(30, 0)).speaker for each in one_each]
    assert named == ["sim01", "sim02", "sim03"]
    robust = enroll(one_each, model, cues=[]).recognisers["without_text"]
    assert np.isfinite(robust.feed(one_each).frames[0]["x"]).all()  # its repeated values are not taken for frozen


def test_commands_on_folders_without_transcripts(small_corpus, tmp_path, dbnav_command):
    for number, each in enumerate(small_corpus.utterances):
        if number % 4:
            (folder := tmp_path / ("old" if number < 12 else "new") / each.speaker).mkdir(parents=True, exist_ok=True)
            shutil.copy(each.recording.path, folder)
    old, new = tmp_path / "old.dbn", tmp_path / "new.dbn"
    hum = written(tmp_path / "hum.wav", np.sin(np.arange(8000) / 20))
    status, out, _ = dbnav_command("enroll", tmp_path / "old", "--noise", hum, "--cue", "voice", "-o", old)
    assert status == 0 and "Without text: mixture" in out and "too few to judge" in out and "With text" not in out
    assert SpeakerSet.load(old).cues.training.noises == ("white", "pink", "babble", str(hum))
    assert "overwrite an input" in dbnav_command("enroll", tmp_path / "new", "--add-to", old, "-o", old)[2]
    assert "overwrite an input" in dbnav_command("enroll", tmp_path / "old", "--noise", hum, "-o", hum)[2]
    out = dbnav_command("enroll", tmp_path / "new", "--add-to", old, "-o", new, "--json")[1]
    assert json.loads(out)["speakers"] == ["sim01", "sim02", "sim03", "sim04"]
    path = small_corpus.utterances[12].recording.path
    found = json.loads(dbnav_command("identify", new, path, "--json")[1])
    assert found["ranking"][0]["speaker"] == "sim04" and len(found["ranking"]) == 4 and found["threshold"] is None
    assert dbnav_command("identify", new, path, "--threshold", 99)[1].startswith("Unknown speaker")


def test_real_voices_in_noise(corpora, tmp_path):
    prepare("fsdd", corpora / "fsdd", tmp_path / "fsdd.csv")
    threes = [each for each in read_manifest(tmp_path / "fsdd.csv").utterances if each.words == ("three",)]
    speakers = enroll([each for number, each in enumerate(threes[:100]) if number % 20 < 9])
    tested = [each for number, each in enumerate(threes[:100]) if number % 20 >= 16]
    found = [speakers.identify(Recording(each.recording.path).with_noise(5, 0), "Three.") for each in tested]
    assert np.mean([one.ranking[0][0] == each.speaker for one, each in zip(found, tested, strict=True)]) > 0.85
    known, strange = ([speakers.identify(u.recording, "three") for u in own] for own in (tested, threes[110:]))
    assert np.mean([one.ranking[0][1] > other.ranking[0][1] for one in known for other in strange]) > 0.75


def test_a_background_lets_a_few_speakers_judge_strangers(corpora, tmp_path):
    said = {}
    for each in sound_only(read_manifest(corpora / "an4" / "manifest.csv").utterances):
        said.setdefault(each.speaker, []).append(each)
    people = list(said.values())[::3]
    enrolled, others = [u for own in people[:18:6] for u in own[-4:]], people[1:18:6] + people[2:18:6]
    others += [own for number, own in enumerate(people[:18]) if number % 6 > 2]
    cues = ["voice", "voice_coarse", "harmonics"]
    speakers = enroll(enrolled, background=[u for own in others for u in own[-2:]], cues=cues)
    speakers.save(tmp_path / "few.dbn")
    speakers = SpeakerSet.load(tmp_path / "few.dbn")
    known = [speakers.identify(u.recording) for own in people[:18:6] for u in own[-7:-4]]
    strange = [speakers.identify(u.recording) for own in people[18:] for u in own[-4:]]
    assert all(each.judges_strangers and len(each.ranking) == 3 for each in [*known, *strange])
    assert sum(each.speaker is not None for each in known) >= 6
    assert sum(each.speaker is not None for each in strange) <= 4
    audio = read_audio(enrolled[0].recording.path).resampled(8000)
    telephone = speakers.identify(written(tmp_path / "telephone.wav", audio.samples, 8000))
    assert list(known[0].shares) == ["voice", "harmonics"]
    assert (
        list(telephone.shares) == ["voice_coarse", "harmonics"] and "lacks the high frequencies" in telephone.notes[-1]
    )


def down_a_line(recording, path):
    audio = read_audio(recording.path).resampled(8000)
    band = signal.butter(6, [300, 3400], "bandpass", fs=8000, output="sos")
    return written(path, signal.sosfilt(band, audio.samples), 8000)


def test_sound_without_the_enrolled_bass_is_not_used(three, small_corpus, seen, tmp_path):
    utterance = small_corpus.utterances[0]
    line, text = down_a_line(utterance.recording, tmp_path / "line.wav"), " ".join(utterance.words)
    three.save(tmp_path / "three.dbn")
    for words in None, text:
        with pytest.raises(DbnavError, match=r"line\.wav: the sound lacks the low frequencies"):
            SpeakerSet.load(tmp_path / "three.dbn").identify(line, words)
    by_lips = three.identify(replace(utterance.recording, path=line), text)
    assert by_lips.shares == {VIDEO: 1} and by_lips.speaker == utterance.speaker
    lines = [Recording(down_a_line(each.recording, tmp_path / f"{each.line}.wav")) for each in seen]
    on_lines = [replace(each, words=(), recording=own) for each, own in zip(seen, lines, strict=True)]
    assert enroll(on_lines, cues=["voice_coarse"]).identify(line).speaker == utterance.speaker
    assert enroll(sound_only(seen[3:]), cues=["voice_coarse"]).add(on_lines[:3]).identify(line).speaker == "sim01"


def test_a_back_end_without_generators_gives_the_same_speakers(small_corpus, tmp_path):
    def enrolled(name):
        enroll(small_corpus, "audio-only", constants={"mixtures": 1}, protocol="paper").save(tmp_path / name)
        return (tmp_path / name).read_bytes()

    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        there = enrolled("there.dbn")
    assert there == enrolled("here.dbn")
