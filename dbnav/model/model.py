"""`Model`: a graph with its parameters, and everything that one can do with it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Unpack, overload

import numpy as np

from dbnav.compiler.plan import ExactPlan, Plan, TooLarge
from dbnav.compiler.planner import Planner
from dbnav.cpds.links import linked
from dbnav.engine import sampling
from dbnav.engine.choosing import for_online, ranked_paths, serving
from dbnav.engine.evidence import Frames, Inputs, renumbered
from dbnav.engine.forecasting import forecasts
from dbnav.engine.interface import Parameters
from dbnav.engine.joints import read_variables
from dbnav.engine.online import OnlineFilter
from dbnav.engine.options import Settings
from dbnav.engine.reading import Reader
from dbnav.engine.results import Marginals, Path
from dbnav.errors import DbnavError, check_number
from dbnav.language.graph import Graph
from dbnav.learning import fitting
from dbnav.learning.em import History, Limits
from dbnav.learning.progress import Progress
from dbnav.learning.samples import read_weights
from dbnav.learning.standard_errors import standard_errors
from dbnav.model import editing, summaries
from dbnav.model.calls import AnyInputs, Calls, Nodes, Weights, as_list, checked_seed, is_list
from dbnav.model.planning import make_planner, serves
from dbnav.support import storage

TOLERANCE = 1e-6
MOST_PATHS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A dynamic Bayesian network. It never changes: training returns a new model. `dbnav.load` makes one.

    `frames` map node names to values with time as the first axis. Methods that take them also take a list of
    sequences, and then return one result for each.
    """

    graph: Graph
    """Its nodes and their rules, with plates and constants worked out."""
    distributions: Parameters
    """The objects that hold its numbers, by the names that `parameters` has."""
    planner: Planner
    """What compiles its plans, and keeps them for later calls."""
    history: History = field(default_factory=History)
    """How its last training went: the objective at each step, why it stopped, and notes on anything doubtful."""
    front_end: storage.Stored | None = None
    """The fitted feature pipelines that fed its training, if it was trained from recordings."""

    def __post_init__(self) -> None:
        """Plans leave out the arcs that were zero when they were made, so other numbers may need new ones."""
        object.__setattr__(self, "distributions", linked(self.distributions))
        if self.planner.graph is not self.graph or not serves(self.planner, self.distributions):
            object.__setattr__(self, "planner", make_planner(self.graph, [self.distributions]))

    def __repr__(self) -> str:
        return f"<dbnav.Model '{self.name}': {len(self.graph.nodes)} nodes{'' if self.ready else ', untrained'}>"

    @property
    def name(self) -> str:
        """The `name` in its file, or else the file's own name."""
        return self.graph.name

    @cached_property
    def ready(self) -> bool:
        """Whether every distribution has its numbers."""
        return all(each.ready for each in self.distributions.values())

    @property
    def parameters(self) -> dict[str, dict[str, np.ndarray]]:
        """Each distribution's arrays, read-only and shaped as in a model file: `parameters["rain"]["table"]`."""
        return editing.parameters(self.distributions)

    def with_parameters(self, parameters: Mapping[str, Mapping[str, Any]]) -> "Model":
        """A new model with other numbers, given in the form of `parameters`. What is not mentioned stays."""
        changed = editing.with_parameters(self.distributions, parameters)
        planner = make_planner(self.graph, [changed])
        if planner.covers(self.planner):  # With no new zeros, the plans that were compiled are as good as new ones.
            planner = self.planner
        return replace(self, distributions=changed, planner=planner, history=History())

    def to_dict(self) -> dict[str, Any]:
        """A plain dictionary, with the present numbers, that `dbnav.load` takes back. `nodes` lists every node."""
        return editing.to_dict(self.graph, self.distributions)

    @property
    def constants(self) -> dict[str, Any]:
        """The values of its constants, with those that `load` overrode."""
        declared = self.graph.document.mapping().get("constants")
        return (declared.plain() or {}) if declared else {}

    def states(self, node: str, inputs: Inputs | None = None) -> list[Any]:
        """A discrete node's state names or values, in the order of the columns of its marginals.

        A node with `states: len(INPUT)` has them only for given `inputs`.
        """
        [node] = self._calls.nodes([node])
        if not self.graph.nodes[node].states:
            raise DbnavError(f"node '{node}' is continuous, so it has no states")
        states = self.graph.states(node)
        if states.length_of is None:
            return states.labels.tolist()
        if inputs is None:
            raise DbnavError(
                f"the states of '{node}' depend on the input '{states.length_of}': "
                f"call states('{node}', inputs={{'{states.length_of}': ...}})"
            )
        return self.graph.sized(Reader(self.graph, self.distributions).inputs(inputs)).states(node).labels.tolist()

    @overload
    def score(self, frames: Frames, inputs: AnyInputs = None, **settings: Unpack[Settings]) -> float: ...
    @overload
    def score(self, frames: Sequence[Frames], inputs: AnyInputs = None, **settings: Unpack[Settings]) -> np.ndarray: ...
    def score(self, frames: Any, inputs: AnyInputs = None, **settings: Unpack[Settings]) -> float | np.ndarray:
        """log p(frames); -inf if they are impossible."""
        scores = self._calls.scores(self.planner, [self.distributions], frames, inputs, settings)[:, 0]
        return scores if is_list(frames) else float(scores[0])

    @overload
    def smooth(
        self, frames: Frames, inputs: AnyInputs = None, *, nodes: Nodes = None, **settings: Unpack[Settings]
    ) -> Marginals: ...
    @overload
    def smooth(
        self, frames: Sequence[Frames], inputs: AnyInputs = None, *, nodes: Nodes = None, **settings: Unpack[Settings]
    ) -> list[Marginals]: ...
    def smooth(
        self, frames: Any, inputs: AnyInputs = None, *, nodes: Nodes = None, **settings: Unpack[Settings]
    ) -> Any:
        """p(node at t | all frames), as node -> (frames, states); a Gaussian node has a `mean` and a `covariance`.

        Naming `nodes` computes just those. They may include observed Gaussian nodes, to fill their gaps.
        """
        wanted = self._calls.with_marginals(nodes)
        return self._calls.answer(
            lambda engine: serving(engine, wanted).smooth(self.distributions, wanted), frames, inputs, settings
        )

    @overload
    def filter(
        self, frames: Frames, inputs: AnyInputs = None, *, nodes: Nodes = None, **settings: Unpack[Settings]
    ) -> Marginals: ...
    @overload
    def filter(
        self, frames: Sequence[Frames], inputs: AnyInputs = None, *, nodes: Nodes = None, **settings: Unpack[Settings]
    ) -> list[Marginals]: ...
    def filter(
        self, frames: Any, inputs: AnyInputs = None, *, nodes: Nodes = None, **settings: Unpack[Settings]
    ) -> Any:
        """p(node at t | frames up to t), as `smooth` gives it. It does not use the fact that the sequence ends."""
        wanted = self._calls.with_marginals(nodes)
        return self._calls.answer(
            lambda engine: serving(engine, wanted).filter(self.distributions, wanted), frames, inputs, settings
        )

    @overload
    def viterbi(self, frames: Frames, inputs: AnyInputs = None, **settings: Unpack[Settings]) -> Path: ...
    @overload
    def viterbi(
        self, frames: Sequence[Frames], inputs: AnyInputs = None, **settings: Unpack[Settings]
    ) -> list[Path]: ...
    def viterbi(self, frames: Any, inputs: AnyInputs = None, **settings: Unpack[Settings]) -> Any:
        """The jointly most likely hidden states. Mixture components and missing observations are summed over."""
        return self._calls.answer(lambda engine: engine.best_paths(self.distributions), frames, inputs, settings)

    @overload
    def best_paths(
        self, frames: Frames, count: int, inputs: AnyInputs = None, **settings: Unpack[Settings]
    ) -> list[Path]: ...
    @overload
    def best_paths(
        self, frames: Sequence[Frames], count: int, inputs: AnyInputs = None, **settings: Unpack[Settings]
    ) -> list[list[Path]]: ...
    def best_paths(self, frames: Any, count: int, inputs: AnyInputs = None, **settings: Unpack[Settings]) -> Any:
        """The `count` most likely paths, best first; all that are possible, if those are fewer."""
        check_number("count", count, 1, MOST_PATHS, whole=True)
        return self._calls.answer(
            lambda engine: ranked_paths(engine, self.distributions, count), frames, inputs, settings
        )

    def sample_paths(
        self,
        frames: Frames,
        count: int = 1,
        inputs: Inputs | None = None,
        *,
        seed: int | None = None,
        **settings: Unpack[Settings],
    ) -> list[Path]:
        """`count` independent paths from p(hidden nodes | frames), for one sequence. Inference must be exact."""
        check_number("count", count, 1, whole=True)
        if is_list(frames):
            raise DbnavError("`sample_paths` takes one sequence")
        self._calls.require_numbers()
        engine = self._calls.checked_engine(frames, inputs, settings)
        with renumbered([0] * count):
            return engine.on([*engine.sequences] * count).sampled_paths(self.distributions, checked_seed(seed))

    def joint(self, frames: Any, nodes: Sequence[str], inputs: AnyInputs = None, **settings: Unpack[Settings]) -> Any:
        """p(the nodes at t, together | all frames). `prev(x)` names a node in the frame before.

        Discrete nodes give an array with an axis for time and one for each node. Gaussian nodes give a `mean` and a
        `covariance` of all their dimensions end to end. Frames whose past is too short have 0 and NaN respectively.
        """
        wanted = read_variables(self.graph, nodes)
        names = [var.name for var in wanted]
        return self._calls.answer(
            lambda each: serving(each, names).joint(self.distributions, wanted), frames, inputs, settings
        )

    def forecast(
        self,
        frames: Any,
        steps: int,
        inputs: AnyInputs = None,
        *,
        given: Any = None,
        nodes: Nodes = None,
        seed: int | None = 0,
        **settings: Unpack[Settings],
    ) -> Any:
        """p(node in each of the next `steps` frames | frames), as `smooth` gives it, for nodes of any family.

        A continuous node has a `mean`, a `covariance` and an `interval(level)`. `given` holds the given nodes' values
        in those frames: one dictionary, or one for each sequence.
        """
        asked = [name for name, node in self.graph.nodes.items() if not (node.given or (node.states and node.weight))]
        names = asked if nodes is None else self._calls.nodes(nodes)
        ask = partial(
            forecasts, parameters=self.distributions, steps=steps, given=given, nodes=names, seed=checked_seed(seed)
        )
        return self._calls.answer(ask, frames, inputs, settings)

    def residuals(
        self, frames: Any, inputs: AnyInputs = None, *, seed: int | None = 0, **settings: Unpack[Settings]
    ) -> Any:
        """Each observed continuous node's (frames, dim) residuals, given all that comes before each value.

        If the model is right they are independent and standard normal, whatever its families.
        """
        from dbnav.engine.residuals import residuals  # SciPy is slow to import

        rng = np.random.default_rng(checked_seed(seed))
        return self._calls.answer(lambda engine: residuals(engine, self.distributions, rng), frames, inputs, settings)

    def online(
        self, inputs: Inputs | None = None, *, nodes: Nodes = None, labelled: Nodes = None, **settings: Unpack[Settings]
    ) -> OnlineFilter:
        """A filter that takes one frame at a time. It reports on `nodes`, by default the hidden ones.

        Hidden nodes that will be given evidence must be listed in `labelled`.
        """
        self._calls.require_numbers()
        wanted = self._calls.with_marginals(
            [*self.graph.enumerated, *self.graph.hidden_gaussians] if nodes is None else nodes
        )
        engine = self._calls.blank_engine(inputs, settings, self._calls.nodes(labelled or ()))
        return OnlineFilter(
            for_online(serving(engine, wanted), self.distributions), self.distributions, inputs or {}, wanted
        )

    @overload
    def sample(
        self,
        length: int,
        inputs: Inputs | None = None,
        *,
        given: Frames | None = None,
        count: None = None,
        seed: int | None = None,
    ) -> dict[str, np.ndarray]: ...
    @overload
    def sample(
        self,
        length: int,
        inputs: Inputs | None = None,
        *,
        given: Frames | None = None,
        count: int,
        seed: int | None = None,
    ) -> list[dict[str, np.ndarray]]: ...
    def sample(
        self,
        length: int,
        inputs: Inputs | None = None,
        *,
        given: Frames | None = None,
        count: int | None = None,
        seed: int | None = None,
    ) -> Any:
        """A sequence of every node, hidden ones too, or a list of `count` sequences. It stops early at `until`."""
        self._calls.require_numbers()
        check_number("length", length, 1, whole=True)
        check_number("count", 1 if count is None else count, 1, whole=True)
        for name in self._calls.nodes(list(given or ())):
            if not self.graph.nodes[name].given:
                raise DbnavError(f"node '{name}' is not declared `given`; `sample_paths` samples under evidence")
        known = Reader(self.graph, self.distributions, given_only=True).sequence(given or {}, inputs or {}, length)
        found = sampling.sample(
            self.graph, self.distributions, known, count or 1, np.random.default_rng(checked_seed(seed))
        )
        return found[0] if count is None else found

    def fit(
        self,
        frames: Frames | Sequence[Frames],
        inputs: AnyInputs = None,
        *,
        weights: Weights = None,
        max_iter: int = 500,
        tolerance: float = TOLERANCE,
        accelerate: bool = True,
        restarts: int = 1,
        guesses: Frames | Sequence[Frames] | None = None,
        seed: int | None = 0,
        callback: Callable[[int, float, "Model"], Any] | None = None,
        progress: bool | None = None,
        **settings: Unpack[Settings],
    ) -> "Model":
        """A new model, trained by EM until its last six steps together gain less than `tolerance` nats a frame.

        Distributions without numbers get them first, from a search among many starts. `guesses` take the place of that
        search: rough labels for hidden nodes, in the form of `frames`, which training then forgets. `weights` say how
        many times each sequence counts. Without `accelerate` EM is the textbook's, and stops at the first step that
        gains less than `tolerance`. After each step `callback(step, objective, model)` is called, and may return True
        to stop. Long work shows its `progress`, by default in terminals and notebooks.
        """
        check_number("restarts", restarts, 1, whole=True)
        engine = self._calls.training_engine(frames, inputs, max_iter, tolerance, settings)
        notify = (
            (lambda step, value, now: callback(step, value, replace(self, distributions=now))) if callback else None
        )
        with Progress(f"Training {self.name}", progress) as line:
            trained, history = fitting.fit(
                engine,
                self.distributions,
                weights=read_weights(weights, len(engine.sequences)),
                limits=Limits(max_iter, tolerance, accelerate),
                restarts=restarts,
                seed=checked_seed(seed),
                callback=notify,
                guessed=() if guesses is None else self._calls.with_guesses(frames, inputs, guesses),
                progress=line,
            )
        if not history.exact:
            engine.confirm(trained)
        return replace(self, distributions=trained, history=history)

    def adapt(
        self,
        frames: Frames | Sequence[Frames],
        inputs: AnyInputs = None,
        *,
        strength: float = 10.0,
        max_iter: int = 2,
        **settings: Unpack[Settings],
    ) -> "Model":
        """A new model, moved towards a little data. This one counts as `strength` frames in every row (MAP)."""
        self._calls.require_numbers()
        check_number("strength", strength, 1e-9, 1e300)
        engine = self._calls.training_engine(frames, inputs, max_iter, TOLERANCE, settings)
        adapted, history = fitting.adapt(engine, self.distributions, strength, Limits(max_iter, TOLERANCE, False))
        if not history.exact:
            engine.confirm(adapted)
        return replace(self, distributions=adapted, history=history)

    @property
    def free_parameters(self) -> int:
        """Tied parameters count once, and fixed ones not at all."""
        if unknown := [
            each.declaration.node for each in self.distributions.values() if not (each.discrete or each.dim)
        ]:
            raise DbnavError(
                f"node '{unknown[0]}' has no `dim` until it is trained, so its parameters cannot be counted"
            )
        return sum(each.trained_parameters() for each in self.distributions.values())

    def aic(
        self,
        frames: Frames | Sequence[Frames],
        inputs: AnyInputs = None,
        *,
        weights: Weights = None,
        **settings: Unpack[Settings],
    ) -> float:
        """2 free parameters - 2 log-likelihood. Lower is better. `weights` are as in `fit`."""
        data = self._calls.weighted(frames, inputs, weights, settings)
        return summaries.aic(data.log_likelihood(self.distributions), self.free_parameters)

    def bic(
        self,
        frames: Frames | Sequence[Frames],
        inputs: AnyInputs = None,
        *,
        weights: Weights = None,
        **settings: Unpack[Settings],
    ) -> float:
        """free parameters * log(frames) - 2 log-likelihood. Lower is better. `weights` are as in `fit`."""
        data = self._calls.weighted(frames, inputs, weights, settings)
        return summaries.bic(data.log_likelihood(self.distributions), self.free_parameters, data.frames)

    def standard_errors(
        self,
        frames: Frames | Sequence[Frames],
        inputs: AnyInputs = None,
        *,
        weights: Weights = None,
        **settings: Unpack[Settings],
    ) -> dict[str, dict[str, np.ndarray]]:
        """Arrays shaped as `parameters`, from the curvature of the log-likelihood of the frames that trained it.

        They hold 0 where a number is fixed, and NaN where the frames do not determine it. `weights` are as in `fit`.
        """
        data = self._calls.weighted(frames, inputs, weights, settings)
        return standard_errors(data.engine, self.distributions, data.weights)

    def summary(
        self,
        frames: Frames | Sequence[Frames],
        inputs: AnyInputs = None,
        *,
        weights: Weights = None,
        **settings: Unpack[Settings],
    ) -> summaries.Summary:
        """The fit to these frames, ready to print: likelihood, AIC, BIC, and each estimate with its standard error."""
        data = self._calls.weighted(frames, inputs, weights, settings)
        errors = standard_errors(data.engine, self.distributions, data.weights)
        return summaries.Summary(
            name=self.name,
            sequences=summaries.as_count(float(data.weights.sum())),
            frames=summaries.as_count(data.frames),
            log_likelihood=data.log_likelihood(self.distributions),
            free_parameters=self.free_parameters,
            stopped=self.history.stopped,
            estimates=summaries.estimates(self.graph, self.distributions, errors),
        )

    def plan(self, inputs: Inputs | None = None, **settings: Unpack[Settings]) -> Plan:
        """The plan for scoring with every observed node present. Its `exact`, `sizes` and `arcs` give the cost."""
        return self._calls.blank_engine(inputs, settings).plan()

    def shortest(self, inputs: Inputs | None = None) -> float:
        """The fewest frames that a sequence can have before `until` holds; 1 if the model is too large to tell."""
        if not self.graph.until:
            return 1
        try:
            plan = self.plan(inputs, inference="exact")
        except TooLarge:
            return 1
        return plan.shortest if isinstance(plan, ExactPlan) else 1

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `dbnav.load` reads back: structure, parameters, history and feature settings."""
        storage.write(path, "model", self.stored())

    def stored(self) -> storage.Stored:
        """The settings and arrays that `save` writes, for files that hold a model among other things."""
        document = self.graph.document.plain(storage.MOST_LISTED)
        settings = {"model": document, "history": asdict(self.history), "front_end": None}
        arrays = {f"parameters/{name}": dict(each.arrays) for name, each in self.distributions.items()}
        if self.front_end:
            settings["front_end"] = self.front_end.settings
            arrays |= {name: dict(group) for name, group in self.front_end.arrays.items()}
        return storage.Stored(settings, arrays)

    def _repr_svg_(self) -> str:
        """Notebooks show a model as its summary drawing."""
        from dbnav.plots.drawing import notebook_svg

        return notebook_svg(self)

    @cached_property
    def _calls(self) -> Calls:
        return Calls(self.graph, self.distributions, self.planner)


def score_models(
    models: Sequence[Model], frames: Frames | Sequence[Frames], inputs: AnyInputs = None, **settings: Unpack[Settings]
) -> np.ndarray:
    """Every model's log-likelihood: (models,) for one sequence, (sequences, models) for a list.

    Models that differ only in their numbers, such as adapted speakers, share a plan and run side by side.
    """
    groups: dict[Any, list[int]] = {}
    for number, model in enumerate(models):
        model._calls.require_numbers()
        varieties = tuple(each.variety for each in model.distributions.values())
        groups.setdefault((model.graph.structure, varieties), []).append(number)
    scores = np.empty((len(as_list(frames)), len(models)))
    for numbers in groups.values():
        first, sets = models[numbers[0]], [models[number].distributions for number in numbers]
        planner = first.planner
        if not all(planner.covers(models[number].planner) for number in numbers):
            planner = make_planner(first.graph, sets)
        scores[:, numbers] = first._calls.scores(planner, sets, frames, inputs, settings)
    return scores if is_list(frames) else scores[0]
