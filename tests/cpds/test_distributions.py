"""Each distribution against SciPy, scikit-learn or a closed form, with its parent's states labelled or hidden."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import observed
from scipy import optimize, stats
from scipy.special import logsumexp, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture

import dbnav
from dbnav import DbnavError

RNG = np.random.default_rng(0)
START, MOVES = np.array([0.4, 0.6]), np.array([[0.8, 0.2], [0.3, 0.7]])
ROOTS = RNG.normal(size=(2, 2, 3, 3))
FULL = {
    "mixtures": 2,
    "weights": MOVES,
    "means": RNG.normal(0, 2, (2, 2, 3)),
    "covariances": ROOTS @ ROOTS.mT + np.eye(3),
}
SLOPES, BIASES = RNG.normal(0, 0.4, (2, 2, 2)), RNG.normal(size=(2, 2))
NODES = {
    "full": {"x": {"observed": True, "parents": ["s"], "gaussian": FULL}},
    "autoregressive": {
        "x": {
            "dim": 2,
            "observed": True,
            "parents": ["s", "prev(x)"],
            "initial": {"gaussian": {"means": BIASES, "variances": np.ones((2, 2))}, "fixed": True},
            "gaussian": {"means": BIASES, "slopes": SLOPES, "variances": MOVES},
        }
    },
    "poisson": {"x": {"observed": True, "parents": ["s"], "poisson": {"rates": [[1, 6], [4, 0.5]]}}},
    "additive": {
        "other": {"states": 3, "table": [0.2, 0.3, 0.5]},
        "x": {
            "observed": True,
            "parents": ["s", "other"],
            "additive": {"means": [[0, 3], [-1, 0, 5]], "variances": 0.5},
        },
    },
    "softmax": {
        "u": {"dim": 2, "given": True},
        "choice": {"states": 2, "parents": ["s", "u"], "softmax": {"biases": BIASES, "slopes": 4 * SLOPES}},
        "x": {"observed": True, "parents": ["choice"], "gaussian": {"means": [0, 3], "variances": [1, 1]}},
    },
    "duration": {
        "x": {"states": {"from": 1, "to": 9}, "observed": True, "parents": ["s"], "duration": {"means": [2, 6]}}
    },
    "backoff": {
        "other": {"states": 3, "table": [0.2, 0.3, 0.5]},
        "x": {
            "states": 3,
            "observed": True,
            "parents": ["s", "other"],
            "table": {"backoff": ["s"], "every_row": [0.2, 0.3, 0.5]},
        },
    },
}


def chain(nodes, **keys):
    state = {"states": 2, "parents": ["prev(s)"], "initial": {"table": START}, "table": MOVES}
    return dbnav.load({"nodes": {"s": state, **nodes}, **keys})


def draw(model, length, seed=0):
    given = {"u": np.random.default_rng(seed).normal(size=(length, 2))} if "u" in model.graph.nodes else None
    return model.sample(length, given=given, seed=seed)


def forward(log_likelihoods):
    alpha = np.log(START) + log_likelihoods[0]
    for frame in log_likelihoods[1:]:
        alpha = logsumexp(alpha[:, None] + np.log(MOVES), axis=0) + frame
    return logsumexp(alpha)


def by_scipy(kind, frames):
    """(frames, 2) log p(the frame's data | s)."""
    x = frames["x"]
    if kind == "full":
        found = np.zeros((len(x), 2, 2))
        for t, s, m in np.ndindex(found.shape):
            if (seen := ~np.isnan(x[t])).any():
                found[t, s, m] = stats.multivariate_normal.logpdf(
                    x[t, seen], FULL["means"][s, m, seen], FULL["covariances"][s, m][np.ix_(seen, seen)]
                )
        return logsumexp(found, axis=2, b=MOVES)
    if kind == "autoregressive":
        later = stats.norm.logpdf(x[1:, None], BIASES + np.einsum("sij,tj->tsi", SLOPES, x[:-1]), np.sqrt(MOVES))
        return np.nansum([stats.norm.logpdf(x[0], BIASES), *later], axis=2)
    if kind == "poisson":
        return np.nansum(stats.poisson.logpmf(x[:, None], [[1, 6], [4, 0.5]]), axis=2)
    if kind == "additive":
        terms = np.nan_to_num(stats.norm.logpdf(x[..., None], np.add.outer([0, 3], [-1, 0, 5]), np.sqrt(0.5)))
        return logsumexp(terms, axis=2, b=[0.2, 0.3, 0.5])
    chances = softmax(BIASES + np.einsum("skj,tj->tsk", 4 * SLOPES, frames["u"]), axis=2)
    return logsumexp(np.nan_to_num(stats.norm.logpdf(x, [0, 3]))[:, None], axis=2, b=chances)


@pytest.mark.parametrize("kind", ["full", "autoregressive", "poisson", "additive", "softmax"])
def test_scores_with_missing_values(kind):
    model = chain(NODES[kind])
    frames = observed(model, draw(model, 40))
    gaps = np.random.default_rng(1).random(frames["x"].shape) < 0.15
    if kind == "autoregressive":  # A value that is a parent has to be integrated out, which tests/gaussian checks.
        gaps[:-1], gaps[-1, 0] = False, True
    frames["x"][gaps] = np.nan
    expected = forward(by_scipy(kind, frames))
    assert model.score(frames) == pytest.approx(expected, rel=1e-12)
    online = model.online()
    for t in range(40):
        online.update({name: values[t] for name, values in frames.items()})
    assert online.log_likelihood == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("kind", NODES)
def test_em_and_adaptation_never_lower_their_objective_and_survive_saving(kind, tmp_path):
    model = chain(NODES[kind])
    frames = observed(model, draw(model, 150))
    frames["x"] = np.where(np.random.default_rng(1).random(frames["x"].shape) < 0.1, np.nan, frames["x"])
    trained = model.fit(frames, max_iter=12, tolerance=0)
    adapted = trained.adapt(observed(model, draw(model, 40, seed=1)), max_iter=6, strength=3)
    for history in (trained.history, adapted.history):
        assert history.stopped != "decreased"
        assert history.objective[-1] > history.objective[0]
    adapted.save(tmp_path / "m.dbn")
    assert dbnav.load(tmp_path / "m.dbn").score(frames) == adapted.score(frames)


@pytest.mark.parametrize("kind", [kind for kind in NODES if kind != "backoff"])
@pytest.mark.parametrize(("length", "count"), [(100, 200), (4000, 5)])  # frame by frame, and through the kernels
def test_samples_have_the_declared_parameters(kind, length, count):
    model = chain(NODES[kind])
    given = {"u": np.random.default_rng(0).normal(size=(length, 2))} if kind == "softmax" else None
    samples = model.sample(length, given=given, count=count, seed=0)
    gain = model.fit(samples, max_iter=5).score(samples).sum() - model.score(samples).sum()
    assert 0 < 2 * gain < stats.chi2.isf(1e-4, model.free_parameters)  # Wilks: the fit gains only by chance


def test_a_full_covariance_step_is_that_of_scikit_learn():
    gaussian = {key: value if key == "mixtures" else value[0] for key, value in FULL.items()}
    model = dbnav.load({"nodes": {"x": {"observed": True, "gaussian": gaussian, "prior": 0}}})
    x = np.random.default_rng(0).normal(size=(300, 3)) * 2 + 1
    start = {
        "weights_init": MOVES[0],
        "means_init": gaussian["means"],
        "precisions_init": np.linalg.inv(gaussian["covariances"]),
    }
    peer = GaussianMixture(2, max_iter=1, reg_covar=0, tol=1e300, **start).fit(x)
    found = model.fit({"x": x}, max_iter=1).parameters["x"]
    for name in ("weights", "means", "covariances"):
        assert_allclose(found[name], getattr(peer, f"{name}_"), rtol=1e-10)


def test_regression_is_least_squares_even_far_from_the_origin():
    rng = np.random.default_rng(0)
    u = np.c_[rng.normal(1e4, 1, 200), rng.normal(0, 1e-4, 200), np.ones(200)]
    y = 3 * u[:, 0] - 2e4 * u[:, 1] + rng.normal(size=200)
    model = dbnav.load(
        {"nodes": {"u": {"dim": 3, "given": True}, "y": {"observed": True, "parents": ["u"], "gaussian": "learn"}}}
    )
    found = model.fit({"u": u, "y": y}).parameters["y"]
    slopes, [residual], *_ = np.linalg.lstsq(u - [1e4, 0, 0], y)
    assert_allclose(found["slopes"][0, :2], slopes[:2], rtol=1e-6)
    assert_allclose(found["variances"], residual / 200, rtol=1e-6)


def test_additive_means_are_least_squares():
    model = chain(NODES["additive"], prior=0)
    sample = draw(model, 300)
    design = np.c_[np.eye(2)[sample["s"]], np.eye(3)[sample["other"]]]
    fitted = design @ np.linalg.lstsq(design, sample["x"])[0]
    found = model.fit(sample, max_iter=1).parameters["x"]
    assert_allclose(design @ found["means"], fitted, atol=1e-10)
    assert_allclose(found["variances"], np.mean((sample["x"] - fitted) ** 2), rtol=1e-10)


def test_softmax_is_logistic_regression():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(400, 2)) * [1, 50] + [0, 300]
    y = (u @ [[1, 0, -1], [0, 0.02, 0]] + [0, -6, 0] + rng.gumbel(size=(400, 3))).argmax(axis=1)
    nodes = {"u": {"dim": 2, "given": True}, "y": {"states": 3, "observed": True, "parents": ["u"], "softmax": "learn"}}
    trained = dbnav.load({"nodes": nodes}).fit({"u": u, "y": y}, tolerance=1e-12)
    scaled = (u - [0, 300]) / [1, 50]
    expected = LogisticRegression(C=1e12, tol=1e-12, max_iter=1000).fit(scaled, y).predict_proba(scaled)
    assert_allclose(trained.smooth({"u": u})["y"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("poisson", lambda d, p: stats.poisson.logpmf(d - 2, np.exp(p[0]))),
        ("geometric", lambda d, p: p[0] * d),
        ("gaussian", lambda d, p: p[0] * d - p[1] * d**2),
    ],
)
def test_durations_are_the_maximum_likelihood_fit_of_the_cut_off_family(family, shape):
    durations, seen = np.arange(2, 9), np.array([2, 4, 5, 5, 6, 6, 7, 7, 7, 8, 8])
    node = {"states": {"from": 2, "to": 8}, "observed": True, "duration": {"family": family}, "prior": 0}
    found = dbnav.load({"nodes": {"d": node}}).fit({"d": seen}).parameters["d"]["table"]

    def loss(parameters):
        return -np.log(softmax(shape(durations, parameters)))[seen - 2].sum()

    best = optimize.minimize(loss, [0.5, 0.1], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-14})
    assert_allclose(found, softmax(shape(durations, best.x)), atol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "geometric", "gaussian"])
