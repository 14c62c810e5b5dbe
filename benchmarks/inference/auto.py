"""Is inference "auto" right past the budget, or does it refuse?

    python benchmarks/inference/auto.py [--task smooth|filter|viterbi] [SEED ...]

Each model of problems.py gets a half, a quarter or an eighth of the arcs that exact inference needs, so the exact
answer is known. The constants of dbnav/engine/approximate were chosen on the seeds 0 and 1. A seed takes about a
minute. BAT needs the data folder, and is left out without it.

The error of marginals is the probability that lies in the wrong states, and that of a path the share of wrong states.
"""

import argparse
import os
import time
import warnings
from typing import NamedTuple

import numpy as np
from problems import distance, need, problems

import dbnav

LIMIT = 0.02


class Outcome(NamedTuple):
    family: str
    error: float | None
    """None if it was refused."""
    estimate: float = 0.0
    method: str = ""
    seconds: float = 0.0


def measure(family, problem, shortfall, task):
    model, frames, inputs = problem
    nodes, method = model.graph.hidden, getattr(model, task)
    asked = {} if task == "viterbi" else {"nodes": nodes}
    exact = method(frames, inputs, **asked, inference="exact", budget=10**8)
    budget, start_s = need(model, inputs) // shortfall, time.process_time()
    try:
        found = method(frames, inputs, **asked, budget=budget)
    except dbnav.DbnavError:
        return Outcome(family, None)
    seconds = time.process_time() - start_s
    if task == "viterbi":
        error = np.mean([found[name] != exact[name] for name in nodes])
    else:
        error = distance(found, exact, nodes)
    used = "factored" if found.dropped is None else "sparse"
    return Outcome(family, error, found.error, "exact" if found.exact else used, seconds)


def row(label, outcomes):
    answered = [each for each in outcomes if each.error is not None]
    methods = [sum(each.method == method for each in answered) for method in ("exact", "factored", "sparse")]
    errors = [each.error for each in answered] or [np.nan]
    cells = [label, len(outcomes), *methods, len(outcomes) - len(answered), sum(error >= LIMIT for error in errors)]
    cells += [f"{np.mean(errors):.4f}", f"{np.max(errors):.4f}", f"{np.mean([each.estimate for each in answered]):.4f}"]
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, default=[2, 3])
    parser.add_argument("--task", choices=["smooth", "filter", "viterbi"], default="smooth")
    arguments, outcomes = parser.parse_args(), []
    warnings.simplefilter("ignore", dbnav.ApproximationWarning)
    for seed in arguments.seeds:
        for family, name, make, shortfall in problems(seed):
            if family != "BAT" or "DBNAV_DATA" in os.environ:
                outcomes.append(found := measure(family, make(), shortfall, arguments.task))
                result = "refused"
                if found.error is not None:
                    result = f"{found.method}, {found.error:.4f} (said {found.estimate:.4f}), {found.seconds:.2f} s"
                print(f"seed {seed}, {name}, 1/{shortfall} of its need: {result}", flush=True)
    heads = ["models", "problems", "exact", "factored", "sparse", "refused", f"off by {LIMIT} or more"]
    heads += ["mean error", "largest", "mean estimate"]
    print("\n| " + " | ".join(heads) + " |\n|" + "---|" * len(heads))
    for family in dict.fromkeys(each.family for each in outcomes):
        print(row(family, [each for each in outcomes if each.family == family]))
    print(row("**all**", outcomes))


if __name__ == "__main__":
    main()
