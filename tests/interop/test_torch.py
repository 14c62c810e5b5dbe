"""Gradients against finite differences, and against PyTorch's own CTC loss."""

import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dbnav

torch = pytest.importorskip("torch")
from dbnav.interop.torch import log_likelihood  # noqa: E402

CTC = Path(__file__).parents[2] / "examples" / "torch" / "ctc.yaml"


def tensor(values):
    return torch.tensor(np.array(values, dtype=float), requires_grad=True)


def two_chains(values="logs", **x):
    rng = np.random.default_rng(0)
    chain = {"states": 2, "initial": {"table": [0.4, 0.6]}}
    nodes = {name: {**chain, "parents": [f"prev({name})"], "table": rng.dirichlet([2, 2], 2)} for name in "ab"}
    nodes["scores"] = {"observed": True, "parents": ["a", "b"], "soft_evidence": {"values": values}, "weight": 0.7}
    nodes["x"] = {"observed": True, "parents": ["b"], **(x or {"gaussian": {"means": [0, 1], "variances": [1, 2]}})}
    return dbnav.load({"nodes": nodes})


@pytest.mark.parametrize("values", ["logs", "probabilities"])
def test_gradients_in_scores_and_stream_weights(values):
    model, rng = two_chains(values), np.random.default_rng(1)
    xs = [rng.normal(size=length) for length in (4, 2)]

    def scores(first, second, of_scores, of_x):
        frames = [{"scores": own, "x": x} for own, x in zip((first, second), xs, strict=True)]
        return log_likelihood(model, frames, weights={"scores": of_scores, "x": of_x})

    arguments = tensor(rng.uniform(0.1, 1, (4, 4))), tensor(rng.uniform(0.1, 1, (2, 4))), tensor(1.3), tensor([0.5, 2])
    assert torch.autograd.gradcheck(scores, arguments, atol=1e-7, rtol=1e-6)
    frames = {"scores": arguments[0].detach().numpy(), "x": xs[0]}
    assert log_likelihood(model, frames).item() == model.score(frames)


@pytest.mark.parametrize(
    "x",
    [
        {"gaussian": {"means": [[0, 1], [2, 1]], "variances": [[1, 2], [0.5, 1]]}},
        {"gaussian": {"mixtures": 2, "means": np.arange(8).reshape(2, 2, 2) / 3, "variances": np.ones((2, 2, 2))}},
        {"gaussian": {"means": [[0, 1], [2, 1]], "covariances": [[[1, 0.3], [0.3, 2]], [[2, -0.5], [-0.5, 1]]]}},
        {"poisson": {"rates": [[1, 2], [3, 0.5]]}},
    ],
)
def test_gradients_in_parameters(x):
    model, rng = two_chains(**x), np.random.default_rng(2)
    frames = [{"x": rng.integers(4, size=(length, 2)), "scores": rng.normal(size=(length, 4))} for length in (5, 3)]
    keys = [(name, key) for name in ("a", "b/initial", "x") for key in model.parameters[name]]

    def scores(*tensors):
        parameters = {}
        for (name, key), each in zip(keys, tensors, strict=True):
            parameters.setdefault(name, {})[key] = each
        return log_likelihood(model, frames, parameters=parameters) * torch.tensor([1.0, -2.0])

    assert torch.autograd.gradcheck(scores, [tensor(model.parameters[n][key]) for n, key in keys], atol=1e-6, rtol=1e-6)


def test_a_ctc_topology_gives_the_value_and_gradient_of_ctc_loss():
    logits = tensor(np.random.default_rng(3).normal(size=(12, 5, 5)) * 3)
    targets, lengths = [[1, 2, 2, 3], [4], [], [3, 3, 3], [1, 2, 3, 4, 1]], [12, 7, 3, 5, 12]
    flat, sizes = torch.tensor([symbol for each in targets for symbol in each]), list(map(len, targets))
    expected = torch.nn.functional.ctc_loss(logits.log_softmax(-1), flat, lengths, sizes, reduction="none")
    frames = [{"scores": each[:n]} for each, n in zip(logits.log_softmax(-1).unbind(1), lengths, strict=True)]
    inputs = [{"target": [*each, *[0] * (6 - len(each))]} for each in targets]
    found = (
        -log_likelihood(dbnav.load(CTC), frames, inputs) - math.log(2) - torch.tensor(lengths).double() * math.log(4)
    )
    assert_allclose(found.detach(), expected.detach(), atol=1e-10, rtol=0)
    assert_allclose(*(torch.autograd.grad(each.sum(), logits)[0] for each in (found, expected)), atol=1e-10, rtol=0)


def test_what_has_no_gradient_is_refused():
    with pytest.raises(dbnav.DbnavError, match="only a `soft_evidence` node"):
        log_likelihood(two_chains(), {"x": tensor([0.1, 0.2])})
    with pytest.raises(dbnav.DbnavError, match="no distribution 'y'"):
        log_likelihood(two_chains(), {"x": [0.1]}, parameters={"y": {"means": tensor([0, 1])}})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"parameters": {"s/initial": {"table": torch.ones(2)}}}, "its `table` follows from other numbers"),
        ({"parameters": {"s": {"table": torch.ones(2, 2)}}}, "a stationary start follows"),
        ({"parameters": {"x": {"variances": torch.tensor(2.0)}}}, r"need the shape \(2, 1\)"),
        ({"weights": {"x": torch.ones(3)}}, "one for each of the 1 sequences"),
    ],
)
def test_tensors_that_cannot_get_a_gradient_are_refused_at_once(arguments, cause):
    s = {"states": 2, "parents": ["prev(s)"], "initial": "stationary", "table": [[0.9, 0.1], [0.2, 0.8]]}
    x = {"observed": True, "parents": ["s"], "gaussian": {"means": [0, 3], "variances": 1}, "shared": ["variances"]}
    with pytest.raises(dbnav.DbnavError, match=cause):
        log_likelihood(dbnav.load({"nodes": {"s": s, "x": x}}), {"x": [1.0, 2.0, 3.0]}, **arguments)
