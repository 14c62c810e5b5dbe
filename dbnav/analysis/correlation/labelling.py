"""When each recording has speech, and which phoneme, word or model state each moment belongs to."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbnav.analysis.correlation.corpus import Corpus
from dbnav.corpora.labels import PHONEME_TIER, WORD_TIER, Span, read_labels
from dbnav.errors import DbnavError, refuse
from dbnav.features import Feature
from dbnav.features.clock import LARGEST_MISMATCH_S, period_s
from dbnav.model import Model
from dbnav.recordings import feeding, prompting
from dbnav.recordings.training import fit_recordings

Spans = Sequence[Span]
SPEECH = "speech"


@dataclass(frozen=True)
class Labelling:
    """Each recording's labelled spans, and what they are, in words. A moment in no span is a pause."""

    source: str
    spans: Sequence[Spans]


def labels_at(spans: Spans, times: np.ndarray) -> np.ndarray:
    """(frames,) the label at each time, or "" where there is none."""
    labels = np.array([*(span.label for span in spans), ""])
    latest = np.searchsorted([span.start_s for span in spans], times, side="right") - 1
    ends_s = np.array([*(span.end_s for span in spans), -np.inf])
    return labels[np.where(times < ends_s[latest], latest, -1)]


def from_files(corpus: Corpus, tier: str | None, audio: Sequence[Feature]) -> Labelling | None:
    """The manifest's `alignment` files; None if it has none."""
    lacking = [f"{corpus.path}:{each.line}: no `alignment`" for each in corpus.utterances if not each.alignment]
    if lacking and tier:
        raise DbnavError(f"{lacking[0]}, so there is no tier '{tier}'.")
    if lacking:
        if len(lacking) < len(corpus.utterances):
            corpus.notes[f"{lacking[0]} ({len(lacking)} such rows), so no label file was used."] = None
        return None
    kinds, found = {}, []
    for utterance, feature in zip(corpus.utterances, audio, strict=True):
        path = utterance.alignment or ""
        name, spans = read_labels(path, tier, utterance.recording.path)
        if spans[-1].end_s > feature.times[-1] + LARGEST_MISMATCH_S or not labels_at(spans, feature.times).any():
            raise DbnavError(
                f"{path}: the labels run from {spans[0].start_s:.3f} to {spans[-1].end_s:.3f} s, which does not fit "
                f"the {feature.times[-1]:.2f} s of {utterance.recording.path.name}. Are the times in the format's unit?"
            )
        kinds[_kind(name)] = path
        found.append(spans)
    if len(kinds) > 1:
        mixture = " and ".join(f"{path} has {kind}" for kind, path in kinds.items())
        raise DbnavError(f"The label files must be of one kind, but {mixture}. Choose a tier that they all have.")
    (kind,) = kinds
    words = {word for utterance in corpus.utterances for word in utterance.words}
    if kind == "labels" and words:  # HTK does not say what its labels are
        are_words = np.mean([span.label.casefold() in words for spans in found for span in spans]) > 0.9
        kind = "word labels" if are_words else "phoneme labels"
    return Labelling(kind, found)


def from_model(corpus: Corpus, source: str | os.PathLike[str], seed: int) -> Labelling:
    """The states of a word model's first stream. An untrained model aligns each fold after training on the others."""
    model, utterances = prompting.load_for(source, corpus.utterances, {}), corpus.utterances
    if not (model.graph.roles.word and model.graph.roles.word_state):
        raise DbnavError(f"{source}: classes need a word model, whose `roles` name a `word` and a `word_state`.")
    if model.ready:
        corpus.notes[f"{source} was trained beforehand; the classes are cross-validated only if on other data."] = None
    spans: dict[int, Spans] = {}
    for fold in range(corpus.folds.max() + 1):
        corpus.report(f"Aligning fold {fold + 1}")
        trained, tested = model, np.flatnonzero(corpus.folds == fold).tolist()
        if not model.ready:
            others = [utterances[number] for number in np.flatnonzero(corpus.folds != fold)]
            trained, _ = fit_recordings(model, others, {}, seed=seed)
        fed = feeding.feed(trained, feeding.front_end_of(trained), [utterances[number] for number in tested])
        spans |= zip(tested, _states(trained, fed), strict=True)
    return Labelling(f"states of the word model '{model.name}'", [spans[number] for number in sorted(spans)])


def from_energy(energies: Sequence[Feature]) -> Labelling:
    """Speech is where the log energy is nearer to the recording's loud level than to its quiet one."""
    spans = []
    for feature in energies:
        energy = feature.values[:, 0]
        threshold = np.percentile(energy[energy > 0], [10, 90]).mean()
        spans.append(_runs(np.where(energy > threshold, SPEECH, ""), feature.times))
    return Labelling("an energy threshold", spans)


def digital_silence(corpus: Corpus, energies: Sequence[Feature]) -> list[Spans]:
    """Where the samples are all zero. A log spectrum falls to its floor there, and would swamp every sum of squares."""
    silent = [feature.values[:, 0] <= 0 for feature in energies]
    refuse([f"{r.path}: the audio is silent." for r, s in zip(corpus.recordings, silent, strict=True) if s.all()])
    if count := sum(map(np.count_nonzero, silent)):
        corpus.notes[f"{count} frames of digital silence were left out."] = None
    return [_runs(np.where(s, "zero", ""), feature.times) for s, feature in zip(silent, energies, strict=True)]


def _kind(tier: str) -> str:
    if tier == "labels":
        return tier
    if PHONEME_TIER.search(tier):
        return "phoneme labels"
    if WORD_TIER.search(tier):
        return "word labels"
    return f"the tier '{tier}'"


def _states(model: Model, fed: feeding.Fed) -> list[Spans]:
    with fed.naming_files():
        paths = model.viterbi(fed.frames, fed.inputs)
    roles, stream = model.graph.roles, next(iter(model.graph.streams)).partition(".")[0]
    word_node, state_node = (
        next((node for node in nodes if node.startswith(f"{stream}.")), nodes[0])
        for nodes in (roles.word, roles.word_state)
    )
    spans: list[Spans] = []
    for path, times in zip(paths, fed.times, strict=True):
        pairs = zip(path[word_node], path[state_node], strict=True)
        labels = ["" if word == prompting.SILENCE else f"{word} {position + 1}" for word, position in pairs]
        spans.append(_runs(np.array(labels), times))
    return spans


def _runs(labels: np.ndarray, times: np.ndarray) -> list[Span]:
    """Frames with one label as spans."""
    half_s = period_s(times) / 2
    edges_s = np.r_[times - half_s, times[-1] + half_s]
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    ends = np.r_[starts[1:], len(labels)]
    return [Span(str(labels[a]), edges_s[a], edges_s[b]) for a, b in zip(starts, ends, strict=True) if labels[a]]
