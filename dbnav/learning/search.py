"""The search for the highest hill: many short runs of EM race each other, and moves then challenge the winner."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from dbnav.cpds.mixture import Mixture
from dbnav.engine.interface import Parameters
from dbnav.learning.climbing import ROUND, Climb, advance, expect_or_none
from dbnav.learning.groups import Group
from dbnav.learning.labelled import fitted_to
from dbnav.learning.labelling import Labeller
from dbnav.learning.moves import moved
from dbnav.learning.objective import Objective, Point
from dbnav.learning.pool import Labels, Pool

WIDTH = 8
"""The most runs in a race."""
FIRST_HEAT = 2
LATER_HEATS = 6
"""The E steps after which the slower half of the runs drops out."""
LONGEST_RUN = 60
HOPE = 10
"""A run is hopeless if it trails by more than this many times what its last three steps gained."""
STEPS_PER_START = 4
"""Making a start costs about as much as this many E steps, and three times that with mixtures."""
SETTLED = 5e-5
AMPLE = 400
"""Runs are compared once three steps gain less than `SETTLED` nats a frame, or sooner if the budget is not `AMPLE`."""
PROGRESS = 1e-3
"""A challenger that wins by this many nats a frame has found another hill, and not just a higher spot on the same."""
PATIENCE = 2
"""The search ends after this many races without progress."""
OVERTIME = 2
"""While races make progress, they may go on to this many times the budget."""


class Search:
    def __init__(
        self,
        objective: Objective,
        flat: Parameters,
        groups: Sequence[Group],
        budget: float,
        rng: np.random.Generator,
    ) -> None:
        """In `flat`, mixtures have all their components. `budget` is in E steps."""
        self.objective, self.flat, self.budget, self.rng = objective, flat, budget, rng
        self.width = int(np.clip(budget // 20, 2, WIDTH))
        self.frames, self._starts, self._steps_before = objective.frames, 0, objective.steps_taken
        self._settled = SETTLED * self.frames * max(1, AMPLE / budget) ** 1.5
        self._has_mixtures = any(isinstance(flat[name], Mixture) for name in objective.names)
        self._start_cost = STEPS_PER_START * (3 if self._has_mixtures else 1)
        self.pool = Pool(objective.engine.graph, objective.engine.sequences, objective.weights)
        self.labellers = [Labeller(self.pool, group, rng) for group in groups]

    @property
    def spent(self) -> int:
        return self.objective.steps_taken - self._steps_before + self._start_cost * self._starts

    def guessed(self, names: Collection[str]) -> Parameters:
        """Those of the distributions `names` that can be fitted to the next guess at the labels."""
        labels: dict[str, np.ndarray] = {}
        for labeller in self.labellers:
            labels |= labeller.group.labels(next(labeller.guesses))
        return fitted_to(self.pool, labels, self.flat, {}, names, self.rng)

    def improved(self, best: Point, starts: Iterator[Parameters]) -> Point:
        """The last winner of races between moves away from the best point so far and fresh starts."""
        failures, challengers = 0, self._moved(best.parameters)
        while failures < PATIENCE and self.spent < (self.budget if failures else OVERTIME * self.budget):
            moves = list(islice(challengers, self.width - self.width // 3))
            winner = self.race([*moves, *islice(starts, self.width - len(moves))], best.value)
            gain = 0.0 if winner is None else winner.value - best.value
            if winner is not None and gain > self._settled:
                best = winner
            if gain > max(PROGRESS * self.frames, 3 * self._settled):
                failures, challengers = 0, self._moved(best.parameters)
            else:
                failures += 1
        return best

    def race(self, starts: Iterable[Parameters], record: float = -np.inf) -> Point | None:
        """Where the best of the runs from these starts settles. None if all are impossible or far below `record`."""
        sets = list(starts)
        self._starts += len(sets)
        # A start need not keep the constraints that tie distributions together, so runs are judged from the first step.
        sets = [self.objective.maximise(point) for point in expect_or_none(self.objective, sets) if point]
        climbs = [Climb(self.objective, point) for point in expect_or_none(self.objective, sets) if point]
        for climb in climbs:
            climb.leaps = climb.point.exact
        for step in range(1, LONGEST_RUN + 1):
            running = [climb for climb in climbs if not climb.has_settled(self._settled, ROUND)]
            if not running:
                break
            advance(running)
            lead = max(record, *(climb.point.value for climb in climbs))
            self.objective.progress.show(f"looking for a start, {lead / self.frames:.5f} nats a frame")
            if step >= FIRST_HEAT:
                climbs = [climb for climb in climbs if climb.point.value + HOPE * abs(climb.gain(ROUND)) >= lead]
            if step % LATER_HEATS == FIRST_HEAT:
                climbs = sorted(climbs, key=_outlook, reverse=True)[: (len(climbs) + 1) // 2]
            if step >= FIRST_HEAT and self.spent > OVERTIME * self.budget:
                break
        return max((climb.point for climb in climbs), key=lambda point: point.value, default=None)

    def _moved(self, parameters: Parameters) -> Iterator[Parameters]:
        """Starts that differ from these parameters by one move. The groups, and the kinds of move, take turns."""
        if not (self.labellers or self._has_mixtures):
            return
        labels = self._best_labels(parameters)

        def edits(labeller: Labeller) -> Iterator[Labels]:
            return map(labeller.group.labels, moved(labeller, labeller.group.joint(labels)))

        unchanged = [labels] * WIDTH if self._has_mixtures else []  # The mixtures' components are still dealt anew.
        in_turn = zip_longest(unchanged, self._renumbered(labels), *map(edits, self.labellers))
        for edit in chain.from_iterable(in_turn):
            if edit is not None:
                fitted = fitted_to(self.pool, {**labels, **edit}, self.flat, parameters, self.objective.names, self.rng)
                yield {**parameters, **fitted}

    def _best_labels(self, parameters: Parameters) -> Labels:
        """The best path, without the nodes that an edit of it would outdate."""
        self._starts += 1
        paths = [path.indices for path in self.objective.engine.best_paths(parameters)]
        grouped = {name for each in self.labellers for name in each.group.nodes}
        wanted = [
            name
            for name in self.pool.graph.hidden
            if name in paths[0] and not self.pool.graph.nodes[name].is_deterministic
        ]
        return {
            name: np.concatenate([path[name] for path in paths]).astype(np.intp) for name in sorted({*wanted, *grouped})
        }

    def _renumbered(self, labels: Labels) -> Iterator[Labels]:
        """The labels with two states exchanged, where that can matter. Nodes of one size go together."""
        groups = [each.group for each in self.labellers if each.group.numbers_matter and not each.chain.is_ordered]
        sizes = {name: size for group in groups for name, size in zip(group.nodes, group.shape, strict=True)}
        for size in sorted(set(sizes.values())):
            for pair in self.rng.permutation(np.transpose(np.triu_indices(size, 1)))[:WIDTH]:
                order = np.arange(size)
                order[pair] = pair[::-1]
                yield {name: order[labels[name]] for name in sizes if sizes[name] == size}


def _outlook(climb: Climb) -> float:
    """Where a run might be after a few more steps."""
    return climb.point.value + 2 * climb.gain(1)
