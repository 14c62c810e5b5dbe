"""Clusters of any size and spread, for the components of a mixture."""

import numpy as np

from dbnav.support.kmeans import kmeans, means_by

CELLS_PER_COMPONENT = 3


def merged_clusters(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each point's cluster. k-means favours clusters of one size and spread, so this makes too many and merges them."""
    size = CELLS_PER_COMPONENT * count
    cells = kmeans(points, size, rng, steps=4)
    points = points - points.mean(axis=0)
    sizes = np.bincount(cells, minlength=size)[:, None]
    sums = np.hstack([sizes, sizes * means_by(cells, np.hstack([points, points**2]), size)])
    return _merged(sums, count, points.var(axis=0) / count**2 + 1e-12)[cells]


def _merged(sums: np.ndarray, count: int, spread: np.ndarray) -> np.ndarray:
    """Each cell's cluster, after the pair that loses least likelihood has been merged until `count` are left."""
    clusters = np.arange(len(sums))
    while len(sums) > count:
        own = _log_likelihood(sums, spread)
        losses = own + own[:, None] - _log_likelihood(sums + sums[:, None], spread)
        np.fill_diagonal(losses, np.inf)
        kept, gone = sorted(np.unravel_index(losses.argmin(), losses.shape))
        sums[kept] += sums[gone]
        sums = np.delete(sums, gone, axis=0)
        clusters[clusters == gone] = kept
        clusters[clusters > gone] -= 1
    return clusters


def _log_likelihood(sums: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Of clusters as diagonal Gaussians, up to a constant. `sums` are of 1, the points and their squares."""
    sizes, dim = np.maximum(sums[..., :1], 1e-9), len(spread)
    variances = (sums[..., 1 + dim :] - sums[..., 1 : 1 + dim] ** 2 / sizes + spread) / (sizes + 1)
    return np.asarray(sizes[..., 0] * (np.log(sizes[..., 0]) - 0.5 * np.log(np.maximum(variances, 1e-12)).sum(axis=-1)))
