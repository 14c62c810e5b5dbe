"""The kinds of model in the training suite. Each function draws a true model, from which the data are simulated."""

import copy
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import dbnav

HELD_OUT_FRAMES = 8000


@dataclass
class Truth:
    """A true model's nodes, and how much training data there is."""

    nodes: dict
    sequences: int = 20
    length: int = 200
    until: str | None = None
    sensor: object = None
    """What happens to the values of `x` before anyone sees them."""


class DataSet(NamedTuple):
    true: dbnav.Model
    blank: dbnav.Model
    """The model as a user writes it: `learn`, and no numbers but the zeros of a left-to-right table."""
    training: list
    held_out: list


def sticky(rng, states, low=0.85, high=0.97):
    moves = rng.dirichlet(np.ones(states - 1), states)
    stays = rng.uniform(low, high, states)
    return np.array([np.insert(moves[k] * (1 - stays[k]), k, stays[k]) for k in range(states)])


def chain(name, table):
    states = len(table)
    return {
        "states": states,
        "parents": [f"prev({name})"],
        "initial": {"table": np.ones(states) / states},
        "table": table,
    }


def forwards(rng, name, states):
    stays = np.r_[rng.uniform(0.8, 0.92, states - 1), 1]
    table = np.diag(stays) + np.diag(1 - stays[:-1], 1)
    return {**chain(name, table), "initial": {"equals": 0}}


def symbols(table, parent="s"):
    return {"states": np.shape(table)[-1], "observed": True, "parents": [parent], "table": table}


def gaussian(means, variances, parents=("s",), **more):
    numbers = {"means": means, "variances": np.broadcast_to(variances, np.shape(means)), **more}
    return {"dim": np.shape(means)[-1], "observed": True, "parents": list(parents), "gaussian": numbers}


def blobs(rng, shape, spread, parents=("s",)):
    return gaussian(rng.normal(0, spread, shape), rng.uniform(0.5, 1.5, shape), parents)


def casino(rng):
    dice = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])
    return Truth({"s": chain("s", np.array([[0.95, 0.05], [0.1, 0.9]])), "x": symbols(dice)}, 30, 300)


def overlapping_symbols(rng):
    return Truth({"s": chain("s", sticky(rng, 4)), "x": symbols(rng.dirichlet(np.full(8, 1.5), 4))}, 30)


def many_symbols(rng):
    return Truth({"s": chain("s", sticky(rng, 5)), "x": symbols(rng.dirichlet(np.full(200, 0.3), 5))}, 40)


def binary_marks(rng):
    on = rng.beta(0.5, 0.8, (8, 6)).clip(0.02, 0.95)
    marks = {f"mark{k}": symbols(np.c_[1 - each, each]) for k, each in enumerate(on)}
    return Truth({"s": chain("s", sticky(rng, 6)), **marks})


def poisson_rates(rng):
    rates = rng.permutation(np.geomspace(1, 300, 6))[:, None]
    counts = {"dim": 1, "observed": True, "parents": ["s"], "poisson": {"rates": rates}}
    return Truth({"s": chain("s", sticky(rng, 6)), "x": counts})


def switching_variance(rng):
    deviations = 0.01 * np.cumprod(rng.uniform(1.8, 3, (3, 1)), axis=0)
    return Truth({"s": chain("s", sticky(rng, 3, 0.95, 0.99)), "x": gaussian(np.zeros((3, 1)), deviations**2)}, 1, 3000)


def switching_correlation(rng):
    roots = rng.normal(size=(3, 3, 4))
    numbers = {"covariance": "full", "means": np.zeros((3, 3)), "covariances": roots @ roots.mT + 0.1 * np.eye(3)}
    x = {"dim": 3, "observed": True, "parents": ["s"], "gaussian": numbers}
    return Truth({"s": chain("s", sticky(rng, 3)), "x": x}, 10)


def restless_states(rng):
    """No state tends to last."""
    return Truth({"s": chain("s", rng.dirichlet(np.full(6, 0.4), 6) * 0.94 + 0.01), "x": blobs(rng, (6, 2), 2)})


def states_14(rng):
    return Truth({"s": chain("s", sticky(rng, 14, 0.8, 0.95)), "x": blobs(rng, (14, 2), 3)}, 30)


def states_40(rng):
    return Truth({"s": chain("s", sticky(rng, 40, 0.8, 0.9)), "x": blobs(rng, (40, 4), 3)}, 50)


def mixtures(rng):
    shape = 3, 3, 2
    weights = rng.dirichlet(np.full(3, 5), 3)
    x = gaussian(rng.normal(0, 4, shape), rng.uniform(0.5, 1.5, shape), mixtures=3, weights=weights)
    return Truth({"s": chain("s", sticky(rng, 3)), "x": x})


def noisy_stream(rng):
    noise = gaussian(rng.normal(0, 0.5, (4, 12)), 100.0)
    return Truth({"s": chain("s", sticky(rng, 4)), "x": blobs(rng, (4, 2), 2), "noise": noise})


