"""EM, accelerated by SQUAREM (Varadhan and Roland, 2008).

Where EM crawls, its steps shrink by a steady ratio. Two steps show that ratio, and so where they would end. A leap to
there is kept only if it raises the objective, at once or after one more step. So the objective never falls.
"""

from collections.abc import Sequence

import numpy as np

from dbnav.cpds import Distribution
from dbnav.cpds.free_numbers import FreeNumbers
from dbnav.engine.interface import Parameters
from dbnav.errors import DbnavError
from dbnav.learning.objective import Objective, Point

ROUND = 3
"""Two plain steps and a leap. One step alone says little about a slow slope."""
AT_REST = 1e-4
"""A step that gains less than this share of the tolerance needs no others to confirm it."""
FIRST_REACH = 4.0


class Climb:
    """One run of EM. It asks for E steps and is told their results, so that several runs can share each E step."""

    def __init__(self, objective: Objective, start: Point) -> None:
        self.objective, self.point = objective, start
        self.values = [start.value]
        """The objective at the start and after each step. A leap that is kept is a step."""
        self.leaps = False
        """Whether to accelerate. It can be turned on at any step."""
        self._free: FreeNumbers | None = None
        self._plain = [start.parameters]  # the points since the last leap
        self._next: Parameters | None = None  # the M step from `point`, if it has been made
        self._overshot: Point | None = None  # a leap that fell short, and gets one plain step to recover
        self._reach, self._length = FIRST_REACH, 0.0  # the longest leap allowed, and the one under way

    def gain(self, steps: int) -> float:
        """Over the last few steps."""
        return self.values[-1] - self.values[max(0, len(self.values) - 1 - steps)]

    def has_converged(self, tolerance: float) -> bool:
        """Whether two rounds gained less than `tolerance` nats, and the second of them far less."""
        if self.has_settled(AT_REST * tolerance, 1):
            return True
        return self.has_settled(tolerance, 2 * ROUND) and self.has_settled(tolerance / 10, ROUND)

    def has_settled(self, nats: float, steps: int) -> bool:
        return len(self.values) > steps and abs(self.gain(steps)) < nats

    def propose(self) -> Parameters:
        """The parameters for the next E step."""
        if self._next is None:
            self._next = self.objective.maximise(self.point)
        try:
            if self._overshot is not None:
                return self.objective.maximise(self._overshot)
            self._length = 0.0
            if self.leaps and len(self._plain) >= 2:
                return self._leap(self._plain[-2], self._plain[-1], self._next)
        except (DbnavError, np.linalg.LinAlgError):  # The leap went too far for the numbers to be sound.
            self._plain, self._overshot, self._length, self._reach = [], None, 0.0, FIRST_REACH
        return self._next

    def take(self, point: Point | None) -> bool:
        """Take the E step's result, or None if the proposal proved impossible. Returns whether that made a step."""
        if self._length:
            may_recover = self._overshot is None and point is not None and np.isfinite(point.value)
            self._plain, self._overshot = [], None
            if point is None or not point.value >= self.point.value:
                if may_recover:
                    self._overshot = point
                else:
                    self._reach = max(2.0, self._length / 4)
                return False
            if self._length == self._reach:
                self._reach *= 4
        else:
            assert point is not None
            self._plain = [*self._plain[-1:], point.parameters]
        self.point, self._next = point, None
        self.values.append(point.value)
        return True

    def move_to(self, point: Point) -> None:
        """Go on from a point that was found in another way."""
        self.point, self._next, self._plain = point, None, []
        self.values.append(point.value)

    @property
    def is_leaping(self) -> bool:
        return self._length > 0

    def _leap(self, first: Parameters, second: Parameters, third: Parameters) -> Parameters:
        self._free = self._free or FreeNumbers(third)
        start, middle, end = (self._free.vector(each) for each in (first, second, third))
        step, bend = middle - start, end - 2 * middle + start
        length = min(float(np.linalg.norm(step)) / max(float(np.linalg.norm(bend)), 1e-150), self._reach)
        if not length > 1:
            return third
        self._length = length
        leapt = self._free.parameters(start + 2 * length * step + length**2 * bend, like=third)
        for name in self.point.statistics.keys() & self._free.parts.keys():
            leapt[name] = _with_rows_of(third[name], leapt[name], second[name].unvisited(self.point.statistics[name]))
        return leapt


def _with_rows_of(source: Distribution, distribution: Distribution, rows: np.ndarray) -> Distribution:
    """Rows that the data never reach keep their numbers to the last bit, which a round trip through logs would not."""
    if not len(rows):
        return distribution
    arrays = {name: array.copy() for name, array in distribution.arrays.items() if distribution.by_row(name)}
    for name, array in arrays.items():
        leapt, kept = array[rows], source.arrays[name][rows]
        array[rows] = np.where(np.isclose(leapt, kept, rtol=1e-12, atol=0), kept, leapt)  # shared arrays do move
    return distribution.replace(**arrays)


def advance(climbs: Sequence[Climb]) -> None:
    """One E step for each of some climbs of one objective."""
    proposals = [climb.propose() for climb in climbs]
    for climb, point in zip(climbs, expect_or_none(climbs[0].objective, proposals), strict=True):
        if point is None and not climb.is_leaping:
            climb.objective.expect([climb.propose()])  # raises the error
        climb.take(point)


def expect_or_none(objective: Objective, sets: Sequence[Parameters]) -> list[Point | None]:
    """The E step for guesses, some of which may be so wild that the data are impossible, or a covariance singular."""
    try:
        return list(objective.expect(sets)) if sets else []
    except DbnavError:
        return [None] if len(sets) == 1 else [expect_or_none(objective, [each])[0] for each in sets]
