"""Filtering one ordinary frame with nothing to set up: all arrays are made once, and each frame is written into them.

Whatever is not ordinary, such as a value that may be wrong, is left to the general way, which also words the errors.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.engine.evidence import Evidence
from dbnav.engine.impossible import MOST_RESOLVED
from dbnav.engine.interface import Belief, Filtered
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.kernel_runs import ENDLESS, ExactRun, Frames
from dbnav.engine.planned.layout import Purpose
from dbnav.engine.planned.marginals import node_marginals
from dbnav.engine.planned.scores import Window
from dbnav.engine.reading import Reader
from dbnav.engine.results import expanded
from dbnav.language.expressions import Var

MOST_REMEMBERED = 4096
_NUMBERS = float, int, np.float64, np.float32, np.int64
_LABELS = str, int, np.str_, np.int64

Writer = Callable[[Any], bool]
"""Writes a node's value into its array, and says whether it was an ordinary one."""


class SingleFrames:
    """For a model without continuous parents or static nodes, whose frames can be read one by one."""

    def __init__(self, run: ExactRun, nodes: Sequence[str]) -> None:
        plan, [blank], [self.parameters] = run.plan, run.batch.sequences, run.sets
        self.reader = Reader(plan.graph, self.parameters)
        self.values = {name: np.zeros((1, self.reader.dim_of(name) or 1)) for name in blank.values}
        self.writers = {name: self._writer(name) for name in self.values}
        self.batch = Batch(run.batch.planner, plan, [0], [Evidence(1, self.values, blank.inputs)], range(1), 1)
        window, changing = Window(self.batch, 0, 1), (*plan.by_kind["score"], *plan.by_kind["evidence"])
        scores, self.posteriors = run.room_for(changing, 1), run.room_for(plan.marginal_factors, 1)
        self.scorers = [self._scorer(window, factor, out) for factor, out in scores.items()]
        own = {each.node: array[0] for each, array in self.posteriors.items() if each.keys == (Var(each.node),)}
        self.nodes, self.marginals = nodes, [(name, own[name]) for name in nodes if name in own]
        purpose = Purpose(tuple(plan.marginal_factors), True, run.keeps_inner_layers())
        self.kernel = run.kernel(purpose, ENDLESS, totals=np.zeros(1))
        self.carry = self.kernel.new_carry()
        self.in_carry: Belief | None = None
        self.kernel.bind(Frames(0, 1, run.columns(scores, 0), run.columns(self.posteriors, 0)), self.carry)

    def __call__(self, belief: Belief, frame: Mapping[str, Any]) -> Filtered | None:
        present = 0
        for name, write in self.writers.items():
            value = frame.get(name)
            if value is not None and write(value):
                present += 1
            elif value is None and name not in self.reader.required:
                self.values[name].fill(np.nan)
                present += int(name in frame)
            else:
                return None
        if present != len(frame):
            return None
        for score in self.scorers:
            score()
        if belief is not self.in_carry and belief.frames:
            self.carry[:] = belief.numbers
        self.in_carry = None
        log_likelihood = self.kernel.filter_frame(belief.frames)
        if not -MOST_RESOLVED < log_likelihood < MOST_RESOLVED:
            return None
        self.in_carry = after = Belief(belief.frames + 1, log_likelihood, self.carry.copy())
        if len(self.marginals) == len(self.nodes):
            return after, {name: probabilities.copy() for name, probabilities in self.marginals}
        [kept] = node_marginals(self.batch, self.nodes, self.posteriors, self.parameters)
        return after, {name: expanded(marginals)[0].copy() for name, marginals in kept.items()}

    def _writer(self, name: str) -> Writer:
        array, states = self.values[name], self.reader.graph.nodes[name].states
        row, indices = array[0], dict[Any, int]()

        def write_state(value: Any) -> bool:
            if type(value) not in _LABELS:
                return False
            if value not in indices:
                if states is None or (index := states.index_of(value)) < 0:
                    return False
                indices[value] = index
            row[0] = indices[value]
            return True

        def write_numbers(value: Any) -> bool:
            if type(value) is list:
                if len(value) != len(row) or not all(type(each) is float for each in value):
                    return False
            elif type(value) is np.ndarray:
                if value.shape != row.shape or value.dtype.kind not in "fi":
                    return False
            elif type(value) not in _NUMBERS or len(row) > 1 or abs(value) > 1e300:
                return False
            row[...] = value
            return True

        def write_checked(value: Any) -> bool:
            return write_numbers(value) and self.reader.first_invalid(name, array) is None

        if states is not None:
            return write_state
        return write_numbers if self.reader.shows_invalid_values(name) else write_checked

    def _scorer(self, window: Window, factor: Factor, out: np.ndarray) -> Callable[[], None]:
        """A call that scores whatever the arrays hold. Scores that depend only on states are remembered."""
        nodes = [window.graph.nodes[each.node] for each in factor.members]
        arrays, remembered = (
            [self.values[node.name] for node in nodes if node.name in self.values],
            dict[bytes, np.ndarray](),
        )

        def score() -> None:
            out[:] = window.scores(factor, [self.parameters])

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
        return self.parameters[factor.parameter].scorer(window.data(factor.node), self.batch.binding.rows(factor), out)
