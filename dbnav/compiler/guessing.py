"""Finding a frontier's reachable states in a few large rounds, where the plain search would take one for each frame.

A step is recorded on many guessed states at once, and a breadth-first search through its arcs keeps those that are
really reached. Bad guesses therefore cost time, and never change the result. There are two sources of guesses:

- A *position* is a node with `states: len(INPUT)`. What can happen at one word of a sentence can usually happen at all,
  so each state that is found is also tried at every other position, in this sentence and in those of other lengths.
- A small frontier that is slow to explore, as that of a left-to-right model is, has all its combinations tried.
"""

import math
from collections.abc import Callable

import numpy as np

from dbnav.compiler.depths import frames_to_reach
from dbnav.compiler.enumeration import Context
from dbnav.compiler.plan import Grid, Stage, TooLarge
from dbnav.compiler.rowset import RowSet
from dbnav.language.source import ModelError

PLAIN_ROUNDS, MOST_COMBINATIONS = 4, 10_000
"""All combinations are tried if there are at most so many, and the plain search has not ended after so many rounds."""
MOST_ROUNDS = 200

Record = Callable[[np.ndarray, RowSet], list[Stage]]
"""Gives the stages of a step from some (variables, states), and adds the states that they lead to to a set."""


class Guesser:
    """The `shortcut` of `reachable.search`, for one plan."""

    def __init__(self, context: Context, record: Record) -> None:
        self.record, frontier = record, context.timing.frontier
        self.budget = context.timing.request.budget
        self.sizes = np.array([len(context.timing.graph.states(var.name)) for var in frontier])
        self.positions = [k for k, var in enumerate(frontier) if var.name in context.positions]
        self.patterns = context.patterns.setdefault(frontier, RowSet(len(frontier)))
        """The states that any sentence has had, each moved so that its lowest position is 0."""

    def __call__(self, found: RowSet, rounds: int) -> bool:
        """After so many rounds of the plain search, perhaps add all other states to those `found`. Says if it has."""
        if self.positions and rounds == 1:
            guesses = self._at_every_position(np.hstack([self.patterns.columns, found.columns]))
        elif not self.positions and rounds == PLAIN_ROUNDS and math.prod(self.sizes.tolist()) <= MOST_COMBINATIONS:
            guesses = Grid(tuple(self.sizes.tolist())).columns
        else:
            return False
        try:
            states = self._reached(found, guesses)
        except (ModelError, TooLarge):  # A guess is to blame, or else the plain search will meet the same.
            return False
        found.add(states, states.shape[1])
        if self.positions:
            self.patterns.add(self._moved_to_start(states), states.shape[1])
        return True

    def _reached(self, found: RowSet, guesses: np.ndarray) -> np.ndarray:
        """All the reachable states, nearest first, in an order that does not depend on the guesses."""
        known, arcs, followed = RowSet(found.width), _Arcs(), np.empty(0, dtype=np.intc)
        known.add(found.columns, len(found))
        for _ in range(MOST_ROUNDS):
            fresh = np.setdiff1d(known.add(guesses, guesses.shape[1]), followed)
            arcs.add(fresh, self.record(known.columns[:, fresh], known))
            followed, depths = np.concatenate([followed, fresh]), arcs.depths(len(known), len(found))
            waiting = depths >= 0
            waiting[followed] = False
            if not waiting.any():
                states = known.columns[:, depths >= 0]
                return states[:, np.lexsort([*states, depths[depths >= 0]])]
            guesses = self._at_every_position(known.columns[:, waiting])
            if len(followed) + guesses.shape[1] > self.budget:
                break
        raise TooLarge("too many guesses")

    def _moved_to_start(self, states: np.ndarray) -> np.ndarray:
        moved = states.copy()
        moved[self.positions] -= states[self.positions].min(axis=0)
        return moved

    def _at_every_position(self, states: np.ndarray) -> np.ndarray:
        """The (variables, states), each moved along the input to every place at which it fits."""
        distinct, shifts = RowSet(len(states)), np.arange(self.sizes[self.positions].min(), dtype=np.intc)
        distinct.add(self._moved_to_start(states), states.shape[1])
        guesses = np.tile(distinct.columns, len(shifts))
        guesses[self.positions] += shifts.repeat(len(distinct))
        return guesses[:, (guesses < self.sizes[:, None]).all(axis=0)]


class _Arcs:
    """The arcs of all the recorded steps. State s of the frontier is node s; the nodes inside steps are negative."""

    def __init__(self) -> None:
        self.sources: list[np.ndarray] = []
        self.targets: list[np.ndarray] = []
        self.inner = 0

    def add(self, states: np.ndarray, stages: list[Stage]) -> None:
        """Take the arcs of a step whose first layer holds these states of the frontier."""
        layer = states.astype(np.intp)
        for stage in stages:
            self.sources.append(layer[stage.source])
            if stage is stages[-1]:
                self.targets.append(stage.target.astype(np.intp))
            else:
                layer = -1 - np.arange(self.inner, self.inner + stage.targets)
                self.inner += stage.targets
                self.targets.append(layer[stage.target])

    def depths(self, states: int, found: int) -> np.ndarray:
        """For each state, how many frames it lies beyond the first `found` ones; negative if it is not reached."""
        nodes = states + self.inner
        sources, targets = np.concatenate(self.sources) % nodes, np.concatenate(self.targets) % nodes
        starts = np.concatenate([[0], np.bincount(sources, minlength=nodes).cumsum()])
        return frames_to_reach(starts, targets[np.argsort(sources, kind="stable")], states, found)
