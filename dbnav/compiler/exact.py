"""Plans for exact inference, in which each frame is one step from the whole frontier to the whole frontier."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from dbnav.compiler.enumeration import Context
from dbnav.compiler.guessing import Guesser
from dbnav.compiler.ordering import Instruction, ordered
from dbnav.compiler.plan import ExactPlan, FactorKind, Stage, Step
from dbnav.compiler.reachable import Reachable, StepSearch, existing, search
from dbnav.compiler.rowset import RowSet
from dbnav.compiler.stages import Recorder, Registry
from dbnav.compiler.timing import Operation, Timing
from dbnav.language.expressions import Var
from dbnav.language.graph import Rule


def compile_exact(context: Context) -> ExactPlan:
    """Find the frontier's reachable states, and then record the arcs between them."""
    timing, reachable = context.timing, reachable_frontier(context)
    registry = Registry(timing)

    def record(step: StepSearch, ending: bool) -> Step:
        recorder = _ExactRecorder(context, ending, step.written, registry)
        recorder.run(step.program, step.tables())
        if ending:
            recorder.sum_rows()
        return Step(recorder.stages)

    frames = [[record(step, False)] for [step] in reachable.frames]
    endings = [[record(step, True)] for [step] in reachable.endings]
    return ExactPlan(
        graph=timing.graph,
        request=timing.request,
        frontier=(timing.frontier,),
        reached=reachable.states,
        frames=frames,
        endings=endings,
        factors=registry.joined_factors(frames + endings),
        weights=registry.weight_table(),
    )


def reachable_frontier(context: Context) -> Reachable:
    """The search, with the whole frontier as its one cluster."""
    timing, programs = context.timing, cache(partial(_programs, context.timing))

    def record(states: np.ndarray, written: RowSet) -> list[Stage]:
        [program] = programs(timing.order, False)
        read, write = program[0].operation, program[-1].operation
        recorder = _ArcsOnly(replace(context, strict=False), False, {write: written}, Registry(timing))
        recorder.run(program, {read: states})
        return recorder.stages

    return search(context, [timing.frontier], programs, Guesser(context, record))


def _programs(timing: Timing, frame: int, ending: bool) -> list[list[Instruction]]:
    """A frame's one step reads the old frontier, does the frame's operations, and writes the new frontier."""
    operations, read = timing.operations(frame, ending), None
    if frame > 0:
        read = Operation(
            "read", Var("", 1), gives=tuple(var.earlier(1) for var in existing(timing.frontier, frame - 1))
        )
        operations = [read, *operations]
    if ending:
        return [ordered(timing.graph, operations, first=read)]
    new = existing(timing.frontier, frame)
    # Marginals of the frontier go on the last layer, so that smoothing need keep no other.
    last = [each for each in operations if each.kind == "marginal" and set(each.needs).issubset(new)]
    program = ordered(timing.graph, [each for each in operations if each not in last], new, read)
    return [program + [Instruction(each, []) for each in (*last, Operation("write", Var(""), new))]]


class _ExactRecorder(Recorder):
    """The old frontier is the step's first layer, and the new frontier is its last."""

    def read(self, operation: Operation, table: np.ndarray) -> np.ndarray:
        self.source = super().read(operation, table)
        self.sources = table.shape[1]
        return self.source

    def write(self, operation: Operation) -> np.ndarray:
        numbers = super().write(operation)
        self.merge(numbers, len(self.written[operation]))
        return numbers


class _ArcsOnly(_ExactRecorder):
    """What can be reached does not depend on the factors."""

    def attach(self, operation: Operation) -> None:
        pass

    def note(self, kind: FactorKind, var: Var, rule: Rule | None, rows: np.ndarray) -> None:
        pass
