import gzip
import sys
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbnav
from dbnav import DbnavError
from dbnav.interop import from_pgmpy, read_bif, to_pgmpy, unroll, write_bif
from dbnav.interop.folding import split_slices

pytest.importorskip("pgmpy")
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork, DynamicBayesianNetwork
from pgmpy.readwrite import BIFReader

FRAMES = {"y": [4, 0, None, 2]}


def tangled(seed=0, **more):
    """Every node has another number of states, so that no two axes can be swapped unnoticed."""
    rng = np.random.default_rng(seed)

    def table(*shape):
        return rng.dirichlet(np.ones(shape[-1]), shape[:-1])

    nodes = {
        "a": {"states": ["no", "yes"], "parents": ["prev(b)", "prev(a)"], "table": table(3, 2, 2)},
        "b": {
            "states": {"from": -1, "to": 1},
            "initial": {"table": table(3)},
            "cases": [
                {"when": "a == 'yes' and prev(b) < 1", "equals": "prev(b) + 1"},
                {"parents": ["prev(count)", "a"], "table": table(4, 2, 3)},
            ],
        },
        "count": {"states": 4, "equals": "b + 1 + a"},
        "y": {"states": 5, "observed": True, "parents": ["count", "b"], "table": table(4, 3, 5)},
        "alone": {"states": 6, "table": table(6)},
    }
    nodes["a"]["initial"] = {"table": table(2)}
    return dbnav.load({"name": "tangled", "nodes": {name: node for name, node in (nodes | more).items() if node}})


def lagged():
    table = np.random.default_rng(1).dirichlet(np.ones(7), (3, 2))
    initial = {"parents": ["a"], "table": table[0]}
    return tangled(late={"states": 7, "parents": ["prev(prev(b))", "a"], "initial": initial, "table": table})


def assert_agrees_with_elimination(model, network, frames, name="{}_{}".format):
    evidence = {
        name(node, t): value for node, own in frames.items() for t, value in enumerate(own) if value is not None
    }
    smoothed, elimination = model.smooth(frames), VariableElimination(network)
    for node in model.graph.nodes.keys() - frames.keys():
        for t, found in enumerate(smoothed[node]):
            expected = elimination.query([name(node, t)], evidence, show_progress=False).values
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
    joint = elimination.query(list(evidence), show_progress=False).get_value(**evidence)
    assert model.score(frames) == pytest.approx(np.log(joint), abs=1e-9)


def assert_same(one, other):
    assert one.graph.nodes.keys() == other.graph.nodes.keys()
    assert other.score(FRAMES) == pytest.approx(one.score(FRAMES), abs=1e-9)
    expected, found = one.smooth(FRAMES), other.smooth(FRAMES)
    for node in one.graph.nodes:
        assert other.states(node) == one.states(node)
        np.testing.assert_allclose(found[node], expected[node], rtol=0, atol=1e-9)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_the_unrolled_network_agrees_with_variable_elimination(seed):
    assert_agrees_with_elimination(tangled(seed), unroll(tangled(seed), 4), FRAMES)


def test_longer_lags_unroll_and_fold():
    assert_agrees_with_elimination(lagged(), unroll(lagged(), 4), FRAMES)
    assert_same(lagged(), from_pgmpy(unroll(lagged(), 5), observed="y"))


def test_durations_backoff_tables_and_inputs_become_tables():
    nodes = {
        "place": {
            "states": "len(route)",
            "initial": {"equals": 0},
            "equals": "(prev(place) + prev(move)) % len(route)",
        },
        "stop": {"states": 3, "equals": "route[place]"},
        "move": {"states": 2, "parents": ["stop"], "table": {"backoff": [], "every_row": [0.6, 0.4]}},
        "y": {"states": 5, "observed": True, "parents": ["stop"], "duration": {"means": [1, 2, 3]}},
    }
    model, inputs = dbnav.load({"inputs": {"route": {"list_of": 3}}, "nodes": nodes}), {"route": [2, 0]}
    evidence = {"y_0": 4, "y_1": 0, "y_3": 2}
    joint = VariableElimination(unroll(model, 4, inputs)).query(list(evidence), show_progress=False)
    assert model.score(FRAMES, inputs) == pytest.approx(np.log(joint.get_value(**evidence)), abs=1e-9)


