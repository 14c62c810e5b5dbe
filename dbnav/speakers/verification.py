"""How well scores tell a claimed speaker from an impostor: equal error rate, detection cost and DET curves."""

import numpy as np
import pandas as pd

from dbnav.speakers.statistics import equal_error

SCORE = "score:"
"""The start of the name of each enrolled speaker's column in a table of scores."""
TARGET_PRIOR = 0.01
"""In the detection cost, as in the VoxCeleb and NIST evaluations. A miss and a false alarm both cost 1."""


def verification(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For each model and SNR, a row of error rates, and the points of a DET curve. Rates are in percent.

    Each score is one trial: a target trial in the column of the row's own speaker, and else a non-target one.
    """
    columns = [name for name in scores.columns if name.startswith(SCORE)]
    claimed = np.array([name.removeprefix(SCORE) for name in columns])
    rows, curves = [], []
    for (model, snr), own in scores.groupby(["model", "snr"], sort=False):
        matrix, is_target = own[columns].to_numpy(), own["speaker"].to_numpy(str)[:, None] == claimed
        targets, others = matrix[is_target], matrix[~is_target]
        thresholds, misses, false_alarms = det_curve(targets, others)
        costs = misses + false_alarms * (1 - TARGET_PRIOR) / TARGET_PRIOR
        rates = {"eer": round(100 * equal_error(targets, others)[1], 4), "min_dcf": round(costs.min(), 4)}
        rows.append({"model": model, "snr": snr, **rates, "targets": len(targets), "non_targets": len(others)})
        points = {"threshold": thresholds, "miss": 100 * misses, "false_alarm": 100 * false_alarms}
        curves.append(pd.DataFrame({"model": model, "snr": snr, **points}).round(6))
    return pd.DataFrame(rows), pd.concat(curves, ignore_index=True)


def det_curve(targets: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rising thresholds, and the shares of misses and of false alarms if scores at or above each are accepted.

    Only a target's score can be the best threshold for any cost, so those are the points, and one that accepts nothing.
    """
    thresholds: np.ndarray = np.r_[np.unique(targets), np.inf]
    misses = np.searchsorted(np.sort(targets), thresholds) / len(targets)
    false_alarms = 1 - np.searchsorted(np.sort(others), thresholds) / len(others)
    return thresholds, misses, false_alarms
