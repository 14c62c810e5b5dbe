"""Mel-domain noise for an HTK file of MFCCs, whose header says little about how they were made."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.audio.cepstrum import default_high_hz, lifter_gains, mel_analysis
from dbnav.features.audio.mel_noise import Cepstra, add_mel_noise
from dbnav.features.general.deltas import with_deltas
from dbnav.media import htk
from dbnav.media.recording import Noise

# Assumed, as usual for speech. The noise's shape over the channels depends little on them.
_RATE_HZ, _CHANNELS, _LOW_HZ = 16_000, 26, 80.0
# HTK's defaults for CEPLIFTER, PREEMCOEF, ESCALE and DELTAWINDOW.
_LIFTER, _PREEMPHASIS, _ENERGY_SCALE, _DELTA_WIDTH = 22, 0.97, 0.1, 2
# Over an utterance the upper cepstra have a root mean square of up to 1.1 when plain, and of 4 or more when liftered.
_LIFTERED_RMS = 2.0


def accepts_noise(kind: int) -> bool:
    """Whether this parameter kind still holds the spectrum and its level."""
    lost = htk.ZERO_MEAN | htk.NO_ABSOLUTE_ENERGY
    return kind & htk.BASE == htk.MFCC and bool(kind & (htk.ENERGY | htk.C0)) and not kind & lost


def noisy_htk(file: htk.HtkFile, path: Path, noise: Noise, window_s: float, preemphasis: float | None) -> np.ndarray:
    """The file's values with noise in the static ones, and the deltas taken again.

    The values show whether they were liftered, and whether the energy was normalised (its peak is then 1). Unless
    `preemphasis` is given, liftered cepstra are taken to have HTK's 0.97, and plain ones, like AVLetters', none.
    """
    speech, form = _unpack(file, path, window_s)
    talkers = [_unpack(htk.read_htk(talker), talker, window_s)[0] for talker in noise.voices]
    if preemphasis is None:
        preemphasis = _PREEMPHASIS if form.is_liftered else 0.0
    window, shift = round(window_s * _RATE_HZ), max(1, round(min(file.period_s, window_s) * _RATE_HZ))
    channels = max(_CHANNELS, speech.values.shape[1])
    analysis = mel_analysis(_RATE_HZ, window, channels, _LOW_HZ, default_high_hz(_RATE_HZ), preemphasis)
    cepstra, energy = add_mel_noise(speech, noise, talkers, analysis, shift)

    columns = [cepstra[:, : len(form.gains)] * form.gains]
    if speech.log_energy is not None:
        columns.append(1 + _ENERGY_SCALE * (energy - energy.max()) if form.is_normalised else energy)
    return with_deltas(np.column_stack(columns), _DELTA_WIDTH, form.order)


class _Form(NamedTuple):
    """How a file stores its cepstra: the lifter's gain for each, and the order of its deltas."""

    gains: np.ndarray
    order: int
    is_liftered: bool
    is_normalised: bool


def _unpack(file: htk.HtkFile, path: Path, window_s: float) -> tuple[Cepstra, _Form]:
    order = sum(bool(file.kind & flag) for flag in (htk.DELTAS, htk.ACCELERATIONS, htk.THIRD_DIFFERENCES))
    has_c0, has_energy = bool(file.kind & htk.C0), bool(file.kind & htk.ENERGY)
    width, left_over = divmod(file.values.shape[1], order + 1)
    count = width - has_c0 - has_energy
    is_usable = accepts_noise(file.kind) and len(file.values) and np.isfinite(file.values).all()
    if left_over or not 2 <= count <= 64 or not is_usable or not 0.005 <= window_s <= 1:
        raise DbnavError(f"{path}: noise cannot be added, because the values are not the MFCCs that the header states.")
    statics = file.values[:, :width]

    is_liftered = np.sqrt(np.mean(statics[:, count // 2 : count] ** 2)) > _LIFTERED_RMS
    gains = lifter_gains(count, _LIFTER if is_liftered else 0)[: count + has_c0]
    is_normalised = has_energy and abs(statics[:, -1].max() - 1) < 1e-3
    log_energy = statics[:, -1] / (_ENERGY_SCALE if is_normalised else 1) if has_energy else None
    cepstra = np.zeros((len(statics), count + 1))
    cepstra[:, : len(gains)] = statics[:, : len(gains)] / gains
    return Cepstra(cepstra, log_energy), _Form(gains, order, is_liftered, is_normalised)
