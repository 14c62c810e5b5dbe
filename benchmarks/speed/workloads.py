"""The benchmark workloads, each as a dbnav model and as the flat HMM that other libraries need. All data is random."""

from dataclasses import dataclass, replace

import numpy as np

import dbnav


@dataclass
class Flat:
    """An HMM with diagonal Gaussian mixtures: weights (states, M); means and variances (states, M, dim)."""

    start: np.ndarray
    moves: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray


@dataclass
class Workload:
    model: dbnav.Model
    frames: list[dict[str, np.ndarray]]
    flat: Flat
    values: np.ndarray
    """(sequences, frames, dim): the observations side by side."""
    hidden: tuple[str, ...]


def table(rng, *shape):
    return rng.dirichlet(np.ones(shape[-1]), shape[:-1])


def gaussians(rng, states, mixtures, dim):
    shape = states, mixtures, dim
    means, variances = rng.normal(0, 0.5, shape), rng.uniform(0.5, 1.5, shape)
    return {"mixtures": mixtures, "weights": table(rng, states, mixtures), "means": means, "variances": variances}


def side_by_side(first, second):
    """The mixtures of two independent streams as one, with a state and a component for each pair."""
    states, mixtures = np.multiply(first["weights"].shape, second["weights"].shape)
    weights = np.einsum("am,bn->abmn", first["weights"], second["weights"])

    def joined(key):
        parts = first[key][:, None, :, None], second[key][None, :, None, :]
        spread = [np.broadcast_to(part, (*weights.shape, part.shape[-1])) for part in parts]
        return np.concatenate(spread, axis=-1).reshape(states, mixtures, -1)

    return weights.reshape(states, mixtures), joined("means"), joined("variances")


def _workload(nodes, flat, sequences, length):
    model = dbnav.load({"nodes": nodes, "prior": 0})  # as the peers train
    observed = [name for name, node in nodes.items() if node.get("observed")]
    frames = [{name: each[name] for name in observed} for each in model.sample(length, count=sequences, seed=0)]
    values = np.array([np.hstack(list(each.values())) for each in frames])
    return Workload(model, frames, flat, values, tuple(name for name in nodes if name not in observed))


def hmm(start, moves, emissions, sequences, length):
    state = {"states": len(start), "parents": ["prev(state)"], "initial": {"table": start}, "table": moves}
    nodes = {"state": state, "x": {"observed": True, "parents": ["state"], "gaussian": emissions}}
    flat = Flat(start, moves, emissions["weights"], emissions["means"], emissions["variances"])
    return _workload(nodes, flat, sequences, length)


def w1(sequences=200, length=300):
    """An ergodic GMM-HMM: 15 states, 3 mixtures, 34 dimensions."""
    rng = np.random.default_rng(1)
    return hmm(table(rng, 15), table(rng, 15, 15), gaussians(rng, 15, 3, 34), sequences, length)


def w2(sequences=20, length=1000):
    """A left-to-right HMM: 256 states, one Gaussian, 28 dimensions."""
    moves = 0.75 * np.eye(256) + 0.25 * np.eye(256, k=1)
    moves[-1, -1] = 1
    return hmm(np.eye(256)[0], moves, gaussians(np.random.default_rng(2), 256, 1, 28), sequences, length)


def w3(sequences=200, length=300):
    """A coupled HMM: 5 x 3 states, 3 mixtures, 28 and 6 dimensions."""
    rng, nodes = np.random.default_rng(3), {}
    for name, size, dim in (("a", 5, 28), ("v", 3, 6)):
        nodes[name] = {"states": size, "parents": ["prev(a)", "prev(v)"], "table": table(rng, 5, 3, size)}
        nodes[name]["initial"] = {"table": table(rng, size)}
        nodes[f"{name}_x"] = {"observed": True, "parents": [name], "gaussian": gaussians(rng, size, 3, dim)}
    start = np.outer(*(nodes[name]["initial"]["table"] for name in "av")).ravel()
    moves = np.einsum("avb,avw->avbw", *(nodes[name]["table"] for name in "av")).reshape(15, 15)
    flat = Flat(start, moves, *side_by_side(nodes["a_x"]["gaussian"], nodes["v_x"]["gaussian"]))
    return _workload(nodes, flat, sequences, length)


def w4(count, length=100, seed=4):
    """A line of binary chains, each depending on itself and its neighbours: the nodes, the model and one sequence."""
    rng, nodes = np.random.default_rng(seed), {}
    for n in range(count):
        parents = [f"prev(x{k})" for k in (n - 1, n, n + 1) if 0 <= k < count]
        nodes[f"x{n}"] = {"states": 2, "parents": parents, "table": table(rng, *[2] * (len(parents) + 1))}
        nodes[f"x{n}"]["initial"] = {"table": table(rng, 2)}
        nodes[f"y{n}"] = {"states": 2, "observed": True, "parents": [f"x{n}"], "table": table(rng, 2, 2)}
    model = dbnav.load({"nodes": nodes})
    return nodes, model, {name: values for name, values in model.sample(length, seed=seed).items() if name[0] == "y"}


def w5(name, speakers=60, sentences=100, length=300):
    """Speakers of a word model, and six-word sentences that all differ: the models, their frames and their inputs."""
    rng, model, models = np.random.default_rng(5), dbnav.load(name), []
    shared = {"audio": gaussians(rng, 50, 3, 28), "video": gaussians(rng, 30, 3, 6)}
    for _ in range(speakers):
        known = dict(model.distributions)
        for stream, emissions in shared.items():
            means = emissions["means"] + rng.normal(0, 0.1, emissions["means"].shape)
            own = {"weights": emissions["weights"], "means": means, "variances": emissions["variances"]}
            known[f"{stream}.observation"] = known[f"{stream}.observation"].replace(**own)
            coins = rng.uniform(0.08, 0.16, 1500) * (1 if stream == "audio" else 0.6)
            coin = known[f"{stream}.state_trans"]
            known[f"{stream}.state_trans"] = coin.replace(rows=np.arange(1500), table=np.c_[1 - coins, coins])
        if "max_advance" in known:  # the loosest limit, which leaves every state in play
            known["max_advance"] = known["max_advance"].with_backoff_only(np.array([12]))
        models.append(replace(model, distributions=known))
    frames, inputs = [], [{"sentence": [int(d) for d in f"{n:06}"]} for n in rng.choice(10**6, sentences, False)]
    for number, each in enumerate(inputs):
        sample = models[number % speakers].sample(10 * length, each, seed=number)
        stretched = np.linspace(0, len(sample["eos"]) - 1, length).round().astype(int)
        frames.append({f"{stream}.observation": sample[f"{stream}.observation"][stretched] for stream in shared})
    return models, frames, inputs
