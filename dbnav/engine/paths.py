"""Paths: the most likely one, and samples from the posterior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbnav.compiler.clusters import neighbours
from dbnav.compiler.plan import Clusters, Plan, Step, TooLarge
from dbnav.engine.batches import Batch
from dbnav.engine.binding import Parameters
from dbnav.engine.evidence import renumbered
from dbnav.engine.inference import Job, marginals
from dbnav.engine.joint import log_terms, mend
from dbnav.engine.options import Options
from dbnav.engine.runs import Run
from dbnav.language.assignment import Assignment
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph


class Traced(NamedTuple):
    """One sequence's path: each enumerated node's state index at every frame."""

    states: dict[str, np.ndarray]
    log_probability: float
    """log p(path, data)"""
    exact: bool


def path_nodes(graph: Graph) -> list[str]:
    """Observations without children are summed over where they are missing, so they are not part of a path."""
    return [name for name, node in graph.nodes.items() if node.states and not graph.is_leaf_observation(name)]


def best_paths(job: Job, parameters: Parameters) -> list[Traced]:
    def work(batch: Batch, options: Options) -> list[Traced]:
        if batch.plan.exact:
            return _trace(job, batch, parameters, options, None)
        alone = replace(options, inference="ff", clusters=options.clusters or _clusters(batch.plan), workers=1)
        return _factored(Job(job.planner, batch.sequences, alone), batch, parameters)

    return job.per_sequence(work, job.batches(paths=True))


def sampled_paths(job: Job, parameters: Parameters, seed: int | None) -> list[Traced]:
    """One path from each sequence's posterior."""
    entropy = np.random.SeedSequence(seed).entropy

    def work(batch: Batch, options: Options) -> list[Traced]:
        streams = [np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(n,))) for n in batch.members]
        found = zip(batch.sequences, _trace(job, batch, parameters, options, streams), strict=True)
        return [
            traced._replace(log_probability=sum(log_terms(job.planner.graph, parameters, each, traced.states).values()))
            for each, traced in found
        ]

    return job.per_sequence(work, job.batches(paths=True))


def _trace(
    job: Job, batch: Batch, parameters: Parameters, options: Options, streams: list[np.random.Generator] | None
) -> list[Traced]:
    plan, run = batch.plan, Run(batch, [parameters], options, maximise=streams is None)
    count, frames, depth = len(batch.lengths), batch.edges[-1], run.program.depth
    arcs, draws = np.zeros((frames + count, depth), dtype=np.intc), None  # every frame's step, and then the endings
    if streams:
        own = [rng.random((length + 1, depth)) for rng, length in zip(streams, batch.lengths, strict=True)]
        draws = np.vstack([*(each[:-1] for each in own), *(each[-1] for each in own)])
    run.kernel.set_path(arcs, draws)
    for _ in run.backward("trace", {}):
        pass
    states, nodes = _states_along(batch, arcs), path_nodes(plan.graph)
    if missing := [name for name in nodes if name not in states]:
        columns = {Var(name): each for name, each in states.items()}
        assignment = Assignment(plan.graph, columns, batch.binding.inputs, np.repeat(batch.which, batch.lengths))
        states |= {name: np.broadcast_to(assignment.index(Var(name)), frames).copy() for name in missing}
    parts = {name: batch.split(states[name]) for name in nodes}
    paths = [{name: arrays[n] for name, arrays in parts.items()} for n in range(count)]
    return [
        Traced(path, total, job.is_exact(batch))
        for path, total in zip(paths, run.log_likelihoods.tolist(), strict=True)
    ]


def _states_along(batch: Batch, arcs: np.ndarray) -> dict[str, np.ndarray]:
    """What the arcs give to the enumerated nodes. Every frame is read as an ordinary one, and then the first and last
    are put right."""
    plan, frames, last = batch.plan, batch.edges[-1], len(batch.plan.endings)
    states: dict[str, np.ndarray] = {}

    def read(step: Step, rows: np.ndarray | slice, places: np.ndarray) -> None:
        for k, stage in enumerate(step.stages):
            for var, values in stage.values.items():
                if var.name not in states:
                    states[var.name] = np.empty(frames, dtype=np.intp)
                if len(values):
                    states[var.name][places - var.lag if var.lag else places] = values.take(
                        arcs[:, k][rows], mode="clip"
                    )

    read(plan.frames[last][0], slice(frames), np.arange(frames))
    for t in range(last):
        firsts = batch.bounds[:-1][batch.lengths > t] + t if t else batch.bounds[:-1]
        read(plan.frames[t][0], firsts, firsts)
        if any(stage.values for stage in plan.endings[t][0].stages):
            ending = np.flatnonzero(np.minimum(batch.lengths, last) == t + 1)
            read(plan.endings[t][0], frames + ending, batch.bounds[1:][ending])
    return states


def _factored(job: Job, batch: Batch, parameters: Parameters) -> list[Traced]:
    """Max-product belief propagation, then each node's best state.

    Clusters can disagree, so that together their states are impossible. The path is then mended node by node. If
    that runs into the evidence, the clusters that disagreed are merged and the sequence is decoded again, which ends at
    the latest with one cluster and the exact path.
    """
    graph, failed, blamed = batch.plan.graph, [], set()
    nodes = path_nodes(graph)
    found: list[Traced] = []
    with renumbered(batch.members):
        decoded = marginals(job, parameters, nodes, online=False, maximise=True)
    for sequence, tapped in zip(job.sequences, decoded, strict=True):
        path = {name: states[each.argmax(axis=1)] for name in nodes for each, states in [tapped.by_slot(name)]}
        terms = log_terms(graph, parameters, sequence, path)
        wrong = {name for name, term in terms.items() if term == -np.inf}
        if wrong and not graph.until:  # Mending looks only forward, so it would hardly ever end on the right frame.
            mend(graph, parameters, sequence, path)
            terms = log_terms(graph, parameters, sequence, path)
        if -np.inf in terms.values():
            failed.append(len(found))
            blamed |= wrong
        found.append(Traced(path, sum(terms.values()), False))
    if not failed:
        return found
    reads = neighbours(job.planner.timing(job.request(), batch.binding.inputs))
    ending = {name for var in (graph.until.reads if graph.until else ()) for name in {var.name} | reads[var.name]}
    clusters = _merged(_clusters(batch.plan), [{name} | reads[name] if name else ending for name in sorted(blamed)])
    again = Job(job.planner, [job.sequences[n] for n in failed], replace(job.options, clusters=clusters))
    try:
        with renumbered([batch.members[n] for n in failed]):
            repaired = dict(zip(failed, best_paths(again, parameters), strict=True))
    except TooLarge as error:
        raise TooLarge(f"the clusters find no possible path, and merging those that disagree fails: {error}") from None
    return [repaired.get(position, path) for position, path in enumerate(found)]


def _clusters(plan: Plan) -> Clusters:
    return tuple(tuple(dict.fromkeys(var.name for var in cluster)) for cluster in plan.frontier)


def _merged(clusters: Clusters, families: list[set[str]]) -> Clusters:
    """Join the clusters that share a family; if that joins none, join them in pairs."""
    merged = list(clusters)
    for family in families:
        touched = [cluster for cluster in merged if family.intersection(cluster)]
        if len(touched) > 1:
            merged = [cluster for cluster in merged if cluster not in touched] + [sum(touched, ())]
    if len(merged) == len(clusters):
        merged = [sum(clusters[first : first + 2], ()) for first in range(0, len(clusters), 2)]
    return tuple(sorted(merged))
