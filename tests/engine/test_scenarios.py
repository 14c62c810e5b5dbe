"""Faults of inference that other HMM and DBN libraries have had."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM, CategoricalHMM
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Hidden, Tiny, chains, hmm, observed, random_table
from scipy.special import logsumexp
from scipy.stats import norm

import dbnav
from dbnav import DbnavError


@pytest.fixture(autouse=True, params=["as chosen", "without chains"])
def form(request):
    if request.param == "without chains":
        request.getfixturevalue("without_chains")


def two_states(leak=0.0, means=(0, 50), deviation=1.0):
    return dbnav.load(hmm([0.5, 0.5], [[1 - leak, leak], [leak, 1 - leak]], list(means), [deviation**2] * 2))


def by_paths(leak, means, deviation, data):
    """log p(data), summed over the 2**frames paths in the log domain."""
    paths = np.array(list(np.ndindex(*[2] * len(data))))
    with np.errstate(divide="ignore"):
        moves = np.where(paths[:, 1:] == paths[:, :-1], np.log1p(-leak), np.log(leak)).sum(axis=1)
    return logsumexp(np.log(0.5) + moves + norm.logpdf(data, np.array(means)[paths], deviation).sum(axis=1))


def test_a_path_that_falls_far_behind_still_wins():
    model, frames = two_states(), {"x": [0, 50, 50]}
    assert model.score(frames) == pytest.approx(-1253.44996, abs=1e-5)
    assert_allclose(model.smooth(frames)["state"], [[0, 1]] * 3, atol=1e-12)
    assert_array_equal(model.viterbi(frames)["state"], [1, 1, 1])


@pytest.mark.parametrize("leak", [0, 1e-200, 1e-320])
@pytest.mark.parametrize(("means", "deviation"), [((0, 50), 1), ((0, 1e4), 1e-3), ((1e9, 1e9 + 50), 1)])
def test_range_with_tiny_weights_and_distant_means(leak, means, deviation):
    data = np.array(means)[[0, 1, 1]] + deviation * np.array([0.3, -1.1, 0.6])
    expected = by_paths(leak, means, deviation, data)
    assert two_states(leak, means, deviation).score({"x": data}) == pytest.approx(expected, rel=1e-13)


def test_a_weight_that_is_zero_for_one_speaker_of_a_batch():
    leaks = [0, 0.1, 1e-200, 0, 0.5, 1e-9, 0, 0.3, 0.2, 0, 0.1]
    data = [[0, 50, 50], [50, 0, 1, 49]]
    scores = dbnav.score_models([two_states(leak) for leak in leaks], [{"x": x} for x in data])
    assert_allclose(scores, [[by_paths(leak, (0, 50), 1, x) for leak in leaks] for x in data], rtol=1e-13)


def test_the_umbrella_world():
    model, frames = dbnav.load("umbrella"), {"umbrella": [1, 1, 0, 1, 1]}
    assert_allclose(model.filter(frames)["rain"][:, 1], [0.8182, 0.8834, 0.1907, 0.7308, 0.8673], atol=5e-5)
    assert_allclose(model.smooth(frames)["rain"][:, 1], [0.8673, 0.8204, 0.3075, 0.8204, 0.8673], atol=5e-5)
    assert model.score(frames) == pytest.approx(-3.372502, abs=5e-7)


def crossed(rng):
    """b(t-1) -> a(t) -> b(t), with a signal on b and a symbol on a."""
    a = Hidden(2, [("b", 1)], "table", random_table(rng, (3, 2), False), random_table(rng, (2,), False))
    b = Hidden(3, [("a", 0)], "table", random_table(rng, (2, 3), False), None)
    gaussians = random_table(rng, (3, 2), False), rng.normal(size=(3, 2, 2)), np.ones((3, 2, 2))
    tiny = Tiny({"a": a, "b": b}, [("a", 0)], random_table(rng, (2, 3), False), [("b", 0)], *gaussians, 1.0, None)
    tiny.frames = {"symbol": [0, 2, 1, 1, 0], "signal": rng.normal(size=(5, 2))}
    return tiny


def test_edges_across_chains_and_frames():
    tiny = crossed(np.random.default_rng(0))
    paths, posterior, _ = tiny.posterior()
    smoothed = dbnav.load(tiny.spec()).smooth(tiny.frames)
    for name in "ab":
        assert_allclose(smoothed[name], [tiny.marginal(paths, posterior, name, t) for t in range(5)], atol=1e-12)


def test_impossible_evidence_names_the_sequence_and_the_frame():
    model = dbnav.load("umbrella")
    sequences = [{"umbrella": [1, 0, 1, 1]}, {"rain": ["wet", "wet", "dry", None], "wet_days": [0, None, 2, None]}]
    assert_array_equal(np.isneginf(model.score(sequences)), [False, True])
    for inference in ("exact", "ff"):
        for method in (model.smooth, model.filter, model.viterbi, model.fit):
            with pytest.raises(DbnavError, match="sequence 1: frame 2 is impossible"):
                method(sequences, inference=inference)


def test_frame_by_frame_filtering_is_the_batch_filter_in_constant_memory():
    model = dbnav.load("umbrella")
    frames = observed(model, model.sample(700, seed=0))
    expected, online, sizes = model.filter(frames)["rain"], model.online(), []
    tracemalloc.start()
    for t in range(700):
        assert_allclose(
            online.update({name: values[t] for name, values in frames.items()})["rain"], expected[t], atol=1e-12
        )
        sizes += [tracemalloc.get_traced_memory()[0]] * (t in (200, 699))
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000


def test_prediction_follows_the_transitions_and_leaves_the_filter_as_it_was():
    online = dbnav.load("umbrella").online(nodes=["rain", "umbrella"])
    now = online.update({"umbrella": 1})["rain"]
    ahead = online.predict(3)
    expected = [now @ np.linalg.matrix_power([[0.7, 0.3], [0.3, 0.7]], steps) for steps in (1, 2, 3)]
    assert_allclose(ahead["rain"], expected, atol=1e-12)
    assert_allclose(ahead["umbrella"], expected @ np.array([[0.8, 0.2], [0.1, 0.9]]), atol=1e-12)
    labels, probabilities = online.joint()
    assert_allclose([probabilities[labels["rain"] == name].sum() for name in ("dry", "wet")], now, atol=1e-12)
    with pytest.raises(DbnavError, match="no state"):
        online.update({"umbrella": 7})
    assert online.update({"umbrella": 1})["rain"][1] == pytest.approx(0.8834, abs=5e-5)


def test_forty_chains_are_refused_as_exact_and_run_as_factored():
    model = dbnav.load(chains(40, np.random.default_rng(0)))
    frames = observed(model, model.sample(10, seed=0))
    tracemalloc.start()
    with pytest.raises(DbnavError, match=r'(?s)1,099,511,627,776 states.*"ff"'):
        model.smooth(frames, inference="exact")
    assert tracemalloc.get_traced_memory()[1] < 5e6
    tracemalloc.stop()
    smoothed = model.smooth(frames, inference="ff")
    assert not smoothed.exact
    assert_allclose(smoothed["x39"].sum(axis=1), 1)


def test_a_sparse_model_is_refused_while_it_is_enumerated():
    model = dbnav.load(chains(60, np.random.default_rng(0), zeros=True))
    with pytest.raises(DbnavError, match=r"at least [\d,]+ (arcs|states), and the budget is 50,000"):
        model.score({"y0": [0, 1]}, inference="exact", budget=50_000)


def test_one_frame_is_a_mixture_and_none_is_an_error():
    model = dbnav.load(hmm([0.3, 0.7], [[0.9, 0.1], [0.2, 0.8]], [0, 2], [1, 4]))
    assert model.score({"x": [1.5]}) == pytest.approx(
        np.log(0.3 * norm.pdf(1.5) + 0.7 * norm.pdf(1.5, 2, 2)), rel=1e-13
    )
    for empty in ({"x": []}, {}):
        with pytest.raises(DbnavError, match="sequence 1: it has no frames"):
            model.score([{"x": [1.0]}, empty])


def test_missing_frames_add_nothing():
    tiny = crossed(np.random.default_rng(1))
    model = dbnav.load(tiny.spec())
    longer = {"symbol": [*tiny.frames["symbol"], None, np.nan], "signal": [*tiny.frames["signal"], None, [np.nan] * 2]}
    assert model.score(longer) == pytest.approx(tiny.posterior()[2], rel=1e-12)
    short, long = (model.fit(frames, max_iter=1).parameters for frames in (tiny.frames, longer))
    for node in ("symbol", "signal"):
        for name, array in short[node].items():
            assert_allclose(long[node][name], array, rtol=1e-10)
    tiny.frames["symbol"] = [None] * 5
    assert model.score({"signal": tiny.frames["signal"]}) == pytest.approx(tiny.posterior()[2], rel=1e-12)


@pytest.mark.parametrize(("states", "components", "dim"), [(1, 1, 1), (9, 3, 7), (21, 2, 34)])
def test_long_sequences_agree_with_hmmlearn(states, components, dim):
    rng = np.random.default_rng(states)
    peer = GMMHMM(states, components, implementation="log")
    peer.startprob_, peer.transmat_ = random_table(rng, (states,), False), random_table(rng, (states, states), True)
    peer.weights_, peer.means_ = (
        random_table(rng, (states, components), False),
        rng.normal(size=(states, components, dim)),
    )
    peer.covars_ = rng.uniform(0.5, 2, peer.means_.shape)
    spec = hmm(peer.startprob_, peer.transmat_, peer.means_, peer.covars_)
    spec["nodes"]["x"]["gaussian"] |= {"mixtures": components, "weights": peer.weights_}
    model = dbnav.load(spec)
    sequences = [{"x": 2 * rng.normal(size=(length, dim))} for length in rng.integers(1, 400, 11)]
    assert_allclose(model.score(sequences), [peer.score(each["x"]) for each in sequences], rtol=1e-12)
    for frames, smoothed, best in zip(sequences, model.smooth(sequences), model.viterbi(sequences), strict=True):
        assert_allclose(smoothed["state"], peer.predict_proba(frames["x"]), atol=1e-9)
        assert_array_equal(best["state"], peer.predict(frames["x"]))


def test_a_beam_is_reported_and_never_loses_the_sequence():
    size = 40
    moves = 0.8 * np.eye(size) + 0.2 * np.eye(size, k=1)
    moves[-1, -1] = 1
    model = dbnav.load(hmm(np.eye(size)[0], moves, np.arange(size), np.ones(size)))
    frames = observed(model, model.sample(150, seed=0))
    exact, wide, narrow = (model.smooth(frames, beam=beam) for beam in (None, 40, 1))
    assert (exact.exact, wide.exact) == (True, False)
    assert_allclose(wide["state"], exact["state"], atol=1e-9)
    assert_allclose(narrow["state"].sum(axis=1), 1)
    assert narrow.log_likelihood < exact.log_likelihood - 0.1
    assert_array_equal(model.viterbi(frames, beam=40)["state"], model.viterbi(frames)["state"])
    must_end = dbnav.load(hmm(np.eye(size)[0], moves, np.arange(size), np.ones(size), until=f"state == {size - 1}"))
    stuck = {"x": np.zeros(60)}
    assert must_end.score(stuck, beam=5) == pytest.approx(must_end.score(stuck))


def test_results_keep_to_the_frames_as_they_were_given():
    model, humidity = dbnav.load("umbrella"), np.array([75.0, 42.0, 60.0])
    expected = model.smooth({"humidity": humidity})["umbrella"]
    smoothed = model.smooth({"humidity": humidity})
    humidity[:] = 0
    assert_array_equal(smoothed["umbrella"], expected)


def test_one_model_serves_several_threads():
    spec = chains(5, np.random.default_rng(0))
    model = dbnav.load(spec)
    sequences = [observed(model, each) for each in model.sample(200, count=16, seed=0)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda frames: model.smooth(frames)["x2"], sequences))
    assert_array_equal(together, [dbnav.load(spec).smooth(frames)["x2"] for frames in sequences])


@pytest.mark.parametrize(
    ("frames", "settings", "message"),
    [
        ({"umbrela": [1]}, {}, "no node 'umbrela'. Did you mean 'umbrella'"),
        ({"umbrella": [1, 2]}, {}, "frame 1 of 'umbrella' has '2', which is no state"),
        ({"umbrella": [0.5]}, {}, "no state"),
        ({"rain": ["wett"]}, {}, "Did you mean 'wet'"),
        ({"umbrella": [1], "humidity": [1, 2]}, {}, "differ in length"),
        ({"humidity": [[1, 2]]}, {}, r"needs \(frames, 1\)"),
        ({"humidity": [1, np.inf]}, {}, "frame 1 of 'humidity' has inf"),
        ({"humidity": ["damp"]}, {}, "needs numbers"),
        ({"umbrella": 1}, {}, "one state for each frame"),
        (np.zeros(3), {}, "expected a dictionary"),
        ({"umbrella": [1]}, {"inference": "exakt"}, "Did you mean 'exact'"),
        ({"umbrella": [1]}, {"sweep": 2}, "Did you mean 'sweeps'"),
        ({"umbrella": [1]}, {"sweeps": 0}, "whole number from 1"),
        ({"umbrella": [1]}, {"clusters": [["rian"]]}, "Did you mean 'rain'"),
        ({"umbrella": [1]}, {"inputs": {"sentence": [1]}}, "no input 'sentence'"),
    ],
)
def test_mistakes_in_a_call(frames, settings, message):
    with pytest.raises(DbnavError, match=message):
        dbnav.load("umbrella").score(frames, **settings)


@pytest.mark.parametrize("method", ["score", "smooth", "filter", "viterbi", "fit", "adapt"])
@pytest.mark.parametrize("inference", ["exact", "ff"])
def test_an_infinite_value_is_named_wherever_it_is(method, inference):
    spec = chains(2, np.random.default_rng(0))
    gaussian = {"mixtures": 2, "means": np.ones((2, 2, 3)), "variances": np.ones((2, 2, 3))}
    spec["nodes"]["z"] = {"observed": True, "parents": ["x1"], "gaussian": gaussian}
    frames = [{"z": np.zeros((length, 3))} for length in (5, 30, 9, 20)]
    frames[2]["z"][7] = np.nan, -np.inf, 0
    with pytest.raises(DbnavError, match="sequence 2: frame 7 of 'z' has -inf") as caught:
        getattr(dbnav.load(spec), method)(frames, inference=inference)
    assert (caught.value.sequence, caught.value.frame) == (2, 7)


@pytest.mark.parametrize("method", ["smooth", "filter", "viterbi", "fit"])
def test_an_outlier_leaves_the_other_frames_their_digits_or_is_refused(method):
    """Such as a file's fill value, in place of NaN."""
    model, data = two_states(0.1, (0, 1)), np.array([0.3, 0.6, 0.0, 0.2, 0.9])
    near, far = (model.smooth({"x": data + outlier * (data == 0)})["state"] for outlier in (100, 1e7))
    assert_allclose(far, near, atol=1e-12)
    with pytest.raises(DbnavError, match=r"sequence 0: its log-likelihood passes .* must be NaN"):
        getattr(model, method)({"x": data + 9.97e36 * (data == 0)})
    with pytest.raises(DbnavError, match=r"frame 2 of 'x' has 1e\+200"):
        model.score({"x": data + 1e200 * (data == 0)})


