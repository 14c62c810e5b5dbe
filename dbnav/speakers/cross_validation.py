"""Trials on the enrolment recordings, from which the sources' weights and the threshold for strangers are learnt."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings
from dbnav.recordings.folds import deal, inseparable
from dbnav.speakers.calibration import FEWEST_STRANGERS
from dbnav.speakers.cues import Reading, speakers_of
from dbnav.speakers.fusion import Evidence, Trial
from dbnav.speakers.panel import Panel
from dbnav.support.parallel import in_order

FOLDS = 3
MOST_TRIALS = 1500
"""Of whole recordings in one fold. Each is scored against every speaker, so more would make enrolment quadratic."""
SHORTEST_PIECE = 40
"""Frames."""

Train = Callable[[Sequence[Reading], Settings], Panel]


def cross_validate(
    train: Train, readings: Sequence[Reading], originals: int, seed: int, settings: Settings
) -> list[Trial]:
    """Each fold trains without a third of each speaker's recordings. Of many speakers, it leaves a third out too.

    `readings` are of `originals` utterances and then of their noisy copies, in the same order. What was held out is
    tested whole, and as a random piece.
    """
    utterances = [each.original for each in readings[:originals]]
    speakers = speakers_of(readings)
    recordings = np.arange(len(readings)) % originals
    folds, tasks = _folds(utterances)[recordings], []
    for fold in range(FOLDS):
        strangers = set(speakers[fold::FOLDS] if len(speakers) >= FEWEST_STRANGERS else ())
        is_tested = (folds == fold) | np.array([each.utterance.speaker in strangers for each in readings])
        rng = np.random.default_rng([seed, fold])
        chosen = np.sort(rng.permutation(np.flatnonzero(is_tested))[:MOST_TRIALS])
        tested = [(int(recordings[number]), readings[number]) for number in chosen]
        if tested:
            seen = list(compress(readings, ~is_tested))
            late = [each for each in readings if each.utterance.speaker in strangers]
            tasks.append(partial(_trials, train, seen, late, tested, rng, {**settings, "workers": 1}))
    return [trial for found in in_order(operator.call, tasks, settings.get("workers")) for trial in found]


def _folds(utterances: Sequence[Utterance]) -> np.ndarray:
    """The fold in which each utterance is held out, or -1 for never. Sessions stay whole if a speaker has several."""
    folds = np.full(len(utterances), -1)
    speakers = np.array([each.speaker for each in utterances])
    for turn, speaker in enumerate(dict.fromkeys(speakers)):
        numbers = np.flatnonzero(speakers == speaker)
        own = [utterances[number] for number in numbers.tolist()]
        if len({each.session for each in own}) == 1:
            own = [replace(each, session=None) for each in own]
        if len(groups := inseparable(own, 1)) > 1:
            folds[numbers] = (deal(own, groups, FOLDS) + turn + 1) % FOLDS  # a speaker is a stranger in fold `turn`
    return folds


def _trials(
    train: Train,
    seen: Sequence[Reading],
    late: Sequence[Reading],
    tested: Sequence[tuple[int, Reading]],
    rng: np.random.Generator,
    settings: Settings,
) -> list[Trial]:
    """The strangers' readings `late` are added to the trained panel, to show how strangers score as added speakers."""
    panel, cohort = train(seen, settings), len(speakers_of(seen))
    if late:
        panel = panel.with_speakers(late, settings)
    numbers = {speaker: number for number, speaker in enumerate(panel.cues.speakers)}

    def trial(evidence: Mapping[str, Evidence], speaker: str, recording: int) -> Trial:
        of_cohort = {name: each._replace(scores=each.scores[:cohort]) for name, each in evidence.items()}
        if (own := numbers[speaker]) < cohort:
            return Trial(of_cohort, own, speaker, recording)
        latecomers = {name: np.delete(each.scores, own)[cohort:] for name, each in evidence.items()}
        return Trial(of_cohort, None, speaker, recording, latecomers)

    wholes = panel.evidence([reading for _, reading in tested], settings)
    trials = []
    for (recording, reading), whole in zip(tested, wholes, strict=True):
        trials.append(trial(whole, reading.utterance.speaker, recording))
        if piece := _piece(reading, rng):
            trials.append(trial(panel.cues.evidence(piece), reading.utterance.speaker, recording))
    return trials


def _piece(reading: Reading, rng: np.random.Generator) -> Reading | None:
    """The same part of every cue, of a log-uniform length. None if the recording is short already."""
    longest = max(map(len, reading.frames.values()), default=0)
    if longest < 2 * SHORTEST_PIECE:
        return None
    share = np.exp(rng.uniform(np.log(SHORTEST_PIECE / longest), 0))
    start = rng.uniform(0, 1 - share)
    frames = {name: own[int(start * len(own)) :][: 1 + int(share * len(own))] for name, own in reading.frames.items()}
    return reading._replace(frames=frames)
