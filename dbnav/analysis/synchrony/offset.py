"""The audio-video offset: the lag at which a face and the sound agree best, if that beats chance."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from dbnav.features.feature import Feature
from dbnav.features.joint.following import PIECE_S, PIECE_STEPS, follow
from dbnav.features.joint.lags import LagCurve, lag_curve
from dbnav.features.joint.learnt_map import FALSE_ALARMS, Signal
from dbnav.features.joint.measures import STEP_S
from dbnav.features.joint.speaking_face import Candidate, Candidates
from dbnav.features.visual.layouts import fullest_frames
from dbnav.media.spool import rows

LEAST_LEAD = 4.0
"""How far the best lag's squared evidence must lead that of any other peak. 4 is odds of about 7 to 1."""

LARGEST_DRIFT_MS = 100
"""If the offsets of a clip's two halves differ by more than this, no one offset is right. Each is good to 40 ms."""

LONGEST_PAUSE_S = 1.5
"""A face that speaks again within this time, with no other in between, has not ended its turn."""


@dataclass(frozen=True)
class Face:
    """One of a clip's faces.

    number:   what `landmarks(face=...)` calls it.
    x, y:     where its centre usually is, in pixels.
    speaks_s: the start and end of each stretch in which it speaks, on the video's clock.
    """

    number: int
    x: int
    y: int
    speaks_s: list[tuple[float, float]]


@dataclass(frozen=True)
class Offset:
    """`offset_ms` is positive when the audio is late, and None when there is no reliable answer.

    best_lag_ms: where the agreement peaks, reliable or not. None if there is nothing to compare.
    correlation: at that lag.
    confidence:  about the share of unrelated sound tracks whose best lag would be less convincing.
    verdict:     the result in words.
    face:        the number of the face that the offset belongs to.
    curves:      each face's agreement at every lag, in the order of `faces`.
    threshold:   the evidence that an offset needed.
    notes:       what the user should know of the clip.
    """

    offset_ms: int | None
    best_lag_ms: int | None
    correlation: float
    confidence: float
    verdict: str
    face: int | None
    faces: list[Face]
    curves: list[LagCurve] = field(repr=False, compare=False)
    threshold: float = field(repr=False)
    notes: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """The results without the curves, ready for JSON."""
        names = ("offset_ms", "best_lag_ms", "correlation", "confidence", "verdict", "face")
        return {name: getattr(self, name) for name in names} | {"faces": [asdict(each) for each in self.faces]}


def find_offset(candidates: Candidates, search_ms: float | None = None) -> Offset:
    """The offset of the face that agrees best with the sound. One beyond `search_ms` is not accepted."""
    best, threshold = candidates.best, candidates.threshold
    curve, curves = candidates.curve, [each.curve for each in candidates.faces]
    lag_ms = _lag_ms(curve)
    doubt = _doubt(candidates, lag_ms, search_ms)
    turns = [[] for _ in curves] if doubt else _turns(candidates)
    faces = [
        Face(each.number, *_centre(each.landmarks), spans) for each, spans in zip(candidates.faces, turns, strict=True)
    ]
    if not curve.z.any():
        return Offset(None, None, 0.0, 0.0, f"no reliable offset: {doubt}", None, faces, curves, threshold)
    # Chance peaks above a z-score grow rarer as the normal density does.
    confidence = float(np.exp(-FALSE_ALARMS * np.exp(min(50, (threshold**2 - curve.strength**2) / 2))))
    correlation = float(curve.correlation[curve.best])
    if doubt:
        verdict = f"no reliable offset: {doubt}"
        return Offset(None, lag_ms, correlation, confidence, verdict, None, faces, curves, threshold)
    verdict = _in_words(lag_ms) if len(faces) == 1 else f"{_in_words(lag_ms)}; {_who_speaks(faces)}"
    return Offset(lag_ms, lag_ms, correlation, confidence, verdict, best.number, faces, curves, threshold)


def _in_words(offset_ms: int) -> str:
    if offset_ms == 0:
        return "the audio is in step with the video"
    return f"the audio is {abs(offset_ms)} ms {'late' if offset_ms > 0 else 'early'}"


