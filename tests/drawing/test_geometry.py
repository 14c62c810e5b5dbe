"""Drawings are measured as matplotlib renders them, with no help from the layout code."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.patches import Circle, Rectangle
from matplotlib.path import Path
from matplotlib.text import Text

import dbnav
from dbnav.language.documents import built_in_models
from dbnav.plots import drawing
from dbnav.plots.drawing.routing import Router


class Picture:
    """A figure's nodes, arrows and texts, in points."""

    def __init__(self, figure):
        figure.set_dpi(72)
        renderer = FigureCanvasAgg(figure).get_renderer()
        self.page = figure.bbox
        self.nodes = [each for each in figure.artists if (each.get_gid() or "").startswith("node-")]
        self.outlines = [each.get_transform().transform_path(each.get_path()) for each in self.nodes]
        self.boxes = [outline.get_extents() for outline in self.outlines]
        self.texts = [(each.get_text(), each.get_window_extent(renderer)) for each in figure.findobj(Text)]
        self.arrows = []
        for each in figure.artists:
            if (each.get_gid() or "").startswith("arrows-"):
                path = each.get_transform().transform_path(each.get_path())
                self.arrows += np.split(path.vertices, np.flatnonzero(path.codes == Path.MOVETO)[1:])
        self.centres = np.array([box.get_points().mean(axis=0) for box in self.boxes])

    def distances(self, points):
        """(points, nodes): how far outside each node's outline."""
        offsets = np.abs(points[:, None] - self.centres)
        round_ = np.array([isinstance(node, Circle) for node in self.nodes])
        radii = np.array([box.width / 2 for box in self.boxes])
        return np.where(round_, np.hypot(offsets[..., 0], offsets[..., 1]), offsets.max(axis=2)) - radii

    def ends(self, arrow):
        return tuple(self.distances(arrow[[0, -1]]).argmin(axis=1))

    def faults(self):
        found = []
        for (text, box), (other, other_box) in itertools.combinations(self.texts, 2):
            found += [f"'{text}' overlaps '{other}'"] * bool(box.overlaps(other_box))
        found += ["nodes overlap" for a, b in itertools.combinations(self.boxes, 2) if a.padded(4).overlaps(b)]
        dense = [Path(arrow).interpolated(6).vertices for arrow in self.arrows]
        ink = np.concatenate([np.empty((0, 2)), *dense])
        for text, box in self.texts:
            found += [f"'{text}' is cut off"] * bool(self.page.count_contains(box.corners()) < 4)
            found += [f"an arrow crosses '{text}'"] * bool(box.count_contains(ink))
            for outline, node in zip(self.outlines, self.boxes, strict=True):
                if node.overlaps(box) and not outline.contains_points(box.corners()).all():
                    found.append(f"'{text}' crosses an outline")
        for line in dense:
            distances, (tail, head) = self.distances(line), self.ends(line)
            found += ["an arrow is loose"] * bool(abs(distances[0, tail]) > 0.5 or distances[-1, head] > 8)
            found += ["an arrow enters its own end"] * bool(distances.min() < -0.5)
            found += ["an arrow meets a node"] * bool((np.delete(distances, [tail, head], axis=1) < 2).any())
            found += ["an arrow is cut off"] * bool(self.page.count_contains(line) < len(line))
        return found


def described(node):
    return "square" if node.states is not None else "circle", node.observed or node.given


@pytest.mark.parametrize("name", built_in_models())
def test_every_shipped_model_fits_a_slide(name):
    picture = Picture(drawing.draw(dbnav.load(name)))
    assert picture.arrows
    assert picture.faults() == []
    scale = min(960 / picture.page.width, 540 / picture.page.height)
    assert 14 * scale >= 8, "node labels would be under 8 points on a 16:9 slide"


