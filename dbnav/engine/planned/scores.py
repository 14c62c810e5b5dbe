"""What the distributions say about a window of frames, and what they learn from its posteriors."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.cpds import Data, Distribution
from dbnav.cpds.distribution import Pieces
from dbnav.engine.interface import Parameters
from dbnav.engine.planned.batches import Batch
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Rule

MAX_WEIGHT = 1_000_000


class _Part(NamedTuple):
    """Data to be scored under some rows of a distribution."""

    data: Pieces
    rows: np.ndarray
    """(sequences, the part's slots)"""
    slots: np.ndarray | None
    """The factor's slots that those are, or None for all."""


class Window:
    """All the frames of a batch, or the frames start:stop of its only sequence."""

    def __init__(self, batch: Batch, start: int, stop: int) -> None:
        self.batch, self.graph, self.sequences = batch, batch.plan.graph, batch.sequences
        self.frames: slice | None = None
        self.bounds, self.size = batch.bounds, batch.frames
        if start or stop < batch.edges[1]:
            self.frames, self.bounds, self.size = slice(start, stop), np.array([0, stop - start]), stop - start

    def data(self, name: str, rule: Rule | None = None, dim: int = 1) -> Pieces:
        """A node's values, and those of the rule's continuous parents."""
        if not (self.frames or (rule and rule.covariates)):
            with suppress(KeyError):  # unless some sequence lacks the node
                return Pieces([sequence.values[name] for sequence in self.sequences], [], self.bounds)
        parts = [sequence.data(name, rule, dim, self.frames) for sequence in self.sequences]
        return Pieces([part.values for part in parts], [part.covariates for part in parts], self.bounds)

    def all_scores(self, sets: Sequence[Parameters]) -> dict[Factor, np.ndarray]:
        """The `scores` of every factor that changes from frame to frame."""
        by_kind = self.batch.plan.by_kind
        return {factor: self.scores(factor, sets) for factor in (*by_kind["score"], *by_kind["evidence"])}

    def scores(self, factor: Factor, sets: Sequence[Parameters]) -> np.ndarray:
        """(sets * frames, slots): the logarithm of a factor."""
        scores = np.empty((len(sets), self.size, factor.size))
        if factor.parameter is None:
            seen, states = self.data(factor.node).joined().values, self.batch.binding.states(factor)
            scores[:] = np.where(np.isnan(seen) | (seen == states[self.binding_rows()]), 0, -np.inf)
        else:
            self._fill(scores, factor, [parameters[factor.parameter] for parameters in sets])
        if (weights := self.stream_weights(factor)) is not None:
            with np.errstate(over="ignore"):  # to -inf, which is as good
                np.multiply(scores, weights, out=scores, where=weights > 0)
            np.copyto(scores, 0.0, where=weights == 0)
        return scores.reshape(-1, factor.size)

    def statistics(self, factor: Factor, distribution: Distribution, posteriors: np.ndarray) -> Iterator[Any]:
        """Statistics that add up to what a distribution learns from the (frames, slots) posteriors of its factor."""
        if (weights := self.stream_weights(factor)) is not None:
            posteriors = posteriors * weights
        for data, rows, slots in self._parts(factor, distribution):
            yield distribution.sequence_statistics(data, rows, posteriors if slots is None else posteriors[:, slots])

    def binding_rows(self) -> np.ndarray:
        """The binding's row for each frame, or a single row if it serves all."""
        if self.batch.binding.count == 1:
            return np.zeros(1, dtype=np.intp)
        return np.repeat(self.batch.binding_rows, np.diff(self.bounds))

    def stream_weights(self, factor: Factor) -> np.ndarray | None:
        """The node's stream weights, to be broadcast to (frames, slots); None if it has none."""
        weight = self.graph.nodes[factor.node].weight
        if weight is None or (weight.term.operation == "constant" and weight.term.data == 1):
            return None
        columns = dict(zip(factor.keys, factor.slots.columns, strict=True))
        for var in weight.reads:
            if self.graph.nodes[var.name].states is None:
                columns[var] = self.data(var.name).joined().values
        assignment = Assignment(self.graph, columns, self.batch.binding.inputs, self.binding_rows()[:, None])
        weights = assignment.evaluate(weight)
        if (wrong := ~((weights >= 0) & (weights <= MAX_WEIGHT))).any():
            objection = f"but a weight must be at least 0, and at most {MAX_WEIGHT:,}"
            raise assignment.error(factor.node, weight, wrong, objection)
        return weights

    def _fill(self, scores: np.ndarray, factor: Factor, distributions: Sequence[Distribution]) -> None:
        """Write each distribution's log-likelihoods into its (frames, slots) part of `scores`."""
        for data, rows, slots in self._parts(factor, distributions[0]):
            for distribution, own in zip(distributions, scores, strict=True):
                if slots is None:
                    distribution.score_sequences(data, rows, own)
                else:
                    part = np.empty((self.size, len(slots)))
                    distribution.score_sequences(data, rows, part)
                    own[:, slots] = part

    def _parts(self, factor: Factor, distribution: Distribution) -> Iterator[_Part]:
        """An observation is one part. An enumerated node has one for each state, as if that had been observed."""
        binding = self.batch.binding
        data = self.data(factor.node, factor.rule, distribution.dim or 1)
        rows = binding.rows(factor).take(self.batch.binding_rows, axis=0)
        if Var(factor.node) not in factor.keys:
            yield _Part(data, rows, None)
            return
        states, covariates = binding.states(factor)[0], data.joined().covariates
        absent = np.isnan(covariates).any(axis=1, keepdims=True)
        for state in np.unique(states):
            slots = np.flatnonzero(states == state)
            yield _Part(
                Pieces.of(Data(np.where(absent, np.nan, state), covariates), self.bounds), rows[:, slots], slots
            )
