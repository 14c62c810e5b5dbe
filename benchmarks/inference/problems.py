"""Varied models with simulated frames, each small enough for exact inference to be the oracle.

Every maker takes a random generator, and returns a `Problem`. `SUITE` names them.
"""

import json
import os
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dbnav
from dbnav.interop import read_bif

FRAMES = 80
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


class Problem(NamedTuple):
    model: dbnav.Model
    frames: dict
    inputs: dict | None = None


def sampled(model, rng, length=FRAMES, inputs=None):
    """The problem whose frames are what a sample of the model shows."""
    drawn = model.sample(length, inputs, seed=int(rng.integers(2**31)))
    return Problem(model, {name: drawn[name] for name, node in model.graph.nodes.items() if node.observed}, inputs)


def need(model, inputs):
    """The least budget at which inference is exact. A smaller budget may be met by a plan of another form."""
    arcs = 10**8 + 1
    with suppress(dbnav.DbnavError):
        while True:
            arcs = model.plan(inputs, inference="exact", budget=arcs - 1).arcs
    return arcs


def distance(found, exact, nodes):
    """The probability that lies in the wrong states, on average over the nodes and the frames."""
    return float(np.mean([np.abs(found[name] - exact[name]).sum(axis=1).mean() / 2 for name in nodes]))


def table(rng, *shape, concentration=1.0):
    return rng.dirichlet(np.full(shape[-1], concentration), shape[:-1])


def sticky(states, stay):
    return stay * np.eye(states) + (1 - stay) / states


def chain(name, states, stay):
    start = {"table": np.full(states, 1 / states)}
    return {"states": states, "parents": [f"prev({name})"], "initial": start, "table": sticky(states, stay)}


def gaussian(parents, means, variance):
    numbers = {"means": means, "variances": np.full(means.shape, variance)}
    return {"dim": means.shape[-1], "observed": True, "parents": parents, "gaussian": numbers}


def factorial(chains, states, stay, dim, variance, rng, length=FRAMES):
    """Independent chains that add up to one observation. The smaller its variance, the more tightly it ties them."""
    nodes = {f"x{n}": chain(f"x{n}", states, stay) for n in range(chains)}
    additive = {"means": [rng.normal(0, 1, (states, dim)) for _ in nodes], "variances": [variance] * dim}
    nodes["y"] = {"dim": dim, "observed": True, "parents": list(nodes), "additive": additive}
    return sampled(dbnav.load({"nodes": nodes}), rng, length)


def pairwise(chains, states, variance, rng):
    """Independent chains in a ring. Each pair of neighbours has an observation."""
    nodes = {f"x{n}": chain(f"x{n}", states, 0.85) for n in range(chains)}
    for n in range(chains):
        means = rng.normal(0, 1, (states, 1, 1)) + rng.normal(0, 1, (1, states, 1))
        nodes[f"y{n}"] = gaussian([f"x{n}", f"x{(n + 1) % chains}"], means, variance)
    return sampled(dbnav.load({"nodes": nodes}), rng)


def coupled(chains, states, concentration, variance, rng, length=FRAMES):
    """A line of chains, each of which depends on itself and its neighbours through a random table."""
    nodes = {}
    for n in range(chains):
        parents = [f"prev(x{k})" for k in (n - 1, n, n + 1) if 0 <= k < chains]
        numbers = table(rng, *[states] * (len(parents) + 1), concentration=concentration)
        nodes[f"x{n}"] = {
            "states": states,
            "parents": parents,
            "initial": {"table": table(rng, states)},
            "table": numbers,
        }
        nodes[f"y{n}"] = gaussian([f"x{n}"], np.arange(states, dtype=float)[:, None], variance)
    return sampled(dbnav.load({"nodes": nodes}), rng, length)


def voters(chains, pull, variance, rng):
    """A ring of binary chains that follow the majority of themselves and their neighbours, and so tend to agree."""
    votes = np.indices((2, 2, 2)).sum(axis=0) - 1.5
    ones = 1 / (1 + np.exp(-pull * votes))
    nodes = {}
    for n in range(chains):
        parents = [f"prev(x{k % chains})" for k in (n - 1, n, n + 1)]
        numbers = np.stack([1 - ones, ones], axis=-1)
        nodes[f"x{n}"] = {"states": 2, "parents": parents, "initial": {"table": [0.5, 0.5]}, "table": numbers}
        nodes[f"y{n}"] = gaussian([f"x{n}"], np.array([[0.0], [1.0]]), variance)
    return sampled(dbnav.load({"nodes": nodes}), rng)


