"""dynamax's bare recursions under `jit` and `vmap`, fed Gaussian scores from one matrix product for each stream.

This is what an expert would write in place of its models. The variable JAX_ENABLE_X64 chooses the precision.
It is faster still if `vmap` takes a few sequences at a time, so that their scores stay in the cache.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother

from speed.measuring import timed
from speed.peers.dynamax import compiled

BATCH_SIZES = 1, 5, 20
TRIAL_FRAMES = 300


def quadratic(weights, means, variances):
    """log(weight * density) is [x², x] @ slopes + offsets. The states are the last axis, which vectorises best."""
    slopes = np.concatenate([-0.5 / variances, means / variances], axis=2).T
    offsets = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=2)
    return slopes, offsets.T


def scores(streams, values):
    """(frames, states), where a state is a combination of the streams' own."""
    total, column = jnp.zeros((len(values), 1)), 0
    for slopes, offsets in streams:
        own = values[:, column : (column := column + len(slopes) // 2)]
        components = jnp.tensordot(jnp.hstack([own**2, own]), slopes, 1) + offsets
        mixed = jax.nn.logsumexp(components, axis=1) if len(offsets) > 1 else components[:, 0]
        total = (total[:, :, None] + mixed[:, None]).reshape(len(values), -1)
    return total


def hmm(problem, batched=False):
    flat, values, streams = problem
    quadratics = [quadratic(each["weights"], each["means"], each["variances"]) for each in streams]

    def task(recursion, pick):
        def run(size, start, moves, streams, values):
            def one(each):
                return recursion(start, moves, scores(streams, each))

            return pick(jax.lax.map(one, values, batch_size=size) if batched else jax.vmap(one)(values))

        def call(size, values):
            return compiled(partial(run, size), flat.start, flat.moves, quadratics, values)

        if not batched:
            return call(None, values)
        trial = values[: max(BATCH_SIZES), :TRIAL_FRAMES]
        return call(min(BATCH_SIZES, key=lambda size: timed(call(size, trial), 0.05)[0]), values)

    return {
        "score": task(hmm_filter, lambda found: found.marginal_loglik.sum()),
        "smooth": task(hmm_smoother, lambda found: found.smoothed_probs),
        "Viterbi": task(hmm_posterior_mode, lambda found: found),
    }
