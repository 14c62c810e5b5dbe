"""Which way are sound and lips coupled, and at what lag? Structure search on GRID and the interviews.

    python benchmarks/structure/coupling.py [LANDMARKS_FOLDER]

The nodes are the loudness and the mouth's height in each video frame of 40 ms, standardised in each clip. The control
gives each clip another clip's sound. Faces are tracked, unless the folder has CORPUS/.../CLIP.npz with their landmarks.
"""

import os
import sys
from pathlib import Path

import numpy as np

import dbnav
from dbnav.features import Recording, extract
from dbnav.structure import search_structure

DATA = Path(os.environ["DBNAV_DATA"])
MAX_LAG = 6
NODES = {name: {"dim": 1, "observed": True, "gaussian": "learn"} for name in ("sound", "lips")}


def tracks(video, landmarks):
    """A clip's frames; None if its face is ever lost."""
    recording = Recording(video, landmarks=landmarks and Path(landmarks, video.relative_to(DATA)).with_suffix(".npz"))
    lips, energy = extract(recording, "lips"), extract(recording, "energy(window_ms=40)")
    values = {"sound": np.interp(lips.times, energy.times, energy.values[:, 0]), "lips": lips.values[:, 1:].sum(axis=1)}
    if np.isnan(values["lips"]).any():
        return None
    return {name: (each - each.mean()) / each.std() for name, each in values.items()}


def mismatched(clips):
    pairs = zip(clips, [*clips[len(clips) // 2 :], *clips[: len(clips) // 2]], strict=True)
    return [
        {"sound": other["sound"][: len(own["lips"])], "lips": own["lips"][: len(other["sound"])]}
        for own, other in pairs
    ]


def report(title, clips):
    arrows = search_structure(dbnav.load({"nodes": NODES}), clips, max_lag=MAX_LAG).arrows(bootstrap=50)
    print(f"\n{title}: {len(clips)} clips, {sum(len(each['lips']) for each in clips):,} frames")
    for row in arrows.itertuples():
        if row.child not in row.parent:
            parent, lag_ms = row.parent.replace("prev(", "").rstrip(")"), 40 * row.parent.count("prev")
            print(f"  {parent} -> {row.child} after {lag_ms} ms: gain {row.gain:.0f}, bootstrap {row.bootstrap:.2f}")


def main(landmarks=None):
    for title, pattern in ("GRID", "grid/s1/*.mp4"), ("interviews", "interviews/*/*.mp4"):
        clips = [clip for video in sorted(DATA.glob(pattern)) if (clip := tracks(video, landmarks))]
        report(title, clips)
        report(f"{title}, mismatched", mismatched(clips))


if __name__ == "__main__":
    main(*sys.argv[1:])
