"""The nodes outside the linear system: what they add to each arc's score, and what they learn from its posterior."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from dbnav.cpds import Categorical
from dbnav.engine.gaussian.arcs import Picked
from dbnav.engine.gaussian.batches import Batch
from dbnav.engine.interface import Parameters
from dbnav.engine.weights import stream_weights
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var


def scored_nodes(batch: Batch) -> list[str]:
    """The nodes outside the system that are summed over or have values."""
    others = (name for name in batch.arcs.choices if name not in batch.layout.values)
    return [name for name in others if name in batch.variables.free or batch.has(name)]


def arc_scores(batch: Batch, parameters: Parameters, ending: bool) -> np.ndarray:
    """(frames, arcs) logarithms. With `ending`, `until` must hold in each last frame."""
    arcs = batch.arcs
    scores = np.where(arcs.allowed, 0.0, -np.inf)[batch.contexts]
    for name in scored_nodes(batch):
        scores += node_scores(batch, parameters, name)
    for name in filter(batch.has, batch.variables.free):
        scores += evidence_scores(batch, name)
    if ending and arcs.ends is not None:
        last = batch.bounds[1:] - 1
        scores[last] += np.where(arcs.ends[batch.contexts[last]], 0, -np.inf)
    return scores


def statistics(
    batch: Batch, parameters: Parameters, names: Collection[str], posteriors: np.ndarray, counts: np.ndarray
) -> Iterator[tuple[str, Any]]:
    """Parts of the statistics of the distributions `names`, from (frames, arcs) posteriors. Sequences have `counts`."""
    for name in scored_nodes(batch):
        trained = [picked for picked in batch.arcs.choices[name].picked if picked.rule.parameter in names]
        if not trained:
            continue
        weights = _stream_weights(batch, name)
        shares = by_choice(batch, name, posteriors if weights is None else posteriors * weights)
        shares *= counts.repeat(batch.lengths)[:, None]
        for rule, choices, rows, states in trained:
            each, own = parameters[rule.parameter or ""], shares[:, choices]
            if name not in batch.variables.free:
                yield each.declaration.name, each.statistics(batch.data(name, rule), rows, np.ascontiguousarray(own))
            elif isinstance(each, Categorical):
                yield each.declaration.name, each.count(rows, states, own.sum(axis=0))
            else:
                for state in np.unique(states):
                    data, chosen = batch.data(name, rule, state), states == state
                    yield each.declaration.name, each.statistics(data, rows[chosen], own[:, chosen])


def by_choice(batch: Batch, name: str, posteriors: np.ndarray) -> np.ndarray:
    """(frames, choices): the sums of the arcs' posteriors for each of a node's choices."""
    choices = batch.arcs.choices[name]
    return summed(posteriors, choices.numbers[batch.contexts], choices.size)


def summed(posteriors: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(frames, count) sums of the arcs' posteriors. `groups` broadcast with them."""
    cells = np.arange(len(posteriors))[:, None] * count + groups
    return np.bincount(cells.ravel(), posteriors.ravel(), len(posteriors) * count).reshape(-1, count)


def marginals(batch: Batch, parameters: Parameters, name: str, posteriors: np.ndarray) -> np.ndarray:
    """A discrete node's (frames, states) probabilities."""
    size = len(batch.graph.states(name))
    if name in batch.variables.free:
        return summed(posteriors, batch.arcs.columns[Var(name)], size)
    values = batch.column(Var(name))
    found, missing = (values == np.arange(size)).astype(float), np.isnan(values[:, 0])
    if not missing.any():
        return found
    shares = by_choice(batch, name, posteriors)
    for rule, choices, rows, states in batch.arcs.choices[name].picked:
        for state in range(size):
            if rule.parameter:
                chances = np.exp(parameters[rule.parameter].log_prob(batch.data(name, rule, state), rows))
            else:
                chances = states == state
            found[missing, state] += (shares[:, choices] * chances)[missing].sum(axis=1)
    return found


def evidence_scores(batch: Batch, name: str) -> np.ndarray:
    """(frames, arcs): -inf where a free node's state is not the one that the data give, and otherwise 0."""
    return np.where(np.abs(batch.column(Var(name)) - batch.arcs.columns[Var(name)]) > 0, -np.inf, 0)


def node_scores(batch: Batch, parameters: Parameters, name: str) -> np.ndarray:
    """(frames, arcs) log p(the node's value | its parents)."""
    choices = batch.arcs.choices[name]
    parts = [_choice_scores(batch, parameters, name, picked) for picked in choices.picked]
    if all(part.ndim == 1 for part in parts):
        return np.concatenate(parts)[choices.numbers][batch.contexts]
    table = np.hstack([np.broadcast_to(part, (batch.frames, part.shape[-1])) for part in parts])
    scores = np.take_along_axis(table, choices.numbers[batch.contexts], axis=1)
    weights = _stream_weights(batch, name)
    return scores if weights is None else np.where(weights > 0, scores, 0) * weights


def _choice_scores(batch: Batch, parameters: Parameters, name: str, picked: Picked) -> np.ndarray:
    """(frames, choices), or (choices,) if they are the same in every frame."""
    rule, _, rows, states = picked
    is_free = name in batch.variables.free
    if rule.parameter is None:
        if is_free:
            return np.zeros(len(rows))
        return np.where(np.abs(batch.column(Var(name)) - states) > 0, -np.inf, 0)
    each = parameters[rule.parameter]
    if not is_free:
        return each.log_prob(batch.data(name, rule), rows)
    if isinstance(each, Categorical):
        return each.log_entries(rows, states)
    scores = np.empty((batch.frames, len(rows)))
    for state in np.unique(states):
        scores[:, states == state] = each.log_prob(batch.data(name, rule, state), rows[states == state])
    return scores


def _stream_weights(batch: Batch, name: str) -> np.ndarray | None:
    """The node's weights, to be broadcast to (frames, arcs); None if it has none."""
    weight = batch.graph.nodes[name].weight
    if weight is None:
        return None
    columns = dict(batch.arcs.columns)
    for var in weight.reads:
        if var not in columns:
            columns[var] = batch.states(var)[:, None] if batch.graph.nodes[var.name].states else batch.column(var)
    return stream_weights(name, Assignment(batch.graph, columns, batch.arcs.inputs))
