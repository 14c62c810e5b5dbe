"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.engine.options import Settings


def _not_a_table(model: str) -> str:
    if model.lower().endswith((".csv", ".tsv")):
        raise DbnavError(f"{model}: this is a table, where the model is expected. The model comes before the data.")
    return model


ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", callback=_not_a_table, help="A YAML file, a saved model or a built-in's name.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Inference = Annotated[
    str, typer.Option(metavar="auto|exact|ff|sparse|collapsing", help="The method; ff is the factored frontier.")
]
Sweeps = Annotated[
    int | None, typer.Option(help="The most sweeps of the factored frontier.  [default: 1; 2 if clusters overlap]")
]
Beam = Annotated[float | None, typer.Option(help="Drop states this many nats behind the best; approximate.")]
Budget = Annotated[int | None, typer.Option(help="The most work in a frame, in arcs.")]
MaxError = Annotated[float | None, typer.Option(help="The largest estimated error that auto accepts.  [default: 0.02]")]
Workers = Annotated[int | None, typer.Option(help="How many cores to use.  [default: all]")]
Constants = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Override a constant.")]
Features = Annotated[
    list[str] | None,
    typer.Option("--features", metavar="STREAM=PIPELINE", help="Replace a stream's features: 'audio=mfcc | deltas'."),
]
Protocol = Annotated[
    str, typer.Option(metavar="robust|paper", help="robust trains on noisy copies too, and weighs the streams.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")]
Inputs = Annotated[
    list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="An input, the same for every sequence.")
]
Text = Annotated[str | None, typer.Option(help="The transcript: the words that are said.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column or array to leave out; repeatable.")]
Labels = Annotated[bool, typer.Option(help="Take the data's values for hidden nodes as evidence.")]
SequenceNumber = Annotated[int, typer.Option("--sequence", min=0, help="Which sequence to show, counting from 0.")]
Simulated = Annotated[bool, typer.Option("--simulated", help="Say on the plot that the data are simulated.")]
Plot = Annotated[Path | None, typer.Option(help="Write a plot: .svg, .png or .pdf.")]
Video = Annotated[Path | None, typer.Option(help="The video, images, mouth crops or lip measures, if not in FILE.")]
Landmarks = Annotated[Path | None, typer.Option(help="Face landmarks, in place of the automatic ones.")]
Fps = Annotated[float | None, typer.Option(help="The frame rate of images or crops.  [default: 25]")]
Lexicon = Annotated[Path | None, typer.Option(help="Pronunciations, such as CMUdict. Words then share phones.")]
Units = Annotated[
    int | None, typer.Option(help="Learn this many units, and use no transcripts.  [default: 16 if there are none]")
]
Silence = Annotated[bool, typer.Option(help="Model silence before and after the words.")]


def pairs(flag: str, items: list[str] | None) -> dict[str, str]:
    """NAME=VALUE arguments as a dictionary."""
    for item in items or ():
        if "=" not in item:
            raise DbnavError(f"{flag} takes NAME=VALUE, not '{item}'")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items or ())}


def constants(items: list[str] | None) -> dict[str, Any]:
    """Each value is read as it would be in a model file."""
    from dbnav.language.reading import read_yaml

    return {name: read_yaml(text, f"--set {name}").plain() for name, text in pairs("--set", items).items()}


def settings(inference: str, sweeps: int | None, beam: float | None, workers: int | None) -> "Settings":
    """The keyword arguments for a model's methods, for a command that takes only these of the engine's options."""
    return {"inference": inference.lower(), "sweeps": sweeps, "beam": beam, "workers": workers}
