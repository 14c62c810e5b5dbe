"""The multiple correlation R = sqrt(1 - squared error / squared deviation), in sample and cross-validated."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from dbnav.analysis.correlation.labelling import SPEECH, Labelling, Spans
from dbnav.analysis.correlation.pairing import PREDICTORS, VIDEO, Folds, Pair
from dbnav.corpora.labels import Span
from dbnav.errors import DbnavError
from dbnav.features.joint.regression import Sums, add_to, choose_strength, nested_errors, ridge, total

MEASURES = ["r", "r_cv", "r_speech", "r_speech_cv"]
FLAG, LABEL = "speech flag", "class label"
FRAMES_A_WEIGHT = 2
"""Least squares needs this many training frames for each weight; with one, its R is 1 whatever the data."""
FEWEST_RIDGE_FRAMES = 100

Fit = Callable[[Sequence[Sums], Sums], np.ndarray]
"""(training folds, test) -> (sizes, channels) squared errors on the test."""


def least_squares(training: Sequence[Sums], test: Sums) -> np.ndarray:
    """A row for each number of predictors, from 1."""
    return nested_errors(total(training), test)[1:]


def ridge_regression(training: Sequence[Sums], test: Sums) -> np.ndarray:
    """One row. The strength is chosen among the training folds."""
    return test.errors(ridge(total(training), choose_strength(training)))[None]


def correlations(folds: Folds, first_tested: int, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """R for each size and channel: fitted to all the frames, and with each fold predicted from the others."""
    whole, tested = total(folds.values()), [fold for fold in folds if fold >= first_tested]
    errors = sum(fit([folds[other] for other in sorted(folds) if other != fold], folds[fold]) for fold in tested)
    in_sample = fit([folds[fold] for fold in sorted(folds)], whole)
    return _r(in_sample, whole), _r(np.asarray(errors), total(folds[fold] for fold in tested))


def overall(pair: Pair, speech: Labelling | None, use_ridge: bool = False) -> pd.DataFrame:
    """A row for each predictor, number of video dimensions and channel, with the `MEASURES`.

    Ridge regression has only the full number of dimensions. Without `speech`, there are no columns for it.
    """
    spans = _as_speech(speech.spans) if speech else [()] * len(pair.audio.features)
    fit, tables = ridge_regression if use_ridge else least_squares, []
    for predictor in PREDICTORS:
        pair.corpus.report(f"Regression on the {predictor}")
        groups = pair.sums(predictor, spans)
        columns: dict[str, np.ndarray] = {}
        folds = _merged(groups.values())
        _check(pair, folds, "frames", use_ridge)
        columns["r"], columns["r_cv"] = correlations(folds, pair.first_tested, fit)
        if speech:
            folds = groups.get(SPEECH, {})
            _check(pair, folds, "speech frames", use_ridge)
            columns["r_speech"], columns["r_speech_cv"] = correlations(folds, pair.first_tested, fit)
        tables.append(_table(predictor, columns, pair.video.features[0].values[0].size))
        if predictor == VIDEO and speech:
            alone = dict(zip(MEASURES, _label_alone(list(groups.values()), pair.first_tested), strict=False))
            flag = _table(FLAG, alone, 0)
        del groups, folds  # with context they are large, and the next predictor's are built before these would go
    return pd.concat([*tables, flag] if speech else tables, ignore_index=True)


def by_class(pair: Pair, classes: Labelling, speech: Labelling) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A regression inside each class that has enough frames, and the control in which the label alone predicts.

    The first table has a row for each predictor, class and channel. The second is like `overall`'s.
    """
    pair.corpus.report("Regression within each class")
    sums = {predictor: pair.sums(predictor, classes.spans) for predictor in PREDICTORS}
    labels = sorted(sums[VIDEO].keys() - {""})
    usable = [name for name in labels if all(_enough(each.get(name, {}), pair.first_tested) for each in sums.values())]
    if rare := [name for name in labels if name not in usable]:
        shown = ", ".join(rare if len(rare) <= 8 else [*rare[:8], "..."])
        pair.corpus.notes[f"{len(rare)} of {len(labels)} classes have too few frames for a regression: {shown}"] = None
    rows = [
        (predictor, name, sum(part.count for part in groups[name].values()), channel, r, r_cv)
        for predictor, groups in sums.items()
        for name in usable
        for r_by_size, r_cv_by_size in [correlations(groups[name], pair.first_tested, least_squares)]
        for channel, (r, r_cv) in enumerate(zip(r_by_size[-1], r_cv_by_size[-1], strict=True), 1)
    ]
    alone = _label_alone(list(sums[VIDEO].values()), pair.first_tested)
    alone += _label_alone(list(pair.sums(VIDEO, classes.spans, only=speech.spans).values()), pair.first_tested)
    within = pd.DataFrame(rows, columns=["predictor", "class", "frames", "channel", "r", "r_cv"])
    return within, _table(LABEL, dict(zip(MEASURES, alone, strict=True)), 0)


