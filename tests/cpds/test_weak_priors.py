"""By default a trained model survives new data, and is still as near the maximum likelihood as matters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dbnav

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")
STATES = np.repeat(np.random.default_rng(1).integers(2, size=30), 20)


def hmm(size=2, **observation):
    chain = {"states": size, "parents": ["prev(s)"], "table": "learn"}
    return dbnav.load({"nodes": {"s": chain, "x": {"observed": True, "parents": ["s"], **observation}}})


def lone(**keys):
    return dbnav.load({"nodes": {"x": {"observed": True, **keys}}})


def test_a_table_gets_a_hundredth_of_a_count_wherever_the_file_has_no_zero():
    trained = lone(states=4, table=[0.5, 0.25, 0.25, 0]).fit({"x": [0, 0, 1]})
    table = np.array([2.01, 1.01, 0.01]) / 3.03
    assert_allclose(trained.parameters["x"]["table"], [*table, 0], rtol=1e-12)
    log_prior = 0.01 * np.log(3 * table).sum()
    assert trained.history.objective[-1] == pytest.approx(trained.score({"x": [0, 0, 1]}) + log_prior)
    assert lone(states=4, table="learn", prior=0).fit({"x": [0, 0, 1]}).score({"x": [2]}) == -np.inf


@pytest.mark.parametrize(
    ("observation", "unseen"),
    [
        ({"states": 8, "table": "learn"}, 7),
        ({"states": 8, "table": {"backoff": []}}, 7),
        ({"states": 8, "duration": {"family": "gaussian"}}, 1),
        ({"poisson": "learn"}, 1),
        ({"bernoulli": "learn"}, 1),
        ({"negative_binomial": "learn"}, 1),
    ],
    ids=str,
)
def test_a_value_that_training_never_saw_is_only_unlikely(observation, unseen):
    trained = hmm(**observation).fit({"x": np.zeros(100, dtype=int)})
    assert trained.score({"x": [0, unseen, 0]}) > -15


def test_separable_classes_leave_a_softmax_finite():
    u = np.linspace(-1, 1, 40)
    nodes = {"u": {"given": True}, "x": {"states": 2, "observed": True, "parents": ["u"], "softmax": "learn"}}
    trained = dbnav.load({"nodes": nodes}).fit({"u": u, "x": (u > 0).astype(int)})
    assert trained.history.converged
    assert trained.score({"u": [0.1], "x": [0]}) > -15


@pytest.mark.parametrize("kind", ["gaussian", "student_t", "gamma"])
@pytest.mark.parametrize("sensor", [np.round, lambda x: np.minimum(x, 22)], ids=["rounded", "clipped"])
def test_no_spread_collapses_onto_a_repeated_value(kind, sensor):
    x = sensor(np.random.default_rng(0).normal(20 + 2.5 * STATES, 0.6))
    trained = hmm(3, **{kind: "learn"}).fit({"x": x})
    found = trained.parameters["x"]
    spreads = {"gaussian": lambda: found["variances"], "student_t": lambda: found["scales"] ** 2}
    variances = spreads.get(kind, lambda: found["means"] ** 2 / found["shapes"])()
    assert variances.min() > 0.01


def test_a_lone_series_first_value_does_not_inflate_its_likelihood():
    frames = {"x": np.random.default_rng(0).normal(size=130)}
    lags = ["prev(x)", "prev(prev(x))"]
    models = [lone(dim=1, parents=lags[:order], gaussian="learn").fit(frames) for order in range(3)]
    assert np.argmin([model.bic(frames) for model in models]) == 0
    assert models[1].parameters["x/initial"]["variances"].item() > 0.3


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_the_prior_is_scaled_by_the_noise_and_not_by_the_distance_between_states(covariance):
    noise = np.random.default_rng(0).normal(size=(600, 2)) * [1e-1, 1e-9]
    frames = {"x": noise + np.outer(STATES, [1e3, 5e-7]), "s": STATES}
    found = hmm(gaussian={"covariance": covariance}).fit(frames).distributions["x"].variances
    assert_allclose(found, [noise[k == STATES].var(axis=0) for k in (0, 1)], rtol=1e-3)


@pytest.mark.parametrize("prior", [{}, {"prior": 0}], ids=["weak", "none"])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e5])
def test_exact_em_never_steps_down_when_a_column_is_the_total_of_others(prior, scale):
    parts = np.random.default_rng(1).normal(size=(600, 2)) + 2 * STATES[:, None]
    model = hmm(gaussian={"covariance": "full"}, **prior)
    history = model.fit({"x": scale * np.c_[parts, parts.sum(axis=1)]}, tolerance=1e-9).history
    assert history.converged
    assert np.diff(history.objective).min(initial=0) > -1e-6


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_mixtures_split_along_their_principal_axis(covariance):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 2)) * 0.3 + np.outer(rng.choice([-2, 2], 500), [1, -1])
    data, blank = dbnav.cpds.Data(x, x[:, :0]), lone(gaussian={"mixtures": 2, "covariance": covariance})
    one = blank.distributions["x"].prepare(data)
    one = one.update(one.statistics(data, np.arange(1), np.ones((500, 1))), None)
    [(step_x, step_y)] = np.diff(one.grow().arrays["means"][0], axis=0)
    assert step_x / step_y == pytest.approx(-1, abs=0.05)
