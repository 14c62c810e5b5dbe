"""One batch under one set of parameters: the calls of the kernels."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav import simd
from dbnav.cpds.gaussian import Gaussian
from dbnav.engine.gaussian import others
from dbnav.engine.gaussian.batches import Batch
from dbnav.engine.gaussian.layout import Maps
from dbnav.engine.impossible import MOST_RESOLVED, TOO_UNLIKELY, ImpossibleEvidence, impossible_ending, impossible_frame
from dbnav.engine.interface import Parameters, add_statistics
from dbnav.engine.results import GaussianMarginals
from dbnav.language.expressions import Var

MOST_SUMS = 1 << 21
"""Past this many numbers, sums are not kept apart by which leaves are absent."""
SETTLING_FRAMES = 300
"""Square roots must settle at the start, and after each change of kind. The covariance form does this many frames in
that time."""
TWINS_PER_ROW = 2
"""With so many twins for each row of a frame, the work on their means outweighs that on the covariances."""
MOST_REMEMBERED = 1 << 27
"""The numbers that the covariance form may keep for its backward pass. The square roots need far fewer."""


class Posteriors(NamedTuple):
    arcs: np.ndarray
    """(frames, arcs) probabilities."""
    gaussian: GaussianMarginals
    """Of the variables that were asked for, end to end. Only the leaders' frames have covariances; see `Run.split`."""


