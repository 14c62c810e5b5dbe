"""Cutting the sequences of a call into batches that share a plan.

The cuts depend on the data alone, never on the number of workers, and results are combined in batch order. So any
number of workers gives the same bits.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from dbnav import simd
from dbnav.compiler.plan import Plan, Request
from dbnav.compiler.planner import Planner
from dbnav.engine.binding import Binding
from dbnav.engine.evidence import Evidence

BATCH_WORK = 1 << 17
"""Scores per parameter set in a batch: enough to hide Python's overhead, few enough to stay in the cache."""
MEMORY = 256 << 20
"""The most that one worker keeps of scores and alphas. A sequence that needs more runs alone, in windows."""


class Batch:
    """Sequences, longest first, to be run under each of the parameter sets `sets`, `window` frames at a time.

    `members` are their positions in the call. `inner` says whether a step's inner layers are needed after it has run.
    """

    def __init__(
        self, plan: Plan, members: list[int], sequences: list[Evidence], sets: range, window: int, inner: bool = True
    ) -> None:
        self.plan, self.members, self.sequences = plan, members, sequences
        self.sets, self.window, self.inner = sets, window, inner
        lengths = [sequence.length for sequence in sequences]
        self.edges = [0, *accumulate(lengths)]
        self.lengths, self.bounds = np.array(lengths, dtype=np.intp), np.array(self.edges, dtype=np.intp)
        self.which = np.zeros(len(lengths), dtype=np.intp)
        """Each sequence's row in the binding."""
        if plan.graph.inputs:
            keys = [_key(sequence) for sequence in sequences]
            distinct = dict(zip(keys, (sequence.inputs for sequence in sequences), strict=True))
            numbers = {key: number for number, key in enumerate(distinct)}
            self.which[:] = [numbers[key] for key in keys]
            self.binding = Binding(plan, list(distinct.values()))
        else:
            self.binding = plan.cache.get("binding") or plan.cache.setdefault("binding", Binding(plan, [{}]))

    def split(self, array: np.ndarray) -> list[np.ndarray]:
        return [array[start:end] for start, end in pairwise(self.edges)]


def make_batches(
    planner: Planner, request: Request, sequences: Sequence[Evidence], sets: int, looks_back: bool, prunes: bool
) -> list[Batch]:
    """`looks_back` says whether alphas are kept for a backward pass, and `prunes` whether there is a beam."""
    lanes, batches = simd.kernel("kernels").lanes, []
    for members in _sharing_a_plan(planner, sequences):
        plan = planner.plan(request, sequences[members[0]].inputs)
        inner = not plan.exact or (prunes or not plan.taps_last if request.taps else looks_back)
        frame_bytes = 16 * (plan.slots + looks_back * (plan.states if inner else plan.sizes[0]) + 1)
        longest = MEMORY // (frame_bytes * max(lanes, min(sets, 2 * lanes)))
        while members and sequences[members[0]].length > longest:
            alone = sequences[(number := members.pop(0))]
            window = max(1, MEMORY // (simd.kernel("kernels", 1).lanes * frame_bytes))
            window = window if plan.exact or not looks_back else alone.length
            batches += [Batch(plan, [number], [alone], range(k, k + 1), window, inner) for k in range(sets)]
        frames = BATCH_WORK // max(plan.slots, plan.arcs // 32, 1)
        together = max(lanes, sets if sets < 2 * lanes else lanes)
        for block in (range(first, min(first + together, sets)) for first in range(0, sets, together)):
            for chosen in _cut(members, sequences, frames, lanes // math.gcd(lanes, len(block))):
                own = [sequences[number] for number in chosen]
                batches.append(Batch(plan, chosen, own, block, own[0].length, inner))
    return batches


def _sharing_a_plan(planner: Planner, sequences: Sequence[Evidence]) -> list[list[int]]:
    """Longest first. Sequences with the same inputs end up side by side, where they share their distributions' rows."""
    if not planner.graph.inputs:
        return [sorted(range(len(sequences)), key=lambda n: -sequences[n].length)] if sequences else []
    groups: dict[Hashable, list[int]] = {}
    for number, sequence in enumerate(sequences):
        groups.setdefault(planner.shape_of(sequence.inputs), []).append(number)
    return [sorted(group, key=lambda n: (-sequences[n].length, _key(sequences[n]))) for group in groups.values()]


def _key(sequence: Evidence) -> tuple[bytes, ...]:
    return tuple([values.tobytes() for values in sequence.inputs.values()])


def _cut(members: list[int], sequences: Sequence[Evidence], frames: int, multiple: int) -> Iterator[list[int]]:
    chosen, total = [], 0
    for number in members:
        chosen.append(number)
        total += sequences[number].length
        if total >= frames and len(chosen) % multiple == 0:
            yield chosen
            chosen, total = [], 0
    if chosen:
        yield chosen
