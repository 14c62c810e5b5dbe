from itertools import product
from typing import Annotated

import typer

from dbnav.cli import _answers as answers
from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Engine, Reading
from dbnav.errors import DbnavError


def joint(
    model: options.ModelArgument,
    files: data.Data,
    *,
    node: Annotated[list[str], typer.Option(help="A node, or 'prev(NODE)'. Repeat the option for each.")],
    output: answers.Output = None,
    plot: options.Plot = None,
    number: options.SequenceNumber = 0,
    reading: Reading,
    constants: options.Constants = None,
    engine: Engine,
) -> None:
    """Write or plot the joint posterior of several nodes in each frame.

    --sequence picks the sequence to plot.
    """
    from dbnav.engine.joints import read_variables
    from dbnav.engine.results import GaussianMarginals
    from dbnav.model import load

    if not (output or plot):
        raise DbnavError("give --output, --plot or both: a joint posterior is too large to print")
    loaded, settings = load(model, options.constants(constants)), engine.settings
    variables = read_variables(loaded.graph, node)
    answers.check(model, files, output, plot)
    found = data.load(loaded, files, reading, [output, plot], engine.workers).sequences
    data.check_number(number, len(found.frames), files[0])
    with found.naming_places():
        results = loaded.joint(found.frames, node, found.inputs, **settings)
    if output and isinstance(results[0], GaussianMarginals):
        answers.write(output, [{"mean": each.mean, "covariance": each.covariance} for each in results], found, {})
    elif output:
        name, states = " & ".join(map(str, variables)), product(*(loaded.states(var.name) for var in variables))
        combinations = [" & ".join(map(str, each)) for each in states]
        answers.write(output, [{name: each} for each in results], found, {name: combinations})
    if plot:
        from dbnav.plots.predictions import plot_joint

        answers.save(plot_joint(loaded, node, results[number]), plot)
