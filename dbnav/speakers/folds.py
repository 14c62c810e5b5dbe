"""Cross-validation folds in which every speaker is always enrolled."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError
from dbnav.recordings.folds import USUAL_FOLDS, deal, inseparable


def assign_folds(utterances: Sequence[Utterance], folds: int | None = None, workers: int | None = None) -> np.ndarray:
    """Each utterance's fold. By default there are ten, or as many as the repetitions or sessions allow."""
    groups = inseparable(utterances, workers)
    per_speaker = Counter(speaker for group in groups for speaker in {utterances[n].speaker for n in group})
    per_text = Counter(key for group in groups for key in {(utterances[n].speaker, utterances[n].words) for n in group})
    what = "session" if utterances[0].session else "distinct recording"
    if lonely := [speaker for speaker, count in per_speaker.items() if count < 2]:
        raise DbnavError(
            f"cross-validation needs two or more {what}s of each speaker; these have one: {', '.join(lonely)}"
        )
    most, repetitions = max(per_speaker.values()), max(per_text.values())
    folds = min(USUAL_FOLDS, repetitions if repetitions > 1 else most) if folds is None else folds
    if not 2 <= folds <= most:
        raise DbnavError(f"there can be 2 to {most} folds, not {folds}: no speaker has more than {most} {what}s")
    assigned = deal(utterances, groups, folds)
    speakers = np.array([each.speaker for each in utterances])
    for speaker in per_speaker:
        if len(set(assigned[speakers == speaker])) < 2:
            raise DbnavError(f"with {folds} folds, all of speaker '{speaker}' falls into one; use more folds")
    return np.unique(assigned, return_inverse=True)[1]
