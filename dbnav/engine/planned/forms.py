"""Which form an exact plan takes: lists of arcs, full products of tables, or a chain."""

from collections.abc import Mapping, Sequence

import numpy as np

from dbnav import simd
from dbnav.compiler.plan import Plan, Request, TooLarge
from dbnav.compiler.planner import Planner
from dbnav.compiler.products import ProductPlan
from dbnav.cpds import Categorical
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Parameters
from dbnav.engine.options import Options
from dbnav.engine.planned import batches
from dbnav.language.graph import Node

FEWEST_ARCS = 8192
"""Below this, listing the arcs takes less time than considering anything else."""
LEAST_DENSITY = 0.25
"""With fewer entries above zero, many states are probably never reached, and only lists leave them out."""

FILLING_STATES = 12
"""With fewer, sequences or pieces side by side smooth faster than a chain. Other passes take twice as many."""
FEW_FRAMES, FEW_FRAMES_TO_CUT = 40_000, 120_000
"""They gain less on so few frames than it costs to list the arcs, or to cut a sequence as well."""
MANY_STATES, LONG_NUMBERS = 32, 1 << 20
"""With fewer states, pieces are also faster for a sequence whose frames have more numbers: they stay in the cache."""
CACHED_STATES, MOST_CHAIN_ARCS = 256, 600_000
"""A larger table leaves the cache. Products then gain from using it for several sequences at once."""
CHAIN_NUMBER_BYTES = 24
"""For each frame and state, a chain keeps a likelihood, an alpha, and a score or its posterior."""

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
    if request.chain:
        return planner.plan(request, inputs)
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


def suits_chain(node: Node, parameters: Parameters) -> bool:
    """Whether no transition of a chain's node is so unlikely that it needs numbers of unlimited range."""
    table = parameters[node.rules[0].parameter or ""]
    return isinstance(table, Categorical) and table.all_entries().min() >= simd.kernel("chains").LEAST_ENTRY


def chain_is_faster(states: int, lengths: Sequence[int], smooths: bool) -> bool:
    """A chain's lanes hold states, so a few of them fill no vector. It multiplies one frame at a time, on one core."""
    frames, longest = sum(lengths), max(lengths)
    if longest * states * CHAIN_NUMBER_BYTES > batches.MEMORY:
        return False
    if states > CACHED_STATES:
        return len(lengths) * states**2 <= MOST_CHAIN_ARCS
    if states >= MANY_STATES:
        return True
    if states >= (FILLING_STATES if smooths else 2 * FILLING_STATES):
        return longest * states <= LONG_NUMBERS
    fills_lanes = frames >= LANES * longest
    return frames <= (FEW_FRAMES if fills_lanes else FEW_FRAMES_TO_CUT)


def products_are_faster(plan: ProductPlan, sequences: Sequence[Evidence]) -> bool:
    """Whether the estimated time of full products is less than that of lists of arcs."""
    if plan.density < LEAST_DENSITY or plan.arcs < FEWEST_ARCS:
        return False
    lengths = [sequence.length for sequence in sequences]
    frames, longest = sum(lengths), max(lengths)
    vectors = frames / LANES if batches.pays_to_cut(plan, longest) else max(longest, frames / LANES)
    listed_ns = plan.arcs * plan.density * (LISTING_NS + LISTED_ARC_NS * vectors)
    python_ns = longest * (FRAME_NS + STAGE_NS * plan.depth)
    return python_ns + frames * (PRODUCT_ARC_NS * plan.arcs + PRODUCT_STATE_NS * plan.inner_states) < listed_ns


def _product_plan(
    planner: Planner, request: Request, inputs: Mapping[str, np.ndarray], options: Options
) -> ProductPlan | None:
    """The plan of full products, or None if the model has none within the budget."""
    try:
        plan = planner.plan(request._replace(products=True, budget=options.product_budget), inputs)
    except TooLarge:
        return None
    assert isinstance(plan, ProductPlan)
    return plan
