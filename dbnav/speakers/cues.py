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
from dbnav.speakers.bass import bass_db, least_bass_db
from dbnav.speakers.cue_table import Cue
from dbnav.speakers.fusion import Evidence
from dbnav.speakers.recogniser import Training
from dbnav.speakers.whitened_cosine import WhitenedCosine
from dbnav.support.parallel import in_order

FEWEST_FRAMES = 5
"""A mixture says nothing about fewer."""
FRAMES_PER_COMPONENT = 10
"""A mixture gets a Gaussian for so many frames. Noisy copies only repeat them, and do not count."""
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
    bass_db: float = np.nan
    """Measured only for the first copy of an enrolled recording."""


@dataclass(frozen=True, eq=False)
class Cues:
    """`front_end` is fitted, and has a pipeline for each of `cues`. `trained` gives it scorers and speakers."""

    front_end: FrontEnd
    cues: Mapping[str, Cue]
    training: Training
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
    speakers: Sequence[str] = ()
    least_bass_db: float | None = None
    """Sound with less is unlike the enrolled recordings, and is not used. None for no limit."""

    def hears(self, name: str) -> bool:
        """Whether the cue reads the sound."""
        return "audio" in self.front_end.steps[name].streams

    def in_use(self, names: Collection[str]) -> list[str]:
        """Which of a recording's cues have a say: all, but the stand-ins only if no wideband cue is there."""
        is_wide = any(self.cues[name].wideband for name in names)
        return [name for name in names if not (is_wide and self.cues[name].stand_in)]

    def lacks_bass(self, recording: Recording) -> bool:
        """Whether the recording has speech, but without the low frequencies that the enrolled ones had."""
        return self.least_bass_db is not None and bass_db(self.front_end, recording) < self.least_bass_db

    def read(self, utterance: Utterance, names: Collection[str], most_frames: int | None = None) -> Reading:
        """The utterance's frames of the cues `names`, each thinned evenly to at most `most_frames`."""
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
        """With scorers and speakers from these readings. A cue that none of the readings has is left out."""
        scorers: dict[str, Scorer] = {}
        for name, cue in self.cues.items():
            examples = self._examples(name, readings, speakers_of(readings))
            if examples and cue.components:
                frames = sum(len(each.frames[name]) for each in _first_copies(name, readings))
                components = min(cue.components, max(1, frames // FRAMES_PER_COMPONENT))
                scorers[name] = AdaptedMixture.fit(examples, components, self.training.seed)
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
        limit_db = least_bass_db(each.bass_db for each in readings)
        if self.speakers and (self.least_bass_db is None or limit_db is None or limit_db > self.least_bass_db):
            limit_db = self.least_bass_db  # newcomers may only lower the limit
        return replace(self, scorers=scorers, speakers=[*self.speakers, *new], least_bass_db=limit_db)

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
        """What the cue is trained on, with each speaker numbered by their place in `speakers`."""
        having = [each for each in readings if name in each.frames]
        if not self.hears(name):  # noisy copies share their original's pictures
            having = _first_copies(name, readings)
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


def _first_copies(name: str, readings: Sequence[Reading]) -> list[Reading]:
    """Of each recording that has the cue, the first reading, which is the least noisy."""
    firsts: dict[Utterance, Reading] = {}
    for each in readings:
        if name in each.frames:
            firsts.setdefault(each.original, each)
    return list(firsts.values())


class _Family(NamedTuple):
    """An utterance, what is trained on in its place, and how many such copies its speaker has in all."""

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
        if any(cues.cues[name].components for name in heard):
            first = first._replace(bass_db=bass_db(cues.front_end, family.original.recording))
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
    """Of the noise that was added: 0 for none or at 30 dB, and 1 at 0 dB."""
    return max(0.0, 1 - recording.noise.snr_db / 30) if recording.noise else 0.0


def _require_width(name: str, readings: Sequence[Reading], width: int) -> None:
    wrong = [(each.utterance.recording.path, each.frames[name].shape[1]) for each in readings]
    refuse(
        [f"{path}: '{name}' has {own} values a frame, where others have {width}" for path, own in wrong if own != width]
    )
