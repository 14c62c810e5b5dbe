"""Choosing, of several faces, the one that speaks."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.front_end import shared_feature
from dbnav.features.joint.lags import LagCurve, lag_curve, pooled
from dbnav.features.joint.learnt_map import Signal, SynchronyMap, load_map
from dbnav.features.joint.measures import Changes, face_changes, face_measures, sound_changes
from dbnav.features.plugin import Clip, Feature, Plugin, lacks_sound
from dbnav.features.visual.landmarks import NoSuchFace
from dbnav.media.recording import Recording

MOST_FACES = 12


@dataclass(frozen=True, eq=False)
class Candidate:
    """One face compared with the sound. `number` is what `landmarks(face=...)` calls it.

    `threshold` is the evidence that an offset would need if it were the only face.
    """

    number: int
    landmarks: Feature
    face: Signal
    sound: Signal
    curve: LagCurve
    threshold: float
    has_pictures: bool

    @classmethod
    def of(cls, landmarks: Feature, seen: Changes, heard: Changes, learnt: SynchronyMap) -> "Candidate":
        face, sound = learnt.signals(seen, heard)
        number = landmarks.info.get("face", 1)
        return cls(
            number, landmarks, face, sound, lag_curve(face, sound), learnt.threshold_for(seen), seen.has_pictures
        )


@dataclass(frozen=True, eq=False)
class Candidates:
    """The faces of a clip, each compared with its sound."""

    faces: list[Candidate]

    @classmethod
    def of(cls, clip: Clip, faces: list[Feature], learnt: SynchronyMap) -> "Candidates":
        """Compare each face's landmarks with the sound."""
        heard, compared = sound_changes(clip), []
        for landmarks in faces:
            compared.append(Candidate.of(landmarks, face_changes(face_measures(clip, landmarks)), heard, learnt))
        return cls(compared)

    @property
    def threshold(self) -> float:
        """The evidence that an offset needs. Each further face is another chance for wrong sound."""
        alone = max(each.threshold for each in self.faces)
        return float(np.sqrt(alone**2 + 2 * np.log(len(self.faces))))

    @cached_property
    def curve(self) -> LagCurve:
        """The most convincing curve: one face's, or that of all the faces as they take turns."""
        curves = [each.curve for each in self.faces]
        return max([*curves, pooled(curves)], key=lambda curve: curve.strength)

    @property
    def best(self) -> Candidate:
        """The face that agrees most with the sound at the best lag."""
        return max(self.faces, key=lambda each: each.curve.z[self.curve.best])

    @property
    def is_reliable(self) -> bool:
        """Whether the agreement at the best lag is more than chance would give."""
        return self.curve.strength >= self.threshold


@dataclass(frozen=True)
class SpeakingFace(Plugin):
    """The landmarks of the face that goes best with the sound, over the whole clip.

    map: a file from `dbnav learn-sync`, in place of the synchrony map that comes with dbnav.
    """

    inputs = ("landmarks",)
    reads = ("audio", "video")
    map: Path | None = None

    def lacks(self, recording: Recording) -> str | None:
        return lacks_sound(recording)  # it reads the pictures only if there are any

    def noise_domain(self, recording: Recording) -> None:
        return None

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        faces = all_faces(clip, inputs[0])
        if len(faces) == 1:
            return inputs[0]
        without_noise = replace(clip, audio=partial(clip.audio, clean=True))
        candidates = Candidates.of(without_noise, faces, load_map(self.map))
        if not candidates.is_reliable:
            raise DbnavError(
                f"{clip.recording.video_path}: none of the {len(faces)} faces can be told to be the speaker; choose "
                "one with landmarks(face=1), landmarks(face=2) and so on."
            )
        chosen = candidates.best
        return replace(chosen.landmarks, notes=(f"face {chosen.number} speaks, and is followed.",))


def all_faces(clip: Clip, given: Feature) -> list[Feature]:
    """`given`, and if it is the output of `landmarks`, the landmarks of every other face that was seen."""
    count, faces = given.info.get("faces", 1), [given]
    if count > MOST_FACES:
        clip.note(f"only the first {MOST_FACES} of {count} faces were compared with the sound.")
    for number in range(1, min(count, MOST_FACES) + 1):
        if number != given.info.get("face", 1):
            with suppress(NoSuchFace):  # it was only glimpsed
                faces.append(shared_feature(clip.recording, f"landmarks(face={number})"))
    # In a landmark file with no video, a face's rows end when it leaves.
    times = max((each.times for each in faces), key=len)
    return [_padded(each, times) for each in faces]


def _padded(landmarks: Feature, times: np.ndarray) -> Feature:
    """The landmarks on a clock that may go on for longer."""
    values = landmarks.values
    if missing := len(times) - len(values):
        values = np.pad(values, ((0, missing), (0, 0), (0, 0)), constant_values=np.nan)
    return replace(landmarks, values=values, times=times)
