"""Exact inference on a plan in plain NumPy, with every probability as a logarithm.

This is the specification of the kernels, a second oracle for the tests, and the place to start reading. It is slow.

Laid end to end, the stages of a sequence's frames form one chain of layers, and the textbook's recursions apply:

    alpha[target] = (sum over arcs into it of alpha[source] * weight) * its factors
    beta[source]  = sum over arcs out of it of weight * the target's factors * beta[target]
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from dbnav.compiler.plan import Factor, Plan, Request, Stage
from dbnav.engine.interface import Belief, Parameters
from dbnav.engine.planned.counting import Tally
from dbnav.engine.planned.engine import MakeRun, every_layer
from dbnav.engine.planned.exact import ExactEngine
from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.paths import paths_along
from dbnav.engine.planned.runs import TracingRun
from dbnav.engine.planned.scores import Window


class Link(NamedTuple):
    """One stage of the chain, with its numbers."""

    stage: Stage
    row: int
    """The row, in the arrays of scores and posteriors, of the frame whose step this is."""
    arcs: np.ndarray
    """For each arc, the logarithm of its weight times its target's factors."""


def forward(chain: Sequence[Link], start: np.ndarray, add: np.ufunc = np.logaddexp) -> list[np.ndarray]:
    """The alphas of every layer, from `start` on. With `np.maximum` for `add`, this is Viterbi's recursion."""
    alphas = [start]
    for stage, _, arcs in chain:
        alphas.append(np.full(stage.targets, -np.inf))
        add.at(alphas[-1], stage.target, alphas[-2][stage.source] + arcs)
    return alphas


def backward(chain: Sequence[Link], beta: np.ndarray) -> np.ndarray:
    """The betas of the first layer, given those of the last."""
    for stage, _, arcs in reversed(chain):
        onward, beta = arcs + beta[stage.target], np.full(stage.sources, -np.inf)
        np.logaddexp.at(beta, stage.source, onward)
    return beta


