import wave
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnav.errors import DbnavError
from dbnav.features import Recording, extract
from dbnav.features.visual.geometry import from_pairs, to_pairs
from dbnav.features.visual.landmark_files import read_landmarks

SHAPES = np.array([10 + 20j, 30 + 22j, 20.5 + 40j]) + np.arange(4)[:, None]
GAP = complex(np.nan, np.nan)
PTS = "version: 1\nn_points:  3\n{\n11 21\n31 23\n21.5 41\n}\n"
ASF = "# shape\n3\n\n0 \t4 \t0.125 \t0.4 \t0 0 1\n0 4 0.375 0.44 1 0 2\n0 4 0.25625 0.8 2 1 2\n# host image\n01 a.jpg\n"
TABLE = "frame,x_0,y_0,x_1,y_1,x_2,y_2\n0,10,20,30,22,20.5,40\n"


@pytest.fixture
def video(save_video):
    return save_video(np.zeros((4, 50, 80), np.uint8))


@pytest.fixture
def sound(tmp_path):
    with wave.open(str(tmp_path / "sound.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(3200))
    return tmp_path / "sound.wav"


def read(path, landmarks, pipeline="landmarks"):
    return from_pairs(extract(Recording(path, landmarks=landmarks), pipeline).values)


def openface(path, rows):
    """OpenFace's layout: a space after each comma, all x before all y, and 3-D points in capitals."""
    header = ["frame", "face_id", "timestamp", "confidence", "success", "eye_lmk_x_0"]
    lines = [header + [f"{axis}_{index}" for axis in "xyXYZ" for index in range(3)]]
    for frame, face, success, shape in rows:
        lines.append([frame, face, (frame - 1) / 30, 0.9, success, 5, *shape.real, *shape.imag, *range(900, 909)])
    path.write_text("".join(", ".join(map(str, line)) + "\n" for line in lines))
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("clip.pts", PTS),
        ("clip.PTS", "\ufeff" + PTS.replace("\n", " \r\n\r\n").replace(".", ",")),
        ("clip.asf", ASF),
        ("clip.txt", "10 20\n30\t22\n20.5 40"),
        ("a.csv", TABLE),
        ("a.csv", "My points\n\nFrame;X1;Y1;X2;Y2;X3;Y3\n0;10;20;30;22;20,5;40\n"),
        ("a.csv", "frame,y_2,x_2,x_0,y_0,x_1,y_1,remark\n,,,,,,,\n0,40,20.5,10,20,30,22,good\n"),
        ("a.csv", "frame,x0,y0,x1,y1,x2,y2\n0,0.125,0.4,0.375,0.44,0.25625,0.8\n"),
    ],
)
def test_every_format_gives_the_same_pixels(tmp_path, video, name, text):
    (tmp_path / name).write_bytes(text.encode())
    np.testing.assert_allclose(read(video, tmp_path / name), [SHAPES[0], *[[GAP] * 3] * 3], atol=1e-5)


def test_openface_failures_are_missing_and_counted(tmp_path, video, sound):
    file = openface(tmp_path / "a.csv", [(2, 0, 1, SHAPES[1]), (3, 0, 0, SHAPES[2]), (4, 0, 1, SHAPES[3])])
    for path, fps in ((video, 25), (sound, 30)):
        found = extract(Recording(path, landmarks=file), "landmarks")
        np.testing.assert_array_equal(from_pairs(found.values), [[GAP] * 3, SHAPES[1], [GAP] * 3, SHAPES[3]])
        np.testing.assert_allclose(found.times, (np.arange(4) + 0.5) / fps)
        assert found.notes == ("no landmarks in 2 of 4 frames; they are missing observations.",)


def test_openface_on_a_folder_of_pictures_has_no_times(tmp_path, video):
    rows = [f"{n}, 0, 0.000, 0.98, 1, 10, 30, {20 + n}, 20, 22, 40\n" for n in (2, 3, 4)]
    (file := tmp_path / "a.csv").write_text(
        "frame, face_id, timestamp, confidence, success, x_0, x_1, x_2, y_0, y_1, y_2\n" + "".join(rows)
    )
    np.testing.assert_array_equal(read(video, file)[:, 2].real, [np.nan, 22, 23, 24])


def test_openface_on_one_picture_has_a_row_for_each_face(tmp_path):
    (file := tmp_path / "a.csv").write_text(
        "face, confidence, x_0, x_1, y_0, y_1\n0, 1, 5, 6, 5, 6\n1, 1, 5, 50, 5, 60\n"
    )
    found = read_landmarks(file)
    assert (found.faces, found.points.tolist()) == (2, [[[5, 5], [50, 60]]])


