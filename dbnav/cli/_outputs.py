"""The check that every command makes before its work: each output can be written, and none is an input."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from dbnav.errors import DbnavError
from dbnav.support.files import atomic_path

if TYPE_CHECKING:
    from dbnav.corpora.manifest import Utterance
    from dbnav.language.source import Entry


class _OnlyATrial(Exception):
    """Leaves `atomic_path` without replacing anything."""


def check_outputs(outputs: Iterable[Path | None], *inputs: Iterable[Path | None]) -> None:
    """`inputs` are groups of files, and of folders whose files are read. A link to a file is that file."""
    targets: dict[str, Path] = {}
    for path in filter(None, outputs):
        if (real := os.path.realpath(path)) in targets:
            raise DbnavError(f"{path}: each output needs a file of its own")
        targets[real] = path
    if existing := {identity: path for path in targets.values() if (identity := _identity(path))}:
        for given in filter(None, chain(*inputs)):
            for file in given.iterdir() if os.path.isdir(given) else [given]:
                if (identity := _identity(file)) in existing:
                    alias = "" if file == existing[identity] else f", {file}"
                    raise DbnavError(f"{existing[identity]}: the output would overwrite an input{alias}.")
    for path in targets.values():
        _try_writing(path)


def check_plot_name(path: Path | None) -> None:
    """Refuse a name that is no picture's. Matplotlib is imported only if there is one."""
    if path:
        from dbnav.plots.figures import check_name

        check_name(path)


def check_trained_name(path: Path | None) -> None:
    """Refuse a name that suggests text, since the user then expects something other than a trained model."""
    if path and path.suffix.lower() in (".yaml", ".yml", ".csv"):
        raise DbnavError(f"{path}: a trained model is one binary file. Give it a name such as trained.dbn.")


def model_files(*sources: str | None) -> Iterator[Path]:
    """The files of models: their own, those that they extend, and those that their feature pipelines name."""
    from dbnav import cpds
    from dbnav.language.documents import find_model, read_document
    from dbnav.model import load
    from dbnav.support import storage

    for source in filter(None, sources):
        yield (path := find_model(source))
        # Reading it is enough, and it may not build until its constants are set.
        document = load(path).graph.document if storage.is_archive(path) else read_document(path, {}, cpds.kinds())
        yield from map(Path, set(_written_in(document)))
        streams = document.mapping().get("streams", document.holding(None)).mapping()
        yield from pipeline_files(*(item.text() for each in streams.values() for item in each.items()))


def pipeline_files(*pipelines: str | None) -> Iterator[Path]:
    """The files that the settings of feature pipelines name."""
    for text in filter(None, pipelines):
        from dbnav.features.pipeline import parse

        with suppress(DbnavError):  # It is reported if it is used.
            yield from parse(text).files


def corpus_files(utterances: Iterable["Utterance"]) -> Iterator[Path | None]:
    """The files that a manifest's rows name, with None for each empty cell."""
    for each in utterances:
        yield from (each.recording.path, each.recording.video, each.recording.landmarks, each.alignment)


def _written_in(entry: "Entry") -> Iterator[str]:
    yield entry.place.file
    for each in entry.value.values() if isinstance(entry.value, Mapping) else ():
        yield from _written_in(each)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _try_writing(path: Path) -> None:
    """Write a byte in the way that the output will be written, but make no folder yet."""
    while not os.path.exists(path.parent):
        path = path.parent
    if not path.parent.is_dir():
        raise DbnavError(f"{path.parent}: the output must be in a folder, and this is a file")
    with suppress(_OnlyATrial), atomic_path(path) as scratch:
        scratch.write_bytes(b"\0")
        raise _OnlyATrial
