import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_rel
from sklearn.metrics import roc_curve

from dbnav.speakers import statistics
from dbnav.speakers.verification import verification


def trials_of(speakers, **right):
    parts = [
        pd.DataFrame({"model": model, "snr": 0, "speaker": speakers, "correct": own}) for model, own in right.items()
    ]
    return pd.concat(parts).astype({"correct": int})


@settings(max_examples=25)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60))
def test_wilsons_interval_and_mcnemars_test_agree_with_scipy_and_bound_ours(pairs):
    a, b = np.array(pairs).T
    trials = trials_of(np.arange(len(a)) % 4, a=a, b=b)
    row = statistics.accuracies(trials).iloc[0]
    low, high = binomtest(int(a.sum()), len(a)).proportion_ci(method="wilson")
    assert statistics.wilson(a.mean(), len(a)) == pytest.approx((low, high), abs=1e-12)
    assert row["accuracy"] == pytest.approx(100 * a.mean(), abs=0.00006)
    assert 0 <= row["low"] <= 100 * low + 1e-4 and 100 * high - 1e-4 <= row["high"] <= 100
    [test] = statistics.paired_tests(trials).to_dict("records")
    wins, losses = int((a > b).sum()), int((a < b).sum())
    assert (test["only_first"], test["only_second"]) == (wins, losses)
    assert test["p_mcnemar"] == pytest.approx(binomtest(wins, wins + losses).pvalue if wins + losses else 1, rel=1e-9)
    assert test["p"] >= test["p_mcnemar"] and test["low"] <= test["difference"] <= test["high"]


def test_with_equal_numbers_of_trials_it_is_the_paired_t_test_on_speakers_accuracies():
    a, b = (np.arange(40) < np.array(right)[:, None] for right in ([40, 38, 10, 39, 25, 33], [20, 39, 12, 15, 20, 30]))
    [test] = statistics.paired_tests(trials_of(np.repeat(range(6), 40), a=a.ravel(), b=b.ravel())).to_dict("records")
    expected = ttest_rel(100 * a.mean(axis=1), 100 * b.mean(axis=1))
    assert test["p"] == pytest.approx(expected.pvalue, rel=1e-9) and test["p_mcnemar"] < 1e-6 < 0.05 < test["p"]
    assert [test["low"], test["high"]] == pytest.approx(expected.confidence_interval(), abs=0.006)


def test_intervals_hold_their_level_when_speakers_differ():
    """Ten simulated speakers, whose own accuracies are drawn around 70%, have 60 trials each."""
    rng, speakers, covers = np.random.default_rng(0), np.repeat(range(10), 60), []
    for _ in range(1000):
        right = (rng.random(600) < rng.beta(3.5, 1.5, 10)[speakers]).astype(float)
        counts = statistics.effective_trials(right, speakers), len(right)
        covers.append([low <= 0.7 <= high for low, high in (statistics.wilson(right.mean(), n) for n in counts)])
    ours, independent = np.mean(covers, axis=0)
    assert 0.93 <= ours <= 0.97 and independent < 0.55


@given(st.integers(0, 1000))
@settings(max_examples=15)
def test_verification_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    speakers = np.r_[0, rng.integers(0, 5, 79)]  # speaker 4 is a stranger
    is_target = speakers[:, None] == np.arange(4)
    matrix = rng.normal(2.0 * is_target).round(rng.integers(0, 4))  # with ties
    scores = pd.DataFrame(matrix, columns=[f"score:{n}" for n in range(4)])
    rates, det = verification(scores.assign(model="a", snr=0, speaker=speakers.astype(str)))
    false_alarms, hits, thresholds = roc_curve(is_target.ravel(), matrix.ravel(), drop_intermediate=False)
    assert rates["min_dcf"][0] == pytest.approx((1 - hits + 99 * false_alarms).min(), abs=0.00006)
    gaps = np.abs(1 - hits - false_alarms)
    nearest = 50 * (1 - hits + false_alarms)[gaps < gaps.min() + 1e-12]
    assert np.abs(nearest - rates["eer"][0]).min() < 0.00006
    points = pd.DataFrame({"miss": 100 - 100 * hits, "false_alarm": 100 * false_alarms}, index=thresholds.round(6))
    np.testing.assert_allclose(det[["miss", "false_alarm"]], points.loc[det["threshold"]], atol=1e-6)
    assert (rates["targets"][0], rates["non_targets"][0]) == (is_target.sum(), (~is_target).sum())


def test_holm():
    np.testing.assert_allclose(statistics.holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])


def test_equal_error_of_two_normals():
    rng = np.random.default_rng(0)
    threshold, rate = statistics.equal_error(rng.normal(2, 1, 50_000), rng.normal(0, 1, 30_000))
    assert threshold == pytest.approx(1, abs=0.02) and rate == pytest.approx(0.1587, abs=0.004)
    assert statistics.equal_error(np.array([3.0, 4]), np.array([0.0, 1])) == (2, 0)
