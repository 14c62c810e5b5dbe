"""An enumeration that keeps its rows as arcs. Wherever rows merge, one stage ends and the next begins."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from dbnav.compiler.enumeration import Context, Enumeration, Outcome, representatives
from dbnav.compiler.plan import Factor, FactorKind, Stage, Step
from dbnav.compiler.rowset import RowSet
from dbnav.compiler.timing import Operation, Timing
from dbnav.language.expressions import Var
from dbnav.language.graph import Rule, unique


def factor_reads(
    timing: Timing, kind: FactorKind, name: str, rule: Rule | None, guarded: bool
) -> tuple[tuple[Var, ...], tuple[Var, ...]]:
    """The variables on which a factor's value depends: its keys, and the known ones."""
    node = timing.nodes[name]
    reads: list[Var] = []
    if rule:
        reads += rule.equals.reads if rule.equals else rule.parents
    if guarded:
        rivals = node.initial if rule in node.initial else node.rules
        reads += unique(*(each.when.reads for each in rivals if each.when))
    if kind == "score" and node.weight:
        reads += node.weight.reads
    if name not in timing.scored:
        reads.append(Var(name))
    return timing.roots(reads), timing.known_among(reads)


class Registry:
    """The factors and weights that all stages of a plan share."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self.factors: dict[tuple[FactorKind, str, Rule | None], Factor] = {}
        self.products: list[tuple[list[Factor], RowSet]] = []
        """For each stage: the tables that its arcs multiply, and the distinct combinations of their slots."""
        self.weight_count = 0

    def factor(self, kind: FactorKind, var: Var, rule: Rule | None) -> Factor:
        """The one factor of this kind for a node and its rule."""
        key = kind, var.name, rule
        if key not in self.factors:
            guarded = kind == "score" and self.timing.conditions_read_known(var.name)
            keys, known = factor_reads(self.timing, kind, var.name, rule, guarded)
            slots = RowSet(len(keys))
            self.factors[key] = Factor(kind, slots, var.name, rule, keys, var.lag, known, guarded)
            if kind == "marginal" and keys == (Var(var.name),):  # so that slot k is state k
                size = len(self.timing.graph.states(var.name))
                slots.add([np.arange(size)], size)
        return self.factors[key]

    def joined_factors(self, frames: Iterable[list[Step]]) -> list[Factor]:
        """All the factors, after making companions of the scores that have the same slots in every stage.

        An engine then adds up the logarithms of many observations of the same parents, and multiplies states only once.
        """
        stages = [stage for steps in frames for step in steps for stage in step.stages]
        places: dict[Factor, list[tuple[Stage, bytes]]] = {}
        for stage in stages:
            for factor, slots in stage.factors.items():
                if factor.kind == "score" and factor.node not in self.timing.request.marginals:
                    places.setdefault(factor, []).append((stage, slots.tobytes()))
        alike: dict[Hashable, list[Factor]] = {}
        for factor, own in places.items():
            alike.setdefault((factor.size, *own), []).append(factor)
        joined: set[Factor] = set()
        for first, *others in alike.values():
            first.companions = tuple(others)
            joined.update(others)
        for factor in joined:
            for stage, _ in places[factor]:
                del stage.factors[factor]
        return [factor for factor in self.factors.values() if factor not in joined]

    def number_weights(self, entries: Mapping[Factor, np.ndarray], count: int) -> np.ndarray:
        """The weight of each of a stage's arcs. Arcs that multiply the same entries get the same one."""
        distinct = RowSet(len(entries))
        numbers = distinct.add(entries.values(), count) + self.weight_count
        self.products.append((list(entries), distinct))
        self.weight_count += len(distinct)
        return numbers

    def weight_table(self) -> np.ndarray:
        """The array that `Plan.weights` describes."""
        tables = [factor for factor in self.factors.values() if factor.kind == "weight"]
        *starts, one = np.cumsum([0, *(factor.size for factor in tables)])
        first_entry = dict(zip(tables, starts, strict=True))
        width = max([1, *(len(factors) for factors, _ in self.products)])
        table, row = np.full((self.weight_count, width), one, dtype=np.intc), 0
        for factors, distinct in self.products:
            for position, (factor, slots) in enumerate(zip(factors, distinct.columns, strict=True)):
                table[row : row + len(distinct), position] = np.where(slots < 0, one, slots + first_entry[factor])
            row += len(distinct)
        return table


