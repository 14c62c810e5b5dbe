"""The frames on which an approximation is tried, when it is not tried on all; and the warning that one was used."""

import sys
import traceback
import warnings
from collections.abc import Sequence

import numpy as np

import dbnav
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Engine, Parameters
from dbnav.engine.reading import Reader
from dbnav.engine.results import ApproximationWarning
from dbnav.engine.sampling import sample
from dbnav.language.graph import Graph

TRIAL_FRAMES = 300
"""Training and online filters choose their approximation on about this many frames."""


def first_frames(graph: Graph, sequences: Sequence[Evidence], count: int) -> list[Evidence]:
    """The first sequences, with about `count` frames in all. Under `until` they stay whole."""
    some, frames = [], 0
    for sequence in sequences:
        if frames >= count:
            break
        if not graph.until:
            values = {name: array[:count] for name, array in sequence.values.items()}
            sequence = Evidence(min(count, sequence.length), values, sequence.inputs)
        some.append(sequence)
        frames += sequence.length
    return some


def simulated(engine: Engine, parameters: Parameters, length: int) -> Evidence:
    """What a sample of the model shows. Its given nodes, which have no distribution, take values at random."""
    rng, graph, inputs = np.random.default_rng(0), engine.graph, engine.sequences[0].inputs
    given = {}
    for name, node in graph.sized(inputs).nodes.items():
        if node.given and node.states:
            given[name] = rng.integers(len(node.states), size=(length, 1)).astype(float)
        elif node.given:
            given[name] = rng.normal(size=(length, node.dim or 1))
    [drawn] = sample(graph, parameters, Evidence(length, given, inputs), 1, rng)
    shown = {name: drawn[name] for name, node in graph.nodes.items() if node.observed or node.given}
    labels = {
        name: each.states.labels_of(each.states.index_of_numbers(inputs[name])) for name, each in graph.inputs.items()
    }
    return Reader(graph, parameters).sequence(shown, labels, len(next(iter(drawn.values()))))


def warn(warning: ApproximationWarning) -> None:
    """Issue it at the user's own line."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
    depth = next((depth for depth, file in enumerate(files) if not file.startswith(dbnav.__path__[0])), 0)
    warnings.warn(warning, stacklevel=1 + depth)