def _label_alone(groups: Sequence[Folds], first_tested: int) -> tuple[np.ndarray, ...]:
    """Both R when a frame is predicted by its group's mean, or by the overall mean if training lacks the group."""
    groups = [{fold: Sums(s.xx[:1, :1], s.xy[:1], s.yy) for fold, s in group.items()} for group in groups]
    everything = _merged(groups)
    tested = [fold for fold in everything if fold >= first_tested]

    def errors(test: Sums, training: Iterable[Sums]) -> np.ndarray:
        known = total(training)
        return test.errors(known.xy / known.count)

    def others(folds: Folds, fold: int) -> list[Sums]:
        return [sums for other, sums in folds.items() if other != fold]

    in_sample = sum(errors(total(group.values()), group.values()) for group in groups)
    held_out = sum(
        errors(group[fold], others(group, fold) or others(everything, fold))
        for group in groups
        for fold in group.keys() & tested
    )
    return (
        _r(np.array([in_sample]), total(everything.values())),
        _r(np.array([held_out]), total(everything[fold] for fold in tested)),
    )


def _r(errors: np.ndarray, frames: Sums) -> np.ndarray:
    """R is 0 where the prediction is worse than the mean, or there is nothing to predict."""
    scatter = frames.y_scatter
    return np.sqrt(np.clip(1 - np.divide(errors, scatter, out=np.ones_like(errors), where=scatter > 0), 0, 1))


def _table(predictor: str, columns: dict[str, np.ndarray], dims: int) -> pd.DataFrame:
    """(sizes, channels) arrays as rows; the last size is `dims`."""
    sizes, channels = np.indices(columns["r"].shape).reshape(2, -1)
    keys = {"predictor": predictor, "dims": dims - sizes[-1] + sizes, "channel": channels + 1}
    return pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})


def _as_speech(spans: Sequence[Spans]) -> Sequence[Spans]:
    return [[Span(SPEECH, span.start_s, span.end_s) for span in own] for own in spans]


def _merged(groups: Iterable[Folds]) -> Folds:
    merged: Folds = {}
    for group in groups:
        for fold, sums in group.items():
            add_to(merged, fold, sums)
    return merged


def _fewest_training(folds: Folds, first_tested: int) -> int:
    tested = [sums.count for fold, sums in folds.items() if fold >= first_tested]
    return sum(sums.count for sums in folds.values()) - max(tested) if tested else 0


def _enough(folds: Folds, first_tested: int) -> bool:
    return any(_fewest_training(folds, first_tested) >= FRAMES_A_WEIGHT * len(sums.xx) for sums in folds.values())


def _check(pair: Pair, folds: Folds, frames: str, use_ridge: bool) -> None:
    path, count = pair.corpus.path, _fewest_training(folds, pair.first_tested)
    if use_ridge and len(folds) < 3:
        raise DbnavError(f"{path}: ridge regression needs {frames} in three or more folds, to choose its strength.")
    if not (count >= FEWEST_RIDGE_FRAMES if use_ridge else _enough(folds, pair.first_tested)):
        raise DbnavError(
            f"{path}: the recordings are too short or too few: with a fold held out, {count} {frames} are left to fit "
            f"the {pair.video.features[0].values[0].size} values of '{pair.video.text}'."
        )
    whole = total(folds.values())
    if not whole.x_scatter.any():
        raise DbnavError(f"{path}: '{pair.video.text}' is constant over the {frames}, so it cannot predict anything.")
    if not whole.y_scatter.all():
        channel = whole.y_scatter.argmin() + 1
        raise DbnavError(
            f"{path}: value {channel} of '{pair.audio.text}' is constant over the {frames}, so it has no R."
        )
