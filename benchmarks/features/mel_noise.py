"""Does noise added to MFCCs in the mel domain stand in for noise added to the waveform?

On FSDD, for each SNR: the distance from waveform-noised MFCCs to the clean ones and to those of each other route, and
the speaker-ID accuracy of one 32-Gaussian mixture a speaker, trained at 30 dB on takes 0-9 and tested on the rest.
`htk file` goes through files written as AVLetters' are (no c0, lifter or pre-emphasis; normalised energy).
"""

import tempfile
from pathlib import Path

import numpy as np
from printing import report
from sklearn.mixture import GaussianMixture

from dbnav.features import Recording, extract
from dbnav.media import htk

SNRS_DB = (30, 20, 10, 0)
AVLETTERS_STYLE = "mfcc(window_ms=40, shift_ms=20, c0=false, lifter=0, preemphasis=0)"


def noisy(files, pipeline, snr_db, seed=0):
    return [extract(Recording(file).with_noise(snr_db, seed), pipeline).values for file in files]


def normalised(values):
    return np.column_stack([values[:, :-1], 1 + 0.1 * (values[:, -1] - values[:, -1].max())])


def distance(first, second, scale):
    """Root mean square difference, in deviations of the clean features."""
    return np.sqrt(np.mean(((np.vstack(first) - np.vstack(second)) / scale) ** 2))


def accuracies(files, by_snr):
    speakers = np.array([file.stem.split("_")[1] for file in files])
    is_test = np.array([int(file.stem.split("_")[2]) >= 10 for file in files])
    names = np.unique(speakers)
    mixtures = [
        GaussianMixture(32, covariance_type="diag", random_state=0).fit(
            np.vstack([by_snr[30][index] for index in np.flatnonzero(~is_test & (speakers == name))])
        )
        for name in names
    ]
    for snr_db in SNRS_DB:
        tests = [by_snr[snr_db][index] for index in np.flatnonzero(is_test)]
        starts = np.cumsum([0, *map(len, tests[:-1])])
        scores = [np.add.reduceat(mixture.score_samples(np.vstack(tests)), starts) for mixture in mixtures]
        yield 100 * np.mean(names[np.argmax(scores, axis=0)] == speakers[is_test])


def table(files, clean, routes):
    scale, reference, rows = np.vstack(clean).std(axis=0), routes["waveform"], {}
    for name, by_snr in {"clean": dict.fromkeys(SNRS_DB, clean), **routes}.items():
        if by_snr is not reference:
            rows[f"distance to waveform: {name}"] = [distance(by_snr[snr], reference[snr], scale) for snr in SNRS_DB]
    rows |= {f"accuracy %: {name}": accuracies(files, by_snr) for name, by_snr in routes.items()}
    headings = [f"{snr_db} dB" for snr_db in SNRS_DB]
    return [{"": name, **dict(zip(headings, row, strict=True))} for name, row in rows.items()]


def measure(data):
    files = sorted((data / "fsdd").rglob("*.wav"))
    routes = {
        "waveform": {snr_db: noisy(files, "mfcc", snr_db) for snr_db in SNRS_DB},
        "another seed": {snr_db: noisy(files, "mfcc", snr_db, seed=1) for snr_db in SNRS_DB},
        "mel": {snr_db: noisy(files, "mfcc(noise=mel)", snr_db) for snr_db in SNRS_DB},
    }
    plain = table(files, [extract(file, "mfcc").values for file in files], routes)

    clean = [normalised(extract(file, AVLETTERS_STYLE).values) for file in files]
    with tempfile.TemporaryDirectory() as scratch:
        ready = [Path(scratch, f"{file.stem}.mfc") for file in files]
        for path, values in zip(ready, clean, strict=True):
            htk.write_htk(path, htk.HtkFile(values, 0.02, htk.MFCC | htk.ENERGY))
        routes = {
            name: {snr_db: list(map(normalised, noisy(files, AVLETTERS_STYLE, snr_db, seed))) for snr_db in SNRS_DB}
            for seed, name in enumerate(("waveform", "another seed"))
        }
        routes["htk file"] = {snr_db: noisy(ready, "precomputed(audio)", snr_db) for snr_db in SNRS_DB}
    return {"mfcc": plain, AVLETTERS_STYLE: table(files, clean, routes)}


if __name__ == "__main__":
    report(__doc__, measure)
