"""Frame accuracy of the `dubbing` model on joined GRID clips with a stretch of other audio, beside a threshold.

The baseline averages the same synchrony feature over a window, and calls a frame dubbed below a threshold. Both are
chosen on the tuning half.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from clips import MONOLOGUES, PARTS, dubbed, groups, monologue_with, samples_of, with_sound
from scipy import ndimage

import dbnav
from dbnav.analysis.synchrony import measure_offset
from dbnav.features import FrontEnd, Recording
from dbnav.features.joint.cues import SHARES

SENTENCES = 6
MODEL = dbnav.load("dubbing")


@dataclass(frozen=True)
class Case:
    frames: dict[str, np.ndarray]
    dubbed: np.ndarray


def case(recording: Recording, start_s: float = 0, end_s: float = 0) -> Case:
    frames = FrontEnd.choose(MODEL.graph.streams, [recording]).frames(recording)
    return Case(frames.values, (start_s <= frames.times) & (frames.times < end_s))


def by_model(model: dbnav.Model, cases: list[Case]) -> np.ndarray:
    smoothed = model.smooth([each.frames for each in cases], nodes="in_sync")
    return np.concatenate([each["in_sync"][:, model.states("in_sync").index("no")] > 0.5 for each in smoothed])


def by_threshold(cases: list[Case], window: int, threshold: float) -> np.ndarray:
    agreements = (np.nan_to_num(each.frames["synchrony"]) @ SHARES.sum(axis=0) for each in cases)
    return np.concatenate([ndimage.uniform_filter1d(each, window) < threshold for each in agreements])


def truth(cases: list[Case]) -> np.ndarray:
    return np.concatenate([each.dubbed for each in cases])


def main() -> None:
    rng, sets = np.random.default_rng(0), {}
    for name, part in PARTS.items():
        clips = groups(part, SENTENCES)
        swapped = [case(*dubbed(clip, clips[i - back], rng)) for i, clip in enumerate(clips) for back in (1, 2, 3)]
        sets[name] = swapped, [case(with_sound(clip, samples_of(clip))) for clip in clips]
    lags_ms = {path: measure_offset(Recording(path)).best_lag_ms for path in MONOLOGUES}
    sets["monologues, wholly dubbed"] = (
        [case(monologue_with(a, b), 0, np.inf) for a in MONOLOGUES for b in MONOLOGUES if a != b],
        [case(monologue_with(path, path, -lag_ms)) for path, lag_ms in lags_ms.items()],
    )
    tuning = sets["s1, tuning half"][0]
    choices = product(range(25, 151, 25), np.arange(0, 0.4, 0.01))
    window, threshold = max(choices, key=lambda choice: (by_threshold(tuning, *choice) == truth(tuning)).mean())
    rows = []
    for name, (swapped, untouched) in sets.items():
        adapted = MODEL.fit([each.frames for each in swapped + untouched], max_iter=10, tolerance=1e-3)
        loud = np.concatenate([each.frames["audio"][:, 0] > 0 for each in swapped])
        marks = {
            "model": [by_model(MODEL, cases) for cases in (swapped, untouched)],
            "model, fitted without labels": [by_model(adapted, cases) for cases in (swapped, untouched)],
            "threshold": [by_threshold(cases, window, threshold) for cases in (swapped, untouched)],
            "always in sync": [np.zeros_like(truth(cases)) for cases in (swapped, untouched)],
        }
        for method, (marked, false_alarms) in marks.items():
            right = marked == truth(swapped)
            rows.append((name, len(swapped), method, *(100 * x.mean() for x in (right, right[loud], false_alarms))))
    columns = ["set", "clips", "method", "frames right, %", "loud frames right, %", "marked in untouched clips, %"]
    print(pd.DataFrame(rows, columns=columns).round(1).to_string(index=False))
    print(f"The threshold is {threshold:.2f}, on the mean of {window} frames.")


if __name__ == "__main__":
    main()
