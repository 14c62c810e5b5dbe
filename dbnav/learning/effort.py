"""How much data and work the search for a start may use.

Work is estimated from sizes, never read from a clock, so that one seed gives one result on any machine. The unit is
roughly a second of one core.
"""

from collections.abc import Sequence

from dbnav.compiler.plan import SparsePlan
from dbnav.cpds import Categorical
from dbnav.engine.interface import Parameters
from dbnav.learning.groups import Group
from dbnav.learning.objective import Objective

PER_DISTRIBUTION = 1.5e-4
PER_SEQUENCE = 2e-6
PER_FRAME = 3e-8
PER_SPARSE_ARC = 1e-7
PER_ARC = 3e-10
PER_LOOK_UP = 4e-9
PER_SCORE = 1e-8
PER_NUMBER = 4e-10
"""The last four are for each frame: an arc of the plan; a row of an observed table; a row and a number of any other
observation's distribution."""

LEAST_WORK = 0.45
FULL_STEPS = 14
STEPS_PER_STATE = 1.5
MOST_FULL_STEPS = 60
"""The search may use the `LEAST_WORK`, or that of some steps on all the data: about twice what EM itself will need."""

LEAST_FRAMES = 6000
FRAMES_PER_STATE = 150
FRAMES_PER_PARAMETER = 4
CHEAP_STEP = 1.5e-3
"""A sample may be larger than it needs to be, for as long as a step on it is this cheap."""
MOST_FRAMES = 200_000


def step_work(objective: Objective, parameters: Parameters) -> float:
    """Of one step of EM."""
    fixed = PER_DISTRIBUTION * len(parameters) + PER_SEQUENCE * len(objective.engine.sequences)
    return fixed + objective.length * _frame_work(objective, parameters)


def sample_size(objective: Objective, parameters: Parameters, groups: Sequence[Group]) -> int:
    """In frames."""
    needed = FRAMES_PER_PARAMETER * sum(parameters[name].free_parameters() for name in objective.names)
    cheap = CHEAP_STEP / _frame_work(objective, parameters)
    wanted = max(LEAST_FRAMES, FRAMES_PER_STATE * _states(groups), needed, cheap, objective.length / 10)
    return int(min(wanted, MOST_FRAMES / 2))


def budget(objective: Objective, sample: Objective, parameters: Parameters, groups: Sequence[Group]) -> float:
    """In steps on the sample."""
    steps = min(FULL_STEPS + STEPS_PER_STATE * _states(groups), MOST_FULL_STEPS)
    return max(LEAST_WORK, steps * step_work(objective, parameters)) / step_work(sample, parameters)


def _states(groups: Sequence[Group]) -> int:
    return max((group.chain.size for group in groups), default=1)


def _frame_work(objective: Objective, parameters: Parameters) -> float:
    graph, plan = objective.engine.graph, objective.engine.plan()
    work = PER_FRAME + (PER_SPARSE_ARC if isinstance(plan, SparsePlan) else PER_ARC) * plan.arcs
    for name, node in graph.nodes.items():
        if not graph.is_leaf_observation(name):
            continue
        for each in (parameters[rule.parameter] for rule in node.rules if rule.parameter):
            if isinstance(each, Categorical):
                work += PER_LOOK_UP * min(each.declaration.rows, plan.arcs)
            else:
                work += PER_SCORE * min(each.declaration.rows, plan.arcs)
                work += PER_NUMBER * sum(array.size for key, array in each.arrays.items() if each.by_row(key))
    return work
