"""What inference returns: mappings from node names to arrays with time as the first axis.

A result is plain data. It holds no model and no frames, so it can be copied, pickled and sent between processes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from dbnav.errors import DbnavError, check_number, suggestion
from dbnav.language.states import States

if TYPE_CHECKING:
    import pandas as pd

CONVERGED = 1e-6


class ApproximationWarning(UserWarning):
    """Inference "auto" could not be exact, and approximated.

    `error` is the largest of the results' estimates. For scores, `nats` is the same for their log-likelihoods.
    Either is None if no estimate was made.
    """

    def __init__(self, message: str, error: float | None = None, nats: float | None = None) -> None:
        super().__init__(message)
        self.error, self.nats = error, nats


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
        order = np.argsort(self.states, kind="stable")
        distinct, starts = np.unique(self.states[order], return_index=True)
        table[:, distinct] = np.add.reduceat(self.probabilities[:, order], starts, axis=1)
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


@dataclass(eq=False)
class GaussianMarginals:
    """What is known of a continuous node in each frame. Indexing it picks frames."""

    mean: np.ndarray
    """(frames, dim)"""
    covariance: np.ndarray
    """(frames, dim, dim)"""

    @property
    def deviation(self) -> np.ndarray:
        """(frames, dim) standard deviations."""
        return np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1))

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends between which a Gaussian with these moments has this probability."""
        check_number("level", level, 1e-9, 1 - 1e-9)
        reach = NormalDist().inv_cdf(0.5 + level / 2) * self.deviation
        return self.mean - reach, self.mean + reach

    def columns(self) -> dict[str, np.ndarray]:
        """What a table shows of it: (frames, dim) arrays by their names."""
        return {"mean": self.mean, "deviation": self.deviation}

    def __getitem__(self, frames: Any) -> Self:
        return replace(self, **{name: array[frames] for name, array in vars(self).items()})

    def __len__(self) -> int:
        return len(self.mean)


def expanded(marginals: Any) -> Any:
    """One node's marginals as users get them, whichever form they are kept in."""
    return marginals.expanded() if type(marginals) in (FewStates, MostlyKnown) else marginals


class Marginals(Mapping[str, Any]):
    """Each discrete node's (frames, states) probabilities, and each continuous node's `GaussianMarginals`."""

    def __init__(
        self,
        kept: Mapping[str, Any],
        states: Mapping[str, States],
        log_likelihood: float,
        exact: bool,
        changes: Sequence[float] = (),
        dropped: float | None = None,
    ) -> None:
        """`kept` holds arrays, or the forms `FewStates` and `MostlyKnown`, which take far less memory."""
        self.kept, self._states = kept, states
        self.log_likelihood = log_likelihood
        """log p(frames). For a filter, whether the sequence ends after them is left open."""
        self.exact = exact
        """Whether every value in the result is exact."""
        self.changes = tuple(changes)
        """For each sweep of factored smoothing, the most that it moved any probability."""
        self.dropped = dropped
        """For the sparse frontier, the share of the probability that it dropped in an average frame."""
        self.error = 0.0 if exact else None
        """An estimate of the probability that an average marginal has in the wrong states; None if none was made."""

    @property
    def converged(self) -> bool:
        """Whether another sweep would change nothing that matters. Converged is not the same as exact."""
        return not self.changes or self.changes[-1] < CONVERGED

    def __getitem__(self, name: str) -> Any:
        if name not in self.kept:
            raise UnknownNode(name, self)
        return expanded(self.kept[name])

    def to_pandas(self, nodes: Collection[str] | str | None = None) -> "pd.DataFrame":
        """A row for each frame, and a column for each (node, state). `table["rain"]` has one node's columns.

        A continuous node has the columns `mean` and `deviation`; or with more dimensions, `mean0`, `mean1` and so on.
        """
        import pandas as pd

        if nodes is None:
            nodes = self
        names = [nodes] if isinstance(nodes, str) else list(nodes)
        if not names:
            raise DbnavError("there are no nodes to put in the table")
        blocks: list[np.ndarray] = []
        columns = []
        for name in names:
            if isinstance(own := self[name], GaussianMarginals):
                blocks += own.columns().values()
                columns += [(name, label) for kind in own.columns() for label in _numbered(kind, own.mean.shape[1])]
            else:
                blocks.append(own)
                columns += [(name, label) for label in self._states[name].labels.tolist()]
        values = np.hstack(blocks)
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
    """Each hidden node's state at every frame: its name, or its value. A hidden Gaussian has (frames, dim) values."""

    def __init__(
        self,
        indices: Mapping[str, np.ndarray],
        states: Mapping[str, States],
        log_probability: float,
        exact: bool,
        dropped: float | None = None,
    ) -> None:
        self.indices, self._states = indices, states
        """The same path, as positions among each node's states."""
        self.continuous: dict[str, np.ndarray] = {}
        self.log_probability = log_probability
        """log p(this path, frames), with the hidden Gaussian nodes integrated out."""
        self.exact = exact
        self.dropped = dropped
        """For the sparse frontier, the share of the probability that it dropped in an average frame."""
        self.error = 0.0 if exact else None
        """An estimate of the share of its states that are not those of the best path; None if none was made."""

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.continuous:
            return self.continuous[name]
        if name not in self.indices:
            raise UnknownNode(name, self)
        return self._states[name].labels_of(self.indices[name])

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each frame, and a column for each node."""
        import pandas as pd

        columns = {name: self[name] for name in self.indices}
        for name, values in self.continuous.items():
            columns.update(zip(_numbered(name, values.shape[1]), values.T, strict=True))
        return pd.DataFrame(columns).rename_axis("frame")

    def __iter__(self) -> Iterator[str]:
        return iter([*self.indices, *self.continuous])

    def __len__(self) -> int:
        return len(self.indices) + len(self.continuous)

    def __repr__(self) -> str:
        return f"Path({list(self)}, log_probability={self.log_probability:.6g}, exact={self.exact})"


def _numbered(name: str, dim: int) -> list[str]:
    return [name] if dim == 1 else [f"{name}{k}" for k in range(dim)]
