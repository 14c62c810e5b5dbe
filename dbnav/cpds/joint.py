"""The M step of a whole model. Most distributions take theirs alone; this file has what ties some together."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from dbnav.cpds.climbing import climb
from dbnav.cpds.data import Prior
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.free_numbers import FreeNumbers, Parameters
from dbnav.cpds.links import linked
from dbnav.cpds.named import NamedParameter
from dbnav.cpds.stationary import Stationary
from dbnav.errors import DbnavError

STATIONARY_ROUNDS = 20
ENOUGH_NATS = 1e-7


def trained_names(parameters: Parameters) -> list[str]:
    """The distributions whose statistics `updated` needs."""
    return [name for name, each in parameters.items() if _is_trained(each, parameters)]


def _is_trained(each: Distribution, parameters: Parameters) -> bool:
    if isinstance(each, Stationary):
        return _is_trained(parameters[each.follows.name], parameters)
    if isinstance(each, NamedParameter) or each.declaration.fixed:
        return False
    return bool(each.declaration.formulas) or not each.ready or each.trained_parameters() > 0


def updated(
    parameters: Parameters, statistics: Mapping[str, Any], priors: Mapping[str, Prior]
) -> dict[str, Distribution]:
    """Parameters that fit the `statistics`, which were gathered under `parameters`, best or at least no worse."""
    step = _Step(parameters, statistics, priors)
    found = {name: each.started() if isinstance(each, NamedParameter) else each for name, each in parameters.items()}
    for name, each in parameters.items():
        if (name in statistics or name in step.starts) and not each.declaration.formulas:
            found[name] = step.alone(name)
    for group in _groups(parameters):
        found |= step.climbed({name: found[name] for name in group})
    for name in statistics:
        if not all(np.isfinite(array).all() for array in found[name].arrays.values()):
            raise parameters[name].declaration.error("training made its numbers overflow", "Rescale its data.")
    return linked(found)


def _groups(parameters: Parameters) -> list[list[str]]:
    """The named parameters and the distributions that read them, in groups that have nothing in common."""
    groups: list[set[str]] = []
    for name, each in parameters.items():
        if each.declaration.formulas:
            group = {name, *each.declaration.named_parameters}
            apart = [other for other in groups if not other & group]
            groups = [*apart, group.union(*(other for other in groups if other & group))]
    return [sorted(group) for group in groups]


class _Step:
    def __init__(self, before: Parameters, statistics: Mapping[str, Any], priors: Mapping[str, Prior]) -> None:
        self.before, self.statistics, self.priors = before, statistics, priors
        self.starts: dict[str, dict[str, Stationary]] = {}
        """For transitions, the stationary starts that follow from them."""
        for name in statistics:
            if isinstance(start := before[name], Stationary):
                self.starts.setdefault(start.follows.name, {})[name] = start

    def objective(self, candidate: Parameters) -> float:
        """The terms of EM's auxiliary function that depend on these distributions."""
        total = 0.0
        for name, each in candidate.items():
            total += each.log_prior(self.priors.get(name))
            if name in self.statistics:
                total += each.expected_log_prob(each.recentred(self.statistics[name], self.before[name]))
            for other, start in self.starts.get(name, {}).items():
                total += start.of(each).expected_log_prob(self.statistics[other])
        return total

    def alone(self, name: str) -> Distribution:
        """The step of a distribution without formulas."""
        each = self.before[name]
        if (each.declaration.held or each.declaration.shared) and not each.solves_constraints:
            return self.climbed({name: each})[name]
        if name in self.starts:
            return self.of_stationary_chain(name, self.starts[name])
        return each.update(self.statistics[name], self.priors.get(name))

    def of_stationary_chain(self, name: str, starts: Collection[str]) -> Distribution:
        """An EM within the step, in which the moves before the first frame are hidden. A round that loses is taken
        again with more of them, which makes it shorter and, in the limit, sure to gain."""
        best, further = self.before[name], 0.0
        value = self.objective({name: best})
        for _ in range(STATIONARY_ROUNDS):
            parts = [self.statistics[name]] if name in self.statistics else []
            parts += [
                self.starts[name][key].of(best).unseen_transitions(self.statistics[key], further) for key in starts
            ]
            tried = best.update(sum(parts[1:], parts[0]), self.priors.get(name))
            gain = self.objective({name: tried}) - value
            if gain >= 0:
                best, value = tried, value + gain
            else:
                further = 1 + 8 * further
            if abs(gain) < ENOUGH_NATS:
                break
        return best

    def climbed(self, start: Parameters) -> dict[str, Distribution]:
        """The distributions with their free numbers at a maximum of the objective."""
        free = FreeNumbers(start)

        def objective(vector: np.ndarray) -> float:
            try:
                with np.errstate(all="ignore"):
                    value = self.objective(free.strictly(vector, start, floors=True))
            except (DbnavError, np.linalg.LinAlgError):
                return -np.inf
            return value if np.isfinite(value) else -np.inf

        return free.strictly(climb(objective, free.vector(start)), start, floors=True)
