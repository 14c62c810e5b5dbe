import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import dbnav
from dbnav.language.documents import built_in_models
from dbnav.plots import drawing
from dbnav.plots.drawing.labels import labels_of
from dbnav.plots.drawing.sketch import difference, sketch_of
from dbnav.plots.fonts import Fonts

COIN = {"states": 2, "table": "learn"}
ODD_NAMES = ["a<b", "R&D", "$x$", "$\\frac$", "雨", "дождь", "مطر", 'say "hi"', "<b>&amp; a long name</b>"]


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def arrows(sketch, change=""):
    def name(key):
        return f"{key.band.role if key.band.is_neighbour else key.band.name}.{key.name}".lstrip(".")

    return {(name(a.parent), name(a.child), a.lag) for a, each in sketch.arrows.items() if each == change}


def plate(parents, count=100, **settings):
    nodes = {"x": {**COIN, "parents": parents}}
    return dbnav.load({"plates": {"p": {"instances": count, "nodes": nodes, **settings}}})


def numbered(count, irregular=None):
    nodes = {}
    for n in range(count):
        parents = [f"prev(x{k})" for k in (n - 1, n) if k >= 0 and n != irregular]
        nodes |= {f"x{n}": {**COIN, "parents": parents}, f"y{n}": {**COIN, "parents": [f"x{n}"], "observed": True}}
    return dbnav.load({"nodes": nodes})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_come_out_as_typed(name):
    plates = {"p": {"instances": [name], "nodes": {"x": COIN}}}
    model = dbnav.load({"name": name, "nodes": {name: COIN}, "plates": plates})
    shown = texts(drawing.svg(model, frames=1))
    assert shown.count(name) == 3  # the title, the band, and the node or its line in the key


@pytest.mark.filterwarnings("ignore:Glyph")
def test_characters_that_xml_cannot_hold_get_a_stand_in():
    model = dbnav.load({"name": "a\x1bb", "nodes": {"x": COIN}})
    assert "a\N{REPLACEMENT CHARACTER}b" in texts(drawing.svg(model))
    assert "\x1b" not in drawing.dot(model)
    with pytest.raises(dbnav.DbnavError, match="not valid Unicode"):
        dbnav.load({"nodes": {"caf\udce9": COIN}})


def test_dot_escapes_names():
    text = drawing.dot(dbnav.load({"nodes": {'a"b\\n&lt;': COIN}}))
    assert r'label="a\"b\\n&amp;lt;"' in text


def test_dot_has_the_nodes_and_arrows():
    text = drawing.dot(dbnav.load("umbrella"), frames=2)
    links = set(re.findall(r'"(\w+)@(\d)" -> "(\w+)@(\d)"', text))
    within = {("rain", f, child, f) for child in ("umbrella", "wet_days", "humidity") for f in "01"}
    assert links == within | {("rain", "0", "rain", "1"), ("wet_days", "0", "wet_days", "1")}
    assert re.findall(r'label="(\w+)", shape="ellipse"', text) == ["humidity"] * 2


def test_another_font_is_found_for_characters_that_the_first_lacks():
    fonts = Fonts(["a\N{MATHEMATICAL SCRIPT CAPITAL A}\U0010fffd"])
    assert len(fonts.families) == 2
    assert fonts.missing == {"\U0010fffd"}


def test_the_same_model_gives_the_same_svg():
    assert drawing.svg(dbnav.load("audio-only")) == drawing.svg(dbnav.load("audio-only"))


def test_initials_are_distinct_even_without_case():
    names = ["state", "spoken", "speech", "state_pos", "statePos", "sp", "x12_level"]
    labels = labels_of(sketch_of(dbnav.load({"nodes": dict.fromkeys([*names, "a", "b"], COIN)}).graph), {"b": "Spo"})
    assert [labels[name] for name in ("state", "sp", "x12_level", "b")] == ["S", "sp", "X12L", "Spo"]
    assert len({label.lower() for label in labels.values()}) == 9


