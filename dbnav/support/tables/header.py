"""Finding a table's header among the titles above it, and with it the separator and the columns' names."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dbnav.errors import DbnavError, suggestion
from dbnav.support.tables.cells import PLAIN_NUMBER, unguarded

MAX_LINE_BYTES = 2**20
MAX_COLUMNS = 20_000
HEADER_LINES = 50
SEPARATORS = ",;\t|"


class Header(NamedTuple):
    cells: list[str]
    separator: str
    line: int
    first_row_line: int
    """The line on which the rows start."""
    size_bytes: int
    """The size of the header and all above it, in UTF-8."""


def find_header(path: Path, text: str, expected: Collection[str]) -> Header:
    """The first row with the most of the `expected` names. `text` is the start of the file."""
    lines = list(islice(io.StringIO(text, newline=""), HEADER_LINES))
    if any(len(line) >= MAX_LINE_BYTES for line in lines):
        raise DbnavError(f"{path}: a line is over the limit of {MAX_LINE_BYTES >> 20} MB.")
    wanted = {fold(name) for name in expected}
    candidates = []
    for skipped, line in enumerate(lines):
        for separator in SEPARATORS:
            # Only quoting is dropped here: a line that `csv` would refuse is reported later, with its number.
            names = set(map(fold, set(line.replace('"', "").split(separator, MAX_COLUMNS)))) - {""}
            if line.strip(SEPARATORS + ' "\r\n'):
                rank = (len(wanted & names), len(names) > 1 and not wanted, -skipped, len(names))
                candidates.append((rank, separator, skipped))
    if not candidates:
        raise DbnavError(f"{path}: no header row in the first {HEADER_LINES} lines; the file looks empty.")
    _, separator, skipped = max(candidates, key=lambda candidate: candidate[0])
    cells, next_line = next(records(path, iter(lines[skipped:]), separator, skipped + 1))
    return Header(cells, separator, skipped + 1, next_line, len("".join(lines[: next_line - 1]).encode()))


def records(path: Path, lines: Iterator[str], separator: str, first_line: int) -> Iterator[tuple[list[str], int]]:
    """The cells of each row, and the line on which the next row starts. Faulty quoting is refused."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            line = first_line + reader.line_num
            yield cells, line
    except csv.Error as error:
        raise DbnavError(f"{path}:{line}: not valid CSV ({error}). Check this row's quotation marks.") from None


def column_names(path: Path, header: Header, required: Collection[str], expected: Collection[str]) -> list[str]:
    """A name for each column up to the last named one; "" for a column without a heading, which is not read."""
    place, written = f"{path}:{header.line}", [unguarded(cell) for cell in header.cells]
    while written and not written[-1]:
        written.pop()
    # An exact match comes first, because case can matter: OpenFace writes both x_0 and X_0.
    exact = set(expected)
    spelling = {fold(name): name for name in exact.difference(written)}
    names = [name if name in exact else spelling.get(fold(name), name) for name in written]
    if not exact.intersection(names) and all(PLAIN_NUMBER.fullmatch(name.replace(",", ".")) for name in names):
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


def fold(name: str) -> str:
    """A name without case or spacing, nor the "# " that `np.savetxt` puts before a header."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name.removeprefix("# "))).casefold()
