"""Manifests: one CSV row per utterance, naming its speaker, its words and its files."""

import difflib
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dbnav.errors import DbnavError
from dbnav.media.recording import HIGHEST_FPS, LARGEST_OFFSET_MS, Recording
from dbnav.support.tables import read_table, write_table

REQUIRED = ("speaker", "path")
OPTIONAL = ("text", "session", "video", "landmarks", "alignment", "offset_ms", "fps", "simulated")
FILE_COLUMNS = ("path", "video", "landmarks", "alignment")
MAX_PROBLEMS = 100
_YES = ("yes", "y", "true", "1")
_NO = ("no", "n", "false", "0", "")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_PUNCTUATION = '.,;:!?"()\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}'

Row = Mapping[str, str | Path]


@dataclass(frozen=True)
class Utterance:
    """One row. `words` is empty without a transcript, and `line` is the row's line in the manifest."""

    speaker: str
    words: tuple[str, ...]
    session: str | None
    recording: Recording
    alignment: Path | None
    line: int


@dataclass(frozen=True)
class Manifest:
    """A checked manifest. `simulated` is true when any of its rows says so."""

    path: Path
    utterances: tuple[Utterance, ...]
    simulated: bool


def split_words(text: str) -> tuple[str, ...]:
    """The words of a transcript in the form in which they are compared: lower case, without punctuation.

    >>> split_words("Bin blue, NOW.")
    ('bin', 'blue', 'now')
    """
    words = unicodedata.normalize("NFC", text.casefold()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split()
    return tuple(bare for word in words if (bare := word.strip(_PUNCTUATION)))


def read_manifest(path: str | os.PathLike[str]) -> Manifest:
    """Read and check a manifest. One error lists its faulty rows and missing files, up to `MAX_PROBLEMS`."""
    path = Path(path)
    table = read_table(path, required=REQUIRED, optional=OPTIONAL)
    _refuse_misspelt_columns(path, list(table.columns))
    table = table.reindex(columns=[*REQUIRED, *OPTIONAL], fill_value="")
    folder = path.absolute().parent
    has_sessions = any(table["session"])
    spellings: dict[str, dict[str, str]] = {"speaker": {}, "session": {}}
    utterances, problems = [], []
    for line, row in zip(table.index.tolist(), table.to_dict("records"), strict=True):
        faults = [f"'{column}' is empty" for column in REQUIRED if not row[column]]
        if has_sessions and not row["session"]:
            faults.append("'session' is empty, but other rows have one")
        if row["simulated"].casefold() not in _YES + _NO:
            faults.append(f"'simulated' must be yes or no, not '{row['simulated']}'")
        offset_ms = _milliseconds(row["offset_ms"])
        if row["offset_ms"] and offset_ms is None:
            faults.append(f"'offset_ms' must be a number of milliseconds, such as -1200, not '{row['offset_ms']}'")
        fps = _frame_rate(row["fps"])
        if row["fps"] and fps is None:
            faults.append(f"'fps' must be a number of frames a second, such as 29.97, not '{row['fps']}'")
        for column, seen in spellings.items():
            name = row[column] = unicodedata.normalize("NFC", row[column])
            if (first := seen.setdefault(name.casefold(), name)) != name:
                faults.append(f"{column} '{name}' differs from '{first}' only in case; spell them alike, or rename one")
        files = {column: _find(folder, row[column]) for column in FILE_COLUMNS if row[column]}
        faults += [f"no such file: {row[column]}" for column, file in files.items() if not os.path.exists(file)]
        problems += [f"{path}:{line}: {fault}" for fault in faults]
        if not faults:
            # A linked file keeps its own name, because the suffix tells its format.
            files = {column: file.parent.resolve() / file.name for column, file in files.items()}
            recording = Recording(
                files["path"], files.get("video"), files.get("landmarks"), fps=fps, offset_ms=offset_ms
            )
            words, session = split_words(row["text"]), row["session"] or None
            utterances.append(Utterance(row["speaker"], words, session, recording, files.get("alignment"), line))
        if len(problems) > MAX_PROBLEMS:
            problems.append(f"{path}: any rows below line {line} were not checked.")
            break
    if any("no such file" in problem for problem in problems):
        problems.append(f"Paths are relative to the manifest's folder, {folder}.")
    if problems:
        raise DbnavError("\n".join(problems))
    return Manifest(path, tuple(utterances), any(cell.casefold() in _YES for cell in table["simulated"]))


def write_manifest(rows: Sequence[Row], path: str | os.PathLike[str]) -> None:
    """Write rows (column -> text or file) with their files relative to the manifest, and only the columns in use."""
    import pandas as pd

    target = Path(path).resolve()
    if any(isinstance(cell, Path) and cell.resolve() == target for row in rows for cell in row.values()):
        raise DbnavError(f"{path}: this is a file of the corpus. Choose another name for the manifest.")
    folder = Path(path).absolute().parent.resolve()

    def text(cell: str | Path) -> str:
        return cell if isinstance(cell, str) else Path(os.path.relpath(cell, folder)).as_posix()

    columns = [column for column in REQUIRED + OPTIONAL if any(row.get(column) for row in rows)]
    write_table(pd.DataFrame({column: [text(row.get(column, "")) for row in rows] for column in columns}), path)


def _milliseconds(cell: str) -> float | None:
    """The offset in a cell. None if it holds no number, or one like 1,200 whose mark may or may not be decimal."""
    cell = cell.replace("\N{MINUS SIGN}", "-").removesuffix("ms").strip()
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return number if abs(number) <= LARGEST_OFFSET_MS and not _MAY_BE_THOUSANDS.fullmatch(cell) else None


def _frame_rate(cell: str) -> float | None:
    """The rate in a cell such as 29,97 or 30000/1001. None if it holds none."""
    frames, _, seconds = cell.casefold().removesuffix("fps").replace(",", ".").partition("/")
    try:
        rate = float(frames) / float(seconds or 1)
    except (ValueError, ZeroDivisionError):
        return None
    return rate if 0 < rate <= HIGHEST_FPS else None


def _find(folder: Path, cell: str) -> Path:
    """A manifest must work on other systems: Windows writes backslashes, and macOS keeps accents apart from letters."""
    cell = cell.replace("\\", "/")
    spellings = (cell, unicodedata.normalize("NFC", cell), unicodedata.normalize("NFD", cell))
    return folder / (cell if cell.isascii() else next((s for s in spellings if os.path.exists(folder / s)), cell))


def _refuse_misspelt_columns(path: Path, columns: list[str]) -> None:
    """Users may add columns of their own, but to ignore `sesion` would let a day into both training and test."""
    absent = [name for name in OPTIONAL if name not in columns and name != "fps"]  # `fs` is no misspelling of it
    for column in columns:
        if column not in REQUIRED + OPTIONAL and (near := difflib.get_close_matches(column.lower(), absent, 1, 0.75)):
            raise DbnavError(f"{path}: unknown column '{column}'. Did you mean '{near[0]}'? If not, rename it.")
