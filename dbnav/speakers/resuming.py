"""Finished folds on disk, each under a digest of everything that decided it."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError
from dbnav.features import FrontEnd
from dbnav.features.cache import content_digest
from dbnav.model import Model
from dbnav.support import storage
from dbnav.support.digests import PACKAGE, code_digest

_KIND = "fold of a comparison"


def corpus_digest(utterances: Sequence[Utterance]) -> str:
    """Of the labels and the files' contents. Moving the corpus does not change it."""

    def describe(each: Utterance) -> Any:
        parts = [getattr(each.recording, field.name) for field in fields(each.recording)]
        recording = [(part.name, content_digest(part)) if isinstance(part, Path) else part for part in parts]
        return each.speaker, each.words, recording

    return digest([describe(each) for each in utterances])


def model_digest(model: Model, front_end: FrontEnd) -> str:
    """Of the model with its constants, its pipelines, the files that they name, and the code of dbnav and plug-ins."""
    steps = [step for last in front_end.steps.values() for step in last.walk()]
    sources = [getattr(sys.modules.get(step.plugin.__module__), "__file__", None) for step in steps]
    files = [Path(source) for source in sources if source] + [file for step in steps for file in step.files]
    named = [content_digest(file) for file in files if file.exists()]
    return digest(model.graph.document.plain(), front_end.state()[0], named, code_digest(PACKAGE))


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def recall(path: Path) -> Any:
    """What `keep` wrote, or None if it is absent or damaged."""
    try:
        return storage.read(path, _KIND).settings.get("fold")
    except DbnavError:
        return None


def keep(path: Path, fold: Mapping[str, Any]) -> None:
    storage.write(path, _KIND, storage.Stored({"fold": fold}, {}))
