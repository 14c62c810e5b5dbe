"""The part that the `asm` and `aam` plug-ins share: choosing training frames, and tracking a clip."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.plugin import Clip, Example, Feature, FittedPlugin, Row, setting
from dbnav.features.visual.deformable.search import DeformableModel, LabelledImage
from dbnav.features.visual.deformable.shape import radius
from dbnav.features.visual.geometry import from_pairs
from dbnav.features.visual.landmark_files import MOST_POINTS
from dbnav.features.visual.landmarks import counting_missing, cut_note
from dbnav.features.visual.layouts import fullest_frames, landmark_source, point_count
from dbnav.features.visual.person import Face, Person
from dbnav.media.recording import Recording

PAPER_SHARE = 0.05
SMALLEST_RADIUS = 4  # pixels
THINNEST = 0.01  # a shape's narrow extent over its long one
LARGEST_NUMBER = 1e5  # in a model, whose units are face radii and contrasts


def training_frames(labelled: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the frames in `labelled`, evenly spread."""
    count = min(count, len(labelled))
    return labelled[((np.arange(count) + 0.5) * len(labelled) / max(count, 1)).astype(int)]


@dataclass(frozen=True)
class DeformablePlugin(FittedPlugin):
    """A model that learns from the landmarks of its training recordings, and afterwards needs only the video."""

    reads = ("video",)
    inputs = ("landmarks",)
    share: float | None = setting(None, at_least=1e-6, at_most=1)
    most_frames: int = setting(300, at_least=1, at_most=5000)
    one_person: bool = False

    def needs_inputs(self, recording: Recording) -> bool:
        return not self.learnt

    def is_sound(self) -> bool:
        """The search sizes its pictures by the mean shape, divides by the deviations, and indexes by the corners."""
        if not super().is_sound():
            return False
        mean, corners = self.learnt["shapes.mean"], [each for name, each in self.learnt.items() if "corners" in name]
        return (
            all(np.abs(array).max(initial=0) <= LARGEST_NUMBER for array in self.learnt.values())
            and all(array.size for name, array in self.learnt.items() if not name.endswith(("modes", "deviations")))
            and len(mean) <= MOST_POINTS
            and abs(mean.mean()) + abs(radius(mean) - 1) < 1e-6
            and bool((self.learnt["shapes.deviations"] > 1e-9).all())
            and all(0 <= each.min() <= each.max() < len(mean) for each in corners)
        )

    def labelled_images(self, examples: Iterable[Example]) -> list[LabelledImage]:
        """The training frames of all recordings; past `most_frames`, a seeded uniform sample (a reservoir) of them."""
        kept: dict[int, LabelledImage] = {}
        generator, seen, points = np.random.default_rng(0), 0, None
        for clip, (landmarks,) in examples:
            source, count = landmark_source(clip), point_count(clip, landmarks.values[0])
            if not 3 <= count <= MOST_POINTS:
                raise DbnavError(f"{source}: a shape model needs 3 to {MOST_POINTS:,} points, not {count}.")
            if count != (points := points or count):
                raise DbnavError(f"{source}: {count} points a frame, where earlier recordings have {points}.")
            slots = {}
            for index in self._chosen_frames(clip, landmarks):
                seen += 1
                if (slot := seen - 1 if seen <= self.most_frames else int(generator.integers(seen))) < self.most_frames:
                    slots[index] = slot
            for frame in clip.frames() if slots else ():
                if frame.index in slots:
                    shape = _checked(clip, frame.index, frame.gray, from_pairs(landmarks.values[frame.index]))
                    kept[slots[frame.index]] = LabelledImage.cut_from(frame.gray, shape)
        if not kept:
            raise DbnavError(f"{source}: the landmarks are of frames that the video does not have.")
        return list(kept.values())

    def _chosen_frames(self, clip: Clip, landmarks: Feature) -> np.ndarray:
        labelled = fullest_frames(landmarks.values)
        if not np.isfinite(landmarks.values[labelled[0]]).all():
            raise DbnavError(f"{landmark_source(clip)}: no frame has all of its points, so none can be trained on.")
        share = self.share or (1 if clip.recording.landmarks else PAPER_SHARE)
        return training_frames(labelled, math.ceil(round(share * len(landmarks.values), 6)))

    def track(
        self, clip: Clip, model: DeformableModel, describe: Callable[[np.ndarray, np.ndarray | None], np.ndarray]
    ) -> Feature:
        """Follow one person through a clip. `describe` turns a grey frame and its landmarks, or None, into values."""

        def rows() -> Iterator[Row]:
            shape, person, first_cut_s = None, None, None
            for frame in clip.frames():
                shape = model.follow(frame.gray, shape)
                if person is not None:
                    person.watch(frame.rgb)
                    if shape is not None and not person.claims(Face.around(shape)):
                        shape, first_cut_s = None, first_cut_s or frame.time_s - frame.duration_s / 2
                elif shape is not None and not self.one_person:
                    person = Person(frame.rgb, Face.around(shape))
                yield Row(frame.time_s, describe(frame.gray, shape))
            if first_cut_s is not None:
                clip.note(cut_note(first_cut_s))

        lack = "no face like those in training"
        return Feature.from_rows(counting_missing(rows(), clip.recording.video_path, clip.note, lack))


def _checked(clip: Clip, index: int, image: np.ndarray, shape: np.ndarray) -> np.ndarray:
    source, (height, width), centre = landmark_source(clip), image.shape, shape.mean()
    narrow, long = np.linalg.eigvalsh(np.cov(shape.real, shape.imag))
    if radius(shape) < SMALLEST_RADIUS or narrow < THINNEST**2 * long:
        raise DbnavError(f"{source}: the points of frame {index} (from 0) lie in one spot or on one line.")
    if not (0 <= centre.real < width and 0 <= centre.imag < height and radius(shape) < max(height, width)):
        raise DbnavError(f"{source}: the points of frame {index} (from 0) lie outside the {width}x{height} picture.")
    return shape
