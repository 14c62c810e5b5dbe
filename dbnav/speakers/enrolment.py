"""From a manifest or folders to a `SpeakerSet`."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Unpack

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings, read_options
from dbnav.errors import DbnavError, refuse
from dbnav.language.documents import default_models
from dbnav.model import Model, load
from dbnav.recordings.feeding import check_features, choose_front_end, read_ahead
from dbnav.recordings.prompting import load_for, units_for
from dbnav.speakers.conditions import CLEAN, NOISES, NoiseName, check_noise, noise_files
from dbnav.speakers.cross_validation import cross_validate
from dbnav.speakers.cue_table import choose_cues, listed_cues
from dbnav.speakers.cues import Cues
from dbnav.speakers.panel import Untrained, notes_of
from dbnav.speakers.recogniser import PAPER_SNR_DB, Training, is_robust
from dbnav.speakers.rules import fit_rules
from dbnav.speakers.speaker_set import Corpus, SpeakerSet, read_corpus

WHITE_BANDS_DB = 30, 19, 11, 5, 1, -2, -6
"""More than `compare` has in heavy noise, of which the cues' large mixtures need to see more."""


def enroll(
    corpus: Corpus,
    model: str | os.PathLike[str] | None = None,
    *,
    background: Corpus | None = None,
    embedding: str | os.PathLike[str] | None = None,
    cues: Collection[str] | None = None,
    noises: Sequence[NoiseName] = (),
    protocol: str = "robust",
    constants: Mapping[str, Any] | None = None,
    features: Mapping[str, str] | None = None,
    silence: bool = True,
    lexicon: str | os.PathLike[str] | None = None,
    units: int | None = None,
    seed: int = 0,
    **settings: Unpack[Settings],
) -> SpeakerSet:
    """Train on a manifest, or on a folder that has a folder for each speaker.

    The speakers' cues, which need no text, are always learnt; `cues` keeps only some, or none. A model is fused with
    them: `model`, or, if every recording has a transcript, the first default one whose streams the recordings have.

    background: other people's recordings. They show what strangers are like, and are never named.
    embedding:  a pretrained ONNX speaker network, as a further cue.
    noises:     sound files, or folders of them, to train in besides the usual noises.
    """
    enrolled, others = read_corpus(corpus), [] if background is None else read_corpus(background)
    utterances = _everyone(enrolled, others)
    training, constants = _training(protocol, seed, noises, cues is None or bool(cues)), constants or {}
    features = {**({"embedding": f"embedding({os.fspath(embedding)!r})"} if embedding else {}), **(features or {})}
    source = model or default_model(utterances, features)
    untranscribed = [each for each in utterances if not each.words]
    has_model = bool(model or lexicon or units or constants or not untranscribed)
    if has_model:
        units = units_for(utterances, units, lexicon)
        loaded = load_for(source, utterances, constants, silence, lexicon=lexicon, units=units)
        declared = training.suited(loaded, constants)
    else:
        declared = load(source)
    read_options(declared.graph, settings)
    untrained = _untrained(declared, has_model, utterances, features, cues, training, settings.get("workers"))

    copies = training.copies(untrained.cues.front_end if untrained.cues.cues else untrained.front_end, utterances)
    readings = untrained.cues.read_with_copies(utterances, copies, settings.get("workers"))
    panel = untrained.train(readings, settings)
    trials = cross_validate(untrained.train, readings, len(utterances), seed, settings)
    rules = fit_rules(panel.cues, next(iter(panel.recognisers), None), trials)
    notes = notes_of(readings, panel.recognisers)
    if not has_model and len(untranscribed) < len(utterances):
        notes.append(f"{untranscribed[0].recording.path}: it has no transcript, so the others' are not used.")
    return SpeakerSet(panel.cues, panel.recognisers, rules, frozenset(each.speaker for each in others), notes)


def _untrained(
    model: Model,
    has_model: bool,
    utterances: Sequence[Utterance],
    features: Mapping[str, str],
    wanted: Collection[str] | None,
    training: Training,
    workers: int | None,
) -> Untrained:
    """The cues that go with the model's streams, and fitted features. Unless `has_model`, the model is not trained."""
    check_features([model], {name: text for name, text in features.items() if name not in listed_cues()})
    recordings = [each.recording for each in utterances]
    streams = choose_front_end(model, utterances, features)
    front_end, cues = choose_cues(streams, recordings, features, is_robust(training.protocol), wanted)
    if not (cues or has_model):
        raise DbnavError("without cues, enrolment needs a model: name one, or give every recording a transcript")
    # Faces are slow to track, and a fitted step would track them one recording at a time.
    seeing = front_end.only(name for name, step in front_end.steps.items() if "video" in step.streams)
    read_ahead([seeing if cues else streams], utterances, workers)
    fitted = Cues(front_end.fit(recordings), cues, training)
    if has_model:
        return Untrained(fitted, model, training.fitted(streams, utterances))
    return Untrained(fitted, None, streams)


def _everyone(enrolled: Sequence[Utterance], background: Sequence[Utterance]) -> list[Utterance]:
    """Both together, once it is checked that they share no speaker and have at least two."""
    names = {each.speaker for each in enrolled}
    refuse(
        [
            f"speaker '{u.speaker}' is in the background too, which must be of others"
            for u in background
            if u.speaker in names
        ]
    )
    everyone = [*enrolled, *background]
    if not enrolled or len({each.speaker for each in everyone}) < 2:
        raise DbnavError("enrolment needs two or more speakers, or a background, since each is measured against others")
    return everyone


def _training(protocol: str, seed: int, noises: Sequence[NoiseName], has_cues: bool) -> Training:
    """How `enroll` trains, with the user's recorded `noises` after the usual ones."""
    noises = [noises] if isinstance(noises, str | os.PathLike) else noises
    for noise in noises:
        check_noise(CLEAN, noise)
    if noises and not is_robust(protocol):
        raise DbnavError("the paper's protocol trains in white noise alone, so it takes no other noise")
    recorded = dict.fromkeys(os.path.abspath(noise) for noise in noises if noise_files(noise))
    snr_db = CLEAN if is_robust(protocol) else PAPER_SNR_DB
    return Training(protocol, snr_db, seed, (*NOISES, *recorded), WHITE_BANDS_DB, weighs_by_width=has_cues)


def default_model(utterances: Sequence[Utterance], features: Mapping[str, str]) -> str:
    """The name of the first of `enroll`'s default models whose streams all the recordings have."""
    errors = []
    for name in default_models("enroll"):
        try:
            choose_front_end(load(name), utterances, features)
        except DbnavError as error:
            errors.append(error)
        else:
            return name
    raise errors[0]
