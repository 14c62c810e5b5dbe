"""Pairing each audio frame with video, truly or as a control, and summing the pairs by label and fold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbnav.analysis.correlation.corpus import Corpus, Stream
from dbnav.analysis.correlation.labelling import Spans, labels_at
from dbnav.errors import DbnavError
from dbnav.features import Feature
from dbnav.features.clock import nearest_frames
from dbnav.features.joint.context import with_context
from dbnav.features.joint.regression import Sums, add_to

VIDEO, OTHER, SHIFTED = PREDICTORS = ("video", "other video", "shifted video")

Folds = dict[int, Sums]


@dataclass(frozen=True)
class Pair:
    """Audio and video features of a corpus. `left_out` has each recording's spans that do not count."""

    corpus: Corpus
    audio: Stream
    video: Stream
    left_out: Sequence[Spans]
    context_ms: float = 0

    @property
    def first_tested(self) -> int:
        """Fold 0 is not tested if a pipeline learnt from it."""
        return int(self.audio.learnt or self.video.learnt)

    def sums(self, predictor: str, spans: Sequence[Spans], only: Sequence[Spans] | None = None) -> dict[str, Folds]:
        """Label -> fold -> sums, with "" for the frames in none of the `spans`.

        Incomplete frames are left out, and so are those outside the spans of `only`.
        """
        groups: dict[str, Folds] = defaultdict(dict)
        origins = None
        for number, (audio, fold) in enumerate(zip(self.audio.features, self.corpus.folds.tolist(), strict=True)):
            x = with_context(
                self._video(number, predictor), audio, self.context_ms, self.corpus.recordings[number].path
            )
            y, labels = audio.matrix, labels_at(spans[number], audio.times)
            kept = ~(np.isnan(x[:, 0]) | np.isnan(y).any(axis=1)) & (
                labels_at(self.left_out[number], audio.times) == ""
            )
            if only:
                kept &= labels_at(only[number], audio.times) != ""
            for label in np.unique(labels[kept]).tolist():
                rows = np.flatnonzero(kept & (labels == label))
                origins = origins or (x[rows[0]], y[rows[0]])
                add_to(groups[label], fold, Sums.of(x[rows] - origins[0], y[rows] - origins[1]))
        if not groups:
            raise DbnavError(f"{self.corpus.path}: no frame has both '{self.audio.text}' and '{self.video.text}'.")
        return dict(groups)

    def _video(self, number: int, predictor: str) -> Feature:
        own = self.video.features[number]
        if predictor == SHIFTED:
            return replace(own, values=np.roll(own.values, int(self.corpus.shifts[number] * len(own.values)), axis=0))
        if predictor == OTHER:  # stretched to this one's length, so that the pauses at both ends still line up
            other = self.video.features[self.corpus.partners[number]]
            places = np.interp(own.times, own.times[[0, -1]], other.times[[0, -1]])
            return replace(own, values=other.values[nearest_frames(other.times, places)])
        return own
