"""Features that are each tested elsewhere, used together."""

import json

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

import dbnav
from dbnav import DbnavError, cli
from dbnav.sequences import read_sequences, write_sequences

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")

CHAIN = {"states": 2, "parents": ["prev(s)"], "table": "learn"}
RNG = np.random.default_rng(0)
LEVELS = np.repeat([1.0, 6, 1, 6], 30) * RNG.choice([1, 2], 120)
AMOUNTS, COUNTS = RNG.gamma(8, LEVELS / 8), RNG.poisson(LEVELS)


def load(text):
    return dbnav.load(yaml.safe_load(text))


def emitting(**rule):
    return dbnav.load({"nodes": {"s": CHAIN, "x": {"observed": True, "parents": ["s"], **rule}}})


@pytest.mark.parametrize(
    ("kind", "name"),
    [("student_t", "means"), ("student_t", "scales"), ("gamma", "means"), ("gamma", "shapes"), ("gaussian", "means")],
)
def test_a_mixture_that_starts_from_nothing_keeps_its_shared_arrays_equal(kind, name):
    model = emitting(**{kind: {"mixtures": 2}, "shared": [name]})
    found = model.fit({"x": AMOUNTS}, max_iter=1, accelerate=False).parameters["x"][name]
    assert found.shape == (2, 2, 1)
    assert_allclose(found, found.flat[0], rtol=1e-12)


def test_a_growing_mixture_keeps_its_fixed_covariance():
    model = emitting(gaussian={"mixtures": 2, "covariances": [[2.0]]}, fixed=["covariances"])
    guesses = {"s": np.repeat([0, 1, 0, 1], 30)}
    assert_array_equal(model.fit({"x": AMOUNTS}, guesses=guesses, max_iter=1).parameters["x"]["covariances"], 2.0)


@pytest.mark.parametrize("name", ["rates", "weights"])
def test_the_search_that_parts_equal_states_keeps_fixed_arrays(name):
    model = emitting(poisson={"mixtures": 2, "rates": [[2, 9], [2, 9]], "weights": [[0.3, 0.7]] * 2}, fixed=[name])
    model = model.with_parameters({"s": {"table": [[0.5, 0.5]] * 2}, "s/initial": {"table": [0.5, 0.5]}})
    assert_array_equal(model.fit({"x": COUNTS}).parameters["x"][name], model.parameters["x"][name])


def test_durations_at_the_edge_of_their_range_keep_a_shared_deviation():
    model = emitting(states={"from": 1, "to": 9}, duration={"family": "gaussian"}, shared=["deviations"])
    states = np.repeat([0, 1], 40)
    frames = {"s": states, "x": np.where(states, np.arange(80) % 9 + 1, 1 + (np.arange(80) % 20 == 0))}
    trained = model.fit(frames, max_iter=2)
    first, second = trained.parameters["x"]["deviations"]
    assert first == second
    assert trained.parameters["x"]["means"][0] < 2.5 < trained.parameters["x"]["means"][1]
    assert_allclose(dbnav.load(trained.to_dict()).score(frames), trained.score(frames))


def test_a_stationary_start_refuses_a_table_with_backoff():
    with pytest.raises(DbnavError, match="cannot be trained with `initial: stationary`"):
        load("nodes: {s: {states: 2, parents: [prev(s)], initial: stationary, table: {backoff: []}}}")


@pytest.mark.parametrize(
    ("lenient", "strict", "values", "cause"),
    [
        ("gamma: {means: 1, shapes: 2, zero_mass: 0.1}", "gamma: {means: 1, shapes: 0.5}", [0, 1], "above 0"),
        ("soft_evidence: {values: logs}", "soft_evidence: {values: probabilities}", [-1, -2], "0 or more"),
    ],
)
def test_models_that_are_scored_together_each_check_the_values(lenient, strict, values, cause):
    models = [load(f"nodes: {{x: {{observed: true, {rule}}}}}") for rule in (lenient, strict)]
    with pytest.raises(DbnavError, match=cause):
        dbnav.score_models(models, {"x": values})


