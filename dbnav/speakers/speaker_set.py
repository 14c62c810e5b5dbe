"""Enrolled speakers: naming the one in a recording, adding more, saving and loading."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from dbnav.corpora.manifest import Manifest, Utterance, read_manifest
from dbnav.corpora.recipes import prepare
from dbnav.engine.options import Settings
from dbnav.errors import DbnavError, check_number, refuse
from dbnav.features import Recording
from dbnav.recordings.feeding import spoken
from dbnav.recordings.prompting import check_transcripts
from dbnav.speakers import saving
from dbnav.speakers.calibration import Calibration
from dbnav.speakers.recogniser import Recogniser
from dbnav.support import storage

WITH_TEXT, WITHOUT_TEXT = "with_text", "without_text"
_KIND = "speaker set"

Corpus = str | os.PathLike[str] | Manifest | Sequence[Utterance]


@dataclass(frozen=True)
class Identification:
    speaker: str | None
    """The best speaker, or None for an unknown one: the best ratio is below `threshold`."""
    caution: str
    """In words, how far to trust the choice between an enrolled speaker and an unknown one."""
    ranking: list[tuple[str, float]]
    """Each speaker's log-likelihood ratio against the shared model, in nats a frame; the best comes first."""
    threshold: float
    equal_error_rate: float | None
    """In percent, at the threshold that enrolment found."""
    model: str
    weights: dict[str, float]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class SpeakerSet:
    """A recogniser and its calibration for recordings `WITH_TEXT`, `WITHOUT_TEXT`, or each. `enroll` makes one."""

    recognisers: Mapping[str, Recogniser]
    calibrations: Mapping[str, Calibration]

    @property
    def speakers(self) -> list[str]:
        return list(next(iter(self.recognisers.values())).speakers)

    def identify(
        self,
        recording: Recording | str | os.PathLike[str],
        text: str | None = None,
        *,
        threshold: float | None = None,
        weigh_streams: bool = True,
        **settings: Unpack[Settings],
    ) -> Identification:
        """Rank the speakers. Any stream but the first, which sets the clock, may be absent."""
        recording = recording if isinstance(recording, Recording) else Recording(Path(recording))
        utterance = spoken(recording, text)
        use = WITH_TEXT if utterance.words and WITH_TEXT in self.recognisers else WITHOUT_TEXT
        if use not in self.recognisers:
            raise DbnavError(f"{recording.path}: these speakers can be identified only with a transcript")
        recogniser, calibration = self.recognisers[use], self.calibrations[use]
        threshold = calibration.threshold if threshold is None else threshold
        check_number("threshold", threshold, -np.inf)
        check_transcripts(recogniser.shared, [utterance])
        recogniser, notes = _for_streams_of(recording, recogniser)
        notes += ["The speakers' model takes no transcript, so the text is not used."] * (
            bool(text) and use != WITH_TEXT
        )
        fed = recogniser.feed([utterance])
        if all(np.isnan(values).all() for values in fed.frames[0].values()):
            raise DbnavError(f"{recording.path}: there is nothing to go by: every stream is silent, frozen or missing")
        scores = (recogniser if weigh_streams else replace(recogniser, reliability=None)).score(fed, **settings)
        ranking = sorted(zip(recogniser.speakers, scores.ratios[0].tolist(), strict=True), key=lambda pair: -pair[1])
        return Identification(
            speaker=ranking[0][0] if ranking[0][1] >= threshold else None,
            caution=calibration.caution(),
            ranking=ranking,
            threshold=threshold,
            equal_error_rate=calibration.equal_error_rate,
            model=recogniser.shared.name,
            weights={name: float(own[0]) for name, own in scores.weights.items()},
            notes=[*notes, *fed.notes],
        )

    def add(self, corpus: Corpus, **settings: Unpack[Settings]) -> "SpeakerSet":
        """A set with the corpus's speakers too. The others' models and scores, and the thresholds, do not change."""
        utterances = read_corpus(corpus)
        refuse([f"speaker '{u.speaker}' is already enrolled" for u in utterances if u.speaker in self.speakers])
        for recogniser in self.recognisers.values():
            check_transcripts(recogniser.shared, utterances)
        added = {use: recogniser.add(utterances, **settings) for use, recogniser in self.recognisers.items()}
        return replace(self, recognisers=added)

    def save(self, path: str | os.PathLike[str]) -> None:
        stored = saving.nest({use: saving.store(each) for use, each in self.recognisers.items()})
        calibrations = {use: asdict(each) for use, each in self.calibrations.items()}
        storage.write(path, _KIND, storage.Stored({**stored.settings, "calibrations": calibrations}, stored.arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "SpeakerSet":
        stored = storage.read(Path(path), _KIND)
        try:
            figures: Mapping[str, Any] = stored.settings["calibrations"]
            recognisers = {use: saving.restore(saving.part(stored, use), str(path)) for use in figures}
            saving.require(recognisers.keys() <= {WITH_TEXT, WITHOUT_TEXT}, "the kinds of recogniser")
            saving.require(len({tuple(each.speakers) for each in recognisers.values()}) == 1, "the speakers' names")
            return cls(recognisers, {use: Calibration(**each) for use, each in figures.items()})
        except DbnavError as error:
            raise DbnavError(f"{path}: cannot use this speaker set: {str(error).removeprefix(f'{path}: ')}") from None
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise DbnavError(f"{path}: the saved speaker set is damaged: {error!r}") from None


def read_corpus(corpus: Corpus) -> Sequence[Utterance]:
    """The utterances of a manifest, or of a folder that has a folder for each speaker."""
    if not isinstance(corpus, str | os.PathLike):
        return corpus.utterances if isinstance(corpus, Manifest) else corpus
    if not os.path.isdir(corpus):
        return read_manifest(corpus).utterances
    with tempfile.TemporaryDirectory() as scratch:
        prepare("folders", corpus, manifest := Path(scratch, "manifest.csv"))
        return read_manifest(manifest).utterances


def _for_streams_of(recording: Recording, recogniser: Recogniser) -> tuple[Recogniser, list[str]]:
    """The recogniser without the streams that the recording lacks, and a note on each of those."""
    steps = recogniser.front_end.steps
    lacking = {node: reason for node, step in steps.items() if (reason := step.lacks(recording))}
    if (first := next(iter(steps))) in lacking:
        raise DbnavError(lacking[first])
    if lacking:
        kept = {node: step for node, step in steps.items() if node not in lacking}
        recogniser = replace(recogniser, front_end=replace(recogniser.front_end, steps=kept))
    return recogniser, [f"{reason} '{node}' is left out." for node, reason in lacking.items()]
