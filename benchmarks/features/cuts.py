"""Whether the landmarker keeps to one person in edited footage. DBNAV_DATA names the corpora.

Each clip has three shots of a second. The first and the last are of one clip, and the one between is another person's.
A jump cut joins a clip's first two seconds to its last.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from dbnav.features.visual.landmarker.tracker import FaceTracker
from dbnav.media.video import read_video

DATA = Path(os.environ["DBNAV_DATA"])
SHOT, DISSOLVE = 25, 12  # frames
Edit = tuple[str, list[np.ndarray], list[str]]  # its kind, its pictures, and for each "own", "other" or "mixed"


def pictures(path: Path) -> list[np.ndarray]:
    return [frame.rgb for frame in read_video(path)]


def reverse_shot(kind: str, own: list[np.ndarray], other: list[np.ndarray]) -> Edit:
    shots = own[:SHOT] + other[:SHOT] + own[2 * SHOT : 3 * SHOT]
    return kind, shots, ["own"] * SHOT + ["other"] * SHOT + ["own"] * (len(shots) - 2 * SHOT)


def padded(shot: list[np.ndarray], left: int, right: int) -> list[np.ndarray]:
    return [np.pad(each, ((0, 0), (left, right), (0, 0))) for each in shot[: 3 * SHOT]]


def grey(shot: list[np.ndarray]) -> list[np.ndarray]:
    return [each.mean(axis=2, keepdims=True).astype(np.uint8).repeat(3, axis=2) for each in shot[: 3 * SHOT]]


def edits() -> Iterator[Edit]:
    people = [sorted(folder.glob("*.mp4")) for folder in sorted((DATA / "interviews").glob("ID*"))]
    for take in range(4):
        for index, clips in enumerate(people):
            own, other = pictures(clips[take]), pictures(people[index - 1 - take][take + 4])
            yield reverse_shot("reverse shot, same place", own, other)
            yield "jump cut", own[: 2 * SHOT] + own[-SHOT:], ["own"] * 3 * SHOT
            if take < 2:
                yield reverse_shot("reverse shot, another place", padded(own, 0, 176), padded(other, 176, 0))
                yield reverse_shot("reverse shot, in grey", grey(own), grey(other))
                shares = np.linspace(0, 1, DISSOLVE)[:, None, None, None]
                mixed = (1 - shares) * own[SHOT : SHOT + DISSOLVE] + shares * other[:DISSOLVE]
                shots = [*own[:SHOT], *mixed.astype(np.uint8), *other[DISSOLVE : DISSOLVE + 2 * SHOT]]
                yield "dissolve of 0.5 s", shots, ["own"] * SHOT + ["mixed"] * DISSOLVE + ["other"] * 2 * SHOT
    speakers = [pictures(min(folder.glob("*.mpg"))) for folder in sorted((DATA / "grid_speakers").glob("s*"))]
    for own, other in permutations(speakers, 2):
        yield reverse_shot("GRID, one backdrop", own, other)


def main() -> None:
    results = defaultdict(list)
    for kind, shots, shown in edits():
        tracker = FaceTracker()
        found, whose = np.array([tracker(each) is not None for each in shots]), np.array(shown)
        passed = found[whose == "other"]
        results[kind].append((found[whose == "own"].mean(), passed.sum() / max(1, len(passed))))
    rows = []
    for kind, shares in results.items():
        kept, passed = np.transpose(shares)
        rows.append((kind, len(shares), 100 * kept.mean(), 100 * passed.mean(), np.count_nonzero(passed)))
    names = ["edit", "clips", "own frames kept, %", "other's frames taken, %", "clips with any"]
    print(pd.DataFrame(rows, columns=names).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
