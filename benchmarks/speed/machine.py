"""How well dbnav uses the machine: its arithmetic, two cores, memory on a long sequence, and start-up."""

import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import dbnav
from dbnav.cpds.data import Data, Pieces
from speed import workloads
from speed.hmms import dbnav_tasks, step_seconds
from speed.measuring import isolated, once, peak_mb, resident_mb, timed
from speed.reporting import DISAGREES, LINEAR, Target, print_table, ratio
from speed.sentences import speakers, spoken

MATRIX_SIZES = 384, 768, 1536
PERIOD = 1000
LENGTHS = 100_000, 1_000_000
COMMANDS = "--help", "check umbrella", "check durational-avcm"


def _product_gflops(size):
    square = np.random.default_rng(0).random((size, size))
    return 2 * size**3 / timed(partial(np.matmul, square, square, out=np.empty_like(square)), 0.5)[0] / 1e9


def _gaussian_rows():
    best = max(map(_product_gflops, MATRIX_SIZES))
    rows = [{"": "NumPy's matrix product, at its best size", "GFLOP/s": best}]
    for name, workload in (("W1", workloads.w1(1, 1000)), ("W2", workloads.w2(1, 1000))):
        [values], means = workload.values, workload.flat.means
        pieces, out = Pieces.of(Data(values, values[:, :0])), np.empty((len(values), len(means)))
        score = partial(workload.model.distributions["x"].score_sequences, pieces, np.arange(len(means))[None], out)
        rate = 4 * len(values) * means.size / timed(score)[0] / 1e9
        rows.append({"": f"dbnav's Gaussian scoring, {name}", "GFLOP/s": rate, "share, %": 100 * rate / best})
    return rows


def gaussians():
    note = (
        "In float64. Scoring is credited with the operations that a matrix product needs for it, four for each frame, "
        "component and dimension, and with nothing for the exponentials and logarithms of a mixture."
    )
    print_table("Gaussian scoring", isolated(_gaussian_rows), note)
    return []


def _on_cores(workers, frames, inputs):
    """Each job's seconds and answer."""
    workload, models = workloads.w1(), speakers("chmm")
    found = {f"W1 {task}": timed(call) for task, call in dbnav_tasks(workload, workers).items()}
    found["W1 EM step"] = step_seconds(workload, workers), found["W1 EM step"][1]["x"]["means"]
    return found | {"W5 CHMM": timed(lambda: dbnav.score_models(models, frames, inputs, workers=workers))}


def cores():
    if len(os.sched_getaffinity(0)) < 2:
        return [Target("Two cores over one", "only one core", 1.7)]
    one, two = (isolated(_on_cores, workers, *spoken(), cores=workers) for workers in (1, 2))
    rows, targets = [], []
    for job, (one_s, answer) in one.items():
        two_s = two[job][0] if np.array_equal(answer, two[job][1]) else DISAGREES
        rows.append({"": job, "one core": 1000 * one_s, "two cores": ratio(two_s, 0.001)})
        targets.append(Target(f"Two cores over one, {job}", ratio(one_s, two_s), 1.7))
    print_table("Two cores", rows, "Milliseconds. The answers must be equal to the last bit.")
    return targets


def _smooth_long(length):
    """The frames repeat, and the chain forgets quickly. So every inner period has the marginals of a short run's."""
    workload = workloads.w1(1, PERIOD)

    def smooth(values):
        return workload.model.smooth({"x": values}, workers=1)["state"]

    short = smooth(np.tile(workload.values[0], (3, 1)))
    values = np.tile(workload.values[0], (length // PERIOD, 1))
    before_mb = resident_mb()
    seconds, marginals = timed(lambda: smooth(values))
    beyond_mb = peak_mb() - before_mb - marginals.nbytes / 2**20
    gap = np.abs(marginals.reshape(-1, PERIOD, short.shape[1])[1:-1] - short[PERIOD:-PERIOD]).max()
    return {"frames": length, "seconds": seconds if gap < 1e-9 else DISAGREES, "MB beyond input and output": beyond_mb}


def million():
    short, long = (isolated(_smooth_long, length) for length in LENGTHS)
    print_table("A million frames", [short, long], "Smoothing one sequence with W1's model.")
    growth = ratio(ratio(long["seconds"], long["frames"]), ratio(short["seconds"], short["frames"]))
    memory = "MB beyond input and output"
    return [
        Target("A million frames, time a frame over that of 100,000", growth, LINEAR, at_most=True),
        Target("A million frames, memory beyond input and output", long[memory], 1000, " MB", at_most=True),
    ]


def _start_seconds():
    commands = {'python -c "import numpy"': ["-c", "import numpy"]}
    commands |= {f"dbnav {each}": ["-m", "dbnav", *each.split()] for each in COMMANDS}
    with TemporaryDirectory() as folder:  # An installed package has its bytecode, whatever this shell says.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, env=environment)
        turns = [[once(partial(run, [sys.executable, *each]))[0] for each in commands.values()] for _ in range(10)]
    return dict(zip(commands, np.min(turns, axis=0), strict=True))


def startup():
    seconds = isolated(_start_seconds)
    print_table("Start-up", [{"command": f"`{command}`", "ms": 1000 * each} for command, each in seconds.items()])
    (_, numpy_s), *ours = seconds.items()
    return [
        Target(f"`{command}`, time over importing NumPy", each / numpy_s, 3, at_most=True) for command, each in ours
    ]
