from contextlib import suppress
from typing import Any

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._report import counted, listed, print_json
from dbnav.errors import DbnavError


def check(
    model: options.ModelArgument,
    constants: options.Constants = None,
    inputs: options.Inputs = None,
    text: options.Text = None,
    inference: options.Inference = "auto",
    as_json: options.Json = False,
) -> None:
    """Validate a model, and say what it is and what inference will cost."""
    from dbnav.compiler.plan import SparsePlan
    from dbnav.engine.gaussian.plan import GaussianPlan
    from dbnav.model import load

    loaded = load(model, options.constants(constants))
    graph, history, free = loaded.graph, loaded.history, None
    example = {name: " ".join(map(str, values)) for name, values in graph.example_inputs().items()}
    example |= data.shared_inputs(loaded, inputs, text)
    plan = loaded.plan(example, inference=inference.lower())
    with suppress(DbnavError):  # A node may take its dimension from the training data.
        free = loaded.free_parameters
    report = {
        "name": loaded.name,
        "description": graph.description,
        "hidden": list(graph.hidden),
        "observed": [name for name, node in graph.nodes.items() if node.observed],
        "given": [name for name, node in graph.nodes.items() if node.given],
        "constants": loaded.constants,
        "inputs": example,
        "free_parameters": free,
        "ready": loaded.ready,
        "trained": history.stopped is not None,
        "stopped": history.stopped,
        "frontier_states": sum(plan.sizes),
        "clusters": len(plan.sizes),
        "arcs": plan.arcs,
        "exact": plan.exact,
        "gaussian_state": plan.scheme.layout.states if isinstance(plan, GaussianPlan) else None,
        "sparse": isinstance(plan, SparsePlan),
    }
    if as_json:
        print_json(report)
    else:
        print(_described(report))


def _described(report: dict[str, Any]) -> str:
    free, inputs = report["free_parameters"], ", ".join(f"{k} = '{v}'" for k, v in report["inputs"].items())
    untrained = "no, but it has all its numbers" if report["ready"] else "no; `dbnav fit` finds its numbers"
    frontier = counted(report["frontier_states"], "state")
    method = "exact" if report["exact"] else "approximate (factored frontier)"
    if report["sparse"]:
        frontier, method = f"at most {frontier}", "approximate (sparse frontier)"
    elif not report["exact"]:
        frontier += f" in {report['clusters']:,} clusters"
    rows = {
        **{kind: listed(report[kind]) for kind in ("hidden", "observed", "given")},
        "constants": listed(list(report["constants"])),
        "free parameters": "not known until training gives each node its `dim`" if free is None else f"{free:,}",
        "trained": f"yes (stopped: {report['stopped']})" if report["trained"] else untrained,
        "frontier": f"{frontier}, {counted(report['arcs'], 'arc')} a frame" + (f", for {inputs}" if inputs else ""),
        "inference": method,
    }
    if (size := report["gaussian_state"]) is not None:
        rows["frontier"] = f"a Gaussian of {counted(size, 'dimension')}"
        if report["frontier_states"] > 1:
            rows["frontier"] = f"{counted(report['frontier_states'], 'discrete state')}, each with {rows['frontier']}"
        rows["inference"] = "exact (Kalman filter)" if report["exact"] else "approximate (collapsing filter)"
    title = f"{report['name']} is valid. {report['description']}".strip()
    return "\n".join([title, *(f"  {label:<17}{value}" for label, value in rows.items() if value)])
