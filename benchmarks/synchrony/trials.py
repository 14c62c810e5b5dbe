"""The paper's experiment: the percentage of trials that the unshifted audio wins, with the control's beside it."""

import pandas as pd
from clips import MONOLOGUES, PARTS, groups, samples_of, with_sound

from dbnav.analysis.synchrony import study_clip
from dbnav.analysis.synchrony.trials import percent_won
from dbnav.features import Recording
from dbnav.features.joint.synchrony import KINDS

SENTENCES = 6  # 18 s, about as long as the paper's clips


def main() -> None:
    sets = {name: [with_sound(g, samples_of(g)) for g in groups(part, SENTENCES)] for name, part in PARTS.items()}
    sets["monologues"] = [Recording(path) for path in MONOLOGUES]
    rows = []
    for sound in ("pitch", "loudness"):
        for name, clips in sets.items():
            trials = [t for i, clip in enumerate(clips) for t in study_clip(clip, clips[i - 1], sound=sound).trials]
            cells = {"raw": (trials, "raw"), "filtered": (trials, "filtered")}
            cells |= {f"raw, {kind}": ([t for t in trials if t.motion == kind], "raw") for kind in KINDS}
            row = {"sound": sound, "clips": name, "trials": len(trials) // 4}
            for heading, (some, stage) in cells.items():
                row[heading] = f"{percent_won(some, 'true', stage):.1f} ({percent_won(some, 'control', stage):.1f})"
            rows.append(row)
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
