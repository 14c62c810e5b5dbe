import numpy as np
import pandas as pd
import pytest
from media.synthetic import write_clip, write_wav
from synchrony.talker import RATE_HZ, face, voice

import dbnav
from dbnav.analysis.synchrony import measure_offset
from dbnav.features import FrontEnd, Recording, extract
from dbnav.media.audio import read_audio
from dbnav.media.video import read_video


def two_faces(folder, samples):
    """A large face on the right that mouths the talk of seed 0, and a small one on the left with that of seed 1."""
    columns = [f"{axis}_{point}" for point in range(68) for axis in "xy"]
    tables = [
        pd.DataFrame(points.reshape(len(points), -1), columns=columns).assign(face_id=number).rename_axis("frame")
        for number, points in enumerate([face(11.5, seed=1), 1.5 * face(12) + [200, 0]])
    ]
    pd.concat(tables).to_csv(folder / "faces.csv")
    return Recording(write_wav(folder / "talk.wav", samples), landmarks=folder / "faces.csv", fps=25)


def test_the_smaller_face_speaks_and_features_follow_it(tmp_path):
    talk = two_faces(tmp_path, voice(12, seed=1, delay_ms=200))
    found = measure_offset(talk)
    assert found.face == 2 and found.offset_ms == pytest.approx(200, abs=20)
    assert "face 2 (left) speaks" in found.verdict and "face 1" not in found.verdict
    followed, second = (extract(talk, f"{source} | lips").values for source in ("speaking_face", "landmarks(face=2)"))
    np.testing.assert_array_equal(followed[: len(second)], second)


def test_two_faces_take_turns_and_neither_is_dubbed(tmp_path):
    talk = two_faces(tmp_path, np.concatenate([voice(6), voice(12, seed=1)[6 * RATE_HZ :]]))
    first, second = (each.speaks_s for each in measure_offset(talk).faces)
    assert [first[0][0], first[-1][1], second[0][0], second[-1][1]] == pytest.approx(
        [0, 6, 6, 10.2], abs=0.5
    )  # then a pause
    model = dbnav.load("dubbing")
    assert "no" not in model.viterbi(FrontEnd.choose(model.graph.streams, [talk]).frames(talk).values)["in_sync"]


def test_when_neither_speaks_none_is_chosen(tmp_path):
    talk = two_faces(tmp_path, voice(12, seed=2))
    assert "any of the 2 faces" in measure_offset(talk).verdict
    with pytest.raises(dbnav.DbnavError, match="none of the 2 faces"):
        extract(talk, "speaking_face")


def test_a_larger_face_that_comes_later_is_tried_too(corpora, tmp_path):
    pytest.importorskip("ai_edge_litert")
    listener, speaker = (corpora / "interviews" / name for name in ("ID9/016.mp4", "ID1/021.mp4"))
    pictures = np.zeros((100, 224, 448), np.uint8)
    for picture, small, large in zip(pictures, read_video(listener), read_video(speaker), strict=False):
        picture[56:168, 56:168] = small.gray[::2, ::2]
        if large.index >= 10:
            picture[:, 224:] = large.gray
    samples = read_audio(speaker).resampled(RATE_HZ).samples[: 4 * RATE_HZ]
    found = measure_offset(Recording(write_clip(tmp_path / "both.mp4", pictures, samples, rate_hz=RATE_HZ)))
    assert found.face == 2 and found.faces[1].x > 224 > found.faces[0].x
