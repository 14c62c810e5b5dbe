"""hmmlearn, with whichever of its two implementations is faster at each task."""

from functools import partial

import numpy as np
from hmmlearn.hmm import GMMHMM, CategoricalHMM, GaussianHMM

from speed.measuring import timed
from speed.peers import Step, flatten_chains

TRIAL_FRAMES = 100


class Mixtures(GMMHMM):
    def _init(self, X, lengths=None):
        """The original runs k-means at every `fit`, even when it has been given all its parameters."""
        self._init_covar_priors()
        self._fix_priors_shape()


def build(flat, implementation):
    states, mixtures, dim = flat.means.shape
    settings = {"covariance_type": "diag", "implementation": implementation, "n_iter": 1, "init_params": ""}
    if mixtures == 1:
        model = GaussianHMM(states, **settings)
        model.means_, model.covars_ = flat.means[:, 0], flat.variances[:, 0]
    else:
        model = Mixtures(states, mixtures, **settings)
        model.weights_, model.means_, model.covars_ = flat.weights, flat.means, flat.variances
    model.startprob_, model.transmat_, model.n_features = flat.start, flat.moves, dim
    return model


def _tasks(flat, values, implementation):
    model, data = build(flat, implementation), (np.concatenate(values), [len(each) for each in values])

    def step():
        new = build(flat, implementation).fit(*data)
        return Step(new.transmat_, getattr(new, "weights_", flat.weights), new.means_.reshape(flat.means.shape))

    return {
        "score": partial(model.score, *data),
        "smooth": partial(model.predict_proba, *data),
        "Viterbi": partial(model.predict, *data),
        "EM step": step,
    }


def hmm(problem):
    flat, values, _ = problem
    trials = {each: _tasks(flat, values[:1, :TRIAL_FRAMES], each) for each in ("log", "scaling")}
    # An EM step on so few frames would leave states empty, so it follows the choice for smoothing.
    tried = {"score": "score", "smooth": "smooth", "Viterbi": "Viterbi", "EM step": "smooth"}
    faster = {task: min(trials, key=lambda each: timed(trials[each][trial], 0.1)[0]) for task, trial in tried.items()}
    return {task: _tasks(flat, values, implementation)[task] for task, implementation in faster.items()}


def chains(nodes, frames):
    flat = flatten_chains(nodes, frames)
    model = CategoricalHMM(len(flat.start), n_features=len(flat.start), implementation="scaling")
    model.startprob_, model.transmat_, model.emissionprob_ = flat.start, flat.moves, flat.emissions
    return lambda: model.predict_proba(flat.symbols[:, None]) @ flat.bits


def sentences(flats, values):
    """Each sentence model's log-likelihood of its own frames. Scaling would underflow on the wrong speaker."""
    models = [build(flat, "log") for flat in flats]
    return lambda: [model.score(each) for model, each in zip(models, values, strict=True)]
