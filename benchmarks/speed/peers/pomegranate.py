"""pomegranate in float32, without its checks of the data, and with sparse edges where they are faster."""

import numpy as np
import torch
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM, SparseHMM

from speed.peers import Step

torch.set_num_threads(1)
torch.set_grad_enabled(False)

SPARSE_SHARE = 0.1
BATCH_SIZE = 50  # sequences; all at once would not fit in the cache


def tensor(array):
    return torch.tensor(array, dtype=torch.float32)


def emission(weights, means, variances):
    normals = [Normal(*map(tensor, each), "diag", check_data=False) for each in zip(means, variances, strict=True)]
    return normals[0] if len(normals) == 1 else GeneralMixtureModel(normals, tensor(weights), check_data=False)


def build(flat, sparse):
    states = [emission(*each) for each in zip(flat.weights, flat.means, flat.variances, strict=True)]
    settings = {"starts": tensor(flat.start), "ends": torch.ones(len(states)), "check_data": False}
    if sparse:
        edges = [(states[i], states[j], float(flat.moves[i, j])) for i, j in np.argwhere(flat.moves)]
        return SparseHMM(states, edges, **settings)
    return DenseHMM(states, tensor(flat.moves), **settings)


def learnt(model, flat):
    moves = np.zeros_like(flat.moves)
    moves[flat.moves > 0 if isinstance(model, SparseHMM) else ...] = model.edges.exp().numpy()
    moves /= moves.sum(axis=1, keepdims=True)  # pomegranate sets a share aside for ending
    if flat.weights.shape[1] == 1:
        return Step(moves, flat.weights, np.array([[state.means.numpy()] for state in model.distributions]))
    means = [[normal.means.numpy() for normal in state.distributions] for state in model.distributions]
    return Step(moves, np.array([state.priors.numpy() for state in model.distributions]), np.array(means))


def hmm(problem):
    flat, batches = problem.flat, tensor(problem.values).split(BATCH_SIZE)
    sparse = np.mean(flat.moves > 0) < SPARSE_SHARE
    model, dense, trained = build(flat, sparse), build(flat, False), build(flat, sparse)
    start = {name: value.clone() for name, value in trained.state_dict().items()}

    def step():
        trained.load_state_dict(start)
        for batch in batches:
            trained.summarize(batch)
        trained.from_summaries()
        return learnt(trained, flat)

    def over_batches(method):
        return torch.cat([method(batch) for batch in batches]).numpy()

    return {
        "score": lambda: over_batches(model.log_probability).sum(dtype=float),
        "smooth": lambda: over_batches(model.predict_proba),
        "Viterbi": lambda: over_batches(dense.viterbi),  # the sparse one loops over the states in Python
        "EM step": step,
    }
