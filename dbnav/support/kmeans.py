"""k-means for starts: quick rather than thorough. It spares `fit` the second that importing scikit-learn takes."""

import numpy as np

POINTS_PER_CLUSTER = 30
LEAST_POINTS = 1500


def kmeans(points: np.ndarray, count: int, rng: np.random.Generator, tries: int = 1, steps: int = 10) -> np.ndarray:
    """Each point's cluster, from 0 to `count` - 1. Some clusters are empty if there are too few distinct points."""
    if count == 1 or points.size == 0:
        return np.zeros(len(points), dtype=np.intp)
    points = (points - points.mean(axis=0)).astype(np.float32)
    sample = points[rng.permutation(len(points))[: max(LEAST_POINTS, POINTS_PER_CLUSTER * count)]]
    found = [_improved(sample, _seeds(sample, count, rng), steps) for _ in range(tries)]
    best = min(found, key=lambda centres: np.square(sample - centres[_nearest(sample, centres)]).sum())
    return _nearest(points, best)


def means_by(labels: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """(count, columns): the mean of the points with each label, or 0 where there are none."""
    width = points.shape[1]
    cells = labels[:, None] * width + np.arange(width)
    sums = np.bincount(cells.ravel(), points.ravel(), count * width).reshape(count, width)
    return sums / np.maximum(np.bincount(labels, minlength=count), 1)[:, None]


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    closeness = points @ centres.T
    closeness -= 0.5 * np.square(centres).sum(axis=1)
    return closeness.argmax(axis=1)


def _seeds(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++: each centre is the best of a few points, drawn by their squared distance from the others."""
    norms = np.square(points).sum(axis=1)
    chosen = [int(rng.integers(len(points)))]
    distances = np.square(points - points[chosen[0]]).sum(axis=1)
    for draws in rng.random((count - 1, 2 + int(np.log(count)))):
        cumulative = distances.cumsum()
        tried = cumulative.searchsorted(draws * cumulative[-1]).clip(max=len(points) - 1)
        left = np.minimum(distances, np.abs(norms + norms[tried, None] - 2 * points[tried] @ points.T))
        best = left.sum(axis=1).argmin()
        chosen.append(tried[best])
        distances = left[best]
    return points[chosen]


def _improved(points: np.ndarray, centres: np.ndarray, steps: int) -> np.ndarray:
    """Lloyd's algorithm."""
    labels = np.full(len(points), -1)
    for _ in range(steps):
        earlier, labels = labels, _nearest(points, centres)
        if (labels == earlier).all():
            break
        used = np.bincount(labels, minlength=len(centres)) > 0
        centres[used] = means_by(labels, points, len(centres))[used]
    return centres
