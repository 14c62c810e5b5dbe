"""Looking ahead to an observation that has many parents, while only some of them have their values.

Such an observation is scored last, so pruning before that would go by the transitions alone. Where a distribution can
say how well some of its parents fit, rows are ranked by that too. This decides only which rows are kept, and never
changes their probabilities.
"""

import numpy as np

from dbnav.compiler.timing import Operation
from dbnav.engine.sparse.rules import Context
from dbnav.language.graph import Rule


class Guides:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._waiting: dict[Operation, list[tuple[str, Rule, list[int]]]] = {}

    def ranks(self, operation: Operation, words: np.ndarray, ranks: np.ndarray, frame: int) -> np.ndarray:
        """The ranks of the rows that an operation is about to branch, with the guesses of their likelihoods."""
        schedule, position = self.context.schedule, frame - self.context.first_frame
        if operation not in self._waiting:
            self._waiting[operation] = self._waiting_for(operation, frame)
        for name, rule, axes in self._waiting[operation]:
            assert rule.parameter is not None
            states = {axis: schedule.column(words, rule.parents[axis]) for axis in axes}
            value = self.context.sequence.values[name][position]
            guess = self.context.parameters[rule.parameter].rough_log_prob(value, states)
            if guess is not None and np.isfinite(guess).all():
                ranks = ranks + guess
        return ranks

    def _waiting_for(self, operation: Operation, frame: int) -> list[tuple[str, Rule, list[int]]]:
        """The observations that need an operation's variable, each with its rule and the parents that come earlier."""
        schedule, found = self.context.schedule, []
        step = [each for section in schedule.step(frame, False) for each in section.operations]
        if operation not in step:  # It is in an ending, where nothing is observed.
            return []
        to_come = {each.var for each in step[step.index(operation) :] if each.kind == "add"}
        for score in (each for each in step if each.kind == "score" and operation.var in each.needs):
            name, rule = score.var.name, score.rules[0]
            axes = [axis for axis, var in enumerate(rule.parents) if var in score.needs and var not in to_come]
            is_plain = len(score.rules) == 1 and rule.parameter and not schedule.graph.nodes[name].weight
            if axes and is_plain and name in self.context.sequence.values:
                found.append((name, rule, axes))
        return found
