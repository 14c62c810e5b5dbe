"""The one place where users' CSV tables are read, and the one place where CSV is written."""

from __future__ import annotations

import csv
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np

from dbnav.errors import DbnavError, suggestion
from dbnav.support.files import atomic_path, reading

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2**31
MAX_LINES = 20_000_000
MAX_LINE_BYTES = 2**20
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
HEADER_LINES = 50
SEPARATORS = ",;\t|"
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "none", "null"})
# Numbers are converted a block at a time, so that a long table is never held as strings.
BLOCK_CELLS = 20_000

_FORMULA_OR_PADDED = re.compile(r"\A'*[=+\-@\s]|\s\Z")
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_table(
    path: str | os.PathLike[str],
    *,
    required: Collection[str] = (),
    optional: Collection[str] = (),
    numeric: Collection[str] | Callable[[str], bool] = (),
    keep_empty_rows: bool = False,
) -> pd.DataFrame:
    """Read a UTF-8 table with a header row, separated by commas, semicolons, tabs or bars.

    The index of the result is each row's line in the file. Columns named in (or accepted by) `numeric` are float64,
    with NaN for an empty cell or a word in `MISSING`. Every other cell is stripped text, "" when empty.

    The header is the first row with the most of the expected names (`required`, `optional` and `numeric`); rows above
    it are titles. A column that matches an expected name up to case and spacing gets that name, and the others keep
    their own. Empty rows are skipped. Where a row is a frame, `keep_empty_rows` keeps rows of empty cells (`,,`) that
    have data below them.
    """
    import pandas as pd

    path = Path(path)
    expected = [*required, *optional, *(() if callable(numeric) else numeric)]
    is_numeric = numeric if callable(numeric) else set(numeric).__contains__
    with _open(path, expected) as (separator, records):
        header_line, header = next(records)
        names = _column_names(f"{path}:{header_line}", header, required, expected)
        _check_size(path, len(names))
        numbers = _Numbers(path, separator)
        converters = {name: numbers.convert if is_numeric(name) else _texts for name in names if name}
        shortest = max((i + 1 for i, name in enumerate(names) if name and is_numeric(name)), default=0)
        index, columns = _convert(_rows(path, records, len(names), shortest, keep_empty_rows), names, converters)
    if not len(index):
        raise DbnavError(f"{path}: the table has no rows below its header (line {header_line}).")
    numbers.check_decimal_marks()
    return pd.DataFrame(columns, index=pd.Index(index, name="line"), copy=False)


