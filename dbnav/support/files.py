"""Reading files within limits, and writing them so that a reader never sees half of one."""

import errno
import math
import os
import shutil
import stat
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dbnav.errors import DbnavError

UNFINISHED = ".dbnav-unfinished-"
PARSING = threading.RLock()
"""Hold this around `ast.parse`, which also reads .npy headers: in two threads at once it fails on Python before 3.11.8
and 3.12.2 (CPython's gh-106905)."""


@contextmanager
def reading(path: Path, max_bytes: int | None = None, what: str = "a file") -> Iterator[None]:
    """Check that `path` is an ordinary file of at most `max_bytes`. Failing to read it in the block is a DbnavError."""
    try:
        size = path.stat().st_size
        if not path.is_file():  # a pipe or a device may never end
            raise DbnavError(f"{path}: cannot read: this is not an ordinary file.")
        if max_bytes is not None and size > max_bytes:
            raise DbnavError(f"{path}: over the limit of {max_bytes >> 20:,} MB for {what}.")
        yield
    except OSError as error:
        raise DbnavError(f"{path}: cannot read: {error.strerror or error}.") from error
    except MemoryError:
        raise DbnavError(f"{path}: cannot read: there is not enough memory.") from None


def decoded(content: bytes, path: Path) -> str:
    """A file's text, without its byte-order mark. It may be UTF-8, UTF-16 with such a mark, or Windows-1252."""
    from charset_normalizer import from_bytes

    # The first encoding that fits is taken. Left to judge how much like prose the result looks, the library turns down
    # tables and phonetic symbols, and takes some UTF-8 for Windows-1252.
    unjudged: dict[str, Any] = {"threshold": math.inf, "steps": 1, "chunk_size": 1}
    found = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False, **unjudged)
    if not found:
        raise DbnavError(f"{path}: this is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(found.best())


def read_text(path: Path, max_bytes: int, what: str) -> str:
    """A file's text, as `decoded` gives it, with every kind of line ending as a newline."""
    with reading(path, max_bytes, what):
        return decoded(path.read_bytes(), path).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds.

    A link is followed, and a replaced file keeps its permissions. Only a process that is killed outright leaves its
    scratch file behind, under a name that starts with `UNFINISHED`.
    """
    target = Path(os.path.realpath(path))
    scratch = target.parent / f"{UNFINISHED}{uuid.uuid4().hex}{Path(path).suffix}"
    try:
        if replacing := _holds_writable_file(target):
            scratch.touch(0o600)
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if replacing:
            # Otherwise a power cut could keep the new name and lose both the old content and the new.
            with scratch.open("r+b") as file:
                os.fsync(file)
            with suppress(OSError):  # some file systems have no permissions
                shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise DbnavError(f"{path}: cannot write: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def _holds_writable_file(target: Path) -> bool:
    """Whether there is a file to replace. Anything there that must not be replaced is an OSError.

    Another run may remove the file at any moment, so each look at it allows for its being gone.
    """
    try:
        if not stat.S_ISREG(target.stat().st_mode):
            raise OSError(errno.EINVAL, "this is a folder or a device. Name a file.")
        try:
            os.close(os.open(target, os.O_WRONLY))  # renaming would get round the file's protection
        except PermissionError as error:
            raise OSError(errno.EACCES, "the file is read-only") from error
    except FileNotFoundError:
        return False
    return True