def arc_posteriors(chain: Sequence[Link], alphas: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each link, the probability that a path takes each of its arcs: alpha * weight * beta / p(data)."""
    total = np.logaddexp.reduce(alphas[-1])
    beta, found = np.full(len(alphas[-1]), -total if total > -np.inf else total), []
    for link, alpha in zip(reversed(chain), reversed(alphas[:-1]), strict=True):
        found.append(np.exp(alpha[link.stage.source] + link.arcs + beta[link.stage.target]))
        beta = backward([link], beta)
    return found[::-1]


def add_posteriors(chain: Sequence[Link], shares: Sequence[np.ndarray], posteriors: Posteriors) -> None:
    """Add each arc's posterior to the slots that its target has."""
    for (stage, row, _), share in zip(chain, shares, strict=True):
        for factor in stage.factors.keys() & posteriors.keys():
            slots = stage.factors[factor][stage.target]
            np.add.at(posteriors[factor][row - factor.lag], slots[slots >= 0], share[slots >= 0])


def walk_back(
    chain: Sequence[Link], alphas: Sequence[np.ndarray], draws: Sequence[float] | None, state: int = 0
) -> list[int]:
    """The arc that a path to `state` takes in each link: the best one or, given uniform `draws`, a random one."""
    taken = []
    for k in reversed(range(len(chain))):
        stage, _, arcs = chain[k]
        into = np.flatnonzero(stage.target == state)
        logs = alphas[k][stage.source[into]] + arcs[into]
        if draws is None:
            taken.append(into[logs.argmax()])
        else:
            cumulative = np.exp(logs - logs.max()).cumsum()
            taken.append(into[np.searchsorted(cumulative, draws[k] * cumulative[-1], side="right")])
        state = stage.source[taken[-1]]
    return taken[::-1]


class ReferenceRun(TracingRun):
    """Applies the functions above to each job of a batch. It keeps whole sequences in memory, and ignores a beam."""

    def score(self) -> None:
        for job, chain in enumerate(self.chains()):
            self.log_likelihoods[job] = forward(chain, np.zeros(1))[-1][0]

    def filter(self, factors: Sequence[Factor]) -> Posteriors:
        posteriors, scores = self._zeros(factors, self.batch.frames), self._whole().all_scores(self.sets)
        for job, length in enumerate(self.jobs.lengths):
            self._filter(job, range(length), np.zeros(1), scores, posteriors)
        return posteriors

    def advance(self, belief: Belief, window: Window, factors: Sequence[Factor]) -> tuple[np.ndarray, Posteriors]:
        posteriors, frames = self._zeros(factors, window.size), range(belief.frames, belief.frames + window.size)
        alpha = np.zeros(1) if belief.numbers is None else belief.numbers[:, 1] * np.log(2)
        alpha = self._filter(0, frames, alpha, window.all_scores(self.sets), posteriors)
        return np.c_[np.ones(len(alpha)), alpha / np.log(2)], posteriors

    def smooth(self, factors: Sequence[Factor]) -> Posteriors:
        return self._smooth(factors, np.ones(len(self.jobs.lengths)))[0]

    def count(self, tally: Tally) -> None:
        posteriors, counts = self._smooth(tally.factors, tally.job_weights)
        self.require_possible()
        tally.add_posteriors(self._whole(), posteriors)
        tally.add_entries(counts)

    def trace(self, draws: np.ndarray | None) -> list[dict[str, np.ndarray]]:
        arcs = self._arcs(np.maximum if draws is None else np.logaddexp, draws)
        self.require_possible()
        return paths_along(self.batch, arcs)

    def _filter(self, job: int, frames: range, alpha: np.ndarray, scores: Posteriors, out: Posteriors) -> np.ndarray:
        """Filtering is smoothing that knows nothing beyond each frame's own step. Returns the last alphas."""
        self.first_impossible[job] = -1
        for row, t in enumerate(frames, self.jobs.first_rows[job]):
            chain = self._links(job, self.plan.frame(t)[0].stages, row, scores)
            alphas = forward(chain, alpha)
            add_posteriors(chain, arc_posteriors(chain, alphas), out)
            alpha = alphas[-1]
            self.log_likelihoods[job] = np.logaddexp.reduce(alpha)
            if self.log_likelihoods[job] == -np.inf:
                self.first_impossible[job] = t
                break
        return alpha

    def _smooth(self, factors: Sequence[Factor], weights: np.ndarray) -> tuple[Posteriors, np.ndarray]:
        """The factors' posteriors, and the counts of the entries. An arc counts for each entry of its weight."""
        posteriors, counts = self._zeros(factors, self.batch.frames), np.zeros_like(self.log_entries)
        for job, chain in enumerate(self.chains()):
            alphas = forward(chain, np.zeros(1))
            self.log_likelihoods[job], shares = alphas[-1][0], arc_posteriors(chain, alphas)
            add_posteriors(chain, shares, posteriors)
            for link, share in zip(chain, shares, strict=True):
                entries = self.plan.weights[link.stage.weight]
                np.add.at(counts[self.jobs.entry_rows[job]], entries, weights[job] * share[:, None])
        return posteriors, counts

    def _arcs(self, add: np.ufunc, draws: np.ndarray | None) -> np.ndarray:
        arcs = np.zeros((self.batch.frames + len(self.batch.lengths), self.plan.depth), dtype=np.intc)
        for job, chain in enumerate(self.chains()):
            alphas = forward(chain, np.zeros(1), add)
            self.log_likelihoods[job] = alphas[-1][0]
            if self.log_likelihoods[job] == -np.inf:
                continue
            rows = np.array([link.row for link in chain])
            stages = np.arange(len(rows)) - np.searchsorted(rows, rows)
            rows[rows == rows[-1]] = self.batch.frames + job  # the ending's row
            arcs[rows, stages] = walk_back(chain, alphas, None if draws is None else draws[rows, stages].tolist())
        return arcs

    def chains(self) -> list[list[Link]]:
        """For each job, the links of all its frames and of its ending."""
        scores, chains = self._whole().all_scores(self.sets), []
        for job, (length, first_row, _) in enumerate(zip(*self.jobs, strict=True)):
            steps = [self.plan.frame(t)[0] for t in range(length)] + self.plan.ending(length - 1)
            links = [self._links(job, step.stages, first_row + t, scores) for t, step in enumerate(steps)]
            chains.append([link for own in links for link in own])
        return chains

    def _links(self, job: int, stages: Sequence[Stage], row: int, scores: Posteriors) -> list[Link]:
        """One step's stages, with a job's tables and the scores of one frame."""
        links = []
        for stage in stages:
            arcs = self.log_entries[self.jobs.entry_rows[job]][self.plan.weights[stage.weight]].sum(axis=1)
            for factor in stage.factors.keys() & scores.keys():
                slots = stage.factors[factor][stage.target]
                arcs += np.where(slots >= 0, scores[factor][row, slots], 0)
            links.append(Link(stage, row, arcs))
        return links

    def _whole(self) -> Window:
        return Window(self.batch, 0, self.batch.edges[1])

    def _zeros(self, factors: Sequence[Factor], frames: int) -> Posteriors:
        return {factor: np.zeros((len(self.sets) * frames, factor.size)) for factor in factors}


class ReferenceEngine(ExactEngine):
    """Exact inference on lists of arcs, in NumPy and in logarithms."""

    run: ClassVar[MakeRun] = ReferenceRun
    chain = None

    def plan_for(self, request: Request, inputs: Mapping[str, np.ndarray]) -> Plan:
        return self.planner.plan(request, inputs)

    def steps(self, parameters: Parameters) -> list[list[Link]]:
        """For an engine with one sequence: the links of each frame's step, and last those of the ending."""
        [batch] = self.cut(self.request(), 1, every_layer)
        [chain] = ReferenceRun(batch, [parameters], self.options).chains()
        return [list(links) for _, links in itertools.groupby(chain, key=lambda link: link.row)]
