"""Runs every example of the README and docs/, in each page's order, in a folder of made-up files.

- Python blocks share one namespace a page. YAML blocks are loaded, and saved if the sentence before names their file.
- Command lines run as typed, and a `text` block after them must be part of what they printed.
- A command with upper-case blanks, or merely named in a sentence, cannot run. Its name and flags must exist.
- Only the lines of `LEFT_OUT` are passed over: those that install software, and benchmarks.
- An example that looks for a face runs again on real clips from DBNAV_DATA with the extra `face`, or is skipped.
  So is one that reads a corpus such as GRID_FOLDER.
"""

import re
import shlex
import shutil
import sys
from contextlib import contextmanager
from types import ModuleType

import pytest
import typer
import yaml
from docs.pages import PAGES, ROOT, examples_of

import dbnav
from dbnav import cli
from dbnav.cli import demo
from dbnav.features import registry
from docs import stock

TRACKER = "dbnav.features.visual.landmarker.tracker"

LEFT_OUT = re.compile(
    r"pip install |python3? -m venv |(\.|source) \.venv/bin/activate|git clone |cd "  # installation
    r"|make (install|demo|test|check)\b"  # each installs, and then runs `dbnav demo` or these tests
    r"|python benchmarks/"
)


class NeedsFace(BaseException):
    """Not an Exception, so that nothing on the way up handles it."""


class NoTracker(ModuleType):
    """Stands in for the face tracker's module, which cannot be imported without the extra `face`."""

    def __getattr__(self, name):
        raise AttributeError(name) if name.startswith("_") or name.islower() else NeedsFace


class Reader:
    """Someone who types a page's examples into the current folder."""

    def __init__(self, request, capsys):
        self.request, self.capsys = request, capsys
        self.names, self.printed, self.unmade = {"__name__": "__main__"}, "", set()

    def follow(self, example):
        words = set(re.findall(r"[\w./-]+", example.text))
        try:
            if "import torch" in example.text:
                pytest.importorskip("torch")
            if words & self.unmade:
                pytest.skip("it needs the output of an example that was skipped")
            try:
                with pytest.MonkeyPatch.context() as patch:
                    patch.setitem(sys.modules, TRACKER, NoTracker(TRACKER))
                    getattr(self, example.kind)(example)
            except NeedsFace:
                pytest.importorskip(TRACKER, reason="the extra `face` is not installed")
                with real_faces(self.request.getfixturevalue("corpora")):
                    getattr(self, example.kind)(example)
        except pytest.skip.Exception:
            if "_FOLDER" not in example.text:
                self.unmade.update(re.findall(r" -o (\S+)", example.text))
            raise

    def python(self, example):
        exec(compile(example.text, f"the block at line {example.line}", "exec"), self.names)

    def yaml(self, example):
        if {"nodes", "plates", "extends"} & set(yaml.safe_load(example.text) or ()):
            with open(name := example.saved_as or "example.yaml", "w", encoding="utf-8") as file:
                file.write(example.text)
            dbnav.load(name)

    def shell(self, example):
        if LEFT_OUT.match(example.text):
            return
        program, *arguments = shlex.split(example.text, comments=True)
        assert program.removeprefix(".venv/bin/") == "dbnav", "no rule lets this line be left out"
        assert "--scheduler" not in arguments, "write ADDRESS for the scheduler: a test must not call a page's host"
        if corpus := re.search(r"(\w+)_FOLDER", example.text):
            arguments[arguments.index(corpus[0])] = str(self.request.getfixturevalue("corpora") / corpus[1].lower())
            arguments[arguments.index("-o") + 1] = "real.csv"  # Later examples keep their small manifest.
        self.capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main(arguments)
        printed = self.capsys.readouterr()
        assert stop.value.code == 0, printed.err
        self.printed = printed.out

    def synopsis(self, example):
        name, *arguments = example.text.split()[1:]
        if name.islower() and name != "--help":
            assert name in cli.COMMANDS
            options = typer.main.get_command(cli.make_app([name])).commands[name].params
            known = {"--help", *(flag for option in options for flag in option.opts + option.secondary_opts)}
            assert {word for word in arguments if re.match("--?[a-z]", word)} <= known

    def output(self, example):
        if "SIMULATED" not in self.printed.upper():  # The made-up corpora are smaller than those of the pages.
            assert " ".join(example.text.split()) in " ".join(self.printed.split())


@contextmanager
def real_faces(corpora):
    clips = stock.real_faces(corpora)
    for name, clip in clips.items():
        shutil.move(name, f"{name}.drawn")
        shutil.copyfile(clip, name)
    try:
        yield
    finally:
        for name in clips:
            shutil.move(f"{name}.drawn", name)


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    stock.fill(folder := tmp_path_factory.mktemp("stock"))
    return folder


@pytest.fixture
def reader(stocked, tmp_path, monkeypatch, request, capsys):
    monkeypatch.chdir(shutil.copytree(stocked, tmp_path / "page"))
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(demo, "SPEAKERS", 3)
    monkeypatch.setattr(demo, "SENTENCES", 1)
    return Reader(request, capsys)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, reader, subtests):
    for example in examples_of(page.read_text("utf-8")):
        with subtests.test(f"line {example.line}: {example.text.splitlines()[0]}"):
            reader.follow(example)


@pytest.mark.parametrize(
    "markdown",
    [
        "```python\nimport dbnav\ndbnav.load('umbrela')\n```",
        "```yaml\nnodes: {x: {states: 2, table: [1, 1]}}\n```",
        "    dbnav check umbrela",
        "Run `dbnav draw umbrela -o a.svg`.",
        "| a |\n|---|\n| `dbnav check MODEL --quick` |",
        "Run `dbnav verify`.",
        "```sh\nrm nothing\n```",
        "```sh\ndbnav check umbrella\n```\n```text\numbrella is wrong\n```",
        "```pycon\n>>> 1\n```",
    ],
)
def test_a_wrong_example_fails(markdown, reader):
    with pytest.raises((AssertionError, dbnav.DbnavError)):
        for example in examples_of(markdown):
            reader.follow(example)


def test_the_readme_links_to_every_page():
    table = (ROOT / "README.md").read_text("utf-8").partition("## Documentation")[2]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in table] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "lessons/README.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target
