"""Applying rules to many combinations of node values at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dbnav.language.expressions import Environment, Expression, Var
from dbnav.language.graph import Graph, Node, Rule
from dbnav.language.source import ModelError


@dataclass(frozen=True)
class Assignment:
    """`columns` hold a state index for each discrete variable and a number for each continuous one.

    All columns broadcast together, and with `recording`, the row of `inputs` that applies. Rules are read as they
    stand `lag` frames ago. A deterministic node that has no column is worked out from its parents.
    """

    graph: Graph
    columns: Mapping[Var, np.ndarray]
    inputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    recording: Any = 0
    lag: int = 0

    def index(self, var: Var) -> np.ndarray:
        if (column := self.columns.get(var.earlier(self.lag))) is not None:
            return column
        return replace(self, lag=self.lag + var.lag).state(var.name, self.graph.nodes[var.name].rules[0])

    def value(self, var: Var) -> np.ndarray:
        states = self.graph.nodes[var.name].states
        return self.index(var) if states is None else states.numbers[self.index(var)]

    def evaluate(self, expression: Expression) -> np.ndarray:
        return expression.evaluate(Environment(self.value, self.inputs, self.recording))

    def holds(self, name: str, condition: Expression, where: Any = True) -> np.ndarray:
        """Where a condition is true. It must be defined everywhere in `where`.

        `name` is the node that an error blames, or "" for a condition of the whole model. The result is a single truth
        value if the condition reads no column.
        """
        value = self.evaluate(condition)
        if condition.term.may_be_undefined and (undefined := np.isnan(value) & where).any():
            raise self.error(name, condition, undefined, "")
        return value != 0

    def cases(self, name: str, rules: Sequence[Rule], count: int) -> list["Case"]:
        """Each of a node's rules that applies at some of the `count` positions, with those positions."""
        left, found = np.ones(count, dtype=bool), []
        for rule in rules:
            here = left & self.holds(name, rule.when, left) if rule.when else left
            if len(positions := np.flatnonzero(here)):
                found.append(Case(name, rule, positions, self if len(positions) == count else self.subset(positions)))
            left = left & ~here
        return found

    def cases_in_frames(self, node: Node, frames: np.ndarray) -> list["Case"]:
        """The `cases` of positions that lie in these frames. In the first frames, a node has its `initial` rules."""
        found = []
        for rules, chosen in (node.initial, frames < node.order), (node.rules, frames >= node.order):
            positions = np.flatnonzero(chosen)
            if len(positions):
                cases = self.subset(positions).cases(node.name, rules, len(positions))
                found += [case._replace(positions=positions[case.positions]) for case in cases]
        return found

    def state(self, name: str, rule: Rule, strict: bool = True) -> np.ndarray:
        """The state that an `equals` rule gives. A value that is no state is an error, or -1 if not `strict`."""
        assert rule.equals is not None
        states = self.graph.states(name)
        index = states.index_of_numbers(self.evaluate(rule.equals))
        if strict and index.size and index.min() < 0:
            raise self.error(name, rule.equals, index < 0, f"which is not one of its states ({states})")
        return index

    def rows(self, rule: Rule) -> np.ndarray:
        """The row of the rule's distribution that its discrete parents pick."""
        rows = np.zeros((), dtype=np.intp)
        for var in rule.parents:
            rows = rows * len(self.graph.states(var.name)) + self.index(var).astype(np.intp, copy=False)
        return rows

    def subset(self, positions: np.ndarray) -> "Assignment":
        return replace(self, columns=_Subset(self.columns, positions))

    def error(self, name: str, expression: Expression, wrong: np.ndarray, objection: str) -> ModelError:
        """Shows the first combination of parent values at which `expression` goes wrong."""

        def first(array: np.ndarray) -> Any:
            array, flags = np.broadcast_arrays(array, wrong)
            return array.flat[flags.argmax()]

        def shown(var: Var) -> str:
            states, index = self.graph.nodes[var.name].states, first(self.index(var))
            return f"{var} = {index if states is None else states.labels[index]}"

        value = first(self.evaluate(expression))
        cause = f"`{expression.text}` " + (
            "is undefined (an index out of range, or a division by zero)"
            if np.isnan(value)
            else f"gives {value:g}, {objection}"
        )
        if expression.reads:
            cause += ", when " + ", ".join(map(shown, expression.reads))
        return ModelError(expression.place, cause, "", f"node '{name}'" if name else "")


class Case(NamedTuple):
    """One rule of a node, and the positions of an assignment at which it applies."""

    node: str
    rule: Rule
    positions: np.ndarray
    here: Assignment
    """The assignment at just those positions."""

    def rows(self) -> np.ndarray:
        """For a rule with a distribution: its row at each position."""
        return np.broadcast_to(self.here.rows(self.rule), len(self.positions))

    def states(self, strict: bool = True) -> np.ndarray:
        """For an `equals` rule: the node's state at each position, as `Assignment.state` gives it."""
        return np.broadcast_to(self.here.state(self.node, self.rule, strict), len(self.positions))


class _Subset(dict[Var, np.ndarray]):
    """Some positions of each column, cut out only if the column is read."""

    def __init__(self, columns: Mapping[Var, np.ndarray], positions: np.ndarray) -> None:
        self.whole, self.positions = columns, positions

    def get(self, var: Var, default: Any = None) -> Any:
        column = self.whole.get(var)
        return default if column is None else column[self.positions]
