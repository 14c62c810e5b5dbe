"""The best path of the hidden nodes, where observations that have children are missing and must be summed over.

Viterbi's algorithm keeps one best path into each state. That is not enough here: a path of the hidden nodes leads to
several states, one for each value of what is missing, and which path is better depends on which of those values later
frames favour. So each *candidate* path has a probability for each state that it leads to. A candidate is dropped when
another is at least as likely in every one of those states. Where nothing is missing, that is Viterbi's algorithm.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from dbnav.compiler.enumeration import pair_with_members
from dbnav.compiler.plan import Factor, Stage
from dbnav.compiler.rowset import RowSet
from dbnav.engine.interface import Parameters
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.paths import paths_along
from dbnav.engine.planned.scores import Window
from dbnav.engine.results import Path

MOST_RIVALS = 128
"""If more candidates than this compete for the same states, only the likeliest go on, and the path is not exact."""


class _Candidates(NamedTuple):
    """Entry i says that candidate `owner[i]` leads to `state[i]` with a probability. They are sorted by those two."""

    owner: np.ndarray
    state: np.ndarray
    log_probability: np.ndarray


class _Arcs:
    """A stage's arcs, sorted by their source. Arcs with the same `label` give the same values to the hidden nodes."""

    def __init__(self, stage: Stage, log_weights: np.ndarray, summed: Collection[str]) -> None:
        self.number = np.argsort(stage.source, kind="stable")
        self.per_source = np.bincount(stage.source, minlength=stage.sources)
        self.target, self.log_weight = stage.target[self.number], log_weights[stage.weight[self.number]]
        hidden = [values for var, values in stage.values.items() if var.name not in summed]
        labels = RowSet(len(hidden))
        self.label, self.labels = labels.add(hidden, len(stage.source))[self.number], len(labels)


def best_summed_path(batch: Batch, parameters: Parameters, summed: Collection[str]) -> Path:
    """The path for a batch of one possible sequence. The nodes `summed` are left out of it."""
    plan, length = batch.plan, batch.frames
    log_weights = batch.binding.log_entries([parameters])[0][plan.weights].sum(axis=1)
    scores = Window(batch, 0, length).all_scores([parameters])
    steps = [step for steps in (*plan.frames, *plan.endings) for step in steps]
    arcs = {stage: _Arcs(stage, log_weights, summed) for step in steps for stage in step.stages}
    candidates, exact = _Candidates(np.zeros(1, dtype=np.intp), np.zeros(1, dtype=np.intp), np.zeros(1)), True
    history = []
    for t in range(length + 1):
        [step] = plan.frame(t) if t < length else plan.ending(t - 1)
        for k, stage in enumerate(step.stages):
            candidates, parent, arc = _extended(candidates, arcs[stage], _log_factors(stage, scores, t))
            kept, all_rivals_kept = _undominated(candidates)
            candidates, exact = _only(candidates, kept), exact and all_rivals_kept
            history.append((t, k, parent[kept], arc[kept]))
    path, best = np.zeros((length + 1, plan.depth), dtype=np.intc), 0
    for t, k, parent, arc in reversed(history):
        path[t, k], best = arc[best], parent[best]
    [indices] = paths_along(batch, path, summed)
    return Path(indices, plan.graph.states_of(indices), float(candidates.log_probability[0]), exact)


def _log_factors(stage: Stage, scores: dict[Factor, np.ndarray], t: int) -> np.ndarray:
    """For each of a stage's targets, the logarithm of its factors at frame t."""
    logs = np.zeros(stage.targets)
    for factor, slots in stage.factors.items():
        logs += np.where(slots >= 0, scores[factor][t, slots], 0)
    return logs


def _extended(before: _Candidates, arcs: _Arcs, log_factors: np.ndarray) -> tuple[_Candidates, np.ndarray, np.ndarray]:
    """The candidates one stage on. For each, also the one that it extends and one of the arcs that it takes."""
    entry, arc = pair_with_members(before.state, arcs.per_source)
    logs = before.log_probability[entry] + arcs.log_weight[arc] + log_factors[arcs.target[arc]]
    possible = logs > -np.inf
    parent, arc, logs = before.owner[entry[possible]], arc[possible], logs[possible]
    _, first, owner = np.unique(parent * arcs.labels + arcs.label[arc], return_index=True, return_inverse=True)
    keys = owner * len(log_factors) + arcs.target[arc]
    order = np.argsort(keys)
    distinct, starts = np.unique(keys[order], return_index=True)
    after = _Candidates(*np.divmod(distinct, len(log_factors)), np.logaddexp.reduceat(logs[order], starts))
    return after, parent[first], arcs.number[arc[first]]


def _undominated(candidates: _Candidates) -> tuple[np.ndarray, bool]:
    """Which candidates can still win; and whether all of those are kept, as they are unless there are too many."""
    owner, state, logs = candidates
    sizes = np.bincount(owner)
    # The best candidate in each state stays. One that has only that state, and is not the best in it, can go.
    by_state = np.lexsort((-logs, state))
    winners = by_state[np.unique(state[by_state], return_index=True)[1]]
    kept, complete = np.zeros(len(sizes), dtype=bool), True
    kept[owner[winners]] = True
    first_state = state[sizes.cumsum() - sizes]
    for shared in np.unique(first_state[(sizes > 1) & ~kept]):
        entries = np.flatnonzero(first_state[owner] == shared)
        rivals, rows = np.unique(owner[entries], return_inverse=True)
        _, columns = np.unique(state[entries], return_inverse=True)
        table = np.full((len(rivals), columns.max() + 1), -np.inf)
        table[rows, columns] = logs[entries]
        order = np.argsort(-np.logaddexp.reduce(table, axis=1), kind="stable")
        # Only a likelier candidate can be at least as likely in every state.
        dominated = np.tril((table[order][None] >= table[order][:, None]).all(axis=2), -1).any(axis=1)
        survivors = rivals[order[~dominated]]
        kept[survivors[:MOST_RIVALS]] = True
        complete = complete and len(survivors) <= MOST_RIVALS
    return kept, complete


def _only(candidates: _Candidates, kept: np.ndarray) -> _Candidates:
    """The kept candidates, numbered anew."""
    entries = kept[candidates.owner]
    owner = (kept.cumsum() - 1)[candidates.owner[entries]]
    return _Candidates(owner, candidates.state[entries], candidates.log_probability[entries])
