from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli import _sequence as sequence
from dbnav.cli._groups import Reading
from dbnav.cli._report import print_json


def explain(
    model: options.ModelArgument,
    file: sequence.File = None,
    *,
    observe: sequence.Observe = None,
    number: options.SequenceNumber = 0,
    reading: Reading,
    constants: options.Constants = None,
    inference: options.Inference = "auto",
    as_json: options.Json = False,
) -> None:
    """Say a model's rules in words, and show its joint distribution, frontier, stages and cost.

    With DATA or --observe, also work the forward and backward passes, Viterbi and one step of EM.
    """
    from dbnav import explaining
    from dbnav.model import load

    loaded = load(model, options.constants(constants))
    given = data.shared_inputs(loaded, reading.inputs, reading.text)
    shown = sequence.chosen(loaded, file, number, observe, reading)
    frames, used = (shown.frames, shown.inputs) if shown else (None, given)
    explanation = explaining.explain(loaded, frames, used, inference=inference.lower())
    if as_json:
        print_json(explanation.facts)
    else:
        print(explanation.text)
