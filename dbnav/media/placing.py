"""Placing sound by its timestamps, as a player does to keep it in step with the pictures.

Samples laid end to end leave their timestamps behind when packets are lost, and when the sound card's clock runs at
another speed than the file's. A loss shows as a jump, and becomes silence. A wrong speed shows as a drift, and the
sound is stretched to undo it. Timestamps also jitter, which must change nothing.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dbnav.media.spool import Spool, blocks

TOLERANCE_S = 0.008
"""Sound that stays this close to its timestamps is left exactly as it was decoded."""

_SMOOTHED_STAMPS = 31
_STRETCHED_S = 4.0  # the speed is constant for this long
_MARGIN = 32  # samples, over which the edge of a spline dies away


class Stamps(NamedTuple):
    """For each stamped frame, the number of its first sample as decoded, and its time."""

    samples: list[int]
    times_s: list[float]


def placed(samples: np.ndarray, rate_hz: int, stamps: Stamps) -> tuple[np.ndarray, float]:
    """The samples evenly spaced on the file's clock, and the time of the first."""
    if not stamps.samples:
        return samples, 0.0
    starts = np.array(stamps.samples)
    delays = np.array(stamps.times_s) * rate_hz - starts  # how much later a frame is due than it would come, in samples
    tolerance = TOLERANCE_S * rate_hz
    if np.ptp(delays) <= tolerance:
        return samples, float(delays[0] / rate_hz)

    from scipy.ndimage import median_filter

    jitter = np.median(np.abs(np.diff(delays, 2))) if len(delays) > 8 else 0
    tolerance = max(tolerance, jitter)
    # A running median takes out jitter and keeps jumps. The ends are mirrored if their own stamps cannot be trusted.
    delays = median_filter(delays, _SMOOTHED_STAMPS, mode="mirror" if jitter > tolerance / 4 else "nearest")
    start_s, delays = float(delays[0] / rate_hz), delays - delays[0]
    if np.abs(delays).max() <= tolerance:
        return samples, start_s

    steps = np.diff(delays)
    jumps = np.flatnonzero(np.abs(steps - np.median(steps)) > tolerance) + 1
    edges, result = [0, *starts[1:].tolist(), len(samples)], Spool()
    for first, end in pairwise([0, *jumps.tolist(), len(delays)]):
        run = samples[edges[first] : edges[end]]
        if np.ptp(delays[first:end]) > tolerance:
            run = _stretched(run, starts[first:end] - edges[first], delays[first:end] - delays[first], rate_hz)
        _put(result, run, edges[first] + round(delays[first]))
    return result.array(), start_s


def _put(result: Spool, run: np.ndarray, start: int) -> None:
    """Append a run of samples that is due at `start`: after silence, or without the part whose time has passed."""
    gap = start - len(result)
    for part in np.broadcast_to(0.0, max(gap, 0)), run[max(-gap, 0) :]:
        for block in blocks(part):
            result.extend(block)


def _stretched(run: np.ndarray, starts: np.ndarray, delays: np.ndarray, rate_hz: int) -> np.ndarray:
    """A run resampled so that the sample at each of `starts` comes so many samples later."""
    from scipy.ndimage import map_coordinates

    sources = np.linspace(0, len(run), 2 + int(len(run) / (_STRETCHED_S * rate_hz))).round().astype(int)
    targets = np.maximum.accumulate(sources + np.interp(sources, starts, delays).round().astype(int))
    result = Spool()
    result.extend(run[:0])
    for (source, source_end), (target, target_end) in zip(pairwise(sources), pairwise(targets), strict=True):
        low = max(source - _MARGIN, 0)
        places = np.linspace(source, source_end, target_end - target, endpoint=False) - low
        result.extend(map_coordinates(run[low : source_end + _MARGIN], [places], order=5, mode="mirror"))
    return result.array()
