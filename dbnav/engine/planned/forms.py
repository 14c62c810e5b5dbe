"""Which of its two forms an exact plan takes: lists of arcs, or full products of tables."""

from collections.abc import Mapping, Sequence

import numpy as np

from dbnav.compiler.plan import Plan, Request, TooLarge
from dbnav.compiler.planner import Planner
from dbnav.compiler.products import ProductPlan
from dbnav.engine.evidence import Evidence
from dbnav.engine.options import Options
from dbnav.engine.planned.batches import pays_to_cut

FEWEST_ARCS = 8192
"""Below this, listing the arcs takes less time than considering anything else."""
LEAST_DENSITY = 0.25
"""With fewer entries above zero, many states are probably never reached, and only lists leave them out."""

# Rough times in nanoseconds. The choice only matters where they make one form several times faster than the other.
LISTING_NS = 40
"""To compile an arc, shared among a few calls."""
LISTED_ARC_NS = 0.6
"""For an arc in all the lanes of a vector, of which about `LANES` are assumed."""
LANES = 6
PRODUCT_ARC_NS, PRODUCT_STATE_NS = 0.06, 6
FRAME_NS, STAGE_NS = 25_000, 10_000
"""Python's share of a step of products, for all the sequences together."""


def exact_plan(
    planner: Planner,
    request: Request,
    inputs: Mapping[str, np.ndarray],
    sequences: Sequence[Evidence],
    options: Options,
) -> Plan:
    """The form that promises to be faster on the sequences, or else the one that fits its budget."""
    products = None
    if not options.beam and planner.most_arcs >= FEWEST_ARCS:
        products = _product_plan(planner, request, inputs, options)
    if products and products_are_faster(products, sequences):
        return products
    try:
        return planner.plan(request, inputs)
    except TooLarge:
        if products := _product_plan(planner, request, inputs, options):
            return products
        raise


def products_are_faster(plan: ProductPlan, sequences: Sequence[Evidence]) -> bool:
    if plan.density < LEAST_DENSITY or plan.arcs < FEWEST_ARCS:
        return False
    lengths = [sequence.length for sequence in sequences]
    frames, longest = sum(lengths), max(lengths)
    vectors = frames / LANES if pays_to_cut(plan, longest) else max(longest, frames / LANES)
    listed_ns = plan.arcs * plan.density * (LISTING_NS + LISTED_ARC_NS * vectors)
    python_ns = longest * (FRAME_NS + STAGE_NS * plan.depth)
    return python_ns + frames * (PRODUCT_ARC_NS * plan.arcs + PRODUCT_STATE_NS * plan.inner_states) < listed_ns


def _product_plan(
    planner: Planner, request: Request, inputs: Mapping[str, np.ndarray], options: Options
) -> ProductPlan | None:
    try:
        plan = planner.plan(request._replace(products=True, budget=options.product_budget), inputs)
    except TooLarge:
        return None
    assert isinstance(plan, ProductPlan)
    return plan
