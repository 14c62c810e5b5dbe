"""`roles`: what a model's input, constants and nodes mean to the tools that work on speech."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from dbnav.errors import suggestion
from dbnav.language.parsing import read_integer, resolve
from dbnav.language.scope import Scope
from dbnav.language.source import Entry

MAX_UNIT_FRAMES = 10_000


class Units(NamedTuple):
    """Learnt units of speech. Before training there are no centres."""

    least_frames: int
    centres: Mapping[str, np.ndarray]
    """For each stream, the (units, dim) means of its standardised features."""

    def as_written(self) -> dict[str, Any]:
        return {"least_frames": self.least_frames, "centres": dict(self.centres)}


@dataclass(frozen=True)
class Roles:
    """A role that several nodes share has one node for each stream."""

    transcript: str | None = None
    """The input that takes the words that are said."""
    vocabulary: str | None = None
    """The constant that lists the words. An untrained model gets the corpus's own."""
    position: tuple[str, ...] = ()
    """The nodes that hold the place in the transcript, counted from 0."""
    word: tuple[str, ...] = ()
    """The nodes that hold the current word."""
    word_state: tuple[str, ...] = ()
    """The nodes that hold the place in the word, counted from 0."""
    word_start: str | None = None
    """The node that is 1 in a word's first frame."""
    teacher: str | None = None
    """For a model without a transcript, a model with one that has distributions of the same names."""
    cheap_start: Mapping[str, Any] = field(default_factory=dict)
    """Other values for the constants, under which most of the training can be done faster."""
    lexicon: Mapping[str, str] = field(default_factory=dict)
    """Each word's phones, with spaces between them. With a lexicon, the vocabulary lists phones."""
    phone_constants: Mapping[str, Any] = field(default_factory=dict)
    """Other values for the constants, for when the vocabulary lists phones."""
    robust_constants: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    """For each of these constants, a value, and what the robust protocol puts in its place."""
    robust_features: Mapping[str, str] = field(default_factory=dict)
    """Pieces of the streams' pipelines, and what the robust protocol puts in their place."""
    units: Units | None = None
    """With these, the vocabulary lists learnt units, and the model needs no transcripts."""


def read_roles(entry: Entry, scope: Scope) -> Roles:
    """The checked roles. `scope` already has all the model's nodes."""
    written = entry.mapping([each.name for each in fields(Roles)])
    roles: dict[str, Any] = {}
    for role, value in written.items():
        if value.value is None:
            continue
        if role == "transcript":
            roles[role] = _one_of(value, scope.inputs, "input")
        elif role == "vocabulary":
            roles[role] = _one_of(value, scope.constants, "constant")
        elif role == "word_start":
            roles[role] = _one_of(value, [name for name, states in scope.nodes.items() if states], "discrete node")
        elif role == "teacher":
            roles[role] = resolve(value, scope).text()
        elif role in ("cheap_start", "phone_constants"):
            roles[role] = _other_constants(resolve(value, scope))
        elif role == "robust_constants":
            roles[role] = {name: _replacement(each) for name, each in value.mapping().items()}
        elif role == "robust_features":
            roles[role] = {old: new.text() for old, new in value.mapping().items()}
        elif role == "lexicon":
            roles[role] = {word: " ".join(map(Entry.text, each.items())) for word, each in value.mapping().items()}
        elif role == "units":
            roles[role] = _units(value, scope)
        else:
            roles[role] = _discrete_nodes(value, scope)
    for role, needed in ("position", "transcript"), ("word_start", "word"), ("teacher", "word"):
        if role in roles and not roles.get(needed):
            raise written[role].key_error(f"the role `{role}` needs the role `{needed}` too")
    return Roles(**roles)


def _one_of(entry: Entry, known: Collection[str], kind: str) -> str:
    name = entry.text()
    if name not in known:
        raise entry.error(f"`roles` names an unknown {kind} '{name}'", suggestion(name, known))
    return name


def _discrete_nodes(entry: Entry, scope: Scope) -> tuple[str, ...]:
    """A list of nodes, in which PLATE.NODE stands for that node of every instance."""
    names = []
    for item in entry.items():
        found = scope.find_nodes(item.text())
        if found is None:
            in_plates = {f"{plate}.{node.rpartition('.')[2]}" for plate in scope.plates for node in scope.nodes}
            hint = suggestion(item.text(), [*scope.nodes, *filter(scope.find_nodes, sorted(in_plates))])
            raise item.error(f"`roles` names an unknown node '{item.text()}'", hint)
        for name in found:
            if scope.nodes[name] is None:
                raise item.error(f"this role needs a discrete node, and '{name}' is continuous")
        names += found
    return tuple(dict.fromkeys(names))


def _other_constants(entry: Entry) -> dict[str, Any]:
    if not isinstance(entry.value, dict | None):
        raise entry.error("this must give constants other values, as in {limit: 0}")
    return entry.plain() or {}


def _replacement(entry: Entry) -> tuple[Any, Any]:
    if len(items := entry.items()) != 2:
        raise entry.error("expected a value and its replacement, as in [3, 6]")
    return items[0].plain(), items[1].plain()


def _units(entry: Entry, scope: Scope) -> Units:
    parts = entry.mapping(Units._fields)
    if not parts:
        return Units(0, {})
    if len(parts) < len(Units._fields):
        raise entry.error("learnt units need `least_frames` and `centres`")
    counts = {len(each.states) for each in scope.inputs.values()}
    centres = {}
    for stream, rows in parts["centres"].mapping().items():
        try:
            centres[stream] = array = np.array(rows.plain(), dtype=float)
        except (TypeError, ValueError):
            raise rows.error("expected a row of numbers for each unit") from None
        if stream not in scope.nodes or array.ndim != 2 or {len(array)} != counts or len(array) < 2:
            raise rows.error("expected a stream's name, and a row of numbers for each of two or more units")
    return Units(read_integer(parts["least_frames"], scope, 2, MAX_UNIT_FRAMES), centres)
