"""The Gaussian nodes of a frame as one linear system.

Every continuous variable is a linear function of three vectors, which lie end to end:

    known   the number 1, and the continuous parents whose values the data give
    state   the unknown nodes' values in earlier frames
    noise   a standard normal number for each dimension of each node

A variable's *map* is the matrix of that function. Maps have a first axis for the *systems*: the combinations of
distributions that the discrete parents can pick.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dbnav.cpds.gaussian import Gaussian
from dbnav.cpds.unscored import Unscored
from dbnav.engine.interface import Parameters
from dbnav.language.declaration import UNSCORED
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule, unique

Key = TypeVar("Key")
GIVEN = -1
"""In place of a lag: a node's own value as a known number, in the frames that `initial: given` covers."""


class Maps(NamedTuple):
    """Each is (systems, rows, known + state + noise)."""

    variables: Mapping[Var, np.ndarray]
    values: np.ndarray
    """Of all the frame's nodes."""
    state: np.ndarray
    """Of the next state."""

    def of(self, variables: Iterable[Var]) -> np.ndarray:
        return np.concatenate([self.values[:, :0], *(self.variables[var] for var in variables)], axis=1)


class Use(NamedTuple):
    """One rule of a node, the systems in which it applies, and its distribution's row in each of those."""

    node: str
    rule: Rule
    systems: np.ndarray
    rows: np.ndarray


class Layout:
    """Where each variable lies in the three vectors. Its `nodes` are the unknown ones and their Gaussian children."""

    def __init__(self, graph: Graph, dims: Mapping[str, int], unknown: Collection[str], wanted: Sequence[Var]) -> None:
        """The state reaches back far enough for the `wanted` variables."""
        self.unknown, self.dims = unknown, dims
        self.nodes = [
            name
            for name, node in graph.nodes.items()
            if name in unknown or (graph.is_gaussian(name) and any(var.name in unknown for var in node.parents))
        ]
        parents = unique(*(rule.covariates for name in self.nodes for rule in graph.nodes[name].all_rules))
        known = [var for var in parents if var.name not in unknown]
        known += [Var(name, GIVEN) for name in self.nodes if starts_given(graph, name)]
        past = unique(
            Var(name, lag) for name, most in (*parents, *wanted) if name in unknown for lag in range(1, most + 1)
        )
        self.known = _places(known, [dims[var.name] for var in known], 1)
        self.knowns = 1 + sum(dims[var.name] for var in known)
        self.state = _places(past, [dims[var.name] for var in past], self.knowns)
        self.states = sum(dims[var.name] for var in past)
        self.values = _places(self.nodes, [dims[name] for name in self.nodes], 0)
        """Each node's place among a frame's values, and also in the noise."""
        self.size = sum(dims[name] for name in self.nodes)
        self.total = self.knowns + self.states + self.size
        self.copies = np.full(self.states, -1, dtype=np.intp)
        """For each entry of the next state, which of the frame's values it is, or -1."""
        for var, place in self.state.items():
            if var.lag == 1:
                own = self.values[var.name]
                self.copies[place.start - self.knowns : place.stop - self.knowns] = range(own.start, own.stop)

    def beside_state(self, variables: Sequence[Var]) -> tuple[list[Var], np.ndarray]:
        """Those of the variables that the next state lacks, and where all their entries lie if those follow it."""
        more = [var for var in variables if var.earlier(1) not in self.state]
        places = _places(more, [self.dims[var.name] for var in more], self.knowns + self.states)
        slices = [places.get(var) or self.state[var.earlier(1)] for var in variables]
        return more, np.array([k - self.knowns for own in slices for k in range(own.start, own.stop)], dtype=np.intp)

    def maps(self, parameters: Parameters, uses: Sequence[Use], count: int) -> Maps:
        """The maps of `count` systems. `uses` are in the order of the nodes."""
        identity = np.broadcast_to(np.eye(self.total), (count, self.total, self.total))
        values = np.zeros((count, self.size, self.total))
        variables = {Var(name): values[:, place] for name, place in self.values.items()}
        variables |= {var: identity[:, place] for var, place in (self.known | self.state).items()}
        maps = Maps(variables, values, values[:, :0])
        for use in uses:
            if isinstance(parameters[use.rule.parameter or ""], Unscored):
                # A static node repeats its parent. Otherwise the frame is given, and so the node is its own value.
                [source] = use.rule.covariates or [Var(use.node, GIVEN)]
                own = variables[source][use.systems]
            else:
                gaussian = _gaussian(parameters, use)
                own = gaussian.coefficients[use.rows] @ self._regressors(maps, use) + self._residuals(gaussian, use)
            values[use.systems, self.values[use.node]] = own
        return maps._replace(state=maps.of(Var(name, lag - 1) for name, lag in self.state))

    def statistics(self, parameters: Parameters, maps: Maps, use: Use, moments: np.ndarray) -> Any:
        """What a rule's distribution learns from each system's summed second moments of (known, state, noise)."""
        gaussian = _gaussian(parameters, use)
        terms = np.concatenate([self._regressors(maps, use), self._residuals(gaussian, use)], axis=1)
        products = np.zeros((gaussian.declaration.rows, terms.shape[1], terms.shape[1]))
        np.add.at(products, use.rows, terms @ moments[use.systems] @ terms.mT)
        return gaussian.statistics_of_products(products)

    def _regressors(self, maps: Maps, use: Use) -> np.ndarray:
        """The map of the number 1 and the rule's continuous parents."""
        one = np.zeros((len(use.systems), 1, self.total))
        one[:, 0, 0] = 1
        return np.concatenate([one, *(maps.variables[var][use.systems] for var in use.rule.covariates)], axis=1)

    def _residuals(self, gaussian: Gaussian, use: Use) -> np.ndarray:
        """The map of what the rule adds to its prediction."""
        residuals = np.zeros((len(use.systems), self.dims[use.node], self.total))
        residuals[..., self.knowns + self.states :][..., self.values[use.node]] = gaussian.roots[use.rows]
        return residuals


def starts_given(graph: Graph, name: str) -> bool:
    """Whether a node has `initial: given`."""
    return any(
        rule.parameter and graph.declarations[rule.parameter].kind == UNSCORED for rule in graph.nodes[name].initial
    )


def _gaussian(parameters: Parameters, use: Use) -> Gaussian:
    found = parameters[use.rule.parameter or ""]
    assert isinstance(found, Gaussian)
    return found


def _places(keys: Sequence[Key], sizes: Sequence[int], start: int) -> dict[Key, slice]:
    edges = accumulate(sizes, initial=start)
    return {key: slice(*ends) for key, ends in zip(keys, pairwise(edges), strict=True)}
