import shutil

import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import welch

from dbnav.errors import DbnavError
from dbnav.features import Recording, extract
from dbnav.media import htk
from dbnav.media.audio import Audio, read_audio
from dbnav.media.recording import Noise
from dbnav.speakers.conditions import check_noise, in_noise, noisy_copies


def test_pink_noise_has_its_power_and_slope():
    clean = Audio(np.sin(np.arange(160_000)), 16_000)
    added = clean.with_noise(Noise(7, 0, "pink")).samples - clean.samples
    assert 10 * np.log10(clean.samples.var() / np.mean(added**2)) == pytest.approx(7)
    hz, power = welch(added, 16_000, nperseg=1024)
    assert np.polyfit(np.log(hz[8:-1]), np.log(power[8:-1]), 1)[0] == pytest.approx(-1, abs=0.03)


def test_babble_is_its_talkers(small_corpus):
    path, talker = (small_corpus.utterances[number].recording.path for number in (0, 5))
    clean, voice = read_audio(path), read_audio(talker).samples
    added = clean.with_noise(Noise(3, 0, "babble", (talker,))).samples - clean.samples
    assert 10 * np.log10(clean.samples.var() / np.mean(added**2)) == pytest.approx(3)
    piece = added[: len(voice)]
    likeness = np.fft.irfft(np.fft.rfft(voice) * np.fft.rfft(piece, len(voice)).conj(), len(voice))
    assert np.corrcoef(np.roll(voice, -likeness.argmax())[: len(piece)], piece)[0, 1] > 1 - 1e-9


def test_a_changed_talker_changes_the_features(small_corpus, tmp_path):
    paths = [each.recording.path for each in small_corpus.utterances]
    recording, found = Recording(paths[0]).with_noise(0, 0, "babble", [tmp_path / "talker.wav"]), []
    for path in paths[5:7]:
        shutil.copy(path, tmp_path / "talker.wav")
        found.append(extract(recording, "mfcc").values)
    assert np.abs(found[0] - found[1]).mean() > 1


@pytest.mark.parametrize("kind", ["pink", "babble", "recorded"])
@pytest.mark.parametrize("pipeline", ["mfcc(noise=mel)", "precomputed(audio)"])
def test_mel_noise_tracks_waveform_noise(corpora, tmp_path, kind, pipeline):
    def mean(files, pipeline, snr_db):
        sources = {"pink": [], "babble": files[-6:], "recorded": [corpora / "noises" / "babble.flac"]}[kind]
        noisy = [Recording(file).with_noise(snr_db, 0, kind, sources) for file in files[:6]]
        return np.vstack([extract(each, pipeline).values for each in noisy]).mean(axis=0)

    files = sounds = sorted(corpora.glob("pitch_fda/**/*.wav"))[:12]
    if "precomputed" in pipeline:
        files = [tmp_path / f"{number}.mfc" for number in range(len(sounds))]
        for file, sound in zip(files, sounds, strict=True):
            htk.write_htk(file, htk.HtkFile(extract(sound, "mfcc").values, 0.01, htk.MFCC | htk.ENERGY | htk.C0))
    real = mean(sounds, "mfcc", 5)
    assert np.linalg.norm(mean(files, pipeline, 5) - real) < 0.3 * np.linalg.norm(mean(sounds, "mfcc", 150) - real)


def test_babble_comes_from_other_speakers_of_the_same_set(small_corpus):
    tested = small_corpus.utterances[::2]
    for noisy in in_noise(tested, 0, 0, "babble"):
        others = {each.recording.path for each in tested if each.speaker != noisy.speaker}
        assert set(noisy.recording.noise.talkers) == others


def test_each_copy_has_its_band_whatever_else_is_in_the_set(small_corpus):
    copies = noisy_copies(small_corpus.utterances, 0)
    snrs_db = np.array([each.recording.noise.snr_db for each in copies]).reshape(7, -1)
    assert (snrs_db.T <= [30, 20.5, 11, 1.5, 12, 20, 8]).all() and (snrs_db.T >= [20.5, 11, 1.5, -8, -4, 8, -4]).all()
    assert [each.recording.noise.kind for each in copies[::16]] == ["white"] * 4 + ["pink"] + ["babble"] * 2
    alone = noisy_copies(small_corpus.utterances[3:4], 0)
    assert alone[:5] == copies[3::16][:5] and alone[6].recording.noise.kind == "pink"


def test_noise_from_a_file_or_a_folder(small_corpus, tmp_path):
    (folder := tmp_path / "Noises" / "deeper").mkdir(parents=True)
    (folder / "notes.txt").write_text("two hums")
    for hz in (300, 1100):
        wavfile.write(folder / f"{hz}.WAV", 44_100, np.sin(2 * np.pi * hz * np.arange(4410) / 44_100).astype("f4"))
    found = set()
    for utterance in in_noise(small_corpus.utterances, 4, 0, folder.parent):
        clean = read_audio(utterance.recording.path)
        added = clean.with_noise(utterance.recording.noise).samples - clean.samples
        assert 10 * np.log10(clean.samples.var() / np.mean(added**2)) == pytest.approx(4)
        found.add(round(np.abs(np.fft.rfft(added)).argmax() / clean.duration_s, -1))
    assert found == {300, 1100}
    wavfile.write(tmp_path / "silent.wav", 8000, np.zeros(800, "i2"))
    (tmp_path / "empty").mkdir()
    for name, cause in ("silent.wav", "is silent"), ("empty", "no sound files"), ("absent.wav", "this is none"):
        with pytest.raises(DbnavError, match=cause):
            check_noise(0, tmp_path / name)


def test_unknown_noise():
    with pytest.raises(DbnavError, match="Did you mean 'babble'"):
        Noise(0, 0, "bable")