def additive(rng):
    sizes = {"a": 2, "b": 3, "c": 2}
    numbers = {"means": [rng.normal(0, 1.5, (size, 3)) for size in sizes.values()], "variances": np.full(3, 0.5)}
    x = {"dim": 3, "observed": True, "parents": list(sizes), "additive": numbers}
    return Truth({**{name: chain(name, sticky(rng, size)) for name, size in sizes.items()}, "x": x}, 15)


def coupled_chains(rng):
    nodes = {}
    for own, other in ("ab", "ba"):
        table = 0.75 * np.eye(3)[:, None] + 0.25 * rng.dirichlet(np.full(3, 0.5), (3, 3))
        nodes[own] = {**chain(own, table), "parents": [f"prev({own})", f"prev({other})"]}
        nodes[f"x{own}"] = blobs(rng, (3, 2), 1.5, [own])
    return Truth(nodes, 15)


def autoregression(rng):
    """Three regimes that ring at different pitches about one mean."""
    radius, angle = rng.uniform(0.6, 0.95, 3), rng.permutation(3) + rng.uniform(0.2, 0.8, 3)
    slopes = np.c_[2 * radius * np.cos(angle), -(radius**2)][:, None]
    x = gaussian(np.zeros((3, 1)), rng.uniform(0.5, 1.5, (3, 1)), ["s", "prev(x)", "prev(prev(x))"], slopes=slopes)
    x["initial"] = {"gaussian": {"means": np.zeros((3, 1)), "variances": np.ones((3, 1))}}
    return Truth({"s": chain("s", sticky(rng, 3, 0.93, 0.98)), "x": x}, 10, 300)


def ergodic_until(rng):
    ends = rng.uniform(0.005, 0.04, 4)
    end = {"states": 2, "parents": ["s"], "table": np.c_[1 - ends, ends]}
    return Truth({"s": chain("s", sticky(rng, 4)), "end": end, "x": blobs(rng, (4, 2), 2)}, 60, 1000, "end == 1")


def left_to_right(rng):
    return Truth({"s": forwards(rng, "s", 8), "x": blobs(rng, (8, 2), 2)}, 40, 80)


def left_to_right_mixture(rng):
    kind = {"states": 3, "initial": {"table": rng.dirichlet(np.full(3, 10))}, "equals": "prev(kind)"}
    return Truth({"kind": kind, "s": forwards(rng, "s", 4), "x": blobs(rng, (3, 4, 2), 2, ["kind", "s"])}, 75, 40)


def tiny_data(rng):
    means = rng.permutation(3)[:, None] * 3 + rng.normal(0, 0.3, (3, 1))
    return Truth({"s": chain("s", sticky(rng, 3, 0.75, 0.9)), "x": gaussian(means, 1.0)}, 2, 50)


def clipped_sensor(rng):
    x = blobs(rng, (3, 2), 2)
    top = x["gaussian"]["means"].max(axis=0) + 0.5
    return Truth({"s": chain("s", sticky(rng, 3)), "x": x}, 10, sensor=lambda values: np.minimum(values, top))


def rounded_sensor(rng):
    return Truth({"s": chain("s", sticky(rng, 4)), "x": blobs(rng, (4, 2), 1.5)}, 10, sensor=np.round)


KINDS = {
    each.__name__: each
    for each in (
        *(casino, overlapping_symbols, many_symbols, binary_marks, poisson_rates, switching_variance),
        *(switching_correlation, restless_states, states_14, states_40, mixtures, noisy_stream, additive),
        *(coupled_chains, autoregression, ergodic_until, left_to_right, left_to_right_mixture, tiny_data),
        *(clipped_sensor, rounded_sensor),
    )
}


def without_numbers(rule):
    """A node or its `initial`, with `learn` for its numbers."""
    rule = copy.copy(rule)
    if "table" in rule:
        allowed = np.asarray(rule["table"]) > 0
        rule["table"] = "learn" if allowed.all() else allowed / allowed.sum(axis=-1, keepdims=True)
    for family in rule.keys() & {"gaussian", "poisson", "additive"}:
        rule[family] = {key: value for key, value in rule[family].items() if key in ("mixtures", "covariance")}
    if "initial" in rule:
        rule["initial"] = without_numbers(rule["initial"])
    return rule


def simulate(truth, seed):
    """A data set from a true model."""
    ending = {"until": truth.until} if truth.until else {}
    true = dbnav.load({"nodes": truth.nodes, **ending})
    blank = dbnav.load({"nodes": {name: without_numbers(node) for name, node in truth.nodes.items()}, **ending})
    seen = [name for name, node in truth.nodes.items() if node.get("observed") or node.get("given")]

    def sample(count, seed):
        drawn = [{name: each[name] for name in seen} for each in true.sample(truth.length, count=count, seed=seed)]
        return [{**each, "x": truth.sensor(each["x"])} for each in drawn] if truth.sensor else drawn

    held_out = 3 * truth.sequences if truth.until else -(-HELD_OUT_FRAMES // truth.length)
    return DataSet(true, blank, sample(truth.sequences, 2 * seed), sample(held_out, 2 * seed + 1))


def data_set(kind, seed):
    return simulate(KINDS[kind](np.random.default_rng([zlib.crc32(kind.encode()), seed])), seed)
