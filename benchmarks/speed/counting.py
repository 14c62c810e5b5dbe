"""W10: training a network whose nodes are all observed, beside counting in NumPy."""

import json
from functools import partial

import numpy as np

import dbnav
from speed.flat_hmms import first_call
from speed.measuring import isolated
from speed.reporting import ABSENT, DISAGREES, Target, print_table, ratio
from speed.workloads import table

FRAMES = 2000


def _families(network):
    """Each node's parents, as (name, lag)."""
    arrows = [(*arrow, 0) for arrow in network["same_frame"]] + [
        (*arrow, 1) for arrow in network["from_previous_frame"]
    ]
    return {name: [(parent, lag) for parent, child, lag in arrows if child == name] for name in network["states"]}


def _nodes(network, numbers):
    """`numbers(*shape)` gives what stands under each `table`."""
    sizes, nodes = network["states"], {}
    for name, family in _families(network).items():
        parents = [f"prev({parent})" if lag else parent for parent, lag in family]
        shape = [sizes[parent] for parent, _ in family]
        nodes[name] = {
            "states": sizes[name],
            "observed": True,
            "parents": parents,
            "table": numbers(*shape, sizes[name]),
        }
        if any(lag for _, lag in family):
            nodes[name]["initial"] = {"parents": [], "table": numbers(sizes[name])}
    return nodes


def _count(sizes, families, frames):
    tables = {}
    for name, family in families.items():
        first, shape = max([0, *(lag for _, lag in family)]), [*(sizes[parent] for parent, _ in family), sizes[name]]
        cells = [frames[parent][first - lag : FRAMES - lag] for parent, lag in (*family, (name, 0))]
        counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape)).reshape(shape)
        tables[name] = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return tables


def _measure(network):
    frames = dbnav.load({"nodes": _nodes(network, partial(table, np.random.default_rng(10)))}).sample(FRAMES, seed=0)
    untrained = partial(dbnav.load, {"nodes": _nodes(network, lambda *_: "learn"), "prior": 0})
    untrained().fit(frames)  # so that no import is timed
    ours_s, trained = first_call(untrained, lambda model: model.fit(frames, workers=1).parameters)
    theirs_s, tables = first_call(partial(_families, network), lambda own: _count(network["states"], own, frames))
    agree = all(np.allclose(trained[name]["table"][own > 0], own[own > 0]) for name, own in tables.items())
    return ours_s, theirs_s if agree else DISAGREES


def w10(data):
    what, path = "W10, `fit` as a multiple of counting", data and data / "sequences" / "bat.json"
    if not (path and path.exists()):
        return [Target(what, ABSENT, 30, at_most=True)]
    ours_s, theirs_s = isolated(_measure, json.loads(path.read_text()))
    rows = [{"dbnav's first `fit`": 1000 * ours_s, "counting in NumPy": ratio(theirs_s, 1e-3)}]
    print_table("W10", rows, f"Milliseconds of CPU time for the 28 nodes of the BAT network, on {FRAMES:,} frames.")
    return [Target(what, ratio(ours_s, theirs_s), 30, at_most=True)]
