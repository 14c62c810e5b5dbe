"""Every engine against the list of all paths, on random models. An approximate one is set so that it drops nothing."""

import copy
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import at, partly_observed_models, tiny_models
from scipy.special import softmax

import dbnav
from dbnav.engine.choosing import engine_for
from dbnav.engine.options import read_options
from dbnav.engine.planned import batches
from dbnav.engine.reading import Reader
from dbnav.language.expressions import Var

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")  # a few frames leave states unused
TIGHT = {"rtol": 1e-9, "atol": 1e-9}


class Setup(NamedTuple):
    """How to get one engine for a tiny model."""

    settings: dict
    patches: dict = {}
    """Internal names to replace, so that a model this small goes to the engine."""
    exact: bool = True
    """Whether its results say that they are exact. If not, it samples no paths, and its best ones are tested apart."""
    one_cluster: bool = False
    traces: bool = True
    """If exact: whether it also samples paths, and sums exactly over a missing parent in its best path."""

    def options(self, tiny):
        return self.settings | ({"clusters": [list(tiny.hidden)]} if self.one_cluster else {})


NO_CHAINS = {"dbnav.engine.planned.forms.chain_is_faster": lambda *_: False}
"""test_chains.py has that form."""
ENGINES = {
    "exact": Setup({"inference": "exact"}, NO_CHAINS),
    "products": Setup(
        {"inference": "exact"},
        {
            **NO_CHAINS,
            "dbnav.engine.planned.forms.FEWEST_ARCS": 0,
            "dbnav.engine.planned.forms.products_are_faster": lambda *_: True,
        },
    ),
    "reference": Setup({"inference": "reference"}),
    "sparse": Setup({"inference": "sparse"}, traces=False),
    "factored": Setup(
        {"inference": "ff"}, {"dbnav.engine.choosing.hold_everything": lambda *_: False}, exact=False, one_cluster=True
    ),
}


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    tested = ENGINES[request.param]
    for name, value in tested.patches.items():
        monkeypatch.setattr(name, value)
    return tested


def bare_engine(model, sequences, options):
    sequences = Reader(model.graph, model.distributions).read(sequences, None)
    return engine_for(model.planner, sequences, read_options(model.graph, options))


def prefixes(tiny, count):
    return [{name: values[: 1 + n % tiny.length] for name, values in tiny.frames.items()} for n in range(count)]


@settings(max_examples=150)
@given(tiny=tiny_models() | partly_observed_models())
def test_score_marginals_and_best_path(engine, tiny):
    model, options = dbnav.load(tiny.spec()), engine.options(tiny)
    paths, posterior, total = tiny.posterior()
    assert_allclose(model.score(tiny.frames, **options), total, **TIGHT)
    if posterior is None:
        for method in (model.smooth, model.viterbi, model.fit):
            with pytest.raises(dbnav.DbnavError, match=r"sequence 0: .*frame \d"):
                method(tiny.frames, **options)
        return
    smoothed = pickle.loads(pickle.dumps(model.smooth(tiny.frames, **options)))
    assert smoothed.exact == engine.exact
    assert_allclose(smoothed.log_likelihood, total, **TIGHT)
    for name in tiny.hidden:
        assert_allclose(smoothed[name], [tiny.marginal(paths, posterior, name, t) for t in range(tiny.length)], **TIGHT)
    for t, seen in enumerate(tiny.frames["symbol"]):
        rows = np.broadcast_to(tiny.symbol_table[at(paths, tiny.symbol_parents, t)], (len(posterior), 3))
        assert_allclose(smoothed["symbol"][t], posterior @ rows if seen is None else np.eye(3)[seen], **TIGHT)
    best = pickle.loads(pickle.dumps(model.viterbi(tiny.frames, **options)))
    own, top = tiny.log_summed(paths, best)
    assert own > -np.inf
    assert_allclose(best.log_probability, own, **TIGHT)
    if engine.exact and (engine.traces or best.exact or not model.graph.observed_parents):
        assert best.exact
        assert_allclose(own, top, **TIGHT)


