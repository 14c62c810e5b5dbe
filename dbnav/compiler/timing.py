"""When each node is worked out, and so which variables make up the frontier.

The step for frame t first finishes frame t - 1 and then starts frame t. A node is *late*, left for the next step, when
nothing in its own frame needs it and it needs nothing from the frame before. A coin that decides a transition is the
usual case: leaving it until the transition is made keeps it out of the frontier.

A node is a *look-up* when it only passes the values of an input on to the rows of distributions, as `word` does with
`equals: sentence[place]`. It is never enumerated: its parents stand in for it, and one plan serves all inputs of the
same length.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dbnav.compiler.known import known_nodes
from dbnav.compiler.plan import Request
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule, unique


@dataclass(frozen=True, eq=False)
class Operation:
    """One thing that a step does to its table of variables.

    - `read` brings in the states of a `cluster`, and `write` hands its new states on.
    - `peek` brings in the values of one of a cluster's variables ahead of its `read`, and no probabilities.
    - `add` gives `var` each value that its `rules` allow.
    - `score`, `evidence` and `marginal` attach a factor of that kind for `var`.
    - `until` keeps the rows in which the sequence goes on or, in an ending, those in which it stops.

    It runs once the table has a column for each variable that it `needs`, and adds the columns that it `gives`. Both
    are seen from the frame that the step starts, so a lag of 1 is the frame that it finishes. An operation that belongs
    to no node has a `var` with the name "".
    """

    kind: Literal["read", "peek", "write", "add", "score", "evidence", "marginal", "until"]
    var: Var
    needs: tuple[Var, ...] = ()
    gives: tuple[Var, ...] = ()
    rules: tuple[Rule, ...] = ()
    cluster: int = 0

    @cached_property
    def branches(self) -> bool:
        """Whether it can turn one row of the table into several."""
        if self.kind == "add":
            return not self.rules or not all(rule.equals for rule in self.rules)
        return self.reads_cluster

    @property
    def reads_cluster(self) -> bool:
        return self.kind in ("read", "peek")


def look_ups(graph: Graph) -> frozenset[str] | None:
    """The nodes that are look-ups; None if the inputs' values shape the plan itself, so that each needs its own."""
    names: set[str] = set()
    for name, node in graph.nodes.items():
        equals = node.rules[0].equals if len(node.all_rules) == 1 else None
        if equals and (equals.reads_input_values or any(var.name in names for var in equals.reads)):
            names.add(name)
    others = [node for name, node in graph.nodes.items() if name not in names]
    shaping = [expression for node in others for rule in node.all_rules for expression in rule.expressions]
    for expression in (*shaping, *graph.conditions):
        if expression.reads_input_values or any(var.name in names for var in expression.reads):
            return None
    return frozenset(names)


