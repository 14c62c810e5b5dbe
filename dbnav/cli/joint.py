from itertools import product
from typing import Annotated

import typer

from dbnav.cli import _answers as answers
from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.errors import DbnavError


def joint(
    model: options.ModelArgument,
    files: data.Data,
    node: Annotated[list[str], typer.Option(help="A node, or prev(NODE); give several.")],
    output: answers.Output = None,
    plot: answers.Plot = None,
    number: options.SequenceNumber = 0,
    labels: options.Labels = True,
    ignore: options.Ignore = None,
    inputs: options.Inputs = None,
    text: options.Text = None,
    constants: options.Constants = None,
    inference: options.Inference = "auto",
) -> None:
    """Write or plot the joint posterior of several nodes in each frame. --sequence picks the one to plot."""
    from dbnav.engine.joints import read_variables
    from dbnav.engine.results import GaussianMarginals
    from dbnav.model import load

    if not (output or plot):
        raise DbnavError("give --output, --plot or both")
    loaded, settings = load(model, options.constants(constants)), options.settings(inference, None, None, None)
    variables = read_variables(loaded.graph, node)
    answers.check(model, files, output, plot)
    found = answers.read(loaded, files, data.shared_inputs(loaded, inputs, text), ignore, labels, number)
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
