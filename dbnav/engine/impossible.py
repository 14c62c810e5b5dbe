"""The errors for sequences that a model cannot explain."""

from bisect import bisect_left
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from dbnav.engine.evidence import Evidence, SequenceError
from dbnav.engine.interface import Engine, Parameters
from dbnav.language.graph import Graph

MOST_RESOLVED = 4e15
"""Past a log-likelihood of this size the exponents are no longer exact, and so states cannot be told apart."""
TOO_UNLIKELY = (
    f"its log-likelihood passes {MOST_RESOLVED:g} in size, where states cannot be told apart. Are its values in "
    "the model's units? A missing value must be NaN, not a huge number"
)


class ImpossibleEvidence(SequenceError):
    """The model gives a sequence probability zero, or as good as zero."""


class ImpossibleFrame(ImpossibleEvidence):
    """One frame is to blame, but which of its values is not yet known."""


def impossible_frame(sequence: int, frame: int) -> ImpossibleFrame:
    """The error for a sequence that is possible up to the frame before this one."""
    return ImpossibleFrame(sequence, f"frame {frame} is impossible under the model, given the frames before it", frame)


def impossible_ending(sequence: int, length: int) -> ImpossibleEvidence:
    """The error for a sequence whose frames are all possible, but which cannot stop after them."""
    cause = f"the model cannot end at its last frame, frame {length - 1}; it may be too short for `until` to hold"
    return ImpossibleEvidence(sequence, cause, length - 1)


def with_culprit(error: ImpossibleEvidence, engine: Engine, parameters: Parameters) -> ImpossibleEvidence:
    """An engine's error, naming the node and the value that make the frame impossible, if one is to blame."""
    if not isinstance(error, ImpossibleFrame) or error.frame is None:
        return error
    frame, sequence = error.frame, engine.sequences[error.sequence]
    values = {name: array[: frame + 1] for name, array in sequence.values.items()}

    def attempt(some: Evidence) -> None:
        engine.on([some]).filter(parameters, [])

    return naming_culprit(error, engine.graph, Evidence(frame + 1, values, sequence.inputs), attempt)


def naming_culprit(
    error: ImpossibleFrame, graph: Graph, frames: Evidence, attempt: Callable[[Evidence], object]
) -> ImpossibleEvidence:
    """The last of the `frames` makes `attempt` fail. Its values are hidden, and put back until it fails again."""
    present = [name for name in graph.nodes if name in frames.values and not np.isnan(frames.values[name][-1]).all()]
    suspects = [name for name in present if name not in graph.required]

    def fails_with(shown: Collection[str]) -> bool:
        values = dict(frames.values)
        for name in suspects:
            if name not in shown:
                values[name] = np.vstack([values[name][:-1], np.full_like(values[name][-1:], np.nan)])
        try:
            attempt(replace(frames, values=values))
        except ImpossibleEvidence:
            return True
        return False

    count = bisect_left(range(len(suspects) + 1), True, key=lambda count: fails_with(suspects[:count]))
    if not 0 < count <= len(suspects):
        return error
    name = suspects[count - 1]
    value, states = frames.values[name][-1], graph.nodes[name].states
    if states is None:
        shown = np.array2string(value.squeeze(), threshold=6, separator=", ", formatter={"all": "{:g}".format})
    else:
        shown = str(states.labels_of(value.astype(np.intp))[0])
    given = (
        "the frames before it" if count == 1 or fails_with([name]) else "the frame's other values and those before it"
    )
    cause = f"frame {error.frame} is impossible under the model: '{name}' cannot be {shown}"
    return ImpossibleEvidence(error.sequence, f"{cause}, given {given}", error.frame)
