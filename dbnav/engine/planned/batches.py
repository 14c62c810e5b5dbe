"""Cutting the sequences of a call into batches that share a plan.

A *job* is one sequence under one set of parameters, and the kernels run one job in each lane of a vector. A batch holds
enough jobs to fill the lanes, and few enough frames for their scores to stay in the cache.

The cuts depend on the data alone, never on the number of workers, and results are combined in batch order. So any
number of workers gives the same bits.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from dbnav import simd
from dbnav.compiler.plan import Plan
from dbnav.compiler.planner import Planner
from dbnav.engine.evidence import Evidence
from dbnav.engine.planned.binding import Binding

BATCH_WORK = 1 << 17
"""Scores per parameter set in a batch: enough to hide Python's overhead, few enough to stay in the cache."""
ARCS_PER_SCORE = 32
"""About this many arcs take as long as one score."""
MEMORY = 256 << 20
"""The most that one worker keeps of scores and forward probabilities. A sequence that needs more runs in windows."""
SHORTEST_CUT, LEAST_WORK_CUT = 2400, 1 << 22
"""The frames, and their work in arcs, from which it pays to find out whether a sequence can be cut into pieces."""
MOST_ARCS_CUT = 200_000
"""Every lane has its own weights. More of them than this would leave the cache, and be no faster."""
NUMBER_BYTES = 16
"""The kernels keep a number as a mantissa and an exponent."""


class Batch:
    """Sequences, longest first, each of which is run under each of the parameter sets numbered `sets`.

    `members` are their positions in the call. Their frames are counted end to end. A batch of one sequence may be run
    `window` frames at a time.
    """

    def __init__(
        self, planner: Planner, plan: Plan, members: list[int], sequences: list[Evidence], sets: range, window: int
    ) -> None:
        self.planner, self.plan, self.members, self.sequences = planner, plan, members, sequences
        self.sets, self.window = sets, window
        lengths = [sequence.length for sequence in sequences]
        self.edges = [0, *accumulate(lengths)]
        """Sequence n has the frames edges[n]:edges[n + 1]. `bounds` is the same as an array."""
        self.lengths, self.bounds = np.array(lengths, dtype=np.intp), np.array(self.edges, dtype=np.intp)
        self.binding, self.binding_rows = _bound(plan, sequences)
        """The plan bound to the distinct inputs, and each sequence's row in that binding."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process compiles the plan itself."""
        return _revive, (self.planner, self.plan.request, self.members, self.sequences, self.sets, self.window)

    @property
    def frames(self) -> int:
        return self.edges[-1]

    def split(self, array: np.ndarray) -> list[np.ndarray]:
        """Each sequence's part of an array that has a row for each frame."""
        return [array[start:end] for start, end in pairwise(self.edges)]

    def windows(self) -> list[tuple[int, int]]:
        """(start, stop) of each window. A backward pass does all but the last twice, so the first is the short one."""
        return [(max(0, stop - self.window), stop) for stop in range(self.edges[1], 0, -self.window)][::-1]

    def only(self, position: int, sets: range) -> "Batch":
        """The batch with just one of its sequences."""
        return Batch(self.planner, self.plan, [self.members[position]], [self.sequences[position]], sets, self.window)


def sharing_a_plan(planner: Planner, sequences: Sequence[Evidence]) -> list[list[int]]:
    """The positions of the sequences, in groups that have one plan, and longest first.

    Sequences with the same inputs end up side by side, where they share their distributions' rows.
    """
    if not sequences:
        return []
    if not planner.graph.inputs:
        lengths = [sequence.length for sequence in sequences]
        return [sorted(range(len(sequences)), key=lengths.__getitem__, reverse=True)]
    groups: dict[Hashable, list[int]] = {}
    for number, sequence in enumerate(sequences):
        groups.setdefault(planner.shape_of(sequence.inputs), []).append(number)
    return [sorted(group, key=lambda n: (-sequences[n].length, _inputs_key(sequences[n]))) for group in groups.values()]