def bat(concentration, rng):
    """The arrows of the BAT driving network, with random tables. It needs the data folder."""
    network = json.loads((Path(os.environ["DBNAV_DATA"]) / "sequences/bat.json").read_text())
    sizes, nodes = network["states"], {}
    for name, size in sizes.items():
        now = [parent for parent, child in network["same_frame"] if child == name]
        before = [parent for parent, child in network["from_previous_frame"] if child == name]
        numbers = table(rng, *(sizes[each] for each in now + before), size, concentration=concentration)
        parents = now + [f"prev({each})" for each in before]
        nodes[name] = {"states": size, "observed": name in network["observed"], "parents": parents, "table": numbers}
        if before:
            nodes[name]["initial"] = {"parents": [], "table": table(rng, size)}
    return sampled(dbnav.load({"nodes": nodes}), rng, 40)


def water(right, rng):
    """pgmpy's copy has no observations, so four of the eight nodes get a child that is `right` so often."""
    document = read_bif(files("pgmpy") / "utils/example_models/water.bif.gz").graph.document.plain()
    for name in ("CKNI", "CNOD", "CBODN", "CNON"):
        size = len(document["nodes"][name]["states"])
        numbers = np.where(np.eye(size), right, (1 - right) / (size - 1))
        document["nodes"][f"seen_{name}"] = {"states": size, "observed": True, "parents": [name], "table": numbers}
    return sampled(dbnav.load(document), rng, 50)


def sentence(base, words, mismatch, rng):
    """A built-in word model on a random sentence. The frames come from a speaker whose means are `mismatch` away."""
    streams = {"audio": rng.normal(0, 1, (50, 3)), "video": rng.normal(0, 1, (30, 3))}
    inputs = {"sentence": rng.choice(WORDS, words).tolist()}

    def speaker(distance):
        means = {name: {"centres": own + rng.normal(0, distance, own.shape)} for name, own in streams.items()}
        for own in means.values():
            own["spreads"] = np.full(own["centres"].shape, 0.5)
        nodes = {"observation": {"dim": 3, "gaussian": {"means": "centres", "variances": "spreads"}}}
        coin = {"parents": ["state"], "table": {"every_row": [0.6, 0.4]}}
        document = {"extends": base, "plates": {"stream": {"instances": means, "nodes": nodes}}}
        nodes["state_trans"] = coin
        if base == "avcm":
            nodes["state_trans"] = {"cases": [{"when": "leading", "equals": 0}, coin]}
        if base == "durational-avcm":
            waiting = {"when": "leading and word_advance_duration == 0", "equals": 0}
            nodes["state_trans"] = {"cases": [waiting, coin]}
            limit = {"when": "word_advance != 0 and prev(word_advance_duration) == -1", "equals": 5}
            document["nodes"] = {"max_advance": {"cases": [limit, {"equals": 0}]}}
        return dbnav.load(document)

    return sampled(speaker(mismatch), rng, 10_000, inputs)._replace(model=speaker(0))


def durations(chains, phases, longest, variance, rng):
    """Semi-Markov chains whose phases last for Poisson times. They add up to one observation."""
    nodes = {}
    for n in range(chains):
        phase, left = f"phase{n}", f"left{n}"
        moves = table(rng, phases, phases) * (1 - np.eye(phases))
        changing = {"when": f"prev({left}) == 1", "parents": [f"prev({phase})"], "table": moves / moves.sum(1)[:, None]}
        nodes[phase] = {"states": phases, "initial": {"table": table(rng, phases)}}
        nodes[phase]["cases"] = [changing, {"equals": f"prev({phase})"}]
        length = {"parents": [phase], "duration": {"family": "poisson", "means": rng.uniform(3, longest / 2, phases)}}
        nodes[left] = {"states": {"from": 1, "to": longest}, "initial": length}
        nodes[left]["cases"] = [{"when": f"prev({left}) == 1", **length}, {"equals": f"prev({left}) - 1"}]
    additive = {"means": [rng.normal(0, 1, (phases, 2)) for _ in range(chains)], "variances": [variance] * 2}
    nodes["y"] = {"dim": 2, "observed": True, "parents": [f"phase{n}" for n in range(chains)], "additive": additive}
    return sampled(dbnav.load({"nodes": nodes}), rng, 120)


