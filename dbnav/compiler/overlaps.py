"""Finding the variables that clusters must share.

Hard rules can tie clusters together, as when two streams must be in the same word. A product of their beliefs would
square the probability of that word at every frame, and would hold combinations that the model cannot reach. So the tied
clusters all get the variables that explain the tie: given those, any state of one goes with any state of another.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbnav.compiler.enumeration import Context, representatives
from dbnav.compiler.exact import reachable_frontier
from dbnav.compiler.plan import TooLarge
from dbnav.compiler.reachable import is_free
from dbnav.compiler.rowset import RowSet
from dbnav.language.expressions import Var
from dbnav.language.graph import unique

Group = tuple[Var, ...]

LEAST_GAIN = 1.05
"""A variable is shared only if the clusters would otherwise combine to this many times as many states."""


def with_overlaps(context: Context, groups: list[Group]) -> list[Group]:
    """The groups, with the variables added that they must share. They stay as they are if that cannot be found out."""
    candidates = [var for var in context.timing.frontier if _can_be_tied(context, var.name)]
    if len(groups) < 2 or not candidates:
        return groups
    try:
        [columns] = reachable_frontier(replace(context, strict=False)).states[-1]
    except TooLarge:
        return groups
    states = _States(dict(zip(context.timing.frontier, columns, strict=True)), columns.shape[1])
    tied = [group for group in groups if states.is_tied(group)]
    shared = _separator(states, tied, [var for var in candidates if var in unique(*tied)])
    return [unique(shared, group) if group in tied else group for group in groups]


def _can_be_tied(context: Context, name: str) -> bool:
    """Zeros in a table count only if clusters were asked for. Otherwise the textbook's algorithm is meant."""
    if context.timing.request.clusters:
        return not is_free(context, name)
    return any(rule.equals for rule in context.timing.graph.nodes[name].rules)


class _States(NamedTuple):
    """The reachable states of the whole frontier."""

    columns: dict[Var, np.ndarray]
    size: int

    def numbered(self, variables: Sequence[Var]) -> tuple[np.ndarray, int]:
        """For each state, a number for the values that it gives to the variables; and how many numbers there are."""
        values = RowSet(len(variables))
        return values.add([self.columns[var] for var in variables], self.size), len(values)

    def is_tied(self, group: Group) -> bool:
        """Whether some of a group's values never occur with some of the other variables' values."""
        rest = [var for var in self.columns if var not in group]
        return self.numbered(group)[1] * self.numbered(rest)[1] > self.size

    def combinations(self, groups: Sequence[Group], shared: Sequence[Var]) -> tuple[float, int]:
        """If the groups all have `shared`: how many states they combine to, and how many the largest has itself."""
        context_of, contexts = self.numbered(shared)
        products, largest = np.ones(contexts), 0
        for group in groups:
            numbers, size = self.numbered(unique(shared, group))
            products *= np.bincount(context_of[representatives(numbers, size)], minlength=contexts)
            largest = max(largest, size)
        return float(products.sum()), largest


def _separator(states: _States, groups: Sequence[Group], candidates: Sequence[Var]) -> list[Var]:
    """Add the variable that removes most unreachable combinations until none does. Then drop those that do no work."""
    shared: list[Var] = []
    combinations, _ = states.combinations(groups, shared)
    while trials := {var: states.combinations(groups, [*shared, var]) for var in candidates if var not in shared}:
        best = min(trials, key=trials.__getitem__)
        if trials[best][0] * LEAST_GAIN > combinations:
            break
        shared.append(best)
        combinations, _ = trials[best]
    for var in list(shared):
        without = [other for other in shared if other != var]
        if states.combinations(groups, without)[0] <= combinations:
            shared = without
    return shared
