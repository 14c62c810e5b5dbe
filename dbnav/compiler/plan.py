"""What the compiler produces: one frame of inference, as arcs between layers of reachable states.

docs/architecture.md defines the terms, and shows the plan of a tiny model.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np

from dbnav.compiler.rowset import RowSet
from dbnav.errors import DbnavError
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule

BUDGET = 2_000_000
"""The default limit on arcs per frame, where they are listed. Memory sets it: each takes about 600 bytes."""
PRODUCT_BUDGET = 64_000_000
"""The default limit for full products of tables, which list no arcs. Time sets it: a tenth of a second a frame."""

Clusters = tuple[tuple[str, ...], ...]
FactorKind = Literal["weight", "score", "evidence", "marginal", "message"]


class TooLarge(DbnavError):
    """A plan would need more arcs per frame than the budget allows."""


class Request(NamedTuple):
    """Everything, beside the model and the shape of its inputs, that decides a plan."""

    evidence: frozenset[str] = frozenset()
    """The nodes for which the data have values."""
    complete: frozenset[str] = frozenset()
    """Those of them that are discrete, have children, and have a value in every frame."""
    marginals: frozenset[str] = frozenset()
    """The nodes whose marginals are wanted."""
    filtered: bool = False
    """Whether those marginals must be ready in their own frame, before the next one is seen."""
    paths: bool = False
    """Whether arcs record the values that they give to nodes."""
    clusters: Clusters | None = None
    """The clusters of the factored frontier, or None for exact inference."""
    budget: int = BUDGET
    products: bool = False
    """Whether an exact plan is to be made of full products, in place of lists of arcs."""
    chain: bool = False
    """Whether it is to be a single such product, as that of a hidden Markov model is."""


class Grid:
    """All the combinations of some variables' states, numbered with the last variable fastest."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def __len__(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def columns(self) -> np.ndarray:
        """(variables, combinations)"""
        narrowest = np.min_scalar_type(max(self.shape, default=0))
        return np.indices(self.shape, narrowest).reshape(len(self.shape), len(self))


@dataclass(eq=False)
class Factor:
    """A function of the variables `keys`. It has a *slot* for each combination of them that can be reached.

    - `weight`: a table's entries, which are the same at every frame and multiply arcs.
    - `score`: the likelihoods of a node's value, which are new at every frame and multiply states.
    - `evidence`: 1 for the states that agree with the known value of an enumerated node, and otherwise 0.
    - `marginal`: always 1. It is there because an engine can give the posterior of any factor's slots. With the key
      `rain`, those posteriors are the marginal of `rain`.
    - `message`: in the factored frontier, what the other steps believe about a cluster.
    """

    kind: FactorKind
    slots: RowSet | Grid
    node: str = ""
    rule: Rule | None = None
    keys: tuple[Var, ...] = ()
    lag: int = 0
    """1 if it belongs to the frame before that of the step in which it appears."""
    known: tuple[Var, ...] = ()
    """The known variables that it reads beside its keys. At each frame, their values pick its rows."""
    guarded: bool = False
    """Whether the plan leaves it open where its rule applies. The factor is then 1 wherever it does not."""
    companions: tuple["Factor", ...] = ()
    """Other nodes' scores that multiply the same states, slot for slot. The plan has this one in place of them all."""

    @property
    def members(self) -> tuple["Factor", ...]:
        return (self, *self.companions)

    @property
    def is_picked(self) -> bool:
        """Whether a slot's row, or whether its rule applies, must be worked out at each frame."""
        return bool(self.known) or self.guarded

    @cached_property
    def enumerates(self) -> bool:
        """Whether its node's own state is one of its keys, as it is not for an observation."""
        return Var(self.node) in self.keys

    @property
    def size(self) -> int:
        """The number of slots."""
        return len(self.slots)

    @property
    def parameter(self) -> str | None:
        """The name of the distribution that gives its numbers, if one does."""
        return self.rule.parameter if self.rule else None


@dataclass(eq=False)
class Stage:
    """The arcs from one layer of states to the next.

    next[target] = (sum over its arcs of this[source] * weights[weight]) * the target's factors
    """

    sources: int
    targets: int
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    factors: dict[Factor, np.ndarray]
    """Each target's slot in each factor, or -1 where the factor does not apply."""
    values: dict[Var, np.ndarray]
    """For paths: the state that each arc gives to each variable."""

    @property
    def arcs(self) -> int:
        return len(self.source)


@dataclass(eq=False)
class Edge:
    """The link between a step of the factored frontier and a cluster that it reads or writes."""

    message: Factor
    cluster: int
    slot_of_state: np.ndarray
    """The message's slot for each of the cluster's states. A step may read only some of the cluster's variables."""
    separator_of_slot: np.ndarray | None
    """If the cluster overlaps an earlier one: for each slot, a number for the values of the shared variables."""
    writes: bool


