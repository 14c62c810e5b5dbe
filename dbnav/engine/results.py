"""What inference returns: mappings from node names to arrays with time as the first axis.

A result is plain data. It holds no model and no frames, so it can be copied, pickled and sent between processes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dbnav.errors import DbnavError, suggestion
from dbnav.language.states import States

if TYPE_CHECKING:
    import pandas as pd

CONVERGED = 1e-6


class UnknownNode(DbnavError, KeyError):
    """A result was asked for a node that it does not have."""

    def __init__(self, name: str, known: Collection[str] = ()) -> None:
        super().__init__(name, tuple(known))

    def __str__(self) -> str:
        return f"the result has no node '{self.args[0]}'. {suggestion(str(self.args[0]), self.args[1])}"


class FewStates(NamedTuple):
    """The marginals of a node that can take only a few of its `size` states, as a word of a known sentence can."""

    probabilities: np.ndarray
    """(frames, columns)"""
    states: np.ndarray
    """The state of each column. Columns with the same state add up."""
    size: int

    def expanded(self) -> np.ndarray:
        """(frames, size) probabilities."""
        table = np.zeros((len(self.probabilities), self.size))
        np.add.at(table.T, self.states, self.probabilities.T)
        return table


class MostlyKnown(NamedTuple):
    """The marginals of an observed node, which are certain except where its value is missing."""

    states: np.ndarray
    """Each frame's state, or NaN."""
    missing: np.ndarray
    """(frames with NaN, the node's states) probabilities."""

    def expanded(self) -> np.ndarray:
        """(frames, states) probabilities."""
        table = (self.states[:, None] == np.arange(self.missing.shape[1])).astype(float)
        table[np.isnan(self.states)] = self.missing
        return table


def expanded(marginals: Any) -> Any:
    """One node's marginals as users get them, whichever form they are kept in."""
    return marginals.expanded() if isinstance(marginals, FewStates | MostlyKnown) else marginals


class Marginals(Mapping[str, np.ndarray]):
    """Each discrete node's (frames, states) probabilities."""

    def __init__(
        self,
        kept: Mapping[str, Any],
        states: Mapping[str, States],
        log_likelihood: float,
        exact: bool,
        changes: Sequence[float] = (),
    ) -> None:
        """`kept` holds arrays, or the forms `FewStates` and `MostlyKnown`, which take far less memory."""
        self.kept, self._states = kept, states
        self.log_likelihood = log_likelihood
        """log p(frames). For a filter, whether the sequence ends after them is left open."""
        self.exact = exact
        """Whether every value in the result is exact."""
        self.changes = tuple(changes)
        """For each sweep of factored smoothing, the most that it moved any probability."""

    @property
    def converged(self) -> bool:
        """Whether another sweep would change nothing that matters. Converged is not the same as exact."""
        return not self.changes or self.changes[-1] < CONVERGED

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.kept:
            raise UnknownNode(name, self)
        return expanded(self.kept[name])

    def to_pandas(self, nodes: Collection[str] | str | None = None) -> "pd.DataFrame":
        """A row for each frame, and a column for each (node, state). `table["rain"]` has one node's columns."""
        import pandas as pd

        if nodes is None:
            nodes = self
        names = [nodes] if isinstance(nodes, str) else list(nodes)
        if not names:
            raise DbnavError("there are no nodes to put in the table")
        values = np.hstack([self[name] for name in names])
        columns = [(name, label) for name in names for label in self._states[name].labels.tolist()]
        index = pd.RangeIndex(len(values), name="frame")
        return pd.DataFrame(values, index, pd.MultiIndex.from_tuples(columns, names=["node", "state"]))

    def __contains__(self, name: object) -> bool:
        return name in self.kept

    def __iter__(self) -> Iterator[str]:
        return iter(self.kept)

    def __len__(self) -> int:
        return len(self.kept)

    def __repr__(self) -> str:
        return f"Marginals({list(self)}, log_likelihood={self.log_likelihood:.6g}, exact={self.exact})"


class Path(Mapping[str, np.ndarray]):
    """Each hidden node's state at every frame: its name, or its value."""

    def __init__(
        self, indices: Mapping[str, np.ndarray], states: Mapping[str, States], log_probability: float, exact: bool
    ) -> None:
        self.indices, self._states = indices, states
        """The same path, as positions among each node's states."""
        self.log_probability = log_probability
        """log p(this path, frames)"""
        self.exact = exact

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.indices:
            raise UnknownNode(name, self)
        return self._states[name].labels_of(self.indices[name])

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each frame, and a column for each node."""
        import pandas as pd

        return pd.DataFrame(dict(self)).rename_axis("frame")

    def __iter__(self) -> Iterator[str]:
        return iter(self.indices)

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"Path({list(self)}, log_probability={self.log_probability:.6g}, exact={self.exact})"
