"""Residuals for checking a model: where each value lies in the distribution that the model predicted for it.

A value's residual is the standard normal quantile of p(a value below it | all earlier frames, and the nodes before it
in its own frame). If the model is right, residuals are independent and standard normal. For a Kalman filter they are
the standardised innovations, and for an HMM its forecast pseudo-residuals.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri, ndtri_exp

from dbnav.cpds import Data, Distribution
from dbnav.cpds.soft_evidence import SoftEvidence
from dbnav.cpds.unscored import Unscored
from dbnav.engine.gaussian import others
from dbnav.engine.gaussian.arcs import MOST_CELLS, too_large
from dbnav.engine.gaussian.batches import Batch
from dbnav.engine.gaussian.engine import GaussianEngine
from dbnav.engine.gaussian.runs import Run
from dbnav.engine.interface import Engine, Parameters
from dbnav.language.expressions import Var

ROW_DRAWS = 100_000
FRAME_DRAWS = 1000
"""Other families' probabilities are simulated: once for each row, or with continuous parents for each frame."""
FRAMES_AT_ONCE = 256


def residuals(engine: Engine, parameters: Parameters, rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
    """For each sequence, the (frames, dim) residuals of its continuous nodes; NaN where there is no value."""
    gaussian, graph = GaussianEngine(engine.planner, engine.sequences, engine.options), engine.graph
    observed = [name for name, node in graph.nodes.items() if node.observed and not node.states]
    regular = all(graph.is_gaussian(name) or graph.nodes[name].given for name in graph.covariates)
    wanted = [Var(name) for name in observed if graph.is_gaussian(name) and regular]
    task, found = gaussian.task(parameters, wanted), {}
    for batch in gaussian.batches(task):
        if (cells := batch.frames * batch.arcs.size * len(batch.places)) > MOST_CELLS:
            raise too_large(graph, f"{cells:,} predictions to make", MOST_CELLS)
        run = Run(batch, parameters)
        parts = {name: batch.split(own) for name, own in _in_batch(run, observed, rng).items()}
        for number, member in enumerate(batch.members):
            found[member] = {name: own[number] for name, own in parts.items()}
        if not run.exact.all():
            gaussian.note_approximation()
    return [found[number] for number in range(len(found))]


def _in_batch(run: Run, observed: Sequence[str], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """`logs` weigh the arcs of each frame. They take in the frame's values one by one."""
    batch, parameters, found = run.batch, run.parameters, {}
    logs, innovations, reciprocals = run.predictions()
    logs = logs + np.where(batch.arcs.allowed, 0, -np.inf)[batch.contexts]
    scored = others.scored_nodes(batch)
    for name in (name for name in scored if name in batch.variables.free):
        logs += others.node_scores(batch, parameters, name)
    for name in batch.graph.nodes:
        if name in batch.layout.values:
            found[name], own = np.full((batch.frames, batch.layout.dims[name]), np.nan), batch.layout.values[name]
            for column, place in enumerate(np.flatnonzero((batch.places >= own.start) & (batch.places < own.stop))):
                innovation, reciprocal = innovations[..., place], reciprocals[..., place]
                seen = (reciprocal > 0).any(axis=1)
                found[name][seen, column] = _of_gaussians(logs[seen], innovation[seen])
                logs += np.log(np.where(reciprocal > 0, reciprocal, 1)) - innovation**2 / 2
        elif name in batch.variables.free:
            logs += others.evidence_scores(batch, name)
        elif name in scored or name in observed:
            if name in observed:
                shares = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
                found[name] = _of_any_family(batch, parameters, name, shares, rng)
            logs += others.node_scores(batch, parameters, name)
    return {name: found[name] for name in observed}


def _of_gaussians(logs: np.ndarray, innovations: np.ndarray) -> np.ndarray:
    """From the smaller tail of a mixture, so that a far outlier keeps its size."""
    logs = logs - logsumexp(logs, axis=1, keepdims=True)
    below, above = (logsumexp(logs + log_ndtr(sign * innovations), axis=1) for sign in (1, -1))
    return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))


def _of_any_family(
    batch: Batch, parameters: Parameters, name: str, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A value that has a probability of its own, as a count has, gets a random place within that probability."""
    values, by_choice = batch.column(Var(name)), others.by_choice(batch, name, shares)
    places, probabilities, unscored = rng.random(values.shape), np.zeros(values.shape), np.isnan(values)
    for rule, choices, rows, _ in batch.arcs.choices[name].picked:
        each, data = parameters[rule.parameter or ""], batch.data(name, rule)
        for row, weights in zip(rows, by_choice[:, choices].T, strict=True):
            frames = np.flatnonzero((weights > 0) & ~np.isnan(data.values).all(axis=1))
            if isinstance(each, Unscored | SoftEvidence):
                unscored[frames] = True
            elif len(frames):
                own = Data(data.values[frames], data.covariates[frames])
                below, equal, draws = _ranks(each, row, own, rng)
                probabilities[frames] += weights[frames, None] * (below + places[frames] * (equal + 1)) / (draws + 1)
    return np.where(unscored, np.nan, ndtri(probabilities))


def _ranks(each: Distribution, row: int, data: Data, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
    """How many draws lie below each value, how many equal it, and how many there are."""
    below, equal = np.empty((2, *data.values.shape))
    if not data.covariates.shape[1]:
        count = max(FRAME_DRAWS, ROW_DRAWS // data.values.shape[1])
        drawn = np.sort(each.sample(np.full(count, row), np.empty((count, 0)), rng), axis=0)
        for column, (ordered, values) in enumerate(zip(drawn.T, data.values.T, strict=True)):
            below[:, column] = np.searchsorted(ordered, values, "left")
            equal[:, column] = np.searchsorted(ordered, values, "right") - below[:, column]
        return below, equal, count
    for start in range(0, len(below), FRAMES_AT_ONCE):
        own = slice(start, start + FRAMES_AT_ONCE)
        covariates, values = data.covariates[own].repeat(FRAME_DRAWS, axis=0), data.values[own, None]
        drawn = each.sample(np.full(len(covariates), row), covariates, rng).reshape(len(values), FRAME_DRAWS, -1)
        below[own], equal[own] = (drawn < values).sum(axis=1), (drawn == values).sum(axis=1)
    return below, equal, FRAME_DRAWS
