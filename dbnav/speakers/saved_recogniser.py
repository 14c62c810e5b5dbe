"""A `Recogniser` as settings and arrays, for `dbnav.support.storage`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from dbnav.errors import DbnavError
from dbnav.model import Model
from dbnav.model.loading import from_stored
from dbnav.recordings.feeding import front_end_of, with_front_end
from dbnav.speakers.mixture import continuous_streams
from dbnav.speakers.recogniser import Recogniser, Training
from dbnav.speakers.reliability import Reliability
from dbnav.support.storage import Stored

_FIRST_TRAINING = {"noises": ["white"], "strength": 5.0}
"""How the first release trained. Its files do not say."""


def nest(parts: Mapping[str, Stored]) -> Stored:
    arrays = {f"{name}/{group}": own for name, each in parts.items() for group, own in each.arrays.items()}
    return Stored({name: each.settings for name, each in parts.items()}, arrays)


def part(whole: Stored, name: str) -> Stored:
    """One of the parts that `nest` joined."""
    prefix = f"{name}/"
    arrays = {group.removeprefix(prefix): own for group, own in whole.arrays.items() if group.startswith(prefix)}
    return Stored(whole.settings[name], arrays)


def store(recogniser: Recogniser) -> Stored:
    """The structure is kept once, with the shared model. A speaker is only the arrays that differ from its own."""
    arrays = {"scales": recogniser.scales}
    for number, model in enumerate(recogniser.speakers.values()):
        for name, each in model.distributions.items():
            usual = recogniser.shared.distributions[name].arrays
            differing = [key for key, array in each.arrays.items() if not np.array_equal(array, usual.get(key, ()))]
            arrays[f"{number}/{name}"] = {key: each.arrays[key] for key in differing}
    parts = {"shared": with_front_end(recogniser.shared, recogniser.front_end).stored()}
    if recogniser.reliability:
        parts["mixture"], arrays["usual"] = recogniser.reliability.mixture.stored(), recogniser.reliability.usual
    settings = {"training": asdict(recogniser.training), "speakers": list(recogniser.speakers)}
    return nest({**parts, "own": Stored(settings, arrays)})


def restore(stored: Stored, file: str) -> Recogniser:
    """The recogniser that `store` gave this for. Parts that do not fit together raise an error."""
    own, shared = part(stored, "own"), from_stored(part(stored, "shared"), file)
    names, front_end = checked_names(own.settings["speakers"]), front_end_of(shared)
    require(shared.ready and list(front_end.steps) == list(shared.graph.streams), "the shared model")
    speakers = {name: _speaker(shared, own, number) for number, name in enumerate(names)}
    dims = {each.declaration.node: each.dim for each in shared.distributions.values()}
    widths = {name: dims.get(name) for name in continuous_streams(shared)}
    scales, usual, reliability = own.arrays.get("scales", {}), own.arrays.get("usual", {}), None
    for name, scale in scales.items():
        require(_are_numbers(scale, widths[name] or len(scale)) and (scale >= 0).all(), "the streams' deviations")
    if "mixture" in stored.settings:
        mixture = from_stored(part(stored, "mixture"), file)
        require(mixture.ready and list(mixture.distributions) == list(widths), "the streams' mixtures")
        for name, each in mixture.distributions.items():
            require(each.dim == len(scales[name]), "the streams' mixtures")
        require(all(_are_numbers(each, 2) and each[1] > 0 for each in usual.values()), "the streams' usual fits")
        reliability = Reliability(mixture, usual)
    training = Training(**{**_FIRST_TRAINING, **own.settings["training"]})
    return Recogniser(front_end, training, shared, speakers, scales, reliability)


def checked_names(names: Any) -> list[str]:
    require(isinstance(names, list) and all(isinstance(name, str) for name in names), "the speakers' names")
    require(0 < len(names) == len(set(names)), "the speakers' names")
    return names


def require(holds: object, what: str) -> None:
    if not holds:
        raise DbnavError(f"{what} cannot be right")


def _speaker(shared: Model, own: Stored, number: int) -> Model:
    distributions = {}
    for name, each in shared.distributions.items():
        found = distributions[name] = each.restore({**each.arrays, **own.arrays.get(f"{number}/{name}", {})})
        require(found.ready and found.dim == each.dim, f"the model of speaker {number + 1}")
    return replace(shared, distributions=distributions)


def _are_numbers(array: np.ndarray, count: int) -> bool:
    return array.dtype.kind == "f" and array.shape == (count,) and bool(np.isfinite(array).all())
