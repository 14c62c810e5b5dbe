"""The errors that a user can cause."""

import unicodedata
from collections.abc import Iterable


class DbnavError(Exception):
    """A mistake in a model, a data file or a call. The message names the place and the cause."""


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
