"""The M step of a whole model. Most distributions take theirs alone; this file has what ties some together."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from dbnav.cpds.climbing import climb
from dbnav.cpds.distribution import Distribution, Prior
from dbnav.cpds.free_numbers import FreeNumbers, Parameters
from dbnav.errors import DbnavError


def trained_names(parameters: Parameters) -> list[str]:
    """The distributions whose statistics `updated` needs."""
    return [
        name
        for name, each in parameters.items()
        if not each.declaration.fixed and (not each.ready or each.trained_parameters() > 0)
    ]


def updated(
    parameters: Parameters, statistics: Mapping[str, Any], priors: Mapping[str, Prior]
) -> dict[str, Distribution]:
    """Parameters that fit the `statistics`, which were gathered under `parameters`, best or at least no worse."""
    step = _Step(parameters, statistics, priors)
    found = dict(parameters)
    for name in statistics:
        found[name] = step.alone(name)
        if not all(np.isfinite(array).all() for array in found[name].arrays.values()):
            raise parameters[name].declaration.error("training made its numbers overflow", "Rescale its data.")
    return found


class _Step:
    def __init__(self, before: Parameters, statistics: Mapping[str, Any], priors: Mapping[str, Prior]) -> None:
        self.before, self.statistics, self.priors = before, statistics, priors

    def alone(self, name: str) -> Distribution:
        """One distribution's own step."""
        each = self.before[name]
        if each.solves_constraints or not (each.declaration.held or each.declaration.shared):
            return each.update(self.statistics[name], self.priors.get(name))
        return self.climbed({name: each}, [name], [name])[name]

    def objective(self, candidate: Parameters, names: Collection[str]) -> float:
        """The terms of EM's auxiliary function that belong to these distributions."""
        total = 0.0
        for name in names:
            each = candidate[name]
            total += each.expected_log_prob(each.recentred(self.statistics[name], self.before[name]))
            total += each.log_prior(self.priors.get(name))
        return total

    def climbed(self, start: Parameters, moved: Collection[str], names: Collection[str]) -> dict[str, Distribution]:
        """`start`, with the free numbers of `moved` at a maximum of the objective of `names`."""
        free = FreeNumbers(start, moved)

        def objective(vector: np.ndarray) -> float:
            try:
                with np.errstate(all="ignore"):
                    value = self.objective(free.parameters(vector, start), names)
            except (DbnavError, np.linalg.LinAlgError):
                return -np.inf
            return value if np.isfinite(value) else -np.inf

        return free.parameters(climb(objective, free.vector(start)), start)
