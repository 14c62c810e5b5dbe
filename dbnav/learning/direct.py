"""Climbing the likelihood itself, where EM on hidden Gaussian nodes is slow or cannot move.

EM crawls towards a variance of 0. And along a direction without noise, the hidden values always fit the present means
and slopes perfectly, so EM never changes those.
"""

import numpy as np

from dbnav.cpds.climbing import climb
from dbnav.cpds.free_numbers import FreeNumbers
from dbnav.cpds.gaussian import Gaussian
from dbnav.engine.interface import Parameters
from dbnav.errors import DbnavError
from dbnav.learning.objective import Objective, Point

MOST_NUMBERS = 200
FEW_NUMBERS, FEW_FRAMES = 12, 20_000
"""Within these limits a climb is cheap enough to be made even where EM would get there."""
CLEAR_GAIN = 1e-4


def beyond_em(parameters: Parameters) -> list[Gaussian]:
    """The distributions that have means or slopes to be trained along a direction without noise."""
    found = []
    for each in parameters.values():
        if isinstance(each, Gaussian) and each.declaration.may_lack_noise:
            moving = {*each.trained_arrays(), *each.declaration.formulas} & {"means", "slopes"}
            if moving and not np.diagonal(each.roots, axis1=1, axis2=2).all():
                found.append(each)
    return found


def climbed(objective: Objective, point: Point) -> Point | None:
    """A higher point by Newton's method, if that is needed or cheap, and finds one."""
    free, needy = FreeNumbers(point.parameters), beyond_em(point.parameters)
    if needy and free.size > MOST_NUMBERS:
        cause = f"a model with over {MOST_NUMBERS} free numbers cannot learn means or slopes where a variance is 0"
        raise needy[0].declaration.error(cause, "Add `fixed: [means, slopes]`, or give it some noise.")
    if not (needy or (point.exact and free.size <= FEW_NUMBERS and objective.length <= FEW_FRAMES)):
        return None

    def value(vector: np.ndarray) -> float:
        objective.progress.refresh()
        try:
            with np.errstate(all="ignore"):
                found = objective.score(free.strictly(vector, point.parameters, floors=True), point.exact).value
        except (DbnavError, np.linalg.LinAlgError):
            return -np.inf
        return found if np.isfinite(found) else -np.inf

    best = climb(value, free.vector(point.parameters))
    if not value(best) > point.value + CLEAR_GAIN:
        return None
    return objective.expect([free.parameters(best, point.parameters)])[0]
