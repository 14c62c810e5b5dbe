"""Giving distributions what they take from the training data before the first step: a flat start, floors and scales."""

from collections.abc import Sequence

import numpy as np

from dbnav import cpds
from dbnav.cpds import Data, Distribution, Prior
from dbnav.cpds.links import linked
from dbnav.engine.evidence import Evidence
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
    for node, rule in graph.users[declared.name]:
        for sequence, weight in zip(sequences, np.ones(len(sequences)) if weights is None else weights, strict=True):
            if node.name in sequence.values and weight > 0:
                data, present = _frames(graph, node, rule, sequence)
                parts.append(data if present.all() else Data(data.values[present], data.covariates[present]))
                counts.append(weight)
                covered += weight * np.count_nonzero(
                    present[: node.order] if rule in node.initial else present[node.order :]
                )
    if len(dims := {part.values.shape[1] for part in parts}) > 1:
        raise DbnavError(f"the nodes tied as '{declared.name}' have data of different dimensions: {sorted(dims)}")
    if not (declared.states or distribution.ready or any(len(part.values) for part in parts)):
        raise DbnavError(f"node '{declared.node}' has no numbers, and the training data have no values for it")
    empty = Data(np.empty((0, distribution.dim or 1)), np.empty((0, declared.covariate_dim)))
    return _pooled(parts, counts) if parts else empty, covered


def _frames(graph: Graph, node: Node, rule: Rule, sequence: Evidence) -> tuple[Data, np.ndarray]:
    """A node's frames, and which of them count: those with a value, unless given numbers weigh them by 0."""
    data = sequence.data(node.name, rule)
    present = ~np.isnan(data.values[:, 0])
    if not present.all():
        present = ~np.isnan(data.values).all(axis=1)
    reads = node.weight.reads if node.weight else ()
    if node.weight and reads and all(graph.nodes[var.name].states is None for var in reads):
        columns = {var: sequence.values[var.name][:, 0] for var in reads}
        inputs = {name: values[None] for name, values in sequence.inputs.items()}
        present &= Assignment(graph, columns, inputs).evaluate(node.weight) != 0
    return data, present


def _pooled(parts: list[Data], weights: list[float]) -> Data:
    """The parts end to end, in an order that their contents decide. Whole weights repeat them, if there is room."""
    size = sum(weight * part.values.size for part, weight in zip(parts, weights, strict=True))
    if size <= MAX_REPEATED_VALUES and all(weight == int(weight) for weight in weights):
        parts = [part for part, weight in zip(parts, weights, strict=True) for _ in range(int(weight))]
    if len(parts) == 1:
        return parts[0]
    parts = sorted(parts, key=lambda part: (len(part.values), part.values[:: 1 + len(part.values) // 32].tobytes()))
    return Data(*map(np.concatenate, zip(*parts, strict=True)))
