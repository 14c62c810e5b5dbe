"""YAML text or Python data to entries."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import yaml

from dbnav.language.source import Entry, ModelError, Place

MAX_DEPTH = 64
MAX_VALUES = 2_000_000
VALUE_CHARACTERS = 32
"""A text counts as one more value for each stretch of this length, since a saved model writes its aliases out."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NUMBER = re.compile(r"[-+]?(?:(0|[1-9][0-9]{0,17})|((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_CURLY = re.compile("[\u2018\u201a\u201c\u201e][^\u2018-\u201e]*[\u2018\u2019\u201c\u201d]")
_SURROGATE_PAIR = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
"""How JSON escapes a character such as an emoji. It is the one escape of JSON's that YAML lacks."""
_QUOTE_HINT = 'YAML gives commas, brackets and quotes a meaning of its own: quote this expression, as in "min(a, 3)".'
_HINTS = {
    r"^```": "Remove the Markdown fences around the model.",
    r"^ *\t": "Indent with spaces, not tabs.",
    r"\w\[t ?- ?\d+\]": "The frame before is prev(x), and the one before that prev(prev(x)).",
    r"\b(equals|when|until|weight|run_length_of):": _QUOTE_HINT,
    r": .*: [^}]*$": "Put quotes around a text that holds a colon.",
    r"^[^\[{]*$": "Check this line and the one before: `key: value` with a space, and keys of one level aligned.",
}


def read_yaml(text: str, file: str) -> Entry:
    """Parse one YAML document. Only true, false, null and decimal numbers are not text: `on` and `010` are names."""
    text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    reader = _Reader(text.replace("\N{NO-BREAK SPACE}", " "), file)  # as pasted from a web page
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        place = reader.place(error.problem_mark, error.problem_mark)
        hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, place.text[:200])), "")
        raise ModelError(place, f"not valid YAML: {error.problem}", hint) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise ModelError(Place(file), f"not plain UTF-8 text: {str(error).splitlines()[0]}") from None


def read_python(data: Any, file: str, depth: int = 0) -> Entry:
    """Wrap dictionaries, lists, arrays and scalars as entries."""
    place = Place(file)
    if depth > MAX_DEPTH:
        raise ModelError(place, f"nested more than {MAX_DEPTH} deep")
    if isinstance(data, np.ndarray | np.generic):
        if data.ndim and data.dtype.kind in "biuf":
            own = data.copy()
            own.flags.writeable = False  # A distribution shares it, so that a large table is held only once.
            return Entry(own, place)
        data = data.tolist()
    if isinstance(data, Mapping):
        return Entry(
            {_text(str(key), place): read_python(value, file, depth + 1) for key, value in data.items()}, place
        )
    if isinstance(data, range) and data[MAX_VALUES:]:
        raise ModelError(place, f"a range has more than {MAX_VALUES:,} values")
    if isinstance(data, list | tuple | range):
        return Entry([read_python(value, file, depth + 1) for value in data], place)
    if isinstance(data, int) and abs(data) > 1e308:
        raise ModelError(place, "a number is above 1e308")
    if isinstance(data, str):
        return Entry(_text(data, place), place)
    if data is None or isinstance(data, int | float):
        return Entry(data, place)
    raise ModelError(place, f"a model cannot hold a {type(data).__name__}")


def _text(text: str, place: Place) -> str:
    if text.encode(errors="replace").decode() != text:
        raise ModelError(place, f"{text!a} is not valid Unicode")
    return text


def scalar(text: str) -> Any:
    """What an unquoted word stands for."""
    if number := _NUMBER.fullmatch(text):
        return int(text) if number[1] else float(text)
    return _WORDS.get(text.lower(), text)


class _Reader:
    """Builds entries from the parser's events, so that depth and alias expansion are limited as they are read."""

    def __init__(self, text: str, file: str) -> None:
        self.file, self.lines = file, [line.rstrip() for line in text.splitlines()]
        self.events: Iterator[Any] = yaml.parse("\n".join([*self.lines, ""]), _LOADER)
        self.anchors: dict[str, tuple[Entry, int, int]] = {}
        """Each with its number of values, and how many levels it has below it."""
        self.count = self.deepest = 0

    def place(self, start: Any, end: Any) -> Place:
        text = self.lines[start.line] if start.line < len(self.lines) else ""
        length = end.column - start.column if end.line == start.line else len(text) - start.column
        return Place(self.file, start.line + 1, start.column, length, text)

    def document(self) -> Entry:
        found = [
            self.entry(next(self.events), 0) for event in self.events if isinstance(event, yaml.DocumentStartEvent)
        ]
        found = [entry for entry in found if entry.value is not None]
        if len(found) > 1:
            raise found[1].error("a second YAML document starts here; a file holds one model")
        return found[0] if found else Entry(None, Place(self.file))

    def entry(self, event: Any, depth: int) -> Entry:
        place = self.place(event.start_mark, event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise ModelError(place, f"unknown anchor '{event.anchor}'")
            entry, size, levels = self.anchors[event.anchor]
            self.take(size, depth + levels, place)
            return entry
        if not event.anchor:
            return self.value(event, depth, place)
        before, deepest, self.deepest = self.count, self.deepest, depth
        entry = self.value(event, depth, place)
        self.anchors[event.anchor] = entry, self.count - before, self.deepest - depth
        self.deepest = max(self.deepest, deepest)
        return entry

    def take(self, values: int, depth: int, place: Place) -> None:
        self.count, self.deepest = self.count + values, max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise ModelError(place, f"nested more than {MAX_DEPTH} deep")
        if self.count > MAX_VALUES:
            raise ModelError(place, f"the file holds more than {MAX_VALUES:,} values, aliases included")

    def value(self, event: Any, depth: int, place: Place) -> Entry:
        if event.tag is not None:
            raise ModelError(place, f"YAML tags such as '{event.tag}' are not part of the language")
        if isinstance(event, yaml.ScalarEvent):
            self.take(1 + len(event.value) // VALUE_CHARACTERS, depth, place)
            if not (event.style or event.value.isascii()) and _CURLY.fullmatch(event.value):
                raise ModelError(place, "curly quotes are not quotes to YAML", "Use straight ones, or none.")
            return Entry(event.value if event.style else scalar(event.value), place)
        self.take(1, depth, place)
        if isinstance(event, yaml.SequenceStartEvent):
            return Entry([self.entry(item, depth + 1) for item in self.until_end()], place)
        return Entry(self.pairs(depth, event.flow_style), place)

    def until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def pairs(self, depth: int, in_braces: bool) -> dict[str, Entry]:
        pairs: dict[str, Entry] = {}
        for event in self.until_end():
            key, entry = self.entry(event, depth + 1), self.entry(next(self.events), depth + 1)
            name = event.value if isinstance(event, yaml.ScalarEvent) else key.text()  # as typed, even `True` or `1.10`
            if name in pairs:
                first = pairs[name].key_place or key.place
                raise key.error(f"'{name}' is declared twice, on line {first.line} and on line {key.place.line}")
            if in_braces and isinstance(entry.value, str) and entry.value.count("(") > entry.value.count(")"):
                raise entry.error("a bracket is left open, as when YAML splits an expression at a comma", _QUOTE_HINT)
            pairs[name] = Entry(entry.value, entry.place, key.place)
        merged = pairs.pop("<<").items() if "<<" in pairs else []  # YAML's merge key: earlier mappings win
        return {name: entry for base in reversed(merged) for name, entry in base.mapping().items()} | pairs
