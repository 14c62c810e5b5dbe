"""From the arcs that a path takes to the values of its nodes."""

from collections.abc import Collection

import numpy as np

from dbnav.compiler.plan import Step
from dbnav.engine import symbols
from dbnav.engine.planned.batches import Batch
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var


def paths_along(batch: Batch, arcs: np.ndarray, left_out: Collection[str] = ()) -> list[dict[str, np.ndarray]]:
    """For each sequence, the state of each enumerated node at every frame.

    `arcs` has a column for each stage, which holds the number of the arc that is taken there. There is a row for each
    frame of the batch, and then one for each sequence's ending.
    """
    return completed(batch, _recorded_states(batch, arcs), left_out)


def completed(
    batch: Batch, states: dict[str, np.ndarray], left_out: Collection[str] = ()
) -> list[dict[str, np.ndarray]]:
    """Each sequence's part of the states that a plan chose, with those of the known nodes and the look-ups."""
    graph = batch.plan.graph
    for name in batch.plan.request.complete.difference(states):
        states[name] = np.concatenate([sequence.stored[name][:, 0] for sequence in batch.sequences]).astype(np.intp)
    if look_ups := [name for name in graph.enumerated if name not in states]:
        columns = {Var(name): each for name, each in states.items()}
        assignment = Assignment(graph, columns, batch.binding.inputs, np.repeat(batch.binding_rows, batch.lengths))
        states |= {name: np.broadcast_to(assignment.index(Var(name)), batch.frames).copy() for name in look_ups}
    paths: list[dict[str, np.ndarray]] = [{} for _ in batch.sequences]
    for name in graph.enumerated:
        if name not in left_out:
            for path, own in zip(paths, batch.split(states[name]), strict=True):
                path[name] = own
    return paths


def _recorded_states(batch: Batch, arcs: np.ndarray) -> dict[str, np.ndarray]:
    """The states that the arcs give to nodes, over all the batch's frames.

    Every frame is first read as an ordinary one. Then the first frames and the endings, which differ, are put right.
    """
    plan, first_frames = batch.plan, len(batch.plan.endings)
    states: dict[str, np.ndarray] = {}

    def read(step: Step, rows: np.ndarray | slice, frames: np.ndarray | None) -> None:
        """Take these rows of `arcs` as the way through a step at these frames, or at all."""
        for k, stage in enumerate(step.stages):
            for var, values in stage.values.items():
                if var.name not in states:
                    states[var.name] = np.empty(batch.frames, dtype=np.intp)
                if not len(values):
                    continue
                if frames is None:
                    taken, own = arcs[var.lag : batch.frames, k], states[var.name][: batch.frames - var.lag]
                    symbols.look_up(values.astype(np.intp), taken, own)
                else:
                    states[var.name][frames - var.lag] = values.take(arcs[rows, k], mode="clip")

    read(plan.frames[-1][0], slice(batch.frames), None)
    for t in range(first_frames):
        frames = batch.bounds[:-1][batch.lengths > t] + t if t else batch.bounds[:-1]
        read(plan.frames[t][0], frames, frames)
        if any(stage.values for stage in plan.endings[t][0].stages):
            ending = np.flatnonzero(np.minimum(batch.lengths, first_frames) == t + 1)
            read(plan.endings[t][0], batch.frames + ending, batch.bounds[1:][ending])
    return states
