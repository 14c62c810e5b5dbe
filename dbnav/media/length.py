"""The length that a file states for itself, which shows whether all of it was decoded."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from dbnav.errors import DbnavError
from dbnav.media.chunks import stated_end

if TYPE_CHECKING:
    from av.container import InputContainer

_SLACK_S = 0.25
_SLACK_SHARE = 0.1  # of a short recording
_TRIMMED = ("wav", "avi")  # FFmpeg reports these lengths cut down to the size of the file
_MP3_TAG_BYTES = 2000  # the encoder's header and a closing tag
_LONGEST_S = 1e6
_ENDLESS_BYTES = 1 << 48


def check_length(path: Path, container: "InputContainer", decoded_s: float, track_bytes: int) -> None:
    """Refuse a file that states more bytes than it has, or a length well beyond the `decoded_s` that it gave."""
    size, needed = path.stat().st_size, stated_end(path, container.format.name)
    if size < needed:
        raise _truncated(path, f"it has {size:,} bytes, and needs {needed:,} or more")

    def is_beyond(length_s: float) -> bool:
        return length_s - decoded_s > min(_SLACK_S, _SLACK_SHARE * length_s)

    if container.format.name not in _TRIMMED and not is_beyond((container.duration or 0) / 1e6):
        return
    stated_s = _mp3_stated_s(container, track_bytes) if container.format.name == "mp3" else _stated_s(path, container)
    if stated_s is not None and is_beyond(stated_s):
        raise _truncated(path, f"it ends after {decoded_s:.2f} s of {stated_s:.2f} s")


def _truncated(path: Path, sign: str) -> DbnavError:
    remedy = "To use what is there, copy it to a new file with `ffmpeg -i OLD -c copy NEW`."
    return DbnavError(f"{path}: the file is truncated: {sign}. {remedy}")


def _stated_s(path: Path, container: "InputContainer") -> float | None:
    """The length in the file's header, or None if it has none.

    FFmpeg does not tell a stated length from one that it estimates from the size of the file, or has trimmed to that
    size. Told that the file is endless, it gives a stated length as it is, and an estimate that is absurd.
    """
    import av

    form = container.format.name.split(",")[0]
    options = {"protocol_whitelist": "file", "probesize": "32", "max_probe_packets": "1"}
    try:
        with _Endless(path) as file, av.open(file, "r", form, container_options=options) as endless:
            stated_s = (endless.duration or 0) / 1e6
    except (av.FFmpegError, UnicodeError):
        return None
    # A program that writes to a pipe cannot know the length, and states about 2^31 or 2^32 bytes.
    bit_rates = [each.codec_context.bit_rate or 0 for each in container.streams.audio if each.codec_context]
    stated_bytes = stated_s * sum(bit_rates) / 8
    is_placeholder = any(abs(stated_bytes / size - 1) < 0.01 for size in (2**31, 2**32))
    return stated_s if 0 < stated_s < _LONGEST_S and not is_placeholder else None


def _mp3_stated_s(container: "InputContainer", track_bytes: int) -> float | None:
    """FFmpeg distrusts the header of an MP3 that seems endless. But an estimate needs no more bytes than there are."""
    length_s = (container.duration or 0) / 1e6
    needed_bytes = length_s * (container.streams.audio[0].codec_context.bit_rate or 0) / 8
    has_header = bool(container.start_time)  # it gives the encoder's delay
    return length_s if has_header and needed_bytes > track_bytes + _MP3_TAG_BYTES else None


class _Endless(io.FileIO):
    """A file that claims to be far longer than it is. There is nothing to read beyond its real end."""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        place = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: _ENDLESS_BYTES}[whence]
        super().seek(min(max(place, 0), os.fstat(self.fileno()).st_size))
        return place
