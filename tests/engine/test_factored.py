"""The factored frontier against the textbook algorithm and against exact inference."""

import json
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import chains, observed, random_table, tiny_models, written

import dbnav
from dbnav.compiler.plan import TooLarge
from dbnav.engine.planned import batches

TIGHT = {"rtol": 1e-9, "atol": 1e-9}


def textbook_filter(nodes, frames, count):
    """Murphy and Weiss (2001): push the product of the marginals through each table, then multiply in its evidence."""
    beliefs, log_likelihood = [], 0.0
    for t in range(len(frames["y0"])):
        now = []
        for n in range(count):
            belief = nodes[f"x{n}"]["table"] if t else nodes[f"x{n}"]["initial"]["table"]
            for k in (k for k in (n - 1, n, n + 1) if t and 0 <= k < count):
                belief = np.tensordot(beliefs[-1][k], belief, 1)
            belief = belief * nodes[f"y{n}"]["table"][:, frames[f"y{n}"][t]]
            log_likelihood += np.log(belief.sum())
            now.append(belief / belief.sum())
        beliefs.append(now)
    return np.array(beliefs), log_likelihood


def coupled(count, seed, length=30, zeros=False):
    spec = chains(count, np.random.default_rng(seed), zeros)
    model = dbnav.load(spec)
    return spec, model, observed(model, model.sample(length, seed=seed))


def stacked(marginals, count):
    return np.stack([marginals[f"x{n}"] for n in range(count)], axis=1)


@settings(max_examples=25)
@given(st.integers(2, 9), st.integers(0, 2**31), st.booleans())
def test_one_cluster_per_variable_is_the_textbook_filter(count, seed, zeros):
    spec, model, frames = coupled(count, seed, zeros=zeros)
    beliefs, log_likelihood = textbook_filter(spec["nodes"], frames, count)
    assert_allclose(stacked(model.filter(frames, inference="ff"), count), beliefs, atol=1e-9, rtol=0)
    assert model.score(frames, inference="ff") == pytest.approx(log_likelihood, abs=1e-9)


def test_one_cluster_is_exact():
    _, model, frames = coupled(5, 0)
    found = model.smooth(frames, inference="ff", clusters=[[f"x{n}" for n in range(5)]])
    assert found.exact
    assert_array_equal(stacked(found, 5), stacked(model.smooth(frames, inference="exact"), 5))


def test_a_network_without_loops_is_exact_after_enough_sweeps():
    """`b` copies noisily from `a` one frame later and has no memory, so messages go round no loop."""
    rng = np.random.default_rng(0)

    def node(size, parents, *shape, **more):
        return {"states": size, "parents": parents, "table": random_table(rng, (*shape, size), False), **more}

    first = {"initial": {"table": [0.4, 0.6]}}
    nodes = {"a": node(2, ["prev(a)"], 2, **first), "b": node(2, ["prev(a)"], 2, **first)}
    nodes |= {
        "c": node(2, ["prev(b)"], 2, **first),
        "y": node(3, ["c"], 2, observed=True),
        "z": node(3, ["a"], 2, observed=True),
    }
    model = dbnav.load({"nodes": nodes})
    frames = observed(model, model.sample(12, seed=0))
    exact, factored = model.smooth(frames), model.smooth(frames, inference="ff", sweeps=6)
    assert not factored.exact
    assert factored.converged
    for name in "abc":
        assert_allclose(factored[name], exact[name], atol=1e-9)
    best = model.viterbi(frames, inference="ff", sweeps=6)
    assert best.log_probability == pytest.approx(model.viterbi(frames).log_probability, abs=1e-9)
    expected = model.fit(frames, max_iter=1).parameters
    for name, arrays in model.fit(frames, max_iter=1, inference="ff", sweeps=6).parameters.items():
        assert_allclose(arrays["table"], expected[name]["table"], atol=1e-9)


def test_sweeps_and_clusters_reduce_the_error():
    errors = np.zeros(3)
    for seed in range(4):
        _, model, frames = coupled(8, seed)
        exact = stacked(model.smooth(frames), 8)
        halves = [[f"x{n}" for n in range(first, first + 4)] for first in (0, 4)]
        for n, options in enumerate([{}, {"sweeps": 5}, {"sweeps": 5, "clusters": halves}]):
            errors[n] += np.abs(stacked(model.smooth(frames, inference="ff", **options), 8) - exact).mean() / 4
    assert errors[0] < 0.05
    assert errors[1] < errors[0]
    assert errors[2] < errors[1] / 2


