"""The paper's experiment: does the true audio give more synchrony than the same audio, circularly shifted?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbnav.analysis.synchrony import events
from dbnav.features.joint.voice import Voice, landmark_synchrony
from dbnav.media.spool import Spool, columns

SHIFTS_S = (1.0, 2.0, 3.0, 4.0)
BIN_CENTRES = np.linspace(0, 3, 26)
STAGES = ("raw", "filtered")
_VALUES_AT_ONCE = 40_000
_FEWEST_POINTS_AT_ONCE = 32  # with fewer, the time goes on calls to NumPy


@dataclass(frozen=True)
class Trial:
    """One cell of the paper's table.

    audio:    "true", or "control" for wrong audio against its own shifts.
    distance: None if either version has no synchrony at all, for then equation 10 divides by 0.
    won:      the unshifted audio has more synchrony.
    """

    audio: str
    stage: str
    shift_s: float
    motion: str
    distance: float | None
    won: bool


def fitting_shifts(duration_s: float) -> list[float]:
    """The shifts that stay about a second from the truth on wrapping round, or else half the clip."""
    return [shift_s for shift_s in SHIFTS_S if shift_s <= duration_s - 0.9] or [round(duration_s / 2, 1)]


def histogram(values: np.ndarray) -> np.ndarray:
    """How many values are nearest to each of the 26 bin centres. Missing ones are left out."""
    bins = np.minimum(np.rint(values[~np.isnan(values)] / BIN_CENTRES[1]), len(BIN_CENTRES) - 1)
    return np.bincount(bins.astype(np.intp), minlength=len(BIN_CENTRES))


def weighted_distance(synchronous: np.ndarray, shifted: np.ndarray) -> float | None:
    """The paper's equation 10, between two histograms."""
    least = min(BIN_CENTRES @ synchronous, BIN_CENTRES @ shifted)
    return float(BIN_CENTRES @ (synchronous - shifted) / least) if least else None


def run_trials(
    voice: Voice, motion: np.ndarray, window: int, period_s: float, names: tuple[str, str]
) -> tuple[list[Trial], np.ndarray]:
    """The trials for one audio and one kind of motion, which `names` gives, and the synchrony (stages, frames, points).

    The filter needs a shifted version to cluster with; the synchrony that is returned uses the first.
    """
    frames, points, _ = motion.shape
    shifts_s = fitting_shifts(frames * period_s)
    voices = [voice.take(np.arange(frames) - round(shift_s / period_s)) for shift_s in (0, *shifts_s)]
    heard = [events.audio_events(each.peaks, period_s) for each in voices]
    counts = np.zeros((len(STAGES), len(shifts_s), 2, len(BIN_CENTRES)), int)
    synchrony = Spool()  # (points, stages, frames), because it is made a few points at a time
    at_once = max(_FEWEST_POINTS_AT_ONCE, _VALUES_AT_ONCE // frames)
    for start in range(0, points, at_once):
        some = columns(motion, slice(start, start + at_once))
        own, *shifted = landmark_synchrony(voices, some, window).swapaxes(0, 1)
        distances = events.distances_to(events.visual_events(some, period_s))
        for index, other in enumerate(shifted):
            kept = events.filter_pair((own, other), (heard[0], heard[index + 1]), distances)
            counts[:, index] += [[histogram(values) for values in pair] for pair in ((own, other), kept)]
            if index == 0:
                synchrony.extend(np.stack([own.T, kept[0].T], axis=1))
    trials = [
        Trial(names[0], stage, shift_s, names[1], weighted_distance(*pair), bool(BIN_CENTRES @ (pair[0] - pair[1]) > 0))
        for stage, pairs in zip(STAGES, counts, strict=True)
        for shift_s, pair in zip(shifts_s, pairs, strict=True)
    ]
    return trials, synchrony.array().transpose(1, 2, 0)


def percent_won(trials: Sequence[Trial], audio: str, stage: str) -> float | None:
    """None if there are no such trials."""
    won = [trial.won for trial in trials if (trial.audio, trial.stage) == (audio, stage)]
    return 100 * sum(won) / len(won) if won else None
