"""The rows of totals and means that people add below a table in a spreadsheet. They are not data."""

import csv
import re
from collections.abc import Collection

import numpy as np

from dbnav.support.tables.cells import MISSING

_LABEL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|mean|average|median|count):?", re.IGNORECASE)
_FIGURE = re.compile(r"[-+\N{MINUS SIGN}]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?")
_TAIL_BYTES = 1 << 20
_FEWEST_TERMS = 8
"""A short column of counts can end in the sum of the others by chance."""


def labelled_totals(rows: bytes, separator: str, values: Collection[str]) -> int:
    """The number of bytes at the end of `rows` that are rows such as `Total,,12.5`, or empty rows among them.

    Such a row has a label and otherwise only numbers. The label is none of the `values` that the data may hold, and is
    not that of the row above.
    """
    lines = rows[-_TAIL_BYTES:].splitlines(keepends=True)[-100:]
    labels = [_label(line.decode(errors="replace"), separator) for line in lines]
    known = {value.casefold() for value in values}
    first = len(lines)
    for row in reversed(range(1, len(lines))):
        label = labels[row]
        if label is None:
            continue
        if not _LABEL.fullmatch(label) or label in known or label == labels[row - 1]:
            break
        first = row
    return sum(map(len, lines[first:]))


def _label(line: str, separator: str) -> str | None:
    """All the words of a row, in lower case. None if the row is empty."""
    cells = [
        cell.strip().casefold() for cell in next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))
    ]
    if not any(cells):
        return None
    return " ".join(cell for cell in cells if cell not in MISSING and not _FIGURE.fullmatch(cell))


def ends_in_sums(columns: Collection[np.ndarray]) -> bool:
    """Whether every number in the last row is the sum of its column, as when the row has no label that we know."""
    filled = [column for column in columns if np.isfinite(column[-1])]
    for column in filled:
        terms = column[:-1][np.isfinite(column[:-1])]
        if np.count_nonzero(terms) < _FEWEST_TERMS or not np.isclose(column[-1], terms.sum(), rtol=1e-6, atol=0):
            return False
    return bool(filled)
