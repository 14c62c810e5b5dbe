"""Which plans serve which numbers. A plan leaves out the arcs of entries that are zero."""

from collections.abc import Sequence

import numpy as np

from dbnav.compiler.planner import Planner
from dbnav.cpds import Categorical
from dbnav.engine.interface import Parameters
from dbnav.language.graph import Graph


def make_planner(graph: Graph, sets: Sequence[Parameters]) -> Planner:
    """A planner whose plans leave out only the arcs that are zero in all the sets. Training keeps zeros zero."""
    supports: dict[str, np.ndarray | None] = {}
    for name in sets[0]:
        masks = [table.support() for parameters in sets if isinstance(table := parameters[name], Categorical)]
        if masks:
            supports[name] = None if any(mask is None for mask in masks) else np.any(np.array(masks), axis=0)
    return Planner(graph, supports)


def serves(planner: Planner, parameters: Parameters) -> bool:
    """Whether the planner's plans have an arc for every entry that is above zero."""
    for name, planned in planner.supports.items():
        if planned is not None and isinstance(table := parameters[name], Categorical):
            needed = table.support()
            if needed is None or (needed > planned).any():
                return False
    return True
