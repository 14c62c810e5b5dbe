import tomllib
from pathlib import Path

import numpy as np
import pytest
import yaml
from jsonschema import Draft7Validator
from scipy.stats import expon

import dbnav
from dbnav import cpds
from dbnav.language.schema import model_schema

EXAMPLE = Path(__file__).parents[2] / "examples" / "distribution_plugin"


@pytest.fixture
def arrivals(tmp_path, monkeypatch):
    """The example's model, with the metadata that installing its package would write."""
    points = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"][cpds.GROUP]
    (installed := tmp_path / "example-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: example\nVersion: 1.0\n")
    lines = [f"{name} = {value}" for name, value in points.items()]
    (installed / "entry_points.txt").write_text("\n".join([f"[{cpds.GROUP}]", *lines]))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    cpds.kinds.cache_clear()
    yield dbnav.load(EXAMPLE / "arrivals.yaml")
    cpds.kinds.cache_clear()


def test_inference(arrivals):
    first, last = expon(scale=[10, 1]).pdf([[7.0], [0.3]])
    step = np.array([[0.9, 0.1], [0.05, 0.95]])
    joint = 0.5 * first * (step @ step @ last)
    smoothed = arrivals.smooth({"wait": [7.0, np.nan, 0.3]})
    assert smoothed.log_likelihood == pytest.approx(np.log(joint.sum()), abs=1e-12)
    np.testing.assert_allclose(smoothed["spell"][0], joint / joint.sum(), atol=1e-12)
    with pytest.raises(dbnav.DbnavError, match=r"frame 1 .* a waiting time"):
        arrivals.score({"wait": [1, -1]})


def test_sampling_learning_and_saving(arrivals, tmp_path):
    frames = [{"wait": each["wait"]} for each in arrivals.sample(200, count=100, seed=0)]
    document = yaml.safe_load((EXAMPLE / "arrivals.yaml").read_text())
    Draft7Validator(model_schema(cpds.forms())).validate(document)
    document["nodes"]["wait"]["exponential"] = "learn"
    trained = dbnav.load(document).fit(frames)
    assert (np.diff(trained.history.objective) >= 0).all()
    np.testing.assert_allclose(np.sort(trained.parameters["wait"]["means"].ravel()), [1, 10], rtol=0.05)
    trained.save(tmp_path / "arrivals.dbn")
    assert dbnav.load(tmp_path / "arrivals.dbn").score(frames[0]) == trained.score(frames[0])
