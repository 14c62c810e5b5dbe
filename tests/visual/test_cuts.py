"""Edited footage: a tracker keeps to one person."""

from itertools import islice

import numpy as np
import pytest

from dbnav.features import extract
from dbnav.features.visual.person import Face, Person
from dbnav.media.video import read_video


@pytest.fixture(scope="module")
def shots(corpora):
    """Frames of two interviewees, whose faces fill the same place."""
    pytest.importorskip("ai_edge_litert", reason="the extra `face` is not installed")
    clips = [corpora / "interviews" / name for name in ("ID9/016.mp4", "ID1/014.mp4")]
    return [np.array([frame.rgb for frame in islice(read_video(clip), 40, 100)]) for clip in clips]


def seen(feature):
    return np.flatnonzero(np.isfinite(feature.matrix).all(axis=1)).tolist()


@pytest.mark.parametrize("shift", [0, 160])
def test_a_reverse_shot_is_another_face(shots, save_video, shift):
    first = np.pad(shots[0], ((0, 0), (0, 0), (0, shift), (0, 0)))
    second = np.pad(shots[1], ((0, 0), (0, 0), (shift, 0), (0, 0)))
    clip = save_video(np.concatenate([first[:5], second[:5], first[10:15], second[10:15]]))
    found = extract(clip, "landmarks")
    assert seen(found) == [*range(5), *range(10, 15)] and found.info["faces"] == 2
    assert any("cuts away from the followed face at 0.20 s" in note for note in found.notes)
    assert seen(extract(clip, "landmarks(face=2)")) == [*range(5, 10), *range(15, 20)]
    assert seen(extract(clip, "landmarks(one_person=true)")) == [*range(20)]


def test_a_jump_cut_is_followed(shots, save_video):
    found = extract(save_video(np.concatenate([shots[0][:5], shots[0][-5:]])), "landmarks")
    assert seen(found) == [*range(10)] and not found.notes


def test_a_shape_model_that_knows_both_people_keeps_to_the_first(shots, save_video):
    clip = save_video(np.concatenate([shots[0][:4], shots[1][:4]]))
    assert seen(extract(clip, "landmarks(one_person=true) | asm(share=1, one_person=true)")) == [*range(8)]
    assert seen(extract(clip, "landmarks(one_person=true) | asm(share=1)")) == [*range(4)]


def test_new_light_is_no_cut_but_a_new_picture_is():
    rng, face = np.random.default_rng(0), Face(48 + 48j, 64)
    first, second = (np.kron(rng.integers(0, 250, (6, 6, 3)), np.ones((16, 16, 1))).astype(np.uint8) for _ in range(2))
    person = Person(first, face)
    for image, is_theirs in [(first // 2, True)] * 12 + [(second, False)] * 2 + [(first, True)]:
        person.watch(image)
        assert person.claims(face) == is_theirs
