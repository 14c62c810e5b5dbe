"""Cross-validated, text-prompted speaker identification, with the same folds, noise and seeds for every model."""

import operator
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dbnav.corpora.manifest import Manifest, Utterance
from dbnav.engine.options import Settings, read_options
from dbnav.errors import DbnavError, refuse
from dbnav.features import FrontEnd
from dbnav.loading import share_out
from dbnav.model import Model
from dbnav.recordings.alignment import word_times
from dbnav.recordings.feeding import Known, check_features, choose_front_end, feed, position_nodes, read_ahead
from dbnav.recordings.prompting import load_for, units_for
from dbnav.recordings.units import cut
from dbnav.speakers import resuming, statistics
from dbnav.speakers.conditions import check_noise, in_noise
from dbnav.speakers.folds import assign_folds
from dbnav.speakers.recogniser import Recogniser, Training
from dbnav.support.parallel import threads_each, when_done
from dbnav.support.tables import write_table

TABLES = ("results", "trials", "tests", "confusions", "models", "leads")
Progress = Callable[[int, int, str], None]
Fold = dict[str, Any]
"""One model's results in one fold, fit for JSON."""


@dataclass(frozen=True)
class Protocol:
    """Train as `training` says, and test in `noise` at each of `snrs_db`. An SNR of infinity adds none."""

    training: Training = field(default_factory=Training)
    snrs_db: Sequence[float] = (30, 20, 10, 0)
    noise: str = "white"
    folds: int | None = None
    silence: bool = True
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Set in each model that declares them."""
    features: Mapping[str, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=lambda: Settings())

    def __post_init__(self) -> None:
        if not len(self.snrs_db):
            raise DbnavError("a comparison needs at least one test SNR")
        for snr_db in self.snrs_db:
            check_noise(snr_db, self.noise)
        levels = sorted({float(snr_db) for snr_db in self.snrs_db}, reverse=True)
        object.__setattr__(self, "snrs_db", tuple(int(each) if each.is_integer() else each for each in levels))


@dataclass(frozen=True)
class Comparison:
    """docs/speakers.md lists the tables' columns."""

    results: pd.DataFrame
    trials: pd.DataFrame
    tests: pd.DataFrame
    confusions: pd.DataFrame
    models: pd.DataFrame
    leads: pd.DataFrame
    settings: Mapping[str, Any]
    notes: Sequence[str]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in TABLES}

    def save(self, folder: str | os.PathLike[str]) -> None:
        for name, table in self.tables.items():
            write_table(table, Path(folder, f"{name}.csv"))


def compare(
    manifest: Manifest,
    sources: Sequence[str | os.PathLike[str]],
    protocol: Protocol | None = None,
    progress: Progress | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
) -> Comparison:
    """In each fold, train one model on all speakers, adapt it to each, and give each test utterance to the best score.

    Finished folds are kept in the folder `checkpoints`, and used again if nothing that decided them has changed.
    """
    protocol, utterances = protocol or Protocol(), manifest.utterances
    if len({utterance.speaker for utterance in utterances}) < 2:
        raise DbnavError(f"{manifest.path}: speaker identification needs two or more speakers")
    models, workers = _load(sources, utterances, protocol), protocol.settings.get("workers")
    front_ends = {name: choose_front_end(model, utterances, protocol.features) for name, model in models.items()}
    read_ahead(_distinct(front_ends), utterances, workers)
    folds = assign_folds(utterances, protocol.folds, workers)
    done = _run_folds(models, front_ends, utterances, folds, protocol, progress, checkpoints)
    return _gather(manifest, front_ends, protocol, done)


