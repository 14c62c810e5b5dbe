"""Joining the scores of several sources, the cues and a model, into one score for each speaker.

Each source's scores are standardised over the cohort: the speakers who were there at enrolment, the background's too.
That removes what noise and length do to all of them alike. Their weighted mean is the fused score.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dbnav.errors import check_number

IMAGINED_SPEAKERS = 3
"""The cohort is joined by so many with an impostor's usual scores, or two speakers would always get +1 and -1."""
OWN_DEVIATION, GROUP_DEVIATION, COMMON_DEVIATION = 0.5, 1.0, 10.0
"""Of the prior on a source's log weight and on its slope: what is its own, its group's, and common to all sources."""
TRIALS_PER_RECORDING = 2
"""How many independent trials a recording's noisy copies and pieces are worth."""
USUAL_NOISINESS = 0.5
LEAST_LEAD = 0.1
"""In standard deviations. No source is taken to lead by less, or to vary by less, so that none loses all its say."""


class Evidence(NamedTuple):
    """What one source says about one recording."""

    scores: np.ndarray
    """(speakers,) NaN for a speaker of whom it knows nothing."""
    noisiness: float
    """From 0 for clean sound to about 1 at 0 dB. NaN if it cannot tell."""
    frames: int


class Trial(NamedTuple):
    """A recording that was held out in cross-validation."""

    evidence: Mapping[str, Evidence]
    truth: int | None
    """The number of its speaker among the scores, or None for a stranger."""
    speaker: str
    recording: int
    """The same for a recording's noisy copies and pieces."""
    latecomers: Mapping[str, np.ndarray] = {}
    """For a stranger, each source's scores of other speakers, who were added after the training."""

    @property
    def cohort(self) -> int:
        return len(next(iter(self.evidence.values())).scores)

    def with_latecomers(self) -> dict[str, Evidence]:
        """The evidence, with their scores after the cohort's."""
        return {
            name: each._replace(scores=np.append(each.scores, self.latecomers.get(name, ())))
            for name, each in self.evidence.items()
        }


@dataclass(frozen=True)
class Source:
    """Its weight in a recording is `weight * exp(slope * (noisiness - USUAL_NOISINESS))`."""

    weight: float
    slope: float = 0.0
    impostor_mean: float = 0.0
    impostor_variance: float = 0.0
    """Within one recording. 0 if there were no trials to tell."""

    def __post_init__(self) -> None:
        check_number("weight", self.weight, 1e-30, 1e30)
        check_number("slope", self.slope, -100, 100)
        check_number("impostor_mean", self.impostor_mean, -1e100, 1e100)
        check_number("impostor_variance", self.impostor_variance, 0, 1e200)

    def standardised(self, scores: np.ndarray, cohort: int) -> np.ndarray:
        """The scores in standard deviations of the first `cohort`. A speaker without a score gets 0."""
        known = scores[:cohort][np.isfinite(scores[:cohort])]
        imagined = IMAGINED_SPEAKERS if self.impostor_variance else 0
        count = max(1, len(known) + imagined)
        mean = (known.sum() + imagined * self.impostor_mean) / count
        variance = (np.square(known - mean).sum() + imagined * self.impostor_variance) / count
        return np.nan_to_num((scores - mean) / (np.sqrt(variance) or 1), neginf=-100)


def fused(
    sources: Mapping[str, Source], evidence: Mapping[str, Evidence], cohort: int
) -> tuple[np.ndarray, dict[str, float]]:
    """Each speaker's fused score, and the share that each source in `evidence` had in it."""
    offset = noisiness(evidence) - USUAL_NOISINESS
    weights = {name: sources[name].weight * np.exp(sources[name].slope * offset) for name in evidence}
    shares = {name: float(weight / sum(weights.values())) for name, weight in weights.items()}
    parts = [shares[name] * sources[name].standardised(each.scores, cohort) for name, each in evidence.items()]
    return np.sum(parts, axis=0), shares


def noisiness(evidence: Mapping[str, Evidence]) -> float:
    """The mean of the sources' estimates."""
    estimates = [each.noisiness for each in evidence.values() if not np.isnan(each.noisiness)]
    return sum(estimates) / len(estimates) if estimates else USUAL_NOISINESS


