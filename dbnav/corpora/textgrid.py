"""Praat's TextGrid files, in their text forms."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dbnav.corpora.spans import MAX_BYTES, NUMBER, Span, Tiers
from dbnav.errors import DbnavError
from dbnav.support.files import atomic_path, read_text

_TOKEN = re.compile(r'"((?:[^"]++|"")*+)"|![^\n]*|([^\s"=]+)')


def read_textgrid(path: Path) -> Tiers:
    """The interval tiers. The long form is the short one with comments, so both are a row of strings and numbers."""
    tokens, line = _tokens(read_text(path, MAX_BYTES, "a label file")), 1

    def take(kind: type, what: str) -> Any:
        nonlocal line
        line, value = next(tokens, (line, None))
        if kind is int and isinstance(value, float) and value.is_integer() and value >= 0:
            return int(value)
        if not isinstance(value, kind):
            raise DbnavError(
                f"{path}:{line}: expected {what}, but {'the file ends' if value is None else f'found {value!r:.60}'}."
            )
        return value

    if not take(str, "a TextGrid saved as text").startswith("ooTextFile") or take(str, '"TextGrid"') != "TextGrid":
        raise DbnavError(f"{path}: not a TextGrid saved as a text file or a short text file.")
    tiers: Tiers = {}
    take(float, "the start time"), take(float, "the end time")
    for _ in range(take(int, "the number of tiers")):
        kind, name = take(str, "a tier's class"), take(str, "a tier's name").strip()
        if kind not in ("IntervalTier", "TextTier"):
            raise DbnavError(f"{path}:{line}: expected an IntervalTier or a TextTier, but found '{kind[:60]}'.")
        take(float, "the tier's start time"), take(float, "the tier's end time")
        spans = []
        for _ in range(take(int, "the tier's size")):
            times = [take(float, "a time in seconds") for _ in range(2 if kind == "IntervalTier" else 1)]
            spans.append((line, Span(take(str, "a label in double quotes"), times[0], times[-1])))
        if kind == "IntervalTier":
            tiers[f"{name} {len(tiers) + 1}" if name in tiers else name] = spans
    if extra := next(tokens, None):
        raise DbnavError(f"{path}:{extra[0]}: the file goes on after its last tier, so a `size` above is too small.")
    return tiers


def write_textgrid(tiers: Mapping[str, Sequence[Span]], duration_s: float, path: str | os.PathLike[str]) -> None:
    """One interval tier for each key, in Praat's long text form. Gaps between words become empty intervals."""
    span = ["xmin = 0", f"xmax = {duration_s}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, words) in enumerate(tiers.items(), 1):
        edges = [0.0, *(time for word in words for time in (word.start_s, word.end_s)), duration_s]
        texts = ["", *(text for word in words for text in (word.label, ""))]
        intervals = [each for each in zip(edges, edges[1:], texts, strict=False) if each[1] > each[0]]
        tier = ['class = "IntervalTier"', f"name = {_quoted(name)}", *span, f"intervals: size = {len(intervals)}"]
        for position, (start, end, text) in enumerate(intervals, 1):
            tier += [
                f"intervals [{position}]:",
                f"    xmin = {start}",
                f"    xmax = {end}",
                f"    text = {_quoted(text)}",
            ]
        lines += [f"    item [{number}]:", *(" " * 8 + line for line in tier)]
    with atomic_path(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _tokens(text: str) -> Iterator[tuple[int, str | float]]:
    """Each quoted string and free-standing number, with its line."""
    line, reached = 1, 0
    for token in _TOKEN.finditer(text):
        line, reached = line + text.count("\n", reached, token.start()), token.start()
        if token[1] is not None:
            yield line, token[1].replace('""', '"')
        elif token[2] and NUMBER.fullmatch(token[2]):
            yield line, float(token[2])
