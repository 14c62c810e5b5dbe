"""What is doubtful about a trained model: states that are unused or alike, and variances that rest on their floor."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav.cpds import Categorical, Data, Distribution
from dbnav.cpds.full_gaussian import FullGaussian
from dbnav.cpds.mixture import Mixture
from dbnav.cpds.table import Table
from dbnav.engine.evidence import Evidence, nodes_with_values
from dbnav.engine.interface import Parameters
from dbnav.language.graph import Graph, Node, Rule
from dbnav.learning.groups import chain_of
from dbnav.learning.objective import Objective

REPORTED_ROWS = 100
LISTED = 4
UNUSED = 0.5
"""A state is unused if fewer frames than this are expected in it, and they are also far below an even share."""
ALIKE = 2e-3
TELLING = 20.0
"""Two states are alike below this squared Hellinger distance, unless all the frames together add up to `TELLING`."""
FORGETFUL = 0.02
"""A chain has no memory if all the rows of its table lie within this squared Hellinger distance."""
MOST_STATES = 512
COMPARED_SEQUENCES, COMPARED_FRAMES = 8, 256
MOST_COMPARED = 1 << 18
"""States are not compared by a distribution that would need more scores than this."""


class TrainingWarning(UserWarning):
    """Training ended, but its result is doubtful. The model's `history.notes` hold the same text."""


class Note(NamedTuple):
    text: str
    warns: bool = True


class Alike(NamedTuple):
    node: str
    pairs: np.ndarray
    """(pairs, 2) indices of states."""
    distributions: set[str]
    """Those that fail to tell the states apart."""


