"""Structure search beside pyAgrum's and pgmpy's hill climbing, on simulated data from Water and BAT. This is W16.

    python benchmarks/structure/peers.py [DATA_SETS]

It needs the peers of benchmarks/requirements.txt, and DBNAV_DATA. The peers get a table of pairs of frames, and may add
no arrow into the earlier frame. Every graph is scored by the same plain BIC. The distance is the number of arrows that
are missing, false or reversed. Times are processor times on one thread, and dbnav's and pyAgrum's include
training the model.
"""

import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
from networks import arrows_of, bat, water, without_arrows

import dbnav

FRAMES = 2000


def pairs_of_frames(model, frames):
    """A column of state numbers for each node, and for each node a frame ago."""
    columns = {}
    for name, values in frames.items():
        numbers = pd.Index(model.states(name)).get_indexer(values)
        columns[name], columns[f"prev({name})"] = numbers[1:], numbers[:-1]
    return pd.DataFrame(columns)


def bic(model, table, arrows):
    total = 0.0
    for name in model.graph.nodes:
        parents = [parent for parent, child in arrows if child == name]
        counts = table.groupby([*parents, name]).size()
        totals = counts.groupby(parents).transform("sum") if parents else counts.sum()
        rows = np.prod([len(model.states(parent.removeprefix("prev(").rstrip(")"))) for parent in parents])
        total += (counts * np.log(counts / totals)).sum() - np.log(len(table)) / 2 * rows * (
            len(model.states(name)) - 1
        )
    return total


def distance(found, truth):
    return len({frozenset(arrow) for arrow in found ^ truth})


def by_pyagrum(model, table):
    import pyagrum

    template, names = pyagrum.BayesNet(), {name: f"v{number}" for number, name in enumerate(table)}
    for name, short in names.items():
        size = len(model.states(name.removeprefix("prev(").rstrip(")")))
        template.add(pyagrum.LabelizedVariable(short, short, size))
    learner = pyagrum.BNLearner(table.rename(columns=names), template)
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC()
    for name, short in names.items():
        if name.startswith("prev("):
            learner.addNoParentNode(short)
    columns = dict(zip(names.values(), names, strict=True))
    graph = learner.learnDAG()
    learner.useSmoothingPrior(0.01)
    learner.learnParameters(graph)
    return {tuple(columns[learner.nameFromId(end)] for end in arc) for arc in graph.arcs()}


def by_pgmpy(_, table):
    from pgmpy.estimators import ExpertKnowledge, HillClimbSearch

    forbidden = [
        (parent, child) for parent in table for child in table if child.startswith("prev(") and parent != child
    ]
    found = HillClimbSearch(table.astype("category")).estimate(
        "bic-d", expert_knowledge=ExpertKnowledge(forbidden_edges=forbidden), show_progress=False
    )
    return set(found.edges())


def timed(search, *arguments, **settings):
    start_s = time.process_time()
    return search(*arguments, **settings), time.process_time() - start_s


def main(count=5):
    import pgmpy.estimators  # noqa: F401 (so that no import is timed)
    import pyagrum  # noqa: F401

    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    dbnav.learn_structure(without_arrows(water()), water().sample(100, seed=0))
    rows = []
    for seed in range(100, 100 + int(count)):
        for title, truth in ("Water", water()), ("BAT", bat(np.random.default_rng(seed))):
            frames = truth.sample(FRAMES, seed=seed)
            table = pairs_of_frames(truth, frames)
            learnt, seconds = timed(dbnav.learn_structure, without_arrows(truth), frames, workers=1)
            found = {"dbnav": (arrows_of(learnt), seconds)}
            found |= {"pyAgrum": timed(by_pyagrum, truth, table), "pgmpy": timed(by_pgmpy, truth, table)}
            for name, (arrows, seconds) in found.items():
                rows.append((title, name, bic(truth, table, arrows), distance(arrows, arrows_of(truth)), 1e3 * seconds))
    table = pd.DataFrame(rows, columns=["network", "search", "BIC", "distance", "ms"])
    print(table.groupby(["network", "search"], sort=False).mean().round(1).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
