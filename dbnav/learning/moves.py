"""Ways out of a local maximum: merge two states that do one job, and split one that does two.

A move edits the labels of the best path. Counts of labels tell cheaply which moves are promising, and EM then judges.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dbnav.learning.arranging import arranged, transitions
from dbnav.learning.labelling import Labeller
from dbnav.support.kmeans import kmeans, means_by

MAX_STATES = 300
MAX_COLUMNS = 24
"""A state is split along a mixture of this many columns: those in which its frames vary most."""
LEAST_FRAMES = 8
"""A state with fewer frames is not split."""
FAINT = 0.25
"""A correlation between neighbouring frames."""
SHORTLIST = 8
"""So many of the best merges are tried with so many of the best splits."""


class Merge(NamedTuple):
    loss: float
    kept: int
    freed: int


class Split(NamedTuple):
    gain: float
    state: int
    frames: np.ndarray
    """The frames that leave the state."""


class Move(NamedTuple):
    merge: Merge
    split: Split

    @property
    def promise(self) -> float:
        return self.split.gain - self.merge.loss

    @property
    def states(self) -> set[int]:
        return {self.merge.kept, self.merge.freed, self.split.state}


def moved(labeller: Labeller, labels: np.ndarray) -> Iterator[np.ndarray]:
    """Labels that differ from these by a move or several, the most promising first."""
    chain, pool = labeller.chain, labeller.pool
    if chain.size > MAX_STATES:
        return
    regrouped = _regrouped(labeller, labels)
    for moves in _plans(labeller, labels):
        edited = labels.copy()
        for merge, split in moves:
            edited[labels == merge.freed] = merge.kept
            edited[split.frames] = merge.freed
        yield arranged(edited, chain, pool.time > 0, pool.progress, labeller.rng)
        if (other := next(regrouped, None)) is not None:
            yield other
    yield from regrouped


def _plans(labeller: Labeller, labels: np.ndarray) -> Iterator[list[Move]]:
    """First all the promising moves that leave each other alone, and then one move at a time."""
    parts, moves = labeller.chain.parts, []
    merges, splits = _merges(labeller, labels), _splits(labeller, labels)
    for part in np.unique(parts):
        own_merges = [each for each in merges if parts[each.kept] == parts[each.freed] == part][:SHORTLIST]
        own_splits = [each for each in splits if parts[each.state] == part][:SHORTLIST]
        moves += [Move(merge, split) for merge in own_merges for split in own_splits if split.state != merge.freed]
    moves.sort(key=lambda move: -move.promise)
    together: list[Move] = []
    for move in moves:
        if move.promise > 0 and not any(move.states & other.states for other in together):
            together.append(move)
    if len(together) > 1:
        yield together
    # The estimates are rough, so a merge or a split that has been tried gives way to those that have not.
    tried: list[Move] = []
    while moves:
        repeats = [sum(move.merge is old.merge or move.split is old.split for old in tried) for move in moves]
        tried.append(moves.pop(int(np.argmin(repeats))))
        yield tried[-1:]


def _merges(labeller: Labeller, labels: np.ndarray) -> list[Merge]:
    """Every pair of states, by what the likelihood of the labels and the cells loses if they become one."""
    size, cells = labeller.chain.size, labeller.embedding.cells
    counts = transitions(labels, labeller.pool.time > 0, size)
    frames = np.bincount(labels, minlength=size).astype(float)
    seen = (labels == np.arange(size)[:, None]).astype(np.float32) @ cells
    first, second = np.triu_indices(size, 1)

    def pooling(table: np.ndarray) -> np.ndarray:
        own = _x_log_x(table).sum(axis=1)
        both = table[first] + table[second]
        return _x_log_x(both).sum(axis=1) - own[first] - own[second]

    def entropy(*terms: np.ndarray) -> np.ndarray:
        return _x_log_x(sum(terms)) - sum(_x_log_x(each) for each in terms)

    a, b, c, d = counts[first, first], counts[first, second], counts[second, first], counts[second, second]
    # Pooling the rows and pooling the columns both miscount the four moves within the pair.
    within = entropy(a, b, c, d) - entropy(a, c) - entropy(b, d) - entropy(a, b) - entropy(c, d)
    moving = pooling(counts) + pooling(counts.T) + within - pooling(frames[:, None])
    losses = len(labeller.embedding.parts) * pooling(frames[:, None]) - pooling(seen.astype(float)) - moving
    pairs = np.where(frames[first] >= frames[second], [first, second], [second, first])
    return [Merge(losses[k], *pairs[:, k]) for k in losses.argsort()]


def _splits(labeller: Labeller, labels: np.ndarray) -> list[Split]:
    """The best way to halve each state, by how much more the labels then tell about the next frame's."""
    embedding, size, follows = labeller.embedding, labeller.chain.size, labeller.pool.time > 0
    before = _information(transitions(labels, follows, size))
    found = []
    for state in range(size):
        frames = np.flatnonzero(labels == state)
        if len(frames) < LEAST_FRAMES:
            continue
        options, adjacent = [], (np.diff(frames) == 1) & follows[frames[1:]]
        if labeller.chain.is_ordered:
            found.append(_split_in_time(state, frames, embedding.values[frames], adjacent))
        for positions in _axes(embedding.values[frames], embedding.lasting[frames], adjacent):
            edited = labels.copy()
            edited[frames[_cut(positions)]] = size
            gain = _information(transitions(edited, follows, size + 1)) - before
            options.append(Split(gain, state, frames[_cut(_steadied(positions, adjacent))]))
        found.append(max(options, key=lambda split: split.gain))
    return sorted(found, key=lambda split: -split.gain)


