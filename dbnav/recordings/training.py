"""Training a model on recordings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError
from dbnav.loading import load
from dbnav.model import Model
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
    defaults = {"max_iter": MAX_ITER, "tolerance": TOLERANCE, "guesses": guess_words(model, fed)}
    with fed.naming_files():
        return model.fit(fed.frames, fed.inputs, **{**defaults, **settings})


def fit_quickly(model: Model, fed: Fed, **settings: Any) -> Model:
    """Mostly under the constants of the role `cheap_start`. It tells speakers apart as well, but aligns worse."""
    if model.ready or not (constants := model.graph.roles.cheap_start):
        return fit_fed(model, fed, **settings)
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
    positions: dict[str, list[int]] = {}
    for position, utterance in enumerate(fed.utterances):
        positions.setdefault(utterance.speaker, []).append(position)
    speakers = {}
    for speaker, own in ((speaker, fed.take(chosen)) for speaker, chosen in positions.items()):
        with own.naming_files():
            speakers[speaker] = shared.adapt(own.frames, own.inputs, **settings)
    return speakers
