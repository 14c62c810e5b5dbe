"""Standard errors from the curvature of the log-likelihood: the observed information.

The curvature is measured by differences, in the coordinates of `FreeNumbers`, and carried to the parameters by the
delta method. It needs only scores, so it serves every engine and every distribution.
"""

import warnings
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from dbnav.cpds.climbing import hessian, slopes
from dbnav.cpds.free_numbers import FreeNumbers
from dbnav.engine.interface import Engine, Parameters
from dbnav.errors import DbnavError
from dbnav.learning.diagnosis import TrainingWarning
from dbnav.learning.preparing import declared_priors, prepared

MAX_FREE_NUMBERS = 500
"""The work is that of scoring the data about this many squared times."""
SETS_AT_ONCE = 32
BEND_NATS = 1e-3
"""How far the log-likelihood falls over a step: one of about a thirtieth of a standard error."""
WEAK = 0.01
"""Among directions that are scaled to a curvature of 1, a combination with less is not told from a flat one."""


class _Directions(NamedTuple):
    """Moves of the vector of free numbers, one in each row."""

    measured: np.ndarray
    """Independent ones, along which the log-likelihood falls as a parabola: by `bends` / 2 at either end."""
    bends: np.ndarray
    flat: np.ndarray
    """Those about which the data say nothing, or which lead over a boundary."""


