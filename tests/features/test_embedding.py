"""The plug-in `embedding`, on a small network that the tests build."""

import numpy as np
import pytest
from scipy.io import wavfile
from speaker_network import write_network

from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.simulator import simulate
from dbnav.errors import DbnavError
from dbnav.features import FrontEnd, Recording, extract
from dbnav.features.audio.activity import Activity, levelled
from dbnav.features.audio.kaldi import kaldi_filterbank
from dbnav.media.audio import Audio, read_audio

pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    corpus = read_manifest(simulate(tmp_path_factory.mktemp("corpus"), speakers=2, sentences=1, repetitions=1))
    return corpus.utterances[0].recording.path


def by_kaldi(audio, channels, window):
    kaldi = pytest.importorskip("kaldi_native_fbank")
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type = 0, window
    options.frame_opts.samp_freq, options.mel_opts.num_bins = audio.rate_hz, channels
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(audio.rate_hz, (32768 * audio.samples).tolist())
    return np.array([bank.get_frame(frame) for frame in range(bank.num_frames_ready)])


@pytest.mark.parametrize(("rate", "channels", "window"), [(16_000, 80, "povey"), (8000, 40, "hamming")])
def test_the_filterbank_is_kaldis(rate, channels, window):
    audio = Audio(np.random.default_rng(0).normal(0.01, 0.1, 4000), rate)
    found, _ = kaldi_filterbank(audio, channels, window, None)
    np.testing.assert_allclose(found, by_kaldi(audio, channels, window), atol=2e-3)


def test_the_network_gets_the_speech_less_its_mean(sound, tmp_path):
    weights = write_network(tmp_path / "net.onnx", channels=24)
    audio = read_audio(sound).resampled(16_000)
    speech, bank = Activity.of(audio).is_speech, by_kaldi(levelled(audio), 24, "povey")
    frames = bank[: len(speech)][speech]
    frames = np.resize(frames, (max(100, len(frames)), 24))
    expected = np.abs((frames - frames.mean(axis=0)) @ weights).mean(axis=0)
    found = extract(sound, f"embedding({str(tmp_path / 'net.onnx')!r})")
    np.testing.assert_allclose(found.values - expected / np.linalg.norm(expected), 0, atol=1e-3)
    np.testing.assert_allclose(np.diff(found.times), 0.1)


def test_long_speech_has_a_vector_for_each_piece(sound, tmp_path):
    write_network(tmp_path / "net.onnx")
    audio = read_audio(sound)
    spoken_s = Activity.of(audio).is_speech.sum() / 100
    wavfile.write(tmp_path / "long.wav", audio.rate_hz, np.tile(audio.samples, int(38 / spoken_s)).astype("f4"))
    assert (
        len(np.unique(extract(tmp_path / "long.wav", f"embedding({str(tmp_path / 'net.onnx')!r})").values, axis=0)) == 3
    )


def test_a_saved_front_end_finds_its_network_and_refuses_another(sound, tmp_path, monkeypatch):
    write_network(tmp_path / "net.onnx")
    monkeypatch.chdir(tmp_path)
    recording = Recording(sound)
    fitted = FrontEnd.choose({"x": ["embedding('net.onnx')"]}, [recording]).fit([recording])
    monkeypatch.chdir(sound.parent)
    restored = FrontEnd.restore(*fitted.state())
    assert restored.frames(recording).values["x"].shape[1] == 16
    write_network(tmp_path / "net.onnx", channels=40)
    with pytest.raises(DbnavError, match=r"net\.onnx: this is not the network that the model was trained with"):
        restored.frames(recording)


def test_a_name_on_the_hub_is_fetched_by_its_client(sound, tmp_path, monkeypatch):
    write_network(file := tmp_path / "net.onnx")
    files = {("owner/voices", "onnx/net.onnx"): str(file)}
    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", lambda *name: files[name])
    found = extract(sound, "embedding('hf://owner/voices/onnx/net.onnx')")
    np.testing.assert_array_equal(found.values, extract(sound, f"embedding({str(file)!r})").values)
    with pytest.raises(DbnavError, match="cannot be had from the hub"):
        extract(sound, "embedding('hf://owner/voices/other.onnx')")
    with pytest.raises(DbnavError, match=r"hf://owner/repository/file\.onnx"):
        extract(sound, "embedding('hf://owner/voices')")


def test_what_is_no_network(sound, tmp_path):
    with pytest.raises(DbnavError, match=r"absent\.onnx"):
        extract(sound, f"embedding({str(tmp_path / 'absent.onnx')!r})")
    with pytest.raises(DbnavError, match="not an ONNX network"):
        extract(sound, f"embedding({str(sound)!r})")
