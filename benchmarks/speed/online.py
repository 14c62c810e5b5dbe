"""W13: one frame at a time, beside a loop in NumPy and beside filtering the whole sequence."""

import numpy as np

from speed.flat_hmms import Case, Shape, first_call
from speed.measuring import isolated
from speed.reporting import DISAGREES, Target, print_table, ratio

FRAMES = 2000


def _numpy_loop(case):
    """The loop that a user would write, with all that does not change worked out before it."""
    means, variances = (case.emissions.numbers[name] for name in ("means_", "covars_"))
    constants, halves = -0.5 * np.log(2 * np.pi * variances).sum(axis=1), 0.5 / variances
    predicted, log_likelihood = case.start, 0.0
    for frame in case.frames[0]["x"]:
        belief = predicted * np.exp(constants - ((frame - means) ** 2 * halves).sum(axis=1))
        total = belief.sum()
        belief /= total
        log_likelihood += np.log(total)
        predicted = belief @ case.moves
    return belief


def _measure(shape):
    """Seconds for the updates, and for their rival."""
    case = Case(shape)
    model, [frames] = case.ours(), case.frames

    def update(online):
        for frame in frames["x"]:
            marginals = online.update({"x": frame})
        return marginals["state"]

    ours_s, ours = first_call(model.online, update)
    if shape.emission == "diagonal":
        theirs_s, theirs = first_call(lambda: case, _numpy_loop)
    else:
        theirs_s, theirs = first_call(lambda: model, lambda own: own.filter(frames, workers=1)["state"][-1])
    return ours_s, theirs_s if np.allclose(ours, theirs, atol=1e-9) else DISAGREES


def w13():
    cases = [
        (Shape("diagonal", 3, 2, 1, FRAMES), "a NumPy loop", 2),
        (Shape("full", 3, 100, 1, FRAMES), "`filter`", 0.2),
    ]
    rows, targets = [], []
    for shape, rival, bound in cases:
        ours_s, theirs_s = isolated(_measure, shape)
        times = {"update": 1e6 * ours_s / FRAMES, "rival": rival, "its time": ratio(theirs_s, FRAMES / 1e6)}
        rows.append({"": str(shape), **times})
        targets.append(Target(f"W13, dim {shape.dim}, `update` over {rival}", ratio(theirs_s, ours_s), bound))
    print_table("W13", rows, "Microseconds of CPU time a frame.")
    return targets
