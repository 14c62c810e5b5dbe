import json
import re
from dataclasses import asdict

import av
import numpy as np
import pandas as pd
import pytest
from media.synthetic import ramp, write_clip
from synchrony.talker import RATE_HZ, face, recording, voice

from dbnav.analysis.synchrony import measure_offset, report, study_clip
from dbnav.cli import main
from dbnav.errors import DbnavError
from dbnav.features import Recording
from dbnav.media.audio import Audio, read_audio
from dbnav.media.video import read_video
from dbnav.media.writing import write_video
from dbnav.plots.painting import paint


@pytest.fixture
def sync(capsys):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(["sync", *map(str, arguments)])
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return printed

    return run


def test_json_has_the_offset_the_table_and_the_control(sync, tmp_path):
    talk = recording(tmp_path, voice(10, delay_ms=-80), face(10))
    found = json.loads(sync(talk.path, "--landmarks", talk.landmarks, "--json").out)
    assert found["offset_ms"] == pytest.approx(-80, abs=20)
    assert found["clips"][0]["trials"] == [asdict(trial) for trial in study_clip(talk).trials]
    assert len(found["clips"][0]["trials"]) == 2 * 2 * 4 * 3


def test_the_true_audio_wins_where_the_control_does_not(tmp_path):
    talks = [recording(tmp_path, voice(10 + seed, seed), face(10 + seed, seed)) for seed in range(3)]
    studies = [study_clip(talk, talks[index - 1], sound="loudness") for index, talk in enumerate(talks)]
    distances = pd.DataFrame(trial for each in studies for trial in each.trials).query("stage == 'raw'")
    distances = distances.query("motion == 'nonrigid'").groupby("audio")["distance"]
    assert distances.min()["true"] > distances.max()["control"] > 0 > distances.min()["control"]
    text = report.as_text([report.Summary.of(each, name) for each, name in zip(studies, "abc", strict=True)])
    assert text.count("average") == 4 and text.count("control audio wins") == 2


def test_files_and_the_painted_clip(sync, tmp_path):
    talk = recording(tmp_path, voice(3), face(3))
    video = write_clip(tmp_path / "my clip.mp4", [np.full((120, 160), 128, np.uint8)] * 75, voice(3), rate_hz=RATE_HZ)
    printed = sync(video, "--landmarks", talk.landmarks, "-o", out := tmp_path / "out", "--paint", "--tables").out
    assert "2 s" in printed and "3 s" not in printed
    arrays, table = np.load(out / "my clip.synchrony.npz"), pd.read_csv(out / "my clip.synchrony.csv")
    rows = table.query("motion == 'rigid' and stage == 'filtered'")
    np.testing.assert_allclose(rows.iloc[:, 3:], arrays["rigid_filtered"], atol=6e-5)
    regions = pd.read_csv(out / "regions.csv").set_index(["stage", "region", "motion"])["bits"]
    lips = arrays["combined_raw"][:, arrays["regions"] == "lips"]
    assert regions["raw", "lips", "combined"] == pytest.approx(lips.mean())
    frames = list(read_video(out / "my clip.synchrony.mp4"))
    assert len(frames) == 75
    x, y = np.rint(arrays["landmarks"][busiest := arrays["combined_raw"][:, 8].argmax(), 8]).astype(int)
    red, green, blue = frames[busiest].rgb[y, x].astype(int)
    assert green > blue + 60 and red > blue + 60
    assert frames[0].rgb.shape[0] > 120 and (out / "my clip.lags.png").exists()
    heard = read_audio(out / "my clip.synchrony.mp4").resampled(RATE_HZ).samples
    assert np.corrcoef(heard[:47_000], voice(3)[:47_000])[0, 1] > 0.98


def test_paint_runs_from_dark_to_bright_and_stays_in_the_picture():
    points = np.array([[10, 10], [30, 10], [10, 30], [-50, 500], [np.nan, np.nan]])
    painted = paint(np.zeros((40, 40), np.uint8), points, np.array([0, 3, np.nan, 1, 1]))
    assert painted[[10, 10, 30], [10, 30, 10]].tolist() == [[68, 1, 84], [253, 231, 36], [0, 0, 0]]


def test_the_default_output_is_one_sentence(sync, tmp_path):
    late, wrong = (recording(tmp_path, samples, face(6)) for samples in (voice(6, delay_ms=200), voice(6, seed=1)))
    printed = sync(late.path, "--landmarks", late.landmarks, "--plot", plot := tmp_path / "lags.svg").out
    assert re.fullmatch(r"talk 0: the audio is (19|20|21)0 ms late\.\n", printed)
    assert "ms late" in plot.read_text() and "needed for an offset" in plot.read_text()
    assert re.fullmatch(
        r"talk 2: no reliable offset: [a-z ]+\.\n", sync(wrong.path, "--landmarks", wrong.landmarks).out
    )


