"""Which cues a speaker set gets. A cue is one stream of features that is scored apart from words and their order."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dbnav.errors import DbnavError, check_number, suggestion
from dbnav.features import FrontEnd, Recording
from dbnav.features.pipeline import Step, parse
from dbnav.language.documents import built_in_table
from dbnav.media.probe import probe

HIGHEST_RATE_HZ = 16_000
"""No cue of the table looks above half of this."""


@dataclass(frozen=True)
class Cue:
    """models/cues.toml explains the fields. The defaults are for a model's own stream."""

    components: int | None = 128
    weight: float = 0.7
    wideband: bool = False
    stand_in: bool = False

    def __post_init__(self) -> None:
        check_number("weight", self.weight, 1e-9, 1e9)


def listed_cues() -> dict[str, dict[str, Any]]:
    """The table of models/cues.toml."""
    return built_in_table("cues")


def choose_cues(
    streams: FrontEnd,
    recordings: Sequence[Recording],
    features: Mapping[str, str],
    is_robust: bool,
    wanted: Collection[str] | None = None,
) -> tuple[FrontEnd, dict[str, Cue]]:
    """The cues that go with a model whose features are `streams`, and their front-end, which is not yet fitted.

    The table's cues are taken for sound and for video if the model reads them and `features` does not replace them. A
    stream of the model is a cue too, unless it is plain sound that the table has served. `wanted` keeps only some.
    """
    replaced = {node for node in streams.steps if node in features or node.partition(".")[0] in features}
    senses = {sense for node, step in streams.steps.items() if node not in replaced for sense in step.streams}
    steps: dict[str, Step] = {}
    cues: dict[str, Cue] = {}
    for name, entry in listed_cues().items():
        pipelines = entry.pop("pipelines")
        if name in features:
            steps |= FrontEnd.choose({name: [features[name]]}, recordings).steps
        elif is_robust:
            with suppress(DbnavError):  # these recordings cannot supply it
                suitable = [text for text in pipelines if parse(text).streams <= senses]
                steps |= FrontEnd.choose({name: suitable}, recordings).steps
        cues[name] = Cue(entry.pop("components", None), **entry)
    has_voice = any(step.streams == {"audio"} and not step.is_steady for step in steps.values())
    for node, step in streams.steps.items():
        if node in replaced or step.streams != {"audio"} or not has_voice:
            steps[node], cues[node] = step, Cue(components=None) if step.is_steady else Cue()
    for name in wanted or ():
        if name not in steps:
            raise DbnavError(f"these recordings and features give no cue '{name}'. {suggestion(name, list(steps))}")
    steps = {name: step for name, step in steps.items() if wanted is None or name in wanted}
    return _front_end(steps, streams, recordings, features, is_robust), {name: cues[name] for name in steps}


def _front_end(
    steps: Mapping[str, Step],
    streams: FrontEnd,
    recordings: Sequence[Recording],
    features: Mapping[str, str],
    is_robust: bool,
) -> FrontEnd:
    """The table's features find the speech themselves. For any others, the robust protocol's front-end must."""
    hearing = {name: step for name, step in steps.items() if "audio" in step.streams}
    rates_hz = [rate_hz for each in recordings if hearing and (rate_hz := probe(each.path).rate_hz)]
    if any((name in streams.steps or name in features) and not step.is_steady for name, step in hearing.items()):
        return FrontEnd(steps, min(rates_hz, default=None), speech_only=is_robust)
    return FrontEnd(steps, min(*rates_hz, HIGHEST_RATE_HZ) if rates_hz else None)
