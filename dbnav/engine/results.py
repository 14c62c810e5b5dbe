"""What inference returns: mappings from node names to arrays with time as the first axis."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from dbnav.engine.inference import Tapped
from dbnav.engine.paths import Traced
from dbnav.errors import DbnavError, suggestion
from dbnav.language.graph import Graph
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


class Passes:
    """The passes of one call. The first group of nodes is done now, and each other one when it is first needed."""

    def __init__(self, groups: Sequence[Collection[str]], run: Callable[[Collection[str]], list[Tapped]]) -> None:
        self.group_of = {name: number for number, group in enumerate(groups) for name in group}
        self.groups, self.run, self.lock = groups, run, threading.Lock()
        self.done = {0: run(groups[0])}

    def of(self, name: str) -> list[Tapped]:
        if (number := self.group_of[name]) not in self.done:
            with self.lock:
                self.done[number] = self.done.get(number) or self.run(self.groups[number])
        return self.done[number]


class Marginals(Mapping[str, np.ndarray]):
    """Each discrete node's (frames, states) probabilities."""

    def __init__(self, graph: Graph, passes: Passes, sequence: int, inputs: Mapping[str, np.ndarray]) -> None:
        self._graph, self._passes, self._sequence, self._inputs = graph, passes, sequence, inputs
        first = passes.done[0][sequence]
        self.log_likelihood = first.log_likelihood
        """log p(frames). For a filter, whether the sequence ends after them is left open."""
        self.exact = first.exact
        self.changes = tuple(first.changes)
        """For each sweep of factored smoothing, the most that it moved any probability."""

    @property
    def converged(self) -> bool:
        """Whether another sweep would change nothing that matters. Converged is not the same as exact."""
        return not self.changes or self.changes[-1] < CONVERGED

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._passes.group_of:
            raise UnknownNode(name, self)
        return self._passes.of(name)[self._sequence].by_state(name, self._states)

    def to_pandas(self, nodes: Collection[str] | str | None = None) -> "pd.DataFrame":
        """A row for each frame, and a column for each (node, state). `table["rain"]` has one node's columns."""
        import pandas as pd

        names = list(self) if nodes is None else [nodes] if isinstance(nodes, str) else list(nodes)
        if not names:
            raise DbnavError("there are no nodes to put in the table")
        values = np.hstack([self[name] for name in names])
        columns = [(name, label) for name in names for label in self._states(name).labels.tolist()]
        index = pd.RangeIndex(len(values), name="frame")
        return pd.DataFrame(values, index, pd.MultiIndex.from_tuples(columns, names=["node", "state"]))

    def _states(self, name: str) -> States:
        return (self._graph.sized(self._inputs) if self._inputs else self._graph).states(name)

    def __contains__(self, name: object) -> bool:
        return name in self._passes.group_of

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._graph.nodes if name in self)

    def __len__(self) -> int:
        return len(self._passes.group_of)

    def __repr__(self) -> str:
        return f"Marginals({list(self)}, log_likelihood={self.log_likelihood:.6g}, exact={self.exact})"


class Path(Mapping[str, np.ndarray]):
    """Each hidden node's state at every frame: its name, or its value."""

    def __init__(self, graph: Graph, traced: Traced) -> None:
        self._graph, self._states = graph, traced.states
        self.log_probability = traced.log_probability
        """log p(this path, frames)"""
        self.exact = traced.exact

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._states:
            raise UnknownNode(name, self)
        return self._graph.states(name).labels_of(self._states[name])

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each frame, and a column for each node."""
        import pandas as pd

        return pd.DataFrame(dict(self)).rename_axis("frame")

    def __iter__(self) -> Iterator[str]:
        return iter(self._states)

    def __len__(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        return f"Path({list(self)}, log_probability={self.log_probability:.6g}, exact={self.exact})"
