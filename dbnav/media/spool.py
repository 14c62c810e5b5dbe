"""Arrays as long as a recording, which take little memory however long it is.

A large one lies in a nameless temporary file, mapped into memory, so any code can use it as an ordinary array. Code
that reads it through `blocks`, `rows` or `columns` gives the pages back as it goes. `np.memmap` cannot grow, and has
no public way to give pages back, so reading it to the end leaves all of it resident.
"""

import mmap
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np

LARGEST_IN_MEMORY_BYTES = 4 << 20
BLOCK_BYTES = 1 << 18


class _Mapping(mmap.mmap):
    """A spool's file. Other mappings are left alone: to drop the pages of a private one would undo changes to it."""


class Spool:
    """An array that grows along its first axis. If the temporary folder is full or read-only, it grows in memory."""

    def __init__(self) -> None:
        self._count = 0
        self._form = np.empty(0)  # no frames, but their type and shape
        self._file: IO[bytes] | None = None
        self._unwritten = bytearray()
        self._can_write = True

    def __len__(self) -> int:
        return self._count

    def extend(self, frames: np.ndarray) -> None:
        """Append frames. The first ones fix the type and the shape of a frame."""
        if not self._count:
            self._form = np.empty((0, *frames.shape[1:]), frames.dtype)
        if frames.shape[1:] != self._form.shape[1:] or frames.dtype.hasobject:
            raise ValueError(f"{frames.dtype} frames of shape {frames.shape[1:]} after {self._form.shape[1:]}")
        self._unwritten += frames.astype(self._form.dtype, casting="safe", copy=False).tobytes()
        self._count += len(frames)
        if len(self._unwritten) > (BLOCK_BYTES if self._file else LARGEST_IN_MEMORY_BYTES):
            self._write()

    def array(self) -> np.ndarray:
        """All the frames. This ends the spool."""
        return np.ndarray((self._count, *self._form.shape[1:]), self._form.dtype, self._content())

    def _content(self) -> Any:
        if self._file is None:
            return self._unwritten
        self._write()
        with self._file as file:
            if not self._unwritten:
                with suppress(OSError):  # too many open files
                    return _Mapping(file.fileno(), 0)
            file.seek(0)
            return bytearray(file.read()) + self._unwritten

    def _write(self) -> None:
        try:
            while self._can_write and self._unwritten:
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`array` closes it)
                del self._unwritten[: self._file.write(self._unwritten)]
        except OSError:
            self._can_write = False


def blocks(array: np.ndarray, frames: int | None = None) -> Iterator[np.ndarray]:
    """Any array, so many `frames` at a time; by default as many as fit in the processor's cache."""
    frames = frames or max(1, BLOCK_BYTES // max(1, array[:1].nbytes))
    mapping = _mapping(array)
    for start in range(0, len(array), frames):
        yield array[start : start + frames]
        if mapping and hasattr(mmap, "MADV_DONTNEED"):  # Windows takes pages back by itself
            mapping.madvise(mmap.MADV_DONTNEED)


def columns(array: np.ndarray, which: Any) -> np.ndarray:
    """A copy of `array[:, which]`."""
    taken, start = np.empty((len(array), *array[:0, which].shape[1:]), array.dtype), 0
    for block in blocks(array):
        taken[start : (start := start + len(block))] = block[:, which]
    return taken


def rows(array: np.ndarray, which: np.ndarray) -> np.ndarray:
    """A copy of `array[which]`, for rising indices."""
    taken, start = [], 0
    for block in blocks(array):
        taken.append(block[which[(start <= which) & (which < start + len(block))] - start])
        start += len(block)
    return np.concatenate(taken)


def in_memory(array: np.ndarray) -> np.ndarray:
    """The array itself, or a copy if it is spooled: a spooled array holds a file open, so few should be kept."""
    return columns(array, slice(None)) if _mapping(array) else array


def _mapping(array: Any) -> _Mapping | None:
    """The spool's file, if the array is a view of one."""
    while array is not None and not isinstance(array, _Mapping):
        array = getattr(array, "base", None)
    return array
