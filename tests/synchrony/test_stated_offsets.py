"""An offset in a manifest, or in a Recording, puts the video's features on the audio's clock."""

from dataclasses import replace

import numpy as np
import pytest
from media.synthetic import ramp, write_clip
from synchrony.talker import RATE_HZ, face, recording, voice

from dbnav import DbnavError
from dbnav.analysis.synchrony import measure_offset
from dbnav.corpora import read_manifest
from dbnav.features import FrontEnd, Recording, extract

STREAMS = {"audio": ["energy"], "video": ["lips | deltas"], "both": ["concat(energy, lips)"]}


def frames(talk):
    return FrontEnd.choose(STREAMS, [talk]).frames(talk).values


def test_a_late_track_with_its_offset_gives_the_frames_of_one_in_step(tmp_path):
    in_step = recording(tmp_path, voice(4), face(4))
    late = recording(tmp_path, np.pad(voice(4), (10 * RATE_HZ, 0)), face(4))
    with pytest.raises(DbnavError, match="do not belong together"):
        frames(late)
    (tmp_path / "m.csv").write_text(f"speaker,path,landmarks,offset_ms\nann,{late.path},{late.landmarks},10000\n")
    stated = read_manifest(tmp_path / "m.csv").utterances[0].recording
    for name, values in frames(stated).items():
        np.testing.assert_allclose(values[1000:], frames(in_step)[name], atol=1e-9)
    assert np.isnan(frames(stated)["video"][:990]).all()
    assert measure_offset(stated).offset_ms == pytest.approx(0, abs=20)
    with pytest.raises(DbnavError, match="do not belong together"):
        frames(replace(late, offset_ms=60_000))


@pytest.mark.parametrize("pipeline", ["mouth_dct", "speaking_face | mouth | mouth_dct", "synchrony(by=cue)"])
def test_each_feature_of_the_video_is_moved_once(tmp_path, pipeline):
    video = write_clip(tmp_path / "talk.mp4", ramp(50), voice(2), rate_hz=RATE_HZ)
    talk = Recording(video, landmarks=recording(tmp_path, voice(1), face(2)).landmarks)
    moved = extract(replace(talk, offset_ms=-120), pipeline)
    np.testing.assert_allclose(moved.times, extract(talk, pipeline).times - 0.12)


@pytest.mark.parametrize(
    ("cell", "offset_ms"),
    [
        ("", None),
        ("-120", -120),
        ("+40.0", 40),
        ("33,5", 33.5),
        ("1.2E+03", 1200),
        ("80 ms", 80),
        ("1,200", ...),
        ("1.200", ...),
        ("nan", ...),
        ("0.1 s", ...),
    ],
)
def test_offsets_as_they_are_typed(tmp_path, cell, offset_ms):
    (tmp_path / "a.wav").touch()
    (path := tmp_path / "m.csv").write_text(f"speaker;path;offset_ms\nann;a.wav;{cell}\n")
    if offset_ms is ...:
        with pytest.raises(DbnavError, match=r"m\.csv:2: 'offset_ms' must be a number"):
            read_manifest(path)
    else:
        assert read_manifest(path).utterances[0].recording.offset_ms == offset_ms
