"""Pronunciation lexicons, as CMUdict, Sphinx, HTK, Kaldi and the Montreal Forced Aligner write them."""

import os
import re
from pathlib import Path

from dbnav.corpora.manifest import split_words
from dbnav.errors import DbnavError
from dbnav.support.files import read_text

MAX_BYTES = 64 << 20
MAX_PHONES = 500

_COMMENT = re.compile(r"^\s*(;;|#\s|##).*|\s#(\s.*|$)")
_VARIANT = re.compile(r"\(\d+\)$")
_NO_PHONE = re.compile(r"\[.*\]|[01]|\d*\.\d+(e-?\d+)?|\d+e-\d+")
"""What may stand between a word and its phones: HTK's output symbol, and probabilities."""
_STRESSED_VOWEL = re.compile(r"(A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW])[012]", re.IGNORECASE)


def read_lexicon(path: str | os.PathLike[str]) -> dict[str, str]:
    """Each word, as a transcript has it, and its first pronunciation: phones with spaces between them.

    ARPAbet's marks of stress are dropped, so that a vowel is one phone.
    """
    path = Path(path)
    lexicon: dict[str, str] = {}
    punctuated: dict[str, str] = {}
    for number, line in enumerate(read_text(path, MAX_BYTES, "a lexicon").split("\n"), 1):
        cells = _COMMENT.sub("", line).split()
        if not cells:
            continue
        written, *phones = cells
        while phones and _NO_PHONE.fullmatch(phones[0]):
            del phones[0]
        if not phones:
            raise DbnavError(f"{path}:{number}: '{written:.60}' has no phones. Write a line as: seven S EH V AH N")
        spelling = " ".join(phone[:2] if _STRESSED_VOWEL.fullmatch(phone) else phone for phone in phones)
        written = _VARIANT.sub("", written)
        for word in split_words(written):
            # Transcripts lose their punctuation, so "a." serves for "a", but only if "a" has no line of its own.
            (lexicon if len(word) >= len(written) else punctuated).setdefault(word, spelling)
    lexicon = punctuated | lexicon
    if not lexicon:
        raise DbnavError(f"{path}: the lexicon has no words.")
    phone_count = len({phone for spelling in lexicon.values() for phone in spelling.split()})
    if phone_count > MAX_PHONES:
        raise DbnavError(
            f"{path}: the lexicon has {phone_count:,} different phones, and the limit is {MAX_PHONES}. "
            "Are there spaces between a word's phones?"
        )
    return lexicon
