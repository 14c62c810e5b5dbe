"""Writing pictures and sound as an MP4 file."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np

from dbnav.media.audio import Audio
from dbnav.support.files import atomic_path

_TICK = Fraction(1, 90_000)
_RATE_HZ = 48_000  # AAC takes only certain rates


def write_video(path: Path, pictures: Iterable[tuple[float, np.ndarray]], audio: Audio, fps: float) -> None:
    """Encode (start in seconds, RGB picture) pairs as they come, with `audio` on the same clock, in H.264 and AAC."""
    import av

    audio, pictures = audio.resampled(_RATE_HZ), iter(pictures)
    first = next(pictures)
    # Not every player honours a track that starts late, so the sound is padded or cut to start with the pictures.
    origin_s = first[0]
    late = round((audio.start_s - origin_s) * _RATE_HZ)
    samples = np.pad(audio.samples[max(-late, 0) :].astype(np.float32), (max(late, 0), 0))
    with atomic_path(path) as scratch, av.open(str(scratch), "w", format="mp4") as container:
        video = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), {"preset": "veryfast"})
        codec = video.codec_context
        codec.height, codec.width = (size + size % 2 for size in first[1].shape[:2])  # colour is stored at half size
        codec.time_base = _TICK
        sound = container.add_stream("aac", _RATE_HZ, layout="mono")
        written = 0

        def write_sound(until: int) -> int:
            if len(block := samples[written:until]):
                frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
                frame.sample_rate, frame.time_base, frame.pts = _RATE_HZ, Fraction(1, _RATE_HZ), written
                container.mux(sound.encode(frame))
            return written + len(block)

        for start_s, picture in chain([first], pictures):
            even = np.pad(picture, ((0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)), "edge")
            frame = av.VideoFrame.from_ndarray(even, format="rgb24")
            frame.time_base, frame.pts = _TICK, round((start_s - origin_s) / _TICK)
            container.mux(video.encode(frame))
            written = write_sound(round((start_s - origin_s) * _RATE_HZ))
        write_sound(len(samples))
        container.mux([*video.encode(None), *sound.encode(None)])
