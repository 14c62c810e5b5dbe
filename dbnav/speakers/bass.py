"""Whether a recording has lost its low frequencies, as it does on a telephone line.

Every cue of the voice reads them. Without them, the closest speaker is whoever was enrolled with the least bass.
"""

from collections.abc import Iterable

import numpy as np

from dbnav.features import FrontEnd, Recording
from dbnav.features.audio.activity import BIN_HZ
from dbnav.features.pipeline import parse

BASS_HZ, MIDDLE_HZ = (60.0, 180.0), (300.0, 1000.0)
MARGIN_DB = 5.0
"""How much less bass than any enrolled recording is still accepted."""
ENOUGH_DB = -15.0
"""So much bass is always accepted. Loud noise alone can bring a deep voice down to 0."""


def bass_db(front_end: FrontEnd, recording: Recording) -> float:
    """The speech's mean level in the bass, less that in the middle. NaN if there is no waveform or no speech."""
    step = parse("speech_spectrum")
    if step.lacks(recording):
        return np.nan
    spectra = np.asarray(front_end.extraction(recording).features([step])[0].values)
    bins_hz = BIN_HZ * np.arange(spectra.shape[1])
    speech = spectra[~np.isnan(spectra[:, 0])]
    if not len(speech):
        return np.nan
    bass, middle = (speech[:, (low <= bins_hz) & (bins_hz < high)] for low, high in (BASS_HZ, MIDDLE_HZ))
    return float(10 * (np.log10(bass + 1e-20).mean() - np.log10(middle + 1e-20).mean()))


def least_bass_db(enrolled_db: Iterable[float]) -> float | None:
    """The least `bass_db` that is accepted after enrolment on such recordings. None if none of them could tell."""
    known = [each for each in enrolled_db if not np.isnan(each)]
    return min(min(known) - MARGIN_DB, ENOUGH_DB) if known else None
