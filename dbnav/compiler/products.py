"""Plans in which each layer is the full product of its variables' states.

A layer is then an array with an axis for each variable, and a stage multiplies it by one table and sums over the
variables that nothing needs any more. That is a matrix product, so no state is searched for and no arc is listed.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dbnav.compiler.ordering import ordered
from dbnav.compiler.plan import Factor, FactorKind, Grid, Plan, Request, TooLarge
from dbnav.compiler.reachable import existing
from dbnav.compiler.stages import factor_reads
from dbnav.compiler.timing import Operation, Timing
from dbnav.language.assignment import Assignment, Case
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Rule, unique
from dbnav.language.source import ModelError

MOST_STATES = 1 << 22
"""The largest layer. A pass holds a few dozen at a time."""

Axes = tuple[Var, ...]


class NoProduct(TooLarge):
    """The model needs lists of arcs."""


@dataclass(eq=False)
class FullTable:
    """p(node | all that its rules read), the same at every frame. The node's own axis is the last."""

    shape: tuple[int, ...]
    parameter: str | None
    """The distribution, if the table is just its entries."""
    cases: Sequence[Case] = ()
    """Otherwise, the rule of each row."""

    @property
    def parameters(self) -> set[str | None]:
        """The names of the distributions that it is made of."""
        return {self.parameter, *(case.rule.parameter for case in self.cases)}


class ProductStage(NamedTuple):
    """after = the sum, over the variables that `after` lacks, of before * operand"""

    before: Axes
    operand: FullTable | Factor | None
    """None stands for the number 1."""
    axes: Axes
    """The operand's."""
    after: Axes
    sources: int
    targets: int
    arcs: int

    @property
    def factors(self) -> list[Factor]:
        return [self.operand] if isinstance(self.operand, Factor) else []


@dataclass(eq=False)
class ProductStep:
    """One frame's stages, which lead from the frontier `old` to the frontier `new`."""

    old: Axes
    stages: list[ProductStage]
    new: Axes
    last: list[Factor]
    """The factors that multiply the new frontier."""


@dataclass(eq=False)
class ProductPlan(Plan):
    """It has `steps` in place of the frames, endings and weights of a plan that lists its arcs."""

    exact = True

    steps: list[ProductStep] = field(default_factory=list)
    density: float = 1.0
    """The least share of any table's entries that can be above zero; 0 if expressions decide that."""

    def step(self, t: int) -> ProductStep:
        return self.steps[min(t, len(self.steps) - 1)]

    def shape(self, axes: Iterable[Var]) -> tuple[int, ...]:
        return shape_of(self.graph, axes)

    def states_at(self, t: int) -> list[np.ndarray]:
        return [Grid(self.shape(self.step(t).new)).columns]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (math.prod(self.shape(self.frontier[0])),)

    @cached_property
    def arcs(self) -> int:
        return max(1, *(sum(stage.arcs for stage in step.stages) for step in self.steps))

    @cached_property
    def depth(self) -> int:
        return max(1, *(len(step.stages) for step in self.steps))

    @cached_property
    def states(self) -> int:
        return self.sizes[0]

    @cached_property
    def inner_states(self) -> int:
        """The size of all the layers of a step."""
        return max(1, *(sum(stage.targets for stage in step.stages) for step in self.steps))


def shape_of(graph: Graph, axes: Iterable[Var]) -> tuple[int, ...]:
    return tuple([len(graph.states(var.name)) for var in axes])


def compile_products(graph: Graph, request: Request, supports: Mapping[str, np.ndarray | None]) -> ProductPlan:
    """The plan for a request. It raises `NoProduct` or `TooLarge` if there is none."""
    if graph.until or graph.inputs:
        raise NoProduct("`until` or inputs")
    if request.paths and not request.complete.issuperset(graph.observed_parents):
        raise NoProduct("missing observations, which a best path sums over")
    timing = Timing(graph, request, supports, allow_late=False)
    builder = ProductBuilder(timing, supports)
    steps = [builder.step(frame) for frame in range(timing.order + 1)]
    return ProductPlan(
        graph=timing.graph,
        request=timing.request,
        frontier=(timing.frontier,),
        reached=[],
        frames=[],
        endings=[],
        factors=list(builder.factors.values()),
        weights=np.empty((0, 1), dtype=np.intc),
        steps=steps,
        density=builder.density,
    )


