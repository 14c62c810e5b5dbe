from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, pipeline_files
from dbnav.cli._report import print_json, say
from dbnav.errors import DbnavError


def features(
    file: Annotated[Path | None, typer.Argument(help="Audio, video, a folder of images, or ready features.")] = None,
    feature: Annotated[str, typer.Option(help="A plug-in or a pipeline: 'mfcc(shift_ms=11) | deltas'.")] = "mfcc",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write: .npz or .htk.")] = None,
    video: options.Video = None,
    landmarks: options.Landmarks = None,
    fps: options.Fps = None,
    list_all: Annotated[bool, typer.Option("--list", help="List the plug-ins and their settings.")] = False,
    as_json: options.Json = False,
) -> None:
    """Compute features of one recording."""
    import numpy as np

    from dbnav.features import Recording, export, extract, registry

    if list_all:
        _list(registry.catalogue(), as_json)
        return
    if file is None or output is None:
        raise DbnavError("Give a recording and an output, as in: dbnav features talk.mp4 --feature mfcc -o talk.npz")
    export.check_output(output)
    check_outputs([output], [file, video, landmarks], pipeline_files(feature))

    result = extract(Recording(file, video, landmarks, fps=fps), feature)
    export.save(result, output)
    frames, dim = len(result.times), result.values[0].size
    missing = int(np.isnan(result.values).reshape(frames, dim).all(axis=1).sum())
    say(f"{file}: {note}" for note in result.notes)
    if as_json:
        print_json({"output": str(output), "frames": frames, "dim": dim, "missing": missing, "notes": result.notes})
    else:
        print(f"Wrote {output} (frames: {frames}, values a frame: {dim}, missing frames: {missing})")


def _list(catalogue: dict[str, dict], as_json: bool) -> None:
    if as_json:
        print_json(catalogue)
        return
    for name, entry in catalogue.items():
        arguments = [default or "INPUT" for default in entry["inputs"]]
        arguments += [f"{key}={setting['default'] or '...'}" for key, setting in entry["settings"].items()]
        print(f"{name}({', '.join(arguments)})\n    {entry['description'].splitlines()[0]}")
