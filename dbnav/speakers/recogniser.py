"""One model, trained on all speakers and adapted to each: what `compare` tests and `enroll` saves."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Unpack

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings
from dbnav.errors import DbnavError, check_number, refuse, suggestion
from dbnav.features import FrontEnd
from dbnav.model import Model, load
from dbnav.model.loading import GIVEN_WEIGHT, with_given_weights
from dbnav.recordings.feeding import Fed, Known, feed
from dbnav.recordings.training import adapt_speakers, fit_fed, fit_quickly, score_fed
from dbnav.speakers.conditions import NOISES, WHITE_BANDS_DB, check_noise, in_noise, noisy_copies
from dbnav.speakers.mixture import continuous_streams
from dbnav.speakers.reliability import Reliability, deviations, without_frozen

PROTOCOLS = ("robust", "paper")
PAPER_SNR_DB = 30.0
STEPS_ON_ALL_COPIES = 3


@dataclass(frozen=True)
class Training:
    """Both protocols train in white noise at `snr_db`.

    `robust` takes only the speech, at one volume, adds copies in each of `noises`, and weighs the streams in tests. A
    noise is `white`, `pink`, `babble`, or the path of a sound file or of a folder of them.
    """

    protocol: str = "robust"
    snr_db: float = PAPER_SNR_DB
    seed: int = 0
    noises: Sequence[str] = NOISES
    white_bands_db: Sequence[float] = WHITE_BANDS_DB
    """The falling edges of the bands of SNR, each of which gets a copy in white noise."""
    strength: float = 2.0
    """Frames of prior for each copy of a recording. A noisy copy repeats the speech, so it must not count as new."""
    weighs_by_width: bool = False
    """Whether a stream of many features is weighed down in tests, so that it cannot drown a stream of few."""

    def __post_init__(self) -> None:
        is_robust(self.protocol)
        check_number("seed", self.seed, 0, whole=True)
        check_number("strength", self.strength, 1e-9, 1e9)
        check_noise(self.snr_db)
        object.__setattr__(self, "white_bands_db", tuple(map(float, self.white_bands_db)))
        object.__setattr__(self, "noises", tuple(map(os.fspath, self.noises)))

    def suited(self, model: Model, constants: Collection[str] = ()) -> Model:
        """An untrained model with the replacements that its roles name for this protocol. The `constants` stay."""
        roles = model.graph.roles
        if model.ready or not is_robust(self.protocol) or not (roles.robust_constants or roles.robust_features):
            return model
        streams = {node: list(pipelines) for node, pipelines in model.graph.streams.items()}
        for old, new in roles.robust_features.items():
            streams = {node: [text.replace(old, new) for text in pipelines] for node, pipelines in streams.items()}
        values = {
            name: new
            for name, (old, new) in roles.robust_constants.items()
            if name in model.constants and model.constants[name] == old and name not in constants
        }
        return load({**model.graph.document.plain(), "streams": streams}, values)

    def fitted(self, front_end: FrontEnd, utterances: Sequence[Utterance]) -> FrontEnd:
        """The front-end as this protocol uses it, fitted on the utterances."""
        front_end = replace(front_end, speech_only=is_robust(self.protocol))
        return front_end.fit(each.recording for each in in_noise(utterances, self.snr_db, self.seed))

    def copies(self, front_end: FrontEnd, utterances: Sequence[Utterance]) -> list[Utterance]:
        """What is trained on: the utterances, and then their noisy copies if the features can take noise."""
        copies = in_noise(utterances, self.snr_db, self.seed)
        if is_robust(self.protocol) and all(front_end.noise_domain(each.recording) for each in utterances):
            copies += noisy_copies(utterances, self.seed, self.noises, self.white_bands_db)
        return copies


class Scores(NamedTuple):
    speakers: np.ndarray
    """(recordings, speakers) log-likelihoods, with the stream weights."""
    ratios: np.ndarray
    """The same less the shared model's, in nats a frame."""
    weights: dict[str, np.ndarray]
    """For each stream, its weight in each recording. Empty under the paper's protocol."""


