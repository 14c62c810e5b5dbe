"""Fixed and shared arrays, stationary starts, static nodes and named parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import logsumexp

import dbnav
from dbnav import DbnavError
from dbnav.cpds.free_numbers import FreeNumbers
from dbnav.explaining import explain
from dbnav.plots.drawing import svg

RNG = np.random.default_rng(0)
LABELS, U = RNG.integers(3, size=150), RNG.normal(1, 1, (150, 1))
X = np.exp(
    0.3 * RNG.normal(size=(150, 2)) @ [[1, 0.5], [0, 1]] * (1 + LABELS[:, None]) + 0.2 * LABELS[:, None] + 0.3 * U
)
MEANS = [[1, 1], [2, 1], [3, 3]]


def node(**keys):
    return {"nodes": {"s": {"states": 3, "given": True}, "u": {"given": True}, "x": {"observed": True, **keys}}}


def assert_at_a_maximum(model, frames):
    """No direction that the constraints leave open gains anything, and there are as many as it has parameters."""
    free = FreeNumbers(model.distributions)
    assert free.size == model.free_parameters

    def score(vector):
        moved = free.strictly(vector, model.distributions, floors=False)
        return np.sum(dbnav.Model(model.graph, moved, model.planner).score(frames))

    centre = free.vector(model.distributions)
    assert score(centre) == pytest.approx(np.sum(model.score(frames)), abs=1e-9)
    slopes = [(score(centre + step) - score(centre - step)) / 2e-5 for step in 1e-5 * np.eye(free.size)]
    assert_allclose(slopes, 0, atol=5e-3)


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ({"gaussian": "learn", "shared": ["variances"]}, 8),
        ({"gaussian": "learn", "shared": ["means"]}, 8),
        ({"gaussian": {"means": MEANS}, "fixed": ["means"]}, 6),
        ({"gaussian": {"variances": [1, 2]}, "fixed": "variances"}, 6),
        ({"gaussian": {"covariance": "spherical"}}, 9),
        ({"gaussian": {"covariance": "spherical"}, "shared": ["variances"]}, 7),
        ({"gaussian": {"covariance": "tied"}}, 9),
        ({"gaussian": {"covariance": "full", "means": MEANS}, "fixed": ["means"]}, 9),
        ({"gaussian": "learn", "shared": ["slopes"], "parents": ["s", "u"]}, 14),
        ({"gaussian": {"covariance": "full"}, "shared": ["slopes"], "parents": ["s", "u"]}, 17),
        ({"gaussian": {"covariance": "full"}, "shared": ["means"], "parents": ["s", "u"]}, 17),
        ({"gaussian": {"means": MEANS}, "fixed": ["means"], "parents": ["s", "u"]}, 12),
        ({"gamma": "learn", "shared": ["shapes"]}, 8),
        ({"gamma": "learn", "shared": ["slopes", "shapes"], "parents": ["s", "u"]}, 10),
        ({"student_t": {"degrees": [4, 4]}, "fixed": ["degrees"]}, 12),
        ({"additive": {"means": [MEANS]}, "fixed": ["means"]}, 2),
    ],
    ids=str,
)
def test_constraints_hold_and_the_rest_is_at_its_maximum(keys, count):
    model = dbnav.load(node(**{"dim": 2, "parents": ["s"], "prior": 0, **keys}))
    frames = {"s": LABELS, "u": U, "x": X}
    trained = model.fit(frames, tolerance=1e-12)
    assert model.free_parameters == trained.free_parameters == count
    assert np.diff(trained.history.objective).min(initial=0) > -1e-9
    for name in np.ravel(keys.get("fixed", [])):
        assert_array_equal(trained.parameters["x"][name], model.parameters["x"][name])
    for name in keys.get("shared", []):
        assert not np.ptp(trained.parameters["x"][name], axis=0).any()
    assert_at_a_maximum(trained, frames)
    assert dbnav.load(trained.to_dict()).score(frames) == pytest.approx(trained.score(frames), rel=1e-14)


def test_tied_and_spherical_covariances_are_the_pooled_ones():
    frames, residuals = (
        {"s": LABELS, "u": U, "x": X},
        X - np.array([X[k == LABELS].mean(axis=0) for k in range(3)])[LABELS],
    )

    def fitted(covariance):
        return dbnav.load(node(parents=["s"], prior=0, gaussian={"covariance": covariance})).fit(frames).parameters["x"]

    assert_allclose(fitted("tied")["covariances"], [residuals.T @ residuals / 150] * 3, rtol=1e-12)
    assert_allclose(fitted("spherical")["variances"].T, [[np.mean(residuals[k == LABELS] ** 2) for k in range(3)]] * 2)


@pytest.mark.parametrize(
    "keys",
    [
        {"states": 2, "parents": ["s", "u"], "softmax": "learn", "shared": ["slopes"]},
        {"dim": 1, "parents": ["s"], "gaussian": {"mixtures": 2}, "shared": ["variances", "weights"]},
    ],
    ids=["softmax", "mixture"],
)
def test_constraints_on_a_softmax_and_a_mixture(keys):
    frames = {"s": LABELS, "u": U, "x": (X[:, 0] > 1.5).astype(int) if "states" in keys else X[:, 0]}
    assert_at_a_maximum(dbnav.load(node(prior=0, **keys)).fit(frames, tolerance=1e-12), frames)


def chain(**keys):
    state = {"states": 3, "parents": ["prev(s)"], "initial": "stationary", "observed": True, "table": "learn", **keys}
    return {"prior": 0, "nodes": {"u": {"given": True}, "s": {key: value for key, value in state.items() if value}}}


def test_a_stationary_start_is_the_limit_of_the_transitions():
    moves = np.array([[0.5, 0.5, 0], [0, 0.8, 0.2], [0.9, 0, 0.1]])
    model = dbnav.load(chain(table=moves.tolist()))
    limit = np.linalg.matrix_power(moves, 500)[0]
    assert_allclose(model.parameters["s/initial"]["table"], limit, rtol=1e-12)
    assert model.score({"s": [1, 2], "u": [0, 0]}) == pytest.approx(np.log(limit[1] * 0.2))
    assert model.free_parameters == 3
    assert_allclose(
        model.with_parameters({"s": {"table": np.full((3, 3), 1 / 3)}}).parameters["s/initial"]["table"], 1 / 3
    )
    with pytest.raises(DbnavError, match="follow from other numbers"):
        model.with_parameters({"s/initial": {"table": [1, 0, 0]}})


@pytest.mark.parametrize(
    "keys", [{}, {"table": None, "softmax": "learn", "parents": ["u", "prev(s)"]}], ids=["table", "softmax"]
)
def test_first_states_count_in_the_training_of_a_stationary_chain(keys):
    rng = np.random.default_rng(1)  # short sequences, most of which start in a state that is otherwise rare
    frames = [
        {"s": np.r_[rng.choice(3, p=[0.7, 0.2, 0.1]), rng.integers(3, size=2)], "u": rng.normal(size=3)}
        for _ in range(40)
    ]
    trained = dbnav.load(chain(**keys)).fit(frames, tolerance=1e-12)
    assert np.diff(trained.history.objective).min() > -1e-9
    assert_at_a_maximum(trained, frames)


STATIC = {
    "kind": {"states": ["a", "b"], "static": True, "table": [0.3, 0.7]},
    "age": {
        "dim": 1,
        "static": True,
        "observed": True,
        "parents": ["kind"],
        "gaussian": {"means": [20, 40], "variances": [25, 100]},
    },
    "x": {"observed": True, "parents": ["kind"], "poisson": {"rates": [1, 3]}},
}


def test_a_static_node_is_drawn_once_and_its_evidence_is_one_value():
    model, x = dbnav.load({"nodes": STATIC}), np.array([0, 2, 1, 4])
    joint = np.log([0.3, 0.7]) + stats.poisson.logpmf(x[:, None], [1, 3]).sum(axis=0)
    with_age = joint + stats.norm.logpdf(30, [20, 40], [5, 10])
    assert model.score({"x": x}) == pytest.approx(logsumexp(joint))
    for age in (30, [30], [30] * 4, [np.nan, 30, np.nan, np.nan]):
        assert model.score({"x": x, "age": age}) == pytest.approx(logsumexp(with_age))
    assert model.score({"x": x, "age": 30, "kind": "b"}) == pytest.approx(with_age[1])
    assert_allclose(model.smooth({"x": x})["kind"], [np.exp(joint - logsumexp(joint))] * 4)
    with pytest.raises(DbnavError, match="'kind' is static, but its value changes at frame 2"):
        model.score({"x": x, "kind": ["b", None, "a", "b"]})
    samples = model.sample(5, count=200, seed=0)
    assert all(len(set(each["kind"])) == len(set(each["age"].ravel())) == 1 for each in samples)
    trained = dbnav.load(model.to_dict() | {"prior": 0}).fit(samples)
    assert trained.parameters["kind"]["table"][0] == pytest.approx(
        np.mean([each["kind"][0] == "a" for each in samples])
    )
    assert trained.free_parameters == 7
    assert "Once for the whole sequence, it is drawn from a table" in str(explain(model))
    assert "static" in svg(model)


def test_named_parameters_are_shared_between_nodes_and_reach_the_maximum(tmp_path):
    model = dbnav.load(
        {
            "prior": 0,
            "parameters": {"level": "learn", "growth": 0.1, "spread": {"range": "positive"}},
            "nodes": {
                "s": {"states": 3, "given": True},
                "x": {"observed": True, "parents": ["s"], "poisson": {"rates": "exp(level + growth * s)"}},
                "y": {
                    "observed": True,
                    "parents": ["s"],
                    "gaussian": {"means": ["level", 0, "-growth"], "variances": "spread"},
                },
            },
        }
    )
    frames = {"s": LABELS, "x": np.round(3 * X[:, 0]), "y": X[:, 1]}

    def loss(free):
        level, growth, spread = free
        counts = stats.poisson.logpmf(frames["x"], np.exp(level + growth * LABELS))
        return -(counts + stats.norm.logpdf(frames["y"], np.array([level, 0, -growth])[LABELS], np.sqrt(spread))).sum()

    best = optimize.minimize(loss, [1, 0, 3], tol=1e-10)
    model.fit(frames).save(tmp_path / "m.dbn")
    trained = dbnav.load(tmp_path / "m.dbn")
    assert_allclose([trained.parameters[name]["value"] for name in ("level", "growth", "spread")], best.x, rtol=1e-4)
    assert (trained.free_parameters, trained.score(frames)) == (3, pytest.approx(-best.fun, abs=1e-6))
    assert dbnav.load(trained.to_dict()).score(frames) == trained.score(frames)
    changed = trained.with_parameters({"level": {"value": 0}, "growth": {"value": 1}})
    assert_allclose(changed.parameters["x"]["rates"].ravel(), np.exp([0, 1, 2]))
    assert "rates = exp(level + growth * s)" in " ".join(str(explain(trained)).split())


def test_a_table_of_formulas_stays_a_table():
    spec = chain(states=2, table=[["1 - p", "p"], ["2 * p", "1 - 2 * p"]]) | {"parameters": {"p": 0.1}}
    states = np.tile([0, 1, 0, 1, 1, 0, 0, 0, 1], 10)
    frames = {"s": states, "u": np.zeros(90)}
    trained = dbnav.load(spec).fit(frames, tolerance=1e-12)
    assert_at_a_maximum(trained, frames)
    assert_allclose(trained.parameters["s/initial"]["table"], [2 / 3, 1 / 3])
    with pytest.raises(DbnavError, match="give `table` that it cannot have"):
        trained.with_parameters({"p": {"value": 0.6}})


GAUSSIAN = {"dim": 1, "parents": ["s"]}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (node(**GAUSSIAN, gaussian="learn", fixed=["means"]), "`means` are fixed, so they must be given"),
        (node(**GAUSSIAN, gaussian="learn", shared=["variance"]), "Did you mean 'variances'"),
        (
            node(**GAUSSIAN, gaussian={"means": [0, 1, 2], "variances": [1, 1, 2]}, shared=["variances"]),
            "the same in every row",
        ),
        (node(**GAUSSIAN, gaussian="learn", static=True), "it is static, so it cannot depend on 's'"),
        (node(**GAUSSIAN, gaussian="learn", initial="stationary"), "needs a discrete node"),
        (node(**GAUSSIAN, gaussian="learn", initial="steady"), "unknown initial rule"),
        (node(**GAUSSIAN, gaussian="learn") | {"parameters": {"a": 1}}, "no formula uses the parameter 'a'"),
        (node(**GAUSSIAN, gaussian={"means": "a[s]"}) | {"parameters": {"a": [1, 2]}}, "out of range"),
        (node(**GAUSSIAN, gaussian={"means": "a * u"}) | {"parameters": {"a": 1}}, "only the rule's discrete parents"),
        (node(**GAUSSIAN, gaussian={"means": ["a", "a"]}) | {"parameters": {"a": 1}}, "give 2 numbers"),
        (node(**GAUSSIAN, gaussian={"mixtures": "a"}) | {"parameters": {"a": 1}}, "cannot be a formula"),
        (node(states=2, equals="a > 0") | {"parameters": {"a": 1}}, "'a' is learnt"),
        (chain(table=np.eye(3).tolist()), "several stationary distributions"),
        (chain(parents=["prev(s)", "prev(prev(s))"]), "only past parent"),
    ],
)
def test_mistakes(spec, message):
    with pytest.raises(DbnavError, match=message):
        dbnav.load(spec)
