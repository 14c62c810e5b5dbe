"""The quick ways to read long sequences and many short ones, against the plain way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dbnav
from dbnav.cpds.moments import moments
from dbnav.engine import reading
from dbnav.engine.evidence import Evidence, SequenceError
from dbnav.learning.samples import distinct

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")


def table(rng, *shape):
    return rng.dirichlet(np.ones(shape[-1]), shape[:-1])


def marks(rng):
    """Two plain marks, one with 256 states, and one that has a child and a past."""
    chain = {"states": 3, "parents": ["prev(s)"], "initial": {"table": table(rng, 3)}, "table": table(rng, 3, 3)}
    nodes = {"s": chain}
    for name, size in ("a", 2), ("b", 3), ("wide", 256):
        nodes[name] = {"states": size, "observed": True, "parents": ["s"], "table": table(rng, 3, size)}
    nodes["k"] = chain | {"observed": True, "parents": ["prev(k)", "s"], "table": table(rng, 3, 3, 3)}
    nodes["k"]["initial"] = {"parents": [], "table": table(rng, 3)}
    return dbnav.load({"nodes": nodes})


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8])
def test_states_kept_as_bytes_give_what_floats_give(monkeypatch, dtype):
    model = marks(np.random.default_rng(0))
    drawn = [model.sample(length, seed=length) for length in (9000, 300, 40)]
    whole = [{name: own.astype(dtype) for name, own in each.items() if name != "s"} for each in drawn]
    whole[1]["a"] = np.where(np.arange(300) % 7, whole[1]["a"], np.nan)
    assert whole[0]["wide"].max() == 255

    def everything(sequences):
        trained = model.fit(sequences, max_iter=2).parameters
        results = model.smooth(sequences) + model.viterbi(sequences)
        arrays = [array for result in results for array in result.values()]
        return [model.score(sequences), *arrays, *(own["table"] for own in trained.values())]

    expected = everything([{name: own.astype(float) for name, own in each.items()} for each in whole])
    monkeypatch.setattr(reading, "COMPACT_FRAMES", 100)
    for found, wanted in zip(everything(whole), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("wrong", [-1, 2, 256, 257, -256, 2**40, -(2**63)])
def test_a_wrong_state_in_a_long_sequence_is_not_wrapped_into_a_byte(wrong):
    states = np.zeros(reading.COMPACT_FRAMES, dtype=np.int64)
    states[77] = wrong
    with pytest.raises(dbnav.DbnavError, match="frame 77 of 'a'"):
        marks(np.random.default_rng(0)).score({"a": states})


@pytest.mark.parametrize(("sequence", "frame"), [(0, 0), (3, 39_999), (2500, 6), (4999, 19)])
def test_an_invalid_value_is_found_in_any_block(sequence, frame):
    model = dbnav.load({"nodes": {"x": {"observed": True, "poisson": {"rates": 2}}}})
    sequences = [{"x": np.ones(40_000 if n == 3 else 20)} for n in range(5000)]
    sequences[sequence]["x"][frame] = -1
    with pytest.raises(SequenceError, match=f"sequence {sequence}: frame {frame} of 'x'"):
        model.score(sequences)


def test_continuous_parents_never_come_from_the_sequence_before():
    first = {"parents": [], "gaussian": {"means": 0, "variances": 4}}
    later = {"means": 0.1, "slopes": [0.5, -0.3], "variances": 1}
    node = {"observed": True, "dim": 1, "parents": ["prev(x)", "prev(prev(x))"], "initial": first, "gaussian": later}
    model, rng = dbnav.load({"nodes": {"x": node}}), np.random.default_rng(1)
    sequences = [{"x": rng.normal(size=length)} for length in (7, 1, 2, 30, 3)]
    assert_allclose(model.score(sequences), [model.score(each) for each in sequences], rtol=1e-13)
    rows = [(1, x[t - 1], x[t - 2], x[t]) for x in (each["x"] for each in sequences) for t in range(2, len(x))]
    expected = np.linalg.lstsq(np.array(rows)[:, :3], np.array(rows)[:, 3])[0]
    trained = model.fit(sequences, max_iter=1).parameters["x"]
    assert_allclose(np.r_[trained["means"].ravel(), trained["slopes"].ravel()], expected, rtol=1e-9)


def test_only_sequences_that_agree_in_every_number_are_merged():
    zeros, nearly = np.zeros((500, 1)), np.zeros((500, 1))
    nearly[333] = 1
    contents = [{"a": zeros}, {"a": nearly}, {"b": zeros}, {"a": zeros.copy()}, {"a": nearly}]
    found = distinct([Evidence(500, values, {}) for values in contents], np.array([1, 0, 2, 4, 8.0]))
    assert found.positions == [0, 2, 4]
    assert_array_equal(found.weights, [5, 2, 8])


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (70_001, 1), (2500, 33), (1100, 70)])
def test_moments_are_numpys(shape):
    rng = np.random.default_rng(2)
    values = 1e6 + rng.normal(size=shape)
    values[1:][rng.random(values[1:].shape) < 0.2] = np.nan
    assert_allclose(moments(values), [np.nanmean(values, axis=0), np.nanvar(values, axis=0)], rtol=1e-11)


@pytest.mark.parametrize(
    "odd",
    [
        {"a": np.array([0, 1, 2]), "x": np.zeros(3)},
        {"a": np.array([0, 1]), "x": np.zeros(3)},
        {"a": np.array([], dtype=int), "x": np.zeros(0)},
        {"a": np.array([0, 1]), "x": np.zeros((2, 2))},
        {"a": np.array([0]), "x": np.array(0.0)},
        {"a": np.array([0, 1]), "y": np.zeros(2)},
    ],
)
def test_among_sequences_that_are_read_together_the_wrong_one_is_named(odd):
    nodes = {"a": {"states": 2, "observed": True, "table": [0.5, 0.5]}}
    nodes["x"] = {"observed": True, "gaussian": {"means": 0, "variances": 1}}
    fine = {"a": np.array([0, 1]), "x": np.zeros(2)}
    with pytest.raises(SequenceError, match="sequence 2: "):
        dbnav.load({"nodes": nodes}).score([fine, fine, odd, fine])


def test_many_sequences_read_together_score_as_they_do_alone():
    model = marks(np.random.default_rng(1))
    sequences = [
        {name: own for name, own in each.items() if name != "s"} for each in model.sample(300, count=70, seed=0)
    ]
    assert reading.Reader(model.graph, model.distributions).read(sequences, None)[0].stored["a"].dtype == np.uint8
    assert_allclose(model.score(sequences)[::9], [model.score(each) for each in sequences[::9]], rtol=1e-12)


def test_counting_takes_a_table_with_more_cells_than_all_sequences_could_number():
    words = {"states": 1000, "observed": True, "parents": ["last 5 of w"], "initial": {"table": "learn"}}
    model = dbnav.load({"nodes": {"w": words | {"table": {"backoff": [], "strength": 2}}}})
    sequences = [{"w": own} for own in np.random.default_rng(0).integers(0, 1000, (20, 10))]
    counted, inferred = (model.fit(sequences, max_iter=2, inference=method) for method in ("auto", "exact"))
    assert_allclose(counted.score(sequences), inferred.score(sequences), rtol=1e-10)


def test_an_array_of_names_reads_as_a_list_of_them_does():
    coin = {"states": ["tails", "edge", "heads"], "observed": True, "table": [0.6, 0.1, 0.3]}
    model, tosses = dbnav.load({"nodes": {"coin": coin}}), ["heads", "tails", "tails", "edge"]
    assert model.score({"coin": np.array(tosses)}) == pytest.approx(np.log(0.3 * 0.6 * 0.6 * 0.1))
    for wrong in "a", "head", "headsup", "zebra":
        with pytest.raises(dbnav.DbnavError, match=f"frame 4 of 'coin' has '{wrong}', which is no state"):
            model.score({"coin": np.array([*tosses, wrong])})
