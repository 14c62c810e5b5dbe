import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbnav
from dbnav.cli import main
from dbnav.explaining import explain

SHIPPED = sorted(path.stem for path in (Path(__file__).parents[2] / "models").glob("*.yaml"))
UMBRELLA = dbnav.load("umbrella")


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["explain", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


def by_hand(umbrellas, humidities):
    """The forward pass over (rain, wet_days), written from the model file."""
    belief = None
    for umbrella, humidity in zip(umbrellas, humidities, strict=True):
        predicted = {} if belief else {("dry", 0): 0.5, ("wet", 0): 0.5}
        for (rain, days), p in (belief or {}).items():
            for state in (("dry", 0), ("wet", min(days + 1, 3))):
                predicted[state] = predicted.get(state, 0) + p * (0.7 if state[0] == rain else 0.3)
        likelihood = {"dry": 1.0, "wet": 1.0}
        for rain, brings, mean, variance in (("dry", 0.2, 40, 100), ("wet", 0.9, 80, 50)):
            if umbrella is not None:
                likelihood[rain] *= brings if umbrella else 1 - brings
            if humidity is not None:
                likelihood[rain] *= math.exp(-((humidity - mean) ** 2) / 2 / variance) / math.sqrt(math.tau * variance)
        total = sum(p * likelihood[rain] for (rain, _), p in predicted.items())
        belief = {state: p * likelihood[state[0]] / total for state, p in predicted.items()}
        yield {state: (predicted[state], likelihood[state[0]], belief[state]) for state in belief}, total


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from([0, 1, None]), st.none() | st.floats(10, 110)), min_size=1, max_size=8))
def test_every_number_of_the_umbrella_agrees_with_a_forward_pass_by_hand(days):
    umbrellas, humidities = map(list, zip(*days, strict=True))
    forward, log_likelihood = explain(UMBRELLA, {"umbrella": umbrellas, "humidity": humidities}).facts["forward"], 0
    for step, (expected, total) in zip(forward["steps"], by_hand(umbrellas, humidities), strict=True):
        found = {tuple(row["state"].values()): row for row in step["states"]}
        assert found.keys() == expected.keys()
        for state, row in found.items():
            assert (row["predicted"], row["likelihood"], row["filtered"]) == pytest.approx(expected[state], 1e-9, 0)
        log_likelihood += math.log(total)
        assert step["log_total"] == pytest.approx(math.log(total), abs=1e-9)
        assert step["log_likelihood"] == pytest.approx(log_likelihood, abs=1e-9)
    assert forward["score"] == pytest.approx(log_likelihood, abs=1e-9)


def rain_paths(umbrellas):
    """Every path of the rain, with its frontier's states and its probability together with the umbrellas."""
    for path in itertools.product(("dry", "wet"), repeat=len(umbrellas)):
        states, probability = [(path[0], 0)], 0.5
        for before, rain in itertools.pairwise(path):
            states.append((rain, min(states[-1][1] + 1, 3) if rain == "wet" else 0))
            probability *= 0.7 if rain == before else 0.3
        for rain, umbrella in zip(path, umbrellas, strict=True):
            probability *= {"dry": (0.8, 0.2), "wet": (0.1, 0.9)}[rain][umbrella]
        yield states, probability


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0, 1]), min_size=2, max_size=6))
def test_the_later_passes_agree_with_sums_over_all_paths(umbrellas):
    facts = explain(dbnav.load({"extends": "umbrella", "prior": 0}), {"umbrella": umbrellas}).facts
    paths = list(rain_paths(umbrellas))
    total = sum(p for _, p in paths)
    for t, (backward, viterbi) in enumerate(zip(facts["backward"]["steps"], facts["viterbi"]["steps"], strict=True)):
        starts = list(rain_paths(umbrellas[: t + 1]))
        for row in backward["states"]:
            state = tuple(row["state"].values())
            through = sum(p for states, p in paths if states[t] == state)
            beta = through / sum(p for states, p in starts if states[t] == state)
            added = sum(math.exp(term["log_move"] + term["log_backward"]) for term in row["terms"])
            assert (math.exp(row["log_backward"]), added, row["smoothed"]) == pytest.approx(
                (beta, beta, through / total)
            )
        for row in viterbi["states"]:
            ending_here = [(states, p) for states, p in starts if states[t] == tuple(row["state"].values())]
            assert math.exp(row["log_best"]) == pytest.approx(max(p for _, p in ending_here))
            if t:
                came = max(p for states, p in ending_here if states[t - 1] == tuple(row["from"].values()))
                assert math.exp(row["log_best"]) == pytest.approx(came)
    marked = [tuple(r["state"].values()) for step in facts["viterbi"]["steps"] for r in step["states"] if r["on_path"]]
    assert next(p for states, p in paths if states == marked) == pytest.approx(max(p for _, p in paths))
    [rain] = [update["rows"] for update in facts["em"]["updates"] if update["name"] == "rain"]
    for row, move in zip(rain, itertools.product(("dry", "wet"), repeat=2), strict=True):
        count = sum(p for states, p in paths for a, b in itertools.pairwise(states) if (a[0], b[0]) == move) / total
        assert (row["given"], row["number"]) == (f"prev(rain) = {move[0]}", f"p({move[1]})")
        assert (row["count"], row["after"]) == pytest.approx((count, row["share"]))
    assert facts["em"]["score_after"] > facts["em"]["score_before"]