@pytest.mark.parametrize("seen", [[1, 1], [30, 30], [7, 7], [1, 30]])
def test_durations_at_the_edge_of_what_is_possible(family, seen):
    node = {"states": {"from": 1, "to": 30}, "observed": True, "duration": {"family": family}, "prior": 0}
    table = dbnav.load({"nodes": {"d": node}}).fit({"d": seen}).parameters["d"]["table"]
    assert table @ np.arange(1, 31) == pytest.approx(np.mean(seen), abs=1e-4)


def test_soft_evidence_is_a_scaled_likelihood():
    posteriors = np.random.default_rng(0).dirichlet([1, 1], 20)
    posteriors[3], posteriors[7] = np.nan, [0, 1]
    with np.errstate(divide="ignore"):
        logs = np.log(posteriors)
    expected = forward(np.nan_to_num(logs - np.log([0.3, 0.7]), neginf=-np.inf))
    for values, data in (("probabilities", posteriors), ("logs", logs)):
        model = chain(
            {"x": {"observed": True, "parents": ["s"], "soft_evidence": {"values": values, "class_priors": [0.3, 0.7]}}}
        )
        assert model.score({"x": data}) == pytest.approx(expected, rel=1e-12)
        assert model.fit({"x": data}).score({"x": data}) > expected
    with pytest.raises(DbnavError, match=r"frame 0 of 'x' has 1\.5; expected a count"):
        chain(NODES["poisson"]).score({"x": [[1.5, 1]]})


