"""Starts that guess at no hidden state: the flat one, and the scattered one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from dbnav.cpds import Distribution, Prior
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Parameters
from dbnav.learning.objective import Objective
from dbnav.learning.preparing import frames_of

FIRST_STEPS = 5
STEPS_PER_SPLIT = 3
MAX_SCATTERED_ROWS = 2048
"""k-means gives its clusters to the rows in no particular order, which stops being of use well before this."""


class BlindStarts:
    """Starts for the distributions `names`. Mixtures have one component until they are `grown`."""

    def __init__(
        self, objective: Objective, prepared: Parameters, names: Sequence[str], guessed: Sequence[Evidence] = ()
    ) -> None:
        """`guessed` are the objective's sequences with rough labels, which serve only to start."""
        self.objective, self.prepared, self.names, self.guessed = objective, prepared, names, guessed
        self.graph, self.sequences = objective.engine.graph, objective.engine.sequences
        self.observations = [name for name in names if self.graph.is_leaf_observation(prepared[name].declaration.node)]

    def flat(self, rng: np.random.Generator) -> Parameters:
        """The observations' rows are alike. It is left to the structure, or to labels, to tell them apart."""
        return self._warmed_up({**self.prepared, **self.hidden_at_random(rng)})

    def scattered(self, rng: np.random.Generator) -> Parameters:
        """The observations' rows differ at random."""
        parameters, led = {**self.prepared, **self.hidden_at_random(rng)}, set()
        for name in sorted(self.observations, key=lambda name: -(parameters[name].dim or 0)):
            declaration = parameters[name].declaration
            # Two observations of the same parents would be clustered in different orders, so one leads.
            if declaration.rows <= MAX_SCATTERED_ROWS and declaration.parents not in led:
                parameters[name] = self._scatter(name, rng)
                if not declaration.states:
                    led.add(declaration.parents)
        return self._warmed_up(parameters)

    def hidden_at_random(self, rng: np.random.Generator) -> dict[str, Distribution]:
        return {name: self._scatter(name, rng) for name in self.names if name not in self.observations}

    def grown(self, parameters: Parameters) -> Parameters:
        """Mixtures gain one component at a time, with a few steps after each."""
        while grown := {name: larger for name in self.names if (larger := parameters[name].grow())}:
            parameters = self.objective.steps({**parameters, **grown}, STEPS_PER_SPLIT)
        return parameters

    @cached_property
    def labelled(self) -> list[Evidence]:
        """The sequences that have labels or guesses, with the observations of their other frames made missing."""
        graph, found = self.graph, []
        hidden = set(graph.hidden)
        for sequence in self.guessed or self.sequences:
            if labels := [values for name, values in sequence.values.items() if name in hidden]:
                unlabelled = np.isnan(labels).all(axis=0)
                blanked = {
                    name: np.where(unlabelled, np.nan, values)
                    for name, values in sequence.values.items()
                    if graph.is_leaf_observation(name) and name not in graph.required and unlabelled.any()
                }
                found.append(replace(sequence, values={**sequence.values, **blanked}))
        return found

    def _scatter(self, name: str, rng: np.random.Generator) -> Distribution:
        distribution = self.prepared[name]
        return distribution.scatter(frames_of(self.graph, distribution, self.sequences)[0], rng)

    def _warmed_up(self, parameters: Parameters) -> Parameters:
        return self.objective.steps(self._led_by_labels(parameters), FIRST_STEPS)

    def _led_by_labels(self, parameters: Parameters) -> Parameters:
        """Fit the observations to the labelled frames alone, or a few labels would be outvoted by the rest."""
        led = {name: Prior(parameters[name], 1.0) for name in self.observations if parameters[name].takes_priors}
        if not (led and self.labelled):
            return parameters
        # A wrong guess is passed over here; a wrong label is reported by the first real step.
        engine = self.objective.engine.on(self.labelled)
        possible = engine.log_likelihoods([parameters])[:, 0] > -np.inf
        if not possible.any():
            return parameters
        [counts] = engine.on(list(compress(self.labelled, possible))).counts([parameters], led.keys())
        return {
            **parameters,
            **{name: parameters[name].update(own, led[name]) for name, own in counts.statistics.items()},
        }
