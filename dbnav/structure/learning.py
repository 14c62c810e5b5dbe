"""The way into structure search."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from dbnav.engine.evidence import Frames
from dbnav.engine.options import Settings
from dbnav.engine.reading import Reader
from dbnav.errors import DbnavError, check_number, suggestion
from dbnav.language.scope import MAX_LAG
from dbnav.learning.diagnosis import TrainingWarning
from dbnav.model import Model
from dbnav.model.calls import AnyInputs, as_list
from dbnav.structure.arrows import Pattern
from dbnav.structure.climbing import Climber
from dbnav.structure.columns import Columns
from dbnav.structure.completion import lacking
from dbnav.structure.report import Structure
from dbnav.structure.space import Limits, Space
from dbnav.structure.trials import Data, Trials, with_arrows, with_numbers_from

SCORES = ("bic", "bayes")
MAX_NODES = 500
MAX_VALUES = 1_000_000_000


def learn_structure(model: Model, frames: Frames | Sequence[Frames], inputs: AnyInputs = None, **options: Any) -> Model:
    """A trained model with the arrows that the data support. The options are those of `search_structure`."""
    return search_structure(model, frames, inputs, **options).model


def search_structure(
    model: Model,
    frames: Frames | Sequence[Frames],
    inputs: AnyInputs = None,
    *,
    score: str = "bic",
    require: Iterable[Pattern] = (),
    forbid: Iterable[Pattern] = (),
    max_parents: int | None = None,
    max_lag: int | None = None,
    seed: int | None = 0,
    **settings: Unpack[Settings],
) -> Structure:
    """Add, remove and reverse the model's arrows while that improves the `score`, which is "bic" or "bayes".

    `require` and `forbid` list arrows such as "prev(a) -> b", in which * stands for any text. New parents lie at most
    `max_lag` frames back: by default 1, or as far as the model already looks.
    """
    graph = model.graph
    if score not in SCORES:
        raise DbnavError(f"unknown score '{score}'. {suggestion(str(score), SCORES)}")
    written_lag = max((var.lag for node in graph.nodes.values() for var in node.parents), default=0)
    if max_lag is None:
        max_lag = max(1, written_lag)
    check_number("max_lag", max_lag, 0, MAX_LAG, whole=True)
    check_number("max_parents", 0 if max_parents is None else max_parents, 0, whole=True)
    data = Data(Reader(graph, model.distributions).read(as_list(frames), inputs), settings, seed)
    history = max(max_lag, written_lag)
    _require_searchable(model, data, history)
    limits = Limits(require, forbid, max_parents, max_lag, score == "bayes")
    if lacking(graph, data.sequences):
        with warnings.catch_warnings(action="ignore", category=TrainingWarning):
            trials = Trials(model, data.fit(model), data, history)
        space = _space(model, trials.columns, limits)
        best = trials.search(space)
        return Structure(data.fit(best.model), model, space, best.graph, trials.columns, trials)
    columns = Columns(graph, [[sequence.values for sequence in data.sequences]], history)
    space = _space(model, columns, limits)
    found = Climber(space, space.families(columns, columns.weights), space.start).climb()
    changed = with_arrows(model, space, found, data)
    trained = data.fit(with_numbers_from(model, changed) if model.history.stopped else changed)
    return Structure(trained, model, space, found, columns, None)


def _space(model: Model, columns: Columns, limits: Limits) -> Space:
    space = Space(model, columns, limits)
    if not space.editable:
        raise DbnavError(
            f"model '{model.name}' has no node whose arrows can change. Those are plain tables and plain Gaussians "
            "with data: no expressions, cases, ties, mixtures, constraints or written zeros"
        )
    return space


def _require_searchable(model: Model, data: Data, history: int) -> None:
    graph = model.graph
    if continuous := [name for name in graph.hidden if graph.nodes[name].states is None]:
        raise DbnavError(
            f"node '{continuous[0]}' is hidden and continuous; structure search fills in discrete nodes only"
        )
    if not any(sequence.length > history for sequence in data.sequences):
        raise DbnavError(f"no sequence has more than {history} frames, so `max_lag` must be lower")
    if len(graph.nodes) > MAX_NODES:
        raise DbnavError(f"model '{model.name}' has {len(graph.nodes):,} nodes; structure search takes {MAX_NODES}")
    values = sum(sequence.length for sequence in data.sequences) * (history + 1) * sum(data.dims.values())
    if values > MAX_VALUES:
        raise DbnavError(f"the frames at every lag are {values:,} values; structure search takes {MAX_VALUES:,}")
