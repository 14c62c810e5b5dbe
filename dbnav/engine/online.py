"""Filtering one frame at a time, in constant memory."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from dbnav.compiler.planner import Planner
from dbnav.engine.batches import Batch
from dbnav.engine.binding import Parameters
from dbnav.engine.evidence import Evidence, Inputs, Reader
from dbnav.engine.inference import Job, tapped
from dbnav.engine.options import Options
from dbnav.engine.runs import MOST_RESOLVED, TOO_UNLIKELY, Run, impossible
from dbnav.engine.scores import Window
from dbnav.errors import DbnavError, check_number


class OnlineFilter:
    """Holds p(frontier | the frames so far). `Model.online` makes one."""

    def __init__(
        self,
        planner: Planner,
        parameters: Parameters,
        inputs: Inputs,
        nodes: Collection[str],
        labelled: Collection[str],
        options: Options,
    ) -> None:
        self._graph = graph = planner.graph
        self._reader, self._inputs = Reader(graph, parameters, copy=True), inputs
        self._fed = {name for name, node in graph.nodes.items() if node.observed or node.given} | set(labelled)
        self._memory = max(node.order for node in graph.nodes.values())
        self._recent: Mapping[str, np.ndarray] = {}
        blank = Evidence(1, dict.fromkeys(self._fed, np.empty(0)), self._reader.inputs(inputs))
        job = Job(planner, [blank], options)
        [batch] = job.batches(looks_back=False, taps=frozenset(nodes), online=True)
        self.plan, self._taps = batch.plan, [factor for factor in batch.plan.by_kind["tap"] if len(factor)]
        self._run = Run(batch, [parameters], options, self._taps, online=True, endless=True)
        self._carry = self._run.kernel.new_carry()
        self.exact = job.is_exact(batch)
        self.frames = 0
        """How many frames it has taken."""
        self.log_likelihood = 0.0
        """log p(the frames so far)"""

    def update(self, frame: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Take one frame, as node -> value, and return each node's probabilities. After an error it is as before."""
        if not isinstance(frame, Mapping):
            raise DbnavError("a frame is a dictionary from node names to their values")
        carry = self._carry.copy()
        marginals, recent = self._advance({name: [value] for name, value in frame.items()}, 1, carry)
        self._carry, self._recent, self.frames = carry, recent, self.frames + 1
        self.log_likelihood = float(self._run.log_likelihoods[0])
        return {name: probabilities[0] for name, probabilities in marginals.items()}

    def predict(self, steps: int = 1, given: Mapping[str, Any] | None = None) -> dict[str, np.ndarray]:
        """Each node's (steps, states) probabilities in the frames to come, where the given nodes are `given`."""
        check_number("steps", steps, 1, whole=True)
        return self._advance(given or {}, steps, self._carry.copy())[0]

    def joint(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The frontier now: each of its variables' label in every reachable state, and those states' probabilities."""
        if not (self.plan.exact and self.frames):
            raise DbnavError("`joint` needs exact inference, and at least one frame")
        [states] = self.plan.reached[min(self.frames, len(self.plan.reached)) - 1]
        variables = (var for var in self.plan.frontier[0] if var.lag < self.frames)
        mantissas, exponents = self._carry[: states.shape[1], :, 0].T
        weights = mantissas * np.exp2(exponents - exponents.max())
        labels = {str(v): self.plan.graph.states(v.name).labels[row] for v, row in zip(variables, states, strict=True)}
        return labels, weights / weights.sum()

    def _advance(
        self, frames: Mapping[str, Any], count: int, carry: np.ndarray
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        new = self._reader.sequence(frames, self._inputs, count)
        for name in new.values.keys() - self._fed:
            raise DbnavError(f"to give evidence on the hidden node '{name}', list it in `labelled` at the start")
        # Continuous parents reach back, so the last few frames go in front of the new ones.
        past = min(self._memory, self.frames) if self._graph.covariates else 0
        values = {
            name: np.vstack([self._recent.get(name, np.full((past, array.shape[1]), np.nan)), array])
            for name, array in new.values.items()
        }
        batch = Batch(self.plan, [0], [Evidence(past + count, values, new.inputs)], range(1), count)
        taps = {factor: np.empty((count, len(factor))) for factor in self._taps}
        run, start = self._run, self.frames
        run.deaths[:] = -1
        run.call("filter", Window(batch, past, past + count), start, run.outputs(taps, start), carry)
        if run.deaths[0] >= 0:
            raise impossible(0, run.deaths[0], start + count)
        if not abs(run.log_likelihoods[0]) < MOST_RESOLVED:
            raise DbnavError(f"frame {start}: {TOO_UNLIKELY}")
        [found] = tapped(batch, taps, run, self.exact, True)
        marginals = {name: found.by_state(name, self.plan.graph.states) for name in found.taps}
        return marginals, {name: values[name][-self._memory :][: self._memory] for name in self._graph.covariates}
