"""The cues' scorers, their fusion and the threshold, on made-up numbers."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special, stats

from dbnav.corpora.manifest import Utterance
from dbnav.speakers.adapted_mixture import AdaptedMixture, Example
from dbnav.speakers.calibration import calibrate
from dbnav.speakers.cross_validation import cross_validate
from dbnav.speakers.cues import Reading, speakers_of
from dbnav.speakers.fusion import Evidence, Source, Trial, fit_sources, fused
from dbnav.speakers.rules import Rule
from dbnav.speakers.whitened_cosine import WhitenedCosine


def examples(rng, speakers=3):
    centres = rng.normal(size=(speakers, 4))
    return [
        Example((centres[s] + rng.normal(size=(80, 4)) * [1, 2, 3, 1] + 50).astype("f4"), s, 0.5)
        for s in range(speakers)
        for _ in range(3)
    ]


@settings(max_examples=5, deadline=None)
@given(st.integers(0, 1000))
def test_a_mixtures_score_is_the_expected_log_likelihood_ratio(seed):
    seen = examples(np.random.default_rng(seed))
    mixture = AdaptedMixture.fit(seen, 5, seed).with_speakers(seen, 4)
    means, deviations = mixture.centre + mixture.means * mixture.scale, np.sqrt(mixture.variances) * mixture.scale

    def log_densities(frames, means):
        return stats.norm.logpdf(frames[:, None], means, deviations).sum(axis=2)

    def counted(frames):
        posteriors = special.softmax(log_densities(frames, means) + np.log(mixture.weights), axis=1)
        return posteriors / np.sqrt(1 + posteriors.sum(axis=0) / 4)

    frames, expected = seen[4].frames[:30], []
    for speaker in range(3):
        own = [each.frames for each in seen if each.speaker == speaker]
        weights = np.vstack([counted(each) for each in own])
        adapted = (weights.T @ np.vstack(own) + 20 * means) / (weights.sum(axis=0)[:, None] + 20)
        gains = log_densities(frames, adapted) - log_densities(frames, means)
        expected.append(np.average(gains, weights=counted(frames)))
    scores, noisiness = mixture.score(frames)
    np.testing.assert_allclose(scores, [*expected, np.nan], atol=1e-4)
    assert noisiness == pytest.approx(0.5, abs=1e-4)


def test_the_shared_mixture_finds_two_clusters():
    rng = np.random.default_rng(0)
    seen = [Example(rng.normal(centre, 1, (count, 6)), 0, centre / 9) for centre, count in ((0, 3000), (9, 1000))]
    mixture = AdaptedMixture.fit(seen, 16, 0)
    is_far = (mixture.centre + mixture.means * mixture.scale)[:, 0] > 4.5
    assert mixture.weights[is_far].sum() == pytest.approx(0.25, abs=1e-3)
    np.testing.assert_allclose(mixture.noisiness, is_far, atol=1e-3)


def test_the_cosine_is_taken_under_the_covariance_within_speakers():
    seen = examples(np.random.default_rng(0))
    means = np.array([np.mean([each.frames for each in seen if each.speaker == s], axis=(0, 1)) for s in range(3)])
    within = np.cov(np.vstack([each.frames - means[each.speaker] for each in seen]).T)
    root = linalg.fractional_matrix_power(within + 0.3 * np.trace(within) / 4 * np.eye(4), -0.5)
    test, *models = (np.vstack([seen[0].frames.mean(axis=0), means]) - means.mean(axis=0)) @ root
    expected = [test @ each / np.linalg.norm(test) / np.linalg.norm(each) for each in models]
    np.testing.assert_allclose(
        WhitenedCosine.fit(seen).with_speakers(seen, 3).score(seen[0].frames)[0], expected, atol=1e-3
    )


def test_fusion_is_a_weighted_mean_of_standard_scores_in_the_cohort():
    one, other = np.random.default_rng(0).normal(size=(2, 7))
    evidence = {"one": Evidence(100 * one + 5, 1.0, 9), "other": Evidence(other, np.nan, 9)}
    scores, shares = fused({"one": Source(1, slope=2 * np.log(3)), "other": Source(1)}, evidence, cohort=5)
    np.testing.assert_allclose(scores, 0.75 * stats.zmap(one, one[:5]) + 0.25 * stats.zmap(other, other[:5]))
    assert shares == pytest.approx({"one": 0.75, "other": 0.25})


def test_a_source_loses_its_say_in_the_noise_that_spoils_it():
    rng, trials = np.random.default_rng(0), []
    for number in range(600):
        noisiness, is_true = number % 2, np.arange(8) == number % 7
        voice, face = rng.normal(size=(2, 8)) + np.outer([2.5 - 2.25 * noisiness, 1], is_true)
        trials.append(
            Trial({"voice": Evidence(voice, noisiness, 9), "face": Evidence(face, np.nan, 9)}, number % 7, "", number)
        )
    sources = fit_sources([{"voice": Source(1)}, {"face": Source(1)}], trials)
    clean, noisy = (fused(sources, each.evidence, 8)[1]["voice"] for each in trials[:2])
    assert clean == pytest.approx(2.5 / 3.5, abs=0.08) and noisy == pytest.approx(0.25 / 1.25, abs=0.08)


def test_of_two_sources_that_are_right_together_the_steadier_has_more_say():
    rng, trials = np.random.default_rng(0), []
    for number in range(30):
        steady, lucky = rng.normal(size=(2, 3)) * [[0.15], [0.6]] + (np.arange(3) == number % 3) * [[2], [1.5]]
        evidence = {"steady": Evidence(steady, np.nan, 9), "lucky": Evidence(lucky, np.nan, 9)}
        trials.append(Trial(evidence, number % 3, "", number // 5))
    sources = fit_sources([{"steady": Source(1)}, {"lucky": Source(1)}], trials)
    assert fused(sources, evidence, 3)[1]["steady"] > 0.85


def strangers(rng, count, speakers=30):
    """Their scores have a longer tail in clean sound, and in long recordings."""
    for number in range(count):
        noisiness, frames = rng.uniform(0, 1.2), int(np.exp(rng.uniform(3, 7)))
        scores = rng.normal(size=speakers)
        scores[scores.argmax()] += 2 - noisiness + 0.2 * np.log(frames)
        late = {"voice": rng.normal(3 - noisiness, 1, 15)}
        yield Trial({"voice": Evidence(scores, noisiness, frames)}, None, f"stranger {number % 20}", number, late)


def test_one_threshold_passes_a_twentieth_of_strangers_in_every_noise_and_length():
    rng = np.random.default_rng(0)
    seen, new = list(strangers(rng, 3000)), [each.evidence for each in strangers(rng, 6000)]
    found = calibrate(seen, [each.with_latecomers()["voice"].scores for each in seen])
    passes = np.array([found.scores(each["voice"].scores, each, 30).max() >= found.threshold for each in new])
    is_noisy, is_long = np.array([(each["voice"].noisiness > 0.6, each["voice"].frames > 150) for each in new]).T
    for chosen in is_noisy, ~is_noisy, is_long, ~is_long:
        assert 0.03 < passes[chosen].mean() < 0.07
    among_ten = [found.scores(each["voice"].scores, each, 30)[:10].max() >= found.threshold_for(10, 30) for each in new]
    assert 0.03 < np.mean(among_ten) < 0.07
    rule = Rule({"voice": Source(1)}, 30, found)
    verdicts = [rule.decide(each.with_latecomers(), 45) for each in strangers(rng, 4000)]
    assert 0.03 < np.mean([(each.scores >= each.thresholds).any() for each in verdicts]) < 0.07
    assert calibrate(seen[:14], [each.evidence["voice"].scores for each in seen[:14]]) is None


@pytest.mark.parametrize("count", [4, 15])
def test_cross_validation_never_tests_what_it_trained_on(small_corpus, count):
    files = [each.recording for each in small_corpus.utterances[:3]]
    originals = [Utterance(f"s{number // 3}", (), None, files[number % 3], None, number) for number in range(3 * count)]
    readings = [Reading(each, each, {}, [copy]) for copy in "ab" for each in originals]
    folds = []

    def train(seen, settings):
        def evidence(tested, settings):
            folds.append(({each.original for each in seen}, {each.original for each in tested}))
            return [{}] * len(tested)

        def with_speakers(late, settings):
            return SimpleNamespace(cues=SimpleNamespace(speakers=speakers_of([*seen, *late])), evidence=evidence)

        return SimpleNamespace(**vars(with_speakers([], settings)), with_speakers=with_speakers)

    trials = cross_validate(train, readings, len(originals), 0, {"workers": 1})
    assert len(folds) == 3 and all(not seen & tested and seen | tested == set(originals) for seen, tested in folds)
    assert len({each.speaker for each in trials if each.truth is None}) == (0 if count == 4 else 15)
    assert {each.recording for each in trials} == set(range(len(originals)))
