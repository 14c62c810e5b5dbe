import numpy as np
import pytest
from synchrony.talker import PARTS, RATE_HZ, face, opening, recording, voice

import dbnav
from dbnav.analysis.synchrony import study_clip
from dbnav.analysis.synchrony.study import open_clip
from dbnav.corpora.manifest import Utterance
from dbnav.features import FrontEnd, extract
from dbnav.features.joint import own_sound
from dbnav.features.joint.face import REGIONS
from dbnav.features.joint.learnt_map import load_map
from dbnav.features.joint.speaking_face import Candidates
from dbnav.features.joint.synchrony import odds_scores
from dbnav.recordings.prompting import load_for
from dbnav.recordings.training import fit_recordings


def test_the_plugin_gives_the_studys_values(tmp_path):
    talk = recording(tmp_path, voice(4), face(4))
    found = study_clip(talk)
    assert all((found.regions[points] == name).all() for name, points in PARTS.items())
    assert found.regions[[0, 8]].tolist() == ["cheeks", "jaw"]
    raw = {kind: stages[0] for kind, stages in found.synchrony.items()}
    expected = {
        "by=landmark, motion=rigid": raw["rigid"],
        "by=motion": np.column_stack([values.mean(axis=1) for values in raw.values()]),
        "by=region": np.column_stack([raw["combined"][:, found.regions == name].mean(axis=1) for name in REGIONS]),
    }
    for settings, values in expected.items():
        np.testing.assert_allclose(extract(talk, f"synchrony({settings})").values, values, atol=1e-5)


def test_only_the_parts_that_move_with_the_voice_are_synchronous(tmp_path):
    talk = recording(tmp_path, voice(8, delay_ms=240), face(8))
    unaligned, aligned = (
        dict(zip(REGIONS, extract(talk, f"synchrony(sound=loudness, offset_ms={ms})").values.mean(axis=0), strict=True))
        for ms in (0, 240)
    )
    assert aligned["jaw"] > 2 * max(aligned["brows"], aligned["eyes"], unaligned["jaw"])


@pytest.mark.parametrize("by", ["region", "cue"])
def test_silence_gives_zero_and_no_face_a_missing_frame(tmp_path, by):
    points = face(4)
    points[40:70] = np.nan
    feature = extract(recording(tmp_path, np.zeros(4 * RATE_HZ), points), f"synchrony(by={by})")
    assert (feature.values[:30] == 0).all()
    assert np.isnan(feature.values[45:65]).all()
    assert any("silent" in note for note in feature.notes)


@pytest.mark.parametrize(
    ("seconds", "points", "message"),
    [(0.5, face(0.5), "too short"), (2, face(2)[:, :60], "known layout"), (5, face(2), "do not belong together")],
    ids=["short", "layout", "lengths"],
)
def test_the_plugin_names_what_it_cannot_use(tmp_path, seconds, points, message):
    with pytest.raises(dbnav.DbnavError, match=message):
        extract(recording(tmp_path, voice(seconds), points), "synchrony")


@pytest.mark.parametrize("fps", [25, 30])
def test_the_dubbing_model_marks_the_swapped_stretch(tmp_path, fps):
    samples = voice(24)
    samples[8 * RATE_HZ : 16 * RATE_HZ] = voice(8, seed=5)
    model, talk = dbnav.load("dubbing"), recording(tmp_path, samples, face(24, fps=fps), fps)
    frames = FrontEnd.choose(model.graph.streams, [talk]).frames(talk)
    for each in (model, model.fit(frames.values, max_iter=5)):
        marked = each.viterbi(frames.values)["in_sync"] == "no"
        assert (marked == ((frames.times > 8) & (frames.times < 16))).mean() > 0.9


def answers(talk):
    model = dbnav.load("dubbing")
    frames = FrontEnd.choose(model.graph.streams, [talk]).frames(talk)
    return model.viterbi(frames.values)["in_sync"], frames.times