def _load(
    sources: Sequence[str | os.PathLike[str]], utterances: Sequence[Utterance], protocol: Protocol
) -> dict[str, Model]:
    if not (sources := list(dict.fromkeys(sources))):
        raise DbnavError("a comparison needs at least one model")
    models = []
    for source, constants in zip(sources, share_out(protocol.constants, sources), strict=True):
        models.append(
            model := load_for(source, utterances, constants, protocol.silence, units=units_for(utterances, None, None))
        )
        read_options(model.graph, protocol.settings)
        if model.history.stopped:
            refuse([f"{source}: it is already trained, perhaps on the test data; give its YAML file"])
    check_features(models, protocol.features)
    names = [model.name for model in models]
    return {
        name if names.count(name) == 1 else str(source): model
        for name, source, model in zip(names, sources, models, strict=True)
    }


def _run_folds(
    models: Mapping[str, Model],
    front_ends: Mapping[str, FrontEnd],
    utterances: Sequence[Utterance],
    folds: np.ndarray,
    protocol: Protocol,
    progress: Progress | None,
    checkpoints: str | os.PathLike[str] | None,
) -> dict[tuple[str, int], Fold]:
    keys = [(name, fold) for name in models for fold in range(folds.max() + 1)]
    files, done = {}, {}
    if checkpoints is not None:
        decisive = replace(protocol, folds=None, settings={**protocol.settings, "workers": None})
        run = resuming.digest(resuming.corpus_digest(utterances), folds.tolist(), decisive)
        own = {name: resuming.model_digest(model, front_ends[name]) for name, model in models.items()}
        files = {(name, fold): Path(checkpoints, resuming.digest(run, own[name], fold)) for name, fold in keys}
        done = {key: found for key, file in files.items() if (found := resuming.recall(file))}
    # Every model's first fold comes first, so that a fault in any of them shows early.
    waiting = sorted((key for key in keys if key not in done), key=lambda key: key[1])
    workers = protocol.settings.get("workers")
    each = replace(protocol, settings={**protocol.settings, "workers": threads_each(len(waiting), workers)})
    # Folds share one copy of the training frames. Several front-ends would each keep one, to the end of the run.
    known: Known | None = {} if len(_distinct(front_ends)) == 1 else None
    tasks = [
        partial(_run_fold, models[name], front_ends[name], utterances, folds == fold, each, known)
        for name, fold in waiting
    ]
    if progress:
        progress(len(done), len(keys), "kept from an earlier run" if done else "training")

    def take(number: int, found: Fold) -> None:
        name, fold = waiting[number]
        done[name, fold] = found
        if files:
            resuming.keep(files[name, fold], found)
        if progress:
            progress(len(done), len(keys), f"{name}, fold {fold + 1}")

    when_done(operator.call, tasks, take, workers)
    return {key: done[key] for key in keys}


def _run_fold(
    model: Model,
    front_end: FrontEnd,
    utterances: Sequence[Utterance],
    tested: np.ndarray,
    protocol: Protocol,
    known: Known | None,
) -> Fold:
    training, settings, workers = protocol.training, protocol.settings, protocol.settings.get("workers")
    seen, unseen = list(compress(utterances, ~tested)), list(compress(utterances, tested))
    began_s = time.perf_counter()
    front_end = training.fitted(front_end, seen)
    _, learnt = front_end.state()
    known = {} if known is None or learnt else known  # what was fitted on this fold serves no other
    # Before training, one error names every recording that is too short for its words, in whichever part it is.
    feed(model, front_end, in_noise(utterances, training.snr_db, training.seed), workers, known)
    recogniser = Recogniser.train(model, front_end, seen, training, known=known, **settings)
    trained_s, names, trials, leads = time.perf_counter(), list(recogniser.speakers), [], []
    for snr_db in protocol.snrs_db:
        fed = recogniser.feed(in_noise(unseen, snr_db, training.seed, protocol.noise), workers)
        scores = recogniser.score(fed, **settings)
        for row, (number, own) in enumerate(zip(np.flatnonzero(tested).tolist(), scores.speakers, strict=True)):
            true = names.index(utterances[number].speaker)
            figures = {"score": own[true], "margin": own[true] - np.delete(own, true).max()}
            figures |= {f"weight:{name}": weights[row] for name, weights in scores.weights.items()}
            trial = {"snr": snr_db, "utterance": number, "predicted": names[own.argmax()]}
            trials.append(trial | {name: round(float(value), 4) for name, value in figures.items()})
        if snr_db == protocol.snrs_db[0] and len(position_nodes(model)) > 1:
            times = word_times(recogniser.shared, cut(recogniser.shared, fed, workers).fed, **settings)
            leads = (1000 * times["lead_s"]).round().astype(int).tolist()
    return {
        "trials": trials,
        "leads_ms": leads,
        "notes": list(recogniser.notes),
        "exact": recogniser.shared.history.exact,
        "parameters": int(recogniser.shared.free_parameters),
        "train_s": trained_s - began_s,
        "test_s": time.perf_counter() - trained_s,
    }


