"""What a model file says about one distribution, and the checked ways to read it."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from dbnav.errors import suggestion
from dbnav.language.expressions import Expression, Var
from dbnav.language.formulas import Formula
from dbnav.language.parsing import parse_expression, read_integer, read_number, resolve
from dbnav.language.scope import MAX_ALL_NUMBERS, Scope
from dbnav.language.source import Entry, ModelError, about_node
from dbnav.language.states import States

STATIONARY, UNSCORED = "stationary start", "unscored frames"
"""The kinds of the distributions that `initial: stationary`, `initial: given` and `static` stand for."""
MAX_MAGNITUDE = 1e100
"""Below this, sums of squares and their ratios stay finite."""
SUM_TOLERANCE = 1e-4
"""How far a row of probabilities may be from summing to 1, so that 0.33333 can be typed for a third."""


class Transitions(NamedTuple):
    """The distribution of a chain's moves, and the position of the chain's last state among its parents."""

    name: str
    axis: int


@dataclass(frozen=True, eq=False)
class Declaration:
    """A distribution has a row for each combination of its discrete parents' states; the last varies fastest."""

    name: str
    node: str
    kind: str
    entry: Entry
    scope: Scope
    parents: tuple[Var, ...]
    parent_states: tuple[States, ...]
    states: States | None
    """The node's own states, or None if it is continuous."""
    dim: int | None
    covariate_dim: int
    """The summed dimension of the continuous parents."""
    fixed: bool
    prior: float | None
    """How many observations the file's numbers count as. None, the default, asks for the family's weak prior."""
    held: frozenset[str] = frozenset()
    """The arrays that its own training leaves alone, if it is not `fixed` as a whole."""
    shared: frozenset[str] = frozenset()
    """The arrays that are the same in every row."""
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    """The arrays that follow from named parameters. `entry` then has their numbers at the parameters' starts."""
    follows: Transitions | None = None
    """For a stationary start."""
    may_lack_noise: bool = False
    """Whether variances may be 0. They may where inference integrates, and so never asks for a density."""
    own_axes: int = 0
    """How many of the last `parents` are no nodes, but axes of the numbers, such as a mixture's components."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(states) for states in self.parent_states)

    @cached_property
    def rows(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def not_free(self) -> frozenset[str]:
        """The arrays that are fixed, or are formulas."""
        return self.held.union(self.formulas)

    def own_rows(self, name: str) -> int:
        """How many rows of an array training chooses: all, one that they share, or none."""
        if name in self.not_free:
            return 0
        return 1 if name in self.shared else self.rows

    @cached_property
    def named_parameters(self) -> tuple[str, ...]:
        """Those that its formulas read."""
        return tuple(dict.fromkeys(name for formula in self.formulas.values() for name in formula.names))

    @property
    def weak_prior(self) -> bool:
        """Whether steps that are given no prior use the family's weak one."""
        return self.prior != 0

    @property
    def settings(self) -> dict[str, Entry]:
        return self.entry.value if isinstance(self.entry.value, dict) else {}

    @property
    def is_linear_gaussian(self) -> bool:
        """Whether the node's value is a linear function of its continuous parents, plus any Gaussian noise."""
        return self.kind == UNSCORED or (self.kind == "gaussian" and not self.settings.keys() & {"mixtures", "weights"})

    @property
    def says_learn(self) -> bool:
        value = self.entry.value
        return (
            value is None
            or (isinstance(value, str) and value.lower() == "learn")
            or (isinstance(value, dict) and not value)
        )

    def without_parents(self) -> "Declaration":
        """For reading numbers that all rows share."""
        return replace(self, parents=(), parent_states=(), own_axes=0)

    def with_rows(self, count: int) -> "Declaration":
        """For reading a plain list of rows."""
        return replace(self, parents=(Var("row"),), parent_states=(States(range(count)),), own_axes=1)

    def without(self, keys: Collection[str]) -> "Declaration":
        """For a distribution inside another, which has taken these settings for itself."""
        kept = {key: entry for key, entry in self.settings.items() if key not in keys}
        return replace(self, entry=self.entry.holding(kept))

    def of_components(self, count: int, keys: Collection[str]) -> "Declaration":
        """That of a mixture's components: it has the component as a last parent, and lacks the mixture's `keys`."""
        parents, states = (*self.parents, Var("component")), (*self.parent_states, States(range(count)))
        return replace(self.without(keys), parents=parents, parent_states=states, own_axes=1)

    def with_components(self, count: int) -> "Declaration":
        """The same for another number of them."""
        return replace(self, parent_states=(*self.parent_states[:-1], States(range(count))))

    def error(self, cause: str, hint: str = "", key: str | None = None) -> ModelError:
        return ModelError(self.settings.get(key or "", self.entry).place, cause, hint, f"node '{self.node}'")

    def allow(self, *keys: str) -> None:
        """Refuse any setting but these. `learn` stands for no settings."""
        if not self.says_learn:
            self.entry.mapping(keys)

    def limit_size(self, entries_per_row: int, rows: int | None = None) -> None:
        """Claim room for the distribution's numbers in the model's total. A later claim replaces an earlier one."""
        size, sizes = (rows or self.rows) * entries_per_row, self.scope.sizes
        hint = "Use fewer parents, or a table with `backoff`, which is stored sparsely."
        with about_node(self.node):
            self.scope.all_numbers.add(size - sizes.get(self.name, 0), self.entry.place, hint)
        sizes[self.name] = size

    def number(self, key: str, default: float, lowest: float = 0.0, highest: float = math.inf) -> float:
        number = read_number(self.settings[key], self.scope) if key in self.settings else default
        if not lowest <= number <= highest:
            raise self.error(f"`{key}` must lie between {lowest:g} and {highest:g}, not {number:g}", key=key)
        return number

    def integer(self, key: str, default: int, lowest: int = 1, highest: int = 1_000_000) -> int:
        return read_integer(self.settings[key], self.scope, lowest, highest) if key in self.settings else default

    def choice(self, key: str, options: Sequence[str]) -> str:
        """One of `options`; the first is the default."""
        word = resolve(self.settings[key], self.scope).text().lower() if key in self.settings else options[0]
        if word not in options:
            raise self.error(f"unknown {key} '{word}'", suggestion(word, options), key)
        return word

    def expression(self, key: str) -> Expression:
        return parse_expression(self.settings[key], self.scope)

    def parent_axes(self, key: str) -> tuple[int, ...]:
        """The positions, among the parents, of those listed under `key`."""
        axes = []
        for item in self.settings[key].items() if key in self.settings else []:
            for var in self.scope.parents(item):
                if var not in self.parents:
                    raise item.error(f"'{var}' is not a parent", suggestion(str(var), map(str, self.parents)))
                axes.append(self.parents.index(var))
        return tuple(sorted(set(axes)))

    def project(self, rows: np.ndarray, axes: Collection[int]) -> np.ndarray:
        """The rows that these have in a table with only the parents at `axes`."""
        projected = np.zeros_like(rows)
        for axis in axes:
            projected = projected * self.shape[axis] + rows // math.prod(self.shape[axis + 1 :]) % self.shape[axis]
        return projected

    def describe_row(self, row: int | np.integer) -> str:
        index = np.unravel_index(row, self.shape)
        pairs = zip(self.parents, self.parent_states, index, strict=True)
        return ", ".join(f"{var} = {states.labels[state]}" for var, states, state in pairs)

    def numbers(self, entry: Entry) -> np.ndarray:
        """Nested lists of numbers, or of expressions over constants, as an array."""

        def cells(part: Entry) -> np.ndarray | float:
            named = resolve(part, self.scope)
            return listed(named) if isinstance(named.value, list | np.ndarray) else read_number(part, self.scope)

        @cache  # constants may repeat one another
        def listed(part: Entry) -> np.ndarray:
            if isinstance(part.value, np.ndarray):
                return part.value
            rows = [item.value if type(item.value) in (float, int) else cells(item) for item in part.value]
            if rows and len(rows) * np.size(rows[0]) > MAX_ALL_NUMBERS:
                raise entry.error(f"the lists hold more than {MAX_ALL_NUMBERS:,} numbers")
            return np.array(rows, dtype=float)

        try:
            array = np.asarray(cells(resolve(entry, self.scope)), dtype=float)
        except (ValueError, RecursionError):
            raise entry.error("the lists are not numbers in rows of one length", _comma_hint(entry)) from None
        finally:
            listed.cache_clear()
        if not -MAX_MAGNITUDE <= array.min(initial=0) <= array.max(initial=0) <= MAX_MAGNITUDE:
            raise entry.error(f"every number must be finite, and at most {MAX_MAGNITUDE:g} in size")
        return array

    def array(self, entry: Entry, *own: int, positive: bool = False) -> np.ndarray:
        """Numbers with an axis per parent and then `own`, as (rows, *own). Own axes of size 1 may be left out."""
        array, expected = self.numbers(entry), (*self.shape, *own)
        count = len(self.shape) - self.own_axes
        if array.shape[:count] != expected[:count] or _squeezed(array.shape[count:]) != _squeezed(expected[count:]):
            axes = ", ".join(f"{var} ({size})" for var, size in zip(self.parents[:count], self.shape, strict=False))
            hint = f"There is one axis per parent, in order: {axes or 'none here'}; then the node's own."
            if array.shape == expected[::-1]:
                hint += f" It looks transposed: the first row sums to {array.reshape(-1, array.shape[-1])[0].sum():g}."
            cause = f"the numbers have shape {array.shape}, but {expected} is needed"
            raise entry.error(cause, f"{hint} {_comma_hint(entry)}".strip())
        if positive and ((array < 1 / MAX_MAGNITUDE) & ~(self.may_lack_noise & (array == 0))).any():
            raise entry.error(f"every number must be above 0 (at least {1 / MAX_MAGNITUDE:g}), not {array.min():g}")
        return array.reshape(self.rows, *own)

    def probabilities(self, entry: Entry, size: int) -> np.ndarray:
        """(rows, size) probabilities, each row summing to 1."""
        table = self.array(entry, size)
        sums = table.sum(axis=1)
        wrong = (np.abs(sums - 1) > SUM_TOLERANCE) | (table.min(axis=1) < 0)
        if wrong.any():
            raise self._row_error(entry, table, int(wrong.argmax()))
        rounded = np.abs(sums - 1) > 1e-12
        return table / np.where(rounded, sums, 1)[:, None] if rounded.any() else table

    def _row_error(self, entry: Entry, table: np.ndarray, row: int) -> ModelError:
        where = f"the row for {self.describe_row(row)}" if self.shape else "the row"
        for index in np.unravel_index(row, self.shape):
            entry = entry.value[index] if isinstance(entry.value, list) else entry
        if (table[row] < 0).any():
            return entry.error(f"{where} has a negative probability")
        hint = ""
        if np.allclose(table.sum(axis=0), 1, atol=SUM_TOLERANCE):
            hint = "The columns sum to 1, so the table looks transposed: the node's own axis comes last."
        return entry.error(f"{where} sums to {table[row].sum():.6g}, not 1", hint)

    def integers(self, entry: Entry) -> np.ndarray:
        """A plain list of whole numbers."""
        numbers = self.numbers(entry)
        if numbers.ndim != 1 or (numbers != np.floor(numbers)).any() or (np.abs(numbers) >= 2**62).any():
            raise entry.error("expected a list of whole numbers")
        return numbers.astype(np.int64)


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _comma_hint(entry: Entry) -> str:
    """For a line that has commas both inside and between its numbers."""
    line = entry.place.text[:200]
    both = re.search(r"\d,\d", line) and ", " in line
    return "A comma always separates two numbers: write 0.5 for 0,5 and 1000 for 1,000." if both else ""
