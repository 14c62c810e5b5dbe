"""The score below which a recording is a stranger's, from how strangers scored in cross-validation.

A speaker's score is how far they stand above the runners-up in the cohort, less what the best speaker usually reaches
for a stranger in that noise and at that length. One threshold then serves all noise levels and lengths.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from dbnav.errors import check_number
from dbnav.speakers.fusion import Evidence, Trial, noisiness
from dbnav.speakers.statistics import equal_error

FALSE_ACCEPTS = 0.05
"""The share of strangers' recordings that the threshold aims to let pass."""
FEWEST_STRANGERS = 15
"""With fewer speakers to play the stranger, the share that really passes is too often far from the aim."""
RUNNERS_UP = 5


@dataclass(frozen=True)
class Calibration:
    """`trend` and `longest` describe a stranger's best margin, and `threshold` and `tail` what remains of it."""

    trend: Sequence[float]
    """Its value for one frame of clean sound, and its slopes in the noisiness and in the log of the frames."""
    longest: int
    """Frames. The trend is not followed beyond them."""
    threshold: float
    """For a set in which the whole cohort is enrolled."""
    tail: float
    """Raising the threshold by this lets e times fewer strangers pass."""
    latecomers: Sequence[float]
    """As `trend`, for how much higher an added speaker's threshold must be."""
    equal_error_rate: float | None
    """In percent, over all the noise levels and lengths of the cross-validation."""
    strangers: int
    trials: int

    def __post_init__(self) -> None:
        for trend in self.trend, self.latecomers:
            check_number("a trend's length", len(trend), 3, 3)
        for number in *self.trend, *self.latecomers, self.threshold, self.tail:
            check_number("threshold", number, -1e100, 1e100)
        check_number("equal_error_rate", 0 if self.equal_error_rate is None else self.equal_error_rate, 0, 100)
        for count in self.longest, self.strangers, self.trials:
            check_number("trials", count, 1, 1e15, whole=True)

    def scores(self, fused: np.ndarray, evidence: Mapping[str, Evidence], cohort: int) -> np.ndarray:
        """The fused scores on the threshold's scale, in the same order."""
        return margins(fused, cohort) - _conditions(evidence, self.longest) @ self.trend

    def threshold_for(self, enrolled: int, cohort: int) -> float:
        """Each enrolled speaker is one more for a stranger to resemble. A background's speakers accept nobody."""
        return self.threshold + self.tail * float(np.log(max(enrolled / cohort, 2 * FALSE_ACCEPTS)))

    def raise_for_latecomers(self, evidence: Mapping[str, Evidence]) -> float:
        """The shared mixtures never heard an added speaker, nor a stranger, and that makes the two look alike."""
        return max(0.0, float(_conditions(evidence, self.longest) @ self.latecomers))


def margins(fused: np.ndarray, cohort: int) -> np.ndarray:
    """How far each score is above the cohort's runners-up, in standard deviations of the cohort without its best."""
    others = np.sort(fused[:cohort])[:-1]
    return (fused - others[-RUNNERS_UP:].mean()) / (others.std() or 1)


def calibrate(trials: Sequence[Trial], fused: Sequence[np.ndarray]) -> Calibration | None:
    """From the trials and their fused scores, the latecomers' too. None if there were too few strangers to tell."""
    is_stranger = np.array([each.truth is None for each in trials], dtype=bool)
    strangers = len({each.speaker for each in trials if each.truth is None})
    if strangers < FEWEST_STRANGERS:
        return None
    longest = max(_frames(each.evidence) for each in trials)
    conditions = np.array([_conditions(each.evidence, longest) for each in trials])
    split = [np.split(margins(own, each.cohort), [each.cohort]) for each, own in zip(trials, fused, strict=True)]
    best = np.array([of_cohort.max() for of_cohort, _ in split])
    trend = np.linalg.lstsq(conditions[is_stranger], best[is_stranger])[0]
    scores = best - conditions @ trend
    lenient, threshold = np.quantile(scores[is_stranger], [1 - np.e * FALSE_ACCEPTS, 1 - FALSE_ACCEPTS]).tolist()
    raised = (
        _limit_for_latecomers(list(compress(split, is_stranger)), conditions[is_stranger]) - trend - [threshold, 0, 0]
    )
    rate = None if is_stranger.all() else round(100 * equal_error(scores[~is_stranger], scores[is_stranger])[1], 2)
    return Calibration(
        trend.tolist(), longest, threshold, threshold - lenient, raised.tolist(), rate, strangers, len(trials)
    )


def _limit_for_latecomers(split: Sequence[Sequence[np.ndarray]], conditions: np.ndarray) -> np.ndarray:
    """The trend of the margin that strangers reach as often for one latecomer as for one of the cohort."""
    best = np.array([late.max() for _, late in split])
    share = np.mean([len(late) / len(of_cohort) for of_cohort, late in split])
    trend = np.linalg.lstsq(conditions, best)[0]
    trend[0] += np.quantile(best - conditions @ trend, 1 - min(1, FALSE_ACCEPTS * share))
    return trend


def _frames(evidence: Mapping[str, Evidence]) -> int:
    return max(each.frames for each in evidence.values())


def _conditions(evidence: Mapping[str, Evidence], longest: int) -> np.ndarray:
    """What a trend is multiplied by: 1, the noisiness, and the log of the frames."""
    return np.array([1, noisiness(evidence), np.log(min(_frames(evidence), longest))])
