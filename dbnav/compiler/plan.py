"""What the compiler produces: one frame of inference as sparse stages between layers of reachable states."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from dbnav.compiler.rowset import RowSet
from dbnav.errors import DbnavError
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule

BUDGET = 2_000_000
"""The default limit on arcs per frame."""

Clusters = tuple[tuple[str, ...], ...]


class TooLarge(DbnavError):
    """A plan would need more arcs per frame than the budget allows."""


class Request(NamedTuple):
    """Everything, beside the model and the shape of its inputs, that decides a plan."""

    evidence: frozenset[str] = frozenset()
    taps: frozenset[str] = frozenset()
    """The nodes whose marginals are wanted."""
    online: bool = False
    """Whether those marginals are wanted in their own frame's step, as filtering needs."""
    paths: bool = False
    """Whether arcs record the values that they give to nodes."""
    inference: str = "auto"
    clusters: Clusters | None = None
    budget: int = BUDGET


@dataclass(eq=False)
class Factor:
    """Numbers that enter or leave the plan, one for each reachable combination (slot) of the variables `keys`.

    - `weight`: entries of a table, the same at every frame, multiplied into arcs.
    - `score`: a distribution's likelihoods, new at every frame, multiplied into states.
    - `evidence`: 1 for the states that agree with a discrete node's observed value, else 0.
    - `tap`: nothing goes in; a node's marginal comes out.
    - `port`: the belief about a cluster's state, in the factored frontier.
    """

    kind: Literal["weight", "score", "evidence", "tap", "port"]
    slots: RowSet
    node: str = ""
    rule: Rule | None = None
    keys: tuple[Var, ...] = ()
    lag: int = 0
    """1 if it belongs to the frame before that of the step in which it appears."""
    owned: bool = True
    """False for a copy in another cluster, whose counts would repeat the owner's."""

    def __len__(self) -> int:
        return len(self.slots)

    def __bool__(self) -> bool:
        return True


@dataclass(eq=False)
class Stage:
    """next[target] = (sum over arcs of this[source] * weights[weight]) * the target's factors."""

    sources: int
    targets: int
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    factors: dict[Factor, np.ndarray]
    """Each target's slot in each factor, or -1 where the factor does not apply."""
    values: dict[Var, np.ndarray]
    """For paths: the state that each arc gives to each variable."""


@dataclass(eq=False)
class Edge:
    """How a step of the factored frontier touches a cluster: `projection` maps the cluster's states to port slots."""

    port: Factor
    cluster: int
    projection: np.ndarray
    writes: bool


@dataclass(eq=False)
class Step:
    """Exact: from one frontier to the next. Factored: from one state to one state, touching clusters on the way."""

    stages: list[Stage]
    edges: list[Edge]
    rules_out: bool
    """Whether the product of the clusters that it reads holds combinations that the model cannot have."""


@dataclass(eq=False)
class Plan:
    """Frame t runs the steps `frames[min(t, last)]`; after the final frame t come the steps `endings[min(t, last)]`."""

    graph: Graph
    frontier: tuple[tuple[Var, ...], ...]
    """The variables of each cluster. An exact plan has one cluster."""
    reached: list[list[np.ndarray]]
    """reached[min(t, last)][cluster]: the cluster's states at frame t, as (variables, states) state indices. Variables
    that reach back before frame 0 are left out."""
    frames: list[list[Step]]
    endings: list[list[Step]]
    factors: list[Factor]
    weights: np.ndarray
    """Row w lists the entries whose product is weight w. Entries are the slots of all `weight` factors, end to end;
    the one past the last is the number 1."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """What the engine has derived from the plan."""

    @cached_property
    def exact(self) -> bool:
        return len(self.frontier) == 1

    @property
    def frontier_states(self) -> list[np.ndarray]:
        """Each cluster's states once the first frames are past."""
        return self.reached[-1]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Each cluster's number of reachable states."""
        return tuple(max(states.shape[1] for states in cluster) for cluster in zip(*self.reached, strict=True))

    @cached_property
    def arcs(self) -> int:
        """Arcs in the busiest frame."""
        return max(sum(len(stage.source) for step in steps for stage in step.stages) for steps in self.frames)

    @cached_property
    def states(self) -> int:
        """The numbers that smoothing keeps for each frame."""
        if not self.exact:
            return sum(self.sizes) + sum(map(len, self.by_kind["port"]))
        return max(sum(stage.targets for stage in step.stages) for [step] in self.frames)

    @cached_property
    def taps_last(self) -> bool:
        """For an exact plan: whether all its marginals are read off the frontier, and none off a layer before it."""
        stages = (stage for [step] in self.frames for stage in step.stages[:-1])
        return not any(factor.kind == "tap" for stage in stages for factor in stage.factors)

    @cached_property
    def shortest(self) -> float:
        """For an exact plan: the fewest frames after which a sequence can end, or infinity."""

        def after(steps: list[Step], live: np.ndarray) -> np.ndarray:
            for stage in steps[0].stages:
                live = np.bincount(stage.target[live[stage.source]], minlength=stage.targets) > 0
            return live

        live, last = np.ones(1, dtype=bool), len(self.endings)
        for frame in range(self.sizes[0] + last):
            live = after(self.frames[min(frame, last)], live)
            if after(self.endings[min(frame, last - 1)], live).any():
                return frame + 1
        return math.inf

    @cached_property
    def entries(self) -> int:
        return sum(map(len, self.by_kind["weight"]))

    @cached_property
    def slots(self) -> int:
        """The numbers that go in or come out at each frame."""
        return sum(len(factor) for factor in self.factors if factor.kind not in ("weight", "port"))

    @cached_property
    def by_kind(self) -> dict[str, list[Factor]]:
        kinds = ("weight", "score", "evidence", "tap", "port")
        return {kind: [factor for factor in self.factors if factor.kind == kind] for kind in kinds}