def test_the_dynamic_network_has_both_slices():
    network = to_pgmpy(tangled())
    assert network.check_model()
    assert len(network.get_cpds()) == 10
    connected = to_pgmpy(tangled(), without="alone")  # pgmpy's `get_constant_bn` loses nodes that have no edges
    assert_agrees_with_elimination(tangled(alone=None), connected.get_constant_bn(), {"y": [4, 0]})
    assert_same(tangled(), from_pgmpy(network, observed=["y"]))


def by_hand(order=("lo", "hi")):
    """As pgmpy's users write one: the observation has a CPD in slice 0 only."""
    network = DynamicBayesianNetwork([(("z", 0), ("y", 0)), (("z", 0), ("z", 1))])
    emissions = {"lo": [0.7, 0.2, 0.1], "hi": [0.1, 0.3, 0.6]}
    names = {("z", 0): ["lo", "hi"], ("z", 1): ["lo", "hi"]}
    network.add_cpds(
        TabularCPD(("z", 0), 2, [[0.4], [0.6]], state_names=names),
        TabularCPD(("z", 1), 2, [[0.9, 0.2], [0.1, 0.8]], [("z", 0)], [2], names),
        TabularCPD(
            ("y", 0),
            3,
            np.transpose([emissions.get(state, emissions["hi"]) for state in order]),
            [("z", 0)],
            [2],
            {("y", 0): [0, 1, 2], ("z", 0): list(order)},
        ),
    )
    return network


@pytest.mark.parametrize("order", [("lo", "hi"), ("hi", "lo")])
def test_a_network_written_in_pgmpy(order):
    expected = (np.array([0.4, 0.6]) * [0.7, 0.1]) @ [[0.9, 0.1], [0.2, 0.8]] @ [0.1, 0.6]
    assert from_pgmpy(by_hand(order), "y").score({"y": [0, 2]}) == pytest.approx(np.log(expected), abs=1e-12)


@pytest.mark.parametrize("suffix", [".bif", ".xml", ".XMLBIF"])
@pytest.mark.parametrize("make", [tangled, lagged])
def test_files_round_trip(tmp_path, make, suffix):
    write_bif(make(), path := tmp_path / f"model{suffix}")
    assert_same(make(), read_bif(path, observed=["y"]))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n").rstrip())
    assert_same(make(), read_bif(path, observed=["y"]))


def test_names_from_plates_and_names_that_bif_cannot_hold(tmp_path):
    chains = dbnav.load("coupled-chains", {"N": 2})
    write_bif(chains, tmp_path / "chains.bif")
    frames = {"chain0.y": [0, 1, 1], "chain1.y": [1, 1, 0]}
    assert read_bif(tmp_path / "chains.bif").score(frames) == pytest.approx(chains.score(frames), abs=1e-9)
    odd = dbnav.load({"nodes": {"x": {"states": ["a, b", "<é>"], "table": [0.5, 0.5]}}})
    with pytest.raises(DbnavError, match="BIF cannot hold the name 'a, b'"):
        write_bif(odd, tmp_path / "odd.bif")
    write_bif(odd, tmp_path / "odd.xml")
    assert read_bif(tmp_path / "odd.xml").states("x") == ["a, b", "<é>"]


