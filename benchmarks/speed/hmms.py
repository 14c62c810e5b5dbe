"""W1 to W3, and one short sequence: dbnav beside the HMM libraries."""

import importlib
import time
from typing import NamedTuple

import numpy as np

from speed import workloads
from speed.agreement import Comparison
from speed.measuring import installed, isolated, peak_mb, timed
from speed.peers import Problem
from speed.reporting import ABSENT, DISAGREES, Target, print_table, ratio, text

TASKS = "score", "smooth", "Viterbi", "EM step"
DOUBLE = dict(zip(TASKS, (1e-12, 1e-8, 0, 1e-8), strict=True))
SINGLE = dict(zip(TASKS, (1e-5, 2e-2, 1e-3, 2e-2), strict=True))
DIFFERENCES = (
    "The differences from dbnav are: relative, of the log-likelihood; the largest, of any marginal; the share of "
    "frames on another path; the largest, of any mean or transition probability."
)


class Peer(NamedTuple):
    library: str
    module: str
    tolerances: dict[str, float]
    variables: dict[str, str] = {}
    settings: dict[str, object] = {}


STOCK = {
    "hmmlearn": Peer("hmmlearn", "hmmlearn", DOUBLE),
    "pomegranate, float32": Peer("pomegranate", "pomegranate", SINGLE),
    "dynamax, float32": Peer("dynamax", "dynamax", SINGLE),
}
# dynamax's smoother treats predicted probabilities below 1e-8 as zero, whatever the precision.
TUNED_DOUBLE = Peer("dynamax", "dynamax_tuned", DOUBLE | {"smooth": 1e-5}, {"JAX_ENABLE_X64": "1"})
TUNED = {
    "tuned dynamax, float64": TUNED_DOUBLE,
    "tuned dynamax in batches, float64": TUNED_DOUBLE._replace(settings={"batched": True}),
    "tuned dynamax in batches, float32": Peer("dynamax", "dynamax_tuned", SINGLE, settings={"batched": True}),
}
HIGHER_TARGETS = {("W2", "Viterbi"): 20, ("W2", "EM step"): 12}


class Measured(NamedTuple):
    seconds: dict[str, float]
    answers: dict[str, object]
    peak_mb: float


def dbnav_tasks(workload, workers=1):
    """Each call reads its results, because some are only worked out when they are read."""
    model, frames, hidden = workload.model, workload.frames, workload.hidden

    def read(results):
        return [[each[name] for name in hidden] for each in results]

    return {
        "score": lambda: model.score(frames, workers=workers).sum(),
        "smooth": lambda: read(model.smooth(frames, workers=workers)),
        "Viterbi": lambda: read(model.viterbi(frames, workers=workers)),
        "EM step": lambda: model.fit(frames, max_iter=1, workers=workers).parameters,
    }


def step_seconds(workload, workers=1):
    """The best of ten steps within one `fit`. A call for a single step also reads the data and scores the result."""
    stamps = []
    workload.model.fit(
        workload.frames,
        max_iter=12,
        tolerance=0,
        workers=workers,
        callback=lambda *_: stamps.append(time.perf_counter()),
    )
    return np.diff(stamps[:11]).min()  # The last step of a run only scores.


def measure(calls, tasks):
    found = {task: timed(calls[task]) for task in tasks if task in calls}
    return Measured(*({task: pair[part] for task, pair in found.items()} for part in (0, 1)), peak_mb())


def measure_dbnav(workload, tasks):
    measured = measure(dbnav_tasks(workload), tasks)
    if "EM step" in tasks:
        measured.seconds.update({"EM step": step_seconds(workload), "whole fit": measured.seconds["EM step"]})
    return measured


def measure_peer(peer, problem, tasks):
    measured = measure(importlib.import_module(f"speed.peers.{peer.module}").hmm(problem, **peer.settings), tasks)
    for task, answer in measured.answers.items():  # as NumPy arrays, so that the parent need not load the library
        measured.answers[task] = answer._make(map(np.asarray, answer)) if task == "EM step" else np.asarray(answer)
    return measured


