"""Does `fit` find the answer from `learn`, in a model that follows transcripts? The data are simulated.

    python benchmarks/training/transcripts.py [FIRST_SEED LAST_SEED]

A fit succeeds as in run.py. The method was chosen on the seeds 0 to 5, with single Gaussians.
"""

import sys
import warnings

import numpy as np

import dbnav

WORDS, STATES, DIM, SYMBOLS = 6, 4, 3, 30
GAP = 0.02


def word_model(observation, moves):
    nodes = {
        "position": {"states": "len(text)", "initial": {"equals": 0}, "equals": "prev(position) + prev(end)"},
        "word": {"states": WORDS, "equals": "text[position]"},
        "state": {"states": STATES, "initial": {"equals": 0}, "equals": f"(prev(state) + prev(move)) % {STATES}"},
        "move": {"states": 2, "parents": ["word", "state"], "table": moves},
        "end": {"states": 2, "equals": f"move and state == {STATES - 1}"},
        "y": {"observed": True, "parents": ["word", "state"], **observation},
    }
    until = "end and position == len(text) - 1"
    return dbnav.load({"inputs": {"text": {"list_of": WORDS}}, "until": until, "nodes": nodes})


def gaussians(rng):
    """An observation with its true numbers, and without any."""
    shape = WORDS, STATES, DIM
    numbers = {"means": rng.normal(0, 2, shape), "variances": rng.uniform(0.5, 1.5, shape)}
    return {"gaussian": numbers}, {"gaussian": "learn"}


def mixtures(rng):
    shape = WORDS, STATES, 2, DIM
    means = rng.normal(0, 2, (WORDS, STATES, 1, DIM)) + rng.normal(0, 1.5, shape)
    numbers = {"mixtures": 2, "means": means, "variances": rng.uniform(0.5, 1.5, shape)}
    return {"gaussian": numbers}, {"gaussian": {"mixtures": 2}}


def symbols(rng):
    table = rng.dirichlet(np.full(SYMBOLS, 0.1), (WORDS, STATES)) * 0.97 + 0.03 / SYMBOLS
    return {"states": SYMBOLS, "table": table}, {"states": SYMBOLS, "table": "learn"}


def gap(kind, length, seed, words=240, **settings):
    """The held-out nats a frame by which a fit from `learn` is behind one from the truth, on sentences so long."""
    rng, count = np.random.default_rng(seed), words // length
    (true, blank), leaving = kind(rng), rng.uniform(0.1, 0.4, (WORDS, STATES))
    truth = word_model(true, np.stack([1 - leaving, leaving], axis=-1))
    inputs = [{"text": rng.integers(WORDS, size=length).tolist()} for _ in range(2 * count)]
    frames = [{"y": truth.sample(5000, each, seed=number)["y"]} for number, each in enumerate(inputs)]
    best, found = (
        model.fit(frames[:count], inputs[:count], workers=1, **settings).score(frames[count:], inputs[count:]).sum()
        for model in (truth, word_model(blank, "learn"))
    )
    return (best - found) / sum(len(each["y"]) for each in frames[count:])


if __name__ == "__main__":
    warnings.simplefilter("ignore", dbnav.TrainingWarning)
    first, last = map(int, sys.argv[1:] or (10, 14))
    for kind in gaussians, mixtures, symbols:
        for accelerate in True, False:
            cases = [(length, seed) for length in (1, 12) for seed in range(first, last + 1)]
            gaps = np.array([gap(kind, *case, accelerate=accelerate) for case in cases])
            print(f"{kind.__name__}, {accelerate=}: {(gaps < GAP).sum()} of {len(gaps)}; worst gap {gaps.max():.3f}")
