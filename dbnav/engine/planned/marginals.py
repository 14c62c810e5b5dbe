"""From the posteriors of a plan's factors to the marginals of nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.cpds import Categorical, Data
from dbnav.engine.evidence import Evidence, complete_nodes
from dbnav.engine.interface import Parameters
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.scores import Window
from dbnav.engine.results import FewStates, MostlyKnown
from dbnav.language.expressions import Var

Posteriors = Mapping[Factor, np.ndarray]
"""(frames, slots) probabilities for each of some factors."""


def uncertain(nodes: Sequence[str], sequences: Sequence[Evidence]) -> frozenset[str]:
    """The nodes whose marginals take inference, because the data do not have their value in every frame."""
    return frozenset(nodes) - complete_nodes(sequences, nodes)


def node_marginals(
    batch: Batch, nodes: Sequence[str], posteriors: Posteriors, parameters: Parameters
) -> list[dict[str, Any]]:
    """For each of the batch's sequences, the nodes' marginals in the forms that `Marginals` keeps."""
    factors: dict[str, list[Factor]] = {name: [] for name in nodes}
    for factor in posteriors:
        factors[factor.node].append(factor)
    found: list[dict[str, Any]] = [{} for _ in batch.sequences]
    for name, own in factors.items():
        if own and own[0].kind == "marginal":
            parts = _enumerated(batch, own[0], posteriors[own[0]])
        elif not own and name not in batch.plan.request.marginals:
            none = np.empty((0, len(batch.plan.graph.states(name))))
            parts = [MostlyKnown(sequence.stored[name][:, 0], none) for sequence in batch.sequences]
        else:
            parts = [_observed(batch, n, name, own, posteriors, parameters) for n in range(len(batch.sequences))]
        for marginals, part in zip(found, parts, strict=True):
            marginals[name] = part
    return found


def _enumerated(batch: Batch, factor: Factor, posteriors: np.ndarray) -> list[Any]:
    """Each sequence's marginals of a node that has a factor for them. Those of a look-up are spread over its slots."""
    parts = batch.split(posteriors)
    if factor.keys == (Var(factor.node),):
        return parts
    states, size = batch.binding.states(factor), len(batch.plan.graph.states(factor.node))
    return [FewStates(part, states[row], size) for part, row in zip(parts, batch.binding_rows, strict=True)]


def _observed(
    batch: Batch, position: int, name: str, factors: Sequence[Factor], posteriors: Posteriors, parameters: Parameters
) -> MostlyKnown:
    """One sequence's marginals of an observation. Where it is missing, they mix its rows by their posteriors."""
    sequence, row = batch.sequences[position], batch.binding_rows[position]
    states, size = sequence.data(name, None).values[:, 0], len(batch.plan.graph.states(name))
    gaps = np.flatnonzero(np.isnan(states))
    missing = np.zeros((len(gaps), size))
    if not len(gaps):
        return MostlyKnown(states, missing)
    for factor in factors:
        shares = posteriors[factor][batch.edges[position] + gaps]
        if factor.is_picked:
            picked = Window(batch.only(position, range(1)), 0, sequence.length).picked(factor)
            own = picked.where_it_applies(posteriors[factor][batch.edges[position] : batch.edges[position + 1]])[gaps]
            covariates = sequence.data(name, factor.rule).covariates
            for state in range(size):
                logs = picked.scores(parameters, Data(np.full((sequence.length, 1), float(state)), covariates))
                missing[:, state] += (own * np.exp(logs[gaps])).sum(axis=1)
            continue
        if factor.parameter is None:
            missing += shares @ (batch.binding.states(factor)[row][:, None] == np.arange(size))
            continue
        distribution, rows = parameters[factor.parameter], batch.binding.rows(factor)[row]
        if isinstance(distribution, Categorical):
            missing += shares @ np.exp(distribution.log_entries(rows[:, None], np.arange(size)))
            continue
        covariates = sequence.data(name, factor.rule).covariates[gaps]
        for state in range(size):
            logs = distribution.log_prob(Data(np.full((len(gaps), 1), float(state)), covariates), rows)
            missing[:, state] += (shares * np.exp(logs)).sum(axis=1)
    return MostlyKnown(states, missing)
