"""The Kalman filter and the collapsing filter, a few frames at a time."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dbnav.engine.evidence import Evidence
from dbnav.engine.gaussian.arcs import Arcs
from dbnav.engine.gaussian.batches import Batch, Scheme
from dbnav.engine.gaussian.layout import Maps
from dbnav.engine.gaussian.runs import Run, node_marginals
from dbnav.engine.gaussian.unknowns import check_gaps
from dbnav.engine.interface import Belief, Parameters, Stepper
from dbnav.language.expressions import Var


class GaussianStepper(Stepper):
    """A belief's numbers are each frontier state's log probability, and the mean and root of its Gaussian."""

    def __init__(
        self, scheme: Scheme, parameters: Parameters, nodes: Sequence[str], approximated: Callable[[], None]
    ) -> None:
        """`approximated` is called after frames in which Gaussians were merged."""
        self.scheme, self.parameters, self.nodes, self.approximated = scheme, parameters, nodes, approximated
        self.exact = not (scheme.variables.switches and scheme.graph.hidden_gaussians)
        self._continuous = [Var(name) for name in nodes if not scheme.graph.nodes[name].states]
        self._maps: WeakKeyDictionary[Arcs, Maps] = WeakKeyDictionary()

    def advance(self, belief: Belief, frames: Evidence, skip: int) -> tuple[Belief, dict[str, Any]]:
        check_gaps(self.scheme.graph, [frames], self.scheme.task.unknown, skip)
        batch = Batch(self.scheme, [frames], [0], skip, belief.frames)
        run = Run(batch, self.parameters, self._maps.get(batch.arcs))
        self._maps[batch.arcs] = run.maps
        posteriors, numbers = run.advance(self._continuous, belief.numbers)
        if not run.exact[0]:
            self.approximated()
        after = Belief(belief.frames + batch.frames, belief.log_likelihood + float(run.log_likelihoods[0]), numbers)
        return after, node_marginals(run, self.nodes, posteriors)

    def joint(self, belief: Belief) -> tuple[dict[str, np.ndarray], np.ndarray]:
        variables = self.scheme.variables
        labels = {
            str(var): self.scheme.graph.states(var.name).labels_of(states)
            for var, states in variables.combined(variables.frontier).items()
        }
        return labels, np.exp(belief.numbers[0])