@pytest.mark.parametrize("memory", [1 << 28, 1 << 18])
def test_many_stages_equal_the_flat_matrix(memory, monkeypatch):
    """Smoothing keeps only the frontier of each frame, and the layers before it share their memory."""
    monkeypatch.setattr("dbnav.engine.planned.batches.MEMORY", memory)
    monkeypatch.setattr("dbnav.compiler.enumeration.STATE_COST", 0)
    monkeypatch.setattr("dbnav.engine.planned.forms.FEWEST_ARCS", np.inf)
    count, nodes = 10, chains(10, np.random.default_rng(1))["nodes"]
    model, bits = dbnav.load({"nodes": nodes}), np.array(list(np.ndindex(*[2] * count)))
    assert len(model.plan().frames[-1][0].stages) > 4
    sequences = [observed(model, model.sample(length, seed=length)) for length in (12, 1, 5)]
    flat = CategoricalHMM(len(bits), n_features=len(bits))
    flat.startprob_, flat.transmat_, flat.emissionprob_ = 1, 1, 1
    for n in range(count):
        flat.startprob_ *= nodes[f"x{n}"]["initial"]["table"][bits[:, n]]
        flat.transmat_ *= nodes[f"x{n}"]["table"][tuple(bits[:, max(n - 1, 0) : n + 2].T)][:, bits[:, n]]
        flat.emissionprob_ *= nodes[f"y{n}"]["table"][bits[:, n]][:, bits[:, n]]
    for frames, found, filtered in zip(sequences, model.smooth(sequences), model.filter(sequences), strict=True):
        total, posterior = flat.score_samples(np.ravel_multi_index(list(frames.values()), [2] * count)[:, None])
        assert_allclose([found.log_likelihood, model.score(frames)], total, rtol=1e-12)
        assert_allclose([found[f"x{n}"][:, 1] for n in range(count)], (posterior @ bits).T, atol=1e-10)
        assert_allclose([filtered[f"x{n}"][-1, 1] for n in range(count)], posterior[-1] @ bits, atol=1e-10)


def test_a_number_is_a_name_where_the_names_look_like_numbers():
    model = dbnav.load({"nodes": {"x": {"states": [1, 2, "3+"], "observed": True, "table": [0.2, 0.3, 0.5]}}})
    for frames in [1, None, "3+"], np.array([1, np.nan, 1]):
        assert_allclose(model.score({"x": frames}), np.log(0.2 * (0.5 if frames[2] == "3+" else 0.2)), rtol=1e-12)


def test_a_huge_weight_is_refused():
    spec = hmm([0.5, 0.5], np.eye(2), [0, 1], [1e-9, 1])
    spec["nodes"]["x"]["weight"] = 1e99
    with pytest.raises(DbnavError, match="at most 1,000,000"):
        dbnav.load(spec).smooth({"x": [0.0]})


def test_slow_counters_are_refused_too():
    counters = {
        f"c{n}": {"states": n, "initial": {"equals": 0}, "equals": f"(prev(c{n}) + 1) % {n}"} for n in (101, 103)
    }
    model = dbnav.load({"nodes": counters})
    with pytest.raises(DbnavError, match="over 125 frames to reach"):
        model.plan(inference="exact", budget=20_000)
    assert model.plan(inference="ff", budget=20_000).sizes == (101, 103)
