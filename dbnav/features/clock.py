"""Putting one stream on another's clock."""

from dataclasses import replace

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.feature import Feature

LARGEST_MISMATCH_S = 1.0
PLACED = "placed"
"""In a feature's `info`: the user has stated the offset between the streams, so their spans may differ."""

_EDGE_S = 0.025  # analysis windows of different lengths start and end this far apart
_HOLD_S = 0.1
_SAME_RATE = 0.05  # timestamps that count milliseconds make one frame rate seem to differ by nearly this share


def period_s(times: np.ndarray) -> float:
    """The usual time from one frame to the next: the median. 0 for a single frame."""
    return float(np.sort(times[1:] - times[:-1])[len(times) // 2 - 1]) if len(times) > 1 else 0.0


def nearest_frames(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted time, the index of the nearest of the rising `times`."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)


def with_period(feature: Feature, wanted_s: float) -> Feature:
    """The feature with a frame every `wanted_s`, by linear interpolation; as it is, if it has about that period.

    A frame beside a missing one is missing, and so are those in a hole, as `align` finds them.
    """
    times, period = feature.times, period_s(feature.times)
    if len(times) < 2 or abs(period / wanted_s - 1) <= _SAME_RATE:
        return feature
    wanted = np.arange(times[0], times[-1] + 1e-9, wanted_s)
    before = np.minimum(np.searchsorted(times, wanted, side="right"), len(times) - 1) - 1
    shares = (wanted - times[before]) / (times[before + 1] - times[before])
    shares[np.abs(times[nearest_frames(times, wanted)] - wanted) > _reach_s(period)] = np.nan
    earlier, later = (replace(feature, values=feature.values[each]).matrix for each in (before, before + 1))
    values = earlier + shares[:, None] * (later - earlier)
    return replace(feature, values=values.reshape(len(wanted), *feature.values.shape[1:]), times=wanted)


def align(feature: Feature, clock: Feature, what: tuple[str, str], source: object) -> np.ndarray:
    """The (frames, dim) values of `feature` at the times of `clock`, each from the nearest frame.

    A time that the feature does not cover is NaN: before its start, after its end, or in a hole of more than three
    frames and 0.2 s. Streams whose starts or ends are over a second apart do not belong together, and are refused.
    With a stated offset they need only overlap. `what` names the two, and `source` the recording, for that message.
    """
    times, wanted = feature.times, clock.times
    if len(times) == len(wanted) and (times == wanted).all():
        return feature.matrix.copy()
    period = period_s(times)
    (start, end), (clock_start, clock_end) = _span(times, period), _span(wanted, period_s(wanted))
    if PLACED in feature.info or PLACED in clock.info:
        belong_together = start < clock_end and clock_start < end
    else:
        belong_together = max(abs(start - clock_start), abs(end - clock_end)) <= LARGEST_MISMATCH_S
    if not belong_together:
        raise DbnavError(
            f"{source}: the streams do not belong together: {what[1]} lasts {_extent(clock_start, clock_end)}, "
            f"but {what[0]} lasts {_extent(start, end)}."
        )
    # The nanosecond sends a time that is half way, up to rounding, to the later frame: the one then on screen.
    nearest = nearest_frames(times, wanted + 1e-9)
    reach = np.where((wanted < times[0]) | (wanted > times[-1]), max(period / 2, _EDGE_S), _reach_s(period))
    values = feature.matrix[nearest]
    values[np.abs(times[nearest] - wanted) > reach + 1e-9] = np.nan
    return values


def _reach_s(period: float) -> float:
    """How far from a frame its value still holds, inside a stream."""
    return max(1.5 * period, _HOLD_S)


def _span(times: np.ndarray, period: float) -> tuple[float, float]:
    return float(times[0]) - period / 2, float(times[-1]) + period / 2


def _extent(start_s: float, end_s: float) -> str:
    return f"{end_s - start_s:.2f} s" + (f" from {start_s:.2f} s" if abs(start_s) > 0.1 else "")
