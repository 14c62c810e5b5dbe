"""Listing the reachable combinations of a step's variables, one operation at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, assert_never

import numpy as np

from dbnav.compiler.ordering import Instruction
from dbnav.compiler.plan import TooLarge
from dbnav.compiler.rowset import RowSet
from dbnav.compiler.timing import Operation, Timing
from dbnav.language.assignment import Assignment, Case
from dbnav.language.expressions import Var
from dbnav.language.graph import Rule

STATE_COST = 3
STAGE_COST = 32
"""What a state and a stage cost the engine, in arcs."""


@dataclass(frozen=True)
class Context:
    """What all the steps of one plan are compiled from."""

    timing: Timing
    inputs: Mapping[str, np.ndarray]
    supports: Mapping[str, np.ndarray | None]
    """For each distribution that is the same at every frame: its entries that can be above zero, or None for all."""
    strict: bool
    """Whether a value out of range is an error. It is none in a product of clusters, which also holds combinations that
    the model never reaches."""
    positions: frozenset[str] = frozenset()
    """The nodes whose number of states is the length of an input."""
    patterns: dict[tuple[Var, ...], RowSet] = field(default_factory=dict)
    """What guessing.py has learnt about each frontier, from the plans for inputs of other lengths."""


class Outcome(NamedTuple):
    """The values that one rule gives to a node: the table's row `rows[i]` can go on with the state `states[i]`."""

    rule: Rule | None
    rows: np.ndarray
    states: np.ndarray


