import json
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media.synthetic import babble, ramp, tone, write_clip, write_wav
from sklearn.decomposition import PCA

from dbnav.errors import DbnavError
from dbnav.features import Feature, FrontEnd, Recording
from dbnav.features.clock import align
from dbnav.features.memo import MEMO

STREAMS = {
    "audio": ["mfcc(shift_ms=11) | deltas", "precomputed(audio)"],
    "video": [
        "lips | deltas",
        "precomputed(video) | center | deltas",
        "mouth_dct | center | pca(components=3) | deltas",
    ],
}


def ready(folder, name, values):
    np.savez(folder / f"{name}.npz", values=values, times=(np.arange(len(values)) + 0.5) / 25)
    return folder / f"{name}.npz"


@pytest.fixture
def corpus(tmp_path):
    """Six recordings of five correlated columns, far from the origin, one with missing frames."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 5))
    values = [rng.normal(size=(30 + index, 5)) @ mixing + 1e6 + index for index in range(6)]
    values[0][:4] = np.nan
    return values, [Recording(ready(tmp_path, index, each)) for index, each in enumerate(values)]


def test_pca_and_standardize_learn_from_the_training_recordings_alone(corpus):
    values, recordings = corpus
    streams = {"pca": ["precomputed(audio) | pca(components=2)"], "scaled": ["precomputed(audio) | standardize"]}
    front_end = FrontEnd.choose(streams, recordings)
    front_end.fit(recordings).frames(recordings[5])  # must not leak through the memory of results
    result = front_end.fit(recordings[:4]).frames(recordings[5]).values
    training = np.vstack(values[:4])[4:]
    oracle = PCA(2, svd_solver="full").fit(training)
    np.testing.assert_allclose(result["pca"], oracle.transform(values[5]), atol=1e-7)
    np.testing.assert_allclose(result["scaled"], (values[5] - training.mean(0)) / training.std(0), atol=1e-8)
    with pytest.raises(DbnavError, match="'pca' must first be fitted"):
        front_end.frames(recordings[0])


def test_a_constant_column_is_not_scaled(tmp_path):
    recording = Recording(ready(tmp_path, "a", np.tile([0.1, 0.0], (9, 1))))
    fitted = FrontEnd.choose({"x": ["precomputed(audio) | standardize"]}, [recording]).fit([recording])
    assert not fitted.frames(recording).values["x"].any()
    with pytest.raises(DbnavError, match=r"b\.npz: its features have 3 values a frame, where training had 2"):
        fitted.frames(Recording(ready(tmp_path, "b", np.ones((9, 3)))))


def test_state_restores_bit_for_bit(corpus, tmp_path):
    _, recordings = corpus
    streams = {
        "z": ["concat(precomputed(audio) | standardize | pca(components=3), precomputed(audio) | pca(components=1))"],
        "a": ["precomputed(audio) | deltas | pca(components=2)"],
    }
    fitted = FrontEnd.choose(streams, recordings).fit(recordings[:3])
    expected = fitted.frames(recordings[4]).values
    settings, arrays = fitted.state()
    np.savez(tmp_path / "arrays.npz", **arrays)
    with np.load(tmp_path / "arrays.npz", allow_pickle=False) as loaded:
        restored = FrontEnd.restore(json.loads(json.dumps(settings, sort_keys=True)), loaded)
    for copy in (restored, pickle.loads(pickle.dumps(fitted))):
        MEMO.clear()
        assert list(copy.describe().items()) == list(fitted.describe().items())
        for node, values in copy.frames(recordings[4]).values.items():
            assert values.tobytes() == expected[node].tobytes()
    settings["versions"]["pca"] = 0
    with pytest.raises(DbnavError, match="version 0 of the feature 'pca'"):
        FrontEnd.restore(settings, arrays)


def test_choose_takes_the_first_pipeline_that_all_can_supply(tmp_path):
    wav = write_wav(tmp_path / "a.wav", babble(1))
    measures = Recording(wav, ready(tmp_path, "lips", np.ones((25, 3))))
    crops = Recording(ready(tmp_path, "mfcc", np.ones((25, 3))), ready(tmp_path, "crops", np.ones((25, 8, 8))))
    assert list(FrontEnd.choose(STREAMS, [measures]).describe().values()) == [STREAMS["audio"][0], STREAMS["video"][1]]
    assert list(FrontEnd.choose(STREAMS, [crops]).describe().values()) == [STREAMS["audio"][1], STREAMS["video"][2]]
    with pytest.raises(DbnavError, match=r"(?s)No pipeline for 'audio'.*mfcc\.npz.*no audio track.*a\.wav"):
        FrontEnd.choose(STREAMS, [measures, crops])


def test_all_audio_is_analysed_at_one_sample_rate(tmp_path):
    def chord(rate_hz):
        return sum(tone(0.5, rate_hz, pitch_hz) for pitch_hz in range(110, 3300, 110)) / 10

    low, high = (Recording(write_wav(tmp_path / f"{rate}.wav", chord(rate), rate)) for rate in (8000, 44_100))
    streams = {"audio": ["mfcc(high_hz=3200)"]}
    front_end = FrontEnd.restore(*FrontEnd.choose(streams, [high, low]).state())
    first, second = (front_end.frames(recording).values["audio"][1:-1] for recording in (low, high))
    np.testing.assert_allclose(first, second, atol=0.05)
    assert "sampled at 8000 Hz" in FrontEnd.choose(streams, [high]).frames(low).notes[0]


def test_audio_and_ntsc_video_of_different_lengths_align_by_timestamp(tmp_path):
    fps = Fraction(30_000, 1001)
    path = write_clip(tmp_path / "my clip.mp4", ramp(111), babble(3.672, rate_hz=44_100), fps=fps)
    streams = {"audio": ["mfcc"], "video": ["mouth_dct(cropped=true, coefficients=1)"]}
    front_end = FrontEnd.choose(streams, [Recording(path)])
    frames, video = front_end.frames(Recording(path)), front_end.features(Recording(path))["video"]
    assert (len(frames.times), len(video.times)) == (365, 111)
    np.testing.assert_array_equal(frames.values["video"], video.values[(frames.times * float(fps)).astype(int)])


def test_a_short_stream_is_missing_and_a_gap_of_seconds_is_refused(tmp_path):
    wav = write_wav(tmp_path / "a.wav", babble(3))
    short, wrong = (Recording(wav, ready(tmp_path, count, np.ones((count, 3)))) for count in (60, 20))
    front_end = FrontEnd.choose(STREAMS, [short])
    frames = front_end.frames(short)
    np.testing.assert_array_equal(np.isnan(frames.values["video"]).all(axis=1), frames.times > 2.405)
    with pytest.raises(DbnavError, match=r"a\.wav: .*audio lasts 2\.98 s, but video lasts 0\.80 s"):
        front_end.frames(wrong)


@given(st.lists(st.integers(10, 60), min_size=1, max_size=15), st.integers(5, 50))
def test_align_takes_the_nearest_frame(steps_ms, shift_ms):
    times = np.cumsum([0, *steps_ms]) / 1000
    wanted = np.arange(0.0001, times[-1], shift_ms / 1000)
    aligned = align(Feature(times[:, None], times), Feature(wanted[:, None], wanted), ("a", "b"), "")
    np.testing.assert_array_equal(aligned[:, 0], times[np.abs(times - wanted[:, None]).argmin(axis=1)])


def test_a_hole_in_the_video_is_missing():
    times, wanted = np.delete(np.arange(50), range(20, 35)) / 25, np.arange(196) / 100
    aligned = align(Feature(times[:, None], times), Feature(wanted[:, None], wanted), ("a", "b"), "")
    assert np.flatnonzero(np.isnan(aligned)).tolist() == list(range(87, 130))


@pytest.mark.parametrize("name", ["A1_Anya", "M1_Verity", "M2_Anya", "X3_Nicola"])
def test_avletters_pairs_load_whatever_their_lengths(corpora, name):
    folder = corpora / "avletters"
    recording = Recording(folder / f"Audio/mfcc/Clean/{name}.mfcc", folder / f"Lips/{name}-lips.mat")
    frames = FrontEnd.choose(STREAMS, [recording]).fit([recording]).frames(recording.with_noise(30, 0))
    assert [values.shape for values in frames.values.values()] == [(len(frames.times), 26), (len(frames.times), 6)]
    assert np.isfinite(np.hstack(list(frames.values.values()))).all()
    video_first = FrontEnd.choose(dict(reversed(STREAMS.items())), [recording]).fit([recording]).frames(recording)
    assert np.isnan(video_first.values["audio"][-1]).all() == (name != "A1_Anya")


def swinging(folder, fps, lost_s=(0, 0)):
    """Two seconds of ready video features that follow a sine of 1 Hz, without the frames in `lost_s`."""
    times = (np.arange(round(2 * fps)) + 0.5) / fps
    times = times[(times < lost_s[0]) | (times > lost_s[1])]
    np.savez(path := folder / f"{fps}-{lost_s[1]}.npz", values=np.sin(2 * np.pi * times), times=times)
    return Recording(path, video=path)


@pytest.mark.parametrize("fps", [20, 30, 59.94])
def test_deltas_of_video_are_per_frame_of_the_training_recordings(tmp_path, fps):
    training = [swinging(tmp_path, each) for each in (50, 25, 25)]
    fitted = FrontEnd.choose({"x": ["precomputed(video) | deltas(width=1)"]}, training).fit(training)
    settings, arrays = fitted.state()
    frames = FrontEnd.restore(json.loads(json.dumps(settings)), arrays).frames(swinging(tmp_path, fps))
    expected = np.cos(2 * np.pi * frames.times) * np.sin(2 * np.pi / 25)
    np.testing.assert_allclose(frames.values["x"][1:-1, 1], expected[1:-1], atol=0.008)


def test_a_hole_is_not_bridged_when_the_frame_rate_is_changed(tmp_path):
    training = [swinging(tmp_path, 25)]
    fitted = FrontEnd.choose({"x": ["precomputed(video) | deltas"]}, training).fit(training)
    frames = fitted.frames(swinging(tmp_path, 50, lost_s=(0.6, 1.4)))
    missing = np.isnan(frames.values["x"]).any(axis=1)
    assert missing[abs(frames.times - 1) < 0.28].all() and not missing[abs(frames.times - 1) > 0.4].any()
