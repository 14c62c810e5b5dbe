"""What the Gaussian engine says when it is asked for its plan."""

import numpy as np

from dbnav.compiler.plan import Plan, Request
from dbnav.engine.gaussian.batches import Scheme


class GaussianPlan(Plan):
    """It has no stages. Its frontier is the discrete one, and its `arcs` count the numbers in a frame's matrices."""

    scheme: Scheme

    @classmethod
    def of(cls, scheme: Scheme, request: Request) -> "GaussianPlan":
        variables = scheme.variables
        states = np.array([*variables.combined(variables.frontier).values()]).reshape(-1, variables.states)
        family = CollapsingPlan if variables.switches else KalmanPlan
        plan = family(scheme.graph, request, (tuple(variables.frontier),), [[states]], [], [], [], np.empty((0, 0)))
        plan.scheme, plan.arcs = scheme, scheme.work
        return plan


class KalmanPlan(GaussianPlan):
    exact = True


class CollapsingPlan(GaussianPlan):
    exact = False
