"""Features on disk, found by the recording's content, the settings, and the plug-ins' versions and source."""

import hashlib
import json
import math
import os
import sys
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.feature import Feature
from dbnav.features.pipeline import Step
from dbnav.media.probe import Stamp, folder_files, stamp
from dbnav.media.spool import BLOCK_BYTES, Spool, blocks
from dbnav.support.digests import PACKAGE, code_digest
from dbnav.support.files import atomic_path, reading

WORTH_KEEPING_S = 0.02
"""A feature that was computed faster than this is not written: the file would cost more than it saves."""

LIMIT_BYTES = 4 << 30
_SUFFIX = ".feature"


def folder() -> Path | None:
    """DBNAV_CACHE, else the user's cache folder. None if DBNAV_CACHE is `off`."""
    if chosen := os.environ.get("DBNAV_CACHE"):
        return None if chosen.lower() == "off" else Path(os.path.expanduser(chosen), "features")
    import platformdirs

    return platformdirs.user_cache_path("dbnav") / "features"


def entry(step: Step, files: Sequence[Path | None], conditions: object) -> Path | None:
    """Where the feature that `step` makes from `files` belongs. None if it cannot be cached."""
    sources = [_source_digest(each.plugin.__module__) for each in step.walk()]
    if (root := folder()) is None or None in sources:
        return None
    contents = [file and (content_digest(file), file.suffix.lower()) for file in files]
    return root / (hashlib.sha256(repr((step.key, sources, contents, conditions)).encode()).hexdigest() + _SUFFIX)


def load(path: Path) -> Feature | None:
    """The stored feature, or None if it is absent, damaged or another's. The archive's checksums reveal damage."""
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            about = json.loads(archive.read("about.json"))
            if about["entry"] != path.name:
                return None
            values, times = (_read_array(archive, name, *about[name]) for name in ("values", "times"))
            feature = Feature(values, times, about["info"], tuple(about["notes"]))
    except Exception:  # a damaged archive fails in many ways, and every one means "compute it again"
        return None
    with suppress(OSError):
        os.utime(path)
    return feature


def store(path: Path, feature: Feature) -> None:
    """Write an entry. A full or read-only disk only costs the next run its time."""
    _prune(path.parent)
    arrays = {"values": feature.values, "times": feature.times}
    about = {"entry": path.name, "info": dict(feature.info), "notes": feature.notes}
    with suppress(DbnavError), atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr("about.json", json.dumps(about | {n: (a.dtype.str, a.shape) for n, a in arrays.items()}))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                for block in blocks(array):
                    member.write(block.tobytes())


def _read_array(archive: zipfile.ZipFile, name: str, dtype: str, shape: list[int]) -> np.ndarray:
    spool, frame_bytes = Spool(), np.dtype(dtype).itemsize * math.prod(shape[1:])
    with archive.open(name) as member:
        while content := member.read((BLOCK_BYTES // frame_bytes + 1) * frame_bytes):
            spool.extend(np.frombuffer(content, dtype).reshape(-1, *shape[1:]))
    return spool.array().reshape(shape)


@cache
def _prune(root: Path) -> None:
    """Once in a process, delete the least recently used entries beyond the limit.

    What a killed run left half written has the suffix too, so it goes in its turn.
    """
    entries = []
    with suppress(OSError):
        for file in root.glob(f"*{_SUFFIX}"):
            with suppress(OSError):  # another run may be deleting too
                entries.append((file.stat(), file))
    total = 0
    for status, file in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > LIMIT_BYTES:
            with suppress(OSError):
                file.unlink()


def content_digest(path: Path) -> str:
    """Of a file's bytes, or of a folder's files and their names. It is remembered until they change."""
    return _content_digest(path, stamp(path))


@lru_cache(maxsize=1 << 14)
def _content_digest(path: Path, _: Stamp) -> str:
    if path.is_dir():
        listing = [(file.name, content_digest(file)) for file in folder_files(path)]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _source_digest(module: str) -> str | None:
    """Of a plug-in's module and dbnav's own feature code, so that an edit never meets a stale entry.

    None for a module with no source file, as in a notebook.
    """
    source = getattr(sys.modules.get(module), "__file__", None)
    if source is None or not Path(source).is_file():
        return None
    own = code_digest(PACKAGE / "features", PACKAGE / "media", PACKAGE / "support" / "tables")
    return own + code_digest(Path(source))
