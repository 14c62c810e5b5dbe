"""Speaker identification and verification, with the same folds, noise and seeds for every model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dbnav.corpora.manifest import Manifest, Utterance
from dbnav.engine.options import read_options
from dbnav.errors import DbnavError
from dbnav.model.loading import share_out
from dbnav.recordings.corpus import open_corpus, relative_paths
from dbnav.recordings.feeding import check_features, choose_front_end, read_ahead
from dbnav.recordings.prompting import load_for, units_for, vocabulary
from dbnav.speakers import statistics
from dbnav.speakers.folds import assign_folds, check_test_set
from dbnav.speakers.protocol import Protocol
from dbnav.speakers.trials import NEVER_TESTED, Fold, Progress, System, distinct_front_ends, run_folds
from dbnav.speakers.verification import SCORE, verification
from dbnav.support.runs import written_with_tables

TABLES = ("results", "trials", "tests", "confusions", "models", "leads", "scores", "verification", "det")


@dataclass(frozen=True)
class Comparison:
    """docs/comparing.md lists the tables' columns."""

    results: pd.DataFrame
    trials: pd.DataFrame
    tests: pd.DataFrame
    confusions: pd.DataFrame
    models: pd.DataFrame
    leads: pd.DataFrame
    scores: pd.DataFrame
    verification: pd.DataFrame
    det: pd.DataFrame
    settings: Mapping[str, Any]
    notes: Sequence[str]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in TABLES}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables as CSV files, in place of whatever another comparison wrote there."""
        with written_with_tables(folder, self.tables, "comparison"):
            pass


def compare(
    manifest: Manifest | str | os.PathLike[str],
    sources: Sequence[str | os.PathLike[str]],
    protocol: Protocol | None = None,
    progress: Progress | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    *,
    test: Manifest | str | os.PathLike[str] | None = None,
) -> Comparison:
    """In each fold, train one model on all speakers, adapt it to each, and give each test utterance to the best score.

    `manifest` may also be a folder with a folder for each speaker. With a second corpus `test` there is one fold, which
    trains on all of the first. Finished folds are kept in the folder `checkpoints`, and used again if nothing that
    decided them has changed.
    """
    protocol, corpora = protocol or Protocol(), [open_corpus(each) for each in (manifest, test) if each is not None]
    if len({utterance.speaker for utterance in corpora[0].utterances}) < 2:
        raise DbnavError(f"{corpora[0].path}: speaker identification needs two or more speakers")
    if test is not None and protocol.folds is not None:
        raise DbnavError("a separate test set takes the place of cross-validation, so there are no folds to count")
    utterances, workers = [each for corpus in corpora for each in corpus.utterances], protocol.settings.get("workers")
    systems = _systems(sources, utterances, protocol)
    read_ahead(distinct_front_ends(systems), utterances, workers)
    if test is None:
        folds, notes = assign_folds(utterances, protocol.folds, workers), []
    else:
        notes = check_test_set(corpora[0], corpora[1], workers)
        folds = np.repeat([NEVER_TESTED, 0], [len(corpus.utterances) for corpus in corpora])
    done = run_folds(systems, utterances, folds, protocol, progress, checkpoints)

    trials, scores = _trials_and_scores(corpora, folds, protocol, done)
    facts = [{"model": name, **_facts(systems[name], own, corpora, protocol)} for name, own in done.items()]
    leads = [(name, lead_ms) for name, own in done.items() for fold in own for lead_ms in fold["leads_ms"]]
    notes += [note for own in done.values() for fold in own for note in fold["notes"]]
    error_rates, det = verification(scores)
    return Comparison(
        results=statistics.accuracies(trials).merge(pd.DataFrame(facts), on="model"),
        trials=trials,
        tests=statistics.paired_tests(trials),
        confusions=statistics.confusions(trials),
        models=pd.DataFrame([{"model": name, **_costs(own)} for name, own in done.items()]),
        leads=pd.DataFrame(leads, columns=["model", "lead_ms"]).value_counts(sort=False).reset_index(),
        scores=scores,
        verification=error_rates,
        det=det,
        settings=_settings(corpora, folds, protocol),
        notes=list(dict.fromkeys(notes)),
    )


def _systems(
    sources: Sequence[str | os.PathLike[str]], utterances: Sequence[Utterance], protocol: Protocol
) -> dict[str, System]:
    """Each model under its name, or under its file's if two have the same name."""
    sources = list(dict.fromkeys(sources))
    if not sources:
        raise DbnavError("a comparison needs at least one model")
    models, units = [], units_for(utterances, protocol.units, protocol.lexicon)
    for source, constants in zip(sources, share_out(protocol.constants, sources), strict=True):
        model = load_for(source, utterances, constants, protocol.silence, lexicon=protocol.lexicon, units=units)
        read_options(model.graph, protocol.settings)
        if model.history.stopped:
            raise DbnavError(f"{source}: it is already trained, perhaps on the test data; give its YAML file")
        models.append(protocol.training.suited(model, constants))
    check_features(models, protocol.features)
    names, systems = [model.name for model in models], {}
    for source, model in zip(sources, models, strict=True):
        name = model.name if names.count(model.name) == 1 else str(source)
        systems[name] = System(model, choose_front_end(model, utterances, protocol.features))
    return systems


