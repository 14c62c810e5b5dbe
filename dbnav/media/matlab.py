"""Real matrices in MATLAB's level 5 files (-v6 and -v7). SciPy's reader can crash the process on a damaged one."""

import struct
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.support.archives import MAX_BYTES
from dbnav.support.files import reading

_HEADER_BYTES = 128
_NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_COMPRESSED = 15
_NUMERIC_CLASSES, _CLASS_AND_COMPLEX = range(6, 16), 0x8FF
_PREAMBLE_BYTES = 1024  # room for a matrix's flags, shape and name


def read_matrices(path: Path, names: Collection[str]) -> dict[str, np.ndarray]:
    """Those of the named variables that the file holds as full, real matrices. Each has at most 4 GB."""
    with reading(path, MAX_BYTES, "a file of arrays"):
        data = memoryview(path.read_bytes())
        try:
            order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}[bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES])]
            found = {}
            for kind, content in _elements(data[_HEADER_BYTES:], order):
                if kind == _COMPRESSED:  # only its start is unpacked, unless it is wanted
                    start = memoryview(zlib.decompressobj().decompress(content, _PREAMBLE_BYTES))
                    if (name := _name(start[8:], order)) in names:
                        found[name] = _matrix(_inflated(content, start, order), order)
                elif (name := _name(content, order)) in names:
                    found[name] = _matrix(content, order)
            return found
        except (LookupError, ValueError, struct.error, zlib.error) as error:
            raise DbnavError(f"{path}: the file is truncated or damaged, or was not saved with -v7 or -v6.") from error


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Each element's type and content. Content of up to 4 bytes may share the 8 bytes of its tag."""
    while data:
        kind, size = struct.unpack_from(f"{order}II", data)
        if kind >> 16:
            yield kind & 0xFFFF, data[4:8][: kind >> 16]
            size = 0
        elif size > len(data) - 8:
            raise ValueError("an element runs past the end")
        else:
            yield kind, data[8 : 8 + size]
        data = data[8 + size + (0 if kind == _COMPRESSED else -size % 8) :]


def _name(start: memoryview, order: str) -> str:
    """The name of a full, real matrix, and "" for any other variable."""
    (_, flags), _, (_, name) = islice(_elements(start, order), 3)
    is_real = struct.unpack_from(f"{order}I", flags)[0] & _CLASS_AND_COMPLEX in _NUMERIC_CLASSES
    return bytes(name).decode() if is_real else ""


def _inflated(content: memoryview, start: memoryview, order: str) -> memoryview:
    """The content of the one element in a compressed one. No more is unpacked than its tag states."""
    inflater = zlib.decompressobj()
    whole = inflater.decompress(content, 16 + struct.unpack_from(f"{order}II", start)[1])
    if not inflater.eof:  # zlib compares its checksum only at the end
        raise ValueError("the compressed data does not end with its element")
    return memoryview(whole)[8:]


def _matrix(content: memoryview, order: str) -> np.ndarray:
    _, (_, shape), _, (kind, numbers) = islice(_elements(content, order), 4)
    values = np.frombuffer(numbers, order + _NUMBERS[kind])
    return values.reshape(np.frombuffer(shape, f"{order}i4").tolist(), order="F").copy("F")
