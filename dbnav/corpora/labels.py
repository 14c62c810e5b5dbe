"""Time-aligned labels: GRID's `.align`, HTK's `.lab`, `.rec` and `.mlf`, Praat's `.TextGrid`, and TIMIT's files."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dbnav.corpora.htk_labels import read_align, read_lab, read_mlf, read_timit
from dbnav.corpora.spans import PAUSES, Span, Tiers
from dbnav.corpora.textgrid import read_textgrid
from dbnav.errors import DbnavError, suggestion

PHONEME_TIER = re.compile(r"phon|segment|^mau$", re.IGNORECASE)
WORD_TIER = re.compile(r"word|^ort", re.IGNORECASE)
MAX_TIME_S = 1_000_000


def read_labels(
    path: str | os.PathLike[str], tier: str | None = None, recording: Path | None = None
) -> tuple[str, tuple[Span, ...]]:
    """A tier's name and its spans, without pauses. By default the tier of phonemes, else of words, else the only one.

    `recording` says whose labels to take from an HTK master label file.
    """
    return _read(Path(path), tier, recording, (PHONEME_TIER, WORD_TIER))


def read_alignment(path: str | os.PathLike[str], recording: Path | None = None) -> tuple[Span, ...]:
    """The spoken words, in lower case: the tier of words, or the only tier."""
    _, spans = _read(Path(path), None, recording, (WORD_TIER,))
    return tuple(replace(span, label=span.label.casefold()) for span in spans)


def _read(
    path: Path, name: str | None, recording: Path | None, preferred: Iterable[re.Pattern[str]]
) -> tuple[str, tuple[Span, ...]]:
    tiers = _tiers(path, recording)
    name = _choose(path, list(tiers), name, preferred)
    spans, reached = [], -float("inf")
    for line, span in tiers[name]:
        if max(abs(span.start_s), abs(span.end_s)) > MAX_TIME_S:
            raise DbnavError(f"{path}:{line}: a time of '{span.label:.60}' is over the limit of {MAX_TIME_S:,} s.")
        if not reached - 1e-6 <= span.start_s <= span.end_s:
            raise DbnavError(f"{path}:{line}: the times of '{span.label:.60}' run backwards.")
        reached, label = span.end_s, unicodedata.normalize("NFC", span.label.strip())
        if label.casefold() not in PAUSES:
            # Phonemes keep their case: in SAMPA, S and s are different sounds.
            spans.append(replace(span, label=label.casefold() if WORD_TIER.search(name) else label))
    if not spans:
        raise DbnavError(f"{path}: the tier '{name}' holds no words or sounds.")
    return name, tuple(spans)


def _choose(path: Path, names: list[str], wanted: str | None, preferred: Iterable[re.Pattern[str]]) -> str:
    if not names:
        raise DbnavError(f"{path}: the file holds no labelled intervals.")
    if wanted is not None:
        if not (found := [n for n in names if n == wanted] or [n for n in names if n.casefold() == wanted.casefold()]):
            raise DbnavError(f"{path}: there is no tier '{wanted}'. {suggestion(wanted, names)}")
    else:
        found = next(filter(None, (list(filter(pattern.search, names)) for pattern in preferred)), names)
    if len(found) > 1:
        raise DbnavError(f"{path}: name the tier to use; it could be {' or '.join(map(repr, found[:12]))}.")
    return found[0]


def _tiers(path: Path, recording: Path | None) -> Tiers:
    match path.suffix.lower():
        case ".align":
            return read_align(path)
        case ".lab" | ".rec":
            return read_lab(path)
        case ".mlf":
            return read_mlf(path, recording)
        case ".textgrid":
            return read_textgrid(path)
        case ".phn" | ".wrd" | ".txt":
            return read_timit(path)
    suffixes = ".align, .lab, .rec, .mlf, .TextGrid, .PHN, .WRD or .TXT"
    raise DbnavError(f"{path}: the name of a label file must end in {suffixes}.")
