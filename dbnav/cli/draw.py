from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, model_files


def draw(
    model: options.ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .svg, .png, .pdf or .dot file.")],
    diff: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Mark what MODEL adds to this model, changes and removes.")
    ] = None,
    constants: options.Constants = None,
    hide: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="Leave a node out, and join its parents to its children.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="NODE=TEXT", help="The text inside a node.")] = None,
    expand: Annotated[bool, typer.Option("--expand", help="Give every instance of a plate its own band.")] = False,
    frames: Annotated[int | None, typer.Option(help="How many frames stand side by side.")] = None,
) -> None:
    """Draw a model's graph.

    Squares are discrete, circles continuous, shaded nodes observed, and double outlines deterministic.
    """
    from dbnav.loading import load, share_out
    from dbnav.plots import drawing

    check_outputs([output], model_files(model, diff))
    own, *others = share_out(options.constants(constants), [model, *filter(None, [diff])])
    loaded, other = load(model, own), load(diff, *others) if diff else None
    labels = options.pairs("--label", label)
    drawing.save(loaded, output, diff=other, hide=hide or (), labels=labels, expand=expand, frames=frames)
    print(f"Wrote {output}")
