"""Talking faces in memory, to be cut, joined and dubbed; and synchrony maps that never saw their people.

Run as a script, this writes the manifest of the clips that dbnav's own map was learnt from:

    python benchmarks/synchrony/talks.py clips.csv
    dbnav learn-sync clips.csv -o dbnav/features/joint/learnt_map.npz
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from clips import DATA, FPS, PARTS, RATE_HZ, delayed

from dbnav.analysis.synchrony.learning import Example, learn_from
from dbnav.analysis.synchrony.study import open_clip
from dbnav.corpora.manifest import write_manifest
from dbnav.features import Clip, Feature, Recording, extract
from dbnav.features.joint.learnt_map import SynchronyMap, load_map
from dbnav.features.joint.measures import SHAPE_MEASURES, Changes, face_changes, face_measures, sound_changes
from dbnav.features.joint.speaking_face import Candidate, Candidates
from dbnav.media.audio import Audio, read_audio

INTERVIEWS = sorted((DATA / "interviews").glob("*/*.mp4"))
TRAINING = INTERVIEWS + PARTS["s1, tuning half"][::2]
UNTOUCHED = ("ID3", "ID6", "ID9", "ID12")
"""No choice of design or constant was made on these people's clips."""


@dataclass(frozen=True)
class Talk:
    """`measures` are the face's, and `samples` start with the first picture. `person` is an interviewee or None."""

    person: str | None
    measures: Feature
    samples: np.ndarray

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE_HZ

    @cached_property
    def seen(self) -> Changes:
        return face_changes(self.measures)

    @cached_property
    def heard(self) -> Changes:
        audio = Audio(self.samples, RATE_HZ)
        return sound_changes(Clip(Recording(Path("in memory")), lambda rate_hz: audio, lambda: iter(()), print))

    def part(self, start_s: float, end_s: float) -> "Talk":
        kept = (start_s <= self.measures.times) & (self.measures.times < end_s)
        measures = Feature(self.measures.values[kept], self.measures.times[kept] - start_s)
        return Talk(self.person, measures, self.samples[round(start_s * RATE_HZ) : round(end_s * RATE_HZ)])

    def delayed(self, delay_ms: float) -> "Talk":
        return replace(self, samples=delayed(self.samples, delay_ms))

    def without_pictures(self) -> "Talk":
        return replace(self, measures=replace(self.measures, values=self.measures.values[:, :SHAPE_MEASURES]))

    def compared(self, sound_of: "Talk | None" = None) -> Candidates:
        """The face with its own sound or another talk's, under a map that never saw this person."""
        place = Feature(np.zeros((len(self.measures.times), 2, 2)), self.measures.times)
        return Candidates([Candidate.of(place, self.seen, (sound_of or self).heard, map_without(self.person))])


@cache
def talk(path: Path) -> Talk:
    measures, audio = face_measures(open_clip(Recording(path)), extract(path, "landmarks")), read_audio(path)
    half_s = np.ptp(measures.times) / (len(measures.times) - 1) / 2
    start_s, end_s = measures.times[0] - half_s, measures.times[-1] + half_s
    samples = delayed(np.pad(audio.resampled(RATE_HZ).samples, (0, RATE_HZ)), 1000 * (audio.start_s - start_s))
    person = path.parent.name if path in INTERVIEWS else None
    return Talk(
        person, Feature(measures.values, measures.times - start_s), samples[: round((end_s - start_s) * RATE_HZ)]
    )


def joined(talks: Sequence[Talk]) -> Talk:
    """Talks at 25 frames a second, one after another. Each keeps its own offset, as the shots of an edited film may."""
    values = np.concatenate([each.measures.values for each in talks])
    samples = np.concatenate([np.resize(each.samples, len(each.measures.times) * RATE_HZ // FPS) for each in talks])
    return Talk(talks[0].person, Feature(values, (np.arange(len(values)) + 0.5) / FPS), samples)


def by_person() -> dict[str, list[Talk]]:
    people = dict.fromkeys(path.parent.name for path in INTERVIEWS)
    return {name: [talk(path) for path in INTERVIEWS if path.parent.name == name] for name in people}


@cache
def map_without(person: str | None) -> SynchronyMap:
    """Weights and threshold as `learn-sync` gives them without this person's clips. For None, dbnav's own."""
    if person is None:
        return load_map()
    return learn_from([_example(path) for path in TRAINING if path.parent.name != person]).map


@cache
def _example(path: Path) -> Example:
    return Example.of(path.parent.name, open_clip(Recording(path)), extract(path, "landmarks"))


if __name__ == "__main__":
    write_manifest([{"speaker": path.parent.name, "path": path} for path in TRAINING], sys.argv[1])
