import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, model_files
from dbnav.cli._report import counted, listed, print_json, say
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.model import Model

LENGTH, LENGTH_UNTIL = 100, 100_000


def sample(
    model: options.ModelArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv or .npz file.  [default: print CSV]")
    ] = None,
    length: Annotated[
        int | None, typer.Option("--length", "-n", min=1, help="Frames a sequence.  [default: 100, or up to `until`]")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="How many sequences; with --given, for each of its own.")] = 1,
    hidden: Annotated[bool, typer.Option("--hidden", help="Write the hidden nodes too.")] = False,
    given: Annotated[Path | None, typer.Option(help="Sequences with the values of the given nodes.")] = None,
    ignore: options.Ignore = None,
    inputs: options.Inputs = None,
    text: options.Text = None,
    constants: options.Constants = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Draw sequences from a model."""
    import numpy as np

    from dbnav.model import load
    from dbnav.sequences import is_npz, write_sequences

    loaded = load(model, options.constants(constants))
    data.require_numbers(loaded)
    if output:
        is_npz(output)
        check_outputs([output], [given], model_files(model))
    conditions = _conditions(loaded, given, ignore or [], data.shared_inputs(loaded, inputs, text), length)
    observes = any(node.observed for node in loaded.graph.nodes.values())
    left_out = set(loaded.graph.hidden if observes and not hidden else ())
    sequences, used, cut = [], [], 0
    seeds = np.random.SeedSequence(seed).generate_state(len(conditions)).tolist() if given else [seed]
    for (frames, values, own), own_seed in zip(conditions, seeds, strict=True):
        for drawn in loaded.sample(frames, own, given=values, count=count, seed=own_seed):
            sequences.append({name: array for name, array in drawn.items() if name not in left_out})
            used.append(own)
            cut += bool(loaded.graph.until) and len(next(iter(drawn.values()))) == frames
    if cut:
        say([f"{counted(cut, 'sequence')} reached the length limit, and may be cut off before `until` holds"])

    lengths = [len(next(iter(each.values()))) for each in sequences]
    if output:
        write_sequences(output, sequences, used)
        if as_json:
            print_json({"output": str(output), "nodes": list(sequences[0]), "lengths": lengths})
        else:
            size = f"{counted(len(lengths), 'sequence')}, {counted(sum(lengths), 'frame')}"
            hint = " --hidden adds the hidden nodes." if left_out else ""
            print(f"Wrote {output} ({size}).{hint}")
    elif as_json:
        print_json({"sequences": [{name: array.tolist() for name, array in each.items()} for each in sequences]})
    else:
        with tempfile.TemporaryDirectory() as folder:
            write_sequences(table := Path(folder, "sample.csv"), sequences, used)
            print(table.read_text(encoding="utf-8"), end="")


def _conditions(
    model: "Model", given: Path | None, ignore: list[str], inputs: dict[str, str], length: int | None
) -> list[tuple[int, dict[str, Any], dict[str, Any]]]:
    """The length, the given values and the inputs of each group of samples."""
    from dbnav.engine.reading import Reader
    from dbnav.sequences import read_sequences

    needed = [name for name, node in model.graph.nodes.items() if node.given]
    if given is None:
        if needed:
            raise DbnavError(f"model '{model.name}' needs values for {listed(needed)}. Name a file with --given.")
        data.require_inputs(model, inputs)
        return [(length or (LENGTH_UNTIL if model.graph.until else LENGTH), {}, inputs)]
    if not needed:
        raise DbnavError(f"{given}: model '{model.name}' has no given nodes to take from it")
    found = data.with_inputs(model, read_sequences(given, model, ignore), inputs)
    say(found.notes)
    with found.naming_places():
        Reader(model.graph, model.distributions, given_only=True).read(found.frames, found.inputs)
    if length and length > min(found.lengths):
        raise DbnavError(f"{given}: a sequence has {min(found.lengths)} frames, but --length asks for {length}")
    return [
        (length or frames, {name: values[name][:length] for name in needed}, own)
        for frames, values, own in zip(found.lengths, found.frames, found.inputs, strict=True)
    ]
