"""The families of independent numbers against scipy.stats, and their regressions against a general optimiser."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit, logsumexp

import dbnav
from dbnav import DbnavError, cpds

# The key; two rows of numbers, location first; the location's link and its inverse; SciPy's form.
FAMILIES = {
    "gamma": ({"means": [0.5, 6], "shapes": [0.8, 9]}, np.log, np.exp, lambda m, k: stats.gamma(k, scale=m / k)),
    "von_mises": ({"means": [3, -0.5], "concentrations": [2, 7]}, None, None, lambda m, k: stats.vonmises(k, m)),
    "student_t": (
        {"means": [-2, 4], "scales": [0.5, 1.5], "degrees": [3, 5]},
        None,
        None,
        lambda m, s, n: stats.t(n, m, s),
    ),
    "negative_binomial": (
        {"means": [2, 30], "sizes": [1.5, 6]},
        np.log,
        np.exp,
        lambda m, r: stats.nbinom(r, r / (r + m)),
    ),
    "beta": (
        {"means": [0.15, 0.7], "precisions": [6, 20]},
        logit,
        expit,
        lambda m, p: stats.beta(m * p, (1 - m) * p),
    ),
    "bernoulli": ({"probabilities": [0.1, 0.8]}, logit, expit, stats.bernoulli),
    "poisson": ({"rates": [1.5, 9]}, np.log, np.exp, stats.poisson),
}
CHAIN = {"states": 2, "parents": ["prev(s)"], "initial": {"table": [0.5, 0.5]}, "table": [[0.9, 0.1], [0.2, 0.8]]}


def hmm(kind, settings, **keys):
    return dbnav.load({"nodes": {"s": CHAIN, "x": {"observed": True, "parents": ["s"], kind: settings, **keys}}})


def lone(kind, settings, **keys):
    return dbnav.load({"nodes": {"u": {"given": True}, "x": {"dim": 1, "observed": True, kind: settings, **keys}}})


def log_density(kind, x, *numbers):
    frozen = FAMILIES[kind][3](*numbers)
    return frozen.logpmf(x) if hasattr(frozen.dist, "pmf") else frozen.logpdf(x)


def scores(model, x):
    return model.distributions["x"].log_prob(cpds.Data(x, x[:, :0]), np.arange(2))


@pytest.mark.parametrize("kind", FAMILIES)
def test_scores_and_mixtures_are_scipys_with_missing_values(kind):
    rows = {key: np.array([pair, pair[::-1]]) for key, pair in FAMILIES[kind][0].items()}  # (state, dim)
    model = hmm(kind, rows)
    x = model.sample(50, seed=0)["x"]
    x[np.random.default_rng(0).random(x.shape) < 0.2] = np.nan
    each = np.where(np.isnan(x[:, None]), 0, log_density(kind, np.nan_to_num(x[:, None], nan=1), *rows.values()))
    assert_allclose(scores(model, x), each.sum(axis=2), rtol=1e-11, atol=1e-12)
    weights = np.array([[0.3, 0.7], [0.9, 0.1]])
    mixture = hmm(kind, {"weights": weights, **{key: [array, array] for key, array in rows.items()}})
    assert_allclose(scores(mixture, x), logsumexp(each.sum(axis=2)[:, None], axis=2, b=weights), atol=1e-11)


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_default_fit_finds_the_truth_and_survives_saving(kind, tmp_path):
    truth = hmm(kind, {key: np.tile(np.c_[pair], 4) for key, pair in FAMILIES[kind][0].items()})
    frames = {"x": truth.sample(400, seed=1)["x"]}
    trained = hmm(kind, "learn").fit(frames)
    gain = trained.score(frames) - truth.score(frames)
    assert 0 < 2 * gain < stats.chi2.isf(1e-4, trained.free_parameters)  # so `sample` has these parameters too
    assert np.diff(trained.history.objective).min(initial=0) > -1e-9
    adapted = trained.adapt({"x": truth.sample(30, seed=2)["x"]}, max_iter=4)
    assert adapted.history.objective[-1] > adapted.history.objective[0]
    adapted.save(tmp_path / "m.dbn")
    for copy in (dbnav.load(tmp_path / "m.dbn"), dbnav.load(adapted.to_dict()), pickle.loads(pickle.dumps(adapted))):
        assert copy.score(frames) == pytest.approx(adapted.score(frames), rel=1e-14)


@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.parametrize("regressed", [False, True])
def test_a_fit_is_the_maximum_of_scipys_likelihood(kind, regressed):
    numbers, link, inverse, _ = FAMILIES[kind]
    (name, location), *further = ((key, pair[1]) for key, pair in numbers.items())
    u = np.random.default_rng(0).normal(size=300) + (0 if kind == "von_mises" else 2)
    intercept = link(location) if link else location
    settings = {"biases" if link else name: intercept, "slopes": -0.4} if regressed else {name: location}
    parents = {"parents": ["u"] if regressed else []}
    frames = lone(kind, settings | dict(further), **parents).sample(300, given={"u": u}, seed=0)

    def loss(free):
        shift = free[1] * u * regressed
        linear = free[0] + (2 * np.arctan(shift) if kind == "von_mises" else shift)
        return -log_density(kind, frames["x"][:, 0], inverse(linear) if link else linear, *np.exp(free[2:])).sum()

    best = optimize.minimize(loss, [intercept, -0.4, *np.log([value for _, value in further])], tol=1e-9)
    trained = lone(kind, "learn", prior=0, **parents).fit(frames)
    assert trained.score(frames) == pytest.approx(-best.fun, abs=1e-7)
    assert trained.free_parameters == len(numbers) + regressed
    if regressed:
        assert trained.parameters["x"]["slopes"].item() == pytest.approx(best.x[1], abs=1e-4)


@pytest.mark.parametrize("kind", ["gamma", "beta", "poisson", "negative_binomial"])
def test_a_mass_at_zero(kind):
    numbers = {key: pair[0] for key, pair in FAMILIES[kind][0].items()}
    truth = lone(kind, numbers | {"zero_mass": 0.3})
    frames = truth.sample(400, given={"u": np.zeros(400)}, seed=0)
    x, counts = frames["x"][:, 0], kind in ("poisson", "negative_binomial")

    def log_likelihood(mass, *own):
        at_zero = mass + (1 - mass) * (np.exp(log_density(kind, 0, *own)) if counts else 0)
        return np.log(at_zero) * (x == 0).sum() + (np.log1p(-mass) + log_density(kind, x[x > 0], *own)).sum()

    assert truth.score(frames) == pytest.approx(log_likelihood(0.3, *numbers.values()), rel=1e-12)
    best = optimize.minimize(lambda free: -log_likelihood(*np.exp(free)), np.log([0.3, *numbers.values()]))
    trained = lone(kind, {"zero_mass": "learn"}, prior=0).fit(frames, tolerance=1e-10)
    assert trained.score(frames) == pytest.approx(-best.fun, abs=1e-5)


@pytest.mark.parametrize("kind", ["gamma", "von_mises", "student_t", "poisson", "bernoulli"])
def test_mixtures_of_any_family_are_learnt(kind):
    dim = 6 if kind == "bernoulli" else 1
    numbers = {key: np.tile(np.c_[pair], dim) for key, pair in FAMILIES[kind][0].items()}
    truth = lone(kind, {"weights": [0.4, 0.6], **numbers}, dim=dim)
    frames = truth.sample(300, given={"u": np.zeros(300)}, seed=0)
    assert lone(kind, {"mixtures": 2}, dim=dim).fit(frames).score(frames) > truth.score(frames) - 0.1


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("gamma", 0, "above 0 .*zero_mass"),
        ("beta", 1, "strictly between"),
        ("von_mises", 90, "radians"),
        ("negative_binomial", 0.5, "a count"),
        ("bernoulli", 2, "0 or 1"),
        ("student_t", np.inf, "a number within"),
    ],
)
def test_values_that_a_family_cannot_have_are_refused(kind, value, message):
    with pytest.raises(DbnavError, match=f"frame 1 of 'x' has {value}; expected .*{message}"):
        hmm(kind, FAMILIES[kind][0]).score({"x": [np.nan, value]})


def test_a_class_from_a_script_gets_mixtures_constraints_and_a_schema(monkeypatch):
    monkeypatch.setattr(cpds.registry, "_registered", {})

    @cpds.register("waiting")
    class Waiting(cpds.Distribution):
        axes = {"means": ("rows", "dim")}
        positive, settings = ("means",), {}

        def prepare(self, data):
            return self.replace(means=np.tile(data.values.mean(axis=0), (self.declaration.rows, 1)))

        def log_prob(self, data, rows):
            return stats.expon.logpdf(data.values, scale=self.arrays["means"][rows].T)

        def statistics(self, data, rows, posteriors):
            sums = np.zeros((self.declaration.rows, 2))
            sums[rows] = posteriors.T @ np.c_[np.ones(len(posteriors)), data.values]
            return sums

        def maximise(self, statistics):
            return self.replace(means=(statistics[:, 1:] + 1e-12) / (statistics[:, :1] + 1e-12))

        def expected_log_prob(self, statistics):
            means = self.arrays["means"][:, 0]
            return -float(statistics[:, 0] @ np.log(means) + statistics[:, 1] @ (1 / means))

        def sample(self, rows, covariates, rng):
            return rng.exponential(self.arrays["means"][rows])

        def free_parameters(self):
            return self.declaration.rows

    try:
        truth = lone("waiting", {"weights": [0.5, 0.5], "means": [1, 30]})
        frames = truth.sample(500, given={"u": np.zeros(500)}, seed=0)
        assert lone("waiting", {"mixtures": 2}).fit(frames).score(frames) > truth.score(frames)
        pooled = hmm("waiting", {"means": 1}, shared=["means"]).fit({"x": frames["x"]})
        assert_allclose(pooled.parameters["x"]["means"], frames["x"].mean(), rtol=1e-4)
        assert cpds.forms()["waiting"].form["properties"].keys() == {"means", "mixtures", "weights"}
        with pytest.raises(DbnavError, match="already a key"):
            cpds.register("gaussian")
    finally:
        cpds.kinds.cache_clear()