def test_the_largest_of_openfaces_faces_is_the_default(tmp_path, video):
    rows = [(frame + 1, face, 1, (1 + face) * SHAPES[frame]) for frame in range(4) for face in (0, 1)]
    file = openface(tmp_path / "a.csv", rows)
    np.testing.assert_array_equal(read(video, file), 2 * SHAPES)
    np.testing.assert_array_equal(read(video, file, "landmarks(face=2)"), SHAPES)
    assert "2 faces" in extract(Recording(video, landmarks=file), "landmarks").notes[0]
    with pytest.raises(DbnavError, match="face=3"):
        read(video, file, "landmarks(face=3)")


@pytest.mark.parametrize("columns", [{}, {"frame": [0, 1, 2, 3]}, {"frame": [1, 2, 3, 4]}])
def test_a_row_for_every_frame_needs_no_setting(video, save_table, columns):
    np.testing.assert_array_equal(read(video, save_table(SHAPES, **columns)), SHAPES)


def test_a_few_numbered_frames_must_say_where_they_count_from(video, save_table):
    file = save_table(SHAPES[:2], frame=[3, 1])
    with pytest.raises(DbnavError, match="from 0 or from 1"):
        read(video, file)
    np.testing.assert_array_equal(read(video, file, "landmarks(first_frame=0)")[[3, 1]], SHAPES[:2])
    np.testing.assert_array_equal(read(video, file, "landmarks(first_frame=1)")[[2, 0]], SHAPES[:2])


def test_a_folder_is_matched_to_pictures_by_name_and_to_a_video_by_number(tmp_path, video, save_video):
    for number in (1, 2, 10):
        folder = save_video(np.zeros((1, 50, 80), np.uint8), f"pictures/take7_{number}.png").parent
    (folder / "take7_2.pts").write_text(PTS)
    (folder / "README.txt").write_text("not points")
    assert np.isfinite(read(folder, folder)[:, 0]).tolist() == [False, True, False]
    assert np.isfinite(read(video, folder, "landmarks(first_frame=0)")[:, 0]).tolist() == [False, False, True, False]
    (folder / "take7_3.pts").write_text(PTS)
    with pytest.raises(DbnavError, match="'take7_3', but no picture"):
        read(folder, folder)


def test_saved_landmarks_are_read_back_on_their_clock(tmp_path, sound):
    times = 0.01 + 0.02 * np.arange(4)
    np.savez(tmp_path / "a.npz", values=to_pairs(SHAPES).reshape(4, 6), times=times, frame_shape=[3, 2])
    found = extract(Recording(sound, landmarks=tmp_path / "a.npz"), "landmarks")
    np.testing.assert_array_equal(from_pairs(found.values), SHAPES)
    np.testing.assert_allclose(found.times, times)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("clip.pts", PTS.replace("31 23\n", ""), "announces '3' points but lists 2"),
        ("clip.pts", PTS[:-3], "lacks one"),
        ("clip.pts", PTS.replace("31 23", "31 x"), r"clip.pts:5: expected a point's x and y"),
        ("clip.txt", "1 2\ninf 4\n", "outside any picture"),
        ("clip.txt", "", "needs 2 to 2000 points"),
        ("a.csv", TABLE.replace("y_1", "why"), "no column y_1"),
        ("a.csv", "a,b\n1,2\n", "no landmark columns"),
        ("a.csv", TABLE + "0,1,2,3,4,5,6\n", "a.csv:3: the row's frame"),
        ("a.csv", TABLE + "99,1,2,3,4,5,6\n", "run to frame 100"),
        ("a.csv", TABLE + "1.5,1,2,3,4,5,6\n", "must be whole"),
        ("a.csv", TABLE.replace("frame", "note"), "1 rows for the 4 frames"),
        ("a.csv", "frame,x0,y0,x1,y1\n0,0,0,0,0\n", "no landmarks in any frame"),
        ("a.csv", "success,X_0,X_1,X_2,Y_0,Y_1,Y_2,Z_0,Z_1,Z_2\n1,1,2,3,4,5,6,7,8,9\n", "-2Dfp"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, video, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(DbnavError, match=message):
        read(video, tmp_path / name)


@given(
    sample=st.sampled_from([("a.pts", PTS), ("a.asf", ASF), ("a.csv", TABLE)]),
    start=st.integers(0, 110),
    length=st.integers(0, 12),
    insert=st.text("0123456789{}#,.-e \nxy_naif", max_size=6),
)
def test_an_edited_file_gives_points_or_a_dbnav_error(tmp_path, sample, start, length, insert):
    name, text = sample
    (tmp_path / name).write_text(text[:start] + insert + text[start + length :])
    with suppress(DbnavError):
        points = read_landmarks(tmp_path / name).points
        assert points.shape[2] == 2
        assert not np.isinf(points).any()
