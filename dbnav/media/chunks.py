"""Where a file's last chunk of sound or pictures ends, by the size that the chunk states for itself.

FFmpeg reads these formats up to a cut without a sign, and gives the length of what is left as the file's own. An end
marker cannot stand in for the sizes: FFmpeg writes none in MPEG files, and Android's recorders write none in Ogg.
"""

import mmap
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_UNKNOWN_BYTES = 1 << 48  # a program that writes to a pipe cannot know the size, and states the largest there is
_MOST_CHUNKS = 1000  # before the data
_MPEG_PACK, _MPEG_PACKET = b"\x00\x00\x01\xba", re.compile(rb"\x00\x00\x01[\xbb-\xff]")
_LONGEST_PACK_HEADER = 32


class _Chunks(NamedTuple):
    """A format of chunks laid end to end from byte `first`, of which the one named `data` holds the recording.

    header:    a chunk's name and size, for `struct`.
    uncounted: the bytes of a chunk that its size leaves out.
    alignment: each chunk starts at a multiple of this.
    """

    first: int
    header: str
    data: bytes
    uncounted: int = 0
    alignment: int = 1

    def end(self, content: mmap.mmap) -> int:
        place, header_bytes = self.first, struct.calcsize(self.header)
        for _ in range(_MOST_CHUNKS):
            name, size = struct.unpack(self.header, content[place : place + header_bytes].ljust(header_bytes, b"\xff"))
            if size >= _UNKNOWN_BYTES:
                break
            place += self.uncounted + size
            if name == self.data:
                return place
            place += -place % self.alignment
        return 0


def stated_end(path: Path, form: str) -> int:
    """The fewest bytes that the file can have if it is whole, or 0 if nothing says. `form` is FFmpeg's name for it."""
    if form not in _ENDS:
        return 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return _ENDS[form](content)


def _ogg_end(content: mmap.mmap) -> int:
    """A page's header has 27 bytes, and then the sizes of its segments (RFC 3533)."""
    sizes = content.rfind(b"OggS") + 27
    segments = int.from_bytes(content[sizes - 1 : sizes])
    return sizes + segments + sum(content[sizes : sizes + segments])


def _mpeg_end(content: mmap.mmap) -> int:
    """The last pack's packets each have a start code and a 16-bit size."""
    pack = content.rfind(_MPEG_PACK)
    packet, end = _MPEG_PACKET.search(content, pack, pack + _LONGEST_PACK_HEADER), 0
    while packet:
        end = packet.end() + 2 + int.from_bytes(content[packet.end() : packet.end() + 2])
        packet = _MPEG_PACKET.match(content, end)
    return end


_ENDS: dict[str, Callable[[mmap.mmap], int]] = {
    "asf": _Chunks(0, "<4s12xQ", b"\x36\x26\xb2\x75").end,  # Windows Media; names are the starts of GUIDs
    "caf": _Chunks(8, ">4sQ", b"data", uncounted=12).end,
    "w64": _Chunks(40, "<4s12xQ", b"data", alignment=8).end,
    "mpeg": _mpeg_end,
    "ogg": _ogg_end,
}
