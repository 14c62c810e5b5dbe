"""How often structure search finds the arrows of networks that it is not told. All data are simulated.

    python benchmarks/structure/recovery.py [DATA_SETS] [FIRST_SEED]

The search was designed on the seeds below 100, and the manual reports those from 100 on.
"""

import sys

import numpy as np
from networks import arrows_of, random_network, two_chains, without_arrows

import dbnav


def observed(seeds, gaussian, score):
    """The shares of the true arrows between frames that are found, and of those found that are false."""
    true = right = found = 0
    for seed in seeds:
        truth = random_network(np.random.default_rng(seed), gaussian=gaussian)
        learnt = dbnav.learn_structure(without_arrows(truth), truth.sample(4000, seed=seed), score=score)
        theirs, ours = ({arrow for arrow in arrows_of(each) if "prev" in arrow[0]} for each in (truth, learnt))
        true, right, found = true + len(theirs), right + len(theirs & ours), found + len(ours)
    return right / true, 1 - right / found


def hidden(seeds, driver):
    """The share of data sets of 2,000 frames in which exactly the true arrows are found."""
    nodes = {name: {"states": 2, "parents": [f"prev({name})"], "table": "learn"} for name in "ab"}
    nodes |= {f"seen_{name}": {"observed": True, "parents": [name], "gaussian": "learn"} for name in "ab"}
    right = []
    for seed in seeds:
        truth = two_chains(np.random.default_rng(seed), driver)
        frames = {name: values for name, values in truth.sample(2000, seed=seed).items() if "seen" in name}
        right.append(arrows_of(dbnav.learn_structure(dbnav.load({"nodes": nodes}), frames)) == arrows_of(truth))
    return np.mean(right)


def main(count=20, first=100):
    seeds = range(int(first), int(first) + int(count))
    for gaussian in (False, True):
        for score in ("bic", "bayes"):
            found, false = observed(seeds, gaussian, score)
            print(
                f"{'Gaussian' if gaussian else 'discrete'}, {score}: {found:.1%} found, {false:.1%} false", flush=True
            )
    for driver in ("a", "b", None):
        print(f"hidden chains, driven by {driver}: {hidden(seeds, driver):.0%} right", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
