"""Any plain HMM, held by both dbnav and hmmlearn, and a race between the two on it. All data is random."""

import gc
import logging
import time
from typing import NamedTuple

import numpy as np

import dbnav
from speed.reporting import DISAGREES
from speed.workloads import table

TASKS = "score", "smooth", "Viterbi", "EM step"
EMISSIONS = "diagonal", "spherical", "tied", "full", "mixture", "categorical", "poisson"
MIXTURES, SYMBOLS_PER_DIM = 3, 4
TURNS_S = 0.05
"""A call is repeated until it has taken this long in all, up to `MOST_TURNS` times."""
MOST_TURNS = 5


class Shape(NamedTuple):
    emission: str
    """One of `EMISSIONS`, or "marks": `dim` binary nodes, which hmmlearn gets packed into one symbol."""
    states: int
    dim: int
    sequences: int
    length: int

    def __str__(self):
        return f"{self.emission}, {self.states:,} states, dim {self.dim}, {self.sequences:,} x {self.length:,} frames"


class Emissions(NamedTuple):
    nodes: dict
    """dbnav's observed nodes."""
    family: str
    settings: dict
    numbers: dict
    """hmmlearn's class, its arguments and its attributes."""


def _one_node(key, numbers, **more):
    return {"x": {"observed": True, "parents": ["state"], key: numbers, **more}}


def _covariance(rng, dim):
    factor = rng.normal(size=(dim, 2))
    return 0.2 * factor @ factor.T + np.diag(rng.uniform(0.5, 1.5, dim))


def _gaussians(rng, shape):
    states, dim = shape.states, shape.dim
    means = rng.normal(0, 2 / np.sqrt(dim), (states, dim))
    if shape.emission == "diagonal":
        kind, theirs = "diag", rng.uniform(0.5, 1.5, (states, dim))
        ours = {"variances": theirs}
    elif shape.emission == "spherical":
        kind, theirs = "spherical", rng.uniform(0.5, 1.5, states)
        ours = {"covariance": "spherical", "variances": theirs[:, None].repeat(dim, axis=1)}
    elif shape.emission == "tied":
        kind, theirs = "tied", _covariance(rng, dim)
        ours = {"covariance": "tied", "covariances": np.tile(theirs, (states, 1, 1))}
    else:
        kind, theirs = "full", np.array([_covariance(rng, dim) for _ in range(states)])
        ours = {"covariance": "full", "covariances": theirs}
    nodes = _one_node("gaussian", {"means": means, **ours}, dim=dim)
    return Emissions(nodes, "GaussianHMM", {"covariance_type": kind}, {"means_": means, "covars_": theirs})


def _mixtures(rng, shape):
    size = shape.states, MIXTURES, shape.dim
    weights, variances = table(rng, *size[:2]), rng.uniform(0.5, 1.5, size)
    means = rng.normal(0, 2 / np.sqrt(shape.dim), size)
    ours = {"mixtures": MIXTURES, "weights": weights, "means": means, "variances": variances}
    theirs = {"weights_": weights, "means_": means, "covars_": variances}
    return Emissions(_one_node("gaussian", ours, dim=shape.dim), "Mixtures", {"n_mix": MIXTURES}, theirs)


def _symbols(rng, shape):
    size = SYMBOLS_PER_DIM * shape.dim
    entries = table(rng, shape.states, size)
    nodes = _one_node("table", entries, states=size)
    return Emissions(nodes, "CategoricalHMM", {"n_features": size}, {"emissionprob_": entries})


def _marks(rng, shape):
    tables, packed = [table(rng, shape.states, 2) for _ in range(shape.dim)], np.ones((shape.states, 1))
    for each in tables:
        packed = (packed[:, :, None] * each[:, None]).reshape(shape.states, -1)
    nodes = {f"x{n}": _one_node("table", each, states=2)["x"] for n, each in enumerate(tables)}
    return Emissions(nodes, "CategoricalHMM", {"n_features": 2**shape.dim}, {"emissionprob_": packed})


def _counts(rng, shape):
    rates = 5 * np.exp(rng.normal(0, 1 / np.sqrt(shape.dim), (shape.states, shape.dim)))
    return Emissions(_one_node("poisson", {"rates": rates}, dim=shape.dim), "PoissonHMM", {}, {"lambdas_": rates})


