"""Finding a plug-in by its name, importing only that one.

The built-in `mouth_dct` is the class `MouthDct` in a module `mouth_dct.py` of one of the subpackages here. Other
packages add plug-ins through the entry-point group `dbnav.features`, and a script through `register`.
"""

import importlib
import inspect
import re
import typing
from dataclasses import MISSING
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbnav.errors import DbnavError, suggestion
from dbnav.features.memo import MEMO
from dbnav.features.plugin import Plugin
from dbnav.features.settings import describe_type, setting_fields, show_value

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

_registered: dict[str, type[Plugin]] = {}


def register(name: str, plugin: type[Plugin]) -> None:
    """Let pipelines in this process use `plugin` under `name`."""
    if name in _built_in():
        raise DbnavError(f"'{name}' is a built-in feature; register the plug-in under another name.")
    _registered[name] = _checked(name, plugin)
    MEMO.clear()  # it may hold the results of an earlier class of this name


def names() -> list[str]:
    """The name of every plug-in."""
    return sorted({*_built_in(), *_registered, *_entry_points().names})


def find(name: str) -> type[Plugin]:
    """The plug-in class of this name."""
    if name in _built_in():
        return getattr(importlib.import_module(_built_in()[name]), _class_name(name))
    if name in _registered:
        return _registered[name]
    if (entry := next(iter(_entry_points().select(name=name)), None)) is None:
        raise DbnavError(f"there is no feature '{name}'. {suggestion(name, names())}")
    try:
        return _checked(name, entry.load())
    except (ImportError, AttributeError) as error:
        raise DbnavError(f"the feature '{name}' cannot be loaded from {entry.value}: {error}.") from error


def catalogue() -> dict[str, dict[str, Any]]:
    """Each plug-in's description, version, default inputs and settings. This imports them all."""
    entries = {}
    for name in names():
        plugin = find(name)
        hints = typing.get_type_hints(plugin)
        entries[name] = {
            "description": inspect.getdoc(plugin) or "",
            "version": plugin.version,
            "inputs": [default or None for default in plugin.inputs],
            "settings": {
                field.name: {
                    "type": describe_type(hints[field.name]),
                    "default": None if field.default is MISSING else show_value(field.default),
                }
                for field in setting_fields(plugin)
            },
        }
    return entries


def _class_name(name: str) -> str:
    return name.title().replace("_", "")


def _checked(name: str, plugin: object) -> type[Plugin]:
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise DbnavError(f"the feature '{name}' must be a subclass of dbnav.features.Plugin, not {plugin!r}.")
    if "__dataclass_fields__" not in vars(plugin) and plugin.__annotations__:
        raise DbnavError(f"the feature '{name}' has settings, so its class needs @dataclass(frozen=True).")
    return plugin


@cache
def _built_in() -> dict[str, str]:
    """Name -> module. The source is searched, not imported, so listing the plug-ins loads none of their libraries."""
    found = {}
    for file in Path(__file__).parent.glob("*/*.py"):
        if re.search(rf"^class {_class_name(file.stem)}\(\w", file.read_text("utf-8"), re.MULTILINE):
            found[file.stem] = f"{__package__}.{file.parent.name}.{file.stem}"
    return found


def _entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group="dbnav.features")
