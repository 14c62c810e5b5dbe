"""What `forecast`, `residuals`, `joint` and `infer` share: reading their data, and writing tables and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli import _data as data
from dbnav.cli._outputs import check_outputs, model_files
from dbnav.cli._sequence import check_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dbnav.model import Model
    from dbnav.sequences import Sequences

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write the numbers: .csv or .npz.")]
Plot = Annotated[Path | None, typer.Option(help="Write a plot: .svg, .png or .pdf.")]


def check(model: str, files: Sequence[Path], output: Path | None, plot: Path | None) -> None:
    """Refuse outputs of an unknown kind, or that would replace an input, before any work is done."""
    from dbnav.sequences import is_npz

    if output:
        is_npz(output)
    if plot:
        from dbnav.plots.figures import check_name

        check_name(plot)
    check_outputs([output, plot], files, model_files(model))


def read(
    model: "Model",
    files: Sequence[Path],
    shared: Mapping[str, str],
    ignore: list[str] | None,
    labels: bool,
    number: int = 0,
) -> "Sequences":
    """The sequences of tables or of recordings. They must include the one with this `number`."""
    from dbnav.recordings.feeding import feed_ready

    data.require_numbers(model)
    if data.are_recordings(model, files):
        found = data.from_recordings(feed_ready(model, data.utterances(files, data.transcript(model, shared))[0]))
    else:
        found = data.read(model, files, shared, ignore, labels)
    check_number(number, len(found.frames), files[0])
    return found


def columns(results: Mapping[str, Any], level: float | None = None) -> dict[str, Any]:
    """Results as arrays. A Gaussian becomes `NODE.mean` and `NODE.deviation`, and with a `level` also an interval."""
    from dbnav.engine.results import GaussianMarginals

    found: dict[str, Any] = {}
    for name, own in results.items():
        if isinstance(own, GaussianMarginals):
            ends = {} if level is None else dict(zip(("lower", "upper"), own.interval(level), strict=True))
            found |= {f"{name}.{kind}": array for kind, array in (own.columns() | ends).items()}
        else:
            found[name] = own
    return found


def write(
    path: Path,
    tables: Sequence[Mapping[str, Any]],
    found: "Sequences",
    states: Mapping[str, Sequence[Any]],
    quiet: bool = False,
) -> None:
    from dbnav.sequences import write_sequences

    write_sequences(path, tables, names=found.names, states=states)
    if not quiet:
        print(f"Wrote {path}")


def save(figure: "Figure", path: Path, quiet: bool = False) -> None:
    from dbnav.plots.figures import save_figure

    save_figure(figure, path)
    if not quiet:
        print(f"Wrote {path}")
