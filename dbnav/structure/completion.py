"""Filling in the discrete values that the data lack, by drawing them from their posterior."""

from collections.abc import Sequence

import numpy as np

from dbnav.engine.along import along
from dbnav.engine.choosing import engine_for
from dbnav.engine.evidence import Evidence
from dbnav.engine.options import Options
from dbnav.language.graph import Graph, Node
from dbnav.model import Model
from dbnav.structure.columns import Values

MOST_DRAWS, FRAMES_TO_DRAW = 10, 100_000


def lacking(graph: Graph, sequences: Sequence[Evidence]) -> list[str]:
    """The discrete nodes that need filling in. An observation that no sequence has is simply left out of a search."""
    seen = {name for sequence in sequences for name in sequence.values}
    discrete = [
        name for name, node in graph.nodes.items() if node.states and (name in seen or name in graph.enumerated)
    ]
    return [name for name in discrete if not all(sequence.is_complete(name) for sequence in sequences)]


def completions(
    model: Model, sequences: Sequence[Evidence], options: Options, rng: np.random.Generator
) -> list[list[Values]]:
    """Several independent draws of all the sequences. Averages over them stand in for EM's expected counts."""
    count = int(np.clip(FRAMES_TO_DRAW // sum(sequence.length for sequence in sequences), 1, MOST_DRAWS))
    repeated, graph = [*sequences] * count, model.graph
    paths = engine_for(model.planner, repeated, options).sampled_paths(model.distributions, int(rng.integers(2**31)))
    leaves = [graph.nodes[name] for name in lacking(graph, sequences) if name not in graph.enumerated]
    completed: list[Values] = []
    for sequence, path in zip(repeated, paths, strict=True):
        values = {**sequence.values, **{name: states[:, None].astype(float) for name, states in path.indices.items()}}
        values |= {node.name: _filled_leaf(model, node, sequence, dict(path.indices), rng) for node in leaves}
        completed.append(values)
    return [completed[first : first + len(sequences)] for first in range(0, len(completed), len(sequences))]


def _filled_leaf(
    model: Model, node: Node, sequence: Evidence, path: dict[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """The values of an observation without children, with each gap drawn given its parents on the path."""
    values = sequence.data(node.name, None).values.copy()
    gaps = np.flatnonzero(np.isnan(values[:, 0]))
    for case in along(model.graph, sequence, path).subset(gaps).cases_in_frames(node, gaps):
        frames = gaps[case.positions]
        if case.rule.parameter is None:
            values[frames, 0] = case.states()
        else:
            covariates = np.nan_to_num(sequence.data(node.name, case.rule).covariates[frames])
            values[frames] = model.distributions[case.rule.parameter].sample(case.rows(), covariates, rng)
    return values
