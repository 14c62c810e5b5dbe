"""The two ways to train: from a model's start, and as a small move away from a trained model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbnav.cpds import Prior
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Engine, Parameters
from dbnav.errors import DbnavError
from dbnav.learning.em import Callback, History, Trainer
from dbnav.learning.starts import Starts


def fit(
    engine: Engine,
    parameters: Parameters,
    max_iter: int,
    tolerance: float,
    restarts: int,
    seed: int | None,
    callback: Callback | None,
    guessed: Sequence[Evidence],
) -> tuple[Parameters, History]:
    starts = Starts(engine.graph, parameters, engine.sequences, guessed)
    if restarts > 1 and not starts.open:
        raise DbnavError(
            "restarts would all be alike: every distribution has its numbers. Write `learn` to leave one open."
        )
    trainer, priors = Trainer(engine, starts.prepared), starts.priors()
    best, finals = None, []
    for number, rng in enumerate(np.random.default_rng(seed).spawn(restarts)):
        trained, history = trainer.train(starts.start(trainer, rng, number == 0), priors, max_iter, tolerance, callback)
        finals.append(history.objective[history.kept])
        if best is None or finals[-1] > max(finals[:-1]):
            best = trained, history
    assert best is not None
    return best[0], replace(best[1], restarts=tuple(finals))


def adapt(
    engine: Engine, parameters: Parameters, strength: float, max_iter: int, tolerance: float
) -> tuple[Parameters, History]:
    """Maximum a posteriori, with the present parameters as the centre of the prior."""
    prepared = Starts(engine.graph, parameters, engine.sequences).prepared
    trainer = Trainer(engine, prepared)
    for each in (prepared[name] for name in trainer.names if not prepared[name].takes_priors):
        raise each.declaration.error(f"`{each.declaration.kind}` takes no prior, so it cannot be adapted")
    priors = {name: Prior(prepared[name], strength) for name in trainer.names}
    return trainer.train(prepared, priors, max_iter, tolerance, None)
