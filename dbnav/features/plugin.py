"""The base classes of feature plug-ins.

A plug-in is a frozen dataclass whose fields are its settings:

    @dataclass(frozen=True)
    class Peak(Plugin):
        '''The largest magnitude in each frame.'''

        reads = ("audio",)
        window_ms: float = setting(25.0, above=0)

        def compute(self, clip: Clip, *inputs: Feature) -> Feature:
            frames, times = clip.audio_frames(self.window_ms, shift_ms=10)
            return Feature(np.abs(frames).max(axis=1, keepdims=True), times)
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.audio.framing import split_frames
from dbnav.features.feature import Feature, Row
from dbnav.features.settings import check_settings, setting, setting_fields
from dbnav.media.audio import Audio
from dbnav.media.probe import probe
from dbnav.media.recording import Recording
from dbnav.media.video import VideoFrame

__all__ = ["REQUIRED", "Clip", "Example", "Feature", "FittedPlugin", "Plugin", "Row", "StreamedPlugin", "setting"]

REQUIRED = ""
"""In `Plugin.inputs`: an input that has no default."""

Layout = dict[str, tuple[Any, ...]]
"""Each array's type and axes, such as (float, "dim", 3). Axes of one name are of one size."""

LARGEST_LEARNT = 1e200


@dataclass(frozen=True, eq=False)
class Clip:
    """One recording, as a plug-in sees it.

    audio(rate_hz=None, clean=False): the waveform, with the recording's noise unless `clean`. It is decoded once.
    frames():   the video frames, streamed.
    note(text): tell the user something. A note is cached by the file's content, so it should not name the file.
    """

    recording: Recording
    audio: Callable[..., Audio]
    frames: Callable[[], Iterator[VideoFrame]]
    note: Callable[[str], None]

    def audio_frames(self, window_ms: float, shift_ms: float) -> tuple[np.ndarray, np.ndarray]:
        """A (frames, samples) view of the waveform, and the frames' centres in seconds."""
        return split_frames(self.audio(), window_ms, shift_ms, self.recording.path)


def lacks_sound(recording: Recording) -> str | None:
    """Why the recording has no waveform, as one sentence, or None if it has one."""
    contents = probe(recording.path)
    if contents.kind == "images":
        return f"{recording.path}: this is a folder, and the sound must come from one file."
    return None if contents.rate_hz else f"{recording.path}: the file has no audio track."


class Example(NamedTuple):
    """A training recording, and a plug-in's inputs for it."""

    clip: Clip
    inputs: tuple[Feature, ...]


@dataclass(frozen=True)
class Plugin:
    """Turns a recording, or other plug-ins' outputs, into a feature.

    version:    raise it when the output changes; cached features and saved models are then not reused.
    reads:      the streams that it reads from the recording itself. "video" covers the landmark files.
    inputs:     the default pipeline of each input, such as ("landmarks",), or REQUIRED.
    any_inputs: it takes any number of further inputs.
    keep:       where results are kept: "disk" (and memory), "memory", or "never" for bulky ones such as pictures.
    steady:     its values describe a whole stretch of the recording, so they repeat without being frozen.
    per_frame:  its values depend on the frame rate of its input, as a change from frame to frame does. In a trained
                front-end, video is first brought to the frame rate of the training recordings.
    """

    version: ClassVar[int] = 1
    reads: ClassVar[tuple[str, ...]] = ()
    inputs: ClassVar[tuple[str, ...]] = ()
    any_inputs: ClassVar[bool] = False
    keep: ClassVar[str] = "disk"
    steady: ClassVar[bool] = False
    per_frame: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_settings(self)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        """The feature for one recording."""
        raise NotImplementedError

    def streams(self) -> tuple[str, ...]:
        """`reads`, for a plug-in whose settings decide it."""
        return self.reads

    def files(self) -> tuple[Path, ...]:
        """The files that decide its output, apart from the recording's. By default, its settings that are paths."""
        values = (getattr(self, each.name) for each in setting_fields(self))
        return tuple(value for value in values if isinstance(value, Path))

    def needs_inputs(self, recording: Recording) -> bool:
        """False if this recording makes the inputs needless. They are then neither computed nor passed."""
        return True

    def lacks(self, recording: Recording) -> str | None:
        """Why the recording cannot supply this plug-in, as one sentence, or None if it can. It must be cheap."""
        if "audio" in self.streams() and (reason := lacks_sound(recording)):
            return reason
        if "video" in self.streams() and not (contents := probe(recording.video_path)).has_video:
            reason = "the folder holds no images" if contents.kind == "images" else "the file has no video track"
            return f"{recording.video_path}: {reason}."
        return None

    def noise_domain(self, recording: Recording) -> Literal["waveform", "mel"] | None:
        """Where this plug-in itself lets the recording's noise in."""
        return "waveform" if "audio" in self.streams() else None


@dataclass(frozen=True)
class StreamedPlugin(Plugin):
    """A plug-in that works a frame at a time.

    All the streamed plug-ins of a front-end advance together through one decoding of the video, and only a few frames
    are ever in memory. So `rows` must yield as it reads, and read its inputs and `clip.frames()` at the same pace. A
    plug-in that needs two passes is a plain `Plugin`, for which each `clip.frames()` decodes anew.
    """

    def rows(self, clip: Clip, *inputs: Iterator[Row]) -> Iterator[Row]:
        """One row for each frame, all of one shape and type."""
        raise NotImplementedError


@dataclass(frozen=True)
class FittedPlugin(Plugin):
    """A plug-in that learns arrays from training recordings. `compute` finds them in `self.learnt`."""

    learnt: Mapping[str, np.ndarray] = field(default_factory=dict, kw_only=True, compare=False, repr=False)

    def fit(self, examples: Iterable[Example]) -> dict[str, np.ndarray]:
        """The arrays to keep. `examples` can be read once."""
        raise NotImplementedError

    def layout(self) -> Layout | None:
        """What `fit` returns, for checking a saved model. None leaves the arrays unchecked."""
        return None

    def is_sound(self) -> bool:
        """Whether the arrays in `learnt`, which were read from a file, fit the layout and hold usable numbers."""
        if (layout := self.layout()) is None:
            return True
        sizes: dict[str, int] = {}

        def fits(array: np.ndarray, kind: type, *axes: int | str) -> bool:
            if array.dtype.kind != np.dtype(kind).kind or array.ndim != len(axes):
                return False
            pairs = zip(axes, array.shape, strict=True)
            shape = tuple(sizes.setdefault(axis, size) if isinstance(axis, str) else axis for axis, size in pairs)
            return array.shape == shape and float(np.abs(array).max(initial=0)) <= LARGEST_LEARNT

        return self.learnt.keys() == layout.keys() and all(fits(self.learnt[name], *layout[name]) for name in layout)

    def check_dim(self, clip: Clip, feature: Feature, dim: int) -> None:
        """Refuse an input that is not as wide as those seen in training."""
        if (found := feature.values[0].size) != dim:
            raise DbnavError(
                f"{clip.recording.path}: its features have {found} values a frame, where training had {dim}."
            )
