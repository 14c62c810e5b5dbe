"""The passes through time for a plan of full products.

Only frontiers are kept, as logarithms. The posteriors of all that lies inside a step come afterwards, for many frames
at once, so that counting a table's entries is one matrix product too.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.compiler.products import FullTable, ProductPlan, ProductStep
from dbnav.engine.interface import Belief, Parameters, add_statistics
from dbnav.engine.options import Options
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.counting import Tally
from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.paths import completed
from dbnav.engine.planned.product_steps import StepAt, Tables, choose, levelled
from dbnav.engine.planned.runs import TracingRun
from dbnav.engine.planned.scores import Window
from dbnav.engine.planned.tensors import FRAME, Tensor
from dbnav.language.expressions import Var
from dbnav.support.parallel import stop_if_asked

BLOCK_STATES = 1 << 21
"""Posteriors are worked out for as many frames at a time as have this many states in their layers."""


class Carry(NamedTuple):
    """What the forward pass knows before a window."""

    alphas: np.ndarray
    """The frontier's logarithms, less the largest."""
    log_scale: float
    """What has been taken from them."""


START = Carry(np.zeros(1), 0.0)


class Trellis:
    """The forward pass through one window. Its arrays have a row for each of the window's frames."""

    def __init__(self, run: "ProductRun", window: Window, start: int, carry: Carry, maximise: bool = False) -> None:
        """`start` is the number that the window's first frame has in its sequence."""
        self.plan, self.tables, self.window, self.start, self.carry = run.plan, run.tables, window, start, carry
        self.scores = window.all_scores(run.sets)
        self.lengths = np.diff(window.bounds)
        self.alphas = np.full((window.size, self.plan.states), -np.inf)
        """Each frame's frontier, less its largest logarithm. The first frames may have fewer states."""
        self.log_scales = np.empty(window.size)
        alphas, log_scales = np.tile(carry.alphas, (len(self.lengths), 1)), np.full(len(self.lengths), carry.log_scale)
        for t, rows in self.times():
            step = self.step_at(t, rows)
            alphas, top = levelled(self.with_factors(step.forward(alphas[: len(rows)], maximise), step.step, rows))
            log_scales = log_scales[: len(rows)] + step.log_scale + top
            self.alphas[rows, : alphas.shape[1]], self.log_scales[rows] = alphas, log_scales
        self.after = Carry(alphas[0], float(log_scales[0]))

    def times(self, backwards: bool = False) -> Iterator[tuple[int, np.ndarray]]:
        """Each frame number, with the rows of the sequences that have such a frame. Those are the first few."""
        offsets = range(self.lengths[0])
        running = np.searchsorted(-self.lengths, -np.arange(self.lengths[0]))
        for offset in reversed(offsets) if backwards else offsets:
            stop_if_asked()
            yield self.start + offset, self.window.bounds[: running[offset]] + offset

    def step_at(self, t: int, rows: np.ndarray) -> StepAt:
        step = self.plan.step(t)
        inner = [stage.operand for stage in step.stages if stage.operand in self.scores]
        return StepAt(self.plan, step, self.tables, {each: self.scores[each][rows] for each in inner}, len(rows))

    def with_factors(self, logs: np.ndarray, step: ProductStep, rows: np.ndarray) -> np.ndarray:
        """A frontier's logarithms plus those of its factors, which are first summed while they are small."""
        total: Any = None
        for factor in reversed(step.last):
            if factor in self.scores:
                own = Tensor(
                    self.scores[factor][rows].reshape(-1, *self.plan.shape(factor.keys)), (FRAME, *factor.keys)
                )
                spread = own.ordered((FRAME, *step.new))
                total = spread if total is None else total + spread
        if total is None:
            return logs
        return (logs.reshape(-1, *self.plan.shape(step.new)) + total).reshape(len(rows), -1)

    def before(self, step: ProductStep, rows: np.ndarray) -> np.ndarray:
        """The frontier that these frames start from."""
        if not step.old:
            return np.zeros((len(rows), 1))
        alphas = self.alphas[rows - 1, : math.prod(self.plan.shape(step.old))]
        if rows[0] == 0:
            alphas[0] = self.carry.alphas
        return alphas

    def log_likelihoods(self) -> np.ndarray:
        """For each sequence, the probability of its frames up to the window's end."""
        last = self.window.bounds[1:] - 1
        return self.log_scales[last] + np.log(np.maximum(np.exp(self.alphas[last]).sum(axis=1), 1))

    def betas(self, after: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The backward pass from the betas `after` the window, or from the end: each frame's, and those before it."""
        betas = np.zeros_like(self.alphas)
        if after is not None:
            betas[-1, : len(after)] = after
        for t, rows in self.times(backwards=True):
            if t == 0:
                return betas, np.zeros(1)
            step = self.step_at(t, rows)
            earlier = step.backward(self.onward(betas, step.step, rows))
            if t > self.start:
                betas[rows - 1, : earlier.shape[1]] = earlier
        return betas, earlier[0]

    def onward(self, betas: np.ndarray | None, step: ProductStep, rows: np.ndarray) -> np.ndarray:
        """The frontier's betas times its factors. A filter has no betas."""
        size = math.prod(self.plan.shape(step.new))
        logs = np.zeros((len(rows), size)) if betas is None else betas[rows, :size]
        return levelled(self.with_factors(logs, step, rows))[0]

    def posteriors(
        self, betas: np.ndarray | None, wanted: Collection[Any], weights: np.ndarray, counts: dict[Any, np.ndarray]
    ) -> Posteriors:
        """The posteriors of the factors among `wanted`. Those of its tables are weighted and added to `counts`."""
        found = {each: np.zeros((self.window.size, each.size)) for each in wanted if isinstance(each, Factor)}
        frame_weights = weights.repeat(self.lengths)
        for t, rows in self._blocks():
            step = self.plan.step(t)
            if last := [factor for factor in step.last if factor in found]:
                self._read_frontier(betas, step, rows, {factor: found[factor] for factor in last})
            if any(stage.operand in wanted for stage in step.stages):
                ends = self.before(step, rows), self.onward(betas, step, rows)
                shares = self.step_at(t, rows).shares(*ends, wanted, frame_weights[rows])
                for factor, own in shares.slots.items():
                    found[factor][rows] = own
                for table, own in shares.entries.items():
                    add_statistics(counts, table, own)
        return found

    def _read_frontier(self, betas: np.ndarray | None, step: ProductStep, rows: np.ndarray, out: Posteriors) -> None:
        """Fill in the posteriors of factors that lie on the frontier."""
        shape = self.plan.shape(step.new)
        logs = self.alphas[rows, : math.prod(shape)]
        joint = np.exp(logs if betas is None else levelled(logs + betas[rows, : logs.shape[1]])[0])
        joint /= joint.sum(axis=1, keepdims=True)
        numbers = {var: number for number, var in enumerate((FRAME, *step.new))}
        for factor, posteriors in out.items():
            own = np.einsum(joint.reshape(-1, *shape), list(numbers.values()), [0, *(numbers[v] for v in factor.keys)])
            posteriors[rows] = own.reshape(len(rows), -1)

    def _blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """The rows in blocks that have the same step, each with the first frame number that has it."""
        times = np.arange(self.window.size) - self.window.bounds[:-1].repeat(self.lengths) + self.start
        kinds, size = np.minimum(times, len(self.plan.steps) - 1), max(1, BLOCK_STATES // self.plan.inner_states)
        for t in range(len(self.plan.steps)):
            rows = np.flatnonzero(kinds == t)
            for first in range(0, len(rows), size):
                stop_if_asked()
                yield t, rows[first : first + size]


class ProductRun(TracingRun):
    """Its batches have one set of parameters. It ignores a beam."""

    plan: ProductPlan

    def __init__(self, batch: Batch, sets: Sequence[Parameters], options: Options) -> None:
        super().__init__(batch, sets, options)
        self.tables = Tables(self.sets[0])

    def score(self) -> None:
        for trellis in self._forward():
            self.log_likelihoods[:] = trellis.log_likelihoods()

    def filter(self, factors: Sequence[Factor]) -> Posteriors:
        return _joined([self._filtered(trellis, factors) for trellis in self._forward()])

    def advance(self, belief: Belief, window: Window, factors: Sequence[Factor]) -> tuple[np.ndarray, Posteriors]:
        carry, self.first_impossible[:] = START, -1
        if belief.numbers is not None:
            alphas, top = levelled(belief.numbers[None, :, 1] * np.log(2))
            carry = Carry(alphas[0], float(top[0]))
        trellis = Trellis(self, window, belief.frames, carry)
        exponents = (trellis.after.alphas + trellis.after.log_scale) / np.log(2)
        return np.c_[np.ones(len(exponents)), exponents], self._filtered(trellis, factors)

    def smooth(self, factors: Sequence[Factor]) -> Posteriors:
        weights = np.ones(len(self.log_likelihoods))
        return _joined([trellis.posteriors(betas, factors, weights, {}) for trellis, betas in self._smoothed()][::-1])

    def count(self, tally: Tally) -> None:
        operands = (stage.operand for step in self.plan.steps for stage in step.stages)
        tables = [each for each in operands if isinstance(each, FullTable) and each.parameters & tally.names]
        counts: dict[FullTable, np.ndarray] = {}
        for trellis, betas in self._smoothed():
            posteriors = trellis.posteriors(betas, {*tables, *tally.factors}, tally.job_weights, counts)
            tally.add_posteriors(trellis.window, posteriors)
        for table, own in counts.items():
            for name, statistics in self.tables.statistics(table, own, tally.names):
                add_statistics(tally.sums[0], name, statistics)

    def trace(self, draws: np.ndarray | None) -> list[dict[str, np.ndarray]]:
        batch, path = self.batch, dict[str, np.ndarray]()
        current = np.empty(0, dtype=np.intp)  # for each sequence that has been entered, its state of the frontier
        for trellis in self._backward(maximise=draws is None):
            for t, rows in trellis.times(backwards=True):
                step, frames = trellis.step_at(t, rows), rows + trellis.start
                if len(current) < len(rows):
                    ending = np.arange(len(current), len(rows))
                    own_draws = None if draws is None else draws[batch.frames + ending, 0]
                    current = np.r_[current, choose(trellis.alphas[rows[ending]], own_draws)]
                states = self._unravelled(current, step.step.new)
                step.walk_back(trellis.before(step.step, rows), states, None if draws is None else draws[frames])
                for var, own in states.items():
                    if not var.lag and var != FRAME:
                        if var.name not in path:
                            path[var.name] = np.empty(batch.frames, dtype=np.intp)
                        path[var.name][frames] = own
                current = np.zeros(len(rows), dtype=np.intp)
                for var, size in zip(step.step.old, self.plan.shape(step.step.old), strict=True):
                    current = current * size + states[var]
        return completed(batch, path)

    def _unravelled(self, numbers: np.ndarray, axes: tuple[Var, ...]) -> dict[Var, np.ndarray]:
        return dict(zip(axes, np.unravel_index(numbers, self.plan.shape(axes)), strict=True)) if axes else {}

    def _filtered(self, trellis: Trellis, factors: Sequence[Factor]) -> Posteriors:
        """Report on a window's filtering. If it has met an impossible frame, the posteriors are never read."""
        self.log_likelihoods[:] = trellis.log_likelihoods()
        for job in np.flatnonzero((self.log_likelihoods == -np.inf) & (self.first_impossible < 0)):
            own = trellis.log_scales[trellis.window.bounds[job] : trellis.window.bounds[job + 1]]
            self.first_impossible[job] = trellis.start + (own == -np.inf).argmax()
        if self.log_likelihoods.min() == -np.inf:
            return {}
        return trellis.posteriors(None, factors, np.ones(len(self.log_likelihoods)), {})

    def _forward(self, maximise: bool = False) -> Iterator[Trellis]:
        """Each window's forward pass, first window first."""
        carry = START
        for start, stop in self.batch.windows():
            trellis = Trellis(self, Window(self.batch, start, stop), start, carry, maximise)
            yield trellis
            carry = trellis.after

    def _backward(self, maximise: bool = False) -> Iterator[Trellis]:
        """Each window's forward pass, last window first. The earlier ones are done again from their checkpoints."""
        carries = []
        for trellis in self._forward(maximise):
            carries.append(trellis.carry)
        last = trellis.window.bounds[1:] - 1
        self.log_likelihoods[:] = trellis.log_scales[last] if maximise else trellis.log_likelihoods()
        self.require_possible()
        yield trellis
        del trellis
        for (start, stop), carry in reversed(list(zip(self.batch.windows(), carries, strict=True))[:-1]):
            yield Trellis(self, Window(self.batch, start, stop), start, carry, maximise)

    def _smoothed(self) -> Iterator[tuple[Trellis, np.ndarray]]:
        """Each window with its betas, last window first."""
        after = None
        for trellis in self._backward():
            betas, after = trellis.betas(after)
            yield trellis, betas


def _joined(windows: Sequence[Posteriors]) -> Posteriors:
    if len(windows) == 1:
        return windows[0]
    return {factor: np.concatenate([each[factor] for each in windows]) for factor in windows[-1]}
