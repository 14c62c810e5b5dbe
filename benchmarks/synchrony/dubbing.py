"""What the `dubbing` model, with no `fit`, says of untouched clips and of stretches with another clip's audio.

The other audio is the same person's, at the same level. Each interviewee is judged with a map that never saw them.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from clips import MONOLOGUES, PARTS, RATE_HZ, groups
from offsets import own_ms
from talks import UNTOUCHED, Talk, by_person, joined, talk

import dbnav
from dbnav.features.joint.synchrony import odds_scores

MODEL = dbnav.load("dubbing")


@dataclass(frozen=True)
class Case:
    """A talk whose audio is another's between two times."""

    talk: Talk
    start_s: float = 0
    end_s: float = 0


def dubbed(own: Talk, other: Talk, length_s: float, rng: np.random.Generator) -> Case:
    length_s = min(length_s, own.seconds)
    start_s, samples = rng.uniform(0, own.seconds - length_s), own.samples.copy()
    stretch = slice(round(start_s * RATE_HZ), round((start_s + length_s) * RATE_HZ))
    samples[stretch] = np.resize(other.samples, len(samples))[stretch] * samples.std() / other.samples.std()
    return Case(replace(own, samples=samples), start_s, start_s + length_s)


def row(name: str, cases: list[Case]) -> dict[str, object]:
    """The share of frames with each answer on the Viterbi path, apart for the untouched frames and the dubbed."""
    scores = [odds_scores(case.talk.compared()) for case in cases]
    paths = MODEL.viterbi([{"synchrony": each.values} for each in scores])
    answers = np.concatenate([path["in_sync"] for path in paths])
    is_dubbed = np.concatenate(
        [(case.start_s <= each.times) & (each.times < case.end_s) for case, each in zip(cases, scores, strict=True)]
    )
    shares: dict[str, object] = {"clips": name, "count": len(cases)}
    for kind, frames in (("untouched", answers[~is_dubbed]), ("dubbed", answers[is_dubbed])):
        if len(frames):
            shares |= {f"{kind}: {answer}, %": 100 * np.mean(frames == answer) for answer in ("yes", "no", "unknown")}
    return shares


def all_cases(rng: np.random.Generator) -> dict[str, list[Case]]:
    cases = defaultdict(list)
    for talks in by_person().values():
        for index, each in enumerate(talks):
            three, others = (joined([talks[index - back] for back in backs]) for backs in ((0, 1, 2), (3, 4, 5)))
            cases["interviews, untouched"].append(Case(each))
            cases["interviews, 300 ms late"].append(Case(each.delayed(300)))
            cases["interviews, landmarks alone"].append(Case(each.without_pictures()))
            cases["interviews, wholly dubbed"].append(dubbed(each, talks[index - 1], np.inf, rng))
            cases["interviews, 3 s dubbed"].append(dubbed(each, talks[index - 1], 3, rng))
            cases["three joined, untouched"].append(Case(three))
            cases["three joined, 3 s dubbed"].append(dubbed(three, others, 3, rng))
            cases["three joined, 3-9 s dubbed"].append(dubbed(three, others, rng.uniform(3, 9), rng))
    # Speaker 1's sentences are joined in four orders, because one order gives only 16 clips.
    for part, seed in [*(("s1, other half", seed) for seed in range(4)), ("other speakers", 0)]:
        clips = [joined([talk(path) for path in group]) for group in groups(PARTS[part], 6, seed)]
        for index, each in enumerate(clips):
            cases[f"GRID, {part}, untouched"].append(Case(each))
            for back in (1, 2, 3):
                cases[f"GRID, {part}, 3-9 s dubbed"].append(dubbed(each, clips[index - back], rng.uniform(3, 9), rng))
    monologues = [talk(path) for path in MONOLOGUES]
    for index, each in enumerate(monologues):
        cases["monologues, untouched"].append(Case(each))
        cases["monologues, wholly dubbed"] += [dubbed(each, monologues[index - back], np.inf, rng) for back in (1, 2)]
    for talks in by_person().values():
        in_step = [each.delayed(-own_ms(each)) for each in talks]
        for index in range(len(talks)):
            three, others = (joined([in_step[index - back] for back in backs]) for backs in ((0, 1, 2), (3, 4, 5)))
            cases["three joined at one offset, 3-9 s dubbed"].append(dubbed(three, others, rng.uniform(3, 9), rng))
    for talks in by_person().values():
        for index, each in enumerate(talks):
            noise = rng.normal(0, each.samples.std(), len(each.samples)).astype(np.float32)
            cases["interviews, white noise at 0 dB"].append(Case(replace(each, samples=each.samples + noise)))
            bare = each.without_pictures()
            cases["interviews, landmarks alone, wholly dubbed"].append(dubbed(bare, talks[index - 1], np.inf, rng))
    return cases


def main() -> None:
    cases = all_cases(np.random.default_rng(0))
    rows = [row(name, some) for name, some in cases.items()]
    for name, some in cases.items():
        if held_out := [case for case in some if case.talk.person in UNTOUCHED]:
            rows.append(row(f"{name}; four people", held_out))
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
