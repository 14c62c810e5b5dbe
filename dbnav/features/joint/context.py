"""Video features at the audio's frame rate, with the frames around each one."""

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.clock import align
from dbnav.features.feature import Feature

TAPS_A_SIDE = 4
CLOSEST_TAPS_MS = 40  # video has nothing new to tell between its frames
MOST_PREDICTORS = 2000


def lags_s(context_ms: float) -> np.ndarray:
    """Up to nine evenly spaced times, from `context_ms` before a frame to `context_ms` after it."""
    if context_ms == 0:
        return np.zeros(1)
    taps = min(TAPS_A_SIDE, max(1, int(context_ms // CLOSEST_TAPS_MS)))
    return np.linspace(-context_ms, context_ms, 2 * taps + 1) / 1000


def with_context(video: Feature, audio: Feature, context_ms: float, source: object) -> np.ndarray:
    """(audio frames, lags * dim): the video at each lag from each audio frame, interpolated linearly.

    A row is NaN where the video has no complete frame at lag 0. Other lags bridge gaps, and hold the ends.
    """
    lags, values = lags_s(context_ms), video.matrix
    if (width := len(lags) * values.shape[1]) > MOST_PREDICTORS:
        raise DbnavError(
            f"{source}: the video features give {width} predictors ({len(lags)} x {values.shape[1]}), "
            f"and the limit is {MOST_PREDICTORS}."
        )
    missing = np.isnan(align(video, audio, ("the video", "the audio"), source)).any(axis=1)
    if missing.all():
        return np.full((len(missing), width), np.nan)
    complete = ~np.isnan(values).any(axis=1)
    values = values[complete]
    places = np.interp(audio.times[:, None] + lags, video.times[complete], np.arange(len(values)))
    before = places.astype(int)
    rows = np.diff(values, axis=0, append=values[-1:])[before]
    rows *= (places - before)[..., None]
    rows += values[before]
    rows[missing] = np.nan
    return rows.reshape(len(missing), width)
