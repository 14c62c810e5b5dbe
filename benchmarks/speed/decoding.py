"""W11: decoding with a loop of 5,000 words and a dense bigram, by default settings and a beam, on simulated data."""

import numpy as np
from inference.problems import word_loop

from speed.measuring import isolated, once, peak_mb, timed
from speed.reporting import DISAGREES, Target, print_table

WORDS, STATES, FRAMES, FRAME_RATE_HZ = 5000, 5, 1000, 100
BEAMS = {39: 30, 13: 20}
"""By the number of dimensions. With fewer, words are harder to tell apart, and more of them stay within the beam."""


def measure(dim, beam):
    """The seconds of the first call and of a later one, whether twice the beam finds the same path, and the memory."""
    model, frames, _ = word_loop(WORDS, STATES, dim, 1.0, np.random.default_rng(0), FRAMES)

    def decode():
        return model.viterbi(frames, beam=beam, workers=1)

    first_s, (warm_s, path) = once(decode)[0], timed(decode)
    memory_mb, wider = peak_mb(), model.viterbi(frames, beam=2 * beam, workers=1)
    return first_s, warm_s, np.array_equal(path["word"], wider["word"]), memory_mb


def w11():
    rows, targets, speech_s = [], [], FRAMES / FRAME_RATE_HZ
    for dim, beam in BEAMS.items():
        first_s, warm_s, agrees, memory_mb = isolated(measure, dim, beam)
        speeds = {"first call": speech_s / first_s, "warm": speech_s / warm_s}
        rows.append({"dimensions": dim, "beam": beam, **speeds, "peak MB": memory_mb})
        speed = speeds["first call"] if agrees else DISAGREES
        targets.append(Target(f"W11, {dim} dimensions, first call, over real time", speed, 10))
    note = f"Times real time at {FRAME_RATE_HZ} frames a second. The words must be those that twice the beam finds."
    print_table("W11", rows, note)
    return targets
