"""What the distributions say about a window of frames, and what they learn from its posteriors."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.cpds import Data, Distribution
from dbnav.cpds.distribution import Pieces
from dbnav.engine.batches import Batch
from dbnav.engine.binding import Parameters
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Rule

MAX_WEIGHT = 1_000_000


class Window:
    """All the frames of a batch, or the frames start:stop of its only sequence."""

    def __init__(self, batch: Batch, start: int, stop: int) -> None:
        self.batch, self.graph = batch, batch.plan.graph
        self.sequences, self.bounds, self.size = batch.sequences, batch.bounds, batch.edges[-1]
        self.frames = None
        if start or stop < batch.edges[1]:
            self.frames, self.bounds, self.size = slice(start, stop), np.array([0, stop - start]), stop - start

    def data(self, name: str, rule: Rule | None = None, dim: int = 1) -> Pieces:
        if not (self.frames or (rule and rule.covariates)):
            with suppress(KeyError):  # unless some sequence lacks the node
                return Pieces([sequence.values[name] for sequence in self.sequences], [], self.bounds)
        parts = [sequence.data(name, rule, dim, self.frames) for sequence in self.sequences]
        return Pieces([part.values for part in parts], [part.covariates for part in parts], self.bounds)

    def scores(self, factor: Factor, sets: Sequence[Parameters]) -> np.ndarray:
        """(sets * frames, slots) log factors."""
        scores = np.empty((len(sets), self.size, len(factor)))
        if factor.kind == "evidence":
            seen, states = self.data(factor.node).joined().values, self.batch.binding.states(factor)
            scores[:] = np.where(np.isnan(seen) | (seen == states[self.binding_rows()]), 0, -np.inf)
            return scores.reshape(-1, len(factor))
        distributions = [parameters[parameter_of(factor)] for parameters in sets]
        for data, rows, slots in self.parts(factor, distributions[0]):
            for distribution, out in zip(distributions, scores, strict=True):
                part = out if slots is None else np.empty((self.size, len(slots)))
                distribution.score_sequences(data, rows, part)
                if slots is not None:
                    out[:, slots] = part
        if (weights := self.weights(factor)) is not None:
            with np.errstate(over="ignore"):  # to -inf, which is as good
                np.multiply(scores, weights, out=scores, where=weights > 0)
            np.copyto(scores, 0.0, where=weights == 0)
        return scores.reshape(-1, len(factor))

    def statistics(self, factor: Factor, distribution: Distribution, posteriors: np.ndarray) -> Iterator[Any]:
        if (weights := self.weights(factor)) is not None:
            posteriors = posteriors * weights
        for data, rows, slots in self.parts(factor, distribution):
            yield distribution.sequence_statistics(data, rows, posteriors if slots is None else posteriors[:, slots])

    def parts(
        self, factor: Factor, distribution: Distribution
    ) -> Iterator[tuple[Pieces, np.ndarray, np.ndarray | None]]:
        """Data, each sequence's rows, and the slots that they fill (None for all)."""
        binding = self.batch.binding
        data, rows = (
            self.data(factor.node, factor.rule, distribution.dim or 1),
            binding.rows(factor).take(self.batch.which, axis=0),
        )
        if Var(factor.node) not in factor.keys:
            yield data, rows, None
            return
        states = binding.states(factor)[0]  # The node is enumerated: each state is scored as if it had been observed.
        covariates = data.joined().covariates
        absent = np.isnan(covariates).any(axis=1, keepdims=True)
        for state in np.unique(states):
            slots = np.flatnonzero(states == state)
            yield Pieces.of(Data(np.where(absent, np.nan, state), covariates), self.bounds), rows[:, slots], slots

    def binding_rows(self) -> Any:
        """The binding's row for each frame."""
        return np.repeat(self.batch.which, np.diff(self.bounds)) if self.batch.binding.count > 1 else np.zeros(1, int)

    def weights(self, factor: Factor) -> np.ndarray | None:
        """The node's stream weights, to be broadcast to (frames, slots); None if it has none."""
        weight = self.graph.nodes[factor.node].weight
        if weight is None or (weight.term.operation == "constant" and weight.term.data == 1):
            return None
        columns = dict(zip(factor.keys, factor.slots.columns, strict=True))
        for var in (var for var in weight.reads if self.graph.nodes[var.name].states is None):
            columns[var] = self.data(var.name).joined().values
        assignment = Assignment(self.graph, columns, self.batch.binding.inputs, self.binding_rows()[:, None])
        weights = assignment.evaluate(weight)
        if (wrong := ~((weights >= 0) & (weights <= MAX_WEIGHT))).any():
            raise assignment.error(
                factor.node, weight, wrong, f"but a weight must be at least 0, and at most {MAX_WEIGHT:,}"
            )
        return weights


def parameter_of(factor: Factor) -> str:
    assert factor.rule is not None and factor.rule.parameter is not None
    return factor.rule.parameter
