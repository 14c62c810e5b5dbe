"""Saved models: a NumPy archive of arrays and one JSON text. Nothing in it is pickled or executed."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.support.archives import DAMAGE, read_member
from dbnav.support.files import atomic_path, reading

FORMAT = 1
MAX_EXPANSION_BYTES = 16 << 20
"""How much more than its own size a file may unpack to. `write` does not compress, but someone may zip a file anew."""
MOST_LISTED = 100_000
"""A larger array among the settings is best left an array. The JSON text then only names the member that holds it."""
_HEADER = "dbnav.json"
_MEMBER = "(member)"


class Stored(NamedTuple):
    """What a file holds: JSON-able settings, and arrays in named groups."""

    settings: Mapping[str, Any]
    arrays: Mapping[str, Mapping[str, np.ndarray]]


def is_archive(path: Path) -> bool:
    """By the first bytes, so that a cut-off archive is reported as damaged rather than as bad YAML."""
    with reading(path), path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def write(path: str | os.PathLike[str], kind: str, stored: Stored) -> None:
    names = [(group, name) for group, arrays in stored.arrays.items() for name in arrays]
    header = {"kind": kind, "format": FORMAT, "arrays": names, **stored.settings}
    members = [stored.arrays[group][name] for group, name in names]

    def as_member(array: np.ndarray) -> dict[str, int]:
        members.append(array)
        return {_MEMBER: len(members) - 1}

    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, default=as_member))
        for number, array in enumerate(members):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: Path, kind: str) -> Stored:
    with reading(path), path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(member.file_size for member in archive.infolist()) > path.stat().st_size + MAX_EXPANSION_BYTES:
                cause = f"it unpacks to over {MAX_EXPANSION_BYTES >> 20} MB more than its size"
                raise DbnavError(f"{path}: {cause}; a saved {kind} is not compressed")
            return _contents(archive, path, kind)
        except DAMAGE as error:
            raise DbnavError(f"{path}: not a whole saved {kind}: {error!s:.200}") from None


def _contents(archive: zipfile.ZipFile, path: Path, kind: str) -> Stored:
    unread = {member.filename: member for member in archive.infolist()}

    def take(number: int) -> np.ndarray:
        member = unread.pop(f"{number}.npy")  # once each, or a small file could fill the memory
        return read_member(archive.open(member), member.file_size)

    def with_arrays(settings: dict[str, Any]) -> Any:
        return take(settings[_MEMBER]) if _MEMBER in settings else settings

    with archive.open(_HEADER) as text:  # a plain `read` would unpack it all before it looked at the stated size
        header = json.loads(text.read(archive.getinfo(_HEADER).file_size), object_hook=with_arrays)
    if header["kind"] != kind:
        raise DbnavError(f"{path}: it holds a {header['kind']}, not a {kind}")
    if header["format"] != FORMAT:
        raise DbnavError(f"{path}: it has format {header['format']}, and this dbnav reads {FORMAT}; upgrade dbnav")
    arrays: dict[str, dict[str, np.ndarray]] = {}
    for number, (group, name) in enumerate(header["arrays"]):
        arrays.setdefault(group, {})[name] = take(number)
    return Stored(header, arrays)
