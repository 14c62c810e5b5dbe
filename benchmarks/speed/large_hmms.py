"""W6 to W8: many observed nodes, many states and many frames, beside hmmlearn."""

import time

import numpy as np

import dbnav
from speed.flat_hmms import TASKS, Case, Shape, Times, first_call, race
from speed.measuring import installed, isolated, peak_mb
from speed.reporting import ABSENT, Target, print_table, ratio


def _measure(shape):
    """The first call of each task. The EM step is timed within a longer `fit`, as that of W1 is."""
    race(Case(shape._replace(length=100, states=min(shape.states, 10))))  # so that no import is timed
    case, stamps = Case(shape), []
    times = race(case)
    settings = {"max_iter": 4, "tolerance": 0, "workers": 1}
    case.ours().fit(case.frames, callback=lambda *_: stamps.append(time.process_time()), **settings)
    return times | {
        "EM step": Times(np.diff(stamps[:3]).min(), times["EM step"].theirs_s),
        "whole fit": times["EM step"],
    }


def _beside_hmmlearn(name, shapes, tasks):
    if not installed("hmmlearn"):
        return [Target(f"{name}, over hmmlearn", ABSENT, 3)]
    rows, targets = [], []
    for shape in shapes:
        times = isolated(_measure, shape)
        ratios = {task: ratio(theirs_s, ours_s) for task, (ours_s, theirs_s) in times.items()}
        rows.append({"": f"{shape}: dbnav, ms", **{task: 1000 * each.ours_s for task, each in times.items()}})
        rows.append({"": "over hmmlearn", **ratios})
        targets += [
            Target(f"{name}, {shape.states:,} states, {task}, over hmmlearn", ratios[task], 3) for task in tasks
        ]
    print_table(
        name, rows, "CPU time of the first call. A whole fit is `fit(max_iter=1)`, which also scores its result."
    )
    return targets


def w6():
    return _beside_hmmlearn("W6", [Shape("marks", 10, 10, 1, 1_300_000)], TASKS)


def _peak_of_dense(states, length):
    """The caller's own copy of the table counts too."""
    rng = np.random.default_rng(7)
    moves = rng.random((states, states))
    moves /= moves.sum(axis=1, keepdims=True)
    state = {"states": states, "parents": ["prev(state)"], "initial": {"table": moves[0]}, "table": moves}
    gaussians = {"means": rng.normal(size=(states, 2)), "variances": np.ones((states, 2))}
    model = dbnav.load(
        {"nodes": {"state": state, "x": {"observed": True, "parents": ["state"], "gaussian": gaussians}}}
    )
    frames = {"x": rng.normal(size=(length, 2))}
    assert model.smooth(frames).exact
    assert model.viterbi(frames).exact
    return peak_mb()


def w7():
    targets = _beside_hmmlearn("W7", [Shape("diagonal", 1000, 2, 1, 2000)], TASKS[:3])
    peak = isolated(_peak_of_dense, 5000, 2000)
    return [*targets, Target("W7, 5,000 states: the peak of smooth and Viterbi", peak, 1000, " MB", at_most=True)]


def _gain_of_two_cores(shape):
    case = Case(shape)
    one, two = (
        {task: min(first_call(case.ours, calls[task], time.perf_counter)[0] for _ in range(3)) for task in TASKS[:3]}
        for calls in (case.our_calls(1), case.our_calls(2))
    )
    return {task: one[task] / two[task] for task in one}


def w8():
    shapes = [Shape("diagonal", states, 1, 1, 2_000_000) for states in (2, 8)]
    targets = _beside_hmmlearn("W8", shapes, TASKS[:3])
    for shape in shapes:
        gains = isolated(_gain_of_two_cores, shape, cores=2)
        targets += [Target(f"W8, {shape.states} states, {task}, two cores", gain, 1.7) for task, gain in gains.items()]
    return targets