def test_damping_slows_the_sweeps_but_keeps_their_fixed_point():
    _, model, frames = coupled(6, 1)
    plain, damped = (model.smooth(frames, inference="ff", sweeps=150, damping=damping) for damping in (0, 0.5))
    assert plain.converged
    assert damped.converged
    assert damped.changes[4] > plain.changes[4]
    assert not model.smooth(frames, inference="ff", sweeps=2).converged
    assert_allclose(stacked(damped, 6), stacked(plain, 6), atol=1e-7)


def test_an_observation_of_several_clusters_informs_each_in_its_own_frame():
    chain = {"states": 2, "initial": {"table": [0.5, 0.5]}, "table": [[0.9, 0.1], [0.1, 0.9]]}
    nodes = {name: {**chain, "parents": [f"prev({name})"]} for name in "ab"}
    nodes["x"] = {
        "observed": True,
        "parents": ["a", "b"],
        "gaussian": {"means": [[0, 1], [2, 3]], "variances": np.ones((2, 2))},
    }
    model, frames = dbnav.load({"nodes": nodes}), {"x": [2.7]}
    for name in "ab":
        assert_allclose(model.filter(frames, inference="ff")[name], model.filter(frames)[name], atol=1e-12)
    assert model.score(frames, inference="ff") == pytest.approx(model.score(frames), abs=1e-12)


def test_the_plan_grows_linearly_with_the_chains():
    small, large = (dbnav.load(chains(count, np.random.default_rng(0))).plan(inference="ff") for count in (20, 200))
    assert large.arcs < 10.6 * small.arcs
    assert large.states < 10.6 * small.states


def test_factored_viterbi_is_possible_in_models_far_too_large_to_merge():
    tied = dbnav.load("coupled-chains", {"N": 50})
    for model, frames in (tied, observed(tied, tied.sample(40, seed=0))), coupled(50, 0, zeros=True)[1:]:
        best = model.viterbi(frames, inference="ff")
        assert np.isfinite(best.log_probability)
        assert model.score({**frames, **best}, inference="ff") == pytest.approx(best.log_probability, rel=1e-12)


@pytest.fixture(params=["as chosen", "separate steps"])
def form(request, monkeypatch):
    """Small models take a frame in one step, so the form that large ones get has to be forced."""

    def refuse(*_):
        raise TooLarge("forced")

    if request.param == "separate steps":
        monkeypatch.setattr("dbnav.compiler.factored._one_step", refuse)


def any_clusters(names, rng):
    """Up to four. Half of the time they overlap at random, even in rings."""
    if rng.random() < 0.5:
        return [[name for name in names if rng.random() < 0.45] for _ in range(4)]
    homes = dict(zip(names, rng.integers(4, size=len(names)), strict=True))
    return [[name for name in names if homes[name] == number] for number in range(3)]


@pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")
@settings(max_examples=100)
@given(tiny=tiny_models(), seed=st.integers(0, 2**31), sweeps=st.integers(1, 3))
def test_any_clusters_give_distributions_and_a_possible_path(form, tiny, seed, sweeps):
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    model, rng = dbnav.load(tiny.spec()), np.random.default_rng(seed)
    clusters = any_clusters(tiny.hidden, rng)
    options = {"inference": "ff", "clusters": clusters, "sweeps": sweeps, "damping": 0.2}
    smoothed = model.smooth(tiny.frames, **options)
    assert np.isfinite(smoothed.log_likelihood)
    for name in tiny.hidden:
        truth = np.array([tiny.marginal(paths, posterior, name, t) for t in range(tiny.length)])
        assert_allclose(smoothed[name].sum(axis=1), 1, **TIGHT)
        assert (smoothed[name][truth > 1e-9] > 0).all()
        if smoothed.exact:
            assert_allclose(smoothed[name], truth, **TIGHT)
    best = model.viterbi(tiny.frames, **options)
    assert np.isfinite(best.log_probability)
    assert_allclose(tiny.log_joint({name: best[name][None] for name in tiny.hidden})[0], best.log_probability, **TIGHT)
    assert np.isfinite(model.fit(tiny.frames, max_iter=2, **options).history.objective).all()


def random_network(rng, names, lags=(1,)):
    """Binary and ternary nodes with up to three parents each, in their own and earlier frames, and a noisy child."""
    sizes, nodes = {name: int(rng.integers(2, 4)) for name in names}, {}
    for number, name in enumerate(names):
        choices = [(other, 0) for other in names[:number]] + [(other, lag) for other in names for lag in lags]
        parents = [choices[k] for k in rng.permutation(len(choices))[: rng.integers(4)]]
        table = random_table(rng, (*(sizes[other] for other, _ in parents), sizes[name]), rng.random() < 0.3)
        nodes[name] = {"states": sizes[name], "parents": [written(each) for each in parents], "table": table}
        if any(lag for _, lag in parents):
            nodes[name]["initial"] = {"parents": [], "table": random_table(rng, (sizes[name],), False)}
        seen = random_table(rng, (sizes[name], 2), False)
        nodes[f"{name}_seen"] = {"states": 2, "observed": True, "parents": [name], "table": seen}
    return nodes


