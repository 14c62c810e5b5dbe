"""Cross-validation folds in which every speaker is always enrolled, and nothing is both trained on and tested."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import networkx as nx
import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError
from dbnav.features.cache import content_digest
from dbnav.media.audio import read_audio
from dbnav.media.probe import folder_files, probe
from dbnav.media.recording import Recording
from dbnav.speakers.workers import in_order

MAX_DEFAULT_FOLDS = 10


def assign_folds(utterances: Sequence[Utterance], folds: int | None = None, workers: int | None = None) -> np.ndarray:
    """Each utterance's fold. By default there are ten, or as many as the repetitions or sessions allow.

    Utterances of one session, and copies of one recording, stay together. Each such group goes, in the manifest's
    order, to the fold that has least of its speakers saying its words, so that repetitions end up in different folds.
    """
    groups = inseparable(utterances, workers)
    per_speaker = Counter(speaker for group in groups for speaker in {utterances[n].speaker for n in group})
    per_text = Counter(key for group in groups for key in {_text(utterances[n]) for n in group})
    what = "session" if utterances[0].session else "distinct recording"
    if lonely := [speaker for speaker, count in per_speaker.items() if count < 2]:
        raise DbnavError(
            f"cross-validation needs two or more {what}s of each speaker; these have one: {', '.join(lonely)}"
        )
    most, repetitions = max(per_speaker.values()), max(per_text.values())
    folds = min(MAX_DEFAULT_FOLDS, repetitions if repetitions > 1 else most) if folds is None else folds
    if not 2 <= folds <= most:
        raise DbnavError(f"there can be 2 to {most} folds, not {folds}: no speaker has more than {most} {what}s")
    held: list[Counter[Hashable]] = [Counter() for _ in range(folds)]
    assigned = np.empty(len(utterances), dtype=int)
    for group in groups:
        texts, speakers = [_text(utterances[n]) for n in group], [utterances[n].speaker for n in group]
        costs = [
            (sum(has[s] for s in speakers) > min(sum(h[s] for s in speakers) for h in held), sum(has[t] for t in texts))
            for has in held
        ]
        assigned[group] = fold = costs.index(min(costs))
        held[fold].update([*texts, *speakers])
    for speaker in per_speaker:
        if sum(has[speaker] > 0 for has in held) < 2:
            raise DbnavError(f"with {folds} folds, all of speaker '{speaker}' falls into one; use more folds")
    return np.unique(assigned, return_inverse=True)[1]


def _text(utterance: Utterance) -> Hashable:
    return utterance.speaker, utterance.words


def inseparable(utterances: Sequence[Utterance], workers: int | None = None) -> list[list[int]]:
    """The numbers of the utterances, in groups that share a session or a recording."""
    links = nx.Graph()
    contents = in_order(_contents, [each.recording for each in utterances], workers)
    for number, (utterance, own) in enumerate(zip(utterances, contents, strict=True)):
        nx.add_star(links, [number, *own, *[("session", utterance.session)] * bool(utterance.session)])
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
