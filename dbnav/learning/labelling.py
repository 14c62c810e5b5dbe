"""First guesses at a group's joint state in every frame, made from the data alone."""

from collections.abc import Iterator

import numpy as np

from dbnav.learning.arranging import arranged
from dbnav.learning.embedding import Embedding
from dbnav.learning.groups import Chain, Group
from dbnav.learning.pool import Pool
from dbnav.support.kmeans import kmeans, means_by

STRETCHES = 4
"""A sequence is compared with others by its mean in each of this many stretches."""


class Labeller:
    def __init__(self, pool: Pool, group: Group, rng: np.random.Generator) -> None:
        self.pool, self.group, self.chain, self.rng = pool, group, group.chain, rng
        self.embedding = Embedding(pool, group, rng)
        self.guesses = self._guesses()
        """An endless supply, with the most promising kinds first."""

    def _guesses(self) -> Iterator[np.ndarray]:
        while True:
            for points in self._views():
                if self.chain.parts.any():
                    yield self._by_sequence(points)
                yield self._clustered(points, self.chain, np.arange(len(self.pool)))

    def _views(self) -> Iterator[np.ndarray]:
        """Averaging over neighbours brings out states that last but overlap, and blurs those that are brief."""
        embedding, pool = self.embedding, self.pool
        yield pool.smoothed(embedding.lasting, 1)
        yield embedding.values
        yield embedding.lasting
        yield pool.smoothed(embedding.lasting, 5)
        yield embedding.predictive
        yield pool.smoothed(embedding.values, 2)

    def _clustered(self, points: np.ndarray, chain: Chain, frames: np.ndarray) -> np.ndarray:
        """Labels for some whole sequences."""
        labels = kmeans(points[frames], chain.size, self.rng, tries=2)
        # Numbered by their mean value, the clusters of nodes that share a distribution agree with each other.
        levels = means_by(labels, self.embedding.values[frames, :1], chain.size).sum(axis=1)
        labels = levels.argsort().argsort()[labels]
        return arranged(labels, chain, self.pool.time[frames] > 0, self.pool.progress[frames], self.rng)

    def _by_sequence(self, points: np.ndarray) -> np.ndarray:
        """For a chain in several parts: first give each sequence to a part, and then label the frames of each part."""
        parts = kmeans(self.outlines(points), self.chain.parts.max() + 1, self.rng, tries=3)
        return self.within_parts(parts, points)

    def outlines(self, points: np.ndarray) -> np.ndarray:
        """One point for each sequence."""
        pool, count = self.pool, STRETCHES if self.chain.is_ordered else 1
        stretches = pool.sequence * count + (pool.progress * count).astype(np.intp)
        return means_by(stretches, points, len(pool.lengths) * count).reshape(len(pool.lengths), -1)

    def within_parts(self, parts: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Labels, given each sequence's part. A left-to-right part shares out the time evenly."""
        labels = np.empty(len(self.pool), dtype=np.intp)
        for part in np.unique(parts):
            frames = np.flatnonzero(parts[self.pool.sequence] == part)
            states = np.flatnonzero(self.chain.parts == part)
            chain = self.chain.within(states)
            if chain.is_ordered:
                own = chain.ranks.argsort(kind="stable")[(self.pool.progress[frames] * chain.size).astype(np.intp)]
            else:
                own = self._clustered(points, chain, frames)
            labels[frames] = states[own]
        return labels
