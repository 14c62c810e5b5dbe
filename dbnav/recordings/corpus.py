"""A corpus as the user names it: a manifest, or a folder that has a folder for each speaker."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from dbnav.corpora.manifest import Manifest, read_manifest
from dbnav.corpora.recipes import prepare


def open_corpus(corpus: str | os.PathLike[str] | Manifest) -> Manifest:
    """The corpus's manifest. That of a folder has the folder as its `path`."""
    if isinstance(corpus, Manifest):
        return corpus
    if not os.path.isdir(corpus):
        return read_manifest(corpus)
    with tempfile.TemporaryDirectory() as scratch:
        prepare("folders", corpus, manifest := Path(scratch, "manifest.csv"))
        return replace(read_manifest(manifest), path=Path(corpus).resolve())


def relative_paths(manifest: Manifest) -> list[str]:
    """Each recording's path from the corpus's folder."""
    path = manifest.path.absolute()
    folder = (path if path.is_dir() else path.parent).resolve()
    return [Path(os.path.relpath(each.recording.path, folder)).as_posix() for each in manifest.utterances]
