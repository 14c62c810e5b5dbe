from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs
from dbnav.cli._report import print_json


def prepare(
    recipe: Annotated[str, typer.Argument(help="avletters, fsdd, grid, crema-d, timit, or folders (one a speaker).")],
    folder: Annotated[Path, typer.Argument(help="The corpus. Nothing in it is changed.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The manifest to write, as CSV.")],
    as_json: options.Json = False,
) -> None:
    """Write the manifest of a corpus."""
    from dbnav.corpora import recipes

    # An earlier manifest may lie in the corpus. The recipe itself guards the tables that it lists.
    check_outputs(
        [output], (file for file in folder.rglob("*") if file.is_file() and file.suffix.lower() not in (".csv", ".tsv"))
    )
    rows = recipes.prepare(recipe, folder, output)
    counts = {
        "utterances": len(rows),
        "speakers": len({row["speaker"] for row in rows}),
        "transcripts": sum(bool(row.get("text")) for row in rows),
    }
    if as_json:
        print_json({"output": str(output), **counts})
    else:
        print(f"Wrote {output} ({', '.join(f'{name}: {count}' for name, count in counts.items())})")
