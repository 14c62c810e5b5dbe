"""What follows the forward pass: smoothing, the best path, and one step of EM."""

import warnings
from typing import Any

import numpy as np

from dbnav.cpds.joint import trained_names
from dbnav.cpds.table import Table
from dbnav.engine.choosing import engine_for
from dbnav.engine.evidence import Evidence, Frames, Inputs
from dbnav.engine.options import Settings, read_options
from dbnav.engine.reading import Reader
from dbnav.errors import DbnavError
from dbnav.explaining.forward import MOST_FRAMES, MOST_NODES
from dbnav.explaining.kalman import belief_facts
from dbnav.explaining.rules import row_names
from dbnav.explaining.trellis import trellis_of
from dbnav.learning.diagnosis import TrainingWarning
from dbnav.model import Model

MOST_DISTRIBUTIONS, MOST_NUMBERS = 8, 24
"""How many distributions' updates are shown, and how many numbers of each."""


def later_passes(model: Model, frames: Frames, inputs: Inputs, settings: Settings) -> dict[str, Any]:
    """The facts `backward`, `viterbi` and `em`. Their `steps` are empty where only the results can be shown."""
    graph = model.graph
    evidence = Reader(graph, model.distributions).sequence(frames, inputs)
    nodes = ([name for name in graph.hidden if name in graph.remembered] or graph.hidden)[:MOST_NODES]
    smoothed = model.smooth(frames, inputs, nodes=nodes, **settings)
    trellis = None
    if smoothed.exact and not graph.hidden_gaussians:
        trellis = trellis_of(model, evidence, read_options(graph, settings))
    viterbi = None
    if not graph.hidden_gaussians:
        path = model.viterbi(frames, inputs, **settings)
        # A missing observation that has children is summed over, which a trellis of maxima does not show.
        has_maxima = not evidence.incomplete(graph.observed_parents)
        viterbi = {
            "steps": trellis.viterbi_steps() if trellis and has_maxima else [],
            "path": {name: path[name][:MOST_FRAMES].tolist() for name in nodes},
            "log_probability": path.log_probability,
        }
    sized, shown = graph.sized(evidence.inputs), range(min(evidence.length, MOST_FRAMES))
    backward = {
        "steps": trellis.backward_steps() if trellis else [],
        "smoothed": {name: [belief_facts(sized, name, smoothed[name][t]) for t in shown] for name in nodes},
    }
    return {"backward": backward, "viterbi": viterbi, "em": _em_step(model, frames, inputs, evidence, settings)}


def _em_step(model: Model, frames: Frames, inputs: Inputs, evidence: Evidence, settings: Settings) -> dict[str, Any]:
    """The numbers that one step of `fit` changes, with a table's expected counts; or why there is no such step."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TrainingWarning)  # One step on a few frames is not meant to converge.
            trained = model.fit(frames, inputs, max_iter=1, accelerate=False, progress=False, **settings)
    except DbnavError as error:
        return {"refused": str(error)}
    engine = engine_for(model.planner, [evidence], read_options(model.graph, settings))
    [counts] = engine.counts([model.distributions], trained_names(model.distributions))
    updates = []
    for name, old in model.distributions.items():
        new = trained.distributions[name]
        before, after = old.shaped(), new.shaped()
        if not any(key in before and not np.array_equal(before[key], after[key]) for key in after):
            continue
        if isinstance(old, Table) and name in counts.statistics:
            rows = _table_rows(old, counts.statistics[name], after["table"].reshape(old.table.shape))
        else:
            rows = _array_rows(model, name, before, after)
        updates.append({"name": name, "rows": rows[:MOST_NUMBERS], "rows_left_out": max(0, len(rows) - MOST_NUMBERS)})
    return {
        "refused": None,
        "updates": updates[:MOST_DISTRIBUTIONS],
        "updates_left_out": max(0, len(updates) - MOST_DISTRIBUTIONS),
        "score_before": float(counts.log_likelihoods[0]),
        "score_after": trained.score(frames, inputs, **settings),
    }


def _table_rows(table: Table, counts: np.ndarray, after: np.ndarray) -> list[dict[str, Any]]:
    """A line for each possible entry of the rows that the sequence visits."""
    assert table.declaration.states is not None
    labels, totals = table.declaration.states.labels, counts.sum(axis=1)
    return [
        {
            "given": row_names(table.declaration, row),
            "number": f"p({labels[state]})",
            "before": float(table.table[row, state]),
            "count": float(counts[row, state]),
            "share": float(counts[row, state] / totals[row]),
            "after": float(after[row, state]),
        }
        for row, state in np.argwhere((totals[:, None] > 0) & (table.table > 0)).tolist()
    ]


def _array_rows(
    model: Model, name: str, before: dict[str, np.ndarray], after: dict[str, np.ndarray]
) -> list[dict[str, Any]]:
    """A line for each number that has changed."""
    distribution, rows = model.distributions[name], []
    for key in (key for key in after if key in before and before[key].shape == after[key].shape):
        by_row = key in distribution.axes and distribution.by_row(key)
        count = distribution.declaration.rows if by_row else 1
        old, new = before[key].reshape(count, -1), after[key].reshape(count, -1)
        rows += [
            {
                "given": row_names(distribution.declaration, row) if by_row else "",
                "number": key if old.shape[1] == 1 else f"{key}[{place}]",
                "before": float(old[row, place]),
                "after": float(new[row, place]),
            }
            for row, place in np.argwhere(old != new).tolist()
        ]
    return rows
