"""Random shapes of models and data beside hmmlearn, to find the cases that no fixed workload shows."""

import math

import numpy as np

from speed.flat_hmms import EMISSIONS, MIXTURES, TASKS, Case, Shape, race
from speed.measuring import installed, isolated
from speed.reporting import ABSENT, Target, print_table, ratio

MOST_PEER_S = 0.25
"""Shapes that hmmlearn would take longer than this to score are drawn again, so that a run takes a few minutes."""
MOST_NUMBERS = 8_000_000
LONG_S = 0.01
SHOWN = 15


def _spread(rng, lowest, highest):
    """A whole number whose logarithm is uniform."""
    return int(math.exp(rng.uniform(math.log(lowest), math.log(highest + 1))))


def _is_affordable(shape):
    frames, matrices = shape.sequences * shape.length, shape.emission in ("full", "tied")
    per_row = {"categorical": 1, "mixture": MIXTURES * shape.dim, "poisson": 8 * shape.dim}.get(
        shape.emission, shape.dim
    )
    per_call = shape.states * (2e-4 + 1e-10 * shape.dim**3) if matrices or shape.emission == "mixture" else 0
    per_frame = 1e-9 * shape.states * (shape.states + 20 + 4 * per_row + 0.1 * shape.dim**2 * int(matrices))
    numbers = max(frames * shape.dim, shape.states * shape.dim**2 if matrices else 0)
    return numbers <= MOST_NUMBERS and shape.sequences * (1e-5 + per_call) + frames * per_frame <= MOST_PEER_S


def draw(count, seed):
    """2 to 2,000 states, 1 to 500 dimensions, and 1 to 100,000 sequences of 10 to 1,000,000 frames."""
    rng, found = np.random.default_rng(seed), []
    while len(found) < count:
        sequences = 1 if rng.random() < 0.1 else _spread(rng, 1, 100_000)
        sizes = _spread(rng, 2, 2000), _spread(rng, 1, 500), sequences, _spread(rng, 10, 1_000_000)
        if _is_affordable(shape := Shape(EMISSIONS[len(found) % len(EMISSIONS)], *sizes)):
            found.append(shape)
    return found


def measure(shapes):
    for emission in EMISSIONS:  # so that no import is timed
        race(Case(Shape(emission, 3, 2, 2, 50)))
    return [race(Case(shape)) for shape in shapes]


def random_shapes(count=100, seed=3):
    """The seeds 0 to 2 showed what to make faster, so they would flatter."""
    if not installed("hmmlearn"):
        return [Target("Random shapes, the lowest over hmmlearn", ABSENT, 1)]
    shapes = draw(count, seed)
    rows = [
        {"shape": str(shape), "task": task, "dbnav, ms": 1000 * ours_s, "over hmmlearn": ratio(theirs_s, ours_s)}
        for shape, times in zip(shapes, isolated(measure, shapes), strict=True)
        for task, (ours_s, theirs_s) in times.items()
    ]
    if disagreeing := [row for row in rows if isinstance(row["over hmmlearn"], str)]:
        print_table("Random shapes without an agreed answer", disagreeing)
    rows = sorted((row for row in rows if row not in disagreeing), key=lambda row: row["over hmmlearn"])
    long = [row for row in rows if row["dbnav, ms"] * max(1, row["over hmmlearn"]) > 1000 * LONG_S]
    groups = {task: [row for row in rows if row["task"] == task] for task in TASKS} | {"all": rows, "over 10 ms": long}
    note = (
        f"{count} shapes, seed {seed}. The CPU time of each model's first call; for EM, of a whole `fit(max_iter=1)`."
    )
    print_table("Random shapes", [{"": name, **_summary(own)} for name, own in groups.items()], note)
    print_table("The lowest ratios", rows[:SHOWN])
    print_table("The lowest where either library takes over 10 ms", long[:SHOWN])
    return [
        Target("Random shapes, the lowest over hmmlearn", rows[0]["over hmmlearn"], 1),
        Target("Random shapes over 10 ms, the lowest over hmmlearn", long[0]["over hmmlearn"], 2),
    ]


def _summary(rows):
    ratios = np.array([row["over hmmlearn"] for row in rows])
    counts = {"cases": len(ratios), "under 1": (ratios < 1).sum(), "under 2": (ratios < 2).sum()}
    return {"lowest": ratios.min(), "median": np.median(ratios), **counts}
