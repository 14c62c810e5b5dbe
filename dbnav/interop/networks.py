"""Models to and from pgmpy's networks. pgmpy takes seconds to import, so that waits until it is needed."""

import importlib
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import numpy as np

from dbnav.errors import DbnavError, check_number
from dbnav.interop.folding import fold, split_slices
from dbnav.interop.tabulating import Cpt, Tabulator
from dbnav.language.expressions import Var
from dbnav.language.plates import MAX_NODES
from dbnav.model import Model, load

SUM_TOLERANCE = 0.01
"""pgmpy's own: how far a row of probabilities may be from summing to 1."""

Names = Collection[str] | str


def pgmpy(module: str) -> Any:
    try:
        return importlib.import_module(f"pgmpy.{module}")
    except ImportError as error:
        raise DbnavError(f"this needs pgmpy, which dbnav's extra `pgmpy` installs: {error}") from None


def to_pgmpy(model: Model, inputs: Mapping[str, Any] | None = None, *, without: Names = ()) -> Any:
    """A `DynamicBayesianNetwork` with the CPDs of both slices. Do not call its `initialize_initial_state`."""
    tabulator, variable = Tabulator(model, inputs, _names(without)), pgmpy("models.DynamicBayesianNetwork").DynamicNode
    network = pgmpy("models").DynamicBayesianNetwork()
    for name, node in tabulator.nodes.items():
        if node.order > 1:
            raise DbnavError(
                f"pgmpy's DynamicBayesianNetwork has two slices, but node '{name}' looks {node.order} frames back. "
                "`unroll` can hold it."
            )
        for frame in 0, 1:  # The network's own `add_node` would add slice 0 alone.
            pgmpy("base").DAG.add_node(network, variable(name, frame))
    for name, node in tabulator.nodes.items():
        # pgmpy has the same edges within both slices, so each table gets the other's same-frame parents too.
        within = [var for rule in node.all_rules for var in rule.reads if not var.lag]
        for frame in 0, 1:
            _add(
                network, tabulator, name, frame, tabulator.table(name, node.rules_at(frame), within), lambda *pair: pair
            )
    network.name = model.name
    return network


def unroll(model: Model, length: int, inputs: Mapping[str, Any] | None = None, *, without: Names = ()) -> Any:
    """A `DiscreteBayesianNetwork` of `length` frames, with variables named `rain_0`, `rain_1` and so on."""
    check_number("length", length, 1, max(1, MAX_NODES // len(model.graph.nodes)), whole=True)
    tabulator, network = Tabulator(model, inputs, _names(without)), pgmpy("models").DiscreteBayesianNetwork()
    network.add_nodes_from([f"{name}_{frame}" for frame in range(length) for name in tabulator.nodes])
    tables = {
        rules: tabulator.table(name, rules)
        for name, node in tabulator.nodes.items()
        for rules in (node.initial, node.rules)
        if rules
    }
    for frame in range(length):
        for name, node in tabulator.nodes.items():
            _add(network, tabulator, name, frame, tables[node.rules_at(frame)], "{}_{}".format)
    network.name = model.name
    return network


def from_pgmpy(network: Any, observed: Names = (), name: str | None = None) -> Model:
    """A model from a `DynamicBayesianNetwork`, or from a `DiscreteBayesianNetwork` whose names end in their slice.

    pgmpy does not record which nodes are `observed`. Any node can be given evidence whether it is listed or not.
    """
    models = pgmpy("models")
    if dynamic := isinstance(network, models.DynamicBayesianNetwork):
        places = {variable: (str(variable[0]), variable[1]) for variable in network.nodes}
    elif isinstance(network, models.DiscreteBayesianNetwork):
        arrows = [(str(parent), str(child)) for parent, child in network.edges]
        by_text = split_slices([str(variable) for variable in network.nodes], arrows)
        places = {variable: by_text[str(variable)] for variable in network.nodes}
    else:
        raise DbnavError(
            f"expected a DynamicBayesianNetwork or a DiscreteBayesianNetwork, not {type(network).__name__}"
        )
    if not places:
        raise DbnavError("the network has no nodes")
    states: dict[str, list[Any]] = {}
    for cpd in sorted(network.cpds, key=lambda cpd: _unnamed(cpd.state_names[cpd.variable])):
        states.setdefault(places[cpd.variable][0], list(cpd.state_names[cpd.variable]))
    slices: dict[str, dict[int, Cpt]] = {node: {} for node, _ in places.values()}
    if lacking := slices.keys() - states.keys():
        raise DbnavError(f"node '{min(lacking)}' has no CPD")
    for cpd in network.cpds:
        if set(cpd.variables[1:]) != set(network.predecessors(cpd.variable)):
            raise DbnavError(f"the CPD of {cpd.variable} and the network's edges disagree about its parents")
        node, frame = places[cpd.variable]
        slices[node][frame] = _read(cpd, places, states)
    if dynamic:  # pgmpy's users give a node without a past one CPD, for either slice.
        remembering = {places[end][0] for _, end in network.get_inter_edges()}
        for node in slices.keys() - remembering:
            slices[node] = dict.fromkeys((0, 1), next(iter(slices[node].values()))) | slices[node]
    return load(fold(name or network.name or "model", slices, states, _names(observed)))


def _add(
    network: Any, tabulator: Tabulator, name: str, frame: int, table: Cpt, variable: Callable[[str, int], Hashable]
) -> None:
    own, parents = variable(name, frame), [variable(var.name, frame - var.lag) for var in table.parents]
    labels = {parent: tabulator.labels(var.name) for parent, var in zip(parents, table.parents, strict=True)}
    *shape, size = table.values.shape
    cpd = pgmpy("factors.discrete").TabularCPD(
        own, size, table.values.reshape(-1, size).T, parents, shape, {own: tabulator.labels(name), **labels}
    )
    for parent in parents:
        network.add_edge(parent, own)
    network.cpds.append(cpd)  # `add_cpds` looks through all the others each time.


def _read(cpd: Any, places: Mapping[Any, tuple[str, int]], states: Mapping[str, list[Any]]) -> Cpt:
    """Each CPD lists the states of its variables itself, and not always in the same order."""
    values = np.asarray(cpd.values, dtype=float)
    for axis, variable in enumerate(cpd.variables):
        listed, wanted = list(cpd.state_names[variable]), states[places[variable][0]]
        if len(listed) == len(wanted) and set(listed) == set(wanted):
            values = values.take([listed.index(state) for state in wanted], axis)
        elif len(listed) != len(wanted) or not _unnamed(listed):
            raise DbnavError(f"the CPD of {cpd.variable} gives {variable} the states {listed}, but it has {wanted}")
    if len(wrong := (sums := values.sum(axis=0))[~(np.abs(sums - 1) <= SUM_TOLERANCE)]):
        raise DbnavError(f"the CPD of {cpd.variable} has probabilities that sum to {wrong[0]:g}, not 1")
    frame = places[cpd.variable][1]
    parents = tuple(Var(node, frame - then) for node, then in map(places.__getitem__, cpd.variables[1:]))
    return Cpt(parents, np.moveaxis(values, 0, -1))


def _unnamed(states: list[Any]) -> bool:
    return list(states) == list(range(len(states)))


def _names(names: Names) -> Collection[str]:
    return [names] if isinstance(names, str) else names