@settings(max_examples=80)
@given(seed=st.integers(0, 2**31), sweeps=st.sampled_from([1, 3]))
def test_with_everything_known_any_clusters_give_the_exact_score(form, seed, sweeps):
    rng, names = np.random.default_rng(seed), list("abcde" if seed % 3 == 0 else "abcdefg")
    nodes = random_network(rng, names, (1, 2) if seed % 3 == 0 else (1,))
    model = dbnav.load({"nodes": nodes})
    frames, expected = model.sample(6, seed=seed), 0.0
    for name, node in nodes.items():
        parents = [(each.replace("prev(", "").rstrip(")"), each.count("prev")) for each in node["parents"]]
        for t in range(6):
            if t < max((lag for _, lag in parents), default=0):
                expected += np.log(node["initial"]["table"][frames[name][t]])
            else:
                expected += np.log(node["table"][(*(frames[p][t - lag] for p, lag in parents), frames[name][t])])
    options = {"inference": "ff", "clusters": any_clusters(names, rng), "sweeps": sweeps}
    assert_allclose(model.score(frames, **options), expected, **TIGHT)
    # Beside a sequence that lacks them, the nodes are enumerated, and their values enter the clusters as evidence.
    assert_allclose(model.score([frames, {"a_seen": [0]}], **options)[0], expected, **TIGHT)


@settings(max_examples=50)
@given(seed=st.integers(0, 2**31), sweeps=st.sampled_from([1, 3]))
def test_independent_clusters_are_exact(form, seed, sweeps):
    rng, parts = np.random.default_rng(seed), [list("abc"), list("def"), list("gh")]
    alone = [dbnav.load({"nodes": random_network(rng, names)}) for names in parts]
    model = dbnav.load({"nodes": {name: node for each in alone for name, node in each.to_dict()["nodes"].items()}})
    frames, options = (
        observed(model, model.sample(8, seed=seed)),
        {"inference": "ff", "clusters": parts, "sweeps": sweeps},
    )
    own = [{name: frames[name] for name in frames if name in each.graph.nodes} for each in alone]
    expected = sum(each.score(seen) for each, seen in zip(alone, own, strict=True))
    assert_allclose(model.score(frames, **options), expected, **TIGHT)
    for method in ("filter", "smooth"):
        found = getattr(model, method)(frames, **options)
        for each, seen in zip(alone, own, strict=True):
            for name, marginals in getattr(each, method)(seen).items():
                assert_allclose(found[name], marginals, **TIGHT)


@settings(max_examples=30)
@given(st.integers(0, 2**31))
def test_a_cluster_of_all_nodes_with_children_in_the_next_frame_is_exact(seed):
    nodes = random_network(np.random.default_rng(seed), list("abcdef"))
    model = dbnav.load({"nodes": nodes})
    frames = observed(model, model.sample(8, seed=seed))
    remembered = {parent[5:-1] for node in nodes.values() for parent in node["parents"] if "prev" in parent}
    found = model.smooth(frames, inference="ff", clusters=[sorted(remembered)])
    assert found.exact
    assert_allclose(found["f"], model.smooth(frames, inference="reference")["f"], **TIGHT)


def projected_filter(nodes, frames, project):
    """Boyen and Koller (1998) with the whole joint table: an exact step, and then `project` on the belief.

    Returns each frame's exact update of the belief before it, with an axis for each node that the next frame reads.
    """
    hidden = [name for name, node in nodes.items() if not node.get("observed")]
    carried = [name for name in hidden if any(f"prev({name})" in node["parents"] for node in nodes.values())]
    axis = {name: k for k, name in enumerate([*hidden, *(f"prev({name})" for name in carried)])}
    belief, found, log_likelihood = None, [], 0.0
    for t in range(len(next(iter(frames.values())))):
        operands = [] if belief is None else [belief, [axis[f"prev({name})"] for name in carried]]
        for name, node in nodes.items():
            rule = node.get("initial", node) if t == 0 else node
            parents = [axis[parent] for parent in rule["parents"]]
            operands += (
                [rule["table"][..., frames[name][t]], parents]
                if name in frames
                else [rule["table"], [*parents, axis[name]]]
            )
        joint = np.einsum(*operands, [axis[name] for name in carried], optimize=("greedy", 10**7))
        log_likelihood += np.log(joint.sum())
        found.append(joint / joint.sum())
        belief = project(found[-1], carried)
    return {
        name: np.array([np.einsum(each, range(len(carried)), [k]) for each in found]) for k, name in enumerate(carried)
    }, log_likelihood


