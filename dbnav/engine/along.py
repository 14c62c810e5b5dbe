"""Reading a model's rules along one complete path."""

from collections.abc import Mapping

import numpy as np

from dbnav.cpds import Categorical, Data
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Parameters
from dbnav.language.assignment import Assignment, Case
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Node

MAX_MENDS = 500
"""Each pass of mending carries a change one frame further."""


def along(graph: Graph, sequence: Evidence, path: Mapping[str, np.ndarray]) -> Assignment:
    """A whole path as an assignment, with one position for each frame."""
    inputs = {name: values[None] for name, values in sequence.inputs.items()}
    variables = {Var(name) for name in path} | {var for node in graph.nodes.values() for var in node.parents}
    columns = {
        var: np.roll(path[var.name], var.lag) if var.lag else path[var.name] for var in variables if var.name in path
    }
    columns |= {Var(name): values[:, 0] for name, values in sequence.values.items() if graph.nodes[name].states is None}
    return Assignment(graph.sized(inputs), columns, inputs)


def mend(graph: Graph, parameters: Parameters, sequence: Evidence, path: Mapping[str, np.ndarray]) -> None:
    """Give each node that its parents make impossible its likeliest state instead, and follow the consequences."""
    frames = np.arange(sequence.length)
    for _ in range(min(sequence.length + 1, MAX_MENDS)):
        assignment = along(graph, sequence, path)
        changed = [
            _mend_case(case, parameters, states)
            for name, states in path.items()
            for case in assignment.cases_in_frames(graph.nodes[name], frames)
        ]
        if not any(changed):
            return


def _mend_case(case: Case, parameters: Parameters, states: np.ndarray) -> bool:
    """Mend a node's `states` where one rule applies. Returns whether any were impossible."""
    frames = case.positions
    if case.rule.parameter is None:
        better = case.states(strict=False)
        wrong = (better != states[frames]) & (better >= 0)
        states[frames[wrong]] = better[wrong]
        return bool(wrong.any())
    table, rows = parameters[case.rule.parameter], case.rows()
    if not isinstance(table, Categorical):
        return False
    wrong = table.log_entries(rows, states[frames]) == -np.inf
    states[frames[wrong]] = table.log_entries(rows[wrong, None], np.arange(table.size)).argmax(axis=1)
    return bool(wrong.any())


def log_terms(
    graph: Graph, parameters: Parameters, sequence: Evidence, path: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """Each node's share of log p(path, data). The share of `until` has the name ""."""
    assignment = along(graph, sequence, path)
    terms = {
        name: float(_log_probabilities(node, assignment, parameters, sequence, path.get(name)).sum())
        for name, node in graph.nodes.items()
        if name in path or name in sequence.values
    }
    if graph.until:
        ends = np.broadcast_to(assignment.holds("", graph.until), sequence.length)
        terms[""] = 0.0 if ends[-1] and not ends[:-1].any() else -np.inf
    return terms


def _log_probabilities(
    node: Node, assignment: Assignment, parameters: Parameters, sequence: Evidence, states: np.ndarray | None
) -> np.ndarray:
    """For each frame, log p(the node's value | its parents). Its value is in `states`, or else in the data."""
    logs = np.zeros(sequence.length)
    for case in assignment.cases_in_frames(node, np.arange(sequence.length)):
        frames = case.positions
        values, covariates = sequence.data(node.name, case.rule)
        if states is not None:
            values = states[:, None].astype(float)
        if case.rule.parameter is None:
            logs[frames] = np.where(np.abs(case.states(strict=False) - values[frames, 0]) > 0, -np.inf, 0)
            continue
        distribution, rows = parameters[case.rule.parameter], case.rows()
        if isinstance(distribution, Categorical) and states is not None:
            logs[frames] = distribution.log_entries(rows, states[frames])
            continue
        for row in np.unique(rows):
            chosen = frames[rows == row]
            logs[chosen] = distribution.log_prob(Data(values[chosen], covariates[chosen]), row[None])[:, 0]
    if node.weight:
        weights = assignment.evaluate(node.weight)
        logs = np.where(weights > 0, logs, 0) * weights
    if states is not None and node.name in sequence.values:
        logs[np.abs(sequence.values[node.name][:, 0] - states) > 0] = -np.inf
    return logs
