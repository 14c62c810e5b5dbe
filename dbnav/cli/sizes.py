import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Engine, Reading
from dbnav.cli._outputs import check_outputs, check_plot_name, check_trained_name, model_files
from dbnav.cli._report import print_json, progress, say
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.model.sizes import Sizes


def sizes(
    model: options.ModelArgument,
    files: data.SequenceFiles,
    *,
    vary: Annotated[
        list[str],
        typer.Option(metavar="NAME=VALUES", help="A constant and its values: states=1..6, or mixtures=1,2,4."),
    ],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the model with the lowest BIC.")] = None,
    table: Annotated[Path | None, typer.Option(help="Write the table, as CSV.")] = None,
    plot: options.Plot = None,
    folds: Annotated[int, typer.Option(min=0, help="For the held-out likelihood; 0 leaves it out.")] = 3,
    simulated: options.Simulated = False,
    reading: Reading,
    constants: options.Constants = None,
    engine: Engine,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Train a model for each setting of some constants, and compare them by BIC and held-out likelihood."""
    from dbnav.model import load
    from dbnav.model.sizes import choose_sizes
    from dbnav.support.tables import write_table

    check_outputs([output, table, plot], files, model_files(model))
    check_trained_name(output)
    check_plot_name(plot)
    fixed, varied = options.constants(constants), options.pairs("--vary", vary)
    if len(varied) < len(vary) or varied.keys() & fixed.keys():
        raise DbnavError("give each constant once, with all its values: --vary states=2,3,5")
    grid = {name: _values(name, text) for name, text in varied.items()}
    first = load(model, {**fixed, **{name: next(iter(values)) for name, values in grid.items()}})
    if data.are_recordings(first, files):
        raise DbnavError(f"{files[0]}: `sizes` takes sequences. `dbnav compare` judges models on recordings.")
    found = data.read(first, files, reading)
    with found.naming_places(), progress("Training") as report:
        result = choose_sizes(
            model,
            found.frames,
            {**grid, **{name: [value] for name, value in fixed.items()}},
            found.inputs,
            weights=found.weights,
            folds=folds,
            seed=seed,
            report=report,
            **engine.settings,
        )
    if output:
        result.best.model.save(output)
    if table:
        write_table(result.to_pandas(), table)
    if plot:
        from dbnav.plots import plot_sizes, save_figure

        save_figure(plot_sizes(result, simulated=simulated), plot)
    _report(result, as_json)
    say(f"Wrote {path}" for path in (output, table, plot) if path)


def _values(name: str, text: str) -> Iterable[Any]:
    """A range such as 1..6, or values with commas between them."""
    from dbnav.language.reading import read_yaml

    values: Any
    if ends := re.fullmatch(r"(-?[0-9]{1,9}) *(?:\.\.+|-|:) *(-?[0-9]{1,9})", text):
        values = range(int(ends[1]), int(ends[2]) + 1)
    else:
        values = read_yaml(f"[{text}]", f"--vary {name}").plain()
    if not values:
        raise DbnavError(f"--vary {name}={text} has no values. Write them as in {name}=1..6 or {name}=1,2,4.")
    return values


def _report(result: "Sizes", as_json: bool) -> None:
    from dbnav.model.sizes import described

    table, held_out = result.to_pandas(), result.best_held_out
    if as_json:
        best = {"best": result.best.constants, "best_held_out": held_out.constants if held_out else None}
        print_json({**best, "sizes": table.to_dict("records")})
        return
    say(f"{described(size.constants)}: {note}" for size in result.tried for note in size.model.history.notes)
    formats = {"log_likelihood": "{:.2f}".format, "bic": "{:.2f}".format, "held_out": "{:.4f}".format}
    print(table.iloc[:, :-1].to_string(index=False, formatters=formats, na_rep=""))
    print(f"Lowest BIC: {described(result.best.constants)}")
    if held_out:
        print(f"Highest held-out likelihood: {described(held_out.constants)}")
