"""Networks with known arrows, and models of the same nodes without any. All data drawn from them are simulated."""

import json
import os
from importlib.resources import files
from pathlib import Path

import numpy as np

import dbnav
from dbnav.interop import read_bif


def random_network(rng, count=15, gaussian=False):
    """Each node has one or two parents in the frame before, and half of them one more in their own frame."""
    names = [f"n{k}" for k in range(count)]
    sizes, nodes = dict(zip(names, rng.integers(2, 4, count).tolist(), strict=True)), {}
    for k, name in enumerate(names):
        before = rng.choice(names, rng.integers(1, 3), replace=False).tolist()
        now = [names[rng.integers(k)]] if k and rng.random() < 0.5 else []
        nodes[name] = {"observed": True, "parents": [f"prev({each})" for each in before] + now}
        if gaussian:
            slopes = rng.uniform(0.15, 0.33, len(before + now)) * rng.choice([-1, 1], len(before + now))
            nodes[name] |= {"dim": 1, "gaussian": {"means": 0, "slopes": slopes, "variances": rng.uniform(0.5, 2)}}
            nodes[name]["initial"] = {"parents": [], "gaussian": {"means": 0, "variances": 1}}
        else:
            nodes[name] |= _random_rules(rng, sizes, name, before + now)
    return dbnav.load({"nodes": nodes})


def bat(rng):
    """The arrows of the BAT driving network, with random tables and every node observed."""
    network, nodes = json.loads(Path(os.environ["DBNAV_DATA"], "sequences", "bat.json").read_text()), {}
    for name in network["states"]:
        now = [parent for parent, child in network["same_frame"] if child == name]
        before = [parent for parent, child in network["from_previous_frame"] if child == name]
        nodes[name] = {"observed": True, "parents": [f"prev({each})" for each in before] + now}
        nodes[name] |= _random_rules(rng, network["states"], name, before + now)
        if not before:
            del nodes[name]["initial"]
    return dbnav.load({"nodes": nodes})


def water():
    """pgmpy's copy, with its own tables."""
    document = read_bif(files("pgmpy") / "utils/example_models/water.bif.gz").to_dict()
    return dbnav.load({"nodes": {name: node | {"observed": True} for name, node in document["nodes"].items()}})


def two_chains(rng, driver):
    """Two hidden chains with noisy observations. The `driver`, if any, pulls the other towards its own state."""
    nodes = {}
    for name, other in ("ab", "ba"):
        stay = rng.uniform(0.8, 0.95)
        table, parents = np.array([[stay, 1 - stay], [1 - stay, stay]]), [f"prev({name})"]
        if driver == other:
            pull = rng.uniform(0.2, 0.4)
            table, parents = (1 - pull) * table[:, None] + pull * np.eye(2), [*parents, f"prev({other})"]
        nodes[name] = {"states": 2, "parents": parents, "table": table, "initial": {"table": [0.5, 0.5]}}
        seen = {"means": [0, rng.uniform(1.5, 2.5)], "variances": [1, 1]}
        nodes[f"seen_{name}"] = {"observed": True, "parents": [name], "gaussian": seen}
    return dbnav.load({"nodes": nodes})


def without_arrows(model):
    nodes = {}
    for name, node in model.graph.nodes.items():
        own = {"states": model.states(name), "table": "learn"} if node.states else {"gaussian": "learn"}
        nodes[name] = {"observed": True, **own}
    return dbnav.load({"nodes": nodes})


def arrows_of(model):
    return {(parent, name) for name, node in model.to_dict()["nodes"].items() for parent in node["parents"]}


def _random_rules(rng, sizes, name, parents):
    table = rng.dirichlet(np.ones(sizes[name]), [sizes[parent] for parent in parents])
    return {"states": sizes[name], "table": table, "initial": {"parents": [], "table": [1 / sizes[name]] * sizes[name]}}
