"""Opening and decoding media files with PyAV.

Time 0 is the first timestamp of the file's earliest stream, so audio and video from one file share a clock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from dbnav.errors import DbnavError
from dbnav.media.truncation import check_whole

if TYPE_CHECKING:
    from av.container import InputContainer

# These formats state their length in a header. For the others FFmpeg estimates it from the size of the file.
_STATED_LENGTH = {"mov", "matroska", "flv", "flac", "au"}
_LENGTH_SLACK_S = 0.25


@contextmanager
def open_media(path: Path) -> Iterator["InputContainer"]:
    """Open a local file. A decoding fault inside the block becomes a DbnavError."""
    import av

    # Before version 19, which needs Python 3.12, PyAV refuses a file whose tags are not UTF-8.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        # An absolute path is never taken for a URL, and the whitelist keeps a playlist from fetching one.
        with av.open(str(path.absolute()), container_options={"protocol_whitelist": "file"}, **lenient) as opened:
            yield opened
    except (FileNotFoundError, PermissionError) as error:
        raise DbnavError(f"{path}: cannot read: {error.strerror}.") from error
    except av.FFmpegError as error:
        raise DbnavError(f"{path}: the file is truncated or damaged, or is not audio or video.") from error


def track(container: "InputContainer", kind: Literal["audio", "video"]) -> Any:
    """The file's first decodable track of this kind, or None. Cover art is not video."""
    from av.stream import Disposition

    for stream in container.streams:
        if stream.type == kind and stream.codec_context and not stream.disposition & Disposition.attached_pic:
            return stream
    return None


def decode(container: "InputContainer", stream: Any, path: Path) -> Iterator[tuple[float | None, Any]]:
    """Each frame of one track, with its start in seconds if it has one. Fails at the end if the file stops short."""
    import av

    form, origin_s = container.format.name.split(",")[0], (container.start_time or 0) / 1e6
    check_whole(path, form)
    # An MP3 that starts late has the encoder's header, which gives its delay and its length.
    stated = container.duration if form in _STATED_LENGTH or (form == "mp3" and origin_s) else None
    # AVI stamps packets only in the order of decoding. FFmpeg's guess at the times of reordered pictures is wrong, but
    # each picture leaves the decoder a fixed number of packets after the one whose place in time it has.
    reordered = form == "avi" and stream.type == "video"
    end_s, first_dts, delay = 0.0, None, None
    for packet in container.demux():
        if packet.pts is not None and packet.time_base is not None:
            end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        first_dts = packet.dts if first_dts is None else first_dts
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            if form == "mp3":  # taggers leave lyrics and pictures among the sound
                continue
            raise
        for frame in frames:
            ticks = frame.dts if reordered else frame.pts
            if reordered and ticks is not None:
                delay = ticks - (first_dts or 0) if delay is None else delay
                ticks -= delay
            yield (None if ticks is None else float(ticks * stream.time_base) - origin_s), frame
    if stated and end_s < stated / 1e6 - _LENGTH_SLACK_S:
        raise DbnavError(f"{path}: the file is truncated: it ends after {end_s:.2f} s of {stated / 1e6:.2f} s.")
