"""Files with lines of `start end label`: HTK's (The HTK Book, "Transcriptions and Label Files"), GRID's and TIMIT's."""

import re
import unicodedata
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from dbnav.corpora.spans import MAX_BYTES, NUMBER, PAUSES, Span, Tiers
from dbnav.errors import DbnavError
from dbnav.media.probe import Stamp, stamp
from dbnav.support.files import read_text

GRID_TICKS_PER_S = 25_000
TIMIT_TICKS_PER_S = 16_000
HTK_TICKS_PER_S = 10_000_000
_LONGEST_PHONE = 3
_CELL = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\])++\1(?!\S)|\S+""")
_SHORTEST_MEAN_S = 0.002  # times in samples or milliseconds, taken for ticks, come out shorter
_IN_CONTEXT = re.compile(r"(?:[^-+]+-)?([^-+]+)\+.+|[^-+]+-([^-+]+)")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2})|\\(['\"\\])")

Lines = list[tuple[int, str]]


def read_align(path: Path) -> Tiers:
    """GRID's word times."""
    rows = [(number, *_timed(path, number, line, GRID_TICKS_PER_S, 3)) for number, line in _lines(path)]
    spans = [(number, Span(cells[0], start_s, end_s)) for number, start_s, end_s, cells in rows]
    _check_unit(path, spans, "GRID's unit of time is 1/25,000 s.")
    return {"words": spans}


def read_timit(path: Path) -> Tiers:
    """TIMIT's phones (.PHN), words (.WRD) or sentence (.TXT). Phones come with the words of a .WRD file beside them."""
    name = {".phn": "phones", ".wrd": "words", ".txt": "sentence"}[path.suffix.lower()]
    spans: list[tuple[int, Span]] = []
    for number, line in _lines(path):
        start_s, end_s, cells = _timed(path, number, line, TIMIT_TICKS_PER_S, 1000 if name == "sentence" else 3)
        if name == "words" and spans and spans[-1][1].start_s <= start_s < spans[-1][1].end_s <= end_s:
            # Two words that share a sound, as in "gas station", both list it. Each gets half.
            line_before, before = spans[-1]
            start_s = (start_s + before.end_s) / 2
            spans[-1] = line_before, replace(before, end_s=start_s)
        spans.append((number, Span(" ".join(cells), start_s, end_s)))
    _check_unit(path, spans, "TIMIT's unit of time is a sample at 16 kHz.")
    words = path.with_suffix(".WRD" if path.suffix.isupper() else ".wrd")
    if name == "phones" and words.is_file():
        return {name: spans, **read_timit(words)}
    return {name: spans}


def read_lab(path: Path) -> Tiers:
    """One recording's HTK label file."""
    return _levels(path, _lines(path))


def read_mlf(path: Path, recording: Path | None) -> Tiers:
    """The entry of a master label file that has the recording's name, and its folder if the entries name those."""
    entries, folders = _master_file(path, stamp(path))
    if recording is None:
        raise DbnavError(f"{path}: a master label file serves many recordings; say whose labels to read.")
    folder, name = _folder_and_name(str(recording))
    found = entries.get(name, [])
    if folder and folder in folders:  # then s1/a.lab is not for s2/a.wav
        found = [entry for entry in found if entry[0] == folder] or [entry for entry in found if entry[0] in ("", "*")]
        name = f"{folder}/{name}"
    if len(found) != 1:
        raise DbnavError(f"{path}: there are {len(found)} entries for '{name}', and there must be one.")
    return _levels(path, found[0][1])


