"""Stream weights: the powers to which an observation's likelihoods are raised."""

import numpy as np

from dbnav.language.assignment import Assignment

MAX_WEIGHT = 1_000_000


def stream_weights(name: str, assignment: Assignment) -> np.ndarray:
    """The value of a node's `weight` at each position of an assignment, checked."""
    weight = assignment.graph.nodes[name].weight
    assert weight is not None
    weights = assignment.evaluate(weight)
    if (wrong := ~((weights >= 0) & (weights <= MAX_WEIGHT))).any():
        raise assignment.error(name, weight, wrong, f"but a weight must be at least 0, and at most {MAX_WEIGHT:,}")
    return weights
