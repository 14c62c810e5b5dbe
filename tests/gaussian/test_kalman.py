"""Exact inference with hidden Gaussian nodes, against the full joint Gaussian, statsmodels and closed forms."""

import copy
import pickle
from fractions import Fraction

import numpy as np
import pytest
from gaussian_oracle import Oracle
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm
from statsmodels.datasets import macrodata, nile
from statsmodels.tsa.arima_process import arma_generate_sample
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.statespace.structural import UnobservedComponents

import dbnav
from dbnav.engine.gaussian import runs

NILE = {"y": nile.load_pandas().data["volume"].to_numpy(dtype=float)}
UNIT = {"gaussian": {"means": 0, "variances": 1}}


@pytest.fixture(params=["covariances", "square roots"])
def either_form(request, monkeypatch):
    suits, wanted = runs.Run._suits_covariance_form, request.param == "covariances"
    monkeypatch.setattr(runs, "SETTLING_FRAMES", 10**9)
    monkeypatch.setattr(runs.Run, "_suits_covariance_form", lambda *args, **more: wanted and suits(*args, **more))


def random_gaussian(rng, rows, dim, inputs, singular):
    numbers = {"means": rng.normal(size=(*rows, dim))}
    if inputs:
        numbers["slopes"] = 0.5 * rng.normal(size=(*rows, dim, inputs)) / np.sqrt(inputs)
    if rng.random() < 0.5:
        return numbers | {"variances": rng.uniform(0.3, 2, (*rows, dim)) * (np.arange(dim) >= singular)}
    roots = rng.normal(size=(*rows, dim, dim - 1 if singular else dim + 2))
    return numbers | {"covariances": roots @ roots.mT}


def random_case(seed, length=7, singular=False):
    """Any graph of hidden, observed and given nodes with lags up to 2, and frames with gaps of every kind."""
    rng = np.random.default_rng(seed)
    dims = {f"n{k}": int(rng.integers(1, 4)) for k in range(rng.integers(2, 5))} | {"u": 2}
    nodes, names = {"u": {"dim": 2, "given": True}, "g": {"states": 2, "given": True}}, list(dims)[:-1]
    for k, name in enumerate(names):
        now = [other for other in (*names[:k], "u") if rng.random() < 0.6]
        past = [(other, lag) for other in dims for lag in (1, 2) if rng.random() < 0.25]
        picks = ["g"] if rng.random() < 0.4 else []
        hidden = k == 0 or (name != names[-1] and rng.random() < 0.4)
        rows, width = [2] * len(picks), sum(dims[other] for other in now)
        nodes[name] = {
            "dim": dims[name],
            "observed": not hidden,
            "parents": [*picks, *now, *("prev(" * lag + other + ")" * lag for other, lag in past)],
            "gaussian": random_gaussian(
                rng, rows, dims[name], width + sum(dims[o] for o, _ in past), singular and hidden
            ),
        }
        if past:
            nodes[name]["initial"] = {"gaussian": random_gaussian(rng, rows, dims[name], width, False)}
    model = dbnav.load({"nodes": nodes, "prior": 0})
    given = {"u": rng.normal(size=(length, 2)), "g": rng.permutation(length) % 2}
    drawn = model.sample(length, given=given, seed=seed)
    for name in names:
        drawn[name][rng.random(drawn[name].shape) < 0.2] = np.nan
        drawn[name][rng.random(length) < 0.2] = np.nan
    return model, {name: own for name, own in drawn.items() if name not in model.graph.hidden}, names


def cut(frames, stop):
    return {name: own[:stop] for name, own in frames.items()}


@pytest.mark.parametrize("seed", range(30))
def test_any_graph_agrees_with_the_joint_gaussian(seed, either_form):
    model, frames, names = random_case(seed, singular=seed % 3 == 0)
    oracle, early = Oracle(model, frames), Oracle(model, cut(frames, 4))
    assert_allclose(model.score([frames, cut(frames, 4)]), [oracle.log_likelihood, early.log_likelihood], atol=1e-9)
    smoothed, filtered = model.smooth(frames, nodes=names), model.filter(frames, nodes=names)
    online = model.online(nodes=names)
    steps = [online.update({name: own[t] for name, own in frames.items()}) for t in range(7)]
    assert smoothed.exact and online.exact
    assert_allclose(online.log_likelihood, oracle.log_likelihood, atol=1e-9)
    for name in names:
        mean, covariance = oracle.marginals(name)
        assert_allclose(smoothed[name].mean, mean, atol=1e-9)
        assert_allclose(smoothed[name].covariance, covariance, atol=1e-9)
        for found in filtered[name][3], steps[3][name]:
            assert_allclose(found.mean, early.gaussian((name, 3))[0], atol=1e-9)
            assert_allclose(found.covariance, early.gaussian((name, 3))[1], atol=1e-9)
    assert_allclose(model.viterbi(frames)["n0"], smoothed["n0"].mean, atol=1e-10)


