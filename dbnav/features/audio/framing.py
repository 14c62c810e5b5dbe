"""The one rule for cutting a waveform into frames, and filters on the mel scale."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.media.audio import Audio
from dbnav.media.spool import blocks

INT16_SCALE = 32768.0
"""HTK and ETSI take samples as 16-bit integers, so their levels and floors assume this full scale."""

BLOCK_SAMPLES = 1 << 15
LONGEST_MS = 10_000


def sample_count(length_ms: float, rate_hz: int) -> int:
    """A length in whole samples, rounded down as HTK does."""
    return int(length_ms * rate_hz / 1000 + 1e-6)


def fft_size(at_least: float) -> int:
    """The next power of two."""
    return 1 << (math.ceil(at_least) - 1).bit_length()


def split_frames(audio: Audio, window_ms: float, shift_ms: float, source: Path) -> tuple[np.ndarray, np.ndarray]:
    """A read-only (frames, window) view of the samples, and each frame's centre in seconds. Windows are whole."""
    if max(window_ms, shift_ms) > LONGEST_MS:
        raise DbnavError(f"{source}: a frame's window and shift may be {LONGEST_MS:,} ms at most.")
    window, shift = sample_count(window_ms, audio.rate_hz), sample_count(shift_ms, audio.rate_hz)
    if window < 2 or shift < 1:
        raise DbnavError(
            f"{source}: a window of {window_ms:g} ms every {shift_ms:g} ms is too short at {audio.rate_hz} Hz."
        )
    if len(audio.samples) < window:
        raise DbnavError(
            f"{source}: the audio lasts {1000 * audio.duration_s:.1f} ms, less than one window of {window_ms:g} ms."
        )
    frames = np.lib.stride_tricks.sliding_window_view(audio.samples, window)[::shift]
    return frames, audio.start_s + (np.arange(len(frames)) * shift + window / 2) / audio.rate_hz


def in_blocks(transform: Callable[[np.ndarray], np.ndarray], frames: np.ndarray) -> np.ndarray:
    """Apply `transform` to a few frames at a time, so that its work arrays stay in the processor's cache."""
    return np.concatenate([transform(block) for block in blocks(frames, max(1, BLOCK_SAMPLES // frames.shape[1]))])


def mel(frequency_hz: np.ndarray | float) -> np.ndarray:
    """1127 ln(1 + f / 700)."""
    return 1127.0 * np.log1p(np.asarray(frequency_hz) / 700.0)


def even_triangles(places: np.ndarray, low: np.ndarray, high: np.ndarray, count: int) -> np.ndarray:
    """(places, count): filters of height 1, evenly spaced from `low` to `high` on a scale such as the mel scale.

    Each falls to 0 at the centres of its neighbours.
    """
    edges, width = np.linspace(low, high, count + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(places[:, None] - edges[1:-1]) / width)
