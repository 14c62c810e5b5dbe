"""Choosing a model's sizes: one fit for each setting of some constants, judged by BIC and by cross-validation."""

import itertools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dbnav.cpds.unscored import Unscored
from dbnav.engine.evidence import Frames, Inputs, SequenceError, renumbered
from dbnav.engine.options import Settings
from dbnav.engine.reading import Reader
from dbnav.errors import DbnavError, check_number
from dbnav.learning.diagnosis import TrainingWarning
from dbnav.learning.samples import read_weights
from dbnav.model.calls import AnyInputs, Weights, as_list
from dbnav.model.loading import load, source_of
from dbnav.model.model import Model
from dbnav.model.summaries import bic
from dbnav.support.parallel import when_done

if TYPE_CHECKING:
    import pandas as pd

MAX_SETTINGS = 1000
INFERENCE_SETTINGS = Settings.__annotations__.keys() - {"workers"}


class Size(NamedTuple):
    """One setting of the constants, and how it fared."""

    constants: dict[str, Any]
    model: Model
    """Trained on all the data."""
    log_likelihood: float
    bic: float
    held_out: float
    """The log-likelihood of frames that its fits did not see, in nats a frame. NaN if none could be held out."""


@dataclass(frozen=True)
class Sizes:
    """What `choose_sizes` found."""

    tried: tuple[Size, ...]

    @property
    def best(self) -> Size:
        """The one with the lowest BIC."""
        return min(self.tried, key=lambda size: size.bic)

    @property
    def best_held_out(self) -> Size | None:
        scored = [size for size in self.tried if not math.isnan(size.held_out)]
        return max(scored, key=lambda size: size.held_out, default=None)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each setting."""
        import pandas as pd

        constants = pd.DataFrame([size.constants for size in self.tried])
        results = {
            "free_parameters": [size.model.free_parameters for size in self.tried],
            "log_likelihood": [size.log_likelihood for size in self.tried],
            "bic": [size.bic for size in self.tried],
            "held_out": [size.held_out for size in self.tried],
            "converged": [size.model.history.converged for size in self.tried],
            "notes": [" ".join(size.model.history.notes) for size in self.tried],
        }
        return pd.concat([constants, pd.DataFrame(results)], axis=1)


class _Stretch(NamedTuple):
    """The first frames of one of the caller's sequences."""

    position: int
    length: int


class _Fold(NamedTuple):
    """What is held out is the frames of `scored`, given those of `given`."""

    training: list[_Stretch]
    scored: list[_Stretch]
    given: list[_Stretch]


class _Data(NamedTuple):
    frames: Sequence[Frames]
    inputs: Sequence[Inputs]
    weights: np.ndarray
    lengths: Sequence[int]

    def cut(self, stretches: Sequence[_Stretch]) -> tuple[list[Frames], list[Inputs], np.ndarray]:
        """Frames, inputs and weights."""
        frames = [self._first_frames(*each) for each in stretches]
        positions = [each.position for each in stretches]
        return frames, [self.inputs[position] for position in positions], self.weights[positions]

    def _first_frames(self, position: int, length: int) -> Frames:
        frames = dict(self.frames[position].items())
        for name, values in frames.items():
            # A static node may have one value for all frames.
            if hasattr(values, "__len__") and not isinstance(values, str) and len(values) == self.lengths[position]:
                frames[name] = values[:length]
        return frames

    def size(self, stretches: Sequence[_Stretch]) -> float:
        return float(sum(self.weights[position] * length for position, length in stretches))


def choose_sizes(
    model: str | os.PathLike[str] | Mapping[str, Any] | Model,
    frames: Frames | Sequence[Frames],
    constants: Mapping[str, Iterable[Any]],
    inputs: AnyInputs = None,
    *,
    weights: Weights = None,
    folds: int = 3,
    seed: int = 0,
    workers: int | None = None,
    report: Callable[[int, int, str], None] | None = None,
    **settings: Any,
) -> Sizes:
    """Fit the model for every combination of the values in `constants`, such as `{"states": range(1, 6)}`.

    Each is also fitted once for each of the `folds`, and scored on what that fit did not see; 0 leaves that out. The
    fits run side by side on `workers`. `report(done, total, text)` hears of each. `settings` are those of `Model.fit`.
    """
    check_number("folds", folds, 0, 1000, whole=True)
    check_number("seed", seed, 0, whole=True)
    check_number("workers", 1 if workers is None else workers, 1, whole=True)
    if folds == 1:
        raise DbnavError("`folds` must be 0, or 2 or more")
    if "guesses" in settings:
        raise DbnavError("`guesses` cannot suit every size")
    grid = _combinations(constants)
    source = source_of(model) if isinstance(model, Model) else model
    blanks = [load(source, each) for each in grid]
    if len({_unscored_frames(blank) for blank in blanks}) > 1:
        raise DbnavError("with `initial: given`, these sizes would be scored on different frames. Leave it out.")
    data = _read(blanks[0], frames, inputs, weights)
    whole = [_Stretch(position, data.lengths[position]) for position in np.flatnonzero(data.weights).tolist()]
    parts = [_Fold(whole, whole, []), *_folds(whole, folds, blanks[0].graph.until is None, seed)]
    tasks = [(blank, named, fold) for blank, named in zip(blanks, grid, strict=True) for fold in parts]
    results: dict[int, tuple[Model, float]] = {}

    def take(number: int, result: tuple[Model, float]) -> None:
        results[number] = result
        if report:
            report(len(results), len(tasks), described(tasks[number][1]))

    with warnings.catch_warnings(action="ignore", category=TrainingWarning):  # Each model keeps its notes.
        when_done(partial(_fit_and_score, data, {**settings, "seed": seed}), tasks, take, workers)
    held_out_frames = sum(data.size(fold.scored) - data.size(fold.given) for fold in parts[1:])
    tried = []
    for number, named in enumerate(grid):
        (trained, score), *others = (results[number * len(parts) + fold] for fold in range(len(parts)))
        held_out = sum(score for _, score in others) / held_out_frames if others else math.nan
        tried.append(Size(named, trained, score, bic(score, trained.free_parameters, data.size(whole)), held_out))
    return Sizes(tuple(tried))