def _split_in_time(state: int, frames: np.ndarray, values: np.ndarray, adjacent: np.ndarray) -> Split:
    """The later half of each visit leaves. The gain is that of giving the two halves their own Gaussian means."""
    visits = np.r_[0, np.cumsum(~adjacent)]
    later = frames > means_by(visits, frames[:, None], visits[-1] + 1)[visits, 0]
    means = means_by(later.astype(np.intp), values, 2)
    distance = (np.square(means[1] - means[0]) / (values.var(axis=0) + 1e-12)).sum()
    return Split(float(len(frames) * distance / 8), state, frames[later])


def _axes(values: np.ndarray, lasting: np.ndarray, adjacent: np.ndarray) -> Iterator[np.ndarray]:
    """One state's frames along their widest direction, and along those in which neighbours agree."""
    values = values - values.mean(axis=0)
    if values.shape[1]:
        yield values @ np.linalg.eigh(values.T @ values).eigenvectors[:, -1]
    for points in (np.hstack([values, np.abs(values)]), lasting):
        if points.shape[1]:
            points = (points - points.mean(axis=0))[:, points.var(axis=0).argsort()[-MAX_COLUMNS:]]
            shared = points[:-1][adjacent].T @ points[1:][adjacent]
            yield points @ np.linalg.eigh(shared + shared.T).eigenvectors[:, -1]


def _steadied(positions: np.ndarray, adjacent: np.ndarray) -> np.ndarray:
    """Where neighbours agree only faintly, two states overlap, and whole visits tell them apart better than frames."""
    agreement = (positions[:-1] * positions[1:])[adjacent].sum()
    if not 0 < agreement < FAINT * np.square(positions).sum():
        return positions
    visits = np.r_[0, np.cumsum(~adjacent)]
    return means_by(visits, positions[:, None], visits[-1] + 1)[visits, 0]


def _cut(positions: np.ndarray) -> np.ndarray:
    """Which positions lie beyond the cut that leaves the least variance on its two sides."""
    ordered = np.sort(positions)
    below = np.arange(1, len(ordered))
    return positions > ordered[(ordered.cumsum()[:-1] ** 2 / (below * below[::-1])).argmax()]


def _information(counts: np.ndarray) -> float:
    """The mutual information of a table's rows and columns, times its total."""
    sums = [_x_log_x(each).sum() for each in (counts, counts.sum(axis=0), counts.sum(axis=1), counts.sum())]
    return float(sums[0] - sums[1] - sums[2] + sums[3])


def _regrouped(labeller: Labeller, labels: np.ndarray) -> Iterator[np.ndarray]:
    """The same moves for a chain's parts, whose members are whole sequences: merge the nearest two, and split one."""
    pool, count, points = labeller.pool, labeller.chain.parts.max() + 1, labeller.embedding.lasting
    if count < 2:
        return
    parts, outlines = labeller.chain.parts[labels[pool.time == 0]], labeller.outlines(points)
    sizes, centres = np.bincount(parts, minlength=count), means_by(parts, outlines, count)
    first, second = np.triu_indices(count, 1)
    shares = sizes[first] * sizes[second] / np.maximum(sizes[first] + sizes[second], 1)
    nearest = (shares * np.square(centres[first] - centres[second]).sum(axis=1)).argmin()
    merged = np.where(parts == second[nearest], first[nearest], parts)
    spreads = np.bincount(parts, np.square(outlines - centres[parts]).sum(axis=1), count)
    for part in np.argsort(-spreads):
        members, edited = np.flatnonzero(merged == part), merged.copy()
        if len(members) > 1:
            edited[members[kmeans(outlines[members], 2, labeller.rng, tries=3) == 1]] = second[nearest]
            changed = np.isin(edited, [part, second[nearest]]) | (edited != parts)
            yield np.where(changed[pool.sequence], labeller.within_parts(edited, points), labels)


def _x_log_x(counts: Any) -> np.ndarray:
    """x log x, and 0 for 0."""
    from scipy.special import xlogy  # SciPy would add half to the time that every command takes to start

    return xlogy(counts, counts)
