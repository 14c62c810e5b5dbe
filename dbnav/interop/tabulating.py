"""A model's rules, whatever their kind, as plain tables of probabilities."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav.cpds import Categorical
from dbnav.engine.reading import Reader
from dbnav.errors import DbnavError, suggestion
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Node, Rule, unique
from dbnav.model import Model

MAX_ENTRIES = 10_000_000


class Cpt(NamedTuple):
    """A conditional probability table: one axis per parent, then the node's own."""

    parents: tuple[Var, ...]
    values: np.ndarray


class Tabulator:
    """Refuses a model that tables cannot hold. `nodes` are those that are left `without` the named ones."""

    def __init__(self, model: Model, inputs: Mapping[str, Any] | None, without: Collection[str]) -> None:
        known = Reader(model.graph, model.distributions).inputs(inputs or {})
        self.inputs = {name: values[None] for name, values in known.items()}
        self.graph, self.distributions = model.graph.sized(self.inputs), model.distributions
        if unknown := set(without) - self.graph.nodes.keys():
            name = min(unknown)
            raise DbnavError(f"the model has no node '{name}'. {suggestion(name, self.graph.nodes)}")
        self.nodes = {name: node for name, node in self.graph.nodes.items() if name not in without}
        if self.graph.until:
            raise DbnavError(f"pgmpy cannot hold model '{model.name}': its networks have no `until`")
        for name, node in self.nodes.items():
            if objection := self._objection(node):
                hint = "" if name in self.graph.with_children else f" Leave it out with without=['{name}']."
                raise DbnavError(f"pgmpy cannot hold node '{name}' of model '{model.name}': {objection}.{hint}")

    def labels(self, name: str) -> list[Any]:
        return self.graph.states(name).labels.tolist()

    def table(self, name: str, rules: Sequence[Rule], also: Sequence[Var] = ()) -> Cpt:
        """The table of these rules, over the variables that they read and any that are `also` wanted as parents."""
        parents = unique(*(rule.reads for rule in rules), also)
        shape, size = [len(self.graph.states(var.name)) for var in parents], len(self.graph.states(name))
        if (count := math.prod(shape)) * size > MAX_ENTRIES:
            raise DbnavError(
                f"node '{name}' would be a table of {count * size:,} numbers; the limit is {MAX_ENTRIES:,}"
            )
        columns = dict(zip(parents, np.indices(shape).reshape(len(shape), count), strict=True))
        everywhere = Assignment(self.graph, columns, self.inputs)
        # A rule may be undefined for parent values that the model never reaches. Those rows stay uniform.
        values, left = np.full((count, size), 1 / size), np.ones(count, dtype=bool)
        for rule in rules:
            applies = left & (everywhere.evaluate(rule.when) != 0) if rule.when else left
            rows, left = np.flatnonzero(applies), left & ~applies
            if rule.parameter:
                distribution = self.distributions[rule.parameter]
                assert isinstance(distribution, Categorical)
                own = np.broadcast_to(everywhere.subset(rows).rows(rule), len(rows))
                values[rows] = np.exp(distribution.log_entries(own[:, None], np.arange(size)))
            else:
                states = np.broadcast_to(everywhere.subset(rows).state(name, rule, strict=False), len(rows))
                values[rows[states >= 0]] = states[states >= 0, None] == np.arange(size)
        return Cpt(parents, values.reshape(*shape, size))

    def _objection(self, node: Node) -> str:
        used = [self.distributions[rule.parameter] for rule in node.all_rules if rule.parameter]
        if node.given:
            return "it is `given`, so it has no distribution"
        if node.states is None:
            return "it is continuous"
        for each in used:
            if not isinstance(each, Categorical):
                return f"a `{each.declaration.kind}` is no table"
        for var in node.parents:
            if var.name not in self.nodes:
                return f"its parent '{var.name}' was left out"
        if node.weight and not (node.weight.term.operation == "constant" and node.weight.term.data == 1):
            return "it has a `weight`"
        return "" if all(each.ready for each in used) else "it has no numbers yet, so train the model first"
