"""Writing a run's outputs into a folder as one set, so that they never stand beside another run's."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dbnav.errors import DbnavError
from dbnav.support.files import atomic_path

if TYPE_CHECKING:
    import pandas as pd

LOCK = ".dbnav.lock"


@contextmanager
def written_together(
    folder: str | os.PathLike[str], names: Sequence[str], kind: str, run: str
) -> Iterator[dict[str, Path]]:
    """Yield a scratch path for each name. If the block succeeds, they take the place of an earlier run's files.

    `run` tells the runs of one `kind`, such as "comparison", apart, so that a run can add to its own files. The earlier
    run's files all go before the first new one comes, and one process does this at a time. Files of other kinds, and
    those that the user has changed since, go only if they are named.
    """
    from filelock import FileLock

    folder = Path(folder)
    listing = folder / f".dbnav-{kind}.json"
    try:
        with ExitStack() as locked, ExitStack() as renaming:  # the lock outlasts the renaming
            scratches = {name: renaming.enter_context(atomic_path(folder / name)) for name in names}
            yield scratches
            digests = {name: _digest(scratch) for name, scratch in scratches.items()}
            locked.enter_context(FileLock(folder / LOCK))
            earlier_run, earlier = _listed(listing)
            with atomic_path(listing) as new_listing:
                kept = earlier if earlier_run == run else {}
                new_listing.write_text(json.dumps({"run": run, "files": kept | digests}), encoding="utf-8")
                for name in earlier.keys() - kept.keys() - digests.keys():
                    (folder / name).unlink()
                for name, scratch in scratches.items():
                    if (replaced := (folder / name).resolve()).exists():
                        with suppress(OSError):  # some file systems have no permissions
                            shutil.copymode(replaced, scratch)
                        replaced.unlink()
    except OSError as error:
        raise DbnavError(f"{folder}: cannot write: {error.strerror or error}") from error


@contextmanager
def written_with_tables(
    folder: str | os.PathLike[str], tables: Mapping[str, "pd.DataFrame"], kind: str, names: Sequence[str] = ()
) -> Iterator[dict[str, Path]]:
    """`written_together`, for a run that is known by its tables. Each is written too, as NAME.csv."""
    from dbnav.support.tables import write_table

    run = hashlib.sha256("".join(table.to_csv() for table in tables.values()).encode(errors="replace")).hexdigest()
    with written_together(folder, [*(f"{name}.csv" for name in tables), *names], kind, run) as scratches:
        for name, table in tables.items():
            write_table(table, scratches[f"{name}.csv"])
        yield scratches


def _listed(path: Path) -> tuple[str | None, dict[str, str]]:
    """The run that last wrote here, and the digests of those of its files that are still as it left them."""
    try:
        listing = json.loads(path.read_text("utf-8"))
        listed = [file for file in path.parent.iterdir() if file.name in listing["files"] and file.is_file()]
        unchanged = {file.name: digest for file in listed if (digest := _digest(file)) == listing["files"][file.name]}
        return listing["run"], unchanged
    except (OSError, ValueError, KeyError, TypeError):
        return None, {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
