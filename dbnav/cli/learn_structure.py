from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Engine, Reading
from dbnav.cli._outputs import check_outputs, check_trained_name, model_files
from dbnav.cli._report import counted, print_json
from dbnav.errors import DbnavError

Arrows = list[str] | None


def learn_structure(
    model: options.ModelArgument,
    files: data.SequenceFiles,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The new model file, such as learnt.yaml.")],
    trained: Annotated[Path | None, typer.Option(help="Also save the trained model, as in learnt.dbn.")] = None,
    draw: Annotated[Path | None, typer.Option(help="Draw what changed, as a .svg, .png or .pdf file.")] = None,
    score: Annotated[str, typer.Option(metavar="bic|bayes", help="What the search makes best.")] = "bic",
    require: Annotated[Arrows, typer.Option(metavar="ARROW", help="An arrow to have, as in 'prev(a) -> b'.")] = None,
    forbid: Annotated[Arrows, typer.Option(metavar="ARROW", help="An arrow not to have; * is any text.")] = None,
    max_parents: Annotated[int | None, typer.Option(min=0, help="Add no parent to a node that has so many.")] = None,
    max_lag: Annotated[int | None, typer.Option(min=0, help="How many frames back a new parent may lie.")] = None,
    bootstrap: Annotated[int, typer.Option(min=0, help="Search again on this many resampled data sets.")] = 20,
    reading: Reading,
    constants: options.Constants = None,
    engine: Engine,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Find the arrows that the data support."""
    from dbnav.model import load
    from dbnav.structure import search_structure

    outputs = [path for path in (output, trained, draw) if path]
    check_outputs(outputs, files, model_files(model))
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise DbnavError(f"{output}: a model file's name ends in .yaml. --trained saves the trained model.")
    check_trained_name(trained)
    start = load(model, options.constants(constants))
    read = data.read(start, files, reading)
    if set(read.weights) != {1}:
        raise DbnavError(
            f"{files[0]}: structure search takes no weights. To count each sequence once, --ignore weight."
        )
    with read.naming_places():
        found = search_structure(
            start,
            read.frames,
            read.inputs,
            score=score.lower(),
            require=require or (),
            forbid=forbid or (),
            max_parents=max_parents,
            max_lag=max_lag,
            seed=seed,
            **engine.settings,
        )
    table = found.arrows(bootstrap, seed)
    found.write(output)
    if trained:
        found.model.save(trained)
    if draw:
        from dbnav.plots import drawing

        drawing.save(found.model, draw, diff=start)
    if as_json:
        print_json({"outputs": list(map(str, outputs)), "arrows": table.to_dict("records")})
        return
    added, removed = (int((table["change"] == change).sum()) for change in ("added", "removed"))
    print(f"Added {counted(added, 'arrow')}, and removed {removed}.")
    if len(table):
        print(table.round({"gain": 1, "bootstrap": 2}).to_string(index=False))
    print(f"Wrote {', '.join(map(str, outputs))}")
