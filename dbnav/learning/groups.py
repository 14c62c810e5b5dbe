"""Which hidden nodes the observations tell about, and how the graph lets those nodes move."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from dbnav.cpds import Categorical
from dbnav.engine.interface import Parameters
from dbnav.errors import DbnavError
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Node, Rule
from dbnav.learning.pool import UNKNOWN, Labels

MAX_STATES = 1024
"""Frames are not clustered into more joint states than this."""
MAX_COMBINATIONS = 1 << 18
EXTRA_STAYING = 3.0
"""It is added to a possible move from a state to itself, which then has a probability of at least 0.75."""


@dataclass(frozen=True, eq=False)
class Chain:
    """A rough Markov chain. It is right about which first states and which moves are possible."""

    first: np.ndarray
    """(states,)"""
    moves: np.ndarray
    """(states, states)"""

    @property
    def size(self) -> int:
        return len(self.first)

    @cached_property
    def parts(self) -> np.ndarray:
        """For each state, the number of its part. No sequence passes from one part to another."""
        linked = _closure((self.moves > 0) | (self.moves.T > 0))
        return np.unique(linked.argmax(axis=1), return_inverse=True)[1]

    @cached_property
    def ranks(self) -> np.ndarray:
        """For each state, how many states can lead to it. It rises along a left-to-right chain."""
        return _closure(self.moves > 0).sum(axis=0)

    @property
    def is_ordered(self) -> bool:
        """Whether some state can be left for good."""
        return bool((self.ranks < np.bincount(self.parts)[self.parts]).any())

    @property
    def is_symmetric(self) -> bool:
        """Whether it makes no difference which state is which."""
        stays, leaves = np.diagonal(self.moves), self.moves[~np.eye(self.size, dtype=bool)]
        return all(np.allclose(each, each[:1]) for each in (self.first, stays, leaves))

    def within(self, states: np.ndarray) -> "Chain":
        return Chain(self.first[states], self.moves[np.ix_(states, states)])


@dataclass(frozen=True, eq=False)
class Group:
    """Hidden nodes that share observations. They are labelled together, by their joint state."""

    nodes: tuple[str, ...]
    shape: tuple[int, ...]
    observations: tuple[str, ...]
    chain: Chain
    numbers_matter: bool
    """Whether something besides the chain tells its states apart: an expression, or a distribution that is given."""

    def labels(self, joint: np.ndarray) -> Labels:
        """Each node's states, given the joint ones."""
        states = np.unravel_index(np.maximum(joint, 0), self.shape)
        return {name: np.where(joint == UNKNOWN, UNKNOWN, own) for name, own in zip(self.nodes, states, strict=True)}

    def joint(self, labels: Labels) -> np.ndarray:
        return np.asarray(np.ravel_multi_index([labels[name] for name in self.nodes], self.shape))


def find_groups(graph: Graph, parameters: Parameters, learnt: Collection[str], unknown: Collection[str]) -> list[Group]:
    """The groups of `unknown` nodes behind the observations that use the distributions `learnt`."""
    observations: dict[frozenset[str], list[str]] = {}
    for name, node in graph.nodes.items():
        if name in unknown or not (node.observed and any(rule.parameter in learnt for rule in node.rules)):
            continue
        causes = {cause for rule in node.rules for var in rule.reads for cause in _causes(graph, var.name, unknown)}
        linked = [nodes for nodes in observations if nodes & causes]
        others = [other for nodes in linked for other in observations.pop(nodes)]
        observations[frozenset(causes.union(*linked))] = [*others, name]
    groups = []
    for members, seen in observations.items():
        nodes = tuple(name for name in graph.nodes if name in members)
        shape = tuple(len(graph.states(name)) for name in nodes)
        if 1 < math.prod(shape) <= MAX_STATES:
            chains = [chain_of(graph, parameters, name) for name in nodes]
            first, moves = [each.first for each in chains], [each.moves for each in chains]
            chain = Chain(reduce(np.kron, first), reduce(np.kron, moves))
            matter = any(_numbers_matter(graph, name, learnt) for name in nodes)
            groups.append(Group(nodes, shape, tuple(seen), chain, matter))
    return groups


def _numbers_matter(graph: Graph, name: str, learnt: Collection[str]) -> bool:
    rules = [rule for node in graph.nodes.values() if node.name != name for rule in node.rules]
    reading = [rule for rule in rules if any(var.name == name for var in rule.reads)]
    return any(rule.expressions or rule.parameter not in learnt for rule in reading)


def _causes(graph: Graph, name: str, unknown: Collection[str]) -> set[str]:
    """The hidden nodes to label for one parent. A node that merely renumbers others stands for them."""
    node = graph.nodes[name]
    if name not in unknown or not node.states:
        return set()
    if node.is_deterministic and not node.order:
        behind = {cause for var in node.parents for cause in _causes(graph, var.name, unknown)}
        if math.prod(len(graph.states(cause)) for cause in behind) <= len(graph.states(name)):
            return behind
    return {name}


def chain_of(graph: Graph, parameters: Parameters, name: str) -> Chain:
    """A node's own chain, as if its other parents were random. A state that can last is made to last a while."""
    node = graph.nodes[name]
    first = _moves(graph, parameters, node, node.rules_at(0)).mean(axis=0)
    moves = _moves(graph, parameters, node, node.rules)
    moves = moves + np.diag(np.where(np.diagonal(moves) > 0, EXTRA_STAYING, 0))
    return Chain(first, moves / moves.sum(axis=1, keepdims=True))


def _moves(graph: Graph, parameters: Parameters, node: Node, rules: Sequence[Rule]) -> np.ndarray:
    """p(state | the state before), averaged over everything else that the rules read. Uniform if that is too much."""
    size, before = len(graph.states(node.name)), Var(node.name, 1)
    reads = list(dict.fromkeys([before, *(var for rule in rules for var in rule.reads)]))
    shape = [len(graph.states(var.name)) for var in reads]
    sums = np.zeros((size, size))
    reads_inputs = any(expression.reads_input_values for rule in rules for expression in rule.expressions)
    if math.prod(shape) * size <= max(MAX_COMBINATIONS, size**2) and not reads_inputs:
        columns = dict(zip(reads, np.indices(shape).reshape(len(shape), -1), strict=True))
        everything = Assignment(graph, columns)
        with suppress(DbnavError):  # an expression may be undefined for combinations that never occur
            for case in everything.cases(node.name, rules, math.prod(shape)):
                np.add.at(
                    sums, columns[before][case.positions], _outcomes(parameters, node, case.rule, case.here, size)
                )
    sums[sums.sum(axis=1) == 0] = 1
    return sums / sums.sum(axis=1, keepdims=True)


def _outcomes(parameters: Parameters, node: Node, rule: Rule, parents: Assignment, size: int) -> np.ndarray:
    """The probability of each state, for each combination of the parents."""
    if rule.parameter is None:
        return (parents.state(node.name, rule, strict=False)[..., None] == np.arange(size)).astype(float)
    table = parameters[rule.parameter]
    if isinstance(table, Categorical):
        return np.exp(table.log_entries(parents.rows(rule)[..., None], np.arange(size)))
    return np.full(size, 1 / size)


def _closure(links: np.ndarray) -> np.ndarray:
    """Which state can reach which, in any number of moves."""
    reached = links | np.eye(len(links), dtype=bool)
    while not reached.all():
        further = np.linalg.matrix_power(reached.astype(np.float32), 2) > 0
        if (further == reached).all():
            break
        reached = further
    return reached
