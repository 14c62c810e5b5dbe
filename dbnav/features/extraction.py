"""Running steps on one recording: each is looked up in memory, then on disk, and else computed once."""

import copy
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dbnav.errors import DbnavError
from dbnav.features import cache
from dbnav.features.broadcast import Broadcast
from dbnav.features.clock import PLACED, with_period
from dbnav.features.contract import checked, fault, naming
from dbnav.features.feature import Feature, Row, Stack
from dbnav.features.frame_rate import ASSUMED, check_assumed_rate
from dbnav.features.memo import MEMO
from dbnav.features.pipeline import Step
from dbnav.features.plugin import Clip, FittedPlugin, StreamedPlugin
from dbnav.media.audio import Audio, read_audio, recent_audio
from dbnav.media.probe import Stamp, stamp
from dbnav.media.recording import Recording
from dbnav.media.video import VideoFrame, read_video

_locks: weakref.WeakValueDictionary[Path, threading.RLock] = weakref.WeakValueDictionary()
_locks_guard = threading.Lock()


class Extraction:
    """The features of one recording. Audio is first brought to `rate_hz`, if given, and with `level` to one volume."""

    def __init__(self, recording: Recording, rate_hz: int | None = None, level: bool = False) -> None:
        self._recording = recording
        self._rate_hz = rate_hz
        self._level = level
        self._done: dict[str, Feature] = {}
        self._wanted: list[Step] = []  # streamed steps, which should share a pass through the video
        self._missed: dict[str, Path] = {}  # the cache entries that were looked for in vain
        self._stamps: dict[Path, Stamp] = {}
        self._decoded: Audio | None = None
        self._waveforms: dict[tuple[int | None, bool], Audio] = {}
        self._video_notes: list[str] = []

    def features(self, steps: Sequence[Step]) -> list[Feature]:
        """The output of each step."""
        if not all(self._recall(step) for step in steps):
            # A second thread that wants the same file waits, and then finds the result in memory.
            with _locks_guard:
                lock = _locks.setdefault(self._recording.path, threading.RLock())
            with lock:
                for step in steps:
                    self._plan(step)
                for step in steps:
                    with naming(step, self._recording.path):
                        self._make(step)
        return [self._placed(step) for step in steps]

    def clip(self, step: Step, notes: list[str], frames: Callable[[], Iterator[VideoFrame]] | None = None) -> Clip:
        """The recording as `step` sees it. It is refused a stream that it did not declare: caching relies on that."""

        def require(stream: str) -> None:
            if stream not in step.streams:
                raise DbnavError(f"The feature '{step.name}' uses the {stream}, so its `reads` must name '{stream}'.")

        def audio(rate_hz: int | None = None, clean: bool = False) -> Audio:
            require("audio")
            waveform = self._audio(rate_hz, clean)
            notes.extend(waveform.notes)
            if self._decoded and self._rate_hz and self._decoded.rate_hz < self._rate_hz:
                notes.append(
                    f"the audio is sampled at {self._decoded.rate_hz} Hz, so it lacks the highest frequencies of the "
                    f"{self._rate_hz} Hz audio that these features were set up for."
                )
            return waveform

        def video() -> Iterator[VideoFrame]:
            require("video")
            if self._recording.fps is None and self._recording.video_path.is_dir():
                notes.append(f"images have no timestamps, {ASSUMED}")
            pictures, offset_ms = (frames or self._video)(), self._recording.offset_ms
            if offset_ms and "audio" in step.streams:
                return (_later(picture, offset_ms / 1000) for picture in pictures)
            return pictures

        return Clip(self._recording, audio, video, notes.append)

    def _audio(self, rate_hz: int | None, clean: bool) -> Audio:
        if (rate_hz, clean) not in self._waveforms:
            if rate_hz is not None:
                waveform = self._audio(None, clean).resampled(rate_hz)
            else:
                read = recent_audio if self._recording.noise else read_audio
                self._decoded = self._decoded or read(self._recording.path)
                waveform = self._decoded.resampled(self._rate_hz or self._decoded.rate_hz)
                if self._recording.noise and not clean:
                    waveform = waveform.with_noise(self._recording.noise)
                if self._level:
                    from dbnav.features.audio.activity import levelled  # it imports SciPy

                    waveform = levelled(waveform)
            waveform.samples.flags.writeable = False
            self._waveforms[rate_hz, clean] = waveform
        return self._waveforms[rate_hz, clean]

    def _video(self) -> Iterator[VideoFrame]:
        return read_video(self._recording.video_path, self._recording.fps, self._video_notes.append)

    def _plan(self, step: Step, needed_whole: bool = True) -> None:
        """Load what is cached, and list the streamed steps that are still to run."""
        if self._recall(step) or self._load(step):
            return
        if isinstance(step.plugin, FittedPlugin) and not step.plugin.learnt:
            raise DbnavError(f"'{step.name}' must first be fitted on training recordings.")
        is_streamed = isinstance(step.plugin, StreamedPlugin)
        for source in step.inputs_for(self._recording):
            self._plan(source, needed_whole=not is_streamed)
        if reason := step.plugin.lacks(self._recording):
            raise DbnavError(reason)
        if is_streamed and (needed_whole or step.plugin.keep != "never"):
            self._wanted.append(step)

    def _make(self, step: Step) -> Feature:
        """A step's output, computed unless it is done. Streamed steps that are ready to run share its pass."""
        if step.key not in self._done and isinstance(step.plugin, StreamedPlugin):
            for source in list(self._awaited(step)):
                self._make(source)
            ready = {each.key: each for each in self._wanted if not any(self._awaited(each))}
            self._scan([each for each in ready.values() if each.key not in self._done])
        elif step.key not in self._done:
            inputs = [self._input(step, source) for source in step.inputs_for(self._recording)]
            notes = [note for feature in inputs for note in feature.notes]
            started = time.perf_counter()
            feature = step.plugin.compute(self.clip(step, notes), *inputs)
            self._keep(step, feature, notes, time.perf_counter() - started)
        return self._done[step.key]

    def _input(self, step: Step, source: Step) -> Feature:
        """The output of `source` as `step` takes it: on the audio's clock, unless `step` uses only the video."""
        feature = self._make(source)
        if step.period_s:
            return with_period(feature, step.period_s)
        return self._placed(source) if "audio" in step.streams else feature

    def _placed(self, step: Step) -> Feature:
        """A step's output, moved by the recording's offset. The cache holds the video's features unmoved."""
        feature, offset_ms = self._done[step.key], self._recording.offset_ms
        if step.streams == {"video"}:  # its cached output does not depend on the sound, so it is checked here
            check_assumed_rate(self._recording, feature)
        if offset_ms is None or "video" not in step.streams:
            return feature
        times = feature.times if "audio" in step.streams else feature.times + offset_ms / 1000
        return replace(feature, times=times, info={**feature.info, PLACED: True})

    def _awaited(self, step: Step) -> Iterator[Step]:
        """The whole-clip steps that must finish before this streamed step can start."""
        if step.key in self._done:
            return
        for source in step.inputs_for(self._recording):
            if isinstance(source.plugin, StreamedPlugin):
                yield from self._awaited(source)
            elif source.key not in self._done:
                yield source

    def _scan(self, steps: list[Step]) -> None:
        """Advance streamed steps together, a frame at a time, through one decoding of the video."""
        started = time.perf_counter()
        video: list[Broadcast[VideoFrame]] = []
        outputs: dict[str, Broadcast[Row]] = {}
        notes: dict[str, list[str]] = {}

        def frames() -> Iterator[VideoFrame]:
            return video[0].join() or self._video()

        def rows(step: Step) -> Iterator[Row]:
            if step.key in self._done or not isinstance(step.plugin, StreamedPlugin):
                return self._done[step.key].rows()
            if step.key not in outputs:
                inputs = [input_rows(step, source) for source in step.inputs_for(self._recording)]
                clip = self.clip(step, notes.setdefault(step.key, []), frames)
                outputs[step.key] = Broadcast(iter(step.plugin.rows(clip, *inputs)))
            return outputs[step.key].join() or iter(())

        def input_rows(step: Step, source: Step) -> Iterator[Row]:
            offset_ms = self._recording.offset_ms
            if offset_ms and "audio" in step.streams and "audio" not in source.streams:
                return (row._replace(time_s=row.time_s + offset_ms / 1000) for row in rows(source))
            return rows(source)

        def said(step: Step) -> list[str]:
            if step.key in self._done:
                return list(self._done[step.key].notes)
            return [note for source in step.inputs_for(self._recording) for note in said(source)] + notes[step.key]

        video.append(Broadcast(self._video()))
        running = {step.key: rows(step) for step in steps}
        stacks = {step.key: Stack() for step in steps}
        for output in outputs.values():
            output.close()
        while running:
            for step in [each for each in steps if each.key in running]:
                if (row := next(running[step.key], None)) is None:
                    del running[step.key]
                    continue
                try:
                    stacks[step.key].append(row)
                except (TypeError, ValueError) as error:
                    raise fault(step, self._recording.path, f"gave rows that are not alike: {error}") from None
            video[0].close()  # every step has made a row, so all that read the video have joined
        elapsed_s = time.perf_counter() - started
        for step in steps:
            self._keep(step, stacks[step.key].feature(), said(step), elapsed_s)

    def _keep(self, step: Step, feature: Feature, notes: Iterable[str], elapsed_s: float) -> None:
        """Check a new output, and keep it: here, in the process's memory, and on disk if it took long enough."""
        feature = checked(step, feature, self._recording.path)
        if "video" in step.streams:
            notes = [*notes, *self._video_notes]
        feature = replace(feature, notes=tuple(dict.fromkeys([*notes, *feature.notes])))
        self._remember(step, feature)
        # A file that changed meanwhile, as one does while it is being copied, has another entry by now.
        if elapsed_s >= cache.WORTH_KEEPING_S and (entry := self._missed.get(step.key)) and entry == self._entry(step):
            cache.store(entry, feature)

    def _remember(self, step: Step, feature: Feature) -> None:
        feature.values.flags.writeable = feature.times.flags.writeable = False
        self._done[step.key] = feature
        if step.plugin.keep != "never":
            MEMO.put(self._memo_key(step), feature)

    def _recall(self, step: Step) -> bool:
        """Whether the step is done, after a look in the process's memory."""
        if step.key not in self._done and (feature := MEMO.get(self._memo_key(step))) is not None:
            self._done[step.key] = feature
        return step.key in self._done

    def _load(self, step: Step) -> bool:
        """Whether the step is done, after a look in the cache on disk."""
        if entry := self._entry(step):
            if (feature := cache.load(entry)) is None:
                self._missed[step.key] = entry
            else:
                self._remember(step, feature)
        return step.key in self._done

    def _entry(self, step: Step) -> Path | None:
        return cache.entry(step, *self._sources(step)) if step.plugin.keep == "disk" else None

    def _memo_key(self, step: Step) -> Hashable:
        files, conditions = self._sources(step)
        for file in files:
            if file is not None and file not in self._stamps:
                self._stamps[file] = stamp(file)
        return step.key, conditions, *(file and self._stamps[file] for file in files)

    def _sources(self, step: Step) -> tuple[tuple[Path | None, ...], Hashable]:
        """The files and conditions that the step's output depends on. Video does not depend on the noise."""
        recording, hears, sees = self._recording, "audio" in step.streams, "video" in step.streams
        sounds = (recording.path, *(recording.noise.talkers if recording.noise else ()))
        files: list[Any] = []
        settings: list[Any] = []
        if hears:
            files += sounds
            settings += [recording.noise, self._rate_hz, self._level]
        if sees:
            files += [recording.video_path, recording.landmarks]
            settings.append(recording.fps)
        if hears and sees:
            settings.append(recording.offset_ms)
        return (*files, *step.files), tuple(settings)


def _later(frame: VideoFrame, seconds: float) -> VideoFrame:
    """A copy with another time: other steps share the frame."""
    moved = copy.copy(frame)
    moved.time_s += seconds
    return moved