def test_a_hundred_chains_are_one_plate():
    model = dbnav.load("coupled-chains", {"N": 100})
    svg = drawing.svg(model, frames=2)
    assert "chain \N{MULTIPLICATION SIGN} 100" in texts(svg)
    assert svg.count('id="node-') == 2 * 5


@pytest.mark.parametrize(
    ("parents", "settings", "expected"),
    [
        (["prev(x)"], {}, {"p.x"}),
        (["prev(left.x)", "prev(right.x)"], {}, {"left.x", "right.x"}),
        (["prev(left.x)"], {"ring": True}, {"left.x"}),
        (["prev(right.x)"], {"ring": True}, {"right.x"}),
        (["prev(x)", "prev(others.x)"], {"count": 6}, {"p.x", "others.x"}),
    ],
)
def test_a_plate_shows_which_instances_it_reads(parents, settings, expected):
    assert arrows(sketch_of(plate(parents, **settings).graph)) == {(parent, "p.x", 1) for parent in expected}


def test_expand_gives_each_instance_a_band():
    assert list(sketch_of(plate([], 6).graph, expand=True).bands.values()) == [f"p{n}" for n in range(6)]


def test_numbered_nodes_are_a_plate_only_if_they_are_alike():
    sketch = sketch_of(numbered(100).graph)
    assert list(sketch.bands.values()) == ["left", "i = 0 \N{HORIZONTAL ELLIPSIS} 99"]
    assert [key.name for key in sketch.symbols if not key.band.is_neighbour] == ["x[i]", "y[i]"]
    assert len(sketch_of(numbered(100, irregular=50).graph).symbols) == 200


def test_what_durational_avcm_adds_to_avcm():
    sketch = difference(*(sketch_of(dbnav.load(name).graph) for name in ("durational-avcm", "avcm")))
    assert {key.name: symbol.change for key, symbol in sketch.symbols.items() if symbol.change} == {
        "max_advance": "added",
        "word_advance_duration": "added",
        "state_trans": "changed",
        "word_trans": "changed",
    }
    assert ("word_advance_duration", "video.state_trans", 0) in arrows(sketch, "added")
    assert arrows(sketch, "removed") == {
        (f"{other}.{parent}", f"{stream}.word_trans", 0)
        for stream, other in (("audio", "video"), ("video", "audio"))
        for parent in ("last_state", "leading")
    }


CHAINS = {
    arrow
    for s in ("audio", "video")
    for arrow in [(f"{s}.state", f"{s}.state", 1), (f"{s}.state", f"{s}.observation", 0)]
}
COUPLING = {("audio.state", "video.state", 1), ("video.state", "audio.state", 1)}


def summary(source):
    return sketch_of(dbnav.load(source).graph, summary=True)


def test_summaries_are_the_textbook_s_graphs():
    assert arrows(summary("decision-fusion")) == CHAINS
    assert arrows(summary("chmm")) == CHAINS | COUPLING
    crossed = {("audio.state", "video.observation", 0), ("video.state", "audio.observation", 0)}
    assert arrows(summary("factorial-hmm")) == CHAINS | COUPLING | crossed
    assert {key.name for key in summary("durational-avcm").symbols} == {"state", "observation", "word_advance_duration"}
    assert not any(symbol.deterministic for symbol in summary("durational-avcm").symbols.values())


def test_a_summary_keeps_a_memory_that_goes_round_several_functions():
    nodes = {
        "a": {"states": 2, "initial": {"equals": 0}, "equals": "prev(b)"},
        "b": {"states": 2, "equals": "1 - a"},
        "y": {**COIN, "parents": ["b"], "observed": True},
        "unused": {**COIN, "parents": ["b"]},
    }
    assert arrows(summary({"nodes": nodes})) == {("a", "a", 1), ("a", "y", 0)}


