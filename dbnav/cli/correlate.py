from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, corpus_files, model_files, pipeline_files
from dbnav.cli._report import print_json, say
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    import pandas as pd

    from dbnav.analysis.correlation import Study

HEADINGS = {"r": "R", "r_cv": "cross-validated", "r_speech": "R, speech only", "r_speech_cv": "cross-validated "}


def correlate(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST|FOLDER", help="A manifest, or a folder with a folder for each speaker.")
    ],
    audio: Annotated[
        str | None, typer.Option(metavar="PIPELINE", help="What is predicted.  [default: 23 filterbank channels]")
    ] = None,
    visual: Annotated[
        str | None, typer.Option(metavar="PIPELINE", help="What predicts it.  [default: 24 DCT values of the mouth]")
    ] = None,
    context_ms: Annotated[
        float | None, typer.Option(help="Use ridge regression, on the video this far to each side of a frame.")
    ] = None,
    tier: Annotated[
        str | None, typer.Option(help="The tier of the label files.  [default: phonemes, else words]")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="A word model, trained or not, such as audio-only. Its states are the classes.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(help="For cross-validation.  [default: 10, or one for each recording]")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Run the sweep too, and write tables and figures here.")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="PIPELINE", help="A visual feature to sweep.  [default: AAM, 2-D DCT and cross-DCT]"),
    ] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Measure how well the mouth predicts the sound, with cross-validation and controls."""
    from rich.console import Console
    from rich.markup import escape

    from dbnav.analysis.correlation import study
    from dbnav.recordings.corpus import open_corpus

    if sweep and not output:
        raise DbnavError("--sweep needs a folder for its results: add -o DIR")
    corpus = open_corpus(manifest)
    if output:
        from dbnav.plots.correlation import FIGURES, save_figures

        inputs = (
            [manifest],
            corpus_files(corpus.utterances),
            model_files(model),
            pipeline_files(audio, visual, *sweep or ()),
        )
        check_outputs([output / name for name in (*study.OUTPUTS, *FIGURES)], *inputs)
    with Console(stderr=True).status("Reading the corpus") as status:
        found = study.correlate(
            corpus,
            audio,
            visual,
            context_ms=context_ms,
            tier=tier,
            model=model,
            swept=(sweep or ()) if output else None,
            folds=folds,
            seed=seed,
            workers=workers,
            progress=lambda doing: status.update(escape(doing)),
        )
    if output:
        found.save(output)
        save_figures(found, output)
    say(found.notes)
    if as_json:
        print_json(found.summary())
    else:
        print(report(found))


def report(found: "Study") -> str:
    facts = found.facts
    title = f"Mean multiple correlation of {facts['audio']} with {facts['visual']}"
    if facts["data"] == "simulated":
        title += " (SIMULATED data)"
    method = f"{facts['recordings']} recordings in {facts['folds']} folds; {facts['regression']}"
    if facts["context_ms"]:
        method += f", {facts['context_ms']:g} ms of context each side"
    if facts["speech_from"]:
        method += f"; speech from {facts['speech_from']}"
    lines = [title, method, "", _grid(found.means())]
    if "classes" in found.tables:
        count = found.tables["classes"]["class"].nunique()
        lines += ["", f"Least squares within each of {count} classes, from {facts['classes_from']}", ""]
        lines.append(_grid(found.means("classes")))
    elif not facts["classes_from"]:
        lines += ["", "For R within classes, give the manifest an `alignment` column, or add --model audio-only."]
    return "\n".join(lines)


def _grid(means: "pd.DataFrame") -> str:
    named = means.rename(columns=HEADINGS, index=lambda name: name if name == "video" else f"control: {name}")
    return named.rename_axis(index=None).to_string(float_format="{:.3f}".format, na_rep="-", col_space=7)
