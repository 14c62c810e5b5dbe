"""Full products of tables, against the plain recursions on lists of arcs; and the sizes that they make exact."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dbnav
from dbnav.compiler.plan import TooLarge
from dbnav.engine.planned import batches, forms, product_runs
from dbnav.explaining import explain

pytestmark = pytest.mark.filterwarnings("ignore::dbnav.TrainingWarning")
TIGHT = {"rtol": 1e-9, "atol": 1e-9}


def table(rng, *shape, tiny=False):
    """With `tiny`, the entries span the whole range of doubles, and some are zero."""
    entries = np.exp(-900 * rng.random(shape) ** 0.3) if tiny else rng.random(shape)
    entries[..., 0] += 1e-5
    return entries / entries.sum(axis=-1, keepdims=True)


def chain(rng, size, parents, sizes, **more):
    return {
        "states": size,
        "parents": parents,
        "initial": {"table": table(rng, size)},
        "table": table(rng, *sizes, size, **more),
    }


def signal(rng, parents, sizes, variance=1.0):
    numbers = {"means": rng.normal(0, 3, (*sizes, 2)), "variances": np.full((*sizes, 2), variance)}
    return {"observed": True, "parents": parents, "gaussian": numbers}


def dense(rng, size=19, **more):
    return {"a": chain(rng, size, ["prev(a)"], [size], **more), "x": signal(rng, ["a"], [size], 0.01)}


def second_order(rng, size=5, **more):
    return {"a": chain(rng, size, ["prev(a)", "prev(prev(a))"], [size, size], **more), "x": signal(rng, ["a"], [size])}


def coupled(rng, **more):
    """Two chains, and a sharp observation of a node that is not in the frontier."""
    return {
        "a": chain(rng, 4, ["prev(b)", "prev(a)"], [3, 4], **more),
        "b": chain(rng, 3, ["prev(b)"], [3], **more),
        "c": {"states": 9, "parents": ["b", "a"], "table": table(rng, 3, 4, 9, **more)},
        "x": signal(rng, ["c"], [9], 0.002),
    }


@pytest.mark.parametrize("memory", [batches.MEMORY, 4000])
@pytest.mark.parametrize("tiny", [False, True])
@pytest.mark.parametrize("make", [dense, second_order, coupled])
def test_products_equal_the_reference_over_the_whole_range(monkeypatch, without_chains, make, tiny, memory):
    rng = np.random.default_rng(0)
    model = dbnav.load({"nodes": make(rng, tiny=tiny), "prior": 0})
    sequences = [{"x": rng.normal(0, 4, (length, 2))} for length in (9, 1, 25, 2, 9)]
    sequences[2]["a"] = [None] * 12 + [0] + [None] * 12

    def everything(**settings):
        results = model.smooth(sequences, **settings) + model.filter(sequences, **settings)
        paths = model.viterbi(sequences, **settings)
        trained = model.fit(sequences, weights=[1, 2, 0.5, 0, 3], max_iter=1, **settings).parameters
        return [
            model.score(sequences, **settings),
            [path.log_probability for path in paths],
            *(array for result in results + paths for array in result.values()),
            *(arrays["table"] for arrays in trained.values() if "table" in arrays),
        ]

    expected = everything(inference="reference")
    monkeypatch.setattr(forms, "FEWEST_ARCS", 0)
    monkeypatch.setattr(forms, "products_are_faster", lambda *_: True)
    monkeypatch.setattr(batches, "MEMORY", memory)
    monkeypatch.setattr(product_runs, "BLOCK_STATES", 500)
    assert model.plan().request.products
    for found, wanted in zip(everything(), expected, strict=True):
        assert_allclose(found, wanted, **TIGHT)


def test_large_full_products_are_exact_by_default_and_a_small_budget_refuses():
    rng = np.random.default_rng(1)
    factorial = {f"a{k}": chain(rng, 4, [f"prev(a{k})"], [4]) for k in range(10)}
    factorial |= {f"x{k}": signal(rng, [f"a{k}"], [4]) for k in range(10)}
    model, frames = dbnav.load({"nodes": factorial}), {f"x{k}": rng.normal(size=(3, 2)) for k in range(10)}
    assert (model.plan().exact, model.plan().arcs, model.plan().sizes) == (True, 10 * 4**11, (4**10,))
    alone = [dbnav.load({"nodes": {name: factorial[name] for name in (f"a{k}", f"x{k}")}}) for k in range(10)]
    assert_allclose(model.score(frames), sum(each.score({f"x{k}": frames[f"x{k}"]}) for k, each in enumerate(alone)))
    with pytest.raises(TooLarge):
        model.score(frames, inference="exact", budget=10 * 4**11 - 1)
    assert explain(model).facts["cost"]["arcs"] == 10 * 4**11


def test_a_dense_model_loads_runs_and_is_saved_in_a_few_times_its_size(tmp_path):
    rng = np.random.default_rng(2)
    nodes, frames = dense(rng, 1600), {"x": rng.normal(size=(5, 2))}
    tracemalloc.start()
    model = dbnav.load({"nodes": nodes})
    smoothed = model.smooth(frames)
    model.save(tmp_path / "dense.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert smoothed.exact
    assert peak < 2.5 * nodes["a"]["table"].nbytes
    again = dbnav.load(tmp_path / "dense.npz")
    assert_array_equal(again.parameters["a"]["table"], model.parameters["a"]["table"])
    assert_array_equal(again.smooth(frames)["a"], smoothed["a"])
