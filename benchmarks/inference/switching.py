"""Is the default right on switching models, or does it refuse?

    python benchmarks/inference/switching.py [SEED ...]

Each simulated model has two modes and a level, which is seen through noise. A fine grid of levels makes it an HMM,
whose smoother gives the true marginals. An error is the probability that lies in the wrong place, as the `error` of a
result counts it. Under odd seeds, a fifth of the readings are missing. The check was designed on other models
than those of the default seeds.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import norm

import dbnav
from dbnav.engine.approximate.estimates import marginals_apart
from dbnav.engine.results import GaussianMarginals, Marginals

FRAMES, FIRST_DEVIATION = 200, 2.0
PLAIN = {"drifts": [0, 0], "slopes": [1, 1], "steps": [0.2, 0.2], "offsets": [0, 0], "noises": [1, 1]}
"""Each mode's numbers. `steps` and `noises` are the deviations of the level's moves and of the readings."""


def kinds(rng):
    """Each kind's transitions, and the numbers in which it differs from `PLAIN`."""
    rare, leaving, step = rng.uniform(0.02, 0.1), rng.uniform(0.02, 0.2), rng.uniform(0.05, 0.3)
    now_and_then, lasting = [[1 - rare, rare]] * 2, [[1 - leaving, leaving], [leaving, 1 - leaving]]
    seldom, restless = [[1 - rare / 3, rare / 3], [rare / 3, 1 - rare / 3]], [[0.5, 0.5], [1 - leaving, leaving]]
    return {
        "outliers": (now_and_then, {"steps": [step, step], "noises": [1, rng.uniform(3, 10)]}),
        "jumps": (now_and_then, {"steps": [step, rng.uniform(1, 4)]}),
        "drift": (lasting, {"steps": [step, step], "drifts": rng.uniform(0.05, 0.3) * np.array([-1, 1])}),
        "volatility": (lasting, {"steps": [step, rng.uniform(0.5, 1.5)]}),
        "bias": (lasting, {"steps": [step, step], "offsets": [0, rng.uniform(1, 4)]}),
        "dynamics": (lasting, {"slopes": rng.uniform(-0.95, 0.95, 2), "steps": rng.uniform(0.3, 2, 2)}),
        "slow drift": (seldom, {"steps": [step / 5, step / 5], "drifts": rng.uniform(0.01, 0.1, 2) * [-1, 1]}),
        "restless": (restless, {"steps": [step, rng.uniform(0.1, 1.5)], "offsets": [0, rng.uniform(0, 3)]}),
    }


def model_of(table, drifts, slopes, steps, offsets, noises):
    first = {"parents": [], "gaussian": {"means": 0, "variances": FIRST_DEVIATION**2}}
    moves = {"means": drifts, "slopes": slopes, "variances": np.square(steps)}
    sensor = {"means": offsets, "slopes": [1, 1], "variances": np.square(noises)}
    nodes = {
        "mode": {"states": 2, "parents": ["prev(mode)"], "initial": {"table": [0.5, 0.5]}, "table": table},
        "level": {"dim": 1, "parents": ["mode", "prev(level)"], "initial": first, "gaussian": moves},
        "y": {"dim": 1, "observed": True, "parents": ["mode", "level"], "gaussian": sensor},
    }
    return dbnav.load({"nodes": nodes})


def on_a_grid(drawn, table, drifts, slopes, steps, offsets, noises):
    table = np.array(table)
    grid = np.arange(drawn["level"].min() - 10, drawn["level"].max() + 10, min(0.1, 0.8 * min(steps)))
    moves = [norm.pdf(grid, (drifts[k] + slopes[k] * grid)[:, None], steps[k]) for k in (0, 1)]
    moves = [csr_array(np.where(each < 1e-30, 0, each)) for each in moves]
    scores = np.stack([norm.pdf(drawn["y"], grid + offsets[k], noises[k]) for k in (0, 1)], axis=1)
    scores[np.isnan(scores)] = 1
    beliefs, later = np.empty_like(scores), np.ones_like(scores[0])
    predicted = norm.pdf(grid, 0, FIRST_DEVIATION)
    for t, own in enumerate(scores):
        beliefs[t] = predicted * own / (predicted * own).sum()
        predicted = np.array([table[:, k] @ beliefs[t] @ moves[k] for k in (0, 1)])
    for t in reversed(range(len(scores))):
        beliefs[t] *= later / (beliefs[t] * later).sum()
        later = table @ [moves[k] @ (later[k] * scores[t, k]) for k in (0, 1)]
        later /= later.max()
    mean, square = beliefs.sum(axis=1) @ grid, beliefs.sum(axis=1) @ grid**2
    level = GaussianMarginals(mean[:, None], (square - mean**2)[:, None, None])
    return Marginals({"mode": beliefs.sum(axis=2), "level": level}, {}, 0.0, True)


def main(seeds):
    warnings.simplefilter("ignore", dbnav.ApproximationWarning)
    rows = []
    for seed in seeds:
        for kind, (table, changes) in kinds(np.random.default_rng(seed)).items():
            model = model_of(table, **PLAIN | changes)
            drawn = model.sample(FRAMES, seed=seed)
            if seed % 2:
                drawn["y"][np.random.default_rng(seed).random(FRAMES) < 0.2] = np.nan
            truth, frames = on_a_grid(drawn, table, **PLAIN | changes), {"y": drawn["y"]}
            for inference in "collapsing", "auto":
                try:
                    error = marginals_apart(model.smooth(frames, inference=inference), truth)
                except dbnav.DbnavError:
                    error = np.nan
                rows.append((inference, kind, error, np.isnan(error), error >= 0.02))
    table = pd.DataFrame(rows, columns=["inference", "kind", "error", "refused", "wrong"])
    summary = {"error": ["mean", "max"], "refused": "sum", "wrong": "sum"}
    for keys in ["inference", "kind"], "inference":
        print(table.groupby(keys, sort=False).agg(summary).round(4).to_string())


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or range(10, 20))
