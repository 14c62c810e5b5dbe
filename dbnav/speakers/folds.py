"""What a comparison trains and tests on: folds in which every speaker is enrolled, or a separate test set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbnav.corpora.manifest import Manifest, Utterance
from dbnav.errors import DbnavError, refuse, suggestion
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


def check_test_set(training: Manifest, test: Manifest, workers: int | None = None) -> list[str]:
    """Refuse a test set that shares a recording with the training set, and give notes on what else it should know."""
    enrolled = dict.fromkeys(each.speaker for each in training.utterances)
    tested = dict.fromkeys(each.speaker for each in test.utterances)
    strangers, folded = [name for name in tested if name not in enrolled], {name.casefold() for name in enrolled}
    if len(strangers) == len(tested):
        raise DbnavError(f"{test.path}: none of its speakers is in {training.path}")
    problems = [
        f"{test.path}: speaker '{name}' differs from one in {training.path} only in case. {suggestion(name, enrolled)}"
        for name in strangers
        if name.casefold() in folded
    ]
    both = [replace(each, session=None) for each in (*training.utterances, *test.utterances)]
    for first, *rest in inseparable(both, workers):
        if first < len(training.utterances):
            copies = [both[number].recording.path for number in rest if number >= len(training.utterances)]
            problems += [
                f"{path}: this test recording is trained on, as {both[first].recording.path}" for path in copies
            ]
    refuse(problems)
    notes = []
    if strangers:
        notes.append(f"{test.path}: not enrolled, so counted only as impostors in verification: {', '.join(strangers)}")
    days = [{(each.speaker, each.session) for each in own.utterances if each.session} for own in (training, test)]
    if shared := days[0] & days[1]:
        notes.append(f"{test.path}: {len({name for name, _ in shared})} speakers are tested in a session of training")
    return notes
