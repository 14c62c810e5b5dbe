"""Numbers go out of a model and into another without loss."""

import copy
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dbnav
from dbnav import DbnavError
from dbnav.cpds import Data
from dbnav.cpds.named import NamedParameter
from dbnav.language.documents import built_in_models

STORED = sorted((Path(__file__).parents[1] / "stored" / "format-1").glob("*.dbn"))
CHAIN = {"states": 2, "parents": ["prev(s)"], "initial": {"table": [0.5, 0.5]}}


def filled(model):
    """The model with made-up numbers wherever its file has none."""
    rng, distributions = np.random.default_rng(0), {}
    for name, each in model.distributions.items():
        if isinstance(each, NamedParameter):
            each = each.replace(value=rng.uniform(0.1, 0.9, each.dim))
        elif not each.ready:
            values = rng.uniform(0.1, 0.9, (60, each.dim or 2))
            data = Data(values, rng.normal(size=(60, each.declaration.covariate_dim)))
            each = each.prepare(data).scatter(data, rng) if each.open else each.prepare(data)
            while grown := each.grow():
                each = grown
        distributions[name] = each
    return replace(model, distributions=distributions)


def assert_same_numbers(first, second):
    assert first.parameters.keys() == second.parameters.keys()
    for name, arrays in first.parameters.items():
        assert arrays.keys() == second.parameters[name].keys()
        for key, array in arrays.items():
            assert_array_equal(array, second.parameters[name][key], strict=True)


@pytest.mark.parametrize("source", [*built_in_models(), *STORED], ids=lambda source: Path(source).name)
def test_every_model_survives_its_dictionary_and_takes_its_parameters_back(source):
    written = dbnav.load(source)
    model = filled(written)
    for each in (written, model):
        document = json.loads(json.dumps(each.to_dict()))
        again = dbnav.load(document)
        assert again.graph.structure == each.graph.structure
        assert again.to_dict() == document
        assert all(isinstance(document["nodes"][name]["parents"], list) for name in each.graph.nodes)
        assert_same_numbers(each, again)
    assert_same_numbers(model, dbnav.load(model.graph.document.plain()).with_parameters(model.parameters))


@pytest.mark.parametrize("name", ["umbrella", "factorial", "autoregressive-hmm", "full-covariance-hmm", "poisson-hmm"])
def test_trained_parameters_are_a_model_files_settings(name):
    model = dbnav.load(name)
    frames = model.sample(60, seed=0)
    trained = model.fit(frames, max_iter=2)
    document = model.to_dict()
    for key, arrays in trained.parameters.items():
        node, _, initial = key.partition("/")
        rule = document["nodes"][node]["initial"] if initial else document["nodes"][node]
        rule[model.graph.declarations[key].kind] = arrays
    assert dbnav.load(document).score(frames) == trained.score(frames)


def test_parents_have_their_full_names_and_can_be_edited():
    document = dbnav.load("chmm").to_dict()
    assert document["nodes"]["audio.state_trans"]["parents"] == ["audio.state", "video.state"]
    document["nodes"]["audio.state_trans"] |= {"parents": ["audio.state"], "table": "learn"}
    nodes = dbnav.load(document).to_dict()["nodes"]
    assert nodes["audio.state_trans"]["parents"] == ["audio.state"]
    assert nodes["video.state_trans"]["parents"] == ["video.state", "audio.state"]


def test_new_numbers_never_meet_a_plan_that_was_made_for_zeros(tmp_path):
    stuck = dbnav.load({"nodes": {"s": CHAIN | {"observed": True, "table": [[1, 0], [0, 1]]}}})
    frames = {"s": [0, 1, 1, 0]}
    assert stuck.score(frames) == -np.inf
    free = stuck.with_parameters({"s": {"table": np.full((2, 2), 0.5)}})
    free.save(tmp_path / "m.dbn")
    for model in (free, replace(stuck, distributions=free.distributions), dbnav.load(tmp_path / "m.dbn")):
        assert model.score(frames) == pytest.approx(4 * np.log(0.5))
    assert stuck.score(frames) == -np.inf


def test_parameters_refuse_assignment_and_their_copies_do_not():
    model = dbnav.load("umbrella")
    with pytest.raises(TypeError, match="with_parameters"):
        model.parameters["rain"] = {}
    with pytest.raises(TypeError, match="with_parameters"):
        model.parameters["rain"]["table"] = np.eye(2)
    with pytest.raises(ValueError, match="read-only"):
        model.parameters["rain"]["table"][0] = 0.5
    for own in (copy.deepcopy(model.parameters), pickle.loads(pickle.dumps(model.parameters))):
        own["rain"]["table"] = np.eye(2)
        assert_array_equal(model.with_parameters(own).parameters["rain"]["table"], np.eye(2))


def test_arrays_that_follow_from_others_are_not_ignored():
    model = dbnav.load("explicit-duration-hmm")
    changed = model.with_parameters({"length": {**model.parameters["length"], "means": [3, 4, 5]}})
    assert changed.parameters["length"]["table"] @ np.arange(1, 21) == pytest.approx([3, 4, 5])
    with pytest.raises(DbnavError, match="not the table that"):
        model.with_parameters({"length": {"table": np.full((3, 20), 0.05)}})
    limit = {"states": 9, "parents": ["s"], "integers": {"every_row": 4}}
    model = dbnav.load({"nodes": {"s": CHAIN | {"table": "learn"}, "limit": limit}})
    assert model.with_parameters({"limit": {"values": [4, 7]}}).parameters["limit"]["values"].tolist() == [4, 7]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rian": {}}, "no distribution 'rian'. Did you mean 'rain'"),
        ({"rain": np.eye(2)}, "go in a dictionary"),
        ({"rain": {"tabel": np.eye(2)}}, "no array 'tabel'"),
        ({"rain": {"table": [[0.5, 0.6], [0.5, 0.5]]}}, "sums to 1.1"),
        ({"humidity": {"means": np.zeros((2, 3))}}, r"shape \(2, 3\)"),
        ({"humidity": {"variances": [1, -1]}}, "above 0"),
        ({"humidity": {"means": [1, np.nan]}}, "finite"),
    ],
)
def test_wrong_numbers_are_refused(changes, message):
    with pytest.raises(DbnavError, match=message):
        dbnav.load("umbrella").with_parameters(changes)


def test_states_that_depend_on_an_input_need_it():
    model = dbnav.load("chmm")
    assert model.states("audio.word_pos", {"sentence": "one two one"}) == [0, 1, 2]
    with pytest.raises(DbnavError, match="depend on the input 'sentence'"):
        model.states("audio.word_pos")