class Timing:
    """The operations of each frame's step, and the frontier that lies between two steps."""

    def __init__(self, graph: Graph, request: Request, tables: Collection[str], allow_late: bool = True) -> None:
        """`tables` names the distributions whose entries are the same at every frame."""
        self.graph, self.request, self.tables = graph, request, tables
        self.look_ups = look_ups(graph) or frozenset()
        leaves = {name for name in graph.nodes if graph.is_leaf_observation(name)} - self.look_ups
        self.known = known_nodes(graph, request.complete - self.look_ups)
        self.scored = self.known | (leaves & (request.evidence | request.marginals))
        """The nodes that only give likelihoods. The other discrete `nodes` are enumerated."""
        self.nodes = {
            name: node
            for name, node in graph.nodes.items()
            if name in self.scored or (node.states and name not in leaves)
        }
        self.order = max([1, *(node.order for node in self.nodes.values())])
        """Frames from this one on are all alike."""
        self.delay: dict[str, int] = {}
        """How many steps after its own frame's each node is worked out."""
        self.recomputed: list[Var] = []
        """The variables of the frame before that follow from the frontier, and so need not be carried in it."""
        self.frontier: tuple[Var, ...] = ()
        if allow_late:
            self._choose_late_nodes()
        else:
            self._arrange(self.nodes)

    def roots(self, variables: Iterable[Var], lag: int = 0) -> tuple[Var, ...]:
        """The columns that the table needs in order to read these variables `lag` frames earlier.

        Continuous and known variables need none, and a look-up needs those of its parents.
        """
        found: list[Var] = []
        for var in variables:
            if var.name in self.look_ups:
                found += self.roots(self.nodes[var.name].parents, lag + var.lag)
            elif self.graph.nodes[var.name].states and var.name not in self.known:
                found.append(var.earlier(lag))
        return unique(found)

    def known_among(self, variables: Iterable[Var]) -> tuple[Var, ...]:
        return unique(var for var in variables if var.name in self.known)

    def is_fixed_table(self, rule: Rule) -> bool:
        """Whether a rule's probabilities are the same at every frame, so that they can be weights on arcs."""
        return rule.parameter in self.tables and not self.known_among(rule.parents)

    def conditions_read_known(self, name: str) -> bool:
        """Whether known values help to decide which of a node's rules applies."""
        return any(self.known_among(rule.when.reads) for rule in self.nodes[name].all_rules if rule.when)

    def operations(self, frame: int, ending: bool = False) -> list[Operation]:
        """The operations of a frame's step, parents first. An ending only finishes the frame before it."""
        found: list[Operation] = []
        if frame > 0:
            found += [self._evaluation("add", var, frame) for var in self.recomputed]
            found += self._for_nodes(1, frame)
            if self.graph.until:
                found.append(Operation("until", Var("", 1), self.roots(self.graph.until.reads, lag=1)))
        if not ending:
            found += self._for_nodes(0, frame)
        return found

    def _choose_late_nodes(self) -> None:
        """Make late whatever can be, unless waiting for it keeps more in the frontier than it saves.

        A late node can keep a parent in the frontier that no later frame needs. Such nodes are made prompt, round after
        round, and the round with the smallest frontier wins.
        """
        rounds: list[set[str]] = [set()]
        sizes = [self._arrange(rounds[0])]
        while waiting := {var.name for var in self.frontier} - self.graph.remembered:
            readers = {name for name in self.nodes if self.delay[name] and waiting & self._carried_for(name)}
            if not readers:
                break
            rounds.append(rounds[-1] | readers)
            sizes.append(self._arrange(rounds[-1]))
        if len(rounds) > 1:
            self._arrange(rounds[sizes.index(min(sizes))])

    def _carried_for(self, name: str) -> set[str]:
        """The nodes that a late node reads, directly or through those that are recomputed."""
        parents = {var.name for var in self.roots(self.nodes[name].parents)}
        return parents.union(*(self._carried_for(each) for each in parents if Var(each, 1) in self.recomputed))

    def _arrange(self, prompt: Collection[str]) -> int:
        """Set the delays, with the nodes `prompt` not late, and the frontier. Returns its number of combinations.

        A node cannot be late if it has data or a past, and neither can its ancestors within the frame.
        """
        early = {*prompt, *self.scored, *self.request.evidence}
        if self.request.filtered:
            early |= self.request.marginals
        for name, node in reversed(self.nodes.items()):
            varies = any(rule.parameter and not self.is_fixed_table(rule) for rule in node.all_rules)
            follows_data = any(var.name in self.request.complete for var in node.parents)
            if name in early or varies or follows_data or node.order:
                early.add(name)
                early.update(var.name for var in node.parents if not var.lag)
        self.delay = {name: 0 if name in early else 1 for name in self.nodes}
        self.recomputed = []
        self.frontier = self._frontier()
        return math.prod(len(self.graph.states(var.name)) for var in self.frontier)

    def _for_nodes(self, delay: int, frame: int) -> list[Operation]:
        """The operations for the nodes that have this delay."""
        found = []
        for name in self.nodes:
            if self.delay[name] != delay:
                continue
            var = Var(name, delay)
            if name in self.scored:
                if self.nodes[name].rules:  # A given node has no probability.
                    found.append(self._evaluation("score", var, frame))
                continue
            if name not in self.look_ups:
                found.append(self._evaluation("add", var, frame))
            if name in self.request.evidence:
                found.append(Operation("evidence", var, self.roots([var])))
            if name in self.request.marginals:
                found.append(Operation("marginal", var, self.roots([var])))
        return found

    def _evaluation(self, kind: Literal["add", "score"], var: Var, frame: int) -> Operation:
        """The operation that applies a node's rules."""
        node = self.nodes[var.name]
        rules = node.rules_at(frame - var.lag)
        reads = unique(*(rule.reads for rule in rules), node.weight.reads if node.weight else ())
        return Operation(kind, var, self.roots(reads, var.lag), (var,) if kind == "add" else (), rules)

    def _frontier(self) -> tuple[Var, ...]:
        """What one step must hand to the next, as seen from the first of the two. It also fills `recomputed`."""
        needs = {var for operation in self.operations(self.order) for var in operation.needs}
        past = {Var(name, lag) for name, oldest in needs for lag in range(self.delay[name] + 1, oldest + 1)}
        derived = self._derived(past)
        for var in reversed(derived):
            if var in needs:
                needs.update(self.roots(self.nodes[var.name].parents, 1))
        self.recomputed = [var for var in derived if var in needs]
        position = {name: index for index, name in enumerate(self.nodes)}
        carried = [var.earlier(-1) for var in past.difference(derived)]
        return tuple(sorted(carried, key=lambda var: (position[var.name], var.lag)))

    def _derived(self, past: set[Var]) -> list[Var]:
        """The deterministic variables of the frame before that can be worked out again from `past`, parents first."""
        known, derived = set(past), []
        for name, node in self.nodes.items():
            if not node.is_deterministic or node.order or self.delay[name]:
                continue
            if name in self.look_ups or name in self.scored or Var(name, 2) in past:
                continue
            if known.issuperset(self.roots(node.parents, 1)):
                known.add(Var(name, 1))
                derived.append(Var(name, 1))
        return derived
