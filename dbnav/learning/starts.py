"""Finding numbers for the distributions that a model file leaves open: which starts are tried, and on which data."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import count, islice

import numpy as np

from dbnav.cpds import Prior
from dbnav.cpds.from_paths import LearntFromPaths
from dbnav.cpds.mixture import Mixture
from dbnav.cpds.table import Table
from dbnav.engine.evidence import Evidence
from dbnav.engine.impossible import ImpossibleEvidence
from dbnav.engine.interface import Parameters
from dbnav.learning import effort
from dbnav.learning.blind_starts import FIRST_STEPS, BlindStarts
from dbnav.learning.from_paths import learn_from_paths
from dbnav.learning.groups import Group, chain_of, find_groups
from dbnav.learning.objective import Objective, Point
from dbnav.learning.preparing import fully_grown
from dbnav.learning.samples import sample_of
from dbnav.learning.search import Search
from dbnav.support.parallel import one_blas_thread

CLEAR_GAIN = 3.0
"""In nats."""
UNSEEN_COUNT = 0.3
"""What each entry of a table gains when the search's result is carried from a sample to all the data."""
SCATTERED_EVERY = 8
"""One in so many of the search's starts is a scattered one."""


class Starts:
    """Starts for the distributions `names`. In `prepared`, every distribution is ready for inference."""

    def __init__(
        self, objective: Objective, prepared: Parameters, names: Sequence[str], guessed: Sequence[Evidence] = ()
    ) -> None:
        """`guessed` are the objective's sequences with rough labels, which serve only to start."""
        self.objective, self.prepared, self.guessed = objective, prepared, guessed
        self.graph = objective.engine.graph
        self.later = {name: each for name in names if isinstance(each := prepared[name], LearntFromPaths)}
        self.names = [name for name in names if name not in self.later]

    def best(self, rng: np.random.Generator, first: bool) -> Parameters:
        """The start of the `first` run, or of a restart. What is learnt from best paths comes last."""
        parameters = self.prepared
        if self.names and self._has_hills:
            parameters = self._searched(rng, None) or self._unsearched(rng, first)
        with_formulas = any(parameters[name].declaration.formulas for name in self.names)
        if with_formulas or not all(each.ready for each in parameters.values()):
            parameters = self.objective.steps(parameters, 1)  # A start ignores formulas; a step fits them to it.
        if not self.later:
            return parameters
        return {**parameters, **learn_from_paths(self.objective.engine, self.objective.weights, parameters, self.later)}

    def above(self, point: Point, rng: np.random.Generator) -> Point | None:
        """A point that is clearly higher than one at which EM has come to rest, if the search finds one."""
        if (found := self._searched(rng, point.parameters)) is None:
            return None
        [other] = self.objective.expect([self.objective.steps(found, FIRST_STEPS)])
        return other if other.value > point.value + CLEAR_GAIN else None

    @cached_property
    def _unknown(self) -> set[str]:
        """The hidden nodes that are not labelled throughout, and the observed parents of which the data say nothing."""
        sequences = self.objective.engine.sequences
        unlabelled = {name for name in self.graph.hidden if not all(each.is_complete(name) for each in sequences)}
        absent = {name for name in self.graph.observed_parents if not any(name in each.values for each in sequences)}
        return unlabelled | absent

    @cached_property
    def _has_hills(self) -> bool:
        """Whether the start can matter. With nothing hidden it cannot, unless there is a mixture."""
        hidden = any(not self.graph.nodes[name].is_deterministic for name in self._unknown)
        return hidden or any(isinstance(self.prepared[name], Mixture) for name in self.names)

    def _unsearched(self, rng: np.random.Generator, first: bool) -> Parameters:
        """A flat start suits a model that must run through to `until`. Others may be symmetric, so they try both."""
        blind = BlindStarts(self.objective, self.prepared, self.names, self.guessed)
        if not first:
            return blind.grown(blind.scattered(rng))
        if self.graph.until:
            return blind.grown(blind.flat(rng))
        return blind.grown(max(blind.flat(rng), blind.scattered(rng), key=self.objective.log_likelihood))

    def _searched(self, rng: np.random.Generator, incumbent: Parameters | None) -> Parameters | None:
        """The search's best, on a sample of the data.

        None if the caller says roughly where the states lie, by guesses or by a transcript; if the data are too long
        and cannot be cut; or if no start explains them.
        """
        if self.guessed or any(each.is_list for each in self.graph.inputs.values()):
            return None
        flat = {**self.prepared, **{name: fully_grown(self.prepared[name]) for name in self.names}}
        groups = find_groups(self.graph, flat, self.names, self._unknown)
        sample = sample_of(self.objective, effort.sample_size(self.objective, flat, groups), self._may_cut(flat), rng)
        if sample.length > effort.MOST_FRAMES:
            return None
        # Its matrices are small, so more threads would only spin. The limit is global, so other threads leave it alone.
        with one_blas_thread() if threading.current_thread() is threading.main_thread() else nullcontext():
            best = self._winner(sample, flat, groups, incumbent, rng)
        if best is None:
            return None
        return best.parameters if sample is self.objective else _softened(best, flat)

    def _winner(
        self,
        sample: Objective,
        flat: Parameters,
        groups: Sequence[Group],
        incumbent: Parameters | None,
        rng: np.random.Generator,
    ) -> Point | None:
        search = Search(sample, flat, groups, effort.budget(self.objective, sample, flat, groups), rng)
        starts = self._supply(search, rng)
        try:
            best = search.race(islice(starts, search.width)) if incumbent is None else sample.expect([incumbent])[0]
            return None if best is None else search.improved(best, starts)
        except ImpossibleEvidence:  # A step on all the data will say where.
            return None

    def _supply(self, search: Search, rng: np.random.Generator) -> Iterator[Parameters]:
        """Endless starts, most of them fitted to a guess at the labels."""
        blind = BlindStarts(search.objective, self.prepared, self.names)
        chains = [labeller.chain for labeller in search.labellers]
        flat_can_work = not chains or blind.labelled or not all(chain.is_symmetric for chain in chains)
        for number in count():
            if number == 1 and flat_can_work:
                yield blind.grown(blind.flat(rng))
            elif number % SCATTERED_EVERY == SCATTERED_EVERY - 1:
                yield blind.grown(blind.scattered(rng))
            else:
                yield {**search.flat, **blind.hidden_at_random(rng), **search.guessed(self.names)}

    def _may_cut(self, flat: Parameters) -> bool:
        """Whether a piece of a sequence is as good as a sequence: the model can begin and end anywhere."""
        if self.graph.until:
            return False
        remembering = [name for name, node in self.graph.nodes.items() if node.states and node.order]
        chains = (chain_of(self.graph, flat, name) for name in remembering if name in self.graph.hidden)
        return all(each.first.all() and not each.is_ordered for each in chains)


def _softened(point: Point, flat: Parameters) -> Parameters:
    """What a sample never showed may be in the other data, and EM is slow to raise a small probability."""
    softened = dict(point.parameters)
    for name, counts in point.statistics.items():
        if isinstance(table := softened[name], Table) and not table.declaration.held:
            softened[name] = table.update(counts, Prior(flat[name], UNSEEN_COUNT * table.size))
    return softened
