"""What a name means at one point of a model: constants, parameters, inputs, nodes and the instances of plates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dbnav.errors import suggestion
from dbnav.language.expressions import Var
from dbnav.language.source import Entry, ModelError, Place
from dbnav.language.states import States

MAX_LAG = 64
# For all nodes together, since a plate multiplies whatever one node may have.
MAX_ALL_STATES, MAX_ALL_TERMS, MAX_ALL_NUMBERS = 10_000_000, 1_000_000, 50_000_000
_PREVIOUS = re.compile(r"prev\s*\((.*)\)")
_LAST = re.compile(r"last +(\S+) +of +(.+)")
_OTHER_LAG = re.compile(
    r"([\w.]+?)(?: ?[(\[]t ?- ?\d+[)\]]|_prev|_previous|_lag\d*|_t-\d+)"
    r"|(?:previous|prev|lag)[(_]([\w.]+)(?:,.*|\))?"
)
"""How people write an earlier frame elsewhere: x(t-1), x_prev, previous(x) and the like."""
_RELATIVES = ("other", "others", "left", "right")


class Total:
    """How much of something all the nodes of a model have so far."""

    def __init__(self, what: str, limit: int) -> None:
        self.what, self.limit, self.used = what, limit, 0

    def add(self, more: int, place: Place, hint: str = "") -> None:
        """Call this before the work is done."""
        if (total := self.used + more) > self.limit:
            raise ModelError(
                place, f"this brings the model to {total:,} {self.what}; the limit is {self.limit:,}", hint
            )
        self.used = total


class Plate(NamedTuple):
    name: str
    instances: Sequence[str]
    ring: bool
    constants: Sequence[Mapping[str, Entry]] = ()
    """Each instance's own, as they were written."""


class Input(NamedTuple):
    """A value that is given once per recording: a list of states, or a single one."""

    states: States
    is_list: bool


class Parameter(NamedTuple):
    """A named number, or array of them, that training chooses."""

    start: np.ndarray
    within: str
    """Its range: real, positive or probability."""
    has_start: bool
    """False if the file gives none, and `start` is only a stand-in."""


@dataclass(frozen=True)
class Scope:
    """`nodes` maps every node of the model to its states, or to None if it is continuous."""

    constants: Mapping[str, Entry]
    inputs: dict[str, Input] = field(default_factory=dict)
    nodes: dict[str, States | None] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    plates: dict[str, Plate] = field(default_factory=dict)
    plate: Plate | None = None
    position: int = 0
    weak_priors: bool = True
    """False if the model as a whole says `prior: 0`."""
    all_states: Total = field(default_factory=lambda: Total("states", MAX_ALL_STATES))
    all_terms: Total = field(default_factory=lambda: Total("parents and terms of expressions", MAX_ALL_TERMS))
    all_numbers: Total = field(default_factory=lambda: Total("numbers", MAX_ALL_NUMBERS))
    sizes: dict[str, int] = field(default_factory=dict)
    """Each distribution's share of `all_numbers`."""

    @property
    def instance(self) -> str:
        return self.plate.instances[self.position] if self.plate else ""

    def find_nodes(self, name: str) -> list[str] | None:
        """The nodes that `name` stands for: one, or any number for `others.x`, `left.x`, `right.x` and `PLATE.x`."""
        if self.plate and (own := f"{self.instance}.{name}") in self.nodes:
            return [own]
        if name in self.nodes:
            return [name]
        head, _, tail = name.partition(".")
        instances = self._instances(head)
        if instances is None:
            return None
        found = [f"{instance}.{tail}" for instance in instances]
        if not found and self.plate:  # Nobody is there, but the name must still be one of the plate's nodes.
            return [] if self.find_nodes(tail) else None
        return found if all(node in self.nodes for node in found) else None

    def parents(self, entry: Entry) -> list[Var]:
        """The variables that one item of a `parents` list stands for."""
        name, lag = entry.text().strip(), 0
        if several := _LAST.fullmatch(name):
            earlier = self.parents(entry.holding(f"prev({several[2]})"))
            count = self._count(entry, several[1], MAX_LAG - max((var.lag for var in earlier), default=1) + 1)
            self.all_terms.add(count * len(earlier), entry.place)
            return [var.earlier(frames) for frames in range(count) for var in earlier]
        while inner := _PREVIOUS.fullmatch(name):
            name, lag = inner[1].strip(), lag + 1
            if lag > MAX_LAG:
                raise entry.error(f"a parent may be at most {MAX_LAG} frames back")
        if (found := self.find_nodes(name)) is None:
            if name in self.inputs:
                raise entry.error(f"'{name}' is an input, not a node", f"Declare a node that `equals: {name}`.")
            if guess := _OTHER_LAG.fullmatch(name):
                node = next(filter(None, guess.groups()))
                if self.find_nodes(node):
                    hint = f"The frame before is prev({node}), and the one before that prev(prev({node}))."
                    raise entry.error(f"unknown parent '{name}'", hint)
            if re.search(r"[,(\[]", name):
                raise entry.error(f"unknown parent '{name}'", "Write a list such as [a, b, prev(c)].")
            raise self.unknown(entry.place, "parent", name)
        self.all_terms.add(len(found), entry.place)
        return [Var(node, lag) for node in found]

    def _count(self, entry: Entry, word: str, most: int) -> int:
        """A whole number, written out or as a constant."""
        text = str(self.constants[word].value) if word in self.constants else word
        if not (re.fullmatch(r"[0-9]{1,9}", text) and int(text) <= most):
            raise entry.error(f"'{word}' must be a whole number of frames from 0 to {most}, or a constant that is one")
        return int(text)

    def unknown(self, place: Place, what: str, name: str, also: Sequence[str] = ()) -> ModelError:
        known = [*self.nodes, *also]
        if self.plate:
            prefix = self.instance + "."
            own = [node.removeprefix(prefix) for node in self.nodes if node.startswith(prefix)]
            known += own + [f"{relative}.{node}" for relative in _RELATIVES for node in own]
            if name.startswith("other.") and len(self.plate.instances) != 2:
                return ModelError(place, "`other` needs a plate of two instances", "`others` stands for all the rest.")
        hint = suggestion(name, known)
        if what == "name" and any(each.startswith(f"{name}-") for each in known):
            hint = "In an expression a hyphen is a minus, so write such a name with an underscore."
        return ModelError(place, f"unknown {what} '{name}'", hint)

    def _instances(self, head: str) -> Sequence[str] | None:
        if head in self.plates:
            return self.plates[head].instances
        if self.plate is None or head not in _RELATIVES:
            return None
        names, here = self.plate.instances, self.position
        if head in ("other", "others"):
            return [*names[:here], *names[here + 1 :]] if head == "others" or len(names) == 2 else None
        there = here + (1 if head == "right" else -1)
        return [names[there % len(names)]] if self.plate.ring or 0 <= there < len(names) else []
