"""A model's numbers taken out, and other numbers put in."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from dbnav import cpds
from dbnav.cpds import Distribution
from dbnav.cpds.links import linked
from dbnav.errors import DbnavError, suggestion
from dbnav.language.graph import Graph
from dbnav.language.writing import write_document


class ReadOnly(dict[str, Any]):
    """A dictionary that refuses changes, which would not reach the model. Its copies are ordinary dictionaries."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a model never changes: `model.with_parameters({...})` gives a new one with other numbers")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def parameters(distributions: Mapping[str, Distribution]) -> ReadOnly:
    """Each distribution's arrays, under the keys and in the shapes that a model file has for them."""
    found = {name: each.shaped() for name, each in distributions.items()}
    for arrays in found.values():
        for array in arrays.values():
            array.flags.writeable = False
    return ReadOnly({name: ReadOnly(arrays) for name, arrays in found.items()})


def to_dict(graph: Graph, distributions: Mapping[str, Distribution]) -> dict[str, Any]:
    settings = {name: each.written() for name, each in distributions.items() if each.arrays}
    return write_document(graph, settings, {name: each.dim for name, each in distributions.items()})


def with_parameters(distributions: Mapping[str, Distribution], changes: Any) -> dict[str, Distribution]:
    """The distributions with the arrays in `changes`, checked as a model file's would be. All others stay."""
    if not isinstance(changes, Mapping):
        raise DbnavError("`with_parameters` takes a dictionary in the form of `model.parameters`")
    changed = dict(distributions)
    for name, arrays in changes.items():
        if name not in distributions:
            raise DbnavError(f"the model has no distribution '{name}'. {suggestion(str(name), distributions)}")
        if not isinstance(arrays, Mapping):
            example = next(iter(distributions[name].parameter_names()), "...")
            raise DbnavError(f"the numbers of '{name}' go in a dictionary, as in {{'{name}': {{'{example}': ...}}}}")
        follow = _following(distributions[name])
        if own := {key: array for key, array in arrays.items() if key not in follow}:
            changed[name] = cpds.with_numbers(distributions[name], own)
    changed = linked(changed)
    for name, arrays in changes.items():
        for key in arrays.keys() & _following(changed[name]):
            # It may have been copied along, from this model or from the one that gave the other numbers.
            if not any(_agree(arrays[key], each[name].shaped().get(key)) for each in (distributions, changed)):
                raise DbnavError(f"the `{key}` of '{name}' follow from other numbers: change those instead")
        changed[name].check()
    return changed


def _following(distribution: Distribution) -> set[str]:
    """Its arrays that follow from other distributions' numbers."""
    declared = distribution.declaration
    return set(distribution.derived if declared.follows else declared.formulas)


def _agree(given: Any, array: np.ndarray | None) -> bool:
    try:
        return array is not None and np.allclose(np.reshape(given, array.shape), array, rtol=1e-9, atol=1e-12)
    except (TypeError, ValueError):
        return False
