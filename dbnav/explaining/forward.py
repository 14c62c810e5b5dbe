"""The forward pass, frame by frame, with the engine's own numbers."""

import copy
import math
from typing import Any

import numpy as np

from dbnav.engine.evidence import Evidence, Frames, Inputs
from dbnav.engine.online import OnlineFilter
from dbnav.engine.options import Settings
from dbnav.engine.reading import Reader
from dbnav.language.graph import Graph
from dbnav.model import Model

MOST_FRAMES, MOST_STATES, MOST_NODES = 20, 12, 6


def forward_steps(model: Model, frames: Frames, inputs: Inputs, settings: Settings) -> dict[str, Any]:
    """The first frames. Each has the frontier's likeliest states if inference is exact, and its first nodes' marginals.

    `predicted` is p(state | earlier frames), `likelihood` is p(frame | state, earlier frames), and `filtered` is their
    product over `total`. `carried` is the probability of what comes before the prediction: that `until` has not held,
    and the values of observed nodes on which hidden ones are conditioned.
    """
    graph = model.graph
    evidence = Reader(graph, model.distributions).sequence(frames, inputs)
    plan = model.plan(inputs, **settings)
    held = dict.fromkeys(var.name for cluster in plan.frontier for var in cluster if not var.lag)
    nodes = [name for name in held if not graph.nodes[name].weight][:MOST_NODES]
    labelled = [name for name in evidence.values if graph.nodes[name].states]
    online = model.online(inputs, nodes=nodes, labelled=labelled, **settings)
    # An online filter must enumerate the observed nodes, which may go missing. That can take it past the budget.
    has_joint = plan.exact and (online.exact or settings.get("beam"))
    steps = []
    for number in range(min(evidence.length, MOST_FRAMES)):
        frame, before = frame_of(plan.graph, evidence, number), online.log_likelihood
        ahead = copy.copy(online)
        expected = ahead.update({name: frame[name] for name in graph.required})
        found = online.update(frame)
        log_total = online.log_likelihood - ahead.log_likelihood
        marginals = {
            name: {
                "states": plan.graph.states(name).labels.tolist(),
                "predicted": expected[name].tolist(),
                "filtered": found[name].tolist(),
            }
            for name in nodes
        }
        joint = _states(plan.graph, ahead, online, log_total) if has_joint else {"states": [], "states_left_out": 0}
        steps.append(
            {
                "frame": number,
                "observed": frame,
                **joint,
                "marginals": marginals,
                "carried": math.exp(ahead.log_likelihood - before),
                "log_total": log_total,
                "log_likelihood": online.log_likelihood,
            }
        )
    return {"frames": evidence.length, "steps": steps, "score": model.score(frames, inputs, **settings)}


def frame_of(graph: Graph, evidence: Evidence, number: int) -> dict[str, Any]:
    """One frame's labels and numbers, without the nodes that it lacks."""
    frame = {}
    for name, values in evidence.values.items():
        if not np.isnan(row := values[number]).all():
            states = graph.nodes[name].states
            frame[name] = states.labels[int(row[0])].item() if states else row.tolist()
    return frame


def _states(graph: Graph, ahead: OnlineFilter, online: OnlineFilter, log_total: float) -> dict[str, Any]:
    """The frontier's likeliest joint states, from the filter before the frame's observations and after them."""
    (labels, predicted), (_, filtered) = ahead.joint(), online.joint()
    possible = np.flatnonzero((predicted > 0) | (filtered > 0))
    shown = possible[np.argsort(-np.maximum(predicted, filtered)[possible], kind="stable")[:MOST_STATES]]
    states = {name: graph.states(name.replace("prev(", "").rstrip(")")) for name in labels}
    with np.errstate(all="ignore"):
        log_likelihood = np.log(filtered) - np.log(predicted) + log_total
        likelihood = np.exp(log_likelihood)
    rows = [
        {
            "state": {name: values[row].item() for name, values in labels.items()},
            "predicted": float(predicted[row]),
            "likelihood": float(likelihood[row]),
            "log_likelihood": float(log_likelihood[row]) if np.isfinite(log_likelihood[row]) else None,
            "filtered": float(filtered[row]),
        }
        for row in sorted(shown, key=lambda row: [states[name].index_of(labels[name][row].item()) for name in labels])
    ]
    return {"states": rows, "states_left_out": len(possible) - len(shown)}
