import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import CCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dbnav.errors import DbnavError
from dbnav.features import Feature, FrontEnd, extract
from dbnav.features.joint.context import with_context
from dbnav.features.joint.regression import Sums, choose_strength, nested_errors, ridge


@given(st.integers(0, 10_000), st.integers(1, 8), st.sampled_from(["plain", "constant", "repeated"]))
def test_every_size_agrees_with_its_own_regression(seed, dims, fault):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(90, dims)) * 10.0 ** generator.integers(-2, 3, dims)
    y = x @ generator.normal(size=(dims, 2)) + generator.normal(size=(90, 2))
    x = np.insert(x, 1, {"plain": generator.normal(size=90), "constant": 0.3, "repeated": 2 * x[:, 0]}[fault], axis=1)
    found = nested_errors(Sums.of(x[:60], y[:60]), Sums.of(x[60:], y[60:]))
    for size in range(1, dims + 2):
        columns = [column for column in range(size) if column != 1 or fault == "plain"]
        design = np.column_stack([np.ones(len(x)), x[:, columns]])
        predicted = design[60:] @ np.linalg.lstsq(design[:60], y[:60])[0]
        assert found[size] == pytest.approx(((predicted - y[60:]) ** 2).sum(axis=0), rel=1e-6)


def test_the_strength_follows_the_noise():
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(3, 60, 30)), generator.normal(size=(3, 60, 2))
    signal = x @ generator.normal(size=(30, 2))
    clean, noisy = ([Sums.of(*pair) for pair in zip(x, y, strict=True)] for y in (signal + noise / 100, noise))
    assert choose_strength(clean) < 1e-3 and choose_strength(noisy) > 1


def test_a_constant_predictor_gets_no_weight():
    x = np.column_stack([np.arange(9.0), np.full(9, 0.1)])
    assert ridge(Sums.of(x, 2 * x[:, :1] + 1), 1e-9)[:, 0] == pytest.approx([1, 2, 0], abs=1e-6)


def test_context_interpolates_holds_the_ends_and_does_not_spread_gaps():
    times, clock = np.arange(25) * 0.04, np.arange(97) * 0.01
    values = 10 * times[:, None]
    values[12] = np.nan
    rows = with_context(Feature(values, times), Feature(np.zeros((97, 1)), clock), 80, "clip")
    missing = np.isnan(rows).any(axis=1)
    assert np.flatnonzero(missing).tolist() == [46, 47, 48, 49]
    expected = 10 * np.clip(clock[:, None] + [-0.08, -0.04, 0, 0.04, 0.08], 0, 0.96)
    assert rows[~missing] == pytest.approx(expected[~missing])


def fitted(corpus, settings, training=slice(0, 5)):
    recordings = [utterance.recording for utterance in corpus.manifest.utterances]
    pipeline = f"correlation(precomputed(audio), precomputed(video), {settings})"
    front_end = FrontEnd.choose({"node": [pipeline]}, recordings).fit(recordings[training])
    restored = FrontEnd.restore(*front_end.state())
    return np.vstack([restored.frames(recording).values["node"] for recording in recordings])


def test_the_plug_in_predicts_as_ridge_on_the_training_recordings_alone(ready):
    corpus = ready()
    training = corpus.recording < 5
    oracle = make_pipeline(StandardScaler(), Ridge(0.3 * training.sum())).fit(corpus.x[training], corpus.y[training])
    assert fitted(corpus, "strength=0.3") == pytest.approx(oracle.predict(corpus.x), abs=1e-8)
    residual = fitted(corpus, "strength=0.3, output=residual")
    assert residual == pytest.approx(corpus.y - oracle.predict(corpus.x), abs=1e-8)


def test_canonical_projections_agree_with_scikit_learn(ready):
    corpus = ready()
    found = fitted(corpus, "output=canonical, components=2, strength=1e-9", slice(None))
    expected = np.hstack(CCA(2, tol=1e-20, max_iter=5000).fit_transform(corpus.y, corpus.x))
    expected *= np.tile(np.sign((expected * found).sum(axis=0)[:2]), 2) / expected.std(axis=0)
    assert found == pytest.approx(expected, abs=1e-6)


def test_one_recording_is_enough_and_missing_frames_stay_missing(ready):
    corpus = ready(change=lambda number, audio, video: video[50:60].fill(np.nan))
    pipeline = "correlation(precomputed(audio), precomputed(video), context_ms=80)"
    values = extract(corpus.manifest.utterances[0].recording, pipeline).values
    assert np.flatnonzero(np.isnan(values).any(axis=1)).tolist() == list(range(50, 60))
    assert np.corrcoef(values[60:, 0], corpus.y[60:200, 0])[0, 1] > 0.4


@pytest.mark.parametrize(
    ("corpus", "settings", "message"),
    [
        ({"frames": 4}, "", "too few training frames"),
        ({"change": lambda number, audio, video: video.fill(0.1)}, "", "video features are constant"),
        ({"change": lambda number, audio, video: audio.fill(-50)}, "", "audio features are constant"),
        ({}, "output=canonical, components=4", "3 canonical pairs, not 4"),
    ],
)
def test_the_plug_in_refuses_what_it_cannot_learn(ready, corpus, settings, message):
    with pytest.raises(DbnavError, match=message):
        fitted(ready(**corpus), settings)