class Run:
    """After any method, `log_likelihoods` and `exact` have an entry for each sequence."""

    def __init__(self, batch: Batch, parameters: Parameters, maps: Maps | None = None) -> None:
        self.batch, self.parameters, self.layout, self.arcs = batch, parameters, batch.layout, batch.arcs
        self.maps = maps or self.layout.maps(parameters, self.arcs.uses, self.arcs.system_count)
        self.kernels = simd.kernel("kalman", max(len(batch.places), self.layout.states, 4))
        self.log_likelihoods = np.zeros(len(batch.members))
        self.first_impossible = np.full(len(batch.members), -1)
        self.exact = np.ones(len(batch.members), dtype=bool)
        self.leaders = np.arange(len(batch.members))
        """For each sequence, the one in whose frames its covariances are."""

    def split(self, whole: Any) -> list[Any]:
        """Each sequence's part of a node's marginals. Sequences with the same gaps share read-only covariances."""
        if not isinstance(whole, GaussianMarginals):
            return self.batch.split(whole)
        whole.covariance.flags.writeable = False
        edges, leaders = self.batch.bounds.tolist(), self.leaders.tolist()
        covariances = {leader: whole.covariance[edges[leader] : edges[leader + 1]] for leader in set(leaders)}
        return list(map(GaussianMarginals, self.batch.split(whole.mean), map(covariances.__getitem__, leaders)))

    def score(self) -> None:
        """Set the `log_likelihoods`, which are -inf for impossible sequences."""
        scores = self._other_scores(ending=True)
        if self._suits_covariance_form(scores, smooths=False):
            kernel = self._covariance_form([], smooths=False)
            if kernel.run():
                self._note_exact(kernel, scores)
                return
        self._pass(self._systems(self.maps.of([]), smooths=False), scores, None)

    def posteriors(self, variables: Sequence[Var], smooths: bool) -> Posteriors:
        """Smoothed or filtered, with the joint Gaussian of some continuous variables."""
        scores, size = self._other_scores(ending=smooths), sum(self.layout.dims[var.name] for var in variables)
        shares = None
        if self._suits_covariance_form(scores, smooths):
            kernel = self._covariance_form(variables, smooths)
            leading = self.batch.bounds[kernel.leaders[-1] + 1]
            results = self._wide_kernels.Results(self.batch.frames, size, covariances=leading)
            if kernel.run(results):
                shares = self._note_exact(kernel, scores)
        if shares is None:
            results = self.kernels.Results(self.batch.frames, size)
            shares = self._pass(self._systems(self.maps.of(variables), smooths), scores, results)
        self._require_possible(ending=smooths)
        return Posteriors(shares, GaussianMarginals(results.means, results.covariances))

    def advance(self, variables: Sequence[Var], start: Any) -> tuple[Posteriors, Any]:
        """Filter one sequence from a belief, and return the next belief too."""
        systems = self._systems(self.maps.of(variables), smooths=False)
        results = self.kernels.Results(self.batch.frames, systems.outputs)
        kernel = self._switching(systems, self._scores(ending=False))
        shares = kernel.run(results, start)
        self._note(kernel)
        self._require_possible(ending=False)
        return Posteriors(shares, GaussianMarginals(results.means, results.covariances)), kernel.last_belief()

    def count(self, names: Collection[str], weights: np.ndarray) -> dict[str, Any]:
        """The statistics of the distributions `names`.

        A leaf that is absent from a frame should learn nothing there, so each system has a copy for each set of
        absent leaves. If those would be too many, absent leaves count as hidden, which only slows EM.
        """
        count, total = self.arcs.system_count, self.layout.total
        sets, present = self.batch.absences
        copies = int(sets.max()) + 1
        if copies > 1 and count * copies * total**2 > MOST_SUMS:
            sets, present, copies = np.zeros_like(sets), {}, 1
        sums, shares = self._sums(sets, copies, weights)
        self._require_possible(ending=True)
        sums = sums.reshape(count, copies, total, total)
        found: dict[str, Any] = {}
        for use in self.arcs.uses:
            name = use.rule.parameter or ""
            if name in names and isinstance(self.parameters[name], Gaussian):
                moments = sums[:, present.get(use.node, slice(None))].sum(axis=1)
                own = self.layout.statistics(self.parameters, self.maps, use, moments)
                add_statistics(found, name, own)
        for name, part in others.statistics(self.batch, self.parameters, names, shares, weights):
            add_statistics(found, name, part)
        return found

    def best_arcs(self) -> np.ndarray:
        """Each frame's arc on the best path. `log_likelihoods` are then those of the paths with the frames."""
        if self.arcs.size == 1:
            self.score()
            path = np.zeros(self.batch.frames, dtype=np.intp)
        else:
            kernel = self._switching(self._systems(self.maps.of([]), smooths=False), self._scores(ending=True))
            path = kernel.best_path()
            self._note(kernel)
        self._require_possible(ending=True)
        return path

    def along(self, path: np.ndarray, variables: Sequence[Var], rng: np.random.Generator | None = None) -> np.ndarray:
        """The variables' smoothed means, given each frame's arc; or with `rng`, a draw from their posterior."""
        systems = self._systems(self.maps.of(variables), smooths=True)
        chosen, results = self.arcs.systems[self.batch.contexts, path], self.kernels.Results(len(path), systems.outputs)
        draws = rng.standard_normal((len(path), self.layout.states + self.layout.size)) if rng else None
        self.kernels.Kalman(systems, chosen, self.batch.kinds * self.arcs.system_count + chosen).run(results, draws)
        return np.asarray(results.means)

    def predictions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each frame and arc: its source's log probability, and each value's innovation and 1 / deviation."""
        kernel = self._switching(self._systems(self.maps.of([]), smooths=False), self._scores(ending=False))
        found = kernel.predict()
        self._note(kernel)
        self._require_possible(ending=False)
        return found

    def _sums(self, sets: np.ndarray, copies: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The summed second moments of (known, state, noise) for each copy of each system, and the arcs' posteriors."""
        scores = self._other_scores(ending=True)
        if self._suits_covariance_form(scores, smooths=True):
            kernel = self._covariance_form([], smooths=True)
            if (sums := kernel.sums(self.batch.systems * copies + sets, copies, weights)) is not None:
                return sums, self._note_exact(kernel, scores)
        systems = self._systems(np.eye(self.layout.total)[None], smooths=True, copies=copies)
        results = self.kernels.Results(self.arcs.system_count * copies, self.layout.total, weights)
        shares = self._pass(systems, scores, results, sets if copies > 1 else None)
        return results.sums, shares

    def _suits_covariance_form(self, scores: np.ndarray | None, smooths: bool) -> bool:
        """Whether that form promises to be faster than the square roots, which are free once they have settled."""
        batch, rows = self.batch, self.layout.states + len(self.batch.places)
        if self._has_choices(scores) or not (self.layout.states and len(batch.places)):
            return False
        if smooths and batch.lengths.max() * rows * (rows + 8) > MOST_REMEMBERED:
            return False
        distinct, changes = batch.covariance_work
        return (1 + changes) * SETTLING_FRAMES > distinct or batch.frames >= TWINS_PER_ROW * rows * distinct

    @property
    def _wide_kernels(self) -> Any:
        """The build for the covariance form, whose lanes take all of a frame's rows, or twins."""
        return simd.kernel("kalman", max(self.layout.states + len(self.batch.places), len(self.batch.members), 4))

    def _covariance_form(self, variables: Sequence[Var], smooths: bool) -> Any:
        batch = self.batch
        more, outputs = self.layout.beside_state(variables)
        maps = np.concatenate([self.maps.state, self.maps.of(more), self.maps.values[:, batch.places]], axis=1)
        return self._wide_kernels.CovarianceKalman(
            maps, batch.copies, outputs, batch.values, batch.known, batch.bounds, batch.systems, batch.kinds, smooths
        )

    def _systems(self, readout: np.ndarray, smooths: bool, copies: int = 1) -> Any:
        """What the square-root kernels work on, with so many `copies` of each system."""
        batch = self.batch
        maps = [
            self.maps.values[:, batch.places],
            self.maps.state,
            np.broadcast_to(readout, (len(self.maps.state), *readout.shape[1:])),
        ]
        if copies > 1:
            maps = [each.repeat(copies, axis=0) for each in maps]
        return self.kernels.Systems(*maps, batch.copies, batch.places, batch.values, batch.known, batch.bounds, smooths)

    def _scores(self, ending: bool) -> np.ndarray:
        return others.arc_scores(self.batch, self.parameters, ending)

    def _switching(self, systems: Any, scores: np.ndarray, sets: np.ndarray | None = None) -> Any:
        arcs, chosen, contexts = self.arcs, self.arcs.systems, self.batch.contexts
        if sets is not None:
            copies = sets.max() + 1
            chosen = (chosen[:, None] * copies + np.arange(copies)[:, None]).reshape(-1, arcs.size)
            contexts = contexts * copies + sets
        groups = self.batch.variables.groups
        return self.kernels.Switching(systems, arcs.sources, arcs.targets, groups, chosen, contexts, scores)

    def _other_scores(self, ending: bool) -> np.ndarray | None:
        """As `_scores`, or None if the linear system is all that there is."""
        batch = self.batch
        if batch.variables.free or others.scored_nodes(batch) or self.arcs.ends is not None:
            return self._scores(ending)
        return None if self.arcs.allowed.all() else self._scores(ending)

    def _has_choices(self, scores: np.ndarray | None) -> bool:
        """Whether a frame has several arcs, or one that is impossible. Only the switching kernel takes those."""
        return scores is not None and (self.batch.variables.combinations > 1 or not scores.min() > -np.inf)

    def _pass(
        self, systems: Any, scores: np.ndarray | None, results: Any, sets: np.ndarray | None = None
    ) -> np.ndarray:
        """Run the square-root kernel that suits the batch, and return the arcs' posteriors."""
        batch = self.batch
        if scores is not None and self._has_choices(scores):
            kernel = self._switching(systems, scores, sets)
            shares = kernel.run(results)
            self._note(kernel)
            return np.asarray(shares)
        chosen = batch.systems if sets is None else batch.systems * (sets.max() + 1) + sets
        kernel = self.kernels.Kalman(systems, chosen, batch.kinds)
        kernel.run(results)
        return self._note_exact(kernel, scores)

    def _note_exact(self, kernel: Any, scores: np.ndarray | None) -> np.ndarray:
        """Take the outcome of a pass along the only arc, and return that arc's posteriors."""
        self.log_likelihoods, self.first_impossible = kernel.log_likelihoods, kernel.first_impossible
        self.leaders = kernel.leaders
        if scores is not None:
            self.log_likelihoods += np.add.reduceat(scores[:, 0], self.batch.bounds[:-1])
        return np.broadcast_to(1.0, (self.batch.frames, 1))

    def _note(self, kernel: Any) -> None:
        """Take the outcome of a pass of the switching kernel."""
        self.log_likelihoods, self.first_impossible = kernel.log_likelihoods, kernel.first_impossible
        self.exact = kernel.exact.astype(bool)

    def _require_possible(self, ending: bool) -> None:
        if self.first_impossible.max() < 0:
            if self.log_likelihoods.min() < -MOST_RESOLVED:
                raise ImpossibleEvidence(self.batch.members[int(self.log_likelihoods.argmin())], TOO_UNLIKELY)
            return
        own = int(np.argmax(self.first_impossible >= 0))
        sequence, frame = self.batch.members[own], int(self.first_impossible[own])
        if ending and self.arcs.ends is not None and frame == self.batch.lengths[own] - 1:
            raise impossible_ending(sequence, frame + 1)
        raise impossible_frame(sequence, self.batch.before + frame)


def node_marginals(run: Run, nodes: Sequence[str], posteriors: Posteriors) -> dict[str, Any]:
    """Each node's marginals in all the batch's frames. The posteriors' Gaussian is that of the continuous `nodes`."""
    found: dict[str, Any] = {}
    start = 0
    for name in nodes:
        if run.batch.graph.nodes[name].states:
            found[name] = others.marginals(run.batch, run.parameters, name, posteriors.arcs)
        else:
            own = slice(start, start := start + run.layout.dims[name])
            found[name] = GaussianMarginals(
                posteriors.gaussian.mean[:, own], posteriors.gaussian.covariance[:, own, own]
            )
    return found
