"""Giving distributions what they take from the training data before the first step: a flat start, floors and scales."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from dbnav import cpds
from dbnav.cpds import Data, Distribution, Prior
from dbnav.cpds.links import linked
from dbnav.engine import symbols
from dbnav.engine.evidence import Evidence, joined_data
from dbnav.engine.gaussian.unknowns import needs_integration
from dbnav.engine.interface import Parameters
from dbnav.errors import DbnavError
from dbnav.language.assignment import Assignment
from dbnav.language.graph import Graph, Node, Rule
from dbnav.learning.gaussian_guesses import with_guessed_values, with_unknown_noise

MAX_REPEATED_VALUES = 10_000_000


def prepared(
    graph: Graph, parameters: Parameters, sequences: Sequence[Evidence], weights: np.ndarray | None = None
) -> dict[str, Distribution]:
    """Every distribution ready for training, with the open ones alike in all their rows.

    The result does not depend on the order of the sequences or on frames that are missing, and a sequence's weight
    of 2 equals listing it twice.
    """
    sequences = _with_scales(graph, parameters, sequences)
    found = {name: prepare(graph, each, sequences, weights) for name, each in parameters.items()}
    for name, each in parameters.items():
        if each.declaration.may_lack_noise and not each.prepared:
            found[name] = with_unknown_noise(found[name])
    return linked(found)


def _with_scales(graph: Graph, parameters: Parameters, sequences: Sequence[Evidence]) -> Sequence[Evidence]:
    """Hidden Gaussian nodes and missing parents have no values to take scales from, so they get guesses."""
    if not needs_integration(graph, sequences):
        return sequences
    return with_guessed_values(graph, parameters, sequences, np.random.default_rng(0))


def prepare(
    graph: Graph, distribution: Distribution, sequences: Sequence[Evidence], weights: np.ndarray | None = None
) -> Distribution:
    if distribution.prepared:
        return distribution
    data, covered = frames_of(graph, distribution, sequences, weights)
    return distribution.prepare(data).expecting(covered)


def declared_priors(graph: Graph, sequences: Sequence[Evidence], weights: np.ndarray) -> dict[str, Prior]:
    """A prior that the file asks for is centred on the file's numbers or, without them, on the flat start."""
    priors = {}
    for name, declaration in graph.declarations.items():
        if declaration.prior and not declaration.fixed:
            scaled = _with_scales(graph, cpds.declare_all(graph.declarations), sequences)
            centre = prepare(graph, cpds.declare(declaration), scaled, weights)
            priors[name] = Prior(fully_grown(centre), declaration.prior)
    return priors


def fully_grown(distribution: Distribution) -> Distribution:
    """A mixture with all its components, or any other distribution as it is."""
    while larger := distribution.grow():
        distribution = larger
    return distribution


def frames_of(
    graph: Graph, distribution: Distribution, sequences: Sequence[Evidence], weights: np.ndarray | None = None
) -> tuple[Data, float]:
    """The frames of the nodes that use a distribution, and the weight of those at which its rules can apply."""
    declared = distribution.declaration
    parts, counts, covered = [], [], 0.0
    weighted = list(zip(sequences, [1.0] * len(sequences) if weights is None else weights.tolist(), strict=True))
    for node, rule in graph.users[declared.name]:
        own = [(sequence, weight) for sequence, weight in weighted if weight > 0 and node.name in sequence.values]
        applies = slice(node.order) if rule in node.initial else slice(node.order, None)
        for (sequence, weight), data in zip(own, _each_data([each for each, _ in own], node, rule), strict=True):
            if node.weight or symbols.has_gaps(data.values[:, :1]):
                present = _present(graph, node, sequence, data)
                parts.append(Data(data.values[present], data.covariates[present]))
                covered += weight * np.count_nonzero(present[applies])
            else:
                parts.append(data)
                covered += weight * len(range(sequence.length)[applies])
            counts.append(weight)
    if len(dims := {part.values.shape[1] for part in parts}) > 1:
        raise DbnavError(f"the nodes tied as '{declared.name}' have data of different dimensions: {sorted(dims)}")
    if not (declared.states or distribution.ready or any(len(part.values) for part in parts)):
        raise DbnavError(f"node '{declared.node}' has no numbers, and the training data have no values for it")
    empty = Data(np.empty((0, distribution.dim or 1)), np.empty((0, declared.covariate_dim)))
    return _pooled(parts, counts) if parts else empty, covered


def _each_data(sequences: Sequence[Evidence], node: Node, rule: Rule) -> list[Data]:
    """Each sequence's `Evidence.data`. Continuous parents are lined up for all of them at once."""
    if not (sequences and rule.covariates):
        return [sequence.data(node.name, None) for sequence in sequences]
    values, covariates = joined_data(sequences, node.name, rule)
    edges = pairwise([0, *accumulate(sequence.length for sequence in sequences)])
    return [Data(values[start:end], covariates[start:end]) for start, end in edges]


def _present(graph: Graph, node: Node, sequence: Evidence, data: Data) -> np.ndarray:
    """Which of a node's frames count: those with a value, unless given numbers weigh them by 0."""
    present = ~np.isnan(data.values).all(axis=1)
    reads = node.weight.reads if node.weight else ()
    if node.weight and reads and all(graph.nodes[var.name].states is None for var in reads):
        columns = {var: sequence.values[var.name][:, 0] for var in reads}
        inputs = {name: values[None] for name, values in sequence.inputs.items()}
        present &= Assignment(graph, columns, inputs).evaluate(node.weight) != 0
    return present


def _pooled(parts: list[Data], weights: list[float]) -> Data:
    """The parts end to end, in an order that their contents decide. Whole weights repeat them, if there is room."""
    if set(weights) != {1} and all(weight == int(weight) for weight in weights):
        size = sum(weight * part.values.size for part, weight in zip(parts, weights, strict=True))
        if size <= MAX_REPEATED_VALUES:
            parts = [part for part, weight in zip(parts, weights, strict=True) for _ in range(int(weight))]
    if len(parts) == 1:
        return parts[0]
    parts = sorted(parts, key=lambda part: (len(part.values), part.values[:: 1 + len(part.values) // 32].tobytes()))
    values = np.concatenate([part.values for part in parts])
    if not parts[0].covariates.shape[1]:
        return Data(values, values[:, :0])
    return Data(values, np.concatenate([part.covariates for part in parts]))
