"""The ratio below which a recording is of an unknown speaker, found by rehearsing on the enrolment recordings."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings
from dbnav.errors import check_number
from dbnav.recordings.folds import deal, inseparable
from dbnav.speakers.recogniser import Recogniser
from dbnav.speakers.statistics import equal_error
from dbnav.support.parallel import in_order

ROUNDS = 3
LEAST_SPEAKERS_FOR_STRANGERS = 4
"""With fewer, the shared model of those who are left would be too unlike the real one."""

Train = Callable[[Sequence[Utterance], Settings], Recogniser]


@dataclass(frozen=True)
class Calibration:
    """Without trials, the threshold is 0: a speaker's model must beat the shared one."""

    threshold: float = 0.0
    equal_error_rate: float | None = None
    """In percent."""
    genuine_trials: int = 0
    impostor_trials: int = 0
    strangers: bool = False
    """Whether the impostors were left out of the shared model too, as real strangers are."""

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, -1e300, 1e300)
        check_number("equal_error_rate", 0 if self.equal_error_rate is None else self.equal_error_rate, 0, 100)
        for count in self.genuine_trials, self.impostor_trials:
            check_number("trials", count, 0, whole=True)

    def caution(self) -> str:
        """What every report says beside the threshold."""
        measured = "there were too few recordings to measure how often it errs"
        if self.equal_error_rate is not None:
            errors = f"{self.equal_error_rate:.0f}% of {self.genuine_trials + self.impostor_trials} trials"
            measured = f"enrolment's erred in {errors}, and real strangers can pass far more often"
        return f"The threshold does not reliably tell strangers from enrolled speakers: {measured}."


def calibrate(train: Train, utterances: Sequence[Utterance], settings: Settings) -> Calibration:
    """Each round trains without a third of each speaker's recordings, and without a third of the speakers.

    What was held out is scored as it would have been trained on: with its noisy copies, if the protocol has them.
    """
    speakers = list(dict.fromkeys(each.speaker for each in utterances))
    held, has_strangers = _rounds(utterances, speakers), len(speakers) >= LEAST_SPEAKERS_FOR_STRANGERS
    tasks = []
    for number in range(ROUNDS):
        strangers = speakers[number::ROUNDS] if has_strangers else []
        tested = [each for each, own in zip(utterances, held, strict=True) if own == number]
        seen = [u for u, own in zip(utterances, held, strict=True) if own != number and u.speaker not in strangers]
        if tested:
            tasks.append(partial(_rehearse, train, seen, tested, has_strangers, {**settings, "workers": 1}))
    found = in_order(operator.call, tasks, settings.get("workers"))
    genuine, impostor = (np.array([ratio for each in found for ratio in each[kind]]) for kind in (0, 1))
    if not (len(genuine) and len(impostor)):
        return Calibration()
    threshold, rate = equal_error(genuine, impostor)
    return Calibration(threshold, round(100 * rate, 2), len(genuine), len(impostor), has_strangers)


def _rounds(utterances: Sequence[Utterance], speakers: Sequence[str]) -> np.ndarray:
    """The round in which each utterance is held out, or -1 for never. Sessions stay whole if a speaker has several."""
    rounds = np.full(len(utterances), -1)
    for speaker in speakers:
        numbers = np.array([number for number, each in enumerate(utterances) if each.speaker == speaker])
        own = [utterances[number] for number in numbers]
        if len({each.session for each in own}) == 1:
            own = [replace(each, session=None) for each in own]
        if len(groups := inseparable(own, 1)) > 1:
            rounds[numbers] = deal(own, groups, ROUNDS)
    return rounds


def _rehearse(
    train: Train, seen: Sequence[Utterance], tested: Sequence[Utterance], has_strangers: bool, settings: Settings
) -> tuple[list[float], list[float]]:
    """The enrolled speakers' own ratios, and the best ratios that impostors reach."""
    recogniser = train(seen, settings)
    fed = recogniser.feed(recogniser.training.copies(recogniser.front_end, tested), 1)
    names, genuine, impostor = np.array(list(recogniser.speakers)), [], []
    for utterance, ratios in zip(fed.utterances, recogniser.score(fed, **settings).ratios, strict=True):
        is_own = names == utterance.speaker
        genuine += ratios[is_own].tolist()
        if not (has_strangers and is_own.any()):
            impostor.append(ratios[~is_own].max())
    return genuine, impostor
