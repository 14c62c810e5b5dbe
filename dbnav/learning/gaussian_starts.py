"""The start for models with hidden Gaussian nodes: several guesses at their values, and a race among those."""

from collections.abc import Sequence

import numpy as np

from dbnav.cpds import Distribution
from dbnav.cpds.gaussian import Gaussian
from dbnav.cpds.joint import updated
from dbnav.cpds.table import Table
from dbnav.engine.approximate.trials import first_frames
from dbnav.engine.evidence import Evidence
from dbnav.engine.gaussian.unknowns import needs_integration
from dbnav.engine.interface import Engine, Parameters
from dbnav.learning.climbing import Climb, advance, expect_or_none
from dbnav.learning.direct import climbed
from dbnav.learning.gaussian_guesses import with_guessed_values
from dbnav.learning.objective import Objective
from dbnav.learning.preparing import frames_of, fully_grown

WINDOWS = (0, 2, 5, 10)
"""The starts take these in turn; see `with_guessed_values`."""
ROUNDS = ((8, 8), (3, 15))
"""How many starts take part in each round, and for how many steps."""
RACE_FRAMES = 2000
RUN_FRAMES = 25
"""The rows of a switching distribution are fitted to random runs of so many frames."""


def starts_from_guessed_values(engine: Engine) -> bool:
    """Whether `GaussianStarts` serve. Hidden discrete nodes that merely meet some gaps are left to the usual search."""
    graph = engine.graph
    return bool(graph.hidden_gaussians) or (not graph.hidden and needs_integration(graph, engine.sequences))


class GaussianStarts:
    """Starts for the distributions `names`. What the file `declared` of their numbers stays as it is."""

    def __init__(
        self,
        objective: Objective,
        declared: Parameters,
        prepared: Parameters,
        names: Sequence[str],
        guessed: Sequence[Evidence] = (),
    ) -> None:
        """`guessed` are the objective's sequences with rough labels, which serve only to start."""
        self.graph, self.declared, self.prepared, self.names = objective.engine.graph, declared, prepared, names
        sequences = first_frames(self.graph, objective.engine.sequences, RACE_FRAMES)
        self.sample = objective.on(sequences, objective.weights[: len(sequences)])
        self.guessed = objective.on(guessed, objective.weights) if guessed else None

    def best(self, rng: np.random.Generator, first: bool) -> Parameters:
        """The start of the `first` run, or of a restart."""
        if not self.names:
            return self.prepared
        starts = [self._start(rng, number, plain=first and number == 0) for number in range(ROUNDS[0][0])]
        if self.guessed:
            return self.guessed.steps(starts[0], ROUNDS[0][1])
        points = [point for point in expect_or_none(self.sample, starts) if point]
        moved = [updated(point.parameters, point.statistics, self.sample.priors) for point in points]
        climbs = [Climb(self.sample, point) for point in expect_or_none(self.sample, moved) if point]
        if not climbs:
            return starts[0]  # The first step on all the data will say what is impossible.
        for count, steps in ROUNDS:
            climbs = sorted(climbs, key=lambda climb: -climb.point.value)[:count]
            for _ in range(steps):
                advance(climbs)
                for climb in climbs:
                    climb.leaps = climb.point.exact
        best = max(climbs, key=lambda climb: climb.point.value).point
        return (climbed(self.sample, best) or best).parameters

    def _start(self, rng: np.random.Generator, number: int, plain: bool) -> Parameters:
        window = WINDOWS[number % len(WINDOWS)]
        sequences = (self.guessed or self.sample).engine.sequences
        filled = with_guessed_values(self.graph, self.declared, sequences, rng, window)
        found = dict(self.prepared)
        for name in self.names:
            each = found[name]
            if isinstance(each, Gaussian):
                found[name] = self._fitted(each, filled, rng, plain)
            elif isinstance(each, Table):
                found[name] = _lasting(each) if number % 2 == 0 else each
            elif self.graph.users[name]:
                found[name] = fully_grown(each.scatter(frames_of(self.graph, each, filled)[0], rng))
        return found

    def _fitted(
        self, flat: Gaussian, filled: Sequence[Evidence], rng: np.random.Generator, plain: bool
    ) -> Distribution:
        """A regression on the guesses. Unless the start is `plain`, the variances are then scaled at random."""
        name, rows = flat.declaration.name, flat.declaration.rows
        if not any(node.name in each.values for node, _ in self.graph.users[name] for each in filled):
            return flat
        data = frames_of(self.graph, flat, filled)[0]
        runs = rng.integers(rows, size=1 + len(data.values) // RUN_FRAMES).repeat(RUN_FRAMES)[: len(data.values)]
        posteriors = 0.1 / rows + (runs[:, None] == np.arange(rows))
        fitted = flat.maximise(flat.statistics(data, np.arange(rows), posteriors))
        factors = np.exp((0.0 if plain else 1.5) * rng.standard_normal())
        if flat.spread_name not in flat.declaration.shared and rows > 1:
            factors = factors * np.exp(np.linspace(-1, 1, rows) if plain else 1.5 * rng.standard_normal(rows))
        spread = (fitted.arrays[flat.spread_name].T * factors).T
        return fitted.replace(**{flat.spread_name: spread, **self.declared[name].arrays})


def _lasting(table: Table) -> Distribution:
    """If the table moves a chain, its states last about ten frames."""
    declared = table.declaration
    own = [axis for axis, var in enumerate(declared.parents) if var == (declared.node, 1)]
    if not own:
        return table
    stays = declared.project(np.arange(declared.rows), own)[:, None] == np.arange(table.size)
    return table.replace(table=0.2 * table.arrays["table"] + 0.8 * stays)