def test_a_summary_keeps_a_common_cause_of_two_streams():
    nodes = {"x": {**COIN, "parents": ["prev(x)", "cause"]}, "y": {**COIN, "parents": ["x"], "observed": True}}
    found = arrows(summary({"nodes": {"cause": COIN}, "plates": {"p": {"instances": 2, "nodes": nodes}}}))
    assert {("cause", "p0.x", 0), ("cause", "p1.x", 0)} < found


def test_the_key_lists_only_what_is_drawn():
    shown = set(texts(drawing.svg(dbnav.load("chmm"), summary=True)))
    assert {"state", "observation", "observed"} < shown
    assert not {"until", "eos", "deterministic", "word_pos", "given"} & shown
    assert "until" in texts(drawing.svg(dbnav.load("audio-only")))
    assert "until" not in texts(drawing.svg(dbnav.load("audio-only"), hide=["eos"]))


def test_tikz_has_the_nodes_and_arrows():
    text = drawing.tikz(dbnav.load("poisson-hmm"), summary=True, frames=2)
    names = dict(re.findall(r"\((n\d)-0\) at \S+ \{(\w+)\}", text))
    links = re.findall(r"\((n\d)-(\d)\) -- \((n\d)-(\d)\)", text)
    within = {("activity", frame, "spikes", frame) for frame in "01"}
    assert {(names[a], s, names[b], t) for a, s, b, t in links} == within | {("activity", "0", "activity", "1")}


@pytest.mark.filterwarnings("ignore:Glyph")
def test_tikz_prints_names_and_does_not_obey_them():
    text = drawing.tikz(dbnav.load({"nodes": {"x": COIN}}), labels={"x": "\\input{a}_%\n$"})
    assert r"{\textbackslash{}input\{a\}\_\% \$}" in text
    assert r"\input" not in text


def test_training_is_no_difference():
    model = dbnav.load("umbrella")
    trained = model.fit([model.sample(30, seed=0)], max_iter=1)
    assert not {"added", "removed", "rule or states changed"} & set(texts(drawing.svg(trained, diff=model)))


def test_a_hidden_node_passes_its_parents_on():
    nodes = {
        "a": COIN,
        "b": {**COIN, "parents": ["prev(a)", "prev(b)"]},
        "c": {**COIN, "parents": ["b", "prev(b)"]},
        "d": {**COIN, "parents": ["c"]},
    }
    assert arrows(sketch_of(dbnav.load({"nodes": nodes}).graph, ["b", "c"])) == {("a", "d", 1), ("a", "d", 2)}


def test_too_large_a_drawing_is_refused_but_dot_is_not():
    model = plate(["prev(x)"], 400)
    with pytest.raises(dbnav.DbnavError, match="1,200 nodes"):
        drawing.draw(model, expand=True)
    assert drawing.dot(model, expand=True).count("->") == 800


def test_the_gallery_has_every_model():
    docs = Path(__file__).parents[2] / "docs"
    gallery = (docs / "gallery.md").read_text(encoding="utf-8")
    for name in built_in_models():
        assert f"(images/{name}.svg)" in gallery, "run docs/make_gallery.py"
        assert name in texts((docs / "images" / f"{name}.svg").read_text(encoding="utf-8"))


def test_a_notebook_shows_the_figure():
    from IPython.core.pylabtools import print_figure

    assert print_figure(drawing.draw(dbnav.load("umbrella")), "png").startswith(b"\x89PNG")


def test_a_notebook_gets_a_drawing_that_fits_its_page():
    picture = ElementTree.fromstring(dbnav.load("umbrella")._repr_svg_())
    *_, width, height = map(float, picture.get("viewBox").split())
    assert width > float(picture.get("width")) == drawing.NOTEBOOK_WIDTH_PX
    assert float(picture.get("height")) == pytest.approx(drawing.NOTEBOOK_WIDTH_PX * height / width, abs=0.5)
