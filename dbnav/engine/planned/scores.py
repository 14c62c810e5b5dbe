"""What the distributions say about a window of frames, and what they learn from its posteriors."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from dbnav.compiler.plan import Factor
from dbnav.cpds import Data, Distribution
from dbnav.cpds.data import Pieces
from dbnav.engine.evidence import joined_data
from dbnav.engine.interface import Parameters
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.packing import Observation, packs
from dbnav.engine.planned.picking import Part, Picked, each_state
from dbnav.engine.weights import stream_weights
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Rule


class Window:
    """All the frames of a batch, or the frames start:stop of its only sequence."""

    def __init__(self, batch: Batch, start: int, stop: int) -> None:
        self.batch, self.graph, self.sequences = batch, batch.plan.graph, batch.sequences
        self.frames: slice | None = None
        self.start, self.bounds, self.size = start, batch.bounds, batch.frames
        if start or stop < batch.edges[1]:
            self.frames, self.bounds, self.size = slice(start, stop), np.array([0, stop - start]), stop - start
        self._known: dict[Var, np.ndarray] = {}

    def data(self, name: str, rule: Rule | None = None, dim: int = 1) -> Pieces:
        """A node's values, and those of the rule's continuous parents."""
        if rule and rule.covariates and not self.frames:
            return Pieces.of(joined_data(self.sequences, name, rule, dim), self.bounds)
        if not self.frames:
            with suppress(KeyError):  # unless some sequence lacks the node
                return Pieces([sequence.values[name] for sequence in self.sequences], [], self.bounds)
        parts = [sequence.data(name, rule, dim, self.frames) for sequence in self.sequences]
        return Pieces([part.values for part in parts], [part.covariates for part in parts], self.bounds)

    def all_scores(self, sets: Sequence[Parameters]) -> dict[Factor, np.ndarray]:
        """The `scores` of every factor that changes from frame to frame."""
        by_kind = self.batch.plan.by_kind
        return {factor: self.scores(factor, sets) for factor in (*by_kind["score"], *by_kind["evidence"])}

    def scores(self, factor: Factor, sets: Sequence[Parameters]) -> np.ndarray:
        """(sets * frames, slots): the logarithm of a factor, with those of its companions added."""
        scores = np.empty((len(sets), self.size, factor.size))
        if not (factor.companions or self._is_table(factor)):
            self._fill(scores, factor, sets)
            return scores.reshape(-1, factor.size)
        observations, others = self._by_method(factor.members)
        if others:
            self._fill(scores, others[0], sets)
        for member in others[1:]:
            more = np.empty_like(scores)
            self._fill(more, member, sets)
            scores += more
        for number, pack in enumerate(packs(observations)):
            for parameters, own in zip(sets, scores, strict=True):
                pack.score(parameters, own, not others and number == 0, self.batch.binding.packed_tables)
        return scores.reshape(-1, factor.size)

    def statistics(
        self, factor: Factor, parameters: Parameters, names: Collection[str], posteriors: np.ndarray
    ) -> Iterator[tuple[Factor, Any]]:
        """What the distributions `names` learn from a factor's (frames, slots) posteriors, in parts that add up."""
        observations, others = self._by_method([each for each in factor.members if each.parameter in names])
        for pack in packs(observations):
            yield from pack.statistics(parameters, posteriors)
        for member in others:
            assert member.parameter is not None
            for statistics in self._statistics(member, parameters[member.parameter], posteriors):
                yield member, statistics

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
        continuous = [var for var in weight.reads if self.graph.nodes[var.name].states is None]
        assignment = self._assignment(factor, {var: self.data(var.name).joined().values for var in continuous})
        return stream_weights(factor.node, assignment)

    def picked(self, factor: Factor) -> Picked:
        """The factor with its rows worked out for each frame."""
        return Picked(factor, self._assignment(factor, {}), self.times)

    @cached_property
    def times(self) -> np.ndarray:
        """Each frame's number in its sequence."""
        return np.arange(self.start, self.start + self.size) - np.repeat(self.bounds[:-1], np.diff(self.bounds))

    def _states_of(self, var: Var) -> np.ndarray:
        """(frames, 1) states of a known variable. Before frame 0, where no rule reads it, any state will do."""
        if var not in self._known:
            if self.frames:
                states = self.sequences[0].values[var.name].take(self.times - var.lag, axis=0, mode="clip")
            else:
                states = self.data(var.name).joined().values
                if var.lag:
                    states = states.take(np.arange(-var.lag, self.size - var.lag), axis=0, mode="clip")
            self._known[var] = states.astype(np.intp)
        return self._known[var]

    def _assignment(self, factor: Factor, more: dict[Var, np.ndarray]) -> Assignment:
        """What a factor reads, with a row for each frame and a column for each slot."""
        columns = dict(zip(factor.keys, factor.slots.columns, strict=True))
        columns |= {var: self._states_of(var) for var in factor.known}
        return Assignment(self.graph, columns | more, self.batch.binding.inputs, self.binding_rows()[:, None])

    def _by_method(self, factors: Sequence[Factor]) -> tuple[list[Observation], list[Factor]]:
        """The factors that can be packed, as observations, and the others."""
        observations, others, binding = [], [], self.batch.binding
        for factor in factors:
            node = self.graph.nodes[factor.node]
            is_plain = self._is_table(factor) and not (factor.is_picked or factor.enumerates or node.weight)
            if is_plain and binding.count == 1 and len(states := self.graph.states(node.name)) <= self.size:
                observations.append(Observation(factor, self._stored(node.name), len(states), binding.rows(factor)[0]))
            else:
                others.append(factor)
        return observations, others

    def _stored(self, name: str) -> np.ndarray:
        """A discrete node's (frames, 1) values, as bytes if all the sequences keep them so."""
        with suppress(KeyError):  # unless some sequence lacks the node
            if len(self.sequences) == 1:
                return self.sequences[0].stored[name][self.frames or slice(None)]
            return np.concatenate([sequence.stored[name] for sequence in self.sequences])
        return self.data(name).joined().values

    def _is_table(self, factor: Factor) -> bool:
        return factor.parameter in self.batch.planner.supports

    def _fill(self, scores: np.ndarray, factor: Factor, sets: Sequence[Parameters]) -> None:
        """Write one factor's logarithms into the (sets, frames, slots) scores."""
        name = factor.parameter
        if factor.is_picked or self._is_table(factor):
            dim = (sets[0][name].dim or 1) if name else 1
            picked, data = self.picked(factor), self.data(factor.node, factor.rule, dim).joined()
            for parameters, own in zip(sets, scores, strict=True):
                own[:] = picked.scores(parameters, data)
        elif name is None:
            seen, states = self.data(factor.node).joined().values, self.batch.binding.states(factor)
            scores[:] = np.where(np.isnan(seen) | (seen == states[self.binding_rows()]), 0, -np.inf)
        else:
            for part in self._parts(factor, sets[0][name]):
                for parameters, own in zip(sets, scores, strict=True):
                    if part.cells is None:
                        parameters[name].score_sequences(part.data, part.rows, own)
                    else:
                        some = np.empty((self.size, part.rows.shape[1]))
                        parameters[name].score_sequences(part.data, part.rows, some)
                        own[part.cells] = some
        if (weights := self.stream_weights(factor)) is not None:
            with np.errstate(over="ignore"):  # to -inf, which is as good
                np.multiply(scores, weights, out=scores, where=weights > 0)
            np.copyto(scores, 0.0, where=weights == 0)

    def _statistics(self, factor: Factor, distribution: Distribution, posteriors: np.ndarray) -> Iterator[Any]:
        """The statistics of one factor that is not packed, in parts that add up."""
        if (weights := self.stream_weights(factor)) is not None:
            posteriors = posteriors * weights
        if factor.is_picked or self._is_table(factor):
            data: Data = self.data(factor.node, factor.rule, distribution.dim or 1).joined()
            yield from self.picked(factor).statistics(distribution, data, posteriors)
            return
        for data_of_part, rows, cells in self._parts(factor, distribution):
            yield distribution.sequence_statistics(
                data_of_part, rows, posteriors if cells is None else posteriors[cells]
            )

    def _parts(self, factor: Factor, distribution: Distribution) -> Iterator[Part]:
        """An observation is one part. An enumerated node has one for each state, as if that had been observed."""
        binding = self.batch.binding
        data = self.data(factor.node, factor.rule, distribution.dim or 1)
        rows = binding.rows(factor).take(self.batch.binding_rows, axis=0)
        if not factor.enumerates:
            yield Part(data, rows, None)
            return
        for slots, as_observed in each_state(binding.states(factor)[0], data.joined()):
            yield Part(Pieces.of(as_observed, self.bounds), rows[:, slots], np.s_[:, slots])
