from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbnav import load
from dbnav.model import score_models
from dbnav.recordings.feeding import Fed, choose_front_end
from dbnav.recordings.prompting import load_for
from dbnav.speakers.conditions import in_noise
from dbnav.speakers.recogniser import Recogniser, Training
from dbnav.speakers.reliability import without_frozen

AUDIO, VIDEO = "audio.observation", "video.observation"
CONSTANTS = {"mixtures": 2, "video_weight": 0.5}


def train(utterances, protocol):
    model = load_for("chmm", utterances, CONSTANTS)
    return Recogniser.train(model, choose_front_end(model, utterances, {}), utterances, Training(protocol), workers=1)


@pytest.fixture(scope="module")
def parts(small_corpus):
    return [each for n, each in enumerate(small_corpus.utterances) if n % 4], small_corpus.utterances[::4]


@pytest.fixture(scope="module")
def robust(parts):
    return train(parts[0], "robust")


def test_noisy_copies_fit_noise_that_the_papers_protocol_does_not(parts, robust):
    fed, paper = robust.feed(in_noise(parts[1], 0, 0)), train(parts[0], "paper")
    assert robust.score(fed).speakers.argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert (robust.shared.score(fed.frames, fed.inputs) > paper.shared.score(fed.frames, fed.inputs) + 500).all()
    assert paper.score(fed).weights == {}


def test_scoring_reads_neither_the_noise_nor_the_speaker(parts, robust):
    fed = robust.feed(in_noise(parts[1], 5, 0))
    blind = replace(fed, utterances=[None] * len(fed.frames))
    np.testing.assert_array_equal(robust.score(blind).speakers, robust.score(fed).speakers)


@pytest.mark.parametrize(("broken", "sound"), [(AUDIO, VIDEO), (VIDEO, AUDIO)])
def test_a_stream_unlike_training_loses_its_say(parts, robust, broken, sound):
    fed = robust.feed(in_noise(parts[1], 30, 0))
    scores = robust.score(replace(fed, frames=[{**own, broken: own[broken] * -30} for own in fed.frames]))
    assert (scores.weights[broken] < 1e-6).all() and (scores.weights[sound] == 1).all()
    alone = robust.score(replace(fed, frames=[{sound: own[sound]} for own in fed.frames]))
    np.testing.assert_allclose(scores.ratios, alone.ratios, atol=1e-3)


def test_weights_multiply_the_models_own(parts, robust):
    fed = robust.feed(in_noise(parts[1], 0, 0, "babble")).take([0])
    scores = robust.score(fed)
    audio, video = (float(scores.weights[node][0]) for node in (AUDIO, VIDEO))
    assert 0 < audio < 0.5
    constant = load_for("chmm", parts[0], {**CONSTANTS, "audio_weight": audio, "video_weight": 0.5 * video})
    models = [replace(constant, distributions=each.distributions) for each in robust.speakers.values()]
    np.testing.assert_allclose(scores.speakers, score_models(models, fed.frames, fed.inputs), rtol=1e-10)


def test_the_robust_protocol_replaces_only_what_a_variant_has_left_alone():
    base = load("feature-fusion")
    robust = Training().suited(base)
    assert robust.constants["mixtures"] == 6 and "cepstra=16" in robust.graph.streams["joint.observation"][0]
    assert Training("paper").suited(base) is base and Training().suited(base, ["mixtures"]).constants["mixtures"] == 3
    variant = load({"extends": "audio-only", "constants": {"mixtures": 1}, "streams": {AUDIO: "mfcc | deltas"}})
    own = Training().suited(variant)
    assert own.constants["mixtures"] == 1 and list(own.graph.streams[AUDIO]) == ["mfcc | deltas"]


@settings(max_examples=40)
@given(st.lists(st.integers(1, 8), min_size=1, max_size=6))
def test_only_long_runs_of_one_value_are_frozen(runs):
    column = np.repeat(np.arange(len(runs), dtype=float), runs)
    values = np.column_stack([column, np.arange(len(column)), np.ones(len(column))])
    fed = Fed([None], [{"x": values}], [{}], [0.07 * np.arange(len(column))], [])
    values = values.copy()
    values[np.repeat(np.array(runs) >= 6, runs), 0] = np.nan
    np.testing.assert_array_equal(without_frozen(fed, {"x": np.array([1, 1, 0])}).frames[0]["x"], values)