@dataclass(frozen=True, eq=False)
class Recogniser:
    """The model that all speakers share, each speaker's adaptation of it, and the features that they take."""

    front_end: FrontEnd
    training: Training
    shared: Model
    speakers: Mapping[str, Model] = field(default_factory=dict)
    scales: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The deviations of the streams that are watched for frozen values."""
    reliability: Reliability | None = None
    notes: Sequence[str] = ()
    """What the feature plug-ins said about the training recordings."""
    balance: Mapping[str, float] = field(default_factory=dict)
    """Factors on the streams' weights, which a comparison can learn. They are not saved."""

    @classmethod
    def train(
        cls,
        model: Model,
        front_end: FrontEnd,
        utterances: Sequence[Utterance],
        training: Training,
        known: Known | None = None,
        **settings: Unpack[Settings],
    ) -> "Recogniser":
        """A shared model and each speaker's, from the utterances and their copies. `front_end` is already fitted."""
        fed = feed(model, front_end, training.copies(front_end, utterances), settings.get("workers"), known)
        streams = continuous_streams(model) if is_robust(training.protocol) else []
        _require_widths(fed, {name: fed.frames[0][name].shape[1] for name in streams})
        scales = deviations(fed.frames[: len(utterances)], streams)
        scales |= {name: np.zeros_like(scales[name]) for name in streams if front_end.steps[name].is_steady}
        fed = without_frozen(fed, scales)
        reliability = Reliability.fit(model, fed, len(utterances), training.seed) if len(streams) > 1 else None
        shared = _fit_shared(model, fed, len(utterances), training.seed, settings)
        return cls(front_end, training, shared, {}, scales, reliability)._adapted(fed, len(utterances), settings)

    def add(
        self, utterances: Sequence[Utterance], known: Known | None = None, **settings: Unpack[Settings]
    ) -> "Recogniser":
        """With the speakers of these utterances too. The shared model and the other speakers stay as they are."""
        fed = self.feed(self.training.copies(self.front_end, utterances), settings.get("workers"), known)
        return self._adapted(fed, len(utterances), settings)

    def feed(self, utterances: Sequence[Utterance], workers: int | None = None, known: Known | None = None) -> Fed:
        """The utterances as the shared model takes them, with frozen values made missing."""
        fed = feed(self.shared, self.front_end, utterances, workers, known)
        _require_widths(fed, {name: len(scale) for name, scale in self.scales.items()})
        return without_frozen(fed, self.scales)

    def score(self, fed: Fed, **settings: Unpack[Settings]) -> Scores:
        """Every speaker's scores, from the features and words of `fed`: never who spoke, nor what noise was added."""
        trust = self.reliability.weights(fed.frames, self.training.weighs_by_width) if self.reliability else {}
        weights = {name: each * self.balance.get(name, 1.0) for name, each in trust.items()}
        frames = [
            {**own, **{GIVEN_WEIGHT.format(name): np.full(len(times), each[number]) for name, each in weights.items()}}
            for number, (own, times) in enumerate(zip(fed.frames, fed.times, strict=True))
        ]
        scores = score_fed(self._scorers, replace(fed, frames=frames), **settings)
        cause = f"model '{self.shared.name}' finds it impossible"
        impossible = compress(fed.utterances, ~np.isfinite(scores[:, 0]) | ~np.isfinite(scores[:, 1:].max(axis=1)))
        refuse([f"{each.recording.path}: {cause}" for each in impossible])
        lengths = np.array([[len(times)] for times in fed.times])
        return Scores(scores[:, 1:], (scores[:, 1:] - scores[:, :1]) / lengths, weights)

    @cached_property
    def _scorers(self) -> list[Model]:
        models = [self.shared, *self.speakers.values()]
        return with_given_weights(models, list(self.reliability.mixture.distributions)) if self.reliability else models

    def _adapted(self, fed: Fed, originals: int, settings: Settings) -> "Recogniser":
        """With the speakers of `fed` too, which holds `originals` recordings and then their copies."""
        if is_robust(self.training.protocol):
            strength = self.training.strength * len(fed.frames) / originals
            new = adapt_speakers(self.shared, fed, strength=strength, max_iter=1, **settings)
            new = {name: _with_spread_of(self.shared, model) for name, model in new.items()}
        else:
            new = adapt_speakers(self.shared, fed, **settings)
        return replace(self, speakers={**self.speakers, **new}, notes=list(dict.fromkeys(fed.notes)))


def is_robust(protocol: str) -> bool:
    """Whether the protocol is `robust` and not `paper`. Any other name is an error."""
    if protocol not in PROTOCOLS:
        raise DbnavError(f"unknown protocol '{protocol}'. {suggestion(str(protocol), PROTOCOLS)}")
    return protocol == "robust"


def _fit_shared(model: Model, fed: Fed, originals: int, seed: int, settings: Settings) -> Model:
    """Most steps see one random copy of each recording, which takes a third of the time of using all throughout."""
    if (copies := len(fed.frames) // originals) == 1:
        return fit_quickly(model, fed, seed=seed, **settings)
    chosen = np.random.default_rng(seed).permutation(originals) % copies * originals + np.arange(originals)
    begun = fit_quickly(model, fed.take(chosen.tolist()), seed=seed, **settings)
    return fit_fed(begun, fed, seed=seed, max_iter=STEPS_ON_ALL_COPIES, **settings)


def _with_spread_of(shared: Model, speaker: Model) -> Model:
    """Copies of a few recordings are too alike to show how much a speaker varies, so the shared variances stay."""
    distributions = dict(speaker.distributions)
    for name, each in shared.distributions.items():
        if spread := {key: each.arrays[key] for key in each.arrays.keys() & {"variances", "covariances"}}:
            distributions[name] = distributions[name].replace(**spread)
    return replace(speaker, distributions=distributions)


def _require_widths(fed: Fed, widths: Mapping[str, int]) -> None:
    problems = (
        f"{utterance.recording.path}: '{name}' has {frames[name].shape[1]} values a frame, where others have {width}"
        for utterance, frames in zip(fed.utterances, fed.frames, strict=True)
        for name, width in widths.items()
        if name in frames and frames[name].shape[1] != width
    )
    refuse(list(problems))