@pytest.mark.parametrize("seed", range(8))
def test_a_step_of_em_is_the_regression_on_the_joint_gaussian(seed, either_form):
    model, frames, names = random_case(seed, length=60)
    oracle, trained = Oracle(model, frames), model.fit(frames, max_iter=1)
    for name in names:
        coefficients, covariance = oracle.regression(name)
        found = trained.distributions[name]
        assert_allclose(found.coefficients[0], coefficients, atol=1e-7)
        assert_allclose(found.variances[0], covariance.diagonal(), atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_em_climbs_with_singular_noise_and_keeps_it_singular(seed):
    model, frames, _ = random_case(seed, length=200, singular=True)
    trained = model.fit(frames, max_iter=25, accelerate=False)
    assert np.diff(trained.history.objective).min() > -1e-8
    assert trained.history.objective[-1] > trained.history.objective[0] + 1
    assert not np.diagonal(trained.distributions["n0"].roots[0]).all()


def state_space(rng, states, outputs):
    moves = 0.95 * np.linalg.qr(rng.normal(size=(states, states))).Q
    design, roots = rng.normal(size=(outputs, states)), [rng.normal(size=(k, 2 * k)) / k for k in (states, outputs)]
    noise, errors = (root @ root.T for root in roots)
    zeros = np.zeros(states)
    x = {
        "dim": states,
        "parents": ["prev(x)"],
        "initial": {"gaussian": {"means": zeros, "variances": zeros + 4}},
        "gaussian": {"means": zeros, "slopes": moves, "covariances": noise},
    }
    sensor = {"means": np.zeros(outputs), "slopes": design, "covariances": errors}
    peer = KalmanSmoother(outputs, states, states, tolerance=0)
    peer["design"], peer["obs_cov"], peer["transition"] = design, errors, moves
    peer["selection"], peer["state_cov"] = np.eye(states), noise
    peer.initialize_known(zeros, 4 * np.eye(states))
    return dbnav.load({"nodes": {"x": x, "y": {"observed": True, "parents": ["x"], "gaussian": sensor}}}), peer


@pytest.mark.parametrize(
    ("states", "outputs", "gaps"), [(1, 1, 0), (2, 1, 0.002), (5, 9, 0.3), (20, 6, 0), (20, 6, 0.1)]
)
def test_long_sequences_agree_with_statsmodels(states, outputs, gaps, either_form):
    """They reach the steady state, or else have more distinct frames than are remembered."""
    rng = np.random.default_rng(states)
    model, peer = state_space(rng, states, outputs)
    y = model.sample(5000 if states == 20 and gaps else 1500, seed=0)["y"]
    y[rng.random(y.shape) < gaps] = np.nan
    peer.bind(y)
    expected = peer.smooth()
    sequences = [{"y": y[:40]}, {"y": y}, {"y": y[:700]}]
    smoothed, filtered = model.smooth(sequences)[1], model.filter(sequences)[1]["x"]
    assert_allclose([smoothed.log_likelihood, model.score({"y": y})], expected.llf, atol=1e-8, rtol=0)
    assert_allclose(filtered.mean, expected.filtered_state.T, atol=1e-9)
    assert_allclose(filtered.covariance, expected.filtered_state_cov.T, atol=1e-9)
    assert_allclose(smoothed["x"].mean, expected.smoothed_state.T, atol=1e-9)
    assert_allclose(smoothed["x"].covariance, expected.smoothed_state_cov.T, atol=1e-9)


def test_sequences_that_run_together_get_what_they_get_alone():
    model, _ = state_space(np.random.default_rng(0), 20, 6)
    sequences = [{"y": each["y"]} for each in model.sample(60, count=120, seed=0)]
    sequences[50]["y"][3] = np.nan
    for method in model.filter, model.smooth:
        together = method(sequences)
        for number in 0, 49, 50, 51, 119:
            alone = method(sequences[number])
            assert together[number].log_likelihood == alone.log_likelihood
            assert_allclose(together[number]["x"].mean, alone["x"].mean, atol=1e-12)
            assert_allclose(together[number]["x"].covariance, alone["x"].covariance, atol=1e-12)
    engine, weights = model._calls.checked_engine(sequences[45:55], None, {}), np.arange(10.0)
    [counts] = engine.counts([model.distributions], ["y"], weights)
    parts = [each.statistics["y"] for each in engine.sequence_counts(model.distributions, ["y"])]
    assert_allclose(counts.statistics["y"], np.tensordot(weights, parts, 1), atol=1e-8)


def in_square_root_form(monkeypatch):
    monkeypatch.setattr(runs.Run, "_suits_covariance_form", lambda *_, **__: False)


@pytest.mark.parametrize("count", [2, 19, 300])
def test_twins_with_inputs_gaps_and_weights_agree_in_both_forms(count, monkeypatch):
    model, first, names = random_case(count, length=12)
    rng = np.random.default_rng(0)
    sequences = [
        {name: own if name == "g" else own + rng.normal(size=own.shape) for name, own in first.items()}
        for _ in range(count)
    ]

    def answers():
        found = model.smooth([cut(first, 5), *sequences], nodes=names[0])
        trained = model.fit(sequences, weights=1 + np.arange(count) % 3, max_iter=1).parameters
        moments = [(each[names[0]].mean, each[names[0]].covariance, each.log_likelihood) for each in found]
        return np.concatenate([np.ravel(part) for parts in [*moments, trained[names[0]].values()] for part in parts])

    quick = answers()
    in_square_root_form(monkeypatch)
    assert not np.array_equal(quick, answers())
    assert_allclose(quick, answers(), atol=1e-9)


def test_the_covariance_form_gives_up_before_it_loses_digits(monkeypatch):
    """Priors, noises and sensors of any size, against the square roots, which subtract nothing."""
    rng, cases = np.random.default_rng(0), []
    for _ in range(60):
        model, _ = state_space(rng, int(rng.integers(2, 6)), int(rng.integers(1, 4)))
        given, (prior, noise, error) = model.parameters, 10.0 ** rng.uniform(-6, 6, 3)
        changes = {
            "x/initial": {"variances": prior * given["x/initial"]["variances"]},
            "x": {"covariances": noise * given["x"]["covariances"]},
            "y": {"covariances": error * given["y"]["covariances"]},
        }
        model = model.with_parameters(changes)
        y = model.sample(30, seed=0)["y"]
        y[rng.random(y.shape) < 0.3] = np.nan
        cases.append((model, {"y": y}, model.smooth({"y": y})))
    in_square_root_form(monkeypatch)
    for model, frames, found in cases:
        expected = model.smooth(frames)
        deviation = expected["x"].deviation
        assert_allclose(found.log_likelihood, expected.log_likelihood, atol=1e-8, rtol=0)
        assert np.abs((found["x"].mean - expected["x"].mean) / deviation).max() < 1e-8
        gap = found["x"].covariance - expected["x"].covariance
        assert np.abs(gap / deviation[:, None] / deviation[..., None]).max() < 1e-8


def test_the_nile(tmp_path):
    blank = dbnav.load("local-level", {"start": 1000, "start_variance": 1e5})
    published = blank.with_parameters({"level": {"variances": 1469.1}, "y": {"variances": 15099}})
    assert published.score(NILE) == pytest.approx(-639.3007, abs=5e-5)
    trained = blank.fit(NILE)
    assert trained.history.converged and trained.free_parameters == 2
    assert trained.score(NILE) > -639.30075
    trained.save(tmp_path / "nile.dbn")
    for again in dbnav.load(tmp_path / "nile.dbn"), dbnav.load(trained.to_dict()), pickle.loads(pickle.dumps(trained)):
        assert again.score(NILE) == trained.score(NILE)


@pytest.mark.parametrize("prior", [1e6, 1e16, 1e40])
def test_a_vague_prior_and_no_noise_give_least_squares(prior):
    """A line through the data is a state that moves without noise."""
    y = 3 + 0.5 * np.arange(50) + np.random.default_rng(0).normal(size=50)
    x = {
        "dim": 2,
        "parents": ["prev(x)"],
        "initial": {"gaussian": {"means": [0, 0], "variances": [prior, prior]}},
        "gaussian": {"means": [0, 0], "slopes": [[1, 1], [0, 1]], "variances": [0, 0]},
    }
    sensor = {"observed": True, "parents": ["x"], "gaussian": {"means": 0, "slopes": [1, 0], "variances": 1}}
    first = dbnav.load({"nodes": {"x": x, "y": sensor}}).smooth({"y": y})["x"][0]
    design = np.c_[np.ones(50), np.arange(50)]
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / prior)
    assert_allclose(first.mean, covariance @ design.T @ y, rtol=1e-10)
    assert_allclose(first.covariance, covariance, rtol=1e-10)


