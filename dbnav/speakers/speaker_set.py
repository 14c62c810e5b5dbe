"""Enrolled speakers: naming the one in a recording, adding more, saving and loading."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from dbnav.corpora.manifest import Manifest, Utterance
from dbnav.engine.options import Settings
from dbnav.errors import DbnavError, check_number, refuse
from dbnav.features import Recording
from dbnav.recordings.corpus import open_corpus
from dbnav.recordings.feeding import spoken
from dbnav.recordings.prompting import check_transcripts
from dbnav.speakers import saving
from dbnav.speakers.cues import Cues
from dbnav.speakers.examination import examine
from dbnav.speakers.panel import Panel, notes_of
from dbnav.speakers.recogniser import Recogniser
from dbnav.speakers.rules import RatioRule, Rule
from dbnav.support import storage

_KIND = "speaker set"

Corpus = str | os.PathLike[str] | Manifest | Sequence[Utterance]


@dataclass(frozen=True)
class Identification:
    speaker: str | None
    """The best speaker, or None for an unknown one: the best score is below `threshold`."""
    judges_strangers: bool
    """False if the enrolment was too small to know a stranger. `speaker` is then merely the closest."""
    caution: str
    """In words, how far to trust the choice between an enrolled speaker and an unknown one."""
    ranking: list[tuple[str, float]]
    """Each speaker's score. The best comes first."""
    threshold: float
    """-inf unless it `judges_strangers`."""
    equal_error_rate: float | None
    """In percent, between enrolled speakers and strangers in enrolment's cross-validation."""
    model: str
    """The name of the model that had a say, or "mixture" if only the cues had."""
    shares: dict[str, float]
    """The part that each cue, and the model, had in the scores."""
    weights: dict[str, float]
    """The weights of the model's streams."""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class SpeakerSet:
    """`enroll` makes one. `recognisers` has a model for recordings `WITH_TEXT` or `WITHOUT_TEXT`, or none."""

    cues: Cues
    recognisers: Mapping[str, Recogniser]
    rules: Sequence[Rule | RatioRule]
    background: Collection[str] = frozenset()
    """The speakers who are scored but never named."""
    notes: Sequence[str] = ()
    """What there was to say about the recordings that were enrolled last. They are not saved."""

    @property
    def speakers(self) -> list[str]:
        return [name for name in self.cues.speakers if name not in self.background]

    def identify(
        self,
        recording: Recording | str | os.PathLike[str],
        text: str | None = None,
        *,
        threshold: float | None = None,
        weigh_streams: bool = True,
        **settings: Unpack[Settings],
    ) -> Identification:
        """Rank the speakers by whatever the recording has. One with neither speech nor a face is refused."""
        if threshold is not None:
            check_number("threshold", threshold, -np.inf)
        recording = recording if isinstance(recording, Recording) else Recording(Path(recording))
        recognisers = self.recognisers
        if not weigh_streams:
            recognisers = {use: replace(each, reliability=None) for use, each in recognisers.items()}
        found = examine(spoken(recording, text), self.cues, recognisers, settings)
        able = [rule for rule in self.rules if found.evidence.keys() <= set(rule.sources)]
        rule = min(able, key=lambda each: len(each.sources))
        verdict = rule.decide(found.evidence, len(self.speakers))
        scores = zip(self.cues.speakers, verdict.scores.tolist(), strict=True)
        ranking = sorted((pair for pair in scores if pair[0] not in self.background), key=lambda pair: -pair[1])
        usual = verdict.thresholds[self.cues.speakers.index(ranking[0][0])].item()
        threshold = usual if threshold is None else threshold
        names = {use: each.shared.name for use, each in recognisers.items() if use in found.evidence}
        return Identification(
            speaker=ranking[0][0] if ranking[0][1] >= threshold else None,
            judges_strangers=threshold > -np.inf,
            caution=rule.caution() if threshold == usual else "The threshold is not enrolment's, but yours.",
            ranking=ranking,
            threshold=threshold,
            equal_error_rate=rule.equal_error_rate,
            model=next(iter(names.values()), "mixture"),
            shares={names.get(name, name): share for name, share in verdict.shares.items()},
            weights=found.weights,
            notes=found.notes,
        )

    def add(self, corpus: Corpus, **settings: Unpack[Settings]) -> "SpeakerSet":
        """A set with the corpus's speakers too. The others' scores do not change. The threshold rises."""
        utterances = read_corpus(corpus)
        refuse([f"speaker '{u.speaker}' is already enrolled" for u in utterances if u.speaker in self.cues.speakers])
        for recogniser in self.recognisers.values():
            check_transcripts(recogniser.shared, utterances)
        copies = self.cues.training.copies(self.cues.front_end, utterances)
        readings = self.cues.read_with_copies(utterances, copies, settings.get("workers"))
        cues, added, _ = Panel(self.cues, dict(self.recognisers), {}).with_speakers(readings, settings)
        return replace(self, cues=cues, recognisers=added, notes=notes_of(readings, added))

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.write(path, _KIND, saving.store(saving.Parts(self.cues, self.recognisers, self.rules, self.background)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "SpeakerSet":
        stored = storage.read(Path(path), _KIND)
        try:
            return cls(*saving.restore(stored, str(path)))
        except DbnavError as error:
            raise DbnavError(f"{path}: cannot use this speaker set: {str(error).removeprefix(f'{path}: ')}") from None
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise DbnavError(f"{path}: the saved speaker set is damaged: {error!r}") from None


def read_corpus(corpus: Corpus) -> Sequence[Utterance]:
    """The utterances of a manifest, or of a folder that has a folder for each speaker."""
    return open_corpus(corpus).utterances if isinstance(corpus, str | os.PathLike | Manifest) else corpus
