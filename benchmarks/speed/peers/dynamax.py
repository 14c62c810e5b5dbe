"""dynamax's own models, in its usual float32, under `jit` and `vmap`, compiled beforehand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import DiagonalGaussianHMM, DiagonalGaussianMixtureHMM, hmm_smoother

from speed.peers import Step, flatten_chains

FLAT_PRIOR = 1 + 1e-6  # a Dirichlet with a concentration of exactly 1 has no mode
BATCH_SIZE = 10  # sequences to a `vmap`; all at once would not fit in the cache


def compiled(function, *arguments):
    arguments = jax.device_put(arguments)
    executable = jax.jit(function).lower(*arguments).compile()
    return lambda: jax.block_until_ready(executable(*arguments))


def build(flat):
    states, mixtures, dim = flat.means.shape
    priors = {"initial_probs_concentration": FLAT_PRIOR, "transition_matrix_concentration": FLAT_PRIOR}
    given = {"emission_means": flat.means, "emission_scale_diags": np.sqrt(flat.variances)}
    if mixtures == 1:
        model, given = DiagonalGaussianHMM(states, dim, **priors), {key: each[:, 0] for key, each in given.items()}
    else:
        model = DiagonalGaussianMixtureHMM(states, mixtures, dim, emission_weights_concentration=FLAT_PRIOR, **priors)
        given["emission_weights"] = flat.weights
    given |= {"initial_probs": flat.start, "transition_matrix": flat.moves}
    return model, *model.initialize(**{key: jnp.asarray(each) for key, each in given.items()})


def hmm(problem):
    flat, values, _ = problem
    model, parameters, properties = build(flat)

    def over_sequences(method):
        return lambda parameters, values: jax.lax.map(partial(method, parameters), values, batch_size=BATCH_SIZE)

    def step(parameters, values):
        statistics, _ = over_sequences(model.e_step)(parameters, values)
        new, _ = model.m_step(parameters, properties, statistics, model.initialize_m_step_state(parameters, properties))
        weights = getattr(new.emissions, "weights", flat.weights)
        return Step(new.transitions.transition_matrix, weights, new.emissions.means.reshape(flat.means.shape))

    functions = {
        "score": lambda *arguments: over_sequences(model.marginal_log_prob)(*arguments).sum(),
        "smooth": lambda *arguments: over_sequences(model.smoother)(*arguments).smoothed_probs,
        "Viterbi": over_sequences(model.most_likely_states),
        "EM step": step,
    }
    return {task: compiled(function, parameters, values) for task, function in functions.items()}


def chains(nodes, frames):
    flat = flatten_chains(nodes, frames)
    scores = np.log(flat.emissions[:, flat.symbols].T)
    return compiled(lambda *arrays: hmm_smoother(*arrays).smoothed_probs @ flat.bits, flat.start, flat.moves, scores)