def test_a_tiny_variance_beside_a_huge_one_keeps_its_digits():
    model = dbnav.load("local-level").with_parameters({"level": {"variances": 1e-14}, "y": {"variances": 1e-12}})
    variance, expected = Fraction(10**12), []
    for _ in range(5):
        variance = 1 / (1 / variance + 10**12)
        expected.append(float(variance))
        variance += Fraction(1, 10**14)
    assert_allclose(model.filter({"y": np.ones(5)})["level"].covariance.ravel(), expected, rtol=1e-12)


def test_a_static_node_has_one_value():
    nodes = {
        "bias": {"dim": 1, "static": True, "gaussian": {"means": 1, "variances": 4}},
        "y": {"observed": True, "parents": ["bias"], "gaussian": {"means": 0, "slopes": 1, "variances": 2}},
    }
    model, y = dbnav.load({"nodes": nodes}), np.array([0.5, 3, 2, 2.5])
    assert_allclose(model.score({"y": y}), multivariate_normal.logpdf(y, np.ones(4), 4 + 2 * np.eye(4)))
    assert_allclose(model.smooth({"y": y})["bias"].mean, (1 / 4 + y.sum() / 2) / (1 / 4 + 2))
    assert_allclose(model.score({"y": y, "bias": 2.0}), norm.logpdf(2, 1, 2) + norm.logpdf(y, 2, 2**0.5).sum())
    assert np.ptp(model.sample(5, seed=0)["bias"]) == 0


