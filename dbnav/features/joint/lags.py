"""How well a face's signal and a sound's agree at every lag, against what chance would give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from dbnav.features.joint.learnt_map import Signal
from dbnav.features.joint.measures import STEP_S, smooth

NEAR_S = 0.6
"""Most offsets are within this. A lag beyond it is one of many more, and needs stronger evidence."""

FAR_ODDS = 0.25
"""How likely an offset beyond `NEAR_S` is taken to be, as against one within it."""

LIKENESS = 0.045
"""A correlation that does not average out: unrelated talks may share a rhythm or a form of words, however long."""

SHORTEST_OVERLAP_S = 0.8
_MEMORY_STEPS = 30  # the signals are taken to be unrelated to themselves this much later
_PEAK_WIDTH_S = 0.3


@dataclass(frozen=True, eq=False)
class LagCurve:
    """A value for each lag at which the streams overlap. A lag is positive when the sound is late.

    correlation: of the two signals where they overlap.
    z:           that correlation in standard deviations of chance.
    handicap:    what a far lag's squared z-score loses for being one of many.
    """

    lags_s: np.ndarray
    correlation: np.ndarray
    z: np.ndarray
    handicap: np.ndarray

    @property
    def evidence(self) -> np.ndarray:
        """The z-score that would be as convincing at a near lag. It is what a map's threshold applies to."""
        return np.sqrt(np.maximum(np.maximum(self.z, 0) ** 2 - self.handicap, 0))

    @property
    def best(self) -> int:
        """The index of the most convincing lag."""
        return int((self.z * np.abs(self.z) - self.handicap).argmax())

    @property
    def strength(self) -> float:
        """The evidence at the best lag."""
        return float(self.evidence[self.best])

    @property
    def best_lag_s(self) -> float:
        """The top of a parabola through the best lag and its neighbours."""
        best = self.best
        if not 0 < best < len(self.z) - 1:
            return float(self.lags_s[best])
        before, at, after = self.z[best - 1 : best + 2]
        bend = 2 * at - before - after
        steps = np.clip((after - before) / (2 * bend), -1, 1) if bend > 0 else 0
        return float(self.lags_s[best] + steps * STEP_S)

    @property
    def rival(self) -> int:
        """The index of the most convincing lag that is not part of the best one's peak."""
        apart = np.abs(self.lags_s - self.lags_s[self.best]) > _PEAK_WIDTH_S
        return int(np.where(apart, self.evidence, -1).argmax())


def lag_curve(face: Signal, sound: Signal) -> LagCurve:
    """Cross-correlate the signals. Where they are unrelated, `z` varies no more than a standard normal."""
    count = len(face.values) + len(sound.values) - 1
    lags_s = sound.start_s - face.start_s + STEP_S * (np.arange(count) - len(face.values) + 1)
    face_energy, sound_energy = (smooth(np.square(each.values).sum(axis=1), 0.1) for each in (face, sound))
    face_ones, sound_ones = np.ones(len(face_energy)), np.ones(len(sound_energy))

    products = _cross_sums(face.values, sound.values)
    norms = _cross_sums(face_energy, sound_ones) * _cross_sums(face_ones, sound_energy)
    shared_steps = _cross_sums(face_energy, sound_energy)
    # With too little in common, chance is not normal. The floor keeps the z-score small there.
    shared_steps = np.maximum(shared_steps, SHORTEST_OVERLAP_S / STEP_S)
    sampling = chance_variance(face, sound) * shared_steps
    variance = sampling + (LIKENESS * shared_steps) ** 2
    far = np.abs(lags_s) > NEAR_S
    odds = FAR_ODDS * (2 * NEAR_S / STEP_S) / max(1, far.sum())
    handicap = np.where(far, max(0.0, -2 * np.log(odds)), 0) * sampling / variance  # only sampling varies with the lag
    return LagCurve(lags_s, products / np.sqrt(np.maximum(norms, 1)), products / np.sqrt(variance), handicap)


def pooled(curves: Sequence[LagCurve]) -> LagCurve:
    """The curve of several faces that take turns to speak, from each one's curve over the same lags."""
    z = np.sum([each.z for each in curves], axis=0) / np.sqrt(len(curves))
    correlation = np.max([each.correlation for each in curves], axis=0)
    return LagCurve(curves[0].lags_s, correlation, z, np.max([each.handicap for each in curves], axis=0))


def chance_variance(face: Signal, sound: Signal) -> float:
    """The variance that each step adds to the summed product of unrelated signals of unit length (Bartlett, 1935).

    It is the sum over time differences of the product of their autocovariances, so slow or rhythmic signals get more.
    """
    steps = np.arange(min(_MEMORY_STEPS, len(face.values), len(sound.values)))

    def autocovariances(values: np.ndarray) -> np.ndarray:
        sums = np.array([values[step:].T @ values[: len(values) - step] for step in steps], float)
        return sums / (np.trace(sums[0]) or 1)

    terms = (autocovariances(face.values) * autocovariances(sound.values)).sum(axis=(1, 2))
    return max(float(2 * terms @ (1 - steps / len(steps)) - terms[0]), 1 / face.values.shape[1])


def _cross_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sum of first[t] * second[t + lag] over the steps and columns, for each lag from 1 - len(first) upwards."""
    count = len(first) + len(second) - 1
    size = fft.next_fast_len(count, real=True)
    spectra = fft.rfft(first[::-1], size, axis=0) * fft.rfft(second, size, axis=0)
    return fft.irfft(spectra.reshape(len(spectra), -1).sum(axis=1), size)[:count].astype(float)
