"""Learning from best paths, for the distributions that EM leaves alone."""

from collections.abc import Mapping

import numpy as np

from dbnav.cpds.from_paths import LearntFromPaths
from dbnav.engine.along import along
from dbnav.engine.interface import Engine, Parameters

MOST_REPEATS = 100
"""A sequence's weight is applied by repeating what it shows. The heaviest is repeated at most this often."""


def learn_from_paths(
    engine: Engine, weights: np.ndarray, parameters: Parameters, open_ones: Mapping[str, LearntFromPaths]
) -> dict[str, LearntFromPaths]:
    """The open distributions, each learnt from what it measures in the frames where its rule applies."""
    graph = engine.graph
    seen: dict[str, list[np.ndarray]] = {name: [np.empty((2, 0), dtype=np.intp)] for name in open_ones}
    repeats = np.round(weights / max(min(weights.min(), 1), weights.max() / MOST_REPEATS)).astype(int)
    for sequence, path, count in zip(engine.sequences, engine.best_paths(parameters), repeats, strict=True):
        if len(path) < len(graph.enumerated):  # A missing observation has no value in the path, and rules may read it.
            continue
        assignment = along(graph, sequence, path.indices)
        for name, distribution in open_ones.items():
            measures = distribution.measure(assignment, sequence.length)
            for node in dict.fromkeys(node for node, _ in graph.users[name]):
                for case in assignment.cases_in_frames(node, np.arange(sequence.length)):
                    if case.rule.parameter == name:
                        seen[name] += [np.array([case.rows(), measures[case.positions]])] * count
    return {name: distribution.learn(*np.hstack(seen[name])) for name, distribution in open_ones.items()}
