import json

import pytest
import yaml
from jsonschema import Draft7Validator

import dbnav
from dbnav import cpds
from dbnav.cli import make_app
from dbnav.language.documents import built_in_models
from dbnav.language.reading import read_yaml
from dbnav.language.schema import model_schema
from dbnav.language.source import Entry

SCHEMA = model_schema(cpds.forms())
VALIDATOR = Draft7Validator(SCHEMA)


def mappings(part):
    """The `properties` of every closed mapping in the schema."""
    if isinstance(part, dict) and part.get("additionalProperties") is False:
        yield part["properties"]
    for each in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from mappings(each)


def test_the_command_writes_a_valid_schema(tmp_path):
    make_app()(["schema", "-o", str(tmp_path / "schema.json")], standalone_mode=False)
    Draft7Validator.check_schema(written := json.loads((tmp_path / "schema.json").read_text()))
    assert written == SCHEMA
    assert all(key["description"] for keys in mappings(SCHEMA) for key in keys.values())
    assert "installed package" not in json.dumps(
        model_schema({kind: cpds.forms()[kind] for kind in cpds.registry.BUILT_IN})
    )


@pytest.mark.parametrize("name", built_in_models())
def test_every_built_in_model_validates(name):
    VALIDATOR.validate(read_yaml(built_in_models()[name].read_text(), name).plain())
    VALIDATOR.validate(dbnav.load(name).graph.document.plain())


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("nodes:", "node:"),
        ("observed: true", "observd: true"),
        ("observed: true", "observed: 3"),
        ("states: 2", "states: 0"),
        ("states: 2", "states: 2\n    dim: 1"),
        ("states: 2", "states: {from: 0, until: 1}"),
        ("[dry, wet]", "[dry, dry]"),
        ("parents: [rain]", "parents: {rain: 1}"),
        ("[0.8, 0.2]", "[80, 20]"),
        ("means:", "mean:"),
        ("[[100], [50]]", "[[100], [-50]]"),
        ("{equals: 0}", "{equals: 0, table: learn}"),
        ("{equals: 0}", "[1, 0, 0, 0]"),
        ("{equals: 0}", "{equals: 0, when: rain}"),
        ("name: umbrella", "format: 2"),
    ],
)
def test_the_schema_and_the_language_both_refuse(right, wrong):
    text = built_in_models()["umbrella"].read_text()
    assert right in text
    document = yaml.safe_load(text.replace(right, wrong))
    assert not VALIDATOR.is_valid(document)
    with pytest.raises(dbnav.DbnavError):
        dbnav.load(document)


def test_the_keys_are_those_that_the_language_accepts(monkeypatch):
    accepted, mapping = set(), Entry.mapping

    def spy(entry, known=None, *hints):
        accepted.add(frozenset(known or ()))
        return mapping(entry, known, *hints)

    monkeypatch.setattr(Entry, "mapping", spy)
    for name in built_in_models():
        dbnav.load(name)
    dbnav.load({"nodes": {"x": {"states": 9, "duration": {"family": "gaussian"}}}})
    for kind in ("student_t", "negative_binomial", "beta", "bernoulli", "von_mises"):
        dbnav.load({"nodes": {"x": {"observed": True, kind: {"mixtures": 2}}}})
    # A distribution accepts fewer keys under some settings; the schema has them all.
    widest = {keys for keys in accepted if not any(keys < other and "equals" not in keys for other in accepted)}
    listed = {frozenset(keys) for keys in mappings(SCHEMA)}
    assert widest <= listed <= accepted
