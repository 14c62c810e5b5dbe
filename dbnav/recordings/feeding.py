"""From utterances to a model's frames and inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dbnav.corpora.manifest import Utterance, split_words
from dbnav.engine.evidence import SequenceError
from dbnav.errors import DbnavError, refuse, suggestion
from dbnav.features import Frames, FrontEnd, Recording
from dbnav.features.pipeline import Step
from dbnav.features.plugin import FittedPlugin
from dbnav.media.probe import probe
from dbnav.model import Model
from dbnav.model.loading import FRONT_END
from dbnav.recordings.prompting import check_transcripts, prompter
from dbnav.support import storage
from dbnav.support.parallel import in_order

Known = dict[Recording, Frames | str]
"""What one fitted front-end made of each recording: its frames, or an error's message."""


@dataclass(frozen=True)
class Fed:
    """Utterances as a model takes them."""

    utterances: Sequence[Utterance]
    frames: list[dict[str, np.ndarray]]
    inputs: list[dict[str, Any]]
    times: list[np.ndarray]
    notes: list[str]

    def take(self, positions: Sequence[int]) -> "Fed":
        """Only the utterances at these positions, in that order."""
        columns: tuple[Sequence[Any], ...] = self.utterances, self.frames, self.inputs, self.times
        utterances, frames, inputs, times = ([column[position] for position in positions] for column in columns)
        return Fed(utterances, frames, inputs, times, self.notes)

    @contextmanager
    def naming_files(self) -> Iterator[None]:
        """Errors about a sequence name its file instead."""
        try:
            yield
        except SequenceError as error:
            raise DbnavError(f"{self.utterances[error.sequence].recording.path}: {error.cause}") from None


def spoken(recording: Recording, text: str | None) -> Utterance:
    """A recording that is in no manifest."""
    return Utterance("", split_words(text or ""), None, recording, None, 0)


def position_nodes(model: Model) -> dict[str, str]:
    """Each stream's name, and the node that holds its place in the sentence. Empty if the model has no sentence."""
    nodes = model.graph.roles.position
    streams = [node.rpartition(".")[0] or "word" for node in nodes]
    return dict(zip(streams if len(set(streams)) == len(nodes) else nodes, nodes, strict=True))


def choose_front_end(model: Model, utterances: Sequence[Utterance], features: Mapping[str, str]) -> FrontEnd:
    """The model's pipelines that suit the recordings. `features` replaces those of a node, or of a plate's instance."""
    streams = {
        node: features.get(node) or features.get(node.partition(".")[0]) or own
        for node, own in model.graph.streams.items()
    }
    chosen = {node: [own] if isinstance(own, str) else own for node, own in streams.items()}
    if not chosen:
        raise DbnavError(
            f"model '{model.name}' has no `streams`, so it does not say which features to take from a recording"
        )
    recordings = [utterance.recording for utterance in utterances]
    try:
        return FrontEnd.choose(chosen, recordings)
    except DbnavError as error:  # it stops at the first file that cannot be opened
        probed = (_attempt(probe, file) for each in recordings for file in (each.path, each.video_path))
        refuse([str(error), *(each for each in probed if isinstance(each, str))])
        raise


def check_features(models: Sequence[Model], features: Mapping[str, str]) -> None:
    """Refuse `features` for a stream that none of the models has."""
    known = {name for model in models for node in model.graph.streams for name in (node, node.partition(".")[0])}
    if unknown := sorted(features.keys() - known):
        raise DbnavError(f"no stream '{unknown[0]}' to give features to. {suggestion(unknown[0], sorted(known))}")


def with_front_end(model: Model, front_end: FrontEnd) -> Model:
    """The model, carrying the fitted pipelines, so that they are saved with it."""
    settings, arrays = front_end.state()
    return replace(model, front_end=storage.Stored(settings, {FRONT_END: arrays}))


def front_end_of(model: Model) -> FrontEnd:
    """The fitted pipelines that fed the model's training."""
    if model.front_end is None:
        raise DbnavError(
            f"model '{model.name}' was not trained on recordings; train it with `dbnav fit MODEL MANIFEST`"
        )
    return FrontEnd.restore(model.front_end.settings, model.front_end.arrays[FRONT_END])


def feed(
    model: Model,
    front_end: FrontEnd,
    utterances: Sequence[Utterance],
    workers: int | None = None,
    known: Known | None = None,
) -> Fed:
    """Extract the features that are not `known`, and add them to it. One error lists every unusable recording."""
    known = {} if known is None else known
    new = [each.recording for each in utterances if each.recording not in known]
    for recording, frames in zip(new, in_order(partial(_attempt, front_end.frames), new, workers), strict=True):
        known.setdefault(recording, frames)
    found: list[Any] = [known[each.recording] for each in utterances]
    prompt = prompter(model)
    inputs: list[Any] = [
        frames if isinstance(frames, str) else _attempt(prompt, utterance, len(frames.times))
        for utterance, frames in zip(utterances, found, strict=True)
    ]
    refuse([each for each in inputs if isinstance(each, str)])
    notes = [
        f"{u.recording.path}: {note}" for u, frames in zip(utterances, found, strict=True) for note in frames.notes
    ]
    return Fed(utterances, [frames.values for frames in found], inputs, [frames.times for frames in found], notes)


def feed_ready(model: Model, utterances: Sequence[Utterance], workers: int | None = None) -> Fed:
    """For a model that has its numbers. One that was trained on recordings gets the very features of its training."""
    check_transcripts(model, utterances)
    front_end = front_end_of(model) if model.front_end else choose_front_end(model, utterances, {})
    return feed(model, front_end, utterances, workers)


def read_ahead(front_ends: Sequence[FrontEnd], utterances: Sequence[Utterance], workers: int | None = None) -> None:
    """Run and cache every step that needs no fitting. One error lists every recording that cannot be read.

    `FrontEnd.fit` takes one recording at a time and stops at the first bad one, so this comes before it.
    """
    work = partial(_attempt, partial(_extract_unfitted, front_ends))
    refuse([each for each in in_order(work, [each.recording for each in utterances], workers) if each])


def _attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    """The result, or the error's message."""
    try:
        return work(*arguments)
    except DbnavError as error:
        return str(error)


def _extract_unfitted(front_ends: Sequence[FrontEnd], recording: Recording) -> None:
    def unfitted(step: Step) -> list[Step]:
        if step.plugin.keep == "never" or any(isinstance(each.plugin, FittedPlugin) for each in step.walk()):
            return [each for source in step.inputs_for(recording) for each in unfitted(source)]
        return [step]

    for front_end in front_ends:
        steps = [each for step in front_end.steps.values() for each in unfitted(step)]
        front_end.extraction(recording).features(steps)
