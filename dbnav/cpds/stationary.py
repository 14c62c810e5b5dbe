"""`initial: stationary`: a chain starts in the distribution that its transitions leave unchanged."""

from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from dbnav.cpds.arithmetic import MIN_OCCUPANCY, log, weighted_sum
from dbnav.cpds.categorical import Categorical, draw
from dbnav.cpds.data import Data, Prior
from dbnav.cpds.distribution import Distribution
from dbnav.language.declaration import Declaration


class FirstFrames(NamedTuple):
    """Expected counts of the first state. The statistics are a list of these."""

    covariates: np.ndarray
    """(frames, covariates). Without continuous parents, one frame stands for all."""
    counts: np.ndarray
    """(frames, rows, states)"""


class Stationary(Distribution):
    """It has no numbers of its own. Its parents are the chain's others, at their values in the first frame."""

    axes = {}
    derived = ("table",)
    discrete = True
    takes_covariates = True

    def __init__(self, declaration: Declaration, transitions: Distribution | None = None, /) -> None:
        super().__init__(declaration)
        assert declaration.states is not None and declaration.follows is not None
        self.transitions, self.states, self.follows = transitions, len(declaration.states), declaration.follows

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.declaration, self.transitions), ()

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        return Stationary(declaration) if declaration.covariate_dim else StationaryTable(declaration)

    def holding(self, **arrays: np.ndarray) -> Self:
        return self

    def of(self, transitions: Distribution) -> Self:
        return self if transitions is self.transitions else type(self)(self.declaration, transitions)

    def in_words(self) -> str:
        return "the stationary distribution of its transitions"

    @property
    def ready(self) -> bool:
        return self.transitions is not None and self.transitions.ready

    @property
    def open(self) -> bool:
        return False

    @property
    def takes_priors(self) -> bool:
        return True

    def log_prior(self, prior: Prior | None) -> float:
        return 0.0

    def update(self, statistics: Any, prior: Prior | None) -> Self:
        """Its statistics count in the step of the transitions: see `joint`."""
        return self

    def maximise(self, statistics: Any) -> Self:
        return self

    def prepare(self, data: Data) -> Self:
        return self

    def free_parameters(self) -> int:
        return 0

    @cached_property
    def _transition_rows(self) -> np.ndarray:
        """(rows * states): for each of its rows, the transitions' row from each state."""
        shape = list(self.declaration.shape)
        shape.insert(self.follows.axis, self.states)
        return np.moveaxis(np.arange(np.prod(shape)).reshape(shape), self.follows.axis, -1).ravel()

    def _every_state(self, covariates: np.ndarray) -> Data:
        """Each frame, once with each state as its value."""
        values = np.tile(np.arange(self.states, dtype=float), len(covariates))[:, None]
        return Data(values, np.repeat(covariates, self.states, axis=0))

    def matrices(self, covariates: np.ndarray) -> np.ndarray:
        """(frames, rows, from, to) transition probabilities. They are uniform until the transitions have numbers."""
        shape = len(covariates), self.states, self.declaration.rows, self.states
        if self.transitions is None or not self.transitions.ready:
            return np.moveaxis(np.full(shape, 1 / self.states), 1, -1)
        logs = self.transitions.log_prob(self._every_state(covariates), self._transition_rows)
        return np.moveaxis(np.exp(logs).reshape(shape), 1, -1)

    def chances(self, covariates: np.ndarray) -> np.ndarray:
        """(frames, rows, states) stationary probabilities."""
        return stationary(self.matrices(np.nan_to_num(covariates)))

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        seen, out = np.flatnonzero(~np.isnan(data.values[:, 0])), np.zeros((len(data.values), len(rows)))
        chances = self.chances(data.covariates[seen])[np.arange(len(seen)), :, data.values[seen, 0].astype(np.intp)]
        out[seen] = log(chances[:, rows])
        return out

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> list[FirstFrames]:
        seen = np.flatnonzero(~np.isnan(data.values[:, 0]) & (posteriors > 0).any(axis=1))
        counts = np.zeros((len(seen), self.declaration.rows, self.states))
        counts[np.arange(len(seen))[:, None], rows, data.values[seen].astype(np.intp)] = posteriors[seen]
        return [FirstFrames(data.covariates[seen], counts)]

    def _joined(self, statistics: list[FirstFrames]) -> FirstFrames:
        return FirstFrames(*map(np.concatenate, zip(*statistics, strict=True)))

    def expected_log_prob(self, statistics: list[FirstFrames]) -> float:
        covariates, counts = self._joined(statistics)
        return float(weighted_sum(counts, log(self.chances(covariates))).sum())

    def unseen_transitions(self, statistics: list[FirstFrames], further: float) -> Any:
        """The transitions' statistics for the moves that led to the first states.

        A stationary chain has run for ever, so the expected counts of its past moves are infinite. But all except a
        finite part are in the present transitions' own proportions, and only slow EM down. This keeps the least that
        leaves no count negative, and `further` steps more.
        """
        assert self.transitions is not None
        covariates, counts = self._joined(statistics)
        moves = self.matrices(covariates)
        chances = stationary(moves)
        surprise = np.divide(counts, chances, where=counts > MIN_OCCUPANCY, out=np.zeros(counts.shape))
        pull = _solve(np.eye(self.states) - moves + chances[..., None, :], surprise)[..., None, :]
        least = np.where(moves > 0, pull, np.inf).min(axis=-1, keepdims=True)
        unseen = chances[..., None] * moves * (pull - least + further * counts.sum(axis=-1)[..., None, None])
        weights = np.moveaxis(unseen, -1, 1).reshape(-1, len(self._transition_rows))
        return self.transitions.statistics(self._every_state(covariates), self._transition_rows, weights)

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances = self.chances(covariates)[np.arange(len(rows)), rows]
        return draw(chances.__getitem__, np.arange(len(rows)), rng)[:, None]


class StationaryTable(Categorical, Stationary):
    """Without continuous parents it is the same in every sequence."""

    @cached_property
    def table(self) -> np.ndarray:
        return self.chances(np.empty((1, 0)))[0]

    def check(self) -> None:
        if self.ready and np.linalg.cond(np.eye(self.states) - self.matrices(np.empty((1, 0))) + 1).max() > 1e14:
            cause = "its chain has several stationary distributions, since some states cannot reach each other"
            raise self.declaration.error(cause, "Give `initial` a table.")

    def log_entries(self, rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        return log(self.table[rows, states])

    def count(self, rows: np.ndarray, states: np.ndarray, counts: np.ndarray) -> list[FirstFrames]:
        table = np.bincount(rows * self.states + states, counts, self.declaration.rows * self.states)
        return [FirstFrames(np.empty((1, 0)), table.reshape(1, -1, self.states))]

    def _joined(self, statistics: list[FirstFrames]) -> FirstFrames:
        return FirstFrames(np.empty((1, 0)), np.sum([each.counts for each in statistics], axis=0))

    def shaped(self) -> dict[str, np.ndarray]:
        return {"table": self.table.reshape(*self.declaration.shape, -1)} if self.ready else {}


def stationary(moves: np.ndarray) -> np.ndarray:
    """The probabilities p with p @ moves = p, for a stack of matrices."""
    chances = np.maximum(_solve(np.eye(moves.shape[-1]) - moves.mT + 1, np.ones(moves.shape[:-1])), 0)
    return chances / chances.sum(axis=-1, keepdims=True)


def _solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.solve(matrices, vectors[..., None])[..., 0]
    except np.linalg.LinAlgError:  # Plain maximum likelihood can cut a chain in two.
        return (np.linalg.pinv(matrices) @ vectors[..., None])[..., 0]
