"""hmmlearn and pomegranate at their defaults, on the kinds that they can express.

Each gets the nearest model that it has: streams are joined, and several chains become one chain of their joint states.
A left-to-right table is given with its zeros, as it is to dbnav. Both functions return the held-out log-likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

INEXPRESSIBLE = ("autoregression", "ergodic_until")


class Flat(NamedTuple):
    """A data set as a plain hidden Markov model sees it."""

    family: str
    states: int
    symbols: list
    """The number of states of each discrete observation."""
    mixtures: int
    covariance: str
    first: np.ndarray | None
    moves: np.ndarray | None
    training: list
    held_out: list


def flatten(data):
    graph = data.blank.graph
    seen = [name for name in graph.nodes if name not in graph.hidden]
    declared = graph.declarations[seen[0]]
    states = math.prod(len(graph.states(name)) for name in graph.hidden)
    first = moves = None
    if "table" in data.blank.parameters.get("s", {}):
        table = data.blank.parameters["s"]["table"]
        copies = states // len(table)
        first, moves = np.tile(np.eye(len(table))[0], copies) / copies, np.kron(np.eye(copies), table)
    return Flat(
        declared.kind,
        states,
        [len(graph.states(name)) for name in seen if graph.nodes[name].states],
        declared.integer("mixtures", 1),
        "full" if "covariance" in declared.settings else "diag",
        first,
        moves,
        *([np.column_stack([each[name] for name in seen]) for each in part] for part in (data.training, data.held_out)),
    )


def hmmlearn(data, seed):
    from hmmlearn import hmm

    flat = flatten(data)
    common = {"n_components": flat.states, "random_state": seed}
    if flat.family == "table":
        model = hmm.CategoricalHMM(n_features=math.prod(flat.symbols), **common)
    elif flat.family == "poisson":
        model = hmm.PoissonHMM(**common)
    elif flat.mixtures > 1:
        model = hmm.GMMHMM(n_mix=flat.mixtures, **common)
    else:
        model = hmm.GaussianHMM(covariance_type=flat.covariance, **common)
    if flat.moves is not None:
        model.startprob_, model.transmat_, model.init_params = flat.first, flat.moves, "mc"

    def packed(sequences):
        values = np.vstack(sequences)
        if flat.family == "table":
            values = np.ravel_multi_index(values.T, flat.symbols)[:, None]
        return values.astype(int) if flat.family == "poisson" else values, [len(each) for each in sequences]

    return model.fit(*packed(flat.training)).score(*packed(flat.held_out))


def pomegranate(data, seed):
    import torch
    from pomegranate.distributions import Categorical, Normal, Poisson
    from pomegranate.gmm import GeneralMixtureModel
    from pomegranate.hmm import DenseHMM

    flat = flatten(data)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)

    def emission():
        if flat.family == "table":  # Its own start, k-means on the symbols' numbers, would leave zeros.
            return Categorical([rng.dirichlet(np.full(size, 4.0)).tolist() for size in flat.symbols])
        if flat.family == "poisson":
            return Poisson()
        if flat.mixtures > 1:
            return GeneralMixtureModel([Normal(covariance_type="diag") for _ in range(flat.mixtures)])
        return Normal(covariance_type=flat.covariance)

    def tensor(sequences):
        return torch.tensor(np.array(sequences), dtype=torch.int64 if flat.family == "table" else torch.float32)

    class Watched(DenseHMM):
        def summarize(self, *arguments, **settings):
            """A fit that has turned to NaN has failed, but would go on for its 1,000 steps."""
            scores = super().summarize(*arguments, **settings)
            if scores.isnan().any():
                raise ValueError("the likelihood is NaN")
            return scores

    given = {} if flat.moves is None else {"starts": flat.first.tolist(), "edges": flat.moves.tolist()}
    model = Watched([emission() for _ in range(flat.states)], random_state=seed, **given)
    model.fit(tensor(flat.training))
    # Its scores include the chance of ending, which no other model here is charged for.
    moves = model.edges - torch.logsumexp(model.edges, dim=1, keepdim=True)
    model.edges.copy_(moves)
    model.ends.zero_()
    return float(model.log_probability(tensor(flat.held_out)).sum())
