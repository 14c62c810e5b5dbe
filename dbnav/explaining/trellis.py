"""The backward pass and Viterbi, frame by frame, worked on the links of the reference engine.

A *move* leads from a state of the frontier to one in the next frame. Its number is p(next state, next frame | state).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbnav.compiler.plan import TooLarge
from dbnav.compiler.reachable import existing
from dbnav.engine.evidence import Evidence
from dbnav.engine.options import Options
from dbnav.engine.planned.reference import Link, ReferenceEngine, backward, forward, walk_back
from dbnav.explaining.forward import MOST_FRAMES
from dbnav.model import Model

MOST_STATES = 6
MOST_ARCS, MOST_LENGTH = 20_000, 1000
"""The reference engine is slow, and keeps a number for every arc of every frame."""


class Trellis:
    """One sequence's `steps`: the links of each frame, and last those of the ending."""

    def __init__(self, engine: ReferenceEngine, model: Model) -> None:
        self.plan = engine.plan()
        self.steps = engine.steps(model.distributions)
        self.shown = range(min(len(self.steps) - 1, MOST_FRAMES))

    def backward_steps(self) -> list[dict[str, Any]]:
        """For each of the first frames, its likeliest states, with the `terms` of their backward numbers."""
        alphas, betas = self._alphas(np.logaddexp), [np.zeros(1)]
        for links in reversed(self.steps[1:]):
            betas.append(backward(links, betas[-1]))
        betas.reverse()
        found = []
        for frame in self.shown:
            filtered, smoothed = _normalised(alphas[frame]), _normalised(alphas[frame] + betas[frame])
            states, left_out = _likeliest(np.maximum(filtered, smoothed))
            rows = [
                {
                    "state": self._labels(frame, state),
                    "filtered": float(np.exp(filtered[state])),
                    "terms": self._terms(frame, state, betas[frame + 1]),
                    "log_backward": _finite(betas[frame][state]),
                    "smoothed": float(np.exp(smoothed[state])),
                }
                for state in self._in_order(frame, states)
            ]
            found.append({"frame": frame, "states": rows, "states_left_out": left_out})
        return found

    def viterbi_steps(self) -> list[dict[str, Any]]:
        """For each of the first frames, its best states, each with the state before it on the best path to it."""
        bests = self._alphas(np.maximum)
        path = [0]
        for frame in reversed(range(1, len(self.steps))):
            path.append(self._best_source(frame, path[-1], bests[frame - 1]))
        path.reverse()
        found = []
        for frame in self.shown:
            states, left_out = _likeliest(bests[frame], always=path[frame])
            rows = []
            for state in self._in_order(frame, states):
                source = self._best_source(frame, state, bests[frame - 1]) if frame else None
                before = 0.0 if source is None else float(bests[frame - 1][source])
                rows.append(
                    {
                        "state": self._labels(frame, state),
                        "from": None if source is None else self._labels(frame - 1, source),
                        "log_before": before,
                        "log_move": float(bests[frame][state]) - before,
                        "log_best": float(bests[frame][state]),
                        "on_path": state == path[frame],
                    }
                )
            found.append({"frame": frame, "states": rows, "states_left_out": left_out})
        return found

    def _alphas(self, add: np.ufunc) -> list[np.ndarray]:
        """The logs of the forward numbers after each step."""
        alphas = [np.zeros(1)]
        for links in self.steps:
            alphas.append(forward(links, alphas[-1], add)[-1])
        return alphas[1:]

    def _terms(self, frame: int, state: int, next_betas: np.ndarray) -> list[dict[str, float]]:
        """The moves from a state that lead somewhere, each with the backward number that it meets."""
        links = self.steps[frame + 1]
        start = np.where(np.arange(links[0].stage.sources) == state, 0.0, -np.inf)
        moves = forward(links, start)[-1]
        return [
            {"log_move": float(moves[target]), "log_backward": float(next_betas[target])}
            for target in np.flatnonzero(moves + next_betas > -np.inf)
        ]

    def _best_source(self, frame: int, state: int, before: np.ndarray) -> int:
        links: Sequence[Link] = self.steps[frame]
        first_arc = walk_back(links, forward(links, before, np.maximum), None, state)[0]
        return int(links[0].stage.source[first_arc])

    def _in_order(self, frame: int, states: list[int]) -> list[int]:
        [columns] = self.plan.states_at(frame)
        return sorted(states, key=lambda state: columns[:, state].tolist())

    def _labels(self, frame: int, state: int) -> dict[str, Any]:
        [variables], [columns] = self.plan.frontier, self.plan.states_at(frame)
        return {
            str(var): self.plan.graph.states(var.name).labels[column[state]].item()
            for var, column in zip(existing(variables, frame), columns, strict=True)
        }


def trellis_of(model: Model, evidence: Evidence, options: Options) -> Trellis | None:
    """The sequence's trellis; None if it is too large to be worked in full."""
    if evidence.length > MOST_LENGTH:
        return None
    try:
        return Trellis(ReferenceEngine(model.planner, [evidence], replace(options, budget=MOST_ARCS)), model)
    except TooLarge:
        return None


def _normalised(logs: np.ndarray) -> np.ndarray:
    return logs - np.logaddexp.reduce(logs)


def _likeliest(logs: np.ndarray, always: int | None = None) -> tuple[list[int], int]:
    """The states to show, and how many possible ones that leaves out."""
    possible = [int(state) for state in np.argsort(-logs, kind="stable") if logs[state] > -np.inf]
    shown = possible[:MOST_STATES]
    if always is not None and always not in shown:
        shown[-1] = always
    return shown, len(possible) - len(shown)


def _finite(log: float) -> float | None:
    """JSON has no infinity, so the log of 0 is None."""
    return float(log) if log > -np.inf else None
