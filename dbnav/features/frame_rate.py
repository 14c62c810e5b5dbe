"""Video without times is taken to have the default frame rate, unless the length of its sound speaks against that."""

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.clock import period_s
from dbnav.features.feature import Feature
from dbnav.media.arrays import read_array
from dbnav.media.audio import recent_audio
from dbnav.media.htk import read_htk
from dbnav.media.probe import probe
from dbnav.media.recording import DEFAULT_FPS, Recording

ASSUMED = f"so {DEFAULT_FPS:g} frames a second is assumed."
"""The end of the note that a feature gets where the rate is assumed. Whatever is made from it inherits the note."""

USUAL_RATES = (5, 7.5, 10, 12, 12.5, 15, 20, 23.976, 24, 29.97, 30, 48, 50, 59.94, 60, 90, 100, 120, 240)
SPARE_S = 0.1  # encoders pad a sound track by up to this much


def check_assumed_rate(recording: Recording, video: Feature) -> None:
    """Refuse a video feature whose rate was assumed, if another usual rate fits the sound's length twice as well."""
    if not any(note.endswith(ASSUMED) for note in video.notes) or (sound_s := _sound_s(recording)) is None:
        return
    frames = round(_end_s(video.times) * DEFAULT_FPS)

    def mismatch_s(fps: float) -> float:
        return min(abs(frames / fps + late_s - sound_s) for late_s in (0, (recording.offset_ms or 0) / 1000))

    best = min(USUAL_RATES, key=mismatch_s)
    if recording.offset_ms is not None and mismatch_s(best) > SPARE_S:
        return  # with a stated offset the lengths may differ, so only a rate that fits closely speaks against 25
    if mismatch_s(DEFAULT_FPS) > max(SPARE_S, 2 * mismatch_s(best)):
        raise DbnavError(
            f"{recording.video or recording.landmarks}: the frame rate is not stated. At the default of "
            f"{DEFAULT_FPS:g} a second the {frames} frames would last {frames / DEFAULT_FPS:.2f} s, but "
            f"{recording.path} lasts {sound_s:.2f} s, which suggests {best:g}. State the true rate with --fps, in a "
            "manifest's column `fps`, or as Recording(fps=...)."
        )


def _sound_s(recording: Recording) -> float | None:
    """The length of the recording's sound, or of the ready features that stand for it. None if it is not known."""
    contents = probe(recording.path)
    if contents.rate_hz:
        return recent_audio(recording.path).duration_s
    if contents.kind == "htk":
        file = read_htk(recording.path)
        return len(file.values) * file.period_s
    if contents.kind == "array" and recording.video and (times := read_array(recording.path)[1]) is not None:
        return _end_s(times)
    return None


def _end_s(times: np.ndarray) -> float:
    return float(times[-1]) + period_s(times) / 2
