"""Video without times, paired with a sound track."""

from dataclasses import replace

import numpy as np
import pytest
from synchrony.talker import face, recording, voice

from dbnav.analysis.synchrony import measure_offset
from dbnav.corpora import read_manifest
from dbnav.errors import DbnavError
from dbnav.features import Recording, extract


@pytest.mark.parametrize("fps", [15, 24, 30, 50])
def test_a_rate_that_the_sound_contradicts_is_refused(tmp_path, fps):
    talk = recording(tmp_path, voice(4), face(4, fps=fps), None)
    for attempt in (measure_offset, lambda talk: extract(talk, "lips | deltas")):
        with pytest.raises(DbnavError, match=f"lasts 4.00 s, which suggests {fps}. State the true rate"):
            attempt(talk)
    assert extract(replace(talk, fps=25), "lips").times[1] == 0.06


@pytest.mark.parametrize("sound_s", [3.8, 4, 4.09, 60])
def test_25_stands_where_no_other_rate_fits_the_sound_better(tmp_path, sound_s):
    talk = recording(tmp_path, np.zeros(len(voice(1)) * round(100 * sound_s) // 100), face(4), None)
    assert extract(talk, "lips").times[1] == 0.06


def test_crops_are_checked_against_each_sound_although_their_features_are_remembered(tmp_path):
    np.save(crops := tmp_path / "crops.npy", np.random.default_rng(0).integers(0, 255, (50, 16, 16), np.uint8))
    right, wrong = (recording(tmp_path, voice(seconds), face(1)).path for seconds in (2, 1))
    assert len(extract(Recording(right, crops), "mouth_dct").times) == 50
    with pytest.raises(DbnavError, match="suggests 50"):
        extract(Recording(wrong, crops), "mouth_dct")


def test_a_manifest_states_the_rate(tmp_path):
    name, manifest = recording(tmp_path, voice(1), face(1)).path.name, tmp_path / "m.csv"
    manifest.write_text("speaker;path;fps\n" + "".join(f"a;{name};{cell}\n" for cell in ("29,97", "60/2", "")))
    assert [each.recording.fps for each in read_manifest(manifest).utterances] == [29.97, 30, None]
    manifest.write_text(f"speaker,path,fps\na,{name},fast\n")
    with pytest.raises(DbnavError, match="'fps' must be a number"):
        read_manifest(manifest)
