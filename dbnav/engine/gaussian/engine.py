"""The engine for models with hidden Gaussian nodes, and for frames that lack a continuous parent."""

import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, TypeVar

import numpy as np

from dbnav.compiler.plan import Plan
from dbnav.engine.evidence import complete_nodes
from dbnav.engine.gaussian import others
from dbnav.engine.gaussian.arcs import Variables, too_large
from dbnav.engine.gaussian.batches import Batch, Scheme, Task, groups, make_batches
from dbnav.engine.gaussian.plan import GaussianPlan
from dbnav.engine.gaussian.runs import Run, node_marginals
from dbnav.engine.gaussian.stepper import GaussianStepper
from dbnav.engine.gaussian.unknowns import check_gaps, unknown_nodes
from dbnav.engine.interface import Counts, Engine, Parameters, Stepper, add_statistics
from dbnav.engine.results import ApproximationWarning, GaussianMarginals, Marginals, Path
from dbnav.errors import DbnavError
from dbnav.language.expressions import Var
from dbnav.language.graph import Node
from dbnav.support.parallel import side_by_side

Result = TypeVar("Result")
METHODS = ("auto", "exact", "collapsing")
KEPT_SCHEMES = 32
PATH_ARCS = 64


class GaussianEngine(Engine):
    """Exact, unless unknown discrete nodes choose among Gaussians that then have to be merged."""

    def plan(self) -> Plan:
        return GaussianPlan.of(self.scheme(self.task(None), self.sequences[0].inputs), self.plain_request)

    def log_likelihoods(self, sets: Sequence[Parameters]) -> np.ndarray:
        found = [self.scores(parameters)[0] for parameters in sets]
        return np.array(found).reshape(len(sets), len(self.sequences)).T

    def scores(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Each sequence's log-likelihood, and whether it is exact."""

        def score(run: Run) -> Run:
            run.score()
            return run

        scores, exact = np.empty(len(self.sequences)), np.empty(len(self.sequences), dtype=bool)
        for run in self.per_batch(score, self.task(parameters), parameters):
            scores[run.batch.members], exact[run.batch.members] = run.log_likelihoods, run.exact
        return scores, exact

    def filter(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        return self._marginals(parameters, nodes, smooths=False)

    def smooth(self, parameters: Parameters, nodes: Sequence[str]) -> list[Marginals]:
        return self._marginals(parameters, nodes, smooths=True)

    def counts(
        self, sets: Sequence[Parameters], names: Collection[str], weights: np.ndarray | None = None
    ) -> list[Counts]:
        every = np.ones(len(self.sequences)) if weights is None else np.asarray(weights, dtype=float)

        def count(run: Run) -> tuple[dict[str, Any], Run]:
            return run.count(names, every[run.batch.members]), run

        found = []
        for parameters in sets:
            counts = Counts(np.empty(len(self.sequences)), {}, True)
            for statistics, run in self.per_batch(count, self.task(parameters), parameters):
                counts.log_likelihoods[run.batch.members] = run.log_likelihoods
                counts = counts._replace(exact=counts.exact and bool(run.exact.all()))
                for name, part in statistics.items():
                    add_statistics(counts.statistics, name, part)
            found.append(counts)
        return found

    def best_paths(self, parameters: Parameters) -> list[Path]:
        """The Gaussian nodes are integrated out to find the discrete path, and then take their means given it."""
        task = self._deepened(self.task(parameters), self.path_depth(parameters))
        return self.per_sequence(lambda run: self._paths(run, None), task, parameters)

    def path_depth(self, parameters: Parameters) -> int:
        """Paths that reach one state compete although their Gaussians differ. So they go as deep as is cheap."""
        if (modes := self.modes(parameters)) == 1:
            return 1
        arcs = self._variables(self._shallow_task(parameters)).combinations
        return 1 + int(math.log(max(1, PATH_ARCS / arcs), modes))

    def modes(self, parameters: Parameters | None) -> int:
        """The number of combinations of the unknown discrete nodes that choose among Gaussians."""
        if not (self.sequences and self._free):
            return 1
        variables = self._variables(self._shallow_task(parameters))
        return math.prod(variables.shape([Var(name) for name in variables.switches]))

    def sampled_paths(self, parameters: Parameters, seed: int | None) -> list[Path]:
        task, rng = self.task(parameters), np.random.default_rng(seed)
        if task.free:
            raise DbnavError("`sample_paths` cannot draw discrete nodes together with unknown continuous values")
        batches = self.batches(task)
        return _in_order(batches, [self._paths(Run(batch, parameters), rng) for batch in batches])

    def joint(self, parameters: Parameters, variables: Sequence[Var]) -> list[Any]:
        """As `Engine.joint`. Continuous variables have one Gaussian, which is NaN where the past is too short."""
        too_early = max(var.lag for var in variables)

        def discrete(run: Run) -> list[np.ndarray]:
            batch, shares = run.batch, run.posteriors([], smooths=True).arcs
            shape = batch.variables.shape(variables)
            columns = [
                run.arcs.columns[var] if var in run.arcs.columns else batch.states(var)[:, None] for var in variables
            ]
            cells = np.ravel_multi_index(columns, shape)
            found = batch.split(others.summed(shares, cells, int(np.prod(shape))).reshape(-1, *shape))
            for each in found:
                each[:too_early] = 0
            return found

        def continuous(run: Run) -> list[GaussianMarginals]:
            parts = run.split(run.posteriors(variables, smooths=True).gaussian)
            found = [GaussianMarginals(each.mean, each.covariance.copy()) for each in parts]
            for each in found:
                each.mean[:too_early] = each.covariance[:too_early] = np.nan
            return found

        work: Callable[[Run], list[Any]] = discrete if self.graph.nodes[variables[0].name].states else continuous
        return self.per_sequence(work, self.task(parameters, variables), parameters)

    def stepper(self, parameters: Parameters, nodes: Sequence[str]) -> Stepper:
        """Any observed node may turn out to be missing, and only the frontier remembers discrete nodes."""
        graph, task = self.graph, self.task(parameters, self._continuous(nodes))
        free = {name for name in graph.enumerated if not graph.nodes[name].given or name in graph.remembered}
        if graph.until:
            free |= {var.name for var in graph.until.reads}
        unknown = task.unknown | {name for name in graph.covariates if graph.is_gaussian(name)}
        scheme = self.scheme(task._replace(unknown=unknown, free=frozenset(free)), self.sequences[0].inputs)
        return GaussianStepper(scheme, parameters, nodes, self.note_approximation)

    def last_frames(self, parameters: Parameters, count: int, rng: np.random.Generator) -> dict[Var, np.ndarray]:
        """(count, dim) joint draws of all that is unknown in the first sequence's last frames and matters later."""
        batch = self.batches(self.task(parameters))[0]
        log_weights, means, roots = Run(batch, parameters).advance([], None)[1]
        states = rng.choice(len(log_weights), count, p=np.exp(log_weights) / np.exp(log_weights).sum())
        values = means[states]
        for state in np.unique(states):
            values[states == state] += rng.standard_normal(values[states == state].shape) @ roots[state].T
        found = {var: own[states, None] for var, own in batch.variables.combined(batch.variables.frontier).items()}
        for (name, lag), place in batch.layout.state.items():
            found[Var(name, lag - 1)] = values[:, place.start - batch.layout.knowns : place.stop - batch.layout.knowns]
        return found

    def task(self, parameters: Parameters | None, wanted: Sequence[Var] = ()) -> Task:
        """What the sequences leave unknown, and the `wanted` variables too."""
        return self._deepened(self._shallow_task(parameters, wanted), self.options.depth)

    def _deepened(self, task: Task, depth: int) -> Task:
        """The task with a frontier that remembers the modes of so many frames."""
        if depth == 1:
            return task
        return task._replace(wanted=(*task.wanted, *(Var(name, depth) for name in self._variables(task).switches)))

    def _variables(self, task: Task) -> Variables:
        return self.scheme(task, self.sequences[0].inputs).variables

    def _shallow_task(self, parameters: Parameters | None, wanted: Sequence[Var] = ()) -> Task:
        dims = [(name, self._dim(node, parameters)) for name, node in self.graph.nodes.items() if not node.states]
        names = {var.name for var in wanted}
        discrete = {name for name in names if self.graph.nodes[name].states}
        free = self._free | (discrete - complete_nodes(self.sequences, discrete))
        return Task(self._unknown | (names - discrete), free, tuple(dims), tuple(wanted))

    def _dim(self, node: Node, parameters: Parameters | None) -> int:
        """As the file says, or else the distributions, or else the data."""
        stated = (parameters[rule.parameter].dim for rule in node.all_rules if parameters and rule.parameter)
        return node.dim or next(stated, None) or self.sequences[0].data(node.name, None).values.shape[1]

    def scheme(self, task: Task, inputs: Mapping[str, np.ndarray]) -> Scheme:
        """The task's variables, for inputs of these lengths. It refuses a task that is past the budget."""
        if self.options.inference not in METHODS:
            raise DbnavError(
                f"inference '{self.options.inference}' cannot integrate out continuous values that are hidden or "
                f"missing. Use one of: {', '.join(METHODS)}"
            )
        known, key = self.planner.cache.setdefault(Scheme, {}), (task, *map(len, inputs.values()))
        if (scheme := known.get(key)) is None:
            if len(known) >= KEPT_SCHEMES:
                known.clear()
            scheme = known[key] = Scheme(self.graph.sized(inputs), task)
        if scheme.work > self.options.budget:
            raise too_large(self.graph, f"{scheme.work:,} numbers in a frame's matrices", self.options.budget)
        return scheme

    def batches(self, task: Task) -> list[Batch]:
        """Training asks for the same batches at every step, so they are made only once."""
        if task not in self._batches:
            check_gaps(self.graph, self.sequences, task.unknown)
            self._batches[task] = [
                batch
                for members in groups(self.sequences)
                for batch in make_batches(self.scheme(task, self.sequences[members[0]].inputs), self.sequences, members)
            ]
        return self._batches[task]

    def per_batch(self, work: Callable[[Run], Result], task: Task, parameters: Parameters) -> list[Result]:
        """The result of `work` on each batch's run. The kernels release the GIL, so threads run side by side."""
        runs = [Run(batch, parameters) for batch in self.batches(task)]
        if len(runs) == 1:
            found = [work(runs[0])]
        else:
            with side_by_side(work, runs, self.options.threads) as results:
                found = list(results)
        if not all(run.exact.all() for run in runs):
            self.note_approximation()
        return found

    def per_sequence(self, work: Callable[[Run], list[Result]], task: Task, parameters: Parameters) -> list[Result]:
        """The results of `work`, which gives one for each sequence of a run, in the caller's order."""
        return _in_order(self.batches(task), self.per_batch(work, task, parameters))

    @property
    def merging(self) -> str:
        """Why inference is not exact, for messages."""
        return f"in model '{self.graph.name}', unknown discrete nodes choose among Gaussians that have to be merged"

    def note_approximation(self) -> None:
        """Unless the caller has asked for merged Gaussians, warn of them or refuse them."""
        if self.options.inference == "exact":
            raise DbnavError(f'{self.merging}, so inference cannot be exact. Use inference "collapsing" or "auto"')
        if self.options.inference == "auto":
            message = f'{self.merging}, so results are approximate. Inference "collapsing" accepts that in silence'
            warnings.warn(message, ApproximationWarning, stacklevel=2)

    @cached_property
    def _batches(self) -> dict[Task, list[Batch]]:
        return {}

    @cached_property
    def _unknown(self) -> frozenset[str]:
        return unknown_nodes(self.graph, self.sequences)

    @cached_property
    def _free(self) -> frozenset[str]:
        return frozenset(self.graph.enumerated) - complete_nodes(self.sequences, self.graph.enumerated)

    def _continuous(self, nodes: Sequence[str]) -> list[Var]:
        return [Var(name) for name in nodes if not self.graph.nodes[name].states]

    def _marginals(self, parameters: Parameters, nodes: Sequence[str], smooths: bool) -> list[Marginals]:
        variables = self._continuous(nodes)

        def marginals(run: Run) -> list[Marginals]:
            whole = node_marginals(run, nodes, run.posteriors(variables, smooths))
            states = run.batch.graph.states_of(name for name in nodes if Var(name) not in variables)
            kept: list[dict[str, Any]] = [{} for _ in run.batch.members]
            for name, each in whole.items():
                for own, part in zip(kept, run.split(each), strict=True):
                    own[name] = part
            return list(map(Marginals, kept, repeat(states), run.log_likelihoods.tolist(), run.exact.tolist()))

        return self.per_sequence(marginals, self.task(parameters, variables), parameters)

    def _paths(self, run: Run, rng: np.random.Generator | None) -> list[Path]:
        batch, arcs, hidden = run.batch, run.best_arcs(), self.graph.hidden_gaussians
        indices = {
            name: run.arcs.columns[Var(name)][arcs] if name in batch.variables.free else batch.states(Var(name))
            for name in self.graph.hidden
            if name not in hidden
        }
        values = {}
        if hidden:
            edges = np.cumsum([run.layout.dims[name] for name in hidden])[:-1]
            values = dict(zip(hidden, np.hsplit(run.along(arcs, self._continuous(hidden), rng), edges), strict=True))
        paths = []
        for number, (start, stop) in enumerate(pairwise(batch.bounds)):
            own, states = {name: each[start:stop] for name, each in indices.items()}, batch.graph.states_of(indices)
            paths.append(Path(own, states, float(run.log_likelihoods[number]), bool(run.exact[number])))
            paths[-1].continuous = {name: each[start:stop] for name, each in values.items()}
        return paths


def _in_order(batches: Sequence[Batch], results: Sequence[list[Result]]) -> list[Result]:
    if len(batches) == 1:
        return results[0]
    found: dict[int, Result] = {}
    for batch, own in zip(batches, results, strict=True):
        found.update(zip(batch.members, own, strict=True))
    return [found[number] for number in range(len(found))]
