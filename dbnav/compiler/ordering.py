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
    table least comes next, where it is credited with its share of the variables that it helps to retire.
    """
    uses = Counter(var for operation in operations for var in operation.needs)
    uses.update(dict.fromkeys(kept, len(operations) ** 2 + 1))
    users: dict[Var, list[int]] = defaultdict(list)
    for position, operation in enumerate(operations):
        for var in operation.needs:
            users[var].append(position)
    width = {var: math.log(len(graph.states(var.name))) for operation in operations for var in operation.gives}
    lacking = [len(operation.needs) for operation in operations]

    def rank(position: int) -> tuple[float, int]:
        operation = operations[position]
        if operation is first:
            return -math.inf, -1
        if not operation.branches:
            return -math.inf, position
        added = sum(width[var] for var in operation.gives if uses[var])
        freed = sum(width[var] / uses[var] for var in operation.needs)
        return round(added - freed, 9), position

    # A rank only ever falls. So an operation is simply queued again when it does, and its older entries are skipped.
    queue = sorted((rank(position), position) for position, count in enumerate(lacking) if not count)
    program: dict[int, Instruction] = {}
    while queue:
        _, position = heapq.heappop(queue)
        if position in program:
            continue
        chosen = operations[position]
        for var in chosen.needs:
            uses[var] -= 1
        program[position] = Instruction(chosen, [var for var in (*chosen.needs, *chosen.gives) if not uses[var]])
        for var in chosen.gives:
            for user in users[var]:
                lacking[user] -= 1
        for user in {user for var in (*chosen.needs, *chosen.gives) for user in users[var]}:
            if not lacking[user] and user not in program:
                heapq.heappush(queue, (rank(user), user))
    assert len(program) == len(operations), "an operation needs a variable that nothing gives"
    return list(program.values())