@pytest.mark.parametrize("name", ["durational-avcm", "umbrella", "second-order-hmm", "input-output-hmm"])
def test_the_picture_is_the_graph(name):
    model, frames = dbnav.load(name), 3
    nodes = model.graph.nodes
    labels = {short: f"#{n}" for n, short in enumerate(dict.fromkeys(each.rpartition(".")[2] for each in nodes))}
    figure = drawing.draw(model, labels=labels, frames=frames)
    picture = Picture(figure)
    shown = [next(text for text, box in picture.texts if node.overlaps(box)) for node in picture.boxes]
    identity = {}
    for short, label in labels.items():
        # The copies of a label run from left to right in frames, and from top to bottom in streams.
        copies = sorted(
            (n for n, text in enumerate(shown) if text == label), key=lambda n: -round(picture.centres[n, 1])
        )
        names = sorted(each for each in nodes if each.rpartition(".")[2] == short)
        assert len(copies) == frames * len(names)
        for full, row in zip(names, np.reshape(copies, (-1, frames)), strict=True):
            identity |= {n: (full, frame) for frame, n in enumerate(sorted(row, key=lambda n: picture.centres[n, 0]))}
    expected = [
        ((var.name, frame - var.lag), (child, frame))
        for child, node in nodes.items()
        for var in node.parents
        for frame in range(var.lag, frames)
    ]
    assert Counter(tuple(identity[end] for end in picture.ends(each)) for each in picture.arrows) == Counter(expected)
    shapes = [each.get_window_extent() for each in figure.artists if isinstance(each, Circle | Rectangle)]
    for number, patch in enumerate(picture.nodes):
        node = nodes[identity[number][0]]
        assert ("circle" if isinstance(patch, Circle) else "square", patch.get_facecolor()[0] < 1) == described(node)
        assert sum(box.overlaps(picture.boxes[number]) for box in shapes) == 1 + node.is_deterministic


@pytest.mark.parametrize(
    ("name", "constants", "options"),
    [
        ("durational-avcm", {}, {"hide": ["leading", "last_word", "max_advance"]}),
        ("coupled-chains", {"N": 100}, {}),
        ("three-streams", {}, {"expand": True}),
        ("avcm", {}, {"labels": {"state": "a much longer label"}}),
    ],
)
def test_options_keep_the_drawing_clean(name, constants, options):
    assert Picture(drawing.draw(dbnav.load(name, constants), **options)).faults() == []


@pytest.mark.parametrize(("new", "old"), [("durational-avcm", "chmm"), ("audio-only", "avcm"), ("umbrella", "chmm")])
def test_differences_are_clean(new, old):
    assert Picture(drawing.draw(dbnav.load(new), diff=dbnav.load(old))).faults() == []


@st.composite
def documents(draw):
    prefixes = draw(st.sampled_from([[""], ["", "a.", "b."], ["a.", "b.", "c."]]))
    names = [f"{draw(st.sampled_from(prefixes))}n{number}" for number in range(draw(st.integers(1, 10)))]
    nodes = {}
    for number, name in enumerate(names):
        choices = [*names[:number], *(f"prev({each})" for each in names), f"prev(prev({name}))"]
        parents = draw(st.lists(st.sampled_from(choices), max_size=5, unique=True))
        nodes[name] = {"states": 2, "parents": parents, "table": "learn", "observed": draw(st.booleans())}
    return {"nodes": nodes}


@settings(max_examples=15)
@given(documents())
def test_any_graph_is_drawn_cleanly(document):
    assert Picture(drawing.draw(dbnav.load(document))).faults() == []
    assert Picture(drawing.draw(dbnav.load(document), summary=True)).faults() == []


def places(name, **options):
    """The centres of a drawing's nodes, from its top edge and the first node's column."""
    picture = Picture(drawing.draw(dbnav.load(name), **options))
    corner = picture.centres[:, 0].min(), picture.page.height
    return {tuple(each) for each in (picture.centres - corner).round(3)}


def test_summaries_of_variants_line_up():
    coupled = places("chmm", summary=True)
    assert len(coupled) == 3 * 4
    for name in ("avcm", "decision-fusion", "factorial-hmm"):
        assert places(name, summary=True) == coupled
    for name in ("audio-only", "multistream-hmm"):
        assert places(name, summary=True) < coupled
    for name in ("durational-avcm", "synchrony-avcm", "word-loop"):
        assert places(name, summary=True) > coupled


def grid(source):
    """For each label of a full drawing, the places of its copies: across from the first frame's `O`, and down."""
    picture = Picture(drawing.draw(dbnav.load(source)))
    assert picture.faults() == []
    found = {}
    for box, centre in zip(picture.boxes, picture.centres, strict=True):
        found.setdefault(next(text for text, place in picture.texts if box.overlaps(place)), []).append(centre)
    corner = min(x for x, _ in found["O"]), picture.page.height
    return {label: {tuple(each) for each in (np.array(own) - corner).round(3)} for label, own in found.items()}