def test_rare_rows_lean_on_their_backoff_row_and_unseen_ones_are_it():
    frames = {"s": [0] * 10, "other": [0] * 8 + [1] * 2, "x": [0] * 6 + [1] * 2 + [0, 1]}
    trained = chain(NODES["backoff"], prior=0).fit(frames, max_iter=1)
    found = trained.parameters["x"]
    assert_array_equal(found["rows"], [0, 1])
    assert_allclose(found["backoff_table"], [[0.7, 0.3, 0], [0.2, 0.3, 0.5]])
    assert_allclose(found["table"], [[9.5 / 13, 3.5 / 13, 0], [4.5 / 7, 2.5 / 7, 0]])
    assert_allclose(np.exp(trained.distributions["x"].log_entries(np.array(2), np.arange(3))), [0.7, 0.3, 0])


def test_an_integer_table_learns_a_quantile_of_run_lengths():
    limit = {"run_length_of": "busy", "quantile": 0.75, "min_count": 3}
    onset = {"when": "busy and not prev(busy)", "parents": ["kind"], "integers": limit}
    nodes = {"kind": {"states": 3, "given": True}, "busy": {"states": 2, "given": True}}
    nodes["limit"] = {"states": 10, "initial": {"equals": 0}, "cases": [onset, {"equals": 0}]}
    runs = [(0, 1), (0, 2), (0, 3), (0, 7), (1, 20), (1, 20), (1, 4), (2, 1)]
    sequences = [{"kind": [kind] * (length + 2), "busy": [0] + [1] * length + [0]} for kind, length in runs]
    trained = dbnav.load({"nodes": nodes}).fit(sequences)
    assert trained.parameters["limit"]["values"].tolist() == [3, 9, 7]  # its own; capped; that of all runs
    assert trained.viterbi(sequences[-1])["limit"].tolist() == [0, 7, 0]