class Enumeration:
    """A table with a column for each variable that is still needed, and a row for each way of getting there."""

    def __init__(self, context: Context, ending: bool, written: Mapping[Operation, RowSet]) -> None:
        """Each `write` adds the states that it meets to its set in `written`."""
        self.context, self.ending, self.written = context, ending, written
        self.graph = context.timing.graph
        self.count = 1
        self.columns: dict[Var, np.ndarray] = {}
        self.rules_out = False
        """Whether rows were dropped because the model cannot go on from them. The factored frontier must know."""

    def run(self, program: Sequence[Instruction], tables: Mapping[Operation, np.ndarray]) -> None:
        """Carry out a step. `tables` holds the (variables, states) that each `read` brings in."""
        for operation, retired in program:
            match operation.kind:
                case "read" | "peek":
                    self.read(operation, tables[operation])
                case "write":
                    self.write(operation)
                case "add":
                    self.add(operation)
                case "until":
                    self.apply_until()
                case "score" | "evidence" | "marginal":
                    self.attach(operation)
                case _:
                    assert_never(operation.kind)
            for var in retired:
                del self.columns[var]

    def read(self, operation: Operation, table: np.ndarray) -> np.ndarray:
        """Pair each row with each state of `table` that agrees with it. Returns the state that each new row has.

        The table's first variables are those that the operation `needs`, which we already have.
        """
        shared, values = len(operation.needs), RowSet(len(operation.needs))
        theirs = values.add(table[:shared], table.shape[1])
        self.before_branching(operation, table.shape[1] / max(1, len(values)))
        ours = values.add([self.columns[var] for var in operation.needs], self.count)
        rows, places = self.expand(ours, np.bincount(theirs, minlength=len(values)))
        chosen = np.argsort(theirs, kind="stable")[places]
        self.take(rows)
        self.columns.update(zip(operation.gives, table[shared:, chosen], strict=True))
        return chosen

    def write(self, operation: Operation) -> np.ndarray:
        """Returns each row's number among the states of the cluster."""
        states = self.written[operation]
        numbers = states.add([self.columns[var] for var in operation.needs], self.count)
        self.afford(len(states))
        return numbers

    def add(self, operation: Operation) -> list[Outcome]:
        """Give a variable its column. The new rows are those of the returned outcomes, one outcome after another."""
        name, size = operation.var.name, len(self.graph.states(operation.var.name))
        if not self.count:
            self.columns[operation.var] = np.empty(0, dtype=np.intp)
            return []
        if len(operation.rules) == 1 and operation.rules[0].equals:
            self.add_function(operation)
            return []
        if operation.branches:
            self.before_branching(operation, 1 + (size - 1) * self.share_drawn(operation))
        outcomes = [self.outcome(case) for case in self.cases(operation)]
        if not operation.rules:  # a given node
            outcomes = [self.any_of(None, np.arange(self.count), np.arange(len(self.graph.states(name))))]
        self.take(np.concatenate([outcome.rows for outcome in outcomes]))
        narrowest = np.min_scalar_type(size)  # a table near the budget has millions of rows
        self.columns[operation.var] = np.concatenate([outcome.states for outcome in outcomes]).astype(narrowest)
        return outcomes

    def add_function(self, operation: Operation) -> None:
        """Add a variable that is one expression of the others. The rows stay where they are."""
        states = self.assignment(operation.var.lag).state(operation.var.name, operation.rules[0], self.context.strict)
        self.columns[operation.var] = states = np.broadcast_to(states, self.count)
        if states.min() < 0:
            self.rules_out = True
            self.take(np.flatnonzero(states >= 0))

    def apply_until(self) -> None:
        """Drop the rows in which the frame before was the last or, in an ending, those in which it was not."""
        assert self.graph.until is not None
        ends = np.broadcast_to(self.assignment(lag=1).holds("", self.graph.until), self.count)
        self.rules_out = True
        self.take(np.flatnonzero(ends == self.ending))

    def attach(self, operation: Operation) -> None:
        """A factor does not change what is reachable, so only a `Recorder` has anything to do."""

    def outcome(self, case: Case) -> Outcome:
        """The states that a rule can give, in the rows to which it applies."""
        rule, rows = case.rule, case.positions
        if rule.parameter is None:
            states = case.states(self.context.strict)
            possible = states >= 0
            self.rules_out |= not possible.all()
            return Outcome(rule, rows[possible], states[possible])
        support = self.context.supports.get(rule.parameter)
        if support is None:
            return self.any_of(rule, rows, np.arange(len(self.graph.states(case.node))))
        if any(var.name in self.context.timing.look_ups for var in rule.parents):  # its row is not known yet
            return self.any_of(rule, rows, np.flatnonzero(support.any(axis=0)))
        if known := self.context.timing.known_among(rule.parents):  # nor here, but its other parents narrow it down
            shape = [len(self.graph.states(var.name)) for var in rule.parents]
            axes = tuple(axis for axis, var in enumerate(rule.parents) if var in known)
            support = support.reshape(*shape, -1).any(axis=axes).reshape(-1, support.shape[1])
            case = case._replace(rule=replace(rule, parents=tuple(var for var in rule.parents if var not in known)))
        distinct, which = np.unique(case.rows(), return_inverse=True)
        repeated, places = self.expand(which, support[distinct].sum(axis=1))
        return Outcome(rule, rows[repeated], np.nonzero(support[distinct])[1][places])

    def any_of(self, rule: Rule | None, rows: np.ndarray, states: np.ndarray) -> Outcome:
        """The outcome in which each of the rows can have each of the states."""
        self.afford(len(rows) * len(states))
        return Outcome(rule, np.repeat(rows, len(states)), np.tile(states, len(rows)))

    def expand(self, groups: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`pair_with_members`, if the budget allows that many pairs."""
        self.afford(int(sizes[groups].sum()))
        return pair_with_members(groups, sizes)

    def share_drawn(self, operation: Operation) -> float:
        """The share of the rows in which a node is drawn from a distribution, and not given by an expression."""
        if len(operation.rules) < 2 or self.count < STAGE_COST:
            return 1.0
        return sum(len(case.positions) for case in self.cases(operation) if case.rule.parameter) / self.count

    def before_branching(self, operation: Operation, ways: float) -> None:
        """Merge the rows that now look alike, if that costs less than letting each of them branch in so many ways."""
        if self.count * (ways - 1) > STAGE_COST:
            numbers, size = self.numbered(self.columns.values())
            if self.count + size * (ways + STATE_COST) + STAGE_COST < self.count * ways:
                self.merge(numbers, size)

    def merge(self, numbers: np.ndarray, size: int) -> None:
        """Keep one row for each of the `size` numbers."""
        self.take(representatives(numbers, size))

    def take(self, rows: np.ndarray) -> None:
        """Make these rows the table. A row may be listed several times."""
        self.count = len(rows)
        self.columns = {var: column[rows] for var, column in self.columns.items()}

    def cases(self, operation: Operation) -> list[Case]:
        """Each of an operation's rules that applies somewhere, with the rows to which it does."""
        return self.assignment(operation.var.lag).cases(operation.var.name, operation.rules, self.count)

    def assignment(self, lag: int) -> Assignment:
        """The table, as the rules of a node `lag` frames ago see it."""
        return Assignment(self.graph, self.columns, self.context.inputs, 0, lag)

    def numbered(self, columns: Iterable[np.ndarray]) -> tuple[np.ndarray, int]:
        """A number for each row, the same for rows that agree in `columns`; and how many numbers there are."""
        columns = list(columns)
        distinct = RowSet(len(columns))
        return distinct.add(columns, self.count), len(distinct)

    def afford(self, rows: int) -> None:
        """Refuse to make more rows than the budget allows."""
        if rows > self.context.timing.request.budget:
            raise TooLarge(f"at least {rows:,} arcs")


def pair_with_members(groups: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair item i with each member of the group `groups[i]`. Returns each pair's item and member.

    Group g has `sizes[g]` members, and the members are numbered group after group. With the groups [1, 0] and the sizes
    [1, 2], the items are [0, 0, 1] and the members [1, 2, 0].
    """
    counts = sizes[groups]
    first_member, first_pair = sizes.cumsum() - sizes, counts.cumsum() - counts
    items = np.repeat(np.arange(len(groups)), counts)
    return items, np.arange(len(items)) + (first_member[groups] - first_pair)[items]


def representatives(numbers: np.ndarray, size: int) -> np.ndarray:
    """For each number below `size`, a row that has it, or row 0."""
    rows = np.zeros(size, dtype=np.intp)
    rows[numbers] = np.arange(len(numbers))
    return rows
