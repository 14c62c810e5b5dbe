"""A way out of the local maxima of models that follow a transcript.

From a flat start, two neighbouring states of a word often come to share one sound, while a third has to cover two. The
best paths show which rows of an observation always follow each other. Each visit to such a row is halved, and the
halves are joined anew into as many stretches as there are rows. EM then judges the result.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from dbnav.cpds import Data, Distribution
from dbnav.cpds.moments import standardised
from dbnav.engine.along import along
from dbnav.engine.interface import Parameters
from dbnav.engine.results import Path
from dbnav.learning.climbing import ROUND, Climb, advance, expect_or_none
from dbnav.learning.labelled import Examples, fitted_to_examples
from dbnav.learning.objective import Objective, Point
from dbnav.learning.preparing import fully_grown
from dbnav.learning.search import PROGRESS
from dbnav.support.kmeans import means_by

MOST_ROUNDS, MOST_STEPS = 6, 20
ALWAYS = 0.9
"""A row always follows another if that is so in this share of the visits to either."""
MOST_ROWS, MOST_SYMBOLS = 64, 256
"""Longer runs of rows are cut, and observations with more symbols are left alone."""


def realigned(
    objective: Objective, prepared: Parameters, names: Sequence[str], point: Point, rng: np.random.Generator
) -> Point | None:
    """A clearly higher point than one at which EM rests, if realigning the distributions `names` finds one."""
    graph, best, least = objective.engine.graph, point, PROGRESS * objective.frames
    observations = [name for name in names if graph.is_leaf_observation(prepared[name].declaration.node)]
    for _ in range(MOST_ROUNDS if observations else 0):
        paths, changed = objective.engine.best_paths(best.parameters), {}
        for name in observations:
            if examples := _realigned_examples(objective, prepared[name], paths):
                changed[name] = fitted_to_examples(fully_grown(prepared[name]), best.parameters[name], examples, rng)
        found = _settled(objective, {**best.parameters, **changed}, least) if changed else None
        if found is None or found.value < best.value + least:
            break
        best = found
    return None if best is point else best


def _settled(objective: Objective, start: Parameters, nats: float) -> Point | None:
    """Where EM all but stops; None if the start is impossible. The first step restores any constraints."""
    [first] = expect_or_none(objective, [start])
    if first is None:
        return None
    climb = Climb(objective, objective.expect([objective.maximise(first)])[0])
    while len(climb.values) < MOST_STEPS and not climb.has_settled(nats, ROUND):
        advance([climb])
    return climb.point


def _realigned_examples(objective: Objective, distribution: Distribution, paths: Sequence[Path]) -> Examples | None:
    """A distribution's frames with new rows, or None if none would change."""
    graph, declared, parts = objective.engine.graph, distribution.declaration, []
    if declared.states and len(declared.states) > MOST_SYMBOLS:
        return None
    for sequence, path, weight in zip(objective.engine.sequences, paths, objective.weights, strict=True):
        if len(path) < len(graph.enumerated):  # A missing observation has no value in the path, and rules may read it.
            continue
        assignment, frames = along(graph, sequence, path.indices), np.arange(sequence.length)
        for node in dict.fromkeys(node for node, _ in graph.users[declared.name] if node.name in sequence.values):
            for case in assignment.cases_in_frames(node, frames):
                if case.rule.parameter == declared.name:
                    values, covariates = (each[case.positions] for each in sequence.data(node.name, case.rule))
                    starts = np.diff(case.positions, prepend=-2) > 1
                    parts.append((values, covariates, case.rows(), starts, np.full(len(values), weight)))
    if not parts:
        return None
    values, covariates, rows, starts, weights = map(np.concatenate, zip(*parts, strict=True))
    seen = ~np.isnan(values).all(axis=1)
    points = values == np.arange(len(declared.states)) if declared.states else np.nan_to_num(standardised(values))
    new_rows = _rejoined(rows, starts, points.astype(float), declared.rows)
    if np.array_equal(new_rows, rows) or not seen.any():
        return None
    return Examples(Data(values[seen], covariates[seen]), new_rows[seen], weights[seen])


def _rejoined(rows: np.ndarray, starts: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """Each frame's new row, of `count`. `starts` marks the frames that do not follow the one before."""
    begins = starts | (np.diff(rows, prepend=-1) != 0)
    visits, frames = begins.cumsum() - 1, np.arange(len(rows))
    halves = 2 * rows + (frames > means_by(visits, frames[:, None], visits[-1] + 1)[visits, 0])
    sizes, means = np.bincount(halves, minlength=2 * count), means_by(halves, points, 2 * count)
    new = np.arange(2 * count) // 2
    for run in _runs(rows[begins], starts[begins], count):
        own = (2 * run[:, None] + np.arange(2)).ravel()
        new[own] = run[_stretches(sizes[own], means[own], len(run))]
    return new[halves]


def _runs(visited: np.ndarray, starts: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """The runs of rows that always follow each other, given the row of each visit."""
    pairs, times = np.unique((visited[:-1] * count + visited[1:])[~starts[1:]], return_counts=True)
    (before, after), visits = np.divmod(pairs, count), np.bincount(visited)
    always = times >= ALWAYS * np.maximum(visits[before], visits[after])
    following = dict(zip(before[always].tolist(), after[always].tolist(), strict=True))
    for first in sorted(following.keys() - following.values()):
        run = [first]
        while run[-1] in following:
            run.append(following[run[-1]])
        for start in range(0, len(run), MOST_ROWS):
            yield np.array(run[start : start + MOST_ROWS])


def _stretches(sizes: np.ndarray, means: np.ndarray, count: int) -> np.ndarray:
    """Cut a line of clusters into the `count` stretches with the least variance. Returns each cluster's stretch."""
    frames, sums = np.r_[0, sizes.cumsum()], np.vstack([0 * means[0], (sizes[:, None] * means).cumsum(axis=0)])
    explained = np.full((len(frames), len(frames)), -np.inf)
    for start, stop in combinations(range(len(frames)), 2):
        if frames[stop] > frames[start]:
            explained[start, stop] = np.square(sums[stop] - sums[start]).sum() / (frames[stop] - frames[start])
    best, origins = explained[0], []
    for _ in range(count - 1):
        origins.append((best[:, None] + explained).argmax(axis=0))
        best = (best[:, None] + explained).max(axis=0)
    edges = [len(sizes)]
    for origin in reversed(origins):
        edges.append(origin[edges[-1]])
    return np.searchsorted(edges[::-1], np.arange(len(sizes)), side="right")
