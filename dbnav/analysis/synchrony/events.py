"""The paper's filter: a landmark keeps its synchrony only in audio events that start and end near its own events."""

import numpy as np
from scipy import ndimage

AUDIO_THRESHOLD = 0.04
AUDIO_EVENT_S = 0.3
VISUAL_PERCENTILE = 75
VISUAL_EVENT_S = 0.15
IDEAL = np.array([0.0, 0.0, 3.0])
"""The onset distance, offset distance and mean synchrony of a perfectly synchronous event."""

RESTARTS = 8
_MOST_STEPS = 100


def audio_events(peaks: np.ndarray, period_s: float) -> np.ndarray:
    """(events, 2): the first and last frame of each run of over 300 ms in which the envelope passes the threshold."""
    loud = _long_runs(peaks[:, None] > AUDIO_THRESHOLD, AUDIO_EVENT_S, period_s)[:, 0]
    return np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2) - [0, 1]


def visual_events(motion: np.ndarray, period_s: float) -> np.ndarray:
    """(frames, points) of bool: the runs of over 150 ms in which a landmark moves more than its 75th percentile."""
    speeds = np.hypot(motion[..., 0], motion[..., 1])
    ordered, present = np.sort(speeds, axis=0), np.isfinite(speeds).sum(axis=0)  # NaN sorts last
    thresholds = ordered[(present - 1) * VISUAL_PERCENTILE // 100, np.arange(len(present))]
    return _long_runs(speeds > thresholds, VISUAL_EVENT_S, period_s)


def distances_to(events: np.ndarray) -> np.ndarray:
    """(frames, points): how many frames away the nearest visual event is. Infinite for a landmark that has none."""
    frames = np.arange(len(events), dtype=np.float32)[:, None]
    before = np.maximum.accumulate(np.where(events, frames, -np.inf))
    after = np.minimum.accumulate(np.where(events, frames, np.inf)[::-1])[::-1]
    return np.minimum(frames - before, after - frames)


def filter_pair(
    synchrony: tuple[np.ndarray, np.ndarray], events: tuple[np.ndarray, np.ndarray], distances: np.ndarray
) -> list[np.ndarray]:
    """The synchrony (frames, points) of two versions of a clip, with 0 outside their synchronous audio events.

    For each landmark, the events of both versions are clustered together, as the paper does (equations 7 to 9).
    """
    moves = np.isfinite(distances[0])
    firsts, lasts = np.concatenate(events).T
    if not len(firsts) or not moves.any():
        return [np.where(np.isnan(values), values, 0) for values in synchrony]
    # Both versions end to end, cut at the edges of the events: every other piece is an event.
    frames, both = len(distances), np.concatenate([*synchrony, np.zeros_like(synchrony[0][:1])])
    edges = np.concatenate([events[0] + [0, 1], events[1] + [frames, frames + 1]]).ravel()
    sums = np.add.reduceat(np.where(np.isnan(both), 0, both), edges)[::2]
    means = sums / (lasts - firsts + 1).astype(sums.dtype)[:, None]
    chosen = np.zeros((len(edges) + 1, len(moves)), bool)
    chosen[1::2, moves] = synchronous_cluster(np.array([distances[firsts], distances[lasts], means], float).T[moves]).T
    return np.split(both[:-1] * np.repeat(chosen, np.diff(edges, prepend=0, append=2 * frames), axis=0), 2)


def synchronous_cluster(samples: np.ndarray) -> np.ndarray:
    """(points, events) of bool, from `samples` (points, events, 3): the k-means cluster whose centre is nearer IDEAL.

    All landmarks and restarts step together. A clip has thousands of these tiny problems, too many for a call each.
    """
    rng, (points, count, _) = np.random.default_rng(0), samples.shape
    first = rng.integers(count, size=RESTARTS)
    other = (first + rng.integers(1, max(2, count), size=RESTARTS)) % count
    centres, total = np.array([samples[:, first], samples[:, other]]), samples.sum(axis=1, keepdims=True)
    second = np.zeros((points, RESTARTS, count), bool)
    for _ in range(_MOST_STEPS):
        midway, towards = centres.mean(axis=0), centres[1] - centres[0]
        previous, second = second, towards @ samples.mT > np.vecdot(towards, midway)[..., None]
        size, summed = second.sum(axis=2, keepdims=True), second @ samples
        sizes = np.array([count - size, size])
        centres = np.where(sizes > 0, np.array([total - summed, summed]) / np.maximum(sizes, 1), total / count)
        if (second == previous).all():
            break
    # The least variance within the clusters is the most between them.
    best = np.arange(points), (sizes * centres**2).sum(axis=(0, 3)).argmax(axis=1)
    first_away, second_away = np.linalg.norm(centres - IDEAL, axis=3)
    return second[best] == (second_away < first_away)[best][:, None]


def _long_runs(candidates: np.ndarray, longer_than_s: float, period_s: float) -> np.ndarray:
    return ndimage.binary_opening(candidates, np.ones((int(longer_than_s / period_s + 1e-6) + 1, 1), bool))
