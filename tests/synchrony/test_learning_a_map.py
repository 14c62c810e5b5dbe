import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from media.synthetic import ramp, write_clip
from synchrony.talker import RATE_HZ, face, recording, voice

from dbnav import DbnavError
from dbnav.analysis.synchrony import learn_map, measure_offset
from dbnav.analysis.synchrony.training_clips import find_clips
from dbnav.cli import main
from dbnav.features import extract
from dbnav.features.joint.learnt_map import SHIPPED, load_map


def manifest(folder, talks):
    rows = [(f"person {number % 4}", talk.path, talk.landmarks) for number, talk in enumerate(talks)]
    pd.DataFrame(rows, columns=["speaker", "path", "landmarks"]).to_csv(folder / "clips.csv", index=False)
    return folder / "clips.csv"


def test_a_map_from_clips_that_are_all_late_finds_true_offsets(tmp_path, capsys):
    talks = [recording(tmp_path, voice(8, seed, 150 + 20 * seed), face(8, seed)) for seed in range(1, 9)]
    clips = manifest(tmp_path, [*talks, recording(tmp_path, np.zeros(2 * RATE_HZ), face(2))])
    with pytest.raises(SystemExit) as stop:
        main(["learn-sync", str(clips), "-o", str(path := tmp_path / "mine.npz"), "--json", "--workers", "1"])
    report = json.loads(capsys.readouterr().out)
    assert (stop.value.code, report["clips"], report["answered"], report["folds_by"]) == (0, 8, 1, "person")
    assert "silent" in report["notes"][0]

    new = recording(tmp_path, voice(5, delay_ms=-100), face(5))
    assert measure_offset(new, map=path).offset_ms == pytest.approx(-100, abs=20)
    assert measure_offset(recording(tmp_path, voice(5, seed=20), face(5)), map=path).offset_ms is None
    mine, shipped = (extract(new, f"synchrony(by=learnt{more})").values for more in (f", map={str(path)!r}", ""))
    assert np.nanmean(mine[:, 0]) > np.nanmean(shipped[:, 0])


def test_too_few_clips_and_clips_with_the_wrong_sound_are_refused(tmp_path):
    talks = [recording(tmp_path, voice(8, seed + 20), face(8, seed)) for seed in range(8)]
    with pytest.raises(DbnavError, match="at least 8 clips"):
        learn_map(manifest(tmp_path, talks[:3]), workers=1)
    with pytest.raises(DbnavError, match="no link"):
        learn_map(manifest(tmp_path, talks), workers=1)


def test_a_folder_gives_its_videos_by_person(tmp_path):
    for name in ("ann/day 1/a.mp4", "bob/b.MP4", "bob/._b.mp4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_clip(tmp_path / "clip.mp4", ramp(3), voice(0.2), rate_hz=RATE_HZ).rename(tmp_path / name)
    (tmp_path / "bob" / "b.txt").write_text("hello")
    found = [(person, each.path.name) for person, each in find_clips(tmp_path)]
    assert found == [("ann", "a.mp4"), ("bob", "b.MP4")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threshold": np.nan}, "'threshold' is missing or damaged"),
        ({"shape.face": np.zeros(3)}, "'shape.face' is missing or damaged"),
        ({"shape.face": np.array([{}])}, "Python objects"),
        ({"format": 2}, "format 2"),
    ],
)
def test_a_damaged_map_is_refused(tmp_path, change, message):
    np.savez(tmp_path / "map.npz", **(dict(np.load(SHIPPED)) | change))
    with pytest.raises(DbnavError, match=message):
        load_map(tmp_path / "map.npz")


def test_the_shipped_map_stays_as_saved_models_know_it():
    assert hashlib.sha256(SHIPPED.read_bytes()).hexdigest().startswith("d7e2d749595c92c5")
