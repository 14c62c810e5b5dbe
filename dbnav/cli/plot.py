from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli import _sequence as sequence
from dbnav.cli._groups import Engine, Reading
from dbnav.cli._outputs import check_outputs, model_files
from dbnav.cli._report import listed
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.model import Model

LENGTH, LENGTH_UNTIL = 60, 10_000


class Kind(StrEnum):
    POSTERIORS = "posteriors"
    FACTORED = "factored"
    LATTICE = "lattice"
    LEARNING = "learning"


def plot(
    kind: Annotated[
        Kind, typer.Argument(metavar="KIND", help="posteriors, factored, lattice or learning.", case_sensitive=False)
    ],
    model: options.ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .svg, .png or .pdf file.")],
    file: sequence.File = None,
    *,
    others: Annotated[
        list[str] | None, typer.Option("--with", metavar="MODEL", help="Another model, for lattice and learning.")
    ] = None,
    node: Annotated[
        list[str] | None, typer.Option(help="A node to show; repeatable.  [default: the frontier's first]")
    ] = None,
    side: Annotated[
        list[str] | None, typer.Option(metavar="NODE,...", help="The nodes along one side of a lattice; give two.")
    ] = None,
    observe: sequence.Observe = None,
    number: options.SequenceNumber = 0,
    length: Annotated[
        int | None, typer.Option("--length", "-n", min=1, help="Frames to sample.  [default: 60]")
    ] = None,
    simulated: options.Simulated = False,
    reading: Reading,
    constants: options.Constants = None,
    engine: Engine,
    seed: options.Seed = 0,
) -> None:
    """Plot posteriors, exact beside factored marginals, the state lattice, or learning curves.

    Without DATA or --observe, posteriors and factored use a sequence sampled from the model, and lattice has no path.
    """
    from dbnav.model import load
    from dbnav.model.loading import share_out
    from dbnav.plots import figures, lattice, learning, posteriors

    over_time = kind in (Kind.POSTERIORS, Kind.FACTORED)
    unused = {
        "--with": others and over_time,
        "--node": node and not over_time,
        "--side": side and kind != Kind.LATTICE,
        "--length": length and (file or observe or not over_time),
        "DATA or --observe": (file or observe) and kind == Kind.LEARNING,
    }
    for flag, is_given in unused.items():
        if is_given:
            raise DbnavError(f"this {kind} plot has no use for {flag}. See `dbnav plot --help`.")
    sources = [model, *(others or ())]
    figures.check_name(output)
    check_outputs([output], [file], model_files(*sources))
    models = list(map(load, sources, share_out(options.constants(constants), sources)))
    settings = engine.settings
    given = [data.shared_inputs(each, reading.inputs, reading.text) for each in models]
    found = [sequence.chosen(each, file, number, observe, reading, output) for each in models]
    if kind == Kind.LEARNING:
        distinct = len({each.name for each in models}) == len(models)
        named = models if distinct else dict(zip(sources, models, strict=True))
        figure = learning.plot_learning(named, simulated=simulated)
    elif kind == Kind.LATTICE:
        pairs = [(each, shown) for each, shown in zip(models, found, strict=True) if shown]
        figure = lattice.plot_lattice(
            models,
            [shown.inputs for _, shown in pairs] or given,
            paths=[each.viterbi(shown.frames, shown.inputs, **settings) for each, shown in pairs],
            sides=[[name.strip() for name in names.split(",")] for names in side or ()],
            simulated=simulated or any(shown.simulated for _, shown in pairs),
        )
    else:
        shown = found[0] or _sampled(models[0], given[0], length, seed)
        draw = posteriors.plot_posteriors if kind == Kind.POSTERIORS else posteriors.plot_factored
        simulated = simulated or shown.simulated
        figure = draw(
            models[0], shown.frames, shown.inputs, nodes=node, times=shown.times, simulated=simulated, **settings
        )
    figures.save_figure(figure, output)
    print(f"Wrote {output}")


def _sampled(model: "Model", given: dict[str, str], length: int | None, seed: int) -> sequence.Shown:
    from dbnav.plots.panels import MOST_FRAMES

    data.require_numbers(model)
    nodes, inputs = model.graph.nodes, model.graph.example_inputs() | given
    if needed := [name for name, node in nodes.items() if node.given]:
        raise DbnavError(f"model '{model.name}' cannot sample {listed(needed)}. Give DATA or --observe.")
    if length and length > MOST_FRAMES:
        raise DbnavError(f"a plot shows at most {MOST_FRAMES:,} frames, not {length:,}")
    drawn = model.sample(length or (LENGTH_UNTIL if model.graph.until else LENGTH), inputs, seed=seed)
    if not (frames := {name: values for name, values in drawn.items() if nodes[name].observed}):
        raise DbnavError(f"model '{model.name}' has no observed nodes. Give evidence with DATA or --observe.")
    return sequence.Shown(frames, inputs, simulated=True)
