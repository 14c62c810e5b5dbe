"""How closely the face and the voice go together, frame by frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import ndimage

from dbnav.errors import DbnavError
from dbnav.features.clock import align, nearest_frames, period_s
from dbnav.features.joint import cues, face
from dbnav.features.joint.following import LEAST_EVIDENCE, follow, piece_times
from dbnav.features.joint.information import window_frames
from dbnav.features.joint.learnt_map import load_map
from dbnav.features.joint.own_sound import own_sound_odds
from dbnav.features.joint.speaking_face import Candidates, all_faces
from dbnav.features.joint.voice import Sound, Voice, describe_sound, landmark_synchrony
from dbnav.features.plugin import Clip, Feature, Plugin, lacks_sound, setting
from dbnav.features.visual.motion import Kind, Motion
from dbnav.media.recording import Recording

KINDS: tuple[Kind, ...] = ("nonrigid", "rigid", "combined")
WINDOW_MS = 840.0
LEARNT_SHIFT_S = 0.04


@dataclass(frozen=True)
class Synchrony(Plugin):
    """How closely the face goes with the voice. By default, their mutual information in bits, for each video frame.

    by:        region:   the mean over the brows, eyes, nose, cheeks, lips and jaw.
               motion:   the face's mean for non-rigid, rigid and combined motion.
               landmark: each landmark's value.
               cue:      not information, but the correlation of two written cues, opening and teeth, with the sound.
               learnt:   every 40 ms, the correlation under the learnt map at the clip's own offset, and how far there
                         are both a face and a voice. Where there are not, the correlation is missing.
               odds:     as learnt, but for the correlation it has the log odds that the sound is a face's own, given
                         the whole clip.
    sound:     the change in pitch, as in the paper, or in loudness.
    motion:    the kind of motion, for region and landmark.
    offset_ms: how late the audio is known to be. learnt and odds use it only where they find no offset.
    any_face:  for learnt and odds: use whichever of the video's faces fits the sound.
    map:       for learnt and odds: a file from `dbnav learn-sync`, in place of the map that comes with dbnav.
    """

    inputs = ("landmarks",)
    by: Literal["region", "motion", "landmark", "cue", "learnt", "odds"] = "region"
    sound: Sound = "pitch"
    motion: Kind = "combined"
    window_ms: float = setting(WINDOW_MS, at_least=40, at_most=10_000)
    offset_ms: float = setting(0.0, at_least=-5000, at_most=5000)
    any_face: bool = False
    map: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._uses_map and (self.any_face or self.map):
            raise DbnavError("'any_face' and 'map' go only with by=learnt or by=odds.")

    @property
    def _uses_map(self) -> bool:
        return self.by in ("learnt", "odds")

    def streams(self) -> tuple[str, ...]:
        return ("audio", "video") if self._uses_map else ("audio",)

    def lacks(self, recording: Recording) -> str | None:
        return lacks_sound(recording)  # it reads the pictures only if there are any

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        landmarks = inputs[0]
        if np.ptp(clip.audio().samples) < cues.SILENCE:
            clip.note("the audio is silent, so its synchrony is 0.")
        if self._uses_map:
            faces = all_faces(clip, landmarks) if self.any_face else [landmarks]
            scores = learnt_scores if self.by == "learnt" else odds_scores
            return scores(Candidates.of(clip, faces, load_map(self.map)), self.offset_ms)
        if self.by == "cue":
            return Feature(self._correlation(clip, landmarks), landmarks.times)
        window = checked_window(clip, landmarks, self.window_ms)
        described = describe_sound(clip, self.sound)
        check_spans(clip, described, landmarks)
        voice = Voice.at(landmarks.times + self.offset_ms / 1000, described, self.sound)

        def bits(kind: Kind) -> np.ndarray:
            return landmark_synchrony([voice], Motion(kind, signed=True).compute(clip, landmarks).values, window)[:, 0]

        if self.by == "landmark":
            values = bits(self.motion)
        elif self.by == "region":
            members = face.regions(clip, landmarks.values)[:, None] == np.arange(len(face.REGIONS))
            values = face.mean_of_present(bits(self.motion), members)
        else:
            values = np.hstack([face.mean_of_present(each, np.ones((each.shape[1], 1))) for each in map(bits, KINDS)])
        return Feature(values, landmarks.times)

    def _correlation(self, clip: Clip, landmarks: Feature) -> np.ndarray:
        """(frames, cues) from -1 to 1, and missing without a face."""
        check_spans(clip, heard := cues.sound_cues(clip), landmarks)
        mouth = cues.mouth_cues(clip, landmarks)
        seen, sound = mouth.values, cues.resample(heard, mouth.times + self.offset_ms / 1000)
        length = round(self.window_ms / 1000 / cues.STEP_S) | 1
        products = np.array([seen * sound, seen**2 + sound**2]).sum(axis=2) / cues.SHARES.sum(axis=0)
        shared, total = ndimage.uniform_filter1d(products, length, axis=1)
        # The floor keeps a pause, where both are faint, near 0.
        values = [np.interp(landmarks.times, mouth.times, each) for each in (2 * shared / (total + cues.GAIN_FLOOR)).T]
        present = np.isfinite(face.mouth_distances(clip, landmarks.values)).all(axis=1)
        return np.where(present, values, np.nan).T


def learnt_scores(candidates: Candidates, usual_offset_ms: float = 0) -> Feature:
    """The output of `by=learnt`."""
    pairs = [(each.face, each.sound) for each in candidates.faces]
    followed = follow(pairs, _offset_s(candidates, usual_offset_ms))
    return _at_fixed_rate(candidates, followed.agreement, followed.evidence)


def odds_scores(candidates: Candidates, usual_offset_ms: float = 0) -> Feature:
    """The output of `by=odds`."""
    return _at_fixed_rate(candidates, *own_sound_odds(candidates.faces, _offset_s(candidates, usual_offset_ms)))


def _offset_s(candidates: Candidates, usual_offset_ms: float) -> float:
    return candidates.curve.best_lag_s if candidates.is_reliable else usual_offset_ms / 1000


def _at_fixed_rate(candidates: Candidates, scores: np.ndarray, evidence: np.ndarray) -> Feature:
    """The pieces' scores and evidence every `LEARNT_SHIFT_S`, so that a model's durations suit any video."""
    first_s, last_s = candidates.best.landmarks.times[[0, -1]]
    times = np.arange(first_s, last_s + LEARNT_SHIFT_S / 2, LEARNT_SHIFT_S)
    values = np.column_stack([np.where(evidence > LEAST_EVIDENCE, scores, np.nan), evidence])
    return Feature(values[nearest_frames(piece_times(candidates.best.face), times)], times)


def checked_window(clip: Clip, landmarks: Feature, window_ms: float) -> int:
    """The window's length in video frames. A clip must be longer than that."""
    count = len(landmarks.times)
    if count < 2 or count <= (window := window_frames(window_ms, period_s(landmarks.times))):
        raise DbnavError(
            f"{clip.recording.video_path}: the video is too short: its {count} frames do not outlast a synchrony "
            f"window of {window_ms:g} ms."
        )
    return window


def check_spans(clip: Clip, audio: Feature, video: Feature) -> None:
    """Refuse audio and video whose starts or ends are far apart."""
    align(Feature(audio.times, audio.times), video, ("the audio", "the video"), clip.recording.path)