def test_water():
    path = files("pgmpy") / "utils/example_models/water.bif.gz"
    if not path.is_file():
        pytest.skip("this pgmpy does not ship the Water network")
    water, network = read_bif(path), BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()
    network.get_cpds("CKNI_12_00").normalize()  # the file has 0.3333333 for a third
    assert set(water.graph.nodes) == {"C_NI", "CKNI", "CBODD", "CKND", "CNOD", "CBODN", "CKNN", "CNON"}
    frames = {"CKNI": ["20_MG_L", "40_MG_L", None, "30_MG_L"], "CNON": [None, None, None, "4_MG_L"]}
    assert_agrees_with_elimination(water, network, frames, lambda node, t: f"{node}_12_{15 * t:02}")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("x_9 x_10", [("x", 0), ("x", 1)]),
        ("x1 x2", [("x", 0), ("x", 1)]),
        ("wet_t0 wet_t1", [("wet", 0), ("wet", 1)]),
        ("x_1_0 x_2_0 x_1_1 x_2_1", [("x_1", 0), ("x_2", 0), ("x_1", 1), ("x_2", 1)]),
        ("x_12_45 x_13_00", [("x", 0), ("x", 1)]),
        ("cat0 catt x10 x1t", [("cat", 0), ("cat", 1), ("x1", 0), ("x1", 1)]),
        ("x_0 x_t", [("x", 0), ("x", 1)]),
        ("x1[0] x1[1]", [("x1", 0), ("x1", 1)]),
        ("x_t_0 x_t_1 x_t_2", [("x", 2), ("x", 1), ("x", 0)]),
    ],
)
def test_slice_suffixes(names, expected):
    assert list(split_slices(names.split()).values()) == expected


@pytest.mark.parametrize("suffix", ["bif", "bifxml"])
@pytest.mark.parametrize("names", [("a0", "at"), ("a[0]", "a[1]"), ("a_t_1", "a_t_0"), ("a_t_0", "a_t_1")])
def test_the_slice_names_of_other_libraries_give_the_same_chain(tmp_path, names, suffix):
    first, later = names
    if suffix == "bif":
        text = "network n {\n}\n" + "".join(f"variable {v} {{\n type discrete[2] {{é, v}};\n}}\n" for v in names)
        text += f"probability ({first}) {{\n table 0.3 0.7;\n}}\n"
        text += f"probability ({later} | {first}) {{\n (é) 0.9 0.1;\n (v) 0.2 0.8;\n}}\n"
    else:
        states = "<OUTCOME>é</OUTCOME><OUTCOME>v</OUTCOME>"
        text = '<?xml version="1.0" encoding="windows-1252"?>\n<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>'
        text += "".join(f"<VARIABLE><NAME>{v}</NAME>{states}</VARIABLE>" for v in names)
        text += f"<DEFINITION><FOR>{first}</FOR><TABLE>0.3 0.7</TABLE></DEFINITION><DEFINITION><FOR>{later}</FOR>"
        text += f"<GIVEN>{first}</GIVEN><TABLE>0.9 0.1 0.2 0.8</TABLE></DEFINITION></NETWORK></BIF>"
    (path := tmp_path / f"chain.{suffix}").write_text(text, "cp1252")
    assert read_bif(path).score({"a": ["é", "v", "v"]}) == pytest.approx(np.log(0.3 * 0.1 * 0.8))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dbnav.load("umbrella"), r"'humidity'.*continuous.*without=\['humidity'\]"),
        (lambda: dbnav.load("input-output-hmm"), "'temperature'.*given"),
        (lambda: dbnav.load("yes-no-loop"), "until"),
        (lambda: tangled(w={"states": 2, "table": "learn"}), "'w'.*no numbers"),
        (lambda: tangled(w={"states": 2, "table": [0.5, 0.5], "observed": True, "weight": 2}), "'w'.*weight"),
        (lambda: tangled(w={"states": 5000, "initial": {"equals": 0}, "equals": "prev(w)"}), "25,000,000 numbers"),
        (lagged, "'late' looks 2 frames back"),
    ],
)
def test_what_pgmpy_cannot_hold(make, message):
    with pytest.raises(DbnavError, match=message):
        to_pgmpy(make())


