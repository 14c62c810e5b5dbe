"""Numbers that follow from others: formulas of named parameters, and stationary starts."""

from collections.abc import Mapping

import numpy as np

from dbnav.cpds.distribution import Distribution
from dbnav.cpds.stationary import Stationary


def linked(parameters: Mapping[str, Distribution]) -> dict[str, Distribution]:
    """The distributions with all such numbers up to date. It is an error if a formula's result is not allowed."""
    found = dict(parameters)
    for name, each in parameters.items():
        if (read := each.declaration.named_parameters) and all(parameters[other].ready for other in read):
            found[name] = _evaluated(each, {other: parameters[other].arrays["value"] for other in read})
    for name, each in parameters.items():
        if isinstance(each, Stationary):
            found[name] = each.of(found[each.follows.name])
    return found


def _evaluated(distribution: Distribution, values: Mapping[str, np.ndarray]) -> Distribution:
    declaration = distribution.declaration
    arrays = {key: formula.evaluate(values) for key, formula in declaration.formulas.items()}
    if all(np.array_equal(array, distribution.arrays.get(key, ())) for key, array in arrays.items()):
        return distribution
    for key, array in arrays.items():
        if not distribution.allows(key, array):
            raise declaration.error(f"these values of the parameters give `{key}` that it cannot have", key=key)
    evaluated = distribution.replace(**arrays)
    evaluated.check()
    return evaluated
