"""Opening and decoding media files with PyAV.

Time 0 is the first timestamp of the file's earliest stream, so audio and video from one file share a clock.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from dbnav.errors import DbnavError
from dbnav.media.length import check_length

if TYPE_CHECKING:
    from av.container import InputContainer

_FEW_PACKETS, _FEW_SHARE = 5, 0.02  # so many damaged packets are a glitch
_TAIL_BYTES = 1 << 20  # a file that cannot be read beyond this far from its end was merely stopped in mid-packet
_RESTART_S = 0.5  # timestamps that go back by more than this have started again


@contextmanager
def open_media(path: Path) -> Iterator["InputContainer"]:
    """Open a local file. A decoding fault inside the block becomes a DbnavError."""
    import av

    # Before version 19, which needs Python 3.12, PyAV refuses a file whose tags are not UTF-8.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    # An absolute path is never taken for a URL, and the whitelist keeps a playlist from fetching one.
    options = {"protocol_whitelist": "file"}
    if path.suffix.lower() == ".wav":  # FFmpeg searches these for compressed sound, for longer than decoding takes
        options["max_probe_packets"] = "1"
    try:
        with av.open(str(path.absolute()), container_options=options, **lenient) as opened:
            yield opened
    except (FileNotFoundError, PermissionError) as error:
        raise DbnavError(f"{path}: cannot read: {error.strerror}.") from error
    except av.FFmpegError as error:
        raise DbnavError(f"{path}: the file is truncated or damaged, or is not audio or video.") from error


def track(container: "InputContainer", kind: Literal["audio", "video"]) -> Any:
    """The track of this kind that a player takes: the one marked as the default, or else the first. None without any.

    Cover art is not video.
    """
    from av.stream import Disposition

    tracks = [
        stream
        for stream in container.streams
        if stream.type == kind and stream.codec_context and not stream.disposition & Disposition.attached_pic
    ]
    defaults = [stream for stream in tracks if stream.disposition & Disposition.default]
    return next(iter(defaults + tracks), None)


def is_still(container: "InputContainer") -> bool:
    """Whether the file is a picture, such as a JPEG or a PNG."""
    return container.format.name == "image2" or container.format.name.endswith("_pipe")


def decode(
    container: "InputContainer", stream: Any, path: Path, note: Callable[[str], None] = lambda text: None
) -> Iterator[tuple[float | None, Any]]:
    """Each frame of one track, with its start in seconds if it has one.

    As in a player, damaged packets are passed over; `note` is told of those inside the track. At the end, the file is
    refused if they were many, or if it stops short of the length that it states.
    """
    import av

    origin_s, times = (container.start_time or 0) / 1e6, _FrameTimes(container, stream)
    packets = _Packets(container, path)
    decoded, damaged, failing, intact_until_s = 0, 0, 0, 0.0
    for packet in chain(packets.of(stream), [None]):  # None asks for the frames that the decoder holds back
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            failing += 1
            continue
        # A broadcast may start in the middle of a picture, and taggers leave lyrics after the sound.
        if packet is not None:
            if decoded:
                damaged += failing
            failing, intact_until_s = 0, packets.end_s
        decoded += len(frames)
        for frame, time_s in zip(frames, times.of(packet, frames), strict=True):
            yield (None if time_s is None else time_s - origin_s), frame
    if damaged > max(_FEW_PACKETS, _FEW_SHARE * decoded):
        raise DbnavError(f"{path}: the file is damaged: {damaged:,} packets of its {stream.type} cannot be decoded.")
    if damaged:
        note(f"{damaged} damaged packets of the {stream.type} were passed over.")
    if not is_still(container):
        check_length(path, container, intact_until_s if failing else packets.end_s, packets.size_bytes)


class _Packets:
    """A file's packets on a clock that never starts again, as it does where recordings were joined end to end."""

    def __init__(self, container: "InputContainer", path: Path) -> None:
        self._container, self._path = container, path
        self.end_s = 0.0
        """Where the latest packet of any track ends."""
        self.size_bytes = 0
        self._shifts_s = [0.0]
        """What is added to the timestamps of each of the joined parts. The tracks share it, and so stay in step."""
        self._part: Counter[int] = Counter()
        self._last_s: dict[int, float] = {}

    def of(self, stream: Any) -> Iterator[Any]:
        """The packets of one track. An empty one would end the decoding, so it is left out."""
        import av

        place = 0
        try:
            for packet in self._container.demux():
                if packet.stream is None:
                    continue
                self._follow(packet)
                place = packet.pos or place
                if packet.size and packet.stream.index == stream.index:
                    self.size_bytes += packet.size
                    yield packet
        except av.FFmpegError:
            if self._path.stat().st_size - place > _TAIL_BYTES:
                raise

    def _follow(self, packet: Any) -> None:
        ticks = packet.pts if packet.dts is None else packet.dts
        if ticks is None or packet.time_base is None:
            return
        index, tick_s = packet.stream.index, float(packet.time_base)
        step_s = ticks * tick_s - self._last_s.get(index, ticks * tick_s)
        self._last_s[index] = ticks * tick_s
        if step_s < -_RESTART_S and packet.stream.type in ("audio", "video"):
            self._part[index] += 1
            if self._part[index] == len(self._shifts_s):
                self._shifts_s.append(self.end_s - ticks * tick_s)
        shift = round(self._shifts_s[self._part[index]] / tick_s)
        if packet.pts is not None:
            packet.pts += shift
        start_s = (ticks + shift if packet.pts is None else packet.pts) * tick_s
        self.end_s = max(self.end_s, start_s + (packet.duration * tick_s if packet.duration else max(step_s, 0)))


class _FrameTimes:
    """The starts of decoded frames, in seconds.

    AVI stamps packets only in the order of decoding. FFmpeg's guess at the times of reordered pictures is wrong, but
    each picture leaves the decoder a fixed number of packets after the one whose place in time it has.
    """

    def __init__(self, container: "InputContainer", stream: Any) -> None:
        self._tick = stream.time_base
        self._by_decoding = container.format.name == "avi" and stream.type == "video"
        self._first_dts: int | None = None
        self._delay: int | None = None

    def of(self, packet: Any, frames: list[Any]) -> Iterator[float | None]:
        if self._first_dts is None and packet is not None:
            self._first_dts = packet.dts
        for frame in frames:
            ticks = frame.dts if self._by_decoding else frame.pts
            if self._by_decoding and ticks is not None:
                if self._delay is None:
                    self._delay = ticks - (self._first_dts or 0)
                ticks -= self._delay
            yield None if ticks is None else ticks * self._tick.numerator / self._tick.denominator
