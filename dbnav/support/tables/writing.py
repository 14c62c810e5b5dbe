"""Writing tables as CSV. pandas' own writer spends ten times as long as orjson on the digits of each number."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

import numpy as np

from dbnav.support.files import atomic_path
from dbnav.support.tables.cells import guarded

if TYPE_CHECKING:
    import pandas as pd

BLOCK_CELLS = 50_000
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame`, without its index, as UTF-8 CSV with every digit. The earlier file stays whole if writing fails.

    Text that a spreadsheet would run as a formula, or trim, gets a leading apostrophe, which `read_table` removes.
    """
    columns = [_numbers_or_cells(column) for _, column in frame.items()]
    step = max(100, BLOCK_CELLS // max(1, len(columns)))
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(b",".join(map(_cell, frame.columns)) + b"\r\n")
        for start in range(0, len(frame), step):
            cells = [_cells(column[start : start + step]) for column in columns]
            if len(cells) == 1:  # a lone empty cell would be a blank line
                cells = [[cell or b'""' for cell in cells[0]]]
            file.write(b"\r\n".join(map(b",".join, zip(*cells, strict=True))) + b"\r\n")


def _numbers_or_cells(column: pd.Series) -> np.ndarray:
    """A column of numbers as it is, and any other as the bytes of its cells."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return column.to_numpy()
    if column.dtype == object:  # `factorize` would take 1, 1.0 and True for one value
        cells = zip(column, column.isna(), strict=True)
        return np.array([b"" if missing else _cell(value) for value, missing in cells], object)
    codes, distinct = column.factorize()
    return np.array([*map(_cell, distinct), b""], object)[codes]  # a missing value has the code -1


def _cells(values: np.ndarray) -> list[bytes]:
    import orjson

    if values.dtype == object:
        return values.tolist()
    cells = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    for row in np.flatnonzero(~np.isfinite(values)).tolist():  # JSON has no such numbers
        cells[row] = b"" if np.isnan(values[row]) else str(values[row]).encode()
    return cells


def _cell(value: object) -> bytes:
    text = guarded(value) if isinstance(value, str) else str(value)
    if _NEEDS_QUOTES.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode()
