"""What the sparse frontier does in each step, and where each variable lies in a row. No state is listed here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbnav.compiler.ordering import Instruction, ordered
from dbnav.compiler.reachable import existing
from dbnav.compiler.timing import Operation, Timing
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var

WORD_BITS = 64


class Field(NamedTuple):
    """A variable's state is `(row[word] >> shift) & mask`."""

    word: int
    shift: int
    mask: int


@dataclass(eq=False)
class Section:
    """The operations of one stage. After them, rows that agree in the bits `kept` are merged."""

    operations: list[Operation]
    kept: np.ndarray


class Schedule:
    """The sections of every frame's step, for one timing."""

    def __init__(self, timing: Timing) -> None:
        self.timing, self.graph = timing, timing.graph
        frames = [_program(timing, t, ending=False) for t in range(timing.order + 1)]
        endings = [_program(timing, t + 1, ending=True) for t in range(timing.order + 1)]
        variables = [var for program in (*frames, *endings) for operation, _ in program for var in operation.gives]
        self.fields = self._fields(dict.fromkeys(variables))
        self.words = 1 + max((field.word for field in self.fields.values()), default=0)
        self.kept_after: dict[Operation, np.ndarray] = {}
        """For each branching after which rows are merged at once: the bits that are kept."""
        self._frames = [self._sections(program) for program in frames]
        self._endings = [self._sections(program) for program in endings]
        self.branchings = max(1, *(sum(each.kind == "add" and each.branches for each, _ in own) for own in frames))
        """The most operations of a step that make new rows."""
        moves = [(*self.fields[var], *self.fields[var.earlier(1)][:2]) for var in timing.frontier]
        self.moves = np.array(moves, dtype=np.intp).reshape(-1, 5)
        """How the frontier that a step leaves becomes the past of the next one, in the form that `rows.moved` takes."""

    def step(self, frame: int, ending: bool) -> list[Section]:
        """The sections of a frame's step, or of the ending that takes its place."""
        if ending:
            return self._endings[min(frame, len(self._endings)) - 1]
        return self._frames[min(frame, len(self._frames) - 1)]

    def mask(self, variables: Iterable[Var]) -> np.ndarray:
        """A row that has ones in the fields of the variables."""
        words = [0] * self.words
        for var in variables:
            field = self.fields[var]
            words[field.word] |= field.mask << field.shift
        return np.array(words, dtype=np.uint64)

    def column(self, words: np.ndarray, var: Var) -> np.ndarray:
        """A variable's state in each row."""
        field = self.fields[var]
        return ((words[:, field.word] >> field.shift) & field.mask).view(np.intp)

    def assignment(self, words: np.ndarray, operation: Operation, inputs: Mapping[str, np.ndarray]) -> Assignment:
        """The rows, as an operation's rules see them."""
        columns = {var: self.column(words, var) for var in operation.needs}
        return Assignment(
            self.graph, columns, {name: each[None] for name, each in inputs.items()}, 0, operation.var.lag
        )

    def _fields(self, variables: Iterable[Var]) -> dict[Var, Field]:
        fields, word, shift = {}, 0, 0
        for var in variables:
            bits = max(1, (len(self.graph.states(var.name)) - 1).bit_length())
            if shift + bits > WORD_BITS:
                word, shift = word + 1, 0
            fields[var] = Field(word, shift, 2**bits - 1)
            shift += bits
        return fields

    def _sections(self, program: Sequence[Instruction]) -> list[Section]:
        """Rows are merged on either side of a branching, if a variable that told them apart has been retired."""
        sections: list[Section] = []
        operations: list[Operation] = []
        alive: set[Var] = set()
        can_merge = False
        for operation, retired in program:
            branches = operation.kind == "add" and operation.branches
            if branches and can_merge:
                sections.append(Section(operations, self.mask(alive)))
                operations, can_merge = [], False
            if operation.kind != "read":
                operations.append(operation)
            alive = alive.union(operation.gives).difference(retired)
            can_merge = can_merge or bool(retired)
            if branches and can_merge:
                self.kept_after[operation] = self.mask(alive)
                sections.append(Section(operations, self.kept_after[operation]))
                operations, can_merge = [], False
        if operations or can_merge or not sections:
            sections.append(Section(operations, self.mask(alive)))
        return sections


def _program(timing: Timing, frame: int, ending: bool) -> list[Instruction]:
    """A step's operations in order. It starts with the old frontier, and retires all but the new one."""
    past = tuple(var.earlier(1) for var in existing(timing.frontier, frame - 1))
    read = Operation("read", Var("", 1), gives=past)
    kept = () if ending else existing(timing.frontier, frame)
    return ordered(timing.graph, [read, *timing.operations(frame, ending)], kept, read)
