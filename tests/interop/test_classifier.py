import pickle

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import dbnav
from dbnav import DbnavError
from dbnav.interop.classifier import SequenceClassifier

HMM = {
    "constants": {"size": 2},
    "nodes": {
        "state": {"states": "size", "parents": ["prev(state)"], "table": "learn"},
        "x": {"observed": True, "parents": ["state"], "gaussian": "learn"},
    },
}


@pytest.fixture(scope="module")
def rhythms():
    """Two classes with the same values, which only their order tells apart."""
    rng, sequences = np.random.default_rng(0), []
    for change in [0.1, 0.9] * 12:
        length = rng.integers(30, 50)
        sequences.append(4 * (np.cumsum(rng.random(length) < change) % 2) + rng.normal(size=length))
    return sequences, np.array(["slow", "fast"] * 12)


def test_cross_validation(rhythms):
    assert cross_val_score(SequenceClassifier(HMM, max_iter=10), *rhythms, cv=3).tolist() == [1, 1, 1]


def test_a_search_over_constants_is_the_same_in_two_processes(rhythms):
    grid = {"constants__size": [1, 2], "max_iter": [5]}
    classifier = SequenceClassifier(dbnav.load(HMM))
    one, two = (GridSearchCV(classifier, grid, cv=2, scoring="neg_log_loss", n_jobs=n).fit(*rhythms) for n in (1, 2))
    assert two.best_params_["constants__size"] == 2
    assert two.best_estimator_.models_[0].states("state") == [0, 1]
    np.testing.assert_allclose(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"], rtol=1e-9)
    assert classifier.constants is None


def test_probabilities_follow_bayes_rule():
    rng = np.random.default_rng(1)
    sequences, labels = rng.normal(size=(9, 4, 1)), np.array([7, 7, 3] * 3)
    classifier = SequenceClassifier(HMM | {"prior": 0}, {"size": 1}).fit(sequences, labels)
    joint = [
        norm(own.mean(), own.std()).logpdf(sequences).sum(axis=(1, 2)) + np.log(len(own) / 9)
        for own in (sequences[labels == 3], sequences[labels == 7])
    ]
    for each in classifier, pickle.loads(pickle.dumps(classifier)):
        np.testing.assert_allclose(each.predict_proba(sequences), softmax(np.transpose(joint), axis=1), atol=1e-9)
    with pytest.raises(NotFittedError):
        clone(classifier).predict(sequences)


def test_dictionaries_carry_inputs():
    model, sequences = dbnav.load("word-lengths"), []
    for number, sentence in enumerate(["two oh", "seven"] * 6):
        drawn = model.sample(500, {"sentence": sentence}, seed=number)["observation"]
        sequences.append({"observation": drawn + 2 * (number % 3 == 0), "sentence": sentence})
    labels = np.arange(12) % 3 == 0
    assert SequenceClassifier("word-lengths").fit(sequences, labels).score(sequences, labels) == 1


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks():
    """They pass rows of numbers, each of which is a sequence here. Those that fail count columns or match wording."""
    independent = {"nodes": {"x": {"observed": True, "gaussian": "learn"}}}
    results = check_estimator(SequenceClassifier(independent, max_iter=1), on_fail=None)
    assert len(results) > 40
    assert {result["check_name"].removeprefix("check_") for result in results if result["status"] == "failed"} <= {
        *("n_features_in", "n_features_in_after_fitting", "classifiers_train"),  # sequences differ in length
        "classifier_data_not_an_array",  # a DataFrame could be one sequence or many, so it is refused
        *("dtype_object", "estimators_empty_data_messages", "fit2d_predict1d"),  # refused in other words
    }


def test_mistakes(rhythms):
    sequences, labels = rhythms
    with pytest.raises(DbnavError, match=r"sequence 3: .*inf"):
        SequenceClassifier(HMM).fit([*sequences[:3], [np.inf]], labels[:4])
    with pytest.raises(DbnavError, match="Did you mean 'size'"):
        SequenceClassifier(HMM).set_params(constants__sise=3).fit(sequences, labels)
    with pytest.raises(DbnavError, match="observes 2 nodes"):
        SequenceClassifier("umbrella").fit(sequences, labels)
    coin = {"nodes": {"x": {"states": 3, "observed": True, "table": "learn", "prior": 0}}}
    with pytest.raises(DbnavError, match="sequence 1: it is impossible in every class"):
        SequenceClassifier(coin).fit([[0], [1]], [0, 1]).predict([[0], [2]])
