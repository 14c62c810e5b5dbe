"""Discriminative training, where its optimum is known: on one frame it is logistic regression."""

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

import dbnav
from dbnav.interop import SequenceClassifier


def skewed_classes(count=400):
    """Two classes that are far from Gaussian, so that the best fit is not the best classifier."""
    rng = np.random.default_rng(0)
    classes = np.arange(count) % 2
    return np.where(classes, 1 + rng.exponential(2, count), rng.normal(0, 1, count)), classes


def test_labels_of_single_frames_reach_logistic_regression():
    x, classes = skewed_classes()
    gaussian = {"observed": True, "parents": ["c"], "gaussian": {"covariance": "tied"}}
    frames = {"c": classes, "x": x}
    fitted = dbnav.load({"nodes": {"c": {"states": 2, "table": "learn"}, "x": gaussian}}).fit(frames)
    trained = dbnav.discriminate_labels(fitted, frames, "c", steps=300, smoothing=0)
    best = LogisticRegression(C=1e9, tol=1e-10).fit(x[:, None], classes).predict_log_proba(x[:, None])
    before, after = (each.score(frames) - each.score({"x": x}) for each in (fitted, trained))
    optimum = best[np.arange(len(x)), classes].sum()
    assert before < optimum - 10
    assert after == pytest.approx(optimum, abs=0.05)


def test_classes_of_single_frames_reach_logistic_regression_on_squares():
    x, classes = skewed_classes()
    frames, blank = (
        [{"x": [value]} for value in x],
        dbnav.load({"nodes": {"x": {"observed": True, "gaussian": "learn"}}}),
    )
    fitted = [blank.fit(frames[k::2]) for k in (0, 1)]
    trained = dbnav.discriminate_classes(fitted, frames, classes, steps=60, smoothing=0)
    squares = np.c_[x, x**2]
    best = LogisticRegression(C=1e9, tol=1e-10).fit(squares, classes).predict_log_proba(squares)
    before, after = (log_softmax(dbnav.score_models(each, frames), axis=1) for each in (fitted, trained))
    before, after, optimum = (each[np.arange(len(x)), classes].sum() for each in (before, after, best))
    assert before < optimum - 10
    assert optimum - 0.1 * (optimum - before) < after <= optimum


def test_the_classifier_offers_it():
    x, classes = skewed_classes(100)
    model = {"nodes": {"x": {"observed": True, "gaussian": "learn"}}}
    plain, trained = (SequenceClassifier(model, discriminative=each).fit(x[:, None], classes) for each in (False, True))
    before, after = (each.predict_log_proba(x[:, None])[np.arange(100), classes].sum() for each in (plain, trained))
    assert after > before + 1


def test_mistakes():
    model = dbnav.load("umbrella")
    with pytest.raises(dbnav.DbnavError, match="no labels for a hidden node 'rain'"):
        dbnav.discriminate_labels(model, {"umbrella": [1]}, "rain")
    with pytest.raises(dbnav.DbnavError, match="a sequence for each model"):
        dbnav.discriminate_classes([model, model], [{"umbrella": [1]}], [0])
