"""What `explain` and `plot` share: the one sequence that they show."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Reading
from dbnav.cli._outputs import check_outputs, corpus_files
from dbnav.cli._report import say
from dbnav.errors import DbnavError, suggestion

if TYPE_CHECKING:
    from dbnav.model import Model

File = Annotated[
    Path | None,
    typer.Argument(metavar="DATA", help="CSV or NPZ sequences; for a model with `streams`, a manifest or recording."),
]
Observe = Annotated[
    list[str] | None,
    typer.Option(metavar="NODE=A,B,...", help="A node's frames, in place of DATA. ? is missing; spaces part a vector."),
]


class Shown(NamedTuple):
    """One sequence. `times` are its frames' in seconds, if it is a recording."""

    frames: dict[str, Any]
    inputs: dict[str, Any]
    times: Any = None
    simulated: bool = False


def chosen(
    model: "Model",
    file: Path | None,
    number: int,
    observe: list[str] | None,
    reading: Reading,
    output: Path | None = None,
) -> Shown | None:
    """The sequence that the command line names, if any."""
    from dbnav.engine.reading import Reader

    if file and observe:
        raise DbnavError("give DATA or --observe, not both")
    if not (file or observe):
        return None
    data.require_numbers(model)
    if file is None:
        inputs, typed = data.shared_inputs(model, reading.inputs, reading.text), options.pairs("--observe", observe)
        data.require_inputs(model, inputs)
        return Shown({name: _typed(model, name, text) for name, text in typed.items()}, inputs)
    if not data.are_recordings(model, [file]):
        found = data.read(model, [file], reading)
        data.check_number(number, len(found.frames), file)
        with found.naming_places():
            Reader(model.graph, model.distributions).read(found.frames, found.inputs)
        return Shown(found.frames[number], found.inputs[number])
    return _recording(model, file, number, data.transcript(model, reading), output)


def _typed(model: "Model", name: str, text: str) -> list[Any]:
    """A node's frames from the text of `--observe`, with None for a missing one."""
    if name not in model.graph.nodes:
        raise DbnavError(f"--observe: the model has no node '{name}'. {suggestion(name, model.graph.nodes)}")
    cells = [cell.strip() for cell in text.split(",")]
    if model.graph.nodes[name].states:
        return [None if cell in ("?", "") else cell for cell in cells]
    return [["nan" if part == "?" else part for part in cell.split()] if cell.strip("?") else None for cell in cells]


def _recording(model: "Model", file: Path, number: int, text: str | None, output: Path | None) -> Shown:
    from dbnav.recordings.feeding import feed_ready

    utterances, simulated = data.utterances([file], text)
    data.check_number(number, len(utterances), file)
    check_outputs([output], corpus_files(utterances))
    fed = feed_ready(model, [utterances[number]])
    say(fed.notes)
    return Shown(fed.frames[0], fed.inputs[0], fed.times[0], simulated)