@pytest.mark.parametrize(("delay_ms", "name"), [(300, "fixed.mp4"), (-300, "fixed.mkv"), (-3000, "fixed.MOV")])
def test_a_corrected_copy_has_the_same_pictures_and_its_sound_in_step(sync, tmp_path, delay_ms, name):
    landmarks = recording(tmp_path, voice(1), face(8)).landmarks
    video = write_clip(tmp_path / "late.mp4", ramp(100) * 2, voice(8, delay_ms=delay_ms), rate_hz=RATE_HZ)
    sync(video, "--landmarks", landmarks, "--fix", fixed := tmp_path / name)
    with av.open(video) as before, av.open(fixed) as after:
        assert [bytes(each) for each in after.demux(video=0)] == [bytes(each) for each in before.demux(video=0)]
    assert measure_offset(Recording(fixed, landmarks=landmarks)).offset_ms == pytest.approx(0, abs=10)
    assert read_audio(fixed).duration_s == pytest.approx(8, abs=0.03)


def test_no_copy_is_written_without_an_offset_nor_over_the_input(sync, tmp_path):
    video = write_clip(tmp_path / "wrong.mp4", ramp(100), voice(4, seed=1), rate_hz=RATE_HZ)
    arguments = video, "--landmarks", recording(tmp_path, voice(1), face(4)).landmarks, "--fix"
    assert "no corrected copy" in sync(*arguments, tmp_path / "fixed.mp4", code=2).err
    assert not list(tmp_path.glob("*fixed*"))
    assert "overwrite" in sync(*arguments, video, code=2).err
    assert ".mkv" in sync(*arguments, tmp_path / "fixed.avi", code=2).err


def test_the_writer_keeps_uneven_times_and_a_late_sound(tmp_path):
    starts_s, click = [0.1, 0.14, 0.25, 0.27, 0.5], np.zeros(RATE_HZ // 2)
    click[800] = 0.9
    pictures = ((start_s, np.zeros((21, 33, 3), np.uint8)) for start_s in starts_s)
    write_video(path := tmp_path / "odd.mp4", pictures, Audio(click, RATE_HZ, 0.3), 25)
    times = np.array([frame.time_s - frame.duration_s / 2 for frame in read_video(path)])
    np.testing.assert_allclose(times - times[0], np.subtract(starts_s, 0.1), atol=1e-3)
    audio = read_audio(path)
    assert audio.start_s + audio.samples.argmax() / audio.rate_hz == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize(
    ("samples", "points", "cause"),
    [(np.zeros(3 * RATE_HZ), face(3), "silent"), (voice(3), face(3)[[0] * 75], "the face is still")],
    ids=["silence", "still"],
)
def test_nothing_to_measure_is_said_in_words(sync, tmp_path, samples, points, cause):
    talk = recording(tmp_path, samples, points)
    arguments = talk.path, "--landmarks", talk.landmarks, "-o", tmp_path / "out"
    text, as_json = sync(*arguments), sync(*arguments, "--json")
    assert "no reliable offset" in text.out and cause in text.err
    assert json.loads(as_json.out)["offset_ms"] is None
    assert "nan" not in (text.out + as_json.out).lower()


def test_mistakes_are_named(sync, tmp_path):
    talk = recording(tmp_path, voice(0.9), face(0.9))
    assert "too short" in sync(talk.path, "--landmarks", talk.landmarks, code=2).err
    assert "no video track" in sync(talk.path, code=2).err
    assert "-o FOLDER" in sync(talk.path, "--paint", code=2).err
    assert "one clip" in sync(talk.path, talk.path, "--audio", talk.path, code=2).err
    (table := tmp_path / "regions.csv").write_text("x_0,y_0")
    assert "overwrite" in sync(talk.path, "--landmarks", table, "-o", tmp_path, code=2).err


@pytest.mark.parametrize("setting", [{"sound": "pich"}, {"window_ms": float("nan")}, {"search_ms": 1e12}])
def test_settings_are_checked_in_python_too(tmp_path, setting):
    with pytest.raises(DbnavError, match=next(iter(setting))):
        study_clip(recording(tmp_path, voice(2), face(2)), **setting)


def test_clips_of_one_name_get_files_of_their_own(tmp_path):
    assert report.clip_names([tmp_path / "a" / "Talk.mp4", tmp_path / "talk.mov"]) == ["1-Talk", "2-talk"]
