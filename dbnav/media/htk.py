"""HTK parameter files: a 12-byte header, then one vector a frame (The HTK Book, "Storage of Parameter Files")."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.support.archives import MAX_BYTES
from dbnav.support.files import atomic_path, reading

SUFFIXES = {".htk", ".mfc", ".mfcc", ".plp", ".fbk", ".fea"}

# A parameter kind is a base kind in the low six bits, plus qualifiers.
WAVEFORM, IREFC, MFCC, USER, DISCRETE, PLP = 0, 5, 6, 9, 10, 11
BASE = 0o77
ENERGY, NO_ABSOLUTE_ENERGY, DELTAS, ACCELERATIONS = 0o100, 0o200, 0o400, 0o1000
COMPRESSED, ZERO_MEAN, CHECKSUM, C0, THIRD_DIFFERENCES = 0o2000, 0o4000, 0o10000, 0o20000, 0o100000

_HEADER, _HEADER_BYTES = "iiHH", 12
_CHECKSUM_MODULUS = 36897
_TICK_S = 1e-7


@dataclass(frozen=True, eq=False)
class HtkFile:
    """`values` (frames, dim), one every `period_s`, and the parameter `kind` without its storage qualifiers."""

    values: np.ndarray
    period_s: float
    kind: int


class _Header(NamedTuple):
    order: str
    frames: int
    period: int
    frame_bytes: int
    kind: int

    @property
    def file_bytes(self) -> int:
        return _HEADER_BYTES + self.frames * self.frame_bytes + (2 if self.kind & CHECKSUM else 0)

    @property
    def is_plausible(self) -> bool:
        value_bytes = 2 if self.kind & COMPRESSED or self.kind & BASE in (WAVEFORM, IREFC, DISCRETE) else 4
        if self.frames < (4 if self.kind & COMPRESSED else 0) or not 0 < self.period <= 10**8:
            return False
        return self.kind & BASE <= PLP and self.frame_bytes > 0 and self.frame_bytes % value_bytes == 0


def read_kind(path: Path) -> int | None:
    """The parameter kind, if the file's first 12 bytes are an HTK header that accounts for its size."""
    with reading(path):
        header = _read_header(path)
        return header.kind if header and header.file_bytes == path.stat().st_size else None


def read_htk(path: Path) -> HtkFile:
    """Read plain or compressed (_C) features in either byte order, and verify any checksum (_K)."""
    with reading(path, MAX_BYTES, "a file of features"):
        header, size = _read_header(path), path.stat().st_size
        if header is None or size > header.file_bytes:
            raise DbnavError(f"{path}: this is not an HTK feature file: its header does not fit its size.")
        if size < header.file_bytes:
            raise DbnavError(f"{path}: the file is truncated: it has {size} of {header.file_bytes} bytes.")
        order, frames, period, frame_bytes, kind = header
        if kind & BASE in (WAVEFORM, IREFC, DISCRETE):
            raise DbnavError(f"{path}: this HTK file holds a waveform or integer codes, not feature vectors.")
        words = np.fromfile(path, f"{order}u2", offset=_HEADER_BYTES)
        if kind & CHECKSUM:
            words, stated = words[:-1], words[-1]
            # HTK reads the 16-bit words as the digits of one number, and keeps a remainder of it.
            if int.from_bytes(words.astype(">u2").tobytes()) % _CHECKSUM_MODULUS != stated:
                raise DbnavError(f"{path}: the file is damaged: its checksum does not match its content.")
        rows = words.reshape(frames, frame_bytes // 2)
        with np.errstate(all="ignore"):
            if kind & COMPRESSED:
                # Two float vectors, which the header counts as four frames, map the 16-bit values back.
                scale, offset = rows[:4].reshape(2, -1).view(f"{order}f4").astype(np.float64)
                values = (rows[4:].view(f"{order}i2") + offset) / scale
            else:
                values = rows.view(f"{order}f4").astype(np.float64)
    if np.isinf(values).any():
        raise DbnavError(f"{path}: frame {np.isinf(values).any(axis=1).argmax()} is infinite; a missing value is NaN.")
    return HtkFile(values, period * _TICK_S, kind & ~(COMPRESSED | CHECKSUM))


def write_htk(path: Path, file: HtkFile) -> None:
    """Write uncompressed, big-endian features."""
    frames, dim = file.values.shape
    with atomic_path(path) as scratch:
        header = struct.pack(f">{_HEADER}", frames, round(file.period_s / _TICK_S), 4 * dim, file.kind)
        scratch.write_bytes(header + file.values.astype(">f4").tobytes())


def _read_header(path: Path) -> _Header | None:
    """Nothing marks the byte order, which NATURALWRITEORDER changes: it is big-endian unless only the other fits."""
    with path.open("rb") as file:
        data = file.read(_HEADER_BYTES)
    if len(data) < _HEADER_BYTES:
        return None
    big, little = (_Header(order, *struct.unpack(order + _HEADER, data)) for order in "><")
    if little.is_plausible and little.file_bytes == path.stat().st_size != big.file_bytes:
        return little
    return next((header for header in (big, little) if header.is_plausible), None)
