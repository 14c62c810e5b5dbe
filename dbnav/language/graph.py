"""A checked model: its nodes, their rules, and the declarations of their parameters."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dbnav.language.declaration import Declaration
from dbnav.language.expressions import Expression, Var
from dbnav.language.roles import Roles
from dbnav.language.scope import Input, Plate, Scope
from dbnav.language.source import Entry, Place
from dbnav.language.states import States


@dataclass(frozen=True, eq=False)
class Rule:
    """One way in which a node gets its value: the expression `equals`, or a draw from the distribution `parameter`."""

    place: Place
    when: Expression | None = None
    equals: Expression | None = None
    parameter: str | None = None
    parents: tuple[Var, ...] = ()
    """The discrete parents, whose states pick the distribution's row."""
    covariates: tuple[Var, ...] = ()
    """The continuous parents."""
    entry: Entry | None = None
    """The mapping in which it was written."""

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        return tuple(expression for expression in (self.when, self.equals) if expression)

    @cached_property
    def reads(self) -> tuple[Var, ...]:
        """The discrete variables that the rule depends on."""
        return unique(*(expression.reads for expression in self.expressions), self.parents)


@dataclass(frozen=True, eq=False)
class Node:
    """The first of `rules` whose `when` holds applies. In the first `order` frames, `initial` takes their place."""

    name: str
    place: Place
    states: States | None
    dim: int | None
    observed: bool
    given: bool
    rules: tuple[Rule, ...]
    initial: tuple[Rule, ...]
    weight: Expression | None
    static: bool = False
    """Whether it has one value for the whole sequence. What was written is then `initial`, and `rules` repeat it."""

    @cached_property
    def order(self) -> int:
        lags = [var.lag for rule in self.rules for var in (*rule.reads, *rule.covariates)]
        return max([*lags, int(bool(self.initial))])

    @cached_property
    def all_rules(self) -> tuple[Rule, ...]:
        return (*self.initial, *self.rules)

    @cached_property
    def parents(self) -> tuple[Var, ...]:
        """Every variable that the node depends on, in any frame, continuous ones included."""
        weighed = self.weight.reads if self.weight else ()
        return unique(*((*rule.reads, *rule.covariates) for rule in self.all_rules), weighed)

    @cached_property
    def is_deterministic(self) -> bool:
        return not self.given and all(rule.equals for rule in self.all_rules)

    def rules_at(self, frame: int) -> tuple[Rule, ...]:
        return self.initial if frame < self.order else self.rules