def test_the_joint_distribution_is_factorised():
    text = " ".join(explain(UMBRELLA).text.split())
    assert "p(rain[t] | rain[t-1]) p(umbrella[t] | rain[t]) 1{wet_days[t] = f(" in text
    chmm = explain(dbnav.load("chmm"))
    assert "p(state_trans[t] | state[t], other.state[t])" in chmm.text
    assert r"p(\mathrm{observation}_t \mid \mathrm{state}_{t})^{\mathrm{stream\_weight}}" in chmm._repr_markdown_()
    titles = [line for line in explain(UMBRELLA, {"umbrella": [1]}).text.splitlines() if line in ("Viterbi", "Stages")]
    assert titles == ["Viterbi", "Stages"]


def test_a_notebook_shows_names_as_text():
    from markdown_it import MarkdownIt

    nodes = {"$$<b>": {"states": 2, "table": [0.5, 0.5], "description": "``` <img src=x>"}}
    markdown = explain(dbnav.load({"name": "````", "nodes": nodes}))._repr_markdown_()
    html = MarkdownIt().render(markdown)
    assert "<b>" not in html and "<img" not in html
    assert markdown.split("$$\n")[1].count("$") == 0


def test_a_changed_rule_does_not_keep_its_old_description():
    amended = {"wet_days": {"equals": 0}, "umbrella": {"table": [[0.5, 0.5], [0, 1]]}}
    facts = explain(dbnav.load({"extends": "umbrella", "nodes": amended})).facts
    assert [node["name"] for node in facts["nodes"] if not node["forms"][0]["description"]] == ["wet_days"]


def test_frames_that_cannot_end_get_only_the_forward_pass():
    facts = explain(dbnav.load("word-lengths"), {"observation": [9]}, {"sentence": "seven"}).facts
    assert facts["forward"]["steps"] and facts["backward"] is None


def test_full_products_and_known_values_are_named():
    chains = {f"x{n}": {"states": 4, "parents": [f"prev(x{n})"], "table": "learn"} for n in range(10)}
    seen = {"states": 2, "observed": True, "parents": ["prev(seen)"], "table": "learn"}
    sensors = {
        f"y{n}": {"states": 2, "observed": True, "parents": [f"x{n}", f"x{n + 1}"], "table": "learn"} for n in range(9)
    }
    assert "matrix product" in explain(dbnav.load({"nodes": chains | sensors})).text
    assert "only pick rows of tables: seen." in explain(dbnav.load({"nodes": {"seen": seen}})).text


