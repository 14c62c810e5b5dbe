"""What the trials of a comparison show: accuracies with intervals, paired tests, confusions and error rates.

One speaker's utterances succeed and fail together, so they are worth less than as many independent ones. Intervals and
tests therefore take the speakers as the sample, and are never narrower than if the utterances were independent.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import bdtr, ndtri, stdtr, stdtrit

LEVEL = 0.05
TEST_COLUMNS = ["snr", "first", "second", "difference", "low", "high", "only_first", "only_second", "p_mcnemar", "p"]


def accuracies(trials: pd.DataFrame) -> pd.DataFrame:
    """For each model and SNR, the percentage correct with its 95% interval."""
    rows = []
    for (model, snr), own in trials.groupby(["model", "snr"], sort=False):
        right = own["correct"].to_numpy(float)
        low, high = wilson(right.mean(), effective_trials(right, own["speaker"].to_numpy(str)))
        rows.append((model, snr, *np.round([100 * right.mean(), 100 * low, 100 * high], 4), int(right.sum()), len(own)))
    return pd.DataFrame(rows, columns=["model", "snr", "accuracy", "low", "high", "correct", "trials"])


def effective_trials(right: np.ndarray, speakers: np.ndarray) -> float:
    """How many independent trials would tell as much, after Korn and Graubard (1998).

    The count is divided by the design effect, and shrunk further because few speakers show their variance poorly.
    """
    clustered, freedom = _variance_of_mean(right, speakers)
    if not freedom:
        return 0.0
    independent = right.var() / len(right)
    design_effect = max(1.0, clustered / independent) if independent else 1.0
    return len(right) / design_effect * (ndtri(1 - LEVEL / 2) / stdtrit(freedom, 1 - LEVEL / 2)) ** 2


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share of so many independent trials."""
    z = ndtri(1 - LEVEL / 2)
    centre = (share * count + z**2 / 2) / (count + z**2)
    half = z * np.sqrt(share * (1 - share) * count + z**2 / 4) / (count + z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def paired_tests(trials: pd.DataFrame) -> pd.DataFrame:
    """A test for each pair of models at each SNR. Every model has the same trials, in the same order.

    `difference` is the first model's lead in points, from `low` to `high`, and `only_first` counts the trials that only
    it got right. `p` is the larger of McNemar's exact p and that of a t-test over speakers. `p_holm` is corrected for
    all the tests in the table, and decides `significant`.
    """
    rows = []
    for snr, group in trials.groupby("snr", sort=False):
        models = dict(list(group.groupby("model", sort=False)))
        for first, second in combinations(models, 2):
            gains = models[first]["correct"].to_numpy(float) - models[second]["correct"].to_numpy(float)
            rows.append({"snr": snr, "first": first, "second": second, **_paired(gains, models[first]["speaker"])})
    table = pd.DataFrame(rows, columns=TEST_COLUMNS)
    adjusted = holm(table["p"].to_numpy(float))
    return table.assign(p_holm=adjusted, significant=adjusted < LEVEL)


def _paired(gains: np.ndarray, speakers: pd.Series) -> dict[str, float]:
    """One test's columns. `gains` is 1 where only the first model is right, and -1 where only the second is."""
    wins, losses, lead = int((gains > 0).sum()), int((gains < 0).sum()), gains.mean()
    p_mcnemar = min(1.0, 2 * bdtr(min(wins, losses), wins + losses, 0.5))
    clustered, freedom = _variance_of_mean(gains, speakers.to_numpy(str))
    if not freedom:
        p, half = 1.0, 2.0
    else:
        p = max(p_mcnemar, 2 * stdtr(freedom, -abs(lead) / np.sqrt(clustered))) if clustered else p_mcnemar
        # Agresti and Min's half a trial in each cell keeps the interval open when the models never disagree.
        count = len(gains) + 2
        independent = (wins + losses + 1 - (wins - losses) ** 2 / count) / count**2
        half = stdtrit(freedom, 1 - LEVEL / 2) * np.sqrt(max(clustered, independent))
    difference, low, high = (100 * np.clip([lead, lead - half, lead + half], -1, 1)).round(2)
    counts = {"only_first": wins, "only_second": losses}
    return {"difference": difference, "low": low, "high": high, **counts, "p_mcnemar": p_mcnemar, "p": p}


def _variance_of_mean(values: np.ndarray, speakers: np.ndarray) -> tuple[float, int]:
    """The cluster-robust variance of the values' mean, and its degrees of freedom: one less than the speakers."""
    totals = np.bincount(np.unique(speakers, return_inverse=True)[1], values - values.mean())
    freedom = len(totals) - 1
    return len(totals) / max(1, freedom) * float(totals @ totals) / len(values) ** 2, freedom


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment, which holds the chance of any false finding to the level."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)))
    return adjusted


def confusions(trials: pd.DataFrame) -> pd.DataFrame:
    """How often each speaker was taken for each, leaving out what never happened."""
    return trials.groupby(["model", "snr", "speaker", "predicted"], sort=False).size().reset_index(name="count")


def equal_error(genuine: np.ndarray, impostor: np.ndarray) -> tuple[float, float]:
    """The threshold at which false rejections and false acceptances are nearest to equal, and their mean rate there.

    A score at or above the threshold is accepted. The threshold lies half way between two scores.
    """
    scores = np.unique(np.r_[genuine, impostor])
    thresholds: np.ndarray = np.r_[scores[0], (scores[1:] + scores[:-1]) / 2]
    rejected = np.searchsorted(np.sort(genuine), thresholds) / len(genuine)
    accepted = 1 - np.searchsorted(np.sort(impostor), thresholds) / len(impostor)
    best = int(np.abs(rejected - accepted).argmin())
    return float(thresholds[best]), float(rejected[best] + accepted[best]) / 2
