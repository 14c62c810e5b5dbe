from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, model_files


def draw(
    model: options.ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .svg, .png, .pdf or .dot file, or .tex for TikZ.")],
    summary: Annotated[
        bool, typer.Option("--summary", help="As in a textbook: one state for each stream, and the observations.")
    ] = False,
    beside: Annotated[
        list[str] | None, typer.Option(metavar="OTHER", help="Draw this model too, with its nodes in the same places.")
    ] = None,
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
    from dbnav.model import load
    from dbnav.model.loading import share_out
    from dbnav.plots import drawing

    sources = [model, *(beside or ()), *filter(None, [diff])]
    check_outputs([output], model_files(*sources))
    loaded, *others = map(load, sources, share_out(options.constants(constants), sources))
    old = others.pop() if diff else None
    drawing.save(
        loaded,
        output,
        summary=summary,
        beside=others,
        diff=old,
        hide=hide or (),
        labels=options.pairs("--label", label),
        expand=expand,
        frames=frames,
    )
    print(f"Wrote {output}")