@pytest.mark.parametrize("delay_ms", [0, 400, -2000])
def test_a_constant_offset_is_not_dubbing(tmp_path, delay_ms):
    found, times = answers(recording(tmp_path, voice(12, delay_ms=delay_ms), face(12)))
    speaking = (opening(times, seed=0) > 0.1) & (times > -delay_ms / 1000)
    assert "no" not in found and np.mean(found[speaking] == "yes") > 0.95


def test_dubbing_is_unknown_without_a_voice_or_a_face(tmp_path):
    samples, points = voice(24), face(24)
    samples[4 * RATE_HZ : 10 * RATE_HZ] = np.random.default_rng(0).normal(0, 0.003, 6 * RATE_HZ)
    points[14 * 25 : 20 * 25] = np.nan
    found, times = answers(recording(tmp_path, samples, points))
    assert (found[(abs(times - 7) < 2.5) | (abs(times - 17) < 2.5)] == "unknown").all()
    assert "no" not in found and (found[abs(times - 12) < 1] == "yes").all()


def test_wrong_sound_scores_0_on_average_although_many_lags_are_tried(tmp_path):
    def mean_score(seed):
        return np.nanmean(extract(recording(tmp_path, voice(5, seed), face(5)), "synchrony(by=learnt)").values[:, 0])

    assert abs(np.mean([mean_score(seed) for seed in range(1, 21)])) < 0.04
    assert mean_score(0) > 0.4


def test_the_word_model_prefers_the_true_synchrony(tmp_path):
    talks = [recording(tmp_path, voice(3, seed), face(3, seed)) for seed in range(4)]
    utterances = [Utterance("a", ("one", "two"), None, talk, None, 0) for talk in talks]
    start = load_for("synchrony-avcm", utterances, {"mixtures": 1})
    model, fed = fit_recordings(start, utterances, {}, max_iter=3)
    wrong = extract(recording(tmp_path, voice(3, 9), face(3, 0)), "synchrony(sound=loudness)").values
    frames, inputs = fed.frames[0], fed.inputs[0]
    dubbed = {**frames, "synchrony": wrong.repeat(4, axis=0)[: len(frames["synchrony"])]}
    assert model.score(frames, inputs) > model.score(dubbed, inputs)


def test_the_odds_of_own_sound_are_those_of_the_plain_forward_backward_algorithm():
    rng = np.random.default_rng(0)
    ratios, sources = np.exp(rng.normal(0, 2, (4, 3))), np.array([0.2, 0.5, 0.3])
    table = np.kron(own_sound.NEXT_PIECE, (1 - own_sound.NEW_SOURCE) * np.eye(3) + own_sound.NEW_SOURCE * sources)
    first, likelihoods = np.kron(own_sound.FIRST_PIECE, sources), np.hstack([ratios, np.ones((4, 3))])
    expected = np.zeros((4, 2))
    for path in map(np.array, np.ndindex(6, 6, 6, 6)):
        expected[range(4), path // 3] += (
            first[path[0]] * table[path[:-1], path[1:]].prod() * likelihoods[range(4), path].prod()
        )
    found = own_sound._posteriors(ratios, sources)
    np.testing.assert_allclose(found[:, 0] / found[:, 1], expected[:, 0] / expected[:, 1], rtol=1e-10)


def test_dubbing_answers_only_where_the_odds_are_clear():
    odds = np.repeat([4, 2.5, 1.9, 0.3, -0.3, -4], 20)
    found = dbnav.load("dubbing").viterbi({"synchrony": np.column_stack([odds, np.ones(120)])})["in_sync"]
    assert list(found) == ["yes"] * 40 + ["unknown"] * 40 + ["no"] * 40


def test_a_face_that_is_out_of_the_picture_does_not_excuse_a_dub(tmp_path):
    samples, first, second = voice(16), face(16), face(16)
    samples[8 * RATE_HZ :] = voice(8, seed=5)
    first[8 * 25 :] = second[: 8 * 25] = np.nan
    talks = [recording(tmp_path, samples, points) for points in (first, second)]
    faces = [extract(talk, "landmarks") for talk in talks]
    scores = odds_scores(Candidates.of(open_clip(talks[0]), faces, load_map()))
    assert np.nanmin(scores.values[scores.times < 7, 0]) > 0 > np.nanmedian(scores.values[scores.times > 9, 0])
