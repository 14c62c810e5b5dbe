"""A model's numbers taken out, and other numbers put in."""

from collections.abc import Mapping
from typing import Any, NoReturn

from dbnav import cpds
from dbnav.cpds import Distribution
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
            example = distributions[name].parameter_names()[0]
            raise DbnavError(f"the numbers of '{name}' go in a dictionary, as in {{'{name}': {{'{example}': ...}}}}")
        if arrays:
            changed[name] = cpds.with_numbers(distributions[name], arrays)
    return changed
