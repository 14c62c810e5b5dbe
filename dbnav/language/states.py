"""The values that a discrete node can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dbnav.language.reading import scalar
from dbnav.language.source import TRUE_WORDS

MAX_STATES = 1_000_000


@dataclass(frozen=True)
class States:
    """Inside dbnav a state is its index. `values` are what expressions see; named states have the values 0, 1, ..."""

    values: Sequence[int]
    names: tuple[str, ...] | None = None
    length_of: str | None = None
    """The input whose length gives the number of states, which then differs between recordings."""

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        if self.length_of:
            return f"0..len({self.length_of})-1"
        if self.names is None and isinstance(self.values, range):
            return f"{self.values[0]}..{self.values[-1]}"
        return ", ".join(map(str, self.labels[:12])) + (", ..." if len(self) > 12 else "")

    @cached_property
    def labels(self) -> np.ndarray:
        """What users call each state: its name, or its value."""
        return np.array(self.names or self.values)

    @cached_property
    def has_numerals(self) -> bool:
        """Whether a name reads as a number. A number then means the state of that name, never a position."""
        return any(name.isdecimal() or type(scalar(name)) in (int, float) for name in self.names or ())

    @property
    def true_comes_first(self) -> bool:
        """As in [yes, no], where taking a state's position for its truth would turn both round."""
        return self.names is not None and len(self) == 2 and self.names[0].lower() in TRUE_WORDS

    @property
    def takes_numbers(self) -> bool:
        """Whether data may give a state by its value, which for a named state is its position."""
        return not (self.has_numerals or self.true_comes_first)

    @cached_property
    def are_indices(self) -> bool:
        """Whether a number in the data is its own state's index."""
        return self.takes_numbers and self.values == range(len(self))

    def labels_of(self, indices: np.ndarray) -> np.ndarray:
        is_own_label = self.length_of or (self.names is None and self.are_indices)
        return indices if is_own_label else self.labels[indices]

    @cached_property
    def numbers(self) -> np.ndarray:
        if isinstance(self.values, range):
            return np.arange(self.values.start, self.values.stop, dtype=float)
        return np.array(self.values, dtype=float)

    @cached_property
    def _by_label(self) -> dict[str, int]:
        return {str(label): index for index, label in enumerate(self.names or self.values)}

    def index_of_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """The index of each number, or -1 where it is no state's value."""
        if isinstance(self.values, range):
            index = numbers - self.values[0]
            return np.where((index >= 0) & (index < len(self)) & (index == np.floor(index)), index, -1).astype(np.intp)
        order = np.argsort(self.numbers)
        index = order[np.searchsorted(self.numbers, numbers, sorter=order).clip(max=len(self) - 1)]
        return np.where(self.numbers[index] == numbers, index, -1)

    def index_of(self, label: Any) -> int:
        """The index of one name or number, or -1."""
        if isinstance(label, str):
            return self._by_label.get(label, -1)
        if type(label) is int and self.are_indices:  # as a long input has them, one after the other
            return label if 0 <= label < len(self.values) else -1
        if isinstance(label, bool | np.bool_):
            for spelling in filter(self._by_label.__contains__, (str(label).lower(), str(label), str(label).upper())):
                return self._by_label[spelling]
        try:
            if not self.takes_numbers:
                return self._by_label.get(repr(float(label)).removesuffix(".0"), self._by_label.get(str(label), -1))
            return int(self.index_of_numbers(np.array(float(label))))
        except (TypeError, ValueError, OverflowError):
            return -1