def test_plates_ties_and_inputs():
    walker = {
        "x": {
            "dim": 1,
            "parents": ["prev(x)"],
            "initial": UNIT,
            "gaussian": {"means": 0, "slopes": 0.5, "variances": 1},
        },
        "y": {
            "observed": True,
            "parents": ["room_now", "x"],
            "tie": "sensor",
            "gaussian": {"means": [0, 5], "slopes": [1, 1], "variances": [1, 1]},
        },
    }
    spec = {
        "inputs": {"room": {"one_of": 2}},
        "plates": {"walker": {"instances": ["a", "b"], "nodes": walker}},
        "nodes": {"room_now": {"states": 2, "equals": "room"}},
    }
    model, y = dbnav.load(spec), np.array([0.3, -1.0])
    alone = multivariate_normal.logpdf(y, cov=[[2, 0.5], [0.5, 2.25]])
    frames = [{"a.y": y, "b.y": y}, {"a.y": y + 5}]
    assert_allclose(model.score(frames, [{"room": 0}, {"room": 1}]), [2 * alone, alone])


def test_sampled_paths_have_the_joint_posterior():
    model, frames, _ = random_case(3, length=4)
    draws = np.array([path["n0"].ravel() for path in model.sample_paths(frames, 4000, seed=0)])
    mean, covariance = Oracle(model, frames).gaussian(*(("n0", t) for t in range(4)))
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert_allclose(whitened.mean(axis=1), 0, atol=0.06)
    assert_allclose(np.cov(whitened), np.eye(len(mean)), atol=0.08)


def test_a_weight_of_two_is_a_sequence_listed_twice():
    model, frames, _ = random_case(1, length=40)
    other = cut(frames, 25)
    engine = model._calls.checked_engine([frames, other, other], None, {})
    [listed] = engine.counts([model.distributions], ["n0"])
    [weighted] = engine.on(engine.sequences[:2]).counts([model.distributions], ["n0"], np.array([1.0, 2.0]))
    assert_allclose(weighted.statistics["n0"], listed.statistics["n0"], atol=1e-10)


