"""No setting, sample, landmark or saved number gives anything but a result or a DbnavError."""

import random
import signal
from contextlib import suppress

import numpy as np
import pytest
from features import awkward
from sklearn.decomposition import PCA

from dbnav.errors import DbnavError
from dbnav.features import FrontEnd, Recording, extract
from dbnav.features.audio.best_path import best_path
from dbnav.features.audio.linear_prediction import poles
from dbnav.features.memo import MEMO
from dbnav.features.pipeline import parse
from dbnav.features.visual.geometry import Similarity
from dbnav.features.visual.sampling import crop, sample


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return awkward.Files(tmp_path_factory.mktemp("awkward"))


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:invalid escape")
@pytest.mark.parametrize("case", awkward.CASES)
def test_only_our_own_errors_come_out(case, files):
    accepted = 0
    for seed in range(30):
        MEMO.clear()
        with suppress(DbnavError):
            case(random.Random(seed), files)
            accepted += 1
    assert 0 < accepted < 30


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("filterbank(shift_ms=1e30)", "at most 10000"),
        ("aam(share=5e-324)", "at least 1e-06"),
        ("mfcc" + " | deltas(order=3)" * 20, "57,344 values a frame"),
        ("concat(" + "mouth, " * 5 + ")", "20,480 values a frame"),
        ("mfcc" + " | center" * 100, "100 steps"),
    ],
)
def test_absurd_settings_are_refused(files, pipeline, message):
    with pytest.raises(DbnavError, match=message):
        extract(files.talk, pipeline)


def test_the_longest_pipeline_can_be_saved():
    step = parse("mfcc" + " | deltas" * 99)
    assert FrontEnd.restore(*FrontEnd({"node": step}).state()).steps["node"].key == step.key


def test_values_that_would_overflow_later_are_refused(tmp_path):
    np.save(path := tmp_path / "huge.npy", np.full((50, 2), 1e200))
    with pytest.raises(DbnavError, match=r"huge.npy.*1e\+30"):
        extract(path, "precomputed(audio, rate_hz=100) | deltas")


@pytest.mark.parametrize(
    ("number", "name", "change"),
    [
        (0, "deviation", lambda array: 0 * array),
        (0, "axes", lambda array: array[1:]),
        (1, "from_video", lambda array: array * np.nan),
        (3, "shapes.mean", lambda array: 1e4 * array),
        (4, "level0.corners", lambda array: array + 68),
    ],
)
def test_learnt_arrays_are_checked_when_restored(files, number, name, change):
    settings, arrays = files.states[number]
    FrontEnd.restore(settings, arrays).frames(files.talk)
    with pytest.raises(DbnavError, match="damaged"):
        FrontEnd.restore(settings, {key: change(each) if key.endswith(name) else each for key, each in arrays.items()})


@pytest.mark.parametrize("far", [np.nan, np.inf, -np.inf, 1e308, -(2.0**63)])
def test_no_point_leads_outside_an_image(far):
    image = np.arange(25, dtype=np.float32).reshape(5, 5)
    inner = np.ascontiguousarray(image[:2, :2])
    assert sample(inner, np.array([complex(far, far)])) == (6 if far > 0 else 0)
    with np.errstate(all="ignore"):
        picture = crop(inner, Similarity(complex(far, 1), complex(1, far)), 3, 3)
    assert ((picture >= 0) & (picture <= 6.001)).all()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize(
    ("kernel", "make"),
    [
        (poles, lambda rng: [0.9 ** np.arange(11) + 0.01 * rng.random((100_000, 11))]),
        (best_path, lambda rng: [np.zeros((500_000, 5)), rng.random((500_000, 5, 2)), 1.0]),
    ],
)
def test_ctrl_c_stops_a_kernel_part_way(kernel, make):
    arguments = make(np.random.default_rng(0))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as stop:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
            kernel(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert any(str(entry.path).endswith(".pyx") for entry in stop.traceback)


@pytest.mark.parametrize("rank", [0, 2, 30])
def test_the_components_of_a_wide_input(tmp_path, rank):
    rng = np.random.default_rng(0)
    np.save(path := tmp_path / "wide.npy", values := rng.normal(size=(600, rank)) @ rng.normal(size=(rank, 1001)))
    found = extract(Recording(path), "precomputed(audio, rate_hz=100) | pca(components=4)").values
    expected = PCA(4, svd_solver="full").fit_transform(values) if rank else np.zeros((600, 4))
    np.testing.assert_allclose(found, expected, atol=1e-8)
