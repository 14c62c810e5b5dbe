"""A Gaussian mixture for each of a model's streams, which knows nothing of words or of the order of the frames.

It tells how ordinary a recording's streams are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbnav.errors import DbnavError
from dbnav.model import Model, load

COMPONENTS = 32


def continuous_streams(model: Model) -> list[str]:
    """The nodes that are fed features and can take a weight."""
    graph = model.graph
    return [name for name in graph.streams if not graph.nodes[name].states and graph.is_leaf_observation(name)]


def mixture_for(model: Model) -> Model:
    """The untrained mixtures of the model's continuous streams."""
    node: dict[str, Any] = {"observed": True, "gaussian": {"mixtures": COMPONENTS, "relative_floor": 0.01}}
    streams = {name: list(model.graph.streams[name]) for name in continuous_streams(model)}
    return load({"name": "mixture", "nodes": dict.fromkeys(streams, node), "streams": streams})


def started(mixture: Model, frames: Sequence[Mapping[str, np.ndarray]], seed: int) -> Model:
    """The mixture with random frames for means, which is far quicker than growing it by one component at a time."""
    rng, distributions = np.random.default_rng(seed), {}
    for name, distribution in mixture.distributions.items():
        values = np.vstack([each[name] for each in frames])
        present = (~np.isnan(values)).sum(axis=1)
        if not present.any():
            raise DbnavError(f"stream '{name}' is missing or frozen in all the training recordings")
        means = np.nan_to_num(values[rng.choice(np.flatnonzero(present == present.max()), COMPONENTS)])
        distributions[name] = distribution.replace(means=means[None], weights=np.full((1, COMPONENTS), 1 / COMPONENTS))
    return replace(mixture, distributions=distributions)
