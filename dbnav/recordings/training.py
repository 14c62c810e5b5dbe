"""Training a model on recordings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError
from dbnav.model import Model, load, score_models
from dbnav.recordings.endpoints import guess_words
from dbnav.recordings.feeding import (
    Fed,
    check_features,
    choose_front_end,
    feed,
    front_end_of,
    read_ahead,
    with_front_end,
)
from dbnav.recordings.units import cut, with_learnt_units

MAX_ITER = 10
TOLERANCE = 1e-3
"""Speech models gain little after the steps that grow their mixtures, so they stop sooner than `Model.fit` would."""
STEPS_AFTER_START = 3


def fit_recordings(
    model: Model, utterances: Sequence[Utterance], features: Mapping[str, str], **settings: Any
) -> tuple[Model, Fed]:
    """Fit the feature pipelines and then the model, which keeps them. A trained model goes on with those it has."""
    check_features([model], features)
    if model.front_end and not features:
        front_end = front_end_of(model)
    else:
        front_end = choose_front_end(model, utterances, features)
        read_ahead([front_end], utterances, settings.get("workers"))
        front_end = front_end.fit(each.recording for each in utterances)
    fed = feed(model, front_end, utterances, settings.get("workers"))
    if model.graph.roles.transcript and not model.graph.roles.position and not model.ready:
        note = f"Training starts without a guess of where the words are: '{model.name}' has no `position` in `roles`."
        fed = replace(fed, notes=[note, *fed.notes])
    return with_front_end(fit_fed(model, fed, **settings), front_end), fed


def fit_fed(model: Model, fed: Fed, **settings: Any) -> Model:
    """The model trained on recordings that it has been fed. `settings` are those of `Model.fit`."""
    model = with_learnt_units(model, fed, settings.get("seed", 0), settings.get("workers"))
    pieces = cut(model, fed, settings.get("workers"))
    defaults = {
        "max_iter": MAX_ITER,
        "tolerance": TOLERANCE,
        "accelerate": False,
        "guesses": guess_words(model, pieces),
    }
    with pieces.fed.naming_files():
        return model.fit(pieces.fed.frames, pieces.fed.inputs, **{**defaults, **settings})


def score_fed(models: Sequence[Model], fed: Fed, **settings: Any) -> np.ndarray:
    """(recordings, models) log-likelihoods, under models that differ only in their numbers."""
    pieces = cut(models[0], fed, settings.get("workers"))
    with pieces.fed.naming_files():
        of_pieces = score_models(models, pieces.fed.frames, pieces.fed.inputs, **settings)
    scores = np.zeros((len(fed.frames), len(models)))
    np.add.at(scores, pieces.recordings, of_pieces)
    return scores


def fit_quickly(model: Model, fed: Fed, **settings: Any) -> Model:
    """Mostly under the constants of the role `cheap_start`. It tells speakers apart as well, but aligns worse."""
    if model.ready or not (constants := model.graph.roles.cheap_start):
        return fit_fed(model, fed, **settings)
    model = with_learnt_units(model, fed, settings.get("seed", 0), settings.get("workers"))
    start = fit_fed(load(model.graph.document.plain(), constants), fed, **settings)
    return fit_fed(with_numbers_of(start, model), fed, max_iter=STEPS_AFTER_START, **settings)


def with_numbers_of(trained: Model, model: Model) -> Model:
    """`model` with the learnt numbers of each of `trained`'s distributions that has the same name, states and size."""
    distributions = dict(model.distributions)
    for name, own in model.distributions.items():
        if own.declaration.fixed or (theirs := trained.distributions.get(name)) is None:
            continue
        if (own.declaration.states, own.declaration.shape) == (theirs.declaration.states, theirs.declaration.shape):
            with suppress(DbnavError):  # another kind or dimension
                if not (taken := own.restore(theirs.arrays)).grow():
                    distributions[name] = taken
    return replace(model, distributions=distributions)


def adapt_speakers(shared: Model, fed: Fed, **settings: Any) -> dict[str, Model]:
    """A model for each speaker. What a speaker never said stays as the shared model has it."""
    fed = cut(shared, fed, settings.get("workers")).fed
    positions: dict[str, list[int]] = {}
    for position, utterance in enumerate(fed.utterances):
        positions.setdefault(utterance.speaker, []).append(position)
    speakers = {}
    for speaker, own in ((speaker, fed.take(chosen)) for speaker, chosen in positions.items()):
        with own.naming_files():
            speakers[speaker] = shared.adapt(own.frames, own.inputs, **settings)
    return speakers
