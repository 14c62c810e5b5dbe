"""What a cell means: text as it was before it was guarded from spreadsheets, and numbers as people write them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dbnav.errors import DbnavError

if TYPE_CHECKING:
    import pandas as pd

MISSING_SPELLINGS = ("", "NA", "N/A", "#N/A", "NaN", "nan", "None", "null", "NULL")
MISSING = frozenset(word.casefold() for word in MISSING_SPELLINGS)
PLAIN_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")

_FORMULA_OR_PADDED = re.compile(r"\A'*[=+\-@\s]|\s\Z")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def guarded(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would otherwise run it as a formula, or trim it."""
    return f"'{text}" if _needs_guard(text) else text


def unguarded(cell: str) -> str:
    """A cell's text, without the apostrophe of `guarded`, or else without spaces around it."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell.strip()


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA_OR_PADDED.search(text)) and not PLAIN_NUMBER.fullmatch(text)


def number(cell: str) -> float:
    """A cell's number, with either decimal mark, or NaN if it is missing. Anything else raises ValueError."""
    if cell.strip().casefold() in MISSING:
        return np.nan
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def as_numbers(path: Path, texts: pd.DataFrame, separator: str) -> dict[str, np.ndarray]:
    """Columns of text as numbers. A comma is a decimal mark, and is refused where it could be a thousands mark."""
    columns, first_comma, has_point = {}, "", False
    comma_is_decimal = separator == ";"
    for name, column in texts.items():
        cells = column.tolist()
        columns[str(name)] = _column(path, column, cells)
        joined = "".join(cells)
        has_point = has_point or "." in joined
        if "," in joined and not first_comma:
            row = next(row for row, cell in enumerate(cells) if "," in cell)
            first_comma = f"{path}:{column.index[row]}: '{cells[row].strip()}' in column '{name}'"
        if "," in joined and not comma_is_decimal:
            comma_is_decimal = any("," in cell and not _THOUSANDS.fullmatch(cell.strip()) for cell in cells)
    if first_comma and has_point:
        raise DbnavError(f"{first_comma} has a comma, but other numbers have a point. Use one decimal mark.")
    if first_comma and not comma_is_decimal:
        raise DbnavError(
            f"{first_comma} could hold a decimal comma or a thousands mark. Use a decimal point, and no "
            "thousands marks."
        )
    return columns


def _column(path: Path, column: pd.Series, cells: list[str]) -> np.ndarray:
    values = []
    for cell in cells:
        try:
            values.append(number(cell))
        except ValueError:
            raise DbnavError(
                f"{path}:{column.index[len(values)]}: '{cell.strip()}' in column '{column.name}' is not a number. "
                "Write it without units or thousands marks, or leave the cell empty if it is missing."
            ) from None
    return np.array(values, float)
