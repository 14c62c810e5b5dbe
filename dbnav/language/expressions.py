"""Expressions over nodes and inputs, evaluated on whole arrays of cases at once.

Every value is a float. An undefined result (an index out of range, a division by zero) is NaN, which a branch that is
not taken discards, so `a[i] if i < len(a) else 0` behaves as it does in Python.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from dbnav.language.source import Place


class Var(NamedTuple):
    """A node, `lag` frames ago."""

    name: str
    lag: int = 0

    def __str__(self) -> str:
        return "prev(" * self.lag + self.name + ")" * self.lag

    def earlier(self, frames: int) -> "Var":
        return Var(self.name, self.lag + frames)


class Environment(NamedTuple):
    """What an expression can read. Each input has one row per recording, and `recording` says which row applies."""

    value: Callable[[Var], np.ndarray]
    inputs: Mapping[str, np.ndarray] = {}
    recording: Any = 0


@dataclass(frozen=True, eq=False)
class Term:
    """One operation of an expression. Leaves, such as `constant` and `node`, keep their subject in `data`."""

    operation: str
    arguments: tuple["Term", ...] = ()
    data: Any = None

    def walk(self) -> Iterator["Term"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    @cached_property
    def may_be_undefined(self) -> bool:
        if self.operation == "constant":
            return bool(np.isnan(self.data).any())
        return self.operation in _PARTIAL or any(argument.may_be_undefined for argument in self.arguments)

    def evaluate(self, env: Environment) -> Any:
        values = [argument.evaluate(env) for argument in self.arguments]
        match self.operation:
            case "constant":
                return self.data
            case "node":
                return env.value(self.data)
            case "parameter":
                return env.inputs[self.data]
            case "len":
                return float(env.inputs[self.data].shape[1])
            case "input":
                return _index(env.inputs[self.data], [np.asarray(env.recording), *values])
            case "index":
                return _index(values[0], values[1:])
        result = OPERATIONS[self.operation](*values)
        tested = slice(1) if self.operation in ("if", "and", "or") else slice(None)
        for argument, value in zip(self.arguments[tested], values[tested], strict=True):
            if argument.may_be_undefined:
                result = np.where(np.isnan(value), np.nan, result)
        return result


@dataclass(frozen=True, eq=False)
class Expression:
    text: str
    term: Term
    place: Place

    @cached_property
    def reads(self) -> tuple[Var, ...]:
        """The nodes that it reads, in the order in which they are written."""
        return tuple(dict.fromkeys(term.data for term in self.term.walk() if term.operation == "node"))

    @cached_property
    def reads_input_values(self) -> bool:
        """Whether it depends on what an input holds, and not just on its length."""
        return any(term.operation == "input" for term in self.term.walk())

    def evaluate(self, env: Environment) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(self.term.evaluate(env), dtype=float)


def _index(table: np.ndarray, indices: list[np.ndarray]) -> np.ndarray:
    valid: Any = True
    safe = []
    for index, size in zip(indices, table.shape, strict=True):
        inside = (index >= -size) & (index < size) & (index == np.floor(index))
        safe.append(np.where(inside, index, 0).astype(np.intp))
        valid = valid & inside
    return np.where(valid, table[tuple(safe)], np.nan)


def _truth(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: np.asarray(test(*values), dtype=float)


def _finite(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: np.where(np.isfinite(result := function(*values)), result, np.nan)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": _finite(np.divide),
    "FloorDiv": _finite(np.floor_divide),
    "Mod": _finite(np.mod),
    "Pow": _finite(np.power),
    "USub": np.negative,
    "UAdd": np.positive,
    "Not": _truth(np.logical_not),
    "Eq": _truth(np.equal),
    "NotEq": _truth(np.not_equal),
    "Lt": _truth(np.less),
    "LtE": _truth(np.less_equal),
    "Gt": _truth(np.greater),
    "GtE": _truth(np.greater_equal),
    "In": _truth(lambda first, *values: reduce(np.logical_or, (first == value for value in values), False)),
    "if": np.where,
    "and": lambda first, second: np.where(first, second, first),
    "or": lambda first, second: np.where(first, first, second),
    "abs": np.abs,
    "exp": _finite(np.exp),
    "log": _finite(np.log),
    "sqrt": _finite(np.sqrt),
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
    "sum": lambda *values: reduce(np.add, values, 0.0),
    "all": _truth(lambda *values: reduce(np.logical_and, values, True)),
    "any": _truth(lambda *values: reduce(np.logical_or, values, False)),
}
_PARTIAL = {"Div", "FloorDiv", "Mod", "Pow", "exp", "log", "sqrt", "index", "input"}
