"""Typed, checked settings: the dataclass fields of a plug-in."""

import dataclasses
import keyword
import math
import numbers
import operator
import types
import typing
from pathlib import Path
from typing import Any, Literal

from dbnav.errors import DbnavError

WORDS = {"true": True, "false": False, "none": None, "null": None}
_BOUNDS = {"above": operator.gt, "at least": operator.ge, "at most": operator.le}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}


def setting(
    default: Any = dataclasses.MISSING,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
) -> Any:
    """A numeric setting with its limits and any default. One with no limits needs only `name: type = default`."""
    limits = {"above": above, "at least": at_least, "at most": at_most}
    return dataclasses.field(default=default, metadata={word: at for word, at in limits.items() if at is not None})


def setting_fields(plugin: Any) -> list[dataclasses.Field[Any]]:
    """The settings of a plug-in or its class, in order."""
    return [field for field in dataclasses.fields(plugin) if field.name != "learnt"]


def check_settings(plugin: Any) -> None:
    """Convert each setting to its declared type, and check its limits.

    The types are bool, int, float, str, Path, Literal[...], tuple[X, ...] and unions of these and None.
    """
    hints = typing.get_type_hints(type(plugin))
    for field in setting_fields(plugin):
        given = getattr(plugin, field.name)
        try:
            value = _convert(given, hints[field.name])
        except (TypeError, OverflowError):
            raise DbnavError(f"'{field.name}' must be {describe_type(hints[field.name])}, not {given!r}.") from None
        for word, limit in field.metadata.items():
            if word in _BOUNDS and isinstance(value, int | float) and not _BOUNDS[word](value, limit):
                raise DbnavError(f"'{field.name}' must be {word} {limit:g}, not {given!r}.")
        object.__setattr__(plugin, field.name, value)


def describe_type(hint: Any) -> str:
    """A setting's type in words."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return " or ".join(repr(choice) for choice in arguments)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(describe_type(argument) for argument in arguments)
    if origin is tuple:
        return f"a list, each item {describe_type(arguments[0])}"
    return "none" if hint is type(None) else _TYPE_NAMES.get(hint, str(hint))


def show_value(value: Any) -> str:
    """A setting as pipeline text."""
    if isinstance(value, tuple):
        return f"[{', '.join(show_value(item) for item in value)}]"
    if isinstance(value, str | Path):
        text = str(value)
        is_word = text.isascii() and text.isidentifier() and not keyword.iskeyword(text) and text.lower() not in WORDS
        return text if is_word else repr(text)
    return repr(value).lower().removesuffix(".0")


def _convert(value: Any, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        for argument in arguments:
            try:
                return _convert(value, argument)
            except TypeError:
                continue
    elif origin is Literal:
        for choice in arguments:
            if value == choice or (isinstance(value, str) and value.lower() == choice):
                return choice
    elif origin is tuple:
        if isinstance(value, list | tuple):
            return tuple(_convert(item, arguments[0]) for item in value)
    elif hint in (int, float):
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
        if is_number and (hint is float or value == int(value)):
            return hint(value)
    elif hint is Path and isinstance(value, str):
        return Path(value)
    elif isinstance(value, hint):
        return value
    raise TypeError
