"""W14: what it costs that each length of sentence has a plan of its own."""

import time

import numpy as np

import dbnav
from speed import workloads
from speed.measuring import isolated
from speed.reporting import LINEAR, Target, print_table

FRAMES_PER_WORD = 50


def _seconds(call):
    start_s = time.process_time()
    call()
    return time.process_time() - start_s


def _speaker():
    [model], _, _ = workloads.w5("chmm", speakers=1, sentences=0)
    return dbnav.load("chmm").with_parameters(model.parameters)


def _hundred_lengths():
    rng, model = np.random.default_rng(14), _speaker()
    inputs = [{"sentence": rng.integers(10, size=words).tolist()} for words in range(1, 101)]
    lengths = [FRAMES_PER_WORD * len(each["sentence"]) for each in inputs]
    frames = [
        {"audio.observation": rng.normal(size=(n, 28)), "video.observation": rng.normal(size=(n, 6))} for n in lengths
    ]
    return [_seconds(lambda: model.score(frames, inputs, workers=1)) for _ in range(2)]


def _compiling(words):
    model = _speaker()
    return _seconds(lambda: model.plan({"sentence": [0] * words}))


def w14():
    first_s, later_s = isolated(_hundred_lengths)
    hundred_s, thousand_s = (isolated(_compiling, words) for words in (100, 1000))
    rows = [{"first score": first_s, "later": later_s, "compiling 100 words": hundred_s, "1,000 words": thousand_s}]
    print_table(
        "W14", rows, f"CPU seconds for `chmm` on sentences of 1 to 100 words, at {FRAMES_PER_WORD} frames a word."
    )
    return [
        Target("W14, the first score over a later one", first_s / later_s, 3, at_most=True),
        Target("W14, compiling a word of 1,000 over one of 100", thousand_s / hundred_s / 10, LINEAR, at_most=True),
    ]
