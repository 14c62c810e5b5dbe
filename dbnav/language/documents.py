"""Finding model files, and merging a variant with what it `extends`."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from dbnav.errors import DbnavError, suggestion
from dbnav.language.migration import with_usual_roles
from dbnav.language.nodes import RULE_KEYS
from dbnav.language.reading import read_python, read_yaml
from dbnav.language.source import Entry
from dbnav.support.files import read_text

MAX_FILE_BYTES = 64 << 20
MAX_EXTENDS = 64

# A wheel has the models inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
_BUILT_IN = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


class Variant(Entry):
    """The merged document of a model that `extends` another. `base` is that of the first model in the chain."""

    __slots__ = ("base",)

    def __init__(self, merged: Entry, base: Entry) -> None:
        super().__init__(merged.value, merged.place)
        self.base = base

    def holding(self, value: Any) -> "Variant":
        return Variant(super().holding(value), self.base)


def built_in_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUILT_IN.glob("*.yaml"))}


def default_models(command: str) -> list[str]:
    """The built-ins that a command uses when the user names none."""
    return built_in_table("defaults")[command]


def built_in_table(name: str) -> dict[str, Any]:
    """One of the TOML files that lie beside the built-in models."""
    import tomllib

    return tomllib.loads((_BUILT_IN / f"{name}.toml").read_text("utf-8"))


def find_model(name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """The file `name` in `folder`, or the built-in model of that name."""
    if os.path.isfile(path := folder / name):  # unlike `Path.is_file`, false for a name that no file can have
        return path
    if str(name).lower() in (built_in := built_in_models()):
        return built_in[str(name).lower()]
    nearby = [file.name for file in path.parent.glob("*.y*ml")] if os.path.isdir(path.parent) else []
    raise DbnavError(f"{name}: no such model file or built-in model. {suggestion(str(name), [*nearby, *built_in])}")


def read_document(source: Path | Mapping[str, Any], constants: Mapping[str, Any], kinds: Collection[str]) -> Entry:
    """One self-contained document: `extends` merged in and `constants` overridden. `kinds` name the distributions."""
    document = _extended(source, kinds, ())
    declared = document.mapping().get("constants", Entry(None, document.place)).mapping()
    for name in constants:
        if name not in declared:
            hint = suggestion(name, declared) if declared else "The model has no `constants`."
            raise DbnavError(f"{document.place.file}: no constant '{name}' to set. {hint}")
    if not constants:
        return document
    overridden = declared | {name: read_python(value, f"constant '{name}'") for name, value in constants.items()}
    return document.holding(document.value | {"constants": Entry(overridden, document.place)})


def merge_node(base: Entry, variant: Entry, kinds: Collection[str]) -> Entry:
    """A node with the variant's keys laid over it. A new kind of rule replaces the old one, and its parents.

    The base's description is dropped with the expression or the parents that it described.
    """
    kept, rule_keys = dict(base.mapping()), {*kinds, "equals", "cases"}
    dropped: set[str] = set()
    if variant.mapping().keys() & {"equals", "cases"}:
        dropped = rule_keys | set(RULE_KEYS)
    elif variant.mapping().keys() & rule_keys:
        dropped = rule_keys
    if variant.mapping().keys() & {"equals", "cases", "parents"}:
        kept.pop("description", None)
    kept = {name: entry for name, entry in kept.items() if name not in dropped}
    kept |= variant.mapping()
    return variant.holding({key: entry for key, entry in kept.items() if entry.value is not None or key in rule_keys})


def _extended(source: Path | Mapping[str, Any], kinds: Collection[str], trail: tuple[Path, ...]) -> Entry:
    if isinstance(source, Path):
        label = source.name if source.parent == _BUILT_IN else str(source)
        document = read_yaml(read_text(source, MAX_FILE_BYTES, "a model file"), label)
        stem = source.stem.encode(errors="replace").decode()  # a file's name need not be UTF-8
        document = document.holding({"name": Entry(stem, document.place)} | document.mapping())
        folder, trail = source.parent, (*trail, source.resolve())
    else:
        document, folder = read_python(source, "model"), Path()
    own = dict(document.mapping())
    if (extends := own.pop("extends", None)) is None or extends.value is None:
        return document if "roles" in own else with_usual_roles(document)
    name = extends.text().replace("\\", "/")  # so that a file written on Windows works elsewhere
    try:
        base = find_model(name, folder)
    except DbnavError as error:
        raise extends.error(f"cannot extend {error}") from None
    if base.resolve() in trail:
        raise extends.error("`extends` makes a cycle: " + " -> ".join(path.name for path in (*trail, base)))
    if len(trail) >= MAX_EXTENDS:
        raise extends.error(f"`extends` makes a chain of more than {MAX_EXTENDS} files")
    inherited = _extended(base, kinds, trail)
    inherited.value.pop("description", None)
    first = inherited.base if isinstance(inherited, Variant) else inherited
    merged = Variant(_merge(inherited, document.holding(own), kinds, ""), first)
    if "roles" not in own:
        return with_usual_roles(merged)
    return merged.holding({"roles": own["roles"]} | merged.mapping())  # `roles: null` must outlast saving


def _merge(base: Entry, variant: Entry, kinds: Collection[str], parent_key: str) -> Entry:
    if not (isinstance(base.value, dict) and isinstance(variant.value, dict)):
        return variant
    merged = dict(base.value)
    for key, entry in variant.value.items():
        if key not in merged:
            merged[key] = entry
        elif entry.value is None:
            del merged[key]
        elif parent_key == "nodes":
            merged[key] = merge_node(merged[key], entry, kinds)
        else:
            merged[key] = _merge(merged[key], entry, kinds, key)
    return variant.holding(merged)
