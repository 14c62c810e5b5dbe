"""One step of a plan of full products, for many frames side by side.

Frontiers come and go as (frames, states) logarithms. In between, a step is tried in plain doubles, with each frontier
and each factor divided by its largest value. Underflow then costs each result less than 1e-290, so a result of at
least 1e-200 has all its digits. If any is smaller, the step is done again in logarithms.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.compiler.products import Axes, FullTable, ProductPlan, ProductStage, ProductStep
from dbnav.cpds.arithmetic import log
from dbnav.engine.interface import Parameters, table_named
from dbnav.engine.planned.tensors import BEST, FRAME, LOGS, PLAIN, Arithmetic, Tensor, contract
from dbnav.language.expressions import Var

LEAST_PLAIN = 1e-200


class Tables:
    """The full tables of one set of parameters, each made when it is first needed."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self._tensors: dict[tuple[FullTable, Axes, bool], Tensor] = {}

    def tensor(self, table: FullTable, axes: Axes, arithmetic: Arithmetic) -> Tensor:
        """A table with named axes, as probabilities or as their logarithms."""
        key = table, axes, arithmetic.in_logs
        if key not in self._tensors:
            self._tensors[key] = Tensor(self._entries(table, arithmetic).reshape(table.shape), axes)
        return self._tensors[key]

    def statistics(self, table: FullTable, counts: np.ndarray, names: Collection[str]) -> list[tuple[str, Any]]:
        """What the distributions `names` learn from the expected counts of a table's entries."""
        counts, found = counts.reshape(-1, table.shape[-1]), []
        if table.parameter is not None:
            return [(table.parameter, table_named(self.parameters, table.parameter).count_all(counts))]
        for case in table.cases:
            if (name := case.rule.parameter) is not None and name in names:
                rows, states = np.broadcast_arrays(case.rows()[:, None], np.arange(table.shape[-1]))
                own = table_named(self.parameters, name).count(
                    rows.ravel(), states.ravel(), counts[case.positions].ravel()
                )
                found.append((name, own))
        return found

    def _entries(self, table: FullTable, arithmetic: Arithmetic) -> np.ndarray:
        """(rows, states) numbers of a table."""
        if table.parameter is not None:
            distribution = table_named(self.parameters, table.parameter)
            return distribution.log_table if arithmetic.in_logs else distribution.all_entries()
        logs = np.full(table.shape, -np.inf).reshape(-1, table.shape[-1])
        for case in table.cases:
            if case.rule.parameter is None:
                logs[case.positions, case.states()] = 0
            else:
                distribution = table_named(self.parameters, case.rule.parameter)
                logs[case.positions] = distribution.log_entries(case.rows()[:, None], np.arange(table.shape[-1]))
        return arithmetic.of_logs(logs)


class Shares(NamedTuple):
    """The posteriors of a step's operands."""

    slots: dict[Factor, np.ndarray]
    """(frames, slots)"""
    entries: dict[FullTable, np.ndarray]
    """Summed over the frames, each multiplied by its weight."""


