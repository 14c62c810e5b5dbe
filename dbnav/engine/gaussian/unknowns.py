"""Which continuous values are unknown, and whether they can be integrated out."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dbnav.engine.evidence import Evidence, SequenceError, complete_nodes
from dbnav.engine.gaussian.layout import starts_given
from dbnav.errors import DbnavError
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph


class Gap(NamedTuple):
    """A frame in which a node needs a continuous parent that is missing."""

    sequence: int
    frame: int
    child: str
    parent: Var


def needs_integration(graph: Graph, sequences: Sequence[Evidence]) -> bool:
    """Whether some value depends on a continuous parent that is hidden or missing."""
    if graph.hidden_gaussians:
        return True
    return bool(graph.covariates) and any(gaps(graph, sequences))


def unknown_nodes(graph: Graph, sequences: Sequence[Evidence]) -> frozenset[str]:
    """The continuous nodes to integrate out: the hidden ones, and parents that lack values."""
    observed = [name for name in graph.covariates if graph.nodes[name].observed]
    incomplete = set(observed) - complete_nodes(sequences, observed)
    return frozenset(name for name in (*graph.hidden_gaussians, *incomplete) if graph.is_gaussian(name))


def check_gaps(graph: Graph, sequences: Sequence[Evidence], unknown: Collection[str], skip: int = 0) -> None:
    """Refuse the first missing parent that cannot be integrated out. The first `skip` frames serve only as parents."""
    for name in (name for name in unknown if starts_given(graph, name)):
        for number, sequence in enumerate(sequences):
            first = sequence.data(name, None).values[: graph.nodes[name].order]
            if np.isnan(first[skip:]).any():
                frame = int(np.isnan(first[skip:]).any(axis=1).argmax()) + skip
                cause = f"frame {frame} has no value for '{name}', whose first frames are given"
                raise SequenceError(number, cause, frame)
    if all(graph.is_gaussian(name) for name in graph.nodes if _has_continuous_links(graph, name)):
        return
    for gap in gaps(graph, sequences, unknown, skip):
        obstacles = [name for name in (gap.parent.name, gap.child) if not graph.is_gaussian(name)]
        if obstacles:
            raise SequenceError(gap.sequence, _refusal(gap, obstacles[0], skip), max(0, gap.frame - gap.parent.lag))


def refuse_gaps(graph: Graph, frames: Evidence, skip: int) -> None:
    """For an online filter that cannot integrate: refuse any missing parent."""
    check_gaps(graph, [frames], (), skip)
    if gap := next(gaps(graph, [frames], (), skip), None):
        raise DbnavError(
            f"'{gap.child}' needs the missing value of '{gap.parent.name}', which this filter cannot integrate out: "
            "the model is too large, or `inference` asks for another method"
        )


def gaps(graph: Graph, sequences: Sequence[Evidence], unknown: Collection[str] = (), skip: int = 0) -> Iterator[Gap]:
    """The first gap of each arrow in each sequence. A missing child needs no parents, unless it is `unknown`."""
    for number, sequence in enumerate(sequences):
        incomplete = sequence.incomplete(graph.covariates)
        missing = {name: np.isnan(sequence.data(name, None).values).any(axis=1) for name in incomplete}
        if not missing:
            continue
        frames = np.arange(sequence.length)
        for name, node in graph.nodes.items():
            if name not in unknown and name not in sequence.values:
                continue
            needy = frames[skip:]
            if name not in unknown:
                needy = needy[~np.isnan(sequence.values[name][skip:]).all(axis=1)]
            for rules, own in (node.initial, needy[needy < node.order]), (node.rules, needy[needy >= node.order]):
                for parent in (var for rule in rules for var in rule.covariates if var.name in missing):
                    if len(found := own[missing[parent.name][own - parent.lag]]):
                        yield Gap(number, int(found[0]), name, parent)


def _has_continuous_links(graph: Graph, name: str) -> bool:
    node = graph.nodes[name]
    return (name in graph.covariates and not node.given) or any(rule.covariates for rule in node.all_rules)


def _refusal(gap: Gap, obstacle: str, skip: int) -> str:
    where = "an earlier frame" if skip and gap.parent.lag else f"frame {gap.frame - gap.parent.lag - skip}"
    return (
        f"{where} has no value for '{gap.parent.name}', on which '{gap.child}' depends. It cannot be integrated out, "
        f"since '{obstacle}' is not a single Gaussian without a `weight`. Fill the gap, or cut the sequence there"
    )
