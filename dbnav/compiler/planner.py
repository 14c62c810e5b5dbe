"""The way into the compiler: it compiles the plans that engines ask for, and keeps them."""

import math
import threading
import uuid
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dbnav.compiler.chain import compile_chain
from dbnav.compiler.enumeration import Context
from dbnav.compiler.exact import compile_exact
from dbnav.compiler.plan import Plan, Request, TooLarge
from dbnav.compiler.products import compile_products
from dbnav.compiler.rowset import RowSet
from dbnav.compiler.timing import Timing, look_ups
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph

KEPT_PLANS = 256
KEPT_ARCS = 20_000_000
CHECK_BUDGET = 20_000
CHECK_NODES = 64
KEPT_PLANNERS = 8


class Planner:
    """The plans of one graph. They serve any parameters that are zero outside its `supports`."""

    def __init__(self, graph: Graph, supports: Mapping[str, np.ndarray | None]) -> None:
        """`supports` is as `Context` describes it."""
        self.graph, self.supports = graph, supports
        self.cache: dict[Hashable, Any] = {}
        """What engines have derived from the graph."""
        self._by_values = look_ups(graph) is None
        self._positions = frozenset(name for name, node in graph.nodes.items() if node.states and node.states.length_of)
        self._patterns: dict[tuple[Var, ...], RowSet] = {}
        self._plans: dict[Hashable, Plan] = {}
        self._refusals: dict[Hashable, str] = {}
        self._lock = threading.Lock()
        self._token = uuid.uuid4()

    def __reduce__(self) -> tuple[Any, ...]:
        """Plans stay behind. Another process compiles them once, however often the planner is sent to it."""
        return _revive, (self._token, self.graph, self.supports)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Planner":
        return self

    def covers(self, other: "Planner") -> bool:
        """Whether its plans serve the parameters of another planner for the same structure."""
        if other is self:
            return True
        for name, mine in self.supports.items():
            theirs = other.supports[name]
            if mine is not None and (theirs is None or (theirs & ~mine).any()):
                return False
        return True

    @cached_property
    def most_arcs(self) -> int:
        """A rough bound on the arcs of a frame: the combinations of all the variables that it can enumerate."""
        graph = self.graph
        variables = {var for node in graph.nodes.values() for var in (Var(node.name), *node.parents)}
        enumerated = set(graph.enumerated)
        return math.prod(len(graph.states(var.name)) for var in variables if var.name in enumerated)

    def shape_of(self, inputs: Mapping[str, np.ndarray]) -> Hashable:
        """Sequences for which this is equal share a plan."""
        return tuple(values.tobytes() if self._by_values else len(values) for values in inputs.values())

    def timing(self, request: Request, inputs: Mapping[str, np.ndarray]) -> Timing:
        """When each node is worked out, for inputs of this shape."""
        return Timing(self.graph.sized(inputs), request, self.supports)

    def plan(self, request: Request, inputs: Mapping[str, np.ndarray]) -> Plan:
        """The plan for a request and one sequence's inputs. Past the budget, it raises `TooLarge`."""
        key = request, self.shape_of(inputs)
        with self._lock:
            if key not in self._plans and key not in self._refusals:
                try:
                    self._keep(key, self._compile(request, inputs))
                except TooLarge as error:
                    self._refusals[key] = self._refusal(request, str(error))
            if key in self._refusals:
                raise TooLarge(self._refusals[key])
            return self._plans[key]

    def check_ranges(self) -> None:
        """Find expressions that can leave their node's states, where that takes no inputs and little time."""
        graph, checked = self.graph, set()
        if graph.inputs:
            return
        for name, node in reversed(list(graph.nodes.items())):
            if name in checked or not any(rule.expressions for rule in node.all_rules):
                continue
            if family := self._ancestry(name):
                checked.update(family)
                nodes = {each: replace(graph.nodes[each], observed=False) for each in graph.nodes if each in family}
                with suppress(TooLarge):
                    Planner(replace(graph, nodes=nodes), self.supports).plan(Request(budget=CHECK_BUDGET), {})

    def _ancestry(self, name: str) -> set[str]:
        """A node and all that it and the model's conditions depend on; nothing if they are too many to check."""
        family = [name, *(var.name for condition in self.graph.conditions for var in condition.reads)]
        for member in family:
            family.extend({var.name for var in self.graph.nodes[member].parents} - set(family))
            if len(family) > CHECK_NODES:
                return set()
        return set(family)

    def _compile(self, request: Request, inputs: Mapping[str, np.ndarray]) -> Plan:
        """A new plan, in the form that the request asks for."""
        if request.chain:
            return compile_chain(self.graph, request, self.supports)
        if request.products:
            return compile_products(self.graph, request, self.supports)
        timing, rows = self.timing(request, inputs), {name: values[None] for name, values in inputs.items()}
        if request.clusters is None:
            return compile_exact(Context(timing, rows, self.supports, True, self._positions, self._patterns))
        from dbnav.compiler.factored import compile_factored  # most runs never need it

        return compile_factored(Context(timing, rows, self.supports, strict=False))

    def _keep(self, key: Hashable, plan: Plan) -> None:
        """Remember a plan, and forget the oldest ones to make room for it."""
        while len(self._plans) >= KEPT_PLANS or self._listed_arcs() > KEPT_ARCS:
            del self._plans[next(iter(self._plans))]
        self._plans[key] = plan

    def _listed_arcs(self) -> int:
        return sum(plan.arcs for plan in self._plans.values() if not plan.request.products)

    def _refusal(self, request: Request, size: str) -> str:
        """The message for a request that is past its budget."""
        if request.clusters is None:
            what, advice = "exact inference", 'Use inference "auto", "ff" or "sparse", or raise `budget`.'
        elif request.clusters:
            what, advice = "these clusters", "Use smaller clusters or fewer parents per node, or raise `budget`."
        else:
            what, advice = "the factored frontier", "Use fewer parents per node, or raise `budget`."
        cause = f"it has {size}, and the budget is {request.budget:,} arcs a frame"
        return f"model '{self.graph.name}' is too large for {what}: {cause}.\n{advice}"


_revived: dict[uuid.UUID, Planner] = {}


def _revive(token: uuid.UUID, graph: Graph, supports: Mapping[str, np.ndarray | None]) -> Planner:
    """This process's copy of a planner that was pickled elsewhere."""
    if token not in _revived and len(_revived) >= KEPT_PLANNERS:
        _revived.clear()
    return _revived.setdefault(token, Planner(graph, supports))