@settings(max_examples=70)
@given(tiny=tiny_models() | partly_observed_models())
def test_filtering_in_batch_and_frame_by_frame(engine, tiny):
    model, options = dbnav.load(tiny.spec()), engine.options(tiny)
    steps = [tiny.posterior(t + 1, ends=False) for t in range(tiny.length)]
    if (dead := next((t for t, step in enumerate(steps) if step[1] is None), None)) is not None:
        with pytest.raises(dbnav.DbnavError, match=f"frame {dead} is impossible"):
            model.filter(tiny.frames, **options)
        return
    filtered = model.filter(tiny.frames, **options)
    online = model.online(nodes=list(tiny.hidden), labelled=tiny.hidden.keys() & tiny.frames, **options)
    for t, (paths, posterior, total) in enumerate(steps):
        online = copy.deepcopy(online) if t % 2 else pickle.loads(pickle.dumps(online))
        now = online.update({name: values[t] for name, values in tiny.frames.items()})
        assert_allclose(online.log_likelihood, total, **TIGHT)
        for name in tiny.hidden:
            assert_allclose(filtered[name][t], tiny.marginal(paths, posterior, name, t), **TIGHT)
            assert_allclose(now[name], filtered[name][t], **TIGHT)
    assert_allclose(filtered.log_likelihood, total, **TIGHT)


@settings(max_examples=70)
@given(tiny=tiny_models())
def test_one_em_step_is_the_expected_counts(engine, tiny):
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    model = dbnav.load(tiny.spec() | {"prior": 0})
    trained = model.fit(tiny.frames, max_iter=1, tolerance=0, **engine.options(tiny)).parameters

    def check(found, counts, old):
        totals = counts.sum(axis=-1, keepdims=True)
        assert_allclose(found, np.where(totals > 1e-10, counts / np.maximum(totals, 1e-300), old), **TIGHT)

    for name, node in tiny.hidden.items():
        counts, first = np.zeros_like(node.table), np.zeros_like(node.initial)
        for t in range(tiny.length):
            if t < node.order:
                np.add.at(first, (*at(paths, node.now, t), paths[name][:, t]), posterior)
            else:
                np.add.at(
                    counts, (*at(paths, node.parents, t), paths[name][:, t]), posterior * tiny.is_drawn(node, paths, t)
                )
        if node.kind != "sum":
            check(trained[name]["table"], counts, node.table)
        if node.order:
            check(trained[f"{name}/initial"]["table"], first, node.initial)

    symbols, shares, present, sums = (
        np.zeros_like(a) for a in (tiny.symbol_table, tiny.weights, tiny.means, tiny.means)
    )
    for t, (symbol, signal) in enumerate(zip(tiny.frames["symbol"], tiny.frames["signal"], strict=True)):
        if symbol is not None:
            np.add.at(symbols, (*at(paths, tiny.symbol_parents, t), np.full(len(posterior), symbol)), posterior)
        rows = np.zeros((*tiny.weights.shape[:-1], 1))
        np.add.at(rows, (*at(paths, tiny.signal_parents, t), np.zeros(len(posterior), int)), posterior)
        share = rows * softmax(tiny.components(t), axis=-1) * tiny.signal_weight * (~np.isnan(signal)).any()
        shares += share
        present += share[..., None] * ~np.isnan(signal)
        sums += share[..., None] * np.nan_to_num(signal)
    check(trained["symbol"]["table"], symbols, tiny.symbol_table)
    check(trained["signal"]["weights"], shares, tiny.weights)
    assert_allclose(
        trained["signal"]["means"], np.where(present > 1e-10, sums / (present + 1e-300), tiny.means), **TIGHT
    )


@settings(max_examples=40)
@given(tiny=tiny_models(), data=st.data())
def test_the_joint_posterior_of_a_node_and_its_parents(engine, tiny, data):
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    model, name = dbnav.load(tiny.spec()), data.draw(st.sampled_from(list(tiny.hidden)))
    family = [*tiny.hidden[name].parents, (name, 0)]
    [found] = bare_engine(model, [tiny.frames], engine.options(tiny)).joint(
        model.distributions, [Var(*each) for each in family]
    )
    expected = np.zeros((tiny.length, *(tiny.hidden[each].size for each, _ in family)))
    for t in range(tiny.hidden[name].order, tiny.length):
        np.add.at(expected[t], at(paths, family, t), posterior)
    assert_allclose(found, expected, **TIGHT)