def standard_errors(engine: Engine, parameters: Parameters, weights: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
    """For each array of the parameters: 0 where a number is fixed, and NaN where the data do not determine it.

    `weights`, all above 0, say how many times each sequence counts.
    """
    surface = _Surface(engine, parameters, weights)
    found = surface.directions()
    variances = sum(
        (surface.change(move) ** 2 / bend for move, bend in zip(found.measured, found.bends, strict=True)), 0.0
    )
    centre = surface.numbers(parameters)
    errors = np.sqrt(variances + np.zeros(len(centre)))
    for move in found.flat:
        errors[np.abs(surface.change(move)) > 0.3 * np.sqrt(surface.bend) * errors + 1e-9 * np.abs(centre)] = np.nan
    shaped: dict[str, dict[str, np.ndarray]] = {}
    start = 0
    for name, each in parameters.items():
        shaped[name] = own = {}
        for key, array in each.shaped().items():
            own[key], start = errors[start : start + array.size].reshape(array.shape), start + array.size
            if each.trained_arrays() and name not in surface.free.parts:  # a sparse table, which has no coordinates
                own[key] = np.full(array.shape, np.nan)
    return shaped


class _Surface:
    """The log-likelihood about the parameters, as a function of moves of their vector."""

    def __init__(self, engine: Engine, parameters: Parameters, weights: np.ndarray) -> None:
        parameters = prepared(engine.graph, parameters, engine.sequences, weights)
        self.weights, engine = weights, engine.trusted(parameters)
        self.engine, self.parameters, self.free = engine, parameters, FreeNumbers(parameters)
        self.priors = declared_priors(engine.graph, engine.sequences, weights)
        if self.free.size > MAX_FREE_NUMBERS:
            raise DbnavError(
                f"the model has {self.free.size:,} free parameters, and standard errors are limited to "
                f"{MAX_FREE_NUMBERS}. Mark the distributions that are of no interest as `fixed`."
            )
        self.vector = self.free.vector(parameters)
        self.value = float(weights @ engine.log_likelihoods([parameters])[:, 0])
        if not np.isfinite(self.value):
            raise DbnavError("the frames are impossible under the model, so they give no standard errors")
        self.bend = max(BEND_NATS, 1e-9 * abs(self.value))

    def at(self, move: np.ndarray) -> Parameters | None:
        try:
            with np.errstate(all="ignore"):
                return self.free.strictly(self.vector + move, self.parameters, floors=False)
        except DbnavError:
            return None

    def values(self, moves: Iterable[np.ndarray]) -> np.ndarray:
        """Sets of parameters are scored side by side."""
        found, moves = [np.empty(0)], iter(moves)
        while sets := [self.at(move) for move in islice(moves, SETS_AT_ONCE)]:
            try:
                scores = self.weights @ self.engine.log_likelihoods([each or self.parameters for each in sets])
            except DbnavError:  # such as a covariance that is too near singular
                scores = np.full(len(sets), -np.inf)
            found.append(np.where([each is not None for each in sets], scores, -np.inf))
        return np.concatenate(found)

    def log_prior(self, move: np.ndarray) -> float:
        moved = self.at(move) or self.parameters
        return sum(moved[name].log_prior(self.priors.get(name)) for name in self.free.parts)

    def numbers(self, parameters: Parameters) -> np.ndarray:
        arrays = [array.ravel() for each in parameters.values() for array in each.shaped().values()]
        return np.concatenate([np.empty(0), *arrays])

    def change(self, move: np.ndarray) -> np.ndarray:
        """What a move does to all the parameters, to first order."""
        above, below = (self.numbers(self.at(sign * move / 100) or self.parameters) for sign in (1, -1))
        return 50 * (above - below)

    def directions(self) -> _Directions:
        """The principal axes of the curvature. It refuses a point that is no maximum, and warns of one far from it."""
        moves = np.diag(1e-3 * np.maximum(1, np.abs(self.vector)))
        limited = np.array([self.is_limited(move) for move in moves], dtype=bool)
        flat, moves = [moves[limited]], moves[~limited]
        for _ in range(2):  # Parameters that go closely together are measured again, along their principal axes.
            moves, curvature, gradient, unmeasured = self.measure(moves)
            flat.append(unmeasured)
            sizes = np.sqrt(curvature.diagonal())
            values, vectors = np.linalg.eigh(curvature / sizes / sizes[:, None])
            turn = vectors.T * (np.sqrt(self.bend) / sizes)
            moves, gradient = turn @ moves, turn @ gradient
            if (values > WEAK).all():
                break
        firm = values > WEAK
        bends = self.bend * values[firm]
        _refuse_slopes(gradient[values < -WEAK], -self.bend * values[values < -WEAK])
        if (gain := float((gradient[firm] ** 2 / bends).sum()) / 2) > 1:
            cause = f"the model is about {gain:.1f} nats below its maximum on these frames"
            warnings.warn(f"{cause}; standard errors are meant for the frames of a finished fit", TrainingWarning, 4)
        return _Directions(moves[firm], bends, np.vstack([*flat, moves[~firm]]))

    def is_limited(self, move: np.ndarray) -> bool:
        """Whether a floor stands in the way."""
        for point in (self.vector + move, self.vector - move):
            kept = self.free.vector(self.free.parameters(point, self.parameters))
            if abs((kept - self.vector) @ move) < 1e-3 * (move @ move):
                return True
        return False

    def measure(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The moves along which it is a parabola, scaled; minus its Hessian in them; the gradient of the objective of
        training, which has the priors too; and the other moves."""

        def over(basis: np.ndarray) -> Callable[[Iterable[np.ndarray]], np.ndarray]:
            return lambda points: self.values(point @ basis for point in points)

        origin = np.zeros(len(moves))
        along = slopes(over(moves), origin, self.value, self.bend, np.ones(len(moves)))
        moves, bends = moves * along.steps[:, None], along.above + along.below
        at_half = self.values(moves / 2) + self.values(-moves / 2) - 2 * self.value
        parabola = (np.abs(bends) > 1e-3 * self.bend) & (np.abs(4 * at_half - bends) < 0.1 * np.abs(bends))
        of_prior = [self.log_prior(move / 100) - self.log_prior(-move / 100) for move in moves]
        gradient = (along.above - along.below) / 2 + 50 * np.array(of_prior)
        _refuse_slopes(gradient[parabola & (bends > 0)], bends[parabola & (bends > 0)])
        good = parabola & (bends < 0)
        kept = along._replace(steps=np.ones(good.sum()), above=along.above[good], below=along.below[good])
        return moves[good], -hessian(over(moves[good]), origin[good], self.value, kept), gradient[good], moves[~good]


def _refuse_slopes(gradient: np.ndarray, bends: np.ndarray) -> None:
    """Where the likelihood bends upwards, a prior may be what holds the numbers. If nothing does, it is no maximum."""
    if (gradient**2 > bends).any():
        raise DbnavError("the model is not at a maximum of the likelihood of these frames: `fit` it to them first")
