"""GRID sentences joined, delayed and dubbed, for the synchrony benchmarks. DBNAV_DATA names the corpora.

A made clip is a wav file and a landmark file, so each face is tracked once. The tuning half is every other sentence
of speaker 1 in alphabetical order, from the first.
"""

import os
import wave
from collections.abc import Sequence
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dbnav.features import Recording, extract
from dbnav.media.audio import read_audio

DATA = Path(os.environ["DBNAV_DATA"])
RATE_HZ, FPS, SENTENCE_S = 16_000, 25, 3
_S1 = sorted((DATA / "grid" / "s1").glob("*.mp4"))
PARTS = {
    "s1, tuning half": _S1[::2],
    "s1, other half": _S1[1::2],
    "other speakers": sorted((DATA / "grid_speakers").rglob("*.mpg")),
}
MONOLOGUES = sorted((DATA / "monologues").glob("*.mp4"))
_scratch, _numbers = TemporaryDirectory(), count()


@cache
def _sentence(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Exactly 3 s of samples, from the start of the first picture, and of landmarks."""
    audio, landmarks = read_audio(path).resampled(RATE_HZ), extract(path, "landmarks")
    late = round((audio.start_s - landmarks.times[0] + 0.5 / FPS) * RATE_HZ)
    samples = delayed(np.pad(audio.samples, (0, RATE_HZ)), 1000 * late / RATE_HZ)[: SENTENCE_S * RATE_HZ]
    return samples, landmarks.values.take(np.arange(SENTENCE_S * FPS), axis=0, mode="clip")


def samples_of(sentences: Sequence[Path]) -> np.ndarray:
    return np.concatenate([_sentence(path)[0] for path in sentences])


def delayed(samples: np.ndarray, delay_ms: float) -> np.ndarray:
    """Of the same length: silence comes in at one end, and the other is cut."""
    shift = round(delay_ms / 1000 * RATE_HZ)
    return np.pad(samples, (max(shift, 0), max(-shift, 0)))[max(-shift, 0) :][: len(samples)]


def with_sound(sentences: Sequence[Path], samples: np.ndarray) -> Recording:
    """The faces of these sentences, one after another, with any sound."""
    return Recording(write_wav(samples), landmarks=_landmark_file(tuple(sentences)), fps=FPS)


def write_wav(samples: np.ndarray) -> Path:
    path = Path(_scratch.name) / f"{next(_numbers)}.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        file.writeframes((np.clip(samples, -1, 1) * 32767).round().astype("<i2").tobytes())
    return path


def groups(sentences: Sequence[Path], size: int, seed: int = 0) -> list[list[Path]]:
    """Sets of `size` sentences in a fixed random order. Too few for two such sets are each made to start one."""
    shuffled = [sentences[index] for index in np.random.default_rng(seed).permutation(len(sentences))]
    starts = range(0, len(shuffled) - size + 1, size) if len(shuffled) >= 2 * size else range(len(shuffled))
    return [(shuffled * 2)[start : start + size] for start in starts]


@cache
def _landmark_file(sentences: tuple[Path, ...]) -> Path:
    path = Path(_scratch.name) / f"{next(_numbers)}.npy"
    np.save(path, np.concatenate([_sentence(each)[1] for each in sentences]))
    return path
