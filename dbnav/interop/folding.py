"""Tables for each slice of a network, folded into the rules of one frame."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from dbnav.errors import DbnavError, suggestion
from dbnav.interop.tabulating import Cpt

COUNTED = re.compile(r"(.+?)(?:[_. -]t?|(?<=\D))(\d+)")
CLOCKED = re.compile(r"(.+?)_(\d+(?:_\d+)*)")
BRACKETED = re.compile(r"(.+)\[(\d+)\]")  # pyAgrum's k-TBN
FIRST_OR_LATER = re.compile(r"(.+?)_?([0t])")  # pyAgrum's 2-TBN
LAGGED = re.compile(r"(.+)_t_(\d+)")  # dbnR
SAME = 1e-9
"""How far the probabilities of two slices may differ and still count as one table."""


def split_slices(variables: Collection[str], arrows: Collection[tuple[str, str]] = ()) -> dict[str, tuple[str, int]]:
    """Each variable's node and frame.

    A name ends in a count (`x_0`, `x_t0`, `x0`, `x[0]`), in a time (`x_12_45`), or in `0` or `t` (`x0`, `xt`). In
    `x_t_1` the count is of frames before the latest, unless `arrows` (parent, child) lead from lower counts to higher.
    """
    if found := _split(LAGGED, variables):
        if any(found[parent][1] < found[child][1] for parent, child in arrows):
            return found
        last = max(frame for _, frame in found.values())
        return {name: (node, last - frame) for name, (node, frame) in found.items()}
    for pattern in BRACKETED, COUNTED, CLOCKED, FIRST_OR_LATER:
        if found := _split(pattern, variables):
            return found
    bare = [
        name for name in variables if not any(each.fullmatch(name) for each in (COUNTED, BRACKETED, FIRST_OR_LATER))
    ]
    odd = f"'{bare[0]}' has none" if bare else "these do not"
    raise DbnavError(
        f"an unrolled network needs names with slice suffixes that tell two or more slices apart, such as rain_0 and "
        f"rain_1, but {odd}"
    )


def _split(pattern: re.Pattern[str], variables: Collection[str]) -> dict[str, tuple[str, int]] | None:
    """Each variable's node and frame by one way of naming slices, or None if the names do not follow it."""
    matches = {name: match for name in variables if (match := pattern.fullmatch(name))}
    stamps = {name: tuple(map(int, match[2].replace("t", "1").split("_"))) for name, match in matches.items()}
    times = sorted(set(stamps.values()))
    if len(matches) < len(variables) or len(times) < 2:
        return None
    if pattern is not CLOCKED and times[-1][0] - times[0][0] != len(times) - 1:  # a count leaves no gaps
        return None
    frames = {time: frame for frame, time in enumerate(times)}
    found = {name: (match[1], frames[stamps[name]]) for name, match in matches.items()}
    return found if len(set(found.values())) == len(found) else None


def fold(
    name: str, slices: Mapping[str, Mapping[int, Cpt]], states: Mapping[str, Sequence[Any]], observed: Collection[str]
) -> dict[str, Any]:
    """A model's dictionary, given each node's table in each frame."""
    if unknown := set(observed) - slices.keys():
        node = min(unknown)
        raise DbnavError(f"no node '{node}' to mark as observed. {suggestion(node, slices)}")
    frames = range(1 + max(max(tables) for tables in slices.values()))
    nodes = {}
    for node, tables in slices.items():
        if lacking := set(frames) - tables.keys():
            raise DbnavError(f"node '{node}' has no table in slice {min(lacking)}; every slice needs the same nodes")
        rules = _rules(node, [tables[frame] for frame in frames])
        nodes[node] = {"states": _labels(states[node]), "observed": node in observed, **rules}
    return {"name": name, "nodes": nodes}


def _rules(node: str, tables: Sequence[Cpt]) -> dict[str, Any]:
    first, last = tables[0], tables[-1]
    order = max([1, *(var.lag for var in last.parents)])
    for frame, table in enumerate(tables):
        if any(var.lag < 0 for var in table.parents):
            raise DbnavError(f"node '{node}' has a parent in a later slice")
        like = 0 if frame < order else len(tables) - 1
        if not _same(table, tables[like]):
            raise DbnavError(
                f"node '{node}' differs between slices {frame} and {like}. A model has one table for the frames in "
                "which all its parents exist, and one for those before."
            )
    return _rule(last) if _same(first, last) else _rule(last) | {"initial": _rule(first)}


def _rule(table: Cpt) -> dict[str, Any]:
    """Files round their probabilities, so each row is scaled to sum to 1."""
    return {"parents": list(map(str, table.parents)), "table": table.values / table.values.sum(axis=-1, keepdims=True)}


def _same(one: Cpt, other: Cpt) -> bool:
    if set(one.parents) != set(other.parents):
        return False
    axes = [other.parents.index(var) for var in one.parents]
    return np.allclose(one.values, other.values.transpose(*axes, -1), rtol=0, atol=SAME)


def _labels(states: Sequence[Any]) -> list[int] | list[str]:
    """Files hold every state as text; those that are all integers become integers again."""
    names = [str(state) for state in states]
    return [int(name) for name in names] if all(re.fullmatch(r"0|-?[1-9]\d{0,8}", name) for name in names) else names
