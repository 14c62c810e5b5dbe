"""Structure search against known networks, plain formulas and the list of all graphs. All data are simulated."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_t

import dbnav
from dbnav import DbnavError, cli
from dbnav.sequences import write_sequences
from dbnav.structure import search_structure
from dbnav.structure.columns import Columns
from dbnav.structure.families import IMAGINED_FRAMES, GaussianFamilies, TableFamilies

STICKY, COPY = [[0.9, 0.1], [0.1, 0.9]], [[0.85, 0.15], [0.2, 0.8]]
START = {"initial": {"parents": [], "table": [0.5, 0.5]}}


def binary(parents=(), table="learn", **more):
    first = START if table != "learn" and "prev" in "".join(parents) else {}
    return {"states": 2, "observed": True, "parents": list(parents), "table": table, **first, **more}


def blank(names, **nodes):
    return dbnav.load({"nodes": {name: binary() for name in names} | nodes})


def arrows(model):
    return {f"{parent} -> {name}" for name, node in model.to_dict()["nodes"].items() for parent in node["parents"]}


@pytest.fixture(scope="module")
def frames():
    nodes = {"a": binary(["prev(a)"], STICKY), "b": binary(["prev(a)"], COPY), "d": binary([], [0.5, 0.5])}
    nodes["c"] = binary(["b", "d"], [[[0.95, 0.05], [0.5, 0.5]], [[0.4, 0.6], [0.05, 0.95]]])
    return dbnav.load({"nodes": nodes}).sample(3000, seed=0)


TRUE = {"prev(a) -> a", "prev(a) -> b", "b -> c", "d -> c"}


def plain_bic(table, parents, child):
    counts = table.groupby([*parents, child]).size()
    totals = counts.groupby(list(parents)).transform("sum") if parents else counts.sum()
    return (counts * np.log(counts / totals)).sum() - math.log(len(table)) / 2 * 2 ** len(parents)


def pairs(frames):
    return pd.DataFrame({n: v[1:] for n, v in frames.items()} | {f"prev({n})": v[:-1] for n, v in frames.items()})


@pytest.mark.parametrize("score", ["bic", "bayes"])
def test_arrows_are_added_removed_and_reversed(frames, score):
    start = blank("ad", b=binary(["c"]), c=binary(["prev(d)"]))
    found = search_structure(start, frames, score=score)
    assert arrows(found.model) == TRUE
    assert found.model.ready
    changes = {f"{row.parent} -> {row.child}": row.change for row in found.arrows().itertuples()}
    assert changes == dict.fromkeys(TRUE, "added") | {"c -> b": "removed", "prev(d) -> c": "removed"}


def test_gains_are_differences_of_bic_and_the_bootstrap_keeps_true_arrows(frames):
    table = search_structure(blank("abcd"), frames).arrows(bootstrap=10).set_index(["parent", "child"])
    expected = plain_bic(pairs(frames), ["b", "d"], "c") - plain_bic(pairs(frames), ["d"], "c")
    assert table.loc[("b", "c"), "gain"] == pytest.approx(expected, rel=1e-10)
    assert (table["bootstrap"] >= 0.9).all()


@settings(max_examples=10)
@given(st.integers(0, 2**31))
def test_it_finds_the_best_of_all_graphs_on_two_nodes(seed):
    rng = np.random.default_rng(seed)
    nodes = {"a": binary(["prev(a)", "prev(b)"], rng.dirichlet([1, 1], (2, 2)).tolist())}
    nodes["b"] = binary(["a", "prev(b)"], rng.dirichlet([1, 1], (2, 2)).tolist())
    frames = dbnav.load({"nodes": nodes}).sample(500, seed=seed)
    table, pasts = pairs(frames), [[], ["prev(a)"], ["prev(b)"], ["prev(a)", "prev(b)"]]
    graphs = itertools.product(pasts, pasts, [([], []), (["b"], []), ([], ["a"])])
    best = max(plain_bic(table, a + now[0], "a") + plain_bic(table, b + now[1], "b") for a, b, now in graphs)
    learnt = dbnav.learn_structure(blank("ab"), frames).to_dict()["nodes"]
    assert sum(plain_bic(table, learnt[name]["parents"], name) for name in "ab") == pytest.approx(best, rel=1e-10)


def test_the_bayesian_scores_are_the_products_of_their_predictions():
    rng = np.random.default_rng(0)
    model = blank("ab", x={"observed": True, "gaussian": "learn"}, y={"observed": True, "gaussian": "learn"})
    values = {name: rng.integers(2, size=(30, 1)) + 0.0 for name in "ab"} | {n: rng.normal(size=(30, 1)) for n in "xy"}
    columns, counts, expected = Columns(model.graph, [[values]], 0), np.full((2, 2), IMAGINED_FRAMES / 4), 0.0
    for a, b in zip(*columns.discrete[:2], strict=True):
        expected += math.log(counts[a, b] / counts[a].sum())
        counts[a, b] += 1
    assert TableFamilies(columns, 1, columns.weights, True).score(frozenset([0])) == pytest.approx(expected, rel=1e-12)
    families, x, y = GaussianFamilies(columns, 3, columns.weights, True, False), *columns.continuous.values()
    designs = np.ones((30, 1)), np.c_[np.ones(30), x]
    without, with_x = (multivariate_t(shape=(np.eye(30) + d @ d.T) / 3, df=3).logpdf(y[:, 0]) for d in designs)
    gain = families.score(frozenset([2])) - families.score(frozenset())
    assert gain == pytest.approx(with_x - without - 0.5 * math.log(4), rel=1e-10)


def test_two_parents_that_matter_only_together_are_found():
    parity = binary(["prev(a)", "prev(b)"], [[[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]])
    truth = dbnav.load({"nodes": {name: binary([], [0.5, 0.5]) for name in "ab"} | {"c": parity}})
    assert arrows(dbnav.learn_structure(blank("abc"), truth.sample(1000, seed=0))) == arrows(truth)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_gaussians_get_lags_switches_and_their_dim(covariance):
    rng = np.random.default_rng(0)
    switch, x = rng.integers(2, size=1500), rng.normal(size=(1500, 2))
    y = 3 * switch + 0.5 * np.roll(x[:, 1], 2) + rng.normal(size=1500)
    y[::50] = np.nan
    gaussian = {"observed": True, "gaussian": {"covariance": covariance}}
    start = blank("s", x=gaussian, y=gaussian)
    learnt = dbnav.learn_structure(start, {"s": switch, "x": 1e6 * x, "y": y}, max_lag=3)
    assert arrows(learnt) == {"s -> y", "prev(prev(x)) -> y"}
    assert ("covariances" in learnt.parameters["x"]) == (covariance == "full")


def test_requirements_prohibitions_and_limits(frames):
    found = arrows(dbnav.learn_structure(blank("abcd"), frames, require=["prev(d) -> a"], forbid=[("prev(*)", "b")]))
    assert "prev(d) -> a" in found
    assert not any(arrow.startswith("prev") and arrow.endswith("b") for arrow in found)
    few = dbnav.learn_structure(blank("abcd"), frames, max_parents=1, max_lag=0).to_dict()["nodes"]
    assert max(len(node["parents"]) for node in few.values()) == 1
    assert "prev" not in str([node["parents"] for node in few.values()])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": ["a -> b", "b -> a"]}, "cycle within a frame"),
        ({"require": ["a -> b"], "forbid": ["* -> b"]}, "both required and forbidden"),
        ({"require": ["prev(prev(a)) -> b"]}, "further back than `max_lag`"),
        ({"forbid": ["a => b"]}, "cannot read the arrow"),
        ({"forbid": ["a -> bb"]}, "ends at no node. Did you mean 'b'"),
        ({"score": "bayse"}, "Did you mean 'bayes'"),
    ],
)
def test_mistakes(frames, options, message):
    with pytest.raises(DbnavError, match=message):
        dbnav.learn_structure(blank("abcd"), frames, **options)


def test_expressions_cases_zeros_and_plates_stay_as_written(frames):
    kept = {
        "both": {"states": 2, "equals": "a and d"},
        "b": {"states": 2, "observed": True, "cases": [{"when": "d", "table": "learn"}, {"table": [0.5, 0.5]}]},
        "never": {"states": 2, "table": [1, 0]},
    }
    plates = {"p": {"instances": ["one"], "nodes": {"c": binary()}}}
    start = dbnav.load({"nodes": {"a": binary(), "d": binary(), **kept}, "plates": plates})
    learnt = dbnav.learn_structure(start, {"one.c": frames["c"], **{name: frames[name] for name in "abd"}})
    written = learnt.graph.document.plain()
    assert {name: written["nodes"][name] for name in kept} == kept
    assert written["plates"] == plates
    assert {"prev(a) -> a", "b -> one.c", "d -> one.c"} <= arrows(learnt)


@pytest.mark.parametrize("driven", [True, False])
def test_which_hidden_chain_drives_the_other(driven):
    def chains(a, b, seen):
        nodes = {"a": {"states": 2, "parents": ["prev(a)"], **a}, "b": {"states": 2, "parents": ["prev(b)"], **b}}
        return dbnav.load(
            {"nodes": nodes | {f"seen_{n}": {"observed": True, "parents": [n], "gaussian": seen} for n in "ab"}}
        )

    alone = {"table": STICKY, **START}
    pulled = {"parents": ["prev(b)", "prev(a)"], "table": 0.7 * np.array(STICKY)[:, None] + 0.3 * np.eye(2), **START}
    truth = chains(alone, pulled if driven else alone, {"means": [0, 2], "variances": [1, 1]})
    frames = {name: values for name, values in truth.sample(1500, seed=1).items() if "seen" in name}
    assert arrows(dbnav.learn_structure(chains({"table": "learn"}, {"table": "learn"}, "learn"), frames)) == arrows(
        truth
    )


def test_missing_values_are_filled_in(frames):
    rng = np.random.default_rng(0)
    gappy = {name: np.where(rng.random(1500) < 0.1, np.nan, values[:1500]) for name, values in frames.items()}
    assert arrows(dbnav.learn_structure(blank("abcd"), gappy)) == TRUE


def test_the_command_writes_a_file_as_it_would_be_typed(frames, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "start.yaml").write_text(
        "nodes:\n" + "".join(f"  {n}: {{states: 2, observed: true, table: learn}}\n" for n in "abcd")
    )
    write_sequences("data.csv", [frames])
    with pytest.raises(SystemExit) as stop:
        cli.main(
            [
                "learn-structure",
                "start.yaml",
                "data.csv",
                "-o",
                "new.yaml",
                "--trained",
                "new.dbn",
                "--draw",
                "new.svg",
                "--json",
            ]
        )
    assert stop.value.code == 0
    assert {f"{row['parent']} -> {row['child']}" for row in json.loads(capsys.readouterr().out)["arrows"]} == TRUE
    assert (
        "  c:\n    states: 2\n    observed: true\n    parents: [b, d]\n    table: learn\n"
        in (tmp_path / "new.yaml").read_text()
    )
    assert dbnav.load("new.yaml").fit(frames).score(frames) == pytest.approx(dbnav.load("new.dbn").score(frames))
    assert "<svg" in (tmp_path / "new.svg").read_text()
