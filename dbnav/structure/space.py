"""The graphs that a search may visit."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.language.expressions import Var
from dbnav.model import Model
from dbnav.structure import arrows
from dbnav.structure.arrows import Parents, Pattern
from dbnav.structure.columns import Columns
from dbnav.structure.families import Families, GaussianFamilies, TableFamilies


class Limits(NamedTuple):
    """What the user asks of a search."""

    require: Iterable[Pattern]
    forbid: Iterable[Pattern]
    max_parents: int | None
    max_lag: int
    bayesian: bool


class Space:
    """A graph is a (nodes, variables) array that is true where the variable is a parent of the node."""

    def __init__(self, model: Model, columns: Columns, limits: Limits) -> None:
        self.graph, self.limits = model.graph, limits
        self.names, self.variables = columns.names, columns.variables
        self._node, self._variable = _positions(self.names), _positions(self.variables)
        self.editable = [name for name in self.names if self._can_be_scored(model, name, columns)]
        self.start = self.array({name: arrows.written_parents(self.graph, name) for name in self.editable})
        self.allowed = self._possible(columns) | self.start
        self.required = self._marked(limits.require)
        if (impossible := np.argwhere(self.required & ~self.allowed)).size:
            self._refuse_unless_written(impossible)
        self.required &= self.allowed
        forbidden = self._marked(limits.forbid)
        if (both := np.argwhere(self.required & forbidden)).size:
            raise DbnavError(f"the arrow '{self.describe(*both[0])}' is both required and forbidden")
        self.allowed &= ~forbidden
        self.start = (self.start | self.required) & self.allowed
        self.lasting = np.zeros((len(self.names),) * 2, dtype=bool)
        """The arrows within a frame that no search changes, as (child, parent)."""
        for child, name in enumerate(self.names):
            for parent in arrows.lasting_parents(self.graph, name, name in self.editable):
                self.lasting[child, self._node[parent]] = True
        if (cyclic := np.flatnonzero(np.diagonal(self.ancestors(self.start)))).size:
            raise DbnavError(f"the required arrows make a cycle within a frame, through '{self.names[cyclic[0]]}'")

    def array(self, parents: Parents) -> np.ndarray:
        found = np.zeros((len(self.names), len(self.variables)), dtype=bool)
        for name, own in parents.items():
            found[self._node[name], [self._variable[var] for var in own]] = True
        return found

    def parents(self, array: np.ndarray) -> dict[str, frozenset[Var]]:
        return {
            name: frozenset(self.variables[v] for v in np.flatnonzero(array[self._node[name]]))
            for name in self.editable
        }

    def describe(self, child: int, variable: int) -> str:
        return f"{self.variables[variable]} -> {self.names[child]}"

    def within_frame(self, array: np.ndarray) -> np.ndarray:
        """(child, parent): all the arrows within a frame, also those that cannot change."""
        return array[:, : len(self.names)] | self.lasting

    def ancestors(self, array: np.ndarray) -> np.ndarray:
        """(node, other): whether a path of arrows within a frame leads from the other node to the node."""
        paths, count = self.within_frame(array), -1
        while (now := int(np.count_nonzero(paths))) != count:
            steps, count = paths.astype(np.float32), now
            paths |= steps @ steps > 0
        return paths

    def families(self, columns: Columns, weights: np.ndarray) -> dict[int, Families]:
        """The scores of each editable node."""
        found: dict[int, Families] = {}
        for name in self.editable:
            child, bayesian = self._node[name], self.limits.bayesian
            if self.graph.nodes[name].states:
                found[child] = TableFamilies(columns, child, weights, bayesian)
            else:
                full = arrows.covariance_of(self.graph, name) == "full"
                found[child] = GaussianFamilies(columns, child, weights, bayesian, full)
        return found

    def _can_be_scored(self, model: Model, name: str, columns: Columns) -> bool:
        """Whether a node is editable, and the data have it and its parents. A Gaussian itself may have gaps."""
        if not arrows.is_editable(model, name):
            return False
        own = self._node[name]
        if not (columns.complete[own] or own in columns.continuous):
            return False
        return all(columns.complete[self._variable[var]] for var in arrows.written_parents(self.graph, name))

    def _possible(self, columns: Columns) -> np.ndarray:
        """The arrows that the language and `max_lag` allow. A table has no continuous parents."""
        nodes = [self.graph.nodes[var.name] for var in self.variables]
        near = np.array([var.lag <= self.limits.max_lag for var in self.variables])
        offered = columns.complete & near & [node.weight is None for node in nodes]
        discrete = np.array([node.states is not None for node in nodes])
        possible = np.zeros_like(self.start)
        for name in self.editable:
            child = self._node[name]
            possible[child] = offered & discrete if discrete[child] else offered
            possible[child, child] = False
        return possible

    def _marked(self, patterns: Iterable[Pattern]) -> np.ndarray:
        found = np.zeros_like(self.start)
        for var, name in arrows.matching(patterns, self.variables, self.graph):
            found[self._node[name], self._variable[var]] = True
        return found

    def _refuse_unless_written(self, required: np.ndarray) -> None:
        """These required arrows cannot be added, which is an error unless the model has them."""
        for child, variable in required:
            name = self.names[child]
            if self.variables[variable] not in self.graph.nodes[name].parents:
                cause = "the parent lacks values, has a `weight`, or is continuous where the child is a table"
                if name not in self.editable:
                    cause = f"'{name}' is no plain table or Gaussian with data, so its parents stay as they are written"
                raise DbnavError(f"the arrow '{self.describe(child, variable)}' cannot be added: {cause}")


def _positions(items: Iterable[object]) -> dict[object, int]:
    return {item: position for position, item in enumerate(items)}