def _trials_and_scores(
    corpora: Sequence[Manifest], folds: np.ndarray, protocol: Protocol, done: Mapping[str, Sequence[Fold]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row of each for every model, SNR and test utterance. One of a speaker who is not enrolled has only scores."""
    utterances = [each for corpus in corpora for each in corpus.utterances]
    about = pd.DataFrame({
        "path": [path for corpus in corpora for path in relative_paths(corpus)],
        "text": [" ".join(each.words) for each in utterances],
        "speaker": [each.speaker for each in utterances],
    })  # fmt: skip
    trials, scores = [], []
    for model, own in done.items():
        for number, fold in enumerate(own):
            names, rows = np.array(fold["speakers"]), about[folds == number].reset_index(drop=True)
            is_true = rows["speaker"].to_numpy(str)[:, None] == names
            for snr_db, tested in zip(protocol.snrs_db, fold["tested"], strict=True):
                table = pd.DataFrame({"model": model, "fold": number + 1, "snr": snr_db, **rows.to_dict("series")})
                ratios = pd.DataFrame(tested["ratios"], columns=[SCORE + name for name in names])
                scores.append(table.drop(columns="text").join(ratios.round(6)))
                logs = np.array(tested["log_likelihoods"])
                true, other = (np.where(chosen, logs, -np.inf).max(axis=1) for chosen in (is_true, ~is_true))
                table["predicted"] = names[logs.argmax(axis=1)]
                table["correct"] = (table["predicted"] == table["speaker"]).astype(int)
                figures = {"score": true, "margin": true - other}
                figures |= {f"weight:{stream}": weights for stream, weights in tested["weights"].items()}
                trials.append(table.join(pd.DataFrame(figures).round(4))[is_true.any(axis=1)])
    return pd.concat(trials, ignore_index=True), pd.concat(scores, ignore_index=True)


def _facts(system: System, folds: Sequence[Fold], corpora: Sequence[Manifest], protocol: Protocol) -> dict[str, Any]:
    """What a reader must know of how one model's accuracies came about."""
    domain = system.front_end.noise_domain(corpora[-1].utterances[0].recording)
    roles = system.model.graph.roles
    if roles.transcript is None:
        prompt = "nothing"
    elif roles.units is not None:
        prompt = f"{len(vocabulary(system.model))} learnt units"
    else:
        prompt = "phones" if roles.lexicon else "words"
    return {
        "protocol": protocol.training.protocol,
        "inference": "exact" if all(fold["exact"] for fold in folds) else "approximate",
        "features": "; ".join(f"{node} = {text}" for node, text in system.front_end.describe().items()),
        "noise": f"{protocol.noise} ({domain})" if domain else "none",
        "data": "simulated" if any(corpus.simulated for corpus in corpora) else "recorded",
        "prompt": prompt,
        "enrolled": len(folds[0]["speakers"]),
    }


def _costs(folds: Sequence[Fold]) -> dict[str, float]:
    return {
        "parameters": max(fold["parameters"] for fold in folds),
        "train_s": round(sum(fold["train_s"] for fold in folds), 2),
        "test_s": round(sum(fold["test_s"] for fold in folds), 2),
    }


def _settings(corpora: Sequence[Manifest], folds: np.ndarray, protocol: Protocol) -> dict[str, Any]:
    utterances = corpora[0].utterances
    settings: dict[str, Any] = {
        "manifest": corpora[0].path.name,
        "speakers": len({each.speaker for each in utterances}),
        "utterances": len(utterances),
        "folds": int(folds.max()) + 1,
        "folds_by": "session" if utterances[0].session else "repetition",
    }
    if len(corpora) > 1:
        settings |= {"folds_by": "test set", "test": corpora[1].path.name, "tested": len(corpora[1].utterances)}
    if protocol.lexicon is not None:
        settings["lexicon"] = os.path.basename(protocol.lexicon)
    return settings | {
        "protocol": protocol.training.protocol,
        "train_snr_db": protocol.training.snr_db,
        "noise": protocol.noise,
        "silence": protocol.silence,
        "constants": dict(protocol.constants),
        **{key: value for key, value in protocol.settings.items() if key != "workers" and value is not None},
        "seed": protocol.training.seed,
    }