def _lines(path: Path) -> Lines:
    lines = enumerate(read_text(path, MAX_BYTES, "a label file").split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def _timed(path: Path, number: int, line: str, ticks_per_s: int, most_cells: int) -> tuple[float, float, list[str]]:
    """The start and end in seconds, and the other cells, of a line `start end label ...`."""
    cells = [cell[0] for cell in _CELL.finditer(line)]
    if not 3 <= len(cells) <= most_cells or not all(NUMBER.fullmatch(cell) and cell[0] != "-" for cell in cells[:2]):
        raise DbnavError(
            f"{path}:{number}: expected 'start end label', with times as numbers of 1/{ticks_per_s:,} s, "
            f"but found '{line[:60]}'."
        )
    return float(cells[0]) / ticks_per_s, float(cells[1]) / ticks_per_s, cells[2:]


def _check_unit(path: Path, spans: list[tuple[int, Span]], unit: str) -> None:
    """Refuse labels that are too short to be speech: their times must be in another unit."""
    if not spans:
        return
    last_line, total_s = spans[-1][0], spans[-1][1].end_s - spans[0][1].start_s
    if 0 <= total_s < _SHORTEST_MEAN_S * len(spans):
        raise DbnavError(f"{path}:{last_line}: the labels last {total_s * 1000:.3g} ms in all. {unit}")


def _levels(path: Path, lines: Lines) -> Tiers:
    """Lines of `start end label [score] [label [score]] ...`. A later label lasts until the next one on its level."""
    levels: list[list[tuple[int, Span]]] = []
    for number, line in lines:
        if line == "///":  # alternative transcriptions follow
            break
        start_s, end_s, (first, *others) = _timed(path, number, line, HTK_TICKS_PER_S, 9)
        labels = [first, *(cell for cell in others if not NUMBER.fullmatch(cell))]
        levels += [[] for _ in labels[len(levels) :]]
        for depth, level in enumerate(levels):
            if depth < len(labels):
                level.append((number, Span(_unquoted(labels[depth]), start_s, end_s)))
            elif _centre(first).casefold() not in PAUSES:
                level[-1] = level[-1][0], replace(level[-1][1], end_s=end_s)
    names = {0: [], 1: ["labels"], 2: ["phones", "words"], 3: ["states", "phones", "words"]}.get(len(levels))
    if names is None:
        raise DbnavError(f"{path}: a line has more than three labels (state, phone and word).")
    if levels:
        _check_unit(path, levels[0], "HTK's unit of time is 100 ns.")
    tiers = dict(zip(names, levels, strict=True))
    for name in ("phones", "labels"):
        if name in tiers and _have_contexts([span.label for _, span in tiers[name]]):
            tiers[name] = [(number, replace(span, label=_centre(span.label))) for number, span in tiers[name]]
    return tiers


def _have_contexts(labels: list[str]) -> bool:
    """Whether labels are phones in context. Words have hyphens too, but in biphones `a-b` always follows an `a`."""
    if any("+" in label for label in labels):
        return True
    spoken = [label for label in labels if _centre(label).casefold() not in PAUSES]
    for before, label in zip(["", *spoken], spoken, strict=False):
        left, hyphen, phone = label.rpartition("-")
        if len(phone) > _LONGEST_PHONE:
            return False
        if hyphen and left != _centre(before) and left.casefold() not in PAUSES:
            return False
    return True


def _unquoted(label: str) -> str:
    """HTK puts quotes around a label that could be misread, and writes each byte beyond ASCII in octal, as \\303."""
    if len(label) > 2 and label[0] == label[-1] and label[0] in "'\"":
        label = label[1:-1]
    if "\\" not in label:
        return label
    plain = _ESCAPE.sub(lambda escape: escape[2] or bytes([int(escape[1], 8)]), label.encode())
    return plain.decode(errors="backslashreplace")


def _centre(label: str) -> str:
    """The phone `b` of `a-b+c`, `a-b`, `b+c` or an HTS full-context label."""
    found = _IN_CONTEXT.fullmatch(label)
    return found[1] or found[2] if found else label


def _folder_and_name(text: str) -> tuple[str, str]:
    path = PureWindowsPath(unicodedata.normalize("NFC", text))  # which takes either slash
    return path.parent.name, path.stem


@lru_cache(maxsize=2)
def _master_file(path: Path, _: Stamp) -> tuple[dict[str, list[tuple[str, Lines]]], set[str]]:
    """File name without its suffix -> the folder and lines of each entry; and all the folders. One parse serves all."""
    entries: dict[str, list[tuple[str, Lines]]] = {}
    lines: Lines | None = None
    for number, line in _lines(path):
        if line.startswith('"') and line.endswith('"'):
            (folder, name), lines = _folder_and_name(line.strip('"')), []
            entries.setdefault(name, []).append((folder, lines))
        elif line in (".", "#!MLF!#"):
            lines = None
        elif lines is None:
            raise DbnavError(f"{path}:{number}: expected a file's name in double quotes, but found '{line[:60]}'.")
        else:
            lines.append((number, line))
    return entries, {folder for found in entries.values() for folder, _ in found}
