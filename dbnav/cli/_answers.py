"""What `forecast`, `residuals`, `joint` and `infer` share: checking and writing their tables and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli._outputs import check_outputs, check_plot_name, model_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dbnav.sequences import Sequences

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write the numbers: .csv or .npz.")]


def check(model: str, files: Sequence[Path], output: Path | None, plot: Path | None) -> None:
    """Refuse outputs of an unknown kind, or that would replace an input, before any work is done."""
    from dbnav.sequences import is_npz

    if output:
        is_npz(output)
    check_plot_name(plot)
    check_outputs([output, plot], files, model_files(model))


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
    """Write a table for each of the sequences, and say so unless `quiet`."""
    from dbnav.sequences import write_sequences

    write_sequences(path, tables, names=found.names, states=states)
    if not quiet:
        print(f"Wrote {path}")


def save(figure: "Figure", path: Path, quiet: bool = False) -> None:
    from dbnav.plots.figures import save_figure

    save_figure(figure, path)
    if not quiet:
        print(f"Wrote {path}")
