"""The priors that training uses unless a file says `prior`, and the scales of the data that they rest on.

They have one purpose: that nothing which training has not seen becomes impossible. So they are worth a hundredth of
an observation, and move a well-determined maximum of the likelihood by about 1e-5 nats.
"""

import math
from statistics import NormalDist

import numpy as np

STRENGTH = 0.01
"""In observations."""
SAMPLE_FRAMES = 2048
"""Scales are measured on this many frames, spread evenly over the data."""
SAMPLE_NUMBERS, FEWEST_SAMPLE_FRAMES = 1 << 17, 384
"""Wide frames are fewer, or measuring them would take longer than a step of EM."""


def pseudo_counts(probabilities: np.ndarray) -> np.ndarray:
    """The imagined count of each entry of a table: none for a zero, and at most one observation in a row."""
    possible = probabilities > 0
    return possible * np.minimum(STRENGTH, 1 / possible.sum(axis=-1, keepdims=True))


def log_dirichlet(probabilities: np.ndarray) -> np.ndarray:
    """Each row's log prior under `pseudo_counts`. It is 0 for a uniform row, and negative for any other."""
    possible = probabilities > 0
    count = possible.sum(axis=-1)
    logs = np.log(probabilities, where=possible, out=np.zeros(probabilities.shape)).sum(axis=-1)
    return np.minimum(STRENGTH, 1 / count) * (logs + count * np.log(count))


def scarcity(frames: float, parameters: float) -> float:
    """1 if there is at most a frame for each parameter, and next to 0 from ten frames on."""
    return math.exp(min(0.0, 1 - frames / parameters))


def sampled_pairs(length: int, dim: int = 1) -> np.ndarray:
    """The first frames of the pairs of successive frames on which the scales of `dim` separate columns are measured."""
    count = min(max(SAMPLE_NUMBERS // dim, FEWEST_SAMPLE_FRAMES), SAMPLE_FRAMES, max(0, length - 1))
    return np.linspace(0, length - 2, count).astype(np.intp)


def noise_variance(steps: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each column's variance within a state, roughly, from the `steps` between successive frames.

    The column's whole `variance` will not do: states can lie a million deviations apart. The small steps are those
    within the quieter states, so the least of the estimates from three quantiles is taken.
    """
    if not len(steps):
        return variance
    sizes = np.abs(steps.T, order="C")
    unusable = ~(sizes > 0)
    sizes[unusable] = np.inf
    sizes.sort()
    counts, least = len(steps) - np.count_nonzero(unusable, axis=1), variance
    for level in (0.05, 0.25, 0.5):
        quantile = sizes[np.arange(len(sizes)), (level * counts).astype(np.intp)]
        least = np.minimum(least, 0.5 * (quantile / NormalDist().inv_cdf(0.5 + level / 2)) ** 2)
    return least


def repeat_floor(sample: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The least variance that each column's repeated values can stand for; 0 where none repeats.

    A sensor that rounds or clips gives one value for a whole interval. The interval is taken to be as wide as the
    distance from the commonest value within which there are as many other values, but no wider than a deviation of
    the `noise`. A uniform distribution over it has the variance width**2 / 12.
    """
    ordered, widths = np.sort(sample, axis=0), np.zeros(sample.shape[1])
    for column in np.flatnonzero((ordered[1:] == ordered[:-1]).any(axis=0)):
        values = ordered[~np.isnan(ordered[:, column]), column]
        distinct, counts = np.unique(values, return_counts=True)
        distances = np.sort(np.abs(values - distinct[counts.argmax()]))
        widths[column] = distances[min(2 * counts.max(), len(values)) - 1]
    return np.minimum(widths**2, noise) / 12
