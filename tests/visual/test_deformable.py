import io
import json

import numpy as np
import pytest
from sklearn.decomposition import PCA

from dbnav.errors import DbnavError
from dbnav.features import FrontEnd, Recording, extract
from dbnav.features.memo import MEMO
from dbnav.features.visual.deformable.profiles import Profiles
from dbnav.features.visual.deformable.search import DeformableModel, LabelledImage
from dbnav.features.visual.deformable.shape import ShapeModel
from dbnav.features.visual.deformable.textures import Textures
from dbnav.features.visual.geometry import as_coordinates, from_pairs

LABELLED = [0, 8, 11, 19, 30]


@pytest.fixture
def labelled(cartoon, save_video, save_table):
    """A clip with five labelled frames, and all of its true landmarks."""
    images, shapes = cartoon.talk(36)
    return Recording(save_video(images), landmarks=save_table(shapes[LABELLED], frame=LABELLED)), shapes


def trained(kind, cartoon):
    images, shapes = cartoon.talk(36)
    return DeformableModel.train(kind, [LabelledImage.cut_from(images[i], shapes[i]) for i in LABELLED])


def test_without_its_search_the_aam_describes_the_face_at_the_given_landmarks(cartoon, save_video, save_table):
    images, shapes = cartoon.talk(36)
    shapes[20] = complex(np.nan, np.nan)
    recording = Recording(save_video(images), landmarks=save_table(shapes, frame=range(36)))
    given, searched = (extract(recording, f"aam(components=1, search={each})").values[:, 0] for each in (False, True))
    assert np.flatnonzero(np.isnan(given)).tolist() == [20]
    assert np.corrcoef(np.delete(given, 20), np.delete(searched, 20))[0, 1] > 0.98


def test_shape_modes_are_the_principal_components_whatever_the_poses():
    rng = np.random.default_rng(0)
    circle = np.exp(2j * np.pi * np.arange(12) / 12)
    # Higher harmonics of a circle hold no translation, scale or rotation, so these shapes are already aligned.
    shapes = circle + rng.normal(size=(50, 2)) * [0.02, 0.01] @ [circle**3, 1j * circle**4]
    posed = shapes * rng.uniform(20, 90, (50, 1)) * np.exp(1j * rng.uniform(-1, 1, (50, 1))) + rng.uniform(
        0, 99, (50, 1)
    )
    model, oracle = ShapeModel.train(posed, bend=0), PCA(2).fit(as_coordinates(shapes))
    np.testing.assert_allclose(model.deviations**2, oracle.explained_variance_, rtol=5e-3)
    found, expected = np.array([model.parameters(shape) for shape in posed]), oracle.transform(as_coordinates(shapes))
    np.testing.assert_allclose(np.abs(found), np.abs(expected), atol=5e-4)


@pytest.mark.parametrize("kind", [Profiles, Textures])
def test_a_face_is_found_at_another_place_size_and_brightness(cartoon, kind):
    image, true = cartoon.draw(0.7, 24 * np.exp(0.1j), 115 + 45j)
    assert np.abs(trained(kind, cartoon).find(image // 2 + 20) - true).mean() < 0.4


@pytest.mark.parametrize("kind", [Profiles, Textures])
def test_the_shape_stays_within_three_deviations(cartoon, kind):
    images, shapes = zip(*map(cartoon.draw, (0.45, 0.5, 0.55)), strict=True)
    model = DeformableModel.train(kind, list(map(LabelledImage.cut_from, images, shapes)))
    stiff = DeformableModel(ShapeModel.train(np.array(shapes), bend=0), model.templates, model.levels)
    found = stiff.refine(cartoon.draw(0.9)[0], shapes[1])
    assert 2 < np.abs(stiff.shapes.parameters(found) / stiff.shapes.deviations).max() < 3.05


def test_a_person_with_few_training_frames_still_counts_as_a_face(cartoon):
    image, shape = cartoon.draw()
    bearded = image.copy()
    bearded[68:] = 255 - bearded[68:]
    usual = [LabelledImage.cut_from(image, shape)] * 20
    assert DeformableModel.train(Profiles, usual).likeness(bearded, shape) < 0.65
    assert (
        DeformableModel.train(Profiles, [*usual, LabelledImage.cut_from(bearded, shape)]).likeness(bearded, shape)
        > 0.95
    )


@pytest.mark.parametrize("pipeline", ["asm", "aam(output=landmarks)"])
def test_five_labelled_frames_track_the_rest(labelled, pipeline):
    recording, true = labelled
    errors = np.abs(from_pairs(extract(recording, pipeline).values) - true)
    assert errors.mean() < 0.25
    assert errors.max() < 1.2


def test_a_restored_model_tracks_a_new_clip_without_labels(cartoon, labelled, save_video):
    streams = {"lips": [f"asm | lips({cartoon.names})"], "appearance": ["aam(components=2)"]}
    fitted = FrontEnd.choose(streams, [labelled[0]]).fit([labelled[0]])
    images, _ = cartoon.talk(14, phase=50.5)
    images[5], images[6] = 0, np.random.default_rng(0).integers(0, 255, images[6].shape)
    new = Recording(save_video(images, "new.mkv"))
    frames = fitted.frames(new)

    seen = np.isfinite(frames.values["lips"][:, 0])
    assert np.flatnonzero(~seen).tolist() == [5, 6]
    assert "in 2 of 14 frames" in frames.notes[0]
    opening = 0.5 + 0.5 * np.sin(np.arange(14) + 50.5)[seen]
    np.testing.assert_allclose(frames.values["lips"][seen, 1:].sum(axis=1), (0.16 + 0.28 * opening) / 1.2, atol=0.02)
    assert abs(np.corrcoef(frames.values["appearance"][seen, 0], opening)[0, 1]) > 0.98

    settings, arrays = fitted.state()
    np.savez(file := io.BytesIO(), **arrays)
    file.seek(0)
    MEMO.clear()
    restored = FrontEnd.restore(json.loads(json.dumps(settings)), dict(np.load(file, allow_pickle=False)))
    for node, values in restored.frames(new).values.items():
        np.testing.assert_array_equal(values, frames.values[node])


@pytest.mark.parametrize(("settings", "count"), [("", 5), (", share=0.1", 4), (", most_frames=3", 3)])
def test_settings_choose_how_many_frames_train(labelled, settings, count):
    with pytest.raises(DbnavError, match=f"{count} training frames span only {count - 1} components, not 9"):
        extract(labelled[0], f"aam(components=9{settings})")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda shapes: shapes.real + 60j, "on one line"),
        (lambda shapes: shapes + 500, "outside the 160x120 picture"),
        (lambda shapes: shapes * np.r_[np.nan, np.ones(23)], "no frame has all of its points"),
    ],
)
def test_useless_labels_are_refused(cartoon, save_video, save_table, spoil, message):
    images, shapes = cartoon.talk(2)
    with pytest.raises(DbnavError, match=message):
        extract(Recording(save_video(images), landmarks=save_table(spoil(shapes))), "asm")


@pytest.mark.parametrize("points", [[2, 4, 10], list(range(24))])
@pytest.mark.parametrize("pipeline", ["asm", "aam(output=landmarks)"])
def test_one_labelled_frame_of_any_number_of_points_is_enough(cartoon, save_video, save_table, pipeline, points):
    images, shapes = zip(*(cartoon.draw(shift=80 + 60j + step) for step in range(4)), strict=True)
    true = np.array(shapes)[:, points]
    recording = Recording(save_video(images), landmarks=save_table(true[:1], frame=[0]))
    assert np.abs(from_pairs(extract(recording, pipeline).values) - true).mean() < 0.5