def word_loop(words, length, dim, variance, rng, frames=150):
    """Words of `length` states that follow one another by a dense bigram."""
    bigram = {"when": "prev(word_end)", "parents": ["prev(word)"], "table": table(rng, words, words)}
    nodes = {
        "word": {"states": words, "initial": {"table": table(rng, words)}, "cases": [bigram, {"equals": "prev(word)"}]},
        "place": {"states": length, "initial": {"equals": 0}, "equals": f"(prev(place) + prev(move)) % {length}"},
        "move": {"states": 2, "parents": ["word", "place"], "table": {"every_row": [0.75, 0.25]}},
        "word_end": {"states": 2, "equals": f"move and place == {length - 1}"},
        "y": gaussian(["word", "place"], rng.normal(0, 1, (words, length, dim)), variance),
    }
    return sampled(dbnav.load({"nodes": nodes}), rng, frames)


def dense(states, variance, rng):
    """One chain with a full table, which no clusters can divide."""
    state = {"states": states, "parents": ["prev(x)"], "initial": {"table": table(rng, states)}}
    state["table"] = table(rng, states, states, concentration=0.3)
    return sampled(
        dbnav.load({"nodes": {"x": state, "y": gaussian(["x"], rng.normal(0, 1, (states, 4)), variance)}}), rng
    )


SUITE = {
    "factorial, sharp": [
        partial(factorial, 6, 4, 0.95, 2, 0.01),
        partial(factorial, 6, 4, 0.6, 6, 0.1),
        partial(factorial, 8, 3, 0.9, 3, 0.05),
        partial(factorial, 12, 2, 0.9, 4, 0.1),
        partial(factorial, 12, 2, 0.98, 1, 0.01),
        partial(factorial, 4, 9, 0.8, 4, 0.2),
        partial(pairwise, 8, 3, 0.02),
    ],
    "factorial, blunt": [
        partial(factorial, 6, 4, 0.95, 2, 1.0),
        partial(factorial, 6, 4, 0.7, 2, 8.0),
        partial(factorial, 8, 3, 0.9, 6, 2.0),
        partial(factorial, 12, 2, 0.9, 4, 4.0),
        partial(factorial, 12, 2, 0.5, 8, 1.0),
        partial(factorial, 4, 9, 0.8, 2, 3.0),
        partial(pairwise, 8, 3, 1.0),
    ],
    "coupled chains": [
        partial(coupled, 12, 2, 1.0, 1.0),
        partial(coupled, 12, 2, 1.0, 0.1),
        partial(coupled, 12, 2, 0.2, 1.0),
        partial(coupled, 11, 2, 0.3, 4.0),
        partial(coupled, 7, 3, 1.0, 1.0),
        partial(coupled, 7, 3, 0.2, 0.5),
        partial(coupled, 5, 5, 0.3, 2.0),
        partial(voters, 10, 1.5, 1.0),
        partial(voters, 10, 3.0, 1.0),
        partial(voters, 10, 4.0, 6.0),
    ],
    "BAT": [partial(bat, 1.0), partial(bat, 0.3)],
    "Water": [partial(water, 0.6), partial(water, 0.8), partial(water, 0.98)],
    "word models": [
        partial(sentence, "chmm", 8, 0.0),
        partial(sentence, "chmm", 8, 1.0),
        partial(sentence, "chmm", 6, 3.0),
        partial(sentence, "avcm", 6, 0.0),
        partial(sentence, "avcm", 6, 1.0),
        partial(sentence, "avcm", 4, 3.0),
        partial(sentence, "durational-avcm", 5, 0.0),
        partial(sentence, "durational-avcm", 5, 1.5),
        partial(word_loop, 200, 3, 8, 0.5),
        partial(word_loop, 150, 4, 4, 1.0),
    ],
    "durations": [
        partial(durations, 1, 30, 40, 0.05),
        partial(durations, 1, 30, 40, 1.0),
        partial(durations, 2, 4, 16, 0.05),
        partial(durations, 2, 4, 16, 1.0),
        partial(durations, 3, 2, 10, 0.3),
    ],
    "one dense chain": [partial(dense, 200, 0.05), partial(dense, 200, 0.5)],
}
SHORTFALLS = (2, 4, 8)
"""A problem's budget is its `need`, divided by one of these."""


def problems(seed):
    """Each problem's family, its name, a function that makes it, and the shortfall of its budget."""
    makers = [(family, maker) for family, own in SUITE.items() for maker in own]
    for number, (family, maker) in enumerate(makers):
        name = f"{maker.func.__name__}{maker.args}".replace(",)", ")")
        shortfall = SHORTFALLS[(number + seed) % len(SHORTFALLS)]
        yield family, name, partial(maker, np.random.default_rng([seed, number])), shortfall
