import shutil
import textwrap

from dbnav.cli import _options as options
from dbnav.cli._report import print_json


def models(as_json: options.Json = False) -> None:
    """List the built-in models."""
    from dbnav.language.documents import built_in_models
    from dbnav.language.reading import read_yaml

    found = []
    for name, path in sorted(built_in_models().items()):
        description = read_yaml(path.read_text(encoding="utf-8"), path.name).mapping()["description"].text()
        found.append({"name": name, "description": " ".join(description.split()), "path": str(path)})
    if as_json:
        print_json({"models": found})
        return
    indent = 2 + max(len(each["name"]) for each in found)
    width = max(indent + 40, shutil.get_terminal_size((120, 0)).columns)
    for each in found:
        first = each["name"].ljust(indent)
        print(textwrap.fill(each["description"], width, initial_indent=first, subsequent_indent=" " * indent))
    print(f"\nThe files are in {path.parent}")
