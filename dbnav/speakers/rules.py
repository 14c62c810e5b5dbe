"""From the evidence about a recording to scores and a threshold.

A recording may lack video, sound, the high frequencies or a transcript. Each such case has a rule of its own, so that
the threshold holds in all of them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from dbnav.errors import check_number
from dbnav.speakers.calibration import FALSE_ACCEPTS, FEWEST_STRANGERS, Calibration, calibrate
from dbnav.speakers.cues import Cues
from dbnav.speakers.fusion import Evidence, Source, Trial, fit_sources, fused
from dbnav.speakers.recogniser import is_robust

MODEL_WEIGHT, HEARING_SLOPE = 0.5, -1.0
"""A model's usual say beside the cues of one sense, which have 1 together, and the usual slope of a cue that hears."""


class Verdict(NamedTuple):
    scores: np.ndarray
    """For each speaker, the background's too."""
    thresholds: np.ndarray
    """What each one's score must reach. -inf if strangers cannot be judged."""
    shares: dict[str, float]
    """Each source's part in the scores."""


@dataclass(frozen=True)
class Rule:
    """For recordings that have these sources. The first `cohort` speakers are those who were there at enrolment."""

    sources: Mapping[str, Source]
    cohort: int
    calibration: Calibration | None

    def __post_init__(self) -> None:
        check_number("cohort", self.cohort, 2, 1e9, whole=True)

    @property
    def equal_error_rate(self) -> float | None:
        return self.calibration.equal_error_rate if self.calibration else None

    def threshold_for(self, enrolled: int) -> float:
        return self.calibration.threshold_for(enrolled, self.cohort) if self.calibration else -np.inf

    def decide(self, evidence: Mapping[str, Evidence], enrolled: int) -> Verdict:
        """The scores and thresholds for one recording, in a set that names `enrolled` speakers."""
        scores, shares = fused(self.sources, evidence, self.cohort)
        thresholds = np.full(len(scores), self.threshold_for(enrolled))
        if self.calibration:
            scores = self.calibration.scores(scores, evidence, self.cohort)
            thresholds[self.cohort :] += self.calibration.raise_for_latecomers(evidence)
        return Verdict(scores, thresholds, shares)

    def caution(self) -> str:
        """What every report says about strangers."""
        if self.calibration is None:
            return (
                "These speakers are too few to judge strangers, so the closest is named whoever speaks. To judge them, "
                f"enrol {FEWEST_STRANGERS} or more at once, or make up the number with a background corpus."
            )
        return (
            f"The threshold aims to accept {FALSE_ACCEPTS:.0%} of strangers' recordings. It was set on "
            f"{self.calibration.strangers} speakers who were left out in turn."
        )


@dataclass(frozen=True)
class RatioRule:
    """The rule of a speaker set from dbnav's first release: one model's log-likelihood ratio, against a threshold."""

    sources: Collection[str]
    threshold: float
    equal_error_rate: float | None
    genuine_trials: int
    impostor_trials: int
    strangers: bool

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, -1e300, 1e300)
        check_number("equal_error_rate", 0 if self.equal_error_rate is None else self.equal_error_rate, 0, 100)
        for count in self.genuine_trials, self.impostor_trials:
            check_number("trials", count, 0, whole=True)

    def threshold_for(self, enrolled: int) -> float:
        return self.threshold

    def decide(self, evidence: Mapping[str, Evidence], enrolled: int) -> Verdict:
        (only,) = evidence.values()
        return Verdict(only.scores, np.full(len(only.scores), self.threshold), {})

    def caution(self) -> str:
        return (
            "An earlier dbnav enrolled these speakers. Its threshold lets many strangers pass, and its answers depend "
            "on pauses and volume. Enrol them again."
        )


def fit_rules(cues: Cues, model: str | None, trials: Sequence[Trial]) -> list[Rule]:
    """A rule for each set of sources that a recording may have, the fullest first. `model` is a model's use."""
    rules = []
    for names in _cases(cues, model):
        having = [
            each._replace(evidence={name: each.evidence[name] for name in names})
            for each in trials
            if each.evidence.keys() >= set(names)
        ]
        sources = fit_sources(_usual_sources(cues, names), having)
        scores = [fused(sources, each.with_latecomers(), each.cohort)[0] for each in having]
        rules.append(Rule(sources, len(cues.speakers), calibrate(having, scores)))
    return rules


def _usual_sources(cues: Cues, names: Sequence[str]) -> list[dict[str, Source]]:
    """The cues that hear, those that only see, and the model. Many cues of one sense must not outvote the other."""
    groups = []
    for hears in True, False:
        weights = {name: cues.cues[name].weight for name in names if name in cues.cues and cues.hears(name) == hears}
        slope = HEARING_SLOPE if hears else 0
        groups.append({name: Source(weight / sum(weights.values()), slope) for name, weight in weights.items()})
    return [*groups, {name: Source(MODEL_WEIGHT, HEARING_SLOPE / 2) for name in names if name not in cues.cues}]


def _cases(cues: Cues, model: str | None) -> list[tuple[str, ...]]:
    """Each set of sources that a recording may have, the fullest first.

    The paper's protocol never fuses. Under the other, a model is used only with the whole band.
    """
    cases = []
    fuses = is_robust(cues.training.protocol)
    for senses, is_wide in product([{"audio", "video"}, {"audio"}, {"video"}], [True, False]):
        sensed = [name for name, step in cues.front_end.steps.items() if step.streams <= senses]
        names = tuple(cues.in_use([name for name in sensed if is_wide or not cues.cues[name].wideband]))
        if model and is_wide and (names or not cues.cues):
            cases.append((*names, model) if fuses else (model,))
        cases.append(names)
    return [names for names in dict.fromkeys(cases) if names]
