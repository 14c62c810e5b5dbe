"""Named parameters: numbers that training chooses, and of which distributions' numbers can be formulas."""

from dataclasses import replace

import numpy as np

from dbnav.errors import suggestion
from dbnav.language.declaration import Declaration
from dbnav.language.parsing import read_integer
from dbnav.language.scope import Parameter, Scope
from dbnav.language.source import Entry

KIND = "named parameter"
KEYS = ("start", "size", "range")
RANGES = {"real": 0.0, "positive": 1.0, "probability": 0.5}
"""Each with the value from which training sets out if the file gives none."""
MAX_SIZE = 1000


def read_parameters(entry: Entry, scope: Scope) -> dict[str, Declaration]:
    """A declaration for each parameter. They are also added to the scope."""
    declarations = {}
    for name, written in entry.mapping().items():
        if not name.isidentifier():
            raise written.key_error(f"formulas could not read '{name}': use only letters, digits and _")
        if name in scope.constants or name in scope.inputs:
            raise written.key_error(f"a constant or an input is also called '{name}'")
        declaration = Declaration(name, name, KIND, written, scope, (), (), None, None, 0, fixed=False, prior=None)
        if not (declaration.says_learn or declaration.settings):
            declaration = replace(declaration, entry=written.holding({"start": written}))
        declaration.allow(*KEYS)
        scope.parameters[name] = parameter = _read(declaration)
        declarations[name] = replace(declaration, dim=parameter.start.size)
    return declarations


def _read(declaration: Declaration) -> Parameter:
    given = declaration.settings
    within = given["range"].text() if "range" in given else "real"
    if within not in RANGES:
        raise given["range"].error(f"unknown range '{within}'", suggestion(within, RANGES))
    shape = (read_integer(given["size"], declaration.scope, 1, MAX_SIZE),) if "size" in given else ()
    if "start" not in given:
        return Parameter(np.full(shape, RANGES[within]), within, has_start=False)
    start = declaration.numbers(given["start"])
    if shape and start.shape not in ((), shape):
        raise given["start"].error(f"the start has shape {start.shape}, but `size` is {shape[0]}")
    if not 0 < start.size <= MAX_SIZE:
        raise given["start"].error(f"a parameter has from 1 to {MAX_SIZE:,} numbers")
    if cause := outside(start, within):
        raise given["start"].error(cause)
    return Parameter(np.broadcast_to(start, shape or start.shape), within, has_start=True)


def outside(values: np.ndarray, within: str) -> str:
    """Why the values are not all within a range; empty if they are."""
    if within == "positive" and (values <= 0).any():
        return "a positive parameter must be above 0"
    if within == "probability" and ((values <= 0) | (values >= 1)).any():
        return "a probability that is learnt must lie strictly between 0 and 1"
    return ""