def test_a_summary_counts_a_sequence_as_often_as_its_weight(tmp_path, capsys):
    data = [{"x": AMOUNTS[:50]}, {"x": AMOUNTS[50:100]}, {"x": AMOUNTS[100:]}]
    model = load("nodes: {x: {observed: true, gaussian: learn, prior: 0}}").fit(data, weights=[3, 1, 0])
    listed, summary = [data[0]] * 3 + [data[1]], model.summary(data, weights=[3, 1, 0])
    deviation = np.concatenate([each["x"] for each in listed]).std()
    assert_allclose(summary.estimates[0].standard_error, deviation / np.sqrt(200), rtol=1e-4)
    assert_allclose([summary.aic, summary.bic, summary.frames], [model.aic(listed), model.bic(listed), 200])
    assert_allclose(model.bic(data, weights=[3, 1, 0]), summary.bic)

    model.save(tmp_path / "m.dbn")
    np.savez(tmp_path / "d.npz", x=AMOUNTS, lengths=[50, 50, 20], weight=[3, 1, 0])
    with pytest.raises(SystemExit):
        cli.main(["summary", str(tmp_path / "m.dbn"), str(tmp_path / "d.npz"), "--json"])
    assert_allclose(json.loads(capsys.readouterr().out)["bic"], summary.bic)


def test_sizes_do_not_drop_numbers_that_were_edited():
    text = "nodes: {s: {states: n, table: learn}, x: {observed: true, parents: [s], gaussian: {variances: 1}, "
    model = load("constants: {n: 1}\n" + text + "fixed: [variances]}}")
    assert len(dbnav.choose_sizes(model.fit({"x": AMOUNTS}), {"x": AMOUNTS}, {"n": [1]}, folds=0).tried) == 1
    with pytest.raises(DbnavError, match="`variances` of 'x' are not those of the model's file"):
        dbnav.choose_sizes(model.with_parameters({"x": {"variances": 4}}), {"x": AMOUNTS}, {"n": [1]})


@pytest.mark.parametrize("name", ["s.csv", "s.npz"])
def test_the_one_value_of_a_static_node_is_written(tmp_path, name):
    model = load("""nodes:
      c: {states: [p, q], observed: true, static: true, table: [0.3, 0.7]}
      x: {observed: true, parents: [c], gaussian: {means: [0, 1], variances: [1, 1]}}""")
    data = [{"c": "q", "x": [1.0, 2.0]}, {"c": "p", "x": [3.0]}]
    write_sequences(tmp_path / name, data)
    assert_array_equal(model.score(read_sequences(tmp_path / name, model).frames), model.score(data))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "one or more sequences"),
        ([{"x": [1]}, {"x": [1], "y": [2]}], "only one of the sequences 0 and 1 has 'y'"),
        ([{"x": [1, 2], "y": [1]}, {"x": [1], "y": [2, 3]}], "sequence 0 need one number of frames"),
    ],
)
def test_sequences_that_would_be_written_askew_are_refused(tmp_path, data, cause):
    with pytest.raises(DbnavError, match=cause):
        write_sequences(tmp_path / "s.csv", data)


@pytest.mark.parametrize(("numbers", "is_said"), [("learn", True), ("{rates: [1, 9]}", False)])
def test_the_command_says_when_the_names_of_states_are_arbitrary(tmp_path, capsys, numbers, is_said):
    nodes = f"s: {{states: [low, high], table: learn}}, x: {{observed: true, parents: [s], poisson: {numbers}}}"
    (tmp_path / "m.yaml").write_text(f"nodes: {{{nodes}}}")
    write_sequences(tmp_path / "d.csv", [{"x": COUNTS}])
    with pytest.raises(SystemExit):
        cli.main(["fit", str(tmp_path / "m.yaml"), str(tmp_path / "d.csv"), "-o", str(tmp_path / "m.dbn")])
    assert (tmp_path / "m.dbn").exists()
    assert ("Nothing tells the states of 's' apart" in capsys.readouterr().err) == is_said
