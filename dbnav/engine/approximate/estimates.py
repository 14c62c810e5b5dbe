"""How far an approximate answer is from the exact one, judged by how far it is from other approximations.

benchmarks/inference chose the constants on its seeds 0 and 1, and reports on others.
"""

import copy
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dbnav.engine.approximate.ladders import Rung
from dbnav.engine.results import GaussianMarginals, Marginals, MostlyKnown, Path, expanded

Answer = TypeVar("Answer", Marginals, list[Path])

AIM = 0.6
"""Climbing stops at this share of `max_error`. An answer is refused only if it cannot get below the whole of it."""
SPARSE_FACTOR = 0.6
"""The wider of two sparse runs has about this share of their difference as its error."""
FACTORED_FACTOR = 1.8
"""The same for two sets of clusters, if the better cuts as many links as only one of the two cuts."""
SHARED_MISS, MOST_SHARED_MISS = 0.1, 0.015
"""A sparse run that drops much can miss the same better path as another. This share of what it drops is error too."""
WITNESSES = 2
"""Different clusters often find the same wrong path, so this many sparse runs must first fail to find a better one."""
LIKELIHOOD_NOISE = 2.0
"""In nats. A sparse log-likelihood is hardly ever this much above the true one."""


class Attempt(NamedTuple, Generic[Answer]):
    rung: Rung
    answer: Answer


class Verdict(NamedTuple, Generic[Answer]):
    """The best of some attempts."""

    attempt: Attempt[Answer]
    error: float
    """Infinite if there is nothing to compare it with."""
    nats: float = math.inf
    """How far its log-likelihood is from that of the attempt that it was compared with."""
    awaits_sparse: bool = False
    """Whether it should stand only if the sparse frontier has no more runs to offer."""


def first_result(answer: Marginals | list[Path]) -> Marginals | Path:
    return answer[0] if isinstance(answer, list) else answer


def judge_marginals(attempts: Sequence[Attempt[Marginals]]) -> Verdict[Marginals]:
    """The candidates are the last attempt of each kind. Each is compared with the one before it, and with the other."""
    if attempts[-1].answer.exact:
        return Verdict(attempts[-1], 0.0, 0.0)
    sparse = [each for each in attempts if each.rung.is_sparse]
    factored = [each for each in attempts if not each.rung.is_sparse]
    verdicts = [Verdict(attempts[-1], math.inf)]
    if len(sparse) > 1 and sparse[-1].rung.runs != sparse[-2].rung.runs:  # A first average awaits its partner.
        sparse.pop()
    if len(sparse) > 1:
        verdicts.append(_compared(sparse[-1], sparse[-2], SPARSE_FACTOR))
    if factored:
        verdict = _among_factored(factored)
        verdicts.append(verdict._replace(error=max(verdict.error, _shortfall(factored[-1].answer, sparse))))
    if sparse and factored:
        verdicts.append(_compared(factored[-1], sparse[-1], 1.0))
    return min(verdicts, key=lambda verdict: verdict.error)


def judge_paths(attempts: Sequence[Attempt[list[Path]]]) -> Verdict[list[Path]]:
    """The likeliest paths are the best. Their error is how much they differ from the nearest other attempt's."""
    if attempts[-1].answer[0].dropped == 0 or attempts[-1].rung.cut == frozenset():
        return Verdict(attempts[-1], 0.0, 0.0)
    best = max(reversed(attempts), key=lambda attempt: [path.log_probability for path in attempt.answer])
    verdicts, sparse_runs = [Verdict(best, math.inf)], sum(each.rung.is_sparse for each in attempts)
    for other in (each for each in attempts if each is not best):
        error = paths_apart(best.answer, other.answer)
        if sparse := next((each for each in (best, other) if each.rung.is_sparse), None):
            error += min(SHARED_MISS * (sparse.answer[0].dropped or 0), MOST_SHARED_MISS)
        verdicts.append(Verdict(best, error, awaits_sparse=not sparse and sparse_runs < WITNESSES))
    return min(verdicts, key=lambda verdict: (verdict.error, verdict.awaits_sparse))


