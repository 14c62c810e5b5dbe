"""How often a known delay of the audio is found to 40 ms, and how often unrelated audio gets an offset."""

import numpy as np
import pandas as pd
from clips import MONOLOGUES, PARTS, SENTENCE_S, delayed, groups, monologue_with, samples_of, with_sound

from dbnav.analysis.synchrony import Offset, measure_offset
from dbnav.features import Recording

DELAYS_MS = (-400, -215, 0, 125, 400)
TOLERANCE_MS = 40


def row(name: str, found: list[tuple[Offset, float]], unrelated: list[Offset]) -> dict[str, object]:
    """`found` pairs each result with the truth."""
    near = np.array([abs(offset.best_lag_ms - truth_ms) <= TOLERANCE_MS for offset, truth_ms in found])
    answered = np.array([offset.offset_ms is not None for offset, _ in found])
    return {
        "clips": name,
        "trials": len(found),
        "best lag right, %": 100 * near.mean(),
        "right, %": 100 * (near & answered).mean(),
        "wrong, %": 100 * (~near & answered).mean(),
        "none, %": 100 * (~answered).mean(),
        "unrelated": len(unrelated),
        "given an offset, %": 100 * np.mean([offset.offset_ms is not None for offset in unrelated]),
    }


def main() -> None:
    rows = []
    for size in (5, 1):
        for name, part in PARTS.items():
            clips = groups(part, size)
            found = [
                (measure_offset(with_sound(clip, delayed(samples_of(clip), delay_ms))), delay_ms)
                for clip in clips
                for delay_ms in DELAYS_MS
            ]
            unrelated = [
                measure_offset(with_sound(clip, samples_of(clips[index - back])))
                for index, clip in enumerate(clips)
                for back in range(1, 7)
            ]
            rows.append(row(f"{size * SENTENCE_S} s, {name}", found, unrelated))
    # The monologues' own offsets are unknown, so a delay is measured from the best lag of the clip as it is.
    own = {path: measure_offset(Recording(path)) for path in MONOLOGUES}
    found = [
        (measure_offset(monologue_with(path, path, delay_ms)), own[path].best_lag_ms + delay_ms)
        for path in MONOLOGUES
        for delay_ms in DELAYS_MS
    ]
    unrelated = [measure_offset(monologue_with(a, b)) for a in MONOLOGUES for b in MONOLOGUES if a != b]
    print(pd.DataFrame([*rows, row("monologues", found, unrelated)]).round(1).to_string(index=False))
    for path, offset in own.items():
        print(f"{path.name}: {offset.verdict}")


if __name__ == "__main__":
    main()
