"""Everything that `dbnav sync` finds out about one clip."""

from dataclasses import dataclass

import numpy as np

from dbnav.analysis.synchrony.offset import SEARCH_MS, Offset, find_offset
from dbnav.analysis.synchrony.trials import STAGES, Trial, run_trials
from dbnav.errors import DbnavError
from dbnav.features.clock import period_s
from dbnav.features.extraction import Extraction
from dbnav.features.feature import Feature
from dbnav.features.front_end import shared_feature
from dbnav.features.joint import cues, face
from dbnav.features.joint.synchrony import KINDS, WINDOW_MS, Synchrony, check_spans, checked_window
from dbnav.features.joint.voice import Sound, Voice, describe_sound
from dbnav.features.pipeline import parse
from dbnav.features.plugin import Clip
from dbnav.features.visual.motion import Motion
from dbnav.media.recording import Recording
from dbnav.media.spool import blocks

SHORTEST_S = 1.0
NARROWEST_SEARCH_MS, WIDEST_SEARCH_MS = 50, 5000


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
    tracker: str = "landmarks",
    window_ms: float = WINDOW_MS,
    search_ms: float = SEARCH_MS,
    seed: int = 0,
) -> Study:
    """The offset, the paper's trials, and each landmark's synchrony.

    The control's trials take the audio of `control`, or else the clip's own audio backwards. `tracker` is a pipeline.
    """
    Synchrony(sound=sound, window_ms=window_ms)  # the plug-in checks the settings that it shares
    clip, points = _open(recording, tracker, search_ms)
    times, period = points.times, period_s(points.times)
    if (duration_s := times[-1] - times[0] + period) < SHORTEST_S - 1e-6:
        raise DbnavError(
            f"{recording.video_path}: the clip is too short: it lasts {duration_s:.2f} s, and synchrony needs "
            f"{SHORTEST_S:g} s."
        )
    window = checked_window(clip, points, window_ms)
    offset = _offset(clip, points, search_ms, seed)
    voice = Voice.at(times, describe_sound(clip, sound), sound)
    if control is None:
        wrong, about = voice.take(np.arange(len(times))[::-1]), "the clip's own audio, backwards"
    else:
        other = describe_sound(_listen(control), sound)
        repeated = other.times[0] + (times - other.times[0]) % (np.ptp(other.times) + cues.STEP_S)
        wrong, about = Voice.at(repeated, other, sound), f"the audio of {control.path}"
    synchrony: dict[str, np.ndarray] = {}
    trials, notes = [], list(points.notes)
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


def measure_offset(recording: Recording, search_ms: float = SEARCH_MS, seed: int = 0) -> Offset:
    """The offset alone."""
    return _offset(*_open(recording, "landmarks", search_ms), search_ms, seed)


def _offset(clip: Clip, points: Feature, search_ms: float, seed: int) -> Offset:
    heard = cues.sound_cues(clip)
    check_spans(clip, heard, points)
    return find_offset(cues.mouth_cues(clip, points), heard, search_ms, seed)


def _listen(recording: Recording) -> Clip:
    """The recording as an audio plug-in sees it."""
    step = parse("energy")
    if reason := step.lacks(recording):
        raise DbnavError(reason)
    return Extraction(recording).clip(step, [])


def _open(recording: Recording, tracker: str, search_ms: float) -> tuple[Clip, Feature]:
    if not NARROWEST_SEARCH_MS <= search_ms <= WIDEST_SEARCH_MS:
        raise DbnavError(f"'search_ms' must be from {NARROWEST_SEARCH_MS} to {WIDEST_SEARCH_MS}, not {search_ms}.")
    return _listen(recording), shared_feature(recording, tracker)
