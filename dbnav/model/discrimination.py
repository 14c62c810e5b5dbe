"""Training models further, so that they give the right answer and not merely a good fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from dbnav.compiler.planner import Planner
from dbnav.engine.choosing import engine_for
from dbnav.engine.evidence import Frames, nodes_with_values
from dbnav.engine.interface import Engine, Parameters
from dbnav.engine.options import Settings, read_options
from dbnav.engine.reading import Reader
from dbnav.errors import DbnavError, check_number, suggestion
from dbnav.learning import discriminative
from dbnav.learning.preparing import prepared
from dbnav.model.calls import AnyInputs, as_list
from dbnav.model.model import Model
from dbnav.model.planning import make_planner

STEPS, SMOOTHING = 10, 0.05


def discriminate_classes(
    models: Sequence[Model],
    frames: Sequence[Frames],
    classes: Sequence[int] | np.ndarray,
    inputs: AnyInputs = None,
    *,
    steps: int = STEPS,
    scale: float | None = None,
    smoothing: float = SMOOTHING,
    **settings: Unpack[Settings],
) -> list[Model]:
    """New models, under which each sequence's own class is more probable. `classes` are positions in `models`.

    The models must be trained, and differ only in their numbers. Log-likelihoods are multiplied by `scale` before they
    are compared; by default that makes them averages over a sequence of the usual length. `smoothing` is the weight of
    the plain likelihood, which guards against overfitting.
    """
    if len({model.graph.structure for model in models}) != 1 or len(models) < 2:
        raise DbnavError("discriminative training needs two or more models that differ only in their numbers")
    planner = make_planner(models[0].graph, [model.distributions for model in models])
    engine = _engine(models, planner, frames, inputs, settings, steps, smoothing)
    labels = np.asarray(classes)
    if labels.shape != (len(engine.sequences),) or set(labels.tolist()) != set(range(len(models))):
        raise DbnavError("`classes` needs a model's position for each sequence, and a sequence for each model")
    if scale is None:
        scale = 1 / float(np.mean([sequence.length for sequence in engine.sequences]))
    check_number("scale", scale, 1e-12, 1e6)
    criterion = discriminative.right_class(engine, labels.astype(np.intp), scale, smoothing)
    trained = discriminative.climb(criterion, [_start(model, engine) for model in models], steps)
    return [replace(model, distributions=own) for model, own in zip(models, trained, strict=True)]


def discriminate_labels(
    model: Model,
    frames: Frames | Sequence[Frames],
    node: str,
    inputs: AnyInputs = None,
    *,
    steps: int = STEPS,
    smoothing: float = SMOOTHING,
    **settings: Unpack[Settings],
) -> Model:
    """A new model, under which the labels that `frames` give to a hidden `node` are more probable, given the rest."""
    engine = _engine([model], model.planner, frames, inputs, settings, steps, smoothing)
    labelled = sorted(nodes_with_values(engine.sequences).intersection(model.graph.hidden, model.graph.enumerated))
    if node not in labelled:
        raise DbnavError(f"the frames have no labels for a hidden node '{node}'. {suggestion(str(node), labelled)}")
    [trained] = discriminative.climb(
        discriminative.right_labels(engine, node, smoothing), [_start(model, engine)], steps
    )
    return replace(model, distributions=trained)


def _engine(
    models: Sequence[Model],
    planner: Planner,
    frames: Any,
    inputs: AnyInputs,
    settings: Any,
    steps: int,
    smoothing: float,
) -> Engine:
    check_number("steps", steps, 0, whole=True)
    check_number("smoothing", smoothing, 0, 1e6)
    if untrained := [model.name for model in models if not model.ready]:
        raise DbnavError(f"model '{untrained[0]}' has no numbers yet: train it with `fit` first")
    if not (sequences := Reader(planner.graph, models[0].distributions).read(as_list(frames), inputs)):
        raise DbnavError("the list of sequences is empty")
    return engine_for(planner, sequences, read_options(planner.graph, settings))


def _start(model: Model, engine: Engine) -> Parameters:
    """The model's numbers, with the floors that training needs if its file gave them."""
    return prepared(engine.graph, model.distributions, engine.sequences, None)