def unvisited_rows(parameters: Parameters, statistics: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """For each distribution, the first rows that the data never reach, in words."""
    rows = {name: parameters[name].unvisited(sums)[:REPORTED_ROWS] for name, sums in statistics.items()}
    return {name: tuple(map(parameters[name].declaration.describe_row, own)) for name, own in rows.items() if len(own)}


def notes_on(objective: Objective, parameters: Parameters, statistics: Mapping[str, Any]) -> Iterator[Note]:
    """All that is doubtful about trained parameters, given the statistics of their last E step."""
    graph = objective.engine.graph
    for name in (name for name in graph.hidden if graph.nodes[name].states):
        least = UNUSED * min(objective.weights.min(), 0.1 * objective.frames / len(graph.states(name)))
        unused = _unused_states(graph.nodes[name], parameters, statistics, least)
        if len(unused):
            states = _listed([str(label) for label in graph.states(name).labels[unused]])
            which = f"state {states}" if len(unused) == 1 else f"states {states}"
            yield Note(f"node '{name}': the data never use {which}. The model may have more states than they support.")
    for alike in alike_states(objective, parameters):
        labels = graph.states(alike.node).labels
        pairs = _listed([f"{first} and {second}" for first, second in labels[alike.pairs]], "; ")
        yield Note(
            f"node '{alike.node}': states {pairs} are alike in what they predict. "
            "The model may have more states than the data support."
        )
    for name in objective.names:
        yield from _floor_notes(parameters[name])


def notes_on_names(graph: Graph, start: Parameters, sequences: Sequence[Evidence]) -> Iterator[Note]:
    """A note for each hidden node whose named states neither labels, starting numbers nor expressions tell apart."""
    anchored = set(nodes_with_values(sequences))
    anchored.update(var.name for condition in graph.conditions for var in condition.reads)
    for name, node in graph.nodes.items():
        for rule in node.all_rules:
            anchored.update(var.name for expression in rule.expressions for var in expression.reads)
            own = start[rule.parameter] if rule.parameter else None
            if own is None or own.arrays or own.declaration.formulas:
                anchored.update([name, *(var.name for var in rule.parents)])
    for name in graph.hidden:
        if name not in anchored and (states := graph.nodes[name].states) and states.names:
            yield Note(
                f"Nothing tells the states of '{name}' apart, so training gave out their names in no particular order. "
                "To settle the order, label a few frames or give starting numbers.",
                warns=False,
            )


def _unused_states(node: Node, parameters: Parameters, statistics: Mapping[str, Any], least: float) -> np.ndarray:
    """Judged by the counts of the node's own tables, which include every frame if no `equals` takes their place."""
    tables = {
        rule.parameter or "" for rule in node.all_rules if isinstance(parameters.get(rule.parameter or ""), Table)
    }
    counted = [name for name in tables if name in statistics]
    if not counted or any(rule.parameter not in counted for rule in node.rules if not _only_repeats(node, rule)):
        return np.empty(0, dtype=int)
    frames = sum(statistics[name].sum(axis=0) for name in counted)
    if any(rule.parameter not in counted for rule in node.initial):  # The first frame's state shows in the next row.
        for rule in node.rules:
            if rule.parameter and (node.name, 1) in rule.parents:
                rows = statistics[rule.parameter].sum(axis=1).reshape(parameters[rule.parameter].declaration.shape)
                left = _by_state(rows.reshape(1, -1), rows.shape, rule.parents.index((node.name, 1)))
                frames = frames + left.sum(axis=1)
    return np.flatnonzero(frames < least)


def _only_repeats(node: Node, rule: Rule) -> bool:
    return rule.equals is not None and rule.equals.term.operation == "node" and rule.equals.reads == ((node.name, 1),)


def alike_states(objective: Objective, parameters: Parameters) -> list[Alike]:
    """The hidden nodes that have states which their children cannot tell apart, although training was free to."""
    graph, found = objective.engine.graph, []
    limit = min(ALIKE, TELLING / objective.length)
    for name in graph.hidden:
        children = _children(graph, name)
        if not any(rule.parameter in objective.names for _, rule in children):
            continue
        distances = np.zeros(())
        for child, rule in children:
            distribution = parameters[rule.parameter or ""]
            shares = _shares(distribution, child, rule, objective.engine.sequences)
            for axis in (axis for axis, var in enumerate(rule.parents) if var.name == name):
                distances = distances + _hellinger(shares, distribution.declaration.shape, axis)
        pairs = np.argwhere(np.triu(distances < limit, 1)) if distances.ndim else np.empty((0, 2), dtype=int)
        if len(pairs):  # In a left-to-right chain, states that lie apart may well look alike.
            chain, (first, second) = chain_of(graph, parameters, name), pairs.T
            pairs = pairs[
                (chain.ranks[first] == chain.ranks[second]) | (chain.moves + chain.moves.T > 0)[first, second]
            ]
        if len(pairs):
            found.append(Alike(name, pairs, {rule.parameter or "" for _, rule in children} & set(objective.names)))
    return found


def undecided(objective: Objective, parameters: Parameters) -> set[str]:
    """The distributions that may lie on a plateau: the children of alike states, or of a chain without memory."""
    found = {name for alike in alike_states(objective, parameters) for name in alike.distributions}
    graph = objective.engine.graph
    for node in (graph.nodes[name] for name in graph.hidden):
        for rule in node.rules:
            table = parameters.get(rule.parameter or "")
            if isinstance(table, Table) and (node.name, 1) in rule.parents and rule.parameter in objective.names:
                axis = rule.parents.index((node.name, 1))
                if table.size > MOST_STATES:
                    continue
                if _hellinger(table.table.T, table.declaration.shape, axis).max() < FORGETFUL:
                    found |= {table.declaration.name, *(own.parameter or "" for _, own in _children(graph, node.name))}
    return found & set(objective.names)


def _children(graph: Graph, name: str) -> list[tuple[Node, Rule]]:
    """The rules by which a node's states show: its observed children's, or else its hidden children's.

    There are none if an expression reads the node, since that may tell its states apart in any way.
    """
    if graph.nodes[name].is_deterministic or not graph.nodes[name].states:
        return []
    found = []
    for child in graph.children[name]:
        for rule in child.rules if child.name != name else ():
            if any(var.name == name for expression in rule.expressions for var in expression.reads):
                return []
            if rule.parameter and any(var.name == name for var in rule.parents):
                found.append((child, rule))
    return [(child, rule) for child, rule in found if child.observed] or found


def _shares(distribution: Distribution, node: Node, rule: Rule, sequences: Sequence[Evidence]) -> np.ndarray | None:
    """(values, rows): the likelihoods of all the node's states or of some of its frames. None if they are too many."""
    if distribution.declaration.rows > MOST_COMPARED:
        return None
    rows = np.arange(distribution.declaration.rows)
    if isinstance(distribution, Categorical):
        if len(rows) * distribution.size > MOST_COMPARED:
            return None
        return np.exp(distribution.log_entries(rows, np.arange(distribution.size)[:, None]))
    having = [each for each in sequences if node.name in each.values]
    if not having or distribution.declaration.may_lack_noise or len(rows) * COMPARED_FRAMES > MOST_COMPARED:
        return None
    parts = [each.data(node.name, rule) for each in having[:: math.ceil(len(having) / COMPARED_SEQUENCES)]]
    stride = math.ceil(sum(len(part.values) for part in parts) / COMPARED_FRAMES)
    data = Data(*(np.concatenate([array[::stride] for array in arrays]) for arrays in zip(*parts, strict=True)))
    logs = distribution.log_prob(data, rows)[~np.isnan(data.values).all(axis=1)]
    return np.exp(logs - logs.max(axis=1, keepdims=True).clip(min=-1e300))


def _hellinger(shares: np.ndarray | None, shape: tuple[int, ...], axis: int) -> np.ndarray:
    """(states, states) squared distances between the states of one parent: 0 for equal ones, and at most 1."""
    if shares is None:
        return np.ones(())
    roots = np.sqrt(_by_state(shares, shape, axis))
    overlaps = roots @ roots.T
    totals = np.diagonal(overlaps) + np.diagonal(overlaps)[:, None]
    return 1 - 2 * overlaps / np.maximum(totals, 1e-300)


def _by_state(by_row: np.ndarray, shape: tuple[int, ...], axis: int) -> np.ndarray:
    """A (values, rows) array as (one parent's states, everything else)."""
    return np.moveaxis(by_row.reshape(-1, *shape), axis + 1, 0).reshape(shape[axis], -1)


def _floor_notes(distribution: Distribution) -> Iterator[Note]:
    """A floor that the file sets is meant to be reached, so it is noted without a warning."""
    family = distribution.components if isinstance(distribution, Mixture) else distribution
    arrays, declared = family.arrays, distribution.declaration
    if "floor" not in arrays:
        return
    if isinstance(family, FullGaussian) and family.is_singular:
        return
    if "covariances" in arrays:
        scaled = arrays["covariances"] / np.sqrt(np.outer(arrays["floor"], arrays["floor"]))
        resting, where = np.linalg.eigvalsh(scaled)[:, 0] < 1.05, ""
    elif "variances" in arrays:
        cells = np.atleast_2d((arrays["variances"] > 0) & (arrays["variances"] < 1.05 * arrays["floor"]))
        resting, columns = np.asarray(cells.any(axis=1)), np.flatnonzero(cells.any(axis=0))
        where = f" in dimension {_listed(list(map(str, columns)))}" if cells.shape[1] > 1 else ""
    else:
        return
    if not resting.any() or not {"variances", "covariances"} & set(family.trained_arrays()):
        return
    if declared.shape and len(resting) >= declared.rows:
        rows = np.flatnonzero(resting.reshape(declared.rows, -1).any(axis=1))
        where += " for " + _listed([declared.describe_row(row) for row in rows[: LISTED + 1]], "; ")
    cause = f"'{declared.name}': a variance rests on its floor{where}."
    if declared.settings.keys() & {"variance_floor", "relative_floor"}:
        yield Note(cause, warns=False)
    elif declared.may_lack_noise:
        yield Note(f"{cause} The data are explained best without that noise.", warns=False)
    else:
        yield Note(f"{cause} Are the values there constant, clipped or coarsely rounded?")


def _listed(items: Sequence[str], separator: str = ", ") -> str:
    return separator.join([*items[:LISTED], "and others"] if len(items) > LISTED else items)