def test_leaving_nodes_out():
    umbrella = dbnav.load("umbrella")
    back = from_pgmpy(to_pgmpy(umbrella, without="humidity"))
    assert back.score({"umbrella": [1, 1, 0, 1, 1]}) == pytest.approx(-3.372502, abs=1e-6)
    with pytest.raises(DbnavError, match="its parent 'rain' was left out"):
        unroll(umbrella, 2, without=["humidity", "rain"])


def test_networks_that_are_no_dbn():
    network = unroll(tangled(), 3)
    network.get_cpds("alone_1").values = np.full(6, 1 / 6)
    with pytest.raises(DbnavError, match="'alone' differs between slices 1 and 2"):
        from_pgmpy(network)
    network.get_cpds("alone_1").values = np.full(6, 0.1)
    with pytest.raises(DbnavError, match=r"alone_1 .* sum to 0\.6"):
        from_pgmpy(network)
    network.remove_node("alone_1")
    with pytest.raises(DbnavError, match="'alone' has no table in slice 1"):
        from_pgmpy(network)
    with pytest.raises(DbnavError, match="'smoke' has none"):
        from_pgmpy(DiscreteBayesianNetwork([("smoke", "cancer")]))
    with pytest.raises(DbnavError, match="the states"):
        from_pgmpy(by_hand(("lo", "high")))
    with pytest.raises(DbnavError, match="Did you mean 'y'"):
        from_pgmpy(by_hand(), observed="Y")


@pytest.mark.parametrize("suffix", [".bif", ".xml"])
def test_damaged_files_are_named(tmp_path, suffix):
    write_bif(tangled(), path := tmp_path / f"model{suffix}")
    text = path.read_text()
    for end in range(0, len(text) - 50, len(text) // 4):
        path.write_text(text[:end])
        with pytest.raises(DbnavError, match=path.name):
            read_bif(path)


def test_tables_are_read_in_the_order_that_each_format_defines(tmp_path):
    """In BIF's `table` the node's own state varies slowest, and in XMLBIF's fastest."""
    bif = "network n {\n}\n" + "".join(f"variable x{t} {{\n type discrete [2] {{a, b}};\n}}\n" for t in (0, 1))
    bif += "probability (x0) {\n table 0.5, 0.5;\n}\nprobability (x1 | x0) {\n table 0.9, 0.3, 0.1, 0.7;\n}\n"
    xml = "".join(f"<VARIABLE><NAME>x{t}</NAME><OUTCOME>a</OUTCOME><OUTCOME>b</OUTCOME></VARIABLE>" for t in (0, 1))
    xml += "<DEFINITION><FOR>x0</FOR><TABLE>0.5 0.5</TABLE></DEFINITION>"
    xml += "<DEFINITION><FOR>x1</FOR><GIVEN>x0</GIVEN><TABLE>0.9 0.1 0.3 0.7</TABLE></DEFINITION>"
    for name, text in ("m.bif", bif), ("m.xml", f"<BIF><NETWORK><NAME>n</NAME>{xml}</NETWORK></BIF>"):
        (tmp_path / name).write_text(text)
        np.testing.assert_allclose(read_bif(tmp_path / name).parameters["x"]["table"], [[0.9, 0.1], [0.3, 0.7]])


def test_a_short_file_cannot_declare_a_huge_table(tmp_path):
    text = "".join(f"variable x{n} {{\n type discrete [2] {{a, b}};\n}}\n" for n in range(26))
    (tmp_path / "m.bif").write_text(text + f"probability (x0 | {', '.join(f'x{n}' for n in range(1, 26))}) {{\n}}\n")
    with pytest.raises(DbnavError, match="more than 10,000,000 numbers"):
        read_bif(tmp_path / "m.bif")
    with pytest.raises(DbnavError, match="`length` must be"):
        unroll(tangled(), 10**9)


def test_without_pgmpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "pgmpy.models", None)
    with pytest.raises(DbnavError, match="extra `pgmpy`"):
        unroll(tangled(), 2)
