"""Word models that need no transcript to run, but do need transcripts to learn which word is which.

Such a model names, in its constant `trained_as`, a model that takes transcripts and has distributions of the same
names. Its node `spoken` is the current word, and `word_start` is 1 in a word's first frame.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dbnav.corpora.manifest import Utterance
from dbnav.engine.results import Path
from dbnav.errors import DbnavError
from dbnav.loading import load
from dbnav.model import Model
from dbnav.recordings import feeding, training
from dbnav.recordings.feeding import SILENCE, Fed

TEACHER, SPOKEN, WORD_START = "trained_as", "spoken", "word_start"


def is_word_loop(model: Model) -> bool:
    return TEACHER in model.constants and {SPOKEN, WORD_START} <= model.graph.nodes.keys()


def recognised(path: Path) -> list[str]:
    return [str(word) for word in path[SPOKEN][path[WORD_START] == 1] if word != SILENCE]


def fit_word_loop(
    source: str,
    constants: Mapping[str, Any],
    utterances: Sequence[Utterance],
    features: Mapping[str, str],
    silence: bool,
    **settings: Any,
) -> tuple[Model, Fed]:
    """Train the transcribed model and take over its numbers. Then learn the rest, with its best paths as labels."""
    loop = load(source, constants)
    name = loop.constants[TEACHER]
    shared = loop.constants.keys() & load(name).constants.keys() - ({feeding.WORDS} - constants.keys())
    teacher = feeding.load_for(name, utterances, {key: loop.constants[key] for key in shared}, silence)
    if teacher.graph.streams.keys() != loop.graph.streams.keys():
        raise DbnavError(
            f"model '{loop.name}' is `{TEACHER}` '{name}', which has other streams. Name one with the same."
        )
    teacher = replace(teacher, graph=replace(teacher.graph, streams=loop.graph.streams))
    teacher, fed = training.fit_recordings(teacher, utterances, features, **settings)

    loop = load(source, {**constants, feeding.WORDS: teacher.constants[feeding.WORDS]})
    loop = training.with_numbers_of(teacher, loop)
    word = next(node for node, each in teacher.graph.nodes.items() if each.states == loop.graph.states(SPOKEN))
    with fed.naming_files():
        paths = teacher.viterbi(fed.frames, fed.inputs, workers=settings.get("workers"))
    fed = replace(fed, inputs=[{} for _ in paths])
    labelled = replace(fed, frames=[{**each, SPOKEN: path[word]} for each, path in zip(fed.frames, paths, strict=True)])
    loop = training.fit_fed(loop, labelled, **{**settings, "restarts": 1})
    return replace(loop, front_end=teacher.front_end), fed
