"""Plain text's tables, lists and paragraphs."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

WIDTH = 110
MOST_LISTED = 8

Facts = Mapping[str, Any]


def table(header: list[str], rows: Sequence[list[str]], sides: str) -> Iterator[str]:
    """The lines of a table. `sides` has `<` or `>` for each column's alignment."""
    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = zip(row, sides, widths, strict=True)
        yield "  " + "  ".join(f"{cell:{side}{width + len(cell) - cell_len(cell)}}" for cell, side, width in cells)


def assigned(values: Mapping[str, str]) -> str:
    """As in `a=1, b=2`."""
    return listed([f"{name}={value}" for name, value in values.items()], 12)


def listed(items: Sequence[str], most: int = MOST_LISTED) -> str:
    """As in `a, b and 3 more`."""
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def rest(items: Sequence[Any], shown: int, what: str) -> list[str]:
    """A line that counts the items past those `shown`, if there are any."""
    return [f"  ... and {len(items) - shown:,} more {what}; --json has them all"] if len(items) > shown else []


def wrapped(text: str, indent: int = 0) -> str:
    """A paragraph. If it is indented, its later lines are indented further."""
    first = " " * indent
    later = first + "  " if indent else ""
    return textwrap.TextWrapper(WIDTH, first, later, break_long_words=False, break_on_hyphens=False).fill(text)
