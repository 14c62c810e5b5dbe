from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli import _answers as answers
from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Engine, Reading
from dbnav.cli._report import print_json
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.engine.results import Marginals

SHOWN_STEPS, SHOWN_COLUMNS = 24, 12


def forecast(
    model: options.ModelArgument,
    files: data.Data,
    *,
    steps: Annotated[int, typer.Option("--steps", "-n", min=1, help="How many frames to forecast.")] = 10,
    output: answers.Output = None,
    plot: options.Plot = None,
    node: Annotated[list[str] | None, typer.Option(help="A node to forecast; repeatable.  [default: all]")] = None,
    level: Annotated[float, typer.Option(help="The probability of each interval.")] = 0.95,
    given: Annotated[Path | None, typer.Option(help="The given nodes' values in those frames: .csv or .npz.")] = None,
    number: options.SequenceNumber = 0,
    reading: Reading,
    constants: options.Constants = None,
    engine: Engine,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Forecast the frames that follow each sequence, with intervals.

    --sequence picks the one to print and plot.
    """
    from dbnav.model import load
    from dbnav.sequences import read_sequences

    loaded, settings = load(model, options.constants(constants)), engine.settings
    answers.check(model, [*files, *filter(None, [given])], output, plot)
    found = data.load(loaded, files, reading, [output, plot], engine.workers).sequences
    data.check_number(number, len(found.frames), files[0])
    ahead = read_sequences(given, loaded, reading.ignore or ()).frames if given else [None]
    if len(ahead) not in (1, len(found.frames)):
        raise DbnavError(f"{given}: it has {len(ahead)} sequences; give one, or one for each of {len(found.frames)}")
    with found.naming_places():
        later = ahead[0] if len(ahead) == 1 else ahead
        results = loaded.forecast(found.frames, steps, found.inputs, given=later, nodes=node, seed=seed, **settings)
    tables = [answers.columns(each, level) for each in results]
    if as_json:
        shown = {name: values.tolist() for name, values in tables[number].items()}
        print_json({"steps": steps, "level": level, "exact": results[number].exact, "forecast": shown})
    else:
        _print(results[number], level, found.lengths[number])
    if output:
        states = {name: loaded.states(name, found.inputs[0]) for name in results[0] if loaded.graph.nodes[name].states}
        answers.write(output, tables, found, states, as_json)
    if plot:
        from dbnav.plots.predictions import plot_forecast

        frames, own = found.frames[number], found.inputs[number]
        figure = plot_forecast(loaded, frames, results[number], own, level=level, **settings)
        answers.save(figure, plot, as_json)


def _print(result: "Marginals", level: float, first: int) -> None:
    import pandas as pd

    from dbnav.engine.results import GaussianMarginals

    columns: dict[str, Any] = {}
    for name, own in result.items():
        if not isinstance(own, GaussianMarginals):
            columns |= {f"{name}={state}": part for state, part in result.to_pandas(name).droplevel(0, axis=1).items()}
            continue
        for k, ends in enumerate(zip(own.mean.T, *(end.T for end in own.interval(level)), strict=True)):
            label = f"{name}[{k}]" if own.mean.shape[1] > 1 else name
            columns |= dict(zip([label, f"{label} from", f"{label} to"], ends, strict=True))
    table = pd.DataFrame(columns)
    table.insert(0, "frame", range(first, first + len(table)), allow_duplicates=True)
    print(f"Forecast, with {level * 100:g}% intervals ({'exact' if result.exact else 'approximate'}):")
    print(table.to_string(index=False, max_rows=SHOWN_STEPS, max_cols=SHOWN_COLUMNS, float_format="{:.5g}".format))