def test_the_textbook_numbers_are_printed(capsys, tmp_path):
    code, text, _ = run(capsys, "umbrella", "--observe", "umbrella=1, 1")
    rows = [line.split() for line in text.splitlines()]
    assert code == 0
    assert ["wet", "0", "0.5", "0.9", "0.45", "0.8182"] in rows
    assert ["wet", "1", "0.6273", "0.9", "0.5645", "0.8834"] in rows
    (tmp_path / "days.csv").write_text("umbrella\n1\n1\n")
    assert run(capsys, "umbrella", tmp_path / "days.csv")[1] == text
    (tmp_path / "days.csv").write_text("humidity\n70\ninf\n")
    assert "days.csv:3:" in run(capsys, "umbrella", tmp_path / "days.csv")[2]


def test_the_umbrellas_plan_as_counted_by_hand():
    facts = explain(UMBRELLA).facts
    assert facts["frontier"] == {"variables": ["rain", "wet_days"], "states": 5, "combinations": "8"}
    assert [(s["states_in"], s["states_out"], s["arcs"]) for s in facts["steps"][0]["stages"]] == [(5, 5, 10)]
    # Ten arcs, two table look-ups, and two Gaussians of two parameters.
    assert (facts["cost"]["forward_operations"], facts["cost"]["smoothing_operations"]) == (16, 26)


def test_probability_that_has_ended_is_accounted_for():
    model = dbnav.load("word-lengths")
    steps = explain(model, {"observation": [0, 0, 0]}, {"sentence": "oh"}).facts["forward"]["steps"]
    assert [step["carried"] for step in steps] == pytest.approx([1, 0.75, 0.75])
    assert [step["states"][0]["likelihood"] for step in steps] == pytest.approx([math.tau**-0.5] * 3)


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_model_needs_no_further_arguments(name):
    model = dbnav.load(name)
    explanation = explain(model)
    said = sum(max(1, len(form["instances"])) for node in explanation.facts["nodes"] for form in node["forms"])
    assert said == len(model.graph.nodes)
    assert all(form["rules"] for node in explanation.facts["nodes"] for form in node["forms"])
    assert all(form["description"] for node in explanation.facts["nodes"] for form in node["forms"])
    assert json.loads(json.dumps(explanation.facts)) == explanation.facts
    assert ("an example" in explanation.text) == bool(model.graph.inputs)


@pytest.mark.parametrize(
    "name", [name for name in SHIPPED if (model := dbnav.load(name)).ready and not model.graph.hidden_gaussians]
)
def test_each_steps_products_add_up_to_its_total(name):
    model = dbnav.load(name)
    inputs = {key: each.states.labels[:2] for key, each in model.graph.inputs.items()}
    nodes = model.graph.nodes
    drawn = model.sample(
        3, inputs, given={n: np.zeros((3, nodes[n].dim or 1)) for n in nodes if nodes[n].given}, seed=0
    )
    frames = {name: values for name, values in drawn.items() if nodes[name].observed or nodes[name].given}
    facts = explain(model, frames, inputs).facts
    steps = facts["forward"]["steps"]
    assert steps[-1]["log_likelihood"] == pytest.approx(model.filter(frames, inputs).log_likelihood)
    for step in (step for step in steps if not step["states_left_out"]):
        assert sum(row["predicted"] for row in step["states"]) == pytest.approx(1)
        assert sum(r["predicted"] * r["likelihood"] for r in step["states"]) == pytest.approx(
            math.exp(step["log_total"])
        )


@pytest.mark.parametrize("name", ["hierarchical-hmm", "second-order-hmm", "yes-no-loop", "explicit-duration-hmm"])
def test_the_trellis_agrees_with_the_kernels(name):
    model = dbnav.load(name)
    drawn = model.sample(200 if model.graph.until else 25, seed=1)
    frames = {node: values for node, values in drawn.items() if model.graph.nodes[node].observed}
    facts, path = explain(model, frames).facts, model.viterbi(frames)
    assert len(facts["viterbi"]["steps"]) == min(20, facts["forward"]["frames"])
    for t, step in enumerate(facts["viterbi"]["steps"]):
        [state] = [row["state"] for row in step["states"] if row["on_path"]]
        assert all(path[node][t] == value for node, value in state.items() if "prev(" not in node)
    first = facts["backward"]["steps"][0]
    likelihood = sum(row["filtered"] * math.exp(row["log_backward"]) for row in first["states"])
    if not first["states_left_out"]:
        assert math.log(likelihood) + facts["forward"]["steps"][0]["log_total"] == pytest.approx(model.score(frames))


