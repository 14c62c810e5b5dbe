import shutil
from dataclasses import replace

import numpy as np
import pytest

from dbnav.errors import DbnavError
from dbnav.features import Recording
from dbnav.speakers.folds import assign_folds


def test_repetitions_fall_into_different_folds(small_corpus):
    np.testing.assert_array_equal(assign_folds(small_corpus.utterances), [0, 1, 2, 3] * 4)
    np.testing.assert_array_equal(assign_folds(small_corpus.utterances, 2), [0, 1] * 8)


def test_a_session_is_never_split(small_corpus):
    days = ["mon", "mon", "tue", "tue"] * 4
    utterances = [replace(each, session=day) for each, day in zip(small_corpus.utterances, days, strict=True)]
    np.testing.assert_array_equal(assign_folds(utterances), [0, 0, 1, 1] * 4)
    with pytest.raises(DbnavError, match="2 to 2 folds, not 3"):
        assign_folds(utterances, 3)


@pytest.mark.parametrize("kind", ["same row", "copy", "other header", "same video"])
def test_duplicates_stay_together(small_corpus, tmp_path, kind):
    first, second, *rest = small_corpus.utterances
    copy = tmp_path / "copy.wav"
    shutil.copy(first.recording.path, copy)
    if kind == "other header":
        sound = copy.read_bytes()
        size = (len(sound) + 4).to_bytes(4, "little")
        copy.write_bytes(sound[:4] + size + sound[8:36] + b"JUNK\x04\0\0\0four" + sound[36:])
    recordings = {"same row": first.recording, "same video": replace(second.recording, video=first.recording.video)}
    folds = assign_folds([first, replace(second, recording=recordings.get(kind, Recording(copy))), *rest], 2)
    assert folds[0] == folds[1] != folds[2]


def test_a_folder_of_renamed_images_is_a_duplicate(small_corpus, tmp_path):
    utterances = list(small_corpus.utterances)
    for number in 0, 1:
        (folder := tmp_path / f"take{number}").mkdir()
        for frame in 1, 2:
            (folder / f"take{number}_{frame}.png").write_text(f"picture {frame}")
        utterances[number] = replace(utterances[number], recording=replace(utterances[number].recording, video=folder))
    folds = assign_folds(utterances, 2)
    assert folds[0] == folds[1] != folds[2]


def test_a_speaker_with_one_recording_is_named(small_corpus):
    with pytest.raises(DbnavError, match=r"these have one: sim01$"):
        assign_folds(small_corpus.utterances[3:])
