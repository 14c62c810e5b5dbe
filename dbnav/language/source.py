"""The parts of a model file, each with its place, and the errors that point at them."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dbnav.errors import DbnavError, suggestion

TRUE_WORDS = ("true", "yes", "on")


class Place(NamedTuple):
    """Where something was written. `line` counts from 1; it is 0 for a model given as a dictionary."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 1
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column + 1}" if self.line else self.file

    def excerpt(self) -> str:
        """The source line with the place underlined."""
        start = max(0, self.column - 80)
        shown = self.text[start : start + 160]
        carets = "^" * max(1, min(self.length, len(shown) - self.column + start))
        return f"{self.line:5} | {shown}\n      | {' ' * (self.column - start)}{carets}"


class ModelError(DbnavError):
    """A mistake at one place of a model file."""

    def __init__(self, place: Place, cause: str, hint: str = "", subject: str = "") -> None:
        super().__init__(place, cause, hint)
        self.place, self.cause, self.hint, self.subject = place, cause, hint, subject

    def __str__(self) -> str:
        lines = [": ".join(filter(None, [str(self.place), self.subject, self.cause]))]
        if self.place.text:
            lines.append(self.place.excerpt())
        return "\n".join(filter(None, [*lines, self.hint]))


@contextmanager
def about_node(name: str) -> Iterator[None]:
    """Name the node in every `ModelError` raised inside."""
    try:
        yield
    except ModelError as error:
        error.subject = error.subject or f"node '{name}'"
        raise


class Entry:
    """A value of a model file: a dict or list of entries, a scalar, or (from Python) an array. Nothing changes one."""

    __slots__ = ("key_place", "place", "value")

    def __init__(self, value: Any, place: Place, key_place: Place | None = None) -> None:
        self.value, self.place, self.key_place = value, place, key_place

    def holding(self, value: Any) -> "Entry":
        """Another value in the same place."""
        return Entry(value, self.place, self.key_place)

    def error(self, cause: str, hint: str = "") -> ModelError:
        return ModelError(self.place, cause, hint)

    def key_error(self, cause: str, hint: str = "") -> ModelError:
        return ModelError(self.key_place or self.place, cause, hint)

    def mapping(self, known: Collection[str] | None = None, hints: Mapping[str, str] = {}) -> dict[str, "Entry"]:
        """The entries by key. A key outside `known` is an error, which has any advice that `hints` hold for it."""
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error("expected `key: value` pairs here")
        for key, entry in self.value.items():
            if known is not None and key not in known:
                raise entry.key_error(f"unknown key '{key}'", hints.get(key.lower()) or suggestion(key, known))
        return self.value

    def items(self) -> list["Entry"]:
        """The entries of a list; anything else counts as a list of one."""
        if isinstance(self.value, np.ndarray):
            return [Entry(item if item.ndim else item.item(), self.place) for item in self.value]
        return self.value if isinstance(self.value, list) else [] if self.value is None else [self]

    def text(self) -> str:
        if self.value is None:
            raise self.error("a value is missing here", "If null is meant as a name, put quotes around it.")
        if isinstance(self.value, dict | list | np.ndarray):
            raise self.error("expected a name or an expression here")
        return str(self.value).lower() if isinstance(self.value, bool) else str(self.value)

    def is_flag(self) -> bool:
        return not isinstance(self.value, list) and self.text().lower() in (*TRUE_WORDS, "false", "no", "off")

    def flag(self) -> bool:
        word = self.text().lower()
        if not self.is_flag():
            raise self.error(f"expected true or false, not '{self.text()}'")
        return word in TRUE_WORDS

    def plain(self, most_listed: float = math.inf) -> Any:
        """The value without places, as JSON can hold it. An array of more than `most_listed` numbers stays an array."""
        if isinstance(self.value, dict):
            return {key: entry.plain(most_listed) for key, entry in self.value.items()}
        if isinstance(self.value, list):
            return [entry.plain(most_listed) for entry in self.value]
        if isinstance(self.value, np.ndarray) and self.value.size <= most_listed:
            return self.value.tolist()
        return self.value
