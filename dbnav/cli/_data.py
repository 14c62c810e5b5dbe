"""The data that commands give to a model: sequences, or recordings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from dbnav.cli._groups import Reading
from dbnav.cli._options import pairs
from dbnav.cli._outputs import check_outputs, corpus_files
from dbnav.cli._report import listed, say
from dbnav.errors import DbnavError, suggestion

if TYPE_CHECKING:
    import numpy as np

    from dbnav.corpora.manifest import Utterance
    from dbnav.model import Model
    from dbnav.recordings.feeding import Fed
    from dbnav.sequences import Sequences

Data = Annotated[
    list[Path],
    typer.Argument(metavar="DATA", help="CSV or NPZ sequences; for a model with `streams`, manifests or recordings."),
]
SequenceFiles = Annotated[list[Path], typer.Argument(metavar="DATA", help="CSV or NPZ sequences.")]


class Loaded(NamedTuple):
    """`times` has the frames' times in each recording, and is None for tables."""

    sequences: "Sequences"
    times: "Sequence[np.ndarray] | None"


def load(
    model: "Model", paths: Sequence[Path], reading: Reading, outputs: Iterable[Path | None], workers: int | None
) -> Loaded:
    """Tables or recordings, for a model that has its numbers. No file that a manifest names may be in `outputs`."""
    from dbnav.recordings.feeding import feed_ready

    require_numbers(model)
    if not are_recordings(model, paths):
        return Loaded(read(model, paths, reading), None)
    spoken, _ = utterances(paths, transcript(model, reading))
    check_outputs(outputs, corpus_files(spoken))
    fed = feed_ready(model, spoken, workers)
    return Loaded(from_recordings(fed), fed.times)


def are_recordings(model: "Model", paths: Sequence[Path]) -> bool:
    """Whether the files are recordings and manifests, as against sequences that are ready for the model."""
    from dbnav.sequences import holds_sequences

    for path in paths:
        if not path.exists():
            raise DbnavError(f"{path}: no such file")
    if not model.graph.streams:
        return False
    kinds = {not holds_sequences(path, model): path for path in paths}
    if len(kinds) > 1:
        raise DbnavError(f"{kinds[False]} holds sequences and {kinds[True]} does not. Give one kind of data at a time.")
    return True in kinds


def shared_inputs(model: "Model", inputs: list[str] | None, text: str | None) -> dict[str, str]:
    """The inputs that `--input` and `--text` give to every sequence."""
    given, known = pairs("--input", inputs), model.graph.inputs
    if text is not None:
        if model.graph.roles.transcript is None:
            raise DbnavError(f"model '{model.name}' takes no --text: its `roles` name no `transcript`")
        given[model.graph.roles.transcript] = text
    if unknown := [name for name in given if name not in known]:
        raise DbnavError(f"model '{model.name}' has no input '{unknown[0]}'. {suggestion(unknown[0], known)}".strip())
    return given


def transcript(model: "Model", reading: Reading) -> str | None:
    """The words that `--text` or `--input` gives, if any."""
    return shared_inputs(model, reading.inputs, reading.text).get(model.graph.roles.transcript or "")


def with_inputs(model: "Model", found: "Sequences", shared: Mapping[str, str]) -> "Sequences":
    """The sequences with the `shared` inputs beside their own. Each of the model's inputs must be given just once."""
    from dbnav.engine.evidence import SequenceError

    with found.naming_places():
        for number, own in enumerate(found.inputs):
            if twice := own.keys() & shared.keys():
                raise SequenceError(number, f"the input '{min(twice)}' is both in the file and on the command line")
            if lacking := model.graph.inputs.keys() - own.keys() - shared.keys():
                name = min(lacking)
                raise SequenceError(number, f"it lacks the input '{name}'. Give it a column, or --input {name}=...")
    return replace(found, inputs=[{**own, **shared} for own in found.inputs])


def read(model: "Model", paths: Sequence[Path], reading: Reading) -> "Sequences":
    """The sequences of all the files. Says which hidden nodes they label, and which observed ones they lack."""
    from dbnav.sequences import read_sequences

    shared, ignored = shared_inputs(model, reading.inputs, reading.text), list(reading.ignore or ())
    if not reading.labels:
        ignored += model.graph.hidden
    nodes, parts = model.graph.nodes, []
    for path in paths:
        part = read_sequences(path, model, ignored)
        say(part.notes)
        if labelled := [name for name in model.graph.hidden if name in part.frames[0]]:
            say([f"{path}: hidden nodes are taken as labels: {listed(labelled)}. --no-labels leaves them out."])
        if absent := [name for name, node in nodes.items() if node.observed and name not in part.frames[0]]:
            say([f"{path}: observed nodes without values are taken as missing: {listed(absent)}"])
        if len(paths) > 1:
            part = replace(part, names=[f"{path}:{name}" if len(part.names) > 1 else str(path) for name in part.names])
        parts.append(part)
    return with_inputs(model, reduce(add, parts), shared)


def utterances(
    paths: Sequence[Path], text: str | None, video: Path | None = None, landmarks: Path | None = None
) -> tuple[list["Utterance"], bool]:
    """Those of manifests and of single recordings, and whether any of them is simulated."""
    from dbnav.corpora.manifest import read_manifest
    from dbnav.media.recording import Recording
    from dbnav.recordings.feeding import spoken
    from dbnav.sequences import TABLE_SUFFIXES

    found, simulated = [], False
    for path in paths:
        if path.suffix.lower() not in TABLE_SUFFIXES:
            found.append(spoken(Recording(path, video, landmarks), text))
            continue
        for column, value in {"text": text, "video": video, "landmarks": landmarks}.items():
            if value is not None:
                raise DbnavError(f"{path}: a manifest has the column '{column}' for that, so it takes no --{column}")
        manifest = read_manifest(path)
        if manifest.simulated:
            say([f"{path}: the corpus is SIMULATED"])
        found, simulated = [*found, *manifest.utterances], simulated or manifest.simulated
    return found, simulated


def from_recordings(fed: "Fed") -> "Sequences":
    """Recordings' frames as sequences that are named after their files. Prints the features' notes."""
    from dbnav.sequences import Sequences

    say(fed.notes)
    files = [each.recording.path for each in fed.utterances]
    return Sequences(
        fed.frames, fed.inputs, list(map(str, files)), files, [None] * len(files), fed.notes, [1.0] * len(files)
    )


def check_number(number: int, count: int, file: Path) -> None:
    """Refuse a `--sequence` that the file does not have."""
    if number >= count:
        raise DbnavError(f"{file}: --sequence counts from 0, and {count - 1} is the last here, not {number}")


def require_numbers(model: "Model") -> None:
    if not model.ready:
        raise DbnavError(f"model '{model.name}' has no numbers yet. Train it with: dbnav fit MODEL DATA -o trained.dbn")


def require_inputs(model: "Model", given: Mapping[str, str]) -> None:
    if lacking := model.graph.inputs.keys() - given.keys():
        name = min(lacking)
        raise DbnavError(f"model '{model.name}' needs the input '{name}'. Give it with --input {name}=...")
