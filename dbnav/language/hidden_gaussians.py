"""The checks on a graph that has hidden continuous nodes."""

from dataclasses import replace

from dbnav.language.graph import Graph
from dbnav.language.source import ModelError


def with_hidden_gaussians(graph: Graph) -> Graph:
    """Refuse what cannot be integrated out, and let the distributions that will be integrated lack noise."""
    if not graph.hidden_gaussians:
        return graph
    for name in graph.integrated:
        if not graph.is_gaussian(name):
            raise _not_integrable(graph, name)
    declarations = dict(graph.declarations)
    for name, users in graph.users.items():
        if users and all(node.name in graph.integrated for node, _ in users):
            declarations[name] = replace(declarations[name], may_lack_noise=True)
    return replace(graph, declarations=declarations)


def _not_integrable(graph: Graph, name: str) -> ModelError:
    """The error for a hidden continuous node, or a child of one, that is no plain Gaussian."""
    node = graph.nodes[name]
    if name in graph.hidden_gaussians:
        reason = "it is hidden and continuous"
        hint = "Add `observed: true` if the data have its values. For a mixture, give it a discrete parent."
    else:
        parent = next(var.name for var in node.parents if var.name in graph.hidden_gaussians)
        reason = f"its parent '{parent}' is hidden and continuous"
        hint = "For a mixture, or for noise that changes, give it a discrete parent."
    cause = f"{reason}, so it must be a `gaussian`, without `mixtures` or a `weight`"
    return ModelError(node.place, cause, hint, f"node '{name}'")