def has_column(path: Path, name: str, others: Collection[str] = ()) -> bool:
    """Whether a table's header has this column. `others` are further names by which to know the header."""
    with _open(path, [name, *others]) as (_, records):
        return _fold(name) in map(_fold, next(records)[1])


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame`, without its index, as UTF-8 CSV. The earlier file stays whole if writing fails.

    Text that a spreadsheet would run as a formula, or trim, gets a leading apostrophe, which `read_table` removes.
    """
    guarded = frame.rename(columns=_guard)
    for name in guarded.select_dtypes(exclude=["number", "bool"]):
        guarded[name] = guarded[name].astype(object).map(_guard)
    with atomic_path(path) as scratch:
        # With CRLF, the standard's line ending, a cell that holds either character is quoted.
        guarded.to_csv(scratch, index=False, encoding="utf-8", lineterminator="\r\n", compression=None)


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA_OR_PADDED.search(text)) and not _PLAIN_NUMBER.fullmatch(text)


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _needs_guard(cell) else cell


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell.strip()


def _texts(name: str, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
    distinct = {cell: _text(cell) for cell in set(cells)}
    return np.array([distinct[cell] for cell in cells], dtype=object)


def _fold(name: str) -> str:
    """A name without case or spacing, nor the "# " that `np.savetxt` puts before a header."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name.removeprefix("# "))).casefold()


@contextmanager
def _open(path: Path, expected: list[str]) -> Iterator[tuple[str, Iterator[tuple[int, list[str]]]]]:
    """The separator, and the records from the header on."""
    with reading(path, MAX_BYTES, "a table"), path.open(encoding="utf-8-sig", newline="") as file:
        try:
            head = list(islice(_lines(path, file), HEADER_LINES))
            separator, skipped = _find_header(path, head, expected)
            yield separator, _records(path, chain(head[skipped:], _lines(path, file)), separator, skipped)
        except UnicodeDecodeError:
            raise DbnavError(f"{path}: not UTF-8 text. Save the table as 'CSV UTF-8'.") from None


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise DbnavError(f"{path}: a line is over the limit of {MAX_LINE_BYTES >> 20} MB.")
        yield line


def _check_size(path: Path, columns: int) -> None:
    """Counting line ends takes a small part of the time that reading the rows would."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 1 << 20), b"")
        for lines in accumulate(max(block.count(b"\n"), block.count(b"\r")) for block in blocks):
            if lines > MAX_LINES or columns > MAX_COLUMNS or lines * columns > MAX_CELLS:
                raise DbnavError(
                    f"{path}: the table is over the limit of {MAX_LINES:,} lines, {MAX_COLUMNS:,} columns or "
                    f"{MAX_CELLS:,} cells. Split it, or keep such data in .npz files."
                )


def _find_header(path: Path, head: list[str], expected: list[str]) -> tuple[str, int]:
    """The separator, and the number of lines above the header."""
    wanted = {_fold(name) for name in expected}
    candidates = []
    for skipped, line in enumerate(head):
        for separator in SEPARATORS:
            # Only quoting is dropped here: a line that `csv` would refuse is reported later, with its number.
            cells = set(map(_fold, set(line.replace('"', "").split(separator, MAX_COLUMNS)))) - {""}
            if line.strip(SEPARATORS + ' "\r\n'):
                rank = (len(wanted & cells), len(cells) > 1 and not wanted, -skipped, len(cells))
                candidates.append((rank, separator, skipped))
    if not candidates:
        raise DbnavError(f"{path}: no header row in the first {HEADER_LINES} lines; the file looks empty.")
    _, separator, skipped = max(candidates, key=lambda candidate: candidate[0])
    return separator, skipped


def _records(path: Path, text: Iterable[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    written = ""
    reader = csv.reader(((written := each) for each in text), delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            # To `csv`, a line of spaces is an empty cell, as is "".
            yield line, [] if written.isspace() and separator not in written else cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DbnavError(f"{path}:{line}: not valid CSV ({error}). Check this row's quotation marks.") from None


def _column_names(place: str, header: list[str], required: Collection[str], expected: list[str]) -> list[str]:
    """A name for each column up to the last named one; "" for a column without a heading, which is not read."""
    written = [_text(cell) for cell in header]
    while written and not written[-1]:
        written.pop()
    # An exact match comes first, because case can matter: OpenFace writes both x_0 and X_0.
    spelling = {_fold(name): name for name in set(expected).difference(written)}
    exact = set(expected)
    names = [name if name in exact else spelling.get(_fold(name), name) for name in written]
    if not exact.intersection(names) and all(_PLAIN_NUMBER.fullmatch(name.replace(",", ".")) for name in names):
        raise DbnavError(f"{place}: the first row holds numbers. Add a header row that names the columns.")
    if len(names) == 1 and names[0] not in exact and len(exact.intersection(names[0].split())) > 1:
        raise DbnavError(f"{place}: the columns are separated by spaces. Use commas, semicolons or tabs.")
    for name, count in Counter(names).items():
        if name and count > 1:
            raise DbnavError(f"{place}: {count} columns are named '{name}'.")
    for name in required:
        if name not in names:
            hint = suggestion(name, [other for other in names if other and other not in exact])
            found = hint.replace("Did you mean", "Is it misspelt as").replace("Known:", "Its other columns:")
            raise DbnavError(f"{place}: the header has no column '{name}'. {found}".strip())
    return names


def _rows(
    path: Path, records: Iterable[tuple[int, list[str]]], width: int, shortest: int, keep_empty: bool
) -> Iterator[tuple[int, list[str]]]:
    """The data rows, each `width` cells long. A row may leave out its last cells, down to `shortest`."""
    waiting: list[tuple[int, list[str]]] = []
    for line, cells in records:
        if not "".join(cells).strip():
            if keep_empty and (len(cells) > 1 or width == 1):
                waiting.append((line, cells))
            continue
        for empty_line, empty in waiting:
            if not empty:
                raise DbnavError(f"{path}:{empty_line}: a blank line. Delete it, or write NA for a missing value.")
            yield empty_line, [""] * width
        waiting.clear()
        if len(cells) != width:
            if len(cells) < shortest or "".join(cells[width:]).strip():
                raise DbnavError(
                    f"{path}:{line}: the row has {len(cells)} cells, but the header has {width}. Give every column "
                    "a cell, and put quotation marks around a cell that holds the separator or a decimal comma."
                )
            cells = (cells + [""] * width)[:width]
        yield line, cells


def _convert(
    rows: Iterator[tuple[int, list[str]]],
    names: list[str],
    converters: Mapping[str, Callable[[str, Sequence[str], Sequence[int]], np.ndarray]],
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The line numbers and the named columns."""
    index = [np.empty(0, int)]
    parts = {name: [convert(name, (), ())] for name, convert in converters.items()}
    while block := list(islice(rows, max(100, BLOCK_CELLS // len(names)))):
        lines, cells = zip(*block, strict=True)
        index.append(np.array(lines))
        for name, column in zip(names, zip(*cells, strict=True), strict=True):
            if name:
                parts[name].append(converters[name](name, column, lines))
    return np.concatenate(index), {name: np.concatenate(parts.pop(name)) for name in converters}


class _Numbers:
    """Converts one file's numeric cells, and remembers enough to tell a decimal comma from a thousands mark."""

    def __init__(self, path: Path, separator: str) -> None:
        self.path = path
        self.has_point = False
        self.first_comma = ""
        self.comma_is_decimal = separator == ";"

    def convert(self, name: str, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        self.has_point = self.has_point or "." in "".join(cells)
        try:
            return np.array([cell or "nan" for cell in cells], dtype=float)
        except ValueError:
            return np.array([self._number(name, cell.strip(), line) for cell, line in zip(cells, lines, strict=True)])

    def _number(self, name: str, cell: str, line: int) -> float:
        if cell.casefold() in MISSING:
            return np.nan
        if "," in cell:
            self.first_comma = self.first_comma or f"{self.path}:{line}: '{cell}' in column '{name}'"
            self.comma_is_decimal = self.comma_is_decimal or not _THOUSANDS.fullmatch(cell)
        try:
            return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise DbnavError(
                f"{self.path}:{line}: '{cell}' in column '{name}' is not a number. Write it without units or "
                "thousands marks, or leave the cell empty if it is missing."
            ) from None

    def check_decimal_marks(self) -> None:
        if self.first_comma and self.has_point:
            raise DbnavError(f"{self.first_comma} has a comma, but other numbers have a point. Use one decimal mark.")
        if self.first_comma and not self.comma_is_decimal:
            raise DbnavError(
                f"{self.first_comma} could hold a decimal comma or a thousands mark. Use a decimal point, and no "
                "thousands marks."
            )