def make_batches(
    planner: Planner, plan: Plan, members: list[int], sequences: Sequence[Evidence], sets: int, kept: int
) -> list[Batch]:
    """The batches for one group of `sharing_a_plan`, where the pass keeps `kept` numbers of each frame."""
    if plan.request.chain:
        return _chain_batches(planner, plan, members, sequences)
    if plan.request.products:
        return _product_batches(planner, plan, members, sequences, sets)
    lanes, frame_bytes = simd.kernel("kernels").lanes, NUMBER_BYTES * (plan.slots + kept + 1)
    longest = MEMORY // (frame_bytes * max(lanes, min(sets, 2 * lanes)))
    batches, all_frames = [], sum([sequences[number].length for number in members])
    # A sequence goes alone if it is too long for memory, or would leave most lanes idle and can be cut to fill them.
    for number in members:
        length = sequences[number].length
        if length <= longest and not (pays_to_cut(plan, length) and length * lanes >= 2 * sets * all_frames):
            break
        window = max(1, MEMORY // (simd.kernel("kernels", 1).lanes * frame_bytes))
        batches += [Batch(planner, plan, [number], [sequences[number]], range(k, k + 1), window) for k in range(sets)]
    others = members[len(batches) // sets :]
    frames = BATCH_WORK // max(plan.slots, plan.arcs // ARCS_PER_SCORE, 1)
    for block in _blocks_of_sets(sets, lanes):
        # With this many sequences, the number of jobs is a multiple of the number of lanes.
        multiple = lanes // math.gcd(lanes, len(block))
        for chosen in _cut(others, sequences, frames, multiple):
            own = [sequences[number] for number in chosen]
            batches.append(Batch(planner, plan, chosen, own, block, own[0].length))
    return batches


def pays_to_cut(plan: Plan, length: int) -> bool:
    """Whether a sequence that runs alone is better run as pieces side by side, as pieces.py does."""
    if length < SHORTEST_CUT or not plan.exact or plan.arcs > MOST_ARCS_CUT:
        return False
    return length * (plan.arcs + ARCS_PER_SCORE * (plan.slots + 2)) >= LEAST_WORK_CUT


def _chain_batches(planner: Planner, plan: Plan, members: list[int], sequences: Sequence[Evidence]) -> list[Batch]:
    """A chain runs one sequence after another, under one set of parameters. Two cores like an even number."""
    frames = sum([sequences[number].length for number in members])
    pairs = math.ceil(frames * plan.states / (2 * BATCH_WORK))
    batches = []
    for chosen in _cut(members, sequences, max(frames // (2 * pairs), BATCH_WORK // (2 * plan.states)), 1):
        own = [sequences[number] for number in chosen]
        batches.append(Batch(planner, plan, chosen, own, range(1), own[0].length))
    return batches


def _product_batches(
    planner: Planner, plan: Plan, members: list[int], sequences: Sequence[Evidence], sets: int
) -> list[Batch]:
    """Full products gain from as many sequences side by side as memory allows, under one set of parameters."""
    frame_bytes = NUMBER_BYTES * (plan.slots + 2 * plan.states)
    frames = max(1, MEMORY // (2 * frame_bytes))  # A window is still held while the next one is made.
    groups, total = [list[int]()], 0
    for number in members:
        total += sequences[number].length
        if groups[-1] and total > frames:
            groups.append([])
            total = sequences[number].length
        groups[-1].append(number)
    batches = []
    for chosen in groups:
        own = [sequences[number] for number in chosen]
        window = max(frames, math.isqrt(own[0].length // 4))  # Shorter ones would need more room for their checkpoints.
        batches += [Batch(planner, plan, chosen, own, range(k, k + 1), window) for k in range(sets)]
    return batches


def _blocks_of_sets(sets: int, lanes: int) -> list[range]:
    """The parameter sets that run together: all if they are few, and otherwise a vector's worth at a time."""
    if sets < 2 * lanes:
        return [range(sets)]
    return [range(first, min(first + lanes, sets)) for first in range(0, sets, lanes)]


def _cut(members: list[int], sequences: Sequence[Evidence], frames: int, multiple: int) -> Iterator[list[int]]:
    """Runs of the members that have at least so many frames, and a multiple of so many sequences."""
    chosen, total = [], 0
    for number in members:
        chosen.append(number)
        total += sequences[number].length
        if total >= frames and len(chosen) % multiple == 0:
            yield chosen
            chosen, total = [], 0
    if chosen:
        yield chosen


def _bound(plan: Plan, sequences: Sequence[Evidence]) -> tuple[Binding, np.ndarray]:
    """A binding with a row for each distinct set of inputs, and each sequence's row."""
    if not plan.graph.inputs:
        if "binding" not in plan.cache:
            plan.cache["binding"] = Binding(plan, [{}])
        return plan.cache["binding"], np.zeros(len(sequences), dtype=np.intp)
    keys = [_inputs_key(sequence) for sequence in sequences]
    distinct = {key: sequence.inputs for key, sequence in zip(keys, sequences, strict=True)}
    row_of = {key: row for row, key in enumerate(distinct)}
    return Binding(plan, list(distinct.values())), np.array([row_of[key] for key in keys], dtype=np.intp)


def _inputs_key(sequence: Evidence) -> tuple[bytes, ...]:
    return tuple([values.tobytes() for values in sequence.inputs.values()])


def _revive(
    planner: Planner, request: Any, members: list[int], sequences: list[Evidence], sets: range, window: int
) -> Batch:
    return Batch(planner, planner.plan(request, sequences[0].inputs), members, sequences, sets, window)
