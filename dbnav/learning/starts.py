"""Finding numbers for the distributions that a model file leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from dbnav import cpds
from dbnav.cpds import Data, Distribution, Prior
from dbnav.cpds.distribution import LearntFromPaths
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Parameters
from dbnav.errors import DbnavError
from dbnav.language.graph import Graph
from dbnav.learning.em import Trainer
from dbnav.learning.from_paths import learn_from_paths
from dbnav.learning.preparing import prepared

FIRST_STEPS = 5
STEPS_PER_SPLIT = 3
MAX_SCATTERED_ROWS = 2048
"""k-means gives its clusters to the rows in no particular order, which stops being of use well before this."""


class Starts:
    """`prepared` has every distribution ready for inference, with the open ones alike in all their rows."""

    def __init__(
        self, graph: Graph, parameters: Parameters, sequences: Sequence[Evidence], guessed: Sequence[Evidence] = ()
    ) -> None:
        """`guessed` are the same sequences with rough labels, which serve only to start."""
        self.graph, self.sequences, self.guessed = graph, sequences, guessed
        self.open = [name for name, each in parameters.items() if each.open]
        self.prepared = prepared(graph, parameters, sequences)

    def data(self, distribution: Distribution) -> Data:
        """All the frames of the nodes that use a distribution."""
        name, node = distribution.declaration.name, self.graph.nodes[distribution.declaration.node]
        parts = [
            sequence.data(user.name, rule)
            for user, rule in self.graph.users[name]
            for sequence in self.sequences
            if user.name in sequence.values
        ]
        if len(dims := {part.values.shape[1] for part in parts}) > 1:
            raise DbnavError(f"the nodes tied as '{name}' have data of different dimensions: {sorted(dims)}")
        empty = Data(np.empty((0, distribution.dim or 1)), np.empty((0, distribution.declaration.covariate_dim)))
        data = Data(*map(np.concatenate, zip(*parts or [empty], strict=True)))
        if not (node.states or distribution.ready) and np.isnan(data.values).all():
            raise DbnavError(f"node '{node.name}' has no numbers, and the training data have no values for it")
        return data

    def priors(self) -> dict[str, Prior]:
        """A declared prior is centred on the file's numbers or, without them, on the flat start."""
        priors = {}
        for name, declaration in self.graph.declarations.items():
            if declaration.prior and not declaration.fixed:
                centre = (declared := cpds.declare(declaration)).prepare(self.data(declared))
                while not declared.arrays and (grown := centre.grow()):
                    centre = grown
                priors[name] = Prior(centre, declaration.prior)
        return priors

    def start(self, trainer: Trainer, rng: np.random.Generator, first: bool) -> Parameters:
        """What is learnt from best paths comes last, since the other numbers give those paths."""
        parameters: Parameters = self.prepared
        later = {name: each for name in self.open if isinstance(each := parameters[name], LearntFromPaths)}
        if len(later) < len(self.open):
            parameters = self.warmed_up(trainer, rng, first)
        return {**parameters, **learn_from_paths(trainer.engine, parameters, later)} if later else parameters

    def warmed_up(self, trainer: Trainer, rng: np.random.Generator, first: bool) -> Parameters:
        """Take a few steps from each kind of start and go on from the best; then grow the mixtures.

        A flat start leaves it to the structure, or to labels, to tell the rows apart. That is the right start for a
        model that must run through to `until`. Other models may be symmetric, so they try a scattered one as well.
        """
        kinds = [True] if not first else [False] if self.graph.until else [False, True]
        tried = [trainer.steps(self.led_by_labels(trainer, self.scattered(rng, each)), FIRST_STEPS) for each in kinds]
        parameters = tried[0] if len(tried) == 1 else max(tried, key=trainer.log_likelihood)
        while grown := {name: larger for name in self.open if (larger := parameters[name].grow())}:
            parameters = trainer.steps({**parameters, **grown}, STEPS_PER_SPLIT)
        return parameters

    def led_by_labels(self, trainer: Trainer, parameters: Parameters) -> Parameters:
        """Fit the open observations to the labelled frames alone, or a few labels would be outvoted by the rest."""
        led = {
            name: Prior(parameters[name], 1.0)
            for name in self.open
            if self.graph.is_leaf_observation(parameters[name].declaration.node) and parameters[name].takes_priors
        }
        if not (led and self.labelled):
            return parameters
        # A wrong guess is passed over here; a wrong label is reported by the first real step.
        engine = trainer.engine.on(self.labelled)
        possible = list(compress(self.labelled, engine.log_likelihoods([parameters])[:, 0] > -np.inf))
        [(_, statistics, _)] = engine.on(possible).counts([parameters], led)
        return {**parameters, **{n: parameters[n].update(statistics[n], led[n]) for n in led.keys() & statistics}}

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

    def scattered(self, rng: np.random.Generator, observations: bool) -> Mapping[str, Distribution]:
        """Random numbers for the hidden nodes' tables and, if asked, for the observations too."""
        parameters, led = dict(self.prepared), set()
        for name in sorted(self.open, key=lambda name: -(parameters[name].dim or 0)):
            declaration = parameters[name].declaration
            if self.graph.is_leaf_observation(declaration.node):
                # Two observations of the same parents would be clustered in different orders, so one leads.
                if not observations or declaration.rows > MAX_SCATTERED_ROWS or declaration.parents in led:
                    continue
                if not declaration.states:
                    led.add(declaration.parents)
            parameters[name] = parameters[name].scatter(self.data(parameters[name]), rng)
        return parameters