class Case:
    """A sticky dense HMM of some shape, with frames drawn from it."""

    def __init__(self, shape, seed=0):
        rng, others = np.random.default_rng(seed), {"mixture": _mixtures, "categorical": _symbols, "poisson": _counts}
        self.shape, self.emissions = shape, (others | {"marks": _marks}).get(shape.emission, _gaussians)(rng, shape)
        self.start, self.moves = table(rng, shape.states), 0.2 * table(rng, shape.states, shape.states)
        self.moves[np.diag_indices(shape.states)] += 0.8
        drawn = self.ours().sample(shape.length, count=shape.sequences, seed=seed)
        self.frames = [{name: np.array(each[name]) for name in self.emissions.nodes} for each in drawn]

    def ours(self):
        """A new model, which has compiled nothing. It trains by plain maximum likelihood, as hmmlearn does."""
        state = {"states": self.shape.states, "parents": ["prev(state)"], "initial": {"table": self.start}}
        return dbnav.load({"nodes": {"state": state | {"table": self.moves}, **self.emissions.nodes}, "prior": 0})

    def theirs(self, implementation):
        from hmmlearn import hmm

        from speed.peers.hmmlearn import Mixtures

        family = Mixtures if self.emissions.family == "Mixtures" else getattr(hmm, self.emissions.family)
        settings = {"implementation": implementation, "n_iter": 1, "init_params": "", **self.emissions.settings}
        model = family(self.shape.states, **settings)
        model.startprob_, model.transmat_ = self.start.copy(), self.moves.copy()
        model.n_features = settings.get("n_features", self.shape.dim)
        for name, array in self.emissions.numbers.items():
            setattr(model, name, array.copy())
        return model

    def their_data(self):
        columns = [np.concatenate([each[name] for each in self.frames]) for name in self.emissions.nodes]
        values = sum(column << place for place, column in enumerate(columns[::-1])) if columns[1:] else columns[0]
        values = values.astype(int) if self.shape.emission == "poisson" else values
        return values.reshape(len(values), -1), [self.shape.length] * self.shape.sequences

    def our_calls(self, workers=1):
        frames = self.frames
        return {
            "score": lambda model: model.score(frames, workers=workers).sum(),
            "smooth": lambda model: [each["state"] for each in model.smooth(frames, workers=workers)],
            "Viterbi": lambda model: [each["state"] for each in model.viterbi(frames, workers=workers)],
            "EM step": lambda model: model.fit(frames, max_iter=1, workers=workers).parameters["state"]["table"],
        }

    def their_calls(self):
        data = self.their_data()
        return {
            "score": lambda model: model.score(*data),
            "smooth": lambda model: model.predict_proba(*data),
            "Viterbi": lambda model: model.predict(*data),
            "EM step": lambda model: model.fit(*data).transmat_,
        }


def first_call(make, call, clock=time.process_time):
    """The least time of a call on a model that was just made, and its answer. Making the model is not timed."""
    times = []
    gc.freeze()  # Or each collection would search the other library's data too.
    while sum(times) < TURNS_S and len(times) < MOST_TURNS:
        model, answer = make(), None
        start_s = clock()
        answer = call(model)
        times.append(clock() - start_s)
    gc.unfreeze()
    return min(times), answer


class Times(NamedTuple):
    ours_s: float
    theirs_s: float | str


def race(case, tasks=TASKS):
    """Each task's CPU times. hmmlearn uses scaling, which is its faster way, unless that underflows."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    ours, theirs, found = case.our_calls(), case.their_calls(), {}
    for task in tasks:
        ours_s, answer = first_call(case.ours, ours[task])
        for implementation in ("scaling", "log"):
            try:
                with np.errstate(all="ignore"):
                    theirs_s, expected = first_call(lambda way=implementation: case.theirs(way), theirs[task])
            except ValueError:
                continue
            if _agree(task, answer, expected):
                break
        else:
            theirs_s = DISAGREES
        found[task] = Times(ours_s, theirs_s)
    return found


def _agree(task, ours, theirs):
    if task == "score":
        return np.isclose(ours, theirs, rtol=1e-9)
    if task == "Viterbi":  # Paths of discrete symbols can tie.
        return np.mean(np.concatenate(ours) != theirs) < 1e-3
    if task == "smooth":
        return np.allclose(np.concatenate(ours), theirs, atol=1e-7)
    # Each library fills in the rows of unvisited states in its own way.
    return np.median(np.abs(ours - theirs).max(axis=1)) < 1e-7 or np.isclose(ours, theirs, atol=1e-7).all(axis=1).any()
