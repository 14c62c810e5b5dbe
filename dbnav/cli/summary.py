from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Engine, Reading
from dbnav.cli._outputs import check_outputs, model_files
from dbnav.cli._report import print_json, say


def summary(
    model: options.ModelArgument,
    files: Annotated[list[Path], typer.Argument(metavar="DATA", help="The CSV or NPZ sequences of its training.")],
    *,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the estimates, as CSV.")] = None,
    reading: Reading,
    constants: options.Constants = None,
    engine: Engine,
    as_json: options.Json = False,
) -> None:
    """Report a fit: its likelihood, AIC and BIC, and each estimate with its standard error."""
    from dbnav.model import load
    from dbnav.model.summaries import Estimate

    if output:
        check_outputs([output], files, model_files(model))
    loaded = load(model, options.constants(constants))
    data.require_numbers(loaded)
    found = data.read(loaded, files, reading)
    with found.naming_places():
        report = loaded.summary(found.frames, found.inputs, weights=found.weights, **engine.settings)
    if output:
        import pandas as pd

        from dbnav.support.tables import write_table

        write_table(pd.DataFrame(report.estimates, columns=list(Estimate._fields)), output)
        say([f"Wrote {output}"])
    if as_json:
        estimates = [each._asdict() for each in report.estimates]
        print_json(vars(report) | {"aic": report.aic, "bic": report.bic, "estimates": estimates})
    else:
        print(report)