def fit_sources(groups: Sequence[Mapping[str, Source]], trials: Sequence[Trial]) -> dict[str, Source]:
    """The sources with the weights that best name the trials' speakers, by multinomial logistic regression.

    They come with their usual weights. Times their `_steadiness`, those are the centre of the prior. The sources of a
    group, such as all the cues of the voice, are expected to be good or bad together. Every trial has every source.
    """
    sources = {name: _with_impostors(name, source, trials) for group in groups for name, source in group.items()}
    genuine = [each for each in trials if each.truth is not None]
    if len(sources) < 2 or not genuine:
        return sources
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    sizes = np.array([each.cohort for each in genuine])
    scores = np.zeros((len(genuine), len(sources), sizes.max()))
    for row, trial, size in zip(scores, genuine, sizes, strict=True):
        row[:, :size] = [source.standardised(trial.evidence[name].scores, size) for name, source in sources.items()]
    absent = np.where(np.arange(sizes.max()) < sizes[:, None], 0, -np.inf)
    truth = np.arange(len(genuine)), np.array([each.truth for each in genuine])
    offsets = np.array([noisiness(each.evidence) for each in genuine]) - USUAL_NOISINESS
    conditions = np.column_stack([np.ones(len(genuine)), offsets])
    usual = np.array([(np.log(each.weight), each.slope) for each in sources.values()]).T
    usual[0] += np.log(_steadiness(scores + absent[:, None], truth[1]))
    members = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    together = GROUP_DEVIATION**2 * np.equal.outer(members, members) + COMMON_DEVIATION**2
    precision = np.linalg.inv(OWN_DEVIATION**2 * np.eye(len(members)) + together)
    worth = TRIALS_PER_RECORDING * len({each.recording for each in genuine}) / len(genuine)

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        """`flat` holds the changes of the log weights, and then those of the slopes."""
        changes = flat.reshape(2, -1)
        weights = np.exp(conditions @ (usual + changes))
        logs = log_softmax(np.einsum("ts,tsm->tm", weights, scores) + absent, axis=1)
        errors = np.exp(logs)
        errors[truth] -= 1
        gradient = conditions.T @ (weights * np.einsum("tm,tsm->ts", errors, scores))
        value = -worth * logs[truth].sum() + 0.5 * (changes @ precision * changes).sum()
        return value, (worth * gradient + changes @ precision).ravel()

    start = np.zeros(2 * len(sources))
    logs, slopes = usual + minimize(cost, start, jac=True, bounds=[(-6, 6)] * len(start)).x.reshape(2, -1)
    found = zip(sources.items(), np.exp(logs).tolist(), slopes.tolist(), strict=True)
    return {name: replace(source, weight=weight, slope=slope) for (name, source), weight, slope in found}


def _steadiness(scores: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """For each source of (trials, sources, speakers) scores, Fisher's weight as a share of the best source's.

    That is the mean over the variance of the true speaker's lead. A small enrolment often has all its trials right
    under any weights, so that the regression learns nothing, but the leads still tell a sure source from a lucky one.
    """
    is_true = (np.arange(scores.shape[2]) == truths[:, None])[:, None]
    leads = np.where(is_true, scores, -np.inf).max(axis=2) - np.where(is_true, -np.inf, scores).max(axis=2)
    weights = np.maximum(leads.mean(axis=0), LEAST_LEAD) / (leads.var(axis=0) + LEAST_LEAD**2)
    return weights / weights.max()


def _with_impostors(name: str, source: Source, trials: Sequence[Trial]) -> Source:
    """The source, knowing its usual score for a wrong speaker and the usual variance of a trial's scores."""
    means, variances = [], []
    for trial in trials:
        scores = trial.evidence[name].scores
        is_known = np.isfinite(scores)
        if (is_wrong := is_known & (np.arange(len(scores)) != trial.truth)).any():
            means.append(scores[is_wrong].mean())
            variances.append(scores[is_known].var())
    if not means:
        return source
    return replace(source, impostor_mean=float(np.median(means)), impostor_variance=float(np.median(variances)))
