"""Writing a copy of a video whose sound is moved in time. The pictures are copied as they are encoded."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

from dbnav.errors import DbnavError
from dbnav.media.container import decode, open_media, track
from dbnav.support.files import atomic_path

FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".flv": "flv"}
"""The containers that can be written, by suffix. Others do not keep a sound's start to the millisecond."""

_LOSSY_RATE_HZ = 48_000
_BITS_A_CHANNEL = 96_000


def check_name(path: Path) -> None:
    """Refuse a name whose container cannot be written."""
    if path.suffix.lower() not in FORMATS:
        raise DbnavError(f"{path}: the name of a corrected copy must end in one of {', '.join(FORMATS)}.")


def write_shifted(video: Path, sound: Path, offset_ms: float, path: Path) -> None:
    """Copy the pictures and subtitles of `video`, with each sound track of `sound` played `offset_ms` earlier.

    Not every player honours a track that starts late. So the sound is encoded anew, cut or padded with silence to
    start and end with the pictures.
    """
    import av

    check_name(path)
    with ExitStack() as stack:
        scratch = stack.enter_context(atomic_path(path))
        source = stack.enter_context(open_media(video))
        if (pictures := track(source, "video")) is None:
            raise DbnavError(f"{video}: the file has no video track to copy.")
        if source.format.name == "avi" and pictures.codec_context.has_b_frames:
            raise DbnavError(
                f"{video}: AVI does not say when reordered pictures (B-frames) are shown, so they cannot be copied. "
                "Convert the file to MP4 first."
            )
        start_s, end_s = _span_s(video)
        late_s = start_s - (source.start_time or 0) / 1e6 + offset_ms / 1000
        try:
            output = stack.enter_context(av.open(str(scratch), "w", format=FORMATS[path.suffix.lower()]))
            output.metadata.update(source.metadata)
            kept = [pictures, *source.streams.subtitles]
            copies = {each.index: _like(each, output.add_stream_from_template(each, opaque=True)) for each in kept}
            packets = [_copied(source, copies, start_s)]
            for index in _sound_tracks(sound):
                heard = stack.enter_context(open_media(sound))
                encoder = _encoder(output, heard.streams[index])
                packets.append(_encoded(_moved(heard, index, sound, late_s, end_s - start_s), encoder))
            output.start_encoding()
        except ValueError as error:
            raise DbnavError(
                f"{path}: this kind of file cannot hold the pictures of {video} ({error}); .mkv holds the most."
            ) from None
        for packet in heapq.merge(*packets, key=lambda packet: (packet.dts or 0) * packet.time_base):
            output.mux(packet)


def _span_s(video: Path) -> tuple[float, float]:
    """When the pictures start and end, by the file's own timestamps."""
    with open_media(video) as container:
        stream = track(container, "video")
        shown = (each for each in _stamped(container, [stream]) if not each.is_discard)
        spans = [(each.pts, each.pts + (each.duration or 0)) for each in shown]
        return float(min(spans)[0] * stream.time_base), float(max(spans)[1] * stream.time_base)


def _stamped(container: Any, streams: list[Any]) -> Iterator[Any]:
    """The streams' packets. A packet with no time of showing is shown when it is decoded."""
    for packet in container.demux(streams):
        if packet.size and (packet.pts is not None or packet.dts is not None):
            if packet.pts is None:
                packet.pts = packet.dts
            yield packet


def _sound_tracks(sound: Path) -> list[int]:
    with open_media(sound) as container:
        return [stream.index for stream in container.streams.audio if stream.codec_context]


def _like(old: Any, new: Any) -> Any:
    """`new`, with the name, the language and the standing as a default of `old`."""
    new.metadata.update({key: old.metadata[key] for key in ("title", "language") if key in old.metadata})
    new.disposition = old.disposition.value
    return new


def _encoder(output: Any, old: Any) -> Any:
    """A sound track with the channels of `old`: lossless in Matroska, else in the container's usual codec."""
    channels = old.codec_context.layout
    layout = f"{channels.nb_channels}c" if "channels" in channels.name else channels.name  # WAV may name no layout
    if output.format.name == "matroska":
        return _like(old, output.add_stream("flac", old.codec_context.sample_rate, layout=layout, format="s32"))
    new = output.add_stream("libopus" if output.format.name == "webm" else "aac", _LOSSY_RATE_HZ, layout=layout)
    new.codec_context.bit_rate = _BITS_A_CHANNEL * channels.nb_channels
    return _like(old, new)


def _copied(source: Any, copies: dict[int, Any], start_s: float) -> Iterator[Any]:
    """The packets of the streams that have copies, on a clock that starts with the pictures."""
    for packet in _stamped(source, [source.streams[index] for index in copies]):
        start = round(start_s / packet.time_base)
        packet.pts -= start
        if packet.dts is not None:
            packet.dts -= start
        packet.stream = copies[packet.stream.index]
        yield packet


def _moved(container: Any, index: int, path: Path, from_s: float, length_s: float) -> Iterator[Any]:
    """A track's frames from `from_s` on the file's clock for `length_s`, with silence where it has none."""
    import av

    graph, next_sample = None, 0
    for time_s, frame in decode(container, container.streams[index], path):
        tick = Fraction(1, frame.sample_rate)
        if graph is None:
            graph = _cutting_and_padding(frame, length_s)
        frame.time_base, frame.pts = tick, next_sample if time_s is None else round((time_s - from_s) / tick)
        next_sample = frame.pts + frame.samples
        if frame.pts * tick < length_s and next_sample > 0:
            graph.push(frame)
            yield from _ready(graph)
    if graph is not None:
        with suppress(av.EOFError):
            graph.push(None)
        yield from _ready(graph)


def _cutting_and_padding(like: Any, length_s: float) -> Any:
    """A filter graph that places frames of this form by their timestamps, and gives the sound from 0 to `length_s`."""
    from av.filter import Graph

    graph, rate_hz = Graph(), like.sample_rate
    graph.link_nodes(
        graph.add_abuffer(sample_rate=rate_hz, format=like.format, layout=like.layout, time_base=Fraction(1, rate_hz)),
        graph.add("aresample", "async=1:min_hard_comp=0.02:first_pts=0"),
        graph.add("apad"),
        graph.add("atrim", f"end={length_s}"),
        graph.add("abuffersink"),
    ).configure()
    return graph


def _ready(graph: Any) -> Iterator[Any]:
    """The frames that a filter graph can give now."""
    import av

    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.pull()


def _encoded(frames: Iterator[Any], encoder: Any) -> Iterator[Any]:
    for frame in frames:
        yield from encoder.encode(frame)
    yield from encoder.encode(None)
