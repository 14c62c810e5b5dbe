import re

import numpy as np
import pytest
from media.synthetic import ramp, tone, write_clip, write_wav
from scipy import ndimage
from synchrony.talker import face, recording, voice

from dbnav.analysis.synchrony import measure_offset
from dbnav.features import Recording
from dbnav.features.joint.lags import chance_variance, lag_curve
from dbnav.features.joint.learnt_map import Signal
from dbnav.media.audio import read_audio


@pytest.mark.parametrize(("delay_ms", "fps", "word"), [(-400, 25, "early"), (120, 29.97, "late"), (400, 60, "late")])
def test_a_delay_is_found_with_its_sign(tmp_path, delay_ms, fps, word):
    found = measure_offset(recording(tmp_path, voice(10, delay_ms=delay_ms), face(10, fps=fps), fps))
    assert found.offset_ms == pytest.approx(delay_ms, abs=20)
    assert found.verdict == f"the audio is {abs(found.offset_ms)} ms {word}"


def test_frames_without_a_face_are_passed_over(tmp_path):
    points = face(10)
    points[:12] = points[100:150] = np.nan
    found = measure_offset(recording(tmp_path, voice(10, delay_ms=200), points))
    assert found.offset_ms == pytest.approx(200, abs=20)


def test_scenario_25_audio_delayed_by_120_ms_is_120_ms_later(corpora, tmp_path):
    pytest.importorskip("ai_edge_litert")
    clip = "grid/s1/bbas3a.mp4"
    audio = read_audio(corpora / clip).resampled(16_000)
    late = np.pad(np.clip(audio.samples, -1, 0.999), (round((0.12 + audio.start_s) * 16_000), 0))
    before = measure_offset(Recording(corpora / clip))
    after = measure_offset(Recording(write_wav(tmp_path / "late.wav", late), corpora / clip))
    assert after.offset_ms == before.offset_ms + 120


def test_scenario_25_when_only_the_timestamps_are_late(tmp_path):
    landmarks, pictures = recording(tmp_path, voice(6), face(6)).landmarks, ramp(150)
    files = [
        write_clip(tmp_path / f"{s}.mkv", pictures, voice(6), rate_hz=16_000, codecs=("mpeg4", "flac"), audio_start_s=s)
        for s in (0, 0.12)
    ]
    before, after = (measure_offset(Recording(file, landmarks=landmarks)).offset_ms for file in files)
    assert after == before + 120


@pytest.mark.parametrize(
    ("samples", "points", "cause"),
    [
        (np.zeros(160_000), face(10), "silent"),
        (tone(10, pitch_hz=400), face(10), "never changes"),
        (voice(10), face(10)[[0] * 250], "the mouth does not move"),
        (voice(10, seed=1), face(10), "chance"),
    ],
    ids=["silence", "tone", "still", "unrelated"],
)
def test_scenario_26_no_reliable_offset(tmp_path, samples, points, cause):
    found = measure_offset(recording(tmp_path, samples, points))
    assert found.offset_ms is None
    assert found.verdict.startswith("no reliable offset") and cause in found.verdict
    assert np.isfinite([found.correlation, found.confidence]).all()


@pytest.mark.parametrize("delay_ms", [-4000, -630, 610, 1500])
def test_a_far_offset_is_found_unless_the_search_is_limited(tmp_path, delay_ms):
    talk = recording(tmp_path, voice(10, delay_ms=delay_ms), face(10))
    assert measure_offset(talk).offset_ms == pytest.approx(delay_ms, abs=20)
    limited = measure_offset(talk, search_ms=600)
    assert limited.offset_ms is None and "edge" in limited.verdict


def test_a_short_video_is_found_in_a_long_track(tmp_path):
    samples = np.concatenate([voice(10, seed=3), voice(5), voice(20, seed=4)])
    assert measure_offset(recording(tmp_path, samples, face(5))).offset_ms == pytest.approx(10_000, abs=20)


def test_a_track_that_starts_after_the_video_has_ended(tmp_path):
    file = write_clip(
        tmp_path / "late.mkv", ramp(100), voice(4), rate_hz=16_000, codecs=("mpeg4", "flac"), audio_start_s=10
    )
    found = measure_offset(Recording(file, landmarks=recording(tmp_path, voice(1), face(4)).landmarks))
    assert found.offset_ms == pytest.approx(10_000, abs=20)


def test_a_track_that_fits_in_two_places_is_refused(tmp_path):
    samples = np.concatenate([voice(3, seed=3), voice(5), voice(5), voice(1, seed=4)])
    found = measure_offset(recording(tmp_path, samples, face(5)))
    assert found.offset_ms is None and "equally well" in found.verdict


def test_correlations_equal_direct_sums_and_chance_has_the_stated_variance():
    rng = np.random.default_rng(0)

    def signal(steps, start_s=0.0):
        mixed = ndimage.gaussian_filter1d(rng.standard_normal((steps, 2)), 2, axis=0) @ [[1, 0.8, 0], [0, 0.6, 1]]
        return Signal(mixed / np.sqrt((mixed**2).sum(axis=1).mean()), np.ones(steps), start_s)

    seen, heard = signal(300), signal(500, start_s=-1)
    curve = lag_curve(seen, heard)
    for lag_s, first in ((-1, 0), (0, 50), (2.5, 175)):
        part = heard.values[first : first + 300]
        direct = (seen.values * part).sum() / np.linalg.norm(seen.values) / np.linalg.norm(part)
        assert curve.correlation[np.abs(curve.lags_s - lag_s).argmin()] == pytest.approx(direct, rel=0.01)
    sums = [(signal(300).values * signal(300).values).sum() for _ in range(1000)]
    assert 300 * chance_variance(signal(5000), signal(5000)) == pytest.approx(np.var(sums), rel=0.15)


def test_unrelated_audio_rarely_gets_an_offset(tmp_path):
    found = [measure_offset(recording(tmp_path, voice(3, seed), face(3))) for seed in range(1, 21)]
    assert sum(each.offset_ms is not None for each in found) <= 1


def test_an_offset_that_changes_is_refused(tmp_path):
    samples = np.concatenate([voice(16)[: 8 * 16_000], voice(16, delay_ms=250)[8 * 16_000 :]])
    found = measure_offset(recording(tmp_path, samples, face(16)))
    assert found.offset_ms is None
    assert list(map(int, re.findall(r"(-?\d+) ms", found.verdict))) == pytest.approx([0, 250], abs=20)
