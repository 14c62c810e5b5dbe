"""The recordings of a study: their folds, their partners in the control, and their features."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dbnav.corpora.manifest import Manifest, Utterance
from dbnav.errors import DbnavError, refuse
from dbnav.features import Feature, FittedPlugin, FrontEnd, Recording
from dbnav.features.pipeline import Step, parse
from dbnav.recordings.folds import USUAL_FOLDS, deal, inseparable
from dbnav.support.parallel import distributed


@dataclass(frozen=True)
class Stream:
    """One pipeline's feature for every recording. If it `learnt`, it did so on fold 0, which is then never tested."""

    text: str
    features: Sequence[Feature]
    learnt: bool = False


class Corpus:
    """For each recording:

    folds:    its fold.
    partners: the recording whose video stands in for its own in the control "other video".
    shifts:   the share of its length by which its video is rotated in the control "shifted video".
    """

    def __init__(
        self,
        manifest: Manifest,
        folds: int | None,
        seed: int,
        progress: Callable[[str], None] | None = None,
        workers: int | None = None,
    ) -> None:
        self.path, self.utterances = manifest.path, manifest.utterances
        self.recordings = [utterance.recording for utterance in self.utterances]
        self.folds = self._assign_folds(folds)
        generator = np.random.default_rng(seed)
        self.partners = _partners(self.utterances, generator)
        # One shift for all would keep a pattern where the recordings are timed alike.
        self.shifts = generator.uniform(0.1, 0.9, len(self.recordings))
        self.report = progress or (lambda doing: None)
        self.workers = workers
        self.notes: dict[str, None] = {}

    def choose(self, pipelines: Mapping[str, Sequence[str]]) -> FrontEnd:
        """For each name, the first of its pipelines that every recording can supply."""
        return FrontEnd.choose(pipelines, self.recordings)

    def streams(self, front_end: FrontEnd, for_later: Iterable[str] = ()) -> dict[str, Stream]:
        """Extract each node's features, in one pass. One error lists every recording that cannot be used.

        The pipelines `for_later` share that pass where they can, and wait in the cache.
        """
        learns = {
            node: any(isinstance(step.plugin, FittedPlugin) for step in last.walk())
            for node, last in front_end.steps.items()
        }
        if any(learns.values()):
            self.report("Fitting the features")
        fitted = front_end.fit(self.recordings[number] for number in np.flatnonzero(self.folds == 0))
        later = {text: parse(text) for text in for_later}
        found, problems = [], []
        with distributed(partial(_features_or_fault, fitted, later), self.recordings, self.workers) as results:
            for number, (recording, result) in enumerate(zip(self.recordings, results, strict=True), 1):
                self.report(f"Features of recording {number} of {len(self.recordings)}")
                if isinstance(result, str):
                    problems.append(result)
                    continue
                found.append(result)
                self.notes |= {f"{recording.path}: {note}": None for each in result.values() for note in each.notes}
        refuse(problems)
        streams = {n: Stream(text, [each[n] for each in found], learns[n]) for n, text in front_end.describe().items()}
        for stream in streams.values():
            self._check_widths(stream)
        return streams

    def _check_widths(self, stream: Stream) -> None:
        widths = [feature.values[0].size for feature in stream.features]
        refuse([
            f"{recording.path}: '{stream.text}' gives {width} values a frame, but {widths[0]} for the first recording."
            for recording, width in zip(self.recordings, widths, strict=True)
            if width != widths[0]
        ])  # fmt: skip

    def _assign_folds(self, count: int | None) -> np.ndarray:
        """Each recording's fold. A session, or the copies of a file, count as one."""
        groups = inseparable(self.utterances)
        what = "sessions" if self.utterances and self.utterances[0].session else "distinct recordings"
        if len(groups) < 2:
            raise DbnavError(
                f"{self.path}: cross-validation needs two or more {what}. Rows that share a file, or a copy of one, "
                "count as one."
            )
        count = min(USUAL_FOLDS, len(groups)) if count is None else count
        if not 2 <= count <= len(groups):
            raise DbnavError(f"{self.path}: {len(groups)} {what} allow 2 to {len(groups)} folds, not {count}.")
        return deal(self.utterances, groups, count)


def _features_or_fault(
    front_end: FrontEnd, later: Mapping[str, Step], recording: Recording
) -> dict[str, Feature] | str:
    if later:
        with suppress(DbnavError):  # whoever needs a pipeline that fails reports it
            replace(front_end, steps={**later, **front_end.steps}).features(recording)
    try:
        return front_end.features(recording)
    except DbnavError as error:
        return str(error)


def _partners(utterances: Sequence[Utterance], generator: np.random.Generator) -> list[int]:
    """For each, a random other recording: of the same speaker, and with other words, as far as there is one."""
    speakers, texts, files = (
        np.unique(column, return_inverse=True)[1]
        for column in zip(*((u.speaker, " ".join(u.words), str(u.recording.path)) for u in utterances), strict=True)
    )
    partners = []
    for speaker, text, file in zip(speakers, texts, files, strict=True):
        suitable = np.ones(len(utterances), bool)
        for wish in (files != file, speakers == speaker, texts != text):  # the most important first
            if (suitable & wish).any():
                suitable &= wish
        partners.append(int(generator.choice(np.flatnonzero(suitable))))
    return partners
