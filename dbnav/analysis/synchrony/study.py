"""Everything that `dbnav sync` finds out about one clip."""

import os
from dataclasses import dataclass, replace

import numpy as np

from dbnav.analysis.synchrony.offset import Offset, find_offset
from dbnav.analysis.synchrony.trials import STAGES, Trial, run_trials
from dbnav.errors import DbnavError
from dbnav.features.clock import period_s
from dbnav.features.extraction import Extraction
from dbnav.features.feature import Feature
from dbnav.features.front_end import shared_feature
from dbnav.features.joint import cues, face
from dbnav.features.joint.learnt_map import load_map
from dbnav.features.joint.speaking_face import Candidates, all_faces
from dbnav.features.joint.synchrony import KINDS, WINDOW_MS, Synchrony, checked_window
from dbnav.features.joint.voice import Sound, Voice, describe_sound
from dbnav.features.pipeline import parse
from dbnav.features.plugin import Clip
from dbnav.features.visual.motion import Motion
from dbnav.media.recording import LARGEST_OFFSET_MS, Recording
from dbnav.media.spool import blocks

SHORTEST_S = 1.0
NARROWEST_SEARCH_MS = 50


@dataclass(frozen=True, eq=False)
class Study:
    """`synchrony` maps a motion to (stages, frames, points) in bits, NaN without a face; the stages are raw, filtered.

    regions: (points,) each landmark's region.
    control: what the control's audio is, in words.
    """

    recording: Recording
    offset: Offset
    trials: list[Trial]
    synchrony: dict[str, np.ndarray]
    landmarks: Feature
    regions: np.ndarray
    control: str
    notes: tuple[str, ...]

    def by_region(self) -> dict[str, dict[str, dict[str, float]]]:
        """Stage -> region -> motion -> the mean synchrony. A region that was never seen is left out."""
        found: dict[str, dict[str, dict[str, float]]] = {stage: {} for stage in STAGES}
        for motion, stages in self.synchrony.items():
            by_point = blocks(stages.transpose(2, 0, 1))
            sums = np.hstack([[np.nansum(some, axis=2, dtype=float), (some >= 0).sum(axis=2)] for some in by_point])
            for region in face.REGIONS:
                for stage, total, count in zip(STAGES, *sums[:, self.regions == region].sum(axis=1), strict=True):
                    if count:
                        found[stage].setdefault(region, {})[motion] = float(total / count)
        return found


def study_clip(
    recording: Recording,
    control: Recording | None = None,
    *,
    sound: Sound = "pitch",
    window_ms: float = WINDOW_MS,
    tracker: str = "landmarks",
    search_ms: float | None = None,
    map: str | os.PathLike[str] | None = None,
) -> Study:
    """The offset, and for the face that speaks the paper's trials and each landmark's synchrony.

    The control's trials take the audio of `control`, or else the clip's own audio backwards. The last three settings
    are those of `measure_offset`.
    """
    Synchrony(sound=sound, window_ms=window_ms)  # the plug-in checks the settings that it shares
    clip = open_clip(recording)
    offset, points = _offset_and_speaker(clip, search_ms, tracker, map)
    times, period = points.times, period_s(points.times)
    window = checked_window(clip, points, window_ms)
    voice = Voice.at(times, describe_sound(clip, sound), sound)
    if control is None:
        wrong, about = voice.take(np.arange(len(times))[::-1]), "the clip's own audio, backwards"
    else:
        other = describe_sound(open_clip(control), sound)
        repeated = other.times[0] + (times - other.times[0]) % (np.ptp(other.times) + cues.STEP_S)
        wrong, about = Voice.at(repeated, other, sound), f"the audio of {control.path}"
    synchrony: dict[str, np.ndarray] = {}
    trials, notes = [], list(offset.notes)
    for kind in KINDS:
        motion = Motion(kind, signed=True).compute(clip, points).values
        found, synchrony[kind] = run_trials(voice, motion, window, period, ("true", kind))
        trials += found + run_trials(wrong, motion, window, period, ("control", kind))[0]
    if not any((some > 0).any() for stages in synchrony.values() for some in blocks(stages.transpose(2, 0, 1))):
        steady = np.ptp(voice.values) < 1e-9
        cause = f"the audio is silent or its {sound} constant" if steady else "the face is still, or rarely seen"
        trials, notes = [], [*notes, f"there is no synchrony to compare: {cause}."]
    regions = np.array(face.REGIONS)[face.regions(clip, points.values)]
    return Study(recording, offset, trials, synchrony, points, regions, about, tuple(notes))


def measure_offset(
    recording: Recording,
    search_ms: float | None = None,
    *,
    tracker: str = "landmarks",
    map: str | os.PathLike[str] | None = None,
) -> Offset:
    """The offset alone, and which face speaks when.

    search_ms: the largest offset to accept. By default, any at which the sound and the video overlap.
    tracker:   the pipeline that gives landmarks. Only the default one tries every face.
    map:       a file from `dbnav learn-sync`, in place of the synchrony map that comes with dbnav.
    """
    return _offset_and_speaker(open_clip(recording), search_ms, tracker, map)[0]


def open_clip(recording: Recording) -> Clip:
    """The recording as the `synchrony` plug-in sees it."""
    step = parse("synchrony(by=learnt)")
    if reason := step.plugin.lacks(recording):
        raise DbnavError(reason)
    return Extraction(recording).clip(step, [])


def _offset_and_speaker(
    clip: Clip, search_ms: float | None, tracker: str, map: str | os.PathLike[str] | None
) -> tuple[Offset, Feature]:
    """The offset, and the landmarks of its face, or of the first face if there is no offset."""
    if search_ms is not None and not NARROWEST_SEARCH_MS <= search_ms <= LARGEST_OFFSET_MS:
        raise DbnavError(f"'search_ms' must be from {NARROWEST_SEARCH_MS} to {LARGEST_OFFSET_MS:,}, not {search_ms}.")
    learnt, first = load_map(map), shared_feature(clip.recording, tracker)
    if (duration_s := np.ptp(first.times) + period_s(first.times)) < SHORTEST_S - 1e-6:
        raise DbnavError(
            f"{clip.recording.video_path}: the clip is too short: it lasts {duration_s:.2f} s, and synchrony needs "
            f"{SHORTEST_S:g} s."
        )
    notes: list[str] = []
    faces = all_faces(replace(clip, note=notes.append), first) if tracker.strip() == "landmarks" else [first]
    candidates = Candidates.of(clip, faces, learnt)
    offset = find_offset(candidates, search_ms)
    speaker = candidates.best.landmarks if offset.face else first
    return replace(offset, notes=(*notes, *speaker.notes)), speaker
