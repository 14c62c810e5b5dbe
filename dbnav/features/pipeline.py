"""Pipeline text, such as `mfcc(shift_ms=11) | deltas`, and the tree of steps that it stands for.

    pipeline = step | step | ...
    step     = name, or name(pipeline, ..., setting=value, ...)

`a | b` is `b(a)`. A plug-in that takes no inputs reads positional arguments as its settings, in order. The text is
parsed with `ast` and never evaluated.
"""

import ast
import hashlib
import textwrap
from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dbnav.errors import DbnavError, suggestion
from dbnav.features import registry
from dbnav.features.plugin import REQUIRED, FittedPlugin, Plugin
from dbnav.features.settings import WORDS, setting_fields, show_value
from dbnav.media.recording import Recording
from dbnav.support.files import PARSING

_LONGEST_TEXT = 50_000
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Step:
    """A plug-in with its settings, and the steps that feed it.

    `period_s` is the time between frames that its inputs are brought to, if training has fixed one.
    """

    name: str
    plugin: Plugin
    inputs: tuple["Step", ...] = ()
    period_s: float | None = None

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self.plugin, field.name) for field in setting_fields(self.plugin)}

    @cached_property
    def key(self) -> str:
        """A digest of all that decides the output, apart from the recording."""
        parts = (
            self.name,
            type(self.plugin).__qualname__,
            self.plugin.version,
            self.settings,
            [step.key for step in self.inputs],
            self.period_s,
        )
        digest = hashlib.sha256(repr(parts).encode())
        if isinstance(self.plugin, FittedPlugin):
            for name, array in sorted(self.plugin.learnt.items()):
                digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    @cached_property
    def streams(self) -> frozenset[str]:
        """The streams that this step and its inputs read. A source that names none may read any."""
        named = frozenset(self.plugin.streams()).union(*(step.streams for step in self.inputs))
        return named or frozenset(("audio", "video"))

    @cached_property
    def files(self) -> tuple[Path, ...]:
        """The files that the settings of this step and its inputs name."""
        return tuple(file for step in self.walk() for file in step.plugin.files())

    @cached_property
    def is_steady(self) -> bool:
        """Whether it is made from values that are meant to repeat from frame to frame."""
        return any(step.plugin.steady for step in self.walk())

    def walk(self) -> Iterator["Step"]:
        """Every step of the tree, each after its inputs."""
        for step in self.inputs:
            yield from step.walk()
        yield self

    def inputs_for(self, recording: Recording) -> tuple["Step", ...]:
        """The inputs that this recording needs."""
        return self.inputs if self.inputs and self.plugin.needs_inputs(recording) else ()

    def lacks(self, recording: Recording) -> str | None:
        """Why the recording cannot supply this pipeline, or None if it can."""
        for step in self.inputs_for(recording):
            if reason := step.lacks(recording):
                return reason
        return self.plugin.lacks(recording)

    def text(self, in_full: bool = False) -> str:
        """Text that parses back to this step. Default settings and inputs are left out unless `in_full`."""
        inputs = [step.text(in_full) for step in self.inputs]
        if not in_full and tuple(inputs) == self.plugin.inputs:
            inputs = []
        arguments = inputs if len(inputs) > 1 else []
        for field in setting_fields(self.plugin):
            value = show_value(self.settings[field.name])
            if field.default is MISSING and not self.inputs and "=" not in "".join(arguments) and not in_full:
                arguments.append(value)
            elif in_full or self.settings[field.name] != field.default:
                arguments.append(f"{field.name}={value}")
        call = f"{self.name}({', '.join(arguments)})" if arguments else self.name
        return f"{inputs[0]} | {call}" if len(inputs) == 1 else call