@settings(max_examples=20)
@given(tiny=tiny_models(), count=st.integers(1, 10), seed=st.integers(0, 2**31))
def test_counts_of_several_sets_are_the_weighted_sums_of_each_sequences_own(engine, tiny, count, seed):
    model, rng = dbnav.load(tiny.spec()), np.random.default_rng(seed)
    pieces = [piece for piece in prefixes(tiny, count) if model.score(piece) > -np.inf]
    assume(pieces)
    other = model.with_parameters({"symbol": {"table": rng.dirichlet([1] * 3, tiny.symbol_table.shape[:-1])}})
    sets, weights = [model.distributions, other.distributions, model.distributions], rng.uniform(0, 3, len(pieces))
    names = [name for name in model.distributions if name != "signal"]
    bare = bare_engine(model, pieces, engine.options(tiny))
    for parameters, together in zip(sets, bare.counts(sets, names, weights), strict=True):
        alone = bare.sequence_counts(parameters, names)
        assert_allclose(together.log_likelihoods, [each.log_likelihoods[0] for each in alone], **TIGHT)
        for name, statistics in together.statistics.items():
            expected = sum(weight * each.statistics.get(name, 0) for weight, each in zip(weights, alone, strict=True))
            assert_allclose(statistics, expected, **TIGHT)


@settings(max_examples=60)
@given(tiny_models(), st.integers(2, 19), st.sampled_from(["exact", "ff"]))
def test_a_ragged_batch_equals_its_sequences_one_by_one(tiny, count, inference):
    model = dbnav.load(tiny.spec())
    pieces = prefixes(tiny, count)
    scores = model.score(pieces, inference=inference)
    assert_allclose(scores, [model.score(piece, inference=inference) for piece in pieces], **TIGHT)
    pieces = [piece for piece in pieces if model.score(piece) > -np.inf]
    for method in (model.smooth, model.filter):
        for piece, together in zip(pieces, method(pieces, inference=inference, sweeps=6), strict=True):
            alone = method(piece, inference=inference, sweeps=6)
            for name in tiny.hidden:
                assert_allclose(together[name], alone[name], **TIGHT)
    best = [path.log_probability for path in model.viterbi(pieces)]
    assert_allclose(best, [model.viterbi(piece).log_probability for piece in pieces], **TIGHT)


@settings(max_examples=60)
@given(tiny_models(), st.sampled_from([1, 2000, 6000]))
def test_windows_with_checkpoints_change_nothing(tiny, memory):
    model = dbnav.load(tiny.spec())
    assume(model.score(tiny.frames) > -np.inf)

    def everything():
        trained = model.fit(tiny.frames, max_iter=1, tolerance=0).parameters
        return [
            model.score(tiny.frames),
            model.score(tiny.frames, inference="ff"),
            *model.smooth(tiny.frames).values(),
            *model.smooth(tiny.frames, inference="ff").values(),
            *model.filter(tiny.frames).values(),
            *model.filter(tiny.frames, inference="ff").values(),
            *model.viterbi(tiny.frames).values(),
            *(array for arrays in trained.values() for array in arrays.values()),
        ]

    whole = everything()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "MEMORY", memory)
        for in_windows, expected in zip(everything(), whole, strict=True):
            assert_allclose(in_windows, expected, **TIGHT)


@settings(max_examples=15)
@given(tiny=tiny_models())
def test_sampled_paths_follow_the_posterior(engine, tiny):
    if not (engine.exact and engine.traces):
        with pytest.raises(dbnav.DbnavError, match="needs exact inference"):
            dbnav.load(tiny.spec()).sample_paths(tiny.frames, **engine.options(tiny))
        return
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    count = 400
    drawn = dbnav.load(tiny.spec()).sample_paths(tiny.frames, count, seed=1, **engine.options(tiny))
    stacked = {name: np.array([path[name] for path in drawn]) for name in tiny.hidden}
    assert_allclose([path.log_probability for path in drawn], tiny.log_joint(stacked), **TIGHT)
    for name in tiny.hidden:  # Whether the first and last frames agree depends on the whole path, not on marginals.
        chance = min(1, posterior @ (paths[name][:, 0] == paths[name][:, -1]))
        share = np.mean(stacked[name][:, 0] == stacked[name][:, -1])
        assert abs(share - chance) <= 4.5 * np.sqrt(chance * (1 - chance) / count) + 1.5 / count