class ProductBuilder:
    """Makes the steps of one plan, and keeps the factors and tables that they share."""

    def __init__(self, timing: Timing, supports: Mapping[str, np.ndarray | None]) -> None:
        self.timing, self.graph, self.supports = timing, timing.graph, supports
        self.factors: dict[tuple[FactorKind, str, Rule | None], Factor] = {}
        self.tables: dict[tuple[Rule, ...], FullTable] = {}
        self.density = 1.0

    def step(self, frame: int) -> ProductStep:
        """The stages of one frame: one for each table or factor, and one for each sum that is left over."""
        new = existing(self.timing.frontier, frame)
        old = tuple(var.earlier(1) for var in existing(self.timing.frontier, frame - 1))
        self.afford(old, 0)
        read, operations = Operation("read", Var("", 1), gives=old), self.timing.operations(frame)
        last = [each for each in operations if each.kind != "add" and set(each.needs).issubset(new)]
        stages: list[ProductStage] = []
        layer = old
        for operation, retired in ordered(self.graph, [read, *(o for o in operations if o not in last)], new, read):
            whole = unique(layer, operation.gives)
            self.afford((), math.prod(shape_of(self.graph, whole)) + sum(stage.arcs for stage in stages))
            operands = self.operands(operation)
            for number, (operand, axes) in enumerate(operands, 1):
                summed = set(retired).intersection(axes, layer) if number == len(operands) else set()
                stages.append(self.stage(layer, operand, axes, summed))
                layer = stages[-1].after
            if left := tuple(var for var in retired if var in layer):
                stages.append(self.stage(layer, None, left, set(left)))
                layer = stages[-1].after
        self.afford((), sum(stage.arcs for stage in stages))
        return ProductStep(old, stages, new, [factor for each in last for factor in self.factors_of(each)])

    def stage(self, before: Axes, operand: FullTable | Factor | None, axes: Axes, summed: set[Var]) -> ProductStage:
        """The stage that multiplies a layer by an operand with these axes, and sums over the variables `summed`."""
        whole = unique(before, axes)
        after = tuple(var for var in whole if var not in summed)
        self.afford(after, 0)
        sources, targets, arcs = (math.prod(shape_of(self.graph, each)) for each in (before, after, whole))
        return ProductStage(before, operand, axes, after, sources, targets, arcs)

    def operands(self, operation: Operation) -> list[tuple[FullTable | Factor | None, Axes]]:
        """What an operation multiplies the layer by, with the axes of each."""
        if operation.kind == "read":
            return []
        if operation.kind == "add":
            if not operation.rules:  # a given node
                return [(None, operation.gives)]
            if all(rule.equals or self.timing.is_fixed_table(rule) for rule in operation.rules):
                return [self.table(operation)]
            if any(rule.equals for rule in operation.rules):
                raise NoProduct("a node with both expressions and probabilities that change")
        return [(factor, factor.keys) for factor in self.factors_of(operation)]

    def table(self, operation: Operation) -> tuple[FullTable, Axes]:
        """The full table of the node that an operation adds, and its axes."""
        rules, name = operation.rules, operation.var.name
        is_plain = len(rules) == 1 and not rules[0].expressions
        parents = rules[0].parents if is_plain else unique(*(rule.reads for rule in rules))
        shape = shape_of(self.graph, (*parents, Var(name)))
        if rules not in self.tables:
            if is_plain:
                self.tables[rules] = FullTable(shape, rules[0].parameter)
                support = self.supports[rules[0].parameter or ""]
                if support is not None and rules is self.graph.nodes[name].rules:
                    self.density = min(self.density, np.count_nonzero(support) / support.size)
            else:
                self.tables[rules], self.density = FullTable(shape, None, self.cases(name, rules, parents)), 0.0
        return self.tables[rules], (*(var.earlier(operation.var.lag) for var in parents), operation.var)

    def cases(self, name: str, rules: Sequence[Rule], parents: Axes) -> list[Case]:
        """A full product also holds combinations that are never reached, in which an expression may have no value."""
        self.afford(parents, 0)
        grid = Grid(shape_of(self.graph, parents))
        try:
            cases = Assignment(self.graph, dict(zip(parents, grid.columns, strict=True))).cases(name, rules, len(grid))
            for case in cases:
                if case.rule.equals:
                    case.states()
        except ModelError:
            raise NoProduct("an expression that needs its parents to be reachable") from None
        return cases

    def factors_of(self, operation: Operation) -> list[Factor]:
        """The factors that an operation attaches: one for each rule of a score, and else a single one."""
        name = operation.var.name
        if operation.kind == "evidence" or operation.kind == "marginal":
            return [self.factor(operation.kind, name, None, False)]
        if any(rule.expressions for rule in operation.rules):
            self.cases_are_defined(operation)
        return [self.factor("score", name, rule, len(operation.rules) > 1) for rule in operation.rules]

    def cases_are_defined(self, operation: Operation) -> None:
        """Raise `NoProduct` unless an observation's expressions have a value for all that they can read."""
        reads = unique(*(expression.reads for rule in operation.rules for expression in rule.expressions))
        self.cases(operation.var.name, operation.rules, reads)

    def factor(self, kind: FactorKind, name: str, rule: Rule | None, guarded: bool) -> Factor:
        """The one factor of this kind for a node and its rule."""
        if (kind, name, rule) not in self.factors:
            keys, known = factor_reads(self.timing, kind, name, rule, guarded)
            self.afford(keys, 0)
            slots = Grid(shape_of(self.graph, keys))
            self.factors[kind, name, rule] = Factor(kind, slots, name, rule, keys, known=known, guarded=guarded)
        return self.factors[kind, name, rule]

    def afford(self, layer: Axes, arcs: int) -> None:
        """Refuse a layer with too many states, or more arcs than the budget allows."""
        if (states := math.prod(shape_of(self.graph, layer))) > MOST_STATES:
            raise TooLarge(f"at least {min(states, 10**15):,} states")
        if arcs > self.timing.request.budget:
            raise TooLarge(f"at least {arcs:,} arcs")
