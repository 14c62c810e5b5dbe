"""MkDocs hooks. They lay the site out like the repository, so that the same links work in both, and add the API."""

import re
from collections import defaultdict
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "data/README.md",
    "docs/**/*.md",
    "examples/*/README.md",
    "lessons/*.md",
]
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")
LANGUAGES = {".py": "python", ".pyx": "cython", ".pxi": "cython", ".toml": "toml", ".yaml": "yaml"}
"""A linked file of these kinds is also shown on a page of its own, since a browser would only download it."""


def public_names() -> dict[str, list[str]]:
    """The names that docs/reference.md lists, by package. The members of `Model` come with their class."""
    names = defaultdict(list)
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    for package, cell in re.findall(r"^\| `(dbnav[a-z_.]*)` \|([^|]*)\|", reference, re.MULTILINE):
        names[package] += re.findall(r"`(\w+)`", cell)
    return dict(sorted(names.items()))


def linked_files(pages: list[Path]) -> set[Path]:
    """The files that these pages link to or show, apart from other pages."""
    targets = {(page.parent / link).resolve() for page in pages for link in LINK.findall(page.read_text("utf-8"))}
    return {target for target in targets if target.is_file() and target.suffix != ".md"}


def on_config(config: MkDocsConfig) -> None:
    """Fills the navigation's section "Python API" with a page for each package."""
    reference = next(tab["Reference"] for tab in config.nav if "Reference" in tab)
    section = reference[reference.index({"Python API": []})]
    section["Python API"] = [{package: f"api/{package}.md"} for package in public_names()]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The theme's files, the pages, the files that they link to, and a page of docstrings for each package."""
    site = Files([file for file in files if file.src_dir != config.docs_dir])

    def add_page(name: str, markdown: str) -> None:
        page = File(name, None, config.site_dir, config.use_directory_urls)
        page.content_string = markdown
        site.append(page)

    pages = [page for pattern in PAGES for page in ROOT.glob(pattern)]
    for path in sorted({*pages, *linked_files(pages)}):
        name = path.relative_to(ROOT).as_posix()
        site.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))
        if path.suffix in LANGUAGES:
            download = f'<a href="{path.name}" download>Download this file</a>'
            listing = f"````{LANGUAGES[path.suffix]}\n{path.read_text('utf-8')}\n````"
            add_page(f"{name}.md", f"# `{name}`\n\n{download}\n\n{listing}")
    for package, names in public_names().items():
        add_page(f"api/{package}.md", "\n\n".join([f"# {package}", *(f"::: {package}.{name}" for name in names)]))
    return site


def on_page_markdown(markdown: str, **_: object) -> str:
    """The page, with each link to a source file pointing at the page that shows it.

    A bar in a table's code also loses its backslash, which GitHub needs and MkDocs would show.
    """
    markdown = re.sub(r"`[^`\n]+`", lambda code: code[0].replace(r"\|", "|"), markdown)
    return LINK.sub(lambda link: f"{link[0]}.md" if Path(link[1]).suffix in LANGUAGES else link[0], markdown)


class FenceExamples(griffe.Extension):
    """Marks each docstring's `>>>` examples as code; Markdown would take them for quotations."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value)
