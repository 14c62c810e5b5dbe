"""The noise that recordings are trained and tested in."""

import math
import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError, suggestion
from dbnav.media.audio import read_audio
from dbnav.media.recording import Noise

CLEAN = math.inf
"""The SNR of a recording to which nothing is added."""
NOISES = ("white", "pink", "babble")
BABBLE_TALKERS = 6
SOUND_SUFFIXES = {".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff", ".au", ".sph", ".wma"}

WHITE_BANDS_DB, PINK_BANDS_DB, OTHER_BANDS_DB = (30.0, 20.5, 11.0, 1.5, -8.0), (12.0, -4.0), (20.0, 8.0, -4.0)
"""The edges of the bands of SNR for each noise. Each band gets one noisy copy of each training recording."""

NoiseName = str | os.PathLike[str]
"""One of `NOISES`, a sound file, or a folder of sound files."""


def check_noise(snr_db: float, noise: NoiseName = "white") -> None:
    """Refuse a bad level or a bad noise now, and not after training."""
    Noise(0 if snr_db == CLEAN else snr_db, 0)
    for file in noise_files(noise)[:1]:
        if not np.ptp(read_audio(file).samples):
            raise DbnavError(f"{file}: it is silent, so it cannot serve as noise")


def noise_files(noise: NoiseName) -> list[Path]:
    """The sound files that a noise stands for, in subfolders too. None for one of `NOISES`."""
    if isinstance(noise, str) and noise.lower() in NOISES:
        return []
    if os.path.isfile(noise):
        return [Path(noise)]
    if not os.path.isdir(noise):
        hint = suggestion(str(noise), NOISES)
        raise DbnavError(f"{noise}: a noise is {', '.join(NOISES)}, a sound file or a folder, and this is none. {hint}")
    found = (file for file in Path(noise).rglob("*") if file.suffix.lower() in SOUND_SUFFIXES)
    files = sorted(file for file in found if not file.name.startswith("."))
    if not files:
        raise DbnavError(f"{noise}: the folder holds no sound files to take noise from")
    return files


def in_noise(utterances: Sequence[Utterance], snr_db: float, seed: int, noise: NoiseName = "white") -> list[Utterance]:
    """The utterances in noise. Of a folder of noises, each gets one file.

    Babble is mixed from the other speakers among `utterances`, so a test set's owes nothing to the training set.
    """
    if snr_db == CLEAN:
        return list(utterances)
    return _in_noise(utterances, [snr_db] * len(utterances), seed, noise, [_generator(u, seed) for u in utterances])


def noisy_copies(
    utterances: Sequence[Utterance],
    seed: int,
    noises: Sequence[NoiseName] = NOISES,
    white_bands_db: Sequence[float] = WHITE_BANDS_DB,
) -> list[Utterance]:
    """All the utterances over again for each band of SNRs of each noise.

    Each copy draws its SNR from its band. Training at a few fixed levels would do well at those levels and worse
    between them. A lone speaker has nobody to babble, and gets pink noise in its place.
    """
    generators, copies = [_generator(each, seed) for each in utterances], []
    is_lone = len({each.speaker for each in utterances}) == 1
    bands_db = {"white": white_bands_db, "pink": PINK_BANDS_DB}
    for noise in noises:
        for highest, lowest in pairwise(bands_db.get(str(noise), OTHER_BANDS_DB)):
            snrs_db = [round(rng.uniform(lowest, highest), 2) for rng in generators]
            copies += _in_noise(
                utterances, snrs_db, seed, "pink" if is_lone and noise == "babble" else noise, generators
            )
    return copies


def _in_noise(
    utterances: Sequence[Utterance],
    snrs_db: Sequence[float],
    seed: int,
    noise: NoiseName,
    generators: Sequence[np.random.Generator],
) -> list[Utterance]:
    """Each utterance in the noise at its own SNR. Its generator draws the file, or the talkers of the babble."""
    files = noise_files(noise)
    kind = "recorded" if files else str(noise).lower()
    _, speakers = np.unique([each.speaker for each in utterances], return_inverse=True)
    noisy = []
    for utterance, speaker, snr_db, rng in zip(utterances, speakers, snrs_db, generators, strict=True):
        sources = []
        if kind == "recorded":
            sources = [files[rng.integers(len(files))]]
        elif kind == "babble":
            if not len(others := np.flatnonzero(speakers != speaker)):
                raise DbnavError(f"babble needs other speakers, but a fold tests only '{utterance.speaker}'")
            chosen = rng.choice(others, BABBLE_TALKERS, replace=len(others) < BABBLE_TALKERS)
            sources = [utterances[number].recording.path for number in chosen]
        noisy.append(replace(utterance, recording=utterance.recording.with_noise(snr_db, seed, kind, sources)))
    return noisy


def _generator(utterance: Utterance, seed: int) -> np.random.Generator:
    """The same for an utterance in every fold, model and folder."""
    name = repr((utterance.speaker, utterance.words, utterance.recording.path.name))
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
