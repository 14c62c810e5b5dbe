"""Filtering one ordinary frame with nothing to set up: all arrays are made once, and each frame is written into them.

Whatever is not ordinary, such as a value that may be wrong, is left to the general way, which also words the errors.
"""

from collections.abc import Callable, Sequence

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.engine import symbols
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Parameters, Shortcut
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.frame_loop import FrameLoop, Writer
from dbnav.engine.planned.kernel_runs import ENDLESS, ExactRun, Frames
from dbnav.engine.planned.layout import Purpose
from dbnav.engine.planned.marginals import node_marginals
from dbnav.engine.planned.scores import Window
from dbnav.engine.reading import Reader
from dbnav.engine.results import expanded
from dbnav.language.expressions import Var

MOST_REMEMBERED = 4096


def single_frames(run: ExactRun, nodes: Sequence[str]) -> Shortcut:
    """For a model without continuous parents or static nodes, whose frames can be read one by one."""
    plan, [blank], [parameters] = run.plan, run.batch.sequences, run.sets
    reader = Reader(plan.graph, parameters)
    values = {name: np.zeros((1, reader.dim_of(name) or 1)) for name in blank.values}
    batch = Batch(run.batch.planner, plan, [0], [Evidence(1, values, blank.inputs)], range(1), 1)
    scores = run.room_for((*plan.by_kind["score"], *plan.by_kind["evidence"]), 1)
    posteriors = run.room_for(plan.marginal_factors, 1)
    purpose = Purpose(tuple(plan.marginal_factors), True, run.keeps_inner_layers())
    kernel = run.kernel(purpose, ENDLESS, totals=np.zeros(1))
    carry = kernel.new_carry()
    kernel.bind(Frames(0, 1, run.columns(scores, 0), run.columns(posteriors, 0)), carry)

    def marginals() -> dict[str, np.ndarray]:
        [kept] = node_marginals(batch, nodes, posteriors, parameters)
        return {name: expanded(own)[0].copy() for name, own in kept.items()}

    # The posteriors of a factor whose only key is its node are that node's marginals as they are.
    plain = {factor.node: array[0] for factor, array in posteriors.items() if factor.keys == (Var(factor.node),)}
    return FrameLoop(
        [_writer(reader, name, array) for name, array in values.items()],
        [_scorer(Window(batch, 0, 1), parameters, factor, out) for factor, out in scores.items()],
        kernel.filter_frame,
        carry,
        {name: plain[name] for name in nodes} if plain.keys() >= set(nodes) else marginals,
    ).advance


def _writer(reader: Reader, name: str, array: np.ndarray) -> Writer:
    """What puts a node's value into its array. It checks the value, unless a wrong one would show in the score."""

    states, is_required = reader.graph.nodes[name].states, name in reader.required

    def is_valid() -> bool:
        return reader.first_invalid(name, array) is None and not (is_required and symbols.has_gaps(array))

    needs_check = states is None and not reader.shows_invalid_values(name)
    return Writer(name, array, states, is_valid if needs_check else None, is_required)


def _scorer(window: Window, parameters: Parameters, factor: Factor, out: np.ndarray) -> Callable[[], None]:
    """A call that scores whatever the window's arrays hold. Scores that depend only on states are remembered."""
    nodes, values = [window.graph.nodes[each.node] for each in factor.members], window.sequences[0].values
    arrays = [values[node.name] for node in nodes if node.name in values]
    remembered: dict[bytes, np.ndarray] = {}

    def score() -> None:
        out[:] = window.scores(factor, [parameters])

    def recall() -> None:
        key = b"".join([array.tobytes() for array in arrays])
        if key in remembered:
            out[...] = remembered[key]
            return
        score()
        if len(remembered) < MOST_REMEMBERED and out.size <= MOST_REMEMBERED:
            remembered[key] = out.copy()

    if any(node.weight for node in nodes):
        return score
    if all(node.states for node in nodes):
        return recall
    if factor.companions or factor.parameter is None:
        return score
    return parameters[factor.parameter].scorer(window.data(factor.node), window.batch.binding.rows(factor), out)
