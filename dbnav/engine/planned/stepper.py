"""Online filtering through a compiled plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dbnav.compiler.reachable import existing
from dbnav.engine.evidence import Evidence
from dbnav.engine.impossible import MOST_RESOLVED, TOO_UNLIKELY, impossible_frame
from dbnav.engine.interface import Belief, Shortcut, Stepper
from dbnav.engine.planned.batches import Batch
from dbnav.engine.planned.kernel_runs import ExactRun
from dbnav.engine.planned.marginals import node_marginals
from dbnav.engine.planned.runs import Run
from dbnav.engine.planned.scores import Window
from dbnav.engine.planned.single_frames import single_frames
from dbnav.engine.results import expanded
from dbnav.errors import DbnavError


class PlanStepper(Stepper):
    """It takes each window of frames through the same run, whose kernel is made only once."""

    def __init__(self, run: Run, nodes: Sequence[str], exact: bool) -> None:
        self.run, self.nodes, self.exact = run, nodes, exact

    def advance(self, belief: Belief, frames: Evidence, skip: int) -> tuple[Belief, dict[str, Any]]:
        run, plan = self.run, self.run.plan
        batch = Batch(run.batch.planner, plan, [0], [frames], range(1), frames.length)
        numbers, posteriors = run.advance(belief, Window(batch, skip, frames.length), plan.marginal_factors)
        self._require_possible(belief)
        if skip:  # Marginals are made for whole sequences.
            posteriors = {factor: np.pad(array, [(skip, 0), (0, 0)]) for factor, array in posteriors.items()}
        [kept] = node_marginals(batch, self.nodes, posteriors, run.sets[0])
        after = Belief(belief.frames + frames.length - skip, float(run.log_likelihoods[0]), numbers)
        return after, {name: expanded(marginals)[skip:] for name, marginals in kept.items()}

    def shortcut(self) -> Shortcut | None:
        graph = self.run.plan.graph
        if isinstance(self.run, ExactRun) and not (graph.covariates or graph.static):
            return single_frames(self.run, self.nodes)
        return None

    def joint(self, belief: Belief) -> tuple[dict[str, np.ndarray], np.ndarray]:
        plan = self.run.plan
        if len(plan.frontier) > 1:
            return super().joint(belief)
        [states], variables = plan.states_at(belief.frames - 1), existing(plan.frontier[0], belief.frames - 1)
        mantissas, exponents = belief.numbers[: states.shape[1]].T
        weights = mantissas * np.exp2(exponents - exponents.max())
        labels = {str(var): plan.graph.states(var.name).labels[row] for var, row in zip(variables, states, strict=True)}
        return labels, weights / weights.sum()

    def _require_possible(self, before: Belief) -> None:
        """Raise an error if the frames that were just taken have no usable probability."""
        frame, beam = int(self.run.first_impossible[0]), self.run.options.beam
        if frame >= 0 and beam:
            raise DbnavError(
                f"frame {frame} is impossible in every state that the beam of {beam:g} kept. An online filter cannot "
                "go back to those that it dropped: use a wider `beam`, or none"
            )
        if frame >= 0:
            raise impossible_frame(0, frame)
        if not abs(self.run.log_likelihoods[0]) < MOST_RESOLVED:
            raise DbnavError(f"frame {before.frames}: {TOO_UNLIKELY}")
