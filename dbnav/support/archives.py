"""NumPy's .npy and .npz files. Nothing is unpickled, and no memory is taken on a header's word alone."""

import lzma
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO

import numpy as np

from dbnav.errors import DbnavError
from dbnav.support.files import PARSING, atomic_path, reading

MAX_BYTES = 8 << 30
# What zipfile, its decompressors and NumPy's parser of headers raise for a damaged file.
DAMAGE = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(ValueError, TypeError, LookupError, OverflowError, SyntaxError, tokenize.TokenError),
)


def read_arrays(path: Path, wanted: Callable[[str], bool] = lambda name: True) -> dict[str, np.ndarray]:
    """The wanted arrays of a .npz file by name, or the one array of a .npy file under the name `values`."""
    with _open(path) as file:
        if file.peek().startswith(np.lib.format.MAGIC_PREFIX):
            return {"values": read_member(file, path.stat().st_size)}
        archive = zipfile.ZipFile(file)
        members = {name: member for name, member in _members(archive).items() if wanted(name)}
        if sum(member.file_size for member in members.values()) > MAX_BYTES:
            raise DbnavError(f"{path}: it unpacks to more than the limit of {MAX_BYTES >> 30} GB.")
        return {name: read_member(archive.open(member), member.file_size) for name, member in members.items()}


def array_names(path: Path) -> list[str]:
    """The names of a .npz file's arrays, none of which is read."""
    with _open(path) as file:
        return list(_members(zipfile.ZipFile(file)))


def read_member(file: IO[bytes], size_bytes: int) -> np.ndarray:
    """The array in an open .npy file of this size. A fault raises one of `DAMAGE`."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    with PARSING:
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise ValueError("an array holds Python objects, such as lists of different lengths")
        # An empty array takes no room, so nothing else bounds its other axes.
        if math.prod(shape) * max(dtype.itemsize, 1) > size_bytes or max(shape, default=0) > max(size_bytes, 1 << 20):
            raise ValueError(f"an array of shape {shape} cannot fit in {size_bytes} bytes")
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
    if file.read(1):  # zipfile compares checksums only at a member's end
        raise ValueError(f"there is more data than an array of shape {shape} holds")
    if dtype.kind == "U":  # NumPy takes any 32 bits for a character, and Python fails on them later
        array.tobytes().decode("utf-32-be" if dtype.str[0] == ">" else "utf-32-le")
    return array


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, np.ndarray]) -> None:
    """Write a .npz file. Unlike `np.savez`, this takes any names, and always gives the same bytes."""
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def _open(path: Path) -> Iterator[BufferedReader]:
    with reading(path, MAX_BYTES, "a file of arrays"), path.open("rb") as file:
        try:
            yield file
        except DAMAGE as error:
            raise DbnavError(
                f"{path}: the file is truncated or damaged, or does not hold plain arrays ({error!s:.200})."
            ) from None


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
