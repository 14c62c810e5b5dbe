"""A speaker set as settings and arrays, for `dbnav.support.storage`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from dbnav.errors import check_number
from dbnav.features import FrontEnd
from dbnav.speakers import saved_recogniser
from dbnav.speakers.adapted_mixture import AdaptedMixture
from dbnav.speakers.calibration import Calibration
from dbnav.speakers.cue_table import Cue
from dbnav.speakers.cues import Cues, Scorer
from dbnav.speakers.fusion import Source
from dbnav.speakers.panel import WITH_TEXT, WITHOUT_TEXT
from dbnav.speakers.recogniser import Recogniser, Training, is_robust
from dbnav.speakers.rules import RatioRule, Rule
from dbnav.speakers.saved_recogniser import nest, part, require
from dbnav.speakers.whitened_cosine import WhitenedCosine
from dbnav.support.storage import Stored

_LARGEST = 1e30


class Parts(NamedTuple):
    """The fields of a `SpeakerSet` that are saved."""

    cues: Cues
    recognisers: Mapping[str, Recogniser]
    rules: Sequence[Rule | RatioRule]
    background: Collection[str]


def store(parts: Parts) -> Stored:
    nested = {use: saved_recogniser.store(each) for use, each in parts.recognisers.items()}
    stored = nest({**nested, "cues": _store_cues(parts.cues)})
    rules = [asdict(rule) for rule in parts.rules]
    return Stored({**stored.settings, "rules": rules, "background": sorted(parts.background)}, stored.arrays)


def restore(stored: Stored, file: str) -> Parts:
    """What `store` was given. Parts that do not fit together raise an error."""
    uses = [use for use in (WITH_TEXT, WITHOUT_TEXT) if use in stored.settings]
    recognisers = {use: saved_recogniser.restore(part(stored, use), file) for use in uses}
    if "calibrations" in stored.settings:
        parts = _of_first_release(stored.settings["calibrations"], recognisers)
    else:
        rules = [_restore_rule(each) for each in stored.settings["rules"]]
        parts = Parts(_restore_cues(part(stored, "cues")), recognisers, rules, frozenset(stored.settings["background"]))
    _check(parts)
    return parts


def _of_first_release(calibrations: Mapping[str, Any], recognisers: Mapping[str, Recogniser]) -> Parts:
    """It had no cues, but a second model for recordings without text."""
    require(recognisers, "the kinds of recogniser")
    first = next(iter(recognisers.values()))
    rules = [RatioRule([use], **figures) for use, figures in calibrations.items()]
    return Parts(Cues(FrontEnd({}), {}, first.training, {}, list(first.speakers)), recognisers, rules, frozenset())


def _check(parts: Parts) -> None:
    cues, names = parts.cues.in_use(parts.cues.cues), parts.cues.speakers
    require(all(list(each.speakers) == names for each in parts.recognisers.values()), "the speakers' names")
    require(set(parts.background) < set(names), "the background's names")
    fused = cues if is_robust(parts.cues.training.protocol) else []
    for sources in filter(None, [cues, *([*fused, use] for use in parts.recognisers)]):
        require(any(set(sources) <= set(rule.sources) for rule in parts.rules), "the rules")
    require(parts.rules and all(isinstance(rule, Rule) or len(rule.sources) == 1 for rule in parts.rules), "the rules")


def _restore_rule(settings: Mapping[str, Any]) -> Rule | RatioRule:
    if "cohort" not in settings:
        return RatioRule(**settings)
    sources = {name: Source(**each) for name, each in settings["sources"].items()}
    figures = settings["calibration"]
    return Rule(sources, settings["cohort"], None if figures is None else Calibration(**figures))


def _store_cues(cues: Cues) -> Stored:
    front_end, learnt = cues.front_end.state()
    settings = {
        "front_end": front_end,
        "cues": {name: asdict(cue) for name, cue in cues.cues.items()},
        "training": asdict(cues.training),
        "speakers": list(cues.speakers),
        "least_bass_db": cues.least_bass_db,
    }
    arrays = {f"scorer/{name}": {key: getattr(each, key) for key in each.axes} for name, each in cues.scorers.items()}
    return Stored(settings, {"front_end": learnt, **arrays})


def _restore_cues(stored: Stored) -> Cues:
    names = saved_recogniser.checked_names(stored.settings["speakers"])
    cues = {name: Cue(**each) for name, each in stored.settings["cues"].items()}
    front_end = FrontEnd({})
    if cues:
        front_end = FrontEnd.restore(stored.settings["front_end"], stored.arrays.get("front_end", {}))
    require(front_end.steps.keys() == cues.keys(), "the cues")
    scorers = {name: _restore_scorer(cue, stored.arrays[f"scorer/{name}"], len(names)) for name, cue in cues.items()}
    if (least_bass_db := stored.settings.get("least_bass_db")) is not None:
        check_number("least_bass_db", least_bass_db, -1000, 0)
    return Cues(front_end, cues, Training(**stored.settings["training"]), scorers, names, least_bass_db)


def _restore_scorer(cue: Cue, arrays: Mapping[str, np.ndarray], speakers: int) -> Scorer:
    kind: type[Scorer] = AdaptedMixture if cue.components else WhitenedCosine
    sizes = {"speakers": speakers}
    for name, axes in kind.axes.items():
        array = arrays[name]
        require(array.dtype.kind == "f" and array.ndim == len(axes) and array.size, f"a cue's {name}")
        shape = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, array.shape, strict=True))
        lowest = 1 / _LARGEST if name in kind.positive else -_LARGEST
        require(array.shape == shape and lowest < array.min() <= array.max() < _LARGEST, f"a cue's {name}")
    return kind(**arrays)
