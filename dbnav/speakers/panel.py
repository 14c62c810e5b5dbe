"""The sources of evidence about the same speakers: their cues, and perhaps a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings
from dbnav.features import FrontEnd
from dbnav.model import Model
from dbnav.recordings.feeding import Fed, Known
from dbnav.speakers.cues import Cues, Reading
from dbnav.speakers.fusion import Evidence
from dbnav.speakers.recogniser import Recogniser, Scores

WITH_TEXT, WITHOUT_TEXT = "with_text", "without_text"
"""A model's name among the sources, by whether it needs a transcript."""


class Panel(NamedTuple):
    """Trained sources, which list their speakers in the same order."""

    cues: Cues
    recognisers: dict[str, Recogniser]
    known: Known

    def with_speakers(self, readings: Sequence[Reading], settings: Settings) -> "Panel":
        """With the speakers of these readings too. The others stay as they are."""
        utterances = _originals(readings)
        added = {use: each.add(utterances, self.known, **settings) for use, each in self.recognisers.items()}
        return Panel(self.cues.with_speakers(readings), added, self.known)

    def evidence(self, readings: Sequence[Reading], settings: Settings) -> list[dict[str, Evidence]]:
        """What each source says about each of the readings."""
        found = [self.cues.evidence(each) for each in readings]
        for use, recogniser in self.recognisers.items():
            fed = recogniser.feed([each.utterance for each in readings], settings.get("workers"), self.known)
            for own, evidence in zip(found, model_evidence(recogniser.score(fed, **settings), fed), strict=True):
                own[use] = evidence
        return found


@dataclass(frozen=True, eq=False)
class Untrained:
    """What a panel is trained from. `front_end` is the model's, and `known` keeps what it has extracted."""

    cues: Cues
    model: Model | None
    front_end: FrontEnd
    known: Known = field(default_factory=dict)

    def train(self, readings: Sequence[Reading], settings: Settings) -> Panel:
        """`readings` are of the utterances and of their noisy copies."""
        recognisers = {}
        if self.model:
            utterances, roles = _originals(readings), self.model.graph.roles
            use = WITH_TEXT if roles.transcript and roles.units is None else WITHOUT_TEXT
            training = self.cues.training
            recognisers[use] = Recogniser.train(
                self.model, self.front_end, utterances, training, self.known, **settings
            )
        return Panel(self.cues.trained(readings), recognisers, self.known)


def notes_of(readings: Sequence[Reading], recognisers: Mapping[str, Recogniser]) -> list[str]:
    """What the features had to say about the training recordings, once each."""
    lists = [*(each.notes for each in readings), *(each.notes for each in recognisers.values())]
    return list(dict.fromkeys(note for notes in lists for note in notes))


def model_evidence(scores: Scores, fed: Fed) -> list[Evidence]:
    """For each recording, the speakers' log-likelihood ratios a frame."""
    return [Evidence(ratios, np.nan, len(times)) for ratios, times in zip(scores.ratios, fed.times, strict=True)]


def _originals(readings: Sequence[Reading]) -> list[Utterance]:
    return list(dict.fromkeys(each.original for each in readings))