def _doubt(candidates: Candidates, lag_ms: int, search_ms: float | None) -> str | None:
    """Why the best lag is not an answer, or None if it is one."""
    curve = candidates.curve
    if not candidates.best.sound.values.any():
        return "the audio is silent or never changes"
    if not any(each.face.values.any() for each in candidates.faces):
        return "the mouth does not move"
    first_ms, second_ms = _offsets_of_halves(candidates.best)
    if first_ms is not None and second_ms is not None and abs(first_ms - second_ms) > LARGEST_DRIFT_MS:
        return f"it changes from {first_ms} ms in the first half of the clip to {second_ms} ms in the second"
    if not candidates.is_reliable:
        faces = "the face" if len(candidates.faces) == 1 else f"any of the {len(candidates.faces)} faces"
        return f"at no lag does the sound fit {faces} better than chance"
    if search_ms is not None and abs(lag_ms) > search_ms:
        return f"the best lag, {lag_ms} ms, is beyond the edge of the {search_ms:g} ms allowed"
    if not _has_one_peak(curve):
        return f"lags of {lag_ms} and {1000 * curve.lags_s[curve.rival]:.0f} ms fit about equally well"
    return None


def _offsets_of_halves(candidate: Candidate) -> list[int | None]:
    """The offset of each half of the video, or None for one that has no reliable offset of its own."""
    face, middle = candidate.face, len(candidate.face.values) // 2
    halves = [
        Signal(face.values[:middle], face.presence[:middle], face.start_s),
        Signal(face.values[middle:], face.presence[middle:], face.start_s + middle * STEP_S),
    ]
    curves = [lag_curve(half, candidate.sound) for half in halves]
    return [_lag_ms(each) if each.strength >= candidate.threshold and _has_one_peak(each) else None for each in curves]


def _lag_ms(curve: LagCurve) -> int:
    """The best lag, in steps of 10 ms."""
    return 10 * round(100 * curve.best_lag_s)


def _has_one_peak(curve: LagCurve) -> bool:
    return curve.strength**2 - curve.evidence[curve.rival] ** 2 >= LEAST_LEAD


def _turns(candidates: Candidates) -> list[list[tuple[float, float]]]:
    """For each face, the start and end of each stretch in which it is probably the speaker."""
    followed = follow([(each.face, each.sound) for each in candidates.faces], candidates.curve.best_lag_s)
    turns: list[list[tuple[float, float]]] = [[] for _ in candidates.faces]
    previous = None
    for piece in np.flatnonzero((followed.speaking.max(axis=1) > 0.5) & (followed.evidence > 0.5)):
        speaker = followed.speaking[piece].argmax()
        if candidates.faces[speaker].face.presence[piece * PIECE_STEPS] == 0:
            continue  # nothing shows that a face speaks while it is out of the picture
        start_s, end_s = (max(0.0, round(float(followed.times[piece]) + side * PIECE_S / 2, 1)) for side in (-1, 1))
        if speaker == previous and start_s - turns[speaker][-1][1] <= LONGEST_PAUSE_S:
            start_s = turns[speaker].pop()[0]
        turns[speaker].append((start_s, end_s))
        previous = speaker
    return turns


def _centre(landmarks: Feature) -> tuple[int, int]:
    frames = fullest_frames(landmarks.values)
    x, y = np.nanmedian(rows(landmarks.values, frames[:: len(frames) // 100 + 1]), axis=(0, 1))
    return round(x), round(y)


def _who_speaks(faces: list[Face]) -> str:
    """Such as "face 2 (rightmost of 3) speaks from 0.2 to 4.8 s"."""
    clauses = []
    for face in faces:
        if not face.speaks_s:
            continue
        when = " and ".join(f"from {start_s:g} to {end_s:g} s" for start_s, end_s in face.speaks_s)
        if len(face.speaks_s) > 2:
            when = f"{len(face.speaks_s)} times, for {sum(end - start for start, end in face.speaks_s):.0f} s in all"
        clauses.append(f"face {face.number} ({_place(face, faces)}) speaks {when}")
    return f"of the {len(faces)} faces, {', and '.join(clauses) or 'none speaks for long'}"


def _place(face: Face, faces: list[Face]) -> str:
    """Where a face is among the others, along the way in which they are spread most."""
    if np.ptp([each.x for each in faces]) >= np.ptp([each.y for each in faces]):
        before, first, last = sum(each.x < face.x for each in faces), "left", "right"
    else:
        before, first, last = sum(each.y < face.y for each in faces), "top", "bottom"
    if before == 0:
        return first
    return last if before == len(faces) - 1 else f"number {before + 1} from the {first}"