def test_full_drawings_of_variants_line_up():
    coupled = grid("chmm")
    extra = {"states": 2, "parents": ["audio.state", "prev(mood)"], "table": "learn"}
    mine = grid({"extends": "avcm", "nodes": {"mood": extra}})
    assert mine.pop("M") and mine == coupled
    assert all(places <= coupled[label] for label, places in grid("audio-only").items())


def test_a_variant_of_an_incomplete_base_is_drawn(tmp_path):
    (tmp_path / "base.yaml").write_text("nodes: {x: {states: 2, parents: [prev(x), y], table: learn}}")
    (tmp_path / "whole.yaml").write_text("extends: base.yaml\nnodes: {y: {states: 2, table: learn}}")
    assert Picture(drawing.draw(dbnav.load(tmp_path / "whole.yaml"))).faults() == []


@settings(max_examples=6)
@given(documents(), st.data())
def test_any_variant_is_drawn_cleanly(tmp_path_factory, document, data):
    base = tmp_path_factory.mktemp("variant") / "base.yaml"
    base.write_text(json.dumps(document))
    added = {}
    for number in range(data.draw(st.integers(1, 4))):
        parent = data.draw(st.sampled_from(list(document["nodes"])))
        node = {"states": 2, "parents": [parent], "table": "learn", "observed": data.draw(st.booleans())}
        added[f"{parent}_{number}"] = node
    assert Picture(drawing.draw(dbnav.load({"extends": str(base), "nodes": added}))).faults() == []


@pytest.mark.parametrize("summary", [True, False])
def test_models_side_by_side_have_their_nodes_in_the_same_places(summary):
    figure = drawing.draw(dbnav.load("video-only"), beside=[dbnav.load("durational-avcm")], summary=summary)
    picture = Picture(figure)
    assert picture.faults() == []
    panels = {"0": {}, "1": {}}
    for node, box, centre in zip(picture.nodes, picture.boxes, picture.centres, strict=True):
        _, panel, number = node.get_gid().split("-")
        panels[panel][number] = next(text for text, place in picture.texts if box.overlaps(place)), centre
    left, right = panels.values()
    assert all(label == right[number][0] for number, (label, _) in left.items())
    shifts = np.array([right[number][1] - centre for number, (_, centre) in left.items()])
    assert shifts == pytest.approx(np.tile([shifts[0, 0], 0], (len(left), 1)), abs=1e-6)


def test_a_complete_graph_is_drawn_cleanly():
    names = list("abcdefghij")
    nodes = {
        name: {"states": 1, "parents": [*names[:number], *(f"prev({each})" for each in names)], "table": "learn"}
        for number, name in enumerate(names)
    }
    picture = Picture(drawing.draw(dbnav.load({"nodes": nodes})))
    assert len(picture.arrows) == 10 * 9 + 10 * 10
    assert picture.faults() == []


def test_the_checks_notice_faults():
    figure = drawing.draw(dbnav.load("umbrella"))
    picture = Picture(figure)
    longest = max(picture.arrows, key=len)
    node = next(each for each in picture.nodes if isinstance(each, Circle))
    node.center = node.get_data_transform().inverted().transform(longest[len(longest) // 2])
    first, second = figure.findobj(Text)[:2]
    second.set_position(first.get_position())
    faults = Picture(figure).faults()
    assert "an arrow meets a node" in faults
    assert any("overlaps" in fault for fault in faults)


@pytest.mark.parametrize("goal", [(7, 7), (7, 0), (0, 7), (3, 6)])
def test_an_arrow_finds_its_way_through_a_full_grid(goal):
    pitch = np.array([60.0, 60.0])
    centres = (np.indices((8, 8)).reshape(2, -1).T + 0.6) * pitch
    head = 8 * goal[0] + goal[1]
    [[line]] = Router(centres, np.ones(64, bool), 17.0, pitch, 8.2 * pitch).route([np.array([[0, head, 1]])])
    outside = np.abs(Path(line).interpolated(6).vertices[:, None] - centres).max(axis=2) - 17
    assert (outside[0, 0], outside[-1, head]) == pytest.approx((0, 0), abs=0.5)
    assert np.delete(outside, [0, head], axis=1).min() > 2