def onto(clusters, separators=()):
    """The projection onto the product of the clusters' marginals, over that of the separators' marginals."""

    def project(joint, names):
        def marginal(group):
            return joint.sum(axis=tuple(k for k, name in enumerate(names) if name not in group), keepdims=True)

        return math.prod(map(marginal, clusters)) / math.prod(map(marginal, separators))

    return project


def test_overlapping_clusters_are_the_projection_onto_their_junction_tree():
    spec, model, frames = coupled(6, 3, length=12)
    for node in spec["nodes"].values():
        node.get("initial", {})["parents"] = []
    clusters = [["x3", "x4", "x5"], ["x0", "x1"], ["x1", "x2", "x3"]]
    expected, log_likelihood = projected_filter(spec["nodes"], frames, onto(clusters, [["x1"], ["x3"]]))
    found = model.filter(frames, inference="ff", clusters=clusters)
    assert_allclose(found.log_likelihood, log_likelihood, **TIGHT)
    for name, marginals in expected.items():
        assert_allclose(found[name], marginals, **TIGHT)


def test_the_bat_network_is_filtered_as_boyen_and_koller_do(corpora):
    bat, rng, nodes = json.loads((corpora / "sequences" / "bat.json").read_text()), np.random.default_rng(0), {}
    for name, size in bat["states"].items():
        now = [parent for parent, child in bat["same_frame"] if child == name]
        before = [parent for parent, child in bat["from_previous_frame"] if child == name]
        table = random_table(rng, (*(bat["states"][parent] for parent in now + before), size), False)
        nodes[name] = {"states": size, "observed": name in bat["observed"], "table": table}
        nodes[name]["parents"] = now + [f"prev({parent})" for parent in before]
        if before:
            nodes[name]["initial"] = {"parents": [], "table": random_table(rng, (size,), False)}
    model = dbnav.load({"nodes": nodes})
    frames = observed(model, model.sample(8, seed=0))
    expected, log_likelihood = projected_filter(nodes, frames, onto(bat["clusters"]))
    found = model.filter(frames, inference="ff", clusters=bat["clusters"])
    assert_allclose(found.log_likelihood, log_likelihood, **TIGHT)
    for name, marginals in expected.items():
        assert_allclose(found[name], marginals, **TIGHT)


@pytest.mark.parametrize("name", ["chmm", "avcm", "durational-avcm"])
def test_the_streams_of_a_word_model_share_their_place_in_the_sentence(name):
    plan = dbnav.load(name).plan({"sentence": "one two three four"}, inference="ff")
    audio, video = ({str(var) for var in cluster} for cluster in plan.frontier)
    assert audio - video >= {"audio.state_pos"} and video - audio >= {"video.state_pos"}
    assert any(each.endswith("word_pos") for each in audio & video)


def test_sweeps_stop_when_settled_and_improve_marginals_and_score():
    gaps = np.zeros(2)
    for seed in range(6):
        _, model, frames = coupled(8, seed)
        exact = model.smooth(frames)
        first, later = (model.smooth(frames, inference="ff", sweeps=sweeps) for sweeps in (1, 1000))
        assert later.converged and len(later.changes) < 30
        errors = [np.abs(stacked(each, 8) - stacked(exact, 8)).mean() for each in (first, later)]
        assert errors[1] < errors[0]
        assert model.score(frames, inference="ff", sweeps=1000) == later.log_likelihood
        gaps += [abs(each.log_likelihood - exact.log_likelihood) for each in (first, later)]
    assert gaps[1] < gaps[0] / 2


def test_a_long_sequence_is_swept_in_windows_of_bounded_memory(monkeypatch):
    _, model, frames = coupled(8, 0, length=3000)
    options = {"inference": "ff", "sweeps": 20, "nodes": "x3"}
    whole = model.smooth(frames, **options)
    monkeypatch.setattr(batches, "MEMORY", 2 << 20)
    tracemalloc.start()
    windowed = model.smooth(frames, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20  # in one piece it takes 12 MB
    assert np.abs(windowed["x3"] - whole["x3"]).mean() < 1e-4
    assert windowed.log_likelihood == pytest.approx(whole.log_likelihood, abs=0.05)
