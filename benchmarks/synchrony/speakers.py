"""Which of two talking faces `sync` takes for the speaker, and when. Both are one person's, from different clips."""

from dataclasses import replace

import numpy as np
from talks import Talk, by_person, joined

from dbnav.analysis.synchrony.offset import Offset, find_offset
from dbnav.features.joint.speaking_face import Candidates

TURN_S = 3.8  # the shortest clip is a little longer


def side_by_side(faces: list[Talk], sound_of: Talk) -> Offset:
    compared = [replace(each.compared(sound_of).faces[0], number=number) for number, each in enumerate(faces, 1)]
    return find_offset(Candidates(compared))


def speaker_at(found: Offset, time_s: float) -> int | None:
    speaking = (face.number for face in found.faces for start_s, end_s in face.speaks_s if start_s <= time_s < end_s)
    return next(speaking, None)


def main() -> None:
    chosen, neither, answered, moments = [], [], [], []
    for talks in by_person().values():
        parts = [each.part(0, TURN_S) for each in talks]
        for index in range(len(parts)):
            a, b, c, d = (parts[index - back] for back in range(4))
            chosen.append(side_by_side([b, a], a).face)
            neither.append(side_by_side([b, a], c).face)
            found = side_by_side([joined([a, c]), joined([d, b])], joined([a, b]))
            answered.append(found.offset_ms is not None)
            if answered[-1]:
                times_s = np.arange(0.05, 2 * TURN_S, 0.1)
                moments += [(speaker_at(found, time_s), 1 if time_s < TURN_S else 2) for time_s in times_s]
    count, right = len(chosen), np.mean([said == true for said, true in moments])
    wrong = np.mean([said not in (true, None) for said, true in moments])
    print(f"One speaks: of {count}, {chosen.count(2)} right, {chosen.count(1)} wrong, {chosen.count(None)} unanswered.")
    print(f"Neither speaks: a face is named in {count - neither.count(None)}.")
    print(f"They take turns: {sum(answered)} answered; {right:.1%} of the time right, and {wrong:.1%} wrong.")


if __name__ == "__main__":
    main()