def _distinct(front_ends: Mapping[str, FrontEnd]) -> list[FrontEnd]:
    return list({repr(front_end.state()[0]): front_end for front_end in front_ends.values()}.values())


def _gather(
    manifest: Manifest, front_ends: Mapping[str, FrontEnd], protocol: Protocol, done: Mapping[tuple[str, int], Fold]
) -> Comparison:
    utterances, folder = manifest.utterances, manifest.path.absolute().parent.resolve()
    paths = [Path(os.path.relpath(each.recording.path, folder)).as_posix() for each in utterances]
    rows = []
    for (name, fold), found in done.items():
        for trial in map(dict, found["trials"]):
            number, snr, predicted = (trial.pop(key) for key in ("utterance", "snr", "predicted"))
            speaker, text = utterances[number].speaker, " ".join(utterances[number].words)
            row = {"model": name, "fold": fold + 1, "snr": snr, "path": paths[number], "text": text, "speaker": speaker}
            rows.append({**row, "predicted": predicted, "correct": int(predicted == speaker), **trial})
    trials = pd.DataFrame(rows)
    facts, costs = [], []
    for name, front_end in front_ends.items():
        own = [found for (model, _), found in done.items() if model == name]
        domain = front_end.noise_domain(utterances[0].recording)
        facts.append({
            "model": name,
            "protocol": protocol.training.protocol,
            "inference": "exact" if all(found["exact"] for found in own) else "approximate",
            "features": "; ".join(f"{node} = {text}" for node, text in front_end.describe().items()),
            "noise": f"{protocol.noise} ({domain})" if domain else "none",
            "data": "simulated" if manifest.simulated else "recorded",
        })  # fmt: skip
        seconds = {key: round(sum(found[key] for found in own), 2) for key in ("train_s", "test_s")}
        costs.append({"model": name, "parameters": max(found["parameters"] for found in own), **seconds})
    leads = [(name, lead_ms) for (name, _), found in done.items() for lead_ms in found["leads_ms"]]
    settings = {
        "manifest": manifest.path.name,
        "speakers": trials["speaker"].nunique(),
        "utterances": len(utterances),
        "folds": trials["fold"].nunique(),
        "folds_by": "session" if utterances[0].session else "repetition",
        "protocol": protocol.training.protocol,
        "train_snr_db": protocol.training.snr_db,
        "noise": protocol.noise,
        "silence": protocol.silence,
        "constants": dict(protocol.constants),
        **{key: value for key, value in protocol.settings.items() if key != "workers" and value is not None},
        "seed": protocol.training.seed,
    }
    return Comparison(
        results=statistics.accuracies(trials).merge(pd.DataFrame(facts), on="model"),
        trials=trials,
        tests=statistics.paired_tests(trials),
        confusions=statistics.confusions(trials),
        models=pd.DataFrame(costs),
        leads=pd.DataFrame(leads, columns=["model", "lead_ms"]).value_counts(sort=False).reset_index(),
        settings=settings,
        notes=list(dict.fromkeys(note for found in done.values() for note in found["notes"])),
    )
