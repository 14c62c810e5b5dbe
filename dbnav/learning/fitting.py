"""The two ways to train: from a model's start, and as a small move away from a trained model."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from dbnav.cpds import Prior
from dbnav.cpds.joint import trained_names
from dbnav.engine.evidence import Evidence, renumbered
from dbnav.engine.impossible import ImpossibleEvidence, with_culprit
from dbnav.engine.interface import Engine, Parameters
from dbnav.errors import DbnavError
from dbnav.learning.diagnosis import TrainingWarning, notes_on, notes_on_names, undecided, unvisited_rows
from dbnav.learning.direct import beyond_em, climbed
from dbnav.learning.em import Callback, History, Limits, Result, train
from dbnav.learning.gaussian_starts import GaussianStarts, starts_from_guessed_values
from dbnav.learning.objective import Objective, Point
from dbnav.learning.preparing import declared_priors, prepared
from dbnav.learning.progress import Progress
from dbnav.learning.realigning import realigned
from dbnav.learning.samples import distinct
from dbnav.learning.starts import Starts


def fit(
    engine: Engine,
    parameters: Parameters,
    weights: np.ndarray,
    limits: Limits,
    restarts: int,
    seed: int | None,
    callback: Callback | None,
    guessed: Sequence[Evidence],
    progress: Progress,
) -> tuple[Parameters, History]:
    """The best of `restarts` runs of EM. `guessed` are the engine's sequences with rough labels, or empty."""
    guesses_values = starts_from_guessed_values(engine)
    open_names = [name for name, each in parameters.items() if each.open or (guesses_values and not each.ready)]
    if restarts > 1 and not open_names:
        raise DbnavError(
            "restarts would all be alike: every distribution has its numbers. Write `learn` to leave one open."
        )
    positions, weights = distinct(guessed or engine.sequences, weights)
    if len(positions) < len(engine.sequences):
        engine = engine.on([engine.sequences[position] for position in positions])
        guessed = [guessed[position] for position in positions] if guessed else ()
    ready = prepared(engine.graph, parameters, engine.sequences, weights)
    priors = declared_priors(engine.graph, engine.sequences, weights)
    objective = Objective(engine, weights, trained_names(ready), priors, progress)
    starts: Starts | GaussianStarts = Starts(objective, ready, open_names, guessed)
    if guesses_values:
        starts = GaussianStarts(objective, parameters, ready, open_names, guessed)
    results = []
    with renumbered(positions), _naming_culprits(engine, ready):
        for number, rng in enumerate(np.random.default_rng(seed).spawn(restarts)):
            progress.task = f"start {number + 1} of {restarts}, " if restarts > 1 else ""
            progress.show("looking for a start")
            start = starts.best(rng, first=number == 0)
            if beyond_em(start) and limits.accelerate and limits.tolerance and limits.max_iter > 1:
                higher = climbed(objective, objective.expect([start])[0])
                start = higher.parameters if higher else start
            results.append(
                train(objective, start, limits, callback, partial(_escape, objective, ready, open_names, rng))
            )
    finals = [each.history.objective[each.history.kept] for each in results]
    best = results[int(np.argmax(finals))]
    notes = list(notes_on(objective, best.parameters, best.statistics)) if limits.max_iter > 1 else []
    notes += notes_on_names(engine.graph, parameters, guessed or engine.sequences)
    for note in notes:
        if note.warns:
            warnings.warn(note.text, TrainingWarning, stacklevel=3)
    return best.parameters, replace(_history(best), restarts=tuple(finals), notes=tuple(note.text for note in notes))


def adapt(engine: Engine, parameters: Parameters, strength: float, limits: Limits) -> tuple[Parameters, History]:
    """Maximum a posteriori, with the present parameters as the centre of the prior."""
    ready = prepared(engine.graph, parameters, engine.sequences)
    names = trained_names(ready)
    for name in names:
        if not ready[name].takes_priors:
            declaration = ready[name].declaration
            raise declaration.error(f"`{declaration.kind}` takes no prior, so it cannot be adapted")
    priors = {name: Prior(ready[name], strength) for name in names}
    objective = Objective(engine, np.ones(len(engine.sequences)), names, priors, Progress("", False))
    with _naming_culprits(engine, ready):
        result = train(objective, ready, limits)
    return result.parameters, _history(result)


def _history(result: Result) -> History:
    return replace(result.history, unvisited=unvisited_rows(result.parameters, result.statistics))


def _escape(
    objective: Objective, ready: Parameters, searched: Sequence[str], rng: np.random.Generator, point: Point
) -> Point | None:
    """A higher point than one at which EM has come to rest, if there is reason to look for one and it is found.

    EM cannot part states that are alike. If a model's own numbers have led there, they are searched as open ones.
    """
    if objective.engine.graph.hidden_gaussians:
        return climbed(objective, point)
    if any(each.is_list for each in objective.engine.graph.inputs.values()) and searched:
        return realigned(objective, ready, searched, point, rng)
    stuck = undecided(objective, point.parameters)
    if stuck <= set(searched):
        return None
    names = [name for name in objective.names if name in stuck or name in searched]
    return Starts(objective, ready, names).above(point, rng)


@contextmanager
def _naming_culprits(engine: Engine, parameters: Parameters) -> Iterator[None]:
    try:
        yield
    except ImpossibleEvidence as error:
        raise with_culprit(error, engine, parameters) from None
