"""What the factored frontier saves and loses: error against time, with exact inference beside each setting.

    python benchmarks/inference/factored.py [PICTURE.png]

All sequences are sampled from the models themselves. The error is the mean absolute difference from the exact smoothed
probabilities. Times are for one sequence of 100 frames on one core, with the plan already compiled.
"""

import sys
import timeit
from importlib.resources import files

import numpy as np
from matplotlib.figure import Figure

import dbnav
from dbnav.interop import read_bif
from dbnav.plots.figures import save_figure

SWEEPS = (1, 2, 3, 5, 10)
DRAWS = 10


def line_of_chains(names, seed):
    """A model in which each chain depends on itself and its neighbours, and 100 frames of its observations."""
    rng, nodes = np.random.default_rng(seed), {}
    for n, name in enumerate(names):
        parents = [f"prev({other})" for other in names[max(0, n - 1) : n + 2]]
        nodes[name] = {"states": 2, "parents": parents, "table": rng.dirichlet([1, 1], [2] * len(parents))}
        nodes[name]["initial"] = {"table": rng.dirichlet([1, 1])}
        nodes[f"seen_{name}"] = {"states": 2, "observed": True, "parents": [name], "table": rng.dirichlet([1, 1], 2)}
    model = dbnav.load({"nodes": nodes})
    return model, {name: values for name, values in model.sample(100, seed=seed).items() if name not in names}


def chains():
    """Ten binary chains; each draw has its own random tables."""
    names = [f"x{n}" for n in range(10)]
    clusterings = {f"{size} per cluster": [names[n : n + size] for n in range(0, 10, size)] for size in (1, 2, 5)}
    return [line_of_chains(names, seed) for seed in range(DRAWS)], names, clusterings


def water():
    """pgmpy's copy has no observations, so four of the eight nodes get a child that is right 80% of the time."""
    document = read_bif(files("pgmpy") / "utils/example_models/water.bif.gz").graph.document.plain()
    names = list(document["nodes"])
    for name in ("CKNI", "CNOD", "CBODN", "CNON"):
        size = len(document["nodes"][name]["states"])
        table = np.where(np.eye(size), 0.8, 0.2 / (size - 1))
        document["nodes"][f"seen_{name}"] = {"states": size, "observed": True, "parents": [name], "table": table}
    model = dbnav.load(document)
    samples = model.sample(100, count=DRAWS, seed=0)
    cases = [(model, {name: values for name, values in each.items() if name not in names}) for each in samples]
    pairs = [["C_NI", "CKNI"], ["CBODD", "CBODN"], ["CKND", "CKNN"], ["CNOD", "CNON"]]
    clusterings = {
        "1 per cluster": [],
        "2 per cluster": pairs,
        "2 and 6": [pairs[0], [*pairs[1], *pairs[2], *pairs[3]]],
    }
    return cases, names, clusterings


def measure(cases, names, **settings):
    """Every draw's marginals, side by side, and the time for the first in ms."""
    found = [np.hstack(list(model.smooth(frames, nodes=names, **settings).values())) for model, frames in cases]
    model, frames = cases[0]
    return np.array(found), 1e3 * min(
        timeit.repeat(lambda: model.smooth(frames, nodes=names, **settings), number=1, repeat=5)
    )


def main(picture=None):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    problems = {"Ten coupled binary chains": chains(), "Water": water()}
    for axes, (title, (cases, names, clusterings)) in zip(figure.subplots(1, 2), problems.items(), strict=True):
        exact, exact_ms = measure(cases, names, inference="exact")
        print(f"\n{title}: exact takes {exact_ms:.1f} ms\n")
        print(
            "| clusters | "
            + " | ".join(f"{sweeps} sweep(s)" for sweeps in SWEEPS)
            + " |\n|"
            + "---|" * (len(SWEEPS) + 1)
        )
        for label, clusters in clusterings.items():
            runs = [measure(cases, names, inference="ff", clusters=clusters, sweeps=sweeps) for sweeps in SWEEPS]
            errors, times = [np.abs(found - exact).mean() for found, _ in runs], [ms for _, ms in runs]
            print(
                f"| {label} | " + " | ".join(f"{e:.4f}, {t:.1f} ms" for e, t in zip(errors, times, strict=True)) + " |"
            )
            axes.plot(times, errors, "o-", label=label)
        axes.plot(exact_ms, 0, "k*", markersize=12, clip_on=False, label="exact")
        axes.set(
            title=f"{title} (simulated)", xscale="log", xlabel="ms for 100 frames", ylabel="mean error of a marginal"
        )
        axes.set_ylim(0, 0.025)
        axes.set_xticks(ticks := [1, 3, 10, 30, 100, 300][: 3 if exact_ms < 30 else 6], map(str, ticks))
        axes.minorticks_off()
        axes.legend(title=f"points: {', '.join(map(str, SWEEPS))} sweeps", frameon=False)
    if picture:
        save_figure(figure, picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