class StepAt:
    """A step with the numbers of some frames. `scores` has the (frames, slots) logarithms of its inner factors."""

    def __init__(
        self, plan: ProductPlan, step: ProductStep, tables: Tables, scores: Mapping[Factor, np.ndarray], frames: int
    ) -> None:
        self.plan, self.step, self.tables, self.frames = plan, step, tables, frames
        self.scores: dict[Factor, np.ndarray] = {}
        self.log_scale = np.zeros(frames)
        """The logarithm of what the factors have been divided by."""
        for factor, logs in scores.items():
            self.scores[factor], top = levelled(logs)
            self.log_scale += top

    def forward(self, alphas: np.ndarray, maximise: bool = False) -> np.ndarray:
        """The new frontier before its factors, from an old one whose largest logarithm is 0."""
        for arithmetic in (BEST,) if maximise else (PLAIN, LOGS):
            layer = self._tensor(arithmetic.of_logs(alphas), self.step.old)
            for stage in self.step.stages:
                layer = contract(layer, self._operand(stage, arithmetic), (FRAME, *stage.after), arithmetic)
            if arithmetic.in_logs or layer.array.min() >= LEAST_PLAIN:
                break
        return arithmetic.to_logs(self._flat(layer, self.step.new))

    def backward(self, betas: np.ndarray) -> np.ndarray:
        """The old frontier's betas, from the new one's times its factors, with a largest logarithm of 0."""
        for arithmetic in PLAIN, LOGS:
            layer = self._tensor(arithmetic.of_logs(betas), self.step.new)
            for stage in reversed(self.step.stages):
                layer = contract(layer, self._operand(stage, arithmetic), (FRAME, *stage.before), arithmetic)
            if arithmetic.in_logs or layer.array.min() >= LEAST_PLAIN:
                break
        return arithmetic.to_logs(self._flat(layer, self.step.old))

    def shares(self, alphas: np.ndarray, betas: np.ndarray, wanted: Collection[Any], weights: np.ndarray) -> Shares:
        """The posteriors of the operands `wanted`, between frontiers as `forward` and `backward` take them."""
        for arithmetic in PLAIN, LOGS:
            layers = self._layers(alphas, arithmetic, len(self.step.stages))
            beta = self._tensor(arithmetic.of_logs(betas), self.step.new)
            totals = contract(layers.pop(), beta, (FRAME,), arithmetic).array
            if arithmetic.in_logs or totals.min() >= LEAST_PLAIN:
                break
        inverse = arithmetic.of_logs(-arithmetic.to_logs(totals))
        beta = contract(beta, Tensor(inverse, (FRAME,)), beta.axes, arithmetic)
        weighting, found = Tensor(arithmetic.of_logs(log(weights)), (FRAME,)), Shares({}, {})
        first = min(k for k, stage in enumerate(self.step.stages) if stage.operand in wanted)
        for k in reversed(range(first, len(layers))):
            stage, alpha = self.step.stages[k], layers.pop()
            operand = self._operand(stage, arithmetic)
            if isinstance(stage.operand, Factor) and stage.operand in wanted:
                own = self._across(alpha, operand, beta, (FRAME, *stage.axes), arithmetic)
                found.slots[stage.operand] = own.reshape(self.frames, -1)
            elif isinstance(stage.operand, FullTable) and stage.operand in wanted:
                weighted = contract(alpha, weighting, alpha.axes, arithmetic)
                found.entries[stage.operand] = self._across(weighted, operand, beta, stage.axes, arithmetic)
            if k > first:
                beta = contract(beta, operand, (FRAME, *stage.before), arithmetic)
        return found

    def walk_back(self, alphas: np.ndarray, states: dict[Var, np.ndarray], draws: np.ndarray | None) -> None:
        """Add to each frame's `states` of the new frontier those of all other variables of the step.

        They are the best ones or, given (frames, stages) uniform `draws`, come from the posterior.
        """
        arithmetic, stages = BEST if draws is None else LOGS, self.step.stages
        layers = self._layers(alphas, arithmetic, len(stages) - 1)
        states[FRAME] = np.arange(self.frames)
        for k in reversed(range(len(stages))):
            if summed := tuple(var for var in stages[k].before if var not in stages[k].after):
                logs = layers[k].at(states, summed) + self._operand(stages[k], arithmetic).at(states, summed)
                chosen = choose(logs, None if draws is None else draws[:, k])
                states.update(zip(summed, np.unravel_index(chosen, self.plan.shape(summed)), strict=True))

    def _across(self, alpha: Tensor, operand: Tensor, beta: Tensor, axes: Axes, arithmetic: Arithmetic) -> np.ndarray:
        """alpha * operand * beta, summed over all but these axes."""
        product = contract(alpha, beta, axes, arithmetic).ordered(axes)
        return arithmetic.to_plain(arithmetic.times(product, operand.ordered(axes), out=product))

    def _layers(self, alphas: np.ndarray, arithmetic: Arithmetic, stages: int) -> list[Tensor]:
        """The old frontier, and the layers after so many stages."""
        layers = [self._tensor(arithmetic.of_logs(alphas), self.step.old)]
        for stage in self.step.stages[:stages]:
            left = Tensor(layers[-1].array, layers[-1].axes)  # so that no rearranged copy stays with the layer
            layers.append(contract(left, self._operand(stage, arithmetic), (FRAME, *stage.after), arithmetic))
        return layers

    def _operand(self, stage: ProductStage, arithmetic: Arithmetic) -> Tensor:
        """What a stage multiplies its layer by. A factor without scores, such as a marginal's, is all ones."""
        if isinstance(stage.operand, FullTable):
            return self.tables.tensor(stage.operand, stage.axes, arithmetic)
        if stage.operand in self.scores:
            return self._tensor(arithmetic.of_logs(self.scores[stage.operand]), stage.axes)
        return Tensor(arithmetic.of_logs(np.zeros(self.plan.shape(stage.axes))), stage.axes)

    def _tensor(self, flat: np.ndarray, axes: Axes) -> Tensor:
        return Tensor(flat.reshape(self.frames, *self.plan.shape(axes)), (FRAME, *axes))

    def _flat(self, layer: Tensor, axes: Axes) -> np.ndarray:
        return layer.ordered((FRAME, *axes)).reshape(self.frames, -1)


def levelled(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row less its largest entry, and those entries. A row of zero probabilities stays as it is."""
    top = logs.max(axis=1)
    return logs - np.maximum(top, -1e308)[:, None], top


def choose(logs: np.ndarray, draws: np.ndarray | None) -> np.ndarray:
    """In each row, the largest entry or, given a uniform draw for the row, one in proportion to its probability."""
    if draws is None:
        return logs.argmax(axis=1)
    cumulative = np.exp(levelled(logs)[0]).cumsum(axis=1)
    return (cumulative > draws[:, None] * cumulative[:, -1:]).argmax(axis=1)
