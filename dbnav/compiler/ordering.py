"""The order in which a step adds variables, chosen to keep the table between them narrow."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from dbnav.compiler.timing import Operation
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph


def ordered(
    graph: Graph, operations: Sequence[Operation], outputs: Collection[Var], first: Operation | None
) -> list[tuple[Operation, list[Var]]]:
    """Each operation, starting with `first` if there is one, and the variables that nothing needs after it.

    Greedy: whatever does not branch comes as soon as it can. Otherwise the operation that widens the table least comes
    next, where it is credited with its share of the variables that it helps to retire. Marginals of the outputs come
    last, so that smoothing need keep no other layer.
    """
    last = [each for each in operations if each.kind == "tap" and all(var in outputs for var in each.needs)]
    operations = [each for each in operations if each not in last]
    uses = Counter(var for operation in operations for var in operation.needs)
    uses.update(dict.fromkeys(outputs, len(operations) ** 2 + 1))
    users: dict[Var, list[Operation]] = {}
    for operation in operations:
        for var in operation.needs:
            users.setdefault(var, []).append(operation)
    waiting = {operation: len(operation.needs) for operation in operations}
    ready = [operation for operation in operations if not operation.needs]
    width = {var: math.log(len(graph.states(var.name))) for operation in operations for var in operation.gives}
    position = {operation: index for index, operation in enumerate(operations)}

    def growth(operation: Operation) -> tuple[float, int]:
        freed = sum(width[var] / uses[var] for var in operation.needs)
        return round(sum(width[var] for var in operation.gives if uses[var]) - freed, 9), position[operation]

    result: list[tuple[Operation, list[Var]]] = []
    while ready:
        chosen = first or next((each for each in ready if not each.branches), None) or min(ready, key=growth)
        first = None
        ready.remove(chosen)
        uses.subtract(chosen.needs)
        result.append((chosen, [var for var in (*chosen.needs, *chosen.gives) if not uses[var]]))
        for user in (user for var in chosen.gives for user in users.get(var, ())):
            waiting[user] -= 1
            if not waiting[user]:
                ready.append(user)
    assert len(result) == len(operations), "an operation needs a variable that nothing gives"
    return result + [(each, []) for each in last]
