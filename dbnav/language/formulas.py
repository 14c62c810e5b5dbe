"""Arrays whose numbers are formulas of named parameters, and perhaps of the row's discrete parents."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from dbnav.language.expressions import OPERATIONS, Environment, Term, Var
from dbnav.language.parsing import parse_formula
from dbnav.language.scope import Scope
from dbnav.language.source import Entry

if TYPE_CHECKING:
    from dbnav.language.declaration import Declaration


def mentions_parameters(entry: Entry, scope: Scope) -> bool:
    if not scope.parameters:
        return False
    texts = (cell.value for cell in _cells(entry) if isinstance(cell.value, str))
    return any(word in scope.parameters for text in texts for word in re.findall(r"\w+", text))


class Formula:
    """One array. It is written like any other, or without the parents' axes, and then serves every row."""

    def __init__(self, entry: Entry, declaration: "Declaration", row_shape: tuple[int, ...], by_row: bool) -> None:
        self.entry, self.rows = entry, declaration.rows
        self.shape = (self.rows, *row_shape) if by_row else row_shape
        terms = [term for cell in _cells(entry) for term in parse_formula(cell, declaration.scope)]
        size = math.prod(row_shape)
        if len(terms) not in (size, size * declaration.rows):
            hint = f"Give {size} for all rows together, or {size * declaration.rows} with one axis per parent."
            raise entry.error(f"the formulas give {len(terms)} numbers", hint)
        self.names = tuple(dict.fromkeys(part.data for term in terms for part in _parameters_in(term)))
        self.cells = []
        """Each with the rows that it fills and its place in them."""
        for number, term in enumerate(terms):
            rows = np.arange(declaration.rows) if len(terms) == size else np.array([number // size])
            self.cells.append((rows, number % size, _Folder(entry, declaration, rows).folded(term)))

    def evaluate(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The array for these values of the parameters; NaN where a formula is undefined."""
        array = np.empty((self.rows, math.prod(self.shape) // self.rows))
        with np.errstate(all="ignore"):
            for rows, place, term in self.cells:
                array[rows, place] = _evaluate(term, values)
        return array.reshape(self.shape)


class _Folder:
    """Works out once all that does not depend on the parameters, since training evaluates a formula very often."""

    def __init__(self, entry: Entry, declaration: "Declaration", rows: np.ndarray) -> None:
        self.entry, self.declaration, self.rows = entry, declaration, rows

    def parent(self, var: Var) -> np.ndarray:
        declaration = self.declaration
        if var not in declaration.parents:
            raise self.entry.error(f"a formula can read only the rule's discrete parents, and {var} is none of them")
        axis = declaration.parents.index(var)
        return declaration.parent_states[axis].numbers[declaration.project(self.rows, [axis])]

    def known(self, term: Term, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        if any(part.operation in ("input", "len") for part in term.walk()):
            raise self.entry.error("a formula cannot read an input; make a node that `equals` it a parent")
        with np.errstate(all="ignore"):
            return np.asarray(term.evaluate(Environment(self.parent, inputs)), dtype=float)

    def folded(self, term: Term) -> Term:
        """The term with `constant` leaves, and `parameter` leaves whose data are a name and places in its numbers."""
        if not any(_parameters_in(term)):
            return Term("constant", data=self.known(term, {}))
        if term.operation not in ("parameter", "index"):
            return Term(term.operation, tuple(map(self.folded, term.arguments)))
        if any(part for index in term.arguments[1:] for part in _parameters_in(index)):
            raise self.entry.error("a parameter cannot be an index")
        name = next(_parameters_in(term)).data
        start = self.declaration.scope.parameters[name].start
        places = self.known(term, {name: np.arange(start.size, dtype=float).reshape(start.shape)})
        if np.isnan(places).any():
            raise self.entry.error(f"an index of '{name}' is out of range: it has shape {start.shape}")
        return Term("parameter", data=(name, places.astype(np.intp)))


def _evaluate(term: Term, values: Mapping[str, np.ndarray]) -> np.ndarray:
    if term.operation == "constant":
        return term.data
    if term.operation == "parameter":
        name, places = term.data
        return values[name].take(places)
    return OPERATIONS[term.operation](*[_evaluate(argument, values) for argument in term.arguments])


def _parameters_in(term: Term) -> Iterator[Term]:
    return (part for part in term.walk() if part.operation == "parameter")


def _cells(entry: Entry) -> Iterator[Entry]:
    if isinstance(entry.value, list):
        for item in entry.value:
            yield from _cells(item)
    else:
        yield entry
