"""Small media files with known content."""

import wave
from fractions import Fraction

import av
import numpy as np


def write_wav(path, samples, rate_hz=16_000):
    """`samples` is (count,) or (count, channels), with full scale at 1."""
    samples = np.asarray(samples).reshape(len(samples), -1)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, rate_hz, 0, "NONE", ""))
        file.writeframes(np.round(samples * 32768).astype("<i2").tobytes())
    return path


def tone(seconds, rate_hz=16_000, pitch_hz=440):
    return 0.25 * np.sin(2 * np.pi * pitch_hz * np.arange(round(seconds * rate_hz)) / rate_hz)


def babble(seconds, seed=0, rate_hz=16_000):
    """Coloured noise whose level swells and fades."""
    white = np.random.default_rng(seed).standard_normal(round(seconds * rate_hz))
    return 0.03 * np.convolve(white, [1, 0.9, 0.5], "same") * (1.05 + np.sin(np.arange(len(white)) * 20 / rate_hz))


def write_clip(
    path,
    pictures=None,
    samples=None,
    *,
    fps=25,
    rate_hz=44_100,
    codecs=("mpeg4", "aac"),
    starts_ms=None,
    audio_start_s=0.0,
    options=None,
):
    """Encode grey or RGB `pictures` and mono `samples`. `starts_ms` gives a variable frame rate."""
    with av.open(str(path), "w", options=options or {}) as container:
        if pictures is not None:
            video = container.add_stream(codecs[0], rate=fps)
            video.codec_context.height, video.codec_context.width = pictures[0].shape[:2]
            video.codec_context.pix_fmt = {"png": "rgb24", "mjpeg": "yuvj420p"}.get(codecs[0], "yuv420p")
            tick = Fraction(1, 1000) if starts_ms else 1 / Fraction(fps)
            video.codec_context.time_base = tick
        if samples is not None:
            audio = container.add_stream(codecs[1], rate=rate_hz, layout="mono")
        packets = []
        if pictures is not None:
            for index, picture in enumerate(pictures):
                frame = av.VideoFrame.from_ndarray(picture, format="gray" if picture.ndim == 2 else "rgb24")
                frame.pts, frame.time_base = starts_ms[index] if starts_ms else index, tick
                packets += video.encode(frame)
            packets += video.encode(None)
        if samples is not None:
            for start in range(0, len(samples), 1024):
                block = samples[None, start : start + 1024].astype(np.float32)
                frame = av.AudioFrame.from_ndarray(block, format="flt", layout="mono")
                frame.sample_rate, frame.time_base = rate_hz, Fraction(1, rate_hz)
                frame.pts = start + round(audio_start_s * rate_hz)
                packets += audio.encode(frame)
            packets += audio.encode(None)
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def ramp(count, height=32, width=48):
    """Flat pictures whose grey level is 20 + 2 * index, so a frame shows its own number."""
    return [np.full((height, width), 20 + 2 * index % 220, np.uint8) for index in range(count)]
