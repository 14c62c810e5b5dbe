"""Sharing one frame's operations out among several steps, which exchange messages through the clusters.

Each distribution and each piece of evidence goes into exactly one step, or it would be counted twice. Only a
deterministic variable, which has no probability of its own, is worked out again wherever it is needed.
"""

import graphlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dbnav.compiler.clusters import Cluster
from dbnav.compiler.reachable import existing
from dbnav.compiler.timing import Operation, Timing
from dbnav.language.expressions import Var


@dataclass(eq=False)
class Share:
    """The work of one step. A step that writes no cluster only weighs the clusters that it reads."""

    trees: set[int] = field(default_factory=set)
    """The trees of clusters whose new states it writes."""
    operations: dict[Operation, None] = field(default_factory=dict)
    old: set[Var] = field(default_factory=set)
    """The variables that it reads from the clusters of the frame before."""
    new: set[Var] = field(default_factory=set)
    """The variables that it reads from clusters that other steps of this frame have written."""


class Division:
    """One frame's `shares`, in the order in which they run."""

    def __init__(self, timing: Timing, clusters: Sequence[Cluster], frame: int, ending: bool) -> None:
        self._operations = timing.operations(frame, ending)
        self._makers = {operation.var: operation for operation in self._operations if operation.kind == "add"}
        self._tree_of = {var: cluster.tree for cluster in clusters for var in cluster.variables}
        self._holders: dict[Operation, Share] = {}
        self._writers: dict[int, Share] = {}
        self._weighers: dict[tuple[frozenset[int], frozenset[int]], Share] = {}
        if not ending:
            for cluster in clusters:
                writer = self._writers.setdefault(cluster.tree, Share({cluster.tree}))
                self._extend(writer, [], existing(cluster.variables, frame))
        for operation in reversed(self._operations):
            is_unused_function = operation.kind == "add" and not operation.branches
            if operation not in self._holders and not is_unused_function:
                self._extend(self._home_of(operation), [operation], operation.needs)
        self.has_cycle = False
        self.shares = self._in_order()

    def drawn_twice(self) -> list[Var]:
        """The random variables that several steps need. They must be put in a cluster, and be passed as messages."""
        counts = Counter(operation for share in self.shares for operation in share.operations if operation.branches)
        return [operation.var for operation, count in counts.items() if count > 1]

    def is_separable(self) -> bool:
        """Whether each cluster's new state can be worked out from the frame before, with nothing from the others'."""
        return not (self.has_cycle or self.drawn_twice() or any(share.trees and share.new for share in self.shares))

    def _gather(self, share: Share, wanted: Iterable[Var]) -> None:
        """Give a share all that it takes to get the variables `wanted`: operations, and variables to read."""
        stack = list(wanted)
        while stack:
            var = stack.pop()
            if var not in self._makers:
                share.old.add(var)
            elif var in self._tree_of and self._tree_of[var] not in share.trees:
                share.new.add(var)
            elif self._makers[var] not in share.operations:
                share.operations[self._makers[var]] = None
                stack.extend(self._makers[var].needs)

    def _extend(self, share: Share, operations: Sequence[Operation], wanted: Iterable[Var]) -> None:
        """Add operations and variables to a share, and note which share first got each operation."""
        known = len(share.operations)
        share.operations.update(dict.fromkeys(operations))
        self._gather(share, wanted)
        for operation in list(share.operations)[known:]:
            self._holders.setdefault(operation, share)

    def _home_of(self, operation: Operation) -> Share:
        """The share for an operation that no cluster's new state depends on, such as an observation."""
        alone = Share()
        self._gather(alone, operation.needs)
        for ancestor in alone.operations:
            if ancestor.branches and ancestor in self._holders:
                return self._holders[ancestor]
        new = frozenset(self._tree_of[var] for var in alone.new)
        old = frozenset() if new else frozenset(self._tree_of[var.earlier(-1)] for var in alone.old)
        if len(new | old) == 1 and self._writers:
            return self._writers[min(new | old)]
        return self._weighers.setdefault((new, old), Share())

    def _in_order(self) -> list[Share]:
        """Each share after those whose clusters it reads. Shares that wait for each other are merged."""
        weighers = list(self._weighers.values())
        while True:
            waits = {
                share: [self._writers[tree] for tree in sorted({self._tree_of[var] for var in share.new})]
                for share in self._writers.values()
            }
            try:
                writers = list(graphlib.TopologicalSorter(waits).static_order())
            except graphlib.CycleError as error:
                self._merge(error.args[1])
            else:
                return [each for each in weighers if not each.new] + writers + [each for each in weighers if each.new]

    def _merge(self, shares: Sequence[Share]) -> None:
        """Put one writer in place of several."""
        merged = Share({tree for share in shares for tree in share.trees})
        for share in shares:
            merged.operations.update(share.operations)
            merged.old.update(share.old)
            merged.new.update(var for var in share.new if self._tree_of[var] not in merged.trees)
        self._writers.update(dict.fromkeys(merged.trees, merged))
        self.has_cycle = True