def parse(text: str) -> Step:
    """The last step of a pipeline, with every name and setting checked."""
    if not isinstance(text, str) or not text.strip():
        raise DbnavError(f"A feature pipeline is text such as 'mfcc | deltas', not {text!r}.")
    too_long = f"A feature pipeline may have {_MOST_STEPS} steps and {_LONGEST_TEXT:,} characters at most."
    if len(text) > _LONGEST_TEXT or text.count("|") + text.count("(") > 2 * _MOST_STEPS:
        raise DbnavError(too_long)
    place = f"In the features '{textwrap.shorten(text, 200, placeholder=' ...')}'"
    try:
        with PARSING:
            tree = ast.parse(f"({text}\n)", mode="eval")  # the brackets let a pipeline run over several lines
        step = _pipeline(tree.body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = f"it cannot be read; the form is name(setting=value) | name ({getattr(error, 'msg', error)})."
        raise DbnavError(f"{place}: {cause}") from None
    except DbnavError as error:
        raise DbnavError(f"{place}: {error}") from None
    # A model saves the text in full, with the default inputs and settings, and must be able to read that back.
    if len(list(step.walk())) > _MOST_STEPS or len(step.text(in_full=True)) > _LONGEST_TEXT:
        raise DbnavError(too_long)
    return step


def _pipeline(node: ast.expr, piped: Step | None = None) -> Step:
    match node:
        case ast.BinOp(left, ast.BitOr(), right):
            return _pipeline(right, _pipeline(left, piped))
        case ast.Name(name):
            return _step(name, [], [], piped)
        case ast.Call(ast.Name(name), arguments, keywords):
            return _step(name, arguments, keywords, piped)
        case ast.BinOp(ast.Name(left), ast.Sub(), _):
            hint = suggestion(f"{left}_{ast.unparse(node.right).partition('(')[0]}", registry.names())
            raise DbnavError(f"a feature's name has no '-'. {hint}")
    raise DbnavError(
        f"'{ast.unparse(node)}' is not a feature. Join steps with |, and give a setting by name: pca(components=3)."
    )


def _step(name: str, arguments: list[ast.expr], keywords: list[ast.keyword], piped: Step | None) -> Step:
    plugin = registry.find(name)
    fields = {field.name: field for field in setting_fields(plugin)}
    inputs = [] if piped is None else [piped]
    given: list[tuple[str, ast.expr]] = []
    if plugin.inputs or plugin.any_inputs:
        inputs += [_pipeline(argument) for argument in arguments]
    elif len(arguments) > len(fields):
        raise DbnavError(f"'{name}' takes no input and has {len(fields)} settings.")
    else:
        given += zip(fields, arguments, strict=False)
    given += [(argument.arg or "**", argument.value) for argument in keywords]

    settings: dict[str, Any] = {}
    for setting, node in given:
        if setting not in fields:
            raise DbnavError(f"'{name}' has no setting '{setting}'. {suggestion(setting, fields)}".strip())
        if setting in settings:
            raise DbnavError(f"'{name}' is given '{setting}' twice.")
        settings[setting] = _value(node)
    for setting, field in fields.items():
        if setting not in settings and field.default is MISSING and field.default_factory is MISSING:
            raise DbnavError(f"'{name}' needs the setting '{setting}'.")
    try:
        instance = plugin(**settings)
    except DbnavError as error:
        raise DbnavError(f"{name}: {error}") from None
    return Step(name, instance, _with_default_inputs(name, plugin, inputs))


def _with_default_inputs(name: str, plugin: type[Plugin], inputs: list[Step]) -> tuple[Step, ...]:
    wanted = len(plugin.inputs)
    if len(inputs) > wanted and not plugin.any_inputs:
        if not wanted:
            raise DbnavError(f"'{name}' reads the recording itself, so it must start a pipeline.")
        raise DbnavError(f"'{name}' takes {wanted} input{'s' if wanted > 1 else ''}, not {len(inputs)}.")
    if REQUIRED in (defaults := plugin.inputs[len(inputs) :]):
        example = f"mfcc | {name}" if wanted == 1 else f"{name}({', '.join(['...'] * wanted)})"
        raise DbnavError(f"'{name}' needs {'an input' if wanted == 1 else f'{wanted} inputs'}, as in '{example}'.")
    return (*inputs, *(parse(default) for default in defaults))


def _value(node: ast.expr) -> Any:
    """A number, text or list. A bare word is text, apart from true, false and none."""
    match node:
        case ast.Name(word):
            return WORDS.get(word.lower(), word)
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float() as number)):
            return -number if isinstance(sign, ast.USub) else number
        case ast.List(items) | ast.Tuple(items):
            return tuple(_value(item) for item in items)
    raise DbnavError(f"'{ast.unparse(node)}' is not a number, a word, quoted text or a list.")