def averaged(runs: Sequence[Marginals]) -> Marginals:
    """The mean of sparse runs that differ in their random draws."""
    mean = copy.copy(runs[0])
    mean.kept = {
        name: own if _is_known(own) else np.mean([run[name] for run in runs], axis=0) for name, own in mean.kept.items()
    }
    mean.log_likelihood = float(np.logaddexp.reduce([run.log_likelihood for run in runs])) - math.log(len(runs))
    return mean


def marginals_apart(first: Marginals, second: Marginals) -> float:
    """The probability that would have to move between states, on average over the frames and the uncertain nodes.

    Gaussian nodes are averaged on their own, and the larger of the two averages counts.
    """
    discrete, continuous = [], []
    for name, own in first.kept.items():
        if isinstance(own, GaussianMarginals):
            continuous.append(_gaussians_apart(own, second[name]))
        elif not _is_known(own):
            discrete.append(np.abs(first[name] - second[name]).sum(axis=1).mean() / 2)
    return max((fmean(each) for each in (discrete, continuous) if each), default=0.0)


def _gaussians_apart(first: GaussianMarginals, second: GaussianMarginals) -> float:
    """The same for each dimension that is not known, to first order in the gaps of the means and of the deviations."""
    deviation = np.maximum(first.deviation, second.deviation)
    unknown = deviation > 1e-9 * np.abs(first.mean)
    shift = (first.mean - second.mean) / math.sqrt(2 * math.pi)
    stretch = (first.deviation - second.deviation) * math.sqrt(2 / (math.pi * math.e))
    moved = np.hypot(shift, stretch)[unknown] / deviation[unknown]
    return float(np.minimum(moved, 1).mean()) if len(moved) else 0.0


def _is_known(marginals: Any) -> bool:
    return isinstance(marginals, MostlyKnown) and not len(marginals.missing)


def _compared(attempt: Attempt[Marginals], other: Attempt[Marginals], factor: float) -> Verdict[Marginals]:
    """Marginals can agree where log-likelihoods do not, so the nats for each frame and node count as a distance too."""
    nats = abs(attempt.answer.log_likelihood - other.answer.log_likelihood)
    values = _frames(attempt.answer) * len(attempt.answer)
    return Verdict(attempt, factor * max(marginals_apart(attempt.answer, other.answer), nats / values), nats)


def _among_factored(attempts: Sequence[Attempt[Marginals]]) -> Verdict[Marginals]:
    """Each cut link adds an error, and the difference shows those of the links that only one of two runs cuts.

    The errors are taken to be independent, unless most are unseen: then they are taken to add up.
    """
    last = attempts[-1]
    assert last.rung.cut is not None
    if not last.rung.cut:
        return Verdict(last, 0.0, 0.0)
    verdicts = []
    for other in attempts[-3:-1]:  # Two, because one set of clusters can agree with the next by chance.
        if differing := last.rung.cut.symmetric_difference(other.rung.cut or ()):
            ratio = len(last.rung.cut) / len(differing)
            verdicts.append(_compared(last, other, FACTORED_FACTOR * max(ratio, math.sqrt(ratio))))
    if not verdicts:
        return Verdict(last, math.inf)
    return Verdict(last, fmean(each.error for each in verdicts), fmean(each.nats for each in verdicts))


def _shortfall(factored: Marginals, sparse: Sequence[Attempt[Marginals]]) -> float:
    """The nats a frame by which some sparse run has shown the frames to be likelier than the factored frontier says."""
    shown = max((each.answer.log_likelihood for each in sparse), default=-math.inf)
    return (shown - LIKELIHOOD_NOISE - factored.log_likelihood) / _frames(factored)


def _frames(marginals: Marginals) -> int:
    return len(expanded(next(iter(marginals.kept.values()))))


def paths_apart(first: list[Path], second: list[Path]) -> float:
    """The share of states that differ. A list that lacks some of the other's paths is wholly apart."""
    if len(first) != len(second):
        return 1.0
    pairs = zip(first, second, strict=True)
    shares = [np.mean(own.indices[name] != other.indices[name]) for own, other in pairs for name in own.indices]
    return float(np.mean(shares)) if shares else 0.0
