"""Lead limits and word times, against those that the simulator used."""

import numpy as np
import pytest

import dbnav
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.simulator import read_truth, simulate
from dbnav.recordings.alignment import word_times
from dbnav.recordings.feeding import choose_front_end, feed
from dbnav.recordings.prompting import load_for
from dbnav.recordings.training import fit_quickly, fit_recordings, with_numbers_of

FRAME_S = 0.011


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    manifest = simulate(tmp_path_factory.mktemp("simulated"), speakers=5, sentences=5, repetitions=3)
    truth = read_truth(manifest)
    return read_manifest(manifest).utterances, truth.assign(before=truth["word"].shift())


def limits(model, truth, lead_frames):
    """For each pair of words and its usual leader: the quantile of the true leads, and the learnt limit."""
    learnt, words, pairs = model.parameters["max_advance"]["values"], model.states("audio.word"), []
    for (before, word), group in truth[truth["position"] > 0].groupby(["before", "word"]):
        sign = 1 if lead_frames[group.index].mean() > 0 else -1
        leads, (audio, video) = sign * lead_frames[group.index], (word, before)[::sign]
        if (leads > 0).sum() >= 8:
            true = np.quantile(leads[leads > 0], 0.9, method="inverted_cdf")
            pairs.append((true, learnt[1 + sign, words.index(audio), words.index(video)]))
    assert len(pairs) >= 8
    return np.array(pairs).T


def test_with_features_that_show_each_word_the_limits_are_the_simulated_ones(corpus):
    _, truth = corpus
    rng, words = np.random.default_rng(0), sorted(set(truth["word"]))
    model = dbnav.load("durational-avcm", {"words": words, "mixtures": 1, "audio_states": 2, "video_states": 2})
    starts = {stream: (truth[f"{stream}_start_s"] / FRAME_S).round().astype(int) for stream in ("audio", "video")}
    frames, inputs = [], []
    for _, spoken in truth.groupby("utterance"):
        span = np.arange(starts["audio"][spoken.index[0]], round(spoken["audio_end_s"].iloc[-1] / FRAME_S))
        codes = np.eye(len(words))[[words.index(word) for word in spoken["word"]]]
        frames.append({})
        for stream, start in starts.items():
            place = np.searchsorted(start[spoken.index[1:]], span, side="right")
            opening = span - start[spoken.index].to_numpy()[place] < 8  # so that "nine nine" has a boundary too
            frames[-1][f"{stream}.observation"] = rng.normal(np.c_[codes[place], opening], 0.05)
        inputs.append({"sentence": list(spoken["word"])})
    true, learnt = limits(model.fit(frames, inputs, max_iter=0), truth, starts["video"] - starts["audio"])
    np.testing.assert_array_equal(learnt, true)


def test_from_the_simulated_sound_and_lips(corpus):
    utterances, truth = corpus
    model, fed = fit_recordings(load_for("durational-avcm", utterances, {"mixtures": 1}), utterances, {}, max_iter=2)
    found, inner = word_times(model, fed), truth["position"] > 0
    for stream in ("audio", "video"):
        assert (found[f"{stream}_start_s"] - truth[f"{stream}_start_s"]).abs().median() < 0.02
    assert found["lead_s"][inner].corr(truth["lead_s"]) > 0.6
    true, learnt = limits(model, truth, truth["lead_s"] / FRAME_S)
    assert np.abs(true - learnt).mean() < 3  # one video frame


def test_a_cheaper_start_learns_the_real_limits_and_fits_nearly_as_well(corpus):
    utterances = corpus[0][:15]
    model = load_for("durational-avcm", utterances, {"mixtures": 1})
    fed = feed(model, choose_front_end(model, utterances, {}), utterances)
    quick, (full, _) = fit_quickly(model, fed), fit_recordings(model, utterances, {})
    assert quick.constants == model.constants and quick.parameters["max_advance"]["values"].max() > 2
    assert len(quick.history.objective) <= 4 < len(full.history.objective)
    gap = full.score(fed.frames, fed.inputs).sum() - quick.score(fed.frames, fed.inputs).sum()
    assert gap / sum(map(len, fed.times)) < 0.3  # nats a frame, of about 30

    def left_open(**constants):
        started = with_numbers_of(quick, load_for("durational-avcm", utterances, {"mixtures": 1, **constants}))
        return {each.declaration.node for each in started.distributions.values() if not each.ready}

    assert left_open(lead_limit=20) == {"max_advance"}
    assert left_open(mixtures=2) == {"audio.observation", "video.observation"}
    assert left_open(video_states=2) == {"video.observation"}
