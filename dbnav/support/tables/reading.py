"""Reading a table. pandas parses the rows; this adds the line of each, and refuses what pandas would guess at."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dbnav.errors import DbnavError
from dbnav.support.files import decoded, reading
from dbnav.support.tables.cells import MISSING_SPELLINGS, as_numbers, unguarded
from dbnav.support.tables.header import MAX_COLUMNS, MAX_LINE_BYTES, Header, column_names, find_header, fold, records
from dbnav.support.tables.totals import ends_in_sums, labelled_totals

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2**31
MAX_LINES = 20_000_000
MAX_CELLS = 500_000_000
_HEAD_BYTES = 4 * MAX_LINE_BYTES


def read_table(
    path: str | os.PathLike[str],
    *,
    required: Collection[str] = (),
    optional: Collection[str] = (),
    numeric: Collection[str] | Callable[[str], bool] = (),
    keep_empty_rows: bool = False,
    values: Collection[str] = (),
    categorical: bool = False,
) -> pd.DataFrame:
    """Read a table with a header row, separated by commas, semicolons, tabs or bars.

    The index of the result is each row's line in the file. Columns named in (or accepted by) `numeric` are float64,
    with NaN for an empty cell or a word in `MISSING`. Every other cell is stripped text, "" when empty. With
    `categorical`, those columns stay pandas' categoricals, which suit a long table.

    The header is the first row with the most of the expected names (`required`, `optional` and `numeric`); rows above
    it are titles. A column that matches an expected name up to case and spacing gets that name, and the others keep
    their own. Empty rows are skipped. Where a row is a frame, `keep_empty_rows` keeps rows of empty cells (`,,`) that
    have data below them.

    Rows of totals at the end are left out, and the result's `attrs["notes"]` says so. `values` are words that the data
    may hold, so that a state called `total` is not taken for such a row's label.
    """
    path = Path(path)
    expected = [*required, *optional, *(() if callable(numeric) else numeric)]
    is_numeric = numeric if callable(numeric) else set(numeric).__contains__
    with reading(path, MAX_BYTES, "a table"):
        _header(path, expected)  # a file that is no table is refused before all of it is read
        header, rows = _header_and_rows(path, expected)
        names = column_names(path, header, required, expected)
        numbers = [name for name in names if name and is_numeric(name)]
        footer_bytes = labelled_totals(rows, header.separator, values)
        table = _Rows(path, header, rows[: len(rows) - footer_bytes], names).table(numbers, keep_empty_rows)
    if not len(table):
        raise DbnavError(f"{path}: the table has no rows below its header (line {header.line}).")
    has_sums = ends_in_sums([table[name].to_numpy() for name in numbers])
    if has_sums:
        table = table.iloc[:-1]
    if not categorical:
        table = table.astype(dict.fromkeys(table.columns.difference(numbers), str))
    note = f"{path}: the totals below line {table.index[-1]} are left out"
    table.attrs["notes"] = [note] if footer_bytes or has_sums else []
    return table


def has_column(path: Path, name: str, others: Collection[str] = ()) -> bool:
    """Whether a table's header has this column. `others` are further names by which to know the header."""
    with reading(path, MAX_BYTES, "a table"):
        return fold(name) in map(fold, _header(path, [name, *others]).cells)


def _header(path: Path, expected: list[str]) -> Header:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    # In UTF-8, a character that was cut in two would make the rest look like another encoding.
    whole_characters = head.rstrip(bytes(range(128, 256))) if len(head) == _HEAD_BYTES and 0 not in head else head
    return find_header(path, decoded(whole_characters, path), expected)


def _header_and_rows(path: Path, expected: list[str]) -> tuple[Header, bytes]:
    """The header, and all that follows it in UTF-8."""
    text = decoded(path.read_bytes(), path)
    header = find_header(path, text[:_HEAD_BYTES], expected)
    return header, text.encode()[header.size_bytes :]


