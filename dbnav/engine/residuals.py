"""Residuals for checking a model: where each value lies in the distribution that the model predicted for it.

A value's residual is the standard normal quantile of p(a value below it | all earlier frames, and the nodes before it
in its own frame). If the model is right, residuals are independent and standard normal. For a Kalman filter they are
the standardised innovations, and for an HMM its forecast pseudo-residuals.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri, ndtri_exp

from dbnav.compiler.plan import TooLarge
from dbnav.compiler.planner import Planner
from dbnav.cpds import Data, Distribution
from dbnav.cpds.soft_evidence import SoftEvidence
from dbnav.cpds.unscored import Unscored
from dbnav.engine.choosing import engine_for
from dbnav.engine.evidence import Evidence
from dbnav.engine.gaussian import others
from dbnav.engine.gaussian.arcs import MOST_CELLS, too_large
from dbnav.engine.gaussian.batches import Batch
from dbnav.engine.gaussian.engine import GaussianEngine
from dbnav.engine.gaussian.runs import Run
from dbnav.engine.interface import Belief, Engine, Parameters
from dbnav.engine.joints import JOINT, with_joint_node
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import unique

ROW_DRAWS = 100_000
FRAME_DRAWS = 1000
"""Other families' probabilities are simulated: once for each row, or with continuous parents for each frame."""
FRAMES_AT_ONCE = 256


class _Row(NamedTuple):
    """One row of a node's distribution, and the probability with which it was predicted in each frame."""

    distribution: Distribution
    data: Data
    row: int
    weights: np.ndarray


def residuals(engine: Engine, parameters: Parameters, rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
    """For each sequence, the (frames, dim) residuals of its continuous nodes; NaN where there is no value."""
    observed = [name for name, node in engine.graph.nodes.items() if node.observed and not node.states]
    try:
        return _on_arcs(engine, parameters, observed, rng)
    except TooLarge:
        if isinstance(engine, GaussianEngine):
            raise
    engine.filter(parameters, [])  # An impossible frame is reported from here, with its place.
    found: list[dict[str, np.ndarray]] = [{} for _ in engine.sequences]
    for name in observed:
        dim = parameters[engine.graph.nodes[name].rules[0].parameter or ""].dim or 1
        for own, sequence in zip(found, engine.sequences, strict=True):
            rows = _rows_by_filtering(engine, parameters, sequence, name) if name in sequence.values else iter(())
            own[name] = _of_any_family(sequence.data(name, None, dim).values, rows, rng)
    return found


def _on_arcs(
    engine: Engine, parameters: Parameters, observed: Sequence[str], rng: np.random.Generator
) -> list[dict[str, np.ndarray]]:
    """The Gaussian engine lists every combination of the discrete nodes, and tells what it predicts of each."""
    if isinstance(engine, GaussianEngine):
        options = engine.trusted(parameters).options
    else:
        options = replace(engine.options, inference="auto")
    gaussian, graph = GaussianEngine(engine.planner, engine.sequences, options), engine.graph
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
                found[name] = _of_any_family(
                    batch.column(Var(name)), _rows_on_arcs(batch, parameters, name, shares), rng
                )
            logs += others.node_scores(batch, parameters, name)
    return {name: found[name] for name in observed}


def _of_gaussians(logs: np.ndarray, innovations: np.ndarray) -> np.ndarray:
    """From the smaller tail of a mixture, so that a far outlier keeps its size."""
    logs = logs - logsumexp(logs, axis=1, keepdims=True)
    below, above = (logsumexp(logs + log_ndtr(sign * innovations), axis=1) for sign in (1, -1))
    return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))


def _rows_on_arcs(batch: Batch, parameters: Parameters, name: str, shares: np.ndarray) -> Iterator[_Row]:
    """A node's rows, each with the (frames, arcs) `shares` of the arcs that choose it added up."""
    by_choice = others.by_choice(batch, name, shares)
    for rule, choices, rows, _ in batch.arcs.choices[name].picked:
        for row, weights in zip(rows, by_choice[:, choices].T, strict=True):
            yield _Row(parameters[rule.parameter or ""], batch.data(name, rule), row, weights)


def _rows_by_filtering(engine: Engine, parameters: Parameters, sequence: Evidence, name: str) -> Iterator[_Row]:
    """Before each frame is taken, an empty frame in its place tells what the node's discrete parents will be."""
    graph = engine.graph.sized(sequence.inputs)
    node, memory = graph.nodes[name], max(node.order for node in graph.nodes.values())
    reads = unique(*(rule.reads for rule in node.rules))
    chances, columns = np.ones((sequence.length, 1)), {}
    if reads:
        planner = with_joint_node(Planner(graph, engine.planner.supports), reads)
        stepper = engine_for(planner, [sequence], engine.options).stepper(parameters, [JOINT])
        belief, predicted = Belief(), []
        for frame in range(sequence.length):
            skip = min(frame, memory) if graph.covariates else 0
            seen = {key: own[frame - skip : frame + 1] for key, own in sequence.values.items()}
            empty = {key: own if key in graph.required else own * np.nan for key, own in seen.items()}
            predicted.append(
                stepper.advance(belief, Evidence(skip + 1, empty, sequence.inputs), skip)[1][JOINT][0, :-1]
            )
            belief = stepper.advance(belief, Evidence(skip + 1, seen, sequence.inputs), skip)[0]
        possible = np.flatnonzero(np.any(predicted, axis=0))
        chances, shape = np.array(predicted)[:, possible], [len(graph.states(var.name)) for var in reads]
        columns = dict(zip(reads, np.unravel_index(possible, shape), strict=True))
    chances[: node.order] = 0
    inputs = {key: values[None] for key, values in sequence.inputs.items()}
    for case in Assignment(graph, columns, inputs).cases(name, node.rules, chances.shape[1]):
        each, data = parameters[case.rule.parameter or ""], sequence.data(name, case.rule)
        for row in np.unique(case.rows()):
            yield _Row(each, data, row, chances[:, case.positions[case.rows() == row]].sum(axis=1))


def _of_any_family(values: np.ndarray, rows: Iterable[_Row], rng: np.random.Generator) -> np.ndarray:
    """A value that has a probability of its own, as a count has, gets a random place within that probability."""
    places, probabilities = rng.random(values.shape), np.zeros(values.shape)
    for each, data, row, weights in rows:
        frames = np.flatnonzero((weights > 0) & ~np.isnan(data.values).all(axis=1))
        if len(frames) and not isinstance(each, Unscored | SoftEvidence):
            below, equal, draws = _ranks(each, row, Data(data.values[frames], data.covariates[frames]), rng)
            probabilities[frames] += weights[frames, None] * (below + places[frames] * (equal + 1)) / (draws + 1)
    return np.where(np.isnan(values) | (probabilities == 0), np.nan, ndtri(probabilities))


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
