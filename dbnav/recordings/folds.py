"""Cross-validation folds in which nothing is both trained on and tested."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import networkx as nx
import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.features.cache import content_digest
from dbnav.media.audio import read_audio
from dbnav.media.probe import folder_files, probe
from dbnav.media.recording import Recording
from dbnav.support.parallel import in_order

USUAL_FOLDS = 10


def deal(utterances: Sequence[Utterance], groups: Sequence[Sequence[int]], folds: int) -> np.ndarray:
    """Each utterance's fold, given the `inseparable` groups.

    Each group goes, in turn, to a fold that has least of its speakers. Of those it takes the one that has least of them
    saying its words, so that repetitions end up in different folds, and of those the smallest.
    """
    speakers_in: list[Counter[str]] = [Counter() for _ in range(folds)]
    texts_in: list[Counter[Hashable]] = [Counter() for _ in range(folds)]
    assigned = np.empty(len(utterances), dtype=int)
    for group in groups:
        speakers = [utterances[number].speaker for number in group]
        texts = [(utterances[number].speaker, utterances[number].words) for number in group]
        same_speaker = [sum(held[speaker] for speaker in speakers) for held in speakers_in]
        same_text = [sum(held[text] for text in texts) for held in texts_in]
        costs = [
            (same_speaker[fold] > min(same_speaker), same_text[fold], speakers_in[fold].total())
            for fold in range(folds)
        ]
        fold = costs.index(min(costs))
        assigned[list(group)] = fold
        speakers_in[fold].update(speakers)
        texts_in[fold].update(texts)
    return assigned


def inseparable(utterances: Sequence[Utterance], workers: int | None = None) -> list[list[int]]:
    """The numbers of the utterances, in groups that share a session or a recording."""
    links = nx.Graph()
    contents = in_order(_contents, [each.recording for each in utterances], workers)
    for number, (utterance, own) in enumerate(zip(utterances, contents, strict=True)):
        nx.add_star(links, [number, *own])
        if utterance.session:
            links.add_edge(number, ("session", utterance.session))
    return sorted(sorted(n for n in part if isinstance(n, int)) for part in nx.connected_components(links))


def _nameless_digest(path: Path) -> str:
    """A copy of a folder of images is a duplicate, whatever its files are called."""
    return "".join(map(content_digest, folder_files(path) if path.is_dir() else [path]))


def _contents(recording: Recording) -> list[str]:
    """Digests of the files and of the sound, which is the same under another header or in another lossless format."""
    digests = [_nameless_digest(path) for path in (recording.path, recording.video) if path]
    if probe(recording.path).rate_hz and np.ptp(samples := read_audio(recording.path).samples):
        digests.append(hashlib.sha256(samples.tobytes()).hexdigest())
    return digests