class _Rows:
    """The part of a table's file below the header."""

    def __init__(self, path: Path, header: Header, content: bytes, names: list[str]) -> None:
        self.path, self.header, self.content, self.names = path, header, content, names
        self._lines = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content
        if self._lines[-1:] not in (b"", b"\n"):
            self._lines += b"\n"
        self._check_size(self._lines.count(b"\n"), len(names))
        self.is_filled = self._lengths_without(f'{header.separator} \t"'.encode()) > 0
        """For each line, whether it has more than empty cells."""
        self.cells_by_line = self._count_by_line(header.separator) + 1
        """For each line, its number of cells, or more if a cell holds the separator."""
        self.width = max(len(names), int(self.cells_by_line.max(initial=0)))
        self._check_size(len(self.cells_by_line), self.width)
        if (zero := content.find(b"\0")) >= 0:
            line = header.first_row_line + len(content[: zero + 1].splitlines()) - 1
            raise DbnavError(f"{path}:{line}: the file is damaged, or is not text: this line has a zero byte.")

    def table(self, numeric: list[str], keep_empty: bool) -> pd.DataFrame:
        """The named columns, indexed by line, without the empty rows that `keep_empty` does not ask for."""
        import pandas as pd

        places = {name: place for place, name in enumerate(self.names) if name}
        number_places = [places[name] for name in numeric]
        try:
            cells = self._parse(number_places, float)
            numbers = {name: cells[places[name]].to_numpy() for name in numeric}
        except ValueError:  # doubtful commas, or a cell that is no number
            cells = self._parse(number_places, object)
            numbers = as_numbers(self.path, cells[number_places].set_axis(numeric, axis=1), self.header.separator)
        columns = {name: numbers[name] if name in numbers else _unguarded(cells[places[name]]) for name in places}
        table = pd.DataFrame(columns, index=cells.index, copy=False)

        starts = table.index.to_numpy() - self.header.first_row_line
        kept = self._kept(starts, keep_empty)
        # pandas fills a short row with missing values, which would hide a file that was cut. Text may be left out.
        short = self.is_filled[starts] & (self.cells_by_line[starts] <= max(number_places, default=-1))
        if short.any():
            raise self._wrong_count(table.index[short.argmax()])
        return table if kept.all() else table[kept]

    def _parse(self, number_places: list[int], number_type: type) -> pd.DataFrame:
        """A row for every row of the file, empty or not, indexed by line. The columns are named by their places."""
        import pandas as pd

        types = dict.fromkeys(range(self.width), "category") | dict.fromkeys(number_places, number_type)
        options: dict[str, Any] = {"dtype": types, "keep_default_na": False, "na_filter": number_type is float}
        options["na_values"] = dict.fromkeys(number_places, MISSING_SPELLINGS)
        if self.header.separator == ";" and b"." not in self.content:  # any other comma needs a closer look
            options["decimal"] = ","
        if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # they round the last digit by default
            options["float_precision"] = "round_trip"
        # A first row of full width, which is dropped again, keeps pandas from guessing the width from the data.
        first_row = self.header.separator.encode().join([b'""'] * self.width) + b"\n"
        try:
            cells = pd.read_csv(
                io.BytesIO(first_row + self.content),
                sep=self.header.separator,
                header=None,
                names=range(self.width),
                skip_blank_lines=False,
                skipinitialspace=True,
                **options,
            ).iloc[1:]
        except pd.errors.ParserError as error:
            self._start_lines()
            raise DbnavError(f"{self.path}: not valid CSV ({str(error).strip()}).") from None
        if len(cells) == len(self.cells_by_line):
            cells.index = pd.Index(np.arange(len(cells)) + self.header.first_row_line, name="line")
        else:
            cells.index = pd.Index(self._start_lines(), name="line")
        for place in range(len(self.names), self.width):
            extra = _unguarded(cells[place]) != ""
            if extra.any():
                raise self._wrong_count(cells.index[extra.argmax()])
        return cells

    def _start_lines(self) -> list[int]:
        """The line on which each row starts, for a table with line breaks inside cells.

        A quotation mark that was never closed looks the same to pandas, and swallows rows. It is refused here.
        """
        lines, first = [self.header.first_row_line], self.header.first_row_line
        text = io.StringIO(self.content.decode(), newline="")
        for cells, next_line in records(self.path, text, self.header.separator, first):
            self.cells_by_line[lines[-1] - first] = len(cells)
            self.is_filled[lines[-1] - first] = bool("".join(cells).strip())
            lines.append(next_line)
        return lines[:-1]

    def _kept(self, starts: np.ndarray, keep_empty: bool) -> np.ndarray:
        """For the rows that start on these lines, counted from 0, whether each is data."""
        filled = self.is_filled[starts]
        if not keep_empty or filled.all():
            return filled
        above_data = np.logical_or.accumulate(filled[::-1])[::-1]
        if len(self.names) > 1:
            return filled | (above_data & (self.cells_by_line[starts] > 1))
        has_cell = (self.cells_by_line > 1) | (self._count_by_line('"') > 0)
        blank = above_data & ~filled & ~has_cell[starts]
        if blank.any():
            line = self.header.first_row_line + starts[blank.argmax()]
            raise DbnavError(f"{self.path}:{line}: a blank line. Delete it, or write NA for a missing value.")
        return above_data

    def _count_by_line(self, character: str) -> np.ndarray:
        """How often a character occurs in each line."""
        others = bytes(set(range(256)) - set(f"{character}\n".encode()))
        return self._lengths_without(others)

    def _lengths_without(self, characters: bytes) -> np.ndarray:
        """The length of each line, once these characters are taken out."""
        rest = np.frombuffer(self._lines.translate(None, characters), np.uint8)
        return np.diff(np.flatnonzero(rest == ord("\n")), prepend=-1) - 1

    def _check_size(self, lines: int, columns: int) -> None:
        if lines > MAX_LINES or columns > MAX_COLUMNS or lines * columns > MAX_CELLS:
            raise DbnavError(
                f"{self.path}: the table is over the limit of {MAX_LINES:,} lines, {MAX_COLUMNS:,} columns or "
                f"{MAX_CELLS:,} cells. Split it, or keep such data in .npz files."
            )

    def _wrong_count(self, line: int) -> DbnavError:
        count = self.cells_by_line[line - self.header.first_row_line]
        return DbnavError(
            f"{self.path}:{line}: the row has {count} cells, but the header has {len(self.names)}. Give every column "
            "a cell, and put quotation marks around a cell that holds the separator or a decimal comma."
        )


def _unguarded(column: pd.Series) -> pd.Categorical:
    """A categorical column with each distinct cell as `unguarded` gives it."""
    import pandas as pd

    same, distinct = pd.factorize(np.array([unguarded(cell) for cell in column.cat.categories.tolist()], object))
    return pd.Categorical.from_codes(same[column.cat.codes], pd.Index(distinct))
