"""The other libraries, one to a file, each with its best settings.

`hmm(problem)` returns a call for each task that the library has, with all building and compiling already done:

- score: the total log-likelihood
- smooth: (sequences, frames, states) marginals, or the same with the sequences end to end
- Viterbi: (sequences, frames) states, or the same end to end
- EM step: a `Step`

`chains(nodes, frames)` returns a call that smooths W4, and gives (frames, chains) probabilities of state 1.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from speed.workloads import Flat


class Problem(NamedTuple):
    flat: Flat
    values: np.ndarray
    """(sequences, frames, dim)"""
    streams: list[dict[str, np.ndarray]]
    """The weights, means and variances of each observation node, before they were flattened."""


class Step(NamedTuple):
    """The parameters after one step of EM, shaped as in `Flat`."""

    moves: np.ndarray
    weights: np.ndarray
    means: np.ndarray


class FlatChains(NamedTuple):
    """W4 as one HMM, whose states and symbols are binary numbers with the first chain as the highest bit."""

    start: np.ndarray
    moves: np.ndarray
    emissions: np.ndarray
    symbols: np.ndarray
    bits: np.ndarray
    """(states, chains)"""


def flatten_chains(nodes, frames):
    count = len(frames)
    places = 2 ** np.arange(count)[::-1]
    bits = np.arange(2**count)[:, None] // places % 2
    moves = np.ones((len(bits), 1))
    for n in range(count):
        own = nodes[f"x{n}"]["table"][tuple(bits[:, max(n - 1, 0) : n + 2].T)]
        moves = (moves[:, :, None] * own[:, None]).reshape(len(bits), -1)
    start = reduce(np.kron, (nodes[f"x{n}"]["initial"]["table"] for n in range(count)))
    emissions = reduce(np.kron, (nodes[f"y{n}"]["table"] for n in range(count)))
    return FlatChains(start, moves, emissions, places @ [frames[f"y{n}"] for n in range(count)], bits)
