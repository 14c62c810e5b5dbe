import json
from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli._outputs import check_outputs
from dbnav.support.files import atomic_path


def schema(
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.  [default: print]")] = None,
) -> None:
    """Give the JSON Schema of model files, for editors."""
    from dbnav import cpds
    from dbnav.language.schema import model_schema

    text = json.dumps(model_schema(cpds.forms()), indent=2)
    if output is None:
        print(text)
        return
    check_outputs([output])
    with atomic_path(output) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")
    print(f"Wrote {output}. Start a model file with: # yaml-language-server: $schema={output}")
