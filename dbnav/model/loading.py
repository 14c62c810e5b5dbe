"""Making a `Model` from a model file, a built-in's name, a dictionary or a saved model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from dbnav import cpds
from dbnav.errors import DbnavError, suggestion
from dbnav.language.building import build_graph
from dbnav.language.documents import find_model, read_document
from dbnav.language.migration import with_usual_roles
from dbnav.language.reading import read_python
from dbnav.language.source import Entry
from dbnav.learning.em import History, Reason
from dbnav.model.model import Model
from dbnav.model.planning import make_planner
from dbnav.support import storage

FRONT_END = "front_end"
GIVEN_WEIGHT = "{}_reliability"


def load(source: str | os.PathLike[str] | Mapping[str, Any], constants: Mapping[str, Any] | None = None) -> Model:
    """A model from a YAML file, a saved model, a built-in's name, or a dictionary with the keys of a YAML file.

    `constants` override those that the model declares.

    >>> load("umbrella").states("rain")
    ['dry', 'wet']
    """
    if not isinstance(source, str | os.PathLike | Mapping):
        raise DbnavError(
            f"a model is loaded from a path, a built-in's name or a dictionary, not a {type(source).__name__}"
        )
    found = source if isinstance(source, Mapping) else find_model(source)
    if isinstance(found, Mapping) or not storage.is_archive(found):
        model = _declare(read_document(found, constants or {}, cpds.kinds()))
        model.planner.check_ranges()
        return model
    if constants:
        raise DbnavError(f"{found}: the constants of a saved model cannot be changed")
    return from_stored(storage.read(found, "model"), str(found))


def check_loaded(model: object) -> None:
    """Refuse a name, a path or a dictionary where a `Model` is needed."""
    if not isinstance(model, Model):
        raise DbnavError(f"expected a model, not a {type(model).__name__}: make one with dbnav.load")


def source_of(model: Model) -> dict[str, Any]:
    """The dictionary from which the model can be loaded again with other constants, and then trained afresh.

    Numbers from `with_parameters` are not in it, so a model is refused if training would not replace them.
    """
    source = model.graph.document.plain()
    for name, declared in load(source).distributions.items():
        present = model.distributions[name]
        replaced = present.trained_arrays() if model.history.stopped else []
        for key in present.parameter_names():
            is_own = key in present.arrays and key not in present.declaration.formulas
            if is_own and key not in replaced and not np.array_equal(present.arrays[key], declared.arrays.get(key, ())):
                raise DbnavError(
                    f"the `{key}` of '{name}' are not those of the model's file, and would be lost with other "
                    "constants. Write them into the file, or pass `model.to_dict()`."
                )
    return source


def share_out(constants: Mapping[str, Any], sources: Sequence[str | os.PathLike[str]]) -> list[dict[str, Any]]:
    """For each model, the constants that it has."""
    if len(sources) == 1 or not constants:
        return [dict(constants) for _ in sources]
    declared = [load(source).constants for source in sources]
    known = {name for each in declared for name in each}
    if unknown := sorted(constants.keys() - known):
        raise DbnavError(f"none of the models has a constant '{unknown[0]}'. {suggestion(unknown[0], sorted(known))}")
    return [{name: value for name, value in constants.items() if name in own} for own in declared]


def with_given_weights(models: Sequence[Model], streams: Sequence[str]) -> list[Model]:
    """The models, which share one structure, with each stream's weight multiplied by a given node `GIVEN_WEIGHT`."""
    graph, known, key = models[0].graph, models[0].planner.cache, (GIVEN_WEIGHT, *streams)
    if key not in known:
        document = graph.document.plain()
        nodes = document["nodes"] = document.get("nodes") or {}
        for name in streams:
            own = weight.text if (weight := graph.nodes[name].weight) else 1
            nodes[name] = {**nodes.get(name, {}), "weight": f"({own}) * {GIVEN_WEIGHT.format(name)}"}
            nodes[GIVEN_WEIGHT.format(name)] = {"given": True}
        known[key] = make_planner(load(document).graph, [each.distributions for each in models])
    return [replace(each, graph=known[key].graph, planner=known[key]) for each in models]


def from_stored(stored: storage.Stored, file: str) -> Model:
    """The model that `Model.stored` gave, with all its arrays checked. Errors name the `file`."""
    settings = stored.settings
    document = read_python(settings.get("model"), file)
    model = _declare(document if "roles" in document.mapping() else with_usual_roles(document))
    try:
        distributions = {
            name: each.restore(stored.arrays.get(f"parameters/{name}", {}))
            for name, each in model.distributions.items()
        }
        history = _history(**settings["history"])
    except (DbnavError, AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise DbnavError(f"{file}: the saved model is damaged: {error}") from None
    front_end = None
    if settings.get(FRONT_END) is not None:
        front_end = storage.Stored(settings[FRONT_END], {FRONT_END: stored.arrays.get(FRONT_END, {})})
    return Model(
        model.graph, distributions, make_planner(model.graph, [model.distributions, distributions]), history, front_end
    )


def _history(
    objective: Any, stopped: Any, kept: Any, exact: Any, unvisited: Any, restarts: Any, notes: Any = ()
) -> History:
    if stopped not in (None, *get_args(Reason)) or type(kept) is not int or not 0 <= kept < max(1, len(objective)):
        raise ValueError("the history of its training does not add up")
    rows = {name: tuple(map(str, each)) for name, each in unvisited.items()}
    return History(
        tuple(map(float, objective)),
        stopped,
        kept,
        bool(exact),
        rows,
        tuple(map(float, restarts)),
        tuple(map(str, notes)),
    )


def _declare(document: Entry) -> Model:
    graph = build_graph(document, cpds.kinds())
    distributions = cpds.declare_all(graph.declarations)
    return Model(graph, distributions, make_planner(graph, [distributions]))
