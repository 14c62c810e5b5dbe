"""Means and variances of frames in which values may be missing."""

import numpy as np

from dbnav.cpds.arithmetic import ratio
from dbnav.cpds.column_sums import sums_about
from dbnav.cpds.data import frames_with_gaps


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance over the values that are present; 0 for an empty column."""
    if not len(values):
        return np.zeros(values.shape[1]), np.zeros(values.shape[1])
    # Sums about one of the column's own values keep their digits, and are exactly 0 for a constant column.
    centre = np.nan_to_num(values[0] if not np.isnan(values[0]).any() else np.fmax.reduce(values, axis=0))
    count, first, second = sums_about(np.ascontiguousarray(values, dtype=float), centre)
    shift = ratio(first, count, 0)
    return centre + shift, np.maximum(ratio(second, count, 0) - shift**2, 0)


def covariate_moments(covariates: np.ndarray) -> np.ndarray:
    """The mean of u u' over the frames that have them all, where u is 1 and the covariates."""
    if not covariates.shape[1]:
        return np.full((1, 1), float(len(covariates) > 0))
    regressors = np.c_[np.ones(len(covariates)), covariates].compress(~frames_with_gaps(covariates), axis=0)
    return regressors.T @ regressors / max(1, len(regressors))


def standardised(values: np.ndarray) -> np.ndarray:
    """Each column in its own deviations from its mean, so that all fit one scale."""
    mean, variance = moments(values)
    return (values - mean) / np.sqrt(np.where(variance > 0, variance, 1))
