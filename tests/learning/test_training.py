"""Faults of training that other HMM and DBN libraries have had."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose, assert_array_equal
from oracle import chains, hmm, observed, tiny_models
from scipy.stats import norm

import dbnav
from dbnav import DbnavError
from dbnav.engine.planned import batches, counting

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")

STICKY = [[0.9, 0.1], [0.2, 0.8]]
TRUE = dbnav.load(hmm([0.5, 0.5], STICKY, [[0, 0], [3, 1]], [[1, 1], [0.5, 2]]))
DATA = [observed(TRUE, each) for each in TRUE.sample(80, count=12, seed=0)]


def plain(model):
    """The same model, trained by plain maximum likelihood."""
    return dbnav.load(model.to_dict() | {"prior": 0})


def blank(states=2, **gaussian):
    state = {"states": states, "parents": ["prev(state)"], "table": "learn"}
    return dbnav.load({"nodes": {"state": state, "x": {"observed": True, "parents": ["state"], "gaussian": gaussian}}})


def numbers(model):
    return np.concatenate([array.ravel() for arrays in model.parameters.values() for array in arrays.values()])


def test_training_from_nothing_recovers_the_model_and_leaves_the_old_one():
    model = blank()
    trained = model.fit(DATA)
    held_out = [observed(TRUE, each) for each in TRUE.sample(80, count=50, seed=1)]
    assert (TRUE.score(held_out).sum() - trained.score(held_out).sum()) / 4000 < 0.02
    with pytest.raises(DbnavError, match="has no numbers yet"):
        model.score(DATA)


def test_a_flat_start_orders_the_states_of_a_left_to_right_model():
    moves, means = [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]], [4.0, -4.0, 0.0]
    spec = hmm([1, 0, 0], moves, means, [1, 1, 1])
    data = [{"x": each["x"]} for each in dbnav.load(spec).sample(40, count=40, seed=0)]
    spec["nodes"]["x"]["gaussian"] = "learn"
    assert_allclose(dbnav.load(spec).fit(data).parameters["x"]["means"].ravel(), means, atol=0.2)


def test_mixtures_grow_by_splitting():
    rng = np.random.default_rng(0)
    x = rng.normal(rng.choice([-6, 0, 7], 3000, p=[0.2, 0.3, 0.5]))
    found = dbnav.load({"nodes": {"x": {"observed": True, "gaussian": {"mixtures": 3}}}}).fit(
        {"x": x}, max_iter=500, tolerance=1e-9
    )
    order = found.parameters["x"]["means"].ravel().argsort()
    assert found.parameters["x"]["weights"].shape == (3,)
    assert found.score({"x": x}) > blank(1).fit({"x": x}).score({"x": x}) + 1000
    assert_allclose(found.parameters["x"]["means"].ravel()[order], [-6, 0, 7], atol=0.15)


def test_a_state_that_is_never_visited_keeps_its_numbers_and_is_reported():
    moves = [[0.8, 0.2, 0], [0.3, 0.7, 0], [0.2, 0.3, 0.5]]
    trained = dbnav.load(hmm([0.5, 0.5, 0], moves, [[0, 0], [2, 2], [9, 8]], np.full((3, 2), 1.5))).fit(DATA)
    assert np.isfinite(numbers(trained)).all()
    assert_array_equal(trained.parameters["state"]["table"][2], moves[2])
    assert_array_equal([trained.parameters["x"][key][2] for key in ("means", "variances")], [[9, 8], [1.5, 1.5]])
    assert trained.history.unvisited == {"state": ("prev(state) = 2",), "x": ("state = 2",)}


@pytest.mark.parametrize(("settings", "floor"), [({}, 1e-6), ({"variance_floor": 0.01, "mixtures": 2}, 0.01)])
def test_a_constant_column_stays_at_the_floor(settings, floor):
    """A mixture gets data with two humps in each state. A component to spare may rightly settle on a few frames."""
    humps = np.random.default_rng(0).choice([0, 12 if "mixtures" in settings else 0], (len(DATA), 80, 1))
    data, seen = [{"x": np.c_[each["x"] + hump, np.full(80, 0.1)]} for each, hump in zip(DATA, humps, strict=True)], []
    blank(**settings).fit(data, max_iter=4, tolerance=0, callback=lambda *args: seen.append(args[2].parameters["x"]))
    assert len(seen) == 4
    for arrays in seen:
        assert (arrays["variances"][..., 2] == floor).all()
        assert (arrays["variances"][..., :2] > 0.05).all()


def test_beside_a_constant_column_a_spare_component_has_the_variance_of_its_frames():
    data = [{"x": np.c_[each["x"], np.full(80, 0.1)]} for each in DATA]
    before = plain(blank(variance_floor=0.01, mixtures=2).fit(data, max_iter=4, tolerance=0))
    x, old = np.concatenate([each["x"] for each in data])[:, None, None], before.parameters["x"]
    shares = old["weights"] * norm.pdf(x, old["means"], np.sqrt(old["variances"])).prod(axis=-1)
    states = np.concatenate([each["state"] for each in before.smooth(data)])
    shares = (states[..., None] * shares / shares.sum(axis=-1, keepdims=True))[..., None]
    means = (shares * x).sum(axis=0) / shares.sum(axis=0)
    expected = (shares * (x - means) ** 2).sum(axis=0) / shares.sum(axis=0)
    expected[..., 2] = 0.01
    assert_allclose(before.fit(data, max_iter=1, accelerate=False).parameters["x"]["variances"], expected, rtol=1e-9)


def test_the_default_floor_leaves_narrow_and_tiny_data_alone():
    for scale, apart in ((1e-2, 1e4), (1e-7, 1e-6)):
        true = dbnav.load(hmm([0.5, 0.5], STICKY, [0, apart], [scale**2] * 2))
        found = blank().fit({"x": true.sample(2000, seed=0)["x"]}).parameters["x"]["variances"]
        assert_allclose(found, scale**2, rtol=0.2)


@settings(max_examples=60)
@given(tiny_models())
def test_no_exact_step_lowers_the_objective(tiny):
    assume(tiny.posterior()[1] is not None)
    spec = tiny.spec()
    spec["nodes"]["signal"]["prior"] = spec["nodes"]["symbol"]["prior"] = tiny.length % 3
    history = dbnav.load(spec).fit(tiny.frames, max_iter=8, tolerance=0).history
    assert history.stopped == "max_iter"
    assert (np.diff(history.objective) > -1e-8).all()


def test_the_order_of_the_sequences_does_not_matter():
    ragged = [{"x": each["x"][:length]} for each, length in zip(DATA, [1, 7, 80, 33, 2, 61] * 2, strict=True)]
    forwards, backwards = (TRUE.fit(each, max_iter=6, tolerance=0) for each in (ragged, ragged[::-1]))
    assert (np.diff(forwards.history.objective) > 0).all()
    assert_allclose(numbers(backwards), numbers(forwards), rtol=1e-9)


def test_lengths_1_7_and_300_train_together():
    data = [observed(TRUE, TRUE.sample(length, seed=length)) for length in (1, 7, 300)]
    first = np.mean([TRUE.smooth(each)["state"][0] for each in data], axis=0)
    weights, x = np.vstack([TRUE.smooth(each)["state"] for each in data]), np.vstack([each["x"] for each in data])
    means = weights.T @ x / weights.sum(axis=0)[:, None]
    variances = np.einsum("ts,tsd->sd", weights, (x[:, None] - means) ** 2) / weights.sum(axis=0)[:, None]
    trained = plain(TRUE).fit(data, max_iter=1).parameters
    assert_allclose(trained["state/initial"]["table"], first, rtol=1e-10)
    assert_allclose([trained["x"]["means"], trained["x"]["variances"]], [means, variances], rtol=1e-10)


def test_the_history_tells_why_training_stopped():
    assert TRUE.history.stopped is None
    assert TRUE.fit(DATA).history.converged
    limited = TRUE.fit(DATA, max_iter=2, tolerance=0).history
    assert (limited.stopped, limited.converged, len(limited.objective)) == ("max_iter", False, 3)
    assert TRUE.fit(DATA, tolerance=0, callback=lambda step, *_: step == 3).history.stopped == "callback"
    histories = []
    for seed in range(4):  # Factored EM climbs an estimate, which it can lower.
        model = plain(dbnav.load(chains(3, np.random.default_rng(seed))))
        frames = observed(model, model.sample(60, seed=0))
        trained = model.fit(frames, inference="ff", max_iter=150, tolerance=0)
        histories.append(trained.history)
        assert trained.score(frames, inference="ff") == pytest.approx(trained.history.objective[trained.history.kept])
    fallen = [history for history in histories if history.stopped == "decreased"]
    assert fallen
    assert all(
        not each.exact and each.objective[each.kept] == max(each.objective) > each.objective[-1] for each in fallen
    )


def test_labels_give_the_normalised_counts_and_partial_labels_name_the_states():
    samples = TRUE.sample(60, count=8, seed=3)
    states, x = np.array([each["state"] for each in samples]), np.array([each["x"] for each in samples])
    counts = np.zeros((2, 2))
    np.add.at(counts, (states[:, :-1], states[:, 1:]), 1)
    for model in (plain(TRUE), plain(blank())):
        trained = model.fit(samples, max_iter=1).parameters
        assert_allclose(trained["state"]["table"], counts / counts.sum(axis=1, keepdims=True), rtol=1e-12)
        assert_allclose(trained["x"]["variances"], [x[states == k].var(axis=0) for k in (0, 1)], rtol=1e-10)
    for flip in (0, 1):
        few = [
            {"x": each["x"], "state": np.where(np.arange(60) % 15, np.nan, each["state"] ^ flip)}
            for each in samples[:4]
        ]
        means = blank().fit([*few, *DATA]).parameters["x"]["means"]
        assert_allclose(means[[flip, 1 - flip]], [[0, 0], [3, 1]], atol=0.3)


def test_fixed_numbers_keep_their_bits_and_zeros_stay_zero_under_a_prior(tmp_path):
    moves = [[0.5, 0.5, 0], [0, 1 / 3, 2 / 3], [0.1, 0, 0.9]]
    spec = hmm([0.1, 0.2, 0.7], moves, np.arange(6).reshape(3, 2) / 7, np.full((3, 2), 1.1))
    spec["nodes"]["x"]["fixed"] = spec["nodes"]["state"]["initial"]["fixed"] = True
    spec["nodes"]["state"]["prior"] = 3
    model = dbnav.load(spec)
    model.fit(DATA).adapt(DATA[:2]).save(tmp_path / "m.dbn")
    trained = dbnav.load(tmp_path / "m.dbn").parameters
    assert_array_equal(trained["state/initial"]["table"], [0.1, 0.2, 0.7])
    assert_array_equal(trained["x"]["means"], np.arange(6).reshape(3, 2) / 7)
    assert_array_equal(trained["state"]["table"] == 0, np.array(moves) == 0)
    assert not np.allclose(trained["state"]["table"], moves)


def test_a_prior_is_imagined_observations():
    model = dbnav.load({"nodes": {"coin": {"states": 2, "observed": True, "table": [0.25, 0.75], "prior": 8}}})
    assert_allclose(model.fit({"coin": [0, 0, 0, 1]}).parameters["coin"]["table"], [5 / 12, 7 / 12])


def test_adaptation_is_the_conjugate_update_and_skips_what_was_not_seen():
    x = np.array([[1.0, 2.0], [2.0, -1.0], [0.0, 0.5]])
    adapted = TRUE.adapt({"state": [0, 0, 0], "x": x}, strength=4).parameters
    mean = x.sum(axis=0) / 7
    assert_allclose(adapted["x"]["means"], [mean, [3, 1]])
    assert_allclose(adapted["x"]["variances"], [(((x - mean) ** 2).sum(axis=0) + 4 * (1 + mean**2)) / 7, [0.5, 2]])
    assert_allclose(adapted["state"]["table"], [[(2 + 3.6) / 6, 0.4 / 6], STICKY[1]])


def test_one_seed_gives_one_result_in_any_process_with_any_workers(tmp_path, monkeypatch):
    model = blank(3, mixtures=2)
    (tmp_path / "job").write_bytes(pickle.dumps((model, DATA)))
    code = "import pickle, sys; m, d = pickle.load(open(sys.argv[1], 'rb'))\n"
    code += "m.fit(d, seed=5, max_iter=3).save(sys.argv[2])"
    subprocess.run([sys.executable, "-c", code, tmp_path / "job", tmp_path / "m.dbn"], check=True)
    assert_array_equal(numbers(dbnav.load(tmp_path / "m.dbn")), numbers(model.fit(DATA, seed=5, max_iter=3)))
    monkeypatch.setattr(batches, "BATCH_WORK", 1)
    one, three = (numbers(model.fit(DATA * 3, seed=5, max_iter=3, workers=workers)) for workers in (1, 3))
    assert_array_equal(one, three)
    with joblib.parallel_config(backend="loky", n_jobs=2), monkeypatch.context() as patch:
        patch.setattr(counting, "add_statistics", None)  # so the statistics can only come from the other processes
        assert_array_equal(numbers(model.fit(DATA * 3, seed=5, max_iter=3)), one)


def test_restarts_differ_and_the_best_is_kept():
    trained = plain(blank(4)).fit(DATA, restarts=4, max_iter=3)
    assert len(set(trained.history.restarts)) == 4
    assert trained.score(DATA).sum() == pytest.approx(max(trained.history.restarts))
    with pytest.raises(DbnavError, match="restarts would all be alike"):
        TRUE.fit(DATA, restarts=2)


def test_a_stream_weight_of_0_is_a_missing_stream_and_1_changes_nothing():
    def weighted(weight):
        spec = dbnav.load("umbrella").graph.document.plain()
        spec["nodes"]["humidity"]["weight"] = weight
        spec["nodes"]["trust"] = {"given": True}
        return dbnav.load(spec)

    umbrella = dbnav.load("umbrella")
    frames = observed(umbrella, umbrella.sample(50, seed=0))
    trust = np.arange(50) % 3 > 0
    gaps = {**frames, "humidity": np.where(trust[:, None], frames["humidity"], np.nan)}
    for weight, same in ((1, frames), (0, {"umbrella": frames["umbrella"]}), ("trust", gaps)):
        model, given = weighted(weight), {**frames, "trust": trust}
        assert model.score(given) == pytest.approx(umbrella.score(same), rel=1e-13)
        found, expected = model.fit(given, max_iter=2).parameters, umbrella.fit(same, max_iter=2).parameters
        for node, name in (("rain", "table"), ("humidity", "means"), ("humidity", "variances")):
            assert_allclose(found[node][name], expected[node][name], rtol=1e-10)
    with pytest.raises(DbnavError, match=r"gives -1, but a weight must be .*trust = -1"):
        weighted("trust").score({**frames, "trust": -np.ones(50)})


@pytest.mark.parametrize(("tolerance", "accelerate"), [(0, True), (1e-3, False)])
def test_five_steps_and_five_more_equal_ten(tmp_path, tolerance, accelerate):
    model = blank(3, mixtures=2)
    model.fit(DATA, max_iter=5, tolerance=tolerance, accelerate=accelerate).save(tmp_path / "half.dbn")
    resumed = dbnav.load(tmp_path / "half.dbn").fit(DATA, max_iter=5, tolerance=tolerance, accelerate=accelerate)
    assert_array_equal(
        numbers(resumed), numbers(model.fit(DATA, max_iter=10, tolerance=tolerance, accelerate=accelerate))
    )


def test_free_parameters_and_the_information_criteria():
    spec = hmm([0.5, 0.5], STICKY, [0, 3], [1, 1])
    model, frames = dbnav.load(spec), {"x": np.linspace(0, 3, 20)}
    assert model.free_parameters == 7
    assert model.aic(frames) == pytest.approx(14 - 2 * model.score(frames))
    assert model.bic([frames, frames]) == pytest.approx(7 * np.log(40) - 4 * model.score(frames))
    spec["nodes"]["x"]["tie"] = "shared"
    spec["nodes"]["twin"] = {"observed": True, "parents": ["state"], "gaussian": "learn", "tie": "shared"}
    assert dbnav.load(spec).free_parameters == 7
    spec["nodes"]["state"]["fixed"] = True
    assert dbnav.load(spec).free_parameters == 5


def test_tied_nodes_pool_their_data():
    node = {"states": 2, "observed": True, "table": "learn", "tie": "coin", "prior": 0}
    trained = dbnav.load({"nodes": {"a": node, "b": node}}).fit({"a": [0, 0, 1], "b": [0, 0, None]})
    assert_allclose(trained.parameters["coin"]["table"], [0.8, 0.2])