def described(constants: Mapping[str, Any]) -> str:
    """A setting in words, as in `states = 2, order = 1`."""
    return ", ".join(f"{name} = {value}" for name, value in constants.items())


def _combinations(constants: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    if not (isinstance(constants, Mapping) and constants):
        raise DbnavError("say which constants to vary, as in {'states': range(1, 6)}")
    choices = {}
    for name, values in constants.items():
        several = isinstance(values, Iterable) and not isinstance(values, str)
        listed = itertools.islice(values, MAX_SETTINGS + 1) if several else [values]
        choices[name] = [value.item() if isinstance(value, np.generic) else value for value in listed]
        if not choices[name]:
            raise DbnavError(f"the constant '{name}' has no values to try")
    if math.prod(map(len, choices.values())) > MAX_SETTINGS:
        raise DbnavError(f"the constants have more than {MAX_SETTINGS:,} combinations, which is the limit")
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def _unscored_frames(model: Model) -> frozenset[tuple[str, int]]:
    """For each node whose first frames are taken as given, how many those are."""
    return frozenset(
        (name, node.order)
        for name, node in model.graph.nodes.items()
        if any(isinstance(model.distributions.get(rule.parameter or ""), Unscored) for rule in node.initial)
    )


def _read(model: Model, frames: Any, inputs: AnyInputs, weights: Any) -> _Data:
    sequences = Reader(model.graph, model.distributions).read(as_list(frames), inputs)
    if not sequences:
        raise DbnavError("the list of sequences is empty")
    each = [inputs or {}] * len(sequences) if inputs is None or isinstance(inputs, Mapping) else inputs
    return _Data(as_list(frames), each, read_weights(weights, len(sequences)), [own.length for own in sequences])


def _folds(whole: list[_Stretch], count: int, may_cut: bool, seed: int) -> list[_Fold]:
    """Whole sequences, if there are enough. Else each stretch of their second half is predicted from its past."""
    if len(whole) >= count or (len(whole) > 1 and not may_cut):
        count = min(count, len(whole))
        places = np.random.default_rng(seed).permutation(len(whole)) % max(count, 1)
        return [
            _Fold(list(itertools.compress(whole, places != fold)), list(itertools.compress(whole, places == fold)), [])
            for fold in range(count)
        ]
    if not may_cut or max(each.length for each in whole) < 2 * count:
        return []
    shares = np.linspace(0.5, 1, count + 1)
    cuts = [[_Stretch(position, math.ceil(share * length)) for position, length in whole] for share in shares]
    return [_Fold(before, after, before) for before, after in itertools.pairwise(cuts)]


def _fit_and_score(
    data: _Data, settings: Mapping[str, Any], task: tuple[Model, Mapping[str, Any], _Fold]
) -> tuple[Model, float]:
    blank, constants, fold = task
    inference = {name: settings[name] for name in INFERENCE_SETTINGS if name in settings}

    def score(stretches: Sequence[_Stretch]) -> float:
        frames, inputs, weights = data.cut(stretches)
        with renumbered([each.position for each in stretches]):
            return float(weights @ trained.score(frames, inputs, workers=1, **inference)) if stretches else 0.0

    try:
        frames, inputs, weights = data.cut(fold.training)
        with renumbered([each.position for each in fold.training]):
            trained = blank.fit(frames, inputs, **{**settings, "weights": weights, "workers": 1, "progress": False})
        return trained, score(fold.scored) - score(fold.given)
    except SequenceError as error:
        raise type(error)(error.sequence, f"{error.cause} (with {described(constants)})", error.frame) from None
