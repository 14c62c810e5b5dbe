"""The best paths through a lattice.

The forward pass knows the best way to every state. So the best whole path that ends in a given suffix is known too: it
is behind the best of all by the sum, over the suffix, of what each arc loses against the best arc into its target.
Going backward, the n suffixes that lose least are therefore the suffixes of the n best paths.
"""

from typing import NamedTuple

import numpy as np

from dbnav.compiler.enumeration import pair_with_members
from dbnav.engine.along import along
from dbnav.engine.sparse.rules import Context
from dbnav.engine.sparse.schedule import Section
from dbnav.engine.sparse.search import Lattice, Stage
from dbnav.language.expressions import Var


class _Choice(NamedTuple):
    """How the suffixes were made longer in one stage."""

    section: Section
    frame: int
    words: np.ndarray
    """The arc that each starts with."""
    rest: np.ndarray
    """The shorter suffix that each goes on with."""


def best_paths(lattice: Lattice, count: int) -> list[tuple[dict[str, np.ndarray], float]]:
    """Up to `count` paths, best first: each enumerated node's states, and log p(path, frames)."""
    states, losses, choices = np.zeros(1, dtype=np.intc), np.zeros(1), []
    for stage in lattice.backward():
        arcs, rest, losses = _longer(stage, states, losses, count)
        states = stage.arcs.sources[arcs]
        choices.append(_Choice(stage.section, stage.frame, stage.arcs.words[arcs], rest))
    taken: dict[Section, tuple[list[int], list[np.ndarray]]] = {}
    suffixes = np.arange(len(losses))
    for choice in reversed(choices):
        frames, words = taken.setdefault(choice.section, ([], []))
        frames.append(choice.frame)
        words.append(choice.words[suffixes])
        suffixes = choice.rest[suffixes]
    stacked = {section: (np.array(frames), np.stack(words, axis=1)) for section, (frames, words) in taken.items()}
    return [
        (_states(lattice.search.context, stacked, number), lattice.last.log_total - loss)
        for number, loss in enumerate(losses.tolist())
    ]


def _longer(
    stage: Stage, states: np.ndarray, losses: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best suffixes that start in this stage: their first arcs, the suffixes that follow, and their losses."""
    wanted = np.zeros(len(stage.merged), dtype=bool)
    wanted[states] = True
    into = wanted[stage.targets].nonzero()[0]
    if len(states) == 1:
        rest, arcs = np.zeros(len(into), dtype=np.intp), into
    else:
        into = into[stage.targets[into].argsort(kind="stable")]
        rest, places = pair_with_members(states, np.bincount(stage.targets[into], minlength=len(wanted)))
        arcs = into[places]
    longer = losses[rest] + (stage.merged[states[rest]] - stage.arcs.logs[arcs])
    best = longer.argsort(kind="stable")[:count]
    return arcs[best], rest[best], longer[best]


def _states(
    context: Context, taken: dict[Section, tuple[np.ndarray, np.ndarray]], number: int
) -> dict[str, np.ndarray]:
    """One path's states. `taken` has each section's frames, and the (paths, frames, words) arcs in them."""
    schedule, length = context.schedule, context.sequence.length
    found: dict[str, np.ndarray] = {}
    for section, (frames, words) in taken.items():
        for var in (operation.var for operation in section.operations if operation.kind == "add"):
            if var.name not in found:
                found[var.name] = np.empty(length, dtype=np.intp)
            found[var.name][frames - var.lag] = schedule.column(words[number], var)
    assignment = along(schedule.graph, context.sequence, found)
    return {name: np.broadcast_to(assignment.index(Var(name)), length).copy() for name in schedule.graph.enumerated}
