"""docs/reference.md lists every command and public name, and nothing that does not exist."""

import ast
import importlib.util
import json
import pkgutil
import re
from dataclasses import fields

from docs.pages import PAGES, ROOT, examples_of

import dbnav
from dbnav import cli

TEXT = (ROOT / "docs/reference.md").read_text("utf-8")
ROWS = re.findall(r"^\| `(dbnav[\w.]*)` \|([^|]*)\|", TEXT, re.MULTILINE)
LISTED = {(home, name) for home, names in ROWS for name in re.findall(r"`(\w+)`", names)}
MEMBERS = {name for name in dir(dbnav.Model) if not name.startswith("_")} | {each.name for each in fields(dbnav.Model)}


def test_it_lists_the_commands():
    assert sorted(re.findall(r"^\| `dbnav ([\w-]+)", TEXT, re.MULTILINE)) == sorted(cli.COMMANDS)


def test_it_lists_the_members_of_a_model():
    assert {name for home, name in LISTED if home == "dbnav.Model"} == MEMBERS


def test_it_lists_what_each_package_exports():
    packages = [".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("dbnav/**/__init__.py")]
    exported = {(home, name) for home in packages for name in getattr(pkgutil.resolve_name(home), "__all__", ())}
    assert ("dbnav", "load") in exported
    assert exported - LISTED == set()


def test_it_lists_what_the_pages_and_lessons_import():
    code = [each.text for page in PAGES for each in examples_of(page.read_text("utf-8")) if each.kind == "python"]
    for lesson in ROOT.glob("lessons/*.ipynb"):
        lines = [line for cell in json.loads(lesson.read_text("utf-8"))["cells"] for line in cell["source"]]
        code += [line for line in lines if line.startswith("from dbnav")]
    imports = [node for text in code for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
    used = {(node.module, each.name) for node in imports if node.module.startswith("dbnav") for each in node.names}
    homes = {home for home, _ in LISTED}
    assert {(home, name) for home, name in used - LISTED if f"{home}.{name}" not in homes} == set()


def test_every_name_exists():
    left_out = {"dbnav.Model"} if importlib.util.find_spec("torch") else {"dbnav.Model", "dbnav.interop.torch"}
    assert [
        each for each in LISTED if each[0] not in left_out and not hasattr(pkgutil.resolve_name(each[0]), each[1])
    ] == []


def test_it_lists_the_environment_variables():
    read = {name for file in ROOT.glob("dbnav/**/*.py") for name in re.findall(r"DBNAV_\w+", file.read_text("utf-8"))}
    assert read <= set(re.findall(r"^\| `(DBNAV_\w+)`", TEXT, re.MULTILINE))
