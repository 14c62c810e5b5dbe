"""One batch through the kernels."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbnav import simd
from dbnav.compiler.plan import Factor
from dbnav.engine.batches import Batch
from dbnav.engine.binding import Parameters
from dbnav.engine.evidence import SequenceError
from dbnav.engine.options import Options
from dbnav.engine.program import board, program
from dbnav.engine.scores import Window

SHARPNESS = 1e6
"""Raised to this power, a sum of probabilities is its largest term to within a millionth of a nat per term."""
MOST_RESOLVED = 4e15
"""Past a log-likelihood of this size the exponents are no longer exact, and so states cannot be told apart."""
TOO_UNLIKELY = (
    f"its log-likelihood passes {MOST_RESOLVED:g} in size, where states cannot be told apart. Are its values in "
    "the model's units? A missing value must be NaN, not a huge number"
)


class ImpossibleEvidence(SequenceError):
    """The model gives a sequence probability zero, or as good as zero."""


class BeamTooNarrow(Exception):
    """Pruning left a sequence without a path. The batch is then run again without the beam."""


class Run:
    """The jobs are the batch's sequences, each under every parameter set in turn."""

    def __init__(
        self,
        batch: Batch,
        sets: Sequence[Parameters],
        options: Options,
        marked: Collection[Factor] = (),
        *,
        online: bool = False,
        counting: bool = False,
        maximise: bool = False,
        endless: bool = False,
    ) -> None:
        """`marked` are the factors whose posteriors are wanted. An `endless` job is fed one window after another."""
        self.batch, self.options, self.board = batch, options, board(batch.plan)
        self.all_sets, self.sets = sets, sets[batch.sets.start : batch.sets.stop]
        lengths, firsts, bindings = batch.lengths, batch.bounds[:-1], batch.which
        if len(self.sets) > 1:
            numbers = np.arange(len(self.sets))
            lengths = lengths.repeat(len(numbers))
            firsts = (firsts[:, None] + numbers * batch.bounds[-1]).ravel()
            bindings = (bindings[:, None] + numbers * batch.binding.count).ravel()
        log_entries = batch.binding.log_entries(self.sets)
        self.counts = np.zeros_like(log_entries) if counting else None
        self.log_likelihoods, self.deaths = np.zeros(len(lengths)), np.array([-1] * len(lengths), dtype=np.intp)
        self.changes = np.zeros((len(lengths), 0 if batch.plan.exact else options.sweeps))
        kernels = simd.kernel("kernels", len(lengths))
        self.program = program(batch.plan, kernels, marked, online, batch.inner, log_entries)
        jobs = np.array([2**52]) if endless else lengths, firsts, bindings
        arguments = self.program, *jobs, log_entries, self.counts, self.log_likelihoods, self.deaths
        self.most = MOST_RESOLVED * (SHARPNESS if maximise and not batch.plan.exact else 1)
        if batch.plan.exact:
            self.kernel = kernels.Exact(*arguments)
            self.kernel.configure(maximise, options.beam or 0.0)
        else:
            self.kernel = kernels.Factored(*arguments)
            self.kernel.configure(SHARPNESS if maximise else 1.0, options.damping, self.changes)
        # Only the last window needs no checkpoint and so is not done twice; the first is therefore the short one.
        self.windows = [(max(0, stop - batch.window), stop) for stop in range(batch.edges[1], 0, -batch.window)][::-1]

    def outputs(self, arrays: dict[Factor, np.ndarray], origin: int = 0) -> list[tuple[Any, ...]]:
        return [(array, self.board[factor], factor.lag, origin) for factor, array in arrays.items()]

    def call(self, task: str, window: Window, start: int, outputs: list[tuple[Any, ...]], carry: Any) -> None:
        by_kind = self.batch.plan.by_kind
        scores = {factor: window.scores(factor, self.sets) for factor in (*by_kind["score"], *by_kind["evidence"])}
        stop = start + int(window.bounds[1])
        self.kernel.run(task, start, stop, self.outputs(scores, start), outputs, carry)

    def forward(self, task: str, taps: dict[Factor, np.ndarray]) -> None:
        """Score or filter."""
        carry = self.kernel.new_carry() if len(self.windows) > 1 else None
        for start, stop in self.windows:
            self.call(task, Window(self.batch, start, stop), start, self.outputs(taps), carry)
        if self.options.beam and self.log_likelihoods.min() == -np.inf:
            raise BeamTooNarrow

    def backward(
        self, task: str, taps: dict[Factor, np.ndarray], scored: Collection[Factor] = ()
    ) -> Iterator[tuple[Window, dict[Factor, np.ndarray]]]:
        """Smooth or trace, yielding each window with the posteriors of `scored`.

        A long sequence is first scored, keeping only the frontier between windows. Each window is then done again from
        its checkpoint, last one first.
        """
        checkpoints = [self.kernel.new_carry() if len(self.windows) > 1 else None]
        for start, stop in self.windows[:-1]:
            checkpoints.append(np.array(checkpoints[-1]))
            self.call("score", Window(self.batch, start, stop), start, [], checkpoints[-1])
        for start, stop in reversed(self.windows):
            window = Window(self.batch, start, stop)
            posteriors = {factor: np.empty((window.size, len(factor))) for factor in scored}
            self.call(task, window, start, self.outputs(taps) + self.outputs(posteriors, start), checkpoints.pop())
            self.require_possible()
            yield window, posteriors

    def require_possible(self) -> None:
        """Filter the first impossible sequence, to say at which frame it becomes so."""
        if all(abs(total) < self.most for total in self.log_likelihoods.tolist()):
            return
        if self.options.beam:
            raise BeamTooNarrow
        batch = self.batch
        job = min(np.flatnonzero(~(np.abs(self.log_likelihoods) < self.most)), key=batch.members.__getitem__)
        if self.log_likelihoods[job] > -np.inf:
            raise ImpossibleEvidence(batch.members[job], TOO_UNLIKELY)
        alone = Batch(batch.plan, [batch.members[job]], [batch.sequences[job]], batch.sets, batch.window)
        run = Run(alone, self.all_sets, replace(self.options, beam=None), online=True)
        run.forward("filter", {})
        raise impossible(alone.members[0], run.deaths[0], alone.lengths[0])


def impossible(sequence: int, frame: int, length: int) -> ImpossibleEvidence:
    if frame < 0:
        cause = f"the model cannot end at its last frame, frame {length - 1}; it may be too short for `until` to hold"
        return ImpossibleEvidence(sequence, cause, int(length) - 1)
    cause = f"frame {frame} is impossible under the model, given the frames before it"
    return ImpossibleEvidence(sequence, cause, int(frame))
