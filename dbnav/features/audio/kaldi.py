"""Kaldi's log mel filterbank with its default options and no dither, which pretrained speaker networks take."""

from pathlib import Path
from typing import Literal

import numpy as np
from scipy import fft

from dbnav.features.audio.framing import INT16_SCALE, even_triangles, fft_size, in_blocks, mel, split_frames
from dbnav.media.audio import Audio

WINDOW_MS, SHIFT_MS, PREEMPHASIS, LOWEST_HZ = 25.0, 10.0, 0.97, 20.0

Window = Literal["povey", "hamming"]


def kaldi_filterbank(audio: Audio, channels: int, window: Window, source: Path) -> tuple[np.ndarray, np.ndarray]:
    """(frames, channels) log powers of the samples as 16-bit integers, and the frames' centres in seconds."""
    frames, times = split_frames(audio, WINDOW_MS, SHIFT_MS, source)
    length = frames.shape[1]
    taper = INT16_SCALE * (np.hamming(length) if window == "hamming" else np.hanning(length) ** 0.85)
    size = fft_size(length)
    bins_hz = fft.rfftfreq(size, 1 / audio.rate_hz)
    filters = even_triangles(mel(bins_hz), mel(LOWEST_HZ), mel(audio.rate_hz / 2), channels)

    def powers(block: np.ndarray) -> np.ndarray:
        centred = block - block.mean(axis=1, keepdims=True)
        emphasised = centred - PREEMPHASIS * np.hstack([centred[:, :1], centred[:, :-1]])
        return np.abs(fft.rfft(emphasised * taper, size)) ** 2 @ filters

    return np.log(np.maximum(in_blocks(powers, frames), np.finfo(np.float32).eps)), times
