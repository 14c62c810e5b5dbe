"""Training and testing each model on each fold of a comparison."""

import operator
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings
from dbnav.features import FrontEnd
from dbnav.features.cache import content_digest
from dbnav.model import Model
from dbnav.recordings.alignment import word_times
from dbnav.recordings.feeding import Fed, Known, feed
from dbnav.recordings.units import cut
from dbnav.speakers import resuming
from dbnav.speakers.balance import with_learnt_balance
from dbnav.speakers.conditions import in_noise, noise_files
from dbnav.speakers.protocol import Protocol
from dbnav.speakers.recogniser import Recogniser
from dbnav.support.parallel import threads_each, when_done

NEVER_TESTED = -1
"""The fold of an utterance that is only trained on."""

Progress = Callable[[int, int, str], None]


class System(NamedTuple):
    """An untrained model, and the features that it will get."""

    model: Model
    front_end: FrontEnd


class Tested(TypedDict):
    """A fold's scores at one SNR. Each list has an item for each test utterance."""

    log_likelihoods: list[list[float]]
    ratios: list[list[float]]
    weights: dict[str, list[float]]


class Fold(TypedDict):
    """One model's results in one fold, fit for JSON."""

    speakers: list[str]
    """The enrolled speakers, in the order of the scores."""
    tested: list[Tested]
    """For each of the protocol's SNRs."""
    leads_ms: list[int]
    notes: list[str]
    exact: bool
    parameters: int
    train_s: float
    test_s: float


def run_folds(
    systems: Mapping[str, System],
    utterances: Sequence[Utterance],
    folds: np.ndarray,
    protocol: Protocol,
    progress: Progress | None,
    checkpoints: str | os.PathLike[str] | None,
) -> dict[str, list[Fold]]:
    """Each model's results in each fold. `folds` has the fold in which each utterance is tested."""
    count = folds.max() + 1
    # Every model's first fold comes first, so that a fault in any of them shows early.
    keys = [(name, fold) for fold in range(count) for name in systems]
    files: dict[tuple[str, int], Path] = {}
    if checkpoints is not None:
        # The lexicon counts by its words, which are in the models.
        decisive = replace(protocol, folds=None, lexicon=None, settings={**protocol.settings, "workers": None})
        sounds = [file for noise in (protocol.noise, *protocol.training.noises) for file in noise_files(noise)]
        noises = [content_digest(file) for file in sounds]
        run = resuming.digest(resuming.corpus_digest(utterances), folds.tolist(), decisive, noises)
        own = {name: resuming.model_digest(*system) for name, system in systems.items()}
        files = {(name, fold): Path(checkpoints, resuming.digest(run, own[name], fold)) for name, fold in keys}
    done: dict[tuple[str, int], Fold] = {key: found for key, file in files.items() if (found := resuming.recall(file))}
    waiting = [key for key in keys if key not in done]
    workers = protocol.settings.get("workers")
    each = replace(protocol, settings={**protocol.settings, "workers": threads_each(len(waiting), workers)})
    # Folds share one copy of the training frames. Several front-ends would each keep one, to the end of the run.
    shared: dict[str, Known] | None = {} if len(distinct_front_ends(systems)) == 1 else None
    tasks = [partial(_run_fold, systems[name], utterances, folds == fold, each, shared) for name, fold in waiting]

    def take(number: int, found: Fold) -> None:
        name, fold = waiting[number]
        done[name, fold] = found
        if files:
            resuming.keep(files[name, fold], found)
        if progress:
            progress(len(done), len(keys), f"{name}, fold {fold + 1}")

    if progress:
        progress(len(done), len(keys), "kept from an earlier run" if done else "training")
    when_done(operator.call, tasks, take, workers)
    return {name: [done[name, fold] for fold in range(count)] for name in systems}


def distinct_front_ends(systems: Mapping[str, System]) -> list[FrontEnd]:
    """One of each different front-end that the systems have."""
    return list({repr(each.front_end.state()[0]): each.front_end for each in systems.values()}.values())


def _run_fold(
    system: System,
    utterances: Sequence[Utterance],
    is_tested: np.ndarray,
    protocol: Protocol,
    shared: dict[str, Known] | None,
) -> Fold:
    """The results of training on the utterances that are not tested, and testing the rest at each SNR."""
    training, settings, workers = protocol.training, protocol.settings, protocol.settings.get("workers")
    seen, unseen = list(compress(utterances, ~is_tested)), list(compress(utterances, is_tested))
    began_s = time.perf_counter()
    front_end = training.fitted(system.front_end, seen)
    features, learnt = front_end.state()
    # What was fitted on this fold serves no other. The folds' frame rates differ only if their videos' do.
    known: Known = {} if shared is None or learnt else shared.setdefault(repr(features), {})
    # Before training, one error names every recording that is too short for its words, in whichever part it is.
    notes = feed(system.model, front_end, in_noise(utterances, training.snr_db, training.seed), workers, known).notes
    recogniser = Recogniser.train(system.model, front_end, seen, training, known=known, **settings)
    if protocol.learn_weights:
        recogniser = with_learnt_balance(recogniser, seen, **settings)
    trained_s = time.perf_counter()
    tested: list[Tested] = []
    for snr_db in protocol.snrs_db:
        fed = recogniser.feed(in_noise(unseen, snr_db, training.seed, protocol.noise), workers)
        scores = recogniser.score(fed, **settings)
        if not tested:
            leads_ms = _leads_ms(recogniser.shared, fed, settings)
        weights = {name: own.tolist() for name, own in scores.weights.items()}
        tested.append(Tested(log_likelihoods=scores.speakers.tolist(), ratios=scores.ratios.tolist(), weights=weights))
    return Fold(
        speakers=list(recogniser.speakers),
        tested=tested,
        leads_ms=leads_ms,
        notes=list(dict.fromkeys([*recogniser.notes, *notes])),
        exact=recogniser.shared.history.exact,
        parameters=int(recogniser.shared.free_parameters),
        train_s=trained_s - began_s,
        test_s=time.perf_counter() - trained_s,
    )


def _leads_ms(model: Model, fed: Fed, settings: Settings) -> list[int]:
    """How much earlier the first stream enters each word than the second. Empty for a model of one stream."""
    if len(model.graph.roles.position) < 2:
        return []
    words = word_times(model, cut(model, fed, settings.get("workers")).fed, **settings)
    if model.graph.roles.units is not None:
        words = words[words["position"] > 0]  # both streams must begin a piece together
    return (1000 * words["lead_s"]).round().astype(int).tolist()
