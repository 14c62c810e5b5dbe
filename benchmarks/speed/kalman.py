"""W15: the Kalman filter, the smoother and a step of EM, beside statsmodels and dynamax, all in float64."""

from itertools import product
from typing import NamedTuple

import numpy as np

import dbnav
from speed.measuring import installed, isolated, timed
from speed.reporting import ABSENT, DISAGREES, Target, print_table, ratio

SIZES = {2: 1, 20: 10}
"""The dimension of the state, and that of the observations."""
SHAPES = {"one long": (1, 10_000), "200 short": (200, 100)}
TASKS = "filter", "smooth", "EM step"
TOLERANCE = 1e-6  # dynamax adds 1e-9 to the matrices that it inverts
BUDGET_S = 0.3
MISSING = 0.1


class System(NamedTuple):
    moves: np.ndarray
    noise: np.ndarray
    design: np.ndarray
    errors: np.ndarray
    values: np.ndarray
    """(sequences, frames, dim)"""


def system(states, sequences, frames, missing=0.0):
    rng, outputs = np.random.default_rng(states), SIZES[states]
    noise, errors = (root @ root.T for root in (rng.normal(size=(k, 2 * k)) / k for k in (states, outputs)))
    moves, design = 0.95 * np.linalg.qr(rng.normal(size=(states, states))).Q, rng.normal(size=(outputs, states))
    blank = System(moves, noise, design, errors, np.empty(0))
    values = np.array([each["y"] for each in model_of(blank).sample(frames, count=sequences, seed=0)])
    return blank._replace(values=np.where(rng.random(values.shape) < missing, np.nan, values))


def model_of(system):
    outputs, states = system.design.shape
    first = {"gaussian": {"means": np.zeros(states), "variances": np.ones(states)}, "fixed": True}
    moves = {"means": np.zeros(states), "slopes": system.moves, "covariances": system.noise}
    sensor = {"means": np.zeros(outputs), "slopes": system.design, "covariances": system.errors}
    x = {"dim": states, "parents": ["prev(x)"], "initial": first, "gaussian": moves}
    y = {"dim": outputs, "observed": True, "parents": ["x"], "gaussian": sensor}
    return dbnav.load({"nodes": {"x": x, "y": y}, "prior": 0})


def dbnav_tasks(system):
    """Filtering and smoothing give means and covariances. An EM step is a twentieth of a whole `fit` of twenty."""
    model, frames = model_of(system), [{"y": each} for each in system.values]

    def moments(method):
        return lambda: [(each["x"].mean, each["x"].covariance) for each in method(frames, workers=1)]

    def fit(steps):
        return model.fit(frames, max_iter=steps, tolerance=0, workers=1).parameters["x"]["slopes"]

    return {"filter": moments(model.filter), "smooth": moments(model.smooth), "EM step": lambda: fit(20)}, fit(1)


def statsmodels_tasks(system):
    """Its low-level classes, bound to the data beforehand. It has no EM for this model, so the step is its smoother
    with the moments that EM needs, and a regression in NumPy for the moves alone."""
    from statsmodels.tsa.statespace import kalman_smoother as ks

    outputs, states = system.design.shape
    peers = []
    for values in system.values:
        peer = ks.KalmanSmoother(outputs, states, states)
        peer.bind(values.copy())
        peer["design"], peer["obs_cov"], peer["transition"] = system.design, system.errors, system.moves
        peer["selection"], peer["state_cov"] = np.eye(states), system.noise
        peer.initialize_known(np.zeros(states), np.eye(states))
        peers.append(peer)
    wanted = ks.SMOOTHER_STATE | ks.SMOOTHER_STATE_COV

    def filtered():
        results = (peer._filter() for peer in peers)  # without the cost of a results object
        return [(np.asarray(each.filtered_state).T, np.asarray(each.filtered_state_cov).T) for each in results]

    def smoothed(output=wanted):
        for peer in peers:
            peer._filter()
            yield peer._smooth(smoother_output=output)

    def smooth():
        return [(np.asarray(each.smoothed_state).T, np.asarray(each.smoothed_state_cov).T) for each in smoothed()]

    def step():
        before, across = np.zeros((states + 1, states + 1)), np.zeros((states, states + 1))
        for each in smoothed(wanted | ks.SMOOTHER_STATE_AUTOCOV):
            means = np.asarray(each.smoothed_state)
            regressors = np.vstack([means[:, :-1], np.ones(means.shape[1] - 1)])
            before += regressors @ regressors.T
            across += means[:, 1:] @ regressors.T
            before[:-1, :-1] += np.asarray(each.smoothed_state_cov)[..., :-1].sum(axis=2)
            across[:, :-1] += np.asarray(each.smoothed_state_autocov)[..., :-1].sum(axis=2)
        return np.linalg.solve(before, across.T).T[:, :-1]

    return {"filter": filtered, "smooth": smooth, "EM step": step}, step()


