"""Every kind of exact inference against the list of all paths, on random models."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import at, tiny_models
from scipy.special import softmax

import dbnav
from dbnav.engine.planned import batches

TIGHT = {"rtol": 1e-9, "atol": 1e-9}


@settings(max_examples=300)
@given(tiny_models())
def test_score_marginals_and_best_path(tiny):
    model = dbnav.load(tiny.spec())
    paths, posterior, total = tiny.posterior()
    assert_allclose(model.score(tiny.frames), total, **TIGHT)
    if posterior is None:
        for method in (model.smooth, model.viterbi, model.fit):
            with pytest.raises(dbnav.DbnavError, match=r"sequence 0: .*frame \d"):
                method(tiny.frames)
        return
    smoothed = model.smooth(tiny.frames)
    assert smoothed.exact
    assert_allclose(smoothed.log_likelihood, total, **TIGHT)
    for name in tiny.hidden:
        assert_allclose(smoothed[name], [tiny.marginal(paths, posterior, name, t) for t in range(tiny.length)], **TIGHT)
    for t, seen in enumerate(tiny.frames["symbol"]):
        rows = np.broadcast_to(tiny.symbol_table[at(paths, tiny.symbol_parents, t)], (len(posterior), 3))
        assert_allclose(smoothed["symbol"][t], posterior @ rows if seen is None else np.eye(3)[seen], **TIGHT)
    best = model.viterbi(tiny.frames)
    top = tiny.log_joint(paths).max()
    assert_allclose(tiny.log_joint({name: best[name][None] for name in tiny.hidden})[0], top, **TIGHT)
    assert_allclose(best.log_probability, top, **TIGHT)


@settings(max_examples=150)
@given(tiny_models())
def test_filtering_in_batch_and_frame_by_frame(tiny):
    model = dbnav.load(tiny.spec())
    steps = [tiny.posterior(t + 1, ends=False) for t in range(tiny.length)]
    if (dead := next((t for t, step in enumerate(steps) if step[1] is None), None)) is not None:
        with pytest.raises(dbnav.DbnavError, match=f"frame {dead} is impossible"):
            model.filter(tiny.frames)
        return
    filtered = model.filter(tiny.frames)
    online = model.online(labelled=[name for name in tiny.hidden if name in tiny.frames])
    for t, (paths, posterior, total) in enumerate(steps):
        now = online.update({name: values[t] for name, values in tiny.frames.items()})
        assert_allclose(online.log_likelihood, total, **TIGHT)
        for name in tiny.hidden:
            assert_allclose(filtered[name][t], tiny.marginal(paths, posterior, name, t), **TIGHT)
            assert_allclose(now[name], filtered[name][t], **TIGHT)
    assert_allclose(filtered.log_likelihood, total, **TIGHT)


@settings(max_examples=150)
@given(tiny_models())
def test_one_em_step_is_the_expected_counts(tiny):
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    trained = dbnav.load(tiny.spec() | {"prior": 0}).fit(tiny.frames, max_iter=1, tolerance=0).parameters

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


@settings(max_examples=60)
@given(tiny_models(), st.integers(2, 19), st.sampled_from(["exact", "ff"]))
def test_a_ragged_batch_equals_its_sequences_one_by_one(tiny, count, inference):
    model = dbnav.load(tiny.spec())
    pieces = [{name: values[: 1 + n % tiny.length] for name, values in tiny.frames.items()} for n in range(count)]
    scores = model.score(pieces, inference=inference)
    assert_allclose(scores, [model.score(piece, inference=inference) for piece in pieces], **TIGHT)
    pieces = [piece for piece in pieces if model.score(piece) > -np.inf]
    for method in (model.smooth, model.filter):
        for piece, together in zip(pieces, method(pieces, inference=inference, sweeps=2), strict=True):
            alone = method(piece, inference=inference, sweeps=2)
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


@settings(max_examples=25)
@given(tiny_models())
def test_sampled_paths_follow_the_posterior(tiny):
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    count = 400
    drawn = dbnav.load(tiny.spec()).sample_paths(tiny.frames, count, seed=1)
    stacked = {name: np.array([path[name] for path in drawn]) for name in tiny.hidden}
    assert_allclose([path.log_probability for path in drawn], tiny.log_joint(stacked), **TIGHT)
    for name in tiny.hidden:  # Whether the first and last frames agree depends on the whole path, not on marginals.
        chance = min(1, posterior @ (paths[name][:, 0] == paths[name][:, -1]))
        share = np.mean(stacked[name][:, 0] == stacked[name][:, -1])
        assert abs(share - chance) <= 4.5 * np.sqrt(chance * (1 - chance) / count) + 1.5 / count


@settings(max_examples=200)
@given(tiny_models(), st.integers(0, 2**31), st.integers(1, 3))
def test_any_clusters_give_distributions_and_a_possible_path(tiny, seed, sweeps):
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    model, rng = dbnav.load(tiny.spec()), np.random.default_rng(seed)
    homes = rng.integers(3, size=len(tiny.hidden))
    clusters = [[name for name, home in zip(tiny.hidden, homes, strict=True) if home == number] for number in range(3)]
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
