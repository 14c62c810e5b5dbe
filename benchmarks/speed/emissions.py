"""W9 and the other emissions: full covariances in many dimensions, missing values, and each family beside hmmlearn."""

import numpy as np

from speed.measuring import installed, isolated, timed
from speed.reporting import ABSENT, DISAGREES, Target, print_table, ratio

TASKS = ("score", "smooth", "Viterbi", "EM step")
MISSING = 0.05


def numbers_for(kind, states, dim, rng):
    """An emission's keys in a dbnav model; and hmmlearn's class, its arguments and its attributes."""
    if kind == "table":
        table = rng.dirichlet(np.ones(dim), states)
        return {"states": dim, "table": table}, "CategoricalHMM", {"n_features": dim}, {"emissionprob_": table}
    if kind == "poisson":
        rates = rng.uniform(1, 6, (states, dim))
        return {"poisson": {"rates": rates}}, "PoissonHMM", {}, {"lambdas_": rates}
    form, _, mixed = kind.partition(" ")
    shape = (states, 3) if mixed else (states,)
    means, variances = rng.normal(0, 1 / np.sqrt(dim), (*shape, dim)), rng.uniform(0.95, 1.05, (*shape, dim))
    roots = rng.normal(0, 0.3 / np.sqrt(dim), (dim, dim)) + rng.normal(0, 0.5 / dim, (*shape, dim, dim))
    covariances = roots @ roots.mT + np.eye(dim)
    key, spread = {
        "spherical": ("variances", variances[..., 0]),
        "diagonal": ("variances", variances),
        "full": ("covariances", covariances),
        "tied": ("covariances", covariances[0]),
    }[form]
    ours, theirs = {"covariance": form, "means": means, key: spread}, {"means_": means, "covars_": spread}
    arguments = {"covariance_type": "diag" if form == "diagonal" else form}
    if not mixed:
        return {"gaussian": ours}, "GaussianHMM", arguments | {"covars_prior": 0}, theirs
    ours["weights"] = theirs["weights_"] = rng.dirichlet(np.full(3, 5), states)
    return {"gaussian": ours}, "GMMHMM", arguments | {"n_mix": 3}, theirs


def workload(kind, states, dim, frames):
    """The dbnav model, its values, and a function that makes the same model in hmmlearn. The states overlap."""
    import dbnav

    rng = np.random.default_rng(0)
    start, moves = np.full(states, 1 / states), 0.8 * np.eye(states) + 0.2 / states
    keys, family, arguments, attributes = numbers_for(kind, states, dim, rng)
    chain = {"states": states, "parents": ["prev(s)"], "initial": {"table": start}, "table": moves}
    model = dbnav.load({"prior": 0, "nodes": {"s": chain, "x": {"observed": True, "parents": ["s"], **keys}}})

    def peer():
        from hmmlearn import hmm

        implementation = "scaling" if dim < 400 else "log"  # the faster one underflows in many dimensions
        made = getattr(hmm, family)(states, implementation=implementation, init_params="", n_iter=1, **arguments)
        for name, value in {"startprob_": start, "transmat_": moves, **attributes}.items():
            setattr(made, name, value)
        return made

    return model, model.sample(frames, seed=0)["x"].reshape(frames, -1), peer


def of_dbnav(model, values, budget_s):
    """Each task's seconds, and the score. An EM step is the difference between three steps and one, halved."""
    frames = {"x": values}
    calls = [model.score, lambda x: model.smooth(x, nodes="s"), model.viterbi]
    times = [timed(lambda call=call: call(frames), budget_s)[0] for call in calls]
    one, three = (timed(lambda n=n: model.fit(frames, max_iter=n, tolerance=0), budget_s)[0] for n in (1, 3))
    return dict(zip(TASKS, [*times, (three - one) / 2], strict=True)), model.score(frames)


def measured(kind, states, dim, frames, budget_s, with_missing=False):
    """Milliseconds by library and task."""
    import warnings

    warnings.simplefilter("ignore")
    model, values, peer = workload(kind, states, dim, frames)
    found = {}
    found["dbnav"], score = of_dbnav(model, values, budget_s)
    found["hmmlearn"] = dict.fromkeys(TASKS, ABSENT)
    if installed("hmmlearn"):
        theirs, seen = peer(), values.astype(int) if kind in ("table", "poisson") else values
        calls = [theirs.score, theirs.predict_proba, theirs.decode, lambda x: step_of(peer(), x)]
        agrees = np.isclose(theirs.score(seen), score, rtol=1e-9)
        for task, call in zip(TASKS, calls, strict=True):
            found["hmmlearn"][task] = timed(lambda call=call: call(seen), budget_s)[0] if agrees else DISAGREES
    if with_missing:
        gaps = np.random.default_rng(1).random(values.shape) < MISSING
        found["missing"], _ = of_dbnav(model, np.where(gaps, np.nan, values), budget_s)
    return found


def step_of(peer, values):
    """One EM step. GMMHMM's `fit` would first run k-means, whatever it is told."""
    peer._check_and_set_n_features(values)
    peer._init = lambda *_: peer._init_covar_priors() if hasattr(peer, "n_mix") else None
    return peer.fit(values)


def speed_ups(times, top, bottom):
    return {task: ratio(times[top][task], times[bottom][task]) for task in TASKS}


def worst(ratios):
    return next((each for each in ratios if isinstance(each, str)), None) or min(ratios)


def w9():
    rows, complete, missing = [], [], []
    for dim, frames in ((100, 10_000), (250, 4_000), (500, 2_000)):
        times = isolated(measured, "full", 5, dim, frames, 0.3, True)
        over_peer, of_complete = speed_ups(times, "hmmlearn", "dbnav"), speed_ups(times, "dbnav", "missing")
        size = {"dimensions": dim, "frames": frames}
        rows.append(size | {"what": "dbnav, ms"} | {task: 1e3 * each for task, each in times["dbnav"].items()})
        rows.append(size | {"what": "speed over hmmlearn's"} | over_peer)
        rows.append(size | {"what": f"speed with {MISSING:.0%} missing, over that with none"} | of_complete)
        complete += [over_peer[task] for task in TASKS[:3]]
        missing += [of_complete[task] for task in TASKS[:3]]
    print_table(
        "W9: full covariances", rows, "Five states. Values are missing at random, so every frame has its own pattern."
    )
    return [Target("W9 over hmmlearn", worst(complete), 2), Target("W9 with missing values", worst(missing), 0.1)]


def emissions():
    rows, ratios = [], []
    kinds = ["table", "poisson", "spherical", "diagonal", "full", "tied", "diagonal mixture", "full mixture"]
    for kind in kinds:
        for states, dim in ((2, 2), (20, 30)):
            found = speed_ups(isolated(measured, kind, states, dim, 40_000 // states, 0.1), "hmmlearn", "dbnav")
            rows.append({"emission": kind, "states": states, "dimensions or symbols": dim} | found)
            ratios += found.values()
    print_table("Each emission: speed over hmmlearn's", rows, "One sequence of 40,000 / states frames.")
    return [Target("the slowest emission over hmmlearn's", worst(ratios), 1)]
