"""From recordings to the values of a model's observation nodes."""

import os
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.clock import align, nearest_frames, period_s
from dbnav.features.contract import LATEST_S, naming
from dbnav.features.extraction import Extraction
from dbnav.features.feature import Feature
from dbnav.features.pipeline import Step, parse
from dbnav.features.plugin import Example, FittedPlugin
from dbnav.media.probe import probe
from dbnav.media.recording import Recording
from dbnav.media.sound_track import MAX_RATE_HZ, MIN_RATE_HZ
from dbnav.media.spool import columns, in_memory

SPEECH = "speech(margin_ms=40)"
"""What `speech_only` keeps. The margin leaves a word model enough frames for its silences."""

SHORTEST_PERIOD_S = 1e-4


@dataclass(frozen=True, eq=False)
class Frames:
    """A recording's observations, all on the clock of the first stream.

    values: node -> (frames, dim) float64, NaN where missing.
    times:  (frames,) frame centres in seconds.
    notes:  what the plug-ins told the user about this recording.
    """

    values: dict[str, np.ndarray]
    times: np.ndarray
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """A pipeline for each observation node. Immutable, picklable, and safe to share between threads.

    `rate_hz` is the sample rate that all audio is brought to, because spectra at different rates are not comparable.
    With `speech_only`, a waveform is brought to one volume, and `frames` leaves out its pauses in every stream.
    """

    steps: Mapping[str, Step]
    rate_hz: int | None = None
    speech_only: bool = False

    @classmethod
    def choose(cls, streams: Mapping[str, Sequence[str]], recordings: Iterable[Recording]) -> "FrontEnd":
        """For each node, the first of its pipelines that every recording can supply. Only file headers are read.

        The sample rate is the lowest among the recordings.
        """
        recordings = list(recordings)
        if not streams:
            raise DbnavError("The model has no `streams`, so it does not say which features to take from a recording.")
        steps = {node: _first_supplied(node, pipelines, recordings) for node, pipelines in streams.items()}
        rates = []
        if any("audio" in step.streams for step in steps.values()):
            rates = [rate_hz for recording in recordings if (rate_hz := probe(recording.path).rate_hz)]
        return cls(steps, min(rates, default=None))

    def describe(self) -> dict[str, str]:
        """Node -> its pipeline, as text."""
        return {node: step.text() for node, step in self.steps.items()}

    def fit(self, recordings: Iterable[Recording]) -> "FrontEnd":
        """A new front-end whose fitted steps, such as `pca`, have learnt from these recordings alone.

        It also learns their frame rate, for the steps that work `per_frame` on video.
        """
        recordings = list(recordings)
        fitted: dict[str, Step] = {}

        def fit_step(old: Step) -> Step:
            if old.key not in fitted:
                step = replace(old, inputs=tuple(fit_step(source) for source in old.inputs))
                if step.plugin.per_frame and step.streams == {"video"}:
                    step = replace(step, period_s=self._usual_period_s(step.inputs[0], recordings))
                if isinstance(step.plugin, FittedPlugin):
                    if not recordings:
                        raise DbnavError(f"'{step.name}' needs at least one training recording.")
                    with naming(step, recordings[0].path if len(recordings) == 1 else "In training"):
                        step = _with_learnt(step, step.plugin.fit(self._examples(step, recordings)))
                fitted[old.key] = step
            return fitted[old.key]

        return replace(self, steps={node: fit_step(step) for node, step in self.steps.items()})

    def features(self, recording: Recording) -> dict[str, Feature]:
        """Node -> its feature, each on its own clock."""
        return self._features(self.extraction(recording))

    def frames(self, recording: Recording) -> Frames:
        """Every node's values, on the first node's clock."""
        extraction = self.extraction(recording)
        features = self._features(extraction)
        first, clock = next(iter(features.items()))
        values = {node: align(each, clock, (node, first), recording.path) for node, each in features.items()}
        notes = dict.fromkeys(note for feature in features.values() for note in feature.notes)
        if (spoken := self._spoken(extraction, recording, clock.times)) is None:
            return Frames(values, clock.times.copy(), tuple(notes))
        return Frames({node: own[spoken] for node, own in values.items()}, clock.times[spoken], tuple(notes))

    def spoken_features(self, recording: Recording) -> dict[str, Feature]:
        """As `features`, but with `speech_only` those that read the sound are without its pauses."""
        extraction = self.extraction(recording)
        features = self._features(extraction)
        for node, feature in features.items():
            spoken = self._spoken(extraction, recording, feature.times)
            if spoken is not None and "audio" in self.steps[node].streams:
                features[node] = replace(feature, values=feature.values[spoken], times=feature.times[spoken])
        return features

    def lacks_speech(self, recording: Recording) -> bool:
        """Whether it takes only speech, and the recording's waveform has none."""
        speech = self._speech(self.extraction(recording), recording)
        return speech is not None and not speech.values.any()

    def extraction(self, recording: Recording) -> Extraction:
        """What runs steps on the recording, at this front-end's sample rate and volume."""
        return Extraction(recording, self.rate_hz, self.speech_only)

    def only(self, nodes: Iterable[str]) -> "FrontEnd":
        """The front-end of these nodes alone."""
        return replace(self, steps={node: self.steps[node] for node in nodes})

    def noise_domain(self, recording: Recording) -> str | None:
        """Where added noise enters this recording: "waveform", "mel", or None if it does not or cannot."""
        domains = {step.plugin.noise_domain(recording) for last in self.steps.values() for step in last.walk()}
        return next((domain for domain in ("mel", "waveform") if domain in domains), None)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All settings, ready for JSON, and the learnt arrays."""
        # A list, not a mapping: the first node sets the clock, and a JSON writer may sort keys.
        streams = [{"node": node, "pipeline": step.text(in_full=True)} for node, step in self.steps.items()]
        steps = [step for last in self.steps.values() for step in last.walk()]
        arrays = {
            f"{index}.{step.name}.{name}": array
            for index, step in enumerate(steps)
            if isinstance(step.plugin, FittedPlugin)
            for name, array in step.plugin.learnt.items()
        }
        versions = {step.name: step.plugin.version for step in steps}
        settings = {"streams": streams, "versions": versions, "rate_hz": self.rate_hz, "speech_only": self.speech_only}
        periods_s = {str(index): step.period_s for index, step in enumerate(steps) if step.period_s}
        return settings | {"periods_s": periods_s}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "FrontEnd":
        """The front-end that gave this `state`. It is refused if a plug-in's version has changed since."""
        count = 0

        def restore_step(step: Step) -> Step:
            nonlocal count
            step = replace(step, inputs=tuple(restore_step(source) for source in step.inputs))
            if (saved := settings["versions"][step.name]) != step.plugin.version:
                raise DbnavError(
                    f"The model was trained with version {saved} of the feature '{step.name}', but version "
                    f"{step.plugin.version} is installed; train it again."
                )
            if (period := settings.get("periods_s", {}).get(str(count))) is not None:
                if not SHORTEST_PERIOD_S <= period <= LATEST_S:
                    raise DbnavError(f"The saved feature settings are damaged: frames are {period} s apart.")
                step = replace(step, period_s=period)
            prefix, count = f"{count}.{step.name}.", count + 1
            learnt = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
            step = _with_learnt(step, learnt)
            if learnt and not (isinstance(step.plugin, FittedPlugin) and step.plugin.is_sound()):
                raise DbnavError(f"The saved feature settings are damaged: '{step.name}' cannot have learnt these.")
            return step

        try:
            steps = {stream["node"]: restore_step(parse(stream["pipeline"])) for stream in settings["streams"]}
            rate_hz = settings["rate_hz"]
        except (AttributeError, KeyError, TypeError) as error:
            raise DbnavError(f"The saved feature settings are damaged: {error!r}.") from error
        if not steps or not (rate_hz is None or (type(rate_hz) is int and MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ)):
            raise DbnavError(f"The saved feature settings are damaged: {len(steps)} streams at {rate_hz!r} Hz.")
        return cls(steps, rate_hz, bool(settings.get("speech_only")))

    def _features(self, extraction: Extraction) -> dict[str, Feature]:
        features = extraction.features(list(self.steps.values()))
        kept = (replace(feature, values=in_memory(feature.values)) for feature in features)
        return dict(zip(self.steps, kept, strict=True))

    def _speech(self, extraction: Extraction, recording: Recording) -> Feature | None:
        hears = any("audio" in step.streams for step in self.steps.values())
        if self.speech_only and hears and probe(recording.path).rate_hz:
            return extraction.features([parse(SPEECH)])[0]
        return None

    def _spoken(self, extraction: Extraction, recording: Recording, times: np.ndarray) -> np.ndarray | None:
        """Which of the times to keep. None for all: there may be no waveform to tell by, or no speech to be found."""
        if (speech := self._speech(extraction, recording)) is None:
            return None
        spoken = speech.values[nearest_frames(speech.times, times), 0] > 0
        return spoken if spoken.any() else None

    def _usual_period_s(self, source: Step, recordings: list[Recording]) -> float | None:
        """The time between the frames of `source`: the median over the first, the middle and the last recording."""
        periods_s = []
        for recording in recordings[:: max(1, (len(recordings) - 1) // 2)][:3]:
            with suppress(DbnavError):  # whoever needs this recording's features reports it
                periods_s.append(round(period_s(self.extraction(recording).features([source])[0].times), 6))
        usable = [period for period in periods_s if period >= SHORTEST_PERIOD_S]
        return statistics.median_low(usable) if usable else None

    def _examples(self, step: Step, recordings: list[Recording]) -> Iterator[Example]:
        for recording in recordings:
            extraction = self.extraction(recording)
            yield Example(extraction.clip(step, []), tuple(extraction.features(step.inputs_for(recording))))


def extract(source: Recording | str | os.PathLike[str], pipeline: str) -> Feature:
    """Run a pipeline on one recording. A fitted step, such as `pca`, learns from that recording.

    For example, `extract("talk.mp4", "mfcc | deltas").values` is (frames, 28).
    """
    feature = shared_feature(source if isinstance(source, Recording) else Recording(Path(source)), pipeline)
    return replace(feature, values=columns(feature.values, slice(None)), times=feature.times.copy())


def shared_feature(recording: Recording, pipeline: str) -> Feature:
    """What `extract` makes a copy of: read-only, and spooled if it is a long clip's."""
    step = parse(pipeline)
    if reason := step.lacks(recording):
        raise DbnavError(reason)
    return Extraction(recording).features([FrontEnd({pipeline: step}).fit([recording]).steps[pipeline]])[0]


def _first_supplied(node: str, pipelines: Sequence[str], recordings: list[Recording]) -> Step:
    reasons = []
    for step in [parse(text) for text in ([pipelines] if isinstance(pipelines, str) else pipelines)]:
        reason = next(filter(None, map(step.lacks, recordings)), None)
        if reason is None:
            return step
        reasons.append(f"\n  {step.text()}: {reason}")
    raise DbnavError(f"No pipeline for '{node}' suits every recording.{''.join(reasons)}")


def _with_learnt(step: Step, learnt: Mapping[str, np.ndarray]) -> Step:
    if not isinstance(step.plugin, FittedPlugin):
        return step
    # One memory layout, fresh or restored, makes matrix products round alike.
    arrays = {name: np.array(array, order="C") for name, array in learnt.items()}
    return replace(step, plugin=replace(step.plugin, learnt=arrays))