def race(workload, peers, tasks):
    """dbnav's measurements; each peer's seconds, or why it has none; and the cells that end each peer's row."""
    ours = isolated(measure_dbnav, workload, tasks)
    comparison, parameters = Comparison(workload, ours.answers), workload.model.parameters
    problem = Problem(workload.flat, workload.values, [parameters[name] for name in workload.frames[0]])
    seconds, cells = {}, {}
    for name, peer in peers.items():
        if not installed(peer.library):
            seconds[name], cells[name] = dict.fromkeys(tasks, ABSENT), {}
            continue
        theirs = isolated(measure_peer, peer, problem, tasks, variables=peer.variables)
        gaps = {task: comparison.difference(task, theirs.answers) for task in theirs.answers}
        seconds[name] = {
            task: theirs.seconds[task] if gaps[task] <= peer.tolerances[task] else DISAGREES for task in gaps
        }
        cells[name] = {"peak MB": theirs.peak_mb, "differences": " / ".join(f"{gap:.1g}" for gap in gaps.values())}
    return ours, seconds, cells


def fastest(times):
    """A peer that disagrees might have been the fastest, so it leaves the question open."""
    return DISAGREES if DISAGREES in times else min((each for each in times if each != ABSENT), default=ABSENT)


def compare(name, make):
    workload = make()
    thousands = workload.values[..., 0].size / 1000
    ours, seconds, cells = race(workload, STOCK | TUNED, TASKS)
    rows = [{"": "**dbnav**", **{task: thousands / ours.seconds[task] for task in TASKS}, "peak MB": ours.peak_mb}]
    rows += [
        {"": peer, **{task: ratio(thousands, each) for task, each in times.items()}, **cells[peer]}
        for peer, times in seconds.items()
    ]
    rivals = {"the fastest stock peer": {task: fastest([seconds[peer][task] for peer in STOCK]) for task in TASKS}}
    rivals |= {peer: {task: seconds[peer][task] for task in TASKS[:3]} for peer in TUNED}
    ratios = {
        rival: {task: ratio(times[task], ours.seconds[task]) for task in times} for rival, times in rivals.items()
    }
    rows += [{"": f"dbnav over {rival}", **each} for rival, each in ratios.items()]
    note = (
        f"{make.__doc__} Thousands of frames a second. {DIFFERENCES} dbnav's EM step is timed inside `fit`; a whole "
        f"`fit(max_iter=1)`, which also scores its result, runs at {text(thousands / ours.seconds['whole fit'])}."
    )
    print_table(name, rows, note)
    stock, *doubles, _ = ratios
    return [
        Target(f"{name} {task}, over {rival}", each, HIGHER_TARGETS.get((name, task), 5) if rival == stock else 2)
        for rival in (stock, *doubles)
        for task, each in ratios[rival].items()
    ]


def short():
    rng = np.random.default_rng(0)
    tiny = workloads.table(rng, 3), workloads.table(rng, 3, 3), workloads.gaussians(rng, 3, 1, 2)
    cases = {"3 states, 2 dimensions, 20 frames": workloads.hmm(*tiny, 1, 20), "W1, 50 frames": workloads.w1(1, 50)}
    rows, targets = [], []
    for case, workload in cases.items():
        ours, seconds, _ = race(workload, {"hmmlearn": STOCK["hmmlearn"]}, TASKS[:3])
        for task, theirs_s in seconds["hmmlearn"].items():
            times = {"dbnav": 1e6 * ours.seconds[task], "hmmlearn": ratio(theirs_s, 1e-6)}
            rows.append({"model": case, "task": task, **times})
            targets.append(Target(f"One call, {case}, {task}, over hmmlearn", ratio(theirs_s, ours.seconds[task]), 1))
    print_table("One short sequence", rows, "Microseconds for one warm call.")
    return targets