def test_a_plate_is_said_once_and_the_sentence_can_be_replaced(capsys):
    _, text, _ = run(capsys, "avcm")
    assert text.count("given state and other.state") == 1
    assert "If leading, it equals 0." in text
    facts = json.loads(run(capsys, "chmm", "--text", "one two three four five six", "--json")[1])
    assert (facts["frontier"]["states"], facts["example_inputs"], facts["exact"]) == (6 * 5 * 3, [], True)


def test_an_amended_instance_is_told_apart():
    [node] = [n for n in explain(dbnav.load("yes-no-loop")).facts["nodes"] if n["name"] == "stream.observation"]
    assert [form["instances"] for form in node["forms"]] == [["audio"], ["video"]]


def test_a_thousand_chains_are_summarised():
    explanation = explain(dbnav.load("coupled-chains", {"N": 1000}))
    facts = explanation.facts
    assert len(explanation.text.splitlines()) < 100
    assert "Inference is approximate" in explanation.text and not facts["exact"]
    assert sum(each["count"] * len(each["variables"]) for each in facts["clusters"]) == 1000
    assert sum(step["count"] * s["arcs"] for step in facts["steps"] for s in step["stages"]) == facts["cost"]["arcs"]


def test_factored_steps_show_marginals():
    model, frames = dbnav.load("coupled-chains"), {"chain0.y": [1, 0] * 15}
    explanation = explain(model, frames, inference="ff")
    found = [step["marginals"]["chain1.x"]["filtered"] for step in explanation.facts["forward"]["steps"]]
    np.testing.assert_allclose(found, model.filter(frames, inference="ff")["chain1.x"][:20], rtol=1e-12)
    assert "the first 20 of 30 frames" in explanation.text


def test_names_come_out_as_typed_and_a_frontier_may_be_empty():
    nodes = {"天気": {"states": ["<a&b>", "$x$"], "table": [0.25, 0.75], "description": "[bold]sky"}}
    nodes["y"] = {"states": 2, "observed": True, "parents": ["天気"], "table": [[1, 0], [0.2, 0.8]]}
    explanation = explain(dbnav.load({"nodes": nodes}), {"y": [1]})
    assert "天気 (hidden; states: <a&b>, $x$)\n  [bold]sky" in explanation.text
    assert explanation.facts["forward"]["score"] == pytest.approx(math.log(0.6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["umbrella", "--observe", "umbrela=1"], "Did you mean 'umbrella'"),
        (["umbrella", "--observe", "umbrella=1,2"], "frame 1 of 'umbrella'"),
        (["umbrella", "--observe", "humidity=wet"], "needs numbers"),
        (["umbrella", "--observe", "umbrella=1", "--observe", "humidity=1,2"], "differ in length"),
        (["umbrella", "--observe", "rain=dry,dry", "--observe", "wet_days=0,1"], "frame 1"),
        (["umbrella", "--observe", "umbrella=1", "days.csv"], "not both"),
        (["chmm", "--observe", "audio.observation=1"], "no numbers yet"),
        (["word-lengths", "--observe", "observation=1"], "--input sentence="),
        (["chmm", "--text", "elevn"], "elevn"),
    ],
)
def test_mistakes_exit_2(capsys, arguments, message):
    code, _, error = run(capsys, *arguments)
    assert code == 2 and message in error


def test_an_outlier_s_likelihood_is_not_shown_as_zero():
    text = explain(dbnav.load("umbrella"), {"humidity": [700]}).text
    log_density = -(660**2) / 200 - np.log(200 * np.pi) / 2  # of N(40, 100)
    assert f"exp({log_density:.6g})  exp({log_density + np.log(0.5):.6g})" in text


def test_a_model_s_name_is_refused():
    with pytest.raises(dbnav.DbnavError, match=r"not a str: make one with dbnav\.load"):
        explain("umbrella")
