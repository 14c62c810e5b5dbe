"""The checks on a graph that has hidden continuous nodes."""

from dataclasses import replace

from dbnav.language.graph import Graph
from dbnav.language.source import ModelError


def with_hidden_gaussians(graph: Graph) -> Graph:
    """Refuse what cannot be integrated out, and let the distributions that will be integrated lack noise."""
    if not graph.hidden_gaussians:
        return graph
    for name in graph.integrated:
        if graph.is_gaussian(name):
            continue
        node = graph.nodes[name]
        if name in graph.hidden_gaussians:
            cause = "it is hidden and continuous, so it must be a `gaussian`, without `mixtures` or a `weight`"
            hint = "Add `observed: true` if the data have its values. For a mixture, give it a discrete parent."
        else:
            parent = next(var.name for var in node.parents if var.name in graph.hidden_gaussians)
            cause = (
                f"its parent '{parent}' is hidden and continuous, so it must be a `gaussian`, "
                "without `mixtures` or a `weight`"
            )
            hint = "For a mixture, or for noise that changes, give it a discrete parent."
        raise ModelError(node.place, cause, hint, f"node '{name}'")
    declarations = dict(graph.declarations)
    for name, users in graph.users.items():
        if users and all(node.name in graph.integrated for node, _ in users):
            declarations[name] = replace(declarations[name], may_lack_noise=True)
    return replace(graph, declarations=declarations)
