"""What `explain` says of inference with hidden Gaussian nodes: the linear system, and the filter frame by frame."""

import copy
from typing import Any

from dbnav.engine.evidence import Frames, Inputs
from dbnav.engine.gaussian.layout import starts_given
from dbnav.engine.gaussian.plan import GaussianPlan
from dbnav.engine.options import Settings
from dbnav.engine.reading import Reader
from dbnav.engine.results import GaussianMarginals
from dbnav.explaining.forward import MOST_FRAMES, MOST_NODES, frame_of
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph
from dbnav.model import Model


def system_facts(plan: GaussianPlan) -> dict[str, Any]:
    """What one Kalman step holds and carries on, and the discrete nodes that choose among the steps."""
    layout, variables = plan.scheme.layout, plan.scheme.variables
    return {
        "exact": plan.exact,
        "kalman": {
            "state": [str(Var(name, lag - 1)) for name, lag in layout.state],
            "state_size": layout.states,
            "nodes": layout.nodes,
            "frame_size": layout.size,
            "switches": variables.switches,
            "steps": variables.combinations,
        },
        "frontier": {"variables": list(map(str, variables.frontier)), "states": variables.states},
    }


def kalman_steps(model: Model, frames: Frames, inputs: Inputs, settings: Settings) -> dict[str, Any]:
    """The first frames. Each has the first hidden nodes' distributions before its values are seen, and after."""
    graph = model.graph
    evidence, nodes = Reader(graph, model.distributions).sequence(frames, inputs), list(graph.hidden[:MOST_NODES])
    online = model.online(inputs, nodes=nodes, labelled=list(evidence.values), **settings)
    graph, steps = graph.sized(evidence.inputs), []

    for number in range(min(evidence.length, MOST_FRAMES)):
        frame, ahead = frame_of(graph, evidence, number), copy.copy(online)
        needed = {*graph.required, *(n for n in frame if starts_given(graph, n) and number < graph.nodes[n].order)}
        predicted, filtered = ahead.update({name: frame[name] for name in needed}), online.update(frame)
        marginals = {
            name: {
                "predicted": belief_facts(graph, name, predicted[name]),
                "filtered": belief_facts(graph, name, filtered[name]),
            }
            for name in nodes
        }
        totals = {"log_total": online.log_likelihood - ahead.log_likelihood, "log_likelihood": online.log_likelihood}
        steps.append({"frame": number, "observed": frame, "marginals": marginals, **totals})
    return {"frames": evidence.length, "steps": steps, "score": model.score(frames, inputs, **settings)}


def belief_facts(graph: Graph, name: str, marginal: Any) -> dict[str, Any]:
    """A node's distribution in one frame: its states and their probabilities, or its mean and deviation."""
    if isinstance(marginal, GaussianMarginals):
        return {key: array.tolist() for key, array in marginal.columns().items()}
    return {"states": graph.states(name).labels.tolist(), "probabilities": marginal.tolist()}
