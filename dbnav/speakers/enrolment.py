"""From a manifest or folders to a `SpeakerSet`."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings, read_options
from dbnav.errors import DbnavError
from dbnav.features import FrontEnd
from dbnav.language.documents import default_models
from dbnav.loading import load
from dbnav.model import Model
from dbnav.recordings.feeding import check_features, choose_front_end, read_ahead
from dbnav.recordings.prompting import load_for
from dbnav.speakers.calibration import calibrate
from dbnav.speakers.conditions import CLEAN
from dbnav.speakers.mixture import continuous_streams, mixture_for, started
from dbnav.speakers.recogniser import PAPER_SNR_DB, Recogniser, Training, is_robust
from dbnav.speakers.speaker_set import WITH_TEXT, WITHOUT_TEXT, Corpus, SpeakerSet, read_corpus


def enroll(
    corpus: Corpus,
    model: str | os.PathLike[str] | None = None,
    *,
    protocol: str = "robust",
    constants: Mapping[str, Any] | None = None,
    features: Mapping[str, str] | None = None,
    silence: bool = True,
    seed: int = 0,
    **settings: Unpack[Settings],
) -> SpeakerSet:
    """Train on a manifest, or on a folder that has a folder for each speaker.

    `model` is by default the first default model whose streams the recordings have. A text-prompted model is
    joined by mixtures of its streams, for recordings without a transcript. A corpus with no text gets only those.
    """
    utterances, features = read_corpus(corpus), features or {}
    if len({utterance.speaker for utterance in utterances}) < 2:
        raise DbnavError("enrolment needs two or more speakers, since each is measured against the others")
    training = Training(protocol, CLEAN if is_robust(protocol) else PAPER_SNR_DB, seed)
    source = model or _default_model(utterances, features)
    declared = load(source, constants)
    check_features([declared], features)
    read_options(declared.graph, settings)
    front_end = choose_front_end(declared, utterances, features)
    trainers = {}
    if declared.graph.roles.transcript is None:
        trainers[WITHOUT_TEXT] = partial(_train, load_for(source, utterances, constants or {}), None)
    else:
        if model or any(utterance.words for utterance in utterances):
            trainers[WITH_TEXT] = partial(_train, load_for(source, utterances, constants or {}, silence), None)
        if continuous_streams(declared) == list(declared.graph.streams):
            trainers[WITHOUT_TEXT] = partial(_train, mixture_for(declared), started)
    read_ahead([front_end], utterances, settings.get("workers"))
    recognisers, calibrations = {}, {}
    for use, trainer in trainers.items():
        train = partial(trainer, front_end, training)
        recognisers[use] = train(utterances, settings)
        calibrations[use] = calibrate(train, utterances, settings)
    return SpeakerSet(recognisers, calibrations)


def _default_model(utterances: Sequence[Utterance], features: Mapping[str, str]) -> str:
    errors = []
    for name in default_models("enroll"):
        try:
            choose_front_end(load(name), utterances, features)
        except DbnavError as error:
            errors.append(error)
        else:
            return name
    raise errors[0]


def _train(
    model: Model,
    start: Any,
    front_end: FrontEnd,
    training: Training,
    utterances: Sequence[Utterance],
    settings: Settings,
) -> Recogniser:
    return Recogniser.train(model, training.fitted(front_end, utterances), utterances, training, start, **settings)
