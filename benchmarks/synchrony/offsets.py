"""How often a known delay of the audio is found, and how often another clip's audio gets an offset.

An interview's or a monologue's own offset is unknown, so a delay is measured from the best lag of the whole clip as it
is. To check that lag, the two halves of each long clip are compared too.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from clips import MONOLOGUES, PARTS, RATE_HZ, SENTENCE_S, groups
from talks import UNTOUCHED, Talk, by_person, joined, talk

from dbnav.analysis.synchrony.offset import Offset, find_offset

DELAYS_MS = (-400, -215, 0, 125, 400)
TOLERANCE_MS = 40
Trial = tuple[Offset, float]
"""A result, and the truth."""


def offset(face: Talk, sound_of: Talk | None = None) -> Offset:
    return find_offset(face.compared(sound_of))


def own_ms(whole: Talk) -> float:
    return offset(whole).best_lag_ms or 0


def row(name: str, trials: Sequence[Trial], unrelated: Sequence[Offset]) -> dict[str, object]:
    errors_ms = np.array([abs(found.offset_ms - truth_ms) for found, truth_ms in trials if found.offset_ms is not None])
    return {
        "clips": name,
        "trials": len(trials),
        "answered, %": 100 * len(errors_ms) / len(trials),
        "of those within 40 ms, %": 100 * np.mean(errors_ms <= TOLERANCE_MS),
        "within 120 ms, %": 100 * np.mean(errors_ms <= 120),
        "unrelated": len(unrelated),
        "given an offset, %": 100 * np.mean([each.offset_ms is not None for each in unrelated]) if unrelated else None,
    }


def interviews(name: str, people: Sequence[list[Talk]], change: Callable[[Talk], Talk]) -> dict[str, object]:
    """Clips of up to 7 s, changed. Unrelated audio is that of each of the same person's other clips."""
    trials, unrelated = [], []
    for talks in people:
        changed = [change(each) for each in talks]
        for whole, each in zip(talks, changed, strict=True):
            if whole.seconds <= 7:
                start_ms = own_ms(whole)
                trials += [(offset(each, each.delayed(delay_ms)), start_ms + delay_ms) for delay_ms in DELAYS_MS]
                unrelated += [offset(each, other) for other in changed if other is not each]
    return row(name, trials, unrelated)


def far(people: Sequence[list[Talk]]) -> dict[str, object]:
    """The audio starts 10 s late, after other speech of the same person, and goes on after the video's end."""
    trials, unrelated = [], []
    for talks in people:
        for index, each in enumerate(talks):
            before = np.resize(np.concatenate([talks[index - back].samples for back in (1, 2, 3)]), 10 * RATE_HZ)
            longer = replace(each, samples=np.concatenate([before, each.samples, talks[index - 4].samples]))
            if each.seconds <= 7:
                trials.append((offset(each, longer), own_ms(each) + 10_000))
                unrelated.append(offset(talks[index - 5], longer))
    return row("interviews, 4-7 s, 10 s into a longer track", trials, unrelated)


def halves(people: Sequence[list[Talk]]) -> dict[str, object]:
    """The second half of each clip of 6 s or more, against the offset that the first half gives."""
    long = [each for talks in people for each in talks if each.seconds >= 6]
    pairs = [[offset(each.part(start_s, start_s + 3)) for start_s in (0, 3)] for each in long]
    trials = [(second, first.offset_ms) for first, second in pairs if first.offset_ms is not None]
    return row("interviews, second 3 s against first", trials, [])


def studio(name: str, clips: list[Talk], starts_ms: Sequence[float], others: int) -> dict[str, object]:
    trials = [
        (offset(each, each.delayed(delay_ms)), start_ms + delay_ms)
        for each, start_ms in zip(clips, starts_ms, strict=True)
        for delay_ms in DELAYS_MS
    ]
    unrelated = [offset(each, clips[at - back]) for at, each in enumerate(clips) for back in range(1, others + 1)]
    return row(name, trials, unrelated)


def in_noise(each: Talk) -> Talk:
    noise = np.random.default_rng(len(each.samples)).standard_normal(len(each.samples))
    return replace(each, samples=each.samples + noise * each.samples.std())


def main() -> None:
    people = by_person()
    everyone = list(people.values())
    rows = [
        interviews("interviews, 4-7 s", everyone, lambda each: each),
        interviews("  the four untouched people", [people[name] for name in UNTOUCHED], lambda each: each),
        interviews("interviews, first 3 s", everyone, lambda each: each.part(0, 3)),
        interviews("  the four untouched people", [people[name] for name in UNTOUCHED], lambda each: each.part(0, 3)),
        interviews("interviews, first 2 s", everyone, lambda each: each.part(0, 2)),
        interviews("interviews, 4-7 s, landmarks alone", everyone, Talk.without_pictures),
        interviews("interviews, 4-7 s, white noise at 0 dB", everyone, in_noise),
        far(everyone),
        halves(everyone),
    ]
    for size in (5, 1):
        for part in ("s1, other half", "other speakers"):
            clips = [joined([talk(path) for path in group]) for group in groups(PARTS[part], size)]
            # The other speakers' seven sentences are joined in overlapping ways, so no two of those are unrelated.
            others = 0 if (size, part) == (5, "other speakers") else min(19, len(clips) - 1)
            name, in_sync = f"GRID, {size * SENTENCE_S} s, {part}", [0] * len(clips)
            rows.append(studio(name, clips, in_sync, others))
            rows.append(studio("  landmarks alone", [each.without_pictures() for each in clips], in_sync, others))
    monologues = [talk(path) for path in MONOLOGUES]
    rows.append(studio("monologues", monologues, [own_ms(each) for each in monologues], others=2))
    print(pd.DataFrame(rows).round(1).to_string(index=False))
    print("The monologues' own offsets:", [offset(each).offset_ms for each in monologues])
    own = np.array([found for talks in everyone for each in talks if (found := offset(each).offset_ms) is not None])
    print(f"The interviews' own offsets: median {np.median(own):g} ms; {np.mean(abs(own) <= 120):.0%} within 120 ms.")


if __name__ == "__main__":
    main()
