"""Word models that need no transcript to run, but do need transcripts to learn which word is which.

The `roles` of such a model name its `word`, its `word_start`, and a `teacher`: a model that takes transcripts and has
distributions of the same names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dbnav.corpora.manifest import Utterance
from dbnav.engine.results import Path
from dbnav.errors import DbnavError
from dbnav.model import Model, load
from dbnav.recordings import prompting, training
from dbnav.recordings.feeding import Fed
from dbnav.recordings.prompting import SILENCE


def recognised(model: Model, path: Path) -> list[str]:
    """The words along a path of a model that has the role `word_start`."""
    roles = model.graph.roles
    assert roles.word_start
    return [str(word) for word in path[roles.word[0]][path[roles.word_start] == 1] if word != SILENCE]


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
    roles = loop.graph.roles
    assert roles.teacher
    declared, spoken = load(roles.teacher), roles.word[0]
    own_words, taught_words = roles.vocabulary, declared.graph.roles.vocabulary
    if own_words is None or taught_words is None or not declared.graph.roles.transcript:
        raise DbnavError(
            f"model '{loop.name}' and its teacher '{roles.teacher}' each need a `vocabulary` in their `roles`, "
            "and the teacher a `transcript`"
        )
    shared = {key: value for key, value in loop.constants.items() if key in declared.constants and key != own_words}
    if own_words in constants:
        shared[taught_words] = constants[own_words]
    teacher = prompting.load_for(roles.teacher, utterances, shared, silence)
    if teacher.graph.streams.keys() != loop.graph.streams.keys():
        raise DbnavError(
            f"model '{loop.name}' has the teacher '{roles.teacher}', which has other streams. Name one with the same."
        )
    teacher = replace(teacher, graph=replace(teacher.graph, streams=loop.graph.streams))
    teacher, fed = training.fit_recordings(teacher, utterances, features, **settings)

    loop = load(source, {**constants, own_words: teacher.constants[taught_words]})
    loop = training.with_numbers_of(teacher, loop)
    word = next(node for node, each in teacher.graph.nodes.items() if each.states == loop.graph.states(spoken))
    with fed.naming_files():
        paths = teacher.viterbi(fed.frames, fed.inputs, workers=settings.get("workers"))
    fed = replace(fed, inputs=[{} for _ in paths])
    labelled = replace(fed, frames=[{**each, spoken: path[word]} for each, path in zip(fed.frames, paths, strict=True)])
    loop = training.fit_fed(loop, labelled, **{**settings, "restarts": 1})
    return replace(loop, front_end=teacher.front_end), fed