@dataclass(eq=False)
class Step:
    """A chain of stages.

    In an exact plan it leads from one frame's frontier to the next. In a factored plan it leads from a single state to
    a single state, and meets the clusters through its edges.
    """

    stages: list[Stage]
    edges: list[Edge] = field(default_factory=list)
    corrects_past: bool = False
    """Whether filtering lets it change the beliefs about the frame before, for the sake of the steps that follow it."""

    @property
    def arcs(self) -> int:
        return sum(stage.arcs for stage in self.stages)


@dataclass(eq=False)
class Plan:
    """Frame t runs the steps `frame(t)`. If it is a sequence's last frame, the steps `ending(t)` come after them."""

    exact: ClassVar[bool]

    graph: Graph
    request: Request
    frontier: tuple[tuple[Var, ...], ...]
    """The variables of each cluster. An exact plan has one cluster."""
    reached: list[list[np.ndarray]]
    """For each of the first frames and each cluster, its states as (variables, states) state indices. Variables that
    reach back before frame 0 are left out. The last list serves all later frames."""
    frames: list[list[Step]]
    endings: list[list[Step]]
    factors: list[Factor]
    weights: np.ndarray
    """Row w lists the entries whose product is weight w. The *entries* are the slots of all `weight` factors, end to
    end, and then the number 1."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """What an engine has derived from the plan."""

    def frame(self, t: int) -> list[Step]:
        return self.frames[min(t, len(self.frames) - 1)]

    def ending(self, t: int) -> list[Step]:
        return self.endings[min(t, len(self.endings) - 1)]

    def states_at(self, t: int) -> list[np.ndarray]:
        """Each cluster's states at frame t."""
        return self.reached[min(t, len(self.reached) - 1)]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Each cluster's number of reachable states."""
        return tuple(max(states.shape[1] for states in cluster) for cluster in zip(*self.reached, strict=True))

    @cached_property
    def arcs(self) -> int:
        """The number of arcs in the busiest frame."""
        return max(sum(step.arcs for step in steps) for steps in self.frames)

    @cached_property
    def depth(self) -> int:
        """The most stages in any step."""
        return max(len(step.stages) for steps in (*self.frames, *self.endings) for step in steps)

    @property
    def states(self) -> int:
        """How many numbers training keeps of each frame for the backward pass."""
        raise NotImplementedError

    @cached_property
    def by_kind(self) -> dict[FactorKind, list[Factor]]:
        return {kind: [factor for factor in self.factors if factor.kind == kind] for kind in get_args(FactorKind)}

    @cached_property
    def entries(self) -> int:
        """How many table entries the weights are made of."""
        return sum(factor.size for factor in self.by_kind["weight"])

    @cached_property
    def slots(self) -> int:
        """How many numbers go in or come out at each frame."""
        return sum(factor.size for factor in self.factors if factor.kind not in ("weight", "message"))

    @cached_property
    def marginal_factors(self) -> list[Factor]:
        """The factors whose posteriors give the requested marginals. For an observation, those are its scores."""
        scores = [factor for factor in self.by_kind["score"] if not factor.enumerates]
        found = self.by_kind["marginal"] + [factor for factor in scores if factor.node in self.request.marginals]
        return [factor for factor in found if factor.size]


class ExactPlan(Plan):
    """Each frame is one step, from the whole frontier to the whole frontier."""

    exact = True

    @cached_property
    def states(self) -> int:
        return max(sum(stage.targets for stage in step.stages) for [step] in self.frames)

    @cached_property
    def marginals_need_inner_layers(self) -> bool:
        """Whether a requested marginal is read off a layer inside a step, and not off the frontier at its end."""
        wanted = set(self.marginal_factors)
        return any(wanted.intersection(stage.factors) for [step] in self.frames for stage in step.stages[:-1])

    @cached_property
    def shortest(self) -> float:
        """The fewest frames after which a sequence can end, or infinity."""

        def after(steps: list[Step], live: np.ndarray) -> np.ndarray:
            for stage in steps[0].stages:
                live = np.bincount(stage.target[live[stage.source]], minlength=stage.targets) > 0
            return live

        live = np.ones(1, dtype=bool)
        for t in range(self.sizes[0] + len(self.endings)):
            live = after(self.frame(t), live)
            if after(self.ending(t), live).any():
                return t + 1
        return math.inf


class FactoredPlan(Plan):
    """A frame's steps exchange messages with the clusters of that frame and of the one before."""

    exact = False

    @cached_property
    def states(self) -> int:
        return sum(self.sizes) + sum(factor.size for factor in self.by_kind["message"])


@dataclass(eq=False)
class SparsePlan(Plan):
    """The sparse frontier lists nothing beforehand, so it has no steps. Its `sizes` and `arcs` are limits."""

    exact = False

    width: int = 0
    """The most rows that each of a step's `branchings` makes."""
    branchings: int = 0

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (min(self.width, math.prod(len(self.graph.states(var.name)) for var in self.frontier[0])),)

    @cached_property
    def arcs(self) -> int:
        return self.width * self.branchings

    @cached_property
    def states(self) -> int:
        return self.arcs
