from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs
from dbnav.cli._report import print_json, progress, say
from dbnav.errors import DbnavError


def learn_sync(
    clips: Annotated[
        Path, typer.Argument(help="A folder of videos of people talking, best with a folder for each; or a manifest.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The map, as a .npz file for `sync --map`.")],
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Learn the link between faces and their sound, from clips with no labels."""
    from dbnav.analysis.synchrony.training_clips import find_clips, learn_map

    if output.suffix.lower() != ".npz":
        raise DbnavError(f"{output}: the map's name must end in .npz.")
    found = find_clips(clips)
    files = [file for _, each in found for file in (each.path, each.video, each.landmarks)]
    check_outputs([output], [clips], files)
    with progress("Tracking the faces") as report:
        learnt = learn_map(clips, workers=workers, progress=report)
    learnt.map.save(output)
    say(learnt.notes)
    if as_json:
        print_json(learnt.summary())
    else:
        print(
            f"Wrote {output}, learnt from {learnt.clips} clips ({learnt.seconds:.0f} s). In cross-validation by "
            f"{learnt.folds_by}, it finds an offset for {100 * learnt.answered:.0f}% of them."
        )