def test_an_online_filter_can_be_copied():
    model = dbnav.load("local-level").with_parameters({"level": {"variances": 1}, "y": {"variances": 1}})
    online = model.online()
    online.update({"y": 1.0})
    assert copy.deepcopy(online).update({"y": 2.0})["level"].mean == pytest.approx(5 / 3)
    assert_allclose(online.predict(2)["level"].covariance.ravel(), [2, 3])


@pytest.mark.parametrize("seed", range(3))
def test_learning_from_nothing_does_as_well_as_the_truth(seed):
    truth, _ = state_space(np.random.default_rng(seed), 3, 2)
    frames = {"y": 50 + 1000 * truth.sample(600, seed=seed)["y"]}
    learn = {"gaussian": {"covariance": "full"}}
    x = {"dim": 3, "parents": ["prev(x)"], "initial": {"gaussian": "learn"}, **learn}
    trained = dbnav.load({"nodes": {"x": x, "y": {"observed": True, "parents": ["x"], **learn}}}).fit(
        frames, max_iter=60
    )
    assert trained.score(frames) > truth.score({"y": (frames["y"] - 50) / 1000}) - 1200 * np.log(1000)


def test_an_arma_model_learns_its_slopes_although_it_has_no_noise():
    y = arma_generate_sample([1, -0.6], [1, 0.4], 400, distrvs=np.random.default_rng(0).normal)
    first = {"parents": [], "gaussian": {"means": 0, "variances": 1e8}, "fixed": True}
    rule = {"gaussian": {"means": 0, "slopes": [0.1, 1, 0.1], "variances": 0}, "fixed": ["means"]}
    nodes = {
        "shock": {"dim": 1, **UNIT, "fixed": True},
        "y": {"dim": 1, "observed": True, "parents": ["prev(y)", "shock", "prev(shock)"], "initial": first, **rule},
    }
    own, deviation, moving = dbnav.load({"nodes": nodes}).fit({"y": y}).parameters["y"]["slopes"][0]
    moving, deviation = sorted([moving, deviation], key=abs)  # Either order gives the same process.
    peer = SARIMAX(y, order=(1, 0, 1)).fit(disp=False)  # It starts stationary, so its first frame counts too.
    assert_allclose([own, moving / deviation, deviation**2], peer.params, atol=0.01)


def test_a_variance_whose_best_value_is_zero_is_reached():
    y = 100 * np.log(macrodata.load_pandas().data["realgdp"].to_numpy())
    first = {"gaussian": {"means": [0, 0], "variances": [1e6, 1e6]}, "fixed": True}
    held = {"fixed": ["means", "slopes"]}
    moves = {"gaussian": {"means": [0, 0], "slopes": [[1, 1], [0, 1]]}, **held}
    sensor = {"observed": True, "parents": ["x"], "gaussian": {"means": 0, "slopes": [1, 0]}, **held}
    trained = dbnav.load(
        {"nodes": {"x": {"dim": 2, "parents": ["prev(x)"], "initial": first, **moves}, "y": sensor}}
    ).fit({"y": y})
    assert trained.history.converged
    assert trained.score({"y": y}) > UnobservedComponents(y, "lltrend").fit(disp=False).llf_obs.sum() - 2e-3


def test_a_drift_far_below_the_noise_is_found():
    blank = dbnav.load("local-level")
    truth = blank.with_parameters({"level": {"variances": 1e-4}, "y": {"variances": 1}})
    frames = {"y": truth.sample(5000, seed=0)["y"]}
    assert blank.fit(frames).score(frames) > truth.score(frames)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ({"x": {"gaussian": "learn"}}, "must state its `dim`"),
        ({"x": {"dim": 1, "poisson": "learn"}}, "must be a `gaussian`"),
        ({"x": {"dim": 1, "gaussian": {"mixtures": 2}}}, "without `mixtures`"),
        (
            {"x": {"dim": 1, **UNIT}, "s": {"states": 2, "parents": ["x"], "softmax": "learn"}},
            "its parent 'x' is hidden",
        ),
        ({"x": {"dim": 2, "gaussian": {"means": [0, 0], "covariances": [[1, 2], [2, 1]]}}}, "semidefinite"),
        ({"y": {"observed": True, "gaussian": {"means": 0, "variances": 0}}}, "above 0"),
    ],
)
def test_what_cannot_be_integrated_is_refused(nodes, message):
    with pytest.raises(dbnav.DbnavError, match=message):
        dbnav.load({"nodes": nodes})