def dynamax_tasks(system):
    """Under `jit` and `vmap`, compiled beforehand."""
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm import LinearGaussianSSM

    from speed.peers.dynamax import compiled

    outputs, states = system.design.shape
    model = LinearGaussianSSM(states, outputs)
    numbers, properties = model.initialize(
        jax.random.PRNGKey(0),
        initial_mean=np.zeros(states),
        initial_covariance=np.eye(states),
        dynamics_weights=system.moves,
        dynamics_covariance=system.noise,
        emission_weights=system.design,
        emission_covariance=system.errors,
    )

    def filtered(numbers, values):
        found = jax.vmap(lambda own: model.filter(numbers, own))(values)
        return found.filtered_means, found.filtered_covariances

    def smoothed(numbers, values):
        found = jax.vmap(lambda own: model.smoother(numbers, own))(values)
        return found.smoothed_means, found.smoothed_covariances

    def step(numbers, values):
        statistics, _ = jax.vmap(lambda own: model.e_step(numbers, own))(values)
        return model.m_step(numbers, properties, statistics, None)[0].dynamics.weights

    tasks = {
        task: compiled(each, numbers, system.values)
        for task, each in zip(TASKS, (filtered, smoothed, step), strict=True)
    }
    return tasks, np.asarray(tasks["EM step"]())


LIBRARIES = {"dbnav": dbnav_tasks, "statsmodels": statsmodels_tasks, "dynamax": dynamax_tasks}


def measure(library, cases):
    """For each case and task: the seconds, and the last sequence's answer or the new slopes."""
    found = {}
    for case in cases:
        tasks, slopes = LIBRARIES[library](system(case[0], *SHAPES[case[1]], case[2]))
        for task, call in tasks.items():
            seconds, result = timed(call, BUDGET_S)
            if task == "EM step":
                found[case, task] = seconds / 20 if library == "dbnav" else seconds, slopes
            else:
                last = [np.asarray(each[-1]) for each in result] if library == "dynamax" else result[-1]
                found[case, task] = seconds, np.concatenate([each[::10].ravel() for each in last])
    return found


def w15():
    complete = list(product(SIZES, SHAPES, [0.0]))
    gaps = list(product(SIZES, ["one long"], [MISSING]))
    cases = {"dbnav": complete + gaps, "statsmodels": complete + gaps, "dynamax": complete}  # dynamax takes no NaN
    found = {name: isolated(measure, name, own) if installed(name) else {} for name, own in cases.items()}
    rows, targets = [], []
    for (case, task), (seconds, ours) in found.pop("dbnav").items():
        states, shape, missing = case
        over = {}
        for peer, results in found.items():
            theirs_s, theirs = results.get((case, task), (ABSENT, ours))
            over[peer] = ratio(theirs_s if np.abs(theirs - ours).max() <= TOLERANCE else DISAGREES, seconds)
        data = f"{shape}, {missing:.0%} missing" if missing else shape
        row = {"state": states, "sequences": data, "task": task, "frames a second": np.prod(SHAPES[shape]) / seconds}
        rows.append(row | {f"over {peer}": each for peer, each in over.items()})
        if not missing:
            name, reasons = f"W15, state of {states}, {shape}, {task}", [e for e in over.values() if isinstance(e, str)]
            targets.append(Target(f"{name}, over the faster", reasons[0] if reasons else min(over.values()), 2))
            if SHAPES[shape][0] > 1:
                targets.append(Target(f"{name}, over statsmodels", over["statsmodels"], 10))
    note = "With values missing at random no covariance repeats. dynamax cannot run that case."
    print_table("W15", rows, note)
    return targets
