"""Reading a model's rules along one complete path."""

from collections.abc import Iterator, Mapping

import numpy as np

from dbnav.cpds import Categorical, Data
from dbnav.engine.binding import Parameters
from dbnav.engine.evidence import Evidence
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Node, Rule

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


def rules_along(assignment: Assignment, node: Node, length: int) -> Iterator[tuple[Rule, np.ndarray]]:
    """Each rule of a node, with the frames at which it applies."""
    for rules, frames in (
        (node.initial, np.arange(min(node.order, length))),
        (node.rules, np.arange(node.order, length)),
    ):
        for rule, chosen in zip(rules, assignment.subset(frames).cases(node.name, rules, len(frames)), strict=True):
            if len(chosen):
                yield rule, frames[chosen]


def mend(graph: Graph, parameters: Parameters, sequence: Evidence, path: Mapping[str, np.ndarray]) -> None:
    """Give each node that its parents make impossible its likeliest state instead, and follow the consequences."""
    for _ in range(min(sequence.length + 1, MAX_MENDS)):
        assignment, changed = along(graph, sequence, path), False
        for name, states in path.items():
            for rule, frames in rules_along(assignment, graph.nodes[name], sequence.length):
                here, table = assignment.subset(frames), parameters.get(rule.parameter or "")
                if table is None:
                    better = np.broadcast_to(here.state(name, rule, strict=False), len(frames))
                    wrong = (better != states[frames]) & (better >= 0)
                    states[frames[wrong]] = better[wrong]
                elif isinstance(table, Categorical):
                    rows = np.broadcast_to(here.rows(rule), len(frames))
                    wrong = table.log_entries(rows, states[frames]) == -np.inf
                    states[frames[wrong]] = table.log_entries(rows[wrong, None], np.arange(table.size)).argmax(axis=1)
                else:
                    continue
                changed = changed or wrong.any()
        if not changed:
            return


def log_terms(
    graph: Graph, parameters: Parameters, sequence: Evidence, path: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """Each node's share of log p(path, data). The share of `until` has the name ""."""
    assignment, terms = along(graph, sequence, path), {}
    for name, node in graph.nodes.items():
        if name not in path and name not in sequence.values:
            continue
        logs = np.zeros(sequence.length)
        for rule, frames in rules_along(assignment, node, sequence.length):
            here, distribution = assignment.subset(frames), parameters.get(rule.parameter or "")
            rows = np.broadcast_to(here.rows(rule), len(frames))
            if distribution is None:
                logs[frames] = np.where(here.state(name, rule, strict=False) == path[name][frames], 0, -np.inf)
            elif isinstance(distribution, Categorical) and name in path:
                logs[frames] = distribution.log_entries(rows, path[name][frames])
            else:
                values, covariates = sequence.data(name, rule)
                values = path[name][:, None] + 0.0 if name in path else values
                for row in np.unique(rows):
                    chosen = frames[rows == row]
                    logs[chosen] = distribution.log_prob(Data(values[chosen], covariates[chosen]), row[None])[:, 0]
        if node.weight:
            weights = assignment.evaluate(node.weight)
            logs = np.where(weights > 0, logs, 0) * weights
        if name in path and name in sequence.values:
            logs[np.abs(sequence.values[name][:, 0] - path[name]) > 0] = -np.inf
        terms[name] = float(logs.sum())
    if graph.until:
        ends = np.broadcast_to(assignment.holds("", graph.until), sequence.length)
        terms[""] = 0.0 if ends[-1] and not ends[:-1].any() else -np.inf
    return terms