class Recorder(Enumeration):
    """Each row of the table is an arc from a state of the last layer. Subclasses say what reading and writing mean."""

    def __init__(self, context: Context, ending: bool, written: Mapping[Operation, RowSet], registry: Registry) -> None:
        super().__init__(context, ending, written)
        self.registry = registry
        self.stages: list[Stage] = []
        self.sources = 1
        """The size of the last layer."""
        self.source = np.zeros(1, dtype=np.intc)
        """The state of that layer from which each row comes."""
        self.entries: dict[Factor, np.ndarray] = {}
        """Each row's slot in the tables that it has met since that layer."""
        self.pending: dict[Factor, np.ndarray] = {}
        """Each row's slot in the factors that multiply states, and so wait for the next layer."""
        self.values: dict[Var, np.ndarray] = {}
        """For paths: the states that each row has given to variables since the last layer."""

    def take(self, rows: np.ndarray) -> None:
        super().take(rows)
        self.source = self.source[rows]
        self.entries = {factor: slots[rows] for factor, slots in self.entries.items()}
        self.pending = {factor: slots[rows] for factor, slots in self.pending.items()}
        self.values = {var: states[rows] for var, states in self.values.items()}

    def add(self, operation: Operation) -> list[Outcome]:
        """Also note the probability of each new value: a table's entry, or a score if it differs between frames."""
        outcomes, start = super().add(operation), 0
        for rule, rows, _ in outcomes:
            if rule and rule.parameter and len(rows):
                kind: FactorKind = "weight" if self.context.timing.is_fixed_table(rule) else "score"
                self.note(kind, operation.var, rule, np.arange(start, start + len(rows)))
            start += len(rows)
        timing = self.context.timing
        if timing.request.paths and operation.var not in timing.recomputed:
            self.values[operation.var] = self.columns[operation.var]
        return outcomes

    def attach(self, operation: Operation) -> None:
        if operation.kind == "evidence" or operation.kind == "marginal":
            self.note(operation.kind, operation.var, None, np.arange(self.count))
            return
        if self.context.timing.conditions_read_known(operation.var.name):
            for rule in operation.rules if self.count else ():
                self.note("score", operation.var, rule, np.arange(self.count))
            return
        for case in self.cases(operation):
            self.note("score", operation.var, case.rule, case.positions)

    def note(self, kind: FactorKind, var: Var, rule: Rule | None, rows: np.ndarray) -> None:
        """Give these rows their slots in a factor. The other rows get -1."""
        factor = self.registry.factor(kind, var, rule)
        keys = [self.columns[key.earlier(var.lag)][rows] for key in factor.keys]
        slots = np.full(self.count, -1, dtype=np.intc)
        assert isinstance(factor.slots, RowSet)
        slots[rows] = factor.slots.add(keys, len(rows))
        if kind == "weight":
            self.entries[factor] = slots
        else:
            self.pending[factor] = slots

    def merge(self, numbers: np.ndarray, size: int) -> None:
        """End a stage on a layer of `size` states, in which row r arrives at the state `numbers[r]`.

        A pending factor can have different slots in rows that arrive at one state. It then gets a layer before.
        """
        rows = representatives(numbers, size)
        divided = [f for f, slots in self.pending.items() if self.count and (slots[rows][numbers] != slots).any()]
        if divided:
            finer, finer_size = self.numbered([numbers, *self.pending.values()])
            numbers = numbers[representatives(finer, finer_size)]
            self.end_stage(finer, finer_size, divided)
        self.end_stage(numbers, size, list(self.pending))

    def sum_rows(self) -> None:
        """End on a layer of one state, which holds the sum over all rows."""
        self.merge(np.zeros(self.count, dtype=np.intc), 1)

    def end_stage(self, target: np.ndarray, size: int, factors: Iterable[Factor]) -> None:
        """Keep the rows as a stage's arcs, with `factors` on its targets, and go on with a row for each target."""
        self.afford(self.count + sum(len(stage.source) for stage in self.stages))
        slots = {factor: np.full(size, -1, dtype=np.intc) for factor in factors}
        for factor, column in slots.items():
            column[target] = self.pending.pop(factor)
        weight = self.registry.number_weights(self.entries, self.count)
        self.stages.append(Stage(self.sources, size, self.source, target, weight, slots, self.values))
        self.entries, self.values = {}, {}
        if self.count:
            self.take(representatives(target, size))
        self.sources, self.source = size, np.arange(self.count, dtype=np.intc)
