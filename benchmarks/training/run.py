"""Does `fit` find the answer from `learn`? A Markdown table over simulated data sets of many kinds of model.

    python benchmarks/training/run.py                        # the reported seeds, 10 to 19
    python benchmarks/training/run.py --seeds 0 10 mixtures  # the seeds on which methods are chosen, for one kind
    ../benchenv/bin/python benchmarks/training/run.py --peers hmmlearn pomegranate

A fit succeeds if its held-out log-likelihood is within 0.02 nats a frame of that of a fit started from the true
numbers. Where one symbol is observed, it must also come within a quarter of what that fit gains over independent
symbols. It is in time if it takes at most five times that fit's CPU time, or a second.
"""

import argparse
import json
import logging
import time
import warnings
import zlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers
from kinds import KINDS, data_set
from threadpoolctl import threadpool_limits

GAP = 0.02


class Result(NamedTuple):
    score: float
    """Held-out nats a frame."""
    seconds: float


def frames_in(sequences):
    return sum(len(next(iter(each.values()))) for each in sequences)


def with_dbnav(model, data, seed):
    started = time.process_time()
    trained = model.fit(data.training, seed=seed, workers=1)
    seconds = time.process_time() - started
    return Result(float(trained.score(data.held_out, workers=1).sum()) / frames_in(data.held_out), seconds)


def with_peer(peer, data, seed):
    started = time.process_time()
    try:
        score = getattr(peers, peer)(data, seed) / frames_in(data.held_out)
    except (ValueError, RuntimeError, IndexError):  # such as a variance of zero
        score = np.nan
    return Result(float(score), time.process_time() - started)


def allowed_gap(data, from_truth):
    node = data.true.graph.nodes.get("x")
    if node is None or node.states is None:
        return GAP
    training, held_out = (np.concatenate([each["x"] for each in part]) for part in (data.training, data.held_out))
    counts = np.bincount(training, minlength=len(node.states)) + 0.5
    return min(GAP, (from_truth.score - np.log(counts / counts.sum())[held_out].mean()) / 4)


def remembered(folder, name, measure):
    """The result of `measure()`, from the folder if it is there."""
    if folder is None:
        return measure()
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure()))
    return Result(*json.loads(path.read_text()))


def name_of(kind, seed, data):
    """It changes with the data, so that a cache cannot outlive them."""
    values = np.concatenate([np.ravel(array) for each in data.training for array in each.values()])
    return f"{kind}-{seed}-{zlib.crc32(values.astype(np.float32).tobytes()):08x}"


def run_kind(kind, seeds, libraries, cache):
    """For each library whether each fit succeeded; and each data set's fits by default and from the truth."""
    found = {library: [] for library in ("dbnav", *libraries)}
    pairs = []
    for seed in seeds:
        data = data_set(kind, seed)
        name = name_of(kind, seed, data)
        from_truth = remembered(cache, f"truth-{name}", partial(with_dbnav, data.true, data, seed))
        results = {"dbnav": with_dbnav(data.blank, data, seed)}
        if kind not in peers.INEXPRESSIBLE:
            for peer in libraries:
                results[peer] = remembered(cache, f"{peer}-{name}", partial(with_peer, peer, data, seed))
        for library, result in results.items():
            found[library].append(result.score >= from_truth.score - allowed_gap(data, from_truth))
        pairs.append((results["dbnav"], from_truth))
    return found, pairs


def print_row(name, found, pairs):
    gaps = [truth.score - own.score for own, truth in pairs]
    in_time = [own.seconds <= max(1, 5 * truth.seconds) for own, truth in pairs]
    seconds = np.median([[own.seconds, truth.seconds] for own, truth in pairs], axis=0)
    cells = [f"{sum(each)}/{len(each)}" if each else "" for each in found.values()]
    cells += [f"{max(gaps):.3f}", f"{sum(in_time)}/{len(in_time)}", f"{seconds[0]:.2f}", f"{seconds[1]:.2f}"]
    print("|", " | ".join([name.replace("_", " "), *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--seeds", nargs=2, type=int, default=(10, 20), metavar=("FIRST", "END"))
    parser.add_argument("--peers", nargs="+", default=[], choices=("hmmlearn", "pomegranate"))
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results and the fits from the truth")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    columns = ["kind", "dbnav", *arguments.peers, "dbnav's worst gap", "in time", "seconds", "from the truth"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    all_found, all_pairs = {}, []
    for kind in arguments.kinds:
        found, pairs = run_kind(kind, range(*arguments.seeds), arguments.peers, arguments.cache)
        print_row(kind, found, pairs)
        all_pairs += pairs
        for library, successes in found.items():
            all_found.setdefault(library, []).extend(successes)
    print_row("all", all_found, all_pairs)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
