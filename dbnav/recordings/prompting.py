"""What a model is prompted with: a transcript's words, their phones from a lexicon, or units that it learns.

A model is text-prompted if its `roles` name a `transcript`, which is then its one input.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from dbnav.corpora.lexicon import read_lexicon
from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError, check_number, refuse, suggestion
from dbnav.model import Model, load

SILENCE = "<sil>"
USUAL_UNITS, MOST_UNITS = 16, 500
MOST_SUGGESTED_FROM = 5000
"""To search a whole language's lexicon for the nearest word would take a second for each unknown one."""

Source = str | os.PathLike[str] | Mapping[str, Any]


def load_for(
    source: Source,
    utterances: Sequence[Utterance],
    constants: Mapping[str, Any],
    silence: bool = True,
    *,
    lexicon: str | os.PathLike[str] | None = None,
    units: int | None = None,
) -> Model:
    """Load a model for a corpus. An untrained one gets the corpus's words as its vocabulary.

    With `silence`, it also gets a word for the quiet before and after speech. With the file `lexicon`, it gets phones
    in place of words. With a number of `units`, it will learn so many, and uses no transcripts.
    """
    model = load(source, constants)
    roles = model.graph.roles
    if lexicon is not None and units is not None:
        raise DbnavError("give a lexicon, which spells the transcripts, or units, which replace them, but not both")
    if roles.transcript and roles.vocabulary and roles.vocabulary not in constants and not model.ready:
        if units is not None:
            check_number("units", units, 2, MOST_UNITS, whole=True)
            names = [f"unit{number + 1}" for number in range(units)]
            model = with_roles(load(source, {**constants, roles.vocabulary: names}), lexicon=None, units={})
        elif spellings := read_lexicon(lexicon) if lexicon is not None else roles.lexicon:
            phones = _listed({phone for spelling in spellings.values() for phone in spelling.split()}, silence)
            shorter = {name: value for name, value in roles.phone_constants.items() if name in model.constants}
            model = with_roles(load(source, {**shorter, **constants, roles.vocabulary: phones}), lexicon=spellings)
        else:
            words = _listed({word for utterance in utterances for word in utterance.words}, silence)
            model = load(source, {**constants, roles.vocabulary: words})
    elif roles.transcript and (lexicon is not None or units is not None):
        raise DbnavError(
            f"model '{model.name}' has a fixed vocabulary, so it needs transcripts in those words, and takes neither "
            "a lexicon nor learnt units. Those need an untrained model whose `vocabulary` is not set."
        )
    check_transcripts(model, utterances)
    return model


def units_for(utterances: Sequence[Utterance], asked: int | None, lexicon: object) -> int | None:
    """How many units a speaker model should learn: those asked for, or the usual number if there is no text at all."""
    if asked is None and lexicon is None and not any(each.words for each in utterances):
        return USUAL_UNITS
    return asked


def with_roles(model: Model, **roles: Any) -> Model:
    """An untrained model with these further roles, which are saved with it."""
    document = model.graph.document.plain()
    return load({**document, "roles": {**document["roles"], **roles}})


def vocabulary(model: Model) -> list[str]:
    """The states of the model's transcript: words, phones or units. Empty if it takes no transcript."""
    transcript = model.graph.roles.transcript
    return [str(label) for label in model.graph.inputs[transcript].states.labels] if transcript else []


def unknown_words(model: Model, utterance: Utterance) -> list[str]:
    """The words of the utterance that a text-prompted model cannot be prompted with."""
    known = model.graph.roles.lexicon or vocabulary(model)
    return sorted({word for word in utterance.words if word not in known})


def check_transcripts(model: Model, utterances: Sequence[Utterance]) -> None:
    """One error lists every utterance that the model cannot be prompted with."""
    roles = model.graph.roles
    if others := [name for name in model.graph.inputs if name != roles.transcript]:
        raise DbnavError(
            f"model '{model.name}' has the input '{others[0]}', but a recording can supply only a transcript. "
            f"If that is what it takes, say so in the model file: `roles: {{transcript: {others[0]}}}`."
        )
    if roles.transcript is None or roles.units is not None:
        return
    known, problems = roles.lexicon or dict.fromkeys(vocabulary(model)), []
    holder = "the lexicon" if roles.lexicon else f"model '{model.name}'"
    for utterance in utterances:
        path = utterance.recording.path
        if not utterance.words:
            problems.append(f"{path}: no transcript, and model '{model.name}' needs one")
        for word in sorted({word for word in utterance.words if word not in known}):
            hint = suggestion(word, known) if len(known) <= MOST_SUGGESTED_FROM else ""
            problems.append(f"{path}: {holder} has no word '{word}'. {hint}".strip())
    refuse(problems)


def prompter(model: Model) -> Callable[[Utterance, int], dict[str, Any]]:
    """A function from an utterance and its number of frames to the model's inputs.

    The sentence stands between silences if the model has them and the recording has frames to spare for them. A model
    of units gets its inputs later, from `units.cut`.
    """
    roles, states = model.graph.roles, vocabulary(model)

    @cache
    def shortest(words: tuple[str, ...]) -> float:
        return model.shortest({roles.transcript or "": words})

    def prompt(utterance: Utterance, length: int) -> dict[str, Any]:
        if roles.transcript is None:
            return {}
        words = utterance.words
        if roles.units is not None:
            words = (states[0],)
        elif roles.lexicon:
            words = tuple(phone for word in words for phone in roles.lexicon[word].split())
        if SILENCE in states and length >= shortest(padded := (SILENCE, *words, SILENCE)):
            return {roles.transcript: padded}
        if length < shortest(words):
            what = f"'{' '.join(utterance.words)}'" if roles.units is None else "one unit"
            cause = f"it has {length} frames, but model '{model.name}' needs {shortest(words)} for {what}"
            raise DbnavError(f"{utterance.recording.path}: {cause}")
        return {roles.transcript: words} if roles.units is None else {}

    return prompt


def _listed(words: set[str], silence: bool) -> list[str]:
    """A vocabulary: the words in order, after the word for silence if that is wanted or there is no other."""
    listed = sorted(words - {SILENCE})
    return [SILENCE, *listed] if silence or not listed else listed
