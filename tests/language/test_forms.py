"""Model files as people type and save them: each means what the clean file does, or is refused with its cause."""

import json
import re
import unicodedata

import pytest

import dbnav
from dbnav import DbnavError
from dbnav.language.documents import built_in_models
from dbnav.language.reading import read_yaml

CLEAN = built_in_models()["umbrella"].read_text()
FRAMES = {"umbrella": [1, 1, 0], "humidity": [75, 70, 42], "wet_days": [0, 1, 0]}
SCORE = dbnav.load("umbrella").score(FRAMES)
STATES, WET, ROW = "[dry, wet]", "rain == 'wet'", "[0.8, 0.2]"
DECOMPOSED = unicodedata.normalize("NFD", "pluié")

SAME = [
    {"name:": "\ufeffname:", "\n": "\r\n"},
    {"\n": "\r"},
    {"\n": "\t\n\t\n", "states: 2": "states:\t2"},
    {"name:": "%YAML 1.2\n---\nname:", "[50]]}\n": "[50]]}\n---\n"},
    {"name:": 'format: "1"\nextends:\nname:'},
    {"true": "On"},
    {ROW: '[8e-1, "2E-1",]', "[100]": "[1_00]", "states: 4": "states: 4.0"},
    {"    states: 2\n    observed: true": "    <<: {states: 9, observed: true}\n    states: 2"},
    *({"rain": name} for name in ("pluié", DECOMPOSED, "\N{MICRO SIGN}", "雨", "on")),
    *({STATES: f"[{dry}, {wet}]", "'wet'": f"'{wet}'"} for dry, wet in [("no", "yes"), ("007", "010"), ("12:30", "13:00")]),
    {STATES: "[true, false]", WET: "rain == false"},
    {STATES: "['True', 'False']", WET: "rain != True"},
    {STATES: "[1, 2+]", WET: "rain != 1"},
]  # fmt: skip

REFUSED = [
    ({"states: 2": "States: 2"}, "Did you mean 'states'"),
    ({"states: 2": "states:2"}, "with a space"),
    ({"example. Rain": "example: Rain"}, "quotes around a text that holds a colon"),
    ({"[50]]}": "[50]]}\n---\nname: b"}, "second YAML document"),
    ({"[50]]}": "[50]]}\x1a"}, "not plain UTF-8 text"),
    ({STATES: "[\u201cdry\u201d, \u201cwet\u201d]"}, "curly quotes"),
    ({"'wet'": "\u2018wet\u2019"}, "straight quotes"),
    ({"[rain]": "[rain\u200b]"}, r"its characters are 'rain\\u200b'"),
    ({"[0.5, 0.5]": "[0,5, 0,5]"}, "write 0.5 for 0,5"),
    ({"[100]": "[1,000]"}, "1000 for 1,000"),
    ({ROW: "[0.8 0.2]"}, "lists with commas"),
    ({"[40]": "[040]"}, "without leading zeros"),
    ({"[40]": "[1e200]"}, r"at most 1e\+100"),
    ({"[100]": "[1e-200]"}, "at least 1e-100"),
    ({STATES: "dry, wet"}, r"\[dry, wet\]"),
    ({"states: 4": "states: 3-0"}, "from: 0, to: 3"),
    ({STATES: "[null, wet]"}, "null is meant as a name"),
    ({STATES: "[1.0, 2.0]"}, "without a decimal point"),
    ({STATES: "[1, 2+]", WET: "rain == 0"}, "unknown state '0'"),
    ({STATES: "[yes, no]", WET: "not rain"}, r"List them as \[no, yes\]"),
    ({STATES: "[on, off]", WET: "rain == 1"}, r"List them as \[off, on\]"),
    ({"nodes:": "nodes:\n  x: {states: [yes, no], equals: umbrella > 0}"}, "List them as"),
    ({"nodes:": "until: rain\nnodes:", STATES: "[true, false]", WET: "1"}, "List them as"),
    ({"wet_days": "2020"}, "both a number and a node"),
    ({"rain": "rain-fall"}, "hyphen is a minus"),
    ({"rain": "rain fall"}, "no spaces"),
    ({"rain": "class"}, "Python reserves"),
    ({"==": "="}, "Equality is =="),
    ({"[prev(rain)]": "[rain(t-1)]"}, r"is prev\(rain\)"),
]


@pytest.fixture
def load(tmp_path):
    def load(changes, encoding="utf-8"):
        text = CLEAN
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "mon modèle.YML").write_bytes(text.encode(encoding))
        return dbnav.load(tmp_path / "mon modèle.YML")

    return load


@pytest.mark.parametrize("changes", SAME)
def test_forms_that_mean_the_same(load, changes):
    assert load(changes).score(FRAMES) == SCORE > -20


@pytest.mark.parametrize(("changes", "message"), REFUSED)
def test_forms_that_are_refused(load, changes, message):
    with pytest.raises(DbnavError, match=re.compile(r"mon modèle\.YML.*" + message, re.DOTALL)):
        load(changes)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_the_encodings_of_windows_are_read(load, encoding):
    model = load({"Rain": "Pluié"}, encoding)
    assert "Pluié" in model.graph.description
    assert model.score(FRAMES) == SCORE


def test_utf_16_without_its_mark_is_named(load):
    with pytest.raises(DbnavError, match="not plain UTF-8"):
        load({"Rain": "Pluié"}, "utf-16-le")


def test_json_and_a_base_named_on_windows(tmp_path):
    (tmp_path / "my bases").mkdir()
    (tmp_path / "my bases" / "b.json").write_text(json.dumps(read_yaml(CLEAN, "").plain(), indent="\t"))
    (tmp_path / "m.yaml").write_text("extends: my bases\\b.json")
    assert dbnav.load(tmp_path / "m.yaml").score(FRAMES) == SCORE


def test_json_escapes_an_emoji_as_a_pair():
    assert read_yaml(json.dumps({"name": "rain \N{CLOUD WITH RAIN}"}), "").plain() == {
        "name": "rain \N{CLOUD WITH RAIN}"
    }


def test_names_that_no_file_can_have():
    for name in ("a\0b", "x" * 5000, "x" * 5000 + "/y"):
        with pytest.raises(DbnavError, match="no such model file"):
            dbnav.load(name)
    with pytest.raises(DbnavError, match="not plain UTF-8"):
        read_yaml("caf\udce9", "--set name")  # how Python holds an argument in another encoding
