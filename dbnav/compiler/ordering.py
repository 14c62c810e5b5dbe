"""The order of a step's operations, chosen to keep the table between them narrow, as in variable elimination."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dbnav.compiler.timing import Operation
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph


class Instruction(NamedTuple):
    """An operation, and the variables that nothing needs after it."""

    operation: Operation
    retired: list[Var]


def ordered(
    graph: Graph, operations: Sequence[Operation], kept: Collection[Var] = (), first: Operation | None = None
) -> list[Instruction]:
    """The operations in a good order, starting with `first` if there is one. The variables `kept` are never retired.

    The choice is greedy. Whatever does not branch comes as soon as it can. Otherwise the operation that widens the
    table least comes next, where it is credited with its share of the variables that it helps to retire. A *source*,
    which is a `read` or a node without parents, waits until an operation needs it, and is charged to that one.
    """
    order = _Order(graph, operations, kept)
    if first:
        order.schedule(first)
    for operation in operations:
        order.offer(operation)
    while order.queue:
        order.schedule(operations[heapq.heappop(order.queue)[1]])
    assert len(order.program) == len(operations), "an operation needs a variable that nothing gives"
    return list(order.program.values())


class _Order:
    """The `program` so far, and a `queue` of the (growth, position) of the operations that could come next."""

    def __init__(self, graph: Graph, operations: Sequence[Operation], kept: Collection[Var]) -> None:
        self.program: dict[Operation, Instruction] = {}
        self.queue: list[tuple[float, int]] = []
        self.position = {operation: index for index, operation in enumerate(operations)}
        self.giver = {var: operation for operation in operations for var in operation.gives}
        self.width = {var: math.log(len(graph.states(var.name))) for var in self.giver}
        self.users: dict[Var, list[Operation]] = defaultdict(list)
        for operation in operations:
            for var in operation.needs:
                self.users[var].append(operation)
        self.uses = Counter({var: len(users) for var, users in self.users.items()})
        """How many operations still need each variable."""
        self.uses.update(dict.fromkeys(kept, len(operations) ** 2 + 1))

    def offer(self, operation: Operation) -> None:
        """Queue an operation if it could come next. Its growth only ever falls, so older entries can stay."""
        if operation in self.program:
            return
        sources = self.lacking(operation)
        if not all(map(_is_source, sources)):
            return
        if _is_source(operation) and any(self.users[var] for var in operation.gives):
            return
        growth = -math.inf
        if sources or operation.branches:
            added = sum(self.width[var] for each in (*sources, operation) for var in each.gives if self.uses[var])
            growth = round(added - sum(self.width[var] / self.uses[var] for var in operation.needs), 9)
        heapq.heappush(self.queue, (growth, self.position[operation]))

    def lacking(self, operation: Operation) -> list[Operation]:
        """The operations that must still come before one, in the order in which they are needed."""
        givers = dict.fromkeys(self.giver[var] for var in operation.needs)
        return [giver for giver in givers if giver not in self.program]

    def schedule(self, operation: Operation) -> None:
        """Append an operation to the program, after any sources that it needs."""
        if operation in self.program:
            return
        for source in self.lacking(operation):
            self.schedule(source)
        for var in operation.needs:
            self.uses[var] -= 1
        touched = *operation.needs, *operation.gives
        self.program[operation] = Instruction(operation, [var for var in touched if not self.uses[var]])
        for user in dict.fromkeys(user for var in touched for user in self.users[var]):
            self.offer(user)


def _is_source(operation: Operation) -> bool:
    return operation.reads_cluster or (operation.branches and not operation.needs)
