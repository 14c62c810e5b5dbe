"""Finding speech, and the features that take only the speech."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft, signal
from scipy.io import wavfile

from dbnav.features import FrontEnd, Recording, extract
from dbnav.features.audio.activity import Activity
from dbnav.media.audio import Audio, gaussian_noise

RATE = 16_000
CLOCK = np.arange(2 * RATE) / RATE
GATE = (CLOCK > 0.5) & (CLOCK < 1.2)


def syllable(seconds=0.6):
    """A vowel whose pitch glides, and which swells and fades."""
    times = np.arange(int(seconds * RATE)) / RATE
    phase = 2 * np.pi * (110 * times + 60 * times**2)
    return 0.1 * np.sin(np.pi * times / seconds) * sum(np.sin(k * phase) / k for k in range(1, 40))


def written(path, samples, rate=RATE):
    wavfile.write(path, rate, samples.astype("f4"))
    return path


def present(values):
    return values[~np.isnan(values).any(axis=1)]


@settings(max_examples=20, deadline=None)
@given(st.floats(-60, 20), st.integers(20, 800), st.sampled_from([0, 1e-5, 2e-3]))
def test_speech_is_found_whatever_the_gain_and_the_pauses(gain_db, pause_frames, hiss):
    samples = np.pad(syllable(), 160 * pause_frames)
    samples = (samples + hiss * np.random.default_rng(0).normal(size=len(samples))) * 10 ** (gain_db / 20)
    found = Activity.of(Audio(samples, RATE))
    spoken_s = found.times[found.is_speech] - pause_frames / 100
    assert found.is_voice() and abs(spoken_s[0]) < 0.07 and abs(spoken_s[-1] - 0.6) < 0.07
    loudest = 0.01 * sum(0.5 / k**2 for k in range(1, 22))
    assert 10 * np.log10(found.level / loudest) - gain_db == pytest.approx(-0.5, abs=0.7)


@pytest.mark.parametrize("gate", [1, GATE], ids=["steady", "burst"])
@pytest.mark.parametrize(
    "sound",
    [
        0 * CLOCK,
        0 * CLOCK + 0.3,
        gaussian_noise("white", len(CLOCK), RATE, np.random.default_rng(0)),
        gaussian_noise("pink", len(CLOCK), RATE, np.random.default_rng(0)),
        np.sin(2 * np.pi * 220 * CLOCK),
        np.sin(2 * np.pi * (200 + 300 * CLOCK) * CLOCK),
        np.sign(np.sin(2 * np.pi * 100 * CLOCK + 0.1)),
        np.sin(2 * np.pi * 697 * CLOCK) + np.sin(2 * np.pi * 1209 * CLOCK),
    ],
    ids=["silence", "offset", "white", "pink", "tone", "sweep", "buzz", "key"],
)
def test_other_sounds_are_not_speech(sound, gate, tmp_path):
    assert not extract(written(tmp_path / "a.wav", sound * gate), "speech").values.any()


def test_real_words_are_speech_in_noise_too(corpora):
    for file in sorted(corpora.glob("fsdd/recordings/*_1.wav")):
        assert extract(Recording(file).with_noise(5, 0), "speech").values.any(), file


def test_envelope_and_harmonics_follow_their_definitions(tmp_path):
    samples = syllable().astype("f4").astype(float)
    file, level = written(tmp_path / "a.wav", samples), Activity.of(Audio(samples, RATE)).level
    piece = samples[30 * 160 :][:512]
    hz, power = signal.periodogram(piece, RATE, np.hanning(514)[1:-1])
    power *= 31.25 / level
    expected = fft.dct(np.log(power[2:33] + 1e-4), norm="ortho")
    np.testing.assert_allclose(extract(file, "harmonics").values[30], expected, atol=1e-3)
    corners = np.linspace(*np.log1p(np.array([60, 3700]) / 700), 12)
    filters = np.array([np.interp(np.log1p(hz / 700), corners[k : k + 3], [0, 1, 0]) for k in range(10)])
    expected = fft.dct(np.log(filters @ power / filters.sum(axis=1) + 1e-8), norm="ortho")[:6]
    found = extract(file, "envelope(cepstra=6, channels=10, high_hz=3700)").values[30]
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("stored_at", [8000, 16_000])
def test_a_telephone_has_only_the_low_envelope(tmp_path, stored_at):
    wide = syllable() + 1e-3 * np.random.default_rng(0).normal(size=9600)
    files = [written(tmp_path / "wide.wav", wide)]
    files.append(
        written(tmp_path / "narrow.wav", Audio(wide, RATE).resampled(8000).resampled(stored_at).samples, stored_at)
    )
    front_end = FrontEnd.choose({"all": ["envelope"], "low": ["envelope(high_hz=3400)"]}, [Recording(files[0])])
    whole, narrow = (front_end.frames(Recording(file)).values for file in files)
    assert len(present(whole["all"])) > 40 and np.isnan(narrow["all"]).all()
    np.testing.assert_allclose(narrow["low"][10:45], whole["low"][10:45], atol=0.15)


def test_a_front_end_of_speech_only_ignores_gain_and_pauses(tmp_path):
    plain = Recording(written(tmp_path / "plain.wav", np.pad(syllable(), 3200)))
    changed = Recording(written(tmp_path / "changed.wav", np.pad(syllable(), 48_000) / 30))
    front_end = replace(FrontEnd.choose({"x": ["mfcc(high_hz=4000)"]}, [plain]), speech_only=True)
    one, other = front_end.frames(plain), FrontEnd.restore(*front_end.state()).frames(changed)
    np.testing.assert_allclose(other.times, one.times + 2.8)
    assert 60 < len(one.times) < 80
    np.testing.assert_allclose(other.values["x"][20:-20], one.values["x"][20:-20], atol=1.0)
    np.testing.assert_allclose(other.values["x"][20:-20, -1], one.values["x"][20:-20, -1], atol=0.01)


def test_smoothing_keeps_to_the_frames_that_are_there(tmp_path):
    values = np.array([1, 4, np.nan, 2, 8])
    np.savez(tmp_path / "a.npz", values=values[:, None], times=np.arange(5.0))
    weights = np.exp(-0.5 * np.subtract.outer(np.arange(5), np.arange(5)) ** 2) * ~np.isnan(values)
    expected = weights @ np.nan_to_num(values) / weights.sum(axis=1) + 0 * values
    np.testing.assert_allclose(
        extract(tmp_path / "a.npz", "precomputed(audio) | smooth(frames=1)").values[:, 0], expected
    )
