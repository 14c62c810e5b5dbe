"""The errors that a user can cause."""

import math
import numbers
import unicodedata
from collections.abc import Iterable
from typing import Any

SHOWN_PROBLEMS = 50


class DbnavError(Exception):
    """A mistake in a model, a data file or a call. The message names the place and the cause."""


def check_number(name: str, value: Any, lowest: float, highest: float = math.inf, whole: bool = False) -> None:
    """Refuse an argument that is no number within the limits."""
    is_number = isinstance(value, (int, numbers.Integral if whole else numbers.Real))
    if is_number and lowest <= value <= highest:
        return
    kind = "whole number" if whole else "number"
    limits = f"from {lowest:,} to {highest:,}" if highest < math.inf else f"of {lowest:,} or more"
    raise DbnavError(f"`{name}` must be a {kind} {limits}, not {value!r}")


def refuse(problems: Iterable[str]) -> None:
    """Raise one error that lists the problems, if there are any."""
    lines = list(dict.fromkeys(problems))
    if len(lines) > SHOWN_PROBLEMS:
        lines[SHOWN_PROBLEMS:] = [f"... and {len(lines) - SHOWN_PROBLEMS} more"]
    if lines:
        raise DbnavError("\n".join(lines))


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or lists the known names when none is near."""
    import difflib  # only an error needs it, and it is slow to import

    names = list(known)
    folded = {candidate.lower(): candidate for candidate in names}
    if nearest := difflib.get_close_matches(name.lower(), folded, n=1):
        if _looks(near := folded[nearest[0]]) == _looks(name) and near != name:
            return f"It looks like '{near}', but its characters are {name!a}, not {near!a}."
        return f"Did you mean '{near}'?"
    if not names:
        return ""
    return f"Known: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."


def _looks(text: str) -> str:
    """The same for an accent typed as one character or as two, and with or without invisible characters."""
    return "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text)))
