"""How closely the face and the voice go together, frame by frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from dbnav.errors import DbnavError
from dbnav.features.clock import align, period_s
from dbnav.features.joint import cues, face
from dbnav.features.joint.information import window_frames
from dbnav.features.joint.voice import Sound, Voice, describe_sound, landmark_synchrony
from dbnav.features.plugin import Clip, Feature, Plugin, setting
from dbnav.features.visual.motion import Kind, Motion

KINDS: tuple[Kind, ...] = ("nonrigid", "rigid", "combined")
WINDOW_MS = 840.0


@dataclass(frozen=True)
class Synchrony(Plugin):
    """Mutual information between the voice and the landmarks' motion, in bits, for each video frame.

    by:        region:   the mean over the brows, eyes, nose, cheeks, lips and jaw.
               motion:   the face's mean for non-rigid, rigid and combined motion.
               landmark: each landmark's value.
               cue:      not information, but the correlation of two cues, opening and teeth, with the sound.
    sound:     the change in pitch, as in the paper, or in loudness.
    motion:    the kind of motion, for region and landmark.
    offset_ms: how late the audio is known to be.
    """

    reads = ("audio",)
    inputs = ("landmarks",)
    by: Literal["region", "motion", "landmark", "cue"] = "region"
    sound: Sound = "pitch"
    motion: Kind = "combined"
    window_ms: float = setting(WINDOW_MS, at_least=40, at_most=10_000)
    offset_ms: float = setting(0.0, at_least=-5000, at_most=5000)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        landmarks = inputs[0]
        if np.ptp(clip.audio().samples) < cues.SILENCE:
            clip.note("the audio is silent, so its synchrony is 0.")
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
