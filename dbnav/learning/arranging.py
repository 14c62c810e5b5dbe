"""Deciding which cluster of frames is which state.

Clusters come in no order, but states may: a left-to-right chain visits them in turn, and of several chains usually one
moves at a time. The clusters are therefore given to the states so that their sequence is likeliest under the chain.
"""

import numpy as np

from dbnav.learning.groups import Chain
from dbnav.support.kmeans import means_by

MAX_STATES = 128
"""Larger chains are only put in the order of time."""
FORBIDDEN = 1e-4
"""Clusters are noisy, so a move that the chain forbids counts as merely this unlikely."""
RANDOM_ORDERS = 3


def transitions(labels: np.ndarray, follows: np.ndarray, size: int) -> np.ndarray:
    """(size, size): how often each label follows each. `follows` is False at the first frame of a sequence."""
    pairs = (labels[:-1] * size + labels[1:])[follows[1:]]
    return np.bincount(pairs, minlength=size * size).reshape(size, size).astype(float)


def arranged(
    labels: np.ndarray, chain: Chain, follows: np.ndarray, progress: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The labels, renumbered to suit the chain. `progress` is the share of its sequence that a frame has behind it."""
    if chain.is_symmetric:
        return labels
    size = chain.size
    by_time = np.empty(size, dtype=np.intp)
    times = means_by(labels, progress[:, None], size)[:, 0]
    by_time[np.lexsort((times, chain.parts))] = np.lexsort((chain.ranks, chain.parts))
    if size > MAX_STATES:
        return by_time[labels] if chain.is_ordered else labels
    seen = Chain(np.bincount(labels[~follows], minlength=size).astype(float), transitions(labels, follows, size))
    by_walk = np.empty(size, dtype=np.intp)
    by_walk[_walk(seen)] = _walk(chain)
    logs = Chain(np.log(chain.first + FORBIDDEN), np.log(chain.moves + FORBIDDEN))
    orders = [np.arange(size), by_time, by_walk, *(rng.permutation(size) for _ in range(RANDOM_ORDERS))]
    improved = [_after_swaps(order, seen, logs) for order in orders]
    return max(improved, key=lambda order: round(_log_likelihood(order, seen, logs), 6))[labels]


def _walk(chain: Chain) -> list[int]:
    """All the states, each time going on to the likeliest new one, or starting afresh where there is none."""
    left, walk = np.ones(chain.size, dtype=bool), []
    onwards = chain.first
    while left.any():
        if not onwards[left].any():
            onwards = chain.first
        walk.append(int(np.where(left, onwards, -1).argmax()))
        left[walk[-1]] = False
        onwards = chain.moves[walk[-1]]
    return walk


def _log_likelihood(order: np.ndarray, seen: Chain, logs: Chain) -> float:
    own = logs.within(order)
    return float(seen.first @ own.first + (seen.moves * own.moves).sum())


def _after_swaps(order: np.ndarray, seen: Chain, logs: Chain) -> np.ndarray:
    """Exchange the states of two clusters for as long as that raises the likelihood."""

    def crossed(matrix: np.ndarray) -> np.ndarray:
        diagonal = np.diagonal(matrix)
        return matrix + matrix.T - diagonal - diagonal[:, None]

    order = order.copy()
    for _ in range(4 * len(order)):
        own = logs.within(order)
        # Entry (i, j) is cluster i's share of the likelihood if it alone took the state of cluster j.
        alone = seen.moves @ own.moves.T + seen.moves.T @ own.moves + np.outer(seen.first, own.first)
        gains = crossed(alone) + crossed(seen.moves) * crossed(own.moves)
        if gains.max() < 1e-6:
            break
        pair = np.array(np.unravel_index(gains.argmax(), gains.shape))
        order[pair] = order[pair[::-1]]
    return order
