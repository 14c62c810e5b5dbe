"""Telling from its bytes that a file was cut, for the formats that FFmpeg reads to the cut without complaint."""

import re
import struct
from pathlib import Path

from dbnav.errors import DbnavError

_TAIL_BYTES = 1 << 17  # two of the largest Ogg pages or MPEG packets
_PLACEHOLDER = 0x7F000000  # a writer that cannot seek leaves a size of about 2^31 or 2^32
_MPEG_PACKET = re.compile(rb"\x00\x00\x01[\xbb-\xff]")


def check_whole(path: Path, form: str) -> None:
    """Refuse a file that is shorter than its header, or its last block, says. `form` is FFmpeg's name of its format."""
    if form not in ("wav", "avi", "aiff", "ogg", "mpeg"):
        return
    size = path.stat().st_size
    with path.open("rb") as file:
        if form in ("ogg", "mpeg"):
            start = file.seek(max(0, size - _TAIL_BYTES))
            needed = start + (_ogg_end if form == "ogg" else _mpeg_end)(file.read())
        else:
            needed = _stated_size(file.read(28).ljust(28, b"\0"))
    if size < needed:
        raise DbnavError(f"{path}: the file is truncated: it has {size} bytes, and needs {needed} or more.")


def _stated_size(head: bytes) -> int:
    """Some writers count the first 8 bytes too, or a byte of padding that they leave out, so neither is required."""
    if head.startswith(b"RF64"):
        return struct.unpack_from("<Q", head, 20)[0] - 1
    stated = int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")
    return stated - 1 if head[:4] in (b"RIFF", b"FORM") and stated < _PLACEHOLDER else 0


def _ogg_end(tail: bytes) -> int:
    """Where the last page ends. Its header has 27 bytes, and then the sizes of its segments (RFC 3533)."""
    if (page := tail.rfind(b"OggS")) < 0:
        return 0
    segments = sum(tail[page + 26 : page + 27])
    return page + 27 + segments + sum(tail[page + 27 : page + 27 + segments])


def _mpeg_end(tail: bytes) -> int:
    """Where the last pack's last packet ends. Each has a start code and a 16-bit size."""
    pack, end = tail.rfind(b"\x00\x00\x01\xba"), 0
    packet = _MPEG_PACKET.search(tail, pack, pack + 32) if pack >= 0 else None
    while packet:
        end = packet.end() + 2 + int.from_bytes(tail[packet.end() : packet.end() + 2])
        packet = _MPEG_PACKET.match(tail, end)
    return end
