"""Hill climbing over graphs: add, remove or reverse the arrow that gains most, until none gains."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dbnav.structure.families import Families
from dbnav.structure.space import Space

LEAST_GAIN = 1e-6
PATIENCE = 20
"""At a peak, the search takes this many of the least harmful moves, and undoes none, to look for a higher one."""
LOOK_AHEAD = 3
"""Two parents can matter together and not alone. So each node tries a second one after this many of its best."""


class Move(NamedTuple):
    gain: float
    toggled: tuple[tuple[int, int], ...]
    """The (child, variable) pairs whose arrow appears or disappears. A reversal has two."""


class Climber:
    """A graph, with the gain of toggling each arrow on its own."""

    def __init__(self, space: Space, families: Mapping[int, Families], start: np.ndarray) -> None:
        self.space, self.families, self.graph = space, families, start.copy()
        self.scores = np.zeros(len(start))
        self.gains = np.full(start.shape, -np.inf)
        self._known_gains: dict[tuple[int, frozenset[int]], np.ndarray] = {}
        self._known_cycles = b"", start, start
        for child in families:
            self._rescore(child)

    def climb(self) -> np.ndarray:
        """Go to the best graph that can be found, and return it."""
        self._walk()
        while self._add_pairs():
            self._walk()
        return self.graph

    def moves(self) -> tuple[np.ndarray, np.ndarray]:
        """The gains of toggling each arrow, and of reversing each (child, parent) in a frame; -inf if not allowed."""
        count, toggles = len(self.graph), self.gains.copy()
        closing, reversible = self._cycles()
        toggles[:, :count][closing] = -np.inf
        return toggles, np.where(reversible, self.gains[:, :count] + self.gains[:, :count].T, -np.inf)

    def best_moves(self, count: int, barred: np.ndarray) -> list[Move]:
        """The allowed moves that gain most, among those that touch no `barred` arrow."""
        toggles, reversals = self.moves()
        nodes = len(reversals)
        toggles[barred] = -np.inf
        reversals[barred[:, :nodes] | barred[:, :nodes].T] = -np.inf
        gains, found = np.hstack([toggles, reversals]), []
        for _ in range(count):
            child, column = divmod(int(gains.argmax()), gains.shape[1])
            if gains[child, column] == -np.inf:
                break
            parent = column - toggles.shape[1]
            toggled = ((child, column),) if parent < 0 else ((child, parent), (parent, child))
            found.append(Move(gains[child, column], toggled))
            gains[child, column] = -np.inf
        return found

    def go_to(self, graph: np.ndarray) -> None:
        changed = (graph != self.graph).nonzero()[0]
        self.graph = graph.copy()
        for child in set(changed.tolist()):
            self._rescore(child)

    def after(self, move: Move) -> np.ndarray:
        """The graph that a move leads to."""
        graph = self.graph.copy()
        for pair in move.toggled:
            graph[pair] = not graph[pair]
        return graph

    def _cycles(self) -> tuple[np.ndarray, np.ndarray]:
        """(child, parent): the arrows within a frame that would close a cycle, and those that can be reversed."""
        present = self.graph[:, : len(self.graph)]
        if (key := present.tobytes()) != self._known_cycles[0]:
            ancestors = self.space.ancestors(self.graph)
            detour = self.space.within_frame(self.graph).astype(np.float32) @ ancestors.astype(np.float32) > 0
            self._known_cycles = key, ancestors.T & ~present, present & ~detour & ~self.space.lasting
        return self._known_cycles[1:]

    def _walk(self) -> None:
        """Tabu search. It ends on the best graph that it has seen."""
        best, best_score = self.graph, self.scores.sum()
        barred, fruitless = np.zeros_like(self.graph), 0
        while fruitless < PATIENCE and (moves := self.best_moves(1, barred)):
            self.go_to(self.after(moves[0]))
            if self.scores.sum() > best_score + LEAST_GAIN:
                best, best_score = self.graph, self.scores.sum()
                fruitless = 0
                barred[:] = False
            else:
                fruitless += 1
                for pair in moves[0].toggled:
                    barred[pair] = True
        self.go_to(best)

    def _add_pairs(self) -> bool:
        """Give each node the two parents that gain most together, if any do. Returns whether a node got some."""
        added = False
        toggles, _ = self.moves()
        for child, families in self.families.items():
            parents = self._parents(child)
            candidates = np.flatnonzero((toggles[child] > -np.inf) & ~self.graph[child])
            if len(candidates) < 2 or not self._has_room(len(parents) + 1):
                continue
            best, pair = self.scores[child] + LEAST_GAIN, None
            for first in candidates[np.argsort(-toggles[child, candidates])[:LOOK_AHEAD]].tolist():
                others = candidates[candidates != first]
                scores = families.with_each(parents | {first}, others)
                if scores.max() > best:
                    best, pair = scores.max(), ((child, first), (child, int(others[scores.argmax()])))
            if pair:
                self.go_to(self.after(Move(best - self.scores[child], pair)))
                added, (toggles, _) = True, self.moves()
        return added

    def _rescore(self, child: int) -> None:
        """Work out one node's score, and the gain of adding or removing each of its parents."""
        families, parents = self.families[child], self._parents(child)
        # A family that the file wrote may be too large to score. Whatever can be scored is then better.
        self.scores[child] = score = max(families.score(parents), -1e100)
        if (child, parents) not in self._known_gains:
            gains = np.full(self.graph.shape[1], -np.inf)
            if self._has_room(len(parents)):
                candidates = (self.space.allowed[child] & ~self.graph[child]).nonzero()[0]
                gains[candidates] = families.with_each(parents, candidates) - score
            for parent in parents:
                if not self.space.required[child, parent]:
                    gains[parent] = max(families.score(parents - {parent}), -1e100) - score
            self._known_gains[child, parents] = gains
        self.gains[child] = self._known_gains[child, parents]

    def _parents(self, child: int) -> frozenset[int]:
        return frozenset(self.graph[child].nonzero()[0].tolist())

    def _has_room(self, parents: int) -> bool:
        """Whether a node with so many parents may get another."""
        most = self.space.limits.max_parents
        return most is None or parents < most