@dataclass(frozen=True, eq=False)
class Graph:
    """`nodes` are ordered so that each comes after its same-frame parents."""

    name: str
    description: str
    document: Entry
    written: Mapping[str, tuple[Entry, Scope]]
    """What the document says of each node, in its order, and the scope that tells the node's plate and instance."""
    nodes: Mapping[str, Node]
    declarations: Mapping[str, Declaration]
    inputs: Mapping[str, Input]
    until: Expression | None
    clusters: tuple[tuple[str, ...], ...] | None
    streams: Mapping[str, tuple[str, ...]]
    roles: Roles

    @cached_property
    def plates(self) -> dict[str, Plate]:
        return {scope.plate.name: scope.plate for _, scope in self.written.values() if scope.plate}

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        """The nodes that are neither observed nor given."""
        return tuple(name for name, node in self.nodes.items() if not (node.observed or node.given))

    @cached_property
    def static(self) -> frozenset[str]:
        """The nodes that have one value for the whole sequence."""
        return frozenset(name for name, node in self.nodes.items() if node.static)

    @cached_property
    def conditions(self) -> tuple[Expression, ...]:
        """The expressions that belong to the whole model and to no node. What they read is always enumerated."""
        return (self.until,) if self.until else ()

    @cached_property
    def hidden_gaussians(self) -> tuple[str, ...]:
        """The hidden nodes that are continuous."""
        return tuple(name for name in self.hidden if self.nodes[name].states is None)

    @cached_property
    def integrated(self) -> tuple[str, ...]:
        """The hidden Gaussian nodes and their children, which inference treats as one linear system."""
        hidden = set(self.hidden_gaussians)
        return tuple(name for name, node in self.nodes.items() if hidden & {name, *(v.name for v in node.parents)})

    @cached_property
    def with_children(self) -> frozenset[str]:
        """The nodes that another node or one of the `conditions` reads."""
        parents = unique(*(node.parents for node in self.nodes.values()), *(each.reads for each in self.conditions))
        return frozenset(var.name for var in parents)

    @cached_property
    def remembered(self) -> frozenset[str]:
        """The nodes that have children in a later frame."""
        return frozenset(var.name for node in self.nodes.values() for var in node.parents if var.lag)

    @cached_property
    def enumerated(self) -> tuple[str, ...]:
        """The discrete nodes whose states inference goes through: all but the observations without children."""
        return tuple(name for name, node in self.nodes.items() if node.states and not self.is_leaf_observation(name))

    @cached_property
    def observed_parents(self) -> tuple[str, ...]:
        """The enumerated nodes that are observed."""
        return tuple(name for name in self.enumerated if self.nodes[name].observed)

    @cached_property
    def structure(self) -> Hashable:
        """Equal for graphs that differ in nothing but their distributions' numbers."""

        def form(rule: Rule) -> Hashable:
            kind = self.declarations[rule.parameter].kind if rule.parameter else None
            return _code(rule.when), _code(rule.equals), rule.parameter, kind, rule.parents, rule.covariates

        nodes = [
            (name, node.states, node.observed, node.given, node.order, _code(node.weight), *map(form, node.all_rules))
            for name, node in self.nodes.items()
        ]
        return repr((nodes, sorted(self.static), self.inputs, _code(self.until), self.clusters))

    @cached_property
    def users(self) -> dict[str, list[tuple[Node, Rule]]]:
        """The rules that draw from each distribution."""
        users: dict[str, list[tuple[Node, Rule]]] = {name: [] for name in self.declarations}
        for node in self.nodes.values():
            for rule in node.all_rules:
                if rule.parameter:
                    users[rule.parameter].append((node, rule))
        return users

    @cached_property
    def children(self) -> dict[str, list[Node]]:
        """The nodes that have each node as a parent, in any frame."""
        children: dict[str, list[Node]] = {name: [] for name in self.nodes}
        for node in self.nodes.values():
            for parent in {var.name for var in node.parents}:
                children[parent].append(node)
        return children

    @cached_property
    def covariates(self) -> frozenset[str]:
        """The continuous nodes that are parents."""
        return frozenset(var.name for node in self.nodes.values() for rule in node.all_rules for var in rule.covariates)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The nodes that need a value in every frame: given ones, and continuous parents of what is enumerated."""
        enumerated = (self.nodes[name] for name in self.enumerated)
        parents = {var.name for node in enumerated for rule in node.all_rules for var in rule.covariates}
        return tuple(name for name, node in self.nodes.items() if node.given or name in parents)

    def is_leaf_observation(self, name: str) -> bool:
        """Whether inference can score the node's value without enumerating its states."""
        node = self.nodes[name]
        if node.states is None:
            return node.observed and not node.given
        return node.observed and name not in self.with_children

    def is_gaussian(self, name: str) -> bool:
        """Whether a node is a single linear Gaussian, so that unknown values of it or its parents can be integrated."""
        node = self.nodes[name]
        if node.states or node.given or node.weight:
            return False
        return all(self.declarations[rule.parameter or ""].is_linear_gaussian for rule in node.all_rules)

    def states(self, name: str) -> States:
        states = self.nodes[name].states
        assert states is not None, f"{name} is continuous"
        return states

    def states_of(self, names: Iterable[str]) -> dict[str, States]:
        return {name: self.states(name) for name in names}

    def example_inputs(self) -> dict[str, Any]:
        """For a list, its first three states; for a single value, its first."""
        return {name: each.states.labels[: 3 if each.is_list else 1].tolist() for name, each in self.inputs.items()}

    def sized(self, inputs: Mapping[str, np.ndarray]) -> "Graph":
        """The graph for inputs of these lengths: nodes with `states: len(INPUT)` get their states."""
        sized = {
            name: replace(node, states=States(range(inputs[node.states.length_of].shape[-1])))
            for name, node in self.nodes.items()
            if node.states is not None and node.states.length_of
        }
        return replace(self, nodes={**self.nodes, **sized}) if sized else self


def unique(*groups: Iterable[Var]) -> tuple[Var, ...]:
    return tuple(dict.fromkeys(var for group in groups for var in group))


def _code(expression: Expression | None) -> Hashable:
    terms = expression.term.walk() if expression else ()
    return tuple((term.operation, len(term.arguments), np.asarray(term.data).tolist()) for term in terms)
