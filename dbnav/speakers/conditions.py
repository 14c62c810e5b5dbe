"""The noise that recordings are trained and tested in."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.errors import DbnavError
from dbnav.media.recording import Noise

CLEAN = math.inf
"""The SNR of a recording to which nothing is added."""
NOISY_COPIES = 4
HIGHEST_SNR_DB, LOWEST_SNR_DB = 30.0, -8.0
BABBLE_TALKERS = 6


def check_noise(snr_db: float, kind: str = "white") -> None:
    """Refuse a bad level or kind now, and not after training."""
    Noise(0 if snr_db == CLEAN else snr_db, 0, kind, (Path(),) * (kind == "babble"))


def in_noise(utterances: Sequence[Utterance], snr_db: float, seed: int, kind: str = "white") -> list[Utterance]:
    """Babble is mixed from the other speakers among `utterances`, so a test set's owes nothing to the training set."""
    if snr_db == CLEAN:
        return list(utterances)
    speakers, noisy = np.array([each.speaker for each in utterances]), []
    for utterance in utterances:
        talkers = []
        if kind == "babble":
            if not len(others := np.flatnonzero(speakers != utterance.speaker)):
                raise DbnavError(f"babble needs other speakers, but a fold tests only '{utterance.speaker}'")
            chosen = _generator(utterance, seed).choice(others, BABBLE_TALKERS, replace=len(others) < BABBLE_TALKERS)
            talkers = [utterances[number].recording.path for number in chosen]
        noisy.append(replace(utterance, recording=utterance.recording.with_noise(snr_db, seed, kind, talkers)))
    return noisy


def noisy_copies(utterances: Sequence[Utterance], seed: int) -> list[Utterance]:
    """All the utterances, `NOISY_COPIES` times over, in white noise.

    The range of SNRs is cut into equal bands, and each copy draws its SNR from one band. Training at a few fixed levels
    would do well at those levels and worse between them.
    """
    edges = np.linspace(HIGHEST_SNR_DB, LOWEST_SNR_DB, NOISY_COPIES + 1)
    snrs_db = [_generator(each, seed).uniform(edges[1:], edges[:-1]).round(2) for each in utterances]
    return [
        replace(utterance, recording=utterance.recording.with_noise(own[band], seed))
        for band in range(NOISY_COPIES)
        for utterance, own in zip(utterances, snrs_db, strict=True)
    ]


def _generator(utterance: Utterance, seed: int) -> np.random.Generator:
    """The same for an utterance in every fold, model and folder."""
    name = repr((utterance.speaker, utterance.words, utterance.recording.path.name))
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
