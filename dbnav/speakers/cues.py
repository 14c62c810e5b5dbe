"""Speakers by their cues: reading each cue from a recording, learning it, and scoring it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError, refuse
from dbnav.features import FrontEnd, Recording
from dbnav.speakers.adapted_mixture import AdaptedMixture, Example
from dbnav.speakers.cue_table import Cue
from dbnav.speakers.fusion import Evidence
from dbnav.speakers.recogniser import Training
from dbnav.speakers.whitened_cosine import WhitenedCosine
from dbnav.support.parallel import in_order

FEWEST_FRAMES = 5
"""A mixture says nothing about fewer."""
FRAMES_PER_SPEAKER, FRAMES_PER_RECORDING = 60_000, 300
"""Enrolment thins a speaker's frames, copies included, evenly to the first, but no recording's below the second."""

Scorer = AdaptedMixture | WhitenedCosine


class Reading(NamedTuple):
    """An utterance's frames of each cue that it has, without the missing ones."""

    utterance: Utterance
    original: Utterance
    """What it is a noisy copy of, or itself."""
    frames: dict[str, np.ndarray]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Cues:
    """`front_end` is fitted, and has a pipeline for each of `cues`. `trained` gives it scorers and speakers."""

    front_end: FrontEnd
    cues: Mapping[str, Cue]
    training: Training
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
    speakers: Sequence[str] = ()

    def hears(self, name: str) -> bool:
        return "audio" in self.front_end.steps[name].streams

    def read(self, utterance: Utterance, names: Collection[str], most_frames: int | None = None) -> Reading:
        """Of these cues alone."""
        features = self.front_end.only(names).spoken_features(utterance.recording)
        frames = {}
        for name, feature in features.items():
            values = feature.values.reshape(len(feature.values), -1)
            values = values[~np.isnan(values).all(axis=1)]
            if self.cues[name].components:
                values = _moving(values)
            if len(values) >= (FEWEST_FRAMES if self.cues[name].components else 1):
                stride = -(-len(values) // (most_frames or len(values)))
                frames[name] = np.ascontiguousarray(values[::stride], np.float32)
        notes = dict.fromkeys(f"{utterance.recording.path}: {n}" for each in features.values() for n in each.notes)
        return Reading(utterance, utterance, frames, list(notes))

    def read_with_copies(
        self, utterances: Sequence[Utterance], copies: Sequence[Utterance], workers: int | None
    ) -> list[Reading]:
        """The readings of the utterances' `Training.copies`, in order. One error lists every unusable recording."""
        counts, count = Counter(each.speaker for each in copies), len(utterances)
        families = [
            _Family(each, copies[number::count], counts[each.speaker]) for number, each in enumerate(utterances)
        ]
        found = in_order(partial(_read_family, self), families, workers)
        refuse([each for each in found if isinstance(each, str)])
        readings = [each for band in zip(*found, strict=True) for each in band]
        heard = {each.utterance.speaker for each in readings[:count] if each.frames or not self.cues}
        refuse(
            [f"speaker '{name}' has no recording with speech or a face in it" for name in counts if name not in heard]
        )
        return readings

    def trained(self, readings: Sequence[Reading]) -> "Cues":
        """A cue that none of the readings has is left out."""
        scorers: dict[str, Scorer] = {}
        for name, cue in self.cues.items():
            examples = self._examples(name, readings, speakers_of(readings))
            if examples and cue.components:
                scorers[name] = AdaptedMixture.fit(examples, cue.components, self.training.seed)
            elif examples:
                scorers[name] = WhitenedCosine.fit(examples)
        cues = {name: self.cues[name] for name in scorers}
        return Cues(self.front_end.only(scorers), cues, self.training, scorers).with_speakers(readings)

    def with_speakers(self, readings: Sequence[Reading]) -> "Cues":
        """With the speakers of these readings too. The others stay as they are."""
        new = speakers_of(readings)
        scorers = {
            name: scorer.with_speakers(self._examples(name, readings, new), len(new))
            for name, scorer in self.scorers.items()
        }
        return replace(self, scorers=scorers, speakers=[*self.speakers, *new])

    def evidence(self, reading: Reading) -> dict[str, Evidence]:
        """What each cue that the reading has says of each speaker."""
        found = {}
        for name, scorer in self.scorers.items():
            if (frames := reading.frames.get(name)) is not None:
                _require_width(name, [reading], len(scorer.centre))
                scores, noisiness = scorer.score(frames)
                found[name] = Evidence(scores, noisiness if self.hears(name) else np.nan, len(frames))
        return found

    def _examples(self, name: str, readings: Sequence[Reading], speakers: Sequence[str]) -> list[Example]:
        having = [each for each in readings if name in each.frames]
        if not self.hears(name):  # noisy copies share their original's pictures
            having = list({each.original: each for each in having}.values())
        if having:
            width = len(self.scorers[name].centre) if name in self.scorers else having[0].frames[name].shape[1]
            _require_width(name, having, width)
        numbers = {speaker: number for number, speaker in enumerate(speakers)}
        return [
            Example(r.frames[name], numbers[r.utterance.speaker], _noisiness(r.utterance.recording)) for r in having
        ]


def speakers_of(readings: Sequence[Reading]) -> list[str]:
    """In the order in which they first appear."""
    return list(dict.fromkeys(each.utterance.speaker for each in readings))


class _Family(NamedTuple):
    original: Utterance
    copies: Sequence[Utterance]
    copies_of_speaker: int


def _read_family(cues: Cues, family: _Family) -> list[Reading] | str:
    """The readings of an utterance's copies, or an error's message."""
    most_frames = max(FRAMES_PER_RECORDING, FRAMES_PER_SPEAKER // family.copies_of_speaker)
    hearing = [name for name in cues.cues if cues.hears(name)]
    try:
        first = cues.read(family.copies[0], cues.cues, most_frames)._replace(original=family.original)
        seen = {name: frames for name, frames in first.frames.items() if name not in hearing}
        heard = [name for name in hearing if name in first.frames]  # babble must not pass for the missing speech
        others = [cues.read(each, heard, most_frames) for each in family.copies[1:]]
        return [first, *(Reading(each.utterance, family.original, seen | each.frames, []) for each in others)]
    except DbnavError as error:
        return str(error)


def _moving(values: np.ndarray) -> np.ndarray:
    """Without the frames that only repeat the one before, as a frozen picture's do."""
    is_new = np.ones(len(values), dtype=bool)
    is_new[1:] = (np.abs(values[1:] - values[:-1]) > 1e-9 * np.abs(values[1:])).any(axis=1)
    return values[is_new]


def _noisiness(recording: Recording) -> float:
    return max(0.0, 1 - recording.noise.snr_db / 30) if recording.noise else 0.0


def _require_width(name: str, readings: Sequence[Reading], width: int) -> None:
    wrong = [(each.utterance.recording.path, each.frames[name].shape[1]) for each in readings]
    refuse(
        [f"{path}: '{name}' has {own} values a frame, where others have {width}" for path, own in wrong if own != width]
    )
